"""Support vector regression with any kernel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from fastml._estimator import warn_of_column
from fastml._inputs.parameters import check_rate
from fastml._inputs.targets import as_targets, as_weights, require_one_output
from fastml._runtime.threads import thread_limit
from fastml.svm._base import KernelMachine


class SVR(RegressorMixin, KernelMachine):
    """The flattest function in the space of a kernel, at a cost of C for each unit of error beyond `epsilon`.

    Parameters
    ----------
    epsilon : float, default=0.1
    kernel, degree, gamma, coef0, tol, C, shrinking, cache_size, verbose, max_iter, n_jobs
        As for `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_, shape_fit_
        As in scikit-learn.

    Examples
    --------
    >>> SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(6)
    array([21.])
    """

    epsilon: float

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem. A row's weight multiplies its C."""
        options = self._options(check_rate("epsilon", self.epsilon, may_be_zero=True))
        with thread_limit(self.n_jobs):
            rows = self._training_rows(X)
            targets, weights = as_targets(y, rows.shape[0]), as_weights(sample_weight, rows.shape[0])
            require_one_output(targets.size // len(targets))
            if targets.ndim == 2:
                warn_of_column()
            trainer, kept = self._trainer(rows, weights, weights, options)
            targets = targets.ravel().astype(np.float64, copy=False)
            fitted = trainer.regress(targets if kept is None else targets[kept])
        self._adopt(X, rows, fitted, kept, 1)
        self.n_support_, self.n_iter_ = fitted.machine.counts[:1].astype(np.int32), int(fitted.n_steps[0])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The function's value at each row."""
        return self._from_decisions(X, np.ravel)
