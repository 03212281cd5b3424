"""A calibration as sentences, tables and figures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from toolkit.calibration.diagnosis import Diagnosis
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.text import listed
from toolkit.data.distributions import quantile_name
from toolkit.optimization.report import (
    about_failures,
    convergence_chart,
    log_scale,
    parameters_chart,
)
from toolkit.optimization.space import Space
from toolkit.reports.estimate_charts import wrapped
from toolkit.reports.report import Chart, Report, Section, Sheet, cell_text, in_detail
from toolkit.verification import report as verification

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from toolkit.calibration.calibrate import Calibration, Period, SeriesFindings


_COLOURS = {"observed": "black", "simulated": "C1"}
_SHADES = {"warm-up": "0.85", "calibration": "#e3f0f8", "test": "#fdf3dc"}
_BAND: dict[str, Any] = {"color": "C1", "alpha": 0.3, "linewidth": 0, "rasterized": True}
_MOST_POINTS = 2_000

_WIDE = 0.5  # of a parameter's range
_TRADE_OFF = 0.9  # a correlation
_MOST_PAIRS = 5


def render(result: "Calibration") -> Report:
    section = Section(results={"params": result.search.best, "runs": result.runs})
    by_series = {name: _series_section(result, name) for name in result.by_series}
    if len(by_series) == 1:
        section += next(iter(by_series.values()))
    else:
        for stem, (name, part) in zip(_file_stems(list(by_series)), by_series.items(), strict=True):
            section += _under_name(part, name, stem)
        section += Section(results={"series": {n: part.results for n, part in by_series.items()}})
    parameters = _parameters_section(result) + _front_section(result.front)
    section = Section(parameters.parts) + section + replace(parameters, parts=())
    section += _periods_section(result.periods) + _search_section(result)
    return section.titled(f"Calibration against {' and '.join(by_series)}")


def _series_section(result: "Calibration", name: str) -> Section:
    findings, levels = result.by_series[name], result.levels
    leading = findings.assessments[findings.kinds.index(result.goals[0][0])]
    charts = [_series_chart(findings.series, name, levels), _duration_chart(findings.series, name)]
    return (
        verification.about_cases(leading, "The simulation", "that it was not calibrated on")
        + _scores_section(result, findings)
        + _band_section(findings.shares, levels)
        + Section(charts)
    )


def _file_stems(names: Sequence[str]) -> list[str]:
    """Make each name fit for a file's. If two would then be alike, number them all."""
    stems = [re.sub(r"\W+", "_", name).strip("_") for name in names]
    if len(set(map(str.casefold, stems))) == len(stems):
        return stems
    return [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]


def _under_name(section: Section, name: str, stem: str) -> Section:
    """Tell one series' tables, figures and sentences from those of the others."""
    parts = [
        replace(part, name=f"{part.name}_{stem}", title=f"{name}: {part.title}")
        for part in section.parts
    ]
    conclusions = [f"{name}: {sentence}" for sentence in section.conclusions]
    remarks = [f"{name}: {sentence}" for sentence in section.remarks]
    return Section(parts, conclusions, remarks=remarks)


def _band_section(shares: Mapping[str, Estimate], levels: Sequence[float]) -> Section:
    if not levels:
        return Section()
    rows: list[dict[str, object]] = [
        {"observations": f"at or below {name}", "expected": level, "held out": shares[name]}
        for level, name in zip(levels, map(quantile_name, levels), strict=True)
    ]
    if len(levels) > 1:
        expected, share = levels[-1] - levels[0], shares["band"]
        rows.append({"observations": "within the band", "expected": expected, "held out": share})
        sentence = f"The {100 * expected:g}% band holds {cell_text(share)} of the held-out rows."
        if share.high < expected:
            sentence += " It is too narrow: the test period has larger errors than the calibration."
        elif share.low > expected:
            sentence += " It is too wide for the test period."
    else:
        share = shares[quantile_name(levels[0])]
        sentence = f"The {levels[0]:g} quantile is at or above {cell_text(share)} of held-out rows."
    sheet = Sheet("coverage", "Quantiles", rows, leading=0, stated=[len(rows) - 1])
    return Section([sheet], [sentence], {"coverage": dict(shares)})


def _scores_section(result: "Calibration", findings: "SeriesFindings") -> Section:
    """Give `verify`'s tables for the leading kind of score, and the main one of any other."""
    section, leading_kind = Section(), result.goals[0][0]
    for kind, assessment in zip(findings.kinds, findings.assessments, strict=True):
        target, is_goal = assessment.target, kind in dict(result.goals)
        results = verification.results(assessment) | verification.baseline_results(assessment)
        subject = "" if kind == leading_kind else f" of the {target.name}"
        title = f"{'Other scores' if is_goal else 'Scores'}{subject} on held-out rows"
        parts = verification.parts(assessment, title, "held out")
        if kind != leading_kind:
            results = {target.name: results}
            kept = ["scores", "table"] if is_goal or kind in result.required_kinds else ["scores"]
            parts = [
                replace(
                    part, name=f"{target.name}_{part.name}", stated=part.stated if is_goal else ()
                )
                for part in parts
                if isinstance(part, Sheet) and part.name in kept
            ]
        section += Section(parts if is_goal else in_detail(parts), results=results)
        if is_goal:
            section += verification.about_held_out_scores(assessment)
            section += verification.verdicts(assessment)
        else:
            section += verification.about_requirements(assessment)
        if target.class_labels:
            section += Section([], target.describe(assessment.observed_name, assessment.sample.y))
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
    known, runs = result.parameters.to_dict("index"), result.runs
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
    if diagnosis := result.diagnosis:
        results["sensitivity"] = indices = diagnosis.sensitivity.to_dict("index")
        results["correlations"] = diagnosis.correlations.to_dict("index")
        for row, (name, parameter) in zip(rows, known.items(), strict=True):
            total, low, high, _ = indices[name].values()
            row["fits about as well"] = _spread(parameter)
            row["sensitivity"] = Estimate(total, low, high) if diagnosis.is_global else total
        note = _explain_diagnosis(diagnosis, [score.label for _, score in result.goals])
        conclusions += _about_diagnosis(diagnosis, result.search.space)
    if result.repeats > 1:
        conclusions.append(
            f"The simulation is noisy, so it was run {result.repeats} times at the best parameters "
            "and at the start. The series and the held-out scores are those of the mean series."
        )
    conclusions += about_failures(result.search)
    remark = (
        f"The simulation ran {sum(runs.values()):,} times: {runs['search']:,} to search, "
        f"{runs['diagnostics']:,} for the diagnostics and {runs['series']:,} for the series."
    )
    sheet = Sheet("parameters", "Parameters", rows, note)
    return Section([sheet], conclusions, results, remarks=[remark])


def _explain_diagnosis(diagnosis: Diagnosis, specs: Sequence[str]) -> str:
    margins = [
        f"{tolerance:.2g} of its {spec}"
        for spec, tolerance in zip(specs, diagnosis.tolerances, strict=True)
    ]
    note = f"Sets within {' and '.join(margins)} fit about as well as the best"
    if not diagnosis.correlations.empty:
        note += ", when run or on the linearised series"
    if diagnosis.is_global:
        meaning = "Sobol's total index for the rank of the score, over the whole space"
    else:
        meaning = "the share of the linearised series' variance, over each parameter's range"
    return f"{note}. Sensitivity is {meaning}."


def _about_diagnosis(diagnosis: Diagnosis, space: Space) -> list[str]:
    sentences, correlations = [], diagnosis.correlations
    is_loose = np.ptp(diagnosis.good, axis=0) > _WIDE * (space.upper - space.lower)
    if loose := list(compress(space.parameters, is_loose)):
        sentences.append(f"The data does not fix {listed(loose)}: over half of the range fits.")
    pairs = {pair: correlations.loc[pair] for pair in combinations(correlations.index, 2)}
    closest = sorted(pairs, key=lambda pair: -abs(pairs[pair]))[:_MOST_PAIRS]
    trade_offs = [
        f"{first!r} and {second!r} ({pairs[first, second]:.2f})"
        for first, second in closest
        if abs(pairs[first, second]) >= _TRADE_OFF
    ]
    if trade_offs:
        sentences.append(f"These trade off against each other: {', '.join(trade_offs)}.")
    if correlations.empty:
        sentences.append(
            "The series is rough or noisy near the best point, or runs fail there, so it has no "
            "Jacobian. The ranges that fit are those of the runs alone, and may be much wider."
        )
    if diagnosis.found_better:
        sentences.append("The diagnostics found a clearly better fit. Raise evaluations.")
    return sentences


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


def _search_section(result: "Calibration") -> Section:
    """Chart the search, and list its runs. The diagnostics' runs fill in the parameters' panels."""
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
        convergence_chart(feasible, goals, result.search.optimizer),
        replace(parameters_chart(everywhere, space, goals), title=title),
    ]
    listings = {"series": series.reset_index(allow_duplicates=True), "trials": trials.reset_index()}
    return Section(charts, listings=listings)


def _series_chart(series: pd.DataFrame, name: str, levels: Sequence[float]) -> Chart:
    """Chart the whole record with its periods, and below it the last held-out block."""

    def draw(figure: "Figure") -> None:
        whole, detail = figure.subplots(2)
        in_block = series.index[series["block"].eq(series["block"].max()).fillna(False)]
        last = series[(series.index >= in_block[0]) & (series.index <= in_block[-1])]
        for column, colour in _COLOURS.items():
            whole.plot(series[column], color=colour, linewidth=0.5, alpha=0.8, rasterized=True)
            detail.plot(last[column], color=colour, linewidth=1, label=column)
        if levels:
            low, high = quantile_name(levels[0]), quantile_name(levels[-1])
            label = f"{100 * (levels[-1] - levels[0]):g}% band"
            if low == high:
                low, label = "simulated", f"to {high}"
            for axes, part, text in ((whole, series, None), (detail, last, label)):
                axes.fill_between(part.index, part[low], part[high], label=text, **_BAND)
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
        figure.legend(loc="outside upper center", ncols=6)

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
