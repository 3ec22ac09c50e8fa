"""Rows in the form that a metric's `step` works on, and centred rows for the product form of the distance."""

import math
from typing import Any

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES, Cosine, Haversine, Metric, standardised, standardiser, total_steps
from fastml._kernels.primitives.panels import padded
from fastml._kernels.primitives.tile import Products
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel

ROWS_PER_BLOCK = 64
CENTRE_SAMPLE = 32


@parallel
def _fill_unit_rows(team: np.ndarray, X: np.ndarray, centred: bool, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(X))):
            x, unit = X[i], out[i]
            scale, first, mean = standardiser(x, centred)
            squares = simd.splat(0, np.float64, LANES)
            for f in range(0, len(x), LANES):
                values = standardised(x, f, (scale, first, mean))
                squares += values * values
            length = math.sqrt(simd.lane_sum(squares))
            shrink = 1 / length if length > 0 else 0.0
            for f in range(len(x)):
                unit[f] = (x[f] * scale - first - mean) * shrink


def embed(metric: Metric, X: np.ndarray) -> np.ndarray:
    """Unit vectors for the angular metrics (a row without direction becomes zero); else X itself."""
    if isinstance(metric, Cosine):
        out = np.empty_like(X)
        _fill_unit_rows(count_blocks(len(X), ROWS_PER_BLOCK), X.size + 30 * len(X), X, metric.centred, out)
        return out
    if isinstance(metric, Haversine):
        out = np.empty((len(X), 3))
        for column, function in enumerate((np.cos, np.sin)):
            function(X[:, 1], out=out[:, column], dtype=np.float64)
        out[:, :2] *= np.cos(X[:, :1], out=out[:, 2:], dtype=np.float64)
        np.sin(X[:, 0], out=out[:, 2], dtype=np.float64)
        return out
    return X


@kernel
def _fill_centre(X: np.ndarray, mean: np.ndarray, centre: np.ndarray) -> None:
    n = min(len(X), CENTRE_SAMPLE)
    for s in range(n):
        x = X[s * len(X) // n]
        for f in range(len(x)):
            mean[f] += x[f] / n
    for s in range(n):
        x = X[s * len(X) // n]
        for f in range(len(x)):
            centre[f] = x[f] if abs(x[f] - mean[f]) < abs(centre[f] - mean[f]) else centre[f]


def central_values(X: np.ndarray) -> np.ndarray:
    """For each column, the sampled value nearest to the sample's mean.

    A value of the data, unlike the mean, keeps integers integral and is not dragged away by an outlier.
    """
    centre = X[0].copy()
    _fill_centre(X, np.zeros(X.shape[1]), centre)
    return centre


@parallel
def _fill_centred(
    team: np.ndarray, X: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray
) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(X))):
            x, centred = X[i], out[i]
            for f in range(len(x)):
                centred[f] = (x[f] - centre[f]) * scale
            squares[i] = total_steps(Products(), centred, centred)


def centre_rows(
    X: np.ndarray, centre: np.ndarray, scale: float = 1.0, dtype: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """`(X - centre) * scale`, and its rows' squared lengths, with zeros after them up to a whole panel."""
    out = np.empty_like(X, dtype)
    squares = np.zeros(padded(len(X)), out.dtype)
    _fill_centred(count_blocks(len(X), ROWS_PER_BLOCK), 0.5 * X.size, X, centre, centre.dtype.type(scale), out, squares)
    return out, squares
