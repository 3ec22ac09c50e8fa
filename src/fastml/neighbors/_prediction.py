"""Classification and regression by the k nearest neighbours."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from fastml._estimator import Classifier
from fastml._inputs.arrays import FLOAT64, as_numbers, kernel_ready
from fastml._inputs.parameters import check_choice
from fastml._inputs.targets import as_labels, as_targets, stack_labels
from fastml._kernels.neighbors.voting import class_shares, inverse_distances, weighted_means, winning_classes
from fastml._runtime.threads import thread_limit
from fastml.neighbors._search import NeighborSearch


class _NeighborPredictor(NeighborSearch):
    _y: np.ndarray

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[np.ndarray], np.ndarray] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str | Callable[..., float] = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def _is_weighted(self) -> bool:
        if self.weights is None or callable(self.weights):
            return self.weights is not None
        return check_choice("weights", self.weights, ("uniform", "distance")) == "distance"

    def _votes(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The neighbours of each row and their weights; None if all count alike."""
        weighted = self._is_weighted()
        distances, ids = self._nearest(X, None, weighted)
        if not callable(self.weights):
            return ids, inverse_distances(distances) if weighted else None
        weights = kernel_ready(as_numbers(self.weights(distances), "The result of weights"), FLOAT64)
        if weights.shape != ids.shape:
            raise ValueError(f"The weights function must return the shape {ids.shape}, not {weights.shape}.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any(axis=1).all()):
            raise ValueError(
                "The weights function must return finite weights, not negative, and not all zero for a row."
            )
        return ids, weights


class KNeighborsClassifier(Classifier, _NeighborPredictor):
    """The class with the most votes among the k nearest points; the first in `classes_` in a tie.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs by the inverse distance, and counts only exact matches where there are any.
        A callable maps the array of distances to an array of weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
    outputs_2d_, effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.

    Examples
    --------
    >>> KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"]).predict([[0.5]])
    array(['a'], dtype='<U1')
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X with their labels. A clean array is not copied, so do not change it afterwards."""
        self._is_weighted()
        with thread_limit(self.n_jobs):
            rows = self._rows(X, self.metric)
            classes, numbers, ndim = as_labels(y, rows.shape[0])
            numbers = numbers.copy()
            several, sizes = len(classes) > 1, [len(labels) for labels in classes]
            if ndim == 2 and not several:
                message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
                warnings.warn(message, DataConversionWarning, stacklevel=3)
            self._fit(
                X, rows, classes_=classes if several else classes[0], outputs_2d_=several, _y=numbers, _n_classes=sizes
            )
        return self

    def _outputs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        if [len(labels) for labels in classes] != self._n_classes:
            raise ValueError(f"classes_ has been changed in length: it must have {self._n_classes} classes, as in fit.")
        return [(labels, kernel_ready(self._y[output], np.int64)) for output, labels in enumerate(classes)]

    def predict(self, X: Any) -> np.ndarray:
        """The class of each row of X. With None, that of each fitted point, itself left out."""
        votes = self._votes(X)
        with thread_limit(self.n_jobs):
            columns = [labels[winning_classes(*votes, numbers, len(labels))] for labels, numbers in self._outputs()]
        return stack_labels(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes, as (n_queries, n_classes); a list of those for several outputs."""
        votes = self._votes(X)
        with thread_limit(self.n_jobs):
            shares = [class_shares(*votes, numbers, len(labels)) for labels, numbers in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _NeighborPredictor):
    """The mean target of the k nearest points.

    The parameters are those of `KNeighborsClassifier`, and the attributes those of `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.4]])
    array([15.])
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X with their targets. A clean array is not copied, so do not change it afterwards."""
        self._is_weighted()
        with thread_limit(self.n_jobs):
            rows = self._rows(X, self.metric)
            self._fit(X, rows, _y=as_targets(y, rows.shape[0]))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The target of each row of X. With None, that of each fitted point, itself left out."""
        votes = self._votes(X)
        targets = kernel_ready(self._y, self._y.dtype).reshape(len(self._y), -1)
        with thread_limit(self.n_jobs):
            return weighted_means(*votes, targets).reshape(-1, *self._y.shape[1:])
