"""Race fastml against the installed peers: `python -m asv_bench.race [REGEX]`, from the root of the checkout.

The exit status is 1 if fastml fails or gives a worse result than the exact one. A missed target is only printed.
"""

import argparse
import json
import math
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from asv_bench import machine, report, startup
from asv_bench.measure import size_of
from asv_bench.outcome import Outcome
from asv_bench.table import WORKLOADS
from asv_bench.worker import Job, Worker, stored
from asv_bench.workload import Case, Workload, package_of

REUSED_BYTES = 2**25  # glibc serves a smaller array from memory that it already has
STARTUP_NAMES = [f"startup/{name}" for name in ("import", *startup.FIRST_USES)]


class Race:
    """Runs workloads, one contender at a time. `only` lists packages or contenders; empty means all."""

    def __init__(self, only: Collection[str] = (), budget: float = 0.25) -> None:
        self.only, self.budget = only, budget
        self._workers: dict[str, Worker] = defaultdict(Worker)
        self._limits: dict[str, float] = {}

    def admits(self, contender: str) -> bool:
        package = package_of(contender)
        return (not self.only or contender in self.only or package in self.only) and find_spec(package) is not None

    def run(self, workload: Workload, earlier: Outcome | None = None) -> Outcome:
        """Where an `earlier` outcome has peers, their figures are reused and only fastml runs."""
        earlier = earlier if earlier and earlier.fastest_peer else None
        task, case = workload.task, workload.load()
        input_bytes = size_of([getattr(case, name, None) for name in ("X", "Y", "y")])
        outcome = Outcome(workload.name, workload.target, earlier.bar if earlier else task.bar(case), input_bytes)
        if earlier:
            outcome.figures = {name: figures for name, figures in earlier.figures.items() if name != "fastml"}
        with stored(case) as case_file:
            if hasattr(case, "flops"):
                outcome.flops = case.flops
                outcome.limit = earlier.limit if earlier else self._limit(case)
            for name in filter(self.admits, ["fastml"] if earlier else task.contenders):
                peer = outcome.fastest_peer if name != "fastml" else None
                rival = outcome.figures[peer]["seconds"] if peer else math.inf
                job = Job(task.contenders[name], task.score, case_file, self.budget, rival)
                if figures := self._workers[package_of(name)].measure(job):
                    outcome.figures[name] = figures
        return outcome

    def _limit(self, case: Case) -> float:
        """The GFLOP/s of a bare matrix product that also has to get fresh pages for its result."""
        dtype, worker = case.X.dtype.name, self._workers["numpy"]
        if dtype not in self._limits:
            self._limits[dtype] = machine.product_gflops(worker, dtype)
        seconds = 1e-9 * case.flops / self._limits[dtype]
        if case.result_bytes > REUSED_BYTES:
            if "fresh" not in self._limits:
                self._limits["fresh"] = machine.fresh_bytes_per_second(worker)
            seconds += case.result_bytes / self._limits["fresh"]
        return 1e-9 * case.flops / seconds

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()


def time_startup(name: str) -> Iterator[tuple[str, float, float]]:
    """Name, seconds and limit of each figure."""
    subject = name.removeprefix("startup/")
    if subject == "import":
        yield name, startup.import_seconds(), startup.IMPORT_LIMIT
    else:
        cold, warm = startup.first_use_seconds(subject)
        yield f"{name}-cold", cold, startup.COLD_LIMIT
        yield f"{name}-warm", warm, startup.WARM_LIMIT


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m asv_bench.race", description=__doc__)
    parser.add_argument("regex", nargs="?", default="", type=re.compile, help="searched for in the workloads' names")
    parser.add_argument("--only", nargs="+", default=[], metavar="CONTENDER", help="import names, or package:variant")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every figure here")
    parser.add_argument("--peers-from", type=Path, metavar="FILE", help="reuse the peers' figures of a --json file")
    parser.add_argument("--budget", type=float, default=0.25, help="seconds of repeats per contender and workload")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--list", action="store_true", help="print the names that match, and run nothing")
    options = parser.parse_args(argv)
    contenders = {name for workload in WORKLOADS.values() for name in workload.task.contenders}
    if unknown := set(options.only) - contenders - set(map(package_of, contenders)):
        parser.error(f"unknown contenders {sorted(unknown)}: choose from {sorted(contenders)}")
    options.names = [name for name in (*WORKLOADS, *STARTUP_NAMES) if options.regex.search(name)]
    if not options.names:
        parser.error("no workload matches; those on public data need FASTML_DATA")
    return options


def main(argv: list[str] | None = None) -> int:
    options = parse(argv)
    if options.list:
        print(*options.names, sep="\n")
        return 0
    earlier = json.loads(options.peers_from.read_text())["workloads"] if options.peers_from else {}
    record = {"cpu": machine.describe(), "workloads": dict(earlier), "startup": {}}
    verdicts: Counter[str] = Counter()

    def show(cells: list[str], verdict: str) -> None:
        verdicts[verdict] += 1
        print(report.line(cells, options.markdown), flush=True)
        if options.json:  # after every line, so that an interrupted race keeps its figures
            options.json.write_text(json.dumps(record, indent=1))

    print(record["cpu"], report.header(options.markdown), sep="\n\n", flush=True)
    with closing(Race(options.only, options.budget)) as race:
        for name in options.names:
            if name in WORKLOADS:
                outcome = race.run(WORKLOADS[name], Outcome(**earlier[name]) if name in earlier else None)
                record["workloads"][name] = asdict(outcome)
                show(report.cells(outcome), outcome.verdict)
            elif race.admits("fastml"):
                try:
                    for label, seconds, limit in time_startup(name):
                        record["startup"][label] = seconds
                        verdict = "met" if seconds < limit else "MISSED"
                        show([label, report.duration(seconds), "", "", report.duration(limit), verdict], verdict)
                except subprocess.SubprocessError as error:
                    reason = (error.stderr or b"no message").decode().strip().splitlines()[-1]
                    show([name, "-", "", "", "", "FAILED", "", "", reason], "FAILED")
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(verdicts["FAILED"] + verdicts["WRONG RESULT"] > 0)


if __name__ == "__main__":
    sys.exit(main())
