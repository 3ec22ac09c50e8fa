"""What SVC and SVR share: the kernel, the solver's options, the support vectors and their decision values."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names
from fastml._inputs.arrays import FLOAT64, as_dense, as_matrix, count_items, kernel_ready
from fastml._inputs.parameters import check_choice, check_count, check_finite, check_flag, check_rate, check_size
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.pairwise.points import KernelFunction
from fastml._kernels.svm.decisions import Machine
from fastml._kernels.svm.machines import Fitted, Trainer, total_variance
from fastml._kernels.svm.solver import Options
from fastml._linear import as_coefficients, shown_sparse
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_limit

KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")


def in_chunks(machine: Machine, rows: Rows, answer: Callable[[Rows], np.ndarray]) -> np.ndarray:
    if (n := rows.shape[0]) <= 1 or n <= (size := machine.chunk_rows()):
        return answer(rows)
    return np.concatenate([answer(rows[at : at + size]) for at in range(0, n, size)])


class KernelMachine(Estimator):
    kernel: Any
    degree: int
    gamma: Any
    coef0: float
    tol: float
    C: float
    shrinking: bool
    cache_size: float
    verbose: int
    max_iter: int
    n_jobs: int | None
    support_: np.ndarray
    support_vectors_: Any
    dual_coef_: Any
    intercept_: np.ndarray
    _counts: np.ndarray  # of each group's support vectors
    _function: tuple[str, float, float, int]
    _weights: Any
    _fit_items: Any

    def _options(self, epsilon: float = 0.0) -> Options:
        if not check_size("C", self.C):
            raise ValueError(f"C must be above 0, got {self.C!r}.")
        return Options(
            epsilon,
            check_rate("tol", self.tol),
            check_count("max_iter", self.max_iter, -1),
            check_flag("shrinking", self.shrinking),
            check_rate("cache_size", self.cache_size) * 2**20,
            type(self).__name__ if self.verbose else None,
        )

    def _called(self, X: Any, kernel: Any, fit_items: Any) -> np.ndarray:
        shape = count_items(X), count_items(fit_items)
        require_memory(8 * shape[0] * shape[1], "The matrix of a callable kernel", "A named kernel needs none.")
        values = as_dense(as_matrix(kernel(X, fit_items), "the kernel's result"))
        if values.shape != shape:
            raise ValueError(f"The kernel must return a matrix of shape {shape}, but returned {values.shape}.")
        return values

    def _training_rows(self, X: Any) -> Rows:
        """X, or the matrix of kernel values among its rows."""
        if callable(self.kernel):
            return self._called(X, self.kernel, X)
        is_given, rows = check_choice("kernel", self.kernel, KERNELS) == "precomputed", as_matrix(X)
        if is_given and issparse(rows):
            raise TypeError("Sparse precomputed kernels are not supported. Call toarray() on X first.")
        if is_given and rows.shape[0] != rows.shape[1]:
            raise ValueError(f"Precomputed matrix must be a square matrix, but X has shape {rows.shape}.")
        return rows

    def _kernel_function(self, rows: Rows, weights: np.ndarray | None) -> KernelFunction:
        degree, coef0 = check_count("degree", self.degree, 0), check_finite("coef0", self.coef0)
        if isinstance(self.gamma, str):
            gamma, by_scale = 1 / rows.shape[1], check_choice("gamma", self.gamma, ("scale", "auto")) == "scale"
        else:
            gamma, by_scale = check_rate("gamma", self.gamma, may_be_zero=True), False
        if callable(self.kernel) or self.kernel in ("linear", "precomputed"):
            return KernelFunction("linear" if self.kernel == "linear" else "precomputed")
        if by_scale:
            variance = total_variance(rows, weights)
            gamma = gamma / variance if variance else 1.0
            if not 0 < gamma < np.inf:
                raise ValueError(
                    "The variance of X is too extreme for gamma='scale'. Scale X, with StandardScaler, say."
                )
        return KernelFunction(self.kernel, gamma, coef0, degree if self.kernel == "poly" else 1)

    def _trainer(
        self, rows: Rows, weights: np.ndarray | None, costs: np.ndarray | None, options: Options
    ) -> tuple[Trainer, np.ndarray | None]:
        """For the rows that have a cost, which are also returned, unless that is all of them."""
        kept = None if costs is None or costs.all() else costs.nonzero()[0]
        function = self._kernel_function(
            rows if weights is None or weights.all() else rows[weights > 0],
            weights if weights is None else weights[weights > 0],
        )
        if kept is not None and costs is not None:
            rows, costs = rows[np.ix_(kept, kept)] if function.name == "precomputed" else rows[kept], costs[kept]
        bounds = np.full(rows.shape[0], float(self.C)) if costs is None else costs * float(self.C)
        return Trainer(function, rows, bounds, options), kept

    def _adopt(self, X: Any, rows: Rows, fitted: Fitted, kept: np.ndarray | None, sign: int) -> None:
        if fitted.gap:
            warnings.warn(
                f"The solver stopped with a gap of {fitted.gap:.3g}, above tol={self.tol}, after "
                f"{fitted.n_steps.max():,} steps: at its bound on steps (max_iter={self.max_iter}), or where rounding "
                "hides the rest. Scale the data, with StandardScaler or MinMaxScaler; or lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        machine, is_called = fitted.machine, callable(self.kernel)
        shown = shown_sparse if issparse(rows) else np.asarray
        self._set_fitted(
            rows,
            None if is_called else feature_names(X),
            support_=fitted.support if kept is None else kept[fitted.support].astype(np.int32),
            support_vectors_=np.empty((0, 0)) if machine.function.name == "precomputed" else shown(machine.vectors),
            dual_coef_=shown(sign * machine.coefs + 0.0),
            intercept_=sign * fitted.intercepts,
            fit_status_=int(fitted.gap > 0),
            shape_fit_=rows.shape,
            _counts=machine.counts,
            _function=tuple(machine.function),
            _weights=None if machine.weights is None else shown(sign * machine.weights),
            _fit_items=(self.kernel, X) if is_called else None,
            _derived={},
        )
        if is_called:
            self.n_features_in_ = X.shape[1] if len(getattr(X, "shape", ())) == 2 else rows.shape[1]

    def _machine(self) -> Machine:
        if "machine" not in self._derived:
            function, counts = KernelFunction(*self._function), np.array(self._counts)
            is_given, coefs = function.name == "precomputed", as_dense(as_coefficients(self.dual_coef_))
            vectors = np.asarray(self.support_) if is_given else as_coefficients(self.support_vectors_)
            n, n_columns = counts.sum(), () if is_given else (self.n_features_in_,)
            if vectors.shape != (n, *n_columns) or coefs.shape != (len(counts) - 1, n):
                raise ValueError(f"The internal representation of {type(self).__name__} was altered. Fit it again.")
            weights = None if self._weights is None else as_coefficients(self._weights)
            self._derived["machine"] = Machine(function, vectors, counts, coefs, weights)
        return self._derived["machine"]

    def _queries(self, X: Any) -> tuple[Machine, Rows, np.ndarray]:
        """The machine, X as it takes rows, and the intercepts."""
        self._require_fitted()
        rows = self._new_rows(X) if self._fit_items is None else self._called(X, *self._fit_items)
        machine, intercepts = self._machine(), kernel_ready(np.asarray(self.intercept_), FLOAT64)
        if intercepts.shape != (machine.n_pairs,):
            raise ValueError(f"intercept_ must have {machine.n_pairs} values, as in fit.")
        return machine, as_dense(rows) if self._function[0] == "precomputed" else rows, intercepts

    def _from_decisions(self, X: Any, finish: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`finish` of the decision values, (n_rows, n_pairs)."""
        with thread_limit(self.n_jobs):
            machine, rows, intercepts = self._queries(X)
            return in_chunks(machine, rows, lambda some: finish(machine.decisions(some, intercepts)))

    @property
    def _gamma(self) -> float:
        """Where scikit-learn's users read what "scale" came to."""
        return self._function[1]

    @property
    def coef_(self) -> Any:
        """The weight of each column in each decision function; only for the linear kernel."""
        self._require_fitted()
        if self._weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._weights.copy()
        (weights.data if issparse(weights) else weights).flags.writeable = False
        return weights

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
