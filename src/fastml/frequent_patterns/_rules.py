"""Association rules, and what they recommend."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastml._inputs.baskets import as_items
from fastml._inputs.parameters import check_choice, check_count
from fastml._kernels.itemsets.measures import MEASURES, measures
from fastml._kernels.itemsets.rules import Wanted, find_rules
from fastml._runtime.memory import require_memory
from fastml.frequent_patterns._catalogue import CHUNK, Catalogue

MOST_RESULTS = 30_000_000
SHOWN = 8


class Rule(NamedTuple):
    antecedent: frozenset[Any]
    consequent: frozenset[Any]
    support: float
    confidence: float
    lift: float


class Rules:
    """What `Itemsets.rules` found, in twelve bytes each. Iteration yields a `Rule` for each.

    `rules[name]` is a measure of every rule: "antecedent support", "consequent support", "support", "confidence",
    "lift", "representativity", "leverage", "conviction", "zhangs_metric", "jaccard", "certainty" or "kulczynski".
    """

    def __init__(self, catalogue: Catalogue, nodes: np.ndarray, metric: str) -> None:
        self._catalogue, self._nodes, self.metric = catalogue, nodes, metric

    def __len__(self) -> int:
        return len(self._nodes)

    def __getitem__(self, name: str) -> np.ndarray:
        if not isinstance(name, str):
            raise TypeError("Rules are indexed by a measure's name. For some of them, pass top_k or use to_pandas().")
        which = MEASURES.index(check_choice("The measure", name, MEASURES))
        return measures(which, self._nodes, self._catalogue.counts, float(self._catalogue.n_baskets))

    def _part(self, chosen: Any) -> "Rules":
        return Rules(self._catalogue, self._nodes[chosen], self.metric)

    def _sides(self, convert: Callable[[np.ndarray], Any]) -> list[Any]:
        """The antecedents and the consequents, with each itemset converted once."""
        sides = self._nodes[:, 1:].T
        if 16 * len(self) < len(self._catalogue.counts):
            distinct, places = np.unique(sides, return_inverse=True)
        else:
            is_used = np.zeros(len(self._catalogue.counts), bool)
            is_used[sides] = True
            distinct, places = np.flatnonzero(is_used), (is_used.cumsum(dtype=np.int32) - 1)[sides]
        converted = convert(distinct.astype(np.int32))
        return [converted[side] for side in places.reshape(2, -1)]

    def __iter__(self) -> Iterator[Rule]:
        for start in range(0, len(self), CHUNK):
            part = self._part(slice(start, start + CHUNK))
            columns = [*part._sides(self._catalogue.sets), *(part[name] for name in Rule._fields[2:])]
            yield from map(Rule, *(column.tolist() for column in columns))

    def __repr__(self) -> str:
        part, text = self._part(slice(SHOWN)), self._catalogue.text
        lines = [
            f"{support:9.4g}  {confidence:10.4g}  {lift:7.4g}  {text(nodes[1])} -> {text(nodes[2])}"
            for support, confidence, lift, nodes in zip(
                *(part[name] for name in Rule._fields[2:]), part._nodes, strict=True
            )
        ]
        heading = ["  support  confidence     lift  rule"] * bool(lines)
        return "\n".join(
            [f"Rules: {len(self):,} by {self.metric}", *heading, *lines, *["      ..."] * (len(self) > SHOWN)]
        )

    def _columns(self, convert: Callable[[np.ndarray], Any], names: Sequence[str]) -> dict[str, Any]:
        require_memory(
            8 * (len(names) + 4) * len(self), f"A frame of {len(self):,} rules", "Pass top_k, or raise min_threshold."
        )
        sides = dict(zip(("antecedents", "consequents"), self._sides(convert), strict=True))
        return sides | {name: self[name] for name in ([names] if isinstance(names, str) else names)}

    def to_pandas(self, measures: Sequence[str] = MEASURES) -> Any:
        """mlxtend's frame: `antecedents` and `consequents` as frozensets, and these measures."""
        import pandas as pd

        return pd.DataFrame(self._columns(self._catalogue.sets, measures), copy=False)

    def to_polars(self, measures: Sequence[str] = MEASURES) -> Any:
        """The same with sorted lists."""
        import polars as pl

        return pl.DataFrame(self._columns(self._catalogue.lists, measures))

    def recommend(self, basket: Any, top_k: int = 5, metric: str | None = None) -> list[tuple[Any, float]]:
        """The best items that the basket lacks, each with its best value among the rules that the basket sets off.

        `metric=None` means the one that chose the rules. Items that no rule has are ignored.

        Examples
        --------
        >>> from fastml.frequent_patterns import frequent_itemsets
        >>> frequent_itemsets([["tea", "milk"]] * 3 + [["milk"]]).rules(min_threshold=0.5).recommend(["milk"])
        [('tea', 0.75)]
        """
        catalogue, k = self._catalogue, check_count("top_k", top_k)
        held = catalogue.flags(as_items(basket))[0]
        fired = self._part((catalogue.n_flagged(1 - held) == 0)[self._nodes[:, 1]])
        order, best, start = fired._nodes[:, 2].argsort(), np.full(len(held), -np.inf), 0
        values = fired[self.metric if metric is None else metric][order]
        for matrix in catalogue.matrices(fired._nodes[order, 2]):
            np.maximum.at(best, matrix.ravel(), values[start : start + len(matrix)].repeat(matrix.shape[1]))
            start += len(matrix)
        best[catalogue.places[held > 0]] = -np.inf
        places = (-best).argsort(kind="stable")[: min(k, int(np.count_nonzero(best > -np.inf)))]
        return [(catalogue.values[place], float(best[place])) for place in places.tolist()]

    def __getstate__(self) -> tuple[Any, ...]:
        return self._catalogue.state(), self._nodes, self.metric

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Rules.__init__(self, Catalogue.from_state(state[0]), np.array(state[1]), state[2])


def derive_rules(
    catalogue: Catalogue, nodes: np.ndarray, metric: str, min_threshold: float, max_rules: int, consequents: Any = None,
    max_consequent_len: int | None = None, top_k: int | None = None,
) -> Rules:  # fmt: skip
    which = MEASURES.index(check_choice("metric", metric, MEASURES))
    if not isinstance(min_threshold, Real) or min_threshold != min_threshold:
        raise ValueError(f"min_threshold must be a number, got {min_threshold!r}.")
    allowed = np.ones(len(catalogue.places), np.int32) if consequents is None else catalogue.flags(consequents)[0]
    longest = 64 if max_consequent_len is None else min(check_count("max_consequent_len", max_consequent_len), 64)
    k, most = None if top_k is None else check_count("top_k", top_k), check_count("max_rules", max_rules)
    wanted = Wanted(which, float(min_threshold), 0.0, allowed, longest)
    return Rules(catalogue, find_rules(catalogue.trie, catalogue.index, nodes, wanted, k, most), metric)
