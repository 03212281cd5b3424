"""The reports of `fit`, `compare` and `verify`."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.models.model import Threshold
from toolkit.core.text import counted, listed
from toolkit.forecasting.baseline_model import repeats_baseline
from toolkit.forecasting.encoders import note_trends
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.inspection.report import importance_parts, menu_parts
from toolkit.forecasting.monitoring import NOTICEABLE, Health, Shift
from toolkit.reports.estimate_charts import (
    SIZE_COLUMNS,
    history_chart,
    interval_chart,
    size_chart,
    trade_off_chart,
)
from toolkit.reports.report import Chart, Report, Section, Sheet, cell_text, in_detail
from toolkit.verification import report as verification
from toolkit.verification.assessment import Assessment, ScoredForecast

if TYPE_CHECKING:
    from toolkit.forecasting.compare import CompareResult
    from toolkit.forecasting.cross_validation import FoldChecks
    from toolkit.forecasting.fit import FitResult
    from toolkit.forecasting.fronts import HeldOutFront
    from toolkit.forecasting.verify import Verification

Row = dict[str, Any]
_UNSEEN = "that it was not trained on"
_MOST_COLUMNS_SHOWN, _MOST_INPUTS_SHOWN = 20, 10
_FEWEST_STEPS = 2  # of a search. A model that is solved for has one.


def render_fit(result: "FitResult") -> Report:
    (assessment,), final, checks = result.assessments, result.forecaster, result.checks
    title = "Other scores, forward only" if checks.is_forward else "Other scores on held-out rows"
    section = (
        verification.about_cases(assessment, "The model", _UNSEEN)
        + verification.about_held_out_scores(assessment)
        + _forward_section(checks)
        + _returning_section(checks)
        + verification.verdicts(assessment)
        + _advice(final)
        + _cautions(replace(checks, unmet={"the model": checks.unmet[assessment.first.name]}))
    )
    if formula := final.formula:
        section += Section([], [f"The formula is: {formula}"], {"formula": formula})
    if result.front:
        section += _front_section(final, result.front, assessment)
    section += Section(
        verification.parts(assessment, title, "held out"),
        results=verification.results(assessment) | verification.baseline_results(assessment),
    )
    section += Section(
        in_detail(
            importance_parts(result.losses, final.objective().fitness.label, "held-out rows")
        ),
        results={"importance": result.losses},
        listings={"held_out": result.held_out},
    )
    if final.curve:
        points = final.operating_points
        section += Section(in_detail(menu_parts(points)), listings={"operating_points": points})
    section += _search_section(final) + _model_section(final, assessment)
    return section.titled(f"A model for {result.table_name}")


def _advice(final: Forecaster) -> Section:
    if not final.schema.baseline:
        return Section()
    keep = repeats_baseline(final.state)  # a second test could contradict the saved model
    advice = f"Keep the baseline {final.schema.baseline.name!r}: the model is not clearly better."
    return Section(conclusions=[advice] if keep else [], results={"keep_baseline": keep})


def _search_section(final: Forecaster) -> Section:
    result = final.result
    if len(result.history) < _FEWEST_STEPS:
        return Section()
    optimizer = final.method.resolve(final.target)[2].name
    remark = f"The search, by {optimizer}, made {counted(result.evaluations, 'evaluation')}."
    return Section([history_chart(result.history, result.evaluations, optimizer)], remarks=[remark])


def _model_section(final: Forecaster, assessment: Assessment) -> Section:
    result = final.result
    used_for = "tuning" if final.adapted_model.cross_fits else "fitting"
    chosen = [result.chosen] if result.chosen else []
    is_the_baseline = final.schema.baseline and repeats_baseline(final.state)
    conclusions, remarks = (chosen, []) if is_the_baseline else ([], chosen)
    remarks.append(
        f"On the data used for {used_for}, {assessment.fitness.label} is "
        f"{cell_text(result.value)}. This in-sample score is optimistic."
    )
    results = {
        "fit": result.value,
        "weights": result.weights,
        "chosen": result.chosen,
        "stop_reason": result.stop_reason,
    }
    weights = [{"member": name, "weight": weight} for name, weight in result.weights.items()]
    sheets = [Sheet("weights", "Weights", weights, shown=len(weights) > 1)] if weights else []
    columns = final.schema.to_frame().reset_index().to_dict("records")
    is_short = len(columns) <= _MOST_COLUMNS_SHOWN
    sheets.append(Sheet("schema", "How each column is read", columns, shown=is_short))
    section = Section(in_detail(sheets), conclusions, results, remarks=remarks)
    section += _decision_section(final)
    if final.chance is not None:
        section += Section(conclusions=[final.describe_chance()], results={"chance": final.chance})
    closing = note_trends(final.encoding)
    if result.stop_reason == "time":
        closing.append(
            "The time limit cut the fit short: this is the best model found by then. The folds' "
            "models had the same time, so their scores only approximate this one's."
        )
    return section + Section(conclusions=closing)


def _decision_section(final: Forecaster) -> Section:
    """The threshold of a baseline that is kept is a value of its column."""
    section, baseline = final.target.about_decision(final.decision), final.schema.baseline
    is_kept = baseline and not baseline.is_list and repeats_baseline(final.state)
    if not (baseline and is_kept and isinstance(final.decision, Threshold)):
        return section
    if baseline.rule or baseline.form == "classes":  # which say themselves where they warn
        return replace(section, conclusions=[])
    side = "above" if baseline.direction > 0 else "below"
    cut = baseline.direction * baseline.whole * final.decision.value
    return replace(
        section, conclusions=[f"It warns where {baseline.name!r} is {cut:.4g} or {side}."]
    )


def _front_section(final: Forecaster, front: "HeldOutFront", assessment: Assessment) -> Section:
    if front.estimates:
        rows, parts = _trade_offs(final, front, assessment)
    else:
        rows, parts = _self_judged_front(final.front, front.saved, assessment.fitness.label)
    which = "the trade-off that was asked for" if front.was_asked_for else "the best compromise"
    if size := final.points[front.saved].about.get("size"):
        which = f"the formula of size {size}"
    sentence = (
        f"Saved {which}, of {len(final.points)} candidates (point {front.saved}). --point chooses "
        "another."
    )
    return Section(parts, [sentence], {"point": front.saved, "front": rows})


def _trade_offs(
    final: Forecaster, front: "HeldOutFront", assessment: Assessment
) -> tuple[list[Row], list[Sheet | Chart]]:
    specs = list(front.scores)
    labels = {spec: assessment.label(spec) for spec in specs}

    def row(point: int, held_out: list[Any], name: Callable[[str], str] = str) -> Row:
        fitted = {name(spec): score for spec, score in final.points[point].about.items()}
        unseen = zip(map(name, specs), held_out, strict=True)
        return {"point": point, **fitted} | {f"held-out {key}": score for key, score in unseen}

    rows = [row(point, scores) for point, scores in enumerate(front.scores.to_numpy().tolist())]
    brief = [
        _mark_saved(row(*point, assessment.label), front.saved) for point in front.estimates.items()
    ]
    fitted, unseen = (frame[specs].rename(columns=labels) for frame in (final.front, front.scores))
    note = (
        f"{len(brief)} of {len(rows)} points. The first scores are in-sample. Held-out scores "
        "are those of the nearest point on each fold's own front, or of its default point."
    )
    return rows, [
        Sheet("front_in_brief", "The front", brief, note),
        Sheet("front", "The whole front", rows, shown=False),
        trade_off_chart(fitted, unseen, front.estimates, front.saved),
    ]


def _self_judged_front(
    front: pd.DataFrame, saved: int, score: str
) -> tuple[list[Row], list[Sheet | Chart]]:
    rows = [{"point": point, **about} for point, about in enumerate(front.to_dict("records"))]
    shown = [_mark_saved(row, saved) for row in rows]
    if not set(front) >= SIZE_COLUMNS:
        return rows, [Sheet("front", "The front", shown)]
    shown = [_with_interval(row, f"held-out {score}") for row in shown]
    note = "These scores come from the model's own folds, which also chose its default size."
    return rows, [Sheet("front", "The front", shown, note), size_chart(front, saved, score)]


def _with_interval(row: Row, heading: str) -> Row:
    estimate = Estimate(row.pop("held_out"), row.pop("low"), row.pop("high"))
    leading = {key: row.pop(key) for key in ("point", "saved", "size")}
    return {**leading, heading: estimate, **row}


def _mark_saved(row: Row, saved: int) -> Row:
    return {"point": row["point"], "saved": "yes" if row["point"] == saved else ""} | row


def _forward_section(checks: "FoldChecks") -> Section:
    score = checks.forward
    if score is None:
        return Section()
    if score.leads:
        sentence = (
            f"That is forward only: the last {score.rows:,} rows, each predicted from earlier "
            "ones. With later rows to learn from too, they give a clearly different "
            f"{cell_text(score.same_rows)}, and all rows give {cell_text(score.all_folds)}."
        )
        return Section(conclusions=[sentence], results={"forward": score})
    remark = (
        f"Training only on earlier rows makes no clear difference: the last {score.rows:,} "
        f"rows then score {cell_text(score.forward)}, against {cell_text(score.same_rows)}."
    )
    return Section(results={"forward": score}, remarks=[remark])


def _returning_section(checks: "FoldChecks") -> Section:
    score = checks.returning
    if score is None:
        return Section()
    name = repr(score.column)
    shown, other = ("known", "New") if score.known_leads else ("new", "Known")
    sentence = (
        f"That is for {shown} values of {name}. {other} ones score "
        f"{cell_text(score.new if score.known_leads else score.known)}. Give --station {name} if "
        f"they return in new rows, or --groups {name} if they do not."
    )
    if score.column is None:
        sentence = (
            f"That is for new regions of the map. Points among known ones score "
            f"{cell_text(score.known)}. Give --shuffle if new rows will be such points."
        )
    return Section(conclusions=[sentence], results={"returning": score})


def _cautions(checks: "FoldChecks") -> Section:
    sentences = [
        f"In {counted(count, 'fold')}, no rule of {method} met the requirement, and the closest "
        "was scored."
        for method, count in checks.unmet.items()
        if count
    ]
    sentences += [
        f"{counted(count, 'fold')} of {checks.fold_count} had no {name} to learn from."
        for name, count in checks.absent.items()
        if count
    ]
    if checks.leaks:
        sentences.append(
            f"A likely leak: {listed(checks.leaks)} alone nearly decides the target. Unless it is "
            "known when the forecast is made, leave it out with --drop."
        )
    return Section(conclusions=sentences, results={"leaks": checks.leaks})


def render_comparison(result: "CompareResult") -> Report:
    (assessment,), checks = result.assessments, result.checks
    best, fitness = assessment.first, assessment.fitness
    section = (
        verification.about_cases(assessment, "Each method", _UNSEEN)
        + Section(conclusions=[f"{best.name} leads on held-out {fitness.spelled_out}."])
        + _ranking_section(assessment, checks.is_forward)
        + _forward_section(checks)
        + _returning_section(checks)
        + verification.verdicts(assessment, with_figures=False)
        + Section(verification.details(assessment))
        + _cautions(checks)
    )
    return section.titled(f"Methods compared on {result.table_name}")


def _ranking_section(assessment: Assessment, is_forward: bool) -> Section:
    methods, spec = assessment.contenders, assessment.spec
    rows = [_method_row(method, rank, spec) for rank, method in enumerate(methods, 1)]
    baselines = {baseline.name: baseline.scores[spec] for baseline in assessment.baselines}
    results = verification.results(assessment) | {"methods": rows, "baselines": baselines}
    if baselines:
        results["baseline"] = next(iter(baselines.values()))

    rivals = {f"baseline {name}": score for name, score in baselines.items()}
    shown = [_shown_method_row(row) for row in rows]
    shown += [{"method": name, "score": score} for name, score in rivals.items()]
    shown += [
        {"method": reference.forecast.name, "score": reference.scores[spec]}
        for reference in assessment.references
    ]
    note = "Differences are paired. The first was picked on these rows, which flatters it a little."
    if assessment.first.requirements:
        note += " Methods whose requirements held come first."
    title = f"Held-out {assessment.fitness.label}"
    if is_forward:
        title += ", forward only"
    estimates = {method.name: method.scores[spec] for method in methods} | rivals
    chart = interval_chart(title, title, estimates)
    tied = [method.name for method in methods[1:] if not method.from_first.sign]
    sentences = [f"The data cannot tell it from {', '.join(tied)}."] if tied else []
    return Section([Sheet("ranking", title, shown, note), chart], sentences, results)


def _method_row(method: ScoredForecast, rank: int, spec: str) -> Row:
    row: Row = {"rank": rank, "method": method.name, "score": method.scores[spec]}
    row["from_best"] = method.from_first
    for check in method.requirements:
        row[check["text"]] = "held" if check["held"] else "did not hold"
    gaps = {baseline: scores[spec] for baseline, scores in method.differences.items()}
    if gaps:
        row |= {"from_baseline": next(iter(gaps.values())), "from_baselines": gaps}
    return row


def _shown_method_row(row: Row) -> Row:
    shown = {key: cell for key, cell in row.items() if not key.startswith("from_")}
    shown["from best"] = row["from_best"]
    return shown | {f"minus {name}": gap for name, gap in row.get("from_baselines", {}).items()}


def render_verification(result: "Verification") -> Report:
    (assessment,) = result.assessments
    forecast, score = assessment.first.forecast, assessment.first.scores[assessment.spec]
    opening = f"{forecast.name!r} has {assessment.fitness.spelled_out} {cell_text(score)}"
    if forecast.is_fitted:
        opening += " in-sample: its threshold was fitted to these rows"
    results = verification.results(assessment) | forecast.results
    subject = "The model" if result.column is None else repr(result.column)
    section = verification.about_cases(assessment, subject) + Section(conclusions=[f"{opening}."])
    if result.health:
        section += _health_section(result.health, assessment)
    promised = result.health.promises if result.health else ()
    section += verification.verdicts(assessment) + Section(
        verification.parts(assessment, "Other scores", "forecast", promised),
        results=results | verification.baseline_results(assessment),
    )
    return section.titled(f"Verification of {forecast.name}")


def _health_section(health: Health, assessment: Assessment) -> Section:
    sentences = _about_promises(health, assessment)
    if health.drifted:
        sentences.append(f"Inputs that have drifted: {listed(health.drifted)}.")
    elif not health.inputs:
        sentences.append("The model holds nothing to check its inputs against.")
    if health.has_only_ceilings:
        sentences.append(
            "The model kept only means, deviations and levels, so only a large drift shows, and "
            "each share in training is the most that it could have been."
        )
    if health.is_training_data:
        sentences.append("These are the rows that the model was fitted to, which flatter it.")
    if health.differing_rows:
        rows = counted(health.differing_rows, "row")
        sentences.append(f"The model itself forecasts otherwise in {rows}.")
    results = {
        "holds": not health.broken,
        "broken": health.broken,
        "promises": health.promises,
        "drifted": health.drifted,
        "inputs": health.inputs,
    }
    sheets = [*_promise_sheets(health, assessment), *in_detail(_drift_sheets(health.inputs))]
    return Section(sheets, sentences, {"model": results})


def _about_promises(health: Health, assessment: Assessment) -> list[str]:
    label, promise = assessment.fitness.label, health.promises.get(assessment.spec)
    if not promise:
        sentences = [f"The model holds no held-out {label} to check. `toolkit fit` records one."]
    elif math.isnan(promise.recent.low):
        sentences = [f"These rows are too few to check its held-out {cell_text(promise.promised)}."]
    else:
        verdict = "clearly worse" if promise.is_worse else "not clearly worse"
        sentences = [f"Its {label} is {verdict} than the expected {cell_text(promise.promised)}."]
    for requirement in assessment.first.requirements:
        text = requirement["text"]
        if text in health.broken:
            sentences.append(f"The requirement {text} is clearly broken.")
        elif not requirement["held"]:
            sentences.append(f"The requirement {text} may have been missed only by chance.")
    return sentences


def _promise_sheets(health: Health, assessment: Assessment) -> list[Sheet]:
    rows = [
        {
            "score": assessment.label(name),
            "expected": promise.promised,
            "now": promise.recent,
            "clearly worse": "yes" if promise.is_worse else "",
        }
        for name, promise in health.promises.items()
    ]
    title = "Against its held-out scores when it was fitted"
    stated = [place for place, name in enumerate(health.promises) if name == assessment.spec]
    return [Sheet("promises", title, rows, stated=stated)] if rows else []


def _drift_sheets(inputs: dict[str, Shift]) -> list[Sheet]:
    rows = [
        {
            "input": name,
            "cells": shift.cells,
            "in training": shift.training,
            "now": shift.recent,
            "drifted": "yes" if shift.drifted else "",
        }
        for name, shift in inputs.items()
    ]
    note = (
        "For each input, the share of the rows that has changed most. It has drifted if that "
        f"change is clearly more than {NOTICEABLE:g}."
    )
    if len(rows) <= _MOST_INPUTS_SHOWN:
        return [Sheet("inputs", "Inputs", rows, note)] if rows else []
    return [
        Sheet("most_changed", "The inputs that changed most", rows[:_MOST_INPUTS_SHOWN], note),
        Sheet("inputs", "Inputs", rows, note, shown=False),
    ]
