"""Whether two rows are within eps, from the total of steps between their embedded forms."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import UNDERFLOW, Cosine, Haversine, Metric
from fastml._kernels.primitives.simd import Vec
from fastml._runtime.compile import inlined, outlined


class Radius(NamedTuple):
    eps: float
    sure: float  # a total below this is within eps
    beyond: float  # and one above this is not


def make_radius(metric: Metric, eps: float, embedded: np.ndarray, share: float, slack: float = 0.0) -> Radius:
    """For totals that are off by `share`, between rows whose distance is off by `slack`."""
    near, far = max(eps - slack, 0.0), min(eps + slack, 1e150)
    if isinstance(metric, Haversine):
        sure = max(2 * math.sin(min(near, 3.0) / 2) - 1e-14, 0.0) ** 2
    elif isinstance(metric, Cosine) and embedded.any(axis=1).all():
        sure = max(math.sqrt(2 * min(near, 2.0)) * (1 - 1e-6) - 2 * metric.rounding, 0.0) ** 2
    else:
        sure = metric.reach(min(near, 1e150)) if metric.is_direct() else 0.0
    tiny, most = UNDERFLOW[embedded.itemsize], float(np.finfo(embedded.dtype).max) / 4
    reach = metric.reach(far) * (1 + share) + tiny
    return Radius(eps, min(sure * (1 - share) - tiny, most), reach if reach < most and far < 1e150 else np.inf)


@outlined
def _is_within(metric: Metric, x: np.ndarray, y: np.ndarray, eps: float) -> bool:
    return metric.distance(x, y) <= eps


@inlined
def lanes_within(
    metric: Metric, radius: Radius, totals: Vec, among: int, X: np.ndarray, row: int, ids: np.ndarray
) -> int:
    """Those of the lanes `among`, which stand for the rows `ids`, that are within eps of this row."""
    found = simd.bits(totals < radius.sure) & among
    doubtful = simd.bits(totals <= radius.beyond) & among & ~found
    while doubtful:
        lane, doubtful = simd.lowest_bit(doubtful), doubtful & (doubtful - 1)
        found |= np.int64(_is_within(metric, X[row], X[ids[lane]], radius.eps)) << lane
    return found
