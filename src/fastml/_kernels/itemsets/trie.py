"""Itemsets as a trie, a level for each size: each is its parent and one more item, in twelve bytes."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count

PERFECT = -1
MOST_NODES = 2**31 - 1
MOST_GROUPS = 128
BLOCK = 4096


class Trie(NamedTuple):
    """The first nodes are the single items, in order. A node with a count of 0 only leads to others."""

    parents: np.ndarray  # int32; -1 for a single item
    items: np.ndarray  # int32
    counts: np.ndarray  # int32
    levels: np.ndarray  # where the nodes of each size start, from size 1, and the end


@inlined
def _add_subsets(node: int, size: int, count: int, perfect: np.ndarray, ends: np.ndarray, trie: Trie) -> None:
    """Add the node with each subset of the perfect items, up to the largest size. With an empty trie, only count.

    Among the subsets of one size, those of the first m items come first, so the parents of a run are consecutive.
    """
    first_parent = node
    for extra in range(1, min(len(perfect), len(ends) - 1 - size) + 1):
        first = end = ends[size + extra]
        n = 1
        for m in range(extra - 1, len(perfect)):
            if len(trie.items):
                parents, items, counts = trie.parents[end : end + n], trie.items[end:], trie.counts[end:]
                for at in range(len(parents)):
                    parents[at], items[at], counts[at] = first_parent + at, perfect[m], count
            end, n = end + n, signed(n * (m + 1) / (m + 2 - extra) + 0.5)
        ends[size + extra], first_parent = end, first


@parallel
def _expand(
    team: np.ndarray, records: np.ndarray, starts: np.ndarray, paths: np.ndarray, all_perfect: np.ndarray,
    all_ends: np.ndarray, n_sizes: int, trie: Trie,
) -> None:  # fmt: skip
    """Write each group's nodes of each size from `all_ends[group, size]`, which advances."""
    thread = join(team)
    nodes, n_perfect, perfect = paths[thread, 0], paths[thread, 1], all_perfect[thread]
    for group in claim(team):
        ends, n_new = all_ends[group][: n_sizes + 1], 0
        for at in range(unsigned(starts[group]), unsigned(starts[group + 1])):
            size, item, count = np.uint32(records[at, 0]), records[at, 1], records[at, 2]
            above = np.uint32(size - 1)
            if count == PERFECT:
                perfect[n_perfect[above] + n_new], n_new = item, n_new + 1
                continue
            node = nodes[size] = item if size == 1 else ends[size]
            n_perfect[size], n_new, ends[size] = n_perfect[above] + n_new, 0, ends[size] + 1
            if len(trie.items) and (size > 1 or count):
                trie.parents[unsigned(node)], trie.items[unsigned(node)], trie.counts[unsigned(node)] = (
                    nodes[above],
                    item,
                    count,
                )
            if count and n_perfect[size]:
                _add_subsets(node, signed(size), count, perfect[: n_perfect[size]], ends, trie)


def expand_records(records: np.ndarray, task_starts: np.ndarray, n_items: int, n_sizes: int) -> Trie:
    """The trie for the miner's records, whose itemsets have up to `n_sizes` items."""
    wanted = np.arange(0, len(records), max(BLOCK, len(records) // MOST_GROUPS + 1) // 8)
    starts = np.append(np.unique(task_starts[task_starts.searchsorted(wanted, "right") - 1]), len(records))
    n_groups, n_threads, nothing = len(starts) - 1, thread_count(), np.empty(0, np.int32)
    paths, perfect = np.zeros((n_threads, 2, n_sizes + 16), np.int64), np.empty((n_threads, n_items + 16), np.int32)
    paths[:, 0, 0], sizes = -1, np.zeros((n_groups, n_sizes + 16), np.int64)
    _expand(
        n_groups,
        5 * len(records),
        records,
        starts,
        paths,
        perfect,
        sizes,
        n_sizes,
        Trie(nothing, nothing, nothing, starts),
    )
    levels = np.cumsum([0, n_items, *sizes.sum(axis=0)[2 : n_sizes + 1].tolist()])
    if (n := int(levels[-1])) > MOST_NODES:
        raise MemoryError(f"The itemsets need {n:,} nodes, but {MOST_NODES:,} is the most. Raise min_support.")
    require_memory(12 * n, "Storing the itemsets", "Raise min_support, or lower max_len.")
    trie, ends = (
        Trie(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n, np.int32), levels),
        sizes.cumsum(axis=0) - sizes,
    )
    trie.parents[:n_items], trie.items[:n_items], trie.counts[:n_items] = -1, np.arange(n_items), 0
    ends[:, 1 : n_sizes + 1] += levels[:-1]
    _expand(n_groups, 5 * len(records) + 3 * n, records, starts, paths, perfect, ends, n_sizes, trie)
    return trie


@parallel
def _fill_members(team: np.ndarray, trie: Trie, nodes: np.ndarray, names: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for at in range(block * BLOCK, min((block + 1) * BLOCK, len(nodes))):
            node, row = np.uint32(nodes[at]), out[at]
            for turn in range(len(row)):
                row[len(row) - 1 - turn], node = names[np.uint32(trie.items[node])], np.uint32(trie.parents[node])


def members(trie: Trie, nodes: np.ndarray, size: int, names: np.ndarray) -> np.ndarray:
    """(len(nodes), size): the int32 names of the items of these nodes, which all have that size."""
    out = np.empty((len(nodes), size), np.int32)
    _fill_members(count_blocks(len(nodes), BLOCK), 2 * out.size, trie, nodes, names, out)
    return out


@kernel
def _add_along_paths(trie: Trie, values: np.ndarray, out: np.ndarray) -> None:
    for node in range(len(out)):
        parent = trie.parents[node]
        out[node] = values[np.uint32(trie.items[node])] + (out[np.uint32(parent)] if parent >= 0 else 0)


def path_sums(trie: Trie, values: np.ndarray) -> np.ndarray:
    """For each node, the sum of its items' integer values, which wraps around."""
    _add_along_paths(trie, values, out := np.empty(len(trie.items), values.dtype))
    return out


def from_matrices(matrices: list[np.ndarray], n_items: int) -> tuple[Trie, np.ndarray]:
    """A trie for the rows of these matrices, of 1, 2, ... items, with no counts or shared paths; and their nodes."""
    tips, found = np.concatenate([matrix[:, 0] for matrix in matrices]), [matrices[0][:, 0]]
    parents, items, levels = [np.full(n_items, -1)], [np.arange(n_items)], [0, n_items]
    for done, matrix in enumerate(matrices[1:], 1):
        parents.append(tips[len(matrices[done - 1]) :])
        items.append(np.concatenate([longer[:, done] for longer in matrices[done:]]))
        tips = np.arange(levels[-1], levels[-1] + len(parents[-1]), dtype=np.int32)
        found.append(tips[: len(matrix)])
        levels.append(levels[-1] + len(tips))
    parent, item, nodes = (np.concatenate(parts, dtype=np.int32) for parts in (parents, items, found))
    return Trie(parent, item, np.empty(0, np.int32), np.array(levels)), nodes
