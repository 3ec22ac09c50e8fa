"""Transposing rows into the panels that the tile reads."""

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.tile import SQUARE, WIDTH, transpose_square
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import CACHE_LINE, aligned_empty, scratch

PREFETCHED_BYTES = 512


@inlined
def fill_panel(rows: np.ndarray, ids: np.ndarray | None, first: int, panel: np.ndarray) -> None:
    """Overwrite `panel`, (n_features, WIDTH), with WIDTH rows, named as for `tile`; `ids` must have that many."""
    n_features = rows.shape[1]
    if n_features >= SQUARE:
        for lane in range(0, WIDTH, SQUARE):
            for start in range(0, n_features, SQUARE):
                feature = min(start, n_features - SQUARE)  # the last square overlaps its neighbour
                transpose_square(rows, ids, first + lane, feature, panel, feature, lane)
    else:
        if ids is None:
            chosen = simd.minimum(simd.lane_numbers(WIDTH) + first, len(rows) - 1)
        else:
            chosen = simd.load(ids, first, WIDTH)
        for feature in range(n_features):
            simd.store(panel, (feature, 0), simd.gather(rows[:, feature], chosen))


@inlined
def prefetch_rows(rows: np.ndarray, ids: np.ndarray) -> None:
    """Start to fetch these rows; the processor follows a long one by itself."""
    if rows.shape[1] >= SQUARE:
        for row in ids:
            feature = 0
            while feature < rows.shape[1] and feature * rows.itemsize < PREFETCHED_BYTES:
                simd.prefetch(rows, (row, feature))
                feature += CACHE_LINE >> (2 if rows.itemsize == 4 else 3)


@parallel
def _fill_panels(team: np.ndarray, rows: np.ndarray, spare: np.ndarray, panels: np.ndarray) -> None:
    """With room in `spare`, each panel is made there first, and so may take the place of its rows."""
    thread = join(team)
    for p in claim(team):
        fill_panel(rows, None, p * WIDTH, spare[thread] if len(spare) else panels[p])
        for feature in range(rows.shape[1] if len(spare) else 0):
            simd.store(panels, (p, feature, 0), simd.load(spare, (thread, feature, 0), WIDTH))


def pack_panels(rows: np.ndarray, in_place: bool = False) -> np.ndarray:
    """All the rows as panels, (n_panels, n_features, WIDTH). The last row fills the last panel.

    `in_place` spoils the rows, which must be whole panels.
    """
    shape = count_blocks(len(rows), WIDTH), rows.shape[1], WIDTH
    panels = rows.reshape(shape) if in_place else aligned_empty(shape, rows.dtype)
    _fill_panels(
        len(panels), 0.1 * rows.nbytes, rows, scratch(shape[1:], rows.dtype) if in_place else panels[:0], panels
    )
    return panels


def padded(n: int) -> int:
    """n, rounded up to whole panels."""
    return count_blocks(n, WIDTH) * WIDTH
