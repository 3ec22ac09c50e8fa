"""Mining frequent itemsets, and the result."""

import math
from collections.abc import Iterator
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from fastml._inputs.baskets import Baskets, read_baskets
from fastml._inputs.columns import is_missing
from fastml._inputs.frames import is_dask
from fastml._inputs.parameters import check_choice, check_count, check_share
from fastml._kernels.itemsets.baskets import Census
from fastml._kernels.itemsets.levels import mine_by_levels
from fastml._kernels.itemsets.mining import mine
from fastml._runtime.threads import thread_limit
from fastml.frequent_patterns._catalogue import CHUNK, Catalogue
from fastml.frequent_patterns._rules import MOST_RESULTS, SHOWN, Rules, derive_rules

KINDS = ("all", "closed", "maximal")


class Itemsets:
    """What `frequent_itemsets` found, held in a few arrays: by size, and then in an order that the data fixes.

    Iteration yields `(frozenset, support)`, so `dict(itemsets)` looks supports up.

    Attributes
    ----------
    counts, supports, sizes : ndarray
        For each itemset: the baskets that have it, their share of all, and its items.
    n_baskets : int
    kind : str
    """

    def __init__(self, catalogue: Catalogue, kind: str, chosen: np.ndarray | None) -> None:
        self._catalogue, self.kind, self._chosen, self.n_baskets = catalogue, kind, chosen, int(catalogue.n_baskets)

    @property
    def _nodes(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32) if self._chosen is None else self._chosen

    def __len__(self) -> int:
        return len(self._catalogue.trie.counts if self._chosen is None else self._chosen)

    @property
    def counts(self) -> np.ndarray:
        counts = self._catalogue.trie.counts
        return (counts if self._chosen is None else counts[self._chosen]).astype(np.int64)

    @property
    def supports(self) -> np.ndarray:
        return self.counts / self.n_baskets

    @property
    def sizes(self) -> np.ndarray:
        return self._catalogue.sizes(self._nodes)

    def __iter__(self) -> Iterator[tuple[frozenset[Any], float]]:
        nodes, counts = self._nodes, self._catalogue.trie.counts
        for start in range(0, len(nodes), CHUNK):
            some = nodes[start : start + CHUNK]
            yield from zip(self._catalogue.sets(some).tolist(), (counts[some] / self.n_baskets).tolist(), strict=True)

    def __repr__(self) -> str:
        nodes, counts, kind = self._nodes, self.counts, "frequent" if self.kind == "all" else self.kind
        commonest = np.sort(np.argpartition(-counts, SHOWN)[:SHOWN]) if len(nodes) > SHOWN else range(len(nodes))
        lines = [
            f"{counts[at] / self.n_baskets:9.4g}  {self._catalogue.text(nodes[at])}"
            for at in sorted(commonest, key=lambda at: -counts[at])
        ]
        title = f"Itemsets: {len(nodes):,} {kind} in {self.n_baskets:,} baskets"
        return "\n".join([title, *["  support  items"] * bool(lines), *lines, *["      ..."] * (len(nodes) > SHOWN)])

    def filter(self, *, min_size: int = 1, max_size: int | None = None, containing: Any = None) -> "Itemsets":
        """Those of these sizes that contain one item, or all of a list or set of items."""
        levels, nodes = self._catalogue.trie.levels, self._nodes
        ends = (
            check_count("min_size", min_size) - 1,
            len(levels) if max_size is None else check_count("max_size", max_size),
        )
        start, stop = nodes.searchsorted(levels[[min(end, len(levels) - 1) for end in ends]].astype(np.int32))
        nodes = nodes[start:stop]
        if containing is not None:
            flags, n_values = self._catalogue.flags(containing)
            nodes = nodes[self._catalogue.n_flagged(flags)[nodes] == n_values]
        return Itemsets(self._catalogue, self.kind, nodes)

    def to_pandas(self) -> Any:
        """mlxtend's frame: `support`, and `itemsets` as frozensets. Each takes some hundreds of bytes."""
        import pandas as pd

        return pd.DataFrame({"support": self.supports, "itemsets": self._catalogue.sets(self._nodes)})

    def to_polars(self) -> Any:
        """`support`, and `itemsets` as sorted lists."""
        import polars as pl

        return pl.DataFrame({"support": self.supports, "itemsets": self._catalogue.lists(self._nodes)})

    def rules(
        self,
        metric: str = "confidence",
        min_threshold: float = 0.8,
        *,
        consequents: Any = None,
        max_consequent_len: int | None = None,
        top_k: int | None = None,
        max_rules: int = MOST_RESULTS,
        n_jobs: int | None = None,
    ) -> Rules:
        """The ways to split an itemset into an antecedent and a consequent that reach a threshold.

        Parameters
        ----------
        metric : str, default="confidence"
            Any measure that `Rules` has.
        min_threshold : float, default=0.8
            The least value that is kept.
        consequents : item, or list or set of items, default=None
            The items that consequents may have; None means all.
        max_consequent_len : int, default=None
        top_k : int, default=None
            Keep only so many, in order of the metric and then of support. The rest are never stored.
        max_rules : int, default=30_000_000
            More rules raise a `MemoryError`.
        n_jobs : int, default=None
            The most threads to use; None means all that are allowed.

        Examples
        --------
        >>> frequent_itemsets([["tea", "milk"]] * 3 + [["milk"], []], 0.5).rules(min_threshold=0.75)
        Rules: 2 by confidence
          support  confidence     lift  rule
              0.6        0.75     1.25  {'milk'} -> {'tea'}
              0.6           1     1.25  {'tea'} -> {'milk'}
        """
        if self.kind != "all":
            raise ValueError(
                f"Rules need the supports of all subsets, which kind={self.kind!r} leaves out. Use kind='all'."
            )
        with thread_limit(n_jobs):
            return derive_rules(
                self._catalogue, self._nodes, metric, min_threshold, max_rules, consequents, max_consequent_len, top_k
            )

    def __getstate__(self) -> tuple[Any, ...]:
        return self._catalogue.state(), self.kind, self._chosen

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        chosen = None if state[2] is None else np.array(state[2])
        Itemsets.__init__(self, Catalogue.from_state(state[0]), state[1], chosen)


def _least_count(min_support: float, n: int) -> int:
    guess = math.ceil(min_support * n)
    return next(count for count in range(max(guess - 1, 1), guess + 2) if count / n >= min_support)


def _frequent_items(baskets: Baskets, counts: np.ndarray, min_count: int) -> tuple[np.ndarray, list[Any]]:
    """Their numbers and values, in an order that does not depend on the order of the baskets."""
    values = {number: baskets.values[number] for number in np.flatnonzero(counts >= min_count).tolist()}
    kinds = set(map(type, values.values()))
    if not baskets.is_ordered:
        if not kinds <= {str, int}:
            plain = np.number | np.bool_ | np.character
            values = {
                number: value.item() if isinstance(value, plain) and not isinstance(value, np.timedelta64) else value
                for number, value in values.items()
                if not is_missing(value)
            }
            kinds = set(map(type, values.values()))
        is_sortable = kinds <= {str} or kinds <= {int, float, bool}
        key = (
            values.__getitem__ if is_sortable else lambda number: (type(values[number]).__name__, repr(values[number]))
        )
        values = {number: values[number] for number in sorted(values, key=key)}
    return np.fromiter(values, np.int64, len(values)), list(values.values())


def frequent_itemsets(
    baskets: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    max_len: int | None = None,
    kind: str = "all",
    basket: Any = None,
    item: Any = None,
    max_itemsets: int = MOST_RESULTS,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Itemsets:
    """The sets of items that many baskets have in common.

    Parameters
    ----------
    baskets : iterable of iterables, one-hot matrix or frame, or long frame
        Items are any hashable values; repeats count once, and None and NaN not at all. Empty baskets count.
    min_support : float in (0, 1], default=None
        The least share of the baskets. With neither this nor `min_count`, it is 0.5.
    min_count : int, default=None
        The least number of baskets.
    max_len : int, default=None
        The most items in an itemset.
    kind : {"all", "closed", "maximal"}, default="all"
        No larger set is in as many baskets as a closed one, and no larger set is frequent than a maximal one.
        Sets longer than `max_len` count in that, though they are left out.
    basket, item : column names, default=None
        Of a long frame, which has a row for each item in each basket.
    max_itemsets : int, default=30_000_000
        More itemsets raise a `MemoryError`.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.
    verbose : bool, default=False

    Examples
    --------
    >>> frequent_itemsets([["tea", "milk"], ["tea", "milk", "jam"], ["tea"], []], min_support=0.5)
    Itemsets: 3 frequent in 4 baskets
      support  items
         0.75  {'tea'}
          0.5  {'milk'}
          0.5  {'milk', 'tea'}
    """
    if min_count is not None and min_support is not None:
        raise ValueError("Pass min_support or min_count, not both.")
    if isinstance(min_support, Real) and min_support > 1:
        raise ValueError(
            f"min_support is a share in (0, 1], got {min_support!r}. For a number of baskets, pass min_count."
        )
    share = 0.5 if min_support is None else check_share("min_support", min_support)
    least = None if min_count is None else min(check_count("min_count", min_count), 2**31)
    longest = 2**31 if max_len is None else check_count("max_len", max_len)
    number, most = (
        KINDS.index(check_choice("kind", kind, KINDS)),
        min(check_count("max_itemsets", max_itemsets), 2**31 - 1),
    )
    with thread_limit(n_jobs):
        if is_spread := is_dask(baskets):
            read = census = import_module("fastml._dask.itemsets").SpreadBaskets(baskets, basket, item)
        else:
            census = Census((read := read_baskets(baskets, basket, item)).entries)
        n_baskets, least = census.n_baskets, least or _least_count(share, census.n_baskets)
        numbers, values = _frequent_items(read, census.counts, least)
        ranked = numbers[places := census.counts[numbers].argsort(kind="stable")]
        if is_spread:
            pairs, count = census.counters(ranked)
            trie = mine_by_levels(census.counts[ranked], pairs, count, number, least, longest, most)
        else:
            database = census.database(ranked, kind != "all")
            del read, census
            trie = mine(database, number, least, longest, most, "Mining" if verbose else None)
    chosen = None if kind == "all" else np.flatnonzero(trie.counts).astype(np.int32)
    return Itemsets(Catalogue(trie, values, places, n_baskets), kind, chosen)
