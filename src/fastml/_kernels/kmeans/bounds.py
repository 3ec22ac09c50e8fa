"""What the triangle inequality spares: Hamerly's bounds on each row, and a ball of rival centres around its own."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.kmeans.scorers import DOWN, HUGE, UP
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import Euclidean
from fastml._kernels.primitives.panels import fill_panel
from fastml._kernels.primitives.tile import ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

LANES = 16


class Bounds(NamedTuple):
    """Float32, padded to whole vectors. With no `drifts`, nothing is known yet; with no `upper`, nothing is kept."""

    upper: np.ndarray  # from each row to its centre
    lower: np.ndarray  # from each row to every other centre
    drifts: np.ndarray  # how far each centre has moved since
    gaps: np.ndarray  # (k, padded k): lower bounds between centres; no rows if not worth computing
    nearest_gaps: np.ndarray


@inlined
def screen(bounds: Bounds, labels: np.ndarray, start: int, stop: int, unsure: np.ndarray) -> int:
    """Widen the bounds by the drifts. Mark the rows whose centre may have changed, 64 to a word; return how many."""
    fastest, most, next_most = 0, np.float32(0), np.float32(0)
    for centre in range(len(bounds.drifts)):
        drift = bounds.drifts[centre]
        next_most = simd.maximum(next_most, simd.minimum(drift, most))
        fastest, most = (centre if drift > most else fastest), simd.maximum(drift, most)
    n = word = 0
    for at in range(start, stop, LANES):
        own = simd.load(labels, at, LANES)
        upper = (simd.load(bounds.upper, at, LANES) + simd.gather(bounds.drifts, own)) * UP
        others = simd.select(own == fastest, next_most, simd.splat(most, np.float32, LANES))
        lower = simd.load(bounds.lower, at, LANES) - others
        if len(bounds.gaps):
            lower = simd.maximum(simd.gather(bounds.nearest_gaps, own) - upper, lower)
        simd.store(bounds.upper, at, upper)
        simd.store(bounds.lower, at, lower * DOWN)
        marks = simd.bits(~(upper < lower * DOWN) & simd.first_lanes(stop - at, LANES))
        word = (word if at & 63 else 0) | marks << (at & 63)
        unsure[np.uintp(at - start) >> np.uintp(6)] = word
        n += simd.count_bits(marks)
    return n


@inlined
def sort_by_label(ids: np.ndarray, labels: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for centre in range(len(places)):
        places[centre] = 0
    for row in ids:
        places[np.uint32(labels[np.uint32(row)])] += 1
    total = 0
    for centre in range(len(places)):
        places[centre], total = total, total + places[centre]
    for row in ids:
        own = np.uint32(labels[np.uint32(row)])
        out[np.uint32(places[own])] = row
        places[own] += 1


@inlined
def find_rivals(bounds: Bounds, labels: np.ndarray, ids: np.ndarray, masks: np.ndarray, rivals: np.ndarray) -> int:
    """List the centres that can be nearest or second nearest to one of these rows; return their number."""
    n_words, farthest = bounds.gaps.shape[1] // WIDTH, np.float32(0)
    for word in range(n_words):
        masks[word] = 0
    for at in range(len(ids)):
        own = labels[np.uint32(ids[at])]
        farthest = simd.maximum(farthest, bounds.upper[np.uint32(ids[at])])
        if at + 1 == len(ids) or labels[np.uint32(ids[at + 1])] != own:
            radius = simd.minimum((2.0 * farthest + bounds.nearest_gaps[own]) * 1.001, HUGE)
            for word in range(n_words):
                masks[word] |= simd.bits(simd.load(bounds.gaps, (own, word * WIDTH), WIDTH) <= radius)
            farthest = np.float32(0)
    n = 0
    for word in range(n_words):
        n = simd.append_bits(masks[word], word * WIDTH, rivals, n)
    return n


@parallel
def _measure_gaps(team: np.ndarray, centres: np.ndarray, error: float, panels: np.ndarray, bounds: Bounds) -> None:
    panel, totals, k = panels[join(team)], simd.stack_array(centres.dtype, ROWS, WIDTH), len(centres)
    for block in claim(team):
        left = block * WIDTH
        fill_panel(centres, None, left, panel)
        nearest = simd.splat(HUGE, np.float32, WIDTH)
        for centre in range(k):
            if centre % ROWS == 0:
                tile(Euclidean(False), centres, None, centre, panel, totals)
            squares = simd.minimum(simd.load(totals, (centre % ROWS, 0), WIDTH) * (1 - error), HUGE)
            gaps = simd.sqrt(simd.maximum(simd.convert(squares, np.float32) - 1e-30, 0)) * DOWN
            simd.store(bounds.gaps, (centre, left), simd.select(simd.first_lanes(k - left, WIDTH), gaps, np.inf))
            nearest = simd.select(simd.only_lane(centre - left, WIDTH), nearest, simd.minimum(nearest, gaps))
        simd.store(bounds.nearest_gaps, left, nearest)


def measure_gaps(centres: np.ndarray, bounds: Bounds) -> None:
    """Fill the gaps. Columns past the last centre are infinite."""
    k, n_features = centres.shape
    panels, nanoseconds = scratch((n_features, WIDTH), centres.dtype), k * k * (0.3 + 0.03 * n_features)
    _measure_gaps(count_blocks(k, WIDTH), nanoseconds, centres, relative_error(centres), panels, bounds)
