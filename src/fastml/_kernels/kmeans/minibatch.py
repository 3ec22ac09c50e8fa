"""Sculley's mini-batch k-means: each centre is the running mean of all the rows that it has drawn."""

from dataclasses import dataclass

import numpy as np

from fastml._kernels.kmeans.lloyd import Points, as_points, cumulative_shares, draw_rows
from fastml._kernels.kmeans.sums import move_centres
from fastml._runtime.progress import steps

ROWS_PER_CENTRE_BETWEEN_REASSIGNMENTS = 10


@dataclass
class RunningCentres:
    centres: np.ndarray
    counts: np.ndarray  # the weight that each centre has drawn
    rows_since_reassignment: int = 0

    def step(self, batch: Points, batch_size: int, reassignment_ratio: float, random: np.random.RandomState) -> float:
        """Move the centres towards the batch, in new arrays, and return its cost before the move."""
        self.rows_since_reassignment += batch_size
        overdue = self.rows_since_reassignment >= ROWS_PER_CENTRE_BETWEEN_REASSIGNMENTS * len(self.counts)
        reassigning = overdue or not self.counts.all()
        _, summary, cost = batch.summarise(self.centres)
        self.centres, earlier, self.counts = self.centres.copy(), self.counts, self.counts + summary.weights
        move_centres(summary, earlier, self.centres, np.empty(len(earlier), np.float32))
        if reassigning:
            self.rows_since_reassignment = 0
            self._reassign_starved(batch, reassignment_ratio, random)
        return cost

    def _reassign_starved(self, batch: Points, ratio: float, random: np.random.RandomState) -> None:
        """Move centres that draw almost nothing to random rows, at most one for every two rows."""
        starved = self.counts < ratio * self.counts.max()
        if not starved.any():
            return
        rows = np.arange(batch.X.shape[0]) if batch.weights is None else np.flatnonzero(batch.weights)
        if starved.sum() > len(rows) / 2:
            starved[np.argsort(self.counts)[len(rows) // 2 :]] = False
        if starved.any():
            self.centres[starved] = batch.rows(random.choice(rows, starved.sum(), replace=False))
            self.counts[starved] = self.counts[~starved].min(initial=self.counts.max())


def fit_batches(
    points: Points,
    running: RunningCentres,
    batch_size: int,
    max_steps: int,
    tol: float,
    patience: int | None,
    reassignment_ratio: float,
    random: np.random.RandomState,
    label: str | None,
) -> tuple[int, float]:
    """Step on random batches until the centres or the smoothed cost stall. Return the steps and that cost per row."""
    n = points.X.shape[0]
    shares = None if points.weights is None else cumulative_shares(points.weights)
    if tol > 0:
        _, whole, _ = points.summarise(running.centres[:1])
        mean = whole.overall_mean(points.X.shape[1]).astype(running.centres.dtype)
        tol *= points.summarise(mean)[2] / (whole.weights[0] * mean.size)
    smoothing, smoothed, least, stalls = min(2 * batch_size / (n + 1), 1), 0.0, np.inf, 0
    for step in steps(max_steps, label):
        before, batch = running.centres, as_points(points.X[draw_rows(n, shares, batch_size, random)])
        cost = running.step(batch, batch_size, reassignment_ratio, random) / batch_size
        smoothed = cost if step <= 1 else smoothed * (1 - smoothing) + cost * smoothing
        if step == 0:  # its cost is that of the start
            continue
        if tol > 0 and np.square(running.centres - before, dtype=np.float64).sum() <= tol:
            break
        least, stalls = (smoothed, 0) if smoothed < least else (least, stalls + 1)
        if patience is not None and stalls >= patience:
            break
    return step + 1, smoothed
