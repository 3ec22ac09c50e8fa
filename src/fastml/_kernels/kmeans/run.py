"""What the driver of Lloyd's iteration asks of a run, on dense rows or sparse."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans.sums import Summary, move_centres

_NO_COUNTS = np.empty(0)


class Iterations(NamedTuple):
    """All but `n_done` describe the last of them."""

    n_done: int
    shift: float  # the sum of the centres' squared moves
    labels: np.ndarray
    n_moved: int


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
