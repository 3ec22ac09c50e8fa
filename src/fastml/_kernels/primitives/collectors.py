"""What a search does with the points that it finds: keep the k nearest, or all within a radius.

Points are ordered by (distance, id), so ties go to the lowest id in whatever order they are offered.
A query that is being searched occupies a slot, which only one thread touches.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._kernels.primitives.sorting import comes_after, sort_pairs
from fastml._runtime.compile import kernel_protocol, outlined
from fastml._runtime.threads import thread_count

NO_ID = np.iinfo(np.int64).max
NO_SELF = -(2**62)  # a `self_offset` under which no point is the query itself
_COUNT, _SORTED, _SIDE, _LAST_ID, _QUERY = range(5)
_STATE_SIZE = 16  # so that two slots share no cache line
_SPARE = 64


@kernel_protocol
class Collector(Protocol):
    """Point `query + self_offset` is the query itself, and is never taken."""

    def open(self, slot: int, query: int) -> None:
        """Start, or restart, this query in this slot."""

    def limit(self, slot: int) -> float:
        """A distance beyond which no point is wanted."""

    def wants(self, slot: int, distance: float, point: int) -> bool:
        """Whether a point at this distance could be part of the result."""

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        """Take a point that is wanted."""

    def tighten(self, slot: int, fully: bool) -> None:
        """Lower the limit to suit the points taken: as far as it goes, or only if that is worth the time."""

    def close(self, slot: int, query: int) -> None:
        """Write out the query's result, after a full `tighten`."""


AnyCollector = Any


@outlined
def _keep_nearest(distances: np.ndarray, ids: np.ndarray, state: np.ndarray, k: int) -> None:
    """Sort the points taken into the other side of the slot, and drop all but k."""
    side, n = state[_SIDE], state[_COUNT]
    sort_pairs(distances[side][:n], ids[side][:n], distances[1 - side], ids[1 - side])
    state[_SIDE], state[_COUNT], state[_SORTED] = 1 - side, min(n, k), min(n, k)
    if n >= k:
        distances[0, -1], state[_LAST_ID] = distances[1 - side, k - 1], ids[1 - side, k - 1]


class Nearest(NamedTuple):
    """The k nearest points of each query, nearest first. If there are fewer, the last id is NO_ID."""

    distances: np.ndarray  # (n_queries, k), or with no rows if they are not wanted
    ids: np.ndarray
    self_offset: int
    kept_distances: np.ndarray = np.empty(0)  # (n_slots, 2 sides, room); the last on side 0 is the limit
    kept_ids: np.ndarray = np.empty(0)
    states: np.ndarray = np.empty(0)

    @property
    def n_needed(self) -> int:
        """How many points a search must find."""
        return self.ids.shape[1] + (self.self_offset != NO_SELF)

    def with_slots(self, per_thread: int) -> "Nearest":
        shape = (n := per_thread * thread_count()), 2, 2 * self.ids.shape[1] + _SPARE
        return Nearest(*self[:3], np.empty(shape), np.empty(shape, np.int64), np.empty((n, _STATE_SIZE), np.int64))

    def open(self, slot: int, query: int) -> None:
        state = self.states[np.uintp(slot)]
        state[_COUNT], state[_SORTED], state[_SIDE], state[_LAST_ID] = 0, 0, 0, NO_ID
        self.kept_distances[np.uintp(slot), 0, -1] = np.inf

    def limit(self, slot: int) -> float:
        return self.kept_distances[np.uintp(slot), 0, -1]

    def wants(self, slot: int, distance: float, point: int) -> bool:
        return comes_after(self.limit(slot), self.states[np.uintp(slot), _LAST_ID], distance, point)

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        state = self.states[np.uintp(slot)]
        at = np.uintp(slot), np.uintp(state[_SIDE]), np.uintp(state[_COUNT])
        self.kept_distances[at], self.kept_ids[at] = distance, point
        state[_COUNT] += point != query + self.self_offset
        if state[_COUNT] == self.kept_ids.shape[2] - 1:
            self.tighten(slot, True)

    def tighten(self, slot: int, fully: bool) -> None:
        state, k = self.states[np.uintp(slot)], self.ids.shape[1]
        due = k + k // 2 + 1 if state[_SORTED] == k else k
        if state[_COUNT] >= (state[_SORTED] + 1 if fully else due):
            _keep_nearest(self.kept_distances[slot], self.kept_ids[slot], state, k)

    def close(self, slot: int, query: int) -> None:
        side, ids = self.states[slot, _SIDE], self.ids[query]
        ids[-1] = NO_ID
        for j in range(self.states[slot, _COUNT]):
            ids[j] = self.kept_ids[slot, side, j]
            if len(self.distances):
                self.distances[query, j] = self.kept_distances[slot, side, j]


class Within(NamedTuple):
    """The points within each query's radius. With no `starts` it counts them; else it lists them, in any order."""

    radii: np.ndarray
    self_offset: int
    counts: np.ndarray
    starts: np.ndarray = np.empty(0, np.int64)
    distances: np.ndarray = np.empty(0)
    ids: np.ndarray = np.empty(0, np.int64)
    states: np.ndarray = np.empty(0)

    @property
    def n_needed(self) -> int:
        return 0

    def with_slots(self, per_thread: int) -> "Within":
        return self._replace(states=np.empty((per_thread * thread_count(), _STATE_SIZE), np.int64))

    def open(self, slot: int, query: int) -> None:
        self.states[slot, _COUNT], self.states[slot, _QUERY] = 0, query

    def limit(self, slot: int) -> float:
        return self.radii[np.uintp(self.states[np.uintp(slot), _QUERY])]

    def wants(self, slot: int, distance: float, point: int) -> bool:
        return distance <= self.limit(slot)

    def take(self, slot: int, query: int, distance: float, point: int) -> None:
        if point == query + self.self_offset:
            return
        if len(self.starts):
            at = self.starts[query] + self.states[slot, _COUNT]
            if at < self.starts[query + 1]:  # another thread may have changed the user's array since the count
                self.distances[at], self.ids[at] = distance, point
        self.states[slot, _COUNT] += 1

    def tighten(self, slot: int, fully: bool) -> None:
        pass

    def close(self, slot: int, query: int) -> None:
        self.counts[query] = self.states[slot, _COUNT]
