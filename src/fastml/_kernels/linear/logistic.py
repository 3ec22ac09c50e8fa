"""Logistic and softmax regression, by quasi-Newton steps on a stand-in for the Hessian.

The stand-in is renewed, and made fuller, whenever the steps have cost as much as that would. So narrow problems get
Newton's method, easy wide ones L-BFGS on scaled columns, and hard wide ones a Hessian in the end.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.coordinates import as_columns, sweep_to_minimum
from fastml._kernels.linear.curvature import BLOCKS, CALL_NANOSECONDS, DIAGONAL, FULL, Curvature
from fastml._kernels.linear.lasso import minimise_lasso
from fastml._kernels.linear.logistic_pass import LogisticSample
from fastml._kernels.linear.moments import EPSILON, Unsummable
from fastml._kernels.linear.secants import Secants, dot
from fastml._kernels.primitives.csr import Csr

ADVANCE_PASSES = 3  # what the stand-in may cost before any step
THINNED_ROWS, THINNED_ROWS_FOR_EACH_WEIGHT = 2000, 25
ITERATION_STEPS = 100
STEEP_SHARE = 3e-8
TINY_VALUES, STUCK_SHARE = 20_000, 1e-4
LASSO_PASSES, QUICK_STEPS, LEAST_DAMPING = 20, 10, 1e-9
CORRELATED_EXCESS, CONFIRMING_COST, UNCONFIRMED_SHARE = 4, 10, 1e-6


class Objective(NamedTuple):
    """The loss, plus half `ridge` times the squares and `lasso` times the sizes. Both are by row of a point."""

    ridge: np.ndarray
    lasso: np.ndarray
    has_intercept: bool
    mean_cost: float
    least_cost: float


class Descent:
    """Points are flat here. `steps` goes on until little is left to gain, or rounding hides it."""

    def __init__(self, sample: LogisticSample, objective: Objective, start: np.ndarray) -> None:
        self.sample, self.objective, self.point = sample, objective, start.ravel()
        width, self._pass = sample.shape[1], sample.pass_nanoseconds + CALL_NANOSECONDS + 30 * start.size
        self._ridge, self._lasso = np.repeat(objective.ridge, width), np.repeat(objective.lasso, width)
        self._is_lasso, self._has_curvature = bool(objective.lasso.any()), False
        self.curvature = Curvature(sample, objective.ridge, objective.has_intercept)
        self._levels = (FULL,) if width == 1 else (FULL, BLOCKS)
        self._spent = self._spent_since = 0.0
        self._falls: list[float] = []
        self._noise = self._rounding()
        self._columns: Csr | None = None
        self._first_diagonal: np.ndarray | None = None
        self._damping = 0.0  # the share of that which shortens L1 steps, after some have gone much too far
        self.is_stuck = False
        self._secants, self.last_step = Secants(start.size), np.zeros(start.size)
        self.value, self._gradient, self._is_kept = math.inf, self.last_step, False

    def is_separable(self) -> bool:
        """Whether there is no penalty, and so little loss that every row must be on its side."""
        return self.value < 0.5 * self.objective.least_cost and not (self._is_lasso or self.objective.ridge.any())

    def warm_up(self) -> None:
        """Start from the answer and the curvature on a share of the rows, if those are many."""
        sample, whole = self.sample, self.objective
        if thinned := sample.thinned(max(THINNED_ROWS, THINNED_ROWS_FOR_EACH_WEIGHT * self.point.size)):
            ratio = sample.n_rows / thinned.n_rows
            few = Descent(thinned, whole._replace(ridge=whole.ridge / ratio, lasso=whole.lasso / ratio), self.point)
            few.warm_up()
            for n_steps, _ in enumerate(few.steps(0.0, 0.02 * self.point.size * self.objective.mean_cost)):
                if n_steps == ITERATION_STEPS:
                    break
            self.point, self._has_curvature = few.point, not self._is_lasso
            if self._has_curvature:
                self.curvature.adopt(few.curvature, ratio)

    def _evaluate(self, point: np.ndarray, keeps: bool) -> tuple[float, np.ndarray]:
        loss, gradient = self.sample.evaluate(point.reshape(self.sample.shape), keeps)
        gradient[-1] *= self.objective.has_intercept
        pull, self._is_kept = self._ridge * point, keeps
        self._spent, self._spent_since = self._spent + self._pass, self._spent_since + self._pass
        sizes = dot(self._lasso, np.abs(point)) if self._is_lasso else 0.0
        return loss + 0.5 * dot(pull, point) + sizes, gradient.ravel() + pull

    def _widen(self) -> None:
        """Sum in float64 from now on. The rounding of float32 would hide what short steps gain."""
        self.sample = self.curvature.sample = self.sample.widened()
        self._noise = self._rounding()
        self.value, self._gradient = self._evaluate(self.point, True)

    def _rounding(self) -> float:
        return 16 * float(np.finfo(self.sample.dtype).eps) * self.objective.mean_cost * math.sqrt(self.sample.n_rows)

    def _affordable_level(self) -> int:
        budget = max(self._spent, ADVANCE_PASSES * self._pass)
        budget = max(budget, self.curvature.nanoseconds(self.curvature.level))
        return next((level for level in self._levels if self.curvature.nanoseconds(level) <= budget), DIAGONAL)

    def _is_due(self, ahead: float = 0.0) -> bool:
        """Whether to renew the stand-in, once so much more time is spent. Not if the end is nearer than that costs."""
        if self._is_lasso or not self._has_curvature:
            return True
        level, falls = self._affordable_level(), self._falls[-4:]
        cost = self.curvature.nanoseconds(level)
        pace = math.log(falls[0] / falls[-1]) / (len(falls) - 1) if len(falls) > 1 else 0
        if pace > 0 and (math.log(falls[-1] / self._goal()) / pace - 1) * self._pass < 2 * cost:
            return False
        least = (0.0, 0.5, 3.0)[FULL - level] * (self._spent - self._spent_since)
        return level > self.curvature.level or self._spent_since + ahead >= max(cost / 2, least, 3 * cost * (not level))

    def _goal(self) -> float:
        """The fall at which to stop. Without the Hessian, falls are too low, the more so the harder the problem."""
        (share, amount), unit = self._tolerance, self.objective.mean_cost
        is_newton = self._is_lasso or (self.curvature.level == FULL and self._secants.n_seen < 8)
        doubt = 1.0 if is_newton else min(max(len(self._falls) / 4, 1), 10) ** 2
        return max((share * min(self.value, 1e4 * unit) + amount) / doubt, self._noise * 1e-3)

    def _is_held_back(self, step: np.ndarray, fall: float) -> bool:
        """Whether outliers lend the step its curvature, which fades as they move. What lies beyond is unknown.

        That takes a pass to find out, so it is not asked where a few steps have converged fast.
        """
        falls, sample = self._falls, self.sample
        if not (self._is_lasso or self.objective.ridge.any()):  # separable rows would escape for ever
            return False
        if fall <= self._noise * 1e-3 or not falls or (len(falls) < QUICK_STEPS and fall < 0.03 * falls[-1]):
            return False
        return sample.escapes(self.point.reshape(sample.shape), step.reshape(sample.shape))

    def _is_steep(self) -> bool:
        """Whether a weight has a slope that would gain much at the curvature of its column's usual values.

        The curvature of an outlier makes such a gain look like none, and fades as the outlier moves.
        """
        slopes = np.where(self.point != 0, self._gradient + self._lasso * np.sign(self.point), self._gradient)
        slopes = (np.abs(slopes) - self._lasso * (self.point == 0)).reshape(self.sample.shape)[:-1].max(axis=1)
        curvatures = self.sample.usual_squares * self.value + self.objective.ridge[:-1]
        least = max(self._goal(), STEEP_SHARE * self.value)
        return bool((slopes * np.abs(slopes) > least * curvatures).any())

    def _is_minimum(self, fall: float) -> bool:
        """Whether to stop. The diagonal hides what correlated columns can gain along their differences.

        Then a fuller stand-in is ordered to confirm it or, if that costs too much, the goal is far lower.
        """
        goal, curvature = self._goal(), self.curvature
        if fall > goal or curvature.level > DIAGONAL or not self.sample.is_dense:
            return fall <= goal
        if self._secants.excess < CORRELATED_EXCESS:
            return True
        if (cost := min(map(curvature.nanoseconds, self._levels))) <= CONFIRMING_COST * self._spent:
            self._spent, self._has_curvature = max(self._spent, cost), False
            return fall <= 0
        return fall <= max(UNCONFIRMED_SHARE * goal, self._tolerance[1], self._noise * 1e-3)

    def _lasso_target(self) -> np.ndarray:
        """The minimum of the objective's second-order model: on the Hessian, once sweeps have cost as much as that."""
        sample, shape = self.sample, self.sample.shape
        cost = self.curvature.nanoseconds(FULL)
        if not sample.is_in_memory and cost == math.inf:
            raise ValueError(
                f"{self.point.size:,} weights are too many for an L1 penalty in partitions. Use l1_ratio=0."
            )
        if not sample.is_in_memory or cost <= max(LASSO_PASSES * self._pass, self._spent_since):
            turned = [each.reshape(shape).T.ravel() for each in (self._gradient, self._lasso, self.point)]
            self.curvature.level = FULL
            hessian = self.curvature.hessian()
            self._first_diagonal = hessian.diagonal().copy() if self._first_diagonal is None else self._first_diagonal
            hessian.ravel()[:: len(hessian) + 1] += self._damping * self._first_diagonal
            return minimise_lasso(hessian, *turned).reshape(shape[::-1]).T.ravel()
        self._columns = self._columns or as_columns(sample.X, sample.centre)
        terms = self._gradient, self._ridge, self._lasso, self.point
        target, n_read = sweep_to_minimum(self._columns, *sample.row_curvatures(), *terms, self._goal())
        self._spent_since = 2.0 * n_read
        return target

    def _direction(self) -> tuple[np.ndarray, float]:
        """A step, and the objective's fall along it by the first order."""
        point, gradient, shape = self.point, self._gradient, self.sample.shape
        if self._is_lasso:
            step = (target := self._lasso_target()) - point
            return step, -dot(gradient, step) - dot(self._lasso, np.abs(target) - np.abs(point))
        if self._is_due():
            level, self._has_curvature = self._affordable_level(), True
            if not self._is_kept and (level > DIAGONAL or shape[1] > 1):
                self._evaluate(point, True)
            self.curvature.update(level, point.reshape(shape))
            self._spent_since, self._secants.n_seen = 0.0, 0 if level == FULL else self._secants.n_seen
        step = -self._secants.solve(gradient, self.curvature.solve)
        if (fall := -dot(gradient, step)) > 2 * self.value:  # more than there is to gain
            return step * (2 * self.value / fall), 2 * self.value
        return step, fall

    def steps(self, share: float, amount: float) -> Iterator[float]:
        """Yield twice what seems left to gain before each step, until that is a `share` of the value or `amount`."""
        self._tolerance = share, amount
        self.value, self._gradient = self._evaluate(self.point, self._is_lasso or not self._has_curvature)
        if not math.isfinite(self.value + dot(self._gradient, self._gradient)):
            raise Unsummable("too large")
        while not (self.is_separable() and self.value < 1e-4 * self.objective.least_cost):
            step, fall = self._direction()
            if self._is_lasso and self._damping and fall <= self._goal():
                self._damping = 0.0
                continue
            if not math.isfinite(fall):
                raise Unsummable("too large")
            if self._is_minimum(fall):
                if fall <= 0 or not (self._is_steep() or self._is_held_back(step, fall)):
                    self.last_step, self.point = step, self.point + step if fall > 0 else self.point
                    return
                self._has_curvature, self._secants.n_seen = False, 0  # both remember curvature that has faded
            yield fall
            self._falls.append(fall)
            length, noise = 1.0, 8 * EPSILON * self.value + self._noise
            keeps = self._pass < 4 * CALL_NANOSECONDS or self._is_due(self._pass)
            while True:
                value, gradient = self._evaluate(point := self.point + length * step, keeps)
                if value <= self.value + noise - 1e-4 * length * fall:
                    break
                if length * fall < 1e-3 * noise:
                    if self.sample.dtype.itemsize == 8:
                        self.is_stuck = fall > STUCK_SHARE * self.value + noise
                        return
                    point, value, gradient, length = self.point, self.value, self._gradient, 0.0
                    break
                best = 0.5 * length * fall / (value - self.value + length * fall)
                length *= min(max(best, 0.1), 0.5) if best == best else 0.1
            if not self._is_lasso:
                self._secants.add(point - self.point, gradient - self._gradient)
            self._spent_since += self._pass * ADVANCE_PASSES * (length < 0.2)
            if length < 0.02 or (self._is_lasso and len(self._falls) == QUICK_STEPS):
                self.curvature.drop_shortcuts()
            self.point, self.value, self._gradient = point, value, gradient
            self._damping = (
                max(10 * self._damping, LEAST_DAMPING) if length < 0.1 else self._damping / 10 ** (length == 1)
            )
            if length < 0.02 and self.sample.dtype.itemsize == 4:
                self._widen()


def iterate(descent: Descent, tol: float) -> Iterator[None]:
    """Yield before each iteration, which is as many steps as halve what is left to gain, up to ITERATION_STEPS."""
    sample, goal, n_steps = descent.sample, math.inf, 0
    is_tiny = sample.n_rows * descent.point.size <= TINY_VALUES
    for fall in descent.steps(min(10 * tol * tol, 1e-12) if is_tiny else 10 * tol * tol, 0.0):
        if fall < goal or n_steps == ITERATION_STEPS:
            goal, n_steps = fall / 2, 0
            yield
        n_steps += 1
