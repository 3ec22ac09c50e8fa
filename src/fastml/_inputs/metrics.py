"""Metrics, from the names and keywords that scikit-learn and SciPy use."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastml._inputs.arrays import as_matrix, stored_values
from fastml._inputs.parameters import check_choice, check_size
from fastml._kernels.pairwise.matrices import AnyMetric, Rows
from fastml._kernels.primitives.metrics import Chebyshev, Cosine, Euclidean, Hamming, Haversine, Manhattan, Minkowski

ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan", "infinity": "chebyshev", "p": "minkowski"}
SPARSE_NAMES = ("euclidean", "sqeuclidean", "manhattan", "cosine")
NAMES = (*SPARSE_NAMES, "correlation", "chebyshev", "minkowski", "hamming", "haversine", "precomputed", *ALIASES)
WITHOUT_OPTIONS: dict[str, Any] = {
    "manhattan": Manhattan,
    "chebyshev": Chebyshev,
    "hamming": Hamming,
    "haversine": Haversine,
}
NAMED_ORDERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def check_order(p: Any) -> float:
    if check_size("p", p) == 0:
        raise ValueError("p must be above 0, got 0.")
    return float(p)


def as_metric(metric: Any, options: dict[str, Any], X: Rows) -> AnyMetric | None:
    """The metric for rows like those of X; None for "precomputed"."""
    if callable(metric):
        return partial(metric, **options)
    name, options, n_features = check_choice("metric", metric, NAMES), dict(options), X.shape[1]
    name = ALIASES.get(name, name)
    if name == "minkowski":
        p = check_order(options.pop("p", 2))
        name = NAMED_ORDERS.get(p, name)
    elif name == "euclidean" and options.pop("squared", False):
        name = "sqeuclidean"
    if unknown := [key for key, value in options.items() if (key, value is None) != ("w", True)]:
        raise TypeError(f"fastml does not implement the option {unknown[0]!r} for metric={metric!r}.")
    if name == "precomputed":
        return None
    if type(X) is not np.ndarray and name not in SPARSE_NAMES:
        raise ValueError(f"metric={metric!r} does not take sparse input. Use toarray(), or one of {SPARSE_NAMES}.")
    match name:
        case "euclidean" | "sqeuclidean":
            return Euclidean(squared=name == "sqeuclidean")
        case "cosine" | "correlation":
            return Cosine(centred=name == "correlation", rounding=2.0 ** (-23 if X.dtype.itemsize == 4 else -46))
        case "minkowski":
            return Minkowski(p, stretch=n_features ** max(0, 0.5 - 1 / p) * (1 + 1e-12))
        case "haversine" if n_features != 2:
            raise ValueError(
                f"The haversine metric needs 2 columns (latitude, longitude, in radians), got {n_features}."
            )
    return WITHOUT_OPTIONS[name](n_features)


def check_distances(X: Rows, n_points: int) -> None:
    """Check that X holds precomputed distances to so many points."""
    if X.shape[1] != n_points:
        raise ValueError(
            f"With metric='precomputed', X needs a column for each of the {n_points} points (so it is square "
            f"for the points themselves); its shape is {X.shape}."
        )
    if stored_values(X).min(initial=0) < 0:
        raise ValueError("Negative values in data passed as X: precomputed distances cannot be negative.")


def as_precomputed(X: Any, Y: Any) -> Rows:
    """X as the distances to the rows of Y, or among its own."""
    distances = as_matrix(X)
    check_distances(distances, (distances if Y is None else as_matrix(Y, "Y", finite=False)).shape[0])
    return distances
