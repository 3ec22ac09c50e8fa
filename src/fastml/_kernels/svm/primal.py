"""The linear SVM with the L2 penalty, by Newton steps with conjugate gradients.

Each row pulls on the weights with `clip(anchor + stiffness * slack, 0, limit)`, where slack is 1 less its margin.
For the squared hinge the anchor is 0 and there is no limit. For the hinge this is an augmented Lagrangian:
the limit is the row's cost, and the anchors, the dual coefficients, move to the pulls once the weights have settled.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.linear.design import Design, as_design, row_nanoseconds
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.svm.linear_problems import PROVEN_SHARE, LinearFit, LinearProblems
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import count_blocks, join, take_number
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.progress import counted
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, next_block, open_stage, staged_in_crews
from fastml._runtime.threads import thread_count

IDLE, GRADIENT, PRODUCT, DIRECTION = range(4)
WEIGHTS, SLOPE, SCALING, STEP, REST, SEARCH, BENT, N_VECTORS = range(8)  # each ends with the intercept's
SIGN, COST, SLACK, ANCHOR, ALONG, N_LINES = range(6)
DIAGONAL_SHARE = 0.01  # of the Hessian in the preconditioner; all of it is often worse than none
FORCING = 0.1
STIFFENING, MOST_STIFFNESS = 3.0, 1e7
QUICK_STEPS = 6  # the stiffness grows only while the weights settle within so many
EXTRA_STEPS = 24  # on the smallest problems, which they solve to rounding
MOST_BLOCKS = 128
_COUNTS = ("problem", "stage", "is_paused", "is_finished", "n_steps", "n_products", "n_extra", "last_move")
_AMOUNTS = ("stiffness", "least_slope", "progress", "rest", "least_rest", "spent")
STATE = np.dtype([*((name, np.int64) for name in _COUNTS), *((name, float) for name in _AMOUNTS), ("unused", float, 2)])


class Bench(NamedTuple):
    """What a crew keeps on its problem. In Python each array has one more axis, for the crews."""

    state: Any
    vectors: np.ndarray  # (N_VECTORS, n_features + 1, padded with zeros)
    lines: np.ndarray  # (N_LINES, n_rows, padded with zeros). ALONG: how fast the step takes up slack
    partials: np.ndarray  # (n_blocks, 2, as `vectors`)
    bending: np.ndarray  # (n_blocks, rows in a block + 1) int32: how many of its rows the Hessian has, and which


@inlined
def _pulls(problems: LinearProblems, bench: Bench, at: int, step: float) -> tuple[Vec, Vec, Vec]:
    """For LANES rows, that far along the step: the slacks, the pulls, and the pulls' derivatives."""
    lines = bench.lines
    slacks = simd.load(lines, (SLACK, at), LANES) - simd.load(lines, (ALONG, at), LANES) * step
    costs = simd.load(lines, (COST, at), LANES)
    stiffness, limits = costs * bench.state.stiffness, costs * (1.0 if problems.is_hinge else 1e200)
    pulls = simd.load(lines, (ANCHOR, at), LANES) + stiffness * slacks
    return (
        slacks,
        simd.minimum(simd.maximum(pulls, 0), limits),
        simd.select((pulls > 0) & (pulls < limits), stiffness, 0),
    )


@inlined
def _work_on_block(design: Design, problems: LinearProblems, bench: Bench, block: int) -> None:
    lines, stage, bending, last = bench.lines, bench.state.stage, bench.bending[block], problems.n_features
    start, (totals, squares) = block * (len(bending) - 1), (bench.partials[block, 0], bench.partials[block, 1])
    stop, one, total, square = min(start + len(bending) - 1, len(problems.labels)), problems.intercept_scale, 0.0, 0.0
    if stage == DIRECTION:
        step = bench.vectors[STEP]
        for i in range(np.uintp(start), np.uintp(stop)):
            lines[ALONG, i] = lines[SIGN, i] * (design.dot_row(i, step) + step[last] * one)
        return
    for f in range(len(totals)):
        totals[f] = 0
    if stage == PRODUCT:
        search = bench.vectors[SEARCH]
        for i in bending[1 : 1 + bending[0]]:
            factor = (design.dot_row(i, search) + search[last] * one) * lines[COST, np.uint32(i)]
            design.add_row(i, factor, False, totals)
            total += factor
    else:
        found, n = simd.stack_array(np.float64, None, LANES), 0
        for f in range(len(squares)):
            squares[f] = 0
        for at in range(start, stop, LANES):
            _, pulls, derivatives = _pulls(problems, bench, at, 0.0)
            simd.store(found, 0, pulls * simd.load(lines, (SIGN, at), LANES))
            n, pulling = simd.append_bits(simd.bits(derivatives > 0), at, bending[1:], n), simd.bits(pulls > 0)
            while pulling:
                lane, pulling = simd.lowest_bit(pulling), pulling & (pulling - 1)
                design.add_row(at + lane, found[lane], False, totals)
                total += found[lane]
        for i in bending[1 : 1 + n]:
            design.add_row(i, lines[COST, np.uint32(i)], True, squares)
            square += lines[COST, np.uint32(i)]
        bending[0], squares[last] = n, square * one * one
    totals[last] = total * one


@outlined
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = simd.splat(0, np.float64, LANES)
    for at in range(0, len(x), LANES):
        total += simd.load(x, at, LANES) * simd.load(y, at, LANES)
    return simd.lane_sum(total)


@outlined
def _add(out: np.ndarray, x: np.ndarray, factor: float, y: np.ndarray) -> None:
    for at in range(0, len(x), LANES):
        simd.store(out, at, simd.load(x, at, LANES) + simd.load(y, at, LANES) * factor)


@outlined
def _merge(partials: np.ndarray, which: int) -> None:
    """Add all the blocks' sums to the first one's."""
    for block in range(1, len(partials)):
        _add(partials[0, which], partials[0, which], 1.0, partials[block, which])


@inlined
def _take_step(problems: LinearProblems, bench: Bench) -> None:
    """Go to the least point along the step, where the piecewise linear slope is zero."""
    weights, step = bench.vectors[WEIGHTS], bench.vectors[STEP]
    first_slope, outward, length = _dot(bench.vectors[SLOPE], step), _dot(weights, step), _dot(step, step)
    low, high, share = 0.0, np.inf, 1.0
    for _ in range(40):
        slopes = bends = simd.splat(0, np.float64, LANES)
        for at in range(0, len(problems.labels), LANES):
            (_, pulls, derivatives), along = (
                _pulls(problems, bench, at, share),
                simd.load(bench.lines, (ALONG, at), LANES),
            )
            slopes, bends = slopes + pulls * along, bends + derivatives * along * along
        slope = outward + share * length - simd.lane_sum(slopes)
        if not abs(slope) > -0.01 * first_slope:
            break
        low, high = (share, high) if slope < 0 else (low, share)
        share -= slope / (length + simd.lane_sum(bends))
        share = share if low < share < high else (low + high) / 2 if high < np.inf else 2 * low
    _add(weights, weights, share, step)
    _add(bench.lines[SLACK], bench.lines[SLACK], -share, bench.lines[ALONG])
    bench.state.progress = -first_slope * max(share, 1.0) / 2


@inlined
def _objective(problems: LinearProblems, bench: Bench) -> tuple[float, float]:
    """Its value, and for the hinge the part of the duality gap that comes from the pulls."""
    losses = gaps = simd.splat(0, np.float64, LANES)
    for at in range(0, len(problems.labels), LANES):
        slacks, pulls, _ = _pulls(problems, bench, at, 0.0)
        hinges = simd.maximum(slacks, 0) * simd.load(bench.lines, (COST, at), LANES)
        losses, gaps = losses + (hinges if problems.is_hinge else hinges * slacks), gaps + (hinges - pulls * slacks)
    value = _dot(bench.vectors[WEIGHTS], bench.vectors[WEIGHTS]) / 2 + simd.lane_sum(losses)
    return value, simd.lane_sum(gaps) if problems.is_hinge else 0.0


@inlined
def _begin(problems: LinearProblems, bench: Bench) -> None:
    state, lines, n = bench.state, bench.lines, len(problems.labels)
    for i in range(lines.shape[1]):
        is_own = i < n and problems.labels[i] == state.problem + problems.first_class
        cost = 0.0 if i >= n else problems.own_costs[i] if is_own else problems.other_costs[i]
        lines[SIGN, i], lines[COST, i], lines[SLACK, i], lines[ANCHOR, i], lines[ALONG, i] = (
            2.0 * is_own - 1,
            cost,
            1,
            0,
            0,
        )
    for f in range(bench.vectors.shape[1]):
        bench.vectors[WEIGHTS, f] = 0
    state.stiffness, state.progress, state.n_steps = 0.5 if problems.is_hinge else 2.0, np.inf, 0
    state.n_extra, state.last_move = EXTRA_STEPS if problems.is_tiny else 0, 0


@inlined
def _after_gradient(problems: LinearProblems, fit: LinearFit, bench: Bench) -> int:
    state, vectors = bench.state, bench.vectors
    _merge(bench.partials, 0)
    _add(vectors[SLOPE], vectors[WEIGHTS], -1.0, bench.partials[0, 0])
    slope, (value, gap) = math.sqrt(_dot(vectors[SLOPE], vectors[SLOPE])), _objective(problems, bench)
    if not state.n_steps:
        state.least_slope = slope * problems.slope_shares[state.problem]
    left = min(state.progress, slope * slope / 2)  # the second bounds it, but loosely where columns are large
    converged = slope <= state.least_slope and left + 10 * gap <= problems.tol * value
    converged |= slope * slope / 2 + gap <= PROVEN_SHARE * problems.tol * value
    state.n_extra -= converged
    if (converged and state.n_extra < 0) or state.n_steps >= problems.max_iter or not 0 < slope + gap < np.inf:
        for f in range(problems.n_features + 1):
            fit.weights[state.problem, f] = vectors[WEIGHTS, f] if slope < np.inf else np.nan
        fit.n_steps[state.problem], fit.converged[state.problem] = max(state.n_steps, 1), converged
        return IDLE
    state.n_steps += 1
    if left < 0.1 * gap:
        for at in range(0, len(problems.labels), LANES):
            simd.store(bench.lines, (ANCHOR, at), _pulls(problems, bench, at, 0.0)[1])
        if state.n_steps - state.last_move <= QUICK_STEPS:
            state.stiffness = min(state.stiffness * STIFFENING, MOST_STIFFNESS)
        state.progress, state.last_move = np.inf, state.n_steps
        return GRADIENT
    _merge(bench.partials, 1)
    squares = bench.partials[0, 1]
    for f in range(len(squares)):
        vectors[SCALING, f] = 1 / (1 + DIAGONAL_SHARE * state.stiffness * squares[f])
        vectors[STEP, f], vectors[REST, f], vectors[SEARCH, f] = 0.0, -vectors[SLOPE, f], 0.0
    state.n_products, state.rest = 0, np.inf
    return _turn(problems, bench)


@outlined
def _turn(problems: LinearProblems, bench: Bench) -> int:
    """Choose the next conjugate direction, unless the step is good enough."""
    state, vectors = bench.state, bench.vectors
    for at in range(0, vectors.shape[1], LANES):
        simd.store(
            vectors, (BENT, at), simd.load(vectors, (REST, at), LANES) * simd.load(vectors, (SCALING, at), LANES)
        )
    rest = _dot(vectors[REST], vectors[BENT])
    if not state.n_products:
        state.least_rest = rest * FORCING**2
    if not rest > state.least_rest or state.n_products > min(2 * problems.n_features + 10, 500):
        return DIRECTION
    _add(vectors[SEARCH], vectors[BENT], rest / state.rest, vectors[SEARCH])
    state.rest, state.n_products = rest, state.n_products + 1
    return PRODUCT


@outlined
def _next_stage(problems: LinearProblems, fit: LinearFit, queue: np.ndarray, bench: Bench) -> int:
    state, vectors = bench.state, bench.vectors
    if state.stage == PRODUCT:
        _merge(bench.partials, 0)
        _add(vectors[BENT], vectors[SEARCH], state.stiffness, bench.partials[0, 0])
        share = state.rest / _dot(vectors[SEARCH], vectors[BENT])
        _add(vectors[STEP], vectors[STEP], share, vectors[SEARCH])
        _add(vectors[REST], vectors[REST], -share, vectors[BENT])
        return _turn(problems, bench)
    if state.stage == DIRECTION:
        _take_step(problems, bench)
        return GRADIENT
    stage = IDLE if state.stage == IDLE else _after_gradient(problems, fit, bench)
    if stage == IDLE:
        state.problem = take_number(queue)
        while state.problem < len(fit.weights) and fit.converged[state.problem]:
            state.problem = take_number(queue)
        if state.problem < len(fit.weights):
            _begin(problems, bench)
            return GRADIENT
    return stage


@staged_in_crews
def _advance(
    team: np.ndarray, all_stages: np.ndarray, design: Design, problems: LinearProblems, fit: LinearFit,
    queue: np.ndarray, benches: Bench, n_stages: int,
) -> None:  # fmt: skip
    thread = join(team)
    for turn in range(len(all_stages)):
        c = (thread + turn) % len(all_stages)
        bench = Bench(benches.state[c], benches.vectors[c], benches.lines[c], benches.partials[c], benches.bending[c])
        stages, state = all_stages[c], bench.state
        while True:
            block = next_block(stages)
            if block < 0:
                break
            if not state.is_paused:
                _work_on_block(design, problems, bench, block)
            if ends_stage(stages):
                state.is_paused = state.is_finished or state.spent > n_stages
                if not state.is_paused:
                    state.stage = _next_stage(problems, fit, queue, bench)
                    state.is_paused = state.is_finished = state.stage == IDLE
                state.spent = 0 if state.is_paused else state.spent + 1
                open_stage(stages, 0 if state.is_paused else len(bench.partials))


def _run(X: Rows, problems: LinearProblems, fit: LinearFit) -> Iterator[int]:
    n, width = X.shape[0], count_blocks(X.shape[1], LANES) * LANES + LANES
    nanoseconds = n * row_nanoseconds(X)
    block_rows = count_blocks(n, LANES * max(1, min(int(nanoseconds / (8000 + 12 * width)), MOST_BLOCKS))) * LANES
    n_blocks = count_blocks(n, block_rows)
    n_threads = max(1, min(thread_count(), n_blocks * len(fit.weights), int(nanoseconds * len(fit.weights) / 5000)))
    n_crews = min(n_threads, len(fit.weights))
    shapes = (N_VECTORS, width), (N_LINES, count_blocks(n, LANES) * LANES), (n_blocks, 2, width)
    require_memory(8 * n_crews * sum(map(math.prod, shapes)), "The solver", "Lower n_jobs, or use fewer columns.")
    state, queue, design = np.zeros(n_crews, STATE), np.zeros(1, np.int64), as_design(X)
    state["is_paused"] = True
    floats = (aligned_empty((n_crews, *shape), np.float64) for shape in shapes)
    benches = Bench(state, *floats, np.empty((n_crews, n_blocks, block_rows + 1), np.int32))  # type: ignore[call-arg]
    n_stages = int(CALL_NANOSECONDS / (nanoseconds + 5 * width))
    while not state["is_finished"].all():
        _advance(n_crews, n_threads, 4 * nanoseconds, design, problems, fit, queue, benches, n_stages)
        yield max(0, int(queue[0]) - n_crews)


def solve_primal(X: Rows, problems: LinearProblems, fit: LinearFit, label: str | None) -> None:
    """Fill `fit` for the problems that have not converged."""
    counted(_run(X, problems, fit), len(fit.weights), label)
