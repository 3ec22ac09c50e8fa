"""Float64 distances on a sample of rows, against which results are scored."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from asv_bench.workload import Case

SCIPY_NAMES = {"manhattan": "cityblock"}


def sample_rows(rows: int, size: int = 48) -> np.ndarray:
    """Evenly spaced indices, with the first and the last, where blocked loops go wrong."""
    return np.linspace(0, rows - 1, min(size, rows)).astype(np.intp)


def exact_distances(A: Any, B: Any, metric: str, options: dict[str, Any]) -> np.ndarray:
    A, B = A.astype(np.float64, copy=False), B.astype(np.float64, copy=False)
    if sparse.issparse(A) or metric == "haversine":
        from sklearn.metrics import pairwise_distances

        return pairwise_distances(A, B, metric=metric, **options)
    return cdist(A, B, SCIPY_NAMES.get(metric, metric), **options)


def distance_error(found: np.ndarray, exact: np.ndarray) -> float:
    """The largest error, as a share of the mean distance."""
    return float(np.abs(found - exact).max() / exact.mean())


def half_precision(case: Case) -> float:
    """Half the digits of the dtype: room for the cancellation in |x|² - 2xy + |y|², which most peers use."""
    return float(np.sqrt(np.finfo(case.X.dtype).eps))
