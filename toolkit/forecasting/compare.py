"""`compare`: rank methods on the same folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from toolkit.core.registry.plugin import split_specs
from toolkit.data.cases import read_observations
from toolkit.data.datasets import LARGE_TABLE_ROWS
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, read_table
from toolkit.data.forecasts import Forecast, requests
from toolkit.data.options import several
from toolkit.data.recent_errors import starting_from
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import (
    CrossValidator,
    ForwardScore,
    InProcessRunner,
    OutOfFold,
    note_training,
    perform,
)
from toolkit.forecasting.options import CompareOptions, takes
from toolkit.forecasting.training_cases import with_predictors
from toolkit.reports.estimate_charts import interval_chart
from toolkit.reports.report import Section, Sheet, cell_text
from toolkit.reports.results import estimates_frame
from toolkit.verification.assessment import Assessment, Verification, frames, summary
from toolkit.verification.scoreboard import Scoreboard


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Verification):
    """What `compare` found. `scores`, `by` and `differences` are indexed by method first.

    Attributes
    ----------
    ranking : DataFrame
        The fitness by method, best first.
    """

    ranking: pd.DataFrame


@takes(CompareOptions)
def compare(table: Source, options: CompareOptions) -> Comparison:
    """Rank methods by their scores on the same held-out rows.

    Parameters
    ----------
    table : data frame, xarray Dataset, path, list of paths or the name of a data set

    Returns
    -------
    Comparison
    """
    run = options.run or InProcessRunner(options.jobs)
    selection, reading = options.part(Selection), options.part(ReadOptions)
    cells = read_table(table, reading)
    asked = requests(
        cells,
        selection,
        None,
        None,
        options.baseline,
        options.baseline_threshold,
        options.probability,
        options.quantity,
    )
    cases = read_observations(cells, selection, options.fitness, options.require, asked)
    cases = with_predictors(starting_from(cases, asked) if selection.delay else cases)
    validator = CrossValidator(cases, options.folds, options.seed)
    whole = Scoreboard.of(cases, validator.resampled_data, options.seed, options.by)
    names = list(
        dict.fromkeys(split_specs(several(options.method)) or cases.target.default_methods)
    )
    share = options.time_limit and options.time_limit / (len(names) * validator.fits_a_method)
    methods = [
        validator.method(**_parts(name), confidence=options.confidence, time_limit=share)
        for name in names
    ]
    baselines = cases.read_forecasts(asked, validator.folds)
    notes = [*cases.notes, *(note for each in baselines for note in each.notes)]
    notes += note_training(cases)
    notes.append(f"Every method gets the same {validator.description}.")
    run.say(*notes)

    is_large = len(cases.rows) > LARGE_TABLE_ROWS
    outcomes = run.map(perform, validator.shared, validator.jobs(methods), one_at_a_time=is_large)
    everything, forward = validator.pooled(outcomes)
    leading, (board, ranked) = everything, _ranked(whole, names, everything)
    best = names.index(ranked[0].name)
    ahead = validator.forward_score(everything, forward, best) if forward else None
    if forward and ahead and ahead.leads:
        leading, (board, ranked) = forward, _ranked(whole, names, forward)
        ahead = validator.forward_score(everything, forward, names.index(ranked[0].name))
        ahead, baselines = replace(ahead, leads=True), cases.read_forecasts(asked, forward.folds)

    baselines = [each.take(leading.rows) for each in baselines]
    found = Assessment(board, ranked[0], baselines, ranked[1:])
    section = summary(found, f"The best method, {ranked[0].name},", "that it was not trained on")
    section += _section(found, ranked, ahead)
    section += validator.cautions(dict(zip(names, leading.unmet, strict=True)))
    report = section.titled(f"Methods compared on {cases.data.name}")
    return Comparison(**_frames(found, ranked), notes=notes, report=report)


def _parts(method: str) -> dict[str, str]:
    model, _, optimizer = method.partition("/")
    return {"model": model, "optimizer": optimizer or "auto"}


def _ranked(
    whole: Scoreboard, names: Sequence[str], tried: OutOfFold
) -> tuple[Scoreboard, list[Forecast]]:
    """Methods whose requirements held come first."""
    board = whole.take(tried.rows)
    forecasts = [
        board.cases.target.as_forecast(name, outputs).take(tried.rows)
        for name, outputs in zip(names, tried.outputs, strict=True)
    ]

    def cost(forecast: Forecast) -> tuple[bool, float]:
        merit = float(board.fitness.merit(board.resampled(forecast)[board.fitness.spec].value))
        has_failed = not all(each["held"] for each in board.requirements(forecast))
        return has_failed, math.inf if math.isnan(merit) else -merit

    return board, sorted(forecasts, key=cost)


def _frames(found: Assessment, ranked: Sequence[Forecast]) -> dict[str, pd.DataFrame]:
    board = found.board
    scores = {each.name: board.scores(each) for each in ranked}
    by = {name: {key: each.scores[name] for key, each in found.strata.items()} for name in scores}
    differences = {
        each.name: {rival.name: board.differences(each, rival) for rival in found.baselines}
        for each in ranked
    }
    return frames(found) | {
        "scores": estimates_frame(scores, "method", "score"),
        "by": estimates_frame(by, "method", "stratum", "score"),
        "differences": estimates_frame(differences, "method", "baseline", "score"),
        "ranking": estimates_frame({name: scores[name][found.spec] for name in scores}, "method"),
    }


def _method_row(found: Assessment, rank: int, forecast: Forecast) -> dict[str, Any]:
    board = found.board
    row = {"rank": rank, "method": forecast.name, "score": board.estimate(forecast)}
    row["from_best"] = board.difference(forecast, found.forecast)
    for each in board.requirements(forecast):
        row[each["text"]] = "held" if each["held"] else "did not hold"
    gaps = {each.name: board.difference(forecast, each) for each in found.baselines}
    if gaps:
        row |= {"from_baseline": next(iter(gaps.values())), "from_baselines": gaps}
    return row


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    shown = {key: cell for key, cell in row.items() if not key.startswith("from_")}
    shown["from best"] = row["from_best"]
    return shown | {f"minus {name}": gap for name, gap in row.get("from_baselines", {}).items()}


def _section(found: Assessment, ranked: Sequence[Forecast], ahead: ForwardScore | None) -> Section:
    spec, label = found.spec, found.board.label(found.spec)
    rows = [_method_row(found, rank, forecast) for rank, forecast in enumerate(ranked, 1)]
    baselines = {name: scores[spec] for name, scores in found.baseline_scores.items()}
    results = found.results | {"methods": rows, "baselines": baselines}
    if baselines:
        results["baseline"] = next(iter(baselines.values()))

    best = rows[0]
    score = f"{found.board.fitness.spelled_out} {cell_text(best['score'])}"
    said = f"{best['method']} leads, with held-out {score}."
    opening = Section(conclusions=[said]) + (ahead.section() if ahead else Section())
    level = [row["method"] for row in rows[1:] if not row["from_best"].sign]
    ties = [f"The data cannot tell it from {', '.join(level)}."] if level else []

    rivals = {f"baseline {name}": score for name, score in baselines.items()}
    shown = [*map(_shown, rows), *({"method": key, "score": s} for key, s in rivals.items())]
    shown += [{"method": e.forecast.phrase, "score": e.scores[spec]} for e in found.references]
    note = (
        "Intervals are 95%, and differences are paired. The first method was picked on these "
        "rows, which flatters its score a little."
    )
    if found.requirements:
        note += " Methods whose requirements held come first."
    title = f"Held-out {label}{', forward only' if ahead and ahead.leads else ''}"
    estimates = {row["method"]: row["score"] for row in rows} | rivals
    parts = [
        Sheet("ranking", title, shown, note),
        interval_chart("The methods side by side", title, estimates),
        *found.by_stratum(),
        *found.diagrams(),
    ]
    return opening + Section(parts, [*ties, *found.conclusions()], results)
