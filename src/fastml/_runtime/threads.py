"""How many threads a call may use. Imported with the package, so it loads nothing heavy until asked."""

import os
from contextvars import ContextVar
from functools import cache
from numbers import Integral

_limits: ContextVar[tuple[int, ...]] = ContextVar("fastml_thread_limits", default=())  # innermost last
_first_pid = os.getpid()


def forked() -> bool:
    """Whether this process is a fork of the one that imported fastml."""
    return os.getpid() != _first_pid


@cache
def allowed_threads() -> int:
    """The cores that the CPU quota, the affinity mask, `NUMBA_NUM_THREADS` and `OMP_NUM_THREADS` all allow."""
    import joblib
    import numba

    openmp = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)
    return min(cores, int(openmp)) if openmp.isdecimal() and int(openmp) > 0 else cores


def thread_count() -> int:
    """The threads that a kernel launched here and now may use."""
    return limits[-1] if (limits := _limits.get()) else allowed_threads()


class thread_limit:
    """Limit the threads that fastml uses inside a `with` block, in the calling thread.

    Parameters
    ----------
    n : int or None
        The most threads to use. As with `n_jobs`, None and -1 mean all that are allowed, and -2 all but one.
        An inner limit never raises an outer one.

    Examples
    --------
    >>> import fastml
    >>> with fastml.thread_limit(1):
    ...     fastml.metrics.pairwise_distances([[0.0, 0.0]], [[3.0, 4.0]])
    array([[5.]])
    """

    def __init__(self, n: int | None) -> None:
        if n is not None and (not isinstance(n, Integral) or n == 0):
            raise ValueError(f"The number of threads (n_jobs) must be None or a non-zero integer, got {n!r}.")
        self._n = n

    def __enter__(self) -> None:
        if self._n is not None:
            n, now = int(self._n), thread_count()
            _limits.set((*_limits.get(), min(n, now) if n > 0 else max(1, now + 1 + n)))

    def __exit__(self, *exception: object) -> None:
        if self._n is not None:
            _limits.set(_limits.get()[:-1])
