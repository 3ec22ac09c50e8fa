"""The minimum of a quadratic plus a weighted L1 norm."""

import numpy as np

from fastml._kernels.linear.curvature import Factors
from fastml._runtime.compile import kernel

SWEEPS, MOST_ROUNDS = 5, 100


@kernel
def _sweep(hessian: np.ndarray, costs: np.ndarray, point: np.ndarray, slope: np.ndarray) -> float:
    """Minimise along each coordinate in turn, in place. Return twice what the last sweep gained, at least."""
    gain = 0.0
    for _ in range(SWEEPS):
        gain = 0.0
        for j in range(len(point)):
            line = hessian[j]
            pull = point[j] * line[j] - slope[j]
            target = np.sign(pull) * max(abs(pull) - costs[j], 0.0) / line[j] if line[j] > 0 else 0.0
            change = target - point[j]
            if change != 0:
                point[j], gain = target, gain + line[j] * change * change
                for i in range(len(slope)):
                    slope[i] += change * line[i]
    return gain


def minimise_lasso(hessian: np.ndarray, slope: np.ndarray, costs: np.ndarray, start: np.ndarray) -> np.ndarray:
    """`slope` is the quadratic's at `start`.

    Sweeps find which coordinates are zero. They are slow on correlated columns, so the others are then solved together.
    """
    point, slope, gained = start.copy(), slope.copy(), 0.0
    crosses = np.zeros(0, bool)
    for _ in range(MOST_ROUNDS):
        has_swept = not crosses.any()  # a sweep would undo the new zeros before the others had settled
        gain = _sweep(hessian, costs, point, slope) if has_swept else 0.0
        free = np.flatnonzero(((point != 0) | (costs == 0)) & (hessian.diagonal() > 0))
        if not len(free):
            break
        signs = np.sign(point[free]) * (costs[free] > 0)
        pull, block = slope[free] + costs[free] * signs, hessian[np.ix_(free, free)]
        step = -Factors(block[None].copy(), 1e-12).solve(pull[None, None])[0, 0]
        crosses = signs * (point[free] + step) < 0
        if crosses.any():  # go as far as the first zero, or past several and hold them there, if that gains more
            reaches, options = np.where(crosses, -point[free] / np.where(crosses, step, 1), np.inf), []
            for length in (*(0.5**n for n in range(4) if 0.5**n > reaches.min()), reaches.min()):
                move = np.where(reaches <= length, -point[free], length * step)
                options.append((move @ (pull + 0.5 * block @ move), move))
            step = min(options, key=lambda option: option[0])[1]
        point[free] += step
        slope += step @ hessian[free]
        gained += (gain := gain - step @ pull)
        if gain <= 1e-6 * gained and has_swept and not crosses.any():
            break
    return point
