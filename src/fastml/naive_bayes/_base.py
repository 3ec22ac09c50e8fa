"""What all naive Bayes models share: a fit is one more chunk, and a posterior is a prior times likelihoods."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._estimator import Classifier, Estimator, feature_names, warn_of_column
from fastml._inputs.arrays import as_numbers, check_width, kernel_ready
from fastml._inputs.parameters import check_flag
from fastml._inputs.targets import among_classes, as_labels, as_weights, declared_classes, require_one_output
from fastml._kernels.bayes.likelihoods import NEVER, safe_log
from fastml._kernels.information.contingency import class_totals
from fastml._kernels.linear.scores import best_columns, log_probabilities, probabilities


class Chunk(NamedTuple):
    labels: np.ndarray
    n_classes: int
    weights: np.ndarray | None


class Tally(NamedTuple):
    """The statistics of some rows."""

    class_count: np.ndarray
    sums: Any  # each model's own


def as_priors(priors: Any, name: str, n_classes: int) -> np.ndarray:
    values = as_numbers(priors, name).astype(np.float64)
    if values.shape != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} has shape {values.shape}, for {n_classes}."
        )
    if not (values.min() >= 0 and 0 < values.max() < np.inf):
        raise ValueError(f"Priors must be non-negative, finite and not all zero; {name} is {values.tolist()}.")
    return values


def class_prior(priors: Any, class_count: np.ndarray) -> np.ndarray:
    """For the parameter `priors`."""
    if priors is None:
        return class_count / class_count.sum()
    if abs((values := as_priors(priors, "priors", len(class_count))).sum() - 1) > 1e-5:
        raise ValueError(f"The sum of the priors should be 1, but is {values.sum()}.")
    return values


class NaiveBayes(Classifier, Estimator):
    classes_: np.ndarray
    class_count_: np.ndarray

    def _read(self, X: Any) -> Any:
        """X as `_sum` takes it, with a `shape`."""
        raise NotImplementedError

    def _sum(self, rows: Any, X: Any, chunk: Chunk) -> Any:
        raise NotImplementedError

    def _add_sums(self, one: Any, other: Any) -> Any:
        raise NotImplementedError

    def _fitted_sums(self) -> Any:
        raise NotImplementedError

    def _attributes(self, sums: Any, class_count: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def _scores(self, X: Any) -> np.ndarray:
        """The joint log-likelihoods, in which a multiple of NEVER stands for minus infinity."""
        raise NotImplementedError

    def _count(self, rows: Any, X: Any, chunk: Chunk) -> Tally:
        return Tally(1.0 * class_totals(*chunk), self._sum(rows, X, chunk))

    def _plus(self, one: Tally, other: Tally) -> Tally:
        return Tally(one.class_count + other.class_count, self._add_sums(one.sums, other.sums))

    def _adopt(self, tally: Tally, classes: np.ndarray, rows: Any, X: Any, goes_on: bool) -> Self:
        names = vars(self).get("feature_names_in_") if goes_on else feature_names(X)
        if goes_on:
            check_width(rows.shape[1], self.n_features_in_, type(self).__name__)
            tally = self._plus(Tally(self.class_count_, self._fitted_sums()), tally)
        learnt = self._attributes(tally.sums, tally.class_count)
        self._set_fitted(rows, names, classes_=classes, class_count_=tally.class_count, _derived={}, **learnt)
        return self

    def _add(self, X: Any, y: Any, classes: np.ndarray | None, sample_weight: Any, goes_on: bool) -> Self:
        if goes_on:
            self._check_names(X)
        rows = self._read(X)
        (found, *others), numbers, ndim = as_labels(y, rows.shape[0])
        require_one_output(1 + len(others))
        if ndim == 2:
            warn_of_column()
        labels = kernel_ready(numbers[0], np.int64) if classes is None else among_classes(classes, found, numbers[0])
        classes = found if classes is None else classes
        chunk = Chunk(labels, len(classes), as_weights(sample_weight, len(labels)))
        return self._adopt(self._count(rows, X, chunk), classes, rows, X, goes_on)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone."""
        return self._add(X, y, None, sample_weight, False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from these rows too, with the result of one `fit` on all. The first call needs all the `classes`."""
        known = vars(self).get("classes_")
        return self._add(X, y, declared_classes(known, classes), sample_weight, known is not None)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of each class's prior times the row's likelihood under it."""
        scores = self._scores(X)
        scores[scores < 1e-30 * NEVER] = -np.inf
        return scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of `predict_proba`, which stay finite where that underflows."""
        scores = self._scores(X)
        scores = log_probabilities(scores) if scores.shape[1] > 1 else 0 * scores
        scores[scores < 1e-30 * NEVER] = -np.inf
        return scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's posterior probability, in the order of `classes_`."""
        scores = self._scores(X)
        return probabilities(scores) if scores.shape[1] > 1 else np.ones_like(scores)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class; the first in a tie."""
        scores = self._scores(X)
        return self.classes_.take(best_columns(scores), mode="clip")


def starting_scores(log_prior: np.ndarray) -> np.ndarray:
    """A class with no prior loses even to one under which the row cannot be."""
    return np.maximum(log_prior, 1e105 * NEVER)


class Smoothed(NaiveBayes):
    """The models of counts, with their shared parameters."""

    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any
    class_log_prior_: np.ndarray

    def _alpha(self, n_features: int) -> Any:
        """A number, or one for each column."""
        alpha = self.alpha if type(self.alpha) is float else as_numbers(self.alpha, "alpha").astype(np.float64)
        if getattr(alpha, "shape", ()) not in ((), (n_features,)):
            raise ValueError(
                f"alpha must be a number, or one for each of {n_features} columns; got shape {np.shape(alpha)}."
            )
        low, high = (alpha, alpha) if type(alpha) is float else (np.min(alpha), np.max(alpha))
        if not 0 <= low <= high < np.inf:
            raise ValueError(f"alpha must be finite and at least 0, got {self.alpha!r}.")
        if low < 1e-10 and not check_flag("force_alpha", self.force_alpha):
            warnings.warn("alpha too small: it is raised to 1e-10. Use force_alpha=True to keep it.", stacklevel=7)
            return np.maximum(alpha, 1e-10)
        return alpha

    def _log_prior(self, class_count: np.ndarray) -> np.ndarray:
        if self.class_prior is not None:
            return safe_log(as_priors(self.class_prior, "class_prior", len(class_count)))
        shares = class_count if check_flag("fit_prior", self.fit_prior) else np.ones(len(class_count))
        return safe_log(shares / shares.sum())
