"""Baskets as the miner reads them: only frequent items, ranked from the rarest, as bitsets or as lists."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import signed, unsigned
from fastml._runtime.compile import callable_too, inlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.threads import thread_count

WORDS = 8  # in a vector; a bitset has whole vectors
VECTOR_BITS = 64 * WORDS
END = -1  # of a basket
READ_LANES = 16  # as many entries may be read after the last
BLOCK_ENTRIES = 2**16


class Entries(NamedTuple):
    """Each basket's item numbers, in any order and with any repeats."""

    items: np.ndarray  # int32
    starts: np.ndarray  # int64
    n_items: int


class Database(NamedTuple):
    counts: np.ndarray  # of the ranked items
    width: int  # the words in a bitset, or 0 for lists
    words: np.ndarray  # flat: each item's bitset
    baskets: np.ndarray  # int32: each basket's items in order, and END
    lists: np.ndarray  # int32: for each item in turn, where in `baskets` to read on in each basket that has it


@inlined
def bitset_width(n_baskets: int) -> int:
    return (n_baskets + VECTOR_BITS - 1) // VECTOR_BITS * WORDS


@inlined
def prefers_bitsets(n_baskets: int, n_items: int, n_entries: int) -> bool:
    """Whether to count the pairs of these items on bitsets, or by reading the baskets in each item's list."""
    by_bitsets = 0.5 * n_items * n_items * (bitset_width(n_baskets) / 4 + 6)
    return by_bitsets < n_entries * (30 + 3 * n_entries / n_baskets)


_bitset_width, _prefers_bitsets = callable_too(bitset_width), callable_too(prefers_bitsets)


@parallel
def _count_items(team: np.ndarray, entries: Entries, size: int, last_seen: np.ndarray, counts: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        seen, own = last_seen[block], counts[block]
        for basket in range(block * size, min((block + 1) * size, len(entries.starts) - 1)):
            for item in entries.items[entries.starts[basket] : entries.starts[basket + 1]]:
                own[np.uint32(item)] += seen[np.uint32(item)] != basket + 1
                seen[np.uint32(item)] = basket + 1


@parallel
def _set_bits(
    team: np.ndarray, entries: Entries, size: int, ranks: np.ndarray, spares: np.ndarray, bitsets: np.ndarray
) -> None:
    """`ranks` are one too high, and 0 for an item that is not frequent."""
    spare, n = spares[join(team)], len(entries.starts) - 1
    for block in claim(team):
        for first in range(block * size, min((block + 1) * size, n), VECTOR_BITS):
            for rank in range(len(spare)):
                simd.store(spare, (rank, 0), simd.splat(0, np.int64, WORDS))
            for basket in range(first, min(first + VECTOR_BITS, n)):
                word, bit = unsigned((basket - first) >> 6), 1 << (basket & 63)
                for item in entries.items[entries.starts[basket] : entries.starts[basket + 1]]:
                    spare[np.uint32(ranks[np.uint32(item)]), word] |= bit
            for rank in range(len(bitsets)):
                simd.store(bitsets, (rank, first >> 6), simd.load(spare, (rank + 1, 0), WORDS))


@parallel
def _fill_lists(
    team: np.ndarray, entries: Entries, size: int, ranks: np.ndarray, firsts: np.ndarray, basket_starts: np.ndarray,
    whole: bool, all_ends: np.ndarray, all_places: np.ndarray, database: Database,
) -> None:  # fmt: skip
    """Deal each block's baskets to their items' lists, from `firsts[block]`, and then the items back, now in order."""
    thread = join(team)
    ends, places, lists = all_ends[thread], all_places[thread], database.lists
    for block in claim(team):
        top, place, starts = block * size, basket_starts[block], firsts[block]
        for rank in range(len(ends)):
            ends[rank] = starts[rank]
        n = min(size, len(entries.starts) - 1 - top)
        for basket in range(n):
            places[0, basket] = places[1, basket] = place
            for item in entries.items[entries.starts[top + basket] : entries.starts[top + basket + 1]]:
                if ranks[np.uint32(item)]:
                    rank = unsigned(ranks[np.uint32(item)] - 1)
                    end = ends[rank]
                    if end == starts[rank] or lists[unsigned(end - 1)] != basket:
                        lists[unsigned(end)], ends[rank], place = basket, end + 1, place + 1
            database.baskets[place], place = END, place + 1
        for rank in range(len(ends)):
            for at in range(unsigned(starts[rank]), unsigned(ends[rank])):
                basket = signed(np.uint32(lists[at]))
                database.baskets[np.uint32(places[0, basket])] = rank
                places[0, basket] += 1
                lists[at] = places[unsigned(whole), basket]


class Census:
    """How many baskets have each item."""

    def __init__(self, entries: Entries) -> None:
        self.entries, self.n_baskets, n_entries = entries, len(entries.starts) - 1, len(entries.items)
        n_blocks = max(1, n_entries // max(BLOCK_ENTRIES, 8 * entries.n_items))
        self._size = count_blocks(self.n_baskets, n_blocks * VECTOR_BITS) * VECTOR_BITS
        seen, self._counts = np.zeros((2, count_blocks(self.n_baskets, self._size), entries.n_items), np.int32)
        _count_items(len(seen), n_entries, entries, self._size, seen, self._counts)
        self.counts = self._counts.sum(axis=0)

    def _ranks(self, ranked: np.ndarray) -> np.ndarray:
        ranks = np.zeros(self.entries.n_items, np.int32)
        ranks[ranked] = np.arange(1, len(ranked) + 1)
        return ranks

    def bitsets(self, ranked: np.ndarray) -> np.ndarray:
        """For each of these items, the baskets that have it."""
        bitsets = aligned_empty((len(ranked), _bitset_width(self.n_baskets)), np.int64)
        spares, entries = aligned_empty((thread_count(), len(ranked) + 1, WORDS), np.int64), self.entries
        _set_bits(len(self._counts), len(entries.items), entries, self._size, self._ranks(ranked), spares, bitsets)
        return bitsets

    def database(self, ranked: np.ndarray, whole: bool) -> Database:
        """Of these items. Lists lead to the start of each basket if `whole`, and otherwise to what follows the item."""
        entries, n, counts, n_threads = self.entries, self.n_baskets, self.counts[ranked], thread_count()
        n_entries, nothing = int(counts.sum()), np.empty(0, np.int32)
        if _prefers_bitsets(n, 2 * len(ranked), n_entries):  # lists would also make all the deeper bitsets shorter
            bitsets = self.bitsets(ranked)
            return Database(counts, bitsets.shape[1], bitsets.reshape(-1), nothing, nothing)
        require_memory(8 * n_entries + 4 * n, "The lists of the frequent items", "Raise min_support.")
        lists = np.empty(n_entries + n + READ_LANES, np.int32), np.empty(n_entries, np.int32)
        database, each = Database(counts, 0, np.empty(0, np.int64), *lists), self._counts.take(ranked, axis=1)
        firsts, lengths = each.cumsum(axis=0) - each + (counts.cumsum() - counts), each.sum(axis=1) + self._size
        scratch = np.empty((n_threads, len(ranked)), np.int64), np.empty((n_threads, 2, min(self._size, n)), np.int32)
        _fill_lists(
            len(each),
            4 * n_entries,
            entries,
            self._size,
            self._ranks(ranked),
            firsts,
            lengths.cumsum() - lengths,
            whole,
            *scratch,
            database,
        )
        return database
