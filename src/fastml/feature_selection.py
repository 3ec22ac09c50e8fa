"""Score functions for scikit-learn's `SelectKBest` and its relatives."""

import math
from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import as_matrix, require_finite
from fastml._inputs.discrete import as_discrete
from fastml._inputs.parameters import as_random, check_choice, check_count, check_flag
from fastml._inputs.shifted import as_shifted_matrix, as_shifted_target
from fastml._inputs.tables import learn_table
from fastml._inputs.targets import as_one_output, as_one_target
from fastml._kernels.information.continuous import information_between, information_with_labels
from fastml._kernels.information.correlation import correlations, normalised
from fastml._kernels.information.discrete import column_entropies
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_limit

__all__ = ["GeneticSelector", "mutual_info_classif", "mutual_info_regression", "r_regression"]  # noqa: F822
NOISE = 1e-10
FAR_FROM_ZERO = 1000  # standard deviations


def _read(X: Any, discrete_features: Any) -> tuple[Any, np.ndarray]:
    """The table, and the mask of its discrete columns."""
    named = isinstance(discrete_features, str) and check_choice("discrete_features", discrete_features, ("auto",))
    if issparse(X) or (isinstance(discrete_features, bool | np.bool_) and discrete_features):
        table = as_discrete(X)
        is_category = np.zeros(table.shape[1], bool)
    else:
        table, schema = learn_table(X)
        is_category = schema.is_category
    if named:
        return table, is_category | issparse(X)
    chosen, discrete = np.asarray(discrete_features), np.zeros_like(is_category)
    try:
        if chosen.ndim > 1 or (chosen.ndim == 0 and chosen.dtype != bool):
            raise IndexError("it has the wrong shape")
        discrete[chosen if chosen.size else []] = True
    except IndexError as error:
        raise ValueError(f"discrete_features must be 'auto', a bool, a mask or column numbers: {error}") from None
    if issparse(X) and not discrete.all():
        raise ValueError(
            "Sparse matrix `X` can't have continuous features. Make it dense, or all its columns discrete."
        )
    if len(unordered := np.flatnonzero(is_category & ~discrete)):
        raise ValueError(f"Column {unordered[0]} of X holds categories, so discrete_features must include it.")
    return table, discrete


def _jittered(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """At unit variance, with noise to part equal values. A far mean is taken off, or the noise would swamp the rest."""
    values = normalised(values, False)
    if np.abs(values).mean() > FAR_FROM_ZERO * values.std():
        values = normalised(values, True)
    values /= values.std() or 1
    return values + NOISE * max(1, np.abs(values).mean()) * noise


def _draw_noise(X: Any, table: Any, discrete: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A row for each continuous column, which must have no missing value."""
    shape = table.shape[0], int(np.count_nonzero(~discrete))
    if shape[1] and np.isnan(table.min(axis=0)[~discrete]).any():
        require_finite(np.ascontiguousarray(np.where(discrete, 0, table)), "X", X)
    require_memory(8 * math.prod(shape), "The noise for the continuous columns", "Pass the columns in parts.")
    return random.standard_normal(shape).T


def mutual_info_classif(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The mutual information of each column with the classes, in nats.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    y : labels of shape (n_samples,)
    discrete_features : "auto", bool, mask or column numbers, default="auto"
        The columns whose values are counted; the others take a neighbour estimate. "auto" means those that hold
        categories, or all of a sparse matrix.
    n_neighbors : int, default=3
        More lower the variance of the estimate, and raise its bias.
    copy : bool, default=True
        Not used: X is never changed.
    random_state : int or RandomState, default=None
        For the noise that parts equal continuous values. It is drawn as scikit-learn draws it.
    n_jobs : int, default=None
        The most threads to use; None means all.

    Examples
    --------
    >>> mutual_info_classif([["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]], [0, 0, 1, 1]).round(3)
    array([0.693, 0.   ])
    """
    k, random, _ = check_count("n_neighbors", n_neighbors), as_random(random_state), check_flag("copy", copy)
    with thread_limit(n_jobs):
        table, discrete = _read(X, discrete_features)
        classes, labels = as_one_output(y, table.shape[0])
        scores = np.empty(len(discrete))
        if discrete.any():
            counted = table if discrete.all() else np.asfortranarray(table[:, discrete])
            scores[discrete] = column_entropies(counted, labels, len(classes), None)[0] * math.log(2)
        for column, noise in zip(np.flatnonzero(~discrete), _draw_noise(X, table, discrete, random), strict=True):
            values = _jittered(table[:, column], noise)
            scores[column] = information_with_labels(values, values.argsort(), labels, min(k, len(values)))
    return scores


def mutual_info_regression(
    X: Any,
    y: Any,
    *,
    discrete_features: Any = "auto",
    n_neighbors: int = 3,
    copy: bool = True,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The mutual information of each column with a continuous target, in nats.

    The parameters are those of `mutual_info_classif`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> bool(mutual_info_regression(x[:, None], x**2, random_state=0)[0] > 2)
    True
    """
    k, random, _ = check_count("n_neighbors", n_neighbors), as_random(random_state), check_flag("copy", copy)
    with thread_limit(n_jobs):
        table, discrete = _read(X, discrete_features)
        targets = as_shifted_target(y, n := table.shape[0])
        if k >= n and not discrete.all():
            raise ValueError(f"n_neighbors must be below the number of rows, n_samples={n}; got {k}.")
        noises, scores = iter(_draw_noise(X, table, discrete, random)), np.empty(len(discrete))
        targets = _jittered(targets, random.standard_normal(n))
        order, table = targets.argsort(), table.tocsc() if issparse(table) else table
        for column, is_discrete in enumerate(discrete):
            values = table[:, [column]].toarray().ravel() if issparse(table) else table[:, column]
            if is_discrete:
                scores[column] = information_with_labels(
                    targets, order, np.unique(values, return_inverse=True)[1], min(k, n)
                )
            else:
                scores[column] = information_between(_jittered(values, next(noises)), targets, order, k)
    return scores


def r_regression(X: Any, y: Any, *, center: bool = True, force_finite: bool = True) -> np.ndarray:
    """Pearson's correlation of each column with the target.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    center : bool, default=True
        Whether to take off the means.
    force_finite : bool, default=True
        Whether a constant column or target gives 0, not NaN.

    Examples
    --------
    >>> r_regression([[1, 9, 5], [2, 8, 5], [3, 7, 5]], [2, 4, 6]).round(12)
    array([ 1., -1.,  0.])
    """
    centred, finite = check_flag("center", center), check_flag("force_finite", force_finite)
    rows = as_shifted_matrix(X) if centred else as_matrix(X)
    scores = correlations(rows, (as_shifted_target if centred else as_one_target)(y, rows.shape[0]), centred)
    return np.nan_to_num(scores) if finite else scores


def __getattr__(name: str) -> Any:
    if name == "GeneticSelector":  # it loads scikit-learn, which the functions do without
        return import_module("fastml._selector").GeneticSelector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
