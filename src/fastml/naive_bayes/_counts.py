"""Naive Bayes on counts of words, or on their presence. Both give scores that are linear in the row."""

import math
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastml._inputs.arrays import as_matrix, require_finite
from fastml._inputs.parameters import check_finite
from fastml._kernels.bayes.likelihoods import NEVER, log_shares, safe_log
from fastml._kernels.bayes.statistics import class_sums
from fastml._kernels.linear.scores import linear_scores
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import with_values
from fastml._linear import check_results, unchecked_matrix
from fastml.naive_bayes._base import Chunk, Smoothed, starting_scores


class _Counts(Smoothed):
    feature_count_: np.ndarray
    feature_log_prob_: np.ndarray

    def _read(self, X: Any) -> Rows:
        return unchecked_matrix(X)

    def _log_likelihoods(self, counts: np.ndarray, class_count: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _sum(self, rows: Any, X: Any, chunk: Chunk) -> np.ndarray:
        counts, has_negative = class_sums(rows, *chunk)
        if has_negative or not math.isfinite(counts.max()):
            require_finite(rows, "X", X)
            problem = "Negative values in data" if has_negative else "Values that are too large to sum"
            raise ValueError(f"{problem} passed to {type(self).__name__}: X must hold counts or frequencies.")
        return counts

    def _add_sums(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return one + other

    def _fitted_sums(self) -> np.ndarray:
        return self.feature_count_

    def _attributes(self, sums: np.ndarray, class_count: np.ndarray) -> dict[str, Any]:
        return {
            "feature_count_": sums,
            "feature_log_prob_": self._log_likelihoods(sums, class_count),
            "class_log_prior_": self._log_prior(class_count),
        }

    def _scores(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X, self._read)
        if "form" not in self._derived:
            self._derived["form"] = self._linear_form()
        weights, start = self._derived["form"]
        return check_results(linear_scores(rows, weights, start, may_tile=True), rows, X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.poor_score = True
        return tags


class MultinomialNB(_Counts):
    """Naive Bayes on counts, such as those of words. X may be sparse.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to each count.
    force_alpha : bool, default=True
        If False, `alpha` is at least 1e-10.
    fit_prior : bool, default=True
        If False, the classes are equally likely.
    class_prior : array of shape (n_classes,), default=None

    Attributes
    ----------
    feature_count_, feature_log_prob_, class_log_prior_, class_count_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict_proba([[0, 1]]).round(6)
    array([[0.2, 0.8]])
    """

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self._keep(locals())

    def _log_likelihoods(self, counts: np.ndarray, class_count: np.ndarray) -> np.ndarray:
        smoothed = counts + self._alpha(counts.shape[1])
        return log_shares(smoothed, smoothed.sum(axis=1, keepdims=True))

    def _linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(self.feature_log_prob_, NEVER, order="C"), starting_scores(self.class_log_prior_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class BernoulliNB(_Counts):
    """Naive Bayes on yes-or-no columns, in which an absence counts too. X may be sparse.

    Parameters
    ----------
    binarize : float or None, default=0.0
        A value above this is a yes. None means that X holds 0 and 1 already.
    alpha, force_alpha, fit_prior, class_prior
        As for `MultinomialNB`, whose attributes it also has.

    Examples
    --------
    >>> BernoulliNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict_proba([[0, 1]]).round(6)
    array([[0.2, 0.8]])
    """

    binarize: float | None

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, binarize: float | None = 0.0, fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _read(self, X: Any) -> Rows:
        if self.binarize is None:
            return as_matrix(X)
        rows, threshold = as_matrix(X), check_finite("binarize", self.binarize)
        if type(rows) is np.ndarray:
            return (rows > threshold).view(np.int8)
        if threshold < 0:
            raise ValueError(f"binarize={threshold} is below 0, so a sparse X would become dense. Pass X.toarray().")
        return with_values(rows, (rows.data > threshold).view(np.int8))

    def _log_likelihoods(self, counts: np.ndarray, class_count: np.ndarray) -> np.ndarray:
        if (counts.max(axis=1) > class_count * (1 + 1e-9)).any():
            raise ValueError("With binarize=None, X must hold only 0 and 1.")
        alpha = self._alpha(counts.shape[1])
        present, totals = np.minimum(counts, class_count[:, None]) + alpha, class_count[:, None] + 2 * alpha
        return safe_log(np.where(totals > 0, present / np.where(totals > 0, totals, 1), 0.5))

    def _linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        present, absent = self.feature_log_prob_, safe_log(-np.expm1(self.feature_log_prob_))
        start = starting_scores(self.class_log_prior_)
        if math.isfinite(present.min() + absent.min()):
            return present - absent, start + absent.sum(axis=1)
        # With no smoothing, what cannot happen gets a second set of outputs, which counts it.
        (present, never), (absent, always) = (
            (np.nan_to_num(each, neginf=0), np.isinf(each)) for each in (present, absent)
        )
        return np.vstack([present - absent, 1.0 * never - always]), np.append(
            start + absent.sum(axis=1), always.sum(axis=1)
        )

    def _scores(self, X: Any) -> np.ndarray:
        scores, n = super()._scores(X), len(self.classes_)
        return scores if scores.shape[1] == n else scores[:, :n] + NEVER * scores[:, n:]
