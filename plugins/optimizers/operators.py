"""Genetic operators that take a whole population and a generator.

Selection gets costs in ascending order and returns places. Mating returns two children a pair.
They draw with `random`: `integers`, `choice` and `bytes` each take ten times as long to call.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from toolkit import Array

from ..kernels import breeding

_BOOK_RATE = 0.2  # Haupt and Haupt's, which suits two or three genes


def select_by_rank(costs: Array, count: int, *, rng: Generator) -> Array:
    """Of K members, the n-th best is drawn with a chance in proportion to K - n + 1."""
    return _cumulative_chances(len(costs)).searchsorted(rng.random(count), side="right")


@lru_cache(maxsize=8)
def _cumulative_chances(members: int) -> Array:
    cumulative = np.arange(members, 0, -1.0).cumsum()
    return np.asarray(cumulative / cumulative[-1])


def select_by_tournament(costs: Array, count: int, *, rng: Generator) -> Array:
    """The better of two, with every member drawn equally often."""
    rounds = -(-2 * count // len(costs))
    drawn = np.concatenate([rng.permutation(len(costs)) for _ in range(rounds)])
    return np.asarray(drawn[: 2 * count].reshape(count, 2).min(axis=1))


def blend_at_one_gene(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Haupt and Haupt's crossover: mix the parents at one gene, and swap all later genes."""
    children = np.empty((2 * len(fathers), fathers.shape[1]))
    breeding.blend(mothers, fathers, rng.random(len(fathers)), children)
    return children


def redraw_genes(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    """Haupt and Haupt's mutation: draw a share of all genes afresh within their bounds."""
    places = _some_genes(population, rate, rng)
    breeding.redraw(population, places, rng.random(len(places)), lower, upper)
    return population


def cross_simulated_binary(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator, eta: float = 15
) -> Array:
    """Deb and Agrawal's crossover of half the genes. A larger `eta` keeps children closer."""
    draws = rng.random(mothers.shape)
    spread = np.where(draws <= 0.5, 2 * draws, 0.5 / (1 - draws)) ** (1 / (eta + 1))
    spread *= rng.choice([-1, 1], mothers.shape)
    middle, reach = (mothers + fathers) / 2, spread * (mothers - fathers) / 2
    crossed = rng.random(mothers.shape) < 0.5
    first = np.where(crossed, middle + reach, mothers)
    second = np.where(crossed, middle - reach, fathers)
    return np.clip(np.concatenate([first, second]), lower, upper)


def nudge_genes(
    population: Array,
    *,
    lower: Array,
    upper: Array,
    rng: Generator,
    rate: float | None,
    eta: float = 20,
) -> Array:
    """Deb's polynomial mutation. A larger `eta` makes smaller steps."""
    places = _some_genes(population, rate, rng)
    draws = rng.uniform(-1, 1, len(places))
    steps = np.sign(draws) * (1 - np.abs(draws) ** (1 / (eta + 1)))
    population.put(places, population.take(places) + steps * (upper - lower)[places % len(lower)])
    return np.clip(population, lower, upper)


def swap_bits(
    mothers: Array, fathers: Array, *, lower: Array, upper: Array, rng: Generator
) -> Array:
    """Uniform crossover."""
    words = rng.bit_generator.random_raw(mothers.size // 64 + 1)
    coins = np.unpackbits(words.view(np.uint8), count=mothers.size)
    swapped = (mothers ^ fathers) & coins.reshape(mothers.shape)
    return np.concatenate([mothers ^ swapped, fathers ^ swapped])


def flip_bits(
    population: Array, *, lower: Array, upper: Array, rng: Generator, rate: float | None
) -> Array:
    places = _some_genes(population, rate, rng)
    population.put(places, population.take(places) ^ 1)
    return population


def _some_genes(population: Array, rate: float | None, rng: Generator) -> Array:
    """Flat places, each with the chance `rate`. One that is listed twice is still changed once."""
    if rate is None:
        rate = min(1 / population.shape[1], _BOOK_RATE)
    if rate == 1:
        return np.arange(population.size)
    # Of a Poisson number of darts, at least one hits a gene with just that chance.
    darts = rng.poisson(-math.log1p(-rate) * population.size)
    return (rng.random(darts) * population.size).astype(np.intp)
