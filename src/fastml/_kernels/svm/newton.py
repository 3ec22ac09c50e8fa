"""Newton steps on the free coefficients of a working set, for where pairs of them would zigzag millions of times."""

import math

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.svm.desk import COST, DIRECTION, FREE, GAIN, PRODUCT, UNIT_DIRECTION, Desk
from fastml._kernels.svm.moves import LANES, Units, move, room
from fastml._runtime.compile import inlined, outlined

MOST_FREE = 640


@outlined
def _subtract(target: np.ndarray, source: np.ndarray, factor: float, start: int, stop: int) -> None:
    for at in range(np.uintp(start), np.uintp(stop)):
        target[at] -= factor * source[at]


@inlined
def _factorise(desk: Desk, units: Units, free: np.ndarray) -> None:
    """`factor` becomes upper triangular R with R'R = K + 1 + a little on the diagonal, in units of the largest K."""
    upper, m = desk.factor, len(free)
    least = (2e-7 if desk.square.itemsize == 4 else 1e-15) * (m + 8)
    for a in range(m):
        values = desk.square[free[a] * units.stride :]
        for b in range(a, m):
            upper[a, b] = values[np.uint32(free[b])] / units.largest + 1
        for above in range(a):
            _subtract(upper[a], upper[above], upper[above, a], a, m)
        root = math.sqrt(abs(upper[a, a]) + least)
        for b in range(a + 1, m):
            upper[a, b] /= root
        upper[a, a] = root


@inlined
def _drop(upper: np.ndarray, m: int, gone: int) -> None:
    """Take a column out of the factor, and rotate it back to a triangle."""
    for a in range(m):
        for b in range(max(gone, a - 1), m - 1):
            upper[a, b] = upper[a, b + 1]
    for a in range(gone, m - 1):
        length = math.sqrt(upper[a, a] ** 2 + upper[a + 1, a] ** 2)
        cos, sin, first, second = upper[a, a] / length, upper[a + 1, a] / length, upper[a], upper[a + 1]
        for b in range(np.uintp(a), np.uintp(m - 1)):
            first[b], second[b] = cos * first[b] + sin * second[b], cos * second[b] - sin * first[b]


@outlined
def _solve(upper: np.ndarray, x: np.ndarray) -> float:
    """Overwrite x with its product by the inverse of R'R, and return that one's sum."""
    total = 0.0
    for a in range(len(x)):
        x[a] /= upper[a, a]
        _subtract(x, upper[a], x[a], a + 1, len(x))
    for a in range(len(x) - 1, -1, -1):
        known = simd.splat(0, np.float64, LANES)
        for b in range(a + 1, len(x), LANES):
            known += simd.load_rest(upper[a][: len(x)], b, LANES) * simd.load_rest(x, b, LANES)
        x[a] = (x[a] - simd.lane_sum(known)) / upper[a, a]
        total += x[a]
    return total


@inlined
def _step(desk: Desk, units: Units, free: np.ndarray) -> int:
    """Go along Newton's direction to its best point or to a bound. Return which of `free` met a bound, or -1."""
    m, n, quick = len(free), desk.state.n_chosen, desk.quick
    direction, unit, products = desk.small[DIRECTION][:m], desk.small[UNIT_DIRECTION][:m], desk.small[PRODUCT]
    for a in range(m):
        direction[a], unit[a] = np.float64(quick[GAIN, free[a]]) - quick[GAIN, free[0]], 1.0
    multiplier = _solve(desk.factor, direction) / _solve(desk.factor, unit)
    _subtract(direction, unit, multiplier, 0, m)
    direction[0] = slope = curvature = 0.0
    for a in range(1, m):  # so that the sum stays zero, however inexact the solution
        direction[0] -= direction[a]
    for at in range(0, n, LANES):
        total = simd.splat(0, np.float64, LANES)
        for a in range(m):
            total += simd.convert(simd.load(desk.square, free[a] * units.stride + at, LANES), np.float64) * direction[a]
        simd.store(products, at, total)
    longest, blocker = np.inf, -1
    for a in range(m):
        slope += direction[a] * (np.float64(quick[GAIN, free[a]]) - quick[GAIN, free[0]])
        curvature += direction[a] * products[free[a]]
        if room(desk, free[a], direction[a]) < longest * abs(direction[a]):
            longest, blocker = room(desk, free[a], direction[a]) / abs(direction[a]), a
    if slope < curvature * units.scale * longest:
        longest, blocker = slope / (curvature * units.scale), -1
    if not (slope > 0 and longest < np.inf):
        return -1
    for a in range(m):
        if longest * direction[a] != 0:
            move(desk, units, free[a], longest * direction[a])
    _subtract(quick[GAIN], products, longest * units.scale, 0, n)
    _subtract(quick[COST], products, longest * units.scale, 0, n)
    return blocker


@outlined
def newton_steps(desk: Desk, units: Units, n_pair_steps: int) -> int:
    """Minimise over the free coefficients, if that costs less than so many steps on pairs. Return its cost in those."""
    n, m, free = desk.state.n_chosen, 0, desk.lists[FREE]
    for member in range(n):
        if desk.quick[GAIN, member] == desk.quick[COST, member]:
            free[m], m = member, m + 1
    pair_cycles, cycles = 150 + n // 2, m * m * (m // 24 + 10)
    if not 2 < m <= len(desk.factor) or cycles > n_pair_steps * pair_cycles:
        return 0
    _factorise(desk, units, free[:m])
    while m > 1:
        blocker = _step(desk, units, free[:m])
        cycles += m * (m + n // 4 + 150)
        if blocker < 0:
            break
        _drop(desk.factor, m, blocker)
        m -= 1
        for a in range(blocker, m):
            free[a] = free[a + 1]
    return cycles // pair_cycles
