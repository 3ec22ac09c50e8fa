"""Many short parallel stages in one launch, where going back to Python after each would cost more than the stage.

    @staged
    def repeat(team, stages, x, n_left):
        join(team)
        while True:
            block = next_block(stages)
            if block < 0:
                return
            x[block] += 1
            if ends_stage(stages):  # true for one thread, once every block is done
                n_left[0] -= 1
                open_stage(stages, len(x) if n_left[0] else 0)

    repeat(len(x), nanoseconds_per_stage, x, n_left)

There is no barrier. A thread that waits too long leaves, and the one that ends a stage always goes on. So any number
of threads finish the job, however late they start or however few cores they share.
"""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastml._runtime.compile import CPU_FEATURES, Compiled, inlined, kernel
from fastml._runtime.launch import run_team
from fastml._runtime.threads import thread_count

THREAD_NANOSECONDS = 4000  # the least share of a stage that pays for a thread
CALL_NANOSECONDS = 1e8  # about how much work a driver asks for at once; Python sees Ctrl-C only between calls
_WAIT_NANOSECONDS = 1e6
_PAUSES = "sse2" in CPU_FEATURES
_UNCLAIMED, _SIZE, _PATIENCE, _UNFINISHED = 0, 1, 2, 8  # the last is on a cache line of its own
_WORD = ir.IntType(64)


def _atomic(emit_access: Callable[..., Any]) -> Any:
    @intrinsic
    def access(_: Any, words: Any, slot: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = context.make_array(words)(context, builder, args[0]).data
            return emit_access(builder, builder.gep(data, [args[1]]), args[2])

        return types.int64(words, types.int64, types.int64), emit

    return access


_read = _atomic(lambda builder, word, _: builder.load_atomic(word, "acquire", 8))
_swap = _atomic(lambda builder, word, value: builder.atomic_rmw("xchg", word, value, "acq_rel"))
_add = _atomic(lambda builder, word, value: builder.atomic_rmw("add", word, value, "acq_rel"))


@intrinsic
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if _PAUSES:
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])

    return types.none(), emit


@inlined
def next_block(stages: np.ndarray) -> int:
    """A block of the current stage that no other thread has taken, or -1 if this thread should return."""
    for _ in range(stages[_PATIENCE]):
        if _read(stages, _UNCLAIMED, 0) > 0:
            left = _add(stages, _UNCLAIMED, -1)
            if left > 0:
                return stages[_SIZE] - left
        elif _read(stages, _SIZE, 0) == 0:
            break
        _pause()
    return -1


@inlined
def nearest_block(stages: np.ndarray, taken: np.ndarray, thread: int, n_threads: int) -> int:
    """Like `next_block`, but a thread tends to get the same blocks in each stage, and so finds them in its cache.

    `taken` has a row of a cache line for each block. It is zero at first, and whenever a stage ends.
    """
    if next_block(stages) < 0:
        return -1
    n_blocks = stages[_SIZE]
    block = thread * n_blocks // n_threads % n_blocks
    while _read(taken[block], 0, 0) or _swap(taken[block], 0, 1):
        block = (block + 1) % n_blocks
    return block


@inlined
def ends_stage(stages: np.ndarray) -> bool:
    """Report a block as done. True for the last of its stage, whose thread must then call `open_stage`."""
    return _add(stages, _UNFINISHED, -1) == 1


@inlined
def open_stage(stages: np.ndarray, n_blocks: int) -> None:
    """Start the next stage, or with no blocks end the launch."""
    stages[_UNFINISHED] = n_blocks
    _swap(stages, _SIZE, n_blocks)
    _swap(stages, _UNCLAIMED, n_blocks)


def _first_stage(n_blocks: int, nanoseconds: float) -> tuple[int, ...]:
    patience = int((_WAIT_NANOSECONDS + nanoseconds) / (20 if _PAUSES else 1))
    return n_blocks, n_blocks, patience, 0, 0, 0, 0, 0, n_blocks, 0, 0, 0, 0, 0, 0, 0


def staged(function: Compiled) -> Callable[..., None]:
    """Turn `worker(team, stages, *args)` into `launch(n_blocks of the first stage, nanoseconds per stage, *args)`."""
    worker = kernel(function)

    def launch(n_blocks: int, nanoseconds: float, *args: Any) -> None:
        stages = np.array(_first_stage(n_blocks, nanoseconds), np.int64)
        n_threads = 1 if nanoseconds < 2 * THREAD_NANOSECONDS else int(nanoseconds / THREAD_NANOSECONDS)
        run_team(worker, 0, 0, 1, min(thread_count(), n_threads), (stages, *args))

    return update_wrapper(launch, worker, updated=())


def staged_in_crews(function: Compiled) -> Callable[..., None]:
    """The same for several jobs at once: `launch(n_crews, n_threads, nanoseconds per stage, *args)`.

    `stages` has a row for each crew, whose first stage is one block. Each thread must visit every row.
    """
    worker = kernel(function)

    def launch(n_crews: int, n_threads: int, nanoseconds: float, *args: Any) -> None:
        run_team(worker, 0, 0, 1, n_threads, (np.array([_first_stage(1, nanoseconds)] * n_crews, np.int64), *args))

    return update_wrapper(launch, worker, updated=())
