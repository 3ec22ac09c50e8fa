"""The logistic or softmax loss and its gradient, in one read of the rows: the statistics of one chunk."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.linear.design import Design, as_design, count_parts, padded_centre, row_nanoseconds
from fastml._kernels.linear.gram import Weighings, gram_nanoseconds, product_dtype, sum_products
from fastml._kernels.linear.scores import linear_scores, probabilities
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.activations import lower_to_zero, natural_log, normalise_powers, sigmoid
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.multiply import line_width
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.primitives.transpose import transpose
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import aligned_empty, scratch

MOST_BLOCK, BLOCK_VALUES = 96, 2048
FAR_MOVE = 0.1
THINNING = 12
ONE = np.ones(1)


class Labelled(NamedTuple):
    centre: np.ndarray  # padded; empty for sparse rows, which are used as they are
    labels: np.ndarray
    costs: np.ndarray  # empty if all are 1


@inlined
def _clear(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[at] = 0


@inlined
def _costs(rows: Labelled, at: int, n: int) -> simd.Vec:
    some = last_doubles(rows.costs, at) if len(rows.costs) else simd.splat(1, np.float64, LANES)
    return simd.select(simd.first_lanes(n, LANES), some, 0)


@parallel
def _sum_binary(
    team: np.ndarray, design: Design, rows: Labelled, weights: np.ndarray, intercept: float, size: int,
    squared: bool, kept: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    """Each part's gradient, or if `squared` the Hessian's diagonal; and in its last two places the intercept's, and
    the loss. `kept` is empty, or gets each row's curvature."""
    join(team)
    n_rows, scores = len(rows.labels), simd.stack_array(np.float64, None, MOST_BLOCK)
    for part in claim(team):
        sums, stop = totals[part], (part + 1) * n_rows // len(totals)
        losses = slopes = simd.splat(0, np.float64, LANES)
        _clear(sums)
        for first in range(part * n_rows // len(totals), stop, size):
            n = min(size, stop - first)
            _clear(scores[(n - 1) & -LANES :][:LANES])
            design.dot_rows(first, rows.centre, weights, scores[:n])
            for at in range(0, n, LANES):
                costs, signs = _costs(rows, first + at, n - at), 1 - 2 * last_doubles(rows.labels, first + at)
                errors = (doubles(scores, at) + intercept) * signs
                wrong, norm = sigmoid(errors)
                losses += costs * (simd.maximum(0, errors) + natural_log(norm))
                curvatures = costs * wrong * (1 - wrong)
                if len(kept):
                    simd.store_rest(kept[: first + n], first + at, curvatures)
                factors = curvatures if squared else costs * wrong * signs
                simd.store(scores, at, factors)
                slopes += factors
            design.add_rows(first, rows.centre, scores[:n], squared, sums)
        sums[-2], sums[-1] = simd.lane_sum(slopes), simd.lane_sum(losses)


@parallel
def _sum_softmax(
    team: np.ndarray, design: Design, rows: Labelled, weights: np.ndarray, size: int, rooms: np.ndarray,
    all_scores: np.ndarray, kept: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    """Each part's gradient, with the intercepts' last, and then its loss. `kept` is empty, or gets probabilities."""
    thread, n_rows, n_classes = join(team), len(rows.labels), weights.shape[1]
    room, ids = rooms[thread], simd.stack_array(np.int64, None, MOST_BLOCK)
    ahead = simd.stack_array(np.int64, None, 3)
    _clear(ahead)
    owns, norms = simd.stack_array(np.float64, None, MOST_BLOCK), simd.stack_array(np.float64, None, MOST_BLOCK)
    for part in claim(team):
        sums, stop = totals[part][: weights.size], (part + 1) * n_rows // len(totals)
        losses = simd.splat(0, np.float64, LANES)
        _clear(totals[part])
        for first in range(part * n_rows // len(totals), stop, size):
            n = min(size, stop - first)
            scores, labels = all_scores[thread, :n], rows.labels[first : first + n]
            for row in range(n):
                ids[row] = first + row
            if len(rows.centre):
                design.fill_rows(ids[:n], rows.centre, room)
            design.aim_at(first + n, n, ahead)
            design.multiply_rows(first, room, weights[:-1], weights[-1], scores, ahead)
            lower_to_zero(scores)
            for row in range(n):
                owns[row] = scores[row, unsigned(labels[row])]
            normalise_powers(scores, norms)
            for at in range(0, n, LANES):
                logs = natural_log(simd.maximum(1, last_doubles(norms[:n], at)))
                losses += _costs(rows, first + at, n - at) * (logs - last_doubles(owns[:n], at))
            flat, shown = scores.reshape(scores.size), kept[first * n_classes :]
            for at in range(len(flat) if len(kept) else 0):
                shown[at] = flat[at]
            for row in range(n):
                scores[row, unsigned(labels[row])] -= 1
            for row in range(n if len(rows.costs) else 0):
                for k in range(n_classes):
                    scores[row, k] *= rows.costs[unsigned(first + row)]
            for k in range(0, n_classes, LANES):
                slopes = last_doubles(sums[-n_classes:], k)
                for row in range(n):
                    slopes += last_doubles(scores[row], k)
                simd.store_rest(sums[-n_classes:], k, slopes)
            design.add_multiples(first, room, scores, sums[:-n_classes], ahead)
        totals[part, -1] = simd.lane_sum(losses)


class LogisticSample:
    """Labelled rows in memory. A point is (n_features + 1, n_outputs), with the intercepts for centred rows last.

    Two classes have one output. Each method gives sums over the rows, so that those of several chunks add up.
    """

    is_in_memory = True

    def __init__(
        self,
        X: Rows,
        labels: np.ndarray,
        costs: np.ndarray | None,
        centre: np.ndarray,
        width: int,
        is_wide: bool = False,
    ) -> None:
        (self.n_rows, n), self.X, self.centre, self._costs = X.shape, X, centre, costs
        is_dense, self.shape = type(X) is np.ndarray, (n + 1, width)
        self.is_dense, self.n_values, self.product_dtype = is_dense, X.size, product_dtype(X)
        self._design, self._kept = as_design(X), np.empty(0)
        is_usual = not is_wide and (costs is None or 1e-10 < costs.max() < 1e10)
        dtype = self.dtype = product_dtype(X) if width > 1 and is_dense and is_usual else np.dtype(np.float64)
        self._rows = Labelled(
            padded_centre(centre if is_dense else centre[:0], dtype), labels, ONE[:0] if costs is None else costs
        )
        vectors = -(-width * dtype.itemsize // 64)
        per_row = 1.5 * row_nanoseconds(X) if width == 1 else row_nanoseconds(X) * (1 + 3 * vectors) + 10 + 2 * width
        self.pass_nanoseconds = self.n_rows * per_row
        self._size = min(max(BLOCK_VALUES // n // 24, 1) * 24, MOST_BLOCK) if is_dense and width == 1 else MOST_BLOCK
        n_parts = count_parts(self.pass_nanoseconds, 2e4 + 6 * n * width)
        self._totals = aligned_empty((n_parts, line_width(n * width + width + LANES + 2, 8)), np.float64)
        if width > 1:
            self._size = min(max(2**16 // n // 8, 1) * 8, MOST_BLOCK) if is_dense else MOST_BLOCK
            self._rooms = scratch((self._size, line_width(n * is_dense, dtype.itemsize)), dtype)
            self._scores = scratch((MOST_BLOCK, width), dtype)

    def thinned(self, least_rows: int) -> "LogisticSample | None":
        """One row from each run of THINNING, if that leaves so many."""
        if (n := self.n_rows // THINNING) < least_rows:
            return None
        rows = np.arange(n) * THINNING + (np.arange(n) * (THINNING * 0.6180339887498949)).astype(np.int64) % THINNING
        X, costs = self.X.take(rows, 0) if type(self.X) is np.ndarray else self.X[rows], self._costs
        return LogisticSample(
            X, self._rows.labels[rows], None if costs is None else costs[rows], self.centre, self.shape[1]
        )

    @cached_property
    def usual_squares(self) -> np.ndarray:
        """For each column, a square about the centre that outliers do not sway; infinite where there is no telling."""
        if not self.is_dense:
            return np.full(len(self.centre), np.inf)
        sizes = np.sort(np.abs(self.X[:: self.n_rows // 32 + 1] - self.centre), axis=0)
        usual = sizes[len(sizes) * 3 // 4]
        return np.where(usual > 0, usual * usual, np.inf)

    def widened(self) -> "LogisticSample":
        """The same rows, multiplied in float64."""
        return LogisticSample(self.X, self._rows.labels, self._costs, self.centre, self.shape[1], is_wide=True)

    def _sum(self, point: np.ndarray, squared: bool, kept: np.ndarray) -> tuple[float, np.ndarray]:
        totals, n = self._totals, len(point) - 1
        launch = len(totals), self.pass_nanoseconds, self._design, self._rows
        if point.shape[1] == 1:
            _sum_binary(
                *launch, padded_centre(point[:n, 0], np.float64), point[n, 0], self._size, squared, kept, totals
            )
        else:
            _sum_softmax(
                *launch, point.astype(self.dtype, copy=False), self._size, self._rooms, self._scores, kept, totals
            )
        sums = totals.sum(axis=0)
        if point.shape[1] == 1:
            sums[n] = sums[-2]
        elif type(self.X) is np.ndarray:
            sums[: n * point.shape[1]] = sums[: n * point.shape[1]].reshape(-1, n).T.ravel()
        return float(sums[-1]), sums[: point.size].reshape(point.shape)

    def evaluate(self, point: np.ndarray, keeps: bool) -> tuple[float, np.ndarray]:
        """The weighted sum of the losses, and its gradient. If it `keeps` them, curvatures can then be summed."""
        if keeps and not len(self._kept):
            self._kept = np.empty(self.n_rows * self.shape[1])
        return self._sum(point, False, self._kept if keeps else self._kept[:0])

    def escapes(self, point: np.ndarray, step: np.ndarray) -> bool:
        """Whether a step that gains next to nothing still moves the scores of the rows that shaped it.

        Near a minimum it does not. Where rows can be parted ever more surely, each step moves theirs by about 1.
        """
        fourths, squares = self.sum_moves(point, step)
        return bool(fourths > FAR_MOVE**2 * squares)

    def sum_moves(self, point: np.ndarray, step: np.ndarray) -> np.ndarray:
        """The fourth powers and the squares of the scores' moves, by their curvatures."""
        moves = self._score(step)
        if max(moves.max(), -moves.min()) < FAR_MOVE / 2:
            return np.zeros(2)
        chances = probabilities(self._score(point))
        moves = moves if moves.shape[1] > 1 else np.hstack([np.zeros_like(moves), moves])
        squares = np.square(moves - np.einsum("ij,ij->i", chances, moves)[:, None])
        chances *= squares if self._costs is None else squares * self._costs[:, None]
        return np.array([np.einsum("ij,ij->", chances, squares), chances.sum()])

    def _score(self, point: np.ndarray) -> np.ndarray:
        shift = np.einsum("i,ij->j", self.centre, point[:-1]) if type(self.X) is np.ndarray else 0.0
        return linear_scores(self.X, np.ascontiguousarray(point[:-1].T), point[-1] - shift, may_tile=True)

    def _probabilities(self) -> np.ndarray:
        width = self.shape[1]
        return transpose(self._kept.reshape(-1, width), np.empty((width, self.n_rows)))

    def row_curvatures(self) -> tuple[np.ndarray, np.ndarray]:
        """At the last point kept, as `coordinates.Model` has them: the curvatures and the chances."""
        if self.shape[1] == 1:
            return self._kept[None], np.empty((0, 0))
        chances = self._probabilities()
        return chances if self._costs is None else chances * self._costs, chances

    def diagonal(self, point: np.ndarray) -> np.ndarray:
        """Of the Hessian; for several outputs, of their mean, after an evaluation that kept the probabilities."""
        if self.shape[1] == 1:
            return self._sum(point, True, self._kept[:0])[1]
        chances = self._kept.reshape(self.n_rows, -1)
        curvatures = np.maximum(1 - np.einsum("ij,ij->i", chances, chances), 0) * (4 / self.shape[1])
        costs = curvatures if self._costs is None else curvatures * self._costs
        return LogisticSample(self.X, self._rows.labels, costs, self.centre, 1).diagonal(np.zeros((len(point), 1)))

    def curvature_nanoseconds(self) -> float:
        """A guess at the time that `curvatures` takes for one block."""
        return gram_nanoseconds(self.n_rows, self.shape[0], self.product_dtype.itemsize)

    def curvatures(self, pairs: np.ndarray | None, neglected: float, dtype: Any) -> tuple[np.ndarray, float]:
        """At the last point kept: the Hessian's block for each output or, negated, for these pairs of outputs.

        Rows below a `neglected` share of a block's mean weight are left out. Second comes the share of the others.
        """
        if self.shape[1] == 1:
            factors = self._kept[None]
        elif pairs is None:
            factors = self._probabilities()
            factors *= 1 - factors if self._costs is None else (1 - factors) * self._costs
        else:
            factors = self._probabilities()
            if self._costs is not None:
                factors *= np.sqrt(self._costs)
        some, share = factors[:, :: self.n_rows // 256 + 1], 1.0
        pairs = np.array([(output, -1) for output in range(len(factors))]) if pairs is None else pairs
        floors = np.zeros(len(pairs))
        if neglected and self.n_rows > 256:
            some = some if pairs[0, 1] < 0 else some[pairs[:, 0]] * some[pairs[:, 1]]
            floors = neglected * some.mean(axis=1)
            share = np.count_nonzero(some > floors[:, None]) / some.size
        centre = self.centre if type(self.X) is np.ndarray else np.zeros(len(self.centre))
        sums = sum_products(
            self.X, np.empty((self.n_rows, 0), self.X.dtype), centre, Weighings(factors, pairs, floors), dtype
        )
        return sums, share
