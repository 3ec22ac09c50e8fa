"""Which solver a linear SVM gets."""

import math

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import true_cells
from fastml._kernels.primitives.metrics import LANES
from fastml._kernels.svm.coordinates import coordinate_sweeps
from fastml._kernels.svm.dual import dual_sweeps
from fastml._kernels.svm.linear_problems import LinearFit, LinearProblems, Sweeps
from fastml._kernels.svm.primal import solve_primal
from fastml._runtime.launch import each_on_a_thread
from fastml._runtime.progress import counted

LEAST_SWEEP = 0.1  # as a share of an iteration


def _solve_by_sweeps(sweeps: Sweeps, max_iter: int, fit: LinearFit, label: str | None) -> None:
    (n_problems, width), stopping = fit.weights.shape, [False]

    def solve(problem: int) -> int:
        weights, n_steps = np.zeros(width + LANES), 0.0
        for share, converged in sweeps(problem, weights):
            n_steps, fit.converged[problem] = n_steps + max(share, LEAST_SWEEP), converged
            if converged or n_steps >= max_iter or stopping[0]:
                break
        fit.weights[problem], fit.n_steps[problem] = weights[:width], min(math.ceil(n_steps), max_iter)
        return problem + 1

    try:
        counted(each_on_a_thread(solve, range(n_problems)) if n_problems > 1 else map(solve, [0]), n_problems, label)
    finally:
        stopping[0] = True  # for the other threads, after Ctrl-C


def _sparse_if_faster(X: Rows) -> Rows:
    if (
        type(X) is not np.ndarray
        or X.shape[1] < 100
        or X.size > 2**31 - 1
        or (X[:: len(X) // 64 + 1] != 0).mean() > 0.25
    ):
        return X
    columns, starts = true_cells(stored := X != 0)
    return csr_array((X[stored], columns, starts.astype(np.int32)), shape=X.shape)


def solve_linear(X: Rows, problems: LinearProblems, is_l1: bool, seed: int, label: str | None) -> LinearFit:
    n, (n_rows, n_features) = len(problems.slope_shares), X.shape
    fit = LinearFit(np.zeros((n, n_features + 1)), np.zeros(n, np.int64), np.zeros(n, bool))
    if is_l1:
        _solve_by_sweeps(coordinate_sweeps(X, problems, seed), problems.max_iter, fit, label)
        return fit
    X = _sparse_if_faster(X)
    if not problems.is_tiny and (
        n_rows < n_features or ((problems.is_hinge or type(X) is not np.ndarray) and n_rows < 20 * n_features)
    ):
        _solve_by_sweeps(dual_sweeps(X, problems, seed), problems.max_iter, fit, label)
    if not fit.converged.all():  # Newton's method is not slowed by badly scaled columns
        solve_primal(X, problems, fit, label)
    return fit
