"""Genetic search for a fixed number of generations. A `Data` gives the problem, the population and the genes.

Each objective comes for one genome in Python, for a population in NumPy, and as a loop for Numba.
"""

import random
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from asv_bench.datasets import Data
from asv_bench.workload import Case, Run, Task

GENOMES = {"rastrigin": "real", "sphere": "real", "lattice": "integer", "knapsack": "binary", "tour": "permutation"}
CROSSOVER_RATE, TOURNAMENT, ELITE = 0.9, 3, 2


def load(data: Data, generations: int, form: str = "compiled") -> Case:
    """`form` is that of fastml's objective: compiled, vectorized or python."""
    # With a contender's seed, the first members would be made of the same numbers as the answer.
    rng, n, genome = np.random.default_rng(99), data.columns, GENOMES[data.source]
    if genome == "permutation":
        towns = rng.random(n) + 1j * rng.random(n)
        table = np.abs(towns[:, None] - towns)
    else:  # the centre of a function; or the items' weights and worths
        table = rng.uniform(1, 4, (2, n))
    ends = {"real": (-5.12, 5.12), "integer": (-20, 20)}.get(genome)
    bounds = np.tile(ends, (n, 1)) if ends else n
    sizes = {"size": data.rows, "length": n, "generations": generations}
    return Case(problem=data.source, genome=genome, table=table, ends=ends, bounds=bounds, form=form, **sizes)


def objective(case: Case) -> Callable[[np.ndarray], Any]:
    """Of one genome, or of each row."""
    table, (first, second), capacity = case.table, case.table[:2], case.length
    return {
        "rastrigin": lambda X: (10 + (offsets := X - first) ** 2 - 10 * np.cos(2 * np.pi * offsets)).sum(axis=-1),
        "sphere": lambda X: np.vecdot(offsets := X - first, offsets),
        "lattice": lambda X: np.vecdot(offsets := X - first, offsets),
        "knapsack": lambda X: 5 * np.maximum(X @ first - capacity, 0) - X @ second,
        "tour": lambda X: table[X, np.roll(X, 1, axis=-1)].sum(axis=-1),
    }[case.problem]


def _rastrigin(x: np.ndarray, table: np.ndarray) -> float:
    total = 0.0
    for gene in range(len(x)):
        offset = x[gene] - table[0, gene]
        total += 10 + offset**2 - 10 * np.cos(2 * np.pi * offset)
    return total


def _squares(x: np.ndarray, table: np.ndarray) -> float:
    total = 0.0
    for gene in range(len(x)):
        total += (x[gene] - table[0, gene]) ** 2
    return total


def _knapsack(x: np.ndarray, table: np.ndarray) -> float:
    weight = worth = 0.0
    for gene in range(len(x)):
        weight, worth = weight + x[gene] * table[0, gene], worth + x[gene] * table[1, gene]
    return 5 * max(weight - len(x), 0) - worth


def _tour(x: np.ndarray, table: np.ndarray) -> float:
    total, last = 0.0, x[-1]
    for town in x:
        total, last = total + table[town, last], town
    return total


@cache
def _compiled(problem: str) -> Any:
    import numba

    loop = {"rastrigin": _rastrigin, "knapsack": _knapsack, "tour": _tour}.get(problem, _squares)
    return numba.njit(loop, fastmath={"contract", "reassoc"})


def fastml(case: Case) -> Run:
    from fastml.genetic import minimize

    function, args = (_compiled(case.problem), (case.table,)) if case.form == "compiled" else (objective(case), ())
    options = {"genome": case.genome, "args": args, "vectorized": case.form == "vectorized", "random_state": 0}
    budget = {"population_size": case.size, "max_generations": case.generations, "stall_generations": None}
    return lambda: minimize(function, case.bounds, **options, **budget).x


def reference(case: Case, seed: int = 0) -> Run:
    from fastml.reference import genetic_search

    options = {"genome": case.genome, "population_size": case.size, "n_generations": case.generations, "seed": seed}
    return lambda: genetic_search(objective(case), case.bounds, **options).x


def deap(case: Case) -> Run:
    """Real or binary genomes, with a cheap copy in place of the default `deepcopy`."""
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Member(list):
        def __init__(self, genes: Any, values: tuple[float, ...] = ()) -> None:
            super().__init__(genes)
            self.fitness = Fitness(values)

    function, box, rate = objective(case), base.Toolbox(), 1 / case.length
    box.register("clone", lambda member: Member(member, member.fitness.values))
    box.register("evaluate", lambda member: (function(np.array(member)),))
    box.register("select", tools.selTournament, tournsize=TOURNAMENT)
    if case.genome == "real":
        low, high = case.ends
        draw = partial(random.uniform, low, high)
        box.register("mate", tools.cxSimulatedBinaryBounded, eta=15, low=low, up=high)
        box.register("mutate", tools.mutPolynomialBounded, eta=20, low=low, up=high, indpb=rate)
    else:
        draw = partial(random.getrandbits, 1)
        box.register("mate", tools.cxUniform, indpb=0.5)
        box.register("mutate", tools.mutFlipBit, indpb=rate)

    def run() -> np.ndarray:
        random.seed(0)
        members, best = [Member(draw() for _ in range(case.length)) for _ in range(case.size)], tools.HallOfFame(1)
        algorithms.eaSimple(members, box, CROSSOVER_RATE, 1.0, case.generations, halloffame=best, verbose=False)
        return np.array(best[0])

    return run


def pygad(case: Case) -> Run:
    """Real or binary genomes, with its uniform crossover and random mutation."""
    from pygad import GA

    function, is_batched = objective(case), case.form == "vectorized"
    if case.genome == "real":
        genes = {"init_range_low": case.ends[0], "init_range_high": case.ends[1]}
    else:
        genes = {"gene_space": [0, 1], "gene_type": int}

    def run() -> np.ndarray:
        search = GA(
            num_generations=case.generations,
            num_parents_mating=case.size,
            fitness_func=lambda search, x, index: -function(np.asarray(x)),
            fitness_batch_size=case.size if is_batched else None,
            sol_per_pop=case.size,
            num_genes=case.length,
            parent_selection_type="tournament",
            K_tournament=TOURNAMENT,
            keep_elitism=ELITE,
            crossover_type="uniform",
            mutation_num_genes=1,
            random_seed=0,
            suppress_warnings=True,
            **genes,
        )
        search.run()
        return search.best_solution(search.last_generation_fitness)[0]

    return run


def pymoo(case: Case) -> Run:
    """Real or binary genomes, with no search for duplicates."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.operators.crossover.ux import UniformCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling
    from pymoo.optimize import minimize

    function, (low, high) = objective(case), case.ends or (0, 1)

    class Objective(Problem):
        def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **options: Any) -> None:
            out["F"] = function(X) if case.form == "vectorized" else np.array([function(x) for x in X])

    bits = {"sampling": BinaryRandomSampling(), "crossover": UniformCrossover(), "mutation": BitflipMutation()}
    method = GA(case.size, eliminate_duplicates=False, **(bits if case.genome == "binary" else {}))
    problem = Objective(n_var=case.length, xl=low, xu=high)
    return lambda: minimize(problem, method, ("n_gen", case.generations + 1), seed=0).X


def value(case: Case, x: np.ndarray) -> float:
    return float(objective(case)(x))


def bar(case: Case) -> float:
    """The worst of five runs of the reference, with room for luck: their range, and 1% of the way from the start."""
    found = [value(case, reference(case, seed)()) for seed in range(5)]
    start = value(case, reference(Case(**vars(case) | {"generations": 0}))())
    return max(found) + float(np.ptp(found)) + 0.01 * (start - max(found))


COMPILED = Task({"fastml": fastml, "numpy:reference": reference}, value, bar)
PACKAGES = Task({"fastml": fastml, "pymoo": pymoo, "deap": deap, "pygad": pygad}, value, bar)
