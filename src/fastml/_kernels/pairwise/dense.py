"""Distance matrices of dense rows: the tile, with the entries that it cannot vouch for recomputed exactly."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.embedding import central_values, centre_rows, embed
from fastml._kernels.primitives.metrics import UNDERFLOW, Cosine, Euclidean, Metric
from fastml._kernels.primitives.panels import pack_panels, padded
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import (
    ALL_LANES,
    FREE_SUBTRACTION,
    ROWS,
    SQUARE,
    WIDTH,
    Products,
    tile,
    transpose_square,
)
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel, shared_block_size

# Which entries a kernel fills. The output is flat; CONDENSED holds the upper triangle row after row.
FULL, UPPER, CONDENSED = range(3)

PANEL_BYTES_IN_CACHE = 192 * 1024
BLOCK_STEPS = 2e9  # the most work in one block, so that Ctrl-C is seen soon
MIRROR_ROWS = 64
# From here on, one operation less in a step pays for centring.
PRODUCT_FORM_FEATURES, PRODUCT_FORM_ROWS = 48, 480 if FREE_SUBTRACTION else 128
MIRROR_ROW_BYTES = 256  # from here on, copying an entry is cheaper than computing it
# An expansion below this share of its positive terms has lost too many digits to cancellation.
TRUSTED_SHARE = {4: 2.0**-2, 8: 2.0**-9}
TRUSTED_COSINE_DISTANCE = {4: 2.0**-10, 8: 2.0**-24}


class Expansion(NamedTuple):
    """`min(row_terms[i] + column_terms[j] + factor * product, ceiling)`, trusted above `share` of the terms."""

    row_terms: np.ndarray
    column_terms: np.ndarray
    factor: float
    share: float
    ceiling: float


@inlined
def _row_start(layout: int, i: int, n_columns: int) -> int:
    return i * n_columns - ((i + 1) * (i + 2) // 2 if layout == CONDENSED else 0)


@inlined
def _finish_row(
    metric: Metric, totals: np.ndarray, r: int, expansion: Expansion | None, i: int, left: int
) -> tuple[Vec, Vec, Vec]:
    """Row r of the tile, which is row i of the matrix: its totals, what is left of them beyond doubt, its distances."""
    values = margins = simd.load(totals, (r, 0), WIDTH)
    if expansion is None:
        return values, margins, metric.finish(values)
    terms = simd.load(expansion.column_terms, left, WIDTH) + expansion.row_terms[np.uintp(i)]
    values = terms + values * expansion.factor
    return values, values - terms * expansion.share, metric.finish(simd.minimum(values, expansion.ceiling))


@parallel
def _fill_by_tile(
    team: np.ndarray,
    metric: Metric,
    step: Metric,
    X: np.ndarray,
    Y: np.ndarray,
    rows: np.ndarray,
    panels: np.ndarray,
    expansion: Expansion | None,
    least: float,
    layout: int,
    block_rows: int,
    out: np.ndarray,
) -> None:
    """Fill `out` from `rows` and `panels`, the prepared X and Y. Totals at or below `least` are recomputed."""
    join(team)
    totals = simd.stack_array(out.dtype, ROWS, WIDTH)
    starts, n_columns = simd.stack_array(np.int64, None, ROWS), len(Y)
    run = max(1, PANEL_BYTES_IN_CACHE // (panels.shape[1] * WIDTH * panels.itemsize))
    for block in claim(team):
        top, bottom = block * block_rows, min((block + 1) * block_rows, len(X))
        for first_panel in range(0 if layout == FULL else top // WIDTH, len(panels), run):
            for first in range(top, bottom, ROWS):
                for r in range(ROWS):
                    starts[r] = _row_start(layout, first + r, n_columns)
                start = first_panel if layout == FULL else max(first_panel, first // WIDTH)
                for p in range(start, min(first_panel + run, len(panels))):
                    tile(step, rows, None, first, panels[np.uintp(p)], totals)
                    left = p * WIDTH
                    if (
                        first + ROWS <= bottom
                        and left + WIDTH <= n_columns
                        and (layout != CONDENSED or left >= first + ROWS)
                    ):
                        sums, lowest = simd.splat(0, out.dtype, WIDTH), simd.splat(np.inf, out.dtype, WIDTH)
                        for r in range(ROWS):
                            values, margins, distances = _finish_row(metric, totals, r, expansion, first + r, left)
                            simd.store(out, starts[r] + left, distances)
                            sums, lowest = sums + values, simd.minimum(lowest, margins)
                        if simd.bits((lowest > least) & (sums < np.inf)) == ALL_LANES:
                            continue
                    for r in range(min(ROWS, bottom - first)):  # at an edge, or in doubt
                        i = first + r
                        values, margins, distances = _finish_row(metric, totals, r, expansion, i, left)
                        at = starts[r] + left
                        low, high = (max(0, i + 1 - left) if layout == CONDENSED else 0), min(WIDTH, n_columns - left)
                        if high - low == WIDTH:
                            simd.store(out, at, distances)
                        else:
                            simd.store(totals, (r, 0), distances)
                            for lane in range(low, high):
                                out[at + lane] = totals[r, lane]
                        doubtful = simd.bits(~((margins > least) & (values < np.inf)))
                        while doubtful:
                            lane = simd.lowest_bit(doubtful)
                            doubtful &= doubtful - 1
                            if low <= lane < high:
                                out[at + lane] = metric.distance(X[i], Y[left + lane])


@parallel
def _fill_by_pair(
    team: np.ndarray, metric: Metric, X: np.ndarray, Y: np.ndarray, layout: int, run: int, out: np.ndarray
) -> None:
    """Fill `out` with exact distances. A block is `run` consecutive entries of the full matrix."""
    join(team)
    for block in claim(team):
        start, stop = block * run, min((block + 1) * run, len(X) * len(Y))
        for i in range(start // len(Y), (stop - 1) // len(Y) + 1):
            at = _row_start(layout, i, len(Y))
            for j in range(max(start - i * len(Y), 0 if layout == FULL else i + 1), min(stop - i * len(Y), len(Y))):
                out[at + j] = metric.distance(X[i], Y[j])


@parallel
def _mirror(team: np.ndarray, matrix: np.ndarray) -> None:
    """Overwrite the strict lower triangle with the upper one."""
    join(team)
    for block in claim(team):
        top, bottom = block * MIRROR_ROWS, min((block + 1) * MIRROR_ROWS, len(matrix))
        copied = top if bottom - top == MIRROR_ROWS else 0
        for j in range(0, copied, SQUARE):
            for i in range(top, bottom, SQUARE):
                transpose_square(matrix, None, j, i, matrix, i, j)
        for j in range(copied, bottom):
            for i in range(max(top, j + 1), bottom):
                matrix[i, j] = matrix[j, i]


def _mostly_trusted(X: np.ndarray, Y: np.ndarray, centre: np.ndarray) -> bool:
    """Whether the product form settles most of a sample of pairs. It does not in far-apart groups."""
    picks = np.arange(1, 33)
    x, y = X[picks * 2654435761 % len(X)], Y[picks * 40503 % len(Y)]
    with np.errstate(all="ignore"):
        apart, x_out, y_out = (np.einsum("ij,ij->i", rows, rows) for rows in (x - y, x - centre, y - centre))
        return int(np.count_nonzero(apart > (x_out + y_out) * TRUSTED_SHARE[X.itemsize])) >= 26


def _launch_tiles(
    metric: Metric, X: np.ndarray, Y: np.ndarray, rows: np.ndarray, columns: np.ndarray, expansion: Expansion | None,
    least: float, layout: int, out: np.ndarray,
) -> None:  # fmt: skip
    block_rows = shared_block_size(len(X), min(max(192, 2**16 // Y.size), int(BLOCK_STEPS / Y.size)), ROWS)
    nanoseconds = len(X) * padded(len(Y)) * (0.1 + 0.006 * X.shape[1]) * X.itemsize
    step = metric if expansion is None else Products()
    arguments = (metric, step, X, Y, rows, pack_panels(columns), expansion, least, layout, block_rows, out)
    _fill_by_tile(count_blocks(len(X), block_rows), nanoseconds, *arguments)


def _fill_angles(metric: Cosine, X: np.ndarray, Y: np.ndarray, similarity: bool, layout: int, out: np.ndarray) -> None:
    rows = embed(metric, X)
    terms = np.full(padded(max(len(X), len(Y))), 0.0 if similarity else 1.0, X.dtype)
    if similarity:
        expansion, least = Expansion(terms, terms, 2.0, 0.0, 2.0), -np.inf
    else:
        expansion, least = Expansion(terms, terms, -2.0, TRUSTED_COSINE_DISTANCE[X.itemsize], 4.0), 0.0
    _launch_tiles(metric, X, Y, rows, rows if Y is X else embed(metric, Y), expansion, least, layout, out)


def _fill(metric: Metric, X: np.ndarray, Y: np.ndarray, layout: int, out: np.ndarray) -> int:
    """Fill `out` by the fastest route, and return the layout used: UPPER may stand in for FULL if Y is X."""
    n_pairs, n_features = len(X) * len(Y), X.shape[1]
    tiled = metric.is_direct() or isinstance(metric, Cosine)
    if not tiled or min(len(X), len(Y)) <= 2 or n_pairs * (n_features + 16) < 8000:
        each = 5 + 0.2 * n_features if metric.is_direct() else 40 + 2 * n_features
        run = int(20_000 / each) + 1
        layout = UPPER if X is Y and layout == FULL else layout
        _fill_by_pair(count_blocks(n_pairs, run), n_pairs * each, metric, X, Y, layout, run, out)
    elif isinstance(metric, Cosine):
        _fill_angles(metric, X, Y, False, layout, out)
    else:
        rows, columns, expansion = X, Y, None
        if (
            isinstance(metric, Euclidean)
            and n_features >= PRODUCT_FORM_FEATURES
            and min(len(X), len(Y)) >= PRODUCT_FORM_ROWS
            and _mostly_trusted(X, Y, centre := central_values(Y))
        ):
            rows, row_squares = centre_rows(X, centre)
            columns, column_squares = (rows, row_squares) if Y is X else centre_rows(Y, centre)
            expansion = Expansion(row_squares, column_squares, -2.0, TRUSTED_SHARE[X.itemsize], np.inf)
        _launch_tiles(metric, X, Y, rows, columns, expansion, metric.least_total(UNDERFLOW[X.itemsize]), layout, out)
    return layout


def square_layout(X: np.ndarray, Y: np.ndarray) -> int:
    return UPPER if Y is X and X.shape[1] * X.itemsize >= MIRROR_ROW_BYTES else FULL


def complete(matrix: np.ndarray, layout: int) -> None:
    if layout == UPPER:
        _mirror(count_blocks(len(matrix), MIRROR_ROWS), 0.1 * matrix.nbytes, matrix)


def distance_matrix(metric: Metric, X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """All distances between the rows of X and Y, in their dtype; symmetric with a zero diagonal if Y is X."""
    matrix = np.empty((len(X), len(Y)), X.dtype)
    flat = matrix.reshape(-1)
    complete(matrix, _fill(metric, X, Y, square_layout(X, Y), flat))
    if Y is X:
        flat[:: len(X) + 1] = 0
    return matrix


def condensed_distances(metric: Metric, X: np.ndarray) -> np.ndarray:
    """The strict upper triangle of the distance matrix of X, row after row."""
    out = np.empty(len(X) * (len(X) - 1) // 2, X.dtype)
    _fill(metric, X, X, CONDENSED, out)
    return out


def cosine_matrix(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The cosines between the rows of X and Y."""
    matrix, layout = np.empty((len(X), len(Y)), X.dtype), square_layout(X, Y)
    _fill_angles(Cosine(False, 0.0), X, Y, True, layout, matrix.reshape(-1))
    complete(matrix, layout)
    return matrix
