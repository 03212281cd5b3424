"""An assessment as sentences, tables and figures, and as the results that `--json` prints."""

import math
from collections.abc import Collection

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import counted
from toolkit.data.outcomes import Label
from toolkit.reports.estimate_charts import MOST_NAMED, grouped_interval_chart
from toolkit.reports.maps import window_chart
from toolkit.reports.report import Chart, Section, Sheet, cell_text, in_detail
from toolkit.verification.assessment import Assessment, Breakdown
from toolkit.verification.scoreboard import advantage

_VERDICTS = {1: "better than", 0: "not clearly different from", -1: "worse than"}
_TITLES = {
    "brier": "Brier score",
    "brier_skill": "Brier skill score",
    "roc_area": "area under the ROC curve",
    "reliability": "Brier score: miscalibration",
    "resolution": "Brier score: discrimination",
    "uncertainty": "Brier score of the base rate",
    "rps": "ranked probability score",
    "rps_skill": "ranked probability skill score",
    "mean_error": "forecast minus observed",
    "crps_skill": "CRPS skill score",
    "coverage_80": "share within the 80% interval, ends included",
    "width_80": "mean width of the 80% interval",
    "coverage_90": "share within the 90% interval, ends included",
    "width_90": "mean width of the 90% interval",
}
_MOST_SCORES_BESIDE = 4  # so that a row of strata fits a terminal


# Sentences


def about_cases(assessment: Assessment, subject: str, cases_are: str = "") -> Section:
    """Say what was forecast, and how to read the score, for a reader who is new to both.

    `cases_are` qualifies the cases that were scored, as in "that it was not trained on".
    """
    fitness = assessment.fitness
    ahead = f", {assessment.lead} ahead" if assessment.lead else ""
    tested = f"{counted(assessment.rows, 'case')} {cases_are}".strip()
    better = "higher" if fitness.greater_is_better else "lower"
    scale = f"{better} is better" if fitness.ideal is None else f"{fitness.ideal:g} is ideal"
    remark = (
        f"{subject} forecasts {assessment.target.subject(assessment.observed_name)}{ahead}. It is "
        f"scored on {tested}. For {fitness.label}, {scale}. Ranges in brackets are 95% intervals."
    )
    return Section(remarks=[remark])


def about_held_out_scores(assessment: Assessment) -> Section:
    scores = [
        f"{score.spelled_out} is {cell_text(assessment.first.scores[score.spec])}"
        for score in (assessment.fitness, *assessment.traded)
    ]
    return Section(conclusions=[f"Held-out {' and '.join(scores)}."])


def verdicts(assessment: Assessment, with_figures: bool = True) -> Section:
    """Give what follows the forecast's own score: its rivals, and anything to check.

    A report whose table has the rivals' scores asks for no figures.
    """
    sentences = [*assessment.target_section.conclusions, *_grid_section(assessment).conclusions]
    breakdown = assessment.breakdown
    if breakdown and breakdown.ranking and breakdown.ranking.worst:
        sentences.append(f"By {breakdown.name}, {breakdown.ranking.conclusion()}")
    if caution := assessment.sample.bootstrap.caution:
        sentences.append(caution)
    return (
        _about_baselines(assessment, with_figures)
        + _about_no_skill(assessment, with_figures)
        + about_requirements(assessment)
        + Section(conclusions=sentences, remarks=assessment.target_section.remarks)
    )


def _about_no_skill(assessment: Assessment, with_figures: bool) -> Section:
    if assessment.traded:  # one of several scores can be won without skill, at the others' cost
        return Section()
    hardest = assessment.hardest_reference
    score = f"scores {cell_text(hardest.scores[assessment.spec])} with" if with_figures else "has"
    rival = f"{hardest.forecast.phrase}, which {score} no skill"
    sentence = _verdict(assessment, rival, hardest.difference, with_figures)
    is_better = advantage(assessment.fitness, hardest.difference) > 0
    if is_better and (pooled := assessment.pooled_over):
        sentence += (
            f" Climatology pools any {' and '.join(pooled)}, so knowing them counts as skill: "
            f"give {', '.join(pooled.values())} or --climatology."
        )
    if assessment.baselines and is_better:
        return Section(remarks=[sentence])  # the baselines are the test that matters
    return Section(conclusions=[sentence])


def _about_baselines(assessment: Assessment, with_figures: bool) -> Section:
    sentences, spec = [], assessment.spec
    for baseline in assessment.baselines:
        rival = f"the baseline {baseline.name!r}"
        if with_figures:
            rival += f", which scores {cell_text(baseline.scores[spec])}"
        if baseline.forecast.is_fitted:
            rival += " in-sample"
        difference = assessment.first.differences[baseline.name][spec]
        sentence = _verdict(assessment, rival, difference, with_figures)
        pair = assessment.first.forecast, baseline.forecast
        if assessment.target.comparable(*pair) != pair:
            sentence += " That compares them at the few quantiles that both give."
        if baseline.missed:
            sentence += f" That baseline does not meet {' and '.join(baseline.missed)}."
        sentences.append(sentence)
    return Section(conclusions=sentences)


def about_requirements(assessment: Assessment) -> Section:
    first, sentences = assessment.first, []
    for constraint in assessment.sample.objective.constraints:
        outcome = "did not hold" if constraint.text in first.missed else "held"
        score = constraint.score
        sentences.append(
            f"The requirement {constraint.text} {outcome} on these rows: {score.label} is "
            f"{cell_text(first.scores[score.spec])}."
        )
    return Section(conclusions=sentences)


def _verdict(assessment: Assessment, rival: str, difference: Estimate, with_figures: bool) -> str:
    ending = f": the paired difference is {cell_text(difference)}." if with_figures else "."
    if math.isnan(difference.low):
        return f"There is no verdict against {rival}{ending}"
    verdict = _VERDICTS[advantage(assessment.fitness, difference)]
    if difference.sign and assessment.fitness.ideal is not None:
        verdict = "different from"  # which side of the ideal each lies on decides the rest
    subject = "In-sample, it" if assessment.first.forecast.is_fitted else "It"
    return f"{subject} is {verdict} {rival}{ending}"


# Tables and figures


def parts(
    assessment: Assessment, title: str, heading: str, elsewhere: Collection[str] = ()
) -> list[Sheet | Chart]:
    """Give every table and figure. The forecast's own scores stand under `heading`.

    The sentences have the scores that were asked for, and the caller shows those `elsewhere`.
    """
    return [
        _scores_sheet(assessment, title, heading, elsewhere),
        *assessment.target_section.parts,
        *_baseline_sheets(assessment),
        *details(assessment),
    ]


def details(assessment: Assessment) -> list[Sheet | Chart]:
    """Give the scores by stratum, the maps and the diagrams."""
    strata = _strata_parts(assessment, assessment.breakdown) if assessment.breakdown else []
    return [*strata, *_grid_section(assessment).parts, *in_detail(assessment.diagrams())]


def _title(assessment: Assessment, score: str) -> str:
    known = assessment.registered
    return known[score].title if score in known else _TITLES.get(score, "")


def _distinct(assessment: Assessment, scores: list[str]) -> list[str]:
    """Leave out a score that is an earlier one under another name."""
    by_meaning: dict[tuple[str, str], str] = {}
    for score in scores:
        options = assessment.label(score).partition(":")[2]
        by_meaning.setdefault((_title(assessment, score) or score, options), score)
    return list(by_meaning.values())


def _scores_sheet(
    assessment: Assessment, title: str, heading: str, elsewhere: Collection[str]
) -> Sheet:
    scores, headline, known = assessment.first.scores, assessment.headline, assessment.registered
    apart = {*assessment.target.shown_apart(), *(name for name in known if known[name].needs_input)}
    names = _distinct(assessment, [*headline, *(name for name in scores if name not in apart)])
    rows = []
    for name in names:
        row: dict[str, object] = {"score": assessment.label(name), heading: scores[name]}
        for reference in assessment.references:
            row[reference.forecast.name] = reference.scores.get(name)
        rows.append(row | {"name": _title(assessment, name)})
    note = " ".join(
        f"{reference.forecast.name.capitalize()} is {reference.forecast.phrase}."
        for reference in assessment.references
    )
    required = [constraint.score for constraint in assessment.sample.objective.constraints]
    asked_for = [score.spec for score in (assessment.fitness, *assessment.traded, *required)]
    stated = [place for place, name in enumerate(names) if name in {*asked_for, *elsewhere}]
    leading = sum(name in headline for name in names)
    return Sheet("scores", title, rows, note, leading=leading, stated=stated)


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
        for score in _distinct(assessment, assessment.headline)
        if score in baseline.scores
    ]
    stated = [place for place, row in enumerate(rows) if row["score"] == assessment.fitness.label]
    title = "The baselines' other scores"
    note = "A difference is the forecast's score minus the baseline's, on the same draws."
    return [Sheet("baselines", title, rows, note, leading=0, stated=stated)] if rows else []


def _strata_parts(assessment: Assessment, breakdown: Breakdown) -> list[Sheet | Chart]:
    spec, label, ranking = assessment.spec, assessment.fitness.label, breakdown.ranking
    room = 0 if assessment.baselines else _MOST_SCORES_BESIDE
    brief, full = [], []
    beside = [score for score in _distinct(assessment, assessment.headline) if score != spec]
    series: dict[str, dict[str, Estimate]] = {}
    for name, stratum in breakdown.strata.items():
        start: dict[str, object] = {"stratum": str(name), "rows": stratum.rows}
        scores = stratum.scores[assessment.first.name]
        row = start | {label: scores[spec], "climatology": stratum.climatology}
        if ranking:
            row["skill"] = ranking.skills[name]
        shown = [score for score in beside if score in scores][:room]
        row |= {assessment.label(score): scores[score].value for score in shown}
        row |= {f"minus {rival}": gaps[spec] for rival, gaps in stratum.differences.items()}
        brief.append(row)
        for forecast, scores in stratum.scores.items():
            full.append(start | {"forecast": forecast, **scores})
            series.setdefault(forecast, {})[_tick(breakdown, name)] = scores[spec]
    title = f"Scores by {breakdown.name}"
    note = f"Skill is measured against {ranking.reference}." if ranking else ""
    return [
        Sheet("by", title, brief, note, shown=len(brief) <= MOST_NAMED),
        grouped_interval_chart("by", title, label, series),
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
    level = f"the level of useful skill, {useful:.3f},"
    outcome = f"first reaches {level}" if reached else f"does not reach {level} even"
    conclusion = f"Its FSS {outcome} in a window of {reached or max(curve)} cells."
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
