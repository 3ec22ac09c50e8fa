"""The steps of greedy k-means++ on dense rows.

The tile, on codes or on floats, bounds what each candidate would gain. Exact distances go only to the rows that the
winner may take, and to candidates too close to tell apart.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, CodedRows
from fastml._kernels.primitives.metrics import UNDERFLOW, Euclidean, total_steps
from fastml._kernels.primitives.panels import pack_panels, padded, prefetch_rows
from fastml._kernels.primitives.tile import ALL_LANES, ROWS, WIDTH, half_tile, relative_error, tile
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

BLOCK_ROWS = 1024
PANELS_PER_BLOCK = BLOCK_ROWS // WIDTH


class Progress(NamedTuple):
    closest: np.ndarray  # each row's squared distance to its nearest seed
    weights: np.ndarray  # empty for ones
    potentials: np.ndarray  # each block's weighted sum of `closest`
    masks: np.ndarray  # (n_trials, n_panels): the rows that each candidate may take
    gains: np.ndarray  # (n_blocks, 2, n_trials): the least and the most that each candidate gains


class Estimates(NamedTuple):
    """A squared distance times `unit` is estimated as `terms[row] + terms[candidate] - factor * total`.

    Where it is near or below a row's `closest`, c in these units, it is within `doubt . (1, sqrt(c), c)`.
    """

    rows: np.ndarray
    panels: np.ndarray
    terms: np.ndarray  # empty for zeros; one past PULLED_IN_SQUARE makes the estimate only a lower bound
    factor: float
    unit: float
    doubt: tuple[float, float, float]
    reaches: np.ndarray  # for each row: `closest` and its doubt, less its term
    doubts: np.ndarray
    weights: np.ndarray


@kernel
def _draw(progress: Progress, shares: np.ndarray, fallback: int, candidates: np.ndarray) -> None:
    """Pick the rows at these shares of the running potential, or `fallback` if there is none left."""
    whole = 0.0
    for potential in progress.potentials:
        whole += potential
    for trial in range(len(shares)):
        candidates[trial], rest, start = fallback, shares[trial] * whole, 0
        passed = 0.0
        for block in range(len(progress.potentials)):
            if progress.potentials[block] > 0:
                start, rest = block * BLOCK_ROWS, rest - passed
                passed = progress.potentials[block]
                if rest <= passed:
                    break
        closest, weights = progress.closest[start : start + BLOCK_ROWS], progress.weights[start:]
        for at in range(len(closest)):
            mass = closest[at] * (weights[at] if len(weights) else 1.0)
            if mass > 0:
                candidates[trial], rest = start + at, rest - mass
                if rest <= 0:
                    break


@parallel
def _estimate_gains(
    team: np.ndarray, estimates: Estimates, progress: Progress, candidates: np.ndarray, all_sums: np.ndarray
) -> None:
    """Fill the `masks` and `gains`."""
    sums, totals = all_sums[join(team)], simd.stack_array(estimates.rows.dtype, ROWS, WIDTH)
    terms, zeros = simd.stack_array(sums.dtype, None, ROWS), simd.splat(0, sums.dtype, WIDTH)
    for block in claim(team):
        for line in range(len(sums)):
            simd.store(sums, (line, 0), zeros)
        for top in range(0, len(candidates), ROWS):
            n_trials, masks, some_sums = min(ROWS, len(candidates) - top), progress.masks[top:], sums[2 * top :]
            for r in range(n_trials):
                terms[r] = estimates.terms[candidates[top + r]] if len(estimates.terms) else 0
            for p in range(block * PANELS_PER_BLOCK, min((block + 1) * PANELS_PER_BLOCK, len(estimates.panels))):
                if n_trials > ROWS // 2:
                    tile(Euclidean(True), estimates.rows, candidates, top, estimates.panels[np.uintp(p)], totals)
                else:
                    half_tile(Euclidean(True), estimates.rows, candidates, top, estimates.panels[np.uintp(p)], totals)
                reaches, doubts = (
                    simd.load(estimates.reaches, p * WIDTH, WIDTH),
                    simd.load(estimates.doubts, p * WIDTH, WIDTH),
                )
                weights = simd.load(estimates.weights, p * WIDTH, WIDTH) if len(estimates.weights) else zeros + 1
                for r in range(ROWS):
                    if r == n_trials:
                        break
                    most = (
                        reaches
                        - terms[r]
                        + simd.convert(simd.load(totals, (r, 0), WIDTH), sums.dtype) * estimates.factor
                    )
                    masks[r, np.uintp(p)] = simd.bits(most > zeros)
                    for line, gain in ((2 * r, most - doubts), (2 * r + 1, most)):
                        simd.store(
                            some_sums,
                            (line, 0),
                            simd.load(some_sums, (line, 0), WIDTH) + simd.maximum(gain, zeros) * weights,
                        )
        for line in range(len(sums)):
            progress.gains[block, line & 1, line >> 1] = simd.lane_sum(simd.load(sums, (line, 0), WIDTH))


@kernel
def _find_contenders(gains: np.ndarray, terms: np.ndarray, candidates: np.ndarray, contenders: np.ndarray) -> int:
    """List the trials that may have the largest gain, each row once; return their number."""
    surely, n = 0.0, 0
    for trial in range(len(candidates)):
        for block in range(1, len(gains)):
            gains[0, 0, trial] += gains[block, 0, trial]
            gains[0, 1, trial] += gains[block, 1, trial]
        if not len(terms) or terms[candidates[trial]] < PULLED_IN_SQUARE:
            surely = simd.maximum(gains[0, 0, trial], surely)
    for trial in range(len(candidates)):
        new = not gains[0, 1, trial] * (1 + 1e-4) < surely
        for earlier in range(trial):
            new &= candidates[earlier] != candidates[trial]
        contenders[n] = trial
        n += new
    return n


@parallel
def _measure_gain(
    team: np.ndarray, X: np.ndarray, estimates: Estimates, progress: Progress, trial: int, candidate: int, adopt: bool
) -> None:
    """Set the trial's gains to its exact gain and its number of false alarms. With `adopt`, make it a seed."""
    join(team)
    centre, closest, ids = X[candidate], progress.closest, simd.stack_array(np.int32, None, BLOCK_ROWS)
    for block in claim(team):
        gain, n, n_false = 0.0, 0, 0
        start, stop = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(X))
        for left in range(start, stop, WIDTH):
            real = simd.bits(simd.first_lanes(stop - left, WIDTH))
            n = simd.append_bits(progress.masks[trial, left // WIDTH] & real, left, ids, n)
        for at in range(n):
            prefetch_rows(X, ids[at + 3 : min(at + 4, n)])
            row = np.uint32(ids[at])
            square = total_steps(Euclidean(True), X[row], centre)
            n_false += square > closest[row]
            square = simd.minimum(square, closest[row])
            gain += (closest[row] - square) * (progress.weights[row] if len(progress.weights) else 1.0)
            if adopt:
                scaled, term = square * estimates.unit, estimates.terms[row] if len(estimates.terms) else 0
                doubt = estimates.doubt[0] + estimates.doubt[1] * math.sqrt(scaled) + estimates.doubt[2] * scaled
                closest[row], estimates.reaches[row] = square, scaled + doubt - term
                estimates.doubts[row] = 2 * doubt if term < PULLED_IN_SQUARE else np.inf
        progress.gains[block, 0, trial], progress.gains[block, 1, trial] = gain, n_false
        if adopt and n:
            sums = simd.splat(0, np.float64, 16)
            for at in range(start, stop, 16):
                values = simd.load(closest, at, 16) if at + 16 <= stop else simd.load_rest(closest, at, 16)
                sums += values * simd.load_rest(progress.weights, at, 16) if len(progress.weights) else values
            progress.potentials[block] = simd.lane_sum(sums)


class DenseSeeder:
    """Starts from row `first`; each `add_seed` picks one more."""

    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, coded: CodedRows | None, n_trials: int, first: int
    ) -> None:
        n, n_blocks = len(X), count_blocks(len(X), BLOCK_ROWS)
        self._X, self._newest, self._n_seeds = X, first, 1
        closest = np.zeros(padded(n))
        closest[:n] = np.inf
        masks, gains = np.empty((n_trials, count_blocks(n, WIDTH)), np.int64), np.empty((n_blocks, 2, n_trials))
        self._progress = Progress(
            closest, np.empty(0) if weights is None else weights, np.empty(n_blocks), masks, gains
        )
        self._candidates, self._contenders = np.empty((2, n_trials), np.int64)
        self._use(coded)

    def _use(self, coded: CodedRows | None) -> None:
        """Estimate in this form from now on. Offering every row to the newest seed fills its arrays."""
        X, weights, n = self._X, self._progress.weights, len(self._X)
        if coded is not None and (error := 2 * float(coded.codes.errors.max())) < np.inf:
            doubt, dtype = (3 * error**2 + 2048, 2 * error, 1e-6), np.dtype(np.float32)  # 2048 for rounding to that
            form = coded.codes.words, coded.panels, coded.codes.squares, 2.0, coded.grid.scale**2, doubt
        else:
            doubt, dtype = (UNDERFLOW[X.itemsize], 0.0, 2 * relative_error(X)), X.dtype
            form = X, pack_panels(X), np.empty(0, np.int32), -1.0, 1.0, doubt
        reaches, doubts = np.empty(padded(n), dtype), np.empty(padded(n), dtype)
        reaches[n:], doubts[n:] = -np.inf, 0
        shares = np.pad(weights / weights.max(), (0, padded(n) - n)) if len(weights) else weights
        self._estimates = Estimates(*form, reaches, doubts, shares.astype(dtype))
        self._sums = scratch((2 * len(self._candidates), WIDTH), dtype)
        self._progress.masks[0] = ALL_LANES
        self._measure(0, self._newest, adopt=True)

    def _measure(self, trial: int, candidate: int, adopt: bool) -> np.ndarray:
        X, progress = self._X, self._progress
        nanoseconds = 0.4 * len(X) + (8 * len(X) + 0.4 * X.size) / self._n_seeds
        _measure_gain(len(progress.gains), nanoseconds, X, self._estimates, progress, trial, candidate, adopt)
        return progress.gains[:, :, trial]

    def add_seed(self, shares: np.ndarray) -> int:
        """Of the rows at these shares of the running potential, take the one that lowers it most."""
        progress, estimates, candidates = self._progress, self._estimates, self._candidates
        _draw(progress, shares, self._newest, candidates)
        nanoseconds = 2 * len(self._X) + 0.05 * estimates.rows.nbytes
        _estimate_gains(len(progress.gains), nanoseconds, estimates, progress, candidates, self._sums)
        n_contenders = _find_contenders(progress.gains, estimates.terms, candidates, self._contenders)
        best, *others = self._contenders[:n_contenders].tolist()
        if others:
            best = max(best, *others, key=lambda trial: self._measure(trial, int(candidates[trial]), False)[:, 0].sum())
        self._newest, self._n_seeds = int(candidates[best]), self._n_seeds + 1
        outcome = self._measure(best, self._newest, adopt=True)
        if len(estimates.terms) and outcome[:, 1].sum() > len(self._X) / 8:
            self._use(None)  # the rows lie closer together than the codes can tell
        return self._newest
