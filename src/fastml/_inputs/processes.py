"""Markov decision processes: transition probabilities, rewards and first states."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import FLOAT64, as_matrix, as_numbers
from fastml._kernels.decisions.process import Process, survey
from fastml._kernels.pairwise.matrices import Rows

SLACK = 1e-6  # of a row's sum, which lets float32 pass


def _by_pairs(table: Any, name: str) -> Rows:
    """With a row for each state and action, and a column for each next state."""
    table = table if issparse(table) else as_numbers(table, name)
    n_states = table.shape[-1] if table.ndim else 0
    is_flat = issparse(table) and table.ndim == 2 and n_states and table.shape[0] % n_states == 0
    if 0 in table.shape or not (is_flat or (table.ndim == 3 and table.shape[0] == n_states)):
        raise ValueError(
            f"{name} must have the shape (n_states, n_actions, n_states) or, if sparse, also (n_states * n_actions, "
            f"n_states); got {table.shape}."
        )
    return as_matrix(
        table if is_flat else table.reshape((table.shape[0] * table.shape[1], n_states)), name, finite=False
    )


def as_process(P: Any, R: Any) -> Process:
    if R is None:
        raise TypeError("R, the rewards, must be given with the transition probabilities P.")
    rows = _by_pairs(P, "P")
    n_states, n_actions = rows.shape[1], rows.shape[0] // rows.shape[1]
    rows, sums = survey(rows)
    if not (is_sound := np.abs(sums - 1) <= SLACK).all():
        state, action = divmod(pair := int(is_sound.argmin()), n_actions)
        problem = "has a negative or missing probability" if np.isnan(sums[pair]) else f"sums to {sums[pair]:.9g}"
        raise ValueError(
            f"P for state {state} and action {action} {problem}, but must sum to 1 over the next states. A final "
            "state leads to itself, with no reward."
        )
    R, by_step = R if issparse(R) else as_numbers(R, "R"), None
    if R.shape == (n_states, n_actions):
        rewards = np.array(R.toarray() if issparse(R) else R, FLOAT64, order="C").ravel()
    elif R.shape == (n_states, n_actions, n_states) or (issparse(R) and R.shape == rows.shape):
        by_step = _by_pairs(R, "R")
        with np.errstate(invalid="ignore", over="ignore"):
            both_dense = type(rows) is type(by_step) is np.ndarray
            rewards = (
                np.einsum("ij,ij->i", rows, by_step, dtype=FLOAT64) if both_dense else (rows * by_step).sum(axis=1)
            ) / sums
    else:
        raise ValueError(
            f"R must have the shape {(n_states, n_actions)} or {(n_states, n_actions, n_states)}; got {R.shape}."
        )
    if not (is_sound := np.abs(rewards) < 1e290).all():
        state, action = divmod(int(is_sound.argmin()), n_actions)
        raise ValueError(
            f"R for state {state} and action {action} is NaN, infinite or too large. Use a large finite cost."
        )
    return Process(rows, 1 / sums, rewards, by_step)


def as_start(start: Any, is_final: np.ndarray) -> np.ndarray:
    """The running sum of each state's chance to be the first of an episode."""
    n = len(is_final)
    if start is None:
        chances = np.ones(n) if is_final.all() else 1.0 - is_final
    elif isinstance(start, Integral):
        chances = 1.0 * (np.arange(n) == start)
    else:
        chances = as_numbers(start, "start").astype(FLOAT64)
    if chances.ndim != 1 or not 0 < len(chances) <= n or not (chances.min() >= 0 and 0 < chances.max() < np.inf):
        raise ValueError(
            f"start must be one of the {n} states, or their chances, which are not negative and not all 0."
        )
    return np.cumsum(chances)
