"""Output of unknown length: each walker takes tasks and writes records of three integers, later put in task order."""

from typing import NamedTuple

import numpy as np

from fastml._runtime.compile import inlined, kernel
from fastml._runtime.launch import take_number

N_RECORDS, N_MARKS = range(2)  # the columns of `used`
HALT = 8  # in `queue`, a cache line after the count of tasks taken


class Streams(NamedTuple):
    records: np.ndarray  # (n_walkers, room, 3) int32
    marks: np.ndarray  # (n_walkers, n_tasks + 1, 2): a task, and where its records start
    used: np.ndarray
    queue: np.ndarray


def new_streams(n_walkers: int, n_tasks: int, room: int) -> Streams:
    records, marks = np.empty((n_walkers, room, 3), np.int32), np.empty((n_walkers, n_tasks + 1, 2), np.int64)
    return Streams(records, marks, np.zeros((n_walkers, 16), np.int64), np.zeros(16, np.int64))


@inlined
def mark_task(streams: Streams, walker: int, task: int) -> None:
    """The walker's next records are this task's."""
    used = streams.used[walker]
    streams.marks[walker, used[N_MARKS], 0], streams.marks[walker, used[N_MARKS], 1] = task, used[N_RECORDS]
    used[N_MARKS] += 1


@inlined
def take_task(streams: Streams, walker: int) -> int:
    """-1 if none is left."""
    task = take_number(streams.queue)
    if task >= streams.marks.shape[1] - 1:
        return -1
    mark_task(streams, walker, task)
    return task


@inlined
def room_left(streams: Streams, walker: int) -> int:
    return streams.records.shape[1] - streams.used[np.uintp(walker), N_RECORDS]


@inlined
def put(streams: Streams, walker: int, first: int, second: int, third: int) -> None:
    used = streams.used[np.uintp(walker)]
    record = streams.records[np.uintp(walker), np.uintp(used[N_RECORDS])]
    record[0], record[1], record[2] = first, second, third
    used[N_RECORDS] += 1


@kernel
def _copy_runs(records: np.ndarray, starts: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(places)):
        source, target = records[3 * starts[run] : 3 * starts[run + 1]], out[3 * places[run] :]
        for at in range(len(source)):
            target[at] = source[at]


class Gatherer:
    def __init__(self) -> None:
        self._chunks: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self.n_records = 0

    def drain(self, streams: Streams) -> None:
        for records, marks, (n_records, n_marks) in zip(
            streams.records, streams.marks, streams.used[:, :2].tolist(), strict=True
        ):
            if n_records:
                starts = np.append(marks[:n_marks, 1], n_records)
                self._chunks.append((records[:n_records].flatten(), marks[:n_marks, 0].copy(), starts))
                self.n_records += n_records
        streams.used[:] = streams.queue[HALT] = 0

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """Take out all the records, by task, and where each task that has any starts."""
        out, chunks = np.empty((self.n_records, 3), np.int32), self._chunks
        self._chunks, self.n_records = [], 0
        if not chunks:
            return out, np.zeros(1, np.int64)
        tasks, lengths = (
            np.concatenate([each[1] for each in chunks]),
            np.concatenate([np.diff(each[2]) for each in chunks]),
        )
        order, places = tasks.argsort(kind="stable"), np.empty(len(tasks), np.int64)
        places[order] = np.cumsum(lengths[order]) - lengths[order]
        task_starts = places[order][np.diff(tasks[order], prepend=-1) > 0]
        while chunks:
            records, _, starts = chunks.pop()
            places, own = places[: 1 - len(starts)], places[1 - len(starts) :]
            _copy_runs(records, starts, own, out.reshape(-1))
        return out, task_starts
