"""Drawn columns, random cuts and monotonic constraints. Without any, the options are None and cost no compile time."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.random import substream, uniform
from fastml._kernels.primitives.ranking import row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.criterion import Criterion, Part, Trend
from fastml._kernels.trees.table import Table, cell
from fastml._runtime.compile import inlined


class Options(NamedTuple):
    n_drawn: int  # how many columns a node draws
    random_cuts: bool
    seed: int
    directions: np.ndarray  # each column's monotonic constraint; empty for none


@inlined
def _node_stream(options: Options, part: Part) -> int:
    return substream(options.seed, part.start << 31 | part.stop)


@inlined
def column_chance(options: Options, part: Part, column: int, number: int) -> float:
    """One of the column's own random numbers at this node."""
    return uniform(substream(_node_stream(options, part), -2 - column), number)


@inlined
def draw_columns(options: Options | None, lines: np.ndarray, part: Part, columns: np.ndarray) -> int:
    """List the columns to search, rising: those drawn that vary, or else one more that does. Return their number."""
    n_columns, n = len(columns), 0
    for column in range(n_columns):
        columns[unsigned(n)] = column
        n += lines[column, unsigned(part.start)] < 0
    if options is None:
        return n
    if options.n_drawn == n_columns or n == 0:
        return n
    stream, wanted, n_kept = _node_stream(options, part), options.n_drawn, 0
    spare = columns[int(uniform(stream, -1) * n)]
    for at in range(n):  # the columns that do not vary come last in the draw
        drawn = uniform(stream, at) * (n_columns - at) < wanted
        columns[unsigned(n_kept)], n_kept, wanted = columns[at], n_kept + drawn, wanted - drawn
    if n_kept == 0:
        columns[0] = spare
    return max(n_kept, 1)


@inlined
def random_cut(options: Options, table: Table, part: Part, column: int, known: int) -> tuple[float, int, int]:
    """A threshold between the least and the greatest value, the rows on its left, and 1 if the missing are too."""
    line, share = table.lines[column], column_chance(options, part, column, 0)
    low, high = cell(table.cells, row_at(line, part.start), column), cell(table.cells, row_at(line, known - 1), column)
    threshold = low * (1 - share) + high * share
    threshold = threshold if low <= threshold < high else low
    below, above = part.start, known
    while above - below > 1:
        middle = (below + above) // 2
        is_below = cell(table.cells, row_at(line, middle), column) <= threshold
        below, above = (middle, above) if is_below else (below, middle)
    missing_left = signed(above < known < part.stop and column_chance(options, part, column, 1) < 0.5)
    return threshold, above - part.start + missing_left * (part.stop - known), missing_left


@inlined
def trend_of(options: Options | None, bounds: np.ndarray, node: int, column: int) -> Trend | None:
    if options is None:
        return None
    return Trend(options.directions[column], bounds[node, 0], bounds[node, 1]) if len(bounds) else Trend(0, 0.0, 0.0)


@inlined
def pass_bounds(
    options: Options | None,
    criterion: Criterion,
    nodes: np.ndarray,
    summaries: np.ndarray,
    bounds: np.ndarray,
    node: int,
) -> None:
    """The children of a split on a constrained column share its bounds, which meet between their levels."""
    if options is None or not len(bounds):
        return
    left, middle = signed(nodes[node]["left"]), 0.0
    for child in range(left, left + 2):
        bounds[child, 0], bounds[child, 1] = bounds[node, 0], bounds[node, 1]
        middle += criterion.level_of(summaries[child], nodes[child]["weight"]) / 2
    direction = options.directions[nodes[node]["column"]]
    if direction:
        middle = min(max(middle, bounds[node, 0]), bounds[node, 1])
        bounds[left + (direction < 0), 1] = bounds[left + (direction > 0), 0] = middle
