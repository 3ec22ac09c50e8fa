"""Drawn columns, random cuts and monotonic constraints. Without any, the options are None and cost no compile time."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.random import substream, uniform
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import Cells, cell
from fastml._kernels.trees.criterion import Criterion, Part, Trend
from fastml._kernels.trees.ranks import Desks, ends_differ
from fastml._kernels.trees.table import Table, node_line
from fastml._runtime.compile import inlined

IN_ORDER = 0


class Options(NamedTuple):
    n_drawn: int  # how many columns a node draws, or IN_ORDER for all
    random_cuts: bool
    directions: np.ndarray  # each column's monotonic constraint; empty for none
    stream: int = 0  # of the node in hand


@inlined
def at_node(options: Options | None, node: np.void) -> Options | None:
    if options is None:
        return None
    return Options(options.n_drawn, options.random_cuts, options.directions, node["stream"])


@inlined
def column_chance(options: Options, column: int, number: int) -> float:
    """One of the column's own random numbers at this node."""
    return uniform(substream(options.stream, -3 - column), number)


@inlined
def draw_columns(
    options: Options | None, table: Table, desks: Desks | None, part: Part, deck: np.ndarray, columns: np.ndarray
) -> int:
    """List the columns to search, and return their number. The draw goes on until one of them varies.

    Those known not to vary are left out. `deck` holds 0, 1, 2, ..., before and after.
    """
    n_columns, n, n_seen = len(table.is_category), 0, 0
    if options is not None and options.n_drawn != IN_ORDER:
        while n_seen < n_columns and (n_seen < options.n_drawn or n == 0):
            place = unsigned(n_seen + int(uniform(options.stream, n_seen) * (n_columns - n_seen)))
            column = deck[place]
            deck[place], deck[unsigned(n_seen)], columns[unsigned(n)] = deck[unsigned(n_seen)], column, column
            n_seen += 1
            if desks is not None and (
                n or ends_differ(table.ranks, desks, signed(column), part.stop - part.start, part.thread)
            ):
                n += 1
            else:
                n += node_line(table, desks, part, signed(column), False)[0][unsigned(part.start)] < 0
        for at in range(n_seen):
            moved = unsigned(max(deck[at], at) if deck[at] >= n_seen else at)
            deck[moved], deck[at] = moved, at
        return n
    for column in range(n_columns):
        columns[unsigned(n)] = column
        n += desks is not None or table.lines[column, unsigned(part.start)] < 0
    return n


@inlined
def random_cut(
    options: Options, cells: Cells, line: np.ndarray, part: Part, column: int, first: int, known: int
) -> tuple[float, int, int]:
    """A threshold between the least and the greatest value, the rows on its left, and 1 if the missing are too.

    The entry at `first` has the least value, and the missing start at `known`.
    """
    low, high = cell(cells, row_at(line, first), column), cell(cells, row_at(line, known - 1), column)
    share = column_chance(options, column, 0)
    threshold = low * (1 - share) + high * share
    threshold = threshold if low <= threshold < high else low
    below, above = first, known
    while above - below > 1:
        middle = (below + above) // 2
        is_below = cell(cells, row_at(line, middle), column) <= threshold
        below, above = (middle, above) if is_below else (below, middle)
    missing_left = signed(above < known < part.stop and column_chance(options, column, 1) < 0.5)
    return threshold, above - part.start + missing_left * (part.stop - known), missing_left


@inlined
def trend_of(options: Options | None, bounds: np.ndarray, node: int, column: int) -> Trend | None:
    if options is None:
        return None
    return Trend(options.directions[column], bounds[node, 0], bounds[node, 1]) if len(bounds) else Trend(0, 0.0, 0.0)


@inlined
def pass_down(
    options: Options | None,
    criterion: Criterion,
    nodes: np.ndarray,
    summaries: np.ndarray,
    bounds: np.ndarray,
    node: int,
) -> None:
    """Give the children streams, and bounds: under a split on a constrained column, those meet between their levels."""
    if options is None:
        return
    left, middle = signed(nodes[node]["left"]), 0.0
    for side in range(2):
        nodes[left + side]["stream"] = substream(nodes[node]["stream"], -1 - side)
    if not len(bounds):
        return
    for child in range(left, left + 2):
        bounds[child, 0], bounds[child, 1] = bounds[node, 0], bounds[node, 1]
        middle += criterion.level_of(summaries[child], nodes[child]["weight"]) / 2
    direction = options.directions[nodes[node]["column"]]
    if direction:
        middle = min(max(middle, bounds[node, 0]), bounds[node, 1])
        bounds[left + (direction < 0), 1] = bounds[left + (direction > 0), 0] = middle
