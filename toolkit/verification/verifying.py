"""`verify`: score forecasts that already exist."""

from typing import Any

from toolkit.cases.assembly import read_observations
from toolkit.errors import ToolkitError
from toolkit.estimators.saving import opened
from toolkit.inspection import monitoring
from toolkit.inspection.recent import Recent
from toolkit.metrics.labels import is_plain
from toolkit.reports.report import Report, cell_text
from toolkit.targets.events import EVENT
from toolkit.targets.multiclass import Categories
from toolkit.targets.numbers import NUMBER
from toolkit.verification.assessment import Assessment
from toolkit.verification.forecasts import Request, requests
from toolkit.verification.kinds.kind import Kind
from toolkit.verification.opening import Texts, open_kind, open_table, several
from toolkit.verification.ranges.columns import usual_score
from toolkit.verification.results import Verification, frames
from toolkit.verification.scoring import Scoreboard
from toolkit.verification.strata import read_strata


def verify(
    table: Any,
    *,
    observed: str | None = None,
    forecast: str | None = None,
    model: Any = None,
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
    such as `groups`, `time`, `weights` and `missing`. A fitted `model`, or its file, is held to
    what it promised. It knows `observed` and the event, and can make the forecasts itself.
    """
    options |= {"target": observed, "event": event, "classes": classes}
    baselines, declared = several(baseline), (several(probability), several(quantity))
    if model is not None:
        if forecast is None and threshold is not None:
            model, threshold = monitoring.at_threshold(opened(model), threshold), None
        recent = Recent.read(opened(model), table, options)
        asked = requests(
            recent.table,
            recent.selection,
            forecast,
            threshold,
            baselines,
            baseline_threshold,
            *declared,
        )
        return _of_model(recent, recent.kind(asked, fitness, several(require)), asked, by, seed)
    if observed is None or forecast is None:
        raise ToolkitError("Name the columns with --observed and --forecast, or give a --model.")
    cells, selection = open_table(table, options)
    asked = requests(
        cells, selection, forecast, threshold, baselines, baseline_threshold, *declared
    )
    if fitness is None and asked[0].cut:
        fitness = EVENT.default_fitness
    elif fitness is None:
        of_classes = Categories.default_fitness if asked[0].more_columns else None
        fitness = usual_score(cells, selection, asked[0]) or of_classes
    kind = open_kind(read_observations, cells, selection, asked, fitness, require)
    cases = kind.cases
    is_number = kind.objective.target == NUMBER
    if fitness is None and is_number and is_plain(cases.forecasts[0].labels()[:3]):
        raise ToolkitError(
            f"{forecast!r} is yes or no, and {observed!r} is not. Name the event, as in "
            "--event '>=2'."
        )
    own, *rivals = forecasts = kind.read(asked)
    rivals += kind.persistence(forecasts)
    found = Assessment(Scoreboard(kind, cases.data, seed), own, rivals, read_strata(kind, by))
    notes = [*cases.notes, *(note for each in forecasts for note in each.notes)]
    return Verification(**frames(found), notes=notes, report=_report(found))


def _of_model(
    recent: Recent, kind: Kind, asked: list[Request], by: str | None, seed: int
) -> Verification:
    forecasts = kind.read(asked) if asked else []
    if all(each.is_baseline for each in asked):
        forecasts.insert(0, monitoring.own_forecast(recent, kind))
    forecasts += kind.persistence(forecasts)
    board = Scoreboard(kind, kind.cases.data, seed)
    found = Assessment(board, forecasts[0], forecasts[1:], read_strata(kind, by))
    notes = [*recent.notes(kind.cases), *(note for each in forecasts for note in each.notes)]
    report = monitoring.checked(recent, found, _report(found))
    return Verification(**frames(found), notes=notes, report=report)


def _report(found: Assessment) -> Report:
    own, results = found.forecast, found.results | found.forecast.results
    results |= found.baseline_results
    score = f"{found.board.label(found.spec)} {cell_text(found.scores[found.spec])}"
    opening = f"{own.name!r} has {score}{' (a fit)' if own.is_fitted else ''}."
    parts = [
        *found.tables("Scores", "forecast"),
        *found.baseline_tables(),
        *found.by_stratum(),
        *found.diagrams(),
    ]
    return Report(f"Verification of {own.name}", parts, [opening, *found.conclusions()], results)
