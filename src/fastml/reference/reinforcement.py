"""Bellman's equation, solved on a known model or learnt from single steps.

`P[s, a, t]` is the chance that action a leads from state s to t, and `R[s, a]` is its reward.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats

Policy = NDArray[np.intp]


def _by_pairs(P: Any, R: ArrayLike) -> tuple[Any, Floats]:
    """P with a row for each state and action. Any matrix that has such rows already, and has `@`, stays as it is."""
    R = np.asarray(R, np.float64)
    return P if getattr(P, "ndim", 3) == 2 else np.asarray(P, np.float64).reshape(R.size, len(R)), R


def action_values(P: Any, R: ArrayLike, values: Floats, *, discount: float) -> Floats:
    """What each action earns in each state, if the next state is worth `values`."""
    P, R = _by_pairs(P, R)
    return R + discount * (P @ values).reshape(R.shape)


def value_iteration(P: Any, R: ArrayLike, *, discount: float, tol: float = 1e-8) -> tuple[Floats, Policy]:
    """The best values, within `tol`, and policy. The least and greatest change in a sweep bound the error (MacQueen).

    Examples
    --------
    >>> values, policy = value_iteration([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 5], [0, 0]], discount=0.9)
    >>> values.round(6), policy
    (array([10.,  0.]), array([0, 0]))
    """
    P, R = _by_pairs(P, R)
    values, future = np.zeros(len(R)), discount / (1 - discount)
    while True:
        q, previous = action_values(P, R, values, discount=discount), values
        values = np.ascontiguousarray(q.T).max(axis=0)  # NumPy reduces a short last axis slowly
        least, most = (change := values - previous).min(), change.max()
        if future * (most - least) / 2 <= tol:
            return values + future * (least + most) / 2, q.argmax(axis=1)


def policy_values(P: Any, R: ArrayLike, policy: Policy, *, discount: float, tol: float = 1e-8) -> Floats:
    """What a policy earns from each state: by a linear system or, if P is no NumPy array, by sweeps to within `tol`."""
    P, R = _by_pairs(P, R)
    pairs = np.arange(len(R)) * R.shape[1] + policy
    if isinstance(P, np.ndarray):
        return np.linalg.solve(np.eye(len(R)) - discount * P[pairs], R.take(pairs))
    return value_iteration(P[pairs], R.take(pairs)[:, None], discount=discount, tol=tol)[0]


def policy_iteration(P: Any, R: ArrayLike, *, discount: float, tol: float = 1e-8) -> tuple[Floats, Policy]:
    """Evaluate a policy and make it greedy, until no change could add `tol` to a value."""
    P, R = _by_pairs(P, R)
    policy, least_gain = R.argmax(axis=1), tol * (1 - discount) / 2
    while True:
        values = policy_values(P, R, policy, discount=discount, tol=least_gain / 2)
        q = action_values(P, R, values, discount=discount)
        gains = q.max(axis=1) - q[np.arange(len(R)), policy] > least_gain
        if not gains.any():
            return values, policy
        policy = np.where(gains, q.argmax(axis=1), policy)


class QTable:
    """Action values, and the one update of both Q-learning and SARSA.

    Without a `learning_rate`, a state and action has the rate h / (h + visits), where h is 1 / (1 - discount), kept
    from 2 to 50.
    """

    def __init__(self, shape: tuple[int, ...], discount: float, learning_rate: float | None = None) -> None:
        self.q, self.visits = np.zeros(shape), np.zeros(shape, np.int64)
        self.discount, self.learning_rate = discount, learning_rate
        self.horizon = max(1 / max(1 - discount, 1 / 50), 2)

    def update(self, state: int, action: int, reward: float, following: int | None, next_action: int | None) -> None:
        """`following` is None if it is a final state. `next_action` is None for the best one, as in Q-learning."""
        if following is not None:
            ahead = self.q[following]
            reward += self.discount * ahead[ahead.argmax() if next_action is None else next_action]
        rate = self.learning_rate or self.horizon / (self.horizon + self.visits[state, action])
        self.q[state, action] += rate * (reward - self.q[state, action])
        self.visits[state, action] += 1

    def replay(self, steps: Iterable[tuple[int, int, float, int | None, int | None]]) -> "QTable":
        """Update with each step in turn."""
        for step in steps:
            self.update(*step)
        return self


def _learn(
    is_sarsa: bool, P: ArrayLike, R: ArrayLike, discount: float, n_steps: int, max_episode_steps: int,
    epsilon: tuple[float, float], seed: int,
) -> Floats:  # fmt: skip
    P, R, rng = np.asarray(P, np.float64), np.asarray(R, np.float64), np.random.default_rng(seed)
    table, running, states = QTable(R.shape, discount), P.cumsum(axis=2), np.arange(len(R))
    is_final = ((P[states, :, states] == 1) & (R == 0)).all(axis=1)
    explores = (rng.random(n_steps) < np.linspace(*epsilon, n_steps)).tolist()
    guesses = rng.integers(R.shape[1], size=n_steps).tolist()
    starts, length = iter(rng.choice(states[~is_final], n_steps).tolist()), 0

    def choose(state: int, step: int) -> int:
        return guesses[step] if explores[step] else table.q[state].argmax()

    for step, lot in enumerate((rng.random(n_steps) * running[..., -1].min()).tolist()):
        if not length:
            action = choose(state := next(starts), step - 1 if step else 0)
        following = running[state, action].searchsorted(lot, "right")
        next_action, ends = choose(following, step), is_final[following]
        table.update(state, action, R[state, action], None if ends else following, next_action if is_sarsa else None)
        state, action, length = following, next_action, 0 if ends else (length + 1) % max_episode_steps
    return table.q


def q_learning(
    P: ArrayLike, R: ArrayLike, *, discount: float, n_steps: int, max_episode_steps: int = 200,
    epsilon: tuple[float, float] = (1.0, 0.01), seed: int = 0,
) -> Floats:  # fmt: skip
    """The best policy's action values, from steps that explore with a chance that moves evenly between `epsilon`.

    An episode starts anywhere, and ends at a state that all actions keep, with no reward.

    Examples
    --------
    >>> q_learning([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 5], [0, 0]], discount=0.9, n_steps=5000)[0].round(1)
    array([10.,  5.])
    """
    return _learn(False, P, R, discount, n_steps, max_episode_steps, epsilon, seed)


def sarsa(
    P: ArrayLike, R: ArrayLike, *, discount: float, n_steps: int, max_episode_steps: int = 200,
    epsilon: tuple[float, float] = (1.0, 0.01), seed: int = 0,
) -> Floats:  # fmt: skip
    """As `q_learning`, but the action values of the policy that explores."""
    return _learn(True, P, R, discount, n_steps, max_episode_steps, epsilon, seed)
