"""A network of stations: where each one is, and how its skill compares with the others'."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.cases.reading import Cases
from toolkit.metrics.fitness import Fitness
from toolkit.reports.diagrams.stations import station_map
from toolkit.reports.report import Chart, cell_text
from toolkit.schema.inference import describe
from toolkit.schema.outcomes import Label
from toolkit.schema.reading import read_column
from toolkit.text import printable, words

MANY = 10
_WORST = 5
_FEWEST_ROWS = 10  # with fewer, a station is worst by chance
_COORDINATES = ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"})
_MOST_DRIFT = 0.1  # of the network's extent: a ship may move, and a month has no one place


def station_places(cases: Cases, labels: Sequence[Label], codes: Array) -> dict[Label, Array]:
    """Give each stratum's longitude and latitude, if the table has them and strata are places."""
    table, columns = cases.table, []
    for spellings in _COORDINATES:
        names = [n for n in table.distinct_columns if spellings & set(words(n))]
        if not (names := [name for name in names if table.kind(name) == "number"]):
            return {}
        columns.append(read_column(table, describe(table, names[0]))[0][cases.rows])
    coordinates = pd.DataFrame(np.column_stack(columns))
    by_stratum = coordinates.groupby(codes)
    if not by_stratum.std(ddof=0).median().sum() < _MOST_DRIFT * coordinates.std().sum():
        return {}
    return {labels[code]: row.to_numpy() for code, row in by_stratum.median().dropna().iterrows()}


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
        better = sum(each > 0 for each in self.skills.values())
        return (
            f"it beats {self.reference} at {better:,} of {len(self.skills):,}. Its skill is least "
            f"at {'; '.join(named)}."
        )

    def charts(self, places: Mapping[Label, Array]) -> list[Chart]:
        """Draw a map. Strata that share a place, as a station's leads do, are averaged."""
        points = [[*places[name], each] for name, each in self.skills.items() if name in places]
        if not len(known := pd.DataFrame(points).dropna()):
            return []
        means = known.groupby([0, 1], as_index=False).mean().to_numpy()
        named = {str(name): places[name] for name in self.worst if name in places}
        return [station_map(f"Skill against {self.reference}", means, named)]
