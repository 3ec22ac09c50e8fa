"""The two forms in which the tile compares rows with centres, each with the bounds on its error."""

from typing import NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.codes import PULLED_IN_SQUARE, RADIUS, Codes, Grid, encode
from fastml._kernels.primitives.metrics import UNDERFLOW
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import relative_error
from fastml._runtime.compile import kernel, kernel_protocol

UP, DOWN, TINY, HUGE = 1 + 2.0**-21, 1 - 2.0**-21, 1e-35, 3e38  # for rounding float32 bounds outwards
WORST_CODE_SCORE = 2.0**31 - 1
SINGLE_SLACK = 2048  # covers the rounding of a squared distance between codes in float32


@kernel_protocol
class Scorer(Protocol):
    """It also has the tile's `rows` and `centres`, all the rows as `panels` or none, and the `worst` score."""

    def centre_scores(self, totals: Vec, centre: int) -> Vec:
        """Scores that rise with the distance to the centre."""

    def settle(self, best: Vec, second: Vec, labels: Vec, ids: Vec) -> tuple[Vec, Vec, Vec]:
        """The highest score that the nearest centre can have; and float32 bounds on the two scores' distances."""

    def least_distances(self, scores: Vec, squares: Vec, errors: Vec) -> Vec:
        """For codes only: float32 lower bounds on the distances of rows with these squares and errors."""


class FloatScorer(NamedTuple):
    rows: np.ndarray
    centres: np.ndarray
    panels: np.ndarray
    worst: float
    error: float
    underflow: float

    def centre_scores(self, totals: Vec, centre: int) -> Vec:
        return totals

    def settle(self, best: Vec, second: Vec, labels: Vec, ids: Vec) -> tuple[Vec, Vec, Vec]:
        most, least = best * (1 + self.error) + self.underflow, second * (1 - self.error) - self.underflow
        upper = simd.sqrt(simd.convert(most, np.float32) + TINY)
        lower = simd.sqrt(simd.maximum(simd.minimum(simd.convert(least, np.float32), HUGE) - TINY, 0))
        return most * (1 + 2 * self.error) + self.underflow, upper * UP, lower * DOWN


def float_scorer(X: np.ndarray, centres: np.ndarray) -> FloatScorer:
    return FloatScorer(X, centres, X[:0, :, None], np.inf, relative_error(X), UNDERFLOW[X.itemsize])


class CodeScorer(NamedTuple):
    """Centres have a finer grid than rows, by `zoom`, since they tend to lie nearer the middle."""

    rows: np.ndarray
    centres: np.ndarray
    panels: np.ndarray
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
        squares, error = simd.gather(self.squares, ids), simd.gather(self.errors, ids)
        base, step, blur = simd.convert(squares, np.float64), 2 / self.zoom, self.centre_error
        near = simd.sqrt(simd.convert(base + simd.convert(best, np.float64) * step + 4, np.float32)) * UP + blur
        # Rounding the row moves a distance by its error at most, and a difference of two squared distances by
        # twice its error times the distance between the two centres.
        beaten = simd.minimum(near + error * 2, simd.sqrt(near * near + error * (4.01 * RADIUS / self.zoom)))
        beaten = simd.convert(beaten * UP + blur, np.float64)
        cutoff = simd.convert(simd.minimum((beaten * beaten - base + 8) * (1 / step) + 1, self.worst), np.int32)
        longest = (
            simd.maximum(squares, simd.gather(self.centre_squares, labels)) if len(self.centre_squares) else squares
        )
        cutoff = simd.select(longest < PULLED_IN_SQUARE, cutoff, self.worst)
        return cutoff, (near + error) * (UP / self.scale), self.least_distances(second, squares, error)

    def least_distances(self, scores: Vec, squares: Vec, errors: Vec) -> Vec:
        far = simd.convert(scores, np.float32) * (2 / self.zoom) + (simd.convert(squares, np.float32) - SINGLE_SLACK)
        return (simd.sqrt(simd.maximum(far, 0)) * DOWN - self.centre_error - errors) * (DOWN / self.scale)


@kernel
def _longest_offset(centres: np.ndarray, middle: np.ndarray) -> float:
    longest = 0.0
    for centre in centres:
        squares = simd.splat(0, centres.dtype, 16)
        for f in range(0, len(centre), 16):
            offsets = simd.load_rest(centre, f, 16) - simd.load_rest(middle, f, 16)
            squares += offsets * offsets
        longest = max(longest, simd.lane_sum(squares))
    return np.sqrt(longest)


def code_scorer(grid: Grid, rows: Codes, panels: np.ndarray, centres: np.ndarray) -> CodeScorer:
    wanted = 0.97 * RADIUS / max(_longest_offset(centres, grid.centre) * grid.scale, 32.0)
    zoom = max(1.0, int(16 * wanted) / 16)
    codes = encode(centres, Grid(grid.centre, grid.scale * zoom))
    terms = (codes.squares * (0.5 / zoom)).astype(np.int32)
    pulled_in = codes.squares if wanted < 1 else codes.squares[:0]
    measures = rows.squares, rows.errors, terms, pulled_in, float(codes.errors.max()) / zoom
    return CodeScorer(rows.words, codes.words, panels, WORST_CODE_SCORE, *measures, zoom, grid.scale)
