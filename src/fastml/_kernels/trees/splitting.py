"""The best split of a node on one column, and which rows it sends where.

A split cuts an arrangement of the column's line. For numbers, arrangement 0 is the line itself and 1 has the missing
values first. For categories, it is the order under one of the criterion's keys, or a subset of them given as a mask.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import NEW_RUN, last_run, row_at, run_end
from fastml._kernels.primitives.scattering import scatter
from fastml._kernels.primitives.simd import signed
from fastml._kernels.trees.categories import Groups, best_subset, fill_keys, find_groups, order_groups
from fastml._kernels.trees.criterion import LANES, MOST_SUBSET_GROUPS, Criterion, Part, Trend, rows_at
from fastml._kernels.trees.cutting import Allowed, best_cut
from fastml._kernels.trees.options import Options, column_chance, random_cut
from fastml._kernels.trees.table import Table, known_end
from fastml._runtime.compile import inlined

SPLIT = np.dtype([("gain", "f8"), ("threshold", "f8"), ("position", "i4"), ("arrangement", "i4")], align=True)
SKIPPED_FROM = 32
SUBSET = -1  # as the arrangement; the position is then the mask


class Rules(NamedTuple):
    """What limits a tree, in the criterion's units."""

    max_depth: int
    least_split_rows: int
    least_leaf_rows: int
    least_leaf_weight: float
    least_gain: float
    options: Options | None


@inlined
def _append_run(line: np.ndarray, start: int, stop: int, out: np.ndarray, n: int) -> int:
    for at in range(0, stop - start, LANES):
        simd.store(out, n + at, simd.load(line, start + at, LANES))
    out[n] |= NEW_RUN
    return n + stop - start


@inlined
def _long_first_run(line: np.ndarray, start: int, stop: int) -> int:
    """The entries before the first run's last, if it is quicker to sum all the others; else 0."""
    length = run_end(line, start, stop) - start
    return length - 1 if 5 * length > 3 * (stop - start) else 0


@inlined
def _sort_groups(
    criterion: Criterion,
    options: Options | None,
    groups: Groups,
    part: Part,
    line: np.ndarray,
    column: int,
    n: int,
    key: int,
) -> int:
    """Put the groups in this key's order, and return 0; or in a random one, and return the place of a random cut."""
    place = 0
    if options is not None and options.random_cuts:
        place = 1 + int(column_chance(options, column, 0) * (n - 1))
        for group in range(n):
            groups.keys[part.thread, group] = column_chance(options, column, 1 + group)
    if not place:
        fill_keys(criterion, part, line, groups, n, key)
    order_groups(groups, part.thread, n)
    return place


@inlined
def search_column(
    criterion: Criterion,
    table: Table,
    rules: Rules,
    options: Options | None,
    groups: Groups | None,
    part: Part,
    trend: Trend | None,
    column: int,
    line: np.ndarray,
    skipped: int,
    spare: np.ndarray,
    split: np.void,
) -> None:
    """Fill `split`; its gain is -inf if there is none. Of equal splits, the first arrangement and cut wins."""
    start, stop, size = part.start, part.stop, part.stop - part.start
    known = known_end(line, table.cells, column, start, stop) if table.has_missing[column] else stop
    first, end, n_groups, at_random, drawn = 0, 1 + (known < stop), 0, False, 0
    if options is not None and options.random_cuts:
        at_random = True
        if not table.is_category[column]:
            split["threshold"], drawn, first = random_cut(
                options, table.cells, line, part, column, start + skipped, known
            )
    if groups is not None and table.is_category[column]:
        n_groups, end = find_groups(line, part, groups), criterion.count_keys()
        if n_groups <= MOST_SUBSET_GROUPS and criterion.is_additive() and not at_random:
            found = best_subset(criterion, part, line, groups, n_groups, rules.least_leaf_rows, rules.least_leaf_weight)
            split["gain"], split["position"], split["arrangement"] = found[0], found[1], SUBSET
            return
    split["gain"] = -np.inf
    for arrangement in range(first, first + 1 if at_random else end):
        scanned, origin, least = (spare, 0, 1) if n_groups or arrangement else (line, start, 1)
        if groups is not None and n_groups:
            if not (at_random or criterion.has_key(part, arrangement)):
                continue
            place = _sort_groups(criterion, options, groups, part, line, column, n_groups, arrangement)
            numbers, n = groups.numbers[part.thread], 0
            for at in range(n_groups):
                group, drawn = numbers[1, at], n if at == place else drawn
                n = _append_run(line, signed(numbers[0, group]), signed(numbers[0, group + 1]), spare, n)
        elif arrangement:
            least = _append_run(line, known, stop, spare, 0) + 1
            _append_run(line, start, known, spare, least - 1)
        least, last = (drawn, drawn) if at_random else (least, last_run(scanned, origin, origin + size) - origin)
        least, last = max(least, rules.least_leaf_rows), min(last, size - rules.least_leaf_rows)
        if least <= last:
            if not (skipped or n_groups or arrangement) and size >= SKIPPED_FROM and criterion.is_additive():
                skipped = _long_first_run(line, start, stop)
            allowed = Allowed(least, last, rules.least_leaf_weight)
            gain, position, _ = best_cut(
                criterion, part, table.lines, scanned, origin, allowed, trend, 0 if arrangement else skipped
            )
            if gain > split["gain"] + part.slack:
                split["gain"], split["position"], split["arrangement"] = gain, position, arrangement


@inlined
def _mark(line: np.ndarray, start: int, stop: int, right: bool, goes_right: np.ndarray) -> None:
    for at in range(start, stop, LANES):
        scatter(goes_right, rows_at(line, at, stop - at), right)


@inlined
def mark_sides(
    criterion: Criterion,
    table: Table,
    options: Options | None,
    groups: Groups | None,
    part: Part,
    column: int,
    line: np.ndarray,
    split: np.void,
    node: np.void,
    goes_right: np.ndarray,
) -> tuple[int, bool]:
    """Set `goes_right` for the part's rows, and the node's cut. Return how many go left, and whether any is missing."""
    start, stop = part.start, part.stop
    position, arrangement, node["is_pending"] = signed(split["position"]), signed(split["arrangement"]), False
    known = known_end(line, table.cells, column, start, stop) if table.has_missing[column] else stop
    if groups is not None and table.is_category[column]:
        n_groups, numbers, n_left = find_groups(line, part, groups), groups.numbers[part.thread], 0
        if arrangement != SUBSET:
            _sort_groups(criterion, options, groups, part, line, column, n_groups, arrangement)
        for at in range(n_groups):
            group = at if arrangement == SUBSET else numbers[1, at]
            right = position >> at & 1 == 0 if arrangement == SUBSET else n_left >= position
            _mark(line, signed(numbers[0, group]), signed(numbers[0, group + 1]), right, goes_right)
            n_left += 0 if right else numbers[0, group + 1] - numbers[0, group]
        node["threshold"] = np.nan
        return n_left, known < stop
    cut, node["threshold"] = start + position - arrangement * (stop - known), np.inf
    _mark(line, start, cut, False, goes_right)
    _mark(line, cut, known, True, goes_right)
    _mark(line, known, stop, arrangement == 0, goes_right)
    if cut < known:
        node["below"], node["above"], node["is_pending"] = row_at(line, cut - 1), row_at(line, cut), True
        if options is not None and options.random_cuts:
            node["threshold"], node["is_pending"] = split["threshold"], False
    return position, known < stop
