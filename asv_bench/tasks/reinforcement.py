"""Planning to a given error, and learning for a given number of steps. A `Data` gives the states and the actions."""

import math
from functools import partial

import numpy as np
from scipy.sparse import csr_array, issparse

from asv_bench.datasets import Data
from asv_bench.workload import Case, Run, Task

TOL = 1e-6


def _grid(n: int) -> tuple[csr_array, np.ndarray]:
    """A square of slippery cells with uneven costs. A step goes ahead or to one side, and the last cell is final."""
    side = math.isqrt(n)
    rows, columns = np.divmod(np.arange(n)[:, None, None], side)
    ways = (np.arange(4)[:, None] + [-1, 0, 1]) % 4
    down, right = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]])[:, ways]
    following = (rows + down).clip(0, side - 1) * side + (columns + right).clip(0, side - 1)
    R = -np.random.default_rng(0).uniform(0.5, 1.5, (n, 4))
    following[-1], R[-1] = n - 1, 0
    parts = (
        np.tile([0.1, 0.8, 0.1], 4 * n),
        following.ravel().astype(np.int32),
        3 * np.arange(4 * n + 1, dtype=np.int32),
    )
    P = csr_array(parts, shape=(4 * n, n))
    P.sum_duplicates()
    return P, R


def _random(n: int, n_actions: int) -> tuple[np.ndarray, np.ndarray]:
    """Every step is possible, and a few are likely."""
    rng = np.random.default_rng(0)
    P = rng.lognormal(sigma=4, size=(n, n_actions, n))
    return P / P.sum(axis=2, keepdims=True), rng.random((n, n_actions))


def load(data: Data, method: str, discount: float, n_steps: int = 0) -> Case:
    """X is P and Y is R. The reference learns only on a dense P."""
    P, R = _grid(data.rows) if data.source == "grid" else _random(data.rows, data.columns)
    P = P.toarray().reshape(*R.shape, -1) if n_steps and issparse(P) else P
    return Case(X=P, Y=R, method=method, discount=discount, n_steps=n_steps)


def fastml_plan(case: Case) -> Run:
    from fastml import reinforcement

    return lambda: getattr(reinforcement, case.method)(case.X, case.Y, discount=case.discount, tol=TOL).values


def reference_plan(case: Case) -> Run:
    from fastml import reference

    return lambda: getattr(reference, case.method)(case.X, case.Y, discount=case.discount, tol=TOL)[0]


def quantecon(case: Case, modified: bool = False) -> Run | None:
    """Its `epsilon` is twice the error of the values. Modified policy iteration counts as policy iteration."""
    from quantecon.markov import DiscreteDP

    if modified and case.method != "policy_iteration":
        return None
    pairs = np.divmod(np.arange(case.Y.size), case.Y.shape[1]) if issparse(case.X) else ()
    R, method = case.Y.ravel() if pairs else case.Y, "modified_policy_iteration" if modified else case.method
    return lambda: DiscreteDP(R, case.X, case.discount, *pairs).solve(method, epsilon=2 * TOL, max_iter=10**6).v


def error(case: Case, values: np.ndarray) -> float:
    from fastml.reference import value_iteration

    return float(np.abs(values - value_iteration(case.X, case.Y, discount=case.discount, tol=TOL / 1000)[0]).max())


def error_bar(case: Case) -> float:
    """With room for the error of the values that it is measured from."""
    return 1.001 * TOL


def fastml_learn(case: Case) -> Run:
    from fastml import reinforcement

    learn = getattr(reinforcement, case.method)
    return lambda: learn(case.X, case.Y, discount=case.discount, n_steps=case.n_steps, random_state=0).q


def reference_learn(case: Case, seed: int = 0) -> Run:
    from fastml import reference

    learn = getattr(reference, case.method)
    return lambda: learn(case.X, case.Y, discount=case.discount, n_steps=case.n_steps, seed=seed)


def regret(case: Case, q: np.ndarray) -> float:
    """What the greedy policy earns less than the best, as a share of what acting at random does."""
    from fastml.reference import policy_iteration, policy_values

    P, R = case.X, case.Y
    best = policy_iteration(P, R, discount=case.discount)[0]
    blind = policy_iteration(P.mean(axis=1, keepdims=True), R.mean(axis=1, keepdims=True), discount=case.discount)[0]
    return float((best - policy_values(P, R, q.argmax(axis=1), discount=case.discount)).sum() / (best - blind).sum())


def regret_bar(case: Case) -> float:
    """The worst of three runs of the reference, with room for luck."""
    return max(regret(case, reference_learn(case, seed)()) for seed in range(3)) + 0.03


PLANNERS = {"numpy:reference": reference_plan, "quantecon:modified": partial(quantecon, modified=True)}
PLAN = Task({"fastml": fastml_plan, **PLANNERS, "quantecon": quantecon}, error, error_bar)
LEARN = Task({"fastml": fastml_learn, "numpy:reference": reference_learn}, regret, regret_bar)
