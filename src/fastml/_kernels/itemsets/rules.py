"""Association rules. Consequents grow an item at a time, joined from those that passed, as confidence can only fall.

An itemset's key is the sum of its items' random keys, so each side of a rule is one addition and one look-up away.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.itemsets.measures import CONFIDENCE, CONSEQUENT, SUPPORT, measure, measures
from fastml._kernels.itemsets.streams import Gatherer, Streams, new_streams, put, room_left, take_task
from fastml._kernels.itemsets.trie import Trie, path_sums
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.memory import require_memory
from fastml._runtime.threads import thread_count

TASK_RULES = 2**14  # the most that a task's itemsets could have, unless one has more
LAUNCH_RULES = 2**22  # tried
MOST_ITEMS = 63
AHEAD = 16
MEND = "Raise min_threshold, or pass top_k, consequents or max_consequent_len"


class Index(NamedTuple):
    """Finds itemsets by their keys."""

    item_keys: np.ndarray
    keys: np.ndarray  # of the nodes
    table: np.ndarray  # int32: nodes plus 1, by open addressing; its length is a power of two
    counts: np.ndarray  # of the nodes, float64
    n_baskets: float


class Wanted(NamedTuple):
    metric: int
    threshold: float
    least_count: float  # of a rule that is exactly at the threshold
    allowed: np.ndarray  # for each item, whether consequents may have it
    longest: int  # consequent


@inlined
def _slot(index: Index, key: int) -> int:
    """Where the key's node is, or would be."""
    slot = unsigned(key & (len(index.table) - 1))
    while index.table[slot] and index.keys[np.uint32(index.table[slot] - 1)] != key:
        slot = unsigned(signed(slot) + 1 & (len(index.table) - 1))
    return slot


@kernel
def _fill_table(index: Index, nodes: np.ndarray) -> int:
    """Return how many nodes have the key of an earlier one."""
    n_repeats = 0
    for at in range(len(nodes)):
        simd.prefetch(index.table, index.keys[nodes[min(at + AHEAD, len(nodes) - 1)]] & (len(index.table) - 1))
        slot = _slot(index, index.keys[nodes[at]])
        n_repeats, index.table[slot] = n_repeats + (index.table[slot] > 0), nodes[at] + 1
    return n_repeats


def make_index(trie: Trie, nodes: np.ndarray, counts: np.ndarray, n_baskets: float) -> Index:
    """Of these nodes, which are different itemsets."""
    n_slots, random = 2 ** (3 * len(nodes)).bit_length(), np.random.default_rng(0)
    require_memory(4 * n_slots + 8 * len(counts), "The index of the itemsets", "Raise min_support.")
    while True:  # two keys among ten million are equal about once in 400,000 tries
        item_keys = random.integers(-(2**63), 2**63 - 1, trie.levels[1])
        index = Index(item_keys, path_sums(trie, item_keys), np.zeros(n_slots, np.int32), counts, n_baskets)
        if not _fill_table(index, nodes):
            return index


@inlined
def _add_rules(
    trie: Trie, index: Index, wanted: Wanted, whole: int, stack: np.ndarray, streams: Streams, w: int
) -> int:
    """Put the rules of one itemset. Return how many were tried, or -1 if a side is not in the index."""
    keys, sums, untried, node, size, candidates = stack[0], stack[1], stack[2], whole, 0, 0
    while node >= 0:
        item = np.uint32(trie.items[unsigned(node)])
        keys[size], candidates = index.item_keys[item], candidates | signed(wanted.allowed[item]) << size
        node, size = signed(trie.parents[unsigned(node)]), size + 1
    both, key, longest = index.counts[whole], index.keys[whole], min(wanted.longest, size - 1)
    falls = wanted.metric == CONFIDENCE or wanted.metric == CONSEQUENT
    depth = n_tried = 0
    sums[0] = 0
    while depth >= 0:
        passed = 0
        while candidates:
            member, candidates, n_tried = simd.lowest_bit(candidates), candidates & (candidates - 1), n_tried + 1
            part = sums[depth] + keys[member]
            antecedent = index.table[_slot(index, key - part)] - 1
            if antecedent >= 0 and wanted.metric == CONFIDENCE and both / index.counts[antecedent] < wanted.threshold:
                continue
            consequent = index.table[_slot(index, part)] - 1
            if min(antecedent, consequent) < 0:
                return -1
            value = measure(wanted.metric, both, index.counts[antecedent], index.counts[consequent], index.n_baskets)
            if value > wanted.threshold or (value == wanted.threshold and both >= wanted.least_count):
                put(streams, w, whole, antecedent, consequent)
                passed |= 1 << member
            elif not falls:
                passed |= 1 << member
        untried[depth] = passed if depth + 1 < longest else 0
        while depth >= 0 and not untried[depth] & (untried[depth] - 1):
            depth -= 1
        if depth >= 0:
            member = simd.lowest_bit(untried[depth])
            candidates = untried[depth] = untried[depth] & (untried[depth] - 1)
            sums[depth + 1], depth = sums[depth] + keys[member], depth + 1
    return n_tried


@parallel
def _walk(
    team: np.ndarray, trie: Trie, index: Index, wanted: Wanted, nodes: np.ndarray, starts: np.ndarray, most: int,
    streams: Streams, incomplete: np.ndarray,
) -> None:  # fmt: skip
    """A task is the `nodes` between two `starts`, and has at most `most` rules."""
    join(team)
    stack = simd.stack_array(np.int64, 3, MOST_ITEMS)
    for w in claim(team):
        n_tried = 0
        while room_left(streams, w) >= most and n_tried < LAUNCH_RULES:
            task = take_task(streams, w)
            if task < 0:
                break
            for node in nodes[starts[task] : starts[task + 1]]:
                n = _add_rules(trie, index, wanted, signed(node), stack, streams, w)
                n_tried += n
                if n < 0:
                    incomplete[0], n_tried = node, LAUNCH_RULES
                    break


def _best(rules: np.ndarray, index: Index, metric: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The k best by the metric and then the count, earlier ones first in a tie; and their values."""
    values = measures(metric, rules, index.counts, index.n_baskets)
    if len(rules) > k:
        kept = values >= np.partition(values, -k)[-k]
        rules, values = rules[kept], values[kept]
    order = np.lexsort((-index.counts[rules[:, 0]], -values))[:k]
    return rules[order], values[order]


def find_rules(
    trie: Trie, index: Index, nodes: np.ndarray, wanted: Wanted, top_k: int | None, most_rules: int
) -> np.ndarray:
    """(n_rules, 3), as for `measures`, of these nodes, which are in order. Raises `LookupError(node)` for one whose
    subsets are not all in the index."""
    nodes = nodes[nodes.searchsorted(np.int32(trie.levels[1])) :]
    if wanted.metric == SUPPORT:
        nodes = nodes[index.counts[nodes] / index.n_baskets >= wanted.threshold]
    bounds, starts, most = nodes.searchsorted(trie.levels.astype(np.int32)).tolist(), [], TASK_RULES
    for size in (size for size in range(2, len(bounds)) if bounds[size] > bounds[size - 1]):
        n_rules = sum(math.comb(size, n) for n in range(1, min(wanted.longest, size - 1) + 1))
        if size > MOST_ITEMS or n_rules > 2 * len(index.table):
            raise LookupError(nodes[bounds[size - 1]])
        starts.append(np.arange(bounds[size - 1], bounds[size], max(1, TASK_RULES // n_rules)))
        most = max(most, n_rules)
    all_starts, gatherer, incomplete = np.concatenate([*starts, [len(nodes)]]), Gatherer(), np.full(1, -1)
    n_tasks, rules = len(all_starts) - 1, np.empty((0, 3), np.int32)
    n_walkers = max(1, min(thread_count(), n_tasks))
    streams = new_streams(n_walkers, n_tasks, most + 8 * TASK_RULES)
    while streams.queue[0] < n_tasks:
        _walk(n_walkers, 1e6, trie, index, wanted, nodes, all_starts, most, streams, incomplete)
        if incomplete[0] >= 0:
            raise LookupError(incomplete[0])
        gatherer.drain(streams)
        if top_k is not None and (gatherer.n_records >= top_k or streams.queue[0] >= n_tasks):
            rules, values = _best(np.concatenate((rules, gatherer.in_order()[0])), index, wanted.metric, top_k)
            if len(rules) == top_k:
                wanted = wanted._replace(
                    threshold=float(values[-1]), least_count=float(np.nextafter(index.counts[rules[-1, 0]], np.inf))
                )
        if (n_found := min(gatherer.n_records + len(rules), top_k or 2**62)) > most_rules:
            raise MemoryError(
                f"There are more than max_rules={most_rules:,} rules: {n_found:,} came from the first "
                f"{all_starts[min(streams.queue[0], n_tasks)]:,} of {len(nodes):,} itemsets. "
                f"{MEND}; or raise max_rules."
            )
        require_memory(12 * n_found, f"Storing the first {n_found:,} rules", f"{MEND}.")
    return gatherer.in_order()[0] if top_k is None else rules
