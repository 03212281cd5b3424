"""A score and its requirements, such as `far<=0.3`, as the one cost that a search minimises."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from toolkit.core.arrays import Value
from toolkit.core.errors import ToolkitError, UnmetError
from toolkit.core.fitness.scores import Fitness, FitnessSpec, as_fitness
from toolkit.core.registry.plugin import split_specs
from toolkit.core.text import split_rule

AsScore = Callable[[FitnessSpec], Fitness]
"""Makes a spec a score of one kind of target."""
Requirements = str | Iterable[str] | None

_SEPARATOR = re.compile(r"[,;](?!\s*\w+=)|\band\b")  # a comma before key= belongs to a spec
_SPEC = re.compile(r"[^\W\d][\w-]*(?::[^<>]*)?")


@dataclass(frozen=True)
class Constraint:
    text: str
    score: Fitness
    low: float = -math.inf
    high: float = math.inf

    def violation(self, summary: object) -> Value:
        """How far the score lies outside the band. An undefined score meets no demand."""
        value = self.score(summary)
        outside = np.maximum(np.maximum(self.low - value, value - self.high), 0)
        return np.where(np.isnan(outside), np.inf, outside)


def parse_constraints(require: Requirements, as_score: AsScore) -> tuple[Constraint, ...]:
    if require is None:
        return ()
    texts = list(require) if isinstance(require, list | tuple) else [require]
    if not all(isinstance(text, str) for text in texts):
        raise ToolkitError(f"require must be text such as 'far<=0.3', not {require!r}.")
    parts = [part.strip() for text in texts for part in _SEPARATOR.split(str(text))]
    return tuple(_parse(part, as_score) for part in parts if part)


def _parse(text: str, as_score: AsScore) -> Constraint:
    spec, comparisons = split_rule(text)
    if not (comparisons and _SPEC.fullmatch(spec)) or any(
        comparison.sign == "==" for comparison in comparisons
    ):
        raise ToolkitError(
            f"Cannot read the requirement {text!r}. Write it like far<=0.3 or 0.9<=bias<=1.1."
        )
    low, high = -math.inf, math.inf
    for comparison in comparisons:
        is_strict = comparison.sign in ("<", ">")
        limit = (
            math.nextafter(comparison.limit, comparison.direction * math.inf)
            if is_strict
            else comparison.limit
        )
        low, high = (max(low, limit), high) if comparison.direction > 0 else (low, min(high, limit))
    if low > high:
        raise ToolkitError(f"No value can meet {text}: its lower end is above its upper end.")
    score = as_score(spec)
    score.try_once()
    least, most = score.range
    if not all(least <= comparison.limit <= most for comparison in comparisons):
        raise ToolkitError(
            f"In {text}, the limit is outside {score.name}'s range of {least:.3g} to {most:.3g}. "
            "Write a percentage as a fraction."
        )
    return Constraint(text, score, low, high)


INFEASIBLE = 1e100
"""Costs from here up break a constraint, and grow with the violation."""


Scores: TypeAlias = FitnessSpec | Sequence[FitnessSpec]


def listed_scores(fitness: Scores) -> list[FitnessSpec]:
    """Each score in a list, or in text such as "pod,far". One score is a list of one."""
    if isinstance(fitness, str):
        return [*split_specs([fitness])] or [fitness]
    if not isinstance(fitness, Sequence):
        return [fitness]
    if not fitness:
        raise ToolkitError("fitness is an empty list: name at least one score.")
    return [score for part in fitness for score in listed_scores(part)]


def _won_without_skill(*scores: Fitness) -> bool:
    perfect, habits = scores[0].without_skill()
    return any(
        all(score.merit(score(habit)) >= score.merit(score(perfect)) for score in scores)
        for habit in habits.values()
    )


@dataclass(frozen=True)
class Objective:
    """A fitness and its requirements, as the one cost that a search minimises.

    Parameters
    ----------
    fitness : Fitness
    constraints : tuple
        The requirements, such as a false alarm ratio of at most 0.3.
    confidence : float, optional
        How sure it must be that new rows meet them. None asks only the fitted rows to.
    others : tuple of Fitness
        Further scores, which are traded against `fitness` along a front.
    """

    fitness: Fitness
    constraints: tuple[Constraint, ...] = ()
    confidence: float | None = None
    others: tuple[Fitness, ...] = ()

    @classmethod
    def of(
        cls,
        fitness: Scores,
        require: Requirements = None,
        confidence: float | None = None,
        as_score: AsScore = as_fitness,
    ) -> "Objective":
        """From one score or several, and requirements as text. It refuses what cannot work."""
        scores = tuple(map(as_score, listed_scores(fitness)))
        specs = [score.spec for score in scores]
        if twice := [spec for spec in specs if specs.count(spec) > 1]:
            raise ToolkitError(f"Two of the scores are called {twice[0]}: each needs its own name.")
        constraints = parse_constraints(require, as_score)
        for score in scores:
            score.try_once()
        if not constraints and _won_without_skill(*scores):
            scores[0].refuse_if_won_without_skill()
        if confidence is not None and not (isinstance(confidence, Real) and 0 < confidence < 1):
            raise ToolkitError(f"confidence must be above 0 and below 1, not {confidence!r}.")
        return cls(scores[0], constraints, confidence if constraints else None, scores[1:])

    @property
    def scores(self) -> tuple[Fitness, ...]:
        return self.fitness, *self.others

    def violation(self, summary: object) -> Value:
        return sum(constraint.violation(summary) for constraint in self.constraints)

    def cost(self, summary: object) -> Value:
        """Ranks by violation first, then by value. An undefined value ranks last in its class.

        With several scores, there is a last axis with a cost for each.
        """
        cost = -self.fitness.merit(self.fitness(summary))
        if self.others:
            cost = np.stack(
                [cost, *(-other.merit(other(summary)) for other in self.others)], axis=-1
            )
            cost[np.isnan(cost).any(axis=-1)] = np.nan
        if not self.constraints:
            return np.fmin(cost, np.inf)  # NaN becomes infinite
        violation = self.violation(summary)
        if self.others:
            violation = np.expand_dims(violation, -1)
        feasible_cost = np.where(np.isnan(cost), INFEASIBLE / 2, cost)
        return np.where(violation > 0, INFEASIBLE * (1 + violation), feasible_cost)

    def value(self, cost: Value) -> Value:
        """The score that a cost stands for: NaN if undefined or infeasible."""
        signs = [1.0 if score.ideal is not None else score.merit(-1.0) for score in self.scores]
        value = cost * (np.array(signs) if self.others else signs[0])
        return np.where(cost < INFEASIBLE / 2, value, np.nan)

    def refuse_if_unmet(self, closest: object) -> None:
        if self.violation(closest) > 0:
            demands = " and ".join(constraint.text for constraint in self.constraints)
            scores = {
                constraint.score.spec: constraint.score(closest) for constraint in self.constraints
            }
            reached = ", ".join(f"{name} = {value:.4g}" for name, value in scores.items())
            raise UnmetError(
                f"No rule was found that meets {demands}. The closest has "
                f"{reached.replace('= nan', 'undefined')}."
            )
