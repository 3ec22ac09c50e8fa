"""Gymnasium's environments, through their interface alone."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from fastml._kernels.decisions.learning import Learner, choose, learn


def discrete_spaces(env: Any) -> list[range]:
    """The environment's states and actions."""
    spaces = {name: getattr(env, name, None) for name in ("observation_space", "action_space")}
    for name, space in spaces.items():
        if not (hasattr(space, "n") and hasattr(space, "start")):
            raise TypeError(f"The environment's {name} must be Discrete, but is {space}. Wrap it so that it is.")
    return [range(int(space.start), int(space.start + space.n)) for space in spaces.values()]  # type: ignore[union-attr]


def from_gymnasium(env: Any) -> tuple[coo_array, np.ndarray]:
    """The sparse `P` and the expected rewards `R` of an environment that has a table, as the toy-text ones do.

    `env` may also be that table. One more state comes last: a step that ends an episode leads there, and stays.

    Examples
    --------
    >>> P, R = from_gymnasium({0: {0: [(0.5, 0, 0.0, False), (0.5, 0, 4.0, True)]}})
    >>> P.toarray()[:, 0], R
    (array([[0.5, 0.5],
           [0. , 1. ]]), array([[2.],
           [0.]]))
    """
    table = env if isinstance(env, dict) else getattr(getattr(env, "unwrapped", None), "P", None)
    if not isinstance(table, dict) or not table:
        raise TypeError("This environment has no transition table P. Pass it to q_learning or sarsa as it is.")
    n, n_actions = len(table), len(next(iter(table.values())))
    if set(table) != set(range(n)) or any(set(row) != set(range(n_actions)) for row in table.values()):
        raise ValueError("The table must number its states from 0, and have the same actions from 0 in each.")
    if any(not (ends or to in table) for row in table.values() for each in row.values() for _, to, _, ends in each):
        raise ValueError("The table must number its states from 0, and lead to no others.")
    steps = [
        (state, action, n if ends else following, chance, reward)
        for state, row in table.items()
        for action, outcomes in row.items()
        for chance, following, reward, ends in outcomes
    ]
    *places, chances, rewards = np.array(steps + [(n, action, n, 1, 0) for action in range(n_actions)], float).T
    states, actions, following = np.array(places, np.int64)
    P = coo_array((chances, (states, actions, following)), shape=(n + 1, n_actions, n + 1))
    P.sum_duplicates()
    return P, np.bincount(states * n_actions + actions, chances * rewards).reshape(n + 1, n_actions)


def interact(learner: Learner, env: Any, longest: int, n_steps: int, returns: list[Any]) -> Iterator[int]:
    """As `simulate` does on a model."""
    (states, actions), length = discrete_spaces(env), 0

    def number(observation: Any) -> int:
        if int(observation) not in states:
            raise ValueError(f"The environment gave the observation {observation!r}, which is outside its space.")
        return int(observation) - states.start

    for step in range(n_steps):
        if not length:
            state, earned = number(env.reset(seed=None if step else learner.seed)[0]), 0.0
            action = choose(learner, state, step)
        observation, reward, is_final, is_truncated, _ = env.step(actions[action])
        if not math.isfinite(reward):
            raise ValueError(f"The environment gave the reward {reward} in state {states[state]}.")
        action = learn(learner, state, action, float(reward), following := number(observation), bool(is_final), step)
        state, length, earned = following, length + 1, earned + float(reward)
        if is_final or is_truncated or length >= longest:
            length = 0
            returns.append([earned])
            yield step + 1
    yield n_steps
