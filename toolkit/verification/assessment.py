"""A forecast held against its baselines and against no skill, as tables, figures and sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import counted
from toolkit.data.forecasts import Forecast
from toolkit.data.outcomes import Label
from toolkit.reports.estimate_charts import MOST_NAMED, grouped_interval_chart
from toolkit.reports.maps import window_chart
from toolkit.reports.report import Chart, Section, Sheet, cell_text
from toolkit.reports.results import Findings, estimates_frame
from toolkit.verification.ranking import MANY, Ranking, skill
from toolkit.verification.scoreboard import Reference, Scoreboard, Scores, advantage

_DEFAULT_SCORE = "fss"  # the one whose level of useful skill is known


def grid_section(board: Scoreboard, forecasts: Sequence[Forecast]) -> Section:
    """The first forecast is the one that is mapped."""
    if (maps := board.maps(forecasts[0])) is None:
        return Section()
    charts: list[Chart] = maps.charts(forecasts[0], board.cases.column.name)
    specs = {
        fitness.window or 1: fitness.spec
        for fitness in board.cases.windowed.scores
        if fitness.name == _DEFAULT_SCORE
    }
    if not specs:
        return Section(charts)
    curves = {
        forecast.name: {
            window: board.resampled(forecast)[spec].estimate() for window, spec in specs.items()
        }
        for forecast in forecasts
    }
    useful, curve = 0.5 + maps.mean_observed / 2, curves[forecasts[0].name]
    reached = next((window for window, score in curve.items() if score.value >= useful), None)
    shown = reached or max(curve)
    level = f"the level of useful skill, {useful:.3f},"
    outcome = f"first reaches {level}" if reached else f"does not reach {level} even"
    conclusion = (
        f"Its FSS {outcome} in a window of {shown} cells, where it is {cell_text(curve[shown])}."
    )
    results = {"useful_skill": {"level": useful, "window": reached}}
    return Section([window_chart(curves, useful), *charts], [conclusion], results)


_VERDICTS = {1: "better than", 0: "not clearly different from", -1: "worse than"}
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


@dataclass(frozen=True, eq=False)
class Stratum:
    rows: int
    scores: dict[str, Scores]
    """By forecast, baselines included."""
    differences: dict[str, Scores]
    """The first forecast's, by baseline."""
    climatology: float


class Assessment:
    """`others` are shown beside the forecast, and `baselines` are what it should beat."""

    def __init__(
        self,
        board: Scoreboard,
        forecast: Forecast,
        baselines: Sequence[Forecast] = (),
        others: Sequence[Forecast] = (),
    ) -> None:
        self.board, self.forecast, self.baselines = board, forecast, baselines
        self.shown = [forecast, *others, *baselines]
        self.spec, self._target = board.fitness.spec, board.cases.target
        self.scores = board.scores(forecast)
        self.baseline_scores = {baseline.name: board.scores(baseline) for baseline in baselines}
        self.differences = {
            baseline.name: board.differences(forecast, baseline) for baseline in baselines
        }
        self.references = board.without_skill(forecast)
        self.requirements = board.requirements(forecast)
        self.by = board.strata.name if board.strata else None
        self.strata = {
            name: self._stratum(rows, part) for name, (rows, part) in board.by_stratum().items()
        }
        self.ranking = self._ranking()
        if self.ranking:
            self.strata = {name: self.strata[name] for name in self.ranking.skills}
        self._target_section = self._target.section(*board.tabulated(forecast), self.scores)
        self._on_grid = grid_section(board, self.shown)

    @classmethod
    def on_rows(
        cls, board: Scoreboard, rows: Array, forecast: Forecast, baselines: Sequence[Forecast]
    ) -> Self:
        return cls(
            board.take(rows), forecast.take(rows), [baseline.take(rows) for baseline in baselines]
        )

    def _stratum(self, rows: Array, board: Scoreboard) -> Stratum:
        parts = {forecast: forecast.take(rows) for forecast in self.shown}
        first = parts[self.forecast]
        return Stratum(
            board.rows(),
            {forecast.name: board.scores(forecast) for forecast in parts.values()},
            {
                forecast.name: board.differences(first, parts[forecast])
                for forecast in self.baselines
            },
            board.without_skill(first)[0].scores[self.spec],
        )

    def _ranking(self) -> Ranking | None:
        """Rank many stations by their skill against the first baseline, or else climatology."""
        if not (self.board.strata and self.board.strata.are_stations and len(self.strata) > MANY):
            return None
        rival, skills = self.baselines[0].name if self.baselines else None, {}
        for name, stratum in self.strata.items():
            scores = {key: estimates[self.spec].value for key, estimates in stratum.scores.items()}
            reference = scores[rival] if rival else stratum.climatology
            skills[name] = skill(self.board.fitness, scores[self.forecast.name], reference)
        rows = {name: stratum.rows for name, stratum in self.strata.items()}
        return Ranking.of(repr(rival) if rival else "climatology", skills, rows)

    @property
    def results(self) -> dict[str, object]:
        results: dict[str, object] = {"data": self.board.facts(), "fitness": self.spec}
        results |= {"scores": self.scores, **self._target_section.results, **self._on_grid.results}
        results["requirements"] = self.requirements
        results["no_skill"] = {
            reference.forecast.name: {
                "forecast": reference.forecast.phrase,
                "scores": reference.scores,
                "difference": reference.difference,
            }
            for reference in self.references
        }
        if self.by:
            strata = [
                {
                    "stratum": name,
                    "rows": stratum.rows,
                    "scores": stratum.scores[self.forecast.name],
                    "differences": stratum.differences,
                    "others": {other.name: stratum.scores[other.name] for other in self.shown[1:]},
                }
                for name, stratum in self.strata.items()
            ]
            worst = {"worst": self.ranking.worst} if self.ranking else {}
            results["by"] = {"name": self.by, "strata": strata, **worst}
        return results

    @property
    def baseline_results(self) -> dict[str, object]:
        by_name = {
            baseline.name: {
                "scores": self.baseline_scores[baseline.name],
                "difference": self.differences[baseline.name],
                **baseline.results,
            }
            for baseline in self.baselines
        }
        first = {"baseline": by_name[self.baselines[0].name]} if by_name else {}
        return {"baselines": by_name, **first}

    def conclusions(self) -> list[str]:
        """What follows the sentence that gives the forecast's own score."""
        return [*self.on_its_own(), *self.against_baselines()]

    def on_its_own(self) -> list[str]:
        # One of several scores can be won without skill, at the others' cost.
        sentences = [] if self.board.cases.traded else [self._against_no_skill()]
        sentences += [*self._target_section.conclusions, *self._on_grid.conclusions]
        sentences += self.about_requirements()
        if self.ranking and self.ranking.worst:
            sentences.append(f"By {self.by}, {self.ranking.conclusion()}")
        if self.board.bootstrap.caution:
            sentences.append(self.board.bootstrap.caution)
        return sentences

    def against_baselines(self) -> list[str]:
        sentences = []
        for baseline in self.baselines:
            score = cell_text(self.baseline_scores[baseline.name][self.spec])
            fitted = " in-sample" if baseline.is_fitted else ""
            rival = f"the baseline {baseline.name!r}, which scores {score}{fitted}"
            sentences.append(self._verdict(rival, self.differences[baseline.name][self.spec]))
            if missed := [
                check["text"] for check in self.board.requirements(baseline) if not check["held"]
            ]:
                sentences[-1] += f" That baseline does not meet {' and '.join(missed)}."
        return sentences

    def about_requirements(self) -> list[str]:
        constraints, sentences = self.board.cases.objective.constraints, []
        for constraint, check in zip(constraints, self.requirements, strict=True):
            outcome, spec = "held" if check["held"] else "did not hold", constraint.score.spec
            sentences.append(
                f"The requirement {constraint.text} {outcome} on these rows: {spec} is "
                f"{cell_text(self.scores[spec])}."
            )
        return sentences

    def _verdict(self, rival: str, difference: Estimate) -> str:
        if math.isnan(difference.low):
            return (
                f"There is no verdict against {rival}: the difference is {cell_text(difference)}."
            )
        verdict = _VERDICTS[advantage(self.board.fitness, difference)]
        if difference.sign and self.board.fitness.ideal is not None:
            verdict = "different from"  # which side of the ideal each lies on decides the rest
        subject = "In-sample, it" if self.forecast.is_fitted else "It"
        return f"{subject} is {verdict} {rival}: the paired difference is {cell_text(difference)}."

    @property
    def hardest_reference(self) -> Reference:
        """The best of the forecasts without skill that meet the requirements."""

        def strength(reference: Reference) -> tuple[bool, float]:
            merit = self.board.fitness.merit(reference.scores[self.spec])
            return not math.isnan(merit), merit

        allowed = [reference for reference in self.references if reference.meets_requirements]
        return max(allowed or self.references[-1:], key=strength)

    def _against_no_skill(self) -> str:
        hardest = self.hardest_reference
        rival = f"{hardest.forecast.phrase}, which scores {cell_text(hardest.scores[self.spec])}"
        return self._verdict(f"{rival} with no skill", hardest.difference)

    def parts(self, title: str, heading: str) -> list[Sheet | Chart]:
        """Give every table and figure. The forecast's own scores stand under `heading`."""
        tables = [
            *self._target_section.parts,
            self._scores(title, heading),
            *self._baseline_tables(),
        ]
        return [*tables, *self.by_stratum(), *self.diagrams()]

    def _scores(self, title: str, heading: str) -> Sheet:
        board, leading = self.board, self.board.headline(self.scores)
        known = board.registered
        apart = {*self._target.shown_apart(), *(name for name in known if known[name].needs_input)}
        rows = [
            {"score": board.label(name), heading: self.scores[name]}
            | {reference.forecast.name: reference.scores.get(name) for reference in self.references}
            | {"name": known[name].title if name in known else _TITLES.get(name, "")}
            for name in dict.fromkeys([*leading, *self.scores])
            if name in leading or name not in apart
        ]
        references = [reference.forecast for reference in self.references]
        definitions = [
            f"{reference.name.capitalize()} is {reference.phrase}." for reference in references
        ]
        note = " ".join(["Intervals are 95%.", *definitions])
        return Sheet("scores", title, rows, note, leading=len(leading))

    def _baseline_tables(self) -> list[Sheet]:
        rows = [
            {
                "baseline": name,
                "score": self.board.label(score),
                "value": self.baseline_scores[name][score],
                "difference": differences[score],
            }
            for name, differences in self.differences.items()
            for score in self.board.headline(differences)
        ]
        note = f"A difference is {self.forecast.name} minus the baseline, on the same draws."
        return [Sheet("baselines", "Baselines", rows, note)] if rows else []

    def diagrams(self) -> list[Sheet | Chart]:
        return [*self._on_grid.parts, *self._target.diagrams(self.board.sample, self.shown)]

    def by_stratum(self) -> list[Sheet | Chart]:
        if not self.by:
            return []
        spec, label = self.spec, self.board.label(self.spec)
        brief, full = [], []
        room = 0 if self.baselines else _MOST_SCORES_BESIDE
        for name, stratum in self.strata.items():
            estimates, start = (
                stratum.scores[self.forecast.name],
                {"stratum": str(name), "rows": stratum.rows},
            )
            beside = [score for score in self.board.headline(estimates) if score != spec][:room]
            brief.append(
                start
                | {label: estimates[spec], "climatology": stratum.climatology}
                | ({"skill": self.ranking.skills[name]} if self.ranking else {})
                | {self.board.label(score): estimates[score].value for score in beside}
                | {
                    f"minus {rival}": differences[spec]
                    for rival, differences in stratum.differences.items()
                }
            )
            full += [start | {"forecast": key, **scores} for key, scores in stratum.scores.items()]
        series = {
            forecast.name: {
                self._tick(name): stratum.scores[forecast.name][spec]
                for name, stratum in self.strata.items()
            }
            for forecast in self.shown
        }
        places = self.board.strata.places if self.board.strata else {}
        title = f"Scores of {self.forecast.name} by {self.by}"
        note = f"Skill is measured against {self.ranking.reference}." if self.ranking else ""
        return [
            Sheet("by", title, brief, note, shown=len(brief) <= MOST_NAMED),
            grouped_interval_chart("by", f"{label} by {self.by}", label, series),
            *(self.ranking.charts(places) if self.ranking else ()),
            Sheet("by_all_scores", title, full, shown=False),
        ]

    def _tick(self, stratum: Label) -> str:
        name = stratum if isinstance(stratum, str) else f"{self.by} {stratum}"
        return f"{name} ({counted(self.strata[stratum].rows, 'row')})"


_PLAIN_VERDICTS = {
    1: "{subject} is clearly better.",
    0: "The difference could be chance.",
    -1: "{subject} is clearly worse.",
}


def summary(assessment: Assessment, subject: str, cases_are: str = "") -> Section:
    """Say what was forecast, how well, against what, and what went wrong most.

    `cases_are` qualifies the cases that were scored, as in "that it was not trained on".
    """
    board, cases, fitness = assessment.board, assessment.board.cases, assessment.board.fitness
    ahead = f", {cases.schema.lead} ahead" if cases.schema.lead else ""
    tested = f"{counted(board.rows(), 'case')} {cases_are}".strip()
    better = "higher" if fitness.greater_is_better else "lower"
    scale = f"{better} is better" if fitness.ideal is None else f"{fitness.ideal:g} is ideal"
    score = assessment.scores[assessment.spec]
    interval = ""
    if not math.isnan(score.low):
        interval = f", and plausibly from {cell_text(score.low)} to {cell_text(score.high)}"
    sentences = [
        f"{subject} forecasts {cases.target.subject(cases.column.name)}{ahead}.",
        f"On {tested}, its {fitness.spelled_out} is {cell_text(score.value)}"
        f"{interval}, where {scale}.",
    ]
    if assessment.forecast.is_fitted:
        sentences.append("Its threshold was chosen on those same cases, so that is optimistic.")
    rivals = {
        f"The baseline {name!r}": (
            scores[assessment.spec].value,
            assessment.differences[name][assessment.spec],
        )
        for name, scores in assessment.baseline_scores.items()
    }
    hardest = assessment.hardest_reference
    rivals[f"With no skill, {hardest.forecast.phrase}"] = (
        hardest.scores[assessment.spec],
        hardest.difference,
    )
    for rival, (value, difference) in rivals.items():
        sentences.append(
            f"{rival} scores {cell_text(value)}. {_verdict(assessment, subject, difference)}"
        )
    sentences.append(cases.target.commonest_error(*board.tabulated(assessment.forecast)))
    return Section(summary=[sentence.strip() for sentence in sentences if sentence])


def _verdict(assessment: Assessment, subject: str, difference: Estimate) -> str:
    if math.isnan(difference.low):
        return "There are too few independent cases to tell the two apart."
    if assessment.board.fitness.ideal is not None:
        return ""
    return _PLAIN_VERDICTS[advantage(assessment.board.fitness, difference)].format(subject=subject)


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Findings):
    """What `verify` found. The first four frames have the columns value, low and high.

    Attributes
    ----------
    scores : DataFrame
        Indexed by score.
    by : DataFrame
        Indexed by stratum and score, and empty without `by`.
    baselines : DataFrame
        Indexed by baseline and score.
    differences : DataFrame
        The forecast less each baseline, indexed by baseline and score.
    no_skill : DataFrame
        Indexed by score, with a column for climatology and, for classes, one for chance.
    """

    scores: pd.DataFrame
    by: pd.DataFrame
    baselines: pd.DataFrame
    differences: pd.DataFrame
    no_skill: pd.DataFrame


def frames(assessment: Assessment) -> dict[str, pd.DataFrame]:
    """Give the fields of `Verification` that hold scores."""
    by = {
        name: stratum.scores[assessment.forecast.name]
        for name, stratum in assessment.strata.items()
    }
    no_skill = pd.DataFrame(
        {reference.forecast.name: reference.scores for reference in assessment.references}
    )
    return {
        "scores": estimates_frame(assessment.scores, "score"),
        "by": estimates_frame(by, "stratum", "score"),
        "baselines": estimates_frame(assessment.baseline_scores, "baseline", "score"),
        "differences": estimates_frame(assessment.differences, "baseline", "score"),
        "no_skill": no_skill.rename_axis("score"),
    }
