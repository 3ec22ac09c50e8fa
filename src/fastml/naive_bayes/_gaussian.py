"""Naive Bayes with a normal distribution for each class and column."""

import math
from typing import Any

import numpy as np

from fastml._inputs.arrays import as_dense_matrix, require_finite
from fastml._inputs.parameters import check_rate
from fastml._kernels.bayes.likelihoods import gaussian_scores, gaussian_terms, safe_log
from fastml._kernels.bayes.statistics import ClassMoments, class_moments
from fastml.naive_bayes._base import Chunk, NaiveBayes, class_prior, starting_scores


def gaussian_attributes(moments: ClassMoments, var_smoothing: Any) -> dict[str, Any]:
    """A class with no value in a column takes the column's own mean and variance."""
    with np.errstate(over="ignore", invalid="ignore"):
        (means, variances), is_seen = moments.pooled(), moments.weights > 0
    if not math.isfinite(variances.max(initial=0)):
        raise ValueError("The values of X are too large to sum their squares. Change their units.")
    epsilon = check_rate("var_smoothing", var_smoothing, True) * variances
    return {
        "theta_": np.where(is_seen, moments.means, means),
        "var_": np.where(is_seen, moments.squares / np.where(is_seen, moments.weights, 1), variances) + epsilon,
        "epsilon_": epsilon,
        "_moments": np.array(moments),
        "_variances": variances,
    }


class GaussianNB(NaiveBayes):
    """Naive Bayes on numbers. The units of a column do not matter, and one that is constant is ignored.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        None takes the classes' shares of the weight.
    var_smoothing : float, default=1e-9
        The share of each column's variance that is added to those of the classes in it.

    Attributes
    ----------
    epsilon_ : ndarray of shape (n_features,)
        What was added.
    theta_, var_, class_prior_, class_count_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> GaussianNB().fit([[4], [4], [4], [4]], [0, 1, 1, 1]).predict_proba([[4]]).round(6)
    array([[0.25, 0.75]])
    """

    priors: Any
    var_smoothing: float
    theta_: np.ndarray
    var_: np.ndarray
    class_prior_: np.ndarray
    _moments: np.ndarray
    _variances: np.ndarray

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self._keep(locals())

    def _read(self, X: Any) -> Any:
        return as_dense_matrix(X, finite=False)

    def _sum(self, rows: Any, X: Any, chunk: Chunk) -> ClassMoments:
        moments, has_missing = class_moments(rows, *chunk)
        if has_missing or not math.isfinite(moments.squares.max()):
            require_finite(rows, "X", X)
        return moments

    def _add_sums(self, one: ClassMoments, other: ClassMoments) -> ClassMoments:
        return one.plus(other)

    def _fitted_sums(self) -> ClassMoments:
        return ClassMoments(*self._moments)

    def _attributes(self, sums: ClassMoments, class_count: np.ndarray) -> dict[str, Any]:
        return gaussian_attributes(sums, self.var_smoothing) | {"class_prior_": class_prior(self.priors, class_count)}

    def _scores(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X, as_dense_matrix)
        if "terms" not in self._derived:
            start = starting_scores(safe_log(self.class_prior_))
            self._derived["terms"] = gaussian_terms(self.theta_, self.var_, self._variances), start
        return gaussian_scores(rows, *self._derived["terms"])
