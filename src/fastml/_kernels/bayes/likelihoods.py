"""The log-likelihoods of rows under each class, for each kind of column. A missing value adds nothing."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.launch import claim, count_blocks, join, parallel

BLOCK = 128
NEVER = -1e200  # in place of the logarithm of 0, so that times 0 it is 0
LEAST_SHARE = 1e-100  # of a column's variance, that a class has even with no smoothing


def safe_log(values: np.ndarray) -> np.ndarray:
    """Minus infinity for 0, with no warning."""
    if values.all():
        return np.log(values)
    return np.log(values, out=np.full(values.shape, -np.inf), where=values > 0)


def log_shares(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Of counts among totals, by rows. A row with no counts at all gets equal shares."""
    if not totals.all():
        counts, totals = np.where(totals > 0, counts, 1), np.where(totals > 0, totals, counts.shape[-1])
    return safe_log(counts / totals)


def gaussian_terms(means: np.ndarray, variances: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """(n_classes, 3, padded): the means, factors for the gaps from them, and the logarithms of the peaks.

    A column whose `pooled` variance is 0 is ignored.
    """
    terms, width = np.zeros((len(means), 3, -(-means.shape[1] // LANES) * LANES)), means.shape[1]
    doubled = 2 * np.maximum(variances, np.where(pooled > 0, np.maximum(LEAST_SHARE * pooled, 1e-307), 1))
    terms[:, 0, :width], terms[:, 1, :width] = means, (pooled > 0) / np.sqrt(doubled)
    terms[:, 2, :width] = -0.5 * (pooled > 0) * np.log(math.pi * doubled)
    return terms


@parallel
def _fill_gaussian(team: np.ndarray, X: np.ndarray, terms: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * BLOCK, min((block + 1) * BLOCK, len(X))):
            x = X[unsigned(i)]
            for k in range(len(terms)):
                total = simd.splat(0, np.float64, LANES)
                for f in range(0, len(x), LANES):
                    values = doubles(x, f) if f + LANES <= len(x) else last_doubles(x, f)
                    gaps = (values - simd.load(terms, (k, 0, f), LANES)) * simd.load(terms, (k, 1, f), LANES)
                    total = simd.select(
                        values == values, total + (simd.load(terms, (k, 2, f), LANES) - gaps * gaps), total
                    )
                out[unsigned(i), k] = start[k] + simd.maximum(simd.lane_sum(total), 1e100 * NEVER)


def gaussian_scores(X: np.ndarray, terms: np.ndarray, start: np.ndarray) -> np.ndarray:
    out = np.empty((len(X), len(terms)))
    _fill_gaussian(count_blocks(len(X), BLOCK), out.size * (2 + 0.12 * X.shape[1]), X, terms, start, out)
    return out


class CategoryTerms(NamedTuple):
    table: np.ndarray  # a padded row of log-likelihoods for each category of each column, and a last one of zeros
    starts: np.ndarray  # of each column, and their end


def category_terms(log_probabilities: list[np.ndarray], n_classes: int) -> CategoryTerms:
    starts = np.cumsum([0, *(each.shape[1] for each in log_probabilities)])
    table = np.zeros((starts[-1] + 1, -(-n_classes // LANES) * LANES))
    for start, each in zip(starts, log_probabilities, strict=False):
        table[start : start + each.shape[1], :n_classes] = np.maximum(each.T, NEVER)
    return CategoryTerms(table, starts)


@parallel
def _add_categories(team: np.ndarray, X: np.ndarray, terms: CategoryTerms, faults: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        is_sound = True
        for i in range(block * BLOCK, min((block + 1) * BLOCK, len(X))):
            x, line = X[unsigned(i)], out[unsigned(i)]
            for k in range(0, len(line), LANES):
                total = simd.splat(0, np.float64, LANES)
                for f in range(len(x)):
                    start, size = terms.starts[f], terms.starts[f + 1] - terms.starts[f]
                    is_known = (x[f] >= 0) & (x[f] < size)
                    total += simd.load(
                        terms.table, (start + np.int64(x[f]) if is_known else len(terms.table) - 1, k), LANES
                    )
                    is_sound &= (x[f] >= 0) & (not X.dtype.type(0.5) or x[f] - np.floor(x[f]) == 0)
                for lane in range(min(LANES, len(line) - k)):
                    line[unsigned(k + lane)] += simd.lane_at(total, lane)
        if not is_sound:
            faults[0] = True


def add_category_scores(X: np.ndarray, terms: CategoryTerms, out: np.ndarray) -> bool:
    """A value past its column's categories adds nothing. Return whether all are whole numbers from 0 up."""
    faults = np.zeros(1, bool)
    _add_categories(count_blocks(len(X), BLOCK), X.size * (1 + out.shape[1] / 8), X, terms, faults, out)
    return not faults[0]
