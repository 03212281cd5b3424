"""A calibration as sentences, tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import listed
from toolkit.optimization.report import (
    about_failures,
    convergence_chart,
    log_scale,
    parameters_chart,
)
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart, Report, Section, Sheet
from toolkit.verification import report as verification
from toolkit.verification.assessment import Assessment

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from toolkit.calibration.calibrate import Calibration, Period


_COLOURS = {"observed": "black", "simulated": "C1"}
_SHADES = {"warm-up": "0.85", "calibration": "#e3f0f8", "test": "#fdf3dc"}
_MOST_POINTS = 2_000

_WIDE = 0.5  # of a parameter's range


def render(result: "Calibration") -> Report:
    leading = result.assessments[result.kinds.index(result.goals[0][0])]
    section = (
        Section(results={"params": result.search.best, "runs": result.runs})
        + verification.summary(leading, "The simulation", "that it was not calibrated on")
        + _scores_section(result, leading)
        + _periods_section(result.periods)
        + _parameters_section(result)
        + _front_section(result.front)
        + _figures_section(result, leading.observed_name)
    )
    return section.titled(f"Calibration against {leading.observed_name}")


def _scores_section(result: "Calibration", leading: Assessment) -> Section:
    """Give `verify`'s tables for the leading kind of score, and the main one of any other."""
    section = Section()
    for kind, assessment in zip(result.kinds, result.assessments, strict=True):
        target, is_goal = assessment.target, kind in dict(result.goals)
        results = verification.results(assessment) | verification.baseline_results(assessment)
        subject = "" if assessment is leading else f" of the {target.name}"
        parts = verification.parts(assessment, f"Scores{subject} on held-out rows", "held out")
        if assessment is not leading:
            results = {target.name: results}
            kept = ["scores", "table"] if is_goal or kind in result.required_kinds else ["scores"]
            parts = [
                replace(part, name=f"{target.name}_{part.name}")
                for part in parts
                if part.name in kept
            ]
        conclusions = []
        if target.class_labels:
            conclusions += target.describe(assessment.observed_name, assessment.sample.y)
        if is_goal:
            conclusions.append(verification.about_held_out_scores(assessment))
            conclusions += verification.conclusions(assessment)
        else:
            conclusions += verification.about_requirements(assessment)
        section += Section(parts, conclusions, results)
    return section


def _periods_section(periods: Sequence["Period"]) -> Section:
    """Say which period each search saw, and what it scored there."""
    rows = []
    for period in periods:
        row: dict[str, object] = {
            "calibrated on": period.calibrated_on,
            "tested on": period.tested_on,
        }
        row |= {f"{spec} in-sample": score for spec, score in period.in_sample.items()}
        if len(periods) > 1:
            row |= {str(name): _text(value) for name, value in period.best.items()}
        rows.append(row)
    note = "In-sample scores are optimistic."
    if len(periods) > 1:
        note += " The first row has the parameters to use, and the others give the held-out scores."
    results = {"periods": rows, "in_sample": periods[0].in_sample}
    return Section([Sheet("periods", "Periods", rows, note)], results=results)


def _parameters_section(result: "Calibration") -> Section:
    """Tabulate the parameters, and say what the data cannot tell of them."""
    space, diagnosis, runs = result.search.space, result.diagnosis, result.runs
    known = result.parameters.to_dict("index")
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
            index = indices[name]
            row["fits about as well"] = _spread(parameter)
            row["sensitivity"] = Estimate(index["total"], index["low"], index["high"])
        margins = [
            f"{tolerance:.2g} of its {score.spec}"
            for (_, score), tolerance in zip(result.goals, diagnosis.tolerances, strict=True)
        ]
        note = (
            f"Sets within {' and '.join(margins)} fit "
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
    conclusions += about_failures(result.search)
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


def _front_section(front: pd.DataFrame) -> Section:
    if front.empty:
        return Section()
    rows = front.to_dict("records")
    note = "Choose by the in-sample scores: the best of the held-out ones is optimistic."
    conclusion = "The parameters are those of the most balanced point on the front."
    return Section([Sheet("front", "Along the front", rows, note)], [conclusion], {"front": rows})


def _figures_section(result: "Calibration", name: str) -> Section:
    """Chart the series and the search. The diagnostics' runs fill in the parameters' panels."""
    space, series, trials = result.search.space, result.series, result.trials
    outcomes = trials.columns[len(space.parameters) :]
    goals = dict(zip(outcomes, result.search.goals.values(), strict=False))
    feasible = everywhere = trials[trials["status"] == "ok"]
    explored = result.diagnosis.trials if result.diagnosis else []
    more = [trial for trial in explored if trial.values and not trial.violation]
    if more:
        values = [[*space.decode(trial.genes[np.newaxis])[0], *trial.values] for trial in more]
        added = pd.DataFrame(values, columns=trials.columns[: len(values[0])])
        everywhere = pd.concat([feasible, added], ignore_index=True)
    title = "Each parameter against the score"
    charts = [
        _series_chart(series, name),
        _duration_chart(series, name),
        convergence_chart(feasible, goals),
        replace(parameters_chart(everywhere, space, goals), title=title),
    ]
    listings = {"series": series.reset_index(allow_duplicates=True), "trials": trials.reset_index()}
    return Section(charts, listings=listings)


def _series_chart(series: pd.DataFrame, name: str) -> Chart:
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


def _duration_chart(series: pd.DataFrame, name: str) -> Chart:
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
