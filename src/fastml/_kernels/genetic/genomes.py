"""Each kind of genome: how one is drawn, how two are crossed, and how one gene mutates."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.random import below, random_lanes, shuffle, substream, uniform
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import inlined, kernel_protocol

MUTATION_INDEX = 20


@kernel_protocol
class Genome(NamedTuple("Genome", [("lows", np.ndarray), ("highs", np.ndarray)])):
    """Each gene's least and greatest value. Each method uses the numbers of its own random `stream`."""

    def draw_genes(self, stream: int, child: np.ndarray) -> None:
        """Uniformly."""

    def cross(self, stream: int, one: np.ndarray, other: np.ndarray, spare: np.ndarray, child: np.ndarray) -> None:
        """`spare` is as long as a genome."""

    def mutate(self, stream: int, gene: int, child: np.ndarray) -> None:
        """In place."""


@inlined
def _polynomial_step(stream: int) -> float:
    """Deb's, between -1 and 1."""
    size = 1 - uniform(stream, 0) ** (1 / (MUTATION_INDEX + 1))
    return size if substream(stream, 1) & 1 else -size


class Real(Genome):
    """Simulated binary crossover of half the genes, with index 15, and polynomial mutation."""

    def draw_genes(self, stream: int, child: np.ndarray) -> None:
        for gene in range(len(child)):
            low, high = self.lows[gene], self.highs[gene]
            child[gene] = simd.minimum(low + uniform(stream, gene) * (high - low), high)

    def cross(self, stream: int, one: np.ndarray, other: np.ndarray, spare: np.ndarray, child: np.ndarray) -> None:
        for at in range(0, len(child), 16):
            noise = random_lanes(stream, at)
            share = simd.convert(noise >> 8 | 1, np.float32) * 2.0**-24
            spread = simd.sqrt(simd.sqrt(simd.sqrt(simd.sqrt(share))))
            spread = simd.convert(simd.select(noise & 1 == 0, spread, 1 / spread), np.float64)
            first, second = simd.load_rest(one, at, 16), simd.load_rest(other, at, 16)
            crossed = first + (second - first) * (0.5 + simd.select(noise & 2 == 0, spread, 0 - spread) * 0.5)
            crossed = simd.maximum(
                simd.minimum(crossed, simd.load_rest(self.highs, at, 16)), simd.load_rest(self.lows, at, 16)
            )
            simd.store_rest(child, at, simd.select(noise & 4 == 0, crossed, first))

    def mutate(self, stream: int, gene: int, child: np.ndarray) -> None:
        low, high = self.lows[gene], self.highs[gene]
        child[gene] = simd.maximum(simd.minimum(child[gene] + _polynomial_step(stream) * (high - low), high), low)


class Integer(Genome):
    """Uniform crossover, and polynomial mutation by at least 1, which flips a gene that has two values."""

    def draw_genes(self, stream: int, child: np.ndarray) -> None:
        for gene in range(len(child)):
            child[gene] = self.lows[gene] + np.int64(uniform(stream, gene) * (self.highs[gene] - self.lows[gene] + 1))

    def cross(self, stream: int, one: np.ndarray, other: np.ndarray, spare: np.ndarray, child: np.ndarray) -> None:
        for at in range(0, len(child), 16):
            chosen = simd.lanes_of(substream(stream, at), 16)
            simd.store_rest(child, at, simd.select(chosen, simd.load_rest(one, at, 16), simd.load_rest(other, at, 16)))

    def mutate(self, stream: int, gene: int, child: np.ndarray) -> None:
        low, high, value = self.lows[gene], self.highs[gene], child[gene]
        step = _polynomial_step(stream) * (high - low) if high - low > 1 else 0.0
        size = max(math.ceil(abs(step)), 1)
        child[gene] = min(value + size, high) if value == low or (value < high and step > 0) else max(value - size, low)


class Permutation(Genome):
    """Order crossover, and the reversal of a stretch."""

    def draw_genes(self, stream: int, child: np.ndarray) -> None:
        for gene in range(len(child)):
            child[gene] = gene
        shuffle(child, stream)

    def cross(self, stream: int, one: np.ndarray, other: np.ndarray, spare: np.ndarray, child: np.ndarray) -> None:
        """A stretch of the first stays in place, and the other items fill the rest in the order of the second."""
        n = len(child)
        start, stop = below(stream, 0, n + 1), below(stream, 1, n + 1)
        start, stop = min(start, stop), max(start, stop)
        for item in range(n):
            spare[item] = 1
        for item in one[start:stop]:
            spare[unsigned(item)] = 0
        filled = 0
        for item in other:
            child[unsigned(filled)] = item
            filled += spare[unsigned(item)]
        for place in range(n - 1, stop - 1, -1):
            child[unsigned(place)] = child[unsigned(place - (stop - start))]
        for place in range(unsigned(start), unsigned(stop)):
            child[place] = one[place]

    def mutate(self, stream: int, gene: int, child: np.ndarray) -> None:
        other = below(stream, 0, len(child))
        stretch = child[min(gene, other) : max(gene, other) + 1]
        for place in range(len(stretch) // 2):
            mirror = unsigned(len(stretch) - 1 - place)
            stretch[place], stretch[mirror] = stretch[mirror], stretch[place]
