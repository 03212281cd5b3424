"""An assessment as sentences, tables and figures, and as the results that `--json` prints."""

import math

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import counted
from toolkit.data.outcomes import Label
from toolkit.reports.estimate_charts import MOST_NAMED, grouped_interval_chart
from toolkit.reports.maps import window_chart
from toolkit.reports.report import Chart, Section, Sheet, cell_text
from toolkit.verification.assessment import Assessment, Breakdown
from toolkit.verification.scoreboard import advantage

_VERDICTS = {1: "better than", 0: "not clearly different from", -1: "worse than"}
_PLAIN_VERDICTS = {
    1: "{subject} is clearly better.",
    0: "The difference could be chance.",
    -1: "{subject} is clearly worse.",
}
_TITLES = {
    "brier": "Brier score",
    "brier_skill": "Brier skill score",
    "roc_area": "area under the ROC curve",
    "reliability": "Brier score: miscalibration",
    "resolution": "Brier score: discrimination",
    "uncertainty": "Brier score of the base rate",
    "rps": "ranked probability score",
    "mean_error": "forecast minus observed",
}
_MOST_SCORES_BESIDE = 4  # so that a row of strata fits a terminal


# Sentences


def summary(assessment: Assessment, subject: str, cases_are: str = "") -> Section:
    """Say what was forecast, how well, against what, and what went wrong most.

    `cases_are` qualifies the cases that were scored, as in "that it was not trained on".
    """
    first, fitness, spec = assessment.first, assessment.fitness, assessment.spec
    ahead = f", {assessment.lead} ahead" if assessment.lead else ""
    tested = f"{counted(assessment.rows, 'case')} {cases_are}".strip()
    better = "higher" if fitness.greater_is_better else "lower"
    scale = f"{better} is better" if fitness.ideal is None else f"{fitness.ideal:g} is ideal"
    score, interval = first.scores[spec], ""
    if not math.isnan(score.low):
        interval = f", and plausibly from {cell_text(score.low)} to {cell_text(score.high)}"
    sentences = [
        f"{subject} forecasts {assessment.target.subject(assessment.observed_name)}{ahead}.",
        f"On {tested}, its {fitness.spelled_out} is {cell_text(score.value)}"
        f"{interval}, where {scale}.",
    ]
    if first.forecast.is_fitted:
        sentences.append("Its threshold was chosen on those same cases, so that is optimistic.")

    def against(rival: str, value: float, difference: Estimate) -> str:
        verdict = _PLAIN_VERDICTS[advantage(fitness, difference)].format(subject=subject)
        if math.isnan(difference.low):
            verdict = "There are too few independent cases to tell the two apart."
        elif fitness.ideal is not None:
            verdict = ""
        return f"{rival} scores {cell_text(value)}. {verdict}"

    for baseline in assessment.baselines:
        rival, value = f"The baseline {baseline.name!r}", baseline.scores[spec].value
        sentences.append(against(rival, value, first.differences[baseline.name][spec]))
    hardest = assessment.hardest_reference
    rival = f"With no skill, {hardest.forecast.phrase}"
    sentences.append(against(rival, hardest.scores[spec], hardest.difference))
    sentences.append(assessment.commonest_error)
    return Section(summary=[sentence.strip() for sentence in sentences if sentence])


def about_held_out_scores(assessment: Assessment) -> str:
    scores = [
        f"{score.spelled_out} is {cell_text(assessment.first.scores[score.spec])}"
        for score in (assessment.fitness, *assessment.traded)
    ]
    return f"Held-out {' and '.join(scores)}."


def conclusions(assessment: Assessment) -> list[str]:
    """Give what follows the sentence with the forecast's own score."""
    return [*about_skill(assessment), *about_baselines(assessment)]


def about_skill(assessment: Assessment) -> list[str]:
    sentences = []
    if not assessment.traded:  # one of several scores can be won without skill, at the others' cost
        hardest = assessment.hardest_reference
        score = cell_text(hardest.scores[assessment.spec])
        rival = f"{hardest.forecast.phrase}, which scores {score} with no skill"
        sentences.append(_verdict(assessment, rival, hardest.difference))
    sentences += assessment.target_section.conclusions
    sentences += _grid_section(assessment).conclusions
    sentences += about_requirements(assessment)
    breakdown = assessment.breakdown
    if breakdown and breakdown.ranking and breakdown.ranking.worst:
        sentences.append(f"By {breakdown.name}, {breakdown.ranking.conclusion()}")
    if caution := assessment.sample.bootstrap.caution:
        sentences.append(caution)
    return sentences


def about_baselines(assessment: Assessment) -> list[str]:
    sentences, spec = [], assessment.spec
    for baseline in assessment.baselines:
        score = cell_text(baseline.scores[spec])
        basis = " in-sample" if baseline.forecast.is_fitted else ""
        rival = f"the baseline {baseline.name!r}, which scores {score}{basis}"
        sentence = _verdict(assessment, rival, assessment.first.differences[baseline.name][spec])
        pair = assessment.first.forecast, baseline.forecast
        if assessment.target.comparable(*pair) != pair:
            sentence += " That compares them at the few quantiles that both give."
        if baseline.missed:
            sentence += f" That baseline does not meet {' and '.join(baseline.missed)}."
        sentences.append(sentence)
    return sentences


def about_requirements(assessment: Assessment) -> list[str]:
    first, sentences = assessment.first, []
    for constraint in assessment.sample.objective.constraints:
        outcome = "did not hold" if constraint.text in first.missed else "held"
        spec = constraint.score.spec
        sentences.append(
            f"The requirement {constraint.text} {outcome} on these rows: {spec} is "
            f"{cell_text(first.scores[spec])}."
        )
    return sentences


def _verdict(assessment: Assessment, rival: str, difference: Estimate) -> str:
    if math.isnan(difference.low):
        return f"There is no verdict against {rival}: the difference is {cell_text(difference)}."
    verdict = _VERDICTS[advantage(assessment.fitness, difference)]
    if difference.sign and assessment.fitness.ideal is not None:
        verdict = "different from"  # which side of the ideal each lies on decides the rest
    subject = "In-sample, it" if assessment.first.forecast.is_fitted else "It"
    return f"{subject} is {verdict} {rival}: the paired difference is {cell_text(difference)}."


# Tables and figures


def parts(assessment: Assessment, title: str, heading: str) -> list[Sheet | Chart]:
    """Give every table and figure. The forecast's own scores stand under `heading`."""
    return [
        *assessment.target_section.parts,
        _scores_sheet(assessment, title, heading),
        *_baseline_sheets(assessment),
        *details(assessment),
    ]


def details(assessment: Assessment) -> list[Sheet | Chart]:
    """Give the scores by stratum, the maps and the diagrams."""
    strata = _strata_parts(assessment, assessment.breakdown) if assessment.breakdown else []
    return [*strata, *_grid_section(assessment).parts, *assessment.diagrams()]


def _scores_sheet(assessment: Assessment, title: str, heading: str) -> Sheet:
    scores, headline, known = assessment.first.scores, assessment.headline, assessment.registered
    apart = {*assessment.target.shown_apart(), *(name for name in known if known[name].needs_input)}
    others = [name for name in scores if name not in headline and name not in apart]
    rows = []
    for name in [*headline, *others]:
        row: dict[str, object] = {"score": assessment.label(name), heading: scores[name]}
        for reference in assessment.references:
            row[reference.forecast.name] = reference.scores.get(name)
        row["name"] = known[name].title if name in known else _TITLES.get(name, "")
        rows.append(row)
    definitions = [
        f"{reference.forecast.name.capitalize()} is {reference.forecast.phrase}."
        for reference in assessment.references
    ]
    note = " ".join(["Intervals are 95%.", *definitions])
    return Sheet("scores", title, rows, note, leading=len(headline))


def _baseline_sheets(assessment: Assessment) -> list[Sheet]:
    first = assessment.first
    rows = [
        {
            "baseline": baseline.name,
            "score": assessment.label(score),
            "value": baseline.scores[score],
            "difference": first.differences[baseline.name][score],
        }
        for baseline in assessment.baselines
        for score in assessment.headline
        if score in baseline.scores
    ]
    note = f"A difference is {first.name} minus the baseline, on the same draws."
    return [Sheet("baselines", "Baselines", rows, note)] if rows else []


def _strata_parts(assessment: Assessment, breakdown: Breakdown) -> list[Sheet | Chart]:
    spec, label, ranking = assessment.spec, assessment.fitness.label, breakdown.ranking
    room = 0 if assessment.baselines else _MOST_SCORES_BESIDE
    brief, full = [], []
    series: dict[str, dict[str, Estimate]] = {}
    for name, stratum in breakdown.strata.items():
        start: dict[str, object] = {"stratum": str(name), "rows": stratum.rows}
        scores = stratum.scores[assessment.first.name]
        row = start | {label: scores[spec], "climatology": stratum.climatology}
        if ranking:
            row["skill"] = ranking.skills[name]
        beside = [score for score in assessment.headline if score != spec and score in scores]
        row |= {assessment.label(score): scores[score].value for score in beside[:room]}
        row |= {f"minus {rival}": gaps[spec] for rival, gaps in stratum.differences.items()}
        brief.append(row)
        for forecast, scores in stratum.scores.items():
            full.append(start | {"forecast": forecast, **scores})
            series.setdefault(forecast, {})[_tick(breakdown, name)] = scores[spec]
    title = f"Scores of {assessment.first.name} by {breakdown.name}"
    note = f"Skill is measured against {ranking.reference}." if ranking else ""
    return [
        Sheet("by", title, brief, note, shown=len(brief) <= MOST_NAMED),
        grouped_interval_chart("by", f"{label} by {breakdown.name}", label, series),
        *(ranking.charts(breakdown.places) if ranking else ()),
        Sheet("by_all_scores", title, full, shown=False),
    ]


def _tick(breakdown: Breakdown, stratum: Label) -> str:
    name = stratum if isinstance(stratum, str) else f"{breakdown.name} {stratum}"
    return f"{name} ({counted(breakdown.strata[stratum].rows, 'row')})"


def _grid_section(assessment: Assessment) -> Section:
    spatial = assessment.spatial
    if spatial is None:
        return Section()
    if not spatial.curves:
        return Section(spatial.maps)
    useful, curve = spatial.useful, spatial.curves[assessment.first.name]
    reached = next((window for window, score in curve.items() if score.value >= useful), None)
    shown = reached or max(curve)
    level = f"the level of useful skill, {useful:.3f},"
    outcome = f"first reaches {level}" if reached else f"does not reach {level} even"
    conclusion = (
        f"Its FSS {outcome} in a window of {shown} cells, where it is {cell_text(curve[shown])}."
    )
    charts = [window_chart(spatial.curves, useful), *spatial.maps]
    return Section(charts, [conclusion], {"useful_skill": {"level": useful, "window": reached}})


# JSON


def results(assessment: Assessment) -> dict[str, object]:
    first = assessment.first
    document: dict[str, object] = {
        "data": assessment.facts,
        "fitness": assessment.spec,
        "scores": first.scores,
        **assessment.target_section.results,
        **_grid_section(assessment).results,
        "requirements": first.requirements,
        "no_skill": {
            reference.forecast.name: {
                "forecast": reference.forecast.phrase,
                "scores": reference.scores,
                "difference": reference.difference,
            }
            for reference in assessment.references
        },
    }
    if breakdown := assessment.breakdown:
        others = [scored.name for scored in (*assessment.contenders[1:], *assessment.baselines)]
        strata = [
            {
                "stratum": name,
                "rows": stratum.rows,
                "scores": stratum.scores[first.name],
                "differences": stratum.differences,
                "others": {other: stratum.scores[other] for other in others},
            }
            for name, stratum in breakdown.strata.items()
        ]
        worst = {"worst": breakdown.ranking.worst} if breakdown.ranking else {}
        document["by"] = {"name": breakdown.name, "strata": strata, **worst}
    return document


def baseline_results(assessment: Assessment) -> dict[str, object]:
    by_name = {
        baseline.name: {
            "scores": baseline.scores,
            "difference": assessment.first.differences[baseline.name],
            **baseline.forecast.results,
        }
        for baseline in assessment.baselines
    }
    if not by_name:
        return {"baselines": {}}
    return {"baselines": by_name, "baseline": by_name[assessment.baselines[0].name]}
