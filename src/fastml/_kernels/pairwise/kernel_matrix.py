"""Whole matrices of kernel values."""

import numpy as np

from fastml._kernels.pairwise.dense import BLOCK_STEPS, PANEL_BYTES_IN_CACHE, UPPER, complete, square_layout
from fastml._kernels.pairwise.gram import Gram, fill_values
from fastml._kernels.pairwise.matrices import Rows, require_room
from fastml._kernels.pairwise.points import DensePoints, KernelFunction, as_points
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.panels import padded
from fastml._kernels.primitives.tile import ROWS, WIDTH
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count


@parallel
def _fill_matrix(
    team: np.ndarray, gram: Gram, ids: np.ndarray, point_ids: np.ndarray, panels: np.ndarray, tables: np.ndarray,
    block_rows: int, upper: bool, out: np.ndarray,
) -> None:  # fmt: skip
    table, values = tables[join(team)], simd.stack_array(panels.dtype, ROWS, WIDTH)
    run = max(1, PANEL_BYTES_IN_CACHE // (panels.shape[1] * WIDTH * panels.itemsize))
    for block in claim(team):
        top = block * block_rows
        some = ids[top : top + block_rows]
        for first_panel in range(top // WIDTH if upper else 0, len(panels), run):
            for first in range(0, len(some), ROWS):
                for p in range(first_panel, min(first_panel + run, len(panels))):
                    left = p * WIDTH
                    for r in range(fill_values(gram, some, first, point_ids[left:], panels[p], table, values)):
                        line, found = out[top + first + r], simd.convert(simd.load(values, (r, 0), WIDTH), out.dtype)
                        if left + WIDTH <= len(line):
                            simd.store(line, left, found)
                        else:
                            simd.store_rest(line, left, found)


def kernel_matrix(function: KernelFunction, X: Rows, Y: Rows) -> np.ndarray:
    """The function between each row of X and each of Y, which have one kind and dtype."""
    require_room(X.shape[0] * Y.shape[0], X)
    if X.shape[0] <= WIDTH < Y.shape[0] // 8:  # points cost more to prepare than rows
        return kernel_matrix(function, Y, X).T.copy()
    points, (n, n_points) = as_points(function, Y, Y.dtype), (X.shape[0], Y.shape[0])
    is_dense = isinstance(points, DensePoints)
    if is_dense and type(X) is not np.ndarray:
        require_memory(2 * n * X.shape[1] * X.dtype.itemsize, "A dense copy of X", "Pass it in parts.")
    point_ids = np.arange(padded(n_points), dtype=np.int32).clip(max=n_points - 1)
    gram, ids, out = (
        points.gram if Y is X else points.against(X),
        np.arange(n, dtype=np.int32),
        np.empty((n, n_points), X.dtype),
    )
    layout = square_layout(gram.rows, gram.points) if is_dense else UPPER * (Y is X)
    block_rows = shared_block_size(n, min(192, int(BLOCK_STEPS / n_points / points.steps)), ROWS)
    _fill_matrix(
        count_blocks(n, block_rows), n * len(point_ids) * points.each, gram, ids, point_ids,
        points.panels(point_ids), points.tables(thread_count()), block_rows, layout == UPPER, out,
    )  # fmt: skip
    complete(out, layout)
    if Y is X and function.name == "rbf":
        np.fill_diagonal(out, 1)
    return out
