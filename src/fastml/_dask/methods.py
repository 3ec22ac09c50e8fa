"""What each method of an estimator does with a collection."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from fastml._dask.ensembles import fit_ensemble
from fastml._dask.kmeans import fit_kmeans
from fastml._dask.lazy import answer_lazily
from fastml._dask.linear import fit_least_squares, fit_logistic, fit_pca
from fastml._dask.mixture import fit_mixture
from fastml._dask.parts import Part, Parts, add_each
from fastml._inputs.targets import as_targets, declared_classes
from fastml._kernels.bayes.statistics import class_moments
from fastml.metrics import mean_squared_error
from fastml.naive_bayes._base import Chunk


def _count_bayes(part: Part, model: Any, classes: np.ndarray) -> Any:
    return model._count(model._read(part.X), part.X, Chunk(part.labels(classes), len(classes), part.weights))


def fit_bayes(model: Any, parts: Parts, classes: np.ndarray | None = None, goes_on: bool = False) -> None:
    classes, blank = parts.classes()[0] if classes is None else classes, clone(model)
    if goes_on:
        model._check_names(parts.meta)
    model._adopt(
        parts.total(_count_bayes, blank, classes, combine=blank._plus), classes, parts.record, parts.meta, goes_on
    )


# By the name of a class, or of one that it derives from.
FITS: dict[str, Callable[[Any, Parts], None]] = {
    "KMeans": fit_kmeans,
    "GaussianMixture": fit_mixture,
    "_LeastSquares": fit_least_squares,
    "LogisticRegression": fit_logistic,
    "PCA": fit_pca,
    "NaiveBayes": fit_bayes,
    "Averaging": fit_ensemble,
}


def _refusal(model: Any, method: str) -> TypeError:
    if is_classifier(model):
        others = "LogisticRegression, naive Bayes, RandomForestClassifier and BaggingClassifier(estimator)"
    elif is_regressor(model):
        others = "LinearRegression, Ridge, RandomForestRegressor and BaggingRegressor(estimator)"
    else:
        others = "KMeans, GaussianMixture and PCA"
    return TypeError(
        f"{type(model).__name__}.{method} cannot train on the partitions of a Dask collection. The fit of {others} "
        "can. If the data fits in memory, call compute() on it first."
    )


def _hits(part: Part, model: Any) -> tuple[float, float]:
    weight = part.X.shape[0] if part.weights is None else part.weights.sum()
    options = {} if part.weights is None else {"sample_weight": part.weights}
    return model.score(part.X, part.y, **options) * (1 if hasattr(model, "cluster_centers_") else weight), weight


def _errors(part: Part, model: Any) -> tuple[Any, ...]:
    true = as_targets(part.y, n := part.X.shape[0]).reshape(n, -1)
    moments = class_moments(true, np.zeros(n, np.int64), 1, part.weights)[0]
    errors = mean_squared_error(true, model.predict(part.X), sample_weight=part.weights, multioutput="raw_values")
    return errors * moments.weights[0], moments


def _score(model: Any, parts: Parts) -> float:
    if not is_regressor(model):
        total, weight = parts.total(_hits, model, combine=add_each)
        return float(total if hasattr(model, "cluster_centers_") else total / weight)
    errors, moments = parts.total(_errors, model, combine=lambda one, other: (one[0] + other[0], one[1].plus(other[1])))
    spreads = moments.squares[0]
    return float(np.where(spreads > 0, 1 - errors / np.where(spreads > 0, spreads, 1), errors == 0).mean())


def call(model: Any, method: Callable[..., Any], X: Any, args: Any, options: Any) -> Any:
    name = method.__name__
    if "fit" not in name and name != "score":
        return answer_lazily(model, name, X, args, options)
    given = signature(method).bind(model, X, *args, **options).arguments
    kinds = [each.__name__ for each in type(model).__mro__ if each.__module__.startswith("fastml.")]
    fit = next((FITS[kind] for kind in kinds if kind in FITS), None)
    if name != "score" and (fit is None or (name == "partial_fit" and fit is not fit_bayes)):
        raise _refusal(model, name)
    if given.get("fit_params") or given.get("params"):
        raise TypeError("Of the parameters for members, only sample_weight can go with a Dask collection.")
    parts = Parts(
        X, given.get("y") if is_classifier(model) or is_regressor(model) else None, given.get("sample_weight")
    )
    if name == "score":
        model._require_fitted()
        return _score(model, parts)
    if name == "partial_fit":
        known = vars(model).get("classes_")
        fit_bayes(model, parts, declared_classes(known, given.get("classes")), known is not None)
    elif fit is not None:
        fit(model, parts)
    return model if name.endswith("fit") else getattr(model, name.removeprefix("fit_"))(X)
