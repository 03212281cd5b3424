"""Demands on a rule, such as `far<=0.3` or `0.9<=bias<=1.1`. They are parsed, never evaluated."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.metrics.fitness import Fitness
from toolkit.targets.base import Target

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_DEMAND = re.compile(
    rf"(?:(?P<left>{_NUMBER})\s*(?P<left_sign>[<>]=?)\s*)?"
    r"(?P<score>[^\W\d][\w-]*(?::[^<>]*[^<>\s])?)"
    rf"(?:\s*(?P<right_sign>[<>]=?)\s*(?P<right>{_NUMBER}))?",
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[,;](?!\s*\w+=)|\band\b")  # a comma before key= belongs to a spec
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Constraint:
    text: str
    score: Fitness
    low: float = -math.inf
    high: float = math.inf

    def violation(self, summary: Any) -> Any:
        """How far the score lies outside the band. An undefined score meets no demand."""
        value = self.score(summary)
        outside = np.maximum(np.maximum(self.low - value, value - self.high), 0)
        return np.where(np.isnan(outside), np.inf, outside)


def parse_constraints(
    require: str | Iterable[str] | None, target: Target
) -> tuple[Constraint, ...]:
    if require is None:
        return ()
    texts = list(require) if isinstance(require, list | tuple) else [require]
    if not all(isinstance(text, str) for text in texts):
        raise ToolkitError(f"require must be text such as 'far<=0.3', not {require!r}.")
    parts = [part.strip() for text in texts for part in _SEPARATOR.split(str(text))]
    return tuple(_parse(part, target) for part in parts if part)


def _parse(text: str, target: Target) -> Constraint:
    match = _DEMAND.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
    if not match or not (match["left"] or match["right"]):
        raise ToolkitError(
            f"Cannot read the requirement {text!r}. Write it like far<=0.3 or 0.9<=bias<=1.1."
        )
    low, high = -math.inf, math.inf
    sides = [
        (_MIRRORED.get(match["left_sign"]), match["left"]),
        (match["right_sign"], match["right"]),
    ]
    for sign, number in sides:
        if sign is None:
            continue
        limit, strict = float(number), "=" not in sign
        if sign.startswith("<"):
            high = min(high, math.nextafter(limit, -math.inf) if strict else limit)
        else:
            low = max(low, math.nextafter(limit, math.inf) if strict else limit)
    if low > high:
        raise ToolkitError(f"No value can meet {text}: its lower end is above its upper end.")
    score = target.score(match["score"])
    score.try_once()
    least, most = score.range
    if any(sign and not least <= float(number) <= most for sign, number in sides):
        raise ToolkitError(
            f"In {text}, the limit is outside {score.name}'s range of {least:.3g} to {most:.3g}. "
            "Write a percentage as a fraction."
        )
    return Constraint(text, score, low, high)
