"""Sequential minimal optimisation with second-order selection, on a working set whose kernel values are in cache."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec, signed
from fastml._kernels.svm.desk import (
    CHOSEN,
    COEF,
    COST,
    DIAGONAL,
    DOWN,
    GAIN,
    HIGH,
    LOW,
    NEW_COEF,
    OLD_COEF,
    OWN_HIGH,
    OWN_LOW,
    RESIDUAL,
    UP,
    Desk,
    whole_panels,
)  # fmt: skip
from fastml._kernels.svm.moves import FAR, LANES, Units, move, room
from fastml._kernels.svm.newton import newton_steps
from fastml._runtime.compile import inlined, outlined

MEMBER_BITS = 1023  # a working set has at most one more member
LEAST_CURVATURE = 1e-13  # as a share of the largest kernel value


@inlined
def _tagged(values: Vec, members: Vec) -> Vec:
    """Keys whose lowest bits name their members, the first member highest, so that one maximum finds both."""
    words = simd.reinterpret(simd.convert(values, np.float32), np.int32)
    return simd.reinterpret(words & ~MEMBER_BITS | members, np.float32)


@inlined
def _member(keys: Vec) -> int:
    return MEMBER_BITS - signed(np.float32(simd.lane_max(keys)).view(np.int32) & MEMBER_BITS)


@inlined
def _gather(desk: Desk, stride: int, epsilon: float) -> Units:
    """Copy the working set's part of the problem, with gains and costs as shares of the gap, from its middle."""
    state, lines, small, quick = desk.state, desk.lines, desk.small, desk.quick
    middle, scale, largest = (state.top + state.bottom) / 2, 1 / (state.top - state.bottom), 1e-290
    for member in range(state.n_chosen):
        place = np.uint32(desk.lists[CHOSEN, member])
        small[OLD_COEF, member] = small[NEW_COEF, member] = lines[COEF, place]
        small[OWN_LOW, member], small[OWN_HIGH, member] = lines[LOW, place], lines[HIGH, place]
        quick[GAIN, member] = max((lines[RESIDUAL, place] + lines[UP, place] - middle) * scale, -FAR)
        quick[COST, member] = min((lines[RESIDUAL, place] + lines[DOWN, place] - middle) * scale, FAR)
        quick[DIAGONAL, member] = desk.square[member * (stride + 1)]
        largest = max(largest, abs(quick[DIAGONAL, member]))
    largest = largest if largest > 1e-290 else 1.0
    for member in range(state.n_chosen):
        quick[DIAGONAL, member] /= largest
    for member in range(state.n_chosen, whole_panels(state.n_chosen, LANES)):
        quick[GAIN, member], quick[COST, member], quick[DIAGONAL, member] = -FAR, FAR, 1
    return Units(stride, scale, largest, epsilon * scale)


@outlined
def solve_working_set(desk: Desk, stride: int, epsilon: float, aim: float, most_steps: int) -> int:
    """Take steps until the working set's gap is `aim`, and return how many. The result is `small[NEW_COEF]`."""
    units, quick, square, n = _gather(desk, stride, epsilon), desk.quick, desk.square, desk.state.n_chosen
    first_members, aim = MEMBER_BITS - simd.lane_numbers(LANES), aim * units.scale
    i = j = n_steps = 0
    step, drift, next_newton = 0.0, 0.0, 2 * n
    while True:
        raised, lowered = square[i * stride :], square[j * stride :]
        keys, members = simd.splat(-np.inf, np.float32, LANES), first_members
        for at in range(0, n, LANES):
            differences = simd.load(lowered, at, LANES) - simd.load(raised, at, LANES)
            changes = simd.multiply_add(differences, step * units.scale, -drift)
            gains = simd.load(quick, (GAIN, at), LANES) + changes
            simd.store(quick, (GAIN, at), gains)
            simd.store(quick, (COST, at), simd.load(quick, (COST, at), LANES) + changes)
            keys, members = simd.maximum(_tagged(gains, members), keys), members - LANES
        i = min(_member(keys), n - 1)
        top, raised = quick[GAIN, i], square[i * stride :]
        keys, members = simd.splat(0, np.float32, LANES), first_members
        widest = zero = simd.splat(0, quick.dtype, LANES)
        for at in range(0, n, LANES):
            slopes = simd.maximum(top - simd.load(quick, (COST, at), LANES), zero)
            ends = simd.load(quick, (DIAGONAL, at), LANES) + quick[DIAGONAL, i]
            curvatures = simd.multiply_add(simd.load(raised, at, LANES), -2 / units.largest, ends)
            decreases = slopes * slopes / simd.maximum(curvatures, LEAST_CURVATURE)
            keys, members = simd.maximum(_tagged(decreases, members), keys), members - LANES
            widest = simd.maximum(widest, slopes)
        j = min(_member(keys), n - 1)
        slope = np.float64(top) - quick[COST, j]
        drift = top - slope / 2  # taken off all, so that the keys' few digits tell the violators apart
        if not (simd.lane_max(widest) > aim and slope > 0) or n_steps >= most_steps:
            return n_steps
        if n_steps >= next_newton:
            step, next_newton = 0.0, n_steps + n + newton_steps(desk, units, n_steps)
            continue
        curvature = np.float64(square[i * (stride + 1)]) + square[j * (stride + 1)] - 2.0 * raised[j]
        step = slope / (units.scale * max(curvature, LEAST_CURVATURE * units.largest))
        step = min(step, room(desk, i, 1.0), room(desk, j, -1.0))
        move(desk, units, i, step)
        move(desk, units, j, -step)
        n_steps += 1
