"""Gaussian mixtures."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from fastml._estimator import Estimator, feature_names, publish
from fastml._inputs.arrays import FLOAT64, as_dense_matrix, as_numbers, check_width
from fastml._inputs.frames import is_dask
from fastml._inputs.parameters import as_random, check_choice, check_count, check_flag, check_rate, check_size
from fastml._inputs.targets import as_weights
from fastml._kernels.clusters.mixture import (
    COVARIANCE_TYPES,
    DIAGONAL,
    FULL,
    SPHERICAL,
    TIED,
    Mixture,
    as_gaussians,
    iterate,
    update,
)  # fmt: skip
from fastml._kernels.clusters.mixture_pass import Gaussians, Passes, Rowwise
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import steps
from fastml._runtime.threads import thread_limit
from fastml.cluster import KMeans, kmeans_plusplus

__all__ = ["GaussianMixture"]
STARTS = ("kmeans", "k-means++", "random", "random_from_data")


def _shape(kind: int, k: int, d: int) -> tuple[int, ...]:
    return ((k, d, d), (d, d), (k, d), (k,))[kind]


def _checked(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(as_numbers(value, name), FLOAT64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers in the shape {shape}, but has the shape {array.shape}.")
    return array


def _for_each(values: np.ndarray, kind: int, k: int, d: int) -> np.ndarray:
    """From scikit-learn's shape to a transposed matrix, or a diagonal as one row, for each component."""
    if kind >= DIAGONAL:
        return np.broadcast_to(values.reshape(k, 1, -1), (k, 1, d)).copy()
    return np.broadcast_to(values.swapaxes(-1, -2), (k, d, d)).copy()


def _shown(values: np.ndarray, kind: int) -> np.ndarray:
    """The reverse."""
    return (values.swapaxes(1, 2), values[0].T, values[:, 0], values[:, 0, 0])[kind].copy()


class GaussianMixture(DensityMixin, Estimator):
    """A weighted sum of normal densities, fitted by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
    tol : float, default=1e-3
        The change in the mean log density below which a run ends.
    reg_covar : float, default=1e-6
        Added to each variance. Where rounding loses it, the variances grow by the least share that gives a factor.
    max_iter : int, default=100
    n_init : int, default=1
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
    weights_init, means_init, precisions_init : array, default=None
    random_state : int or RandomState, default=None
    warm_start : bool, default=False
    verbose : int, default=0
        Shows a progress bar, for which `verbose_interval` is not needed.
    n_jobs : int, default=None
        The most threads to use; None means all that are allowed.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_ : float64 arrays
    converged_, n_iter_, lower_bound_, lower_bounds_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> GaussianMixture(reg_covar=0).fit([[1.7e9 - 1], [1.7e9], [1.7e9 + 1]]).covariances_.round(6)
    array([[[0.666667]]])
    """

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: float
    max_iter: int
    n_init: int
    init_params: str
    weights_init: Any
    means_init: Any
    precisions_init: Any
    random_state: Any
    warm_start: bool
    verbose: int
    n_jobs: int | None
    weights_: np.ndarray
    means_: np.ndarray
    covariances_: np.ndarray
    precisions_cholesky_: np.ndarray
    lower_bound_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def _kind(self) -> int:
        return COVARIANCE_TYPES.index(check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES))

    def _given(self, k: int, d: int) -> list[Any]:
        """The starting weights, means, covariances and factors, each None if it is not given."""
        weights, means, kind = self.weights_init, self.means_init, self._kind
        if weights is not None:
            weights = _checked("weights_init", weights, (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise ValueError(f"weights_init must not be negative, and must add up to 1; got {weights}.")
        start = [weights, None if means is None else _checked("means_init", means, (k, d))]
        if self.precisions_init is None:
            return [*start, None, None]
        precisions = _for_each(_checked("precisions_init", self.precisions_init, _shape(kind, k, d)), kind, k, d)
        if kind >= DIAGONAL and precisions.min() > 0:
            return [*start, 1 / precisions, np.sqrt(precisions)]
        if kind < DIAGONAL and np.abs(precisions - precisions.swapaxes(1, 2)).max() <= 1e-6 * np.abs(precisions).max():
            with suppress(np.linalg.LinAlgError):
                factors = np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1].swapaxes(1, 2)
                return [*start, np.linalg.inv(precisions), factors.copy()]
        raise ValueError("precisions_init must be symmetric and positive-definite.")

    def _drawn(self, passes: Passes, weights: np.ndarray, random: np.random.RandomState, reg_covar: float) -> Mixture:
        X, k, given_weights = passes.X, self.n_components, weights if len(weights) else None
        labels, shares = np.full(len(X), -1), np.empty((0, 0))
        if self.init_params == "kmeans":
            model = KMeans(k, n_init=1, random_state=random).fit(X, sample_weight=given_weights)
            labels, centres = model.labels_.astype(np.int64), model.cluster_centers_
        elif self.init_params == "random":
            require_memory(16 * k * len(X), "A random start", "Use init_params='kmeans'.")
            draws = random.uniform(size=(len(X), k))
            labels, shares, centres = labels[:0], (draws.T / draws.sum(axis=1)).copy(), X[[0] * k]
        else:
            by_spread = self.init_params == "k-means++"
            rows = (
                kmeans_plusplus(X, k, sample_weight=given_weights, random_state=random)[1]
                if by_spread
                else random.choice(len(X), k, replace=False)
            )
            labels[rows], centres = np.arange(k), X[rows]
        blank = Gaussians(
            np.array(centres, FLOAT64), np.empty((k, X.shape[1] if passes.is_full else 1, X.shape[1])), np.empty(0)
        )
        return update(passes, blank, Rowwise(weights, labels, shares), self._kind, reg_covar)[1]

    def _goes_on(self) -> bool:
        return check_flag("warm_start", self.warm_start) and "converged_" in vars(self)

    def _require_rows(self, n: int) -> None:
        if n < max(k := check_count("n_components", self.n_components), 2):
            raise ValueError(f"Expected n_samples >= n_components={k}, and at least 2, but got n_samples={n}.")

    def _fit(self, X: Any, sample_weight: Any) -> None:
        rows, names = self._new_rows(X, as_dense_matrix) if self._goes_on() else as_dense_matrix(X), feature_names(X)
        weights = as_weights(sample_weight, len(rows))
        rows, weights = (
            (rows, np.empty(0)) if weights is None else (rows[weights > 0], weights[weights > 0] / weights.max())
        )
        self._require_rows(len(rows))
        passes = Passes(rows, self.n_components, self._kind <= TIED, True)
        self._fit_passes(passes, weights, partial(self._drawn, passes, weights), rows, names)

    def _fit_passes(
        self, passes: Passes, weights: np.ndarray, draw: Callable[..., Mixture], rows: Any, names: np.ndarray | None
    ) -> None:
        k, kind, tol, goes_on = self.n_components, self._kind, check_size("tol", self.tol), self._goes_on()
        reg_covar = check_rate("reg_covar", self.reg_covar, may_be_zero=True)
        max_iter, n_init = check_count("max_iter", self.max_iter, 0), check_count("n_init", self.n_init)
        check_choice("init_params", self.init_params, STARTS)
        start, runs, random = self._given(k, rows.shape[1]), [], None
        if goes_on:
            means, factors, *_ = self._gaussians()
            start = [self.weights_, means, _for_each(self.covariances_, kind, *means.shape), factors]
            if len(means) != k:
                raise ValueError(f"With warm_start, n_components must stay {len(means)}, got {k}.")
        for _ in range(1 if goes_on else n_init):
            parts = start
            if any(part is None for part in start):
                drawn = draw(random := random or as_random(self.random_state), reg_covar)
                own = drawn.weights, drawn.gaussians.means, drawn.covariances, drawn.gaussians.factors
                parts = [mine if part is None else part for part, mine in zip(start, own, strict=True)]
            mixture, bound = (
                Mixture(parts[0], parts[2], as_gaussians(parts[0], parts[1], parts[3], kind)),
                self.lower_bound_ if goes_on else -np.inf,
            )
            runs.append(
                iterate(
                    passes,
                    mixture,
                    weights,
                    kind,
                    reg_covar,
                    tol,
                    bound,
                    steps(max_iter, "EM" if self.verbose else None),
                )
            )
        mixture, bounds, converged = max(runs, key=lambda run: run[1][-1:])
        if max_iter and not converged:
            message = f"The best run did not converge in max_iter={max_iter} iterations. Raise it, or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        factors = _shown(mixture.gaussians.factors, kind)
        self._set_fitted(
            rows,
            names,
            weights_=mixture.weights,
            means_=mixture.gaussians.means,
            covariances_=_shown(mixture.covariances, kind),
            precisions_cholesky_=factors,
            precisions_=factors**2 if kind >= DIAGONAL else factors @ factors.swapaxes(-1, -2),
            converged_=converged,
            n_iter_=len(bounds),
            lower_bound_=bounds[-1] if bounds else -np.inf,
            lower_bounds_=bounds,
            _derived={},
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Run EM from each start, and keep the run of highest likelihood."""
        with thread_limit(self.n_jobs):
            self._fit(X, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """`fit`, and then `predict` on the same rows."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def _gaussians(self) -> Gaussians:
        """From the public attributes, which users set and change; made again whenever they differ."""
        parts = self.weights_, self.means_, self.precisions_cholesky_
        key, derived = (
            [self.covariance_type, *(np.asarray(part).tobytes() for part in parts)],
            vars(self).get("_derived", {}),
        )
        if derived.get("key") != key:
            k, d = np.shape(self.means_)
            factors = _checked("precisions_cholesky_", parts[2], _shape(self._kind, k, d))
            if self._kind <= TIED and np.tril(factors, -1).any():  # any square root of the precision is allowed
                factors = np.linalg.cholesky((factors @ factors.swapaxes(-1, -2))[..., ::-1, ::-1])[..., ::-1, ::-1]
            weights, means = _checked("weights_", parts[0], (k,)), _checked("means_", parts[1], (k, d))
            derived.update(
                gaussians=as_gaussians(weights, means, _for_each(factors, self._kind, k, d), self._kind), key=key
            )
        return derived["gaussians"]

    def _evaluate(self, X: Any, name: str) -> np.ndarray:
        if "n_features_in_" in vars(self) or "means_" not in vars(self):
            self._check_names(X)
        with thread_limit(self.n_jobs):
            rows, gaussians = as_dense_matrix(X), self._gaussians()
            check_width(rows.shape[1], gaussians.means.shape[1], type(self).__name__)
            k, n = len(gaussians.means), len(rows)
            out = np.empty((k, n) if name == "shares" else n, np.int64 if name == "labels" else FLOAT64)
            Passes(rows, k, gaussians.factors.shape[1] > 1, False).run(gaussians, Rowwise(**{name: out}))
        return out

    def predict(self, X: Any) -> np.ndarray:
        """The component most likely to have given each row."""
        return self._evaluate(X, "labels")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each component's responsibility for each row."""
        return self._evaluate(X, "shares").T

    def score_samples(self, X: Any) -> np.ndarray:
        """The log density at each row."""
        return self._evaluate(X, "scores")

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density."""
        return float(self.score_samples(X).mean())

    def _n_parameters(self) -> int:
        k, d = self.means_.shape
        return (
            {FULL: k * d * (d + 1) // 2, TIED: d * (d + 1) // 2, DIAGONAL: k * d, SPHERICAL: k}[self._kind]
            + k * d
            + k
            - 1
        )

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion; lower is better."""
        scores = self.score_samples(X)
        n = float(np.ones_like(scores).sum()) if is_dask(X) else len(scores)  # a collection may not know its length
        return float(-2 * scores.sum() + self._n_parameters() * math.log(n))

    def aic(self, X: Any) -> float:
        """Akaike's information criterion; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows, component by component, and their components."""
        if "means_" not in vars(self):
            self._require_fitted()
        random, (k, d) = as_random(self.random_state), self.means_.shape
        counts, parts = random.multinomial(check_count("n_samples", n_samples), self.weights_), []
        for mean, covariance, count in zip(
            self.means_, _for_each(np.asarray(self.covariances_), self._kind, k, d), counts, strict=True
        ):
            if self._kind >= DIAGONAL:
                parts.append(mean + random.standard_normal((count, d)) * np.sqrt(covariance))
            else:
                parts.append(random.multivariate_normal(mean, covariance, count, check_valid="ignore"))
        return np.concatenate(parts), np.repeat(np.arange(k), counts)


publish(__name__, GaussianMixture)
