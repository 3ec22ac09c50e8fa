"""Tables cut into Dask's partitions in awkward ways."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

N = 1200
CUTS = (0, 1, 450, 0, 300, 449)  # empty partitions first and in the middle, and one of a single row
FORMS = ("array", "unknown", "frame", "persisted")


def table(n_classes=3, dtype=np.float64):
    """Sorted by class, so that partitions lack classes. The columns are correlated and in raw units."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(n_classes, size=N))
    X = (rng.normal(size=(N, 5)) + y[:, None] * [1, -1, 0.5, 0, 0]) @ (np.eye(5) + 0.2) * [1, 30, 0.1, 1, 5] + 100
    return X.astype(dtype), y, rng.integers(4, size=N).astype(float)


def as_frame(frame, cuts=CUTS):
    ends = np.cumsum(cuts)
    pieces = [dask.delayed(frame.iloc[end - n : end]) for n, end in zip(cuts, ends, strict=True)]
    return dd.from_delayed(pieces, frame.iloc[:0], verify_meta=False)


def named(X):
    return pd.DataFrame(X).add_prefix("x")


def spread(X, form):
    if form == "frame":
        return as_frame(named(X))
    array = da.from_array(X, (CUTS, 2))
    if form == "unknown":
        return array[da.ones(len(X), dtype=bool, chunks=(CUTS,))]
    return array.rechunk({1: -1}).persist() if form == "persisted" else array


def beside(values, form):
    """Cut otherwise than X is."""
    if form == "frame" and values.ndim == 1:
        return as_frame(pd.Series(values), (700, 0, 500))
    return values if form == "persisted" else da.from_array(values, 350)
