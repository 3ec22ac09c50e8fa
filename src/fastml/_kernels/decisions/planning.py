"""Value iteration and policy iteration, which stop by MacQueen's bounds on the error of the values."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import eye_array

from fastml._kernels.decisions.process import Process
from fastml._kernels.linear.design import Design, as_design, row_nanoseconds
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined
from fastml._runtime.launch import join
from fastml._runtime.stages import CALL_NANOSECONDS, THREAD_NANOSECONDS, ends_stage, nearest_block, open_stage, staged
from fastml._runtime.threads import thread_count

EPSILON = 2.0**-52
N_SWEEPS, N_LEFT = range(2)
LOW, HIGH, SIZE, DRIFT = range(4)  # the last sweep's least and greatest change and largest value; the sum of all spans
LOOSE_SHARE = 0.03  # of its first span, to which a policy is evaluated


class Board(NamedTuple):
    values: np.ndarray  # (2, n_states): the number of sweeps says which are the newer
    policy: np.ndarray
    safe_until: np.ndarray  # the drift up to which no other action can catch up with a state's
    counters: np.ndarray
    figures: np.ndarray


@inlined
def _is_settled(figures: np.ndarray, span: float) -> bool:
    return figures[HIGH] - figures[LOW] <= max(span, 8 * EPSILON * figures[SIZE])


@staged
def _sweep(
    team: np.ndarray, stages: np.ndarray, design: Design, scales: np.ndarray, rewards: np.ndarray, discount: float,
    improves: bool, span: float, board: Board, taken: np.ndarray, extremes: np.ndarray,
) -> None:  # fmt: skip
    """Until the changes lie within `span` of each other. Only if it `improves` does the policy change.

    Ties go to the first action.
    """
    thread, n_states, n_blocks, counters, figures = (
        join(team),
        len(board.policy),
        len(taken),
        board.counters,
        board.figures,
    )
    n_actions = len(rewards) // n_states
    while True:
        block = nearest_block(stages, taken, thread, n_blocks)
        if block < 0:
            return
        old, new = board.values[counters[N_SWEEPS] & 1], board.values[~counters[N_SWEEPS] & 1]
        low, high, size, drift = np.inf, -np.inf, 0.0, figures[DRIFT]
        is_first = not counters[N_SWEEPS]  # then all values are 0
        for state in range(unsigned(block * n_states // n_blocks), unsigned((block + 1) * n_states // n_blocks)):
            first: Any = np.int64(state) * n_actions
            if improves and drift >= board.safe_until[state]:
                best, second, chosen = -np.inf, -np.inf, 0
                for action in range(n_actions):
                    pair = unsigned(first + action)
                    later = 0.0 if is_first else design.dot_short_row(first + action, old)
                    value = rewards[pair] + discount * scales[pair] * later
                    chosen += (action - chosen) * (value > best)
                    best, second = simd.maximum(best, value), simd.maximum(second, simd.minimum(best, value))
                board.policy[state], board.safe_until[state] = chosen, drift + (best - second)
            else:
                row = first + board.policy[state]
                pair = unsigned(row)
                best = rewards[pair] + discount * scales[pair] * design.dot_short_row(row, old)
            new[state], size = best, simd.maximum(size, abs(best))
            low, high = simd.minimum(low, best - old[state]), simd.maximum(high, best - old[state])
        extremes[block, LOW], extremes[block, HIGH], extremes[block, SIZE] = low, high, size
        if ends_stage(stages):
            for other in range(n_blocks):
                low, high = min(low, extremes[other, LOW]), max(high, extremes[other, HIGH])
                size, taken[other, 0] = max(size, extremes[other, SIZE]), 0
            figures[LOW], figures[HIGH], figures[SIZE] = low, high, size
            figures[DRIFT] = (drift + discount * (high - low) + 16 * EPSILON * size) * (1 + 4 * EPSILON)
            counters[N_SWEEPS] += 1
            counters[N_LEFT] = 0 if _is_settled(figures, span) else counters[N_LEFT] - 1
            open_stage(stages, n_blocks if counters[N_LEFT] else 0)


class Planner:
    def __init__(self, process: Process, discount: float, tol: float) -> None:
        self._process, self._design, (n, self._n_actions) = process, as_design(process.transitions), process.shape
        self._discount, self._reach, self._tol = discount, discount / (1 - discount), tol
        self._span, self._nanoseconds = (
            tol / self._reach if discount else np.inf,
            n * row_nanoseconds(process.transitions),
        )
        figures = np.array([-np.inf, np.inf, 0.0, 0.0])
        self.board = Board(np.zeros((2, n)), np.zeros(n, np.int64), np.zeros(n), np.zeros(2, np.int64), figures)

    def is_settled(self, span: float | None = None) -> bool:
        """Whether the values are within the tolerance, or as near as rounding lets them come."""
        test: Any = _is_settled
        return bool(test.py_func(self.board.figures, self._span if span is None else span))

    def _sweeps(self, improves: bool, span: float, most: int) -> Iterator[int]:
        nanoseconds, counters, done = self._nanoseconds * (self._n_actions if improves else 1), self.board.counters, 0
        n_blocks = max(1, min(thread_count(), int(nanoseconds / THREAD_NANOSECONDS), len(self.board.policy)))
        room = np.zeros((n_blocks, 8), np.int64), np.empty((n_blocks, 8))
        while not done or (done < most and not self.is_settled(span)):
            before, counters[N_LEFT] = counters[N_SWEEPS], min(most - done, int(CALL_NANOSECONDS / nanoseconds) + 1)
            _sweep(
                n_blocks,
                nanoseconds,
                self._design,
                *self._process[1:3],
                self._discount,
                improves,
                span,
                self.board,
                *room,
            )
            yield (done := done + int(counters[N_SWEEPS] - before))

    def iterate_values(self, most: int) -> Iterator[int]:
        """Yield the number of sweeps so far."""
        return self._sweeps(True, self._span, most)

    def _solve_policy(self) -> None:
        board, n = self.board, len(self.board.policy)
        pairs = np.arange(n) * self._n_actions + board.policy
        steps = self._process.transitions[pairs] * (self._discount * self._process.scales[pairs])[:, None]
        if type(steps) is np.ndarray:
            values = solve(np.eye(n) - steps, self._process.rewards[pairs], overwrite_a=True, check_finite=False)
        else:
            from scipy.sparse.linalg import spsolve

            values = spsolve((eye_array(n) - steps).tocsc(), self._process.rewards[pairs])
        board.values[:], board.safe_until[:] = values, 0

    def iterate_policies(self, most: int) -> Iterator[int]:
        """Yield the number of policies so far. Each is evaluated by sweeps or, if those are slow, by elimination."""
        n, figures = len(self.board.policy), self.board.figures
        is_dense = type(self._process.transitions) is np.ndarray
        patience = int((2e5 + (n**3 / 100 if is_dense else 60 * n**1.5)) / (self._nanoseconds + 200)) + 10
        for n_policies in range(1, most + 1):
            next(self._sweeps(True, self._span, 1))
            yield n_policies
            if self.is_settled() or n_policies == most:
                return
            span = max(LOOSE_SHARE * (figures[HIGH] - figures[LOW]), self._span / 2)
            for _ in self._sweeps(False, span, patience):
                pass
            if not self.is_settled(span):
                self._solve_policy()

    def values(self) -> tuple[np.ndarray, float]:
        """The last, moved to the middle of their bounds unless they are near enough; and a bound on their error."""
        low, high = (self.board.figures[:SIZE] * self._reach).tolist()
        # The bounds can be exact, as at a final state, so the rounding of the last sweep must be added to them.
        rounding = 2 * EPSILON * (self.board.figures[SIZE] / (1 - self._discount) + max(-low, high))
        shift = 0.0 if max(-low, high) + rounding <= self._tol else (low + high) / 2
        error = max(high - shift, shift - low) + rounding
        return self.board.values[self.board.counters[N_SWEEPS] & 1] + shift, float(error)
