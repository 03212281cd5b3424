"""Demands on a rule, such as `far<=0.3` or `0.9<=bias<=1.1`."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from toolkit.arrays import Value
from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness, FitnessSpec
from toolkit.rules import split_rule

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
    if not (comparisons and _SPEC.fullmatch(spec)) or any(c.sign == "==" for c in comparisons):
        raise ToolkitError(
            f"Cannot read the requirement {text!r}. Write it like far<=0.3 or 0.9<=bias<=1.1."
        )
    low, high = -math.inf, math.inf
    for each in comparisons:
        is_strict = each.sign in ("<", ">")
        limit = math.nextafter(each.limit, each.direction * math.inf) if is_strict else each.limit
        low, high = (max(low, limit), high) if each.direction > 0 else (low, min(high, limit))
    if low > high:
        raise ToolkitError(f"No value can meet {text}: its lower end is above its upper end.")
    score = as_score(spec)
    score.try_once()
    least, most = score.range
    if not all(least <= each.limit <= most for each in comparisons):
        raise ToolkitError(
            f"In {text}, the limit is outside {score.name}'s range of {least:.3g} to {most:.3g}. "
            "Write a percentage as a fraction."
        )
    return Constraint(text, score, low, high)
