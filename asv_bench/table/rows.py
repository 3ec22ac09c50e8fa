"""The table itself, and what the modules that fill it share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from asv_bench.baskets import Baskets
from asv_bench.datasets import Data
from asv_bench.workload import Case, Task, Workload

WORKLOADS: dict[str, Workload] = {}


def add(
    family: str, target: float, task: Task, load: Callable[..., Case], data: Data | Baskets, tag: str, **args: Any
) -> None:
    if data.available:
        name = f"{family}/{data}-{tag}"
        WORKLOADS[name] = Workload(name, target, task, partial(load, data, **args))


toy = Data("noise", 150, 4, "f64")
# Paths with no target of their own must not be slower than what a user would otherwise call.
other = partial(add, "other", 1)

# Public data keeps its last rows for the score.
adult, magic = Data("adult", 44_000, 14, "f64"), Data("magic", 15_000, 10, "f64")
shuttle, mnist = Data("shuttle", 54_000, 9, "f32"), Data("mnist", 6000, 784, "f32")
california, casp = Data("california", 16_000, 9, "f64"), Data("casp", 41_000, 9, "f64")
