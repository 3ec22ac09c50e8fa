"""What all estimators share: the record of their input's columns, and the stored form."""

import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from inspect import getattr_static, isfunction
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from fastml._inputs.arrays import as_matrix, check_width
from fastml._inputs.frames import column_labels, is_dask
from fastml._inputs.targets import as_scored_labels
from fastml._kernels.pairwise.matrices import Rows

FORMAT = 1  # of stored models. A change to any estimator's stored state raises it, and adds a migration here.
_FORMAT_KEY = "_fastml_format"
ROW_METHODS = (
    *("fit", "partial_fit", "fit_predict", "fit_transform", "score", "score_samples", "kneighbors", "apply"),
    *("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba", "decision_function"),
    *("transform", "inverse_transform"),
)
_ABSENT = object()


def _taking_dask(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def dispatch(self: Any, X: Any = _ABSENT, *args: Any, **options: Any) -> Any:
        if X is _ABSENT:
            return method(self, **options)
        if type(X) is not np.ndarray and is_dask(X):
            return import_module("fastml._dask.methods").call(self, method, X, args, options)
        return method(self, X, *args, **options)

    vars(dispatch)["takes_dask"] = True
    return dispatch


def publish(package: str, *classes: type) -> None:
    """Make classes pickle under their public path, so that private modules can move; and take Dask's collections."""
    for cls in classes:
        cls.__module__ = package
        for name in ROW_METHODS:
            found = getattr_static(cls, name, None)
            if isfunction(found) and not hasattr(found, "takes_dask"):
                setattr(cls, name, _taking_dask(found))
            elif hasattr(found, "fn") and not hasattr(found.fn, "takes_dask"):  # from `available_if`
                setattr(cls, name, available_if(found.check)(_taking_dask(found.fn)))


def feature_names(X: Any) -> np.ndarray | None:
    """A frame's column names if all are strings, as scikit-learn has it."""
    labels = column_labels(X) or []
    named = [isinstance(label, str) for label in labels]
    if any(named) and not all(named):
        raise TypeError("The column names of X mix strings with other types. Use X.columns = X.columns.astype(str).")
    return np.array(labels, object) if any(named) else None


def warn_of_column() -> None:
    message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
    warnings.warn(message, DataConversionWarning, stacklevel=4)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The weighted share of the rows that are predicted right."""
        return super().score(X, as_scored_labels(y), sample_weight)


class Estimator(BaseEstimator):
    """A `fit` computes first and then sets all its attributes at once, with `_set_fitted`."""

    _derived: dict[str, Any]  # what prediction builds from those and keeps; never stored

    def _keep(self, arguments: dict[str, Any]) -> None:
        """For `__init__` to call with its `locals()`."""
        self.__dict__.update((name, value) for name, value in arguments.items() if value is not self)

    def _set_fitted(self, X: Any, names: np.ndarray | None, **attributes: Any) -> None:
        for optional in ("feature_names_in_", "labels_"):
            self.__dict__.pop(optional, None)
        self.__dict__.update(attributes, n_features_in_=X.shape[1])
        if names is not None:
            self.feature_names_in_ = names

    def _require_fitted(self) -> None:
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _check_names(self, X: Any) -> None:
        """That the model is fitted, and X has the column names seen then."""
        self._require_fitted()
        names = vars(self).get("feature_names_in_")
        if column_labels(X) != (None if names is None else names.tolist()):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)  # words the error or warning

    def _new_rows(self, X: Any, convert: Callable[[Any], Rows] = as_matrix) -> Rows:
        """X as a matrix with the columns seen in `fit`."""
        self._check_names(X)
        rows = convert(X)
        check_width(rows.shape[1], self.n_features_in_, type(self).__name__)
        return rows

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _FORMAT_KEY: FORMAT} | ({"_derived": {}} if "_derived" in vars(self) else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (stored := state.pop(_FORMAT_KEY)) > FORMAT:
            raise ValueError(f"This model is stored in format {stored}; this fastml reads up to {FORMAT}. Upgrade it.")
        self.__dict__.update(state)
