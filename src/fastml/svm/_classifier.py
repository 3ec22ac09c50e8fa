"""Support vector classification with any kernel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastml._estimator import Classifier, warn_of_column
from fastml._inputs.parameters import as_random, check_choice, check_flag
from fastml._inputs.targets import WeightedClasses
from fastml._kernels.svm.decisions import count_votes
from fastml._kernels.svm.platt import fit_sigmoids, probabilities
from fastml._runtime.threads import thread_limit
from fastml.svm._base import KernelMachine, in_chunks


class SVC(Classifier, KernelMachine):
    """The widest soft margin in the space of a kernel, for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit by which a row of weight 1 falls short of the margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable gets two sets of rows, as they were passed, and returns the matrix between them.
    degree : int, default=3
    gamma : {"scale", "auto"} or float, default="scale"
        "auto" is 1 over the number of columns, and "scale" that over the weighted variance of all of X.
    coef0 : float, default=0.0
    shrinking : bool, default=True
        Whether to set aside rows that seem settled. All are checked again before the end.
    probability : bool, default=False
        Whether to fit `predict_proba`, by five more fits. The default is spelt "deprecated", as in scikit-learn.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may be left, in decision values.
    cache_size : float, default=200
        The most MiB of kernel rows to keep.
    class_weight : dict or "balanced", default=None
    verbose : bool, default=False
    max_iter : int, default=-1
        The most steps for each pair of classes. -1 means ten million, and 200 for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
    break_ties : bool, default=False
        Whether decision values settle a tie of votes, which otherwise goes to the first class.
    random_state : int or RandomState, default=None
        Of the folds for `probability`.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        In scikit-learn's layout and signs.
    classes_, class_weight_, n_iter_, fit_status_, shape_fit_, probA_, probB_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=100).fit([[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, -1, -1])
    >>> model.coef_.round(6), model.intercept_.round(6)
    (array([[-2., -2.]]), array([3.]))
    """

    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    classes_: np.ndarray
    probA_: np.ndarray
    probB_: np.ndarray

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _has_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _is_one_against_rest(self) -> bool:
        return check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo")) == "ovr"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual problem of each pair of classes. A row's weight multiplies its C."""
        options, sigmoids = self._options(), np.empty((2, 0))
        self._is_one_against_rest()
        check_flag("break_ties", self.break_ties)
        check_flag("probability", self.probability != "deprecated" and self.probability)
        with thread_limit(self.n_jobs):
            rows = self._training_rows(X)
            classes = WeightedClasses(y, rows.shape[0], sample_weight, self.class_weight)
            if classes.is_column:
                warn_of_column()
            trainer, kept = self._trainer(rows, classes.weights, classes.costs, options)
            labels, n_classes = classes.numbers if kept is None else classes.numbers[kept], len(classes.labels)
            order = labels.astype(np.min_scalar_type(n_classes)).argsort(kind="stable").astype(np.int32)
            fitted = trainer.classify(order, labels, n_classes)
            if self._has_probabilities():
                weights = classes.weights if kept is None or classes.weights is None else classes.weights[kept]
                sigmoids = fit_sigmoids(trainer, order, labels, n_classes, weights, as_random(self.random_state))
        self._adopt(X, rows, fitted, kept, -1 if n_classes == 2 else 1)
        self.classes_, self.class_weight_, (self.probA_, self.probB_) = classes.labels, classes.factors, sigmoids
        self.n_support_, self.n_iter_ = fitted.machine.counts.astype(np.int32), fitted.n_steps
        return self

    def _votes(self, decisions: np.ndarray, with_margins: bool = True) -> np.ndarray:
        count_votes(decisions, with_margins, votes := np.empty((len(decisions), len(self._counts))))
        return votes

    def _winners(self, decisions: np.ndarray) -> np.ndarray:
        if decisions.shape[1] == 1:
            return (decisions[:, 0] > 0).view(np.int8)
        return self._votes(decisions, bool(self.break_ties)).argmax(axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, (n_rows,), positive for the second. For more, "ovo" gives a column for each pair, positive
        for its first class, and "ovr" gives each class's votes plus less than a third of a vote for its margins."""
        self._require_fitted()
        if len(self._counts) == 2:
            return self._from_decisions(X, np.ravel)
        return self._from_decisions(X, self._votes if self._is_one_against_rest() else np.asarray)

    def predict(self, X: Any) -> np.ndarray:
        """The class that wins the most pairs. It need not be the one to which `predict_proba` gives the most."""
        if self.break_ties and not self._is_one_against_rest():
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        with thread_limit(self.n_jobs):
            machine, rows, intercepts = self._queries(X)

            def exact(some: Any) -> np.ndarray:
                return self._winners(machine.decisions(some, intercepts))

            if not machine.has_rough_pass(rows.shape[0]):
                return self.classes_.take(in_chunks(machine, rows, exact))
            winners = in_chunks(machine, rows, lambda some: machine.clear_winners(some, intercepts))
            doubtful, winners = np.flatnonzero(winners < 0), 1 - winners if machine.n_pairs == 1 else winners
            if len(doubtful):
                winners[doubtful] = in_chunks(machine, rows[doubtful], exact)
        return self.classes_.take(winners)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """From sigmoids that were fitted to cross-validated decision values, and need not be 1/2 where those are 0."""
        self._require_fitted()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        slopes = -self.probA_ if len(self._counts) == 2 else self.probA_
        return self._from_decisions(X, lambda found: probabilities(found, slopes, self.probB_, len(self._counts)))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))
