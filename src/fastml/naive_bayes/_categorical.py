"""Naive Bayes on categories that are numbered from 0."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from fastml._inputs.arrays import as_dense_matrix, as_numbers, check_shape, column_name, kernel_ready, require_finite
from fastml._kernels.bayes.likelihoods import add_category_scores, category_terms, log_shares
from fastml._kernels.information.contingency import count_codes
from fastml._kernels.primitives.extent import integer_range
from fastml.naive_bayes._base import Chunk, Smoothed, starting_scores

SHARED_RANGE = 64  # up to here, all columns are counted in one range, which is quicker to find
MOST_CATEGORIES = 2**24


def _as_codes(X: Any) -> np.ndarray:
    values = as_numbers(X, "X")
    if values.dtype.kind not in "bi":
        return as_dense_matrix(values, finite=False)
    check_shape(values.shape, "X")
    return kernel_ready(values, np.int8 if values.itemsize == 1 else np.int64)


def _truncated(rows: np.ndarray, X: Any) -> np.ndarray:
    """For values that are not all codes. As in scikit-learn, fractions are cut off; anything else is an error."""
    if rows.dtype.kind == "f":
        require_finite(rows, "X", X)
    row, column = np.argwhere(rows < 0 if rows.min() < 0 else rows % 1 != 0)[0].tolist()
    place = f"X has {rows[row, column]} at row {row}, column {column_name(X, column)}"
    if rows.min() < 0:
        raise ValueError(f"Negative values in data passed to CategoricalNB: {place}. Number from 0, or use MixedNB.")
    warnings.warn(f"CategoricalNB cuts off fractions: {place}. Use MixedNB.", DataConversionWarning, stacklevel=4)
    return np.floor(rows)


def category_log_probabilities(counts: np.ndarray, alpha: float) -> np.ndarray:
    return log_shares(smoothed := counts + alpha, smoothed.sum(axis=1, keepdims=True))


class CategoricalNB(Smoothed):
    """Naive Bayes on columns of the codes 0, 1, 2 and so on. A code past those of the fit is ignored.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As for `MultinomialNB`.
    min_categories : int or array of shape (n_features,), default=None

    Attributes
    ----------
    category_count_, feature_log_prob_, n_categories_, class_log_prior_, class_count_, classes_, n_features_in_,
    feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> CategoricalNB().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]).predict_proba([[0, 2]]).round(6)
    array([[0.75, 0.25]])
    """

    min_categories: Any
    category_count_: list[np.ndarray]
    feature_log_prob_: list[np.ndarray]
    n_categories_: np.ndarray

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:  # fmt: skip
        self._keep(locals())

    def _read(self, X: Any) -> Any:
        return _as_codes(X)

    def _least_sizes(self, n_features: int) -> np.ndarray:
        least = np.asarray(1 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or least.shape not in ((), (n_features,)) or least.min() < 1:
            raise ValueError(
                f"min_categories must be a positive integer, or one for each column; got {self.min_categories!r}."
            )
        return np.maximum(least.astype(np.int64), np.ones(n_features, np.int64))

    def _sum(self, rows: Any, X: Any, chunk: Chunk) -> list[np.ndarray]:
        least = self._least_sizes(rows.shape[1])
        low, high = (rows.min(), require_finite(rows, "X", X)) if rows.dtype.kind == "f" else integer_range(rows)
        if low < 0:
            rows = _truncated(rows, X)
        if max(high, least.max()) >= MOST_CATEGORIES:
            raise ValueError(f"X has codes up to {high}, past {MOST_CATEGORIES:,}. Number them from 0, or use MixedNB.")
        sizes = np.maximum(least, int(high) + 1 if high < SHARED_RANGE else rows.max(axis=0).astype(np.int64) + 1)
        counts = []
        for column, table in enumerate(count_codes(rows, sizes.tolist(), *chunk)):
            if (last := np.flatnonzero(table.any(axis=0))[-1]) >= sizes[column]:
                return self._sum(_truncated(rows, X), X, chunk)
            counts.append(table[:, : max(last + 1, least[column])].astype(np.float64))
        return counts

    def _add_sums(self, one: list[np.ndarray], other: list[np.ndarray]) -> list[np.ndarray]:
        sums = []
        for narrow, wide in (sorted(pair, key=np.size) for pair in zip(one, other, strict=True)):
            sums.append(np.array(wide))
            sums[-1][:, : narrow.shape[1]] += narrow
        return sums

    def _fitted_sums(self) -> list[np.ndarray]:
        return self.category_count_

    def _attributes(self, sums: list[np.ndarray], class_count: np.ndarray) -> dict[str, Any]:
        alphas = np.broadcast_to(self._alpha(len(sums)), len(sums)).tolist()
        return {
            "category_count_": sums,
            "feature_log_prob_": list(map(category_log_probabilities, sums, alphas)),
            "n_categories_": np.array([each.shape[1] for each in sums]),
            "class_log_prior_": self._log_prior(class_count),
        }

    def _scores(self, X: Any) -> np.ndarray:
        rows = self._new_rows(X, _as_codes)
        if "terms" not in self._derived:
            self._derived["terms"] = category_terms(self.feature_log_prob_, len(self.classes_))
            self._derived["start"] = starting_scores(self.class_log_prior_)[None]
        scores = self._derived["start"].repeat(len(rows), axis=0)
        if not add_category_scores(rows, self._derived["terms"], scores):
            _truncated(rows, X)  # as the scores have them
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags
