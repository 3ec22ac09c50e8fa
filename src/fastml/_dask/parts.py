"""A collection's partitions, each with its own targets and weights, and sums over them."""

import operator
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import numpy as np
import psutil
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from scipy.sparse import issparse, vstack

from fastml._estimator import feature_names
from fastml._inputs.arrays import as_matrix, as_numbers, check_shape
from fastml._inputs.frames import is_dask
from fastml._inputs.targets import among_classes, as_label_array, as_one_output, as_weights, united_classes
from fastml._kernels.information.contingency import class_totals
from fastml._runtime.memory import available_bytes
from fastml._runtime.threads import thread_count, thread_limit

FAN_IN = 16


def partitions(collection: Any) -> list[Delayed]:
    """Of whole rows."""
    if hasattr(collection, "chunks") and collection.ndim > 1:
        if max(collection.numblocks[1:]) > 1:
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(collection.to_delayed().ravel())
    if not hasattr(collection, "to_delayed"):
        raise TypeError(f"A Dask array, frame or bag is needed, not {type(collection).__name__}. Use from_delayed.")
    return list(collection.to_delayed())


def known_lengths(collection: Any) -> list[int] | None:
    lengths: Any = collection.chunks[0] if hasattr(collection, "chunks") else [np.nan]
    return None if np.isnan(lengths).any() else list(lengths)


def constant(value: Any) -> Delayed:
    """As one entry of the graph, which each worker fetches once."""
    return delayed(value, traverse=False, pure=False)


def task(function: Callable[..., Any], *args: Any, n_threads: int = 1) -> Delayed:
    return _CALL(function, n_threads, *args, dask_key_name=f"{function.__name__.strip('_')}-{uuid4().hex}")


def _limited(function: Callable[..., Any], n_threads: int, *args: Any) -> Any:
    """Dask runs a task on each core already."""
    with thread_limit(n_threads):
        return function(*args)


_CALL = delayed(_limited, pure=True)


def _fold(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    given = [each for each in results if each is not None]
    return reduce(combine, given) if given else None


def folded(results: list[Delayed], combine: Callable[[Any, Any], Any]) -> Any:
    """In a fixed order, on the workers, so that the client gets one result however many there are. None is skipped."""
    while len(results) > 1:
        results = [task(_fold, combine, *results[at : at + FAN_IN]) for at in range(0, len(results), FAN_IN)]
    return compute(results)[0]


def compute(results: Sequence[Any]) -> tuple[Any, ...]:
    return dask.compute(*results, optimize_graph=False)


def add_each(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, one, other))


def _has_room(n_bytes: int) -> bool:
    """Dask cannot spill what is kept here, so that stays well below the worker's limit."""
    if 4 * n_bytes > available_bytes():
        return False
    if not _in_cluster():
        return True
    from distributed import get_worker

    limit = get_worker().memory_manager.memory_limit
    return not limit or psutil.Process().memory_info().rss + 2 * n_bytes < 0.5 * limit


def _in_cluster() -> bool:
    return "distributed" in sys.modules and hasattr(sys.modules["distributed"].worker.thread_state, "execution_state")


class Part:
    """One partition in a task. What `derived` makes is kept for later passes if Dask keeps the partition too."""

    def __init__(self, number: int, X: Any, y: Any, weights: Any) -> None:
        self.number, self.X, self.y, self._given_weights = number, X, y, weights
        self.lock, self._derived = threading.Lock(), dict[Any, Any]()

    def derived(self, name: Any, make: Callable[[], Any]) -> Any:
        if name not in self._derived:
            self._derived[name] = make()
        return self._derived[name]

    def forget(self, name: Any) -> None:
        self._derived.pop(name, None)

    @property
    def weights(self) -> np.ndarray | None:
        return self.derived("weights", lambda: as_weights(self._given_weights, self.X.shape[0]))

    @property
    def has_weight(self) -> bool:
        given = self._given_weights
        return self.derived("has_weight", lambda: given is None or bool(as_numbers(given, "sample_weight").any()))

    def matrix(self, dtype: Any, finite: bool = True) -> Any:
        return self.derived(
            "matrix", lambda: as_matrix(as_matrix(self.X, finite=finite).astype(dtype, copy=False), finite=False)
        )

    def labels(self, classes: np.ndarray) -> np.ndarray:
        return self.derived("labels", lambda: among_classes(classes, *as_one_output(self.y, None, any_values=True)))


class Shelf:
    """What one process keeps between the passes of a fit. No result depends on it, and a copy is empty."""

    def __init__(self, is_persisted: bool) -> None:
        self._is_persisted, self._seen = is_persisted, dict[int, Any]()

    def __reduce__(self) -> Any:
        return Shelf, (self._is_persisted,)

    def part(self, number: int, X: Any, y: Any, weights: Any) -> Part:
        """A partition that outlives a pass must be persisted, and so costs nothing more to hold."""
        seen = self._seen.get(number)
        if isinstance(seen, Part) and seen.X is X:
            return seen
        part = Part(number, X, y, weights)
        if (self._is_persisted or (isinstance(seen, weakref.ref) and seen() is X)) and _has_room(sizeof(X)):
            self._seen[number] = part
        elif not isinstance(X, list):
            self._seen[number] = weakref.ref(X)
        return part


def _is_persisted(X: Any) -> bool:
    """Whether it is an array of whole rows that has nothing left to compute."""
    if not hasattr(X, "chunks") or max(X.numblocks[1:], default=1) > 1 or len(X.dask.layers) > 1:
        return False
    return all(isinstance(node, np.ndarray) or type(node).__name__ == "Future" for node in X.dask.values())


def _on_part(shelf: Shelf, number: int, X: Any, y: Any, weights: Any, job: Any) -> Any:
    part = shelf.part(number, X, y, weights)
    with part.lock:
        try:
            return job[0](part, *job[1:]) if part.has_weight else None
        except ValueError as error:
            raise ValueError(f"In partition {number}: {error}") from None


def _length(shelf: Shelf | None, number: int, values: Any) -> int:
    if shelf is not None:
        shelf.part(number, values, None, None)
    return values.shape[0]


def _joined(bounds: list[tuple[int, int]], *pieces: Any) -> Any:
    some = [
        (each.iloc if hasattr(each, "iloc") else each)[start:stop]
        for (start, stop), each in zip(bounds, pieces, strict=True)
    ]
    return some[0] if len(some) == 1 else np.concatenate([as_label_array(each) for each in some])


def _aligned(pieces: list[Delayed], own: list[int], wanted: list[int]) -> Iterator[Delayed]:
    """Cut again to other lengths, leaving out those that are 0."""
    ends = np.cumsum(own)
    for stop, length in zip(np.cumsum(wanted).tolist(), wanted, strict=True):
        if length:
            used = [
                at for at in range(ends.searchsorted(stop - length, "right"), ends.searchsorted(stop) + 1) if own[at]
            ]
            bounds = [(max(stop - length - int(ends[at]) + own[at], 0), stop - int(ends[at]) + own[at]) for at in used]
            is_whole = len(used) == 1 and own[used[0]] == length
            yield pieces[used[0]] if is_whole else task(_joined, bounds, *(pieces[at] for at in used))


def _with_weight(result: Any) -> Any:
    if result is None:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    return result


class Shape(NamedTuple):
    """In place of the rows, for an estimator's record of its input."""

    shape: tuple[int, int]
    dtype: np.dtype


class Parts:
    """The partitions that have rows. y and the weights may be chunked in any way, or be in memory."""

    def __init__(self, X: Any, y: Any = None, sample_weight: Any = None) -> None:
        if not hasattr(X, "shape") or not hasattr(X, "_meta"):
            raise TypeError(f"X must be a Dask array or frame, not {type(X).__name__}.")
        self.meta, self._shelf = X._meta, delayed(Shelf, pure=False)(_is_persisted(X)).persist()
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        pieces = {name: partitions(each) for name, each in given.items() if is_dask(each)}
        lengths = {name: known_lengths(given[name]) for name in pieces}
        unknown = [name for name in pieces if lengths[name] is None]
        jobs = [
            [task(_length, self._shelf if name == "X" else None, *each) for each in enumerate(pieces[name])]
            for name in unknown
        ]
        lengths |= zip(unknown, compute(jobs), strict=True)
        wanted: Any = lengths["X"]
        check_shape(shape := (sum(wanted), *X.shape[1:]), "X")
        if np.isnan(shape[1]):
            raise ValueError("The number of columns of X is unknown. Call compute_chunk_sizes() on it first.")
        self.shape, self.names = (shape[0], int(shape[1])), feature_names(self.meta)
        self._numbers = np.flatnonzero(wanted).tolist()
        self.lengths = [wanted[number] for number in self._numbers]
        self._rows = [pieces["X"][number] for number in self._numbers]
        self._beside = [
            self._with_rows(name, given[name], pieces.get(name), lengths.get(name), wanted)
            for name in ("y", "sample_weight")
        ]
        is_local = "distributed" not in getattr(dask.base.get_scheduler(), "__module__", "")
        self._n_threads = max(thread_count() // len(self._rows), 1) if is_local else 1

    def _with_rows(self, name: str, values: Any, pieces: Any, own: Any, wanted: list[int]) -> list[Any]:
        if pieces is None and np.ndim(values) == 0:
            return [values] * len(self._rows)
        if pieces is None:
            values = as_label_array(values)
            pieces, own = list(map(constant, np.split(values, np.cumsum(wanted)[:-1]))), wanted
        if (n := len(values) if own is wanted else sum(own)) != self.shape[0]:
            raise ValueError(f"Inconsistent numbers of samples: X has {self.shape[0]} rows, but {name} has {n}.")
        return list(_aligned(pieces, own, wanted))

    def __len__(self) -> int:
        return len(self._rows)

    def each(self, function: Callable[..., Any], *args: Any) -> list[Delayed]:
        """`function(part, *args)` for each partition; None for one with no weight."""
        shared = constant((function, *args))
        return [
            task(_on_part, self._shelf, *own, shared, n_threads=self._n_threads)
            for own in zip(self._numbers, self._rows, *self._beside, strict=True)
        ]

    def total(self, function: Callable[..., Any], *args: Any, combine: Callable[[Any, Any], Any] = operator.add) -> Any:
        """One pass."""
        return _with_weight(folded(self.each(function, *args), combine))

    def first(self, function: Callable[..., Any], *args: Any) -> Any:
        """The result for the first partition that has weight."""
        results = (compute([each])[0] for each in self.each(function, *args))
        return _with_weight(next((result for result in results if result is not None), None))

    @property
    def record(self) -> Any:
        """With the dtype in which the partitions are read."""
        dtypes = [self.meta.dtype] if hasattr(self.meta, "dtype") else list(self.meta.dtypes)
        is_single = all(isinstance(each, np.dtype) for each in dtypes) and np.result_type(*dtypes) == np.float32
        return Shape(self.shape, np.dtype(np.float32 if is_single else np.float64))

    @property
    def has_weights(self) -> bool:
        return self._beside[1][0] is not None

    def require_y(self) -> None:
        if self._beside[0][0] is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")

    def classes(self, any_values: bool = False) -> tuple[np.ndarray, np.ndarray, float]:
        """The sorted labels, the weight of each, and the least weight above 0 of a row. It reads no X."""
        self.require_y()
        return folded([task(_class_totals, *both, any_values) for both in zip(*self._beside, strict=True)], _add_totals)


def _class_totals(y: Any, weights: Any, any_values: bool) -> tuple[np.ndarray, np.ndarray, float]:
    classes, numbers = as_one_output(y, None, any_values)
    if weights is not None and not as_numbers(weights, "sample_weight").any():
        return classes, np.zeros(len(classes)), np.inf
    weights = as_weights(weights, len(numbers))
    return (
        classes,
        1.0 * class_totals(numbers, len(classes), weights),
        1.0 if weights is None else weights[weights > 0].min(),
    )


def _add_totals(one: Any, other: Any) -> tuple[np.ndarray, np.ndarray, float]:
    classes, *places = united_classes(one[0], other[0])
    return classes, np.bincount(np.concatenate(places), np.append(one[1], other[1])), min(one[2], other[2])


def stacked(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    """For results that are rows, and what goes with each."""
    return tuple(
        None if a is None else vstack([a, b], format="csr") if issparse(a) else np.concatenate([a, b])
        for a, b in zip(one, other, strict=True)
    )
