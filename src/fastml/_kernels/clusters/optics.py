"""OPTICS: core distances, the ordering, and the clusters between its steep slopes."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.clusters.ordering import Ordering, order_points
from fastml._kernels.neighbors.searcher import Searcher
from fastml._kernels.pairwise.matrices import Rows, has_tile
from fastml._kernels.primitives.metrics import IN_ORDER_FEATURES

MOST_NEIGHBOURS = 256  # for each point, where lists of them stand in for a sweep over all


def _stored_cores(graph: Rows, min_samples: int) -> np.ndarray:
    """A point with too few stored neighbours has none."""
    rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    rows, values = rows[rows != graph.indices], graph.data[rows != graph.indices]
    counts, values = np.bincount(rows, minlength=graph.shape[0]), np.append(values[np.lexsort((values, rows))], np.inf)
    return values[np.where(counts >= min_samples - 1, counts.cumsum() - counts + min_samples - 2, -1)].astype(
        np.float64
    )


def optics(metric: Any, X: Rows, min_samples: int, max_eps: float) -> Ordering:
    """With no metric, X holds the distances."""
    n, searcher = X.shape[0], Searcher(metric, X, "auto", min_samples)
    if metric is None and type(X) is not np.ndarray:
        cores = _stored_cores(X, min_samples)
    elif n * min_samples <= 2**23:
        cores = searcher.nearest(None, min_samples - 1)[0][:, -1].astype(np.float64)
    else:
        starts = range(0, n, size := 2**23 // min_samples + 1)
        cores = np.concatenate(
            [searcher.nearest(X[at : at + size], min_samples)[0][:, -1].astype(np.float64) for at in starts]
        )
    cores[cores > max_eps] = np.inf
    if max_eps < np.inf and has_tile(metric, X) and X.shape[1] <= IN_ORDER_FEATURES and n > 2000:
        sample = X[:: n // 64].copy()
        if searcher.within(sample, np.full(len(sample), max_eps), False)[2][-1] < len(sample) * min(
            MOST_NEIGHBOURS, n / 500
        ):
            return order_points(
                None, csr_array(searcher.within(None, np.full(n, max_eps), False), shape=(n, n)), cores, max_eps
            )
    return order_points(metric, X, cores, max_eps)


def _slope_end(kinds: list[int], start: int, most_gentle: int) -> int:
    """The last steep point of the slope that starts here. A kind is 2 if steep or 1 if gentle, with a sign."""
    end, steep = start, kinds[start]
    for at in range(start + 1, len(kinds)):
        if kinds[at] * steep < 0 or (kinds[at] != steep and at - end > most_gentle):
            break
        end = at if kinds[at] == steep else end
    return end


def xi_clusters(
    reaches: np.ndarray, source_turns: np.ndarray | None, xi: float, min_samples: int, least_size: int
) -> list[tuple[int, int]]:
    """The first and last turn of each cluster, inner ones first (Ankerst et al., 1999, definition 11).

    With the turn of each point's source, a cluster ends at a point reached from inside it (Schubert and Gertz, 2018).
    """
    heights, keep = np.append(reaches, np.inf), 1 - xi
    with np.errstate(all="ignore"):
        ratios = heights[:-1] / heights[1:]
        signs = np.select([ratios >= 1 / np.float64(keep), ratios <= keep, ratios > 1, ratios < 1], [-2, 2, -1, 1], 0)
    kinds, plot, sources = signs.tolist(), heights.tolist(), [] if source_turns is None else source_turns.tolist()
    descents: list[tuple[int, int, float]] = []  # each one's first and last turn, and the highest point since
    clusters, unread = [], 0
    for foot in np.flatnonzero(np.abs(signs) == 2).tolist():
        if foot < unread:
            continue
        peak, crest = max(plot[unread : foot + 1]), _slope_end(kinds, foot, min_samples)
        descents = [
            (top, bottom, max(since, peak))
            for top, bottom, since in descents
            if peak <= plot[top] * keep and peak < np.inf
        ]
        unread, after = crest + 1, plot[crest + 1]
        if kinds[foot] < 0:
            descents.append((foot, crest, 0.0))
            continue
        for top, bottom, since in reversed(descents):
            first, last = top, crest
            if plot[top] * keep >= after:
                first = next((at for at in range(top, bottom) if not plot[at + 1] > after), bottom)
            elif after * keep >= plot[top]:
                last = next((at for at in range(crest, foot, -1) if not plot[at - 1] > plot[top]), foot)
            while sources and last >= foot and not (plot[first] > plot[last] or first <= sources[last] < last):
                last -= 1
            if not after * keep < since and last >= foot and last - first + 1 >= least_size:
                clusters.append((first, last))
    return clusters
