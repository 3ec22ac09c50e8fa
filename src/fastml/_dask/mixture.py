"""Expectation-maximisation on the sums of all partitions."""

from functools import partial
from typing import Any

import numpy as np

from fastml._dask.kmeans import SpreadPoints, fit_kmeans, nearest
from fastml._dask.parts import Part, Parts, add_each
from fastml._inputs.arrays import as_dense_matrix, check_width
from fastml._inputs.parameters import as_seed
from fastml._kernels.clusters.mixture import TIED, Mixture, update
from fastml._kernels.clusters.mixture_pass import Gaussians, Passes, Rowwise
from fastml._kernels.kmeans.lloyd import scaled
from fastml.cluster import KMeans


def _weight(part: Part) -> tuple[float, float]:
    return (float(part.X.shape[0]), 1.0) if part.weights is None else (part.weights.sum(), part.weights.max())


def _pass(part: Part, setting: Any, gaussians: Gaussians, centres: np.ndarray | None, seed: int | None) -> Any:
    """Gaussians with no offsets are a start: each row goes to its nearest mean or, with a seed, to all by chance."""
    dtype, is_full, largest = setting

    def read() -> tuple[Passes, np.ndarray]:
        rows, weights = as_dense_matrix(part.matrix(dtype)), part.weights
        rows, weights = (rows, np.empty(0)) if weights is None else (rows[weights > 0], weights[weights > 0] / largest)
        return Passes(rows, len(gaussians.means), is_full, True), weights

    passes, weights = part.derived("passes", read)
    rowwise = Rowwise(weights)
    if not len(gaussians.offsets) and seed is None:
        rowwise = Rowwise(weights, nearest(passes.X, gaussians.means.astype(dtype))[0].astype(np.int64))
    elif not len(gaussians.offsets):
        draws = np.random.default_rng([seed or 0, part.number]).random((len(gaussians.means), len(passes.X)))
        rowwise = Rowwise(weights, shares=draws / draws.sum(axis=0))
    return passes.run(gaussians, rowwise, centres)


class SpreadPasses(Passes):
    def __init__(self, parts: Parts, is_full: bool) -> None:
        self.parts, self.is_full, self.seed = parts, is_full and parts.shape[1] > 1, None
        total, largest = parts.shape[0], 1.0
        if parts.has_weights:
            total, largest = parts.total(_weight, combine=lambda one, other: (one[0] + other[0], max(one[1], other[1])))
        self.weight, self._setting = total / largest, (parts.record.dtype, is_full, largest)

    def run(
        self, gaussians: Gaussians, rowwise: Rowwise, centres: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        return self.parts.total(_pass, self._setting, gaussians, centres, self.seed, combine=add_each)


def _drawn(model: Any, passes: Any, random: np.random.RandomState, reg_covar: float) -> Mixture:
    k, n, way = model.n_components, passes.parts.shape[1], model.init_params
    if way == "kmeans":
        fit_kmeans(clusters := KMeans(k, n_init=1, random_state=random), passes.parts)
        centres = clusters.cluster_centers_
    else:
        points = SpreadPoints(passes.parts)
        centres = points.spread_rows(k, random, False) if way == "k-means++" else points.random_rows(k, random)
        centres = scaled(centres, -points.reading.exponent)
    blank = Gaussians(centres.astype(np.float64), np.empty((k, n if passes.is_full else 1, n)), np.empty(0))
    if way in ("kmeans", "random"):
        passes.seed = as_seed(random) if way == "random" else None
        return update(passes, blank, Rowwise(), model._kind, reg_covar)[1]
    return update(
        Passes(centres, k, passes.is_full, True), blank, Rowwise(labels=np.arange(k)), model._kind, reg_covar
    )[1]


def fit_mixture(model: Any, parts: Parts) -> None:
    if model._goes_on():
        model._check_names(parts.meta)
        check_width(parts.shape[1], model.n_features_in_, "GaussianMixture")
    model._require_rows(parts.shape[0])
    passes = SpreadPasses(parts, model._kind <= TIED)
    model._fit_passes(passes, np.array([passes.weight]), partial(_drawn, model, passes), parts.record, parts.names)
