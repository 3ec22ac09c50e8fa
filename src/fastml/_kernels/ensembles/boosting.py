"""Gradient boosting: the one loop for exact and binned trees, and the learner of exact ones."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from fastml._kernels.ensembles.exact import ExactTrees, leaves_of
from fastml._kernels.ensembles.losses import (
    ABSOLUTE,
    HUBER,
    QUANTILE,
    SQUARED,
    Loss,
    Quantile,
    Scores,
    adapted,
    best_shift,
)
from fastml._kernels.ensembles.quantiles import lower_quantile
from fastml._kernels.ensembles.sampling import Sampler, member_seeds
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Sparse
from fastml._kernels.trees.forest import Forest, merge
from fastml._runtime.compile import kernel

LEAST_CURVATURE = 1e-150
_NO_WEIGHTS = np.empty(0)


class Round(NamedTuple):
    """A tree for each score. The learner keeps `values`, so a change to them is one to its trees."""

    values: np.ndarray  # of the nodes
    leaves: np.ndarray  # int32 (n_scores, n_rows)
    held_leaves: np.ndarray | None  # the same for the validation rows


class Learner(Protocol):
    @property
    def quantile(self) -> Quantile:
        """How its leaves take one."""

    def grow(self, loss: Loss, scores: Scores, weights: np.ndarray | None, seeds: np.ndarray) -> Round: ...

    def forest(self) -> Forest:
        """All the trees so far."""


class Losses(NamedTuple):
    """The mean losses after a round; NaN for those that were not asked for."""

    in_bag: float
    out_of_bag: float
    held: float


def _search_leaves(loss: Loss, scores: Scores, weights: np.ndarray | None, grown: Round, quantile: Quantile) -> None:
    leaves = grown.leaves[0, : len(scores.y)]
    order = np.argsort(leaves.astype(np.min_scalar_type(len(grown.values))), kind="stable")
    ends, residuals = np.bincount(leaves).cumsum().tolist(), (scores.y - scores.raw[0]).take(order)
    weights = None if weights is None else weights.take(order)
    for leaf, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
        if start < stop:
            some = None if weights is None else weights[start:stop]
            grown.values[leaf] = best_shift(loss, residuals[start:stop], some, quantile)


def boost(
    learner: Learner,
    loss: Loss,
    train: Scores,
    held: Scores | None,
    rate: float,
    seed: int,
    rounds: Iterable[int],
    n_drawn: int | None = None,
    wants_loss: bool = True,
) -> Iterator[Losses]:
    """Yield the losses before the first round, out of that round's bag, and then those after each."""
    n_scores, n_rows = train.raw.shape
    sampler = None if n_drawn is None else Sampler(n_rows, n_drawn, False, None)
    is_first, all_seeds, first = True, np.empty(0, np.int64), 0
    for number in rounds:
        if not 0 <= (at := number * n_scores - first) < len(all_seeds):
            first, at = number * n_scores, 0
            all_seeds = member_seeds(seed, first, first + 64 * n_scores)
        seeds, in_bag, weights = all_seeds[at : at + n_scores], None, train.weights
        if sampler:
            in_bag = sampler.counts(seeds[:1])[0]
            weights = in_bag if weights is None else in_bag * weights
        if is_first or loss.kind == HUBER:
            loss = adapted(loss, train) if loss.kind == HUBER else loss
            before = train.advance(loss, wants_loss=wants_loss and is_first, in_bag=in_bag)
        if is_first:
            is_first = False
            yield Losses(*before, held.advance(loss, wants_loss=wants_loss)[0] if held else np.nan)
        grown = learner.grow(loss, train, weights, seeds)
        if loss.kind in (ABSOLUTE, HUBER, QUANTILE):
            _search_leaves(loss, train, weights, grown, learner.quantile)
        steps, held_loss = grown.values * rate, np.nan
        if held and grown.held_leaves is not None:
            held_loss = held.advance(loss, grown.held_leaves, steps, wants_loss)[0]
        yield Losses(*train.advance(loss, grown.leaves, steps, wants_loss, in_bag), held_loss)


@kernel
def _newton_steps(
    leaves: np.ndarray, slopes: np.ndarray, weights: np.ndarray, factor: float, sums: np.ndarray, values: np.ndarray
) -> None:
    """Give each leaf its rows' slope over their curvature. `sums`, (4, n_nodes, 2), is zero."""
    for score in range(len(leaves)):
        for row in range(leaves.shape[1]):
            place, weight = (row & 3, np.uint32(leaves[score, row]), 0), weights[row] if len(weights) else 1.0
            simd.store(sums, place, simd.load(sums, place, 2) + simd.load(slopes, (score, 2 * row), 2) * weight)
    for node in range(len(values)):
        total = simd.splat(0, np.float64, 2)
        for part in range(4):
            total += simd.load(sums, (part, node, 0), 2)
        slope, curvature = simd.last_lane(simd.reverse(total)), simd.last_lane(total)
        if curvature or slope:
            values[node] = factor * slope / curvature if curvature > LEAST_CURVATURE else 0.0


class ExactLearner:
    """Regression trees on the slopes, whose leaves then take one Newton step."""

    quantile = staticmethod(lower_quantile)

    def __init__(self, trees: ExactTrees, held: np.ndarray | Sparse | None) -> None:
        self._trees, self._held, self._grown = trees, held, list[Forest]()

    def grow(self, loss: Loss, scores: Scores, weights: np.ndarray | None, seeds: np.ndarray) -> Round:
        n_scores, n_rows = scores.raw.shape
        forest, leaves = self._trees.grow(np.ascontiguousarray(scores.slopes[:, : 2 * n_rows : 2]), weights, seeds)
        self._grown.append(forest)
        values = forest.nodes.values.ravel()
        if loss.kind not in (SQUARED, ABSOLUTE, HUBER, QUANTILE):
            factor, sums = (n_scores - 1) / n_scores or 1.0, np.zeros((4, len(values), 2))
            _newton_steps(leaves, scores.slopes, _NO_WEIGHTS if weights is None else weights, factor, sums, values)
        return Round(values, leaves, None if self._held is None else leaves_of(forest, self._held))

    def forest(self) -> Forest:
        self._grown = [merge(self._grown)]  # a monitor asks after each round
        return self._grown[0]
