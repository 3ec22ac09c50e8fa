"""Lines for a batch of trees, cut from one shared ranking.

An instance is a row in one tree. Instances are numbered on from tree to tree, so each tree owns one range of every
line, as a node does, and the batch grows like one tree with several roots.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import NEW_RUN, ROW, carry_runs, line_length, mark_variation
from fastml._kernels.primitives.scattering import WIDE, put_chosen
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import some_columns
from fastml._kernels.trees.table import Table
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import Shed

_NO_PLACES = np.empty((0, 0), np.int32)


class Plot(NamedTuple):
    table: Table
    starts: np.ndarray  # of each tree's instances, and the end of the last
    weights: np.ndarray | None
    shed: Shed  # has the memory of this plot and of its growth, until the next is sown

    def of_instances(self, values: np.ndarray) -> np.ndarray:
        """(n_outputs, n_rows) as (n_outputs, n_instances)."""
        return values.take(self.table.cells.rows, axis=1) if len(self.table.cells.rows) else values


@kernel
def _number_instances(
    amounts: np.ndarray, places: np.ndarray, rows: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> None:
    n = starts[0] = 0
    for tree in range(len(places)):
        some = amounts[tree % len(amounts)]
        for row in range(len(some)):
            taken = signed(some[row] > 0)
            places[tree, row], rows[unsigned(n)], weights[unsigned(n)] = n | taken - 1, row, some[row]
            n += taken
        starts[tree + 1] = n


@inlined
def _keep_entries(line: np.ndarray, places: np.ndarray, out: np.ndarray, n: int) -> int:
    """Append the instances of the line's rows to `out[:n]`, and return its new length. It may write a vector more."""
    waiting = 0
    for at in range(0, len(places), WIDE):
        some, real = simd.load(line, at, WIDE), (1 << min(len(places) - at, WIDE)) - 1
        found = simd.gather(places, simd.select(simd.lanes_of(real, WIDE), some & ROW, 0))
        kept = simd.bits(found >= 0) & real
        starts, waiting = carry_runs(simd.bits(some < 0), kept, waiting)
        put_chosen(out, n, simd.select(simd.lanes_of(starts, WIDE), found | NEW_RUN, found), kept, False)
        n += simd.count_bits(kept)
    return n


@parallel
def _cut_lines(
    team: np.ndarray, lines: np.ndarray, chosen: np.ndarray, places: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    """Without `places`, every tree has every row."""
    join(team)
    for number in claim(team):
        line = lines[chosen[number]]
        for tree in range(len(starts) - 1):
            start, stop = starts[tree], starts[tree + 1]
            if len(places):
                _keep_entries(line, places[tree], out[number], start)
                mark_variation(out[number], start, stop)
                continue
            for at in range(0, stop - start, WIDE):
                simd.store(out, (number, start + at), simd.load(line, at, WIDE) + start)


def sow(shed: Shed, table: Table, n_trees: int, amounts: np.ndarray | None, columns: np.ndarray | None = None) -> Plot:
    """Each tree gets these columns, or else all; and the rows with weight in `amounts`, or else all.

    `amounts` has a row for each tree, or one for all.
    """
    n, chosen, places = table.n_rows, np.arange(len(table.lines)), _NO_PLACES
    if columns is not None:
        chosen = np.append(columns[: table.n_lined and None], chosen[table.n_lined :])
        table = table._replace(
            cells=some_columns(table.cells, columns),
            has_missing=table.has_missing[columns],
            is_category=table.is_category[columns],
            n_lined=table.n_lined and len(columns),
            ranks=table.ranks and table.ranks._replace(starts=table.ranks.starts[columns]),
        )
    starts, rows, weights = np.arange(n_trees + 1) * n, table.cells.rows, None
    if amounts is not None and not amounts.min():
        places, rows = shed.empty("places", (n_trees, n), np.int32), shed.empty("rows", (n_trees * n + 1,), np.int32)
        weights = shed.empty("weights", rows.shape, np.float64)
        _number_instances(amounts, places, rows, weights, starts)
        rows, weights = rows[: starts[-1]], weights[: starts[-1]]
    else:
        rows = np.tile(np.arange(n, dtype=np.int32), n_trees) if n_trees > 1 else rows
        if amounts is not None:
            weights = (amounts if len(amounts) == n_trees else amounts.repeat(n_trees, axis=0)).ravel()
    n_instances = int(starts[-1])
    lines = shed.empty("lines", (len(chosen), line_length(n_instances)), np.int32)
    _cut_lines(
        len(lines),
        len(lines) * n * n_trees * (0.7 if len(places) else 0.2),
        table.lines,
        chosen,
        places,
        starts,
        lines,
    )
    return Plot(
        table._replace(cells=table.cells._replace(rows=rows), lines=lines, n_rows=n_instances), starts, weights, shed
    )
