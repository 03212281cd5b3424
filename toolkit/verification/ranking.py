"""Stations ranked by their skill."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.scores import Fitness
from toolkit.core.text import printable
from toolkit.data.outcomes import Label
from toolkit.reports.maps import station_map
from toolkit.reports.report import Chart, cell_text

MANY = 10
_WORST = 5
_FEWEST_ROWS = 10  # with fewer, a station is worst by chance


def skill(fitness: Fitness, score: float, reference: float) -> float:
    """Give the share of the way from a reference's score to a perfect one, if that is finite."""
    perfect = fitness.range[fitness.greater_is_better] if fitness.ideal is None else fitness.ideal
    gain = fitness.merit(score) - fitness.merit(reference)
    room = fitness.merit(perfect) - fitness.merit(reference) if math.isfinite(perfect) else 1
    return float(gain / room) if room else math.nan


@dataclass(frozen=True)
class Ranking:
    """Stations from the most skilful to the least."""

    reference: str
    skills: dict[Label, float]
    worst: list[Label]

    @classmethod
    def of(
        cls, reference: str, skills: Mapping[Label, float], rows: Mapping[Label, int]
    ) -> "Ranking":
        order = sorted(skills, key=lambda name: -np.nan_to_num(skills[name], nan=-np.inf))
        scored = [name for name in order if not math.isnan(skills[name])]
        sure = [name for name in scored if rows[name] >= _FEWEST_ROWS] or scored
        return cls(reference, {name: skills[name] for name in order}, sure[::-1][:_WORST])

    def conclusion(self) -> str:
        named = (f"{printable(str(name))} ({cell_text(self.skills[name])})" for name in self.worst)
        better = sum(skill > 0 for skill in self.skills.values())
        return (
            f"it beats {self.reference} at {better:,} of {len(self.skills):,}. Its skill is least "
            f"at {'; '.join(named)}."
        )

    def charts(self, places: Mapping[Label, Array]) -> list[Chart]:
        """Draw a map. Strata that share a place, as a station's leads do, are averaged."""
        points = [[*places[name], skill] for name, skill in self.skills.items() if name in places]
        if not len(known := pd.DataFrame(points).dropna()):
            return []
        means = known.groupby([0, 1], as_index=False).mean().to_numpy()
        named = {str(name): places[name] for name in self.worst if name in places}
        return [station_map(f"Skill against {self.reference}", means, named)]
