"""A process per package, kept for the whole race so that its imports are paid once. Needs a POSIX system."""

import contextlib
import logging
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import joblib
import psutil

from asv_bench import measure
from asv_bench.workload import Case, Contender

ROOT = Path(__file__).resolve().parents[1]
PATIENCE = 300.0  # seconds, for steps that have no limit of their own
Figures = dict[str, Any]
"""`seconds`, `score`, `peak`, `output` (bytes) and `rough` (one cold run); or `failure`; or nothing, if unsupported."""


@dataclass(frozen=True)
class Job:
    """`rival` is the time to beat: a contender far behind it is run once, or stopped."""

    contender: Contender
    score: Callable[[Case, Any], float]
    case_file: Path
    budget: float
    rival: float = math.inf


def fair_environment() -> dict[str, str]:
    """This environment without the settings that pin OpenBLAS to an older kernel."""
    return {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


class Worker:
    """The parent's handle on one such process. It starts on first use, and again after a crash or a timeout."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def measure(self, job: Job) -> Figures:
        process = self._process or self._start()
        try:
            self._pipe.send(job)
            while True:  # the process announces the time limit of each step, and ends with the figures
                message = self._pipe.recv()
                if isinstance(message, dict):
                    return message
                if not self._pipe.poll(message):
                    failure = f"stopped after {message:.1f} s"
                    break
        except (EOFError, ConnectionError):
            failure = f"crashed with status {process.wait()}"
        self.close()
        return {"failure": failure}

    def _start(self) -> subprocess.Popen[bytes]:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", "asv_bench.worker", str(theirs.fileno())]
            self._process = subprocess.Popen(
                command, cwd=ROOT, env=fair_environment(), pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL
            )
        return self._process

    def close(self) -> None:
        if self._process is not None:
            with contextlib.suppress(psutil.NoSuchProcess):  # joblib's workers would outlive it by minutes
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.terminate()
            self._process.kill()
            self._process.wait()
            self._pipe.close()
            self._process = None


@contextlib.contextmanager
def stored(case: Case) -> Iterator[Path]:
    """The case in a file, so that it is made once for all the processes."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case")
        joblib.dump(case, path)
        measure.wait_until_idle()
        yield path


@contextlib.contextmanager
def refusing_fallback() -> Iterator[None]:
    """intelex hands what it cannot do to scikit-learn, and says so only in its log."""
    logger, log = logging.getLogger("sklearnex"), BufferingHandler(capacity=10_000)
    saved = logger.level, logger.handlers
    logger.setLevel(logging.INFO)
    logger.handlers = [log]
    try:
        yield
    finally:
        logger.setLevel(saved[0])
        logger.handlers = saved[1]
    if any("fallback" in record.getMessage() for record in log.buffer):
        raise RuntimeError("fell back to scikit-learn")


def perform(job: Job, allow: Callable[[float], None]) -> Figures:
    allow(PATIENCE)
    case = joblib.load(job.case_file)
    run = job.contender(case)
    if run is None:
        return {}
    allow(min(PATIENCE, 2 + 4 * job.rival))
    with refusing_fallback():
        warm_up, result = measure.time_once(run)
    allow(PATIENCE)
    figures = {"score": job.score(case, result), "output": measure.size_of(result)}
    del result
    if warm_up > 0.3 + 2.5 * job.rival:
        return figures | {"seconds": warm_up, "peak": None, "rough": True}
    measure.wait_until_idle()
    seconds = measure.median_seconds(run, job.budget, at_least=1)
    if seconds > 1.3 * job.rival:
        return figures | {"seconds": seconds, "peak": None}
    if seconds > job.budget / 3:  # it may decide the ratio, so it deserves a median of at least three
        seconds = measure.median_seconds(run, 0, at_least=3)
    return figures | {"seconds": seconds, "peak": measure.peak_bytes(run)}


def serve(pipe: Connection) -> None:
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            job = pipe.recv()
            try:
                figures = perform(job, pipe.send)
            except Exception as error:
                figures = {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
            measure.wait_until_idle()
            pipe.send(figures)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
