"""Which rows each member of an ensemble gets. A member's draws follow from its seed alone."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.random import substream, uniform
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import kernel

MOST_SINGLE_DRAWS = 32  # for each row; past that, its count is drawn at once
_ROW_STREAM = 2**40  # apart from those of the tree that has the same seed
_NO_NUMBERS, _NO_GUIDE = np.empty(0), np.empty(0, np.int32)


@kernel
def _fill_seeds(seed: int, first: int, seeds: np.ndarray) -> None:
    for at in range(len(seeds)):
        seeds[at] = substream(seed, first + at) & (2**31 - 1)


def member_seeds(seed: int, first: int, stop: int) -> np.ndarray:
    """Those of this range of an ensemble's members."""
    _fill_seeds(seed, first, seeds := np.empty(stop - first, np.int64))
    return seeds


@kernel
def _fill_guide(bounds: np.ndarray, guide: np.ndarray) -> None:
    """For each equal part of the total, a row that is not past the first that reaches into it."""
    row, step = 0, bounds[-1] / len(guide) * (1 - 2.0**-40)
    for part in range(len(guide)):
        while bounds[unsigned(row)] <= part * step:
            row += 1
        guide[part] = row


@kernel
def _draw_with_replacement(
    seed: int, shares: np.ndarray, n_draws: int, bounds: np.ndarray, guide: np.ndarray, counts: np.ndarray
) -> None:
    stream = substream(seed, _ROW_STREAM)
    for draw in range(n_draws):
        share = shares[draw] if len(shares) else uniform(stream, draw)
        row = unsigned(int(share * len(counts)))
        if len(bounds):
            row, reached = unsigned(guide[row]), share * bounds[-1]
            while bounds[row] <= reached:
                row += unsigned(1)
        counts[row] += 1


@kernel
def _draw_without_replacement(
    seed: int, n_draws: int, n_eligible: int, weights: np.ndarray, counts: np.ndarray
) -> None:
    stream = substream(seed, _ROW_STREAM)
    for row in range(len(counts)):
        if not len(weights) or weights[row] > 0:
            drawn = uniform(stream, n_eligible) * n_eligible < n_draws
            counts[row], n_draws, n_eligible = drawn, n_draws - drawn, n_eligible - 1


def _guided(weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    if weights is None:
        return _NO_NUMBERS, _NO_GUIDE
    _fill_guide(bounds := weights.cumsum(), guide := np.empty(len(weights), np.int32))
    return bounds, guide


def count_hits(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How many of these shares of the running weight fall on each row."""
    _draw_with_replacement(0, shares, len(shares), *_guided(weights), counts := np.zeros(len(weights)))
    return counts


class Sampler(NamedTuple):
    """With replacement, weights are chances. Without, rows that have weight are drawn evenly."""

    n_rows: int
    n_draws: int
    replaces: bool
    weights: np.ndarray | None

    @property
    def takes_all(self) -> bool:
        return not self.replaces and self.n_draws == self.n_rows

    def counts(self, seeds: np.ndarray) -> np.ndarray:
        """(n_seeds, n_rows): how often each member draws each row, as floats."""
        counts, weights = np.zeros((len(seeds), self.n_rows)), self.weights
        if self.replaces and self.n_draws > MOST_SINGLE_DRAWS * (
            self.n_rows if weights is None else np.count_nonzero(weights)
        ):
            chances = np.ones(self.n_rows) if weights is None else weights[weights > 0]
            for seed, row in zip(seeds.tolist(), counts, strict=True):
                drawn = np.random.default_rng(seed).multinomial(self.n_draws, chances / chances.sum())
                row[slice(None) if weights is None else weights > 0] = drawn
            return counts
        if self.replaces:
            guided = _guided(weights)
            for seed, row in zip(seeds.tolist(), counts, strict=True):
                _draw_with_replacement(seed, _NO_NUMBERS, self.n_draws, *guided, row)
            return counts
        n_eligible = self.n_rows if weights is None else int(np.count_nonzero(weights))
        for seed, row in zip(seeds.tolist(), counts, strict=True):
            _draw_without_replacement(seed, self.n_draws, n_eligible, _NO_NUMBERS if weights is None else weights, row)
        return counts

    def rows(self, seed: int) -> np.ndarray:
        """A member's draws, rising."""
        return np.arange(self.n_rows).repeat(self.counts(np.array([seed]))[0].astype(np.intp))


def held_out(seed: int, n_rows: int, n_held: int, labels: np.ndarray | None) -> np.ndarray:
    """The mask of so many rows; each class gives its share, but keeps at least one row."""
    if labels is None:
        return Sampler(n_rows, n_held, False, None).counts(np.array([seed]))[0] > 0
    sizes = np.bincount(labels)
    quotas = np.minimum(np.diff(np.append(0, sizes.cumsum()) * n_held // n_rows), np.maximum(sizes - 1, 0))
    order, mask = np.argsort(labels.astype(np.uint16), kind="stable"), np.empty(n_rows, np.bool_)
    parts = zip(sizes.tolist(), quotas.tolist(), member_seeds(seed, 0, len(sizes)).tolist(), strict=True)
    mask[order] = np.concatenate([held_out(own, size, quota, None) for size, quota, own in parts])
    return mask
