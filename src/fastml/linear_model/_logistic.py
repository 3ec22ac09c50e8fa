"""Logistic and softmax regression."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import feature_names, warn_of_column
from fastml._inputs.arrays import as_dense, require_finite
from fastml._inputs.parameters import check_choice, check_count, check_flag, check_rate, check_share, check_size
from fastml._inputs.targets import WeightedClasses
from fastml._kernels.linear.logistic_fit import Settings, as_sample, fit_logistic
from fastml._kernels.linear.logistic_pass import LogisticSample
from fastml._kernels.linear.scores import log_probabilities, probabilities
from fastml._linear import LinearClassifier, as_coefficients, explaining_sums, unchecked_matrix
from fastml._runtime.blas import LARGE_SIDE, quiet_blas
from fastml._runtime.threads import thread_limit

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
NEVER = -1e30  # the intercept of a class with no weight


class LogisticRegression(LinearClassifier):
    """Logistic regression for two classes, and softmax for more. Columns need no scaling.

    It minimises `C * sum(weight * loss) + (1 - l1_ratio) / 2 * sum(coef**2) + l1_ratio * sum(abs(coef))`.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older way to set `l1_ratio` to 0 or 1, or `C` to infinity.
    C : float, default=1.0
        `np.inf` means no penalty.
    l1_ratio : float, default=0.0
    tol : float, default=1e-4
        About the relative error of the coefficients, before a last step that lessens it.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        With "liblinear", the value of the constant column.
    class_weight : dict or "balanced", default=None
    solver : str, default="lbfgs"
        "liblinear" takes two classes and penalises the intercept. Any other name is a hint that is not needed.
    max_iter : int, default=100
        An iteration is as many steps as halve what is left to gain, up to 100.
    verbose : int, default=0
    warm_start : bool, default=False
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.
    dual, random_state
        Hints that are not needed.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> LogisticRegression().fit([[1e6 + x] for x in range(4)], [0, 0, 1, 1]).coef_.round(6)
    array([[0.958286]])
    """

    penalty: str | None
    C: float
    l1_ratio: float | None
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    solver: str
    max_iter: int
    verbose: int
    warm_start: bool
    n_jobs: int | None

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _settings(self) -> Settings:
        if not (C := check_size("C", self.C)):
            raise ValueError(f"C must be above 0, got {self.C!r}.")
        ratio = 0.0 if self.l1_ratio is None else check_share("l1_ratio", self.l1_ratio, closed="both")
        if self.penalty is None:
            C = math.inf
        elif self.penalty != "deprecated":
            ratio = {"l2": 0.0, "l1": 1.0}.get(check_choice("penalty", self.penalty, ("l1", "l2", "elasticnet")), ratio)
        has_intercept = check_flag("fit_intercept", self.fit_intercept)
        scaling = check_rate("intercept_scaling", self.intercept_scaling)
        is_liblinear = check_choice("solver", self.solver, SOLVERS) == "liblinear"
        return Settings(
            (1 - ratio) / C,
            ratio / C,
            has_intercept,
            scaling if is_liblinear and has_intercept else math.inf,
            check_size("tol", self.tol),
            check_count("max_iter", self.max_iter, 0),
            "LogisticRegression" if self.verbose else None,
        )

    def _start(self, n_features: int, present: np.ndarray) -> np.ndarray | None:
        """The last answer, as a column for each output with the intercepts last."""
        if not (check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return None
        coef = as_dense(as_coefficients(self.coef_))
        if coef.shape != (len(present) if len(present) > 2 else 1, n_features):
            raise ValueError(f"warm_start needs the columns and classes of the last fit, whose coef_ is {coef.shape}.")
        start = np.column_stack([coef, np.broadcast_to(self.intercept_, len(coef))]).T
        start = np.where(start < NEVER / 2, 0.0, start)[:, present if len(coef) > 1 else slice(None)]
        return np.diff(start) if start.shape[1] == 2 else start

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the objective."""
        settings = self._settings()
        with thread_limit(self.n_jobs):
            rows, names = unchecked_matrix(X), feature_names(X)
            classes = WeightedClasses(y, rows.shape[0], sample_weight, self.class_weight)
            if classes.is_column:
                warn_of_column()
            if classes.costs is not None and not classes.costs.all():
                require_finite(rows, "X", X)
            used, labels, costs = classes.with_cost(rows, classes.numbers, classes.costs)
            with explaining_sums(rows, X):
                sample = as_sample(used, labels, costs, self._count_outputs(classes), settings.is_free)
                self._fit_sample(sample, settings, classes, 1.0 if costs is None else costs.min(), rows, names)
        return self

    def _count_outputs(self, classes: WeightedClasses) -> int:
        if len(classes.labels) > 2 and self.solver == "liblinear":
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification. Use another solver, "
                "or OneVsRestClassifier."
            )
        return n if (n := int(np.count_nonzero(classes.totals))) > 2 else 1

    def _fit_sample(
        self, sample: LogisticSample, settings: Settings, classes: WeightedClasses, least_cost: float, rows: Any,
        names: np.ndarray | None,
    ) -> None:  # fmt: skip
        present, width = classes.totals > 0, sample.shape[1]
        with quiet_blas(min(rows.shape[1] * width, LARGE_SIDE)):
            start = self._start(rows.shape[1], present)
            found = fit_logistic(sample, rows.dtype, classes.totals[present], least_cost, settings, start)
        if found.is_separable:
            message = "The classes are separable, so with no penalty the coefficients have no limit. Use a finite C."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        elif not found.converged:
            message = f"LogisticRegression failed to converge in max_iter={settings.max_iter}. Raise it, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        outputs = present if len(present) > 2 else present[1:]
        point = found.point if outputs.sum() == width else found.point * [-0.5, 0.5]  # only two classes have weight
        coef, intercept = np.zeros((len(outputs), rows.shape[1]), rows.dtype), np.full(len(outputs), NEVER, rows.dtype)
        coef[outputs], intercept[outputs] = point[:-1].T, point[-1]
        n_iter = np.array([found.n_iter], np.int32)
        self._set_fitted(rows, names, classes_=classes.labels, coef_=coef, intercept_=intercept, n_iter_=n_iter)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, in the order of `classes_`."""
        scores = self._scores(X)
        if self.n_jobs is None:
            return probabilities(scores)
        with thread_limit(self.n_jobs):
            return probabilities(scores)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, which stay finite where that is 0."""
        return log_probabilities(self._scores(X))
