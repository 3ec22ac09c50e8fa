import itertools
from pathlib import Path

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import run_python
from scipy.optimize import Bounds, OptimizeResult
from scipy.stats import binomtest, chisquare, ks_2samp, mannwhitneyu

from fastml import reference
from fastml.genetic import minimize

BOUNDS = {"real": [(-3, 20)] * 19, "integer": [(-3, 20)] * 19, "binary": 19, "permutation": 19}
RARE = 1e-4  # the p-value below which two distributions differ
each_genome = pytest.mark.parametrize("genome", BOUNDS)
each_selection = pytest.mark.parametrize("selection", ["tournament", "roulette"])


@numba.njit
def misfit(x):
    total = 0.0
    for gene in range(len(x)):
        total += (gene + 1) * abs(x[gene] - gene % 5)
    return total


def misfits(X):
    return np.array([misfit(x) for x in X])


def search(objective, bounds, **options):
    return minimize(objective, bounds, **{"vectorized": True, "stall_generations": None, "random_state": 0} | options)


def children(x0, bounds, objective=lambda X: np.zeros(len(X)), **options):
    """Of one generation, whose parents are x0."""
    options = {"crossover_rate": 0, "mutation_rate": 0, "elitism": 0, "max_generations": 1} | options
    return search(objective, bounds, x0=x0, population_size=len(x0), **options).population


def assert_same(one, other):
    assert one.keys() == other.keys()
    for key in one:
        assert_array_equal(one[key], other[key], err_msg=key)


def test_rastrigin():
    def rastrigin(X):
        return (10 + X**2 - 10 * np.cos(2 * np.pi * X)).sum(axis=1)

    bounds = [(-5.12, 4.0)] * 10
    for found in (search(rastrigin, bounds), reference.genetic_search(rastrigin, bounds, n_generations=1000)):
        assert found.fun < 0.01  # the next minimum is 0.995
        assert np.abs(found.x).max() < 0.01


@each_selection
def test_knapsack(selection, rng):
    weights, worths = rng.integers(1, 30, (2, 24))
    most = np.zeros(151, int)  # by dynamic programming, for each capacity
    for weight, worth in zip(weights, worths, strict=True):
        most[weight:] = np.maximum(most[weight:], most[:-weight] + worth)

    def loss(X):
        return np.where(X @ weights <= 150, -X @ worths, np.nan)

    options = {"genome": "binary", "selection": selection}
    for found in (search(loss, 24, **options), reference.genetic_search(loss, 24, n_generations=300, **options)):
        assert found.x @ worths == -found.fun == most[-1]


def test_tour(rng):
    towns = rng.random(9) + 1j * rng.random(9)

    def lengths(X):
        return np.abs(towns[X] - towns[np.roll(X, 1, axis=1)]).sum(axis=1)

    shortest = lengths(np.array([(*tour, 8) for tour in itertools.permutations(range(8))])).min()
    for solve in (search, reference.genetic_search):
        assert solve(lengths, 9, genome="permutation").fun == pytest.approx(shortest, rel=1e-14)


@each_selection
@each_genome
def test_it_progresses_as_the_reference_does(genome, selection):
    options = {"genome": genome, "selection": selection, "population_size": 30}
    ours = [search(misfits, BOUNDS[genome], max_generations=8, random_state=seed, **options) for seed in range(60)]
    theirs = [
        reference.genetic_search(misfits, BOUNDS[genome], n_generations=8, seed=seed, **options) for seed in range(60)
    ]
    assert mannwhitneyu([each.fun for each in ours], [each.fun for each in theirs]).pvalue > RARE


@each_selection
@each_genome
def test_every_form_of_objective_and_any_threads_agree(genome, selection):
    options = {"genome": genome, "selection": selection, "population_size": 4001, "max_generations": 4}
    expected = search(misfits, BOUNDS[genome], n_jobs=1, **options)
    assert_same(search(misfits, BOUNDS[genome], **options), expected)
    assert_same(search(lambda x: misfit(x), BOUNDS[genome], vectorized=False, **options), expected)
    for n_jobs in (1, None):
        assert_same(search(misfit, BOUNDS[genome], vectorized=False, n_jobs=n_jobs, **options), expected)
    assert (search(misfits, BOUNDS[genome], random_state=1, **options).population != expected.population).any()


@each_genome
@pytest.mark.parametrize("length", [1, 2, 16, 17, 70])
@pytest.mark.parametrize("elitism", [0, 3])
def test_the_result_accounts_for_all_that_was_scored(genome, length, elitism):
    lows, highs, seen = -np.arange(length), np.arange(length) % 3, []
    bounds = Bounds(lows, highs) if genome in ("real", "integer") else length

    def objective(X):
        seen.append(X.copy())
        return misfits(X)

    found = search(objective, bounds, genome=genome, population_size=23, max_generations=9, elitism=elitism)
    scored = np.vstack(seen)
    assert isinstance(found, OptimizeResult)
    assert scored.dtype == found.x.dtype == (np.float64 if genome == "real" else np.int64)
    assert (found.nit, found.nfev, len(scored)) == (9, *[23 + 9 * (23 - elitism)] * 2)
    assert_array_equal(found.history, np.minimum.accumulate([misfits(X).min() for X in seen]))
    assert_array_equal(found.population_energies, misfits(found.population))
    assert found.fun == misfit(found.x) == found.history[-1]
    assert not elitism or found.population_energies.min() == found.fun
    if genome == "permutation":
        assert (np.sort(scored) == np.arange(length)).all()
    else:
        assert (np.clip(scored, *((0, 1) if genome == "binary" else (lows, highs))) == scored).all()


@pytest.mark.parametrize(
    ("options", "chances"),
    [
        ({"tournament_size": 1}, [1, 1, 1, 1, 1]),
        ({"tournament_size": 2}, [9, 7, 5, 3, 1]),
        ({"selection": "roulette"}, [4, 3, 0, 0, 0]),
    ],
)
def test_the_chances_of_parents(options, chances):
    values, chances = np.array([-3, -2, 1, np.inf, np.nan]), np.array(chances) / sum(chances)
    born = children(np.arange(5000)[:, None] % 5, [(0, 4)], lambda X: values[X[:, 0]], genome="integer", **options)
    counts = np.bincount(born[:, 0], minlength=5)
    assert not counts[chances == 0].any()
    assert chisquare(counts[chances > 0], 5000 * chances[chances > 0]).pvalue > RARE


@pytest.mark.parametrize("genome", ["real", "binary"])
@pytest.mark.parametrize("rate", [0, 0.03, 0.5, 1])
def test_the_mutation_rate_is_each_genes_chance(genome, rate):
    born = children(np.zeros((500, 20)), [(-1, 1)] * 20 if genome == "real" else 20, genome=genome, mutation_rate=rate)
    for genes in (born, born[:, 0], born[:, -1]):
        assert binomtest(np.count_nonzero(genes), genes.size, rate).pvalue > RARE


def test_real_operators_have_debs_distributions(rng):
    u = rng.random(20_000)
    steps = children(np.zeros((1000, 20)), [(-1, 1)] * 20, mutation_rate=1).ravel() / 2
    assert ks_2samp(steps, np.where(u < 0.5, (2 * u) ** (1 / 21) - 1, 1 - (2 - 2 * u) ** (1 / 21))).pvalue > RARE
    born = children(np.repeat([[-1.0] * 20, [1.0] * 20], 1000, axis=0), [(-9, 9)] * 20, crossover_rate=1)
    spreads = np.abs(born[(np.abs(born) != 1).any(axis=1)])
    assert binomtest(np.count_nonzero(spreads != 1), spreads.size).pvalue > RARE
    assert ks_2samp(spreads[spreads != 1], np.where(u < 0.5, 2 * u, 0.5 / (1 - u)) ** (1 / 16)).pvalue > RARE


def test_order_crossover_keeps_a_stretch_and_the_other_parents_order():
    parents = [(0, 1, 2, 3, 4, 5), (4, 2, 5, 0, 3, 1)]
    expected = set()
    for one, other in itertools.product(parents, repeat=2):
        for start, stop in itertools.combinations(range(7), 2):
            rest = [item for item in other if item not in one[start:stop]]
            expected.add((*rest[:start], *one[start:stop], *rest[start:]))
    assert set(map(tuple, children(parents * 2000, 6, genome="permutation", crossover_rate=1))) == expected


@each_selection
def test_nan_ranks_last(selection):
    options = {"genome": "integer", "selection": selection, "max_generations": 5}
    found = search(lambda X: np.where(X[:, 0] == 7, np.inf, np.nan), [(0, 9)], x0=[0], **options)
    assert (found.fun, found.x[0]) == (np.inf, 7)
    found = search(lambda X: np.full(len(X), np.nan), [(0, 9)], **options | {"stall_generations": 2})
    assert np.isnan(found.fun)
    assert not found.success
    assert "NaN" in found.message


@pytest.mark.parametrize(
    ("options", "nit", "success", "message"),
    [
        ({"stall_generations": 4}, 9, True, "stopped improving"),
        ({"stall_generations": 4, "tol": 4}, 4, True, "stopped improving"),
        ({"target": 2}, 3, True, "target"),
        ({"max_generations": 0}, 0, False, "max_generations"),
        ({"max_evaluations": 33}, 2, False, "max_evaluations"),
        ({"max_evaluations": 34}, 3, False, "max_evaluations"),
    ],
)
def test_stopping(options, nit, success, message):
    falling = itertools.chain([5, 4, 3, 2, 1], itertools.repeat(0))
    found = search(lambda X: np.full(len(X), next(falling)), [(0, 1)], population_size=10, **options)
    assert (found.nit, found.success, len(found.history)) == (nit, success, nit + 1)
    assert message in found.message


def test_a_long_history_is_whole():
    options = {"population_size": 4, "max_generations": 9000}
    assert_same(search(misfit, BOUNDS["real"], vectorized=False, **options), search(misfits, BOUNDS["real"], **options))


@pytest.mark.parametrize("wrap", [numba.njit, lambda function: function], ids=["compiled", "python"])
def test_arguments_exceptions_and_an_objective_that_writes(wrap):
    @wrap
    def objective(x, centre, least):
        x -= centre
        value = (x * x).sum()
        if value < least:
            raise KeyError("too near")
        return value

    centre, options = np.array([0.25, 0.5]), {"vectorized": False, "max_generations": 50}
    with pytest.raises(KeyError, match="too near"):
        search(objective, [(0, 1)] * 2, args=(centre, 1e-5), **options)
    found = search(objective, [(0, 1)] * 2, args=(centre, -1.0), **options)
    assert found.fun == ((found.x - centre) ** 2).sum() < 1e-5


@pytest.mark.parametrize(
    ("objective", "vectorized"),
    [
        *[(function, False) for function in (lambda x: None, lambda x: x, lambda x: "1", lambda x: 1j)],
        *[(numba.njit(function), False) for function in (lambda x: None, lambda x: x, lambda x: 1j)],
        (numba.njit("float64(int64[:])")(lambda x: 1.0), False),
        (lambda X: X.sum(), True),
        (3, False),
    ],
)
def test_an_objective_must_give_one_real_number(objective, vectorized):
    with pytest.raises(TypeError, match="objective must"):
        minimize(objective, [(0, 1)] * 2, vectorized=vectorized)


@pytest.mark.parametrize(
    "options",
    [
        *[{"bounds": each} for each in (3, [], [0, 1], [(1, 0)], [(0, np.inf)], [(0, np.nan)], [(0, None)])],
        {"bounds": [(0.2, 0.8)], "genome": "integer"},
        {"bounds": [(0, 1)], "genome": "binary"},
        {"bounds": 0, "genome": "permutation"},
        *[{"x0": each} for each in ([0], [0, 2], [0, np.nan], np.zeros((201, 2)), np.zeros((1, 1, 2)))],
        {"x0": [0, 0.5], "genome": "integer"},
        {"x0": [1, 1], "genome": "permutation", "bounds": 2},
        {"genome": "tree"},
        {"selection": "rank"},
        {"population_size": 1},
        {"elitism": 200},
        {"tournament_size": 0},
        {"crossover_rate": 1.5},
        {"mutation_rate": -0.1},
        {"max_generations": 2.5},
        {"max_evaluations": 199},
        {"stall_generations": 0},
        {"tol": np.nan},
        {"target": np.nan},
        {"random_state": -1},
        {"vectorized": "yes"},
        {"n_jobs": 0},
    ],
)
def test_bad_input_is_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        minimize(np.sum, **{"bounds": [(0, 1)] * 2} | options)


@pytest.mark.usefixtures("little_memory")
def test_a_population_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="population_size"):
        minimize(np.sum, 1000, genome="binary", population_size=10**5)


def test_progress(capsys):
    search(misfits, [(0, 1)], max_generations=7, verbose=True)
    assert "7/7" in capsys.readouterr().err


def test_the_example_finds_the_known_answers():
    output = run_python(None, Path(__file__).parent.parent / "examples" / "genetic.py")
    assert "Rastrigin: 0.00" in output
    assert "worth 309 " in output
    assert "Tour: 1.000 times" in output
    assert "Columns: [1 4]" in output
