"""Seeded synthetic data, and public data from the folder that `FASTML_DATA` names."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

DTYPES = {"f32": np.float32, "f64": np.float64, "i64": np.int64, "u8": np.uint8}
CODES = {"few": 4, "dozens": 30, "hundreds": 250, "thousands": 5000}  # sources of integers: how many values each has
FILES = {
    "mnist": "tables/mnist_test_10k.csv.gz",
    "pendigits": "tables/pendigits.csv.gz",
    "geonames": "clusters/geonames_cities500.csv.gz",
    "sms": "tables/sms_spam.csv.gz",
    "california": "tables/california_housing.csv.gz",
    **{name: f"tables/{name}.csv.gz" for name in ("adult", "casp", "magic", "mushroom", "shuttle")},
}


@dataclass(frozen=True)
class Data:
    """The first `rows` shuffled rows of a source: one of `FILES` or `CODES`, or noise, blobs, bits, globe or sparse."""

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

    def frame(self) -> Any:
        """The rows as a pandas frame: a file's as they were read, and codes as text."""
        import pandas as pd

        if self.source in FILES:
            return _table(self.source).iloc[: self.rows, :-1]
        frame = pd.DataFrame(self.draw()[0]).add_prefix("x")
        return frame.astype(int).astype(str) if self.source in CODES else frame

    def target(self, X: Any, classes: int | None) -> np.ndarray:
        """For the rows X, a file's last column, or else a noisy, nonlinear function of up to five columns.

        Synthetic values are cut into so many equal classes. None asks for numbers.
        """
        if self.source in FILES:
            last = _table(self.source).iloc[: self.rows, -1]
            return last.to_numpy(np.float64) if classes is None else last.factorize(sort=True)[0]
        first = X[:, np.arange(5) % self.columns]
        first = (first.toarray() if sparse.issparse(first) else first).astype(np.float64)
        a, b, c, d, e = ((first - first.mean(axis=0)) / (first.std(axis=0) + 1e-9)).T
        y = np.sin(2 * a) + b * c + np.abs(d) + 0.5 * e + np.random.default_rng(1).normal(scale=0.5, size=len(a))
        return y if classes is None else np.quantile(y, np.arange(1, classes) / classes).searchsorted(y)


def _generate(source: str, rows: int, columns: int) -> Any:
    rng = np.random.default_rng(0)
    if source in CODES:
        return rng.integers(CODES[source], size=(rows, columns), dtype=np.int16)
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
def _table(source: str) -> Any:
    import pandas as pd

    missing = [] if source == "sms" else ["?", ""]
    table = pd.read_csv(Path(os.environ["FASTML_DATA"], FILES[source]), keep_default_na=False, na_values=missing)
    return table.sample(frac=1, random_state=0)


@cache
def _read(source: str) -> Any:
    """The features as numbers: text becomes ordinal codes, and messages TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    features = _table(source).iloc[:, :-1]
    if source == "sms":
        return TfidfVectorizer(max_features=8000).fit_transform(features["text"]).sorted_indices()
    codes = {name: features[name].factorize(sort=True)[0] for name in features.select_dtypes(exclude="number")}
    return np.ascontiguousarray(features.assign(**codes).to_numpy(np.float64))
