"""Numbers for scores that a shift of a column does not change: large integers are shifted before they are rounded."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._inputs.arrays import as_matrix, require_finite
from fastml._inputs.columns import EXACT_BELOW
from fastml._inputs.discrete import as_columns, summed_copy
from fastml._inputs.tables import learn_table
from fastml._inputs.targets import as_one_target
from fastml._kernels.pairwise.matrices import Rows


def _shift_sparse(X: Any) -> Any:
    """Each column without zeros, about one of its integers. The others have 0 in their range."""
    X, origins = summed_copy(X), np.zeros(X.shape[1], X.dtype)
    origins[X.indices] = X.data
    origins = (origins * (np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]))[X.indices]
    sizes = (np.maximum(X.data, origins) - np.minimum(X.data, origins)).view(np.uint64)
    X.data = np.where(X.data < origins, -1.0, 1.0) * sizes
    return X


def as_shifted_matrix(X: Any) -> Rows:
    matrix = as_matrix(X, finite=False)
    if require_finite(matrix, "X", X) < EXACT_BELOW:
        return matrix
    if issparse(X):
        return as_matrix(_shift_sparse(X)) if X.dtype.kind in "iu" else matrix
    return as_matrix(learn_table(X)[0])


def as_shifted_target(y: Any, n_rows: int) -> np.ndarray:
    targets = as_one_target(y, n_rows)
    if max(-targets.min(), targets.max()) < EXACT_BELOW:
        return targets
    return learn_table(as_columns(y.toarray() if issparse(y) else y))[0].ravel()
