"""A fitted model's answers as lazy collections."""

import pickle
import warnings
from operator import getitem
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.array as da
import numpy as np
from dask import config, delayed
from dask.task_spec import Alias
from sklearn import config_context, get_config

from fastml._dask.parts import constant, known_lengths, partitions, task
from fastml._inputs.frames import is_frame
from fastml._runtime.threads import thread_limit

UNKNOWN: Any = np.nan


def _leaves(answer: Any) -> list[Any]:
    return list(answer) if isinstance(answer, list | tuple) else [answer]


def _answer(model: Any, method: str, rows: Any, call: Any) -> list[Any]:
    args, options, empty, settings = call
    if not rows.shape[0]:
        return empty
    with config_context(**settings):
        return _leaves(getattr(model, method)(rows, *args, **options))


def _answer_frame(rows: Any, model: Any, method: str, call: Any) -> Any:
    with thread_limit(1):
        return _answer(model, method, rows, call)[0].set_axis(rows.index)


def _example(model: Any, method: str, X: Any, args: Any, options: Any) -> Any:
    """The answer for one row, which shows the form of all. A made-up row spares reading any, if the model takes it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            row = X._meta_nonempty.iloc[:1] if is_frame(X._meta) else np.ones((1, *X.shape[1:]), X.dtype)
            return getattr(model, method)(row, *args, **options)
        except (TypeError, ValueError):
            firsts = (task(_first_row, part).compute() for part in partitions(X))
            return getattr(model, method)(next((row for row in firsts if row.shape[0]), X._meta), *args, **options)


def _first_row(rows: Any) -> Any:
    return (rows.iloc if is_frame(rows) else rows)[:1]


def answer_lazily(model: Any, method: str, X: Any, args: Any, options: Any) -> Any:
    """The model is sent as it is now, in one entry of the graph. The answer is cut as X is."""
    if not hasattr(X, "_meta"):
        raise TypeError(f"X must be a Dask array or frame, not {type(X).__name__}.")
    example = _example(model, method, X, args, options)
    empty = [each.iloc[:0] if hasattr(each, "iloc") else each[:0] for each in _leaves(example)]
    if any(is_frame(each) and not hasattr(each, "iloc") for each in empty):
        raise ValueError("Dask's frames are pandas frames. Use set_output(transform='pandas'), or 'default'.")
    sent, call = task(pickle.loads, constant(cloudpickle.dumps(model))), constant((args, options, empty, get_config()))
    if is_frame(example) and is_frame(X._meta):
        # Dask then knows that the rows are X's. Otherwise it matches them by an index, whose labels may repeat.
        meta = example.iloc[:0].set_axis(X._meta.index)
        return X.map_partitions(_answer_frame, sent, method, call, meta=meta, enforce_metadata=False)
    with config.set({"optimization.tune.active": False}):  # or Dask joins Parquet files when it reads few columns
        parts = partitions(X)
    answers, lengths = (
        [task(_answer, sent, method, part, call) for part in parts],
        known_lengths(X) or [UNKNOWN] * len(parts),
    )

    # Aliases become plain keys: those of a frame made by `from_delayed` break the optimiser of arrays.
    graph = {key: node.target if isinstance(node, Alias) else node for key, node in delayed(answers).dask.items()}

    def collected(number: int, meta: Any) -> Any:
        if is_frame(meta):
            import dask.dataframe as dd

            with config.set({"dataframe.convert-string": False}):
                return dd.from_delayed([each[number] for each in answers], meta, verify_meta=False)
        name, zeros = f"{method}-{uuid4().hex}", (0,) * (meta.ndim - 1)
        blocks = {(name, at, *zeros): (getitem, each.key, number) for at, each in enumerate(answers)}
        return da.Array(graph | blocks, name, (tuple(lengths), *((n,) for n in meta.shape[1:])), meta=meta)

    found = list(map(collected, range(len(empty)), empty))
    return type(example)(found) if isinstance(example, list | tuple) else found[0]
