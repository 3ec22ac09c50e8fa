"""The points of a neighbour search, with the index that each kind of query needs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._kernels.neighbors.index import Index, build_index, k_nearest, within_radius
from fastml._kernels.neighbors.precomputed_search import PrecomputedIndex
from fastml._kernels.pairwise.matrices import AnyMetric, Rows, distance_matrix, row_chunks
from fastml._kernels.primitives.collectors import NO_ID, NO_SELF


class Searcher:
    """Queries are dense or sparse as X is, and at least as precise; None stands for X, each row without itself.

    A metric of None means that the queries are their distances to the points.
    """

    def __init__(self, metric: AnyMetric | None, X: Rows, algorithm: str = "auto", usual_k: int = 1) -> None:
        self.metric, self.X = metric, X
        self._hints = algorithm, usual_k
        self._indexes: dict[np.dtype, Index] = {}

    def index(self, dtype: np.dtype) -> Index:
        if self.metric is None or callable(self.metric):
            return PrecomputedIndex()
        if dtype not in self._indexes:
            self._indexes[dtype] = build_index(self.metric, self.X.astype(dtype, copy=False), *self._hints)
        return self._indexes[dtype]

    def _parts(self, queries: Rows | None) -> Iterator[tuple[Index, Rows, int]]:
        """The index, the queries and their `self_offset`: in one part, unless a function gives the distances."""
        rows, offset = (self.X, 0) if queries is None else (queries, NO_SELF)
        if not callable(self.metric):
            yield self.index(rows.dtype), rows, offset
            return
        for start, chunk in row_chunks(rows, self.X):
            distances = distance_matrix(self.metric, chunk, self.X[:])
            if np.isnan(distances).any():
                raise ValueError("The metric function returned NaN, which cannot be ranked.")
            yield PrecomputedIndex(), distances, offset + start

    def nearest(self, queries: Rows | None, k: int, with_distances: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The distances (with no rows if not wanted) and ids of each query's k nearest points, nearest first."""
        parts = [k_nearest(index, rows, k, offset, with_distances) for index, rows, offset in self._parts(queries)]
        distances, ids = _joined(parts)
        if self.metric is None and len(short := np.flatnonzero(ids[:, -1] == NO_ID)):
            raise ValueError(
                f"{k} neighbors per sample are required, but row {short[0]} of the precomputed graph has fewer. "
                "Lower n_neighbors, or store more distances."
            )
        return distances, ids

    def within(
        self, queries: Rows | None, radii: np.ndarray, by_distance: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distances, ids and list starts, as in CSR, of the points within the radius; by id or by distance."""
        parts, done = [], 0
        for index, rows, offset in self._parts(queries):
            parts.append(within_radius(index, rows, radii[done : done + rows.shape[0]], by_distance, offset))
            done += rows.shape[0]
        distances, ids, counts = _joined(parts)
        return distances, ids, np.concatenate([[0], np.cumsum(counts)])


def _joined(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
