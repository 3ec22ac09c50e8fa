"""What a row of the table is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

Case = SimpleNamespace
"""The data and parameters of one workload. `X`, `Y` and `y`, where present, count as its input."""

Run = Callable[[], Any]
"""The call that is timed."""

Contender = Callable[[Case], Run | None]
"""Does the imports and the untimed set-up, then returns the call, or None if the package cannot do this case.

It is sent to another process, so it must be a module-level function or a `partial` of one.
"""


@dataclass(frozen=True)
class Task:
    """A kind of job, with everyone who can do it.

    Attributes
    ----------
    contenders
        By `package` or `package:variant`, the package being its import name. List the peers that are usually fast
        first: those far behind the best so far are given less time.
    score
        Of a result; lower is better.
    bar
        The highest score that still counts as the right answer.
    """

    contenders: Mapping[str, Contender]
    score: Callable[[Case, Any], float]
    bar: Callable[[Case], float]

    def against(self, *packages: str) -> "Task":
        """The same job with only these peers."""
        kept = {name: run for name, run in self.contenders.items() if package_of(name) in ("fastml", *packages)}
        return Task(kept, self.score, self.bar)


@dataclass(frozen=True)
class Workload:
    """A task on seeded data. `target` is the wanted ratio of the fastest peer's time to fastml's."""

    name: str
    target: float
    task: Task
    load: Callable[[], Case]

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]


def package_of(contender: str) -> str:
    return contender.partition(":")[0]
