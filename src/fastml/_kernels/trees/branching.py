"""The kernels of trees with many branches, which grow a level at a time.

An instance is a row in one node; C4.5 sends a row with a missing value to several. Each level numbers its instances
afresh, so that a node's are consecutive, and has lines of its own whose entries are those numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.primitives.ranking import NEW_RUN, last_run, mark_variation, row_at, run_end
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._kernels.trees.cells import between, cell
from fastml._kernels.trees.criterion import Criterion, Part, weight_of
from fastml._kernels.trees.cutting import Allowed, best_cut
from fastml._kernels.trees.table import Table, known_end
from fastml._runtime.compile import inlined
from fastml._runtime.launch import claim, join, parallel

WEIGHT_SLACK = 1e-9
MOST_SIDE_WEIGHT, SIDE_SHARE = 25.0, 0.1  # C4.5's floor on the sides of a cut
RATING = np.dtype([("gain", "f8"), ("information", "f8"), ("n_branches", "i4"), ("position", "i4")], align=True)
DROPPED = -1
WASTE_GAP = 16  # a leaf's entries go past the end of a line, to a cache line for each thread


class Level(NamedTuple):
    """The open nodes at one depth, or a batch of them."""

    table: Table
    starts: np.ndarray  # of each node's instances, and the end of the last
    summaries: np.ndarray
    weights: np.ndarray
    costs: np.ndarray


class Policy(NamedTuple):
    divides_missing: bool  # else the missing values have a branch
    least_weight: float  # that two branches must have
    n_classes: int


class Children(NamedTuple):
    firsts: np.ndarray  # each node's first child, and the end of the last
    summaries: np.ndarray
    sizes: np.ndarray  # the instances that go to it whole
    shares: np.ndarray  # of the known weight
    values: np.ndarray  # what leads to it
    ends: np.ndarray  # where it ends in its parent's line


@inlined
def _weighted_log(weight: float) -> float:
    return weight * np.log2(weight) if weight > 0 else 0.0


@inlined
def _known_end(level: Level, policy: Policy, column: int, start: int, stop: int) -> int:
    if policy.divides_missing and level.table.has_missing[column]:
        return known_end(level.table.lines[column], level.table.cells, column, start, stop)
    return stop


@inlined
def _rate_cut(
    criterion: Criterion, level: Level, policy: Policy | None, part: Part, column: int, rating: np.void
) -> tuple[float, float]:
    """Return the best cut's gain, less the cost of naming it, and the sum of `w log w` over its sides."""
    if policy is None:
        return -np.inf, 0.0
    line = level.table.lines[column]
    least = max(policy.least_weight, min(MOST_SIDE_WEIGHT, SIDE_SHARE * part.weight / policy.n_classes))
    allowed = Allowed(1, last_run(line, part.start, part.stop) - part.start, least - WEIGHT_SLACK)
    gain, position, n_cuts = best_cut(criterion, part, level.table.lines, line, part.start, allowed, None, None)
    left = np.float64(0 if len(criterion.weights) else position)
    for at in range(part.start, part.start + position if len(criterion.weights) else 0):
        left += criterion.weights[row_at(line, at)]
    rating["n_branches"], rating["position"] = 2, position
    return gain - np.log2(max(n_cuts, 1)), _weighted_log(left) + _weighted_log(part.weight - left)


@parallel
def rate_columns(
    team: np.ndarray,
    criterion: Criterion,
    level: Level,
    policy: Policy,
    for_cuts: Policy | None,
    n_shares: int,
    all_summaries: np.ndarray,
    ratings: np.ndarray,
) -> None:
    """Rate each column at each node: its gain and split information in bits, or a gain of -inf if it is not allowed.

    A block is one of a node's shares of the columns. `for_cuts` is the policy again if any column holds numbers.
    """
    thread, lines, n_columns = join(team), level.table.lines, ratings.shape[1]
    known_summary, run_summary = all_summaries[thread, 0], all_summaries[thread, 1]
    for block in claim(team):
        node, share = divmod(block, n_shares)
        start, stop, total = level.starts[node], level.starts[node + 1], level.weights[node]
        for column in range(share * n_columns // n_shares, (share + 1) * n_columns // n_shares):
            line, rating = lines[column], ratings[node, column]
            rating["gain"], rating["information"] = -np.inf, 1.0
            if line[start] >= 0:
                continue
            known = _known_end(level, policy, column, start, stop)
            weight, cost, summary = total, level.costs[node], level.summaries[node]
            if known < stop:
                summary = known_summary
                weight, cost, _ = criterion.summarise_rows(lines, column, start, known, summary, thread)
            if level.table.is_category[column]:
                gain, spread, n_branches, n_heavy, at = cost, 0.0, 0, 0, start
                while at < known:
                    end = run_end(line, at, known)
                    if end - at == 1:
                        some = 1.0 * weight_of(criterion.weights, row_at(line, at))
                    else:
                        some, run_cost, _ = criterion.summarise_rows(lines, column, at, end, run_summary, thread)
                        gain -= run_cost
                    spread += _weighted_log(some) if policy.divides_missing and some != 1 else 0.0
                    at, n_branches, n_heavy = (
                        end,
                        n_branches + 1,
                        n_heavy + (some >= policy.least_weight - WEIGHT_SLACK),
                    )
                rating["n_branches"], gain = n_branches, gain if n_heavy >= 2 else -np.inf
            else:
                part = Part(start, known, weight, cost, summary, criterion.tie_slack(weight, cost), thread)
                gain, spread = _rate_cut(criterion, level, for_cuts, part, column, rating)
            rating["gain"] = gain / total
            if policy.divides_missing and gain > 0:
                rating["information"] = (_weighted_log(total) - spread - _weighted_log(total - weight)) / total


@parallel
def weigh_branches(
    team: np.ndarray,
    criterion: Criterion,
    level: Level,
    policy: Policy,
    columns: np.ndarray,
    positions: np.ndarray,
    children: Children,
    thresholds: np.ndarray,
) -> None:
    """Fill the children of each node that has any, and its threshold."""
    thread, lines, cells = join(team), level.table.lines, level.table.cells
    for node in claim(team):
        first, end, column = children.firsts[node], children.firsts[node + 1], columns[node]
        if first == end:
            continue
        line, at, stop = lines[column], level.starts[node], level.starts[node + 1]
        known, cut = _known_end(level, policy, column, at, stop), at + positions[node]
        by_value, thresholds[node], known_weight = level.table.is_category[column], np.nan, 0.0
        if not by_value:
            low = cell(cells, row_at(line, cut - 1), column)
            thresholds[node] = between(low, cell(cells, row_at(line, cut), column))
        # One more turn sums the missing instances, in the place of the node's own summary.
        for child in range(first, end + (known < stop)):
            after, summary = stop, level.summaries[node]
            if child < end:
                after = run_end(line, at, known) if by_value else (cut if child == first else known)
                children.values[child] = cell(cells, row_at(line, at), column) if by_value else child - first
                children.sizes[child], children.ends[child], summary = after - at, after, children.summaries[child]
            weight = criterion.summarise_rows(lines, column, at, after, summary, thread)[0]
            at, known_weight = after, known_weight + (weight if child < end else 0.0)
            if child < end:
                children.shares[child] = weight
        for child in range(first, end):
            children.shares[child] /= known_weight
            for label in range(children.summaries.shape[1] if known < stop else 0):
                children.summaries[child, label] += children.shares[child] * level.summaries[node, label]


class Move(NamedTuple):
    """Where the instances go. A child's whole instances come first, then a copy of each missing one."""

    columns: np.ndarray  # that each node splits on
    starts: np.ndarray  # of each child in the next level, or DROPPED for a leaf or one of another batch
    targets: np.ndarray  # (n_instances, 2): the child within the node or -1 for all, and the place there
    rows: np.ndarray  # the rest describe the next level's instances
    labels: np.ndarray
    weights: np.ndarray


@parallel
def move_instances(team: np.ndarray, criterion: Any, level: Level, children: Children, move: Move) -> None:
    join(team)
    weights, labels = criterion.weights, criterion.labels[0]
    for node in claim(team):
        first, end, at = children.firsts[node], children.firsts[node + 1], level.starts[node]
        line = level.table.lines[move.columns[node]]
        known, stop = children.ends[end - 1] if first < end else at, level.starts[node + 1]
        for child in range(first, end):
            start, size = move.starts[child], children.sizes[child]
            for place in range(size):
                instance = row_at(line, at + place)
                move.targets[instance, 0], move.targets[instance, 1] = child - first, start + place
            for place in range(size + stop - known if start != DROPPED else 0):
                instance, new = (
                    row_at(line, at + place if place < size else known + place - size),
                    unsigned(start + place),
                )
                move.rows[new], move.labels[0, new] = level.table.cells.rows[instance], labels[instance]
                if len(move.weights):
                    move.weights[new] = weight_of(weights, instance) * (1.0 if place < size else children.shares[child])
            at += size
        for place in range(stop - known if first < end else 0):
            instance = row_at(line, known + place)
            move.targets[instance, 0], move.targets[instance, 1] = -1, place


@inlined
def _deal(hand: np.ndarray, instance: int, run: int, out: np.ndarray) -> None:
    out[np.uint32(hand[0])] = instance | NEW_RUN * (hand[2] != run)
    hand[0], hand[2] = hand[0] + hand[1], run


@parallel
def deal_lines(
    team: np.ndarray,
    level: Level,
    children: Children,
    move: Move,
    nodes: np.ndarray,
    n_shares: int,
    all_hands: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Deal these nodes' entries, in order, to their children's parts of the next level's lines.

    A hand is a child's next place, how far it advances with an entry, and the last run that it had one of.
    """
    thread, n_columns = join(team), len(level.table.is_category)
    hands, waste = all_hands[thread], len(move.rows) + WASTE_GAP * thread
    for block in claim(team):
        node, share = nodes[block // n_shares], block % n_shares
        start, stop, first = level.starts[node], level.starts[node + 1], children.firsts[node]
        starts, sizes = move.starts[first : children.firsts[node + 1]], children.sizes[first:]
        for column in range(share * n_columns // n_shares, (share + 1) * n_columns // n_shares):
            line, out, run = level.table.lines[column], lines[column], 0
            for child in range(len(starts)):
                kept = starts[child] != DROPPED
                hands[child, 0], hands[child, 1], hands[child, 2] = starts[child] if kept else waste, kept, -1
            for at in range(start, stop if line[start] < 0 else 0):
                run += line[unsigned(at)] < 0
                child, place = move.targets[row_at(line, at), 0], move.targets[row_at(line, at), 1]
                if child >= 0:
                    _deal(hands[np.uint32(child)], place, run, out)
                    continue
                for child in range(len(starts)):
                    _deal(hands[child], starts[child] + sizes[child] + place, run, out)
            for child in range(len(starts)):
                if starts[child] != DROPPED:
                    mark_variation(out, starts[child], signed(hands[child, 0]))
