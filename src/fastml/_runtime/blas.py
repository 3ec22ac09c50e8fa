"""Keeping BLAS to one thread. Its others would spin for milliseconds after a small job, on cores that kernels need."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (its library must be loaded to be found)
from threadpoolctl import ThreadpoolController

SMALL_SIDE, LARGE_SIDE = 32, 1200  # below the first it starts no thread, and above the second they pay

_owner = threading.Lock()


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def quiet_blas(side: int) -> Iterator[None]:
    """For work on matrices with about this side. The setting is the process's, so one caller at a time owns it."""
    if SMALL_SIDE <= side <= LARGE_SIDE and _owner.acquire(blocking=False):
        try:
            with _libraries().limit(limits=1):
                yield
        finally:
            _owner.release()
    else:
        yield
