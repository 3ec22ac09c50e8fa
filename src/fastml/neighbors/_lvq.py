"""Learning vector quantisation."""

from typing import Any, Self

import numpy as np

from fastml._estimator import Classifier, Estimator, feature_names, warn_of_column
from fastml._inputs.arrays import FLOAT64, as_dense_matrix, check_width, kernel_ready
from fastml._inputs.parameters import as_random, check_choice, check_count, check_flag, check_rate
from fastml._inputs.targets import WeightedClasses, as_one_output, as_weights
from fastml._kernels.kmeans.dense import nearest_centres
from fastml._kernels.neighbors.lvq import run_epoch
from fastml._runtime.progress import steps
from fastml._runtime.threads import thread_limit
from fastml.cluster import KMeans


class LVQClassifier(Classifier, Estimator):
    """The class of the nearest of a few prototypes, which each row draws towards itself or pushes away.

    Parameters
    ----------
    prototypes_per_class : int, default=1
        A class with fewer distinct rows gets that many.
    method : {"glvq", "lvq1"}, default="glvq"
        "lvq1" moves the nearest prototype. "glvq" moves the nearest right and wrong ones, down the slope of a sigmoid
        of their relative margin, in steps that do not depend on the scale of X.
    learning_rate : float, default=0.1
        Epoch e, from 0, has this over 1 + e. A row's weight over the mean of those above 0 multiplies it, up to 1.
    max_iter : int, default=20
        The epochs of `fit`.
    init : "kmeans" or array, default="kmeans"
        k-means within each class, or the prototypes themselves, class by class.
    shuffle : bool, default=True
    random_state : int or RandomState, default=None
    verbose : int, default=0
    n_jobs : int, default=None
        The most threads for the start and for `predict`; None means all that are allowed.

    Attributes
    ----------
    prototypes_, prototype_labels_, classes_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> LVQClassifier(random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[2], [7]])
    array(['a', 'b'], dtype='<U1')
    """

    prototypes_per_class: int
    method: str
    learning_rate: float
    max_iter: int
    init: Any
    shuffle: bool
    random_state: Any
    verbose: int
    n_jobs: int | None
    classes_: np.ndarray
    prototypes_: np.ndarray
    prototype_labels_: np.ndarray
    n_iter_: int
    _owners: np.ndarray

    def __init__(
        self,
        prototypes_per_class: int = 1,
        *,
        method: str = "glvq",
        learning_rate: float = 0.1,
        max_iter: int = 20,
        init: Any = "kmeans",
        shuffle: bool = True,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _start(
        self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, wanted: np.ndarray, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Prototypes, and their classes, for the wanted classes."""
        k, parts = check_count("prototypes_per_class", self.prototypes_per_class), [np.empty((0, X.shape[1]))]
        if not isinstance(self.init, str):
            prototypes = np.array(as_dense_matrix(self.init, "init"), FLOAT64)
            if prototypes.shape != (shape := (k * len(wanted), X.shape[1])):
                raise ValueError(
                    f"init must have the shape {shape}: the prototypes, class by class. Got {prototypes.shape}."
                )
            return prototypes, wanted.repeat(k)
        check_choice("init", self.init, ("kmeans",))
        for label in wanted:
            rows, own = (each[(labels == label) & (weights > 0)] for each in (X, weights))
            if k == 1:
                parts.append(np.average(rows, axis=0, weights=own)[None])
            elif len(np.unique(rows[: 4 * k], axis=0)) > k or len(np.unique(rows, axis=0)) > k:
                parts.append(KMeans(k, max_iter=20, random_state=random).fit(rows, sample_weight=own).cluster_centers_)
            else:
                parts.append(np.unique(rows, axis=0))
        return np.concatenate(parts), wanted.repeat([len(part) for part in parts[1:]])

    def _learn(
        self,
        X: Any,
        rows: np.ndarray,
        classes: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray | None,
        n_epochs: int | None,
    ) -> Self:
        """With no number of epochs, go on for one, in the given order."""
        is_generalised, rate = (
            check_choice("method", self.method, ("glvq", "lvq1")) == "glvq",
            check_rate("learning_rate", self.learning_rate),
        )
        shuffles, random = check_flag("shuffle", self.shuffle) and n_epochs is not None, as_random(self.random_state)
        weights = np.ones(len(rows)) if weights is None else weights / weights[weights > 0].mean()
        goes_on, order = n_epochs is None and "prototypes_" in vars(self), weights.nonzero()[0]
        prototypes, owners, done = (
            (self.prototypes_, self._owners, self.n_iter_) if goes_on else (rows[:0], labels[:0], 0)
        )
        wanted = np.setdiff1d(labels[order] if isinstance(self.init, str) else np.arange(len(classes)), owners)
        more, more_owners = (
            self._start(rows, labels, weights, wanted, random) if len(wanted) else (rows[:0], labels[:0])
        )
        by_class = (owners := np.concatenate((owners, more_owners))).argsort(kind="stable")
        prototypes, owners = np.concatenate((prototypes, more), dtype=FLOAT64)[by_class], owners[by_class]
        for epoch in steps(n_epochs or 1, "LVQ" if self.verbose else None):
            if shuffles:
                random.shuffle(order)
            run_epoch(rows, labels, weights, order, rate / (1 + done + epoch), is_generalised, prototypes, owners)
        if not np.isfinite(prototypes).all():
            raise ValueError("The prototypes have overflowed. Lower learning_rate, or scale X.")
        names = vars(self).get("feature_names_in_") if goes_on else feature_names(X)
        self._set_fitted(
            rows,
            names,
            classes_=classes,
            prototypes_=prototypes,
            prototype_labels_=classes[owners],
            n_iter_=done + (n_epochs or 1),
            _owners=owners,
        )
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Place the prototypes, and run `max_iter` epochs."""
        with thread_limit(self.n_jobs):
            rows = as_dense_matrix(X)
            classes = WeightedClasses(y, len(rows), sample_weight, None)
            if classes.is_column:
                warn_of_column()
            return self._learn(
                X, rows, classes.labels, classes.numbers, classes.weights, check_count("max_iter", self.max_iter)
            )

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch in the given order. The first call needs all the `classes`; each gets prototypes once seen."""
        is_fitted, known = "prototypes_" in vars(self), None if classes is None else as_one_output(classes, None)[0]
        if known is None and not is_fitted:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if is_fitted and known is not None and not np.array_equal(known, self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}.")
        known = self.classes_ if known is None else known
        with thread_limit(self.n_jobs):
            rows = self._new_rows(X, as_dense_matrix) if is_fitted else as_dense_matrix(X)
            (present, numbers), places = (
                as_one_output(y, len(rows)),
                {label: at for at, label in enumerate(known.tolist())},
            )
            if unknown := [label for label in present.tolist() if label not in places]:
                raise ValueError(f"y has labels that are not in classes: {unknown}.")
            labels = np.array([places[label] for label in present.tolist()])[numbers]
            return self._learn(X, rows, known, labels, as_weights(sample_weight, len(rows)), None)

    def predict(self, X: Any) -> np.ndarray:
        """The class of the nearest prototype; the first in a tie."""
        with thread_limit(self.n_jobs):
            rows = kernel_ready(self._new_rows(X, as_dense_matrix), FLOAT64)
            check_width(rows.shape[1], self.prototypes_.shape[1], type(self).__name__)
            return self.prototype_labels_.take(nearest_centres(rows, kernel_ready(self.prototypes_, FLOAT64)))
