"""A network's weights, and the room to train it, in flat arrays."""

from itertools import pairwise
from typing import Any, NamedTuple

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


def plan(units: list[int], n_rows: int, itemsize: int) -> Layout:
    strides = [*(line_width(n, itemsize) for n in units[:-1]), units[-1]]
    levels = np.zeros((len(units) + 1, 6), np.int64)
    levels[:-1, UNITS], levels[:-1, STRIDE] = units, strides
    levels[1:, VALUES_AT] = [n_rows * stride for stride in strides]
    for level, (n_in, n_out) in enumerate(pairwise(units)):
        turned = n_out * strides[level] if level else 0
        levels[level + 1, WEIGHTS_AT:] = (n_in + 1) * strides[level + 1], turned, -(-n_in // CHUNK)
    levels[:, VALUES_AT:] = levels[:, VALUES_AT:].cumsum(axis=0)
    return Layout(levels, n_rows)


@inlined
def values_of(layout: Layout, flat: np.ndarray, level: int) -> np.ndarray:
    start, stride = layout.levels[level, VALUES_AT], layout.levels[level, STRIDE]
    return flat[start : start + layout.n_rows * stride].reshape(layout.n_rows, stride)


@inlined
def weights_of(layout: Layout, flat: np.ndarray, layer: int) -> np.ndarray:
    start, n, stride = (
        layout.levels[layer, WEIGHTS_AT],
        layout.levels[layer, UNITS] + 1,
        layout.levels[layer + 1, STRIDE],
    )
    return flat[start : start + n * stride].reshape(n, stride)


@inlined
def turned_of(layout: Layout, flat: np.ndarray, layer: int) -> np.ndarray:
    """The transpose of the weights, which each layer but the first has."""
    start, n, stride = layout.levels[layer, TURNED_AT], layout.levels[layer + 1, UNITS], layout.levels[layer, STRIDE]
    return flat[start : start + n * stride].reshape(n, stride)


def zeros(layout: Layout, column: int, dtype: Any) -> np.ndarray:
    flat = aligned_empty((int(layout.levels[-1, column]) + 1,), dtype)
    flat.fill(0)
    return flat


def layer_views(layout: Layout, flat: np.ndarray) -> list[np.ndarray]:
    """Each layer's weights and intercepts, without the padding."""
    view: Any = weights_of
    return [view.py_func(layout, flat, layer)[:, :n] for layer, n in enumerate(layout.levels[1:-1, UNITS])]


def turn(layout: Layout, weights: np.ndarray, turned: np.ndarray) -> None:
    view: Any = turned_of
    for layer, each in enumerate(layer_views(layout, weights)[1:], 1):
        view.py_func(layout, turned, layer)[:, : len(each) - 1] = each[:-1].T
