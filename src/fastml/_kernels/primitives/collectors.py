"""What a search does with the points that it finds: keep the k nearest, or all within a radius.

Points are ordered by (distance, id), so ties go to the lowest id in whatever order they are offered.
A query that is being searched occupies a slot, which only one thread touches.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._runtime.compile import inlined, kernel_protocol, outlined
from fastml._runtime.threads import thread_count

NO_ID = np.iinfo(np.int64).max
NO_SELF = -(2**62)  # a `self_offset` under which no point is the query itself
SORTED_UP_TO = 40  # a longer list of nearest points is kept as a heap
_SLOT_GAP = 8  # unused values between two threads' slots, which must not share a cache line


@kernel_protocol
class Collector(Protocol):
    """Point `query + self_offset` is the query itself, and is never taken."""

    def open(self, slot: int, query: int) -> None:
        """Start, or restart, this query in this slot."""

    def limit(self, slot: int) -> float:
        """The largest distance that can still be taken."""

    def wants(self, slot: int, distance: float, point: int) -> bool:
        """Whether a point at this distance would be taken."""

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        """Take a point that is wanted."""

    def close(self, slot: int, query: int) -> None:
        """Write out the query's result."""


@inlined
def _after(distance: float, point: int, other_distance: float, other_point: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (point > other_point))


@inlined
def _sift_down(distances: np.ndarray, ids: np.ndarray, at: int, size: int, distance: float, point: int) -> None:
    """Put a point in place of entry `at` of a heap whose farthest entry is first."""
    child = 2 * at + 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _after(distances[other], ids[other], distances[child], ids[child])
        if not _after(distances[child], ids[child], distance, point):
            break
        distances[at], ids[at] = distances[child], ids[child]
        at, child = child, 2 * child + 1
    distances[at], ids[at] = distance, point


@outlined
def _replace_farthest(distances: np.ndarray, ids: np.ndarray, size: int, distance: float, point: int) -> None:
    _sift_down(distances, ids, 0, size, distance, point)


class Nearest(NamedTuple):
    """The k nearest points of each query, nearest first."""

    distances: np.ndarray  # (n_queries, k), or with no rows if they are not wanted
    ids: np.ndarray
    self_offset: int
    kept_distances: np.ndarray = np.empty((0, 0))  # for each slot, farthest first
    kept_ids: np.ndarray = np.empty((0, 0), np.int64)

    def with_slots(self, per_thread: int) -> "Nearest":
        shape = (thread_count() * per_thread, self.ids.shape[1] + _SLOT_GAP)
        return Nearest(self.distances, self.ids, self.self_offset, np.empty(shape), np.empty(shape, np.int64))

    def open(self, slot: int, query: int) -> None:
        for j in range(self.ids.shape[1]):
            self.kept_distances[slot, j], self.kept_ids[slot, j] = np.inf, NO_ID

    def limit(self, slot: int) -> float:
        return self.kept_distances[np.uintp(slot), 0]

    def wants(self, slot: int, distance: float, point: int) -> bool:
        return _after(self.kept_distances[np.uintp(slot), 0], self.kept_ids[np.uintp(slot), 0], distance, point)

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        if point == query + self.self_offset:
            return
        distances, ids, k = self.kept_distances[np.uintp(slot)], self.kept_ids[np.uintp(slot)], self.ids.shape[1]
        if k > SORTED_UP_TO:
            _replace_farthest(distances, ids, k, distance, point)
            return
        at, following = np.uintp(0), np.uintp(1)
        while following < np.uintp(k) and _after(distances[following], ids[following], distance, point):
            distances[at], ids[at] = distances[following], ids[following]
            at, following = following, following + np.uintp(1)
        distances[at], ids[at] = distance, point

    def close(self, slot: int, query: int) -> None:
        distances, ids, k = self.kept_distances[slot], self.kept_ids[slot], self.ids.shape[1]
        for j in range(k):
            at, last = (j if k <= SORTED_UP_TO else 0), k - 1 - j
            self.ids[query, last] = ids[at]
            if len(self.distances):
                self.distances[query, last] = distances[at]
            if k > SORTED_UP_TO:
                _replace_farthest(distances, ids, last, distances[last], ids[last])


class Within(NamedTuple):
    """The points within a radius. With no `starts` it counts them; with them it lists them, in no set order."""

    radius: float
    self_offset: int
    counts: np.ndarray
    starts: np.ndarray = np.empty(0, np.int64)
    distances: np.ndarray = np.empty(0)
    ids: np.ndarray = np.empty(0, np.int64)
    found: np.ndarray = np.empty((0, 0), np.int64)  # for each slot

    def with_slots(self, per_thread: int) -> "Within":
        return self._replace(found=np.empty((thread_count() * per_thread, _SLOT_GAP), np.int64))

    def open(self, slot: int, query: int) -> None:
        self.found[slot, 0] = 0

    def limit(self, slot: int) -> float:
        return self.radius

    def wants(self, slot: int, distance: float, point: int) -> bool:
        return distance <= self.radius

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        if point == query + self.self_offset:
            return
        if len(self.starts):
            at = self.starts[query] + self.found[slot, 0]
            if at < self.starts[query + 1]:  # another thread may have changed the user's array since the count
                self.distances[at], self.ids[at] = distance, point
        self.found[slot, 0] += 1

    def close(self, slot: int, query: int) -> None:
        self.counts[query] = self.found[slot, 0]


AnyCollector = Any


@inlined
def sort_pairs(keys: np.ndarray, ids: np.ndarray) -> None:
    """Heapsort two arrays in place by (key, id)."""
    n = len(keys)
    for at in range(n // 2 - 1, -1, -1):
        _sift_down(keys, ids, at, n, keys[at], ids[at])
    for last in range(n - 1, 0, -1):
        key, point = keys[last], ids[last]
        keys[last], ids[last] = keys[0], ids[0]
        _sift_down(keys, ids, 0, last, key, point)
