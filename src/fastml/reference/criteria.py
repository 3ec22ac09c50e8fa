"""CART's criteria: the value and impurity of one node, and what each way to divide it would gain."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from fastml.reference.information import _bits, _gini, _shares
from fastml.reference.kmeans import _mean
from fastml.reference.pairwise import Floats, Indices

Mask = NDArray[np.bool_]

ROUNDING = 1e-12  # sums that differ by less than this share of their terms' size count as equal
_CHUNK_VALUES = 2**18


class Cuts(NamedTuple):
    """The ways to cut an order of the groups: the first goes left, the first two, and so on."""

    order: Indices

    def sides(self, per_group: NDArray) -> tuple[NDArray, NDArray]:
        """Sum over the groups on the left, and over those on the right, of each candidate."""
        ordered = per_group[self.order]
        return np.cumsum(ordered, axis=0)[:-1], np.cumsum(ordered[::-1], axis=0)[-2::-1]

    def left(self, candidates: Indices) -> Mask:
        """Say which groups go left, with a row for each candidate."""
        return np.argsort(self.order) <= candidates[:, None]


class Subsets(NamedTuple):
    """Every way to divide the groups in two: candidate i sends left the groups whose bits are set in i + 1."""

    n_groups: int

    def sides(self, per_group: NDArray) -> tuple[NDArray, NDArray]:
        """Sum over the groups on the left, and over those on the right, of each candidate."""
        left = self.left(np.arange(2 ** (self.n_groups - 1) - 1))
        return left @ per_group, ~left @ per_group

    def left(self, candidates: Indices) -> Mask:
        """Say which groups go left, with a row for each candidate."""
        return (candidates[:, None] + 1) >> np.arange(self.n_groups) & 1 == 1


class Outcomes(NamedTuple):
    """For each candidate: the fall in weight times impurity, and each side's value for a monotonic constraint."""

    gain: Floats
    left: Floats
    right: Floats


class Criterion(ABC):
    """The targets, of shape (n, n_outputs), and the positive weights of the rows in one node."""

    value: Floats  # of shape (n_outputs, max_n_classes)
    impurity: float
    gain_slack: float  # gains this close are tied
    value_slack: float  # and so are values, and keys

    def __init__(self, y: NDArray, weights: Floats) -> None:
        self.y, self.weights, self.weight = y, weights, float(weights.sum())

    @abstractmethod
    def outcomes(self, groups: Indices, candidates: Cuts | Subsets) -> Outcomes:
        """Judge the candidates, given the group of each row. The gain of a forbidden one is -inf."""

    @abstractmethod
    def keys(self, groups: Indices) -> Iterator[Floats]:
        """Yield the keys by which groups are sorted when there are too many to try each subset."""


class Classes(Criterion):
    """Gini impurity or entropy in bits, averaged over the outputs. y holds the codes of the classes."""

    def __init__(self, y: Indices, weights: Floats, n_classes: list[int], name: str) -> None:
        super().__init__(y, weights)
        self.n_classes, self.measure = n_classes, _gini if name == "gini" else _bits
        self.value = _shares(self._counts(np.zeros(len(y), dtype=np.intp))[:, 0])
        self.impurity = float(self.measure(self.value).mean())
        self.gain_slack, self.value_slack = ROUNDING * self.weight, ROUNDING

    def outcomes(self, groups: Indices, candidates: Cuts | Subsets) -> Outcomes:
        sides = [candidates.sides(counts) for counts in self._counts(groups)]
        losses = [sum(side.sum(axis=1) * self.measure(side) for side in pair) for pair in sides]
        left, right = (side[:, -1] / side.sum(axis=1) for side in sides[0])
        return Outcomes(self.weight * self.impurity - np.mean(losses, axis=0), left, right)

    def keys(self, groups: Indices) -> Iterator[Floats]:
        for counts in self._counts(groups):
            present = np.flatnonzero(counts.any(axis=0))
            yield from _shares(counts).T[present[1:] if len(present) == 2 else present]

    def _counts(self, groups: Indices) -> Floats:
        counts = np.zeros((len(self.n_classes), groups.max() + 1, max(self.n_classes)))
        for output, codes in enumerate(self.y.T):
            np.add.at(counts[output], (groups, codes), self.weights)
        return counts


class SquaredError(Criterion):
    """The variance, averaged over the outputs."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        super().__init__(y, weights)
        self.value = _mean(y, weights)[:, None]
        shifted = y - y[0]  # exact under a large offset, where the mean is not
        self.residuals = shifted - _mean(shifted, weights)
        self.impurity = float(np.average(self.residuals**2, axis=0, weights=weights).mean())
        self.gain_slack = ROUNDING * self.weight * self.impurity
        self.value_slack = ROUNDING * float(np.ptp(y, axis=0).max())

    def outcomes(self, groups: Indices, candidates: Cuts | Subsets) -> Outcomes:
        (left_weight, left), (right_weight, right) = self._sides(self.residuals, groups, candidates)
        gain = left_weight * right_weight / self.weight * np.mean((left - right) ** 2, axis=1)
        return Outcomes(gain, left[:, 0] + self.value[0], right[:, 0] + self.value[0])

    def keys(self, groups: Indices) -> Iterator[Floats]:
        sums = self._sums(self.residuals, groups)
        yield from (sums[:, 1:] / sums[:, :1]).T

    def _sums(self, targets: Floats, groups: Indices) -> Floats:
        """Return each group's weight, followed by its weighted sum of each target."""
        return np.column_stack([np.bincount(groups, self.weights * column) for column in (1, *targets.T)])

    def _sides(self, targets: Floats, groups: Indices, candidates: Cuts | Subsets) -> list[tuple[Floats, Floats]]:
        """Return the weight and the mean targets of the left sides, then of the right."""
        return [(sums[:, 0], sums[:, 1:] / sums[:, :1]) for sums in candidates.sides(self._sums(targets, groups))]


class Poisson(SquaredError):
    """Half the mean Poisson deviance. A side whose targets are all zero in some output is forbidden."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        super().__init__(y, weights)
        self.means = np.where(y.any(axis=0), self.value[:, 0], 1)
        self.impurity = float(np.average(xlogy(y, y / self.means), axis=0, weights=weights).mean())
        self.gain_slack = ROUNDING * self.weight * float(self.value.mean())

    def outcomes(self, groups: Indices, candidates: Cuts | Subsets) -> Outcomes:
        sides = self._sides(self.y, groups, candidates)
        gain = sum(weight * xlogy(means, means / self.means).mean(axis=1) for weight, means in sides)
        (_, left), (_, right) = sides
        return Outcomes(np.where(left.all(axis=1) & right.all(axis=1), gain, -np.inf), left[:, 0], right[:, 0])


class AbsoluteError(SquaredError):
    """The mean distance from the weighted median, averaged over the outputs."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        super().__init__(y, weights)
        medians, losses = self._medians(np.ones((1, len(y)), dtype=bool))
        self.value, self.impurity = medians, float(losses[0]) / self.weight
        self.gain_slack = ROUNDING * self.weight * self.impurity

    def outcomes(self, groups: Indices, candidates: Cuts | Subsets) -> Outcomes:
        n_candidates, step = len(candidates.sides(np.bincount(groups))[0]), max(1, _CHUNK_VALUES // len(groups))
        chunks = []
        for start in range(0, n_candidates, step):
            goes_left = candidates.left(np.arange(start, min(start + step, n_candidates)))[:, groups]
            (left, left_loss), (right, right_loss) = self._medians(goes_left), self._medians(~goes_left)
            chunks.append([self.weight * self.impurity - left_loss - right_loss, left[0], right[0]])
        return Outcomes(*np.hstack(chunks))

    def _medians(self, members: Mask) -> tuple[Floats, Floats]:
        """For each set of rows, return each output's median, and the weighted sum of distances from the medians."""
        medians, losses = [], []
        for target in self.y.T:
            order = np.argsort(target)
            values, weights = target[order], members[:, order] * self.weights[order]
            cumulative = np.cumsum(weights, axis=1)
            half = cumulative[:, -1:] / 2
            low = values[np.argmax(cumulative >= half * (1 - ROUNDING), axis=1)]
            high = values[np.argmax(cumulative > half * (1 + ROUNDING), axis=1)]
            medians.append(low / 2 + high / 2)
            losses.append(np.sum(weights * np.abs(values - low[:, None]), axis=1))  # the same from low to high
        return np.array(medians), np.mean(losses, axis=0)


REGRESSION = {"squared_error": SquaredError, "poisson": Poisson, "absolute_error": AbsoluteError}
CLASSIFICATION = ("gini", "entropy", "log_loss")
