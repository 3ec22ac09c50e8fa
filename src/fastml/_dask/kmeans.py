"""Lloyd's iteration on the sums of all partitions, from a k-means|| start (Bahmani and others, 2012)."""

from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from fastml._dask.parts import Part, Parts, stacked
from fastml._inputs.arrays import require_finite
from fastml._inputs.parameters import as_random, as_seed, check_count
from fastml._kernels.bayes.statistics import ClassMoments
from fastml._kernels.kmeans.dense import nearest_centres, own_distances
from fastml._kernels.kmeans.lloyd import SAFE_SIZES, as_points, lloyd, plus_plus, safe_exponent, scaled
from fastml._kernels.kmeans.run import Run, fill_empty_clusters
from fastml._kernels.kmeans.sparse import measure
from fastml._kernels.kmeans.sums import HEAD, LANES, WEIGHT, Summary

ROUNDS, OVERSAMPLING = 4, 2


class Reading(NamedTuple):
    dtype: Any
    exponent: int


def _points(part: Part, reading: Reading) -> Any:
    def read() -> Any:
        rows = scaled(part.matrix(reading.dtype, finite=False), reading.exponent)
        if require_finite(rows, "X", part.X) > SAFE_SIZES[rows.dtype.itemsize][1]:
            raise ValueError("The values of X are too large beside those of the first partition. Scale X.")
        return as_points(rows, part.weights)

    return part.derived("points", read)


def _largest(part: Part, dtype: Any) -> float:
    return require_finite(part.matrix(dtype, finite=False), "X", part.X)


def nearest(X: Any, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and the distance to it."""
    if type(X) is np.ndarray:
        return (labels := nearest_centres(X, centres)), own_distances(X, centres, labels)
    labels, distances = measure(X, centres)
    return labels, distances[:, 0]


def _moments(summary: Summary, n_features: int) -> ClassMoments:
    weights = summary.weights[:, None].copy()
    means = (summary.anchors + summary.totals[:, HEAD:] / np.where(weights > 0, weights, 1))[:, :n_features]
    return ClassMoments(weights, means * (weights > 0), np.zeros((len(weights), 1)))


def _step(part: Part, reading: Reading, name: str, centres: np.ndarray, is_first: bool) -> tuple[Any, ...]:
    """A run that is still there has bounds, from whatever centres it last saw."""
    points, state = _points(part, reading), part.derived("run", dict)
    if state.get("name") != name:
        state.update(name=name, centres=centres.copy())
        state["run"] = points.run(state["centres"])
        state["run"].begin(state["centres"])
    else:
        state["run"].follow(state["centres"], centres)
    run, n, whole = state["run"], centres.shape[1], None
    if is_first:
        mean = run.summary.overall_mean(n)
        whole = ClassMoments(
            run.summary.weights.sum().reshape(1, 1), mean, np.full((1, n), run.cost_about_point(mean) / n)
        )
    return _moments(run.summary, n), run.cost(state["centres"]), whole


def _add_steps(one: Any, other: Any) -> tuple[Any, ...]:
    return one[0].plus(other[0]), one[1] + other[1], one[2] and one[2].plus(other[2])


def _farthest(part: Part, reading: Reading, centres: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """So many distinct rows, with the weight of their copies; and one that stands for the rest of each cluster."""
    points = _points(part, reading)
    (labels, distances), weights = (
        nearest(points.X, centres),
        np.ones(points.X.shape[0]) if points.weights is None else points.weights,
    )
    distances, found = distances * (weights > 0), list[Any]()
    while len(found) < count and distances[row := distances.argmax()] > 0:
        ties = np.flatnonzero(distances == distances[row])
        copies = ties[(points.rows(ties) == points.rows(ties[:1])).all(axis=1)]
        found.append((points.rows(ties[:1])[0], labels[row], distances[row], weights[copies].sum()))
        distances[copies], weights = 0, np.where(np.isin(np.arange(len(weights)), copies), 0, weights)
    found += [(centres[label], label, 0.0, 1.0) for label in np.unique(labels[weights > 0])]
    return tuple(map(np.array, zip(*found, strict=True)))


def _keep_farthest(count: int, one: Any, other: Any) -> tuple[np.ndarray, ...]:
    rows, labels, distances, weights = stacked(one, other)
    _, firsts, groups = np.unique(np.column_stack([labels, distances, rows]), True, True, axis=0)
    weights, order = np.bincount(groups.ravel(), weights), np.lexsort((firsts, -distances[firsts]))
    kept, dropped = order[:count], order[count:]
    rest = dropped[np.unique(labels[firsts[dropped]], return_index=True)[1]]
    chosen = np.append(kept, rest)
    return (
        rows[firsts[chosen]],
        labels[firsts[chosen]],
        distances[firsts[chosen]] * (np.arange(len(chosen)) < count),
        weights[chosen],
    )


class SpreadRun(Run):
    """It has no labels, and takes it that no row has moved when no mean has, beyond rounding."""

    def __init__(self, parts: Parts, reading: Reading, centres: np.ndarray) -> None:
        self._parts, self._reading, self._name, self._whole = parts, reading, uuid4().hex, None
        width = -(-centres.shape[1] // LANES) * LANES
        self.summary = Summary(np.zeros((len(centres), width)), np.zeros((len(centres), HEAD + width)))

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        clusters, self._cost, whole = self._parts.total(
            _step, self._reading, self._name, centres.copy(), self._whole is None, combine=_add_steps
        )
        self._whole, self.summary.totals[:] = self._whole or whole, 0
        sizes = np.abs(clusters.means) + np.sqrt(self._cost / clusters.weights.sum())
        self._has_moved = (
            np.abs(clusters.means - self.summary.anchors[:, : centres.shape[1]]) > 2.0**-48 * sizes
        ).any()
        self.summary.anchors[:, : centres.shape[1]], self.summary.totals[:, WEIGHT] = (
            clusters.means,
            clusters.weights[:, 0],
        )
        return np.empty(0, np.int32)

    def update(self, labels: np.ndarray) -> int:
        return int(self._has_moved)

    def fill_empty(self, points: Any, centres: np.ndarray, labels: np.ndarray, empty: np.ndarray) -> int:
        count, (anchors, totals), n = len(empty) + len(centres), self.summary, centres.shape[1]
        rows, before, distances, weights = self._parts.total(
            _farthest, self._reading, centres, count, combine=partial(_keep_farthest, count)
        )
        after = fill_empty_clusters(as_points(rows), before, distances, empty)
        for row, old, new, weight in zip(rows, before, after, weights, strict=True):
            if new != old:
                totals[old, HEAD : HEAD + n] -= weight * (row - anchors[old, :n])
                totals[old, WEIGHT], totals[new, WEIGHT], anchors[new, :n] = (
                    totals[old, WEIGHT] - weight,
                    totals[new, WEIGHT] + weight,
                    row,
                )
        return int(np.count_nonzero(after != before))

    def cost(self, centres: np.ndarray) -> float:
        return self._cost

    def cost_about_point(self, point: np.ndarray) -> float:
        """About the mean of all rows."""
        return float(self._whole.squares.sum())  # type: ignore[attr-defined]


def _closest(part: Part, points: Any, rounds: list[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest among the candidates of all rounds, and the distance to it."""
    state = part.derived("closest", dict)
    if state.get("seed") != seed or state["n_rounds"] > len(rounds):
        n = points.X.shape[0]
        state.update(seed=seed, n_rounds=0, labels=np.zeros(n, np.int32), distances=np.full(n, np.inf))
    for number in range(state["n_rounds"], len(rounds)):
        labels, distances = nearest(points.X, rounds[number])
        np.copyto(state["labels"], labels + sum(map(len, rounds[:number])), where=distances < state["distances"])
        np.minimum(state["distances"], distances, out=state["distances"])
        state["n_rounds"] = number + 1
    return state["labels"], state["distances"]


def _earliest(count: int, one: Any, other: Any) -> tuple[np.ndarray, ...]:
    rows, times = stacked(one, other)
    order = times.argsort(kind="stable")[:count]
    return rows[order], times[order]


def _draw(part: Part, reading: Reading, rounds: list[np.ndarray], seed: int, count: int) -> tuple[np.ndarray, ...]:
    """Each row waits an exponential time, at the rate of its cost. The earliest of all are a draw by cost."""
    points = _points(part, reading)
    rates = np.square(_closest(part, points, rounds, seed)[1]) if rounds else np.ones(points.X.shape[0])
    with np.errstate(divide="ignore", over="ignore"):
        times = np.random.default_rng([seed, len(rounds), part.number]).standard_exponential(len(rates))
        times /= rates if points.weights is None else rates * points.weights
    first = times.argpartition(min(count, len(times)) - 1)[:count]
    first = first[np.isfinite(times[first])]
    return points.rows(first), times[first]


def _weigh(part: Part, reading: Reading, rounds: list[np.ndarray], seed: int) -> np.ndarray:
    labels = _closest(part, points := _points(part, reading), rounds, seed)[0]
    part.forget("closest")
    return 1.0 * np.bincount(labels, points.weights, sum(map(len, rounds)))


class SpreadPoints:
    def __init__(self, parts: Parts) -> None:
        dtype = parts.record.dtype
        self.parts, self.X = parts, parts.record
        largest = parts.first(_largest, dtype)
        if not largest or safe_exponent(largest, dtype.itemsize):  # only an extreme first partition costs a pass
            largest = parts.total(_largest, dtype, combine=max)
        self.reading = Reading(dtype, safe_exponent(largest, dtype.itemsize))

    def run(self, centres: np.ndarray) -> SpreadRun:
        return SpreadRun(self.parts, self.reading, centres)

    def _drawn(self, rounds: list[np.ndarray], seed: int, count: int) -> np.ndarray:
        return self.parts.total(_draw, self.reading, rounds, seed, count, combine=partial(_earliest, count))[0]

    def random_rows(self, k: int, random: np.random.RandomState) -> np.ndarray:
        rows = self._drawn([], as_seed(random), k)
        return rows[np.arange(k) % len(rows)]

    def spread_rows(self, k: int, random: np.random.RandomState, settles: bool) -> np.ndarray:
        """k-means++ among candidates, each weighted by the rows nearest to it; if it `settles`, k-means too."""
        seed, rounds = as_seed(random), list[np.ndarray]()
        while len(rounds) <= ROUNDS and len(rows := self._drawn(rounds, seed, OVERSAMPLING * k + 8 if rounds else 1)):
            rounds.append(rows)
        candidates = as_points(np.concatenate(rounds), self.parts.total(_weigh, self.reading, rounds, seed))
        start = candidates.rows(np.resize(plus_plus(candidates, min(k, candidates.X.shape[0]), random), k))
        return lloyd(candidates, start, 30, 0).centres if settles and candidates.X.shape[0] > k else start


def fit_kmeans(model: Any, parts: Parts) -> None:
    n_starts, k = model._count_starts(random_starts=10), check_count("n_clusters", model.n_clusters)
    if parts.shape[0] < k:
        raise ValueError(f"n_samples={parts.shape[0]} should be >= n_clusters={k}.")
    if callable(model.init):
        raise ValueError("A function for init would need all rows at once. Pass an array, 'k-means++' or 'random'.")
    points: Any = SpreadPoints(parts)
    random, exponent = as_random(model.random_state), points.reading.exponent

    def start() -> np.ndarray:
        if model._init_is_given():
            return model._start(points, exponent, None)
        return points.random_rows(k, random) if model.init == "random" else points.spread_rows(k, random, True)

    best = model._best_run(points, (start() for _ in range(n_starts)))
    with np.errstate(over="ignore"):
        inertia = float(np.ldexp(best.inertia, -2 * exponent))
    model._set_fitted(
        parts.record,
        parts.names,
        cluster_centers_=scaled(best.centres, -exponent),
        inertia_=inertia,
        n_iter_=best.n_iter,
    )
