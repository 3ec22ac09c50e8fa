"""The parallel launch: a team of threads runs one serial worker, which claims blocks until none is left.

    @parallel
    def add_one(team, x):
        join(team)
        for block in claim(team):
            x[block] += 1

    add_one(n_blocks, nanoseconds, x)

One `prange` driver serves every worker, through a function pointer, so each worker is compiled once.
"""

import multiprocessing
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, update_wrapper
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.ufunc import parallel as threading_layers

from fastml._runtime.compile import Compiled, kernel
from fastml._runtime.threads import allowed_threads, forked, thread_count, thread_limit

THREAD_NANOSECONDS = 12_000  # the least work that pays for a thread
RUN_NANOSECONDS = 100_000  # a thread claims small blocks in runs, which keeps the processor's prefetch going
SHARED_NANOSECONDS = 2e6
ROUND_SECONDS = 0.25  # Python sees Ctrl-C between rounds

# The slots of `team`, an int64 array.
_NEXT_BLOCK, _STOP, _RUN, _NEXT_THREAD, _FAILED, _TO_START, _DRIVER = range(7)

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_WORD])
_DRIVER_TYPE = ir.FunctionType(_WORD, [_WORD] * 3)

# A worker process that finds Numba's threads already started may have inherited them through a fork.
_inherited_threads = threading_layers._is_initialized and multiprocessing.parent_process() is not None


_sleepers = ContextVar("fastml_sleeping_threads", default=False)


def _slot(context: Any, builder: Any, array_type: Any, array: Any, slot: int) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [_WORD(slot)])


@intrinsic
def take_number(_: Any, counter: Any) -> Any:
    """Add one to `counter[0]`, an int64, atomically; return its earlier value.

    The taker sees all that earlier takers wrote before their turn.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _slot(context, builder, counter, args[0], 0), _WORD(1), "acq_rel")

    return types.int64(counter), emit


class _Claims(types.SimpleIteratorType):
    """A thread's view of the team, and the run of blocks that it has in hand: the next one, and their end."""

    def __init__(self) -> None:
        super().__init__("claims", types.int64)


@register_model(_Claims)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, claims: _Claims) -> None:
        super().__init__(manager, claims, ir.LiteralStructType([_WORD.as_pointer()] * 3))


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    team, following, end = cgutils.unpack_tuple(builder, args[0], 3)
    next_block, stop, run = (builder.gep(team, [_WORD(slot)]) for slot in (_NEXT_BLOCK, _STOP, _RUN))
    with builder.if_then(builder.icmp_signed(">=", builder.load(following), builder.load(end))):
        stop, run = builder.load(stop), builder.load(run)
        first = builder.atomic_rmw("add", next_block, run, "monotonic")
        last = builder.add(first, run)
        builder.store(first, following)
        builder.store(builder.select(builder.icmp_signed("<", last, stop), last, stop), end)
    block = builder.load(following)
    builder.store(builder.add(block, _WORD(1)), following)
    result.set_valid(builder.icmp_signed("<", block, builder.load(end)))
    result.yield_(block)


@intrinsic
def claim(_: Any, team: Any) -> Any:
    """Iterate over blocks that no other thread has taken."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        in_hand = [cgutils.alloca_once_value(builder, _WORD(0)) for _ in range(2)]
        return cgutils.make_anonymous_struct(builder, [_slot(context, builder, team, args[0], 0), *in_hand])

    return _Claims()(team), emit


def _emit_task(context: Any, worker: Any, frame_type: Any) -> Any:
    """Emit `task(frame)`, which calls the worker with the arguments in the frame and notes a failure."""
    task = ir.Function(worker.module, _TASK, worker.module.get_unique_name("task"))
    task.linkage = "internal"
    builder = ir.IRBuilder(task.append_basic_block())
    frame = builder.load(builder.inttoptr(task.args[0], frame_type.as_pointer()))
    failed, *arguments = cgutils.unpack_tuple(builder, frame, len(frame_type.elements))
    outputs = [builder.alloca(argument.type.pointee) for argument in worker.args[:2]]
    status = builder.call(worker, outputs + arguments, attrs=["noinline"])
    with builder.if_then(context.call_conv._get_return_status(builder, status, builder.load(outputs[1])).is_error):
        builder.store(_WORD(1), failed)
    builder.ret_void()
    return task


@intrinsic
def join(_: Any, team: Any) -> Any:
    """Open a worker, and return this thread's number, below `thread_count()`, for indexing scratch space.

    The first thread to arrive runs the whole worker again on the team, and then returns.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def slot(index: int) -> Any:
            return _slot(context, builder, team, args[0], index)

        to_start = builder.load(slot(_TO_START))
        with builder.if_then(cgutils.is_true(builder, to_start)):
            builder.store(_WORD(0), slot(_TO_START))
            frame = cgutils.make_anonymous_struct(builder, [slot(_FAILED), *builder.function.args[2:]])
            pointers = _emit_task(context, builder.function, frame.type), cgutils.alloca_once_value(builder, frame)
            driver = builder.inttoptr(builder.load(slot(_DRIVER)), _DRIVER_TYPE.as_pointer())
            builder.call(driver, [to_start, *(builder.ptrtoint(pointer, _WORD) for pointer in pointers)])
            context.call_conv.return_native_none(builder)
        return builder.atomic_rmw("add", slot(_NEXT_THREAD), _WORD(1), "monotonic")

    return types.int64(team), emit


@intrinsic
def _call(_: Any, task: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), [args[1]])

    return types.none(types.int64, types.int64), emit


def _drive(n_threads: int, task: int, frame: int) -> int:
    for _ in numba.prange(n_threads):
        _call(task, frame)
    return 0


_driver = kernel(_drive, parallel=True, no_cfunc_wrapper=False, _nrt=True)


def threading_layer() -> str:
    numba.get_num_threads()  # makes Numba choose it
    return numba.threading_layer()


@cache
def _driver_address() -> int:
    """Where the compiled `prange` driver is, or 0 on the workqueue layer, which aborts on concurrent callers."""
    if threading_layer() == "workqueue":
        return 0
    signature = (types.int64,) * 3
    _driver.compile(signature)
    result = _driver.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


@cache
def _plain_threads(pid: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(allowed_threads(), thread_name_prefix="fastml")


def run_team(worker: Compiled, start: int, stop: int, run: int, n_threads: int, args: tuple[Any, ...]) -> None:
    """Run the worker on so many threads, which claim the blocks from `start` to `stop`, `run` at a time."""
    if n_threads == 1:
        worker(np.array((start, stop, stop, 0, 0, 0, 0), np.int64), *args)
        return
    driver = (
        0 if forked() or _inherited_threads or _sleepers.get() else _driver_address()
    )  # GNU OpenMP kills a forked child
    team = np.array((start, stop, run, 0, 0, n_threads if driver else 0, driver), np.int64)
    if driver:
        usual = numba.get_num_threads()
        if n_threads == usual:
            worker(team, *args)
        else:
            numba.set_num_threads(n_threads)
            try:
                worker(team, *args)
            finally:
                numba.set_num_threads(usual)
        if team[_FAILED]:
            raise RuntimeError(f"{worker.__name__} failed. Run it under fastml.thread_limit(1) to see why.")
        return
    others = [_plain_threads(os.getpid()).submit(worker, team, *args) for _ in range(n_threads - 1)]
    try:
        worker(team, *args)
    finally:
        started = wait([other for other in others if not other.cancel()]).done
    for other in started:
        other.result()


def parallel(function: Compiled, in_shares: bool = False) -> Callable[..., None]:
    """Turn `worker(team, *args)` into `launch(n_blocks, nanoseconds, *args)`.

    `nanoseconds` is a rough guess of the whole job's time on one thread. It decides how many threads start and
    how long the first round is, and never the result.
    """
    worker = kernel(function)

    def launch(n_blocks: int, nanoseconds: float, *args: Any) -> None:
        if nanoseconds < 2 * THREAD_NANOSECONDS or n_blocks <= 1:
            worker(np.array((0, n_blocks, n_blocks, 0, 0, 0, 0), np.int64), *args)
            return
        n_threads = min(thread_count(), n_blocks, int(nanoseconds / THREAD_NANOSECONDS))
        done, blocks_per_second = 0, n_blocks * n_threads / (nanoseconds * 4e-9)  # the guess may be low
        run = max(1, min(int(n_blocks * RUN_NANOSECONDS / nanoseconds), n_blocks // (6 * n_threads)))
        run = count_blocks(n_blocks, n_threads) if in_shares and nanoseconds < SHARED_NANOSECONDS else run
        while done < n_blocks:
            stop = min(n_blocks, done + n_threads * max(1, int(blocks_per_second * ROUND_SECONDS / n_threads)))
            began = time.perf_counter()
            run_team(worker, done, stop, run, n_threads, args)
            blocks_per_second = min(4 * blocks_per_second, (stop - done) / (time.perf_counter() - began + 1e-9))
            done = stop

    return update_wrapper(launch, worker, updated=())


def parallel_in_shares(function: Compiled) -> Callable[..., None]:
    """For short launches that follow each other: a thread takes one run of blocks, whose rows are then in its cache."""
    return parallel(function, in_shares=True)


@contextmanager
def sleeping_threads() -> Iterator[None]:
    """Launch on plain threads: OpenMP's go on spinning for milliseconds, on cores that `each_on_a_thread` needs."""
    token = _sleepers.set(True)
    try:
        yield
    finally:
        _sleepers.reset(token)


def each_on_a_thread(job: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map(job, items)`, several at a time and each on one thread: for long jobs that mix kernels and NumPy."""

    def alone(item: Any) -> Any:
        with thread_limit(1):
            return job(item)

    n_threads, waiting = thread_count(), deque[Future[Any]]()
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="fastml")
    try:
        for item in items:
            waiting.append(pool.submit(alone, item))
            if len(waiting) > n_threads + n_threads // 2:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def count_blocks(n: int, size: int) -> int:
    """How many blocks of this size cover n items."""
    return -(-n // size)


def shared_block_size(n: int, most: int, multiple: int = 1) -> int:
    """A block size up to `most` that leaves each thread several blocks. Only for results that blocks cannot change."""
    return multiple * max(1, min(most // multiple, count_blocks(n, 4 * thread_count() * multiple)))
