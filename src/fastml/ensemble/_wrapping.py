"""Ensembles of any estimator: which take the tree engine, and how the others are given their data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, _safe_indexing, get_tags

from fastml._inputs.arrays import check_shape, check_width
from fastml._inputs.examples import Examples, read_targets
from fastml._inputs.frames import is_frame, refuse_lazy_frame
from fastml.ensemble._base import OpenEnsemble
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

_TREES = {True: (DecisionTreeClassifier, ExtraTreeClassifier), False: (DecisionTreeRegressor, ExtraTreeRegressor)}


def as_given(X: Any) -> Any:
    """X in a form that has a shape and can be indexed, with its values as they are."""
    refuse_lazy_frame(X, "X")
    X = X.tocsr() if issparse(X) else X if is_frame(X) else np.asarray(X)
    check_shape(X.shape[:2], "X")
    return X


def take_rows(X: Any, rows: np.ndarray) -> Any:
    return _safe_indexing(X, rows)


def take_columns(X: Any, columns: np.ndarray) -> Any:
    """A frame that would repeat a column becomes an array."""
    if np.array_equal(columns, np.arange(X.shape[1])):
        return X
    return _safe_indexing(np.asarray(X) if is_frame(X) and len(set(columns)) < len(columns) else X, columns, axis=1)


def seeded(estimator: Any, draw: Callable[[], int]) -> Any:
    """A clone with a new seed for each `random_state` in it."""
    names = [name for name in sorted(estimator.get_params()) if name.rpartition("__")[2] == "random_state"]
    return clone(estimator).set_params(**{name: draw() for name in names})


class Wrapper(MetaEstimatorMixin, OpenEnsemble):
    estimator: Any

    def _default(self) -> Any:
        raise NotImplementedError

    def _template(self) -> Any:
        if self.estimator is None:
            return self._default()
        if isinstance(self.estimator, type) or not all(hasattr(self.estimator, name) for name in ("fit", "predict")):
            raise TypeError(f"estimator must be None or an estimator with fit and predict, got {self.estimator!r}.")
        return clone(self.estimator)

    def _is_tree(self, template: Any) -> bool:
        return type(template) in _TREES[self._classifies]

    def _given_examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        """With no schema."""
        X = self._new_given(X) if self._goes_on() else as_given(X)
        examples = Examples(X, None, *read_targets(y, sample_weight, X.shape[0], self._classifies))  # type: ignore[arg-type]
        self._check_targets(examples)
        return examples

    def _new_given(self, X: Any) -> Any:
        self._check_names(X)
        check_width((X := as_given(X)).shape[1], self.n_features_in_, type(self).__name__)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            own = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = own.sparse, own.allow_nan
        return tags
