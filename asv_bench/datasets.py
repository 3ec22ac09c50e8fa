"""Seeded synthetic data, and public data from the folder that `FASTML_DATA` names."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

DTYPES = {"f32": np.float32, "f64": np.float64}
FILES = {
    "mnist": "tables/mnist_test_10k.csv.gz",
    "pendigits": "tables/pendigits.csv.gz",
    "geonames": "clusters/geonames_cities500.csv.gz",
    "sms": "tables/sms_spam.csv.gz",
}


@dataclass(frozen=True)
class Data:
    """The first `rows` shuffled rows of a source: a key of `FILES`, or noise, blobs, bits, globe or sparse."""

    source: str
    rows: int
    columns: int
    dtype: str

    def __str__(self) -> str:
        return f"{self.source}-{self.rows}x{self.columns}-{self.dtype}"

    @property
    def available(self) -> bool:
        return self.source not in FILES or bool(os.environ.get("FASTML_DATA"))

    def draw(self, extra: int = 0) -> tuple[Any, Any]:
        """The rows, and `extra` other rows of the same source."""
        total = self.rows + extra
        X = _read(self.source)[:total] if self.source in FILES else _generate(self.source, total, self.columns)
        if X.shape != (total, self.columns):
            raise ValueError(f"{self} with {extra} more rows was asked for, but the source has shape {X.shape}")
        return X[: self.rows].astype(DTYPES[self.dtype]), X[self.rows :].astype(DTYPES[self.dtype])


def _generate(source: str, rows: int, columns: int) -> Any:
    rng = np.random.default_rng(0)
    match source:
        case "noise":
            return rng.standard_normal((rows, columns))
        case "blobs":
            centres = rng.normal(scale=3, size=(50, columns))
            return centres[rng.integers(50, size=rows)] + rng.standard_normal((rows, columns))
        case "bits":
            return rng.integers(2, size=(rows, columns))
        case "globe":  # latitude and longitude in radians, uniform on the sphere
            return np.column_stack([np.arcsin(rng.uniform(-1, 1, rows)), rng.uniform(-np.pi, np.pi, rows)])
        case "sparse":
            return sparse.random(rows, columns, density=0.01, format="csr", random_state=rng)
    raise ValueError(f"unknown source {source!r}")


@cache
def _read(source: str) -> Any:
    import pandas as pd
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pd.read_csv(Path(os.environ["FASTML_DATA"], FILES[source]), keep_default_na=False)
    features = table.sample(frac=1, random_state=0).iloc[:, :-1]
    if source == "sms":
        return TfidfVectorizer(max_features=8000).fit_transform(features["text"]).sorted_indices()
    return np.ascontiguousarray(features.to_numpy(np.float64))
