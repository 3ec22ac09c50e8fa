"""Columns cut into a few bins each."""

from typing import NamedTuple

import numpy as np

from fastml.reference.pairwise import Floats, Indices
from fastml.reference.quantiles import step_quantiles


class BinnedColumn(NamedTuple):
    """`labels` has each bin's upper edge, or its category. The bin after those is that of the missing values."""

    bins: Indices
    labels: Floats
    by_category: bool


def bin_numbers(column: Floats, weights: Floats, max_bins: int) -> BinnedColumn:
    """Cut between all neighbouring values if there are few, and else at evenly spaced weighted quantiles."""
    known = ~np.isnan(column)
    distinct = np.unique(column[known])
    below, above = distinct[:-1], distinct[1:]
    if len(distinct) > max_bins:
        below, above = step_quantiles(column[known], weights[known], np.arange(1, max_bins) / max_bins)
    edges = np.append(np.unique(below / 2 + above / 2), np.inf)
    return BinnedColumn(edges.searchsorted(column), edges, False)  # NaN sorts after inf


def bin_categories(column: Floats, weights: Floats, max_bins: int) -> BinnedColumn:
    """Give a bin to each of the heaviest categories, the lowest in a tie. The rest count as missing."""
    known = ~np.isnan(column)
    categories, codes = np.unique(column[known], return_inverse=True)
    kept = np.sort(categories[np.argsort(-np.bincount(codes, weights[known]), kind="stable")[:max_bins]])
    return BinnedColumn(np.where(np.isin(column, kept), kept.searchsorted(column), len(kept)), kept, True)
