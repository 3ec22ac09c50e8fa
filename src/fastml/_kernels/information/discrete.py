"""The entropies of columns whose every value is a category, each column by the cheapest route that holds it.

Whole numbers of a small range are counted in a table; the range is guessed from a sample, and measured only where that
fails. Other columns are ranked, so their memory follows the rows and not the values times the classes.
"""

import numpy as np

from fastml._kernels.information.contingency import count_tables
from fastml._kernels.information.entropies import JOINT, OWN, Measure, run_entropies, table_entropies
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.ranking import NEW_RUN, PADDING, empty_lines, fill_lines
from fastml._runtime.threads import thread_count, thread_limit

# At a time. Not by the number of threads: which columns are counted together decides the order of their sums.
RANKED_VALUES, LEAST_RANKED_COLUMNS = 2**22, 16


def _count(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, measure: Measure, guess: bool
) -> np.ndarray:
    """NaN for the columns that do not fit a table."""
    counted = count_tables(X, labels, n_classes, weights, guess)
    return np.full((2, X.shape[1]), np.nan) if counted is None else table_entropies(*counted, X.shape[1], measure)


def _as_floats(X: np.ndarray) -> np.ndarray:
    """Floats that are equal where the values are."""
    if X.dtype.kind == "f":
        return X
    floats = X.astype(np.float64)
    for column in np.flatnonzero(np.abs(floats).max(axis=0) >= 2.0**53):
        floats[:, column] = np.unique(X[:, column], return_inverse=True)[1]
    return floats


def _rank(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, measure: Measure
) -> np.ndarray:
    lines = empty_lines(X.shape[1], len(X))
    with thread_limit(min(thread_count(), len(lines))):  # each has scratch space for a column
        fill_lines(_as_floats(X), lines)
    ranges = np.arange(len(lines))[:, None] * lines.shape[1] + [0, len(X)]
    return run_entropies(lines.ravel(), ranges, labels, n_classes, weights, measure)


def _sparse_lines(X: Sparse) -> tuple[np.ndarray, np.ndarray]:
    """The lines of the values that are not zero, and their ranges."""
    X = X.tocsc()
    X.eliminate_zeros()
    order = np.lexsort((X.data, np.arange(X.shape[1]).repeat(np.diff(X.indptr))))
    values, entries = X.data[order], np.zeros(X.nnz + PADDING, np.int32)
    entries[: X.nnz] = X.indices[order]
    entries[1 : len(values)][(values[1:] != values[:-1]) & (values[:-1] == values[:-1])] |= NEW_RUN
    return entries, np.stack([X.indptr[:-1], X.indptr[1:]], axis=1).astype(np.int64)


def column_entropies(
    X: np.ndarray | Sparse, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, conditional: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """In bits: each column's information about the labels, or their entropy given it; and its own entropy.

    A dense X has signed integers or floats, and is contiguous in either order. NaN is a value like any other.
    """
    target = labels, n_classes, weights, Measure(conditional, 2.0**-50 * (1 if weights is None else 8 + len(labels)))
    if isinstance(X, np.ndarray):
        found = _count(X, *target, guess=True)
        left, step = np.isnan(found[JOINT]).nonzero()[0], max(LEAST_RANKED_COLUMNS, RANKED_VALUES // len(X))
        for columns in (left[at : at + step] for at in range(0, len(left), step)):
            some = np.asfortranarray(X[:, columns])
            found[:, columns] = _count(some, *target, guess=False)
            if (unfit := np.isnan(found[JOINT, columns])).any():
                found[:, columns[unfit]] = _rank(some if unfit.all() else np.asfortranarray(some[:, unfit]), *target)
    else:
        entries, ranges = _sparse_lines(X)
        found = run_entropies(entries, ranges, *target)
    found[found <= 0] = 0
    return found[JOINT], found[OWN]
