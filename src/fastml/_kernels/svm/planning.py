"""The serial part of the solver, between its stages.

A round chooses a working set, solves the problem on it, and updates the active residuals for what changed.
Once rounds have spent more on rows seen before than a review would cost, the lagging residuals catch up,
and the active places are chosen afresh. A problem ends only when none lags.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.tile import WIDTH
from fastml._kernels.svm.desk import (
    BLOCKED,
    CHANGE,
    CHANGED_ID,
    CHANGED_SLOT,
    CHOSEN,
    COEF,
    DOWN,
    HIGH,
    ID,
    LOW,
    MISSING_ID,
    MISSING_SLOT,
    NEW_COEF,
    OLD_COEF,
    OWNER,
    RESIDUAL,
    SLOT,
    STAMP,
    SYNCED,
    UP,
    Desk,
    is_free,
    set_coef,
    whole_panels,
)  # fmt: skip
from fastml._kernels.svm.selection import choose_working_set, measure_gap, shrink
from fastml._kernels.svm.smo import solve_working_set
from fastml._kernels.svm.stages import CATCH_UP, IDLE, PACK, SQUARE, UPDATE
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import take_number

EXACT_ROWS = 64  # problems this small are solved to rounding
GAP_SHARE = 0.1  # of the gap, which a round leaves in its working set
STEPS_PER_MEMBER, HARD_STEPS = 32, 3
RECALL_NANOSECONDS = 0.15
INTERCEPT, GAP, NOISE, N_STEPS, IS_CUT_SHORT, N_RESULTS = range(6)  # the columns of `results`


class Problems(NamedTuple):
    """Each is between two groups of rows. The first one's coefficients are positive, and go to `coefs[second - 1]`;
    the second one's go to `coefs[first]`. With targets, the second group is empty and coefficients take both signs.
    """

    order: np.ndarray  # int32: the rows, by group
    starts: np.ndarray  # of the groups in `order`
    pairs: np.ndarray  # (n_problems, 2)
    targets: np.ndarray  # for each row; empty for classes
    bounds: np.ndarray  # for each row
    coefs: np.ndarray  # (n_groups - 1, n_rows): where to start, and the solutions
    results: np.ndarray  # (n_problems, N_RESULTS)
    errors: np.ndarray  # of each row's kernel values
    queue: np.ndarray  # how many problems have been taken, and then those to solve


class Settings(NamedTuple):
    epsilon: float
    tol: float
    least_noise: float
    most_steps: int
    shrinking: bool
    first_size: int  # of the working set
    easy_size: int  # its most, until the problem has taken HARD_STEPS for each row
    cache_values: float  # that all crews can keep between them; 0 where values are cheaper to compute again
    value_nanoseconds: float


@outlined
def _clear_cache(desk: Desk) -> None:
    state = desk.state
    n_slots = min(len(desk.cache) // max(WIDTH, whole_panels(state.n_active, WIDTH)), state.n_active)
    state.n_slots, state.hand = n_slots if n_slots >= state.size else 0, 0
    for place in range(state.n_active):
        desk.marks[SLOT, place] = desk.marks[OWNER, place] = desk.marks[STAMP, place] = -1


@inlined
def _begin(problems: Problems, settings: Settings, desk: Desk) -> None:
    state, lines, pair = desk.state, desk.lines, problems.pairs[desk.state.problem]
    n, noise = 0, 0.0
    for side in range(2):
        coefs = problems.coefs[pair[0] if side else pair[1] - 1]
        for row in problems.order[problems.starts[pair[side]] : problems.starts[pair[side] + 1]]:
            bound, regresses = problems.bounds[row], len(problems.targets) > 0
            lines[RESIDUAL, n], lines[SYNCED, n] = problems.targets[row] if regresses else 1.0 - 2 * side, 0.0
            lines[LOW, n], lines[HIGH, n] = -bound if side or regresses else 0.0, 0.0 if side else bound
            set_coef(lines, n, coefs[row], settings.epsilon)
            desk.marks[ID, n], n, noise = row, n + 1, noise + (coefs[row] * problems.errors[row]) ** 2
    for place in range(n, whole_panels(n, WIDTH)):
        desk.marks[ID, place] = desk.marks[ID, 0]
        lines[RESIDUAL, place], lines[UP, place], lines[DOWN, place] = 0.0, -BLOCKED, BLOCKED
    state.n, state.noise, state.n_steps = n, noise, problems.results[state.problem, N_STEPS]
    state.n_active, state.cursor = (0, 0) if state.n_steps else (n, -1)  # after an earlier pass, all residuals lag
    state.n_chosen = state.n_rounds = state.n_distinct = 0
    state.size, state.repeated = (
        n if n <= min(2 * settings.first_size, desk.lists.shape[1]) else settings.first_size,
        0.0,
    )
    _clear_cache(desk)


@inlined
def _end(problems: Problems, desk: Desk, gap: float, noise: float) -> None:
    state, lines, pair = desk.state, desk.lines, problems.pairs[desk.state.problem]
    total, n_free = 0.0, 0
    for place in range(state.n):
        problems.coefs[pair[1] - 1 if lines[HIGH, place] > 0 else pair[0], desk.marks[ID, place]] = lines[COEF, place]
        if is_free(lines, place):
            total, n_free = total + lines[RESIDUAL, place] + lines[UP, place], n_free + 1
    result = problems.results[state.problem]
    result[INTERCEPT] = total / n_free if n_free else (state.top + state.bottom) / 2
    result[GAP], result[NOISE], result[N_STEPS] = gap, noise, state.n_steps


@inlined
def _take_slot(desk: Desk, place: int) -> int:
    """The oldest slot whose row is not in the working set, and if possible not free."""
    state, marks, n_spared = desk.state, desk.marks, 0
    while True:
        slot, state.hand = state.hand, state.hand + 1 if state.hand + 1 < state.n_slots else 0
        owner = marks[OWNER, slot]
        if owner < 0:
            break
        if marks[STAMP, owner] != state.n_rounds and (n_spared > 8 or not is_free(desk.lines, owner)):
            marks[SLOT, owner] = -1
            break
        n_spared += 1
    marks[OWNER, slot], marks[SLOT, place] = place, slot
    return slot


@inlined
def _list_changes(problems: Problems, settings: Settings, desk: Desk) -> None:
    """Adopt the working set's solution, and list the rows that the update needs."""
    state, lines, lists = desk.state, desk.lines, desk.lists
    n_changed = n_missing = n_repeated = 0
    for member in range(state.n_chosen):
        old, new = desk.small[OLD_COEF, member], desk.small[NEW_COEF, member]
        if new == old:
            continue
        place = lists[CHOSEN, member]
        row, slot = desk.marks[ID, place], member if state.is_whole else desk.marks[SLOT, place]
        set_coef(lines, place, new, settings.epsilon)
        state.noise += (new * problems.errors[row]) ** 2 - (old * problems.errors[row]) ** 2
        if slot < 0 < state.n_slots:
            slot = _take_slot(desk, place)
            lists[MISSING_ID, n_missing], lists[MISSING_SLOT, n_missing], n_missing = row, slot, n_missing + 1
        lists[CHANGED_ID, n_changed], lists[CHANGED_SLOT, n_changed], desk.small[CHANGE, n_changed] = (
            row,
            slot,
            new - old,
        )
        n_changed, n_repeated = n_changed + 1, n_repeated + (old != lines[SYNCED, place])
    state.n_changed, state.n_missing, state.n_distinct = n_changed, n_missing, state.n_distinct + n_changed - n_repeated
    # What is really cached depends on the number of crews, and so must not steer the solver.
    is_cached = state.n_distinct * state.n_active < settings.cache_values
    state.repeated += n_repeated * state.n_active * (RECALL_NANOSECONDS if is_cached else settings.value_nanoseconds)


@inlined
def _list_lags(desk: Desk) -> int:
    """List the next rows whose changes the lagging residuals have not seen, and return how many."""
    state, lines, n = desk.state, desk.lines, 0
    while state.cursor < state.n and n < desk.lists.shape[1]:
        change = lines[COEF, state.cursor] - lines[SYNCED, state.cursor]
        if change:
            desk.lists[CHANGED_ID, n], desk.small[CHANGE, n], n = desk.marks[ID, state.cursor], change, n + 1
        state.cursor += 1
    state.n_changed = n
    return n


@inlined
def _review_is_due(settings: Settings, desk: Desk) -> bool:
    state = desk.state
    lost_rows = state.n_chosen if settings.cache_values else 0
    n_values = (state.n - state.n_active) * state.n_distinct + state.n * 48 + lost_rows * state.n_active
    return settings.shrinking and not state.is_whole and state.repeated > 2 * n_values * settings.value_nanoseconds


@inlined
def _noise(settings: Settings, desk: Desk) -> float:
    """About how far rounding may have moved the residuals that make the gap."""
    size = min(abs(desk.state.top), abs(desk.state.bottom))
    return math.sqrt(max(desk.state.noise, 0.0)) + settings.least_noise + 2.0**-50 * size


@outlined
def next_stage(problems: Problems, settings: Settings, desk: Desk) -> int:
    """Do what follows the stage that has ended, and return the next; IDLE when no problem is left."""
    state = desk.state
    if state.stage == SQUARE:
        noise = _noise(settings, desk)
        share = 0.0 if state.is_whole else GAP_SHARE
        aim = max(share * (state.top - state.bottom), noise / 2, 0.9 * settings.tol if state.n > EXACT_ROWS else 0.0)
        most_steps = min(STEPS_PER_MEMBER * max(state.n_chosen, 32), settings.most_steps - state.n_steps)
        n_steps = solve_working_set(desk, whole_panels(state.n_chosen, WIDTH), settings.epsilon, aim, most_steps)
        state.n_steps += max(n_steps, 1)
        state.spent += n_steps * (50 + state.n_chosen / 2)
        _list_changes(problems, settings, desk)
        return UPDATE
    while state.stage != IDLE:
        has_caught_up = state.cursor >= 0
        if has_caught_up:
            if _list_lags(desk):
                return CATCH_UP
            state.n_active, state.cursor, state.is_whole = state.n, -1, False
            _clear_cache(desk)
        gap = measure_gap(desk)
        noise = _noise(settings, desk)
        is_done = not gap > max(settings.tol, noise) or state.n_steps >= settings.most_steps
        is_done |= state.stage == UPDATE and not (state.n_changed or has_caught_up)
        is_due = settings.shrinking if has_caught_up else state.stage == UPDATE and _review_is_due(settings, desk)
        if state.n_active < state.n and (is_done or is_due):
            state.cursor = 0
            continue
        if is_done:
            _end(problems, desk, gap, noise)
            problems.results[state.problem, IS_CUT_SHORT] = state.n_steps >= settings.most_steps
            break
        if is_due:
            state.repeated = 0.0
            if shrink(desk):
                _clear_cache(desk)
                return PACK
        is_hard = state.n_steps > HARD_STEPS * state.n
        choose_working_set(desk, desk.lists.shape[1] if is_hard else min(settings.easy_size, desk.lists.shape[1]))
        state.n_slots = state.n_slots if state.n_slots >= state.size else 0
        return SQUARE
    number = take_number(problems.queue) + 1
    if number >= len(problems.queue):
        return IDLE
    state.problem = problems.queue[number]
    _begin(problems, settings, desk)
    return PACK
