"""Naive Bayes on a raw table."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Tags

from fastml._estimator import feature_names
from fastml._inputs.arrays import kernel_ready
from fastml._inputs.constraints import declared_categories
from fastml._inputs.encodings import Encoding
from fastml._inputs.parameters import check_rate
from fastml._inputs.tables import Schema, learn_table, with_categories
from fastml._inputs.targets import positions_among
from fastml._kernels.bayes.likelihoods import (
    add_category_scores,
    category_terms,
    gaussian_scores,
    gaussian_terms,
    safe_log,
)
from fastml._kernels.bayes.statistics import ClassMoments, class_moments
from fastml._kernels.information.contingency import count_codes
from fastml.naive_bayes._base import Chunk, NaiveBayes, class_prior, starting_scores
from fastml.naive_bayes._categorical import category_log_probabilities
from fastml.naive_bayes._gaussian import gaussian_attributes


class _Table:
    def __init__(self, numbers: np.ndarray, schema: Schema) -> None:
        self.numbers, self.schema, self.shape = numbers, schema, numbers.shape


class _Sums(NamedTuple):
    schema: Schema
    moments: ClassMoments  # of all columns, with no weight in the categorical ones
    counts: dict[int, np.ndarray]  # by column


def _columns(numbers: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return kernel_ready(numbers if len(chosen) == numbers.shape[1] else numbers[:, chosen], numbers.dtype)


class MixedNB(NaiveBayes):
    """Naive Bayes on a table of numbers, dates, text and missing values, with no encoding first.

    Text, categorical and boolean columns are treated as in `CategoricalNB`, and the others as in `GaussianNB`.
    A missing value, or a category that was not seen, is skipped.

    Parameters
    ----------
    alpha : float, default=1.0
        Added to the count of each category.
    var_smoothing : float, default=1e-9
    priors : array of shape (n_classes,), default=None
    categorical_features : list of names or positions, or a mask, default=None
        Columns of numbers that are categories too.

    Attributes
    ----------
    is_categorical_ : ndarray of shape (n_features,)
    theta_, var_, epsilon_
        As in `GaussianNB`, for the other columns.
    categories_, category_count_, feature_log_prob_ : list of ndarray
        For each categorical column: its sorted values, and each class's counts and log-probabilities of them.
    class_prior_, class_count_, classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = [["sun", 30.5], ["sun", 28.0], ["rain", 12.0], ["rain", 15.5], [None, 14.0]]
    >>> MixedNB().fit(X, ["swim", "swim", "read", "read", "read"]).predict([["snow", 9.0], ["sun", None]]).tolist()
    ['read', 'swim']
    """

    alpha: float
    var_smoothing: float
    priors: Any
    categorical_features: Any
    is_categorical_: np.ndarray
    theta_: np.ndarray
    var_: np.ndarray
    categories_: list[np.ndarray]
    category_count_: list[np.ndarray]
    feature_log_prob_: list[np.ndarray]
    class_prior_: np.ndarray
    _moments: np.ndarray
    _variances: np.ndarray
    _encodings: dict[str, list[Any]]

    def __init__(
        self, *, alpha: float = 1.0, var_smoothing: float = 1e-9, priors: Any = None, categorical_features: Any = None
    ) -> None:
        self._keep(locals())

    def _schema(self) -> Schema:
        if "schema" not in self._derived:
            self._derived["schema"] = Schema.from_state(self._encodings)
        return self._derived["schema"]

    def _read(self, X: Any) -> _Table:
        numbers, schema = learn_table(X)
        listed = declared_categories(self.categorical_features, feature_names(X), numbers.shape[1])
        listed += [column for column, encoding in enumerate(schema.encodings) if encoding.kind == "boolean"]
        return _Table(*with_categories(numbers, schema, listed))

    def _sum(self, rows: _Table, X: Any, chunk: Chunk) -> _Sums:
        encodings, columns = list(rows.schema.encodings), np.flatnonzero(rows.schema.is_category).tolist()
        moments, counts = np.zeros((3, chunk.n_classes, len(encodings))), {}
        if len(numeric := np.flatnonzero(~rows.schema.is_category)):
            moments[:, :, numeric] = class_moments(_columns(rows.numbers, numeric), *chunk)[0]
        levels: list[Any] = [encodings[column].categories for column in columns]
        tables = count_codes(rows.numbers.T[columns].T, list(map(len, levels)), *chunk) if columns else []
        for column, values, table in zip(columns, levels, tables, strict=True):
            if (is_seen := table[:, :-2].any(axis=0)).any():  # not those of rows with no weight
                counts[column] = table[:, :-2][:, is_seen].astype(np.float64)
                encodings[column] = Encoding("category", values[is_seen], zone=encodings[column].zone)
            else:
                encodings[column] = Encoding("empty")
        return _Sums(Schema(encodings), ClassMoments(*moments), counts)

    def _add_sums(self, one: _Sums, other: _Sums) -> _Sums:
        schema, n_classes = one.schema.united(other.schema), len(one.moments.weights)
        shifts = [
            own.origin - shared.origin for own, shared in zip(other.schema.encodings, schema.encodings, strict=True)
        ]
        moments = one.moments.plus(other.moments._replace(means=other.moments.means + np.array(shifts, np.float64)))
        levels: Any = schema.categories
        counts = {column: np.zeros((n_classes, len(levels[column]))) for column in sorted(one.counts | other.counts)}
        for side in (one, other):
            for column, table in side.counts.items():
                counts[column][:, positions_among(levels[column], side.schema.categories[column])] += table
        return _Sums(schema, moments, counts)

    def _fitted_sums(self) -> _Sums:
        moments = np.zeros((3, len(self.classes_), self.n_features_in_))
        moments[:, :, ~self.is_categorical_] = self._moments
        counts = dict(zip(np.flatnonzero(self.is_categorical_).tolist(), self.category_count_, strict=True))
        return _Sums(self._schema(), ClassMoments(*moments), counts)

    def _attributes(self, sums: _Sums, class_count: np.ndarray) -> dict[str, Any]:
        (schema, moments, counts), alpha = sums, check_rate("alpha", self.alpha, True)
        numeric = ClassMoments(*(each[:, ~schema.is_category] for each in moments))
        return gaussian_attributes(numeric, self.var_smoothing) | {
            "is_categorical_": schema.is_category,
            "categories_": [schema.categories[column] for column in counts],
            "category_count_": list(counts.values()),
            "feature_log_prob_": [category_log_probabilities(each, alpha) for each in counts.values()],
            "class_prior_": class_prior(self.priors, class_count),
            "_encodings": schema.to_state(),
        }

    def _scores(self, X: Any) -> np.ndarray:
        self._check_names(X)
        numbers = self._schema().read(X, "MixedNB")
        if "terms" not in self._derived:
            self._derived["terms"] = (
                np.flatnonzero(~self.is_categorical_),
                gaussian_terms(self.theta_, self.var_, self._variances),
                starting_scores(safe_log(self.class_prior_)),
                np.flatnonzero(self.is_categorical_),
                category_terms(self.feature_log_prob_, len(self.classes_)),
            )
        numeric, normals, start, categorical, tables = self._derived["terms"]
        scores = gaussian_scores(_columns(numbers, numeric), normals, start)
        add_category_scores(_columns(numbers, categorical), tables, scores)
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
