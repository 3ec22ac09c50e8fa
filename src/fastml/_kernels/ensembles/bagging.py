"""Trees on samples of one ranked table: random forests, extra trees and bagged trees."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

from fastml._kernels.ensembles.sampling import Sampler
from fastml._kernels.trees.cart import Recipe, grow, harvest
from fastml._kernels.trees.forest import Forest, with_columns
from fastml._kernels.trees.sowing import sow
from fastml._kernels.trees.table import Table
from fastml._runtime.launch import count_blocks, each_on_a_thread
from fastml._runtime.memory import Shed
from fastml._runtime.threads import thread_count

BATCH_ROWS = 2**15  # small trees grow in batches, which share the cost of Python
ALONE_UP_TO_BYTES = 2**26  # of lines; all threads share a larger tree, so that each needs no copy of its own
THREADS_FROM_CELLS = 2**17


def grow_bag(
    table: Table,
    recipe: Recipe,
    targets: np.ndarray,
    sampler: Sampler,
    seeds: np.ndarray,
    weigh: Callable[[np.ndarray], np.ndarray | None] | None = None,
    columns: list[np.ndarray] | None = None,
) -> Iterator[Forest]:
    """A tree for each seed, in order and in batches; on its own `columns` if they are given.

    `weigh` turns one tree's counts of the rows into their weights.
    """
    targets = targets.astype(np.uint16) if 0 < recipe.n_classes <= 2**16 else targets
    own, n_threads = threading.local(), thread_count()
    size = min(BATCH_ROWS // table.n_rows, count_blocks(len(seeds), 4 * n_threads if table.n_rows > 500 else 1))
    size = 1 if weigh or columns else max(size, 1)

    def grow_batch(first: int) -> Forest:
        some, chosen = seeds[first : first + size], columns[first] if columns else None
        counts = None if sampler.takes_all and not weigh else sampler.counts(some)
        weights = weigh(counts[0]) if weigh and counts is not None else None
        amounts = counts if weights is None else weights[None]
        plot = sow(vars(own).setdefault("shed", Shed()), table, len(some), amounts, chosen)
        if weights is None and not sampler.replaces:
            plot = plot._replace(weights=None)
        directions = recipe.directions[chosen] if columns and len(recipe.directions) else recipe.directions
        grown = grow(plot, recipe._replace(directions=directions), plot.of_instances(targets), some)
        forest = harvest(grown, recipe.alpha)
        return forest if chosen is None else with_columns(forest, chosen)

    firsts = range(0, len(seeds), size)
    alone = 1 < n_threads <= len(firsts) and table.lines.nbytes <= ALONE_UP_TO_BYTES
    worthwhile = len(seeds) * table.n_rows * len(table.is_category) >= THREADS_FROM_CELLS
    return each_on_a_thread(grow_batch, firsts) if alone and worthwhile else map(grow_batch, firsts)
