"""The perceptrons for classes and for numbers."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastml._estimator import Classifier, warn_of_column
from fastml._inputs.arrays import as_matrix, require_finite
from fastml._inputs.parameters import check_choice, check_flag
from fastml._inputs.targets import among_classes, as_labels, as_target_columns, declared_classes
from fastml._kernels.linear.scores import best_columns, log_probabilities, probabilities
from fastml.metrics import accuracy_score, r2_score
from fastml.neural_network._base import Perceptron, Targets


class MLPClassifier(Classifier, Perceptron):
    """A network of dense layers that minimises the log-loss. y may also be a matrix of overlapping 0/1 labels.

    A given `random_state` draws the weights and shuffles that scikit-learn draws, so the two agree up to rounding.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(100,)
    activation : {"relu", "tanh", "logistic", "identity"}, default="relu"
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
    alpha : float, default=0.0001
        The L2 penalty, which is divided by the weight of a batch.
    batch_size : int or "auto", default="auto"
        "auto" is 200, or all rows if they are fewer.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        The schedule of "sgd", as are `power_t`, `momentum` and `nesterovs_momentum`.
    max_iter : int, default=200
        The most epochs, or iterations of "lbfgs", whose evaluations `max_fun` limits.
    tol : float, default=1e-4
        Training stops after more than `n_iter_no_change` epochs that gain less.
    early_stopping : bool, default=False
        Whether to judge that by the score on a `validation_fraction` of the rows, and keep the best weights.
    learning_rate_init, shuffle, random_state, verbose, warm_start, beta_1, beta_2, epsilon
        As in scikit-learn.

    Attributes
    ----------
    coefs_, intercepts_, loss_, loss_curve_, best_loss_, validation_scores_, best_validation_score_, t_, n_iter_,
    n_layers_, n_outputs_, out_activation_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier((8,), "tanh", solver="lbfgs", random_state=0).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    classes_: np.ndarray

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,), activation: str = "relu", *, solver: str = "adam", alpha: float = 0.0001,
        batch_size: int | str = "auto", learning_rate: str = "constant", learning_rate_init: float = 0.001,
        power_t: float = 0.5, max_iter: int = 200, shuffle: bool = True, random_state: Any = None, tol: float = 1e-4,
        verbose: bool = False, warm_start: bool = False, momentum: float = 0.9, nesterovs_momentum: bool = True,
        early_stopping: bool = False, validation_fraction: float = 0.1, beta_1: float = 0.9, beta_2: float = 0.999,
        epsilon: float = 1e-8, n_iter_no_change: int = 10, max_fun: int = 15000,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, classes: np.ndarray | None, goes_on: bool, is_partial: bool
    ) -> Self:
        rows = self._new_rows(X) if goes_on else as_matrix(X)
        found, numbers, ndim = as_labels(y, rows.shape[0])
        if len(found) > 1:
            if not all({0, 1} >= set(each.tolist()) for each in found):
                raise ValueError(
                    "y has several columns, so each must be 0 or 1. Multioutput classes are not supported."
                )
            values = np.transpose([each.astype(bool)[codes] for each, codes in zip(found, numbers, strict=True)])
            targets = Targets(values, len(found), "logistic", {"classes_": np.arange(len(found))})
        else:
            if ndim == 2:
                warn_of_column()
            if goes_on and not is_partial and found[0].tolist() != self.classes_.tolist():
                raise ValueError(
                    f"warm_start needs the same classes as before, {self.classes_.tolist()}; y has {found[0].tolist()}."
                )
            labels = numbers[0] if classes is None else among_classes(classes, found[0], numbers[0])
            n = len(classes := found[0] if classes is None else classes)
            targets = Targets(
                labels[:, None], n if n > 2 else 1, "softmax" if n > 2 else "logistic", {"classes_": classes}
            )
        if goes_on and targets.activation != self.out_activation_:
            raise ValueError("y must stay one column of classes, or a matrix of labels, as in the earlier fit.")
        self._train(X, rows, targets, sample_weight, goes_on, is_partial)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new weights or, with `warm_start`, from the present ones."""
        return self._fit(
            X, y, sample_weight, None, check_flag("warm_start", self.warm_start) and hasattr(self, "coefs_"), False
        )

    @available_if(Perceptron._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        known = vars(self).get("classes_")
        return self._fit(X, y, sample_weight, declared_classes(known, classes), known is not None, True)

    def _validation_score(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, activation: str
    ) -> float:
        predicted = best_columns(outputs) if activation == "softmax" else outputs > 0.5
        return accuracy_score(targets, predicted, sample_weight=weights)

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and len(self.intercepts_[-1]) > 1

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class or, for overlapping labels, 1 for each that is more likely than not."""
        scores = self._outputs(X, "identity")
        if self._is_multilabel():
            return (scores > 0).astype(np.int64)
        return self.classes_.take(best_columns(scores), mode="clip")

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, or of each overlapping label."""
        self._require_fitted()
        return self._outputs(X, "logistic") if self._is_multilabel() else probabilities(self._outputs(X, "identity"))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, which stay finite where that is 0."""
        scores = self._outputs(X, "identity")
        return -np.logaddexp(0, -scores) if self._is_multilabel() else log_probabilities(scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, Perceptron):
    """A network of dense layers for one target or several.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        The other parameters, and the attributes, are those of `MLPClassifier`.

    Examples
    --------
    >>> model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=0, random_state=0)
    >>> model.fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    loss: str

    def __init__(
        self, loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,), activation: str = "relu", *, solver: str = "adam", alpha: float = 0.0001,
        batch_size: int | str = "auto", learning_rate: str = "constant", learning_rate_init: float = 0.001,
        power_t: float = 0.5, max_iter: int = 200, shuffle: bool = True, random_state: Any = None, tol: float = 1e-4,
        verbose: bool = False, warm_start: bool = False, momentum: float = 0.9, nesterovs_momentum: bool = True,
        early_stopping: bool = False, validation_fraction: float = 0.1, beta_1: float = 0.9, beta_2: float = 0.999,
        epsilon: float = 1e-8, n_iter_no_change: int = 10, max_fun: int = 15000,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, goes_on: bool, is_partial: bool) -> Self:
        goes_on &= hasattr(self, "coefs_")
        rows = self._new_rows(X) if goes_on else as_matrix(X)
        values, ndim = as_target_columns(y, rows.shape[0], rows.dtype)
        require_finite(values, "y", y)
        if ndim == 2 and values.shape[1] == 1:
            warn_of_column()
        is_poisson = check_choice("loss", self.loss, ("squared_error", "poisson")) == "poisson"
        if is_poisson and values.min() < 0:
            raise ValueError("y has negative values, which loss='poisson' does not allow.")
        self._train(
            X,
            rows,
            Targets(values, values.shape[1], "exp" if is_poisson else "identity", {}),
            sample_weight,
            goes_on,
            is_partial,
        )
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new weights or, with `warm_start`, from the present ones."""
        return self._fit(X, y, sample_weight, check_flag("warm_start", self.warm_start), False)

    @available_if(Perceptron._is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._fit(X, y, sample_weight, True, True)

    def _validation_score(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, activation: str
    ) -> float:
        return r2_score(targets, outputs, sample_weight=weights)

    def predict(self, X: Any) -> np.ndarray:
        """A value for each row, or a row of them for several targets."""
        self._require_fitted()
        outputs = self._outputs(X, self.out_activation_)
        return outputs.ravel() if outputs.shape[1] == 1 else outputs
