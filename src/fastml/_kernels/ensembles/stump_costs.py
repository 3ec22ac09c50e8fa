"""The Gini cost of each cut between groups of rows, with no subtraction, and a bound for the cuts inside each."""

import numpy as np

from fastml._kernels.ensembles.stump_bins import LANES
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined, outlined

LEFT, RIGHT = range(2)


@inlined
def _fill_sides(tallies: np.ndarray, n: int, outside: np.ndarray, sides: np.ndarray) -> None:
    """For each class and each cut from 0 to n: the weights to its left and right. `tallies` is zero from n on."""
    for label in range(len(tallies)):
        total = outside[LEFT, label]
        for at in range(0, n + 1, LANES):
            running = simd.running_sum(simd.load(tallies, (label, at), LANES)) + total
            simd.store(sides, (LEFT, label, at), simd.shift_in(running, total))
            total = simd.last_lane(running)
        total = outside[RIGHT, label]
        for at in range(n & -LANES, -1, -LANES):
            running = simd.running_sum(simd.reverse(simd.load(tallies, (label, at), LANES))) + total
            simd.store(sides, (RIGHT, label, at), simd.reverse(running))
            total = simd.last_lane(running)


@inlined
def _side(weights: np.ndarray, at: int) -> tuple[Vec, Vec]:
    """The costs of sides with these weights of classes, and the inverses of their totals."""
    totals = pairs = simd.splat(0, np.float64, LANES)
    for label in range(len(weights)):
        some = simd.load(weights, (label, at), LANES)
        pairs, totals = pairs + some * totals, totals + some
    inverses = 1 / simd.maximum(totals, 2.0**-1000)
    return pairs * inverses * 2, inverses


@inlined
def _least_inside(tallies: np.ndarray, sides: np.ndarray, at: int, lefts: tuple[Vec, Vec]) -> Vec:
    """A bound on the cost of any cut inside these bins.

    A row adds its squared distance from a side's mean to that side's cost, less what the mean's move gives back.
    """
    rights, zeros = _side(sides[RIGHT], at + 1), simd.splat(0, np.float64, LANES)
    whole = added = left_moves = right_moves = zeros
    for label in range(len(tallies)):
        whole += simd.load(tallies, (label, at), LANES)
    left_base, right_base = 2 - lefts[0] * lefts[1], 2 - rights[0] * rights[1]
    for label in range(len(tallies)):
        some = simd.load(tallies, (label, at), LANES)
        left = simd.load(sides, (LEFT, label, at), LANES) * lefts[1]
        right = simd.load(sides, (RIGHT, label, at + 1), LANES) * rights[1]
        added += some * simd.minimum(left_base - left * 2, right_base - right * 2)
        left, right = (
            simd.maximum(some - some * left, (whole - some) * left),
            simd.maximum(some - some * right, (whole - some) * right),
        )
        left_moves, right_moves = left_moves + left * left, right_moves + right * right
    return lefts[0] + rights[0] + simd.maximum(added - left_moves * lefts[1] - right_moves * rights[1], 0)


@outlined
def rate_cuts(
    tallies: np.ndarray, n: int, outside: np.ndarray, sides: np.ndarray, costs: np.ndarray, bounds: np.ndarray
) -> None:
    """Fill `sides`, the cost of the cut before each of n groups and, if they have room, the `bounds` inside each."""
    _fill_sides(tallies, n, outside, sides)
    for at in range(0, n, LANES):
        lefts = _side(sides[LEFT], at)
        simd.store(costs, at, lefts[0] + _side(sides[RIGHT], at)[0])
        if len(bounds):
            simd.store(bounds, at, _least_inside(tallies, sides, at, lefts))
