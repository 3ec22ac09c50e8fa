"""The steps of greedy k-means++ on dense rows.

The tile estimates what each candidate would gain, for the rows that the triangle inequality leaves. Exact distances
go only to the rows that the winner may take, and to candidates too close to tell apart.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, Codes, Grid
from fastml._kernels.primitives.metrics import UNDERFLOW, Euclidean, total_steps
from fastml._kernels.primitives.panels import fill_panel, padded, prefetch_rows
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import kernel, kernel_protocol
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

BLOCK_ROWS = 1024
SCAN = 32


class Progress(NamedTuple):
    closest: np.ndarray  # each row's squared distance to its nearest seed
    owners: np.ndarray  # and that seed's number
    weights: np.ndarray  # empty for ones
    potentials: np.ndarray  # each block's weighted sum of `closest`
    seed_panels: np.ndarray
    safe: np.ndarray  # for each seed: its rows this near are nearer to it than to any candidate
    ids: np.ndarray  # (n_blocks, BLOCK_ROWS + WIDTH): the rows that are not safe
    counts: np.ndarray
    masks: np.ndarray  # (n_blocks, n_trials, n_panels): which of `ids` each candidate may take
    gains: np.ndarray  # (n_blocks, 2, n_trials): the least and the most that each candidate gains


@kernel_protocol
class Estimator(Protocol):
    """It also has the tile's `rows`, and a `panel` for each thread."""

    def prepare(self, ids: Vec, closest: Vec) -> tuple[Vec, Vec]:
        """These rows' own term in `estimate`, and how wrong an estimate that is near or below `closest` can be."""

    def estimate(self, totals: Vec, own_terms: Vec, candidate: int) -> Vec:
        """Estimates of the squared distances, in float64."""

    def only_bounds_below(self, candidate: int) -> bool:
        """Whether this candidate's estimates may be far too low."""


class FloatEstimator(NamedTuple):
    rows: np.ndarray
    panel: np.ndarray
    error: float
    underflow: float

    def prepare(self, ids: Vec, closest: Vec) -> tuple[Vec, Vec]:
        return closest, closest * self.error + self.underflow

    def estimate(self, totals: Vec, own_terms: Vec, candidate: int) -> Vec:
        return simd.convert(totals, np.float64)

    def only_bounds_below(self, candidate: int) -> bool:
        return False


class CodeEstimator(NamedTuple):
    rows: np.ndarray
    panel: np.ndarray
    code_squares: np.ndarray
    error: float  # of two rows together, in the data's units
    unit: float  # one step of the grid, squared

    def prepare(self, ids: Vec, closest: Vec) -> tuple[Vec, Vec]:
        own = simd.gather(self.code_squares, ids)
        root = simd.convert(simd.sqrt(simd.convert(closest, np.float32)), np.float64)
        doubt = (root * 2.001 + 3 * self.error) * self.error
        return simd.convert(own, np.float64), simd.select(own < PULLED_IN_SQUARE, doubt, np.inf)

    def estimate(self, totals: Vec, own_terms: Vec, candidate: int) -> Vec:
        return (own_terms + self.code_squares[candidate] - simd.convert(totals, np.float64) * 2) * self.unit

    def only_bounds_below(self, candidate: int) -> bool:
        return self.code_squares[candidate] >= PULLED_IN_SQUARE


@kernel
def _draw(
    X: np.ndarray,
    progress: Progress,
    error: float,
    newest: int,
    n_seeds: int,
    shares: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Record the newest seed. Pick the rows at these shares of the running potential, and set what is safe."""
    for f in range(X.shape[1]):
        progress.seed_panels[(n_seeds - 1) // WIDTH, f, (n_seeds - 1) % WIDTH] = X[newest, f]
    whole = 0.0
    for potential in progress.potentials:
        whole += potential
    for trial in range(len(shares)):
        rest, last_block = shares[trial] * whole, 0
        for block in range(len(progress.potentials)):
            if progress.potentials[block] > 0:
                last_block = block
                if rest <= progress.potentials[block]:
                    break
                rest -= progress.potentials[block]
        else:
            rest = np.inf  # rounding has left some over
        candidates[trial] = newest
        for row in range(last_block * BLOCK_ROWS, min((last_block + 1) * BLOCK_ROWS, len(X))):
            mass = progress.closest[row] * (progress.weights[row] if len(progress.weights) else 1.0)
            if mass > 0:
                candidates[trial], rest = row, rest - mass
                if rest <= 0:
                    break
    totals = simd.stack_array(X.dtype, ROWS, WIDTH)
    for left in range(0, n_seeds, WIDTH):
        nearest = simd.splat(1e38, X.dtype, WIDTH)
        for top in range(0, len(candidates), ROWS):
            tile(Euclidean(True), X, candidates, top, progress.seed_panels[left // WIDTH], totals)
            for r in range(ROWS):
                nearest = simd.minimum(nearest, simd.load(totals, (r, 0), WIDTH))
        simd.store(progress.safe, left, simd.convert(nearest, np.float64) * (0.25 - error) - 1e-30)


@parallel
def _estimate_gains(team: np.ndarray, estimator: Any, progress: Progress, candidates: np.ndarray) -> None:
    """Fill each block's `ids`, `counts`, `masks` and `gains`."""
    panel, totals = estimator.panel[join(team)], simd.stack_array(estimator.rows.dtype, ROWS, WIDTH)
    for block in claim(team):
        ids, masks, gains, n = progress.ids[block], progress.masks[block], progress.gains[block], 0
        stop = min((block + 1) * BLOCK_ROWS, len(estimator.rows))
        for at in range(block * BLOCK_ROWS, stop, SCAN):
            safe = simd.gather(progress.safe, simd.load(progress.owners, at, SCAN))
            open_rows = simd.bits((simd.load(progress.closest, at, SCAN) > safe) & simd.first_lanes(stop - at, SCAN))
            while open_rows:
                ids[np.uintp(n)] = at + simd.lowest_bit(open_rows)
                open_rows &= open_rows - 1
                n += 1
        progress.counts[block] = n
        simd.store(ids, n, simd.splat(stop - 1, np.int32, WIDTH))
        for trial in range(len(candidates)):
            gains[0, trial] = gains[1, trial] = 0
        for first in range(0, n, WIDTH):
            fill_panel(estimator.rows, ids, first, panel)
            prefetch_rows(estimator.rows, ids[first + WIDTH : min(first + 2 * WIDTH, n)])
            lanes = simd.load(ids, first, WIDTH)
            closest = simd.gather(progress.closest, lanes)
            weights = (
                simd.gather(progress.weights, lanes) if len(progress.weights) else simd.splat(1, np.float64, WIDTH)
            )
            own_terms, doubt = estimator.prepare(lanes, closest)
            reach = simd.select(simd.first_lanes(n - first, WIDTH), closest + doubt, -np.inf)
            for top in range(0, len(candidates), ROWS):
                tile(Euclidean(True), estimator.rows, candidates, top, panel, totals)
                for trial in range(top, min(top + ROWS, len(candidates))):
                    squares = estimator.estimate(
                        simd.load(totals, (trial - top, 0), WIDTH), own_terms, candidates[trial]
                    )
                    masks[trial, first // WIDTH] = taken = simd.bits(squares < reach)
                    if taken:
                        least = simd.select(squares < reach, simd.maximum(closest - doubt - squares, 0), 0)
                        most = simd.minimum(simd.maximum(reach - squares, 0), closest)
                        gains[0, trial] += simd.lane_sum(least * weights)
                        gains[1, trial] += simd.lane_sum(most * weights)
        for trial in range(len(candidates)):
            if estimator.only_bounds_below(candidates[trial]):
                gains[0, trial] = 0


@kernel
def _find_contenders(gains: np.ndarray, candidates: np.ndarray, sums: np.ndarray, contenders: np.ndarray) -> int:
    """List the trials that may have the largest gain, each row once; return their number."""
    surely, n = 0.0, 0
    for trial in range(len(candidates)):
        least = sums[trial] = 0.0
        for block in range(len(gains)):
            least += gains[block, 0, trial]
            sums[trial] += gains[block, 1, trial]
        surely = max(surely, least)
    for trial in range(len(candidates)):
        new = not sums[trial] * (1 + 1e-9) < surely
        for earlier in range(trial):
            new &= candidates[earlier] != candidates[trial]
        contenders[n] = trial
        n += new
    return n


@parallel
def _measure_gain(team: np.ndarray, X: np.ndarray, progress: Progress, trial: int, candidate: int, seed: int) -> None:
    """Set the trial's gains to its exact gain and its false alarms. With `seed` >= 0, make it that seed."""
    join(team)
    centre, closest = X[candidate], progress.closest
    for block in claim(team):
        gain, n_taken, n_false, ids = 0.0, 0, 0, progress.ids[block]
        for first in range(0, progress.counts[block], WIDTH):
            rest = progress.masks[block, trial, first // WIDTH]
            while rest:
                row = np.uint32(ids[np.uintp(first + simd.lowest_bit(rest))])
                rest &= rest - 1
                square = total_steps(Euclidean(True), X[row], centre)
                if square < closest[row]:
                    gain += (closest[row] - square) * (progress.weights[row] if len(progress.weights) else 1.0)
                    n_taken += 1
                    if seed >= 0:
                        closest[row], progress.owners[row] = square, seed
                else:
                    n_false += 1
        progress.gains[block, 0, trial], progress.gains[block, 1, trial] = gain, n_false
        if n_taken and seed >= 0:
            sums = simd.splat(0, np.float64, SCAN)
            for at in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(X)), SCAN):
                values = simd.load(closest, at, SCAN)
                sums += values * simd.load_rest(progress.weights, at, SCAN) if len(progress.weights) else values
            progress.potentials[block] = simd.lane_sum(sums)


class DenseSeeder:
    """Starts from row `first`; each `add_seed` picks one more."""

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        coded: tuple[Grid, Codes] | None,
        k: int,
        n_trials: int,
        first: int,
    ) -> None:
        (n, n_features), n_blocks = X.shape, count_blocks(len(X), BLOCK_ROWS)
        self._X, self._newest, self._n_seeds = X, first, 1
        self._progress = progress = Progress(
            closest=np.zeros(count_blocks(n, SCAN) * SCAN),
            owners=np.zeros(count_blocks(n, SCAN) * SCAN, np.int32),
            weights=np.empty(0) if weights is None else weights,
            potentials=np.empty(n_blocks),
            seed_panels=np.zeros((count_blocks(k, WIDTH), n_features, WIDTH), X.dtype),
            safe=np.empty(padded(k)),
            ids=np.empty((n_blocks, BLOCK_ROWS + WIDTH), np.int32),
            counts=np.full(n_blocks, BLOCK_ROWS),
            masks=np.empty((n_blocks, n_trials, BLOCK_ROWS // WIDTH), np.int64),
            gains=np.empty((n_blocks, 2, n_trials)),
        )
        (self._candidates, self._contenders), self._sums = np.empty((2, n_trials), np.int64), np.empty(n_trials)
        self._floats = FloatEstimator(
            X, scratch((n_features, WIDTH), X.dtype), relative_error(X), UNDERFLOW[X.itemsize]
        )
        self._estimator: Any = self._floats
        if coded is not None:
            grid, codes = coded
            error, panel = 2 * float(codes.errors.max()) / grid.scale, scratch((codes.words.shape[1], WIDTH), np.int32)
            self._estimator = CodeEstimator(codes.words, panel, codes.squares, error, grid.scale**-2)
        # The first seed takes every row.
        progress.closest[:n], progress.masks[:, 0], progress.counts[-1] = (
            np.inf,
            -1 if WIDTH == 64 else 2**WIDTH - 1,
            (n - 1) % BLOCK_ROWS + 1,
        )
        np.minimum(
            np.arange(n_blocks * BLOCK_ROWS, dtype=np.int32).reshape(n_blocks, -1),
            n - 1,
            out=progress.ids[:, :BLOCK_ROWS],
        )
        self._measure(0, first, 0)

    def _measure(self, trial: int, candidate: int, seed: int) -> np.ndarray:
        X, progress = self._X, self._progress
        nanoseconds = 0.2 * len(X) + (5 * len(X) + 0.4 * X.size) / self._n_seeds
        _measure_gain(len(progress.counts), nanoseconds, X, progress, trial, candidate, seed)
        return progress.gains[:, :, trial]

    def add_seed(self, shares: np.ndarray) -> int:
        """Of the rows at these shares of the running potential, take the one that lowers it most."""
        X, progress, candidates = self._X, self._progress, self._candidates
        _draw(X, progress, self._floats.error, self._newest, self._n_seeds, shares, candidates)
        _estimate_gains(len(progress.counts), 3 * len(X) + 0.2 * X.size, self._estimator, progress, candidates)
        contenders = self._contenders[
            : _find_contenders(progress.gains, candidates, self._sums, self._contenders)
        ].tolist()
        best = contenders[0]
        if len(contenders) > 1:
            best = max(contenders, key=lambda trial: self._measure(trial, int(candidates[trial]), -1)[:, 0].sum())
        self._newest = int(candidates[best])
        outcome = self._measure(best, self._newest, self._n_seeds)
        self._n_seeds += 1
        if self._estimator is not self._floats and outcome[:, 1].sum() > len(X) / 8:
            self._estimator = self._floats  # the rows lie closer together than the codes can tell
        return self._newest
