"""Logistic and softmax regression, by quasi-Newton steps on a stand-in for the Hessian.

The stand-in is renewed, and made fuller, whenever the steps have cost as much as that would. So narrow problems get
Newton's method, easy wide ones L-BFGS on scaled columns, and hard wide ones a Hessian in the end.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.curvature import BLOCKS, CALL_NANOSECONDS, DIAGONAL, FULL, Curvature
from fastml._kernels.linear.lasso import minimise_lasso
from fastml._kernels.linear.logistic_pass import LogisticSample
from fastml._kernels.linear.moments import EPSILON, Unsummable
from fastml._kernels.linear.secants import Secants, dot

ADVANCE_PASSES = 3  # what the stand-in may cost before any step
THINNING, THINNED_ROWS, THINNED_ROWS_FOR_EACH_WEIGHT = 12, 2000, 25
ITERATION_STEPS = 100
TINY_VALUES = 20_000
LASSO_PASSES = 100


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
        self._levels = (FULL,) if width == 1 or self._is_lasso else (FULL, BLOCKS)
        self._spent = self._spent_since = 0.0
        self._secants, self.last_step = Secants(start.size), np.zeros(start.size)
        self.value, self._gradient, self._is_kept = math.inf, self.last_step, False

    def is_separable(self) -> bool:
        """Whether there is no penalty, and so little loss that every row must be on its side."""
        return self.value < 0.5 * self.objective.least_cost and not (self._is_lasso or self.objective.ridge.any())

    def warm_up(self) -> None:
        """Start from the answer and the curvature on a share of the rows, if those are many."""
        sample, (ridge, lasso, *rest) = self.sample, self.objective
        if sample.n_rows >= THINNING * max(THINNED_ROWS, THINNED_ROWS_FOR_EACH_WEIGHT * self.point.size):
            few = Descent(sample.thinned(THINNING), Objective(ridge / THINNING, lasso / THINNING, *rest), self.point)
            few.warm_up()
            for n_steps, _ in enumerate(few.steps(0.0, 0.02 * self.point.size * self.objective.mean_cost)):
                if n_steps == ITERATION_STEPS:
                    break
            self.point, self._has_curvature = few.point, not self._is_lasso
            if self._has_curvature:
                self.curvature.adopt(few.curvature, THINNING)

    def _evaluate(self, point: np.ndarray, keeps: bool) -> tuple[float, np.ndarray]:
        loss, gradient = self.sample.evaluate(point.reshape(self.sample.shape), keeps)
        gradient[-1] *= self.objective.has_intercept
        pull, self._is_kept = self._ridge * point, keeps
        self._spent, self._spent_since = self._spent + self._pass, self._spent_since + self._pass
        sizes = dot(self._lasso, np.abs(point)) if self._is_lasso else 0.0
        return loss + 0.5 * dot(pull, point) + sizes, gradient.ravel() + pull

    def _affordable_level(self) -> int:
        budget = max(self._spent, (LASSO_PASSES if self._is_lasso else ADVANCE_PASSES) * self._pass)
        budget = max(budget, self.curvature.nanoseconds(self.curvature.level))
        return next((level for level in self._levels if self.curvature.nanoseconds(level) <= budget), DIAGONAL)

    def _is_due(self, is_fast: bool, ahead: float = 0.0) -> bool:
        """Whether to renew the stand-in, once so much more time is spent."""
        level = self._affordable_level()
        if not self._has_curvature or level > self.curvature.level or (self._is_lasso and level == FULL):
            return True
        least = 0.0 if level == FULL else (self._spent - self._spent_since) / 2
        return not is_fast and self._spent_since + ahead >= max(self.curvature.nanoseconds(level) / 2, least)

    def _direction(self, is_fast: bool) -> tuple[np.ndarray, np.ndarray | None, float]:
        """A step, the signs that it must keep if any, and the objective's fall along it by the first order."""
        point, gradient, shape = self.point, self._gradient, self.sample.shape
        if self._is_due(is_fast):
            level, self._has_curvature = self._affordable_level(), True
            if not self._is_kept and (level > DIAGONAL or shape[1] > 1):
                self._evaluate(point, True)
            if self._is_lasso and level == FULL:
                self.curvature.level = FULL
                turned = [each.reshape(shape).T.ravel() for each in (gradient, self._lasso, point)]
                target = minimise_lasso(self.curvature.hessian(), *turned).reshape(shape[::-1]).T.ravel()
                return target - point, None, -dot(gradient, target - point) - self._lasso @ (abs(target) - abs(point))
            self.curvature.update(level, point.reshape(shape))
            self._spent_since, self._secants.n_seen = 0.0, 0 if level == FULL else self._secants.n_seen
        if not self._is_lasso:
            step = -self._secants.solve(gradient, self.curvature.solve)
            return step, None, -dot(gradient, step)
        # Within one orthant the objective is smooth. A weight at zero leaves it only if its slope passes its cost.
        signs = np.sign(np.where(point != 0, point, -gradient * (np.abs(gradient) > self._lasso)))
        self._moves = (signs != 0) | (self._lasso == 0)
        slope = (gradient + self._lasso * signs) * self._moves
        step = -self._secants.solve(slope, self.curvature.solve) * self._moves
        signs *= self._lasso > 0
        step[(point == 0) & (step * signs < 0)] = 0
        return step, signs, -dot(slope, step)

    def _moved(self, step: np.ndarray, signs: np.ndarray | None) -> np.ndarray:
        point = self.point + step
        return point if signs is None else np.where(point * signs < 0, 0.0, point)

    def steps(self, share: float, amount: float) -> Iterator[float]:
        """Yield twice what seems left to gain before each step, until that is a `share` of the value or `amount`."""
        self.value, self._gradient = self._evaluate(self.point, self._is_due(False, -np.inf))
        if not math.isfinite(self.value + dot(self._gradient, self._gradient)):
            raise Unsummable("too large")
        unit, n_rows, before, is_fast, n_steps = self.objective.mean_cost, self.sample.n_rows, math.inf, True, 0
        noise = 4 * EPSILON * unit * math.sqrt(n_rows)
        while True:
            step, signs, fall = self._direction(is_fast)
            if not math.isfinite(fall):
                raise Unsummable("too large")
            # Without the whole Hessian the fall is too low an estimate, the more so the harder the problem has been.
            doubt = 1.0 if self.curvature.level == FULL and self._secants.n_seen < 8 else max(n_steps / 4, 1) ** 2
            if fall <= max((share * min(self.value, 1e4 * unit) + amount) / doubt, noise * 1e-3):
                self.last_step = step
                self.point = self._moved(step, signs) if fall > 0 else self.point
                return
            if self.is_separable() and self.value < 1e-4 * self.objective.least_cost:
                return
            yield fall
            length, keeps = 1.0, self._is_due(False, self._pass) and (fall > 0.02 * before or self._is_lasso)
            keeps |= self._pass < 4 * CALL_NANOSECONDS
            while True:
                value, gradient = self._evaluate(point := self._moved(length * step, signs), keeps)
                if value <= self.value * (1 + 8 * EPSILON) + noise - 1e-4 * length * fall:
                    break
                if length * fall < 8 * EPSILON * self.value + noise:
                    return
                best = 0.5 * length * fall / (value - self.value + length * fall)
                length *= min(max(best, 0.1), 0.5) if best == best else 0.1
            change = gradient - self._gradient
            self._secants.add(point - self.point, change if signs is None else change * self._moves)
            is_fast = length == 1 and not keeps and fall < 0.1 * before
            if length < 0.2:
                self._spent_since += self._pass * ADVANCE_PASSES
            self.point, self.value, self._gradient, before, n_steps = point, value, gradient, fall, n_steps + 1


def iterate(descent: Descent, tol: float) -> Iterator[None]:
    """Yield before each iteration, which is as many steps as halve what is left to gain, up to ITERATION_STEPS."""
    sample, goal, n_steps = descent.sample, math.inf, 0
    is_tiny = sample.n_rows * descent.point.size <= TINY_VALUES
    for fall in descent.steps(min(10 * tol * tol, 1e-12) if is_tiny else 10 * tol * tol, 0.0):
        if fall < goal or n_steps == ITERATION_STEPS:
            goal, n_steps = fall / 2, 0
            yield
        n_steps += 1
