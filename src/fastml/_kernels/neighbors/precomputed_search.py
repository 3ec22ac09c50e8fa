"""Search in distances that are already known: a dense matrix, or a sparse graph of the near pairs."""

import numpy as np

from fastml._kernels.primitives.collectors import AnyCollector
from fastml._kernels.primitives.csr import Sparse, as_csr
from fastml._runtime.launch import claim, count_blocks, join, parallel

QUERIES_PER_BLOCK = 32


@parallel
def _search(
    team: np.ndarray, distances: np.ndarray, points: np.ndarray | None, starts: np.ndarray, collector: AnyCollector
) -> None:
    slot = join(team)
    for block in claim(team):
        for query in range(block * QUERIES_PER_BLOCK, min((block + 1) * QUERIES_PER_BLOCK, len(starts) - 1)):
            collector.open(slot, query)
            line = distances[starts[query] : starts[query + 1]]
            for at in range(len(line)):
                if line[at] <= collector.limit(slot):
                    point = at if points is None else points[starts[query] + at]
                    if collector.wants(slot, line[at], point):
                        collector.take(slot, query, line[at], point)
                        collector.tighten(slot, False)
            collector.tighten(slot, True)
            collector.close(slot, query)


class PrecomputedIndex:
    """Each query is its row of distances to the points."""

    def search(self, queries: np.ndarray | Sparse, collector: AnyCollector) -> None:
        n, width = queries.shape
        dense = isinstance(queries, np.ndarray)
        rows = (queries.reshape(-1), None, np.arange(n + 1) * width) if dense else as_csr(queries)
        _search(count_blocks(n, QUERIES_PER_BLOCK), len(rows[0]) + 200 * n, *rows, collector.with_slots(1))
