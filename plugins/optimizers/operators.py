"""Genetic operators that take a whole population and a generator.

Selection gets costs in ascending order and returns places. Mating returns two children a pair.
"""

import numpy as np
from numpy.random import Generator

from toolkit import Array

_BOOK_RATE = 0.2  # Haupt and Haupt's, which suits two or three genes


def select_by_rank(costs: Array, count: int, *, rng: Generator) -> Array:
    """Of K members, the n-th best is drawn with a chance in proportion to K - n + 1."""
    cumulative = np.arange(len(costs), 0, -1).cumsum()
    return cumulative.searchsorted(rng.random(count) * cumulative[-1], side="right")


def blend_at_one_gene(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Haupt and Haupt's crossover: mix the parents at one gene, and swap all later genes."""
    pairs, genes = mothers.shape
    point = np.asarray(rng.integers(genes, size=pairs))
    mother_share = (np.arange(genes) < point[:, np.newaxis]).astype(np.float64)
    mother_share[np.arange(pairs), point] = rng.random(pairs)
    father_share = 1 - mother_share
    first = mother_share * mothers + father_share * fathers
    second = mother_share * fathers + father_share * mothers
    return np.clip(np.concatenate([first, second]), lower, upper)  # against rounding


def redraw_genes(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    """Haupt and Haupt's mutation: draw a share of all genes afresh within their bounds."""
    members, genes = _some_genes(population, rate, rng)
    population[members, genes] = lower[genes] + (upper - lower)[genes] * rng.random(len(genes))
    return population


def swap_bits(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Uniform crossover."""
    coins = np.unpackbits(np.frombuffer(rng.bytes(mothers.size // 8 + 1), np.uint8))
    swapped = (mothers ^ fathers) & coins[: mothers.size].reshape(mothers.shape)
    return np.concatenate([mothers ^ swapped, fathers ^ swapped])


def flip_bits(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    population[_some_genes(population, rate, rng)] ^= 1
    return population


def _some_genes(population: Array, rate: float | None, rng: Generator) -> tuple[Array, Array]:
    if rate is None:
        rate = min(1 / population.shape[1], _BOOK_RATE)
    count = rng.binomial(population.size, rate)
    return np.divmod(rng.choice(population.size, count, replace=False), population.shape[1])
