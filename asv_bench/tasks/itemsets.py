"""Frequent itemsets and rules from a list of baskets, and mlxtend's functions on its own frames.

The exact answers come from pyfim, which counts in integers: the reference cannot list millions of itemsets. pyfim
leaves out the itemsets that are in every basket, so no score counts those.

A peer's call returns a function that reads its result. That keeps the reading out of its time, and spares the race from
sizing millions of tuples.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import chain, combinations, count
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.baskets import Baskets, as_lists
from asv_bench.workload import Case, Run, Task

TARGETS = {"all": "s", "closed": "c", "maximal": "m"}  # pyfim's names
SLACK = 1e-9  # off a threshold, so that a peer's rounding cannot lose a rule that is exactly on it


def _draw(data: Baskets, support: float) -> Case:
    """`min_support` is half a basket below `min_count`, where every way of rounding agrees."""
    X, labels = data.draw()
    least = math.ceil(support * data.rows - SLACK)
    return Case(X=X, labels=labels, n=data.rows, min_count=least, min_support=(least - 0.5) / data.rows)


def load(data: Baskets, support: float, kind: str = "all") -> Case:
    import fim

    case = _draw(data, support)
    spectrum = fim.fpgrowth(as_lists(case.X, case.labels), TARGETS[kind], -case.min_count, report="=")
    counts, repeats = np.array([row[1:] for row in spectrum if row[1] < case.n], np.int64).T
    case.kind, case.expected = kind, [repeats.sum(), counts @ repeats]
    return case


def fastml(case: Case) -> Run:
    from fastml.frequent_patterns import frequent_itemsets

    baskets = as_lists(case.X, case.labels)
    return lambda: frequent_itemsets(baskets, case.min_support, kind=case.kind)


def pyfim(algorithm: str, case: Case) -> Run:
    mine, baskets = getattr(import_module("fim"), algorithm), as_lists(case.X, case.labels)

    def run() -> Callable[[], np.ndarray]:
        found = mine(baskets, TARGETS[case.kind], -case.min_count)
        return lambda: np.array([row[1] for row in found])

    return run


def encode(baskets: list[list]) -> sparse.csr_matrix:
    """For peers that take no lists. It trusts that no item repeats, and that integer items are small and positive."""
    starts = np.zeros(len(baskets) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, baskets), np.int32, len(baskets)), out=starts[1:])
    items = chain.from_iterable(baskets)
    if isinstance(baskets[0][0], str):
        columns = np.fromiter(map(defaultdict(count().__next__).__getitem__, items), np.int32, starts[-1])
    else:
        columns = np.fromiter(items, np.int32, starts[-1])
        if columns.max() > len(baskets):  # rusket spends time on every column, used or not
            columns = (np.cumsum(np.bincount(columns) > 0, dtype=np.int32) - 1)[columns]
    return sparse.csr_matrix((np.ones(len(columns), bool), columns, starts), (len(baskets), columns.max() + 1))


def _rusket_miner(algorithm: str, case: Case) -> Run:
    mine, baskets = getattr(import_module("rusket"), algorithm), as_lists(case.X, case.labels)
    return lambda: mine(encode(baskets), case.min_support, use_colnames=False)


def rusket(algorithm: str, case: Case) -> Run | None:
    if case.kind != "all":
        return None
    mine = _rusket_miner(algorithm, case)
    return lambda: partial(_counts_in, mine(), case.n)


def rusket_lcm(case: Case) -> Run | None:
    from rusket import LCM

    baskets = as_lists(case.X, case.labels)

    def run() -> Callable[[], np.ndarray]:
        found = LCM(encode(baskets), min_support=case.min_support, use_colnames=False).mine()
        return partial(_counts_in, found, case.n)

    return run if case.kind == "closed" else None


def _counts_in(frame: Any, n: int) -> np.ndarray:
    return np.rint(frame["support"].to_numpy(np.float64) * n).astype(np.int64)


def miscount(case: Case, result: Any) -> float:
    """The error in the number of itemsets, plus that in the sum of their counts."""
    if callable(result):
        counts = result()
    else:
        counts = _counts_in(result, case.n) if hasattr(result, "columns") else result.counts
    counts = counts[counts < case.n]
    return float(np.abs(np.subtract([len(counts), counts.sum(dtype=np.int64)], case.expected)).sum())


def nothing(case: Case) -> float:
    return 0.0


def load_rules(data: Baskets, support: float, confidence: float, single: bool = False) -> Case:
    """`single` asks only for consequents of one item. The data must have no item that is in every basket."""
    import fim

    case = _draw(data, support)
    found = fim.fpgrowth(as_lists(case.X, case.labels), supp=-case.min_count)
    counts = {frozenset(itemset): both for itemset, both in found}
    case.confidence, case.single = confidence - SLACK, single
    rules = [
        (share, share * case.n / counts[frozenset(consequent)])
        for itemset, both in counts.items()
        for size in range(1, min(2, len(itemset)) if single else len(itemset))
        for consequent in combinations(itemset, size)
        if (share := both / counts[itemset.difference(consequent)]) >= confidence
    ]
    case.expected = [len(rules), *np.sum(rules, axis=0)]
    return case


def fastml_rules(case: Case) -> Run:
    from fastml.frequent_patterns import frequent_itemsets

    baskets, longest = as_lists(case.X, case.labels), 1 if case.single else None

    def run() -> dict[str, Any]:
        itemsets = frequent_itemsets(baskets, case.min_support)
        rules = itemsets.rules("confidence", case.confidence, max_consequent_len=longest)
        return {"rules": rules, "confidence": rules["confidence"], "lift": rules["lift"]}

    return run


def pyfim_rules(case: Case) -> Run | None:
    import fim

    baskets = as_lists(case.X, case.labels)

    def run() -> Callable[[], dict[str, Any]]:
        # Mode "o" takes a rule's support from both of its sides, as everyone else does.
        found = fim.arules(baskets, -case.min_count, 100 * case.confidence, zmin=2, report="cl", mode="o")
        return lambda: {"confidence": [row[2] for row in found], "lift": [row[3] for row in found]}

    return run if case.single else None


def _rules_by(package: str, mine: Run, case: Case) -> Run:
    derive = import_module(package).association_rules

    def run() -> Callable[[], Any]:
        found = derive(mine(), case.n, min_threshold=case.confidence, return_metrics=["confidence", "lift"])
        if case.single:
            found = found[found["consequents"].map(len) == 1]
        return lambda: found

    return run


def rusket_rules(algorithm: str, case: Case) -> Run:
    return _rules_by("rusket", _rusket_miner(algorithm, case), case)


def mlxtend_rules(case: Case) -> Run:
    import pandas as pd
    from mlxtend.frequent_patterns import fpgrowth

    baskets = as_lists(case.X, case.labels)
    return _rules_by(
        "mlxtend.frequent_patterns", lambda: fpgrowth(pd.DataFrame(encode(baskets).toarray()), case.min_support), case
    )


def rule_error(case: Case, result: Any) -> float:
    """The largest relative error in the number of rules and in the sums of their confidences and lifts."""
    rules = result() if callable(result) else result
    totals = [len(rules["lift"]), np.sum(rules["confidence"]), np.sum(rules["lift"])]
    return float(np.abs(np.divide(totals, case.expected) - 1).max())


def rounding(case: Case) -> float:
    """For sums of as many float64 terms as there are rules."""
    return (16 + case.expected[0]) * float(np.finfo(np.float64).eps)


def load_frame(data: Baskets, support: float, function: str) -> Case:
    import pandas as pd

    case = load(data, support, "maximal" if function == "fpmax" else "all")
    case.X = pd.DataFrame(case.X.astype(bool).toarray(), columns=case.labels.astype(str))
    case.function, case.params = function, {"min_support": case.min_support, "use_colnames": True}
    return case


def load_itemset_frame(data: Baskets, support: float, confidence: float) -> Case:
    import fim
    import pandas as pd

    case = load_rules(data, support, confidence)
    found = fim.fpgrowth(as_lists(case.X, case.labels.astype(str)), supp=-case.min_count)
    case.X = pd.DataFrame([(both / case.n, frozenset(items)) for items, both in found], columns=["support", "itemsets"])
    case.function, case.params = "association_rules", {"min_threshold": case.confidence}
    return case


def mlxtend_api(package: str, case: Case) -> Run:
    function = getattr(import_module(f"{package}.frequent_patterns"), case.function)
    return lambda: function(case.X, **case.params)


MINE = Task(
    {
        "fastml": fastml,
        "fim:fpgrowth": partial(pyfim, "fpgrowth"),
        "fim:eclat": partial(pyfim, "eclat"),
        "rusket:fpgrowth": partial(rusket, "fpgrowth"),
        "rusket:eclat": partial(rusket, "eclat"),
        "rusket:lcm": rusket_lcm,
    },
    miscount,
    nothing,
)
RULES = Task(
    {
        "fastml": fastml_rules,
        "fim": pyfim_rules,
        "rusket:fpgrowth": partial(rusket_rules, "fpgrowth"),
        "rusket:eclat": partial(rusket_rules, "eclat"),
        "mlxtend": mlxtend_rules,
    },
    rule_error,
    rounding,
)
SAME_CALL = {package: partial(mlxtend_api, package) for package in ("fastml", "mlxtend")}
FRAME_MINE, FRAME_RULES = Task(SAME_CALL, miscount, nothing), Task(SAME_CALL, rule_error, rounding)
