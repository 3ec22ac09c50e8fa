"""The itemsets of a trie as users see them: sets or lists of their own values."""

import gc
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np

from fastml._inputs.arrays import kernel_ready
from fastml._kernels.itemsets.rules import Index, make_index
from fastml._kernels.itemsets.trie import Trie, members, path_sums
from fastml._runtime.memory import require_memory

CHUNK = 2**14


@contextmanager
def no_collections() -> Iterator[None]:
    """Searching new sets for cycles would take longer than making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Catalogue:
    """`values` are in the order in which they are shown, and `places` has each of the trie's items' place there."""

    given_sets: np.ndarray | None = None  # of the nodes, if the user has made them already

    def __init__(
        self, trie: Trie, values: Sequence[Any], places: np.ndarray, n_baskets: float, counts: np.ndarray | None = None
    ) -> None:
        self.trie = Trie(*(kernel_ready(array, array.dtype) for array in trie))
        self.values, self.places, self.n_baskets = values, kernel_ready(places, np.int32), n_baskets
        self._counts = None if counts is None else kernel_ready(counts, np.float64)

    def state(self) -> tuple[Any, ...]:
        return tuple(self.trie), list(self.values), self.places, self.n_baskets, self._counts

    @classmethod
    def from_state(cls, state: tuple[Any, ...]) -> "Catalogue":
        return cls(Trie(*state[0]), *state[1:])

    @cached_property
    def counts(self) -> np.ndarray:
        """Of every node, as float64."""
        return self.trie.counts.astype(np.float64) if self._counts is None else self._counts

    @cached_property
    def index(self) -> Index:
        """Of a trie whose nodes are all different."""
        return make_index(self.trie, np.arange(len(self.counts), dtype=np.int32), self.counts, float(self.n_baskets))

    @cached_property
    def _items(self) -> dict[Any, int]:
        return {self.values[place]: item for item, place in enumerate(self.places.tolist())}

    def flags(self, values: Any) -> tuple[np.ndarray, int]:
        """Whether each item is this value, or is in this list or set of them; and how many values there are."""
        is_several = isinstance(values, list | set | np.ndarray) or (
            isinstance(values, Iterable)
            and not isinstance(values, str | bytes)
            and not (isinstance(values, Hashable) and values in self._items)
        )
        distinct, flags = set(values) if is_several else {values}, np.zeros(len(self.places), np.int32)
        flags[[self._items[value] for value in distinct if value in self._items]] = 1
        return flags, len(distinct)

    def n_flagged(self, flags: np.ndarray) -> np.ndarray:
        """For each node."""
        return path_sums(self.trie, flags)

    def sizes(self, nodes: np.ndarray) -> np.ndarray:
        return self.trie.levels.searchsorted(nodes, "right")

    def matrices(self, nodes: np.ndarray, most: int = 2**62) -> Iterator[np.ndarray]:
        """The places of these nodes' items, in order: matrices of up to `most` rows. The nodes must be sorted."""
        bounds = nodes.searchsorted(self.trie.levels.astype(np.int32)).tolist()
        for size in range(1, len(bounds)):
            for start in range(bounds[size - 1], bounds[size], most):
                yield members(self.trie, nodes[start : min(start + most, bounds[size])], size, self.places)

    def _n_entries(self, nodes: np.ndarray) -> int:
        return int((len(nodes) - nodes.searchsorted(self.trie.levels.astype(np.int32))).sum())

    @cached_property
    def _objects(self) -> np.ndarray:
        return np.fromiter(self.values, object, len(self.values))

    def sets(self, nodes: np.ndarray) -> np.ndarray:
        """Of sorted nodes, as an array of frozensets."""
        if self.given_sets is not None:
            return self.given_sets[nodes]
        n_bytes = 250 * len(nodes) + 50 * (n_entries := self._n_entries(nodes))
        require_memory(n_bytes, f"A frozenset for each of {len(nodes):,} itemsets", "Filter them, or use to_polars().")
        with no_collections():
            if len(nodes) and self._first_entries(int(nodes[-1]) + 1) <= 3 * n_entries:
                return self._first_sets(int(nodes[-1]) + 1)[nodes]
            rows = (zip(*self._objects.take(matrix.T).tolist(), strict=True) for matrix in self.matrices(nodes, CHUNK))
            return np.fromiter(map(frozenset, chain.from_iterable(rows)), object, len(nodes))

    def _first_entries(self, n: int) -> int:
        return int((n - self.trie.levels.clip(max=n)).sum())

    def _first_sets(self, n: int) -> np.ndarray:
        """Each from its parent's, which takes a quarter of the time of hashing all its items."""
        parents, items, _, levels = self.trie
        sets = np.empty(max(n, levels[1]), object)
        sets[: levels[1]] = [frozenset((self.values[place],)) for place in self.places.tolist()]
        for start, stop in pairwise(levels[1:].clip(max=n).tolist()):
            np.bitwise_or(sets[parents[start:stop]], sets[items[start:stop]], out=sets[start:stop])
        return sets

    def lists(self, nodes: np.ndarray) -> Any:
        """Of sorted nodes, as a polars series of lists. Strings become an Enum."""
        import polars as pl

        kinds, values = {int if isinstance(value, int | float) else type(value) for value in self.values}, None
        if len(kinds) <= 1 and all(
            issubclass(kind, (int, str, bytes, date, time, timedelta, Decimal)) for kind in kinds
        ):
            values = pl.Series(self.values, strict=False)
        if values is None or values.has_nulls() or values.dtype == pl.Object:
            raise TypeError(
                "polars needs items of one type, such as strings or numbers. Use to_pandas(), or convert them."
            )
        values = values.cast(pl.Enum(values)) if values.dtype == pl.String else values
        require_memory(8 * self._n_entries(nodes), f"A list for each of {len(nodes):,} itemsets", "Filter them first.")
        parts = [pl.Series(dtype=pl.List(values.dtype))]
        for matrix in self.matrices(nodes, 16 * CHUNK):
            matrix.sort(axis=1)
            parts.append(values.gather(matrix.reshape(-1).view(np.uint32)).reshape(matrix.shape).arr.to_list())
        return pl.concat(parts)

    def text(self, node: int) -> str:
        (matrix,) = self.matrices(np.array([node], np.int32))
        shown = [repr(self.values[place]) for place in sorted(matrix[0].tolist())]
        return "{" + ", ".join(shown if len(shown) <= 8 else [*shown[:7], f"... {len(shown) - 7} more"]) + "}"
