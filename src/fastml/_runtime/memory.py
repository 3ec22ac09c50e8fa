"""Allocation: aligned arrays, scratch space for each thread, and the refusal of work that cannot fit."""

import ctypes
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import DTypeLike

from fastml._runtime.threads import thread_count

CACHE_LINE = 64
_ALWAYS_FITS = 1 << 26  # asking the system costs more than a small job
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """`np.empty` that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE)


def scratch(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array of this shape for each thread, indexed by the number that `join` returns."""
    return aligned_empty((thread_count(), *shape), dtype)


class Shed:
    """Arrays that one job after another uses again: fresh pages cost more than a small job."""

    def __init__(self) -> None:
        self._kept: dict[str, np.ndarray] = {}

    def empty(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Like `aligned_empty`, in the memory of the last array of this name if that is enough."""
        n_bytes, kept = math.prod(shape) * np.dtype(dtype).itemsize, self._kept.get(name)
        if kept is None or len(kept) < n_bytes:
            kept = self._kept[name] = aligned_empty((n_bytes + n_bytes // 32,), np.uint8)
        return np.ndarray(shape, dtype, kept)


def available_bytes() -> int:
    """The free memory of the machine or, if that is less, what its container leaves this process."""
    available = psutil.virtual_memory().available
    for path in _CONTAINER_LIMITS:  # psutil sees only the host
        with suppress(OSError, ValueError):
            available = min(available, int(path.read_text()) - psutil.Process().memory_info().rss)
    return available


def require_memory(n_bytes: int, what: str, alternative: str) -> None:
    """Raise `MemoryError` now, where the system would otherwise kill the process half-way."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_bytes()):
        raise MemoryError(
            f"{what} needs {n_bytes / 2**30:,.1f} GiB, but {available / 2**30:,.1f} GiB are available. {alternative}"
        )
