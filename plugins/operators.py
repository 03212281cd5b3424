"""The operators of `ga`, which are Haupt and Haupt's, in DEAP's signatures and for any DEAP loop.

Like DEAP's own, they follow the seed of `random`, and those that vary individuals work in place.
"""

import random
from collections.abc import MutableSequence, Sequence
from operator import attrgetter
from typing import TypeVar

import numpy as np

from toolkit import Array, ToolkitError

from .optimizers.genetic import blend_at_one_gene, redraw_genes, select_by_rank

__all__ = ["cxHaupt", "mutHaupt", "selHaupt"]

Member = TypeVar("Member")
Genes = TypeVar("Genes", bound=MutableSequence[float])


def selHaupt(individuals: Sequence[Member], k: int, fit_attr: str = "fitness") -> list[Member]:
    """Draw parents by rank: of K individuals, the n-th best in proportion to K - n + 1.

    Parameters
    ----------
    individuals : sequence
        In any order. `ga` gives it the better half of the population.
    k : int
        How many to draw, with replacement.
    fit_attr : str
        The attribute to rank by.

    Returns
    -------
    list
        The individuals themselves, and not copies.
    """
    ranked = sorted(individuals, key=attrgetter(fit_attr), reverse=True)
    return [ranked[place] for place in select_by_rank(np.arange(len(ranked)), k, rng=_generator())]


def cxHaupt(ind1: Genes, ind2: Genes) -> tuple[Genes, Genes]:
    """Blend two individuals at one random gene, and swap all of their later genes.

    Parameters
    ----------
    ind1, ind2 : sequence of float
        Of one length.

    Returns
    -------
    tuple
        The two, changed.
    """
    if len(ind1) != len(ind2):
        raise ToolkitError(f"cxHaupt needs equal lengths, not {len(ind1)} and {len(ind2)}.")
    mother, father = np.array([[ind1], [ind2]], dtype=np.float64)
    lower, upper = np.minimum(mother, father)[0], np.maximum(mother, father)[0]
    first, second = blend_at_one_gene(mother, father, lower=lower, upper=upper, rng=_generator())
    return _overwrite(ind1, first), _overwrite(ind2, second)


def mutHaupt(
    individual: Genes, low: float | Sequence[float], up: float | Sequence[float], indpb: float
) -> tuple[Genes]:
    """Draw some of an individual's genes afresh within their bounds.

    Parameters
    ----------
    individual : sequence of float
    low, up : float or sequence of float
        The bounds of all genes, or of each.
    indpb : float
        Each gene's chance. `ga` uses one over the number of genes, and at most 0.2.

    Returns
    -------
    tuple
        The individual alone, changed.
    """
    if not 0 <= indpb <= 1:
        raise ToolkitError(f"mutHaupt: indpb must be between 0 and 1, not {indpb}.")
    if {np.size(low), np.size(up)} - {1, len(individual)}:
        raise ToolkitError(f"mutHaupt: low and up must each be a number, or {len(individual)}.")
    genes = np.array([individual], dtype=np.float64)
    lower, upper = (np.full(len(individual), bound, dtype=np.float64) for bound in (low, up))
    (mutant,) = redraw_genes(genes, lower=lower, upper=upper, rng=_generator(), rate=indpb)
    return (_overwrite(individual, mutant),)


def _generator() -> np.random.Generator:
    return np.random.default_rng(random.getrandbits(64))


def _overwrite(individual: Genes, genes: Array) -> Genes:
    for place, gene in enumerate(genes.tolist()):  # an `array.array` takes no list in a slice
        individual[place] = gene
    return individual
