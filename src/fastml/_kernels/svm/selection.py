"""Which coefficients to work on: the working set of a round, and the active places that shrinking leaves."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.tile import WIDTH
from fastml._kernels.svm.desk import (
    BLOCKED,
    CHOSEN,
    CHOSEN_ID,
    COEF,
    DOWN,
    ID,
    N_LINES,
    RESIDUAL,
    STAMP,
    SYNCED,
    UP,
    Desk,
    is_free,
    whole_panels,
)  # fmt: skip
from fastml._runtime.compile import inlined, outlined

LANES = 16
HALVINGS = 12
WORTH_SHRINKING = 0.75  # the most that may stay active


@inlined
def measure_gap(desk: Desk) -> float:
    """Set the state's `top` gain and `bottom` cost among the active places. NaN if a residual is not finite."""
    top, bottom = simd.splat(-BLOCKED, np.float64, LANES), simd.splat(BLOCKED, np.float64, LANES)
    lines, poison = desk.lines, simd.splat(0, np.float64, LANES)
    for at in range(0, desk.state.n_active, LANES):
        residuals = simd.load(lines, (RESIDUAL, at), LANES)
        top = simd.maximum(top, residuals + simd.load(lines, (UP, at), LANES))
        bottom = simd.minimum(bottom, residuals + simd.load(lines, (DOWN, at), LANES))
        poison += residuals * 0
    desk.state.top, desk.state.bottom = simd.lane_max(top), simd.lane_min(bottom)
    return desk.state.top - desk.state.bottom + simd.lane_sum(poison)


@inlined
def _take_largest(desk: Desk, keys: np.ndarray, n_chosen: int, stop: int) -> int:
    """Add the places of about the largest keys, which are at most 1, until `stop` are chosen. Return how many are."""
    low, high = np.float32(-1), np.float32(1)
    for _ in range(HALVINGS):
        middle, counts = (low + high) * np.float32(0.5), simd.splat(0, np.int32, LANES)
        for at in range(0, len(keys), LANES):
            counts = simd.select(simd.load(keys, at, LANES) > middle, counts + 1, counts)
        count = simd.lane_sum(counts)
        low, high = (middle, high) if count > stop - n_chosen else (low, middle)
        if 0.9 * (stop - n_chosen) <= count <= stop - n_chosen:
            break
    for limit in (high, low):
        for at in range(0, len(keys), LANES):
            above = simd.bits(simd.load(keys, at, LANES) > limit)
            while above and n_chosen < stop:
                place, above = at + simd.lowest_bit(above), above & (above - 1)
                desk.lists[CHOSEN, n_chosen], n_chosen = place, n_chosen + 1
                desk.keys[0, place] = desk.keys[1, place] = -2
    return n_chosen


@outlined
def choose_working_set(desk: Desk, most: int) -> None:
    """The newest free members of the last working set, and then the worst violators on both sides.

    The set grows when most of its members are free, since free coefficients settle only together.
    """
    state, lines, chosen = desk.state, desk.lines, desk.lists[CHOSEN]
    state.n_rounds, n_free = state.n_rounds + 1, 0
    for place in chosen[: state.n_chosen]:
        n_free += is_free(lines, place)
    size = state.size = max(min(2 * state.size, most), state.size) if 2 * n_free > state.size else state.size
    state.is_whole = state.n_active <= size
    if state.is_whole:
        n_chosen = state.n_active
        for place in range(n_chosen):
            chosen[place] = place
    else:
        n_keys, scale = whole_panels(state.n_active, LANES), 1 / (state.top - state.bottom)
        for at in range(0, n_keys, LANES):
            residuals = simd.load(lines, (RESIDUAL, at), LANES)
            gains = (residuals + simd.load(lines, (UP, at), LANES) - state.bottom) * scale
            savings = (state.top - residuals - simd.load(lines, (DOWN, at), LANES)) * scale
            simd.store(desk.keys, (0, at), simd.convert(gains, np.float32))
            simd.store(desk.keys, (1, at), simd.convert(savings, np.float32))
        n_chosen, surplus = 0, n_free - size // 2
        for place in chosen[: state.n_chosen]:
            surplus -= is_free(lines, place)
            if is_free(lines, place) and surplus < 0:
                chosen[n_chosen], n_chosen = place, n_chosen + 1
                desk.keys[0, place] = desk.keys[1, place] = -2
        for side in range(2):
            n_chosen = _take_largest(desk, desk.keys[side][:n_keys], n_chosen, size if side else (n_chosen + size) // 2)
    state.n_chosen = n_chosen
    for member in range(whole_panels(n_chosen, WIDTH)):
        place = chosen[min(member, n_chosen - 1)]
        desk.lists[CHOSEN_ID, member], desk.marks[STAMP, place] = desk.marks[ID, place], state.n_rounds


@inlined
def _may_move(desk: Desk, place: int) -> bool:
    residual = desk.lines[RESIDUAL, place]
    return (residual + desk.lines[UP, place] >= desk.state.bottom) | (
        residual + desk.lines[DOWN, place] <= desk.state.top
    )


@outlined
def shrink(desk: Desk) -> bool:
    """With no residual lagging, leave active only the places that can be in a violating pair, if those are few."""
    state, lines, ids, n_moving = desk.state, desk.lines, desk.marks[ID], 0
    for place in range(state.n):
        n_moving += _may_move(desk, place)
    if whole_panels(n_moving, WIDTH) > WORTH_SHRINKING * state.n:
        return False
    other = state.n
    for place in range(n_moving):
        if not _may_move(desk, place):
            other -= 1
            while not _may_move(desk, other):
                other -= 1
            ids[place], ids[other] = ids[other], ids[place]
            for line in range(N_LINES):
                lines[line, place], lines[line, other] = lines[line, other], lines[line, place]
    for place in range(state.n):
        lines[SYNCED, place] = lines[COEF, place]
    state.n_active, state.n_chosen, state.n_distinct = whole_panels(n_moving, WIDTH), 0, 0
    return True
