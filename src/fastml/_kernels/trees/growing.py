"""Growing binary trees on a ranked table.

A node owns one range of every line, and a split partitions that range in place. Large nodes are shared among the
threads by column, a level at a time; below them, each thread takes whole subtrees. The tree is the same either way.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.ranking import PADDING, row_at
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.categories import Groups, group_space
from fastml._kernels.trees.criterion import Criterion, Part
from fastml._kernels.trees.nodes import LEAF, NODE, OPEN, best_first
from fastml._kernels.trees.options import IN_ORDER, at_node, draw_columns, pass_down, trend_of
from fastml._kernels.trees.ranks import Desks, make_desks, open_node
from fastml._kernels.trees.sowing import Plot
from fastml._kernels.trees.splitting import SPLIT, Rules, mark_sides, search_column
from fastml._kernels.trees.table import Table, node_line, partition
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, join, parallel, take_number
from fastml._runtime.memory import require_memory, scratch
from fastml._runtime.threads import thread_count

SEARCH, DIVIDE, DESCEND = 1, 2, 4
CELL_NANOSECONDS = 2.0
SUBTREE_CELLS = 2**26  # the most that a block visits, so that Ctrl-C is seen soon
SHARED_FROM_CELLS = 2**14
LOPSIDED_LEVELS = 24
FIRST_BYTES = 2**28
MOST_PENDING = 64  # the smaller child goes first, so at most log2(n) larger ones wait


class Growth(NamedTuple):
    """The roots are first; the other nodes come in pairs, in no fixed order."""

    nodes: np.ndarray
    summaries: np.ndarray
    bounds: np.ndarray  # (n_nodes, 2): what monotonic constraints allow each to predict; no rows if there are none
    n_pairs: np.ndarray
    n_roots: int


class Workspace(NamedTuple):
    """One entry for each thread; `splits` and `arrivals` also have one for each shared node."""

    goes_right: np.ndarray
    spare: np.ndarray
    columns: np.ndarray
    decks: np.ndarray
    splits: np.ndarray
    arrivals: np.ndarray


class Share(NamedTuple):
    """The part of the work on one node that a thread has in hand."""

    number: int
    total: int
    thread: int
    slot: int  # in `splits` and `arrivals`
    sides: int  # in `goes_right`


@inlined
def _branch(
    criterion: Criterion,
    table: Table,
    rules: Rules,
    groups: Groups | None,
    desks: Desks | None,
    growth: Growth,
    number: int,
    part: Part,
    columns: np.ndarray,
    splits: np.ndarray,
    goes_right: np.ndarray,
) -> None:
    """Give the node the best of the columns' splits, the first in a tie, and two children; or make it a leaf."""
    node, best, gain = growth.nodes[number], 0, -np.inf
    for at in range(len(columns)):
        if splits[at]["gain"] > gain + part.slack:
            best, gain = at, splits[at]["gain"]
    if gain == -np.inf or (rules.least_gain > 0 and gain + part.slack < rules.least_gain):
        node["left"] = LEAF
        return
    column = signed(columns[best])
    line, options = node_line(table, desks, part, column, True)[0], at_node(rules.options, node)
    n_left, saw_missing = mark_sides(
        criterion, table, options, groups, part, column, line, splits[best], node, goes_right
    )
    node["column"], node["gain"] = column, gain if gain > part.slack else 0.0
    node["saw_missing"], node["missing_left"] = saw_missing, not goes_right[row_at(line, part.stop - 1)]
    node["left"] = growth.n_roots + 2 * take_number(growth.n_pairs)
    left, right = growth.nodes[node["left"]], growth.nodes[node["left"] + 1]
    left["start"], left["stop"], right["start"], right["stop"] = (
        part.start,
        part.start + n_left,
        part.start + n_left,
        part.stop,
    )
    left["depth"] = right["depth"] = node["depth"] + 1


@inlined
def _may_split(rules: Rules, node: np.void) -> bool:
    return node["depth"] < rules.max_depth and node["stop"] - node["start"] >= rules.least_split_rows


@outlined
def _summarise(criterion: Criterion, table: Table, rules: Rules, growth: Growth, number: int, thread: int) -> None:
    """Fill the node's summary, and decide whether it is open to splitting."""
    node, summary = growth.nodes[number], growth.summaries[number]
    start, stop = signed(node["start"]), signed(node["stop"])
    weight, cost, pure = criterion.summarise_rows(table.lines, table.n_lined, start, stop, summary, thread)
    node["weight"], node["cost"] = weight, cost
    node["left"] = OPEN if _may_split(rules, node) and not pure and weight >= 2 * rules.least_leaf_weight else LEAF


@inlined
def _search(
    criterion: Criterion,
    table: Table,
    rules: Rules,
    groups: Groups | None,
    desks: Desks | None,
    growth: Growth,
    space: Workspace,
    number: int,
    share: Share,
) -> None:
    """Search a share of the node's columns. The last share to finish gives the node its split."""
    node, splits, columns = growth.nodes[number], space.splits[share.slot], space.columns[share.thread]
    start, stop, weight, cost = signed(node["start"]), signed(node["stop"]), node["weight"], node["cost"]
    part = Part(start, stop, weight, cost, growth.summaries[number], criterion.tie_slack(weight, cost), share.thread)
    open_node(desks, table.cells, table.lines[0][start:stop], share.thread)
    options, perfect = at_node(rules.options, node), False
    n = draw_columns(options, table, desks, part, space.decks[share.thread], columns)
    for at in range(share.number * n // share.total, (share.number + 1) * n // share.total):
        splits[at]["gain"] = -np.inf
        if not perfect:
            column, spare = signed(columns[at]), space.spare[share.thread]
            line, skipped = node_line(table, desks, part, column, not criterion.is_additive())
            if desks is not None and line[unsigned(start)] >= 0:
                continue
            trend = trend_of(options, growth.bounds, number, column)
            search_column(
                criterion, table, rules, options, groups, part, trend, column, line, skipped, spare, splits[at]
            )
            perfect = splits[at]["gain"] >= cost - part.slack / 2  # no later column can beat it
    if share.total == 1 or take_number(space.arrivals[share.slot]) == share.total - 1:
        _branch(
            criterion,
            table,
            rules,
            groups,
            desks,
            growth,
            number,
            part,
            columns[:n],
            splits,
            space.goes_right[share.sides],
        )


@inlined
def _divide(
    criterion: Criterion, table: Table, rules: Rules, growth: Growth, space: Workspace, number: int, share: Share
) -> None:
    """Carry out a share of the node's split. The first share, or the only one, also summarises the children."""
    nodes, lines, n_columns = growth.nodes, table.lines, table.n_lined
    left, goes_right, spare = signed(nodes[number]["left"]), space.goes_right[share.sides], space.spare[share.thread]
    start, middle, stop = signed(nodes[left]["start"]), signed(nodes[left]["stop"]), signed(nodes[left + 1]["stop"])
    first, end = 0, n_columns
    if share.number:
        first, end = (share.number - 1) * n_columns // (share.total - 1), share.number * n_columns // (share.total - 1)
        end *= _may_split(rules, nodes[left]) or _may_split(rules, nodes[left + 1])
    else:
        for line in range(n_columns, len(lines)):
            partition(lines[line], start, stop, goes_right, spare)
        for child in range(left, left + 2):
            _summarise(criterion, table, rules, growth, child, share.thread)
        pass_down(rules.options, criterion, nodes, growth.summaries, growth.bounds, number)
        end *= share.total == 1 and (nodes[left]["left"] == OPEN or nodes[left + 1]["left"] == OPEN)
    for column in range(first, end):
        entries = lines[column]
        if entries[unsigned(start)] < 0:
            partition(entries, start, stop, goes_right, spare)
        else:  # the column no longer varies, so its entries are never read again
            entries[unsigned(middle)] = 0


@parallel
def _work(
    team: np.ndarray,
    criterion: Criterion,
    table: Table,
    rules: Rules,
    groups: Groups | None,
    desks: Desks | None,
    growth: Growth,
    space: Workspace,
    todo: np.ndarray,
    n_shares: int,
    costs: tuple[float, float],
    steps: int,
) -> None:
    """Take these steps on each node of `todo`, or with none summarise it. A block is one share of a node.

    SEARCH finds the split and DIVIDE carries it out. DESCEND repeats both below the node, but may leave nodes open.
    `costs` has the cells that a node visits for each row, and besides.
    """
    thread, nodes, pending = join(team), growth.nodes, simd.stack_array(np.int64, None, MOST_PENDING)
    alone, room = steps & (SEARCH | DIVIDE) == SEARCH | DIVIDE, len(nodes) - growth.n_roots
    for block in claim(team):
        # Shared nodes have different rows, so they can mark their sides in one array.
        share = Share(block % n_shares, n_shares, thread, thread if alone else block // n_shares, thread * alone)
        pending[0], n_pending, budget = todo[block // n_shares], 1, float(SUBTREE_CELLS)
        while n_pending and budget > 0 and not (alone and 2 * (growth.n_pairs[0] + len(space.spare)) >= room):
            n_pending -= 1
            number = pending[n_pending]
            if not steps:
                _summarise(criterion, table, rules, growth, number, thread)
            if steps & SEARCH:
                _search(criterion, table, rules, groups, desks, growth, space, number, share)
            left = nodes[number]["left"]
            if steps & DIVIDE and left != LEAF:
                _divide(criterion, table, rules, growth, space, number, share)
                start, middle, stop = nodes[left]["start"], nodes[left]["stop"], nodes[left + 1]["stop"]
                budget, right_first = budget - (stop - start) * costs[0] - costs[1], middle - start > stop - middle
                for child in (left + 1 - right_first, left + right_first):
                    pending[n_pending] = child
                    n_pending += steps & DESCEND != 0 and nodes[child]["left"] == OPEN


def _costs(table: Table, rules: Rules) -> tuple[float, float]:
    """About how many cells' worth of work a node is: for each of its rows, and besides."""
    n_columns = len(table.is_category)
    if table.ranks is None:
        return float(n_columns), 16.0 * n_columns
    n_drawn = n_columns if rules.options is None or rules.options.n_drawn == IN_ORDER else rules.options.n_drawn
    n_sparse = table.cells.stored.n_rows if table.cells.stored else 0
    filled = min(1.0, len(table.ranks.wide) / n_columns / n_sparse) if n_sparse else 1.0
    return 2 + 3 * n_drawn * filled, 16.0 * n_drawn


class Grower:
    """Grows a tree on each range of the plot, whose lines it reorders."""

    def __init__(
        self,
        criterion: Criterion,
        summary_width: int,
        plot: Plot,
        seeds: np.ndarray,
        rules: Rules,
        most_categories: int,
    ) -> None:
        (table, starts, _, self._shed), n_roots = plot, len(seeds)
        n_rows, length, most_rows = int(starts[-1]), table.lines.shape[1], int((starts[1:] - starts[:-1]).max())
        self._n_columns, self._costs, self._n_threads = len(table.is_category), _costs(table, rules), thread_count()
        groups = group_space(most_categories + 1, summary_width) if most_categories else None
        desks = None if table.ranks is None else make_desks(table.cells, most_rows, length)
        self._arguments = criterion, table, rules, groups, desks
        self._most_nodes = min(2 * n_rows // rules.least_leaf_rows, n_roots << min(rules.max_depth + 1, 40)) + n_roots
        self._shared_from = max(n_rows // (3 * self._n_threads), int(SHARED_FROM_CELLS / self._costs[0]), 2)
        if self._n_threads == 1 or n_roots >= 2 * self._n_threads:
            self._shared_from = n_rows + 1
        self._always_shared_from = int(SUBTREE_CELLS / self._costs[0]) + 2
        self._shared_from, self._n_shared_levels = min(self._shared_from, self._always_shared_from), 0
        n_slots = max(self._n_threads, n_rows // self._shared_from)
        splits, arrivals = np.empty((n_slots, self._n_columns + 4), SPLIT), np.empty((n_slots, 8), np.int64)
        spare, (columns, decks) = (
            scratch((most_rows + PADDING,), np.int32),
            np.empty((2, self._n_threads, self._n_columns + 16), np.int32),
        )
        decks[:] = np.arange(decks.shape[1])
        self._space = Workspace(scratch((length,), np.uint8), spare, columns, decks, splits, arrivals)
        bounds = np.empty((n_roots * (rules.options is not None and len(rules.options.directions) > 0), 2))
        bounds[:], roots = (-np.inf, np.inf), np.zeros(n_roots, NODE)
        roots["start"], roots["stop"], roots["stream"] = starts[:-1], starts[1:], seeds
        self.growth = Growth(roots, np.empty((n_roots, summary_width)), bounds, np.zeros(1, np.int64), n_roots)
        self._make_room(FIRST_BYTES // (NODE.itemsize + 8 * summary_width))
        self._launch(np.arange(n_roots), n_rows / self._costs[0], 1, 0)

    @property
    def nodes(self) -> np.ndarray:
        return self.growth.nodes[: self.growth.n_roots + 2 * self.growth.n_pairs[0]]

    def _make_room(self, n_nodes: int) -> None:
        """Pages that no node reaches cost nothing."""
        used = len(self.nodes)
        capacity = max(min(n_nodes, self._most_nodes), used) + 2 * self._n_threads + 2
        if capacity > len(self.growth.nodes):
            n_bytes = 2 * used * (NODE.itemsize + self.growth.summaries.strides[0])
            require_memory(2 * n_bytes, "The tree", "Limit it with max_depth, min_samples_leaf or max_leaf_nodes.")
            larger = [
                self._shed.empty(name, (capacity * (len(old) > 0), *old.shape[1:]), old.dtype)
                for name, old in zip(Growth._fields, self.growth[:3], strict=False)
            ]
            for new, old in zip(larger, self.growth[:3], strict=True):
                new[:used].view(np.uint8)[:] = old[:used].view(np.uint8)
            self.growth = Growth._make([*larger, *self.growth[3:]])

    def _launch(self, todo: np.ndarray, n_visits: float, n_shares: int, steps: int) -> None:
        nanoseconds = CELL_NANOSECONDS * (self._costs[0] * n_visits + self._costs[1] * len(todo))
        arguments = *self._arguments, self.growth, self._space, todo, n_shares, self._costs, steps
        _work(len(todo) * n_shares, nanoseconds, *arguments)

    def _split(self, todo: np.ndarray, descend: bool) -> None:
        """Split the largest of these open nodes, or if none is large all of them."""
        nodes = self.nodes
        if len(nodes) + 2 * (len(todo) + self._n_threads) >= len(self.growth.nodes):
            self._make_room(2 * (len(nodes) + len(todo)))
        sizes = nodes["stop"][todo] - nodes["start"][todo]
        if (large := sizes >= self._shared_from).any():
            todo, n_rows = todo[large], int(sizes[large].sum())
            n_shares = max(8 * self._n_threads // len(todo), int(n_rows * self._costs[0]) >> 24, 2)
            self._space.arrivals[:] = 0
            self._launch(todo, n_rows / 2, min(n_shares, self._n_columns), SEARCH)
            self._launch(todo, n_rows / 2, min(n_shares, self._arguments[1].n_lined) + 1, DIVIDE)
            self._n_shared_levels += 1
            if self._n_shared_levels == LOPSIDED_LEVELS:  # such a tree may go on losing a few rows at each level
                least = min(int(16 * SHARED_FROM_CELLS / self._costs[0]), self._always_shared_from)
                self._shared_from = max(self._shared_from, least)
        elif descend:
            self._launch(todo[np.argsort(-sizes)], 8 * int(sizes.sum()), 1, SEARCH | DIVIDE | DESCEND)
        else:
            self._launch(todo[np.argsort(-sizes)], int(sizes.sum()), 1, SEARCH | DIVIDE)

    def grow(self) -> None:
        """Split every node that the rules allow."""
        while len(todo := np.flatnonzero(self.nodes["left"] == OPEN)):
            self._split(todo, descend=True)

    def grow_best_first(self, max_leaves: int) -> None:
        """Keep the splits that taking the highest gain again and again would make.

        Each round searches all the open nodes that would be candidates if no further gains turned up.
        """
        while True:
            chosen, todo = best_first(self.nodes, self.growth.n_roots, max_leaves - 1)
            if not len(todo):
                self.nodes["left"][~chosen] = LEAF
                return
            self._split(todo, descend=False)
