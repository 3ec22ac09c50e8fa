"""The correlation of each column with a target, in one pass, from moments about a value near each column's middle."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.primitives.embedding import central_values
from fastml._runtime.launch import claim, count_blocks, join, parallel

LANES = 8
BATCH_ROWS = 16
MOST_PARTS, PART_ROWS = 64, 256


@parallel
def _add_moments(team: np.ndarray, X: np.ndarray, origin: np.ndarray, y: np.ndarray, parts: np.ndarray) -> None:
    """Add to each part the sums of `x - origin`, of its square and of its product with y."""
    join(team)
    flat, n_columns = X.reshape(X.size), X.shape[1]
    for part in claim(team):
        bottom = (part + 1) * len(X) // len(parts)
        for top in range(part * len(X) // len(parts), bottom, BATCH_ROWS):
            for f in range(0, n_columns, LANES):
                sums = squares = products = simd.splat(0, np.float64, LANES)
                for row in range(top, min(top + BATCH_ROWS, bottom)):
                    at = row * n_columns + f
                    values = simd.load(flat, at, LANES) if at + LANES <= len(flat) else simd.load_rest(flat, at, LANES)
                    offsets = simd.convert(values, np.float64) - simd.load(origin, f, LANES)
                    sums, squares, products = (
                        sums + offsets,
                        squares + offsets * offsets,
                        products + offsets * y[np.uintp(row)],
                    )
                for line, some in ((0, sums), (1, squares), (2, products)):
                    simd.store(parts, (part, line, f), simd.load(parts, (part, line, f), LANES) + some)


def _moments(X: np.ndarray, y: np.ndarray, centred: bool) -> np.ndarray:
    n, n_columns = X.shape
    origin = np.zeros(count_blocks(n_columns, LANES) * LANES)
    origin[:n_columns] = central_values(X) if centred else 0
    parts = np.zeros((min(MOST_PARTS, count_blocks(n, PART_ROWS)), 3, len(origin)))
    _add_moments(len(parts), 0.5 * X.size, X, origin, y, parts)
    return parts[:, :, :n_columns].sum(axis=0)


def normalised(X: np.ndarray, centred: bool) -> np.ndarray:
    """A float64 copy whose columns are near 1 in size, if asked about their means; a constant one is then zero."""
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1], dtype=np.float64, order="C")
    if centred:
        X -= X[0].copy()
        X -= X.mean(axis=0)
    return X


def _sparse_moments(X: Sparse, y: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    (n, n_columns), columns, targets = X.shape, X.indices, y.repeat(np.diff(X.indptr))
    sizes, n_zeros = np.zeros(n_columns), n - np.bincount(columns, minlength=n_columns)
    np.maximum.at(sizes, columns, np.abs(X.data, dtype=np.float64))
    values, origins = np.ldexp(X.data, -np.frexp(sizes)[1][columns], dtype=np.float64), np.zeros(n_columns)
    origins[columns] = values
    values -= (origins * (n_zeros == 0) * centred)[columns]  # only a column without zeros can have a far mean
    means = np.bincount(columns, values, n_columns) / n * centred
    values -= means[columns]
    of_zeros = np.where(n_zeros, y.sum() - np.bincount(columns, targets, n_columns), 0)
    squares = np.bincount(columns, values * values, n_columns) + n_zeros * means * means
    return squares, np.bincount(columns, values * targets, n_columns) - means * of_zeros


def correlations(X: np.ndarray | Sparse, y: np.ndarray, centred: bool) -> np.ndarray:
    """Pearson's r, or without centring the cosine; NaN where it is undefined."""
    y = normalised(y, centred)
    with np.errstate(all="ignore"):
        if isinstance(X, np.ndarray):
            sums, raw, products = moments = _moments(X, y, centred)
            # Outside these limits, a column's range or an origin far from its mean has cost digits.
            if (again := ~((raw > 1e-250) & (raw < 1e250) & (sums * sums * centred < 0.99 * len(y) * raw))).any():
                moments[:, again] = _moments(normalised(X[:, again], centred), y, False)
            squares, products = raw - sums * sums * (centred / len(y)), products - sums * (y.mean() * centred)
        else:
            squares, products = _sparse_moments(X, y, centred)
        return np.clip(products / (np.sqrt(squares) * np.sqrt(np.einsum("i,i", y, y))), -1, 1)
