"""A network's weights, and the room to train it, in flat arrays."""

from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from fastml._kernels.primitives.multiply import line_width
from fastml._runtime.compile import inlined
from fastml._runtime.memory import aligned_empty

CHUNK = 24  # rows of weights that are updated together
# The columns of `Layout.levels`. Level 0 is the input; the last three are of the weights that lead on from a level.
UNITS, STRIDE, VALUES_AT, WEIGHTS_AT, TURNED_AT, CHUNKS_AT = range(6)


class Layout(NamedTuple):
    """A layer's weights have a row for each input, and then the intercepts. Rows but the outputs' are padded."""

    levels: np.ndarray  # with a last row of totals
    n_rows: int  # of the samples that are in hand at once


def plan(units: list[int], n_rows: int, itemsize: int, is_sparse: bool) -> Layout:
    strides = [*(line_width(n, itemsize) for n in units[:-1]), units[-1]]
    strides[0] *= not is_sparse  # such rows are read where they are
    levels = np.zeros((len(units) + 1, 6), np.int64)
    levels[:-1, UNITS], levels[:-1, STRIDE] = units, strides
    levels[1:, VALUES_AT] = [n_rows * stride for stride in strides]
    for level, (n_in, n_out) in enumerate(pairwise(units)):
        turned = n_out * strides[level] if level else 0
        levels[level + 1, WEIGHTS_AT:] = (n_in + 1) * strides[level + 1], turned, -(-n_in // CHUNK)
    levels[:, VALUES_AT:] = levels[:, VALUES_AT:].cumsum(axis=0)
    return Layout(levels, n_rows)


@inlined
def level_of(layout: Layout, values: np.ndarray, errors: np.ndarray, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Of two flat arrays, as a row for each sample in hand."""
    start, stop = layout.levels[level, VALUES_AT], layout.levels[level + 1, VALUES_AT]
    shape = layout.n_rows, layout.levels[level, STRIDE]
    return values[start:stop].reshape(shape), errors[start:stop].reshape(shape)


@inlined
def layer_of(layout: Layout, weights: np.ndarray, turned: np.ndarray, layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Of two flat arrays: a layer's weights, and their transpose, which is empty for the first."""
    this, following = layout.levels[layer], layout.levels[layer + 1]
    return (
        weights[this[WEIGHTS_AT] : following[WEIGHTS_AT]].reshape(this[UNITS] + 1, following[STRIDE]),
        turned[this[TURNED_AT] : following[TURNED_AT]].reshape(following[UNITS] if layer else 0, this[STRIDE]),
    )


def zeros(layout: Layout, column: int, dtype: Any) -> np.ndarray:
    flat = aligned_empty((int(layout.levels[-1, column]) + 1,), dtype)
    flat.fill(0)
    return flat


def layer_views(layout: Layout, weights: np.ndarray, turned: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """`layer_of` each layer, without the padding."""
    units, view = layout.levels[:-1, UNITS].tolist(), cast(Any, layer_of).py_func
    layers = [view(layout, weights, turned, layer) for layer in range(len(units) - 1)]
    return [
        (one[:, :n_out], other[:, :n_in]) for (one, other), (n_in, n_out) in zip(layers, pairwise(units), strict=True)
    ]
