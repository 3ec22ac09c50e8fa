"""The best split of a node on one column, and which rows it sends where.

A split cuts an arrangement of the column's line. For numbers, arrangement 0 is the line itself and 1 has the missing
values first. For categories, it is the order under one of the criterion's keys, or a subset of them given as a mask.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.random import substream, uniform
from fastml._kernels.primitives.ranking import NEW_RUN, last_run, row_at
from fastml._kernels.primitives.simd import signed
from fastml._kernels.trees.categories import Groups, best_subset, find_groups, order_groups
from fastml._kernels.trees.criterion import MOST_SUBSET_GROUPS, Criterion, Part
from fastml._kernels.trees.cutting import Allowed, best_cut
from fastml._kernels.trees.table import Table, between, cell, known_end
from fastml._runtime.compile import inlined

LANES = 16
SPLIT = np.dtype([("gain", "f8"), ("threshold", "f8"), ("position", "i4"), ("arrangement", "i4")], align=True)
SUBSET = -1  # as the arrangement; the position is then the mask


class Rules(NamedTuple):
    """What limits a tree, in the criterion's units."""

    max_depth: int
    least_split_rows: int
    least_leaf_rows: int
    least_leaf_weight: float
    least_gain: float
    n_drawn: int  # how many columns a node draws
    random_cuts: bool
    seed: int
    directions: np.ndarray  # each column's monotonic constraint; empty for none


@inlined
def node_stream(rules: Rules, part: Part) -> int:
    return substream(rules.seed, part.start << 31 | part.stop)


@inlined
def _append_run(line: np.ndarray, start: int, stop: int, out: np.ndarray, n: int) -> int:
    for at in range(0, stop - start, LANES):
        simd.store(out, n + at, simd.load(line, start + at, LANES))
    out[n] |= NEW_RUN
    return n + stop - start


@inlined
def _random_cut(table: Table, column: int, start: int, known: int, share: float) -> tuple[float, int]:
    """A threshold at this share of the way through the known values, and how many are at most that."""
    line = table.lines[column]
    low, high = cell(table.cells, row_at(line, start), column), cell(table.cells, row_at(line, known - 1), column)
    threshold = low * (1 - share) + high * share
    threshold = threshold if low <= threshold < high else low
    below, above = start, known
    while above - below > 1:
        middle = (below + above) // 2
        below, above = (
            (middle, above) if cell(table.cells, row_at(line, middle), column) <= threshold else (below, middle)
        )
    return threshold, above - start


@inlined
def _count_groups(table: Table, groups: Groups | None, part: Part, column: int) -> int:
    """0 for a column of numbers."""
    if groups is None:
        return 0
    return find_groups(table.lines[column], part, groups) if table.is_category[column] else 0


@inlined
def _try_subsets(
    criterion: Criterion, rules: Rules, groups: Groups | None, part: Part, line: np.ndarray, n_groups: int
) -> tuple[float, int]:
    if groups is None:
        return -np.inf, 0
    return best_subset(criterion, part, line, groups, n_groups, rules.least_leaf_rows, rules.least_leaf_weight)


@inlined
def _arrange_groups(
    criterion: Criterion,
    rules: Rules,
    groups: Groups | None,
    part: Part,
    line: np.ndarray,
    n_groups: int,
    key: int,
    stream: int,
    spare: np.ndarray,
) -> tuple[int, int]:
    """Copy the groups to `spare` in this key's order. Return where the last one starts, and a random one."""
    if groups is None:
        return 0, 0
    order_groups(criterion, part, line, groups, n_groups, -1 if rules.random_cuts else key, stream)
    numbers, n, last, drawn = groups.numbers[part.thread], 0, 0, 0
    chosen = 1 + int(uniform(stream, 0) * (n_groups - 1))
    for at in range(n_groups):
        group, last, drawn = numbers[1, at], n, (n if at == chosen else drawn)
        n = _append_run(line, signed(numbers[0, group]), signed(numbers[0, group + 1]), spare, n)
    return last, drawn


@inlined
def search_column(
    criterion: Criterion,
    table: Table,
    rules: Rules,
    groups: Groups | None,
    part: Part,
    bounds: tuple[float, float],
    column: int,
    spare: np.ndarray,
    split: np.void,
) -> None:
    """Fill `split`; its gain is -inf if there is none. Of equal splits, the first arrangement and cut wins."""
    line, start, stop, size = table.lines[column], part.start, part.stop, part.stop - part.start
    n_groups = _count_groups(table, groups, part, column)
    if 0 < n_groups <= MOST_SUBSET_GROUPS and criterion.is_additive() and not rules.random_cuts:
        split["gain"], split["position"] = _try_subsets(criterion, rules, groups, part, line, n_groups)
        split["arrangement"] = SUBSET
        return
    known = known_end(line, table.cells, None, column, start, stop) if table.has_missing[column] else stop
    first, end, stream, drawn = 0, criterion.count_keys() if n_groups else 1 + (known < stop), 0, 0
    if rules.random_cuts:
        stream = substream(node_stream(rules, part), -2 - column)
        if not n_groups:
            split["threshold"], drawn = _random_cut(table, column, start, known, uniform(stream, 0))
            first = int(known < stop and start + drawn < known and uniform(stream, 1) < 0.5)
            drawn += first * (stop - known)
        end = first + 1
    split["gain"], direction = -np.inf, rules.directions[column] if len(rules.directions) else 0
    for arrangement in range(first, end):
        scanned, origin = spare, 0
        if n_groups:
            if not (rules.random_cuts or criterion.has_key(part, arrangement)):
                continue
            last, drawn = _arrange_groups(criterion, rules, groups, part, line, n_groups, arrangement, stream, spare)
            least = 1
        elif arrangement:
            least = _append_run(line, known, stop, spare, 0) + 1
            _append_run(line, start, known, spare, least - 1)
            last = last_run(spare, 0, size)
        else:
            scanned, origin, least, last = line, start, 1, last_run(line, start, stop) - start
        least, last = (drawn, drawn) if rules.random_cuts else (least, last)
        least, last = max(least, rules.least_leaf_rows), min(last, size - rules.least_leaf_rows)
        if least <= last:
            allowed = Allowed(least, last, rules.least_leaf_weight, direction, bounds[0], bounds[1])
            gain, position, _ = best_cut(criterion, part, table.lines, scanned, origin, allowed)
            if gain > split["gain"] + part.slack:
                split["gain"], split["position"], split["arrangement"] = gain, position, arrangement


@inlined
def _mark(line: np.ndarray, start: int, stop: int, right: bool, goes_right: np.ndarray) -> None:
    for at in range(start, stop):
        goes_right[row_at(line, at)] = right


@inlined
def _mark_groups(
    criterion: Criterion,
    rules: Rules,
    groups: Groups | None,
    part: Part,
    line: np.ndarray,
    column: int,
    split: np.void,
    goes_right: np.ndarray,
) -> int:
    if groups is None:
        return 0
    n_groups, numbers, n_left = find_groups(line, part, groups), groups.numbers[part.thread], 0
    if split["arrangement"] != SUBSET:
        key, stream = (
            -1 if rules.random_cuts else split["arrangement"],
            substream(node_stream(rules, part), -2 - column),
        )
        order_groups(criterion, part, line, groups, n_groups, signed(key), stream)
    for at in range(n_groups):
        group, right = (numbers[1, at], n_left >= split["position"])
        if split["arrangement"] == SUBSET:
            group, right = np.int32(at), not split["position"] >> at & 1
        _mark(line, signed(numbers[0, group]), signed(numbers[0, group + 1]), right, goes_right)
        n_left += 0 if right else numbers[0, group + 1] - numbers[0, group]
    return n_left


@inlined
def mark_sides(
    criterion: Criterion,
    table: Table,
    rules: Rules,
    groups: Groups | None,
    part: Part,
    column: int,
    split: np.void,
    goes_right: np.ndarray,
) -> tuple[int, float, bool]:
    """Set `goes_right` for the part's rows. Return how many go left, the threshold, and whether any is missing."""
    line, start, stop = table.lines[column], part.start, part.stop
    known = known_end(line, table.cells, None, column, start, stop) if table.has_missing[column] else stop
    if table.is_category[column]:
        return _mark_groups(criterion, rules, groups, part, line, column, split, goes_right), np.nan, known < stop
    cut = start + split["position"] - split["arrangement"] * (stop - known)
    _mark(line, start, cut, False, goes_right)
    _mark(line, cut, known, True, goes_right)
    _mark(line, known, stop, not split["arrangement"], goes_right)
    threshold = np.inf
    if cut < known:
        low, high = cell(table.cells, row_at(line, cut - 1), column), cell(table.cells, row_at(line, cut), column)
        threshold = split["threshold"] if rules.random_cuts else between(low, high)
    return signed(split["position"]), threshold, known < stop
