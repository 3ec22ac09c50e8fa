"""DENCLUE."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from fastml._estimator import Estimator, feature_names
from fastml._inputs.arrays import FLOAT64, as_dense_matrix, kernel_ready
from fastml._inputs.parameters import check_count, check_rate
from fastml._inputs.targets import as_weights
from fastml._kernels.clusters.dbscan import dbscan
from fastml._kernels.clusters.denclue import Landscape, Summits
from fastml._kernels.neighbors.searcher import Searcher
from fastml._kernels.primitives.disjoint import roots_after
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.threads import thread_limit


def _as_doubles(X: Any) -> np.ndarray:
    return kernel_ready(as_dense_matrix(X), FLOAT64)


def _default_bandwidth(X: np.ndarray, weights: np.ndarray) -> float:
    centred = X - X[0]
    unit = np.abs(centred).max() or 1.0
    centred = (centred - np.average(centred, axis=0, weights=weights)) / unit
    spread = unit * np.sqrt(np.average(centred * centred, axis=0, weights=weights).mean())
    distinct, places = np.unique(X, axis=0, return_inverse=True)
    if len(distinct) == 1:
        return 1.0
    gaps = Searcher(Euclidean(False), distinct).nearest(None, 1)[0][places.ravel(), 0]
    return float(max(spread * weights.sum() ** (-1 / (X.shape[1] + 4)), np.average(gaps, weights=weights)) / 2)


def _near_pairs(points: np.ndarray, chosen: np.ndarray, radius: float) -> np.ndarray:
    """Pairs of the chosen rows that connect the same groups as all those within the radius."""
    if not len(rows := np.flatnonzero(chosen)):
        return np.empty((0, 2), np.int64)
    groups = dbscan(Euclidean(False), points[rows], radius, 1.0, None)[0]
    return np.stack([rows, rows[np.unique(groups, return_index=True)[1][groups]]], axis=1)


class DENCLUE(ClusterMixin, Estimator):
    """Clusters of the rows that climb to the same, or to connected, peaks of a Gaussian kernel density.

    Parameters
    ----------
    bandwidth : float, default=None
        The kernel's standard deviation. None means half of Scott's rule on the columns' mean variance or,
        if that is more, as in many columns, half the mean distance to the nearest different row.
    noise_threshold : float, default=0.3
        As a share of the rows' mean density. A row whose peak is lower is noise.
    merge_radius : float, default=1.0
        In bandwidths. Peaks this near are one, and so are those of two rows this near, if both are above the threshold.
    tol : float, default=1e-3
        In bandwidths: a climb ends with a shorter step.
    max_iter : int, default=200
        The most steps of a climb.
    verbose : int, default=0
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    labels_ : ndarray
        -1 for noise. Clusters are numbered by the coordinates of their centres.
    attractors_, densities_ : ndarray
        Where each row's climb ended, and the density at the row: the weighted mean of the kernel, whose peak is 1.
    cluster_centers_ : ndarray
        Each cluster's highest attractor.
    bandwidth_, threshold_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> DENCLUE(1.0).fit([[0], [0.5], [1], [9], [9.5]]).labels_
    array([0, 0, 0, 1, 1])
    """

    bandwidth: float | None
    noise_threshold: float
    merge_radius: float
    tol: float
    max_iter: int
    verbose: int
    n_jobs: int | None
    labels_: np.ndarray
    attractors_: np.ndarray
    bandwidth_: float
    threshold_: float
    _points: np.ndarray
    _weights: np.ndarray
    _is_anchor: np.ndarray  # whether a row has weight and is not noise

    def __init__(
        self,
        bandwidth: float | None = None,
        *,
        noise_threshold: float = 0.3,
        merge_radius: float = 1.0,
        tol: float = 1e-3,
        max_iter: int = 200,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _climb(self, landscape: Landscape, X: np.ndarray) -> Summits:
        tol, max_iter = check_rate("tol", self.tol, may_be_zero=True), check_count("max_iter", self.max_iter)
        return landscape.climb(X, tol, max_iter, "DENCLUE" if self.verbose else None)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Climb from every row, and join the peaks."""
        share, radius = (
            check_rate("noise_threshold", self.noise_threshold, may_be_zero=True),
            check_rate("merge_radius", self.merge_radius),
        )
        with thread_limit(self.n_jobs):
            rows, names = _as_doubles(X), feature_names(X)
            given = as_weights(sample_weight, len(rows))
            has_weight = np.ones(len(rows), bool) if given is None else given > 0
            points, weights = rows[has_weight], np.ones(len(rows)) if given is None else given[has_weight]
            bandwidth = (
                _default_bandwidth(points, weights)
                if self.bandwidth is None
                else check_rate("bandwidth", self.bandwidth)
            )
            if not np.ptp(points, axis=0).max() < 1e12 * bandwidth:
                raise ValueError(
                    f"X spans more than 1e12 bandwidths of {bandwidth:.3g}. Raise bandwidth, or drop the outliers."
                )
            summits = self._climb(Landscape(points, weights, bandwidth), rows)
            threshold = share * float(np.average(summits.first_densities[has_weight], weights=weights))
            is_anchor, is_dense = (
                (each >= threshold) & has_weight for each in (summits.last_densities, summits.first_densities)
            )
            pairs = [
                _near_pairs(*each, radius * bandwidth)
                for each in ((summits.ends, is_anchor), (rows, is_anchor & is_dense))
            ]
            roots, labels = (
                roots_after(np.arange(len(rows), dtype=np.int32), np.concatenate(pairs)),
                np.full(len(rows), -1),
            )
            labels[is_anchor] = np.unique(roots[is_anchor], return_inverse=True)[1]
            highest = np.lexsort((-summits.last_densities, labels))[np.count_nonzero(~is_anchor) :]
            centres = summits.ends[highest[np.diff(labels[highest], prepend=-1) > 0]]
            order = np.lexsort(((centres - points.min(axis=0)) / bandwidth).round(1).T[::-1])
            labels[is_anchor] = order.argsort()[labels[is_anchor]]
            self._set_fitted(
                rows, names, labels_=labels, attractors_=summits.ends, densities_=summits.first_densities,
                cluster_centers_=centres[order], bandwidth_=bandwidth,
                threshold_=threshold, n_iter_=summits.n_steps, _points=points, _weights=weights, _is_anchor=is_anchor,
                _derived={},
            )  # fmt: skip
            if not has_weight.all():
                labels[~has_weight] = self._label(summits.ends[~has_weight], summits.last_densities[~has_weight])
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`labels_`, after `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _label(self, ends: np.ndarray, densities: np.ndarray) -> np.ndarray:
        if not self._is_anchor.any():
            return np.full(len(ends), -1)
        if "searcher" not in self._derived:
            self._derived["searcher"] = Searcher(Euclidean(False), np.asarray(self.attractors_)[self._is_anchor])
        distances, ids = self._derived["searcher"].nearest(ends, 1)
        is_near = (distances[:, 0] <= self.merge_radius * self.bandwidth_) & (densities >= self.threshold_)
        return np.where(is_near, self.labels_[self._is_anchor][ids[:, 0]], -1)

    def predict(self, X: Any) -> np.ndarray:
        """Climb from each row, and take the label of the nearest attractor within `merge_radius`; else -1."""
        with thread_limit(self.n_jobs):
            rows = self._new_rows(X, _as_doubles)
            if "landscape" not in self._derived:
                self._derived["landscape"] = Landscape(
                    np.asarray(self._points), np.asarray(self._weights), self.bandwidth_
                )
            summits = self._climb(self._derived["landscape"], rows)
            return self._label(summits.ends, summits.last_densities)
