"""Apriori (Agrawal and Srikant, 1994): frequent itemsets level by level, and association rules by brute force."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, groupby

import numpy as np
from numpy.typing import ArrayLike

Itemset = tuple[int, ...]
"""Column numbers, ascending."""


def apriori(
    X: ArrayLike,
    min_support: float = 0.5,
    *,
    min_count: int | None = None,
    max_len: int | None = None,
    kind: str = "all",
) -> dict[Itemset, int]:
    """Find the sets of items that enough baskets hold in full.

    Parameters
    ----------
    X : array-like of bool of shape (n_baskets, n_items)
    min_support : float
        An itemset is frequent if `count / n_baskets >= min_support` in float64.
    min_count : int, optional
        The threshold as a number of baskets, in place of `min_support`.
    max_len : int, optional
        Longer itemsets are left out, but still decide which of the others are closed or maximal.
    kind : {"all", "closed", "maximal"}
        A closed itemset has no superset with the same count, and a maximal one no frequent superset.

    Returns
    -------
    dict
        The count of each itemset but the empty one, in order of size and then of column numbers.

    Examples
    --------
    >>> X = [[1, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]]
    >>> apriori(X, 0.5)
    {(0,): 3, (1,): 2, (0, 1): 2}
    >>> apriori(X, 0.5, kind="closed")
    {(0,): 3, (0, 1): 2}
    """
    if kind not in ("all", "closed", "maximal"):
        raise ValueError(f"kind must be 'all', 'closed' or 'maximal', not {kind!r}")
    columns = np.ascontiguousarray(np.asarray(X, dtype=bool).T)
    n_items, n_baskets = columns.shape
    if min_count is None:
        min_count = next(count for count in range(1, n_baskets + 1) if count / n_baskets >= min_support)
    longest = n_items if max_len is None else max_len

    frequent: dict[Itemset, int] = {}
    candidates: list[Itemset] = [(item,) for item in range(n_items)]
    while candidates and (kind != "all" or len(candidates[0]) <= longest):
        level = {itemset: count for itemset, count in _count(columns, candidates) if count >= min_count}
        frequent |= level
        candidates = [joined for joined in _join(level) if all(subset in level for subset in _one_fewer(joined))]

    # Counts never rise as items are added, so if any superset rules an itemset out, one with a single item more does.
    ruled_out = {
        subset
        for itemset, count in frequent.items()
        for subset in _one_fewer(itemset)
        if kind == "maximal" or (kind == "closed" and frequent.get(subset) == count)
    }
    return {
        itemset: count for itemset, count in frequent.items() if itemset not in ruled_out and len(itemset) <= longest
    }


def association_rules(
    counts: Mapping[Itemset, int], n_baskets: int, metric: str = "confidence", min_threshold: float = 0.8
) -> dict[tuple[Itemset, Itemset], dict[str, float]]:
    """Cut each itemset in two in every way, and keep the rules whose `metric` is at least `min_threshold`.

    Parameters
    ----------
    counts : mapping
        All the frequent itemsets, as `apriori` gives them.
    n_baskets : int
    metric : str
        A key of `rule_measures`.
    min_threshold : float

    Returns
    -------
    dict
        The measures of each `(antecedent, consequent)`.

    Examples
    --------
    >>> list(association_rules({(0,): 3, (1,): 2, (0, 1): 2}, 4))
    [((1,), (0,))]
    """
    rules = {}
    for itemset, count in counts.items():
        for size in range(1, len(itemset)):
            for antecedent in combinations(itemset, size):
                consequent = tuple(item for item in itemset if item not in antecedent)
                measures = rule_measures(count, counts[antecedent], counts[consequent], n_baskets)
                if measures[metric] >= min_threshold:
                    rules[antecedent, consequent] = measures
    return rules


def rule_measures(both: int, antecedent: int, consequent: int, n_baskets: int) -> dict[str, float]:
    """The measures of a rule under mlxtend's names, from the number of baskets with both of its sides and with each.

    Each is one quotient of Python's integers, and so the float64 nearest to the exact value. A rule that never fails
    has infinite conviction. Zhang's metric and certainty are 0 where they would be 0 / 0.

    Examples
    --------
    >>> measures = rule_measures(3, 4, 3, 5)
    >>> measures["confidence"], measures["lift"], measures["conviction"]
    (0.75, 1.25, 1.6)
    """
    both, a, c, n = int(both), int(antecedent), int(consequent), int(n_baskets)
    excess = n * both - a * c  # over what independent sides would give, times n
    largest_excess = max(both * (n - a), a * (c - both))
    return {
        "antecedent support": a / n,
        "consequent support": c / n,
        "support": both / n,
        "confidence": both / a,
        "lift": n * both / (a * c),
        "representativity": 1.0,  # the share of baskets with no missing value
        "leverage": excess / n**2,
        "conviction": a * (n - c) / (n * (a - both)) if both < a else math.inf,
        "zhangs_metric": excess / largest_excess if largest_excess else 0.0,
        "jaccard": both / (a + c - both),
        "certainty": excess / (a * (n - c)) if c < n else 0.0,
        "kulczynski": both * (a + c) / (2 * a * c),
    }


def _prefix(itemset: Itemset) -> Itemset:
    return itemset[:-1]


def _one_fewer(itemset: Itemset) -> Iterator[Itemset]:
    return combinations(itemset, len(itemset) - 1)


def _join(level: Mapping[Itemset, int]) -> Iterator[Itemset]:
    """The union of each two itemsets that differ only in their last item. An ascending level gives ascending unions."""
    for _, siblings in groupby(level, _prefix):
        for first, second in combinations(siblings, 2):
            yield (*first, second[-1])


def _count(columns: np.ndarray, candidates: list[Itemset]) -> Iterator[tuple[Itemset, int]]:
    """Each candidate with the number of baskets that hold all of it."""
    for prefix, siblings in groupby(candidates, _prefix):
        holds_prefix = columns[list(prefix)].all(axis=0)
        for itemset in siblings:
            yield itemset, int(np.count_nonzero(holds_prefix & columns[itemset[-1]]))
