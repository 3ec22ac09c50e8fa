"""Each row's exactly nearest centre, at the least cost.

A row goes on to the next stage only if the one before cannot settle it:
1. Hamerly's bounds, which show that its centre cannot have changed;
2. the tile on int16 codes, against the centres near its own (the ball of Newling and Fleuret's Exponion);
3. the same on the floats;
4. exact distances.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, RADIUS, Codes, Grid, encode_block
from fastml._kernels.primitives.metrics import UNDERFLOW, Euclidean
from fastml._kernels.primitives.panels import fill_panel, padded, prefetch_rows
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import ROWS, WIDTH, relative_error, tile
from fastml._runtime.compile import inlined, kernel, kernel_protocol, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size
from fastml._runtime.memory import scratch

LANES = 32
MOST_BLOCK_ROWS = 16384
BLOCK_STEPS = 2e9
GAPS_FROM_CENTRES, GAPS_UP_TO_CENTRES, ROWS_FOR_EACH_GAP = 12, 4096, 12
_UP, _DOWN, _TINY, _HUGE = 1 + 2.0**-22, 1 - 2.0**-22, 1e-35, 3e38  # for rounding float32 bounds outwards
_INT32_MAX = 2**31 - 1
SURVIVORS, CODES_FAILED = range(2)


class Bounds(NamedTuple):
    """Float32, padded to whole vectors. With no `drifts`, nothing is known yet; with no `upper`, nothing is kept."""

    upper: np.ndarray  # from each row to its centre
    lower: np.ndarray  # from each row to every other centre
    drifts: np.ndarray  # how far each centre has moved since
    gaps: np.ndarray  # (k, padded k): lower bounds between centres; no rows if not worth computing
    nearest_gaps: np.ndarray


class Workspace(NamedTuple):
    """Scratch space, one entry for each thread."""

    ids: np.ndarray  # (2, block size + WIDTH)
    rivals: np.ndarray  # (padded k + WIDTH)
    rival_masks: np.ndarray


@kernel_protocol
class Scorer(Protocol):
    """It also has the tile's `rows` and `centres`, a `panel` for each thread, and the `worst` possible score."""

    def centre_scores(self, totals: Vec, centre: int) -> Vec:
        """Scores that rise with the distance to the centre."""

    def settle(self, best: Vec, second: Vec, labels: Vec, ids: Vec) -> tuple[Vec, Vec, Vec]:
        """Where the best score surely marks the nearest centre, and the upper and lower bound there."""


class FloatScorer(NamedTuple):
    rows: np.ndarray
    centres: np.ndarray
    panel: np.ndarray
    worst: float
    error: float
    underflow: float

    def centre_scores(self, totals: Vec, centre: int) -> Vec:
        return totals

    def settle(self, best: Vec, second: Vec, labels: Vec, ids: Vec) -> tuple[Vec, Vec, Vec]:
        most, least = best * (1 + self.error) + self.underflow, second * (1 - self.error) - self.underflow
        upper, lower = simd.convert(most, np.float32), simd.convert(simd.maximum(least, 0), np.float32)
        return most < least, simd.sqrt(upper + _TINY), simd.sqrt(simd.maximum(simd.minimum(lower, _HUGE) - _TINY, 0))


class CodeScorer(NamedTuple):
    """Centres have a finer grid than rows, by `zoom`, since they tend to lie nearer the middle."""

    rows: np.ndarray
    centres: np.ndarray
    panel: np.ndarray
    worst: float
    squares: np.ndarray
    errors: np.ndarray
    centre_terms: np.ndarray
    centre_squares: np.ndarray
    centre_error: float
    zoom: float
    scale: float

    def centre_scores(self, totals: Vec, centre: int) -> Vec:
        return self.centre_terms[np.uintp(centre)] - totals

    def settle(self, best: Vec, second: Vec, labels: Vec, ids: Vec) -> tuple[Vec, Vec, Vec]:
        squares = simd.gather(self.squares, ids)
        in_range = simd.maximum(squares, simd.gather(self.centre_squares, labels)) < PULLED_IN_SQUARE
        base, error = simd.convert(squares, np.float64), simd.gather(self.errors, ids)
        near = simd.convert(base + simd.convert(best, np.float64) * (2 / self.zoom) + 4, np.float32)
        far = simd.convert(base + simd.convert(second, np.float64) * (2 / self.zoom) - 4, np.float32)
        near = simd.sqrt(near) * _UP + self.centre_error
        far = simd.maximum(simd.sqrt(simd.maximum(far, 0)) * _DOWN - self.centre_error, 0)
        # Rounding the row moves the difference of two squared distances only along the line between the two centres.
        between = near + far + 2 * self.centre_error + 1
        settled = (far - near) * (far + near) > error * simd.minimum(between, 2.01 * RADIUS / self.zoom) * 2.001
        return settled & in_range, (near + error) * (_UP / self.scale), (far - error) * (_DOWN / self.scale)


@inlined
def _screen(bounds: Bounds, labels: np.ndarray, start: int, stop: int, ids: np.ndarray) -> int:
    """Widen the bounds by the drifts. List the rows whose centre may have changed, and return their number."""
    fastest, most, next_most = 0, np.float32(0), np.float32(0)
    for centre in range(len(bounds.drifts)):
        drift = bounds.drifts[centre]
        fastest, most, next_most = (centre, drift, most) if drift > most else (fastest, most, max(next_most, drift))
    n = 0
    for at in range(start, stop, LANES):
        own = simd.load(labels, at, LANES)
        upper = (simd.load(bounds.upper, at, LANES) + simd.gather(bounds.drifts, own)) * _UP
        lower = simd.load(bounds.lower, at, LANES) - simd.select(
            own == fastest, next_most, simd.splat(most, np.float32, LANES)
        )
        if len(bounds.gaps):
            lower = simd.maximum(simd.gather(bounds.nearest_gaps, own) - upper, lower)
        lower *= _DOWN
        simd.store(bounds.upper, at, upper)
        simd.store(bounds.lower, at, lower)
        unsure = simd.bits(~(upper < lower) & simd.first_lanes(stop - at, LANES))
        while unsure:
            ids[np.uintp(n)] = at + simd.lowest_bit(unsure)
            unsure &= unsure - 1
            n += 1
    return n


@inlined
def _sort_by_label(ids: np.ndarray, labels: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for centre in range(len(places)):
        places[centre] = 0
    for row in ids:
        places[np.uint32(labels[np.uint32(row)])] += 1
    total = 0
    for centre in range(len(places)):
        places[centre], total = total, total + places[centre]
    for row in ids:
        centre = np.uint32(labels[np.uint32(row)])
        out[np.uint32(places[centre])] = row
        places[centre] += 1


@outlined
def _find_rivals(bounds: Bounds, labels: np.ndarray, ids: np.ndarray, masks: np.ndarray, rivals: np.ndarray) -> int:
    """List the centres that can be nearest or second nearest to one of these rows; return their number."""
    masks = masks[: bounds.gaps.shape[1] // WIDTH]
    for word in range(len(masks)):
        masks[word] = 0
    farthest = np.float32(0)
    for at in range(len(ids)):
        own = labels[ids[at]]
        farthest = max(farthest, bounds.upper[ids[at]])
        if at + 1 == len(ids) or labels[ids[at + 1]] != own:
            radius = min((2 * farthest + bounds.nearest_gaps[own]) * 1.001, _HUGE)
            for word in range(len(masks)):
                masks[word] |= simd.bits(simd.load(bounds.gaps, (own, word * WIDTH), WIDTH) <= radius)
            farthest = np.float32(0)
    n = 0
    for word in range(len(masks)):
        rest = masks[word]
        while rest:
            rivals[n] = word * WIDTH + simd.lowest_bit(rest)
            rest &= rest - 1
            n += 1
    return n


@inlined
def _sift(
    scorer: Any, bounds: Bounds, labels: np.ndarray, ids: np.ndarray, n: int, space: Workspace, thread: int
) -> int:
    """Label the rows `ids[:n]` that the scorer can settle. Move the others to the front, and return their number."""
    totals = simd.stack_array(scorer.rows.dtype, ROWS, WIDTH)
    settled_labels, settled_bounds = simd.stack_array(np.int32, None, WIDTH), simd.stack_array(np.float32, 2, WIDTH)
    panel, rivals, n_rivals = scorer.panel[thread], space.rivals[thread], len(scorer.centres)
    pruning = len(bounds.gaps) > 0
    for centre in range(n_rivals):
        rivals[centre] = centre
    for at in range(n, n + WIDTH):
        ids[at] = ids[max(n - 1, 0)]
    n_left = 0
    for first in range(0, n, WIDTH):
        lanes = ids[first : min(first + WIDTH, n)]
        fill_panel(scorer.rows, ids, first, panel)
        prefetch_rows(scorer.rows, ids[first + WIDTH : min(first + 2 * WIDTH, n)])
        if pruning:
            n_rivals = _find_rivals(bounds, labels, lanes, space.rival_masks[thread], rivals)
        best = second = simd.splat(scorer.worst, scorer.rows.dtype, WIDTH)
        nearest = simd.splat(0, np.int32, WIDTH)
        for top in range(0, n_rivals, ROWS):
            tile(Euclidean(False), scorer.centres, rivals[:n_rivals], top, panel, totals)
            for r in range(min(ROWS, n_rivals - top)):
                centre = rivals[np.uintp(top + r)]
                scores = scorer.centre_scores(simd.load(totals, (r, 0), WIDTH), centre)
                nearest = simd.select(scores < best, centre, nearest)
                second, best = simd.minimum(second, simd.maximum(scores, best)), simd.minimum(scores, best)
        settled, upper, lower = scorer.settle(best, second, nearest, simd.load(ids, first, WIDTH))
        simd.store(settled_labels, 0, nearest)
        simd.store(settled_bounds, (0, 0), upper * _UP)
        simd.store(settled_bounds, (1, 0), lower * _DOWN)
        sure = simd.bits(settled)
        for lane in range(len(lanes)):
            row = np.uint32(lanes[lane])
            if not sure >> lane & 1:
                ids[n_left] = row
                n_left += 1
                continue
            if len(bounds.upper):
                others = settled_bounds[1, lane]
                if pruning:  # no centre outside the ball is nearer than this
                    others = min(others, bounds.upper[row] + bounds.nearest_gaps[np.uint32(labels[row])])
                bounds.upper[row], bounds.lower[row] = settled_bounds[0, lane], others
            labels[row] = settled_labels[lane]
    return n_left


@outlined
def _exactly_nearest(x: np.ndarray, centres: np.ndarray) -> tuple[int, float]:
    nearest, least = 0, np.inf
    for centre in range(len(centres)):
        distance = Euclidean(False).distance(x, centres[centre])
        if distance < least:
            nearest, least = centre, distance
    return nearest, least


@kernel
def label_exactly(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> None:
    """Stage 4 alone, for a few rows. Ties go to the lowest centre."""
    for row in range(len(X)):
        labels[row] = _exactly_nearest(X[row], centres)[0]


@parallel
def _assign(
    team: np.ndarray,
    codes: CodeScorer | None,
    floats: FloatScorer,
    bounds: Bounds,
    space: Workspace,
    block_size: int,
    labels: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Update `labels` and the bounds. `tallies[thread]` gains the SURVIVORS of stage 1 and those of stage 2."""
    thread = join(team)
    for block in claim(team):
        start, stop = block * block_size, min((block + 1) * block_size, len(floats.rows))
        ids, n = space.ids[thread, 0], stop - start
        if len(bounds.drifts):
            n = _screen(bounds, labels, start, stop, ids)
        else:
            for at in range(n):
                ids[at] = start + at
        if len(bounds.gaps):  # rows with one centre have the same rivals
            _sort_by_label(ids[:n], labels, space.rivals[thread], space.ids[thread, 1])
            ids = space.ids[thread, 1]
        tallies[thread, SURVIVORS] += n
        if codes is not None:
            n = _sift(codes, bounds, labels, ids, n, space, thread)
            tallies[thread, CODES_FAILED] += n
        for row in ids[: _sift(floats, bounds, labels, ids, n, space, thread)]:
            labels[row], distance = _exactly_nearest(floats.rows[row], floats.centres)
            if len(bounds.upper):
                bounds.upper[row], bounds.lower[row] = distance * _UP + _TINY, 0


@parallel
def _measure_gaps(team: np.ndarray, floats: FloatScorer, bounds: Bounds) -> None:
    """Fill the gaps, one panel of centres in each block. Columns past the last centre are infinite."""
    panel, totals = floats.panel[join(team)], simd.stack_array(floats.rows.dtype, ROWS, WIDTH)
    k = len(floats.centres)
    for block in claim(team):
        left = block * WIDTH
        fill_panel(floats.centres, None, left, panel)
        nearest = simd.splat(_HUGE, np.float32, WIDTH)
        for top in range(0, k, ROWS):
            tile(Euclidean(False), floats.centres, None, top, panel, totals)
            for r in range(min(ROWS, k - top)):
                squares = simd.minimum(simd.load(totals, (r, 0), WIDTH) * (1 - floats.error), _HUGE)
                gaps = simd.sqrt(simd.maximum(simd.convert(squares, np.float32) - 1e-30, 0)) * _DOWN
                simd.store(bounds.gaps, (top + r, left), simd.select(simd.first_lanes(k - left, WIDTH), gaps, np.inf))
                nearest = simd.select(simd.only_lane(top + r - left, WIDTH), nearest, simd.minimum(nearest, gaps))
        simd.store(bounds.nearest_gaps, left, nearest)


@kernel
def _encode_centres(
    centres: np.ndarray, grid: Grid, halves: np.ndarray, codes: Codes, terms: np.ndarray
) -> tuple[float, float]:
    """Fill the centres' codes and terms; return their zoom and their largest error on the rows' grid."""
    longest = 1.0
    for centre in centres:
        longest = max(longest, Euclidean(False).distance(centre, grid.centre) * grid.scale)
    zoom = min(max(1.0, np.floor(16 * 0.97 * RADIUS / longest) / 16), 1024.0)
    encode_block(centres, Grid(grid.centre, grid.scale * zoom), 0, len(centres), halves, codes)
    error = 0.0
    for c in range(len(centres)):
        terms[c], error = int(codes.squares[c] / (2 * zoom)), max(error, codes.errors[c] / zoom)
    return zoom, error


class Assigner:
    """Labels the rows of X again and again as the centres move. `coded` is X on a grid, if that pays."""

    def __init__(self, X: np.ndarray, k: int, coded: tuple[Grid, Codes] | None, keeps_bounds: bool) -> None:
        n, n_features = X.shape
        self._X, self._coded = X, coded
        self._block_size = shared_block_size(n, min(MOST_BLOCK_ROWS, int(BLOCK_STEPS / (k * n_features))), 64)
        self._labels = np.zeros(count_blocks(n, 64) * 64, np.int32)
        self.labels = self._labels[:n]
        upper, lower = np.zeros((2, len(self._labels) * keeps_bounds), np.float32)
        self._blind = Bounds(upper, lower, upper[:0], np.empty((0, 0), np.float32), upper[:0])
        with_gaps = keeps_bounds and GAPS_FROM_CENTRES <= k <= min(GAPS_UP_TO_CENTRES, n / ROWS_FOR_EACH_GAP)
        self._gaps = np.empty((k * with_gaps, padded(k)), np.float32), np.empty(padded(k), np.float32)
        self._space = Workspace(
            scratch((2, self._block_size + 2 * WIDTH), np.int32),
            scratch((padded(k) + WIDTH,), np.int32),
            scratch((count_blocks(k, WIDTH) + 8,), np.int64),
        )
        panel = scratch((n_features, WIDTH), X.dtype)
        self._floats = panel, float(np.finfo(X.dtype).max), relative_error(X), UNDERFLOW[X.itemsize]
        if coded is not None:
            self._code_panel = scratch((coded[1].words.shape[1], WIDTH), np.int32)
        self._survivors = n

    def _code_scorer(self, centres: np.ndarray, grid: Grid, rows: Codes) -> CodeScorer:
        k, n_words = len(centres), rows.words.shape[1]
        codes = Codes(np.empty((k, n_words), np.int32), np.empty(k, np.int32), np.empty(k, np.float32))
        terms = np.empty(k, np.int32)
        zoom, error = _encode_centres(centres, grid, codes.words.view(np.int16), codes, terms)
        tiled = rows.words, codes.words, self._code_panel, float(_INT32_MAX)
        return CodeScorer(*tiled, rows.squares, rows.errors, terms, codes.squares, error, zoom, grid.scale)

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        """The labels, ties to the lowest centre. `drifts` bounds each centre's move since the last call."""
        (n, n_features), k = self._X.shape, len(centres)
        floats = FloatScorer(self._X, centres, *self._floats)
        bounds = self._blind if drifts is None else Bounds(*self._blind[:2], drifts, *self._gaps)
        if len(bounds.gaps):
            _measure_gaps(count_blocks(k, WIDTH), k * k * (0.3 + 0.03 * n_features), floats, bounds)
        codes = None if self._coded is None else self._code_scorer(centres, *self._coded)
        tallies = np.zeros((len(floats.panel), 8), np.int64)
        each = 5 + 0.2 * n_features + k * (0.1 + 0.02 * n_features)
        nanoseconds = n + each * (n if drifts is None else min(n, 2 * self._survivors))
        arguments = codes, floats, bounds, self._space, self._block_size, self._labels, tallies
        _assign(count_blocks(n, self._block_size), nanoseconds, *arguments)
        self._survivors, failed = tallies.sum(axis=0)[:2].tolist()
        if failed > max(0.6 * self._survivors, n / 16):
            self._coded = None
        return self.labels
