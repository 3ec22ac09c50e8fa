"""fastml on every row of the table, and its start-up."""

from asv_bench import measure, startup
from asv_bench.table import WORKLOADS


class Workloads:
    params = (list(WORKLOADS),)
    param_names = ("workload",)
    timeout = 300

    def setup(self, name: str) -> None:
        self.task, self.case = WORKLOADS[name].task, WORKLOADS[name].load()
        self.run = self.task.contenders["fastml"](self.case)
        self.result = self.run()

    def time_run(self, name: str) -> None:
        self.run()

    def track_peak_memory(self, name: str) -> int | None:
        """Above the warmed-up process: asv's own `peakmem_` would measure the set-up and the compiler."""
        return measure.peak_bytes(self.run)

    def track_score(self, name: str) -> float:
        return self.task.score(self.case, self.result)

    track_peak_memory.unit = "bytes"
    track_score.unit = "score"


class FirstUse:
    params = (list(startup.FIRST_USES),)
    param_names = ("subject",)
    timeout = 300
    unit = "seconds"

    def track_empty_cache(self, name: str) -> float:
        return startup.first_use_seconds(name)[0]

    def track_warm_cache(self, name: str) -> float:
        return startup.first_use_seconds(name)[1]


def timeraw_import() -> str:
    return "import fastml"
