"""The metrics, each a named tuple whose methods kernels call."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import exp2, log2
from fastml._kernels.primitives.simd import Vec
from fastml._kernels.primitives.tile import Products, accumulate, takes_largest
from fastml._runtime.compile import inlined, kernel_protocol, outlined

IN_ORDER_FEATURES = 16  # up to here the features are added in order, as the kd-tree's lanes add them
LANES, DOUBLE_LANES = 8, 16
UNDERFLOW = {4: 1e-30, 8: 1e-290}  # by item size: a sum of squares below this may have lost digits
LEAST_SAFE_SQUARE = UNDERFLOW[8]
_SMALL_ANGLE = 1e-5
_LEAST_NORMAL = 2.0**-1022
Form = tuple[float, float, float]


@kernel_protocol
class Metric:
    """A metric that is a total of steps. Each is also a named tuple of its parameters, of which Numba needs one."""

    step = "square"  # what the tile and the kd-tree add up over the features of embedded rows

    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        """The exact distance: float64 arithmetic, safe from overflow and underflow. Every search ranks by this."""
        return self.finish(total_steps(self, x, y))

    def reach(self, limit: float) -> float:
        """The largest exact total of steps that a pair within `limit` can have."""
        return limit

    def is_direct(self) -> bool:
        """Whether `finish(total)` is the distance itself, for finite totals above `least_total`."""
        return True

    def finish(self, total: Any) -> Any:
        """The distance for a total of steps, or for a vector of them."""
        return total

    def least_total(self, tiny: float) -> float:
        """`tiny`, the size below which a sum of squares may have underflowed, if that matters here; else -1."""
        return -1.0


class _Filtered(Metric):
    """A metric for which the total of steps only filters."""

    def is_direct(self) -> bool:
        return False


class _Width(NamedTuple):
    n_features: int


@inlined
def doubles(row: np.ndarray, start: int) -> Vec:
    return simd.convert(simd.load(row, start, LANES), np.float64)


@inlined
def last_doubles(row: np.ndarray, start: int) -> Vec:
    """LANES values from `start` as float64, zero past the end of the row."""
    return simd.convert(simd.load_rest(row, start, LANES), np.float64)


@inlined
def total_steps(metric: Metric | Products, x: np.ndarray, y: np.ndarray) -> float:
    """The metric's steps over two rows, in float64."""
    n = len(x)
    if n <= IN_ORDER_FEATURES:
        total = 0.0
        for f in range(n):
            total = accumulate(metric, total, np.float64(x[f]), np.float64(y[f]))
        return total
    even = odd = simd.splat(0, np.float64, LANES)
    f = 0
    while f + 2 * LANES <= n:
        even = accumulate(metric, even, doubles(x, f), doubles(y, f))
        odd = accumulate(metric, odd, doubles(x, f + LANES), doubles(y, f + LANES))
        f += 2 * LANES
    while f < n:
        even = accumulate(metric, even, last_doubles(x, f), last_doubles(y, f))
        f += LANES
    return simd.lane_max(simd.maximum(even, odd)) if takes_largest(metric) else simd.lane_sum(even + odd)


@inlined
def unit_scale(largest: float) -> float:
    """The power of two that brings `largest` near 1. Multiplying by it rounds nothing."""
    return math.ldexp(1.0, min(-math.frexp(largest)[1], 1000))


@outlined
def _rescaled_euclidean(x: np.ndarray, y: np.ndarray) -> float:
    largest, total = total_steps(Chebyshev(len(x)), x, y), 0.0
    if largest == 0:
        return 0.0
    scale = unit_scale(largest)
    for f in range(len(x)):
        difference = (np.float64(x[f]) - y[f]) * scale
        total += difference * difference
    return math.sqrt(total) / scale


class Euclidean(Metric, NamedTuple("Euclidean", [("squared", bool)])):
    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        total = total_steps(self, x, y)
        if self.squared:
            return total
        safe = x.itemsize == y.itemsize == 4 or LEAST_SAFE_SQUARE < total < np.inf  # float32 squares always fit
        return math.sqrt(total) if safe else _rescaled_euclidean(x, y)

    def reach(self, limit: float) -> float:
        return limit if self.squared else limit * limit

    def finish(self, total: Any) -> Any:
        return total if self.squared else simd.sqrt(total)

    def least_total(self, tiny: float) -> float:
        return tiny


class Manhattan(Metric, _Width):
    step = "absolute"


class Chebyshev(Metric, _Width):
    step = "largest"


class Hamming(Metric, _Width):
    step = "unequal"

    def reach(self, limit: float) -> float:
        return limit * self.n_features

    def finish(self, total: Any) -> Any:
        return total / self.n_features


class Minkowski(_Filtered, NamedTuple("Minkowski", [("p", float), ("stretch", float)])):
    """Any order but 1, 2 and infinity. Searches filter by the Euclidean distance, at most `stretch` times this."""

    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        largest = total_steps(Chebyshev(len(x)), x, y)
        if not 0 < largest < np.inf:
            return largest
        if self.p <= 16 and self.p == int(self.p):  # exact on small integers, so their ties stay ties
            scale = unit_scale(largest)
            totals = simd.splat(0, np.float64, LANES)
            for f in range(0, len(x), LANES):
                base = simd.absolute(last_doubles(x, f) - last_doubles(y, f)) * scale
                power = base
                for _ in range(int(self.p) - 1):
                    power *= base
                totals += power
            total, exponent = math.frexp(simd.lane_sum(totals))
            whole = exponent // int(self.p)  # equal sums get equal roots, whatever scale each had
            return math.ldexp(math.ldexp(total, exponent - whole * int(self.p)) ** (1 / self.p), whole) / scale
        totals = simd.splat(0, np.float64, DOUBLE_LANES)
        for f in range(0, len(x), DOUBLE_LANES):
            u, w = simd.load_rest(x, f, DOUBLE_LANES), simd.load_rest(y, f, DOUBLE_LANES)
            shares = simd.absolute(simd.convert(u, np.float64) - simd.convert(w, np.float64)) / largest
            totals += simd.select(shares > 0, exp2(log2(simd.maximum(shares, _LEAST_NORMAL)) * self.p), 0)
        return simd.lane_sum(totals) ** (1 / self.p) * largest

    def reach(self, limit: float) -> float:
        return (limit * self.stretch) ** 2


@outlined
def standardiser(x: np.ndarray, centred: bool) -> Form:
    """`scale, first, mean` such that `x * scale - first - mean` is near 1 in size and, if asked, centred.

    Taking the first value off before the mean leaves a constant row exactly zero, and loses nothing to an offset.
    """
    sizes = simd.splat(0, np.float64, LANES)
    for f in range(0, len(x), LANES):
        sizes = simd.maximum(sizes, simd.absolute(last_doubles(x, f)))
    scale = unit_scale(simd.lane_max(sizes))
    if not centred:
        return scale, 0.0, 0.0
    first = x[0] * scale
    sums = simd.splat(0, np.float64, LANES)
    for f in range(0, len(x), LANES):
        sums += standardised(x, f, (scale, first, 0.0))
    return scale, first, simd.lane_sum(sums) / len(x)


@inlined
def _under(form: Form, values: Vec) -> Vec:
    return values * form[0] - form[1] - form[2]


@inlined
def standardised(x: np.ndarray, start: int, form: Form) -> Vec:
    """LANES values of a row under its `standardiser`, zero past its end."""
    return simd.select(simd.first_lanes(len(x) - start, LANES), _under(form, last_doubles(x, start)), 0)


@inlined
def _products(x: np.ndarray, x_form: Form, y: np.ndarray, y_form: Form) -> tuple[float, float, float]:
    xy = xx = yy = simd.splat(0, np.float64, LANES)
    whole = len(x) - len(x) % LANES
    for f in range(0, whole, LANES):
        u, w = _under(x_form, doubles(x, f)), _under(y_form, doubles(y, f))
        xy, xx, yy = xy + u * w, xx + u * u, yy + w * w
    if whole < len(x):
        u, w = standardised(x, whole, x_form), standardised(y, whole, y_form)
        xy, xx, yy = xy + u * w, xx + u * u, yy + w * w
    return simd.lane_sum(xy), simd.lane_sum(xx), simd.lane_sum(yy)


class Cosine(_Filtered, NamedTuple("Cosine", [("centred", bool), ("rounding", float)])):
    """Cosine distance or, on centred rows, correlation distance. A row without direction is at 1 from all.

    `rounding` is how far rounding may move an embedded row.
    """

    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        x_form = y_form = (1.0, 0.0, 0.0)
        xy, xx, yy = (0.0, 0.0, 0.0) if self.centred else _products(x, x_form, y, y_form)
        if not (1e-60 < xx < 1e60 and 1e-60 < yy < 1e60):
            x_form, y_form = standardiser(x, self.centred), standardiser(y, self.centred)
            xy, xx, yy = _products(x, x_form, y, y_form)
        # This form rounds alike for all integer rows at one angle.
        cosine = math.copysign(math.sqrt(min(xy * xy / (xx * yy), 1.0)), xy) if xx * yy > 0 else 0.0
        if 1 - cosine > _SMALL_ANGLE:
            return 1 - cosine
        # 1 - cos = sin^2 / (1 + cos), from the part of each row that the other does not explain
        x_rests = y_rests = simd.splat(0, np.float64, LANES)
        for f in range(0, len(x), LANES):
            u, w = standardised(x, f, x_form), standardised(y, f, y_form)
            x_rest, y_rest = u * yy - w * xy, w * xx - u * xy
            x_rests, y_rests = x_rests + x_rest * x_rest, y_rests + y_rest * y_rest
        return (simd.lane_sum(x_rests) / yy + simd.lane_sum(y_rests) / xx) / (xx * yy * 2 * (1 + cosine))

    def reach(self, limit: float) -> float:
        return (math.sqrt(2 * limit) * (1 + 1e-6) + 2 * self.rounding) ** 2

    def finish(self, total: Any) -> Any:
        return total * 0.5


class Haversine(_Filtered, _Width):
    """The angle between two (latitude, longitude) pairs in radians. Searches filter by the chord."""

    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        x_latitude, y_latitude = np.float64(x[0]), np.float64(y[0])
        north, east = math.sin((x_latitude - y_latitude) / 2), math.sin((np.float64(x[1]) - y[1]) / 2)
        half_chord_squared = north * north + math.cos(x_latitude) * math.cos(y_latitude) * (east * east)
        return 2 * math.asin(math.sqrt(min(max(half_chord_squared, 0.0), 1.0)))

    def reach(self, limit: float) -> float:
        return (limit + 1e-14) ** 2  # the chord is shorter than the arc


class Gower(_Filtered, _Width):
    """The mean, over the columns where neither row has NaN, of the differences up to 1. No search takes it."""

    def distance(self, x: np.ndarray, y: np.ndarray) -> float:
        totals, n_shared = simd.splat(0, np.float64, LANES), 0
        for f in range(0, len(x), LANES):
            sizes = simd.absolute(last_doubles(x, f) - last_doubles(y, f))
            is_shared = (sizes >= 0) & simd.first_lanes(len(x) - f, LANES)
            totals += simd.select(is_shared, simd.minimum(sizes, 1), 0)
            n_shared += simd.count_bits(simd.bits(is_shared))
        return simd.lane_sum(totals) / n_shared if n_shared else 1.0
