"""What `calibrate` returns: the held-out scores, and all that was learned of the parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.calibration import diagnostics, report
from toolkit.calibration.criteria import Scorer, as_forecast, scoreboard, seasonal_climatology
from toolkit.calibration.periods import Periods
from toolkit.calibration.searching import Calibrator, Diagnosis, Fitted
from toolkit.cases.reading import Cases
from toolkit.reports.report import Section
from toolkit.search.space import Params
from toolkit.verification.assessment import Assessment
from toolkit.verification.results import Verification, frames

_MOST_FRONT_POINTS = 12  # each takes a run to score


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Verification):
    """What `calibrate` found. It prints as a report, and shows in a notebook.

    `scores`, `by`, `baselines`, `differences` and `no_skill` are as `verify` gives them, on the
    held-out rows. The baselines are "start" and "seasonal climatology".

    Attributes
    ----------
    params : dict or ndarray
        The best parameters, as the simulation takes them. Of a front, the most balanced.
    parameters : DataFrame
        For each, its `value`, any `bound` that it is on, and the `least` and `most` among the
        sets that fit about as well.
    sensitivity : DataFrame
        For each, Sobol's `total` index with its `low` and `high`, and its `first_order` index.
    series : DataFrame
        By time: `observed`, `simulated`, the `period`, and the `block` that intervals resample.
    front : DataFrame
        For several scores, points along the front with their in-sample and held-out scores.
    trials : DataFrame
        A row for each run of the search that gave `params`, as `optimize` lists them.
    runs : dict
        How many runs were spent on the "search", the "diagnostics" and the "series".
    """

    params: Params
    parameters: pd.DataFrame
    sensitivity: pd.DataFrame
    series: pd.DataFrame
    front: pd.DataFrame
    trials: pd.DataFrame
    runs: dict[str, int]


class Split(NamedTuple):
    fitted: Fitted
    held_out: Array


def conclude(
    calibrator: Calibrator,
    periods: Periods,
    splits: Sequence[Split],
    final: Fitted,
    at_start: Array | None,
    diagnosis: Diagnosis | None,
    by: str | None,
    notes: list[str],
) -> Calibration:
    """Score the splits' held-out rows together, and report on the `final` search."""
    criteria, timeline, space = (
        calibrator.criteria,
        calibrator.simulation.timeline,
        calibrator.space,
    )
    assessed = {
        kind: _assess(calibrator, cases, splits, at_start, by)
        for kind, cases in criteria.cases.items()
    }
    best = space.genes(final.result.params)
    parameters = diagnostics.parameter_frame(space, best, diagnosis.good if diagnosis else None)
    sensitivity = diagnosis.sensitivity if diagnosis else pd.DataFrame()
    series = _series(calibrator, periods, splits)
    front = _front(calibrator, splits[-1]) if len(criteria.scores) > 1 else pd.DataFrame()
    trials = report.named_goals(final.result, criteria.goals)
    searches = {final, *(split.fitted for split in splits)}
    runs = {
        "search": sum(each.result.evaluations for each in searches),
        "diagnostics": len(diagnosis.trials) if diagnosis else 0,
        "series": calibrator.other_runs,
    }

    tested = [(split.fitted, timeline.stretch(split.held_out)) for split in splits]
    section = (
        Section(results={"params": final.result.best, "runs": runs})
        + report.held_out(criteria, assessed)
        + report.in_sample(timeline, tested, final)
        + report.about_parameters(criteria, space, parameters, diagnosis, final, runs)
        + report.about_front(front)
        + report.figures(criteria, space, series, trials, final.result, diagnosis)
    )
    # An event's scores and those of the numbers have different names, and share each frame.
    each_kind = [frames(found) for found in assessed.values()]
    scores = {name: pd.concat([each[name] for each in each_kind]) for name in each_kind[0]}
    return Calibration(
        notes,
        section.titled(f"Calibration against {criteria.leading.column.name}"),
        **scores,
        params=final.result.params,
        parameters=parameters,
        sensitivity=sensitivity,
        series=series,
        front=front,
        trials=trials,
        runs=runs,
    )


def _assess(
    calibrator: Calibrator,
    cases: Cases,
    splits: Sequence[Split],
    at_start: Array | None,
    by: str | None,
) -> Assessment:
    def pooled(series: Callable[[Fitted], Array]) -> Array:
        return np.concatenate([series(fitted)[held_out] for fitted, held_out in splits])

    target, timeline = cases.target, calibrator.simulation.timeline
    rows = np.concatenate([split.held_out for split in splits])
    baselines = [] if at_start is None else [as_forecast(target, "start", at_start[rows])]
    if timeline.has_dates:
        seasonal = pooled(lambda fitted: seasonal_climatology(cases, fitted.rows, timeline))
        baselines.append(target.certain("seasonal climatology", seasonal))
    own = as_forecast(target, "simulated", pooled(lambda fitted: fitted.values))
    return Assessment(scoreboard(cases, rows, timeline, calibrator.seed, by), own, baselines)


def _series(calibrator: Calibrator, periods: Periods, splits: Sequence[Split]) -> pd.DataFrame:
    """Tabulate the whole record. A test row has the value from the search that did not see it."""
    timeline, split = calibrator.simulation.timeline, periods.later[0]
    places, is_both_ways = np.arange(len(timeline.times)), len(splits) > 1
    names = ["warm-up", "test" if is_both_ways else "calibration"]
    held_out = np.concatenate([each.held_out for each in splits])
    columns = {
        "observed": calibrator.criteria.leading.column.values,
        "simulated": np.where(places < split, splits[0].fitted.values, splits[-1].fitted.values),
        "period": np.select([places < periods.warm_up, places < split], names, "test"),
        "block": pd.Series(timeline.blocks(held_out), held_out, "Int64").reindex(places).array,
    }
    return pd.DataFrame(columns, timeline.times)


def _front(calibrator: Calibrator, split: Split) -> pd.DataFrame:
    """Score points from along the front on the held-out rows."""
    space, result, criteria = calibrator.space, split.fitted.result, calibrator.criteria
    points = result.front.x[np.argsort(result.front.values[:, 0])]
    picked = np.unique(np.linspace(0, len(points) - 1, _MOST_FRONT_POINTS).round().astype(int))
    scorers = {
        "in-sample": Scorer(calibrator.simulation, criteria, split.fitted.rows),
        "held out": Scorer(calibrator.simulation, criteria, split.held_out),
    }
    rows = []
    for point in points[picked].tolist():
        row = dict(zip(space.parameters, point, strict=True))
        (params,) = space.params(space.genes(row)[np.newaxis])
        values = calibrator.simulate(params, "front")
        for period, scorer in scorers.items():
            row |= {f"{spec} {period}": each for spec, each in scorer.scores(values).items()}
        rows.append(row)
    return pd.DataFrame(rows)
