"""The best split of one column from the running sums of its bins. All is in the units of the histograms."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.ensembles.histograms import COUNT, CURVATURE, LANES, PLANE, SLOPE
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined, outlined

SPLIT = np.dtype(
    [
        *[(name, "f8") for name in ("gain", "slope", "curvature", "count")],  # the sums are those on the left
        ("lefts", "i8", (4,)),  # for categories, a bit for each bin
        *[(name, "i4") for name in ("column", "bin")],
        *[(name, "u1") for name in ("missing_left", "saw_missing")],
    ],
    align=True,
)
SMOOTHING = 10.0  # of a category's mean, and the rows' worth of curvature that it needs to be sorted at all


class Terms(NamedTuple):
    penalty: float
    least_rows: int
    least_curvature: float
    curvature_scale: float


class Bounds(NamedTuple):
    """On the values of a node's children; as in `Trend`."""

    direction: int
    low: float
    high: float


@inlined
def value_of(slope: Vec, curvature: Vec, terms: Terms, bounds: Bounds) -> Vec:
    """For scalars too."""
    return simd.minimum(simd.maximum(slope / (curvature + terms.penalty), bounds.low), bounds.high)


@outlined
def _best_prefix(
    sums: np.ndarray, n: int, added: tuple[float, ...], totals: tuple[float, ...], terms: Terms, bounds: Bounds
) -> tuple[float, int]:
    """The best merit of the first n running sums plus `added` as a left side, and the first that has it."""
    best, places = simd.splat(-np.inf, np.float64, LANES), simd.splat(0, np.int64, LANES)
    free = bounds.direction == 0 and bounds.low == -np.inf and bounds.high == np.inf
    for at in range(0, n, LANES):
        counts = simd.load(sums, (COUNT, at), LANES) + added[COUNT]
        allowed = (simd.minimum(counts, totals[COUNT] - counts) >= terms.least_rows) & simd.first_lanes(n - at, LANES)
        left, left_curvature = (
            simd.load(sums, (SLOPE, at), LANES) + added[SLOPE],
            simd.load(sums, (CURVATURE, at), LANES) + added[CURVATURE],
        )
        right, right_curvature = totals[SLOPE] - left, totals[CURVATURE] - left_curvature
        allowed &= simd.minimum(left_curvature, right_curvature) >= terms.least_curvature
        if free:
            left_curvature, right_curvature = left_curvature + terms.penalty, right_curvature + terms.penalty
            merits = (left * left * right_curvature + right * right * left_curvature) / (
                left_curvature * right_curvature
            )
        else:
            low, high = value_of(left, left_curvature, terms, bounds), value_of(right, right_curvature, terms, bounds)
            merits, allowed = left * low + right * high, allowed & ((high - low) * bounds.direction >= 0)
        better = allowed & (merits > best)
        best, places = simd.select(better, merits, best), simd.select(better, at, places)
    top = simd.lane_max(best)
    return top, simd.lane_min(
        simd.select(best == top, places + simd.convert(simd.lane_numbers(LANES), np.int64), PLANE)
    )


@inlined
def bin_sum(sums: np.ndarray, plane: int, number: int) -> float:
    return sums[plane, number] - (sums[plane, number - 1] if number else 0.0)


@inlined
def _sort_categories(sums: np.ndarray, n_bins: int, totals: tuple[float, ...], terms: Terms, order: np.ndarray) -> int:
    """List the bins with enough rows by falling smoothed mean; return their number."""
    keys, bins, n = simd.stack_array(np.float64, None, PLANE), simd.stack_array(np.int32, None, PLANE), 0
    for number in range(n_bins):
        curvature = bin_sum(sums, CURVATURE, number)
        keys[n], bins[n] = bin_sum(sums, SLOPE, number) / (curvature + SMOOTHING * terms.curvature_scale), number
        n += curvature * totals[COUNT] >= SMOOTHING * totals[CURVATURE] * (1 - 2.0**-30)
    for at in range(n):
        place = 0
        for other in range(n):
            place += (keys[other] > keys[at]) | ((keys[other] == keys[at]) & (other < at))
        order[place] = bins[at]
    return n


@inlined
def _search_categories(
    categories: np.ndarray | None,
    sums: np.ndarray,
    missing: int,
    totals: tuple[float, ...],
    terms: Terms,
    bounds: Bounds,
    split: np.void,
) -> None:
    """The left side is up to half of the sorted categories, from either end."""
    if categories is None:
        return
    order, sorted_sums = simd.stack_array(np.int32, None, PLANE), simd.stack_array(np.float64, 3, PLANE)
    n = _sort_categories(sums, missing + 1, totals, terms, order)
    for end in range(2 if n > 1 else 0):
        for plane in range(3):
            total = 0.0
            for at in range((n + 1) // 2):
                total += bin_sum(sums, plane, order[n - 1 - at if end else at])
                sorted_sums[plane, at] = total
        merit, last = _best_prefix(sorted_sums, (n + 1) // 2 - end, (0.0, 0.0, 0.0), totals, terms, bounds)
        if merit > split["gain"]:
            split["gain"], split["slope"] = merit, sorted_sums[SLOPE, last]
            split["curvature"], split["count"], lefts = (
                sorted_sums[CURVATURE, last],
                sorted_sums[COUNT, last],
                split["lefts"],
            )
            for word in range(4):
                lefts[word] = 0
            for at in range(last + 1):
                number = order[n - 1 - at if end else at]
                lefts[number >> 6] |= 1 << (number & 63)
            split["missing_left"], split["saw_missing"] = lefts[missing >> 6] >> (missing & 63) & 1, True


@inlined
def search_bins(
    categories: np.ndarray | None,
    sums: np.ndarray,
    column: int,
    missing: int,
    terms: Terms,
    bounds: Bounds,
    value: float,
    split: np.void,
) -> None:
    """Fill `split`; its gain is -inf if none beats the node's own value. `missing` is the last bin."""
    totals = sums[SLOPE, missing], sums[CURVATURE, missing], sums[COUNT, missing]
    split["gain"], split["column"] = -np.inf, column
    if categories is not None and categories[column]:
        _search_categories(categories, sums, missing, totals, terms, bounds, split)
    else:
        saw_missing = bin_sum(sums, COUNT, missing) > 0
        for to_left in range(1 + saw_missing):
            added = (
                to_left * bin_sum(sums, SLOPE, missing),
                to_left * bin_sum(sums, CURVATURE, missing),
                to_left * bin_sum(sums, COUNT, missing),
            )
            merit, last = _best_prefix(sums, missing - to_left, added, totals, terms, bounds)
            if merit > split["gain"]:
                split["gain"], split["bin"], split["slope"] = merit, last, sums[SLOPE, last] + added[SLOPE]
                split["curvature"], split["count"] = (
                    sums[CURVATURE, last] + added[CURVATURE],
                    sums[COUNT, last] + added[COUNT],
                )
                split["missing_left"] = to_left if saw_missing else 2 * split["count"] > totals[COUNT]
                split["saw_missing"] = saw_missing
    own = totals[SLOPE] * value
    split["gain"] = split["gain"] - own if split["gain"] > own + abs(own) * 2.0**-40 else -np.inf
