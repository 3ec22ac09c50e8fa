"""The best way to divide one node of a CART tree, found by trying every candidate of every column."""

from typing import NamedTuple

import numpy as np

from fastml.reference.criteria import ROUNDING, AbsoluteError, Criterion, Cuts, Mask, Outcomes, Subsets
from fastml.reference.pairwise import Floats, Indices

_MAX_GROUPS_FOR_SUBSETS = 8


class Rules(NamedTuple):
    """What a split must respect. The first two have an entry for each column."""

    categorical: Mask
    monotonic: Floats
    min_rows: int
    min_weight: float


class Split(NamedTuple):
    """A division of a node's rows. `middle` lies halfway between the values of the two sides."""

    feature: int
    threshold: float
    missing_go_to_left: bool
    left_categories: tuple[float, ...]
    right_categories: tuple[float, ...]
    goes_left: Mask
    gain: float
    middle: float


def best_split(X: Floats, node: Criterion, rules: Rules, bounds: tuple[float, float]) -> Split | None:
    """Return the first allowed split whose gain equals the highest up to rounding, or None if none is allowed."""
    trials = []
    for feature, column in enumerate(X.T):
        values, groups = np.unique(column, return_inverse=True)  # all NaN form one group, the last
        for candidates in _candidates(values, groups, node, rules.categorical[feature]):
            outcomes = node.outcomes(groups, candidates)
            allowed = np.minimum(*candidates.sides(np.bincount(groups))) >= rules.min_rows
            lighter = np.minimum(*candidates.sides(np.bincount(groups, node.weights)))
            allowed &= lighter >= rules.min_weight * (1 - ROUNDING)
            if rules.monotonic[feature]:
                allowed &= _in_order(outcomes, rules.monotonic[feature], bounds, node.value_slack)
            if np.isnan(values[-1]) and not rules.categorical[feature] and candidates.left(np.array([0]))[0, -1]:
                allowed[0] = False  # "missing | present" was tried the other way round
            trials.append((np.where(allowed, outcomes.gain, -np.inf), feature, values, groups, candidates, outcomes))

    highest = max((gains.max() for gains, *_ in trials), default=-np.inf)
    if highest == -np.inf:
        return None
    enough = highest - node.gain_slack
    gains, feature, values, groups, candidates, outcomes = next(trial for trial in trials if trial[0].max() >= enough)
    best = np.argmax(gains >= enough)
    left = candidates.left(np.array([best]))[0]
    goes_left, known = left[groups], ~np.isnan(values)
    heavier_left = node.weights[goes_left].sum() > node.weights[~goes_left].sum() + ROUNDING * node.weight
    lows, highs = values[left & known], values[~left & known]
    by_category = rules.categorical[feature]
    return Split(
        feature,
        np.nan if by_category else _threshold(lows[-1], highs[0]) if len(highs) else np.inf,
        bool(heavier_left if known[-1] else left[-1]),
        tuple(lows.tolist()) if by_category else (),
        tuple(highs.tolist()) if by_category else (),
        goes_left,
        float(gains[best]),
        float(outcomes.left[best] / 2 + outcomes.right[best] / 2),
    )


def _candidates(values: Floats, groups: Indices, node: Criterion, by_category: bool) -> list[Cuts | Subsets]:
    """List a column's candidates in the order in which they win ties."""
    order = np.arange(len(values))
    if len(values) < 2:
        return []
    if not by_category:
        return [Cuts(order), Cuts(np.roll(order, 1))] if np.isnan(values[-1]) else [Cuts(order)]
    if len(values) <= _MAX_GROUPS_FOR_SUBSETS and not isinstance(node, AbsoluteError):
        return [Subsets(len(values))]
    return [Cuts(_stable_order(key, node.value_slack)) for key in node.keys(groups)]


def _stable_order(key: Floats, slack: float) -> Indices:
    """Sort stably, taking keys that differ only by rounding as equal."""
    order = np.argsort(key)
    ranks = np.cumsum(np.diff(key[order], prepend=-np.inf) > slack)
    return order[np.lexsort((order, ranks))]


def _in_order(outcomes: Outcomes, direction: float, bounds: tuple[float, float], slack: float) -> Mask:
    lesser, greater = (outcomes.left, outcomes.right) if direction > 0 else (outcomes.right, outcomes.left)
    return (bounds[0] <= lesser + slack) & (lesser <= greater + slack) & (greater <= bounds[1] + slack)


def _threshold(low: float, high: float) -> float:
    middle = low / 2 + high / 2
    return float(middle if middle < high else low)
