"""The weights of the negative and the positive rows at or above each distinct score."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import kernel
from fastml._runtime.launch import each_on_a_thread

THREADS_FROM = 200_000


class Counts(NamedTuple):
    """From the highest score down, after a first entry of zeros that has no threshold."""

    negatives: np.ndarray
    positives: np.ndarray
    thresholds: np.ndarray


@kernel
def _part(is_positive: np.ndarray, values: np.ndarray, out: np.ndarray) -> int:
    """The negative rows' values first, then the others' backwards. Return how many are negative."""
    low, high = 0, len(out) - 1
    for i in range(len(values)):
        out[unsigned(low)] = out[unsigned(high)] = values[i]
        low, high = low + 1 - is_positive[i], high - is_positive[i]
    return low


@kernel
def _merge(scores: np.ndarray, weights: np.ndarray, n_negative: int, counts: Counts) -> int:
    """Each side of `n_negative` is sorted. Return the number of entries."""
    one, other, n, negative, positive = n_negative - 1, len(scores) - 1, 0, 0.0, 0.0
    counts.negatives[0] = counts.positives[0] = 0
    last = scores[0]
    for _ in range(len(scores)):
        low, high = scores[unsigned(max(one, 0))], scores[unsigned(max(other, 0))]
        is_negative = (one >= 0) & ((other < n_negative) | (low > high))
        score, weight = low if is_negative else high, 1.0
        if len(weights):
            weight = weights[unsigned(one if is_negative else other)]
        negative, positive = negative + weight * is_negative, positive + weight * (not is_negative)
        n += (score != last) | (n == 0)
        counts.negatives[unsigned(n)], counts.positives[unsigned(n)], counts.thresholds[unsigned(n)] = (
            negative,
            positive,
            score,
        )
        one, other, last = one - is_negative, other - (not is_negative), score
    return n + 1


def _nearly_sorting(values: np.ndarray) -> np.ndarray:
    """`argsort` on the leading bits, with the index in place of the others: a plain sort is several times as fast."""
    keys, mask = values.astype(np.float64), (1 << len(values).bit_length()) - 1
    bits = keys.view(np.int64)
    bits &= ~mask
    bits |= np.arange(len(bits))
    keys.sort()
    return np.bitwise_and(bits, mask, out=bits)


def count_thresholds(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> Counts:
    """All are flat and contiguous. Rows of weight 0 give no threshold."""
    if weights is not None and not weights.all():
        is_positive, scores, weights = (each[weights > 0] for each in (is_positive, scores, weights))
    n, parted, parted_weights = len(scores), np.empty_like(scores), np.empty(0 if weights is None else len(scores))
    n_negative = _part(is_positive, scores, parted)
    if weights is not None:
        _part(is_positive, weights, parted_weights)

    def sort(side: slice) -> None:
        if weights is None:
            parted[side].sort()
        else:
            order = _nearly_sorting(parted[side])
            if ((ordered := parted[side].take(order))[1:] < ordered[:-1]).any():
                order = order.take(ordered.argsort(kind="stable"))
                ordered = parted[side].take(order)
            parted[side], parted_weights[side] = ordered, parted_weights[side].take(order)

    list((each_on_a_thread if n >= THREADS_FROM else map)(sort, (slice(n_negative), slice(n_negative, n))))
    counts = Counts(np.empty(n + 1), np.empty(n + 1), np.zeros(n + 1, scores.dtype))
    n_entries = _merge(parted, parted_weights, n_negative, counts)
    return Counts(*(each[:n_entries] for each in counts))


@kernel
def areas(negatives: np.ndarray, positives: np.ndarray) -> tuple[float, float]:
    """Under the ROC curve, and the average precision; each times the totals that would scale its axes."""
    under = precision = 0.0
    for at in range(1, len(negatives)):
        under += (negatives[at] - negatives[at - 1]) * (positives[at] + positives[at - 1])
        precision += (positives[at] - positives[at - 1]) * (positives[at] / (positives[at] + negatives[at]))
    return under / 2, precision
