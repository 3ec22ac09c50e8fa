"""What the linear models share: scores from `coef_` and `intercept_`, whatever the user has made of those."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils import Tags

from fastml._estimator import Classifier, Estimator
from fastml._inputs.arrays import FLOAT32, FLOAT64, as_matrix, as_sparse, kernel_ready, require_finite
from fastml._kernels.linear.moments import Unsummable
from fastml._kernels.linear.scores import best_columns, linear_scores, score_few
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.extent import largest_size
from fastml._runtime.threads import thread_limit

FEW_PRODUCTS = 50_000


def shown_sparse(matrix: Rows) -> Any:
    """In the sparse class that scikit-learn is set to return."""
    return (csr_matrix if get_config()["sparse_interface"] == "spmatrix" else csr_array)(matrix)


def as_coefficients(matrix: Any) -> Rows:
    """A fitted attribute as kernels take it, whatever loading or the user has made of it."""
    if type(matrix) is np.ndarray or not issparse(matrix):
        return kernel_ready(np.asarray(matrix), FLOAT64)
    return csr_array(matrix, dtype=FLOAT64) if 0 in matrix.shape else as_sparse(matrix).astype(FLOAT64, copy=False)


def unchecked_matrix(X: Any) -> Rows:
    """For a pass whose results show any value that is not finite."""
    return as_matrix(X, finite=False)


def check_results(results: np.ndarray, rows: Rows, X: Any) -> np.ndarray:
    """The results of such a pass, unless X is why one is not finite."""
    if not math.isfinite(largest_size(results.ravel())):
        require_finite(rows, "X", X)
    return results


@contextmanager
def explaining_sums(
    rows: Rows | None = None, X: Any = None, targets: np.ndarray | None = None, y: Any = None
) -> Iterator[None]:
    """Name the cause if the sums of such a pass fail."""
    try:
        yield
    except Unsummable as error:
        if rows is not None:
            require_finite(rows, "X", X)
        if targets is not None:
            require_finite(targets, "y", y)
        raise ValueError(f"The values of X or y are {error} to sum their squares. Change their units.") from None


class Linear(Estimator):
    coef_: Any
    intercept_: Any
    _may_tile: ClassVar[bool] = True

    def _scores(self, X: Any) -> np.ndarray:
        """A column for each output. They are summed in float64, and are float32 if X and `coef_` both are."""
        rows, weights, intercepts = self._new_rows(X, unchecked_matrix), as_coefficients(self.coef_), self.intercept_
        weights = weights[None] if weights.ndim == 1 else weights
        if weights.shape[1:] != rows.shape[1:]:
            raise ValueError(f"coef_ must have {rows.shape[1]} columns, but has shape {weights.shape}.")
        if getattr(intercepts, "shape", ()) != weights.shape[:1]:
            intercepts = np.array([intercepts] * weights.shape[0], FLOAT64).reshape(weights.shape[0])
        intercepts = kernel_ready(intercepts, FLOAT64)
        is_few = type(rows) is type(weights) is np.ndarray and len(rows) * weights.size <= FEW_PRODUCTS
        if not (is_few and score_few(rows, weights, intercepts, scores := np.empty((len(rows), len(weights))))):
            with thread_limit(getattr(self, "n_jobs", None)):
                if issparse(weights):
                    require_finite(rows, "X", X)
                scores = check_results(linear_scores(rows, weights, intercepts, self._may_tile), rows, X)
        return (
            scores.astype(FLOAT32)
            if rows.dtype == FLOAT32 and getattr(self.coef_, "dtype", None) == FLOAT32
            else scores
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearClassifier(Classifier, Linear):
    n_jobs: int | None
    classes_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, (n_rows,), positive for the second; for more, a column for each."""
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest decision value; the first in a tie."""
        scores = self._scores(X)
        with thread_limit(self.n_jobs):
            return self.classes_.take(best_columns(scores))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        self._require_fitted()
        self.coef_ = shown_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        self._require_fitted()
        self.coef_ = self.coef_.toarray() if issparse(self.coef_) else self.coef_
        return self
