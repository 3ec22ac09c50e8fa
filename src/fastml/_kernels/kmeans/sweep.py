"""Lloyd's iteration for few centres on narrow rows, where scoring every pair costs less than keeping bounds.

An iteration then takes microseconds, so one launch runs many, until one needs the driver.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans.assignment import nearest_exactly
from fastml._kernels.kmeans.singles import LONGEST, ROUNDING, Singles
from fastml._kernels.kmeans.sums import WEIGHT, Ledger, merge_parts, move_rows, shift_centres
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.tile import ROWS, WIDTH, Products, half_tile
from fastml._runtime.compile import inlined
from fastml._runtime.launch import join
from fastml._runtime.stages import CALL_NANOSECONDS, ends_stage, next_block, open_stage, staged

GROUP = ROWS // 2
MOST_STEPS_PER_ROW, MOST_STEPS = 640, 2e10
MOST_EXACT_SHARE = 0.05
N_SWEEPS, SHIFT, N_MOVED, N_STALE, N_EXACT, SHORTEST, FARTHEST = range(7)


class Board(NamedTuple):
    """A row's score for a centre q, centred like the row, is `|q|^2 / 2 - x . q`."""

    centres: np.ndarray
    opposites: np.ndarray  # float32: -q
    terms: np.ndarray  # float32: |q|^2 / 2, then infinities up to a whole GROUP
    drifts: np.ndarray
    n_exact: np.ndarray  # for each part: the rows that float32 could not settle
    status: np.ndarray  # float64


class Outcome(NamedTuple):
    n_sweeps: int
    shift: float  # the centres' squared moves before the last sweep
    n_moved: int
    n_stale: int
    worthwhile: bool  # false if the rows lie closer together than float32 can tell


def _steps_per_row(n_features: int, k: int) -> int:
    return (k + GROUP) * (n_features + 4)


def sweep_pays(X: np.ndarray, k: int) -> bool:
    steps = _steps_per_row(X.shape[1], k)
    return steps <= MOST_STEPS_PER_ROW and len(X) * steps <= MOST_STEPS


@inlined
def _place_centres(origin: np.ndarray, board: Board) -> None:
    shortest, farthest = np.inf, 0.0
    for centre in range(len(board.centres)):
        square = 0.0
        for f in range(len(origin)):
            board.opposites[centre, f] = origin[f] - board.centres[centre, f]
            square += np.float64(board.opposites[centre, f]) ** 2
        board.terms[centre] = 0.5 * square
        shortest, farthest = simd.minimum(shortest, square), simd.maximum(farthest, square)
    board.status[SHORTEST], board.status[FARTHEST] = np.sqrt(shortest), np.sqrt(farthest)


@inlined
def _label_rows(X: np.ndarray, singles: Singles, board: Board, start: int, stop: int, labels: np.ndarray) -> int:
    """Label whole panels, ties to the lowest centre. Return how many rows needed exact distances."""
    totals, n_exact = simd.stack_array(np.float32, GROUP, WIDTH), 0
    shortest, farthest = np.float32(board.status[SHORTEST]), np.float32(board.status[FARTHEST])
    error = np.float32(2.1 * (X.shape[1] + 6) * ROUNDING if farthest < LONGEST else np.inf)
    for left in range(start, stop, WIDTH):
        p = np.uintp(left) // np.uintp(WIDTH)
        best = second = simd.splat(np.inf, np.float32, WIDTH)
        nearest = simd.splat(0, np.int32, WIDTH)
        for top in range(0, len(board.centres), GROUP):
            half_tile(Products(), board.opposites, None, top, singles.panels[p], totals)
            for r in range(GROUP):
                scores = simd.load(totals, (r, 0), WIDTH) + board.terms[np.uintp(top + r)]
                nearest = simd.select(scores < best, top + r, nearest)
                second, best = simd.minimum(second, simd.maximum(scores, best)), simd.minimum(scores, best)
        simd.store(labels, left, nearest)
        # A centre longer than `reach` loses to the shortest one by far more than its error.
        length = singles.lengths[p]
        reach = simd.minimum(farthest, np.float32(3) * (length + shortest))
        blur = np.float32(2.0**-29) * length * length  # float64 distances round too, and so tie for a far row
        margin = error * (reach * (length + reach) + blur) + np.float32(1e-35)
        doubtful = simd.bits(~(second - best > margin))
        while doubtful:
            row = left + simd.lowest_bit(doubtful)
            doubtful &= doubtful - 1
            if row < stop:
                labels[row] = nearest_exactly(X[row], board.centres)
                n_exact += 1
    return n_exact


@inlined
def _needs_driver(ledger: Ledger, board: Board, tol: float) -> bool:
    """Add up the sweep just done. True if it ends the run, or leaves a cluster empty or its sums stale."""
    status, n_moved, n_exact, any_empty = board.status, 0, 0, False
    n_stale = merge_parts(ledger)
    for part in range(len(ledger.parts)):
        n_moved, n_exact = n_moved + ledger.n_moves[part], n_exact + board.n_exact[part]
    for totals in ledger.summary.totals:
        any_empty |= totals[WEIGHT] == 0
    status[N_MOVED], status[N_STALE], status[N_EXACT] = n_moved, n_stale, n_exact
    costly = n_exact > MOST_EXACT_SHARE * len(ledger.summed)
    return (n_moved == 0) | (status[SHIFT] <= tol) | (n_stale > 0) | any_empty | costly


@staged
def _sweep(
    team: np.ndarray,
    stages: np.ndarray,
    X: np.ndarray,
    singles: Singles,
    ledger: Ledger,
    board: Board,
    most: int,
    tol: float,
    labels: np.ndarray,
) -> None:
    """Up to `most` times: move the centres, label the rows and update the sums. With `most` 0: once, without moving."""
    join(team)
    status = board.status
    while True:
        part = next_block(stages)
        if part < 0:
            return
        if status[N_SWEEPS] > 0:
            start = part * ledger.part_rows
            board.n_exact[part] = _label_rows(X, singles, board, start, min(start + ledger.part_rows, len(X)), labels)
            move_rows(X, labels, ledger, part)
        if ends_stage(stages):
            if status[N_SWEEPS] > 0 and _needs_driver(ledger, board, tol) | (status[N_SWEEPS] >= most):
                open_stage(stages, 0)
                return
            if most:
                status[SHIFT] = shift_centres(ledger.summary, status[:0], board.centres, board.drifts)
            _place_centres(singles.origin, board)
            status[N_SWEEPS] += 1
            open_stage(stages, len(ledger.parts))


class Sweeper:
    """Keeps `labels` and the ledger's sums up to date with `centres`, which it moves in place."""

    def __init__(self, X: np.ndarray, singles: Singles, ledger: Ledger, centres: np.ndarray) -> None:
        k = len(centres)
        terms, n_exact = np.full(k + GROUP, np.inf, np.float32), np.empty(len(ledger.parts), np.int64)
        self._status, self._labels = np.zeros(8), np.empty(len(ledger.summed), np.int32)
        board = Board(
            centres, np.empty(centres.shape, np.float32), terms, np.empty(k, np.float32), n_exact, self._status
        )
        self._arguments = X, singles, ledger, board
        self._nanoseconds = len(X) * (1 + 0.02 * _steps_per_row(X.shape[1], k)) if len(n_exact) > 1 else 0.0
        self.labels = self._labels[: len(X)]

    def sweep(self, most: int, tol: float) -> Outcome:
        """Up to `most` iterations; 0 only labels the rows."""
        self._status[N_SWEEPS] = 0
        most = min(most, 1 + int(CALL_NANOSECONDS / (self._nanoseconds + 1e4)))
        _sweep(1, self._nanoseconds, *self._arguments, most, tol, self._labels)
        n_sweeps, shift, n_moved, n_stale, n_exact, *_ = self._status.tolist()
        worthwhile = n_exact <= MOST_EXACT_SHARE * len(self._labels)
        return Outcome(int(n_sweeps), shift, int(n_moved), int(n_stale), worthwhile)
