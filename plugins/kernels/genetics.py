"""The loops of a genetic algorithm. On a small table, NumPy takes longer to call than to count."""

import numpy as np

from toolkit import Array

from .compiler import exact


@exact
def blend(mothers: Array, fathers: Array, points: Array, children: Array) -> None:
    """A point from 0 to 1 along the genome says both which gene is mixed, and in what shares."""
    pairs, genes = fathers.shape
    for pair in range(pairs):
        point = points[pair] * genes
        for gene in range(genes):
            first, second = mothers[pair, gene], fathers[pair, gene]
            if gene > point:
                first, second = second, first
            elif gene + 1 > point:
                low, high = min(first, second), max(first, second)  # against rounding
                step = (point - gene) * (first - second)
                first, second = second + step, first - step
                first, second = min(max(first, low), high), min(max(second, low), high)
            children[pair, gene], children[pairs + pair, gene] = first, second


@exact
def redraw(population: Array, places: Array, draws: Array, lower: Array, upper: Array) -> None:
    """Put `draws`, from 0 to 1 within each gene's bounds, at these flat `places`."""
    for number in range(len(places)):
        member, gene = divmod(places[number], len(lower))
        population[member, gene] = lower[gene] + (upper[gene] - lower[gene]) * draws[number]


@exact
def list_new(genomes: Array, survivors: Array, costs: Array, new: Array) -> int:
    """Copy children and changed survivors to `new`, make their costs NaN, and count them."""
    count = 0
    for member in range(len(genomes)):
        is_new = member >= len(survivors)
        if not is_new:
            for gene in range(genomes.shape[1]):
                is_new |= genomes[member, gene] != survivors[member, gene]
        if is_new:
            costs[member] = np.nan
            for gene in range(genomes.shape[1]):
                new[count, gene] = genomes[member, gene]
            count += 1
    return count


@exact
def decode_bits(bits: Array, lower: Array, upper: Array, genes: Array) -> None:
    """A gene's bits, on the last axis, are a number whose levels spread evenly over its bounds."""
    greatest = (1 << bits.shape[2]) - 1
    for member in range(len(bits)):
        for gene in range(bits.shape[1]):
            level = 0
            for place in range(bits.shape[2]):
                level += level + bits[member, gene, place]
            spread = (upper[gene] - lower[gene]) * (level / greatest)
            genes[member, gene] = min(lower[gene] + spread, upper[gene])
