"""What the driver of Lloyd's iteration asks of a run, on dense rows or sparse."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.kmeans.sums import Summary, move_centres

_NO_COUNTS = np.empty(0)


class Iterations(NamedTuple):
    """All but `n_done` describe the last of them."""

    n_done: int
    shift: float  # the sum of the centres' squared moves
    labels: np.ndarray
    n_moved: int


def fill_empty_clusters(points: Any, labels: np.ndarray, distances: np.ndarray, empty: np.ndarray) -> np.ndarray:
    """New labels, under which each empty cluster has taken the farthest row left, with its copies.

    A row on its centre is never taken, nor the last of its cluster.
    """
    counted = np.ones(len(labels), bool) if points.weights is None else points.weights > 0
    sizes = np.bincount(labels[counted], minlength=empty[-1] + 1)
    order = np.flatnonzero(counted & (distances > 0))
    order = order[np.argsort(-distances[order], kind="stable")]
    falling, labels, seen = -distances[order], labels.copy(), np.zeros(len(labels), bool)
    waiting = empty.tolist()
    for at, row in enumerate(order):
        if not waiting:
            break
        if seen[row]:
            continue
        ties = order[at : falling.searchsorted(falling[at], side="right")]
        ties = ties[labels[ties] == labels[row]]
        differences = abs(points.X[ties] - points.X[np.full(len(ties), row)]).sum(axis=1)
        copies = ties[np.ravel(differences) == 0]
        seen[copies] = True
        if len(copies) < sizes[labels[row]]:
            sizes[labels[row]] -= len(copies)
            labels[copies] = waiting.pop(0)
    return labels


class Run(ABC):
    summary: Summary

    @abstractmethod
    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        """The labels, ties to the lowest centre. `drifts` bounds each centre's move since the last call."""

    @abstractmethod
    def update(self, labels: np.ndarray) -> int:
        """Bring the summary up to date; return how many rows with weight changed cluster."""

    def begin(self, centres: np.ndarray) -> np.ndarray:
        """Label the rows and sum them."""
        labels = self.assign(centres)
        self.update(labels)
        return labels

    def iterate(self, centres: np.ndarray, most: int, tol: float) -> Iterations:
        """Move the centres, label the rows and sum them.

        A run may repeat that up to `most` times, while rows move, the shift is above `tol` and no cluster is empty.
        """
        drifts = np.empty(len(centres), np.float32)
        shift = move_centres(self.summary, _NO_COUNTS, centres, drifts)
        labels = self.assign(centres, drifts)
        return Iterations(1, shift, labels, self.update(labels))

    def own_distances(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to its centre."""
        raise NotImplementedError

    def fill_empty(self, points: Any, centres: np.ndarray, labels: np.ndarray, empty: np.ndarray) -> int:
        """Give these clusters a row each, and return how many rows moved."""
        return self.update(fill_empty_clusters(points, labels, self.own_distances(centres, labels), empty))

    def follow(self, centres: np.ndarray, moved: np.ndarray) -> None:
        """Move the centres in place to where sums from elsewhere have put them, and label the rows again."""
        drifts = np.linalg.norm(moved.astype(np.float64) - centres, axis=1) * (1 + 2.0**-22) + 1e-35
        centres[:] = moved
        self.update(self.assign(centres, drifts.astype(np.float32)))
