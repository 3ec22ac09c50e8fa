"""Frequent itemsets of baskets in partitions: one pass for each size, which adds up the counts of its candidates."""

import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._dask.parts import constant, folded, partitions, task
from fastml._inputs.baskets import Baskets, read_baskets
from fastml._inputs.columns import is_missing
from fastml._inputs.frames import is_frame
from fastml._kernels.itemsets.baskets import Census
from fastml._kernels.itemsets.levels import count_pairs, count_sets

MOST_BASKETS = 2**31 - 1


def _read(part: Any, columns: tuple[Any, Any]) -> Baskets | None:
    part = part if hasattr(part, "shape") else list(part)
    return read_baskets(part, *columns) if (part.shape[0] if hasattr(part, "shape") else part) else None


def _count_items(part: Any, columns: tuple[Any, Any]) -> tuple[int, Counter[Any], bool] | None:
    if (read := _read(part, columns)) is None:
        return None
    census = Census(read.entries)
    pairs = zip(read.values, census.counts.tolist(), strict=True)
    return (
        census.n_baskets,
        Counter({value: n for value, n in pairs if read.is_ordered or not is_missing(value)}),
        read.is_ordered,
    )


def _add_items(one: Any, other: Any) -> tuple[int, Counter[Any], bool]:
    (counts := one[1].copy()).update(other[1])
    return one[0] + other[0], counts, one[2]


def _count(part: Any, columns: tuple[Any, Any], job: Any) -> Any:
    if (read := _read(part, columns)) is None:
        return None
    (count, items, *args), own = job, {value: number for number, value in enumerate(read.values)}
    return count(Census(read.entries), np.array([own.get(item, -1) for item in items], np.int64), *args)


class SpreadBaskets:
    def __init__(self, baskets: Any, basket: Any, item: Any) -> None:
        if basket is not None and item is not None and is_frame(getattr(baskets, "_meta", None)):
            if missing := [name for name in (basket, item) if name not in baskets.columns]:
                raise ValueError(f"The frame must have a column named {missing[0]!r}; it has {list(baskets.columns)}.")
            baskets = baskets[[basket, item]].shuffle(on=basket)  # a basket's rows may be in several partitions
        self._parts, self._columns = partitions(baskets), (basket, item)
        if (found := folded([task(_count_items, part, self._columns) for part in self._parts], _add_items)) is None:
            raise ValueError("There are no baskets.")
        self.n_baskets, counts, self.is_ordered = found
        if self.n_baskets > MOST_BASKETS:
            raise ValueError(f"There may be {MOST_BASKETS:,} baskets, not {self.n_baskets:,}. Mine a sample.")
        self.values, self.counts = list(counts), np.array(list(counts.values()), np.int64)

    def counters(self, numbers: np.ndarray) -> tuple[Callable[[], Any], Callable[[np.ndarray], np.ndarray]]:
        """As `mine_by_levels` takes them, for these of the values."""
        items = [self.values[number] for number in numbers]

        def total(count: Callable[..., Any], *args: Any) -> Any:
            job = constant((count, items, *args))
            return folded([task(_count, part, self._columns, job) for part in self._parts], operator.add)

        return lambda: total(count_pairs), lambda sets: total(count_sets, sets)
