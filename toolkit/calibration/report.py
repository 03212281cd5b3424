"""The tables and figures of a calibration's report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from toolkit.calibration.periods import Timeline
from toolkit.calibration.search import Diagnosis, Fitted
from toolkit.calibration.simulation import Criteria
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import listed
from toolkit.optimization.report import (
    about_failures,
    convergence_chart,
    log_scale,
    parameters_chart,
)
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.space import Space
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart, Section, Sheet, cell_text
from toolkit.verification.assessment import Assessment, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_COLOURS = {"observed": "black", "simulated": "C1"}
_SHADES = {"warm-up": "0.85", "calibration": "#e3f0f8", "test": "#fdf3dc"}
_MOST_POINTS = 2_000

_WIDE = 0.5  # of a parameter's range


def series_chart(series: pd.DataFrame, name: str) -> Chart:
    """Chart the whole record with its periods, and below it the last held-out block."""

    def draw(figure: "Figure") -> None:
        whole, detail = figure.subplots(2)
        in_block = series.index[series["block"].eq(series["block"].max()).fillna(False)]
        last = series[(series.index >= in_block[0]) & (series.index <= in_block[-1])]
        for column, colour in _COLOURS.items():
            whole.plot(series[column], color=colour, linewidth=0.5, alpha=0.8, rasterized=True)
            detail.plot(last[column], color=colour, linewidth=1, label=column)
        # Observations with a blank on each side make no line.
        is_blank = series["observed"].isna()
        alone = series["observed"][
            is_blank.shift(1, fill_value=True) & is_blank.shift(-1, fill_value=True)
        ]
        whole.plot(alone, ".", color="black", markersize=3)
        detail.plot(alone[alone.index.isin(last.index)], ".", color="black")
        for period, times in series.groupby("period", sort=False).groups.items():
            whole.axvspan(times[0], times[-1], color=_SHADES[period], label=period, zorder=0)
        for axes in (whole, detail):
            axes.set_ylabel(wrapped(name))
            axes.margins(x=0)
        figure.legend(loc="outside upper center", ncols=5)

    note = "The lower panel is the end of the test period."
    return Chart("series", "Observed and simulated", draw, note, (9.0, 5.5))


def duration_chart(series: pd.DataFrame, name: str) -> Chart:
    """Chart how often each level is exceeded, on the held-out rows."""
    scored = series[series["block"].notna()]

    def draw(figure: "Figure") -> None:
        axes, shares = figure.subplots(), np.linspace(0, 1, min(len(scored), _MOST_POINTS))
        for column, colour in _COLOURS.items():
            levels = np.quantile(scored[column], 1 - shares)
            axes.plot(100 * shares, levels, color=colour, label=column)
        if 0 < 10 * scored["observed"].min() < scored["observed"].max():
            log_scale(axes, "y")
        axes.set(xlabel="Time equalled or exceeded, %", ylabel=wrapped(name))
        axes.legend()

    return Chart("duration", "Duration curve on held-out rows", draw)


def held_out(criteria: Criteria, assessed: Mapping[str, Assessment]) -> Section:
    """Give `verify`'s tables for the leading kind of score, and the main one of any other."""
    leading = assessed[criteria.scores[0][0]]
    section = summary(leading, "The simulation", "that it was not calibrated on")
    for kind, assessment in assessed.items():
        cases, results = assessment.board.cases, assessment.results | assessment.baseline_results
        subject = "" if assessment is leading else f" of the {cases.target.name}"
        parts = assessment.parts(f"Scores{subject} on held-out rows", "held out")
        if assessment is not leading:
            results = {cases.target.name: results}
            parts = [
                replace(part, name=f"{cases.target.name}_{part.name}")
                for part in parts
                if part.name == "scores" or (part.name == "table" and kind in criteria.asked)
            ]
        scores = [
            f"{score.spelled_out} is {cell_text(assessment.scores[score.spec])}"
            for score in (assessment.board.fitness, *cases.traded)
        ]
        conclusions = [f"Held-out {' and '.join(scores)}.", *assessment.conclusions()]
        if kind not in dict(criteria.scores):
            conclusions = assessment.about_requirements()
        if cases.target.class_labels:
            conclusions = [*cases.target.describe(cases.column.name, cases.data.y), *conclusions]
        section += Section(parts, conclusions, results)
    return section


def in_sample(timeline: Timeline, tested: Sequence[tuple[Fitted, str]], final: Fitted) -> Section:
    """Say which period each search saw, and what it scored there."""
    rows = []
    for fitted, test in dict([(final, ""), *tested]).items():
        row = {"calibrated on": timeline.stretch(fitted.rows), "tested on": test}
        rows.append(row | {f"{spec} in-sample": score for spec, score in fitted.scores.items()})
        rows[-1] |= {str(k): _text(v) for k, v in fitted.result.best.items() if len(tested) > 1}
    note = "In-sample scores are optimistic."
    if len(tested) > 1:
        note += " The first row has the parameters to use, and the others give the held-out scores."
    results = {"periods": rows, "in_sample": final.scores}
    return Section([Sheet("periods", "Periods", rows, note)], results=results)


def about_parameters(
    criteria: Criteria,
    space: Space,
    parameters: pd.DataFrame,
    diagnosis: Diagnosis | None,
    final: Fitted,
    runs: Mapping[str, int],
) -> Section:
    """Tabulate the parameters, and say what the data cannot tell of them."""
    known = parameters.to_dict("index")
    rows = [
        {
            "parameter": str(name),
            "value": _text(parameter["value"]),
            "on a bound": parameter["bound"],
        }
        for name, parameter in known.items()
    ]
    conclusions, note, results = [], "", {"parameters": known}
    if bounded := [name for name, parameter in known.items() if parameter["bound"]]:
        conclusions.append(
            f"On a bound: {listed(bounded)}. The bound chose the value, and not the data: widen "
            "it, or look for a process that the model lacks."
        )
    if diagnosis:
        results["sensitivity"] = indices = diagnosis.sensitivity.to_dict("index")
        for row, (name, parameter) in zip(rows, known.items(), strict=True):
            row["fits about as well"] = _spread(parameter)
            row["sensitivity"] = Estimate(*(indices[name][k] for k in ("total", "low", "high")))
        within = zip(criteria.scores, diagnosis.tolerances, strict=True)
        note = (
            f"Sets within {' and '.join(f'{by:.2g} of its {s.spec}' for (_, s), by in within)} fit "
            "about as well as the best, and others may lie further out. Sensitivity is Sobol's "
            "total index for the rank of the score, over the whole space."
        )
        shares = np.ptp(diagnosis.good, axis=0) / np.maximum(space.upper - space.lower, 1e-300)
        if loose := [name for name, share in zip(known, shares, strict=True) if share > _WIDE]:
            conclusions.append(
                f"The data does not fix {listed(loose)}: over half of the range fits."
            )
        if diagnosis.found_better:
            conclusions.append("The diagnostics found a clearly better fit. Raise evaluations.")
    conclusions += about_failures(final.result)
    conclusions.append(
        f"The simulation ran {sum(runs.values()):,} times: {runs['search']:,} to search, "
        f"{runs['diagnostics']:,} for the diagnostics and {runs['series']:,} for the series."
    )
    return Section([Sheet("parameters", "Parameters", rows, note)], conclusions, results)


def _spread(parameter: Mapping[str, object]) -> str:
    if isinstance(options := parameter.get("options"), list):
        return ", ".join(map(str, options))
    return f"{_text(parameter['least'], 3)} to {_text(parameter['most'], 3)}"


def _text(value: object, digits: int = 5) -> str:
    return f"{float(f'{value:.{digits}g}'):g}" if isinstance(value, float) else str(value)


def about_front(front: pd.DataFrame) -> Section:
    if front.empty:
        return Section()
    rows = front.to_dict("records")
    note = "Choose by the in-sample scores: the best of the held-out ones is optimistic."
    conclusion = "The parameters are those of the most balanced point on the front."
    return Section([Sheet("front", "Along the front", rows, note)], [conclusion], {"front": rows})


def named_goals(result: OptimizeResult, goals: Mapping[str, bool]) -> pd.DataFrame:
    """Give a search's trials, with each value under the name of its score."""
    names = zip(result.goals, goals, strict=True)
    return result.trials.rename(
        columns={old: new for old, new in names if new not in result.trials}
    )


def figures(
    criteria: Criteria,
    space: Space,
    series: pd.DataFrame,
    trials: pd.DataFrame,
    result: OptimizeResult,
    diagnosis: Diagnosis | None,
) -> Section:
    """Chart the series and the search. The diagnostics' runs fill in the parameters' panels."""
    goals = dict(zip(trials.columns[len(space.parameters) :], result.goals.values(), strict=False))
    feasible = everywhere = trials[trials["status"] == "ok"]
    explored = diagnosis.trials if diagnosis else []
    more = [trial for trial in explored if trial.values and not trial.violation]
    if more:
        values = [[*space.decode(trial.genes[np.newaxis])[0], *trial.values] for trial in more]
        added = pd.DataFrame(values, columns=trials.columns[: len(values[0])])
        everywhere = pd.concat([feasible, added], ignore_index=True)
    name, title = criteria.leading.column.name, "Each parameter against the score"
    charts = [
        series_chart(series, name),
        duration_chart(series, name),
        convergence_chart(feasible, goals),
        replace(parameters_chart(everywhere, space, goals), title=title),
    ]
    listings = {"series": series.reset_index(allow_duplicates=True), "trials": trials.reset_index()}
    return Section(charts, listings=listings)
