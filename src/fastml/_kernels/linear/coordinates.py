"""A Newton step under an L1 penalty with no Hessian in memory: sweeps over the weights, a column at a time."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives.csr import Csr, as_csr
from fastml._kernels.primitives.random import shuffle
from fastml._runtime.compile import kernel
from fastml._runtime.memory import require_memory

MOST_SWEEPS, CALL_ENTRIES, LEFT_SHARE = 1000, 5e7, 2e-2


class Model(NamedTuple):
    """Of the loss, to second order. Row i adds `curvatures[k, i] * (moves[k, i] - means[i])` to output k's slope."""

    curvatures: np.ndarray  # (n_outputs, n_rows)
    chances: np.ndarray  # likewise; empty for one output
    moves: np.ndarray  # of the scores, by the step so far
    means: np.ndarray  # of each row's moves under its chances


def as_columns(X: Rows, centre: np.ndarray) -> Csr:
    """With a last column of ones. Dense rows lose the centre."""
    require_memory(40 * X.size, "An L1 penalty on this many columns", "Use fewer, or l1_ratio=0.")
    if type(X) is np.ndarray:
        values = np.ones((X.shape[1] + 1, len(X)))
        np.subtract(X.T, centre[:, None], out=values[:-1])
        return Csr(
            values.ravel(), np.tile(np.arange(len(X), dtype=np.int32), len(values)), np.arange(len(values) + 1) * len(X)
        )
    (values, rows, starts), n = as_csr(csc_array(X)), X.shape[0]
    return Csr(
        np.append(values, np.ones(n)), np.append(rows, np.arange(n, dtype=np.int32)), np.append(starts, len(rows) + n)
    )


@kernel
def _sweep(
    columns: Csr, model: Model, gradient: np.ndarray, ridge: np.ndarray, costs: np.ndarray, start: np.ndarray,
    order: np.ndarray, enough: float, point: np.ndarray, gains: np.ndarray,
) -> int:  # fmt: skip
    """Over the flat places in `order`, until a sweep gains little or time is up. Return the entries that were read.

    `gains` has those of the last sweep and of all so far, and the number of sweeps.
    """
    n_read, width, means = 0, len(model.moves), model.means
    while n_read < CALL_ENTRIES and gains[2] < MOST_SWEEPS:
        if gains[2] and gains[0] * gains[2] <= LEFT_SHARE * max(gains[1], enough):  # as many again would add little
            break
        shuffle(order, int(gains[2]))
        gains[0] = 0
        for place in order:
            column, output = divmod(place, width)
            first, stop = columns.starts[column], columns.starts[column + 1]
            values, rows = columns.values[first:stop], columns.columns[first:stop]
            curvatures, moves = model.curvatures[output], model.moves[output]
            slope, bend = gradient[place] + ridge[place] * (point[place] - start[place]), ridge[place]
            for at in range(len(values)):
                i = np.uint32(rows[at])
                weighted = values[at] * curvatures[i]
                slope += weighted * (moves[i] - means[i] if width > 1 else moves[i])
                bend += weighted * values[at] * (1 - model.chances[output, i] if width > 1 else 1.0)
            pull, n_read = point[place] * bend - slope, n_read + len(values) + 10
            change = (np.sign(pull) * max(abs(pull) - costs[place], 0.0) / bend if bend > 0 else 0.0) - point[place]
            if change != 0:
                point[place] += change
                gains[0] += bend * change * change
                for at in range(len(values)):
                    i = np.uint32(rows[at])
                    moves[i] += values[at] * change
                    if width > 1:
                        means[i] += model.chances[output, i] * values[at] * change
        gains[1], gains[2] = gains[1] + gains[0], gains[2] + 1
    return n_read


def sweep_to_minimum(
    columns: Csr, curvatures: np.ndarray, chances: np.ndarray, gradient: np.ndarray, ridge: np.ndarray,
    costs: np.ndarray, start: np.ndarray, enough: float,
) -> tuple[np.ndarray, int]:  # fmt: skip
    """Over the weights that are not zero, or are pulled off it. Second comes the number of entries that were read.

    A gain far below `enough` is not worth finding exactly.
    """
    model = Model(curvatures, chances, np.zeros_like(curvatures), np.zeros(curvatures.shape[1]))
    order, point, n_read = np.flatnonzero((start != 0) | (np.abs(gradient) > costs)), start.copy(), 0
    gains = np.zeros(3)
    while more := _sweep(columns, model, gradient, ridge, costs, start, order, enough, point, gains):
        n_read += more
    return point, n_read
