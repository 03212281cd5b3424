"""`verify`: score forecasts that already exist."""

from typing import Any

from toolkit.cases.assembly import read_observations
from toolkit.core.labels import is_plain
from toolkit.errors import ToolkitError
from toolkit.reports.report import Report, cell_text
from toolkit.targets.categories import Categories
from toolkit.targets.events import EVENT
from toolkit.targets.numbers import NUMBER
from toolkit.verification.assessment import Assessment
from toolkit.verification.forecasts import requests
from toolkit.verification.opening import Texts, open_kind, open_table, several
from toolkit.verification.results import Verification, frames
from toolkit.verification.scoring import Scoreboard
from toolkit.verification.strata import read_strata


def verify(
    table: Any,
    *,
    observed: str,
    forecast: str,
    event: Any = None,
    classes: Any = None,
    threshold: str | float | None = None,
    baseline: Texts = None,
    baseline_threshold: str | float | None = None,
    probability: Texts = None,
    quantity: Texts = None,
    fitness: Any = None,
    require: Texts = None,
    by: str | None = None,
    seed: int = 0,
    **options: Any,
) -> Verification:
    """Score the column `forecast` of a data frame or a file against the column `observed`.

    Each keyword is the option of `toolkit verify` with underscores. So are the other `options`,
    such as `groups`, `time`, `weights` and `missing`.
    """
    options |= {"target": observed, "event": event, "classes": classes}
    cells, selection = open_table(table, options)
    baselines, declared = several(baseline), (several(probability), several(quantity))
    asked = requests(cells, forecast, threshold, baselines, baseline_threshold, *declared)
    if fitness is None and asked[0].cut:
        fitness = EVENT.default_fitness
    elif fitness is None and asked[0].more_columns:
        fitness = Categories.default_fitness
    kind = open_kind(read_observations, cells, selection, asked, fitness, require)
    cases = kind.cases
    is_number = kind.objective.target == NUMBER
    if fitness is None and is_number and is_plain(cases.forecasts[0].labels()[:3]):
        raise ToolkitError(
            f"{forecast!r} is yes or no, and {observed!r} is not. Name the event, as in "
            "--event '>=2'."
        )
    own, *rivals = forecasts = kind.read(asked)
    found = Assessment(Scoreboard(kind, cases.data, seed), own, rivals, read_strata(kind, by))
    notes = [*cases.notes, *(note for each in forecasts for note in each.notes)]
    return Verification(**frames(found), notes=notes, report=_report(found))


def _report(found: Assessment) -> Report:
    own, results = found.forecast, found.results | found.forecast.results
    results["baselines"] = {
        each.name: {
            "scores": found.baseline_scores[each.name],
            "difference": found.differences[each.name],
            **each.results,
        }
        for each in found.baselines
    }
    if found.baselines:
        results["baseline"] = results["baselines"][found.baselines[0].name]
    score = f"{found.board.label(found.spec)} {cell_text(found.scores[found.spec])}"
    opening = f"{own.name!r} has {score}{' (a fit)' if own.is_fitted else ''}."
    parts = [
        *found.tables("Scores", "forecast"),
        *found.baseline_tables(),
        *found.by_stratum(),
        *found.diagrams(),
    ]
    return Report(f"Verification of {own.name}", parts, [opening, *found.conclusions()], results)
