"""Q-learning and SARSA: one update, for steps drawn from a model or taken in an environment."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastml._kernels.decisions.process import Process, without_zeros
from fastml._kernels.primitives.random import below, substream, uniform, weighted_choice
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined, kernel

CALL_STEPS = 2**18
STATE, ACTION, LENGTH = range(3)


class Learner(NamedTuple):
    q: np.ndarray
    visits: np.ndarray
    seed: int
    is_sarsa: bool
    discount: float
    rate: float  # 0 for one that falls with the visits
    horizon: float  # the visits that halve such a rate
    epsilon: float
    epsilon_slope: float  # for each step


@inlined
def _best(line: np.ndarray, first: int) -> tuple[int, float]:
    """The greatest value, and its first action from `first` on, in a circle."""
    chosen, best = first, line[unsigned(first)]
    for turn in range(1, len(line)):
        action = first + turn - len(line) * (first + turn >= len(line))
        value = line[unsigned(action)]
        chosen, best = chosen + (action - chosen) * (value > best), max(best, value)
    return chosen, best


def _choose(learner: Learner, state: int, step: int) -> int:
    """Epsilon-greedy. Ties fall at random, or a table of zeros would try one action alone."""
    stream, line = substream(learner.seed, step), learner.q[unsigned(state)]
    action = below(stream, 0, len(line))
    return action if uniform(stream, 1) < learner.epsilon + learner.epsilon_slope * step else _best(line, action)[0]


_choose_here, choose = inlined(_choose), kernel(_choose)


def _learn(learner: Learner, state: int, action: int, reward: float, following: int, is_final: bool, step: int) -> int:
    """Update one value after this step, and return the next action."""
    q, visits, place = learner.q, learner.visits, (unsigned(state), unsigned(action))
    chosen = _choose_here(learner, following, step + 1) if learner.is_sarsa else 0
    later = q[unsigned(following), unsigned(chosen)] if learner.is_sarsa else _best(q[unsigned(following)], 0)[1]
    rate = learner.rate if learner.rate else learner.horizon / (learner.horizon + visits[place])
    q[place] += rate * (reward + (0.0 if is_final else learner.discount * later) - q[place])
    visits[place] += 1
    return chosen if learner.is_sarsa else _choose_here(learner, following, step + 1)


_learn_here, learn = inlined(_learn), kernel(_learn)


class Simulator(NamedTuple):
    """The outcomes of each pair of a state and an action lie from its entry of `starts` to the next."""

    starts: np.ndarray
    running: np.ndarray  # the running sums of their chances
    states: np.ndarray
    rewards: np.ndarray
    is_final: np.ndarray  # by state


@kernel
def _accumulate(chances: np.ndarray, simulator: Simulator) -> None:
    """Fill `running`, and clear `is_final` for each state that can be left or has a reward."""
    n_actions = (len(simulator.starts) - 1) // len(simulator.is_final)
    for pair in range(len(simulator.starts) - 1):
        total, state = 0.0, pair // n_actions
        for at in range(simulator.starts[pair], simulator.starts[pair + 1]):
            total += chances[at]
            simulator.running[at] = total
            if chances[at] and (simulator.states[at] != state or simulator.rewards[at]):
                simulator.is_final[state] = False


def as_simulator(process: Process) -> Simulator:
    rows = without_zeros(process.transitions)
    starts = rows.indptr.astype(np.int64)
    pairs = np.repeat(np.arange(rows.shape[0]), np.diff(starts))
    rewards = process.rewards[pairs] if process.by_step is None else process.by_step[pairs, rows.indices]
    states, is_final = rows.indices.astype(np.int32), np.ones(rows.shape[1], bool)
    simulator = Simulator(starts, np.empty(len(pairs)), states, rewards.astype(np.float64), is_final)
    _accumulate(rows.data.astype(np.float64), simulator)
    return simulator


@kernel
def _simulate(
    learner: Learner, simulator: Simulator, start: np.ndarray, longest: int, first: int, stop: int, place: np.ndarray,
    returns: np.ndarray,
) -> int:  # fmt: skip
    """Go on from `place`, with `returns[0]` earned so far. Return how many episodes ended; the open one's is next."""
    (state, action, length), n_ended, stream = place, 0, substream(learner.seed, -2)
    earned, n_actions = returns[0], learner.q.shape[1]
    for step in range(first, stop):
        if not length:
            state = weighted_choice(stream, 2 * step, start)
            action = _choose_here(learner, state, step)
        pair = unsigned(state * n_actions + action)
        low, high = simulator.starts[pair], simulator.starts[pair + unsigned(1)]
        outcome = unsigned(low + weighted_choice(stream, 2 * step + 1, simulator.running[low:high]))
        following, reward = np.int64(simulator.states[outcome]), simulator.rewards[outcome]
        is_final = simulator.is_final[unsigned(following)]
        action = _learn_here(learner, state, action, reward, following, is_final, step)
        state, length, earned = following, length + 1, earned + reward
        if is_final or length >= longest:
            returns[unsigned(n_ended)] = earned
            n_ended, length, earned = n_ended + 1, 0, 0.0
    place[STATE], place[ACTION], place[LENGTH], returns[n_ended] = state, action, length, earned
    return n_ended


def simulate(
    learner: Learner, simulator: Simulator, start: np.ndarray, longest: int, n_steps: int, returns: list[np.ndarray]
) -> Iterator[int]:
    """Yield the steps so far, and add the sums of rewards of whole episodes to `returns`."""
    size = max(CALL_STEPS * 16 // max(learner.q.shape[1], 16), 1)
    place, earned = np.zeros(3, np.int64), np.zeros(min(size, n_steps) + 1)
    for first in range(0, n_steps, size):
        n_ended = _simulate(learner, simulator, start, longest, first, min(first + size, n_steps), place, earned)
        returns.append(earned[:n_ended].copy())
        earned[0] = earned[n_ended]
        yield min(first + size, n_steps)
