"""Apriori a level at a time, for baskets that are in several places: candidates, and their counts in one chunk."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, triu

from fastml._kernels.itemsets.baskets import WORDS, Census
from fastml._kernels.itemsets.trie import Trie
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Sparse
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import require_memory, scratch

BLOCK = 256


@parallel
def _count_sets(
    team: np.ndarray, bitsets: np.ndarray, sets: np.ndarray, prefixes: np.ndarray, counts: np.ndarray
) -> None:
    """The sets are sorted, so that neighbours often share all items but the last."""
    prefix, last = prefixes[join(team)], sets.shape[1] - 1
    for block in claim(team):
        for number in range(block * BLOCK, min((block + 1) * BLOCK, len(sets))):
            items, is_new = sets[number], number == block * BLOCK
            for place in range(0 if is_new else last):
                is_new |= items[place] != sets[number - 1, place]
            for at in range(0, len(prefix) if is_new else 0, WORDS):
                words = simd.load(bitsets, (items[0], at), WORDS)
                for place in range(1, last):
                    words &= simd.load(bitsets, (items[place], at), WORDS)
                simd.store(prefix, at, words)
            total = simd.splat(0, np.int64, WORDS)
            for at in range(0, len(prefix), WORDS):
                total += simd.count_lane_bits(
                    simd.load(prefix, at, WORDS) & simd.load(bitsets, (items[last], at), WORDS)
                )
            counts[number] = simd.lane_sum(total)


def count_sets(census: Census, numbers: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """`numbers` has the census's own number for each item, or -1 if it lacks that."""
    counts, own = np.zeros(len(sets), np.int64), numbers[sets]
    if len(present := np.flatnonzero(own.min(axis=1) >= 0)):
        used, places = np.unique(own[present], return_inverse=True)
        bitsets, found = census.bitsets(used), np.empty(len(present), np.int64)
        room = scratch(bitsets.shape[1:], np.int64)
        _count_sets(
            count_blocks(len(found), BLOCK),
            len(found) * (10 + bitsets.shape[1] / 4),
            bitsets,
            places.reshape(len(found), -1),
            room,
            found,
        )
        counts[present] = found
    return counts


def count_pairs(census: Census, numbers: np.ndarray) -> Sparse:
    """Above the diagonal. Most pairs of many items never meet, so they are not tried one by one."""
    items, starts, n_items = census.entries
    known = np.flatnonzero(numbers >= 0)
    choice = csr_array((np.ones(len(known), bool), (numbers[known], known)), shape=(n_items, len(numbers)))
    baskets = (csr_array((np.ones(len(items), bool), items, starts), shape=(len(starts) - 1, n_items)) @ choice).astype(
        np.int64
    )
    return triu(baskets.T @ baskets, 1, format="csr")


class Level(NamedTuple):
    """The frequent sets of one size, in the order of their items."""

    sets: np.ndarray
    subsets: np.ndarray  # for each item of a set: the place of the set without it, in the level before
    counts: np.ndarray


def candidates(level: Level, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """`sets` and `subsets` for the unions of sets that differ in their last item, if all subsets are frequent."""
    parents, lasts = level.subsets[:, -1], level.sets[:, -1]
    n_later = parents.searchsorted(parents, "right") - np.arange(len(parents)) - 1
    require_memory(int(n_later.sum()) * 32 * (level.sets.shape[1] + 1), "The next candidates", "Raise min_support.")
    ones = np.repeat(np.arange(len(parents)), n_later)
    others = ones + 1 + np.arange(len(ones)) - np.repeat(n_later.cumsum() - n_later, n_later)
    keys, wanted = parents * n_items + lasts, level.subsets[ones] * n_items + lasts[others, None]
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    kept = (keys[places] == wanted).all(axis=1)
    return np.column_stack([level.sets[ones[kept]], lasts[others[kept]]]), np.column_stack([places[kept], ones[kept]])


def mine_by_levels(
    counts: np.ndarray, pairs: Callable[[], Sparse], count: Callable[[np.ndarray], np.ndarray], kind: int, least: int,
    longest: int, most: int,
) -> Trie:  # fmt: skip
    """As `mine`, from the counts of the frequent items and functions that count over all baskets."""
    n, n_found = len(counts), len(counts)
    levels = [Level(np.arange(n)[:, None], np.zeros((n, 1), np.int64), counts)]
    while (
        n_found <= most and len(levels[-1].counts) > 1 and len(levels) < longest + bool(kind)
    ):  # one more shows supersets
        if len(levels) == 1:
            (table := pairs()).sort_indices()
            table = table.tocoo()
            sets, found = np.column_stack(table.coords).astype(np.int64), table.data
            subsets = sets[:, ::-1]
        else:
            sets, subsets = candidates(levels[-1], n)
            found = count(sets) if len(sets) else counts[:0]
        levels.append(Level(sets[found >= least], subsets[found >= least], found[found >= least]))
        n_found += len(levels[-1].counts)
    if n_found > most:
        raise MemoryError(
            f"There are more than max_itemsets={most:,} frequent itemsets. Raise min_support, or lower max_len."
        )
    shown = [level.counts.copy() for level in levels]
    for own, level, larger in zip(shown, levels, levels[1:] if kind else (), strict=False):
        own[larger.subsets[(level.counts[larger.subsets] == larger.counts[:, None]) | (kind == 2)]] = 0
    levels = [level for level in levels[:longest] if len(level.counts)] or levels[:1]
    starts = np.cumsum([0, *(len(level.counts) for level in levels)])
    parents = [level.subsets[:, -1] + start for level, start in zip(levels, [-1, *starts], strict=False)]
    columns = parents, [level.sets[:, -1] for level in levels], shown[: len(levels)]
    return Trie(*(np.concatenate(each).astype(np.int32) for each in columns), starts)  # type: ignore[call-arg]
