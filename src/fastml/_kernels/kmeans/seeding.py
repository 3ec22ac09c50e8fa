"""The steps of greedy k-means++ on dense rows.

The tile, on codes, singles or the rows themselves, bounds what each candidate would gain. Exact distances go only to
the rows that the winner may take, and to candidates too close to tell apart.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans.scorers import SINGLE_SLACK
from fastml._kernels.kmeans.singles import ROUNDING, Singles
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, CodedRows
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES, UNDERFLOW, Euclidean, total_steps
from fastml._kernels.primitives.panels import pack_panels, padded, prefetch_rows
from fastml._kernels.primitives.tile import ROWS, WIDTH, half_tile, relative_error, tile
from fastml._runtime.compile import inlined
from fastml._runtime.launch import count_blocks, join
from fastml._runtime.memory import scratch
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, next_block, open_stage, staged
from fastml._runtime.threads import thread_count

BLOCK_ROWS = 1024
PANELS_PER_BLOCK, WORDS_PER_BLOCK = BLOCK_ROWS // WIDTH, BLOCK_ROWS // 64
LANES = 8
IDS = BLOCK_ROWS + LANES
MOST_FALSE_SHARE = 1 / 8
IDLE, ESTIMATE, MEASURE, ADOPT = range(4)
# The slots of `Progress.state`. TRIAL is the one being measured or adopted.
STAGE, TRIAL, NEWEST, N_DRAWN, TOO_COARSE = range(5)


class Progress(NamedTuple):
    closest: np.ndarray  # each row's squared distance to its nearest seed
    weights: np.ndarray  # empty for ones
    potentials: np.ndarray  # each block's weighted sum of `closest`
    masks: np.ndarray  # (n_trials, n_panels): the rows that each candidate may take
    words: np.ndarray  # the same bits, 64 to an int64
    gains: np.ndarray  # (n_blocks, 2, n_trials): the least and the most that each candidate gains
    candidates: np.ndarray
    merits: np.ndarray  # for each trial: minus the cost it leaves; infinity until measured, or -infinity if it has lost
    state: np.ndarray


class Estimates(NamedTuple):
    """A squared distance times `unit` is estimated as `terms[row] + terms[candidate] - factor * total`.

    Where it is near or below a row's `closest`, c in these units, it is within `doubt . (1, sqrt(c), c)`.
    """

    rows: np.ndarray  # the candidates
    panels: np.ndarray
    terms: np.ndarray  # empty for zeros; one past PULLED_IN_SQUARE makes the estimate only a lower bound
    factor: float
    unit: float
    doubt: tuple[float, float, float]
    underflow: float  # the most that it takes from a candidate's weighted gain
    reaches: np.ndarray  # for each row: `closest` and its doubt, less its term
    doubts: np.ndarray
    weights: np.ndarray


@inlined
def _draw(estimates: Estimates, progress: Progress, shares: np.ndarray) -> None:
    """Make candidates of the rows at these shares of the running potential; of the newest seed if none is left."""
    candidates, whole = progress.candidates, 0.0
    for potential in progress.potentials:
        whole += potential
    for trial in range(len(shares)):
        candidates[trial], rest, start = progress.state[NEWEST], shares[trial] * whole, 0
        passed = 0.0
        for block in range(len(progress.potentials)):
            if progress.potentials[block] > 0:
                start, rest = block * BLOCK_ROWS, rest - passed
                passed = progress.potentials[block]
                if rest <= passed:
                    break
        closest, weights = progress.closest[start : start + BLOCK_ROWS], progress.weights[start : start + BLOCK_ROWS]
        for at in range(len(weights) or len(closest)):  # only `closest` is padded
            mass = closest[at] * (weights[at] if len(weights) else 1.0)
            if mass > 0:
                candidates[trial], rest = start + at, rest - mass
                if rest <= 0:
                    break
        for f in range(estimates.rows.shape[1]):
            estimates.rows[trial, f] = estimates.panels[candidates[trial] // WIDTH, f, candidates[trial] % WIDTH]


@inlined
def _estimate_gains(estimates: Estimates, progress: Progress, block: int, sums: np.ndarray) -> None:
    """Fill the block's `masks` and `gains`."""
    candidates, totals = progress.candidates, simd.stack_array(estimates.rows.dtype, ROWS, WIDTH)
    terms, zeros = simd.stack_array(sums.dtype, None, ROWS), simd.splat(0, sums.dtype, WIDTH)
    for line in range(len(sums)):
        simd.store(sums, (line, 0), zeros)
    for top in range(0, len(candidates), ROWS):
        n_trials, masks, some_sums = min(ROWS, len(candidates) - top), progress.masks[top:], sums[2 * top :]
        for r in range(n_trials):
            terms[r] = estimates.terms[candidates[top + r]] if len(estimates.terms) else 0
        for p in range(block * PANELS_PER_BLOCK, min((block + 1) * PANELS_PER_BLOCK, len(estimates.panels))):
            if n_trials > ROWS // 2:
                tile(Euclidean(True), estimates.rows, None, top, estimates.panels[np.uintp(p)], totals)
            else:
                half_tile(Euclidean(True), estimates.rows, None, top, estimates.panels[np.uintp(p)], totals)
            reaches = simd.load(estimates.reaches, p * WIDTH, WIDTH)
            doubts = simd.load(estimates.doubts, p * WIDTH, WIDTH)
            weights = simd.load(estimates.weights, p * WIDTH, WIDTH) if len(estimates.weights) else zeros + 1
            for r in range(ROWS):
                if r == n_trials:
                    break
                scaled = simd.convert(simd.load(totals, (r, 0), WIDTH), sums.dtype) * estimates.factor
                most = reaches - terms[r] + scaled
                masks[r, np.uintp(p)] = simd.bits(most > zeros)
                for line, gain in ((2 * r, most - doubts), (2 * r + 1, most)):
                    added = simd.load(some_sums, (line, 0), WIDTH) + simd.maximum(gain, zeros) * weights
                    simd.store(some_sums, (line, 0), added)
    for line in range(len(sums)):
        progress.gains[block, line & 1, line >> 1] = simd.lane_sum(simd.load(sums, (line, 0), WIDTH))


@inlined
def _total_gain(gains: np.ndarray, kind: int, trial: int) -> float:
    total = 0.0
    for block in range(len(gains)):
        total += gains[block, kind, trial]
    return total


@inlined
def _find_contenders(estimates: Estimates, progress: Progress) -> int:
    """Mark in `merits` the trials that may have the largest gain, each row once; return their number."""
    candidates, terms, surely, n = progress.candidates, estimates.terms, 0.0, 0
    for trial in range(len(candidates)):
        if not len(terms) or terms[candidates[trial]] < PULLED_IN_SQUARE:
            surely = simd.maximum(_total_gain(progress.gains, 0, trial), surely)
    for trial in range(len(candidates)):
        new = not _total_gain(progress.gains, 1, trial) * (1 + 1e-4) + estimates.underflow < surely
        for earlier in range(trial):
            new &= candidates[earlier] != candidates[trial]
        progress.merits[trial] = np.inf if new else -np.inf
        n += new
    return n


@inlined
def _exact_squares(X: np.ndarray, ids: np.ndarray, at: int, n: int, centre: np.ndarray) -> simd.Vec:
    """From the centre to the rows `ids[at : at + LANES]`; lanes from `ids[n]` on may hold anything."""
    squares, spare = simd.splat(0, np.float64, LANES), simd.stack_array(np.float64, None, LANES)
    if len(centre) <= IN_ORDER_FEATURES:
        rows = simd.load(ids, at, LANES)
        for f in range(len(centre)):
            offsets = simd.convert(simd.gather(X[:, f], rows), np.float64) - centre[f]
            squares += offsets * offsets
        return squares
    for lane in range(min(LANES, n - at)):
        prefetch_rows(X, ids[at + lane + 3 : min(at + lane + 4, n)])
        spare[lane] = total_steps(Euclidean(True), X[np.uint32(ids[at + lane])], centre)
    return simd.load(spare, 0, LANES)


@inlined
def _measure_cost(X: np.ndarray, estimates: Estimates, progress: Progress, block: int, trial: int, adopt: bool) -> None:
    """Set the block's gains for the trial to the cost it leaves and its false alarms. With `adopt`, make it a seed.

    The cost tells candidates apart where their gains, in a far group, are equal but for rounding.
    """
    closest, weights, doubt = progress.closest, progress.weights, estimates.doubt
    ids, found = simd.stack_array(np.int32, None, IDS), simd.stack_array(np.float64, 3, LANES)
    start, stop, n, n_false = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(X)), 0, 0
    for word in range(block * WORDS_PER_BLOCK, (stop + 63) // 64):
        n = simd.append_bits(progress.words[trial, word], 64 * word, ids, n)
    simd.store(ids, n, simd.splat(start, np.int32, LANES))
    zeros, costs = simd.splat(0, np.float64, LANES), closest[start:stop]
    if not adopt:
        costs = simd.stack_array(np.float64, None, BLOCK_ROWS)[: stop - start]
        for at in range(len(costs)):
            costs[at] = closest[start + at]
    for at in range(0, n, LANES):
        rows, real = simd.load(ids, at, LANES), simd.first_lanes(n - at, LANES)
        before, squares = simd.gather(closest, rows), _exact_squares(X, ids, at, n, X[progress.candidates[trial]])
        n_false += simd.count_bits(simd.bits((squares > before) & real))
        squares = simd.minimum(squares, before)
        simd.store(found, (0, 0), squares)
        if adopt:
            scaled = squares * estimates.unit
            terms = simd.convert(simd.gather(estimates.terms, rows), np.float64) if len(estimates.terms) else zeros
            doubts = simd.sqrt(scaled) * doubt[1] + scaled * doubt[2] + doubt[0]
            simd.store(found, (1, 0), scaled + doubts - terms)
            simd.store(found, (2, 0), simd.select(terms < PULLED_IN_SQUARE, doubts * 2, np.inf))
            for lane in range(min(LANES, n - at)):
                row = np.uint32(ids[np.uintp(at + lane)])
                closest[row], estimates.reaches[row] = found[0, lane], found[1, lane]
                estimates.doubts[row] = found[2, lane]
        else:
            for lane in range(min(LANES, n - at)):
                costs[ids[at + lane] - start] = found[0, lane]
    cost = progress.potentials[block]
    if n:
        sums = simd.splat(0, np.float64, 16)
        for at in range(0, len(costs), 16):
            values = simd.load(costs, at, 16) if at + 16 <= len(costs) else simd.load_rest(costs, at, 16)
            sums += values * simd.load_rest(weights, start + at, 16) if len(weights) else values
        cost = simd.lane_sum(sums)
    progress.gains[block, 0, trial], progress.gains[block, 1, trial] = cost, n_false
    if adopt:
        progress.potentials[block] = cost


@inlined
def _plan_stage(estimates: Estimates, progress: Progress, draws: np.ndarray, seeds: np.ndarray) -> int:
    """Conclude the stage just done, and return the next; IDLE when the driver must take over."""
    state, merits, trial = progress.state, progress.merits, progress.state[TRIAL]
    if state[STAGE] == ADOPT:
        state[NEWEST] = progress.candidates[trial]
        if state[N_DRAWN]:
            seeds[state[N_DRAWN] - 1] = state[NEWEST]
            state[TOO_COARSE] = _total_gain(progress.gains, 1, trial) > MOST_FALSE_SHARE * len(progress.closest)
            if state[TOO_COARSE]:
                return IDLE
    if state[STAGE] == ADOPT or state[STAGE] == IDLE:
        if state[N_DRAWN] == len(draws):
            return IDLE
        _draw(estimates, progress, draws[state[N_DRAWN]])
        state[N_DRAWN] += 1
        return ESTIMATE
    contested = True
    if state[STAGE] == ESTIMATE:
        contested = _find_contenders(estimates, progress) > 1
    else:
        merits[trial] = -_total_gain(progress.gains, 0, trial)
    best = 0
    for other in range(len(merits)):
        best = other if merits[other] > merits[best] else best
    state[TRIAL] = best
    return MEASURE if contested and merits[best] == np.inf else ADOPT


@staged
def _add_seeds(
    team: np.ndarray,
    stages: np.ndarray,
    X: np.ndarray,
    estimates: Estimates,
    progress: Progress,
    all_sums: np.ndarray,
    n_tasks: int,
    draws: np.ndarray,
    seeds: np.ndarray,
) -> None:
    """Pick a seed for each row of `draws`, or fewer if the estimates prove too coarse."""
    sums, state, n_blocks = all_sums[join(team)], progress.state, len(progress.potentials)
    while True:
        task = next_block(stages)
        if task < 0:
            return
        for block in range(task * n_blocks // n_tasks, (task + 1) * n_blocks // n_tasks):
            if state[STAGE] == ESTIMATE:
                _estimate_gains(estimates, progress, block, sums)
            elif state[STAGE] != IDLE:
                _measure_cost(X, estimates, progress, block, state[TRIAL], state[STAGE] == ADOPT)
        if ends_stage(stages):
            state[STAGE] = _plan_stage(estimates, progress, draws, seeds)
            open_stage(stages, 0 if state[STAGE] == IDLE else n_tasks)


class DenseSeeder:
    """Starts from row `first`, and estimates on `form`, or on X itself if that is None."""

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, form: CodedRows | Singles | None, n_trials: int, first: int
    ) -> None:
        n, n_blocks = len(X), count_blocks(len(X), BLOCK_ROWS)
        closest, state = np.zeros(padded(n)), np.zeros(8, np.int64)
        closest[:n], state[NEWEST] = np.inf, first
        words, gains = np.zeros((n_trials, count_blocks(n, 64)), np.int64), np.empty((n_blocks, 2, n_trials))
        rows = closest, np.empty(0) if weights is None else weights, np.empty(n_blocks)
        trials = words.view(f"u{WIDTH // 8}"), words, gains, np.empty(n_trials, np.int64), np.empty(n_trials)
        self._X, self._progress = X, Progress(*rows, *trials, state)
        self._use(form)

    def _use(self, form: CodedRows | Singles | None) -> None:
        """Estimate in this form from now on. Offering every row to the newest seed will fill its arrays."""
        X, progress, n = self._X, self._progress, len(self._X)
        dtype, terms, factor, unit, self._can_refine = np.dtype(np.float32), np.empty(0, np.int32), -1.0, 1.0, True
        if isinstance(form, Singles):
            panels, error = form.panels, 2.1 * ROUNDING * float(form.lengths.max())
            doubt = 2 * error**2 + UNDERFLOW[4], 2.1 * error, 2 * relative_error(panels)
        elif form is not None and (error := 2 * float(form.codes.errors.max())) < np.inf:
            panels, terms, factor, unit = form.panels, form.codes.squares, 2.0, form.grid.scale**2
            doubt = 3 * error**2 + SINGLE_SLACK, 2 * error, 1e-6
        else:
            panels, dtype, self._can_refine = pack_panels(X), X.dtype, False
            doubt = UNDERFLOW[X.itemsize], 0.0, 2 * relative_error(X)
        reaches, doubts, weights = np.empty(padded(n), dtype), np.empty(padded(n), dtype), progress.weights
        reaches[n:], doubts[n:] = -np.inf, 0
        shares = np.pad(weights / weights.max(), (0, padded(n) - n)) if len(weights) else weights
        rows = np.empty((len(progress.candidates), panels.shape[1]), panels.dtype)
        tiny = float(np.finfo(dtype).tiny)  # a smaller share has lost its digits, so every candidate is measured
        underflow = np.inf if ((shares[:n] < tiny) & (weights > 0)).any() else n * tiny
        self._estimates = Estimates(
            rows, panels, terms, factor, unit, doubt, underflow, reaches, doubts, shares.astype(dtype)
        )
        self._sums = scratch((2 * len(rows), WIDTH), dtype)
        progress.words[0], progress.words[0, n // 64 :] = -1, 2 ** (n % 64) - 1
        progress.candidates[0], progress.state[STAGE], progress.state[TRIAL] = progress.state[NEWEST], ADOPT, 0

    def add_seeds(self, draws: np.ndarray) -> list[int]:
        """For one or more of the first rows of `draws`, in turn, pick a seed.

        It is the row that lowers the running potential most, of those at these shares of it.
        """
        progress, state = self._progress, self._progress.state
        if state[TOO_COARSE] and self._can_refine:
            self._use(None)
        nanoseconds = 2 * len(self._X) + 0.05 * self._estimates.panels.nbytes
        draws = draws[: 1 + int(CALL_NANOSECONDS / (3 * nanoseconds))]
        n_tasks = min(len(progress.gains), 3 * thread_count())
        state[N_DRAWN], seeds = 0, np.empty(len(draws), np.int64)
        _add_seeds(n_tasks, nanoseconds, self._X, self._estimates, progress, self._sums, n_tasks, draws, seeds)
        return seeds[: state[N_DRAWN]].tolist()
