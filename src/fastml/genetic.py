"""Genetic search over real, integer, binary and permutation genomes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from fastml._inputs.arrays import as_numbers
from fastml._inputs.parameters import (
    as_seed,
    check_choice,
    check_count,
    check_finite,
    check_flag,
    check_rate,
    check_share,
)
from fastml._kernels.genetic.evolution import GENERATION, REACHED, STALLED, STATUS, Evolution, Plan
from fastml._kernels.genetic.genomes import Genome, Integer, Permutation, Real
from fastml._runtime.foreign import address_of, is_compiled, is_plain
from fastml._runtime.progress import counted
from fastml._runtime.threads import thread_limit

__all__ = ["minimize"]

NO_LIMIT = 2**62
MESSAGES = (
    "No genome had a value: the objective was NaN for all.",
    "The best value reached the target.",
    "The best value stopped improving.",
    "The search reached max_generations.",
    "The search reached max_evaluations.",
)


def _as_genome(kind: str, bounds: Any) -> Genome:
    if kind in ("binary", "permutation"):
        lows = np.zeros(n := check_count(f"bounds, the length of a {kind} genome,", bounds), np.int64)
        return Integer(lows, lows + 1) if kind == "binary" else Permutation(lows, lows + n - 1)
    pairs = as_numbers(np.transpose([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds, "bounds")
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs):
        raise ValueError(f"bounds must have a pair (low, high) for each gene; its shape is {pairs.shape}.")
    lows, highs = np.array(pairs.T, np.float64, order="C")
    lows, highs, limit = (lows, highs, 1e300) if kind == "real" else (np.ceil(lows), np.floor(highs), 2.0**52)
    if not (is_sound := (-limit < lows) & (lows <= highs) & (highs < limit)).all():
        gene = int(is_sound.argmin())
        raise ValueError(
            f"bounds of gene {gene}, {tuple(pairs[gene].tolist())}, must hold a value of the genome, with the low one "
            f"first, and be finite and below {limit:.2g} in size."
        )
    return Real(lows, highs) if kind == "real" else Integer(lows.astype(np.int64), highs.astype(np.int64))


def _as_members(x0: Any, genome: Genome, size: int) -> np.ndarray:
    lows, highs = genome
    given = np.empty((0, len(lows))) if x0 is None else np.atleast_2d(as_numbers(x0, "x0"))
    if given.shape[1:] != lows.shape or len(given) > size:
        raise ValueError(f"x0 must be from 1 to {size} genomes of {len(lows)} genes; its shape is {given.shape}.")
    if not ((lows <= given) & (given <= highs)).all() or (given.astype(lows.dtype) != given).any():
        raise ValueError("x0 must lie within the bounds, and be whole numbers unless the genome is real.")
    if isinstance(genome, Permutation) and (np.sort(given) != np.arange(len(lows))).any():
        raise ValueError(f"x0 must be a permutation of 0 to {len(lows) - 1}.")
    return given.astype(lows.dtype)


def _scorer(objective: Callable[..., Any], args: tuple[Any, ...], vectorized: bool) -> Callable[[np.ndarray], Any]:
    def score(genes: np.ndarray) -> np.ndarray:
        values = np.asarray(objective(genes, *args) if vectorized else [objective(x, *args) for x in genes])
        is_real = values.dtype.kind in "biuf" or (values.dtype == object and None not in values)
        if values.size != len(genes) or not is_real:
            raise TypeError(
                f"The objective must return one real number for each genome; for {len(genes)} it gave "
                f"{values.dtype} of shape {values.shape}."
            )
        return values.ravel()

    return score


def minimize(
    objective: Callable[..., Any],
    bounds: Any,
    *,
    genome: str = "real",
    args: tuple[Any, ...] = (),
    vectorized: bool = False,
    x0: Any = None,
    population_size: int = 200,
    selection: str = "tournament",
    tournament_size: int = 3,
    crossover_rate: float = 0.9,
    mutation_rate: float | None = None,
    elitism: int = 2,
    max_generations: int = 1000,
    max_evaluations: int | None = None,
    stall_generations: int | None = 100,
    tol: float = 1e-9,
    target: float | None = None,
    random_state: Any = None,
    verbose: bool = False,
    n_jobs: int | None = None,
) -> OptimizeResult:
    """Search for the genome with the least value. NaN ranks last, so it can mark a genome as not allowed.

    Parameters
    ----------
    objective : callable
        `objective(x, *args)` gives the value of one genome, a float64 or int64 array. If Numba has compiled it, the
        whole search runs in parallel, with no call to Python.
    bounds : sequence of (low, high), scipy.optimize.Bounds, or int
        Each gene's, both ends included; for a binary genome or a permutation, the length.
    genome : {"real", "integer", "binary", "permutation"}, default="real"
    vectorized : bool, default=False
        Whether the objective takes a matrix with a genome in each row, and returns a value for each.
    x0 : array, default=None
        A genome, or several, to put in the first population. The others are drawn uniformly.
    selection : {"tournament", "roulette"}, default="tournament"
        A parent is the best of `tournament_size` members, or is drawn in proportion to its lead over the worst.
    crossover_rate : float, default=0.9
        The share of the children that have two parents.
    mutation_rate : float, default=None
        The chance of each gene. None is one over the length, or 1/2 if that is less.
    elitism : int, default=2
        How many of the best pass on unchanged. They are not scored again.
    max_generations, max_evaluations : int
        The budget. Only whole generations are made.
    stall_generations : int or None, default=100
        Stop when so many have not lowered the best value by more than `tol`.
    target : float, default=None
        Stop at this value or below.
    random_state : int or RandomState, default=None
        A seed gives one result for every form of an objective and any number of threads.
    verbose : bool, default=False
    n_jobs : int, default=None

    Returns
    -------
    scipy.optimize.OptimizeResult
        `x` and `fun`, the best ever seen; `nit` and `nfev`; `success`, true after a stall or at the target, with
        `status` and `message`; `history`, the best value so far in each generation from the first population on; and
        the last `population` with its `population_energies`.

    Examples
    --------
    >>> minimize(lambda x: abs(x - [3, 7]).sum(), [(0, 9), (0, 9)], genome="integer", random_state=0).x
    array([3, 7])
    """
    if not callable(objective):
        raise TypeError(f"objective must be a function, got {objective!r}.")
    kind = _as_genome(check_choice("genome", genome, ("real", "integer", "binary", "permutation")), bounds)
    size, args = check_count("population_size", population_size, 2), args if isinstance(args, tuple) else (args,)
    if (n_elite := check_count("elitism", elitism, 0)) >= size:
        raise ValueError(f"elitism must be below population_size, {size}; got {elitism}.")
    budget = NO_LIMIT if max_evaluations is None else check_count("max_evaluations", max_evaluations, size)
    is_roulette = check_choice("selection", selection, ("tournament", "roulette")) == "roulette"
    given = _as_members(x0, kind, size)
    plan = Plan(
        as_seed(random_state),
        n_elite,
        0 if is_roulette else check_count("tournament_size", tournament_size),
        check_share("crossover_rate", crossover_rate, closed="both"),
        min(1 / len(kind.lows), 0.5)
        if mutation_rate is None
        else check_share("mutation_rate", mutation_rate, closed="both"),
        min(check_count("max_generations", max_generations, 0), NO_LIMIT),
        min((budget - size) // (size - n_elite), NO_LIMIT),
        NO_LIMIT if stall_generations is None else min(check_count("stall_generations", stall_generations), NO_LIMIT),
        check_rate("tol", tol, True),
        -math.inf if target is None else check_finite("target", target),
        len(given),
    )
    with thread_limit(n_jobs):
        search = Evolution(kind, plan, size, given)
        if not check_flag("vectorized", vectorized) and is_compiled(objective) and is_plain(args):
            address, _owner = address_of(objective, kind.lows, args)
            generations = search.run_compiled(address, args, lambda x: objective(x, *args))
        else:
            generations = search.run(_scorer(objective, args, vectorized))
        counted(generations, min(plan.max_generations, plan.last_affordable), "Generations" if verbose else None)
    pool, n = search.pool, int(search.pool.counters[GENERATION])
    status = 0 if math.isnan(pool.figures[0]) else int(pool.counters[STATUS])
    return OptimizeResult(
        x=pool.best,
        fun=float(pool.figures[0]),
        nit=n,
        nfev=size + n * (size - n_elite),
        success=status in (REACHED, STALLED),
        status=status,
        message=MESSAGES[status],
        history=np.array(search.history),
        population=pool.genes[n & 1].copy(),
        population_energies=pool.values[n & 1].copy(),
    )
