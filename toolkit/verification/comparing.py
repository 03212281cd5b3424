"""`compare`: rank methods on the same folds."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from toolkit.cases.assembly import read_cases
from toolkit.registry.plugin import split_specs
from toolkit.reports.diagrams.estimates import interval_chart
from toolkit.reports.report import Report, Sheet, cell_text
from toolkit.runs.run import LARGE_TABLE_ROWS
from toolkit.verification.assessment import Assessment
from toolkit.verification.forecasts import Forecast, requests
from toolkit.verification.opening import Texts, open_kind, open_table, several
from toolkit.verification.results import Comparison, estimates_frame, frames
from toolkit.verification.scoring import Scoreboard
from toolkit.verification.strata import read_strata
from toolkit.verification.trial import Drift, Pass, Quietly, Runner, Trial, perform


def compare(
    table: Any,
    *,
    target: str,
    event: Any = None,
    classes: Any = None,
    method: Texts = None,
    baseline: Texts = None,
    baseline_threshold: str | float | None = None,
    probability: Texts = None,
    quantity: Texts = None,
    fitness: Any = None,
    require: Texts = None,
    confidence: float | None = 0.9,
    by: str | None = None,
    folds: int = 5,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    run: Runner | None = None,
    **options: Any,
) -> Comparison:
    """Rank methods, each MODEL or MODEL/OPTIMIZER, on the held-out rows of a data frame or a file.

    Each keyword is the option of `toolkit compare` with underscores. So are the other `options`,
    such as `drop`, `groups` and `missing`. A command passes its `run`, to store the work.
    """
    run = run or Quietly(jobs)
    options |= {"target": target, "event": event, "classes": classes}
    cells, selection = open_table(table, options)
    declared = (several(probability), several(quantity))
    asked = requests(cells, selection, None, None, several(baseline), baseline_threshold, *declared)
    kind = open_kind(read_cases, cells, selection, asked, fitness, require)
    strata, trial = read_strata(kind, by), Trial(kind, folds, seed)
    names = list(dict.fromkeys(split_specs(several(method)) or kind.methods))
    share = time_limit and time_limit / (len(names) * trial.fits_a_method)
    estimators = [trial.estimator(confidence, **_parts(name), time_limit=share) for name in names]
    baselines = kind.read_held_out(asked, trial.folds)
    notes = [*kind.cases.notes, *(note for each in baselines for note in each.notes)]
    notes.append(f"Every method gets the same {trial.description}.")
    run.say(*notes)

    is_large = len(trial.data.y) > LARGE_TABLE_ROWS
    outcomes = run.map(perform, trial.shared, trial.units(estimators), one_at_a_time=is_large)
    leading, forward = trial.passes(outcomes)
    board, ranked = _ranked(trial, names, leading)
    drift = trial.drift(leading, forward, names.index(ranked[0].name)) if forward else None
    if forward and drift and drift.leads:
        board, ranked = _ranked(trial, names, forward)
        drift = replace(trial.drift(leading, forward, names.index(ranked[0].name)), leads=True)
        leading, baselines = forward, kind.read_held_out(asked, forward.folds)

    rows = leading.rows
    baselines = [each.take(rows) for each in (*baselines, *kind.persistence(baselines))]
    found = Assessment(board, ranked[0], baselines, strata and strata.take(rows), ranked[1:])
    cautions = trial.cautions(dict(zip(names, leading.unmet, strict=True)))
    report = _report(found, ranked, drift, cautions)
    report.results["leaks"] = trial.leaks
    return Comparison(**_frames(found, ranked), notes=notes, report=report)


def _parts(method: str) -> dict[str, str]:
    model, _, optimizer = method.partition("/")
    return {"model": model, "optimizer": optimizer or "auto"}


def _ranked(trial: Trial, names: Sequence[str], tried: Pass) -> tuple[Scoreboard, list[Forecast]]:
    """Methods whose requirements held come first."""
    rows = tried.rows
    board = Scoreboard(trial.kind, trial.resampled_data.take(rows), trial.seed)
    forecasts = [
        trial.kind.of_outputs(name, outputs).take(rows)
        for name, outputs in zip(names, tried.outputs, strict=True)
    ]

    def cost(forecast: Forecast) -> tuple[bool, float]:
        merit = board.fitness.merit(board.resampled(forecast)[board.fitness.spec].value)
        has_failed = not all(each["held"] for each in board.requirements(forecast))
        return has_failed, math.inf if math.isnan(merit) else -merit

    return board, sorted(forecasts, key=cost)


def _frames(found: Assessment, ranked: Sequence[Forecast]) -> dict[str, Any]:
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


def _report(
    found: Assessment, ranked: Sequence[Forecast], drift: Drift | None, cautions: list[str]
) -> Report:
    spec, label = found.spec, found.board.label(found.spec)
    rows = [_method_row(found, rank, forecast) for rank, forecast in enumerate(ranked, 1)]
    baselines = {name: scores[spec] for name, scores in found.baseline_scores.items()}
    results = found.results | {"methods": rows, "baselines": baselines}
    if baselines:
        results["baseline"] = next(iter(baselines.values()))

    best = rows[0]
    conclusions = [f"{best['method']} leads, with held-out {label} {cell_text(best['score'])}."]
    if drift:
        conclusions.append(drift.sentence)
        results["forward"] = drift
    if level := [row["method"] for row in rows[1:] if not row["from_best"].sign]:
        conclusions.append(f"The data cannot tell it from {', '.join(level)}.")
    conclusions += [*found.conclusions(), *cautions]

    rivals = {f"baseline {name}": score for name, score in baselines.items()}
    shown = [*map(_shown, rows), *({"method": key, "score": s} for key, s in rivals.items())]
    shown += [{"method": e.habit.phrase, "score": e.scores[spec]} for e in found.references]
    note = (
        "Intervals are 95%, and differences are paired. The first method was picked on these "
        "rows, which flatters its score a little."
    )
    if found.requirements:
        note += " Methods whose requirements held come first."
    title = f"Held-out {label}{', forward only' if drift and drift.leads else ''}"
    estimates = {row["method"]: row["score"] for row in rows} | rivals
    parts = [
        Sheet("ranking", title, shown, note),
        interval_chart("The methods side by side", title, estimates),
        *found.by_stratum(),
        *found.diagrams(),
    ]
    return Report(f"Methods compared on {found.board.data.name}", parts, conclusions, results)
