"""Generations: threads breed and score the children, and one of them then ranks the new population."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.genetic.genomes import Genome
from fastml._kernels.primitives.random import below, substream, uniform, weighted_choice
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined, kernel, outlined
from fastml._runtime.foreign import call_at
from fastml._runtime.launch import join
from fastml._runtime.memory import aligned_empty, require_memory, scratch
from fastml._runtime.stages import THREAD_NANOSECONDS, ends_stage, next_block, open_stage, staged
from fastml._runtime.threads import thread_count

GOING, REACHED, STALLED, GENERATIONS, EVALUATIONS = range(5)
GENERATION, NEXT, N_STALLED, STATUS, FAILED, N_STAGES = range(6)  # the counters; NEXT is the first child to breed
CALL_SECONDS = 0.05
WAKING_NANOSECONDS = 2e5  # of breeding, from which it pays to wake threads between two calls to Python


class Plan(NamedTuple):
    seed: int
    n_elite: int
    tournament_size: int  # 0 for roulette
    crossover_rate: float
    mutation_rate: float
    max_generations: int
    last_affordable: int  # the generation after which the evaluations are spent
    stall_generations: int
    tol: float
    target: float
    n_given: int  # members of the first generation that are there already


class Pool(NamedTuple):
    genes: np.ndarray  # (2, size, length): a generation's number says which is its own
    values: np.ndarray  # (2, size)
    wheel: np.ndarray  # the running sum of the members' chances, for roulette
    elite: np.ndarray
    counters: np.ndarray
    history: np.ndarray  # the best value so far, after each generation; a ring
    best: np.ndarray  # the genes of that value
    figures: np.ndarray  # that value, and the one from which a stall is measured


@inlined
def _is_better(value: float, other: float) -> bool:
    return (value < other) | ((other != other) & (value == value))


@outlined
def _select(plan: Plan, values: np.ndarray, wheel: np.ndarray, stream: int) -> int:
    if not plan.tournament_size:
        return weighted_choice(stream, 0, wheel)
    winner = below(stream, 0, len(values))
    for turn in range(1, plan.tournament_size):
        rival = below(stream, turn, len(values))
        winner += (rival - winner) * _is_better(values[unsigned(rival)], values[unsigned(winner)])
    return winner


@inlined
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    for gene in range(len(out)):
        out[gene] = source[gene]


@inlined
def _breed(genome: Genome, plan: Plan, pool: Pool, generation: int, member: int, spare: np.ndarray) -> None:
    stream, child = substream(substream(plan.seed, generation), member), pool.genes[generation & 1, member]
    if not generation:
        if member >= plan.n_given:
            genome.draw_genes(stream, child)
        return
    parents, values = pool.genes[~generation & 1], pool.values[~generation & 1]
    one = parents[_select(plan, values, pool.wheel, substream(stream, 0))]
    if uniform(stream, 1) < plan.crossover_rate:
        other = parents[_select(plan, values, pool.wheel, substream(stream, 2))]
        genome.cross(substream(stream, 3), one, other, spare, child)
    else:
        _copy(one, child)
    gene, turn, pace = -1.0, 4, -1 / math.log1p(-plan.mutation_rate)
    while True:  # the gaps between the genes that mutate are geometric
        gene += 1 + np.floor(-math.log(1 - uniform(stream, turn)) * pace)
        if not gene < len(child):
            break
        genome.mutate(substream(stream, turn + 1), int(gene), child)
        turn += 2


@inlined
def _fill_wheel(values: np.ndarray, best: float, wheel: np.ndarray) -> None:
    """A chance is the lead over the worst finite value. Where that decides nothing, the best share all."""
    worst, total = -np.inf, 0.0
    for value in values:
        worst = value if worst < value < np.inf else worst
    has_leads = 0 < worst / 2 - best / 2 < np.inf
    for member in range(len(values)):
        if has_leads:
            total += (worst / 2 - values[member] / 2) / (worst / 2 - best / 2) if values[member] < worst else 0.0
        else:
            total += not _is_better(best, values[member])
        wheel[member] = total


def _conclude(plan: Plan, pool: Pool) -> None:
    """Rank the generation that is complete. Unless the search ends, start the next with its elite."""
    counters, elite, figures, generation = pool.counters, pool.elite, pool.figures, pool.counters[GENERATION]
    genes, values = pool.genes[generation & 1], pool.values[generation & 1]
    for member in range(len(values)):
        place = min(member, len(elite))
        while place and _is_better(values[member], values[elite[place - 1]]):
            if place < len(elite):
                elite[place] = elite[place - 1]
            place -= 1
        if place < len(elite):
            elite[place] = member
    if not generation or _is_better(values[elite[0]], figures[0]):
        figures[0] = values[elite[0]]
        _copy(genes[elite[0]], pool.best)
    counters[N_STALLED] += 1
    if not generation or _is_better(figures[0] + plan.tol, figures[1]):
        counters[N_STALLED], figures[1] = 0, figures[0]
    pool.history[generation % len(pool.history)] = figures[0]
    if figures[0] <= plan.target:
        counters[STATUS] = REACHED
    elif counters[N_STALLED] >= plan.stall_generations:
        counters[STATUS] = STALLED
    elif generation >= min(plan.max_generations, plan.last_affordable):
        counters[STATUS] = GENERATIONS if generation >= plan.max_generations else EVALUATIONS
    else:
        if not plan.tournament_size:
            _fill_wheel(values, values[elite[0]], pool.wheel)
        for place in range(plan.n_elite):
            _copy(genes[elite[place]], pool.genes[~generation & 1, place])
            pool.values[~generation & 1, place] = values[elite[place]]
        counters[GENERATION], counters[NEXT] = generation + 1, plan.n_elite


_conclude_here, _conclude_alone = outlined(_conclude), kernel(_conclude)


@staged
def _evolve(
    team: np.ndarray, stages: np.ndarray, genome: Genome, plan: Plan, pool: Pool, span: int, n_blocks: int,
    spares: np.ndarray, address: int, args: Any,
) -> None:  # fmt: skip
    """A stage breeds up to `span` children. With the address of an objective it scores them too, and goes on."""
    spare, counters, size = spares[join(team), : len(pool.best)], pool.counters, pool.values.shape[1]
    while True:
        block = next_block(stages)
        if block < 0:
            return
        generation, first = counters[GENERATION], counters[NEXT]
        n = min(span, size - first)
        for member in range(first + block * n // n_blocks, first + (block + 1) * n // n_blocks):
            _breed(genome, plan, pool, generation, member, spare)
            if address:
                _copy(pool.genes[generation & 1, member], spare)  # the objective may write to it
                pool.values[generation & 1, member], failed = call_at(address, spare, args)
                if failed:
                    counters[FAILED] = member + 1
        if ends_stage(stages):
            counters[NEXT], counters[N_STAGES] = first + n, counters[N_STAGES] - 1
            if address and first + n == size and not counters[FAILED]:
                _conclude_here(plan, pool)
            open_stage(stages, n_blocks if counters[N_STAGES] and not (counters[STATUS] or counters[FAILED]) else 0)


class Evolution:
    """`given` has the first members, if any, and the genomes' length and dtype."""

    def __init__(self, genome: Genome, plan: Plan, size: int, given: np.ndarray) -> None:
        length, dtype = given.shape[1], given.dtype
        require_memory(24 * size * length, "This population", "Lower population_size.")
        genes, elite = aligned_empty((2, size, length), dtype), np.zeros(max(plan.n_elite, 1), np.int64)
        genes[0, : len(given)], ring = given, np.empty(min(plan.max_generations + 1, 4096))
        self.pool = Pool(
            genes,
            np.empty((2, size)),
            np.empty(size),
            elite,
            np.zeros(6, np.int64),
            ring,
            np.empty(length, dtype),
            np.empty(2),
        )
        self._genome, self._plan, self._spares = genome, plan, scratch((length + 16,), dtype)
        self.history: list[float] = []

    def _launch(self, span: int, n_stages: int, nanoseconds: float, address: int, args: Any) -> None:
        n_blocks = max(1, min(span, int(nanoseconds / THREAD_NANOSECONDS), 8 * thread_count()))
        self.pool.counters[N_STAGES] = n_stages
        _evolve(n_blocks, nanoseconds, self._genome, self._plan, self.pool, span, n_blocks, self._spares, address, args)

    def _record(self) -> int:
        n_done = self.pool.counters[GENERATION] + (self.pool.counters[STATUS] != GOING)
        self.history += self.pool.history.take(np.arange(len(self.history), n_done), mode="wrap").tolist()
        return max(n_done - 1, 0)

    def run(self, score: Callable[[np.ndarray], Any]) -> Iterator[int]:
        """With a function of a matrix of genomes. Yield how many generations are done."""
        pool, counters, size = self.pool, self.pool.counters, self.pool.values.shape[1]
        nanoseconds = size * (40 + len(pool.best))
        while not counters[STATUS]:
            side, first = counters[GENERATION] & 1, counters[NEXT]
            self._launch(size, 1, nanoseconds if nanoseconds > WAKING_NANOSECONDS else 0, 0, ())
            pool.values[side, first:] = score(pool.genes[side, first:].copy())
            _conclude_alone(self._plan, pool)
            yield self._record()

    def run_compiled(self, address: int, args: Any, fail: Callable[[np.ndarray], Any]) -> Iterator[int]:
        """With a compiled objective, whose time decides how much one call does. `fail` gets a genome that raised."""
        pool, counters, size = self.pool, self.pool.counters, self.pool.values.shape[1]
        n_members, each = thread_count(), 1e5
        while not counters[STATUS]:
            span, began = min(n_members, size), time.perf_counter()
            n_stages = min(n_members // span, len(pool.history))
            self._launch(span, n_stages, span * each, address, args)
            if counters[FAILED]:
                fail(pool.genes[counters[GENERATION] & 1, counters[FAILED] - 1].copy())
                raise RuntimeError("The objective raised an exception, but not when it was called again.")
            seconds = (time.perf_counter() - began) / (span * n_stages)
            each, n_members = (
                1.5e9 * seconds,
                max(min(int(CALL_SECONDS / seconds), 32 * n_members, 2**40), thread_count()),
            )
            yield self._record()
