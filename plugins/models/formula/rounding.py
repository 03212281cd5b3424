"""From tuned terms to an expression in the columns' own units, with round constants."""

import math

import numpy as np
import scipy

from toolkit import Array, Task

from .expression import Node, evaluate
from .factors import Factor, Grammar, Term, rounded
from .tuning import Tuner

_ROWS_FOR_THE_SCORE = 5_000


def rounded_formula(terms: list[Term], tuner: Tuner, task: Task) -> Node:
    """Round the ramps, and then fit the weights again so that rounding costs little."""
    grammar, sample = tuner.grammar, tuner.sample
    terms = [tuple(_upright(_round(factor, tuner), term) for factor in term) for term in terms]
    terms = [tuple(sorted(term, key=lambda factor: factor.source.places)) for term in terms]
    # Rounding can make two terms one.
    terms = list({repr([_node(each, grammar) for each in term]): term for term in terms}.values())
    weights = tuner.tune([terms], steps=6, move=False)[0].weights
    products = [[_node(factor, grammar) for factor in term] for term in terms]
    scales = [math.prod(each.high for each in term if not each.is_share) for term in terms]
    units = sample.spread / np.array([1.0, *scales])

    if not sample.logistic and not getattr(task.objective.fitness, "squared", False):
        rows = task.sample(_ROWS_FOR_THE_SCORE, task.rng(7))
        nodes: list[Node] = [["sum", 1.0], *(["product", *product] for product in products)]
        design = units * np.column_stack([evaluate(n, rows.X, grammar.functions) for n in nodes])
        limits = [(-math.inf, math.inf), *map(grammar.limits, terms)]
        weights = _for_the_score(rows, design, sample.centre, weights, limits)

    intercept, *slopes = (weights * units).tolist()
    ranked = sorted(range(len(terms)), key=lambda term: -abs(weights[term + 1]))
    kept = [["product", _three_digits(slopes[t]), *products[t]] for t in ranked if slopes[t]]
    return ["sum", rounded(sample.centre + intercept, sample.spread / 100), *kept]


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _round(factor: Factor, tuner: Tuner) -> Factor:
    source, low, high, _ = factor
    if source.primitive == "ramp":
        low, high = (rounded(end, abs(high - low) / 8) for end in (low, high))
    gap = tuner.gap(factor._replace(low=low, high=high))
    if factor.is_share:
        return Factor(source, low, high, rounded(min(max(gap, 0), 1), 0.01))
    return Factor(source, low, high, rounded(gap * high, high / 20) / high)


def _upright(factor: Factor, term: Term) -> Factor:
    """A ramp that stands alone is turned to rise, so that its weight's sign is its direction."""
    source, low, high, gap = factor
    return Factor(source, high, low, round(1 - gap, 2)) if len(term) == 1 and high < low else factor


def _node(factor: Factor, grammar: Grammar) -> Node:
    source, low, high, gap = factor
    node = grammar.node(source)
    if source.primitive == "ramp":
        return ["ramp", node, low, high, gap]
    return node if factor.is_share else ["fill", node, rounded(gap * high, high / 20)]


def _for_the_score(
    task: Task, design: Array, centre: float, start: Array, limits: list[tuple[float, float]]
) -> Array:
    """Refit the weights for the task's own score, starting from those of least squares."""

    def cost(weights: Array) -> float:
        return min(float(task.objective.cost(task.summary(centre + design @ weights))), 1e200)

    simplex = start + np.vstack([np.zeros(len(start)), np.diag(np.where(start < 0, -0.3, 0.3))])
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf, "adaptive": True}
    found = scipy.optimize.minimize(
        cost, start, method="Nelder-Mead", bounds=limits, options=options
    )
    return np.asarray(found.x)
