"""The time and the memory of one call, in this process."""

import contextlib
import ctypes
import re
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from asv_bench.workload import Run


def time_once(run: Run) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def median_seconds(run: Run, budget: float, at_least: int) -> float:
    """Repeat until `budget` seconds have passed and there are `at_least` timings."""
    deadline = time.perf_counter() + budget
    timings: list[float] = []
    while len(timings) < at_least or time.perf_counter() < deadline:
        timings.append(time_once(run)[0])
    return statistics.median(timings)


def peak_bytes(run: Run) -> int | None:
    """The most resident memory that a call adds, its result included; None where Linux's counters are missing."""
    with contextlib.suppress(AttributeError):  # glibc keeps freed memory, whose reuse would go unseen
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return None
    before = _high_water_mark()
    result = run()
    peak = _high_water_mark()
    del result
    return max(0, peak - before)


def _high_water_mark() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def size_of(value: Any) -> int:
    """The bytes in the arrays and frames of an input or a result; for a model or mined result, in those it stores."""
    if isinstance(value, dict) or hasattr(value, "n_features_in_"):
        state = value if isinstance(value, dict) else value.__getstate__()
        return size_of(list(state.values())) if isinstance(state, dict) else 0
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return sum(map(size_of, value))
    if sparse.issparse(value):
        return size_of([value.data, value.indices, value.indptr])
    if type(value).__module__.startswith("fastml.frequent_patterns"):
        return size_of(value.__getstate__())
    return np.asarray(value).nbytes if hasattr(value, "__array__") else 0


def wait_until_idle() -> None:
    """Thread pools spin for a while after their last job, which would slow the next contender."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.004:
            return
