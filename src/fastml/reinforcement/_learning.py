"""A policy from trial and error."""

from typing import Any, NamedTuple

import numpy as np

from fastml._inputs.parameters import as_seed, check_count, check_share
from fastml._inputs.processes import as_process, as_start
from fastml._kernels.decisions.learning import Learner, as_simulator, simulate
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import counted
from fastml.reinforcement._environments import discrete_spaces, interact

LEAST_HORIZON, MOST_HORIZON = 2, 50


class Learned(NamedTuple):
    """Each state's greatest value and its action; the steps taken; the table of values and how often each was tried.

    `returns` has the sum of the rewards, not discounted, of each episode that ended.
    """

    values: np.ndarray
    policy: np.ndarray
    n_iter: int
    q: np.ndarray
    visits: np.ndarray
    returns: np.ndarray


def _learn(
    is_sarsa: bool, P: Any, R: Any, discount: float, n_steps: int, max_episode_steps: int | None, learning_rate: Any,
    epsilon: Any, start: Any, random_state: Any, verbose: bool,
) -> Learned:  # fmt: skip
    discount, n_steps = check_share("discount", discount, closed="both"), check_count("n_steps", n_steps)
    if np.shape(epsilon) not in ((), (2,)):
        raise ValueError(f"epsilon must be a number, or a pair (first, last); got {epsilon!r}.")
    first, last = (check_share("epsilon", each, closed="both") for each in np.broadcast_to(epsilon, 2).tolist())
    is_environment = hasattr(P, "step")
    if is_environment and (R is not None or start is not None):
        raise TypeError("An environment has its own rewards and first states. Pass no R and no start with it.")
    longest = n_steps + 1 if is_environment else 200
    longest = longest if max_episode_steps is None else min(check_count("max_episode_steps", max_episode_steps), 2**62)
    process = None if is_environment else as_process(P, R)
    n_states, n_actions = map(len, discrete_spaces(P)) if process is None else process.shape
    require_memory(16 * n_states * n_actions, "A table of all states and actions", "Use fewer states.")
    learner = Learner(
        np.zeros((n_states, n_actions)),
        np.zeros((n_states, n_actions), np.int64),
        as_seed(random_state),
        is_sarsa,
        discount,
        0.0 if learning_rate is None else check_share("learning_rate", learning_rate),
        max(1 / max(1 - discount, 1 / MOST_HORIZON), float(LEAST_HORIZON)),
        first,
        (last - first) / n_steps,
    )
    returns: list[Any] = [np.empty(0)]
    if process is None:
        job = interact(learner, P, longest, n_steps, returns)
    else:
        simulator = as_simulator(process)
        job = simulate(learner, simulator, as_start(start, simulator.is_final), longest, n_steps, returns)
    counted(job, n_steps, "Steps" if verbose else None)
    return Learned(
        learner.q.max(axis=1), learner.q.argmax(axis=1), n_steps, learner.q, learner.visits, np.concatenate(returns)
    )


def q_learning(
    P: Any, R: Any = None, *, discount: float, n_steps: int = 1_000_000, max_episode_steps: int | None = None,
    learning_rate: float | None = None, epsilon: Any = (1.0, 0.01), start: Any = None, random_state: Any = None,
    verbose: bool = False,
) -> Learned:  # fmt: skip
    """Learn the values of the best policy, from steps that explore.

    Parameters
    ----------
    P, R
        A model as for `value_iteration`, in which an episode ends at a state that all actions keep, with no reward.
        Or, for P alone, a Gymnasium environment with discrete spaces, whose states and actions count from 0 here.
    discount : float
        From 0 to 1.
    n_steps : int, default=1_000_000
        Over all episodes.
    max_episode_steps : int, default=None
        None is 200 on a model, and an environment's own limit. An episode that is cut short has not reached a final
        state, so the value of its last state still counts.
    learning_rate : float, default=None
        None gives a state and action the rate `h / (h + visits)`, where h is `1 / (1 - discount)`, from 2 to 50.
    epsilon : float or (first, last), default=(1.0, 0.01)
        The chance of a random action. Between a pair it moves evenly.
    start : int or array, default=None
        On a model: the first state of an episode, or the chances of the states from 0 on. None is any but a final one.
    random_state : int or RandomState, default=None
        It also seeds an environment.
    verbose : bool, default=False

    Examples
    --------
    >>> P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]  # in state 0, stay or leave for good
    >>> q_learning(P, [[1, 5], [0, 0]], discount=0.9, random_state=0).q[0].round(2)
    array([10.,  5.])
    """
    return _learn(False, **locals())


def sarsa(
    P: Any, R: Any = None, *, discount: float, n_steps: int = 1_000_000, max_episode_steps: int | None = None,
    learning_rate: float | None = None, epsilon: Any = (1.0, 0.01), start: Any = None, random_state: Any = None,
    verbose: bool = False,
) -> Learned:  # fmt: skip
    """As `q_learning`, but learn the values of the policy that explores, which then keeps away from danger."""
    return _learn(True, **locals())
