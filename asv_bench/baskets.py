"""Seeded synthetic baskets, and public ones from the folder that `FASTML_DATA` names."""

import gzip
import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

FILES = {
    "mushroom": "mushroom.dat.gz",
    "connect": "connect.dat.gz",
    "quest": "T10I4D100K.dat.gz",
    "webview": "bms_webview2.dat.gz",
    "groceries": "groceries.txt.gz",
}


@dataclass(frozen=True)
class Baskets:
    """The first `rows` baskets of a source with `columns` items: one of `FILES`, or survey or zipf."""

    source: str
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.source}-{self.rows}x{self.columns}-{'str' if self.source == 'groceries' else 'i64'}"

    @property
    def available(self) -> bool:
        return self.source not in FILES or bool(os.environ.get("FASTML_DATA"))

    def draw(self) -> tuple[sparse.csr_array, np.ndarray]:
        """A row of ones for each basket, and the item of each column.

        An entry takes 8 bytes, as its slot in a Python list does, so the matrix can stand for the size of the input.
        """
        lengths, items = _read(self.source, self.rows) if self.source in FILES else self._generate()
        labels, columns = np.unique(items, return_inverse=True)
        rows = np.repeat(np.arange(self.rows, dtype=np.int32), lengths)
        X = sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns.astype(np.int32))), (self.rows, len(labels)))
        X.data[:] = 1  # repeats were summed
        return X, labels

    def _generate(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        match self.source:
            case "survey":  # four answers to each question; a respondent mostly answers as one of three types does
                shape = self.rows, self.columns // 4
                usual = rng.integers(4, size=(3, shape[1]))[rng.integers(3, size=self.rows)]
                answers = np.where(rng.random(shape) < 0.7, usual, rng.integers(4, size=shape))
                return np.full(*shape), (answers + 4 * np.arange(shape[1])).ravel()
            case "zipf":
                lengths, weights = 1 + rng.poisson(7, self.rows), 1 / np.arange(10, 10 + self.columns)
                return lengths, rng.choice(rng.permutation(self.columns), lengths.sum(), p=weights / weights.sum())
        raise ValueError(f"unknown source {self.source!r}")


def as_lists(X: sparse.csr_array, labels: np.ndarray) -> list[list]:
    """The baskets as a parser leaves them: equal items are separate objects."""
    items = labels[X.indices].tolist()
    return [items[start:stop] for start, stop in pairwise(X.indptr.tolist())]


def _read(source: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
    with gzip.open(Path(os.environ["FASTML_DATA"], "baskets", FILES[source]), "rt") as file:
        lines = file.read().splitlines()[:rows]
    baskets = [line.split(",") if source == "groceries" else list(map(int, line.split())) for line in lines]
    return np.array(list(map(len, baskets))), np.array([item for basket in baskets for item in basket])
