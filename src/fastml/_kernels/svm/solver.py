"""The driver of the one solver for kernel machines. Crews of threads take problems, and help each other at the end."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastml._kernels.pairwise.gram import RBF_BY_PRODUCTS, Gram
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.pairwise.points import KernelFunction, Points, as_points
from fastml._kernels.primitives.panels import padded
from fastml._kernels.primitives.tile import WIDTH
from fastml._kernels.svm import desk as d
from fastml._kernels.svm.desk import Desk
from fastml._kernels.svm.newton import MOST_FREE
from fastml._kernels.svm.planning import (
    GAP,
    INTERCEPT,
    IS_CUT_SHORT,
    N_RESULTS,
    N_STEPS,
    NOISE,
    Problems,
    Settings,
    next_stage,
)
from fastml._kernels.svm.stages import IDLE, PACK, SQUARE, stage_places, work_on_panel
from fastml._runtime.compile import inlined
from fastml._runtime.launch import join
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.progress import counted
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, next_block, open_stage, staged_in_crews
from fastml._runtime.threads import thread_count

MOST_STEPS, STEPS_PER_ROW = 10_000_000, 200
TRUSTED_NOISE = 1 / 8  # of `tol`
MOST_WORKING = 1024
ROUNDING = 1e-9  # of the usual target: where float64 can do no better, such a gap is as good as `tol`
DOUBLE_ROWS = 128  # up to here, float32 saves nothing
CACHED_FROM_STEPS = 40
BLOCK_NANOSECONDS = 12_000
LEAST_POWER = {4: -80.0, 8: -900.0}  # products of smaller values would be subnormal, and slow


class Options(NamedTuple):
    epsilon: float
    tol: float
    max_iter: int  # -1 for the built-in bound
    shrinking: bool
    cache_bytes: float
    label: str | None  # of the progress bar


class Solution(NamedTuple):
    coefs: np.ndarray  # as in `Problems`
    intercepts: np.ndarray
    n_steps: np.ndarray
    gap: float  # the largest left where that is too much, and otherwise 0


@inlined
def _panel_nanoseconds(settings: Settings, desk: Desk) -> float:
    state = desk.state
    n_rows = 24 if state.stage == PACK else state.n_chosen if state.stage == SQUARE else state.n_changed + 1
    return WIDTH * n_rows * settings.value_nanoseconds


@inlined
def _block_places(settings: Settings, desk: Desk) -> int:
    return WIDTH * (1 + int(BLOCK_NANOSECONDS / _panel_nanoseconds(settings, desk)))


@inlined
def _plan(problems: Problems, settings: Settings, desk: Desk, nanoseconds: float) -> int:
    """The blocks of the crew's next stage; none if it has finished, or has done `nanoseconds` of work."""
    state = desk.state
    state.is_paused = state.is_finished or state.spent > nanoseconds
    if not state.is_paused:
        state.stage = next_stage(problems, settings, desk)
        state.is_paused = state.is_finished = state.stage == IDLE
    if state.is_paused:
        state.spent = 0.0
        return 0
    (start, stop), size = stage_places(desk), _block_places(settings, desk)
    state.spent += (stop - start) / WIDTH * _panel_nanoseconds(settings, desk) + 2 * state.n_active + 1000
    return (stop - start + size - 1) // size


@staged_in_crews
def _advance(
    team: np.ndarray, all_stages: np.ndarray, gram: Gram, problems: Problems, settings: Settings, desks: Desk,
    spares: np.ndarray, tables: np.ndarray, nanoseconds: float,
) -> None:  # fmt: skip
    thread = join(team)
    for turn in range(len(all_stages)):
        c = (thread + turn) % len(all_stages)
        stages, desk = all_stages[c], Desk(
            desks.state[c], desks.lines[c], desks.marks[c], desks.keys[c], desks.panels[c], desks.cache[c],
            desks.square[c], desks.lists[c], desks.small[c], desks.quick[c], desks.factor[c],
        )  # fmt: skip
        while True:
            block = next_block(stages)
            if block < 0:
                break
            if not desk.state.is_paused:
                (start, stop), size = stage_places(desk), _block_places(settings, desk)
                for left in range(start + block * size, min(start + (block + 1) * size, stop), WIDTH):
                    work_on_panel(gram, desk, left, spares[thread], tables[thread])
            if ends_stage(stages):
                open_stage(stages, _plan(problems, settings, desk, nanoseconds))


def _working_sizes(points: Points, n: int, n_problems: int) -> tuple[int, int]:
    """At first, and at most while a problem is easy. A larger set needs fewer rounds, but each costs more."""
    if points.steps < CACHED_FROM_STEPS:
        return 768 if n < 4000 and n_problems == 1 else 256, MOST_WORKING  # the rounds of one small problem are short
    return 64, 64 if n < 4000 else 128 if n < 16_000 else 256


def _new_desks(points: Points, n_crews: int, n: int, cache_values: int) -> Desk:
    size, dtype = min(n, MOST_WORKING), points.dtype
    state = np.zeros(n_crews, d.STATE)
    state["is_paused"] = True
    shapes = (
        ((d.N_LINES, n), np.float64), ((d.N_MARKS, n), np.int32), ((2, n), np.float32),
        ((n // WIDTH, points.n_lines, WIDTH), dtype), ((min(cache_values // n_crews // WIDTH * WIDTH, n * n),), dtype),
        ((size * size,), dtype), ((d.N_LISTS, size), np.int32), ((d.N_SMALL, size), np.float64),
        ((d.N_QUICK, size), dtype), ((min(size, MOST_FREE),) * 2, np.float64),
    )  # fmt: skip
    allocate = aligned_empty if n > DOUBLE_ROWS else np.empty
    return Desk(state, *(allocate((n_crews, *shape), kind) for shape, kind in shapes))


def _run(points: Points, problems: Problems, sizes: np.ndarray, options: Options) -> Iterator[int]:
    """Solve the problems in the queue, which have these sizes. Yield how many have been taken, every so often."""
    n, itemsize, each = padded(int(sizes[0])), points.dtype.itemsize, points.each
    n_threads = max(1, min(thread_count(), int(float(sizes @ sizes) * each / 30_000)))
    desk_bytes = n * (points.n_lines * itemsize + 80)
    n_crews = max(1, min(n_threads, len(sizes), int(max(2**27, 2 * len(problems.order) / n * desk_bytes) / desk_bytes)))
    cache_values = min(options.cache_bytes / itemsize, 2.0**62) if points.steps >= CACHED_FROM_STEPS else 0.0
    n_bytes = n_crews * desk_bytes + min(cache_values, n_crews * n * n) * itemsize
    require_memory(int(n_bytes), "The solver with its cache", "Lower cache_size, or use LinearSVC.")
    desks = _new_desks(points, n_crews, n, int(cache_values))
    least_noise = 2.0**-50 * (len(problems.targets) == 0) + 2 * float(np.finfo(points.dtype).eps) * options.epsilon
    most_steps = MOST_STEPS + STEPS_PER_ROW * n if options.max_iter < 0 else min(options.max_iter, 2**52)
    settings = Settings(
        options.epsilon,
        options.tol,
        least_noise,
        most_steps,
        options.shrinking,
        *_working_sizes(points, n, len(problems.pairs)),
        cache_values,
        each,
    )
    gram = points.gram
    if gram.formula.kind <= RBF_BY_PRODUCTS:
        gram = gram._replace(formula=gram.formula._replace(offset=LEAST_POWER[itemsize]))
    spares, tables = aligned_empty((n_threads, points.n_lines, WIDTH), points.dtype), points.tables(n_threads)
    while not desks.state["is_finished"].all():
        _advance(n_crews, n_threads, 4e6, gram, problems, settings, desks, spares, tables, CALL_NANOSECONDS)
        yield max(0, int(problems.queue[0]) - n_crews)


class Solver:
    """Solves problems on one set of rows: in float32 first, and on in float64 where rounding may have mattered."""

    def __init__(self, function: KernelFunction, X: Rows, options: Options) -> None:
        self._function, self._X, self._options = function, X, options
        self._prepared: dict[type, tuple[Points, np.ndarray]] = {}

    def _points(self, dtype: type) -> tuple[Points, np.ndarray]:
        if dtype not in self._prepared:
            points = as_points(self._function, self._X, dtype)
            self._prepared[dtype] = self._prepared[points.dtype.type] = points, points.errors()
        return self._prepared[dtype]

    def centre(self) -> np.ndarray:
        """What the last solution took off every row."""
        centre = next(iter(self._prepared.values()))[0].centre
        return (
            np.zeros(self._X.shape[1])
            if centre is None
            else centre.toarray()[0]
            if issparse(centre)
            else centre.astype(float)
        )

    def solve(self, order: np.ndarray, starts: np.ndarray, bounds: np.ndarray, targets: np.ndarray | None) -> Solution:
        """Each group of rows against each later one, as `Problems` describes. A group that has no rows always loses."""
        n_groups, counts, options = len(starts) - 1, starts[1:] - starts[:-1], self._options
        pairs = np.array([(first, second) for first in range(n_groups) for second in range(first + 1, n_groups)])
        coefs, results = np.zeros((n_groups - 1, len(bounds))), np.zeros((len(pairs), N_RESULTS))
        first_sizes, second_sizes = counts[pairs.T]
        results[:, INTERCEPT] = np.sign(first_sizes - second_sizes)
        sizes, scale = first_sizes + second_sizes, 1.0 if targets is None else float(np.abs(targets).max())
        left = np.flatnonzero(first_sizes * second_sizes if targets is None else sizes)
        left = left[np.argsort(-sizes[left], kind="stable")]
        for dtype in (np.float32, np.float64):
            if not len(left) or (dtype == np.float32 and (sizes[left[0]] <= DOUBLE_ROWS or not 1e-20 < scale < 1e20)):
                continue
            points, errors = self._points(dtype)
            if not (worst := errors.max()) < (1.0 if points.dtype == np.float32 else 1e280):
                if points.dtype == np.float32:
                    continue
                raise ValueError(
                    f"The kernel's values overflow ({worst:.3g}). Scale the data, with StandardScaler, say."
                )
            arrays = order, starts, pairs, np.empty(0) if targets is None else targets, bounds, coefs, results, errors
            problems = Problems(*arrays, np.concatenate(([0], left)))
            counted(_run(points, problems, sizes[left], options), len(left), options.label)
            is_rough = ~(results[left, NOISE] <= TRUSTED_NOISE * options.tol) & (points.dtype == np.float32)
            left = left[is_rough]
        if not np.isfinite(results).all():
            raise ValueError(
                "The dual coefficients are not finite. Scale the data, with StandardScaler, say, or lower C."
            )
        usual = 1.0 if targets is None else float(np.median(np.abs(targets)))
        enough = np.where(results[:, IS_CUT_SHORT], options.tol, max(options.tol, ROUNDING * usual))
        gap = float(results[:, GAP].max(where=results[:, GAP] > enough, initial=0))
        return Solution(coefs, results[:, INTERCEPT].copy(), results[:, N_STEPS].astype(np.int64), gap)
