"""Principal component analysis."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.special import gammaln
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._estimator import Estimator, feature_names, publish
from fastml._inputs.arrays import as_dense, as_matrix, check_width, kernel_ready, require_finite
from fastml._inputs.parameters import check_choice, check_flag, check_share
from fastml._kernels.linear.moments import Sample
from fastml._kernels.linear.principal import principal_axes
from fastml._kernels.linear.scores import layer, project
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.activations import IDENTITY
from fastml._linear import FEW_PRODUCTS, check_results, explaining_sums, unchecked_matrix
from fastml._runtime.blas import quiet_blas

__all__ = ["PCA"]

SOLVERS = ("auto", "full", "covariance_eigh", "arpack", "randomized")


def _likeliest_count(variances: np.ndarray, n_rows: int) -> int:
    """By Minka's Laplace approximation to the evidence (Automatic choice of dimensionality for PCA, 2000)."""
    n, best, floor = len(variances), (-math.inf, 0), 1e-15 * variances[0]
    for k in range(1, min(n, int(np.count_nonzero(variances > floor)) + 1)):
        kept, noise = variances[:k], max(floor, variances[k:].mean())
        halves, n_free = (n - np.arange(k)) / 2, n * k - k * (k + 1) / 2
        modelled, upper = np.where(np.arange(n) < k, variances, noise), np.arange(n) > np.arange(k)[:, None]
        gaps = ((kept[:, None] - variances) * (1 / modelled - 1 / kept[:, None]))[upper]
        evidence = (
            (gammaln(halves) - halves * math.log(math.pi)).sum()
            - k * math.log(2 * math.sqrt(n_rows))
            - n_rows / 2 * (np.log(kept).sum() + (n - k) * math.log(noise))
            + (n_free + k) / 2 * math.log(2 * math.pi)
            - np.log(np.maximum(gaps, 1e-30) * n_rows).sum() / 2
        )
        best = max(best, (evidence, -k))
    return -best[1]


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The directions of greatest variance. The result is exact, also for small components and far from zero.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many to keep; or, below 1, the share of the variance to pass; or Minka's estimate. None keeps all.
    whiten : bool, default=False
        Whether `transform` scales each component to variance 1.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Hints that are not needed.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, mean_, noise_variance_
    n_components_, n_samples_, n_features_in_, feature_names_in_
        As in scikit-learn, signs included.

    Examples
    --------
    >>> PCA(1).fit(np.array([[-3, -4], [3, 4]]) + 1.7e9).components_.round(12)
    array([[0.6, 0.8]])
    """

    n_components: Any
    whiten: bool
    svd_solver: str
    components_: np.ndarray
    explained_variance_: np.ndarray
    mean_: np.ndarray
    noise_variance_: float

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _count(self, n_rows: int, n_features: int) -> int | None:
        """None if the variances decide it."""
        wanted, most = self.n_components, min(n_rows, n_features)
        if wanted is None or isinstance(wanted, Integral):
            if wanted is not None and not 0 <= int(wanted) <= most:
                raise ValueError(f"n_components={wanted} must be between 0 and min(n_samples, n_features)={most}.")
            return most if wanted is None else int(wanted)
        if isinstance(wanted, Real):
            check_share("n_components", wanted, closed="neither")
        elif check_choice("n_components", wanted, ["mle"]) and n_rows < n_features:
            raise ValueError("n_components='mle' is only supported if n_samples >= n_features.")
        return None

    def _fit(self, X: Any) -> Rows:
        rows = unchecked_matrix(X)
        with explaining_sums(rows, X):
            self._fit_sample(Sample(rows), rows, feature_names(X))
        return rows

    def _fit_sample(self, sample: Sample, rows: Any, names: np.ndarray | None) -> None:
        check_flag("whiten", self.whiten)
        check_choice("svd_solver", self.svd_solver, SOLVERS)
        (n_rows, n_features), dtype, count = rows.shape, rows.dtype, self._count(*rows.shape)
        with quiet_blas(min(rows.shape)):
            means, squares, axes, rest = principal_axes(sample, count)
        variances, total = squares / max(n_rows - 1, 1), squares.sum() + rest
        shares = squares / (total or 1)
        if self.n_components == "mle":
            count = _likeliest_count(variances, n_rows)
        elif count is None:
            count = min(int(shares.cumsum().searchsorted(self.n_components, "right")) + 1, len(shares))
        if variances[0] > np.finfo(dtype).max:
            raise ValueError("The variance of X is too large for float32. Convert X to float64, or change its units.")
        n_left = min(n_rows, n_features) - count
        self._set_fitted(
            rows,
            names,
            components_=np.array(axes[:count], dtype, order="C"),
            explained_variance_=variances[:count].astype(dtype),
            explained_variance_ratio_=shares[:count].astype(dtype),
            singular_values_=np.sqrt(squares[:count]).astype(dtype),
            mean_=means.astype(dtype),
            noise_variance_=float((squares[count:].sum() + rest) / max(n_rows - 1, 1) / n_left) if n_left else 0.0,
            n_components_=count,
            n_samples_=n_rows,
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components."""
        self._fit(X)
        return self

    def _deviations(self) -> np.ndarray:
        """By which whitening divides: no less than the rounding of the largest."""
        deviations = np.sqrt(self.explained_variance_)
        return np.maximum(deviations, np.finfo(deviations.dtype).eps * deviations.max(initial=0) or 1)

    def _project(self, rows: Rows, X: Any) -> np.ndarray:
        dtype, n = np.result_type(rows.dtype, self.components_.dtype), len(self.components_)
        if not n:
            require_finite(rows, "X", X)
            return np.empty((rows.shape[0], 0), dtype)
        check_width(rows.shape[1], self.components_.shape[1], type(self).__name__)
        check_width(rows.shape[1], len(self.mean_), type(self).__name__)
        weights = np.ascontiguousarray(
            self.components_.T / self._deviations() if self.whiten else self.components_.T, dtype
        )
        if type(rows) is np.ndarray and rows.size * n <= FEW_PRODUCTS:
            return check_results(layer(rows - self.mean_, weights, np.zeros(n, dtype), IDENTITY), rows, X)
        if type(rows) is np.ndarray:
            return check_results(project(rows, self.mean_, weights, np.zeros(n, dtype)), rows, X)
        weights = kernel_ready(weights, np.float64)
        return check_results(project(rows, None, weights, -self.mean_ @ weights), rows, X).astype(dtype, copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """The rows' coordinates along the components."""
        return self._project(self._new_rows(X, unchecked_matrix), X)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """`fit` and then `transform`."""
        return self._project(self._fit(X), X)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points that have these coordinates, and lie in the span of the components."""
        self._require_fitted()
        if not len(self.components_):
            return np.tile(self.mean_, (len(X), 1))
        rows = as_matrix(X)
        check_width(rows.shape[1], len(self.components_), "PCA's inverse_transform")
        weights = self.components_ * self._deviations()[:, None] if self.whiten else self.components_
        dtype = np.result_type(rows.dtype, weights.dtype)
        return project(rows, None, kernel_ready(weights, dtype), kernel_ready(self.mean_, dtype))

    def _model_variances(self) -> np.ndarray:
        self._require_fitted()
        return np.maximum(self.explained_variance_.astype(np.float64), self.noise_variance_)

    def get_covariance(self) -> np.ndarray:
        """Of the probabilistic model: the kept variances along the components, and `noise_variance_` across them."""
        extra = self._model_variances() - self.noise_variance_
        covariance = self.components_.T * extra @ self.components_ + self.noise_variance_ * np.eye(self.n_features_in_)
        return covariance.astype(self.components_.dtype)

    def _precisions(self) -> tuple[np.ndarray, float]:
        """Along the components, and across them."""
        variances = self._model_variances()
        is_full = len(variances) == self.n_features_in_
        if not variances.all() or not (is_full or self.noise_variance_):
            raise ValueError("The covariance is singular, so it has no inverse and no density. Keep fewer components.")
        return 1 / variances, 0.0 if is_full else 1 / self.noise_variance_

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        along, across = self._precisions()
        precision = self.components_.T * (along - across) @ self.components_ + across * np.eye(self.n_features_in_)
        return precision.astype(self.components_.dtype)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-density under the probabilistic model."""
        rows, (along, across) = as_dense(self._new_rows(X)) - self.mean_.astype(np.float64), self._precisions()
        coordinates = rows @ self.components_.T
        rows -= coordinates @ self.components_
        squares = np.square(coordinates) @ along + across * np.einsum("ij,ij->i", rows, rows)
        log_determinant = np.log(along).sum() + (rows.shape[1] - len(along)) * math.log(across or 1)
        return 0.5 * (log_determinant - squares - rows.shape[1] * math.log(2 * math.pi))

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags


publish(__name__, PCA)
