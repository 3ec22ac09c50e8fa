"""The machine that the figures belong to: its name, and the limits of its arithmetic and its memory."""

import platform
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
from joblib import cpu_count

from asv_bench.worker import Job, Worker, stored
from asv_bench.workload import Case, Run


def describe() -> str:
    source = Path("/proc/cpuinfo")
    info = source.read_text() if source.exists() else ""
    name = [*re.findall(r"model name\s*: (.*)", info), platform.processor() or platform.machine()][0]
    vectors = [*(flag for flag in ("avx512f", "avx2", "asimd") if flag in info), platform.machine()][0]
    return f"{name}, {cpu_count()} cores, {vectors}"


def product_gflops(worker: Worker, dtype: str, size: int = 2048) -> float:
    """The best of three medians, since a limit measured too low would excuse a missed target."""
    with stored(Case(X=np.ones((size, size), dtype))) as case_file:
        job = Job(_product, _unscored, case_file, budget=0.3)
        return 2e-9 * size**3 / min(worker.measure(job)["seconds"] for _ in range(3))


def fresh_bytes_per_second(worker: Worker, size: int = 2**27) -> float:
    """How fast all cores together can touch new pages, which the system must first zero."""
    with stored(Case(size=size)) as case_file:
        job = Job(_touch, _unscored, case_file, budget=0.2)
        return size / min(worker.measure(job)["seconds"] for _ in range(3))


def _touch(case: Case) -> Run:
    pool = ThreadPoolExecutor(cpu_count())

    def run() -> None:
        page_starts = np.empty(case.size, np.uint8)[::4096]
        list(pool.map(np.ndarray.fill, np.array_split(page_starts, cpu_count()), repeat(1)))

    return run


def _product(case: Case) -> Run:
    return partial(np.matmul, case.X, case.X.copy(), out=np.empty_like(case.X))


def _unscored(case: Case, result: np.ndarray) -> float:
    return 0.0
