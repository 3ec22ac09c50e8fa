"""Narrow rows as centred float32 panels: quicker to make than codes, and the tile reads them with no transposing."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.embedding import central_values
from fastml._kernels.primitives.panels import fill_panel
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import aligned_empty, scratch

ROUNDING = 2.0**-24  # each value is off by at most this share
LONGEST = 1e15  # products of longer rows could overflow


class Singles(NamedTuple):
    origin: np.ndarray
    panels: np.ndarray  # (n_panels, n_features, WIDTH); the last row fills the last panel
    lengths: np.ndarray  # for each panel, at least the length of its longest row


@parallel
def _fill_singles(team: np.ndarray, X: np.ndarray, spares: np.ndarray, singles: Singles) -> None:
    spare = spares[join(team)]
    for p in claim(team):
        fill_panel(X, None, p * WIDTH, spare)
        squares = simd.splat(0, np.float32, WIDTH)
        for f in range(len(spare)):
            values = simd.convert(simd.load(spare, (f, 0), WIDTH) - singles.origin[f], np.float32)
            simd.store(singles.panels, (p, f, 0), values)
            squares += values * values
        singles.lengths[p] = np.sqrt(simd.lane_max(squares)) * 1.001 + 1e-18


def as_singles(X: np.ndarray) -> Singles | None:
    """None if the rows lie too far apart for float32."""
    shape = count_blocks(len(X), WIDTH), X.shape[1], WIDTH
    singles = Singles(central_values(X), aligned_empty(shape, np.float32), np.empty(shape[0], np.float32))
    _fill_singles(shape[0], 0.6 * X.size, X, scratch(shape[1:], X.dtype), singles)
    return singles if singles.lengths.max() < LONGEST else None
