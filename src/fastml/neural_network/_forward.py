"""The forward pass, on `coefs_` and `intercepts_` as they stand."""

import numpy as np

from fastml._inputs.arrays import FLOAT32, FLOAT64, kernel_ready
from fastml._kernels.linear.scores import layer
from fastml._kernels.pairwise.matrices import Rows

CHUNK_VALUES = 2**17  # of a hidden layer in prediction, so that the next finds them in cache


def forward(rows: Rows, coefs: list[np.ndarray], intercepts: list[np.ndarray], hidden: int, output: int) -> np.ndarray:
    """The last layer's activations."""
    if (n := rows.shape[0]) > 256 and n > (size := max(CHUNK_VALUES // max(map(len, intercepts)), 256)):
        return np.concatenate(
            [forward(rows[at : at + size], coefs, intercepts, hidden, output) for at in range(0, n, size)]
        )
    dtype, n_left = FLOAT32 if rows.dtype == coefs[0].dtype == FLOAT32 else FLOAT64, len(coefs)
    for weights, start in zip(coefs, intercepts, strict=True):
        if weights.shape != (rows.shape[1], *start.shape) or not weights.size:
            raise ValueError(f"coefs_ has a layer of shape {weights.shape}, which does not fit X and intercepts_.")
        n_left -= 1
        rows = layer(rows, kernel_ready(weights, dtype), kernel_ready(start, dtype), hidden if n_left else output)
    return rows
