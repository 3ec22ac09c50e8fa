"""Transposing rows into the panels that the tile reads."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.tile import SQUARE, WIDTH, transpose_square
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import CACHE_LINE, aligned_empty

PANELS_PER_BLOCK = 8
PREFETCHED_BYTES = 512


@inlined
def fill_panel(rows: np.ndarray, ids: np.ndarray | None, first: int, panel: np.ndarray) -> None:
    """Overwrite `panel`, (n_features, WIDTH), with WIDTH rows, named as for `tile`."""
    n_features = rows.shape[1]
    if n_features >= SQUARE:
        for lane in range(0, WIDTH, SQUARE):
            for start in range(0, n_features, SQUARE):
                feature = min(start, n_features - SQUARE)  # the last square overlaps its neighbour
                transpose_square(rows, ids, first + lane, feature, panel, feature, lane)
    else:
        for feature in range(n_features):
            for lane in range(WIDTH):
                row = min(first + lane, len(rows) - 1) if ids is None else ids[min(first + lane, len(ids) - 1)]
                panel[feature, lane] = rows[np.uintp(row), feature]


@inlined
def prefetch_rows(rows: np.ndarray, ids: np.ndarray) -> None:
    """Start to fetch these rows; the processor follows a long one by itself."""
    if rows.shape[1] >= SQUARE:
        for row in ids:
            for feature in range(0, min(rows.shape[1], PREFETCHED_BYTES // rows.itemsize), CACHE_LINE // rows.itemsize):
                simd.prefetch(rows, (row, feature))


@parallel
def _fill_panels(team: np.ndarray, rows: np.ndarray, panels: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for p in range(block * PANELS_PER_BLOCK, min((block + 1) * PANELS_PER_BLOCK, len(panels))):
            fill_panel(rows, None, p * WIDTH, panels[p])


def pack_panels(rows: np.ndarray) -> np.ndarray:
    """All the rows as panels, (n_panels, n_features, WIDTH). The last row fills the last panel."""
    panels = aligned_empty((count_blocks(len(rows), WIDTH), rows.shape[1], WIDTH), rows.dtype)
    _fill_panels(count_blocks(len(panels), PANELS_PER_BLOCK), 0.1 * rows.nbytes, rows, panels)
    return panels


def padded(n: int) -> int:
    """n, rounded up to whole panels."""
    return count_blocks(n, WIDTH) * WIDTH
