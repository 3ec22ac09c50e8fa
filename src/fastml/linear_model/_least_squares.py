"""Linear regression, plain and with a ridge penalty."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.linalg import svdvals
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import feature_names
from fastml._inputs.arrays import FLOAT64, as_numbers, require_finite
from fastml._inputs.parameters import check_choice, check_count, check_flag, check_rate, check_share, check_size
from fastml._inputs.targets import as_target_columns, as_weights
from fastml._kernels.linear.conjugate import is_worth_iterating, solve_iteratively
from fastml._kernels.linear.least_squares import solve_directly
from fastml._kernels.linear.moments import Sample
from fastml._linear import Linear, explaining_sums, unchecked_matrix
from fastml._runtime.blas import quiet_blas
from fastml._runtime.threads import thread_limit
from fastml.linear_model._summary import Summary, design_root, summarise

SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def _as_alphas(alpha: Any, n_targets: int) -> np.ndarray:
    if isinstance(alpha, float | int) or np.ndim(alpha) == 0:
        return np.array([check_rate("alpha", alpha[()] if type(alpha) is np.ndarray else alpha, True)] * n_targets)
    alphas = [check_rate("alpha", each, True) for each in as_numbers(alpha, "alpha").ravel().tolist()]
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha has {len(alphas)} penalties, but y has {n_targets} target(s).")
    return np.array(alphas * (n_targets // len(alphas)))


class _LeastSquares(MultiOutputMixin, RegressorMixin, Linear):
    fit_intercept: bool
    tol: float
    positive: bool
    _record: dict[str, Any]

    def _penalty(self) -> tuple[Any, int | None]:
        """`alpha`, and the most steps."""
        return 0.0, None

    def _extras(self, coef: np.ndarray, n_steps: np.ndarray | None) -> dict[str, Any]:
        return {}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted sum of the squared residuals, plus any penalty."""
        with thread_limit(getattr(self, "n_jobs", None)):
            rows, names = unchecked_matrix(X), feature_names(X)
            targets, ndim = as_target_columns(y, rows.shape[0], rows.dtype)
            sample = Sample(rows, targets, as_weights(sample_weight, len(targets)))
            if sample.weights is not None and not sample.weights.all():  # the sums skip those rows
                require_finite(rows, "X", X)
                require_finite(targets, "y", y)
            with explaining_sums(rows, X, targets, y):
                self._fit_sample(sample, rows, names, ndim)
        return self

    def _fit_sample(self, sample: Sample, rows: Any, names: np.ndarray | None, y_ndim: int) -> None:
        centred, positive = check_flag("fit_intercept", self.fit_intercept), check_flag("positive", self.positive)
        (alpha, max_iter), tol, dtype = self._penalty(), check_size("tol", self.tol), sample.dtype
        alphas = _as_alphas(alpha, sample.n_targets)
        with quiet_blas(min(rows.shape)):
            if issparse(rows) and not positive and is_worth_iterating(rows):
                found = solve_iteratively(sample, alphas, centred, tol, max_iter or 10 * sample.n_features)
            else:
                found = solve_directly(sample, alphas, centred, positive)
        if not found.converged:
            message = f"{type(self).__name__} did not reach tol={tol}. Scale X, or raise tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        record, coef, intercept = found.record, np.ascontiguousarray(found.weights.T, dtype), found.intercepts
        if "weight" in record and not positive:
            both = np.concatenate([intercept[None], found.weights]).T
            record |= {"alphas": alphas, "centred": centred, "coefficients": both}
        if dtype != FLOAT64 and "means" in record:  # the rounding of the weights, far from zero, would show
            intercept = intercept + (found.weights.T - coef) @ record["means"][: coef.shape[1]]
        chosen = 0 if y_ndim == 1 else slice(None)
        fitted = {"coef_": coef[chosen], "intercept_": intercept.astype(dtype)[chosen] if centred else 0.0}
        self._set_fitted(rows, names, _record=record, **fitted | self._extras(coef, found.n_steps))

    def predict(self, X: Any) -> np.ndarray:
        """A value for each row, or a row of them if y had several columns."""
        scores = self._scores(X)
        return scores.ravel() if np.ndim(self.coef_) == 1 else scores

    def summary(self, confidence: float = 0.95, target: int = 0) -> Summary:
        """The coefficients of one target with their standard errors and tests, for independent noise of one variance.

        Sample weights count as copies of rows. For `Ridge` the errors leave out the penalty's bias.
        """
        self._require_fitted()
        if "coefficients" not in self._record:
            raise ValueError(
                "A summary needs more rows than columns, positive=False, and an X that is dense or has few columns."
            )
        if check_count("target", target, 0) >= len(self._record["alphas"]):
            raise ValueError(
                f"target must be below the number of targets, {len(self._record['alphas'])}; got {target}."
            )
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(self.n_features_in_)])
        return summarise(self._record, target, list(names), check_share("confidence", confidence, closed="neither"))


class LinearRegression(_LeastSquares):
    """Ordinary least squares. Collinear columns get the coefficients of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Ignored: X is never changed.
    tol : float, default=1e-6
        Of the iteration on many sparse columns. It never decides the rank.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.

    Attributes
    ----------
    coef_, intercept_, rank_, singular_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8])
    >>> model.coef_.round(6), model.summary().std_error.round(3)
    (array([2.2]), array([0.794, 0.424]))
    """

    n_jobs: int | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def rank_(self) -> int:
        if "rank" not in vars(self).get("_record", ()):
            raise AttributeError("rank_ and singular_ need a fit on an X that is dense or has few columns.")
        return int(self._record["rank"])

    @property
    def singular_(self) -> np.ndarray:
        """Those beyond the rank are 0."""
        n, values = self.rank_, np.zeros(min(self._record["n_rows"], self.n_features_in_))
        values[:n] = svdvals(design_root(self._record))[:n]
        return values


class Ridge(_LeastSquares):
    """Least squares with a penalty of `alpha` times the sum of the squared coefficients.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    max_iter : int, default=None
    tol : float, default=1e-4
        Both are of the iteration on many sparse columns.
    positive : bool, default=False
    copy_X, solver, random_state
        Hints that are not needed.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_, n_features_in_, feature_names_in_
        As in scikit-learn, but a direct solution counts as one iteration.

    Examples
    --------
    >>> Ridge(alpha=5).fit([[0], [1], [2], [3]], [1, 3, 4, 8]).coef_.round(6)
    array([1.1])
    """

    alpha: Any
    max_iter: int | None
    solver: str
    n_iter_: np.ndarray

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _penalty(self) -> tuple[Any, int | None]:
        check_choice("solver", self.solver, SOLVERS)
        return self.alpha, None if self.max_iter is None else check_count("max_iter", self.max_iter)

    def _extras(self, coef: np.ndarray, n_steps: np.ndarray | None) -> dict[str, Any]:
        n_iter, solver = (np.ones(1, np.int64), "cholesky") if n_steps is None else (n_steps, "sparse_cg")
        return {"coef_": coef[0] if len(coef) == 1 else coef, "n_iter_": n_iter, "solver_": solver}
