"""The best policy of a known model."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._inputs.parameters import check_count, check_rate, check_share
from fastml._inputs.processes import as_process
from fastml._kernels.decisions.planning import Planner
from fastml._runtime.progress import counted
from fastml._runtime.threads import thread_limit


class Solution(NamedTuple):
    """Each state's value and best action, the lowest in a tie; the iterations; and a bound on the values' error."""

    values: np.ndarray
    policy: np.ndarray
    n_iter: int
    error: float


def _solve(
    iterate: Callable[[Planner, int], Iterator[int]], P: Any, R: Any, discount: float, tol: float, max_iter: int,
    verbose: bool, n_jobs: int | None,
) -> Solution:  # fmt: skip
    if check_share("discount", discount, closed="both") == 1:
        raise ValueError("discount must be below 1, or the error of the values has no bound. Use 0.9999, say.")
    tol, max_iter = check_rate("tol", tol), min(check_count("max_iter", max_iter), 2**62)
    with thread_limit(n_jobs):
        planner = Planner(as_process(P, R), float(discount), tol)
        n_iter = counted(iterate(planner, max_iter), None, "Iterations" if verbose else None)
    values, error = planner.values()
    if error > tol:
        cause = (
            "float64 cannot hold them closer; scale R down, or raise tol" if planner.is_settled() else "raise max_iter"
        )
        warnings.warn(
            f"The values may be off by {error:.2g}, which is above tol: {cause}.", RuntimeWarning, stacklevel=3
        )
    return Solution(values, planner.board.policy, n_iter, error)


def value_iteration(
    P: Any, R: Any, *, discount: float, tol: float = 1e-8, max_iter: int = 1_000_000, verbose: bool = False,
    n_jobs: int | None = None,
) -> Solution:  # fmt: skip
    """The greatest expected sum of discounted rewards from each state, and a policy that earns it.

    Parameters
    ----------
    P : array of shape (n_states, n_actions, n_states)
        `P[s, a, t]` is the chance that action a leads from state s to t. It may be sparse, and then also have the
        shape (n_states * n_actions, n_states).
    R : array of shape (n_states, n_actions), or like P
        The rewards.
    discount : float
        From 0 to below 1.
    tol : float, default=1e-8
        No value is further than this from the true one, unless a `RuntimeWarning` says so.
    max_iter : int, default=1_000_000
        The most sweeps over the states.
    verbose : bool, default=False
    n_jobs : int, default=None

    Examples
    --------
    >>> P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]  # in state 0, stay or leave for good
    >>> found = value_iteration(P, [[1, 5], [0, 0]], discount=0.9)
    >>> found.values.round(6), found.policy
    (array([10.,  0.]), array([0, 0]))
    """
    return _solve(Planner.iterate_values, P, R, discount, tol, max_iter, verbose, n_jobs)


def policy_iteration(
    P: Any, R: Any, *, discount: float, tol: float = 1e-8, max_iter: int = 100_000, verbose: bool = False,
    n_jobs: int | None = None,
) -> Solution:  # fmt: skip
    """As `value_iteration`, by evaluating a policy and improving it in turn. That is quicker for a discount near 1.

    `n_iter` counts the improvements. A policy is evaluated only as closely as the next improvement needs.
    """
    return _solve(Planner.iterate_policies, P, R, discount, tol, max_iter, verbose, n_jobs)
