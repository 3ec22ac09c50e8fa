"""mlxtend's functions, with its parameters and its pandas frames, on the same miner."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import chain, combinations
from typing import Any

import numpy as np

from fastml._inputs.arrays import as_numbers
from fastml._inputs.columns import is_missing
from fastml._inputs.frames import column_labels, is_frame
from fastml._inputs.parameters import check_choice
from fastml._kernels.itemsets.measures import MEASURES
from fastml._kernels.itemsets.rules import make_index
from fastml._kernels.itemsets.trie import from_matrices
from fastml._kernels.primitives.objects import Numbering
from fastml.frequent_patterns._catalogue import Catalogue, no_collections
from fastml.frequent_patterns._itemsets import frequent_itemsets
from fastml.frequent_patterns._rules import MOST_RESULTS, derive_rules

MOST_BASKETS = 2**26  # up to here, float64 tells all fractions apart


def _refuse_nulls(df: Any, null_values: bool) -> None:
    if null_values and df is not None and df.isna().to_numpy().any():
        raise ValueError("null_values=True is not implemented. Fill the missing values, with fillna(False), say.")


def _mine(df: Any, min_support: float, use_colnames: bool, max_len: int | None, **options: Any) -> Any:
    import pandas as pd

    if not is_frame(df):
        raise TypeError(
            f"df must be a one-hot data frame, not {type(df).__name__}. frequent_itemsets takes other forms."
        )
    if not len(df):
        return pd.DataFrame({"support": np.empty(0), "itemsets": np.empty(0, object)})
    positions = {name: position for position, name in enumerate(column_labels(df) or []) if not is_missing(name)}
    if not use_colnames and len(positions) < df.shape[1]:  # pandas allows names that repeat, and NaN
        df, use_colnames = df.set_axis(range(df.shape[1]), axis=1), True
    if isinstance(max_len, float) and (max_len == math.inf or max_len.is_integer()):
        max_len = int(min(max_len, 2**31))
    found = frequent_itemsets(df, min_support, max_len=max_len or None, **options)
    catalogue, nodes, order, start = found._catalogue, found._nodes, [np.empty(0, np.int64)], 0
    if not use_colnames:
        catalogue.values = [positions[name] for name in catalogue.values]
    for matrix in catalogue.matrices(nodes):
        matrix.sort(axis=1)
        order.append(start + np.lexsort(matrix.T[::-1].astype(np.min_scalar_type(len(catalogue.values)), order="C")))
        start += len(matrix)
    rows = np.concatenate(order)
    return pd.DataFrame({"support": found.supports[rows], "itemsets": catalogue.sets(nodes)[rows]}, copy=False)


def apriori(
    df: Any,
    min_support: float = 0.5,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    low_memory: bool = False,
    n_jobs: int | None = None,
    *,
    max_itemsets: int = MOST_RESULTS,
) -> Any:
    """The frequent itemsets of a one-hot frame: their `support`, and `itemsets` of column positions or names.

    Rows are ordered by size, and then by the columns' positions. `low_memory` is a hint that is not needed.
    The other parameters are those of `frequent_itemsets`.

    Examples
    --------
    >>> import pandas as pd
    >>> apriori(pd.DataFrame({"tea": [True, True], "jam": [True, False]}), 0.6, use_colnames=True).to_dict("list")
    {'support': [1.0], 'itemsets': [frozenset({'tea'})]}
    """
    return _mine(df, min_support, use_colnames, max_len, verbose=verbose, n_jobs=n_jobs, max_itemsets=max_itemsets)


def fpgrowth(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    *,
    max_itemsets: int = MOST_RESULTS,
) -> Any:
    """The same as `apriori`. Missing values are refused, whatever `null_values`."""
    _refuse_nulls(df, null_values)
    return _mine(df, min_support, use_colnames, max_len, verbose=verbose, max_itemsets=max_itemsets)


def fpmax(
    df: Any,
    min_support: float = 0.5,
    null_values: bool = False,
    use_colnames: bool = False,
    max_len: int | None = None,
    verbose: int = 0,
    *,
    max_itemsets: int = MOST_RESULTS,
) -> Any:
    """Like `fpgrowth`, but only the itemsets that are part of no other frequent one."""
    _refuse_nulls(df, null_values)
    return _mine(df, min_support, use_colnames, max_len, verbose=verbose, max_itemsets=max_itemsets, kind="maximal")


def _as_counts(supports: np.ndarray) -> tuple[np.ndarray, float]:
    """Whole counts, and a number of baskets, that give these supports; or, failing that, the supports and 1."""
    n = 1
    while n <= MOST_BASKETS:
        counts = np.rint(supports * n)
        if not (differs := np.abs(counts / n - supports) > 2e-16 * supports).any():
            return counts, float(n)
        more = math.lcm(n, Fraction(supports[differs.argmax()]).limit_denominator(MOST_BASKETS).denominator)
        n = more if more > n else MOST_BASKETS + 1
    return supports, 1.0


def _with_subsets(supports: dict[frozenset[Any], float], max_rules: int) -> dict[frozenset[Any], float]:
    if sum(2 ** len(itemset) - 2 for itemset in supports) > max_rules:
        raise MemoryError(f"There are more than max_rules={max_rules:,} rules. Raise min_threshold, or max_rules.")
    subsets = (combinations(itemset, n) for itemset in supports for n in range(1, len(itemset)))
    return dict.fromkeys(map(frozenset, chain.from_iterable(subsets)), -1.0) | supports


def _catalogue(supports: dict[frozenset[Any], float]) -> tuple[Catalogue, np.ndarray]:
    """With the nodes of the itemsets, in order."""
    numbering = Numbering(8 * len(supports))
    with no_collections():
        numbering.extend(list(map(list, supports)))
    items, starts, values = numbering.result()
    order = (sizes := np.diff(starts)).argsort(kind="stable")
    groups = np.split(order, np.bincount(sizes).cumsum()[:-1])
    matrices = [items[starts[group, None] + np.arange(size)] for size, group in enumerate(groups) if size]
    trie, nodes = from_matrices(matrices, len(values))
    counts = np.zeros(len(trie.items))
    counts[nodes], n = _as_counts(np.fromiter(supports.values(), float, len(supports))[order])
    catalogue = Catalogue(trie, values, np.arange(len(values)), n, counts)
    catalogue.given_sets = np.empty(len(counts), object)
    catalogue.given_sets[nodes] = np.fromiter(supports, object, len(supports))[order]
    catalogue.index = make_index(trie, nodes, counts, n)
    return catalogue, np.sort(nodes)


def association_rules(
    df: Any,
    num_itemsets: int | None = 1,
    df_orig: Any = None,
    null_values: bool = False,
    metric: str = "confidence",
    min_threshold: float = 0.8,
    support_only: bool = False,
    return_metrics: Sequence[str] = list(MEASURES),
    *,
    max_rules: int = MOST_RESULTS,
) -> Any:
    """`Itemsets.rules` for a frame of `support` and `itemsets`, which must have each itemset's subsets too.

    With `support_only` it need not; the metric is then the support, and the other measures are NaN.
    The counts behind the supports are recovered, so thresholds are exact, and `num_itemsets` is not needed.
    """
    import pandas as pd

    _refuse_nulls(df_orig, null_values)
    if not {"support", "itemsets"} <= set(column_labels(df) or []):
        raise ValueError("df must be a data frame with the columns 'support' and 'itemsets'.")
    if not len(df):
        raise ValueError("The frame of frequent itemsets, df, is empty. Lower min_support.")
    itemsets, shares = df["itemsets"].to_list(), as_numbers(df["support"], "support")
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError("Every support must be a finite number above 0.")
    if any(issubclass(kind, str | bytes) for kind in set(map(type, itemsets))):
        raise TypeError("The column 'itemsets' holds text, as after a CSV file. It must hold sets of items.")
    names = [check_choice("return_metrics", name, MEASURES) for name in return_metrics]
    supports = dict(zip(map(frozenset, itemsets), shares.tolist(), strict=True))
    supports.pop(frozenset(), None)
    if support_only:
        supports = _with_subsets({key: share for key, share in supports.items() if share >= min_threshold}, max_rules)
        metric, min_threshold = "support", 0
    if not supports:
        return pd.DataFrame(columns=["antecedents", "consequents", *names])
    catalogue, nodes = _catalogue(supports)
    try:
        rules = derive_rules(catalogue, nodes, metric, min_threshold, max_rules)
    except LookupError as error:
        raise KeyError(
            f"df lacks a subset of the itemset {catalogue.text(error.args[0])}, so its rules cannot be measured. "
            "Pass all the frequent itemsets, or support_only=True."
        ) from None
    if support_only:
        return rules.to_pandas(["support"]).reindex(
            columns=list(dict.fromkeys(["antecedents", "consequents", *names, "support"]))
        )
    return rules.to_pandas(names)
