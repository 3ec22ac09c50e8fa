"""A generational genetic algorithm: keep the best, and breed the rest from selected parents, all at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats

CROSSOVER_INDEX, MUTATION_INDEX = 15, 20
Genes = NDArray[Any]


class Evolved(NamedTuple):
    """The best genome ever seen, its value, and the best value so far in each generation."""

    x: Genes
    fun: float
    history: Floats


def _select(rng: Generator, values: Floats, n: int, selection: str, tournament_size: int) -> Genes:
    if selection == "tournament":
        entrants = rng.integers(len(values), size=(n, tournament_size))
        return entrants[np.arange(n), values[entrants].argmin(axis=1)]
    is_finite = np.isfinite(values)
    leads = np.where(is_finite, values[is_finite].max(initial=-np.inf) - np.where(is_finite, values, 0), 0)
    return rng.choice(len(values), n, p=leads / leads.sum() if leads.any() else None)


def _cross(rng: Generator, genome: str, mothers: Genes, fathers: Genes) -> Genes:
    """Simulated binary crossover on half the genes, order crossover, or uniform crossover."""
    children = mothers.copy()
    if genome == "permutation":
        rows, places = np.arange(len(mothers))[:, None], np.arange(mothers.shape[1])
        start, stop = np.sort(rng.integers(len(places) + 1, size=(2, *rows.shape)), axis=0)
        kept = (start <= places) & (places < stop)
        is_taken = np.empty_like(kept)
        is_taken[rows, mothers] = kept
        children[~kept] = fathers[~is_taken[rows, fathers]]
        return children
    crossed = rng.integers(2, size=mothers.shape, dtype=bool)
    if genome != "real":
        return np.where(crossed, fathers, mothers)
    places = np.flatnonzero(crossed)
    u, a, b = rng.random(len(places)), mothers.take(places), fathers.take(places)
    spread = np.where(u <= 0.5, 2 * u, 0.5 / (1 - u)) ** (1 / (CROSSOVER_INDEX + 1))
    children.put(places, (a + b) / 2 + rng.choice([-0.5, 0.5], len(places)) * spread * (a - b))
    return children


def _mutate(rng: Generator, genome: str, children: Genes, rate: float, lows: Genes, highs: Genes) -> None:
    """For each gene drawn, polynomial mutation, by at least 1 for an integer; or the inversion from it to any place."""
    length = children.shape[1]
    rows, genes = np.divmod(np.sort(rng.choice(children.size, rng.binomial(children.size, rate), False)), length)
    if genome == "permutation":
        turns, places = np.arange(len(rows)) - rows.searchsorted(rows), np.arange(length)
        ends = np.sort([genes, rng.integers(length, size=len(genes))], axis=0)[..., None]
        for turn in range(turns.max(initial=-1) + 1):  # each row's first inversion, then each row's second
            now, (first, last) = rows[turns == turn], ends[:, turns == turn]
            sources = np.where((first <= places) & (places <= last), first + last - places, places)
            children[now] = children[now[:, None], sources]
        return
    old, low, high = children[rows, genes], lows[genes], highs[genes]
    sizes = (1 - rng.random(len(rows)) ** (1 / (MUTATION_INDEX + 1))) * (high - low)
    is_up = rng.integers(2, size=len(rows), dtype=bool)
    if genome != "real":
        sizes, is_up = np.maximum(np.ceil(sizes), 1), (old == low) | (is_up & (old < high))
    children[rows, genes] = np.clip(old + np.where(is_up, sizes, -sizes), low, high)


def genetic_search(
    objective: Callable[[Genes], ArrayLike],
    bounds: Any,
    *,
    genome: str = "real",
    population_size: int = 200,
    selection: str = "tournament",
    tournament_size: int = 3,
    crossover_rate: float = 0.9,
    mutation_rate: float | None = None,
    elitism: int = 2,
    n_generations: int = 100,
    seed: int = 0,
) -> Evolved:
    """Minimise a function that gives a value for each row of a matrix of genomes. NaN counts as infinite.

    The parameters are those of `fastml.genetic.minimize`. The random numbers are not, so only the odds agree.

    Examples
    --------
    >>> genetic_search(lambda X: abs(X - [3, 7]).sum(axis=1), [(0, 9), (0, 9)], genome="integer").x
    array([3, 7])
    """
    rng, n_children = np.random.default_rng(seed), population_size - elitism
    lows, highs = np.transpose([(0, 1)] * bounds if genome in ("binary", "permutation") else bounds)
    shape, rate = (population_size, len(lows)), min(1 / len(lows), 0.5) if mutation_rate is None else mutation_rate
    population: Genes
    if genome == "permutation":
        population = rng.random(shape).argsort(axis=1)
    else:
        population = rng.uniform(lows, highs, shape) if genome == "real" else rng.integers(lows, highs + 1, shape)

    def score(genes: Genes) -> Floats:
        return np.fmin(np.asarray(objective(genes), np.float64), np.inf)

    values = score(population)
    best, history = population[values.argmin()], [values.min()]
    for _ in range(n_generations):
        children = population[_select(rng, values, n_children, selection, tournament_size)]
        n_crossed = rng.binomial(n_children, crossover_rate)
        fathers = population[_select(rng, values, n_crossed, selection, tournament_size)]
        children[:n_crossed] = _cross(rng, genome, children[:n_crossed], fathers)
        if genome == "real":
            np.clip(children, lows, highs, out=children)
        _mutate(rng, genome, children, rate, lows, highs)
        elite = values.argpartition(elitism)[:elitism]
        population, values = np.vstack([population[elite], children]), np.append(values[elite], score(children))
        if values.min() < history[-1]:
            best = population[values.argmin()]
        history.append(min(values.min(), history[-1]))
    return Evolved(best, float(history[-1]), np.array(history))
