"""Linear support vector classification, for many rows or many columns."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import feature_names, warn_of_column
from fastml._inputs.arrays import as_matrix
from fastml._inputs.parameters import as_seed, check_choice, check_count, check_flag, check_rate
from fastml._inputs.targets import WeightedClasses
from fastml._kernels.svm.linear import solve_linear
from fastml._kernels.svm.linear_problems import EXACT_COLUMNS, EXACT_ROWS, LinearProblems, slope_shares
from fastml._linear import LinearClassifier
from fastml._runtime.threads import thread_limit


class LinearSVC(LinearClassifier):
    """A linear SVM for each class against the rest, with liblinear's objective: the intercept is penalised too.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" gives sparse weights, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        A hint that is not needed.
    tol : float, default=1e-4
        About the share of the objective that may be left to gain.
    C : float, default=1.0
        The weight of the summed loss against the penalty.
    multi_class : "ovr", default="ovr"
        "crammer_singer" is not implemented.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The value of the constant column. A larger one lessens the penalty on the intercept.
    class_weight : dict or "balanced", default=None
        With more than two classes, a class's weight counts only in its own problem.
    verbose : int, default=0
    random_state : int or RandomState, default=None
        Of the order in which sweeps visit rows or columns. None means 0.
    max_iter : int, default=1000
        The most Newton steps or sweeps.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"]).coef_.round(6)
    array([[0.8]])
    """

    _may_tile = False  # as for `SVC`, a row gets the same bits in any batch
    penalty: str
    loss: str
    dual: bool | str
    tol: float
    C: float
    multi_class: str
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    verbose: int
    random_state: Any
    max_iter: int
    n_jobs: int | None

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _check_objective(self) -> tuple[bool, bool]:
        """Whether the penalty is L1, and whether the loss is the plain hinge."""
        if check_choice("multi_class", self.multi_class, ("ovr", "crammer_singer")) != "ovr":
            raise ValueError("multi_class='crammer_singer' is not implemented. Use 'ovr', or SVC(kernel='linear').")
        is_l1 = check_choice("penalty", self.penalty, ("l1", "l2")) == "l1"
        is_hinge = check_choice("loss", self.loss, ("hinge", "squared_hinge")) == "hinge"
        dual = is_hinge if self.dual == "auto" else check_flag("dual", self.dual)
        if (is_l1 and dual) or (is_hinge and not dual):
            raise ValueError(
                f"Unsupported set of arguments: penalty={self.penalty!r}, loss={self.loss!r}, dual={self.dual!r}. "
                "'l1' needs 'squared_hinge', and dual='auto' suits everything else."
            )
        return is_l1, is_hinge

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalty plus C times the weighted sum of the losses."""
        (is_l1, is_hinge), C, tol = self._check_objective(), check_rate("C", self.C), check_rate("tol", self.tol)
        max_iter, label = min(check_count("max_iter", self.max_iter, 0), 2**62), "LinearSVC" if self.verbose else None
        one = check_flag("fit_intercept", self.fit_intercept) and check_rate(
            "intercept_scaling", self.intercept_scaling
        )
        with thread_limit(self.n_jobs):
            rows, names = as_matrix(X), feature_names(X)
            classes = WeightedClasses(y, rows.shape[0], sample_weight, self.class_weight)
            if classes.is_column:
                warn_of_column()
            own, other = (
                np.full(rows.shape[0], C) if each is None else C * each for each in (classes.costs, classes.weights)
            )
            labels, is_binary, shares = classes.numbers, len(classes.labels) == 2, slope_shares(classes.totals, tol)
            if classes.weights is not None and not classes.weights.all():
                rows, labels, own, other = (each[classes.weights > 0] for each in (rows, labels, own, other))
            problems = LinearProblems(
                labels,
                int(is_binary),
                own,
                own if is_binary else other,
                rows.shape[1],
                float(one),
                is_hinge,
                tol,
                shares,
                max_iter,
                rows.shape[0] <= EXACT_ROWS and rows.shape[1] <= EXACT_COLUMNS,
            )
            fit = solve_linear(
                rows, problems, is_l1, 0 if self.random_state is None else as_seed(self.random_state), label
            )
        if not np.isfinite(fit.weights).all():
            raise ValueError("The loss overflows. Scale the data, with StandardScaler, say, or lower C.")
        if not fit.converged.all():
            message = f"LinearSVC did not converge in max_iter={max_iter}. Raise it, or scale X with StandardScaler."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        coef, intercept = fit.weights[:, :-1].copy(), fit.weights[:, -1] * one if one else 0.0
        self._set_fitted(
            rows, names, classes_=classes.labels, coef_=coef, intercept_=intercept, n_iter_=int(fit.n_steps.max())
        )
        return self
