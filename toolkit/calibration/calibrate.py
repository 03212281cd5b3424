"""`calibrate`: a simulation's best parameters, and their score on a period held out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.calibration.periods import Periods, Timeline, divide
from toolkit.calibration.report import render
from toolkit.calibration.search import (
    Calibrator,
    Diagnosis,
    Optimum,
    diagnostic_budget,
    parameter_frame,
)
from toolkit.calibration.simulation import (
    DEFAULT_FITNESS,
    Criteria,
    Scorer,
    Simulate,
    Simulation,
    as_forecast,
    as_frame,
    scoreboard,
    seasonal_climatology,
)
from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Scores
from toolkit.core.fitness.scores import Fitness
from toolkit.core.runs.executor import Executor
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.text import counted
from toolkit.data.cases import Cases, read_strata
from toolkit.data.columns import with_dataset_roles
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, is_dataset, read_table
from toolkit.data.options import Texts, option
from toolkit.data.schema import note_codes
from toolkit.data.selection import OutcomeOptions, Selection
from toolkit.forecasting.options import SeedOption, takes
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.search import with_budget
from toolkit.optimization.space import Bounds, Params
from toolkit.optimization.trials import as_constraints
from toolkit.reports.report import Report
from toolkit.verification.assessment import Assessment, ScoredFindings, assess

DEFAULT_OPTIMIZER = "auto:starts=5"  # a simulation often has several optima, and needs few digits
_MOST_FRONT_POINTS = 12  # each takes a run to score


class Period(NamedTuple):
    """The stretches of time that one search saw and was tested on, and what it found."""

    calibrated_on: str
    tested_on: str
    in_sample: dict[str, float]
    best: dict[str, object]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(ScoredFindings):
    """What `calibrate` found. It also has the attributes of `Findings`.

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

    parameters: pd.DataFrame
    series: pd.DataFrame
    front: pd.DataFrame
    trials: pd.DataFrame
    runs: dict[str, int]
    search: OptimizeResult
    """The one that gave `params`."""
    periods: list[Period]
    """That search's first."""
    diagnosis: Diagnosis | None
    goals: Sequence[tuple[str, Fitness]]
    """Each score that was calibrated for, after its kind."""
    kinds: list[str]
    """That of each assessment."""
    required_kinds: set[str]

    @property
    def params(self) -> Params:
        return self.search.params

    @property
    def sensitivity(self) -> pd.DataFrame:
        return self.diagnosis.sensitivity if self.diagnosis else pd.DataFrame()

    def _render(self) -> Report:
        return render(self)


class Split(NamedTuple):
    optimum: Optimum
    held_out: Array


def _conclude(
    calibrator: Calibrator,
    periods: Periods,
    splits: Sequence[Split],
    final: Optimum,
    at_start: Array | None,
    diagnosis: Diagnosis | None,
    by: str | None,
    notes: list[str],
) -> Calibration:
    """Score the splits' held-out rows together. The `final` search gives the parameters."""
    criteria, space = calibrator.criteria, calibrator.space
    timeline = calibrator.simulation.timeline
    assessments = [
        _assess(calibrator, cases, splits, at_start, by) for cases in criteria.cases.values()
    ]
    best = space.genes(final.result.params)
    front = _front(calibrator, splits[-1]) if len(criteria.scores) > 1 else pd.DataFrame()
    tested_on = {final: ""} | {split.optimum: timeline.stretch(split.held_out) for split in splits}
    runs = {
        "search": sum(optimum.result.evaluations for optimum in tested_on),
        "diagnostics": len(diagnosis.trials) if diagnosis else 0,
        "series": calibrator.other_runs,
    }
    return Calibration(
        notes=notes,
        assessments=assessments,
        parameters=parameter_frame(space, best, diagnosis.good if diagnosis else None),
        series=_series(calibrator, periods, splits),
        front=front,
        trials=_name_goals(final.result, criteria.goals),
        runs=runs,
        search=final.result,
        periods=[
            Period(timeline.stretch(optimum.rows), test, optimum.scores, optimum.result.best)
            for optimum, test in tested_on.items()
        ],
        diagnosis=diagnosis,
        goals=criteria.scores,
        kinds=list(criteria.cases),
        required_kinds={kind for kind, _ in criteria.requirements},
    )


def _name_goals(result: OptimizeResult, goals: Mapping[str, bool]) -> pd.DataFrame:
    """Give a search's trials, with each value under the name of its score."""
    names = zip(result.goals, goals, strict=True)
    return result.trials.rename(
        columns={old: new for old, new in names if new not in result.trials}
    )


def _assess(
    calibrator: Calibrator,
    cases: Cases,
    splits: Sequence[Split],
    at_start: Array | None,
    by: str | None,
) -> Assessment:
    def pooled(series: Callable[[Optimum], Array]) -> Array:
        return np.concatenate([series(optimum)[held_out] for optimum, held_out in splits])

    target, timeline = cases.target, calibrator.simulation.timeline
    rows = np.concatenate([split.held_out for split in splits])
    baselines = [] if at_start is None else [as_forecast(target, "start", at_start[rows])]
    if timeline.has_dates:
        seasonal = pooled(lambda optimum: seasonal_climatology(cases, optimum.rows, timeline))
        baselines.append(target.certain("seasonal climatology", seasonal))
    simulated = as_forecast(target, "simulated", pooled(lambda optimum: optimum.values))
    return assess(scoreboard(cases, rows, timeline, calibrator.seed, by), [simulated], baselines)


def _series(calibrator: Calibrator, periods: Periods, splits: Sequence[Split]) -> pd.DataFrame:
    """Tabulate the whole record. A test row has the value from the search that did not see it."""
    timeline, first_test = calibrator.simulation.timeline, periods.later[0]
    places, is_both_ways = np.arange(len(timeline.times)), len(splits) > 1
    names = ["warm-up", "test" if is_both_ways else "calibration"]
    held_out = np.concatenate([split.held_out for split in splits])
    columns = {
        "observed": calibrator.criteria.leading.column.values,
        "simulated": np.where(
            places < first_test, splits[0].optimum.values, splits[-1].optimum.values
        ),
        "period": np.select([places < periods.warm_up, places < first_test], names, "test"),
        "block": pd.Series(timeline.blocks(held_out), held_out, "Int64").reindex(places).array,
    }
    return pd.DataFrame(columns, timeline.times)


def _front(calibrator: Calibrator, split: Split) -> pd.DataFrame:
    """Score points from along the front on the held-out rows."""
    space, result, criteria = calibrator.space, split.optimum.result, calibrator.criteria
    points = result.front.x[np.argsort(result.front.values[:, 0])]
    picked = np.unique(np.linspace(0, len(points) - 1, _MOST_FRONT_POINTS).round().astype(int))
    scorers = {
        "in-sample": Scorer(calibrator.simulation, criteria, split.optimum.rows),
        "held out": Scorer(calibrator.simulation, criteria, split.held_out),
    }
    rows = []
    for point in points[picked].tolist():
        row = dict(zip(space.parameters, point, strict=True))
        (params,) = space.params(space.genes(row)[np.newaxis])
        values = calibrator.simulate(params, "front")
        for period, scorer in scorers.items():
            row |= {f"{spec} {period}": score for spec, score in scorer.scores(values).items()}
        rows.append(row)
    return pd.DataFrame(rows)


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(SeedOption, OutcomeOptions, ReadOptions):
    """An event or classes cut the observed and the simulated series alike."""

    observed: str | None = option(
        None,
        "The column to match, which for a data set is by default its target. A row where it is "
        "blank is simulated, and not scored.",
    )
    fitness: Scores = option(DEFAULT_FITNESS, "The score to calibrate for. Several give a front.")
    require: Texts = option(
        None, "Constraints on scores in the calibration period, such as '-5<=pbias<=5'."
    )
    time: str | None = option(
        None, "The column of dates or step numbers. By default the dates, or else the rows' order."
    )
    warm_up: object = option(
        None,
        "A span such as '1y', or a count of rows, that is simulated and not scored. By default a "
        "year, or a fifth of a record that is shorter than five.",
    )
    test_from: object = option(
        None, "The first time that is held out. By default, the later half of the observations."
    )
    both_ways: bool = option(
        False,
        "Calibrate on each period, and test on the other. A third search, on both, gives `params`.",
    )
    by: str | None = option(None, "A column, or month, season or year, to give scores by.")
    start: Params | None = option(
        None, "The parameters to start from and to beat. By default, the baseline is mid-range."
    )
    evaluations: int | None = option(
        None, "How many runs a search makes. By default 1,000 for each parameter."
    )
    diagnostic_runs: int | None = option(
        None,
        "Further runs, for the sensitivity and for other parameters that fit about as well. By "
        "default as many as a search made, up to 2,000. 0 leaves these out.",
    )
    seconds: float | None = option(None, "Start no step of a search after this long.")
    optimizer: str | Optimizer = option(
        DEFAULT_OPTIMIZER, "By default that of `optimize`, after rough descents from five points."
    )
    constraints: object = option(
        (), "Functions of the parameters that are met at or below zero, or SciPy's constraints."
    )
    n_jobs: int | None = option(None, "How many processes simulate. -1 is one for each core.")
    cluster: str | None = option(None, "The address of a Dask scheduler whose workers simulate.")
    timeout: float | None = option(None, "Seconds after which a run is stopped, and has failed.")
    checkpoint: str | Path | None = option(
        None, "A folder in which each run is kept. The same call resumes from it."
    )
    progress: bool = option(True, "Show progress, once a search has lasted a few seconds.")


@takes(CalibrationOptions)
def calibrate(
    simulate: Simulate, space: Bounds, table: Source, options: CalibrationOptions
) -> Calibration:
    """Find a simulation's parameters for a score, and test them on a period held out.

    Parameters
    ----------
    simulate : callable
        `simulate(params, table)` returns one number for each row. It always gets every row, in
        order, as a data frame. An exception or a NaN is a failed run, and the search goes on.
    space : dict or list
        The parameters, as the `bounds` of `optimize`.
    table : data frame or path
        The inputs and the observations, in equal steps of time.

    Returns
    -------
    Calibration
        With `params`, held-out `scores` and `sensitivity`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, toolkit
    >>> def reservoir(params, table):
    ...     return table["rain"].ewm(alpha=params["outflow"]).mean()
    >>> rng = np.random.default_rng(0)
    >>> days = pd.DataFrame({"rain": rng.exponential(size=999)})
    >>> days["flow"] = reservoir({"outflow": 0.2}, days) + rng.normal(0, 0.01, 999)
    >>> space = {"outflow": (0.01, 1)}
    >>> calibration = toolkit.calibrate(reservoir, space, days, observed="flow", evaluations=50)
    >>> round(calibration.params["outflow"], 2)
    0.2
    """
    if not callable(simulate):
        raise ToolkitError(f"The simulation must be a function, and not {simulate!r}.")
    if options.observed is None and not is_dataset(table):
        raise ToolkitError("Name the column to match, with --observed.")
    cells = read_table(table, options.part(ReadOptions))
    selection = with_dataset_roles(cells, replace(options.part(Selection), target=options.observed))
    timeline = Timeline.read(cells, options.time)
    criteria = Criteria.read(cells, selection, options.fitness, options.require)
    cases = criteria.leading
    read_strata(cases, options.by)  # a mistake in it must not wait for the search
    periods = divide(timeline, cases.rows, options.warm_up, options.test_from)
    for rows in (periods.earlier, periods.later):
        criteria.refuse_unscorable(rows, timeline.stretch(rows))

    frame, about_columns = as_frame(table, cells, cases.column)
    calibrator = Calibrator(
        Simulation(simulate, frame, timeline, periods.both),
        criteria,
        space,
        with_budget(options.optimizer, evaluations=options.evaluations, seconds=options.seconds),
        options.start,
        as_constraints(options.constraints),
        Executor(options.n_jobs, options.cluster, options.timeout),
        None if options.checkpoint is None else Path(options.checkpoint),
        options.seed,
        options.progress,
    )
    diagnostic_budget(options.diagnostic_runs, calibrator.space, 0)
    at_start, about_start = calibrator.try_start()

    final = calibrator.search(periods.earlier, "search")
    splits = [Split(final, periods.later)]
    if options.both_ways:
        splits.insert(0, Split(calibrator.search(periods.later, "reverse"), periods.earlier))
        final = calibrator.search(periods.both, "whole")
    runs = diagnostic_budget(options.diagnostic_runs, calibrator.space, final.result.evaluations)
    diagnosis = calibrator.diagnose(final, runs) if runs else None

    notes = [*cells.notes, *note_codes({cases.column.name: cases.column.codes}), *about_columns]
    notes += about_start
    if not timeline.has_dates and options.time is None:
        notes.append(f"{cells.name} has no dates, so its rows are taken as equal steps in order.")
    if periods.warm_up:
        notes.append(f"The warm-up, {timeline.stretch(np.arange(periods.warm_up))}, is not scored.")
    if blank := len(cells) - periods.warm_up - len(periods.both):
        notes.append(f"Simulated and not scored: {counted(blank, 'row')} with no observation.")
    return _conclude(calibrator, periods, splits, final, at_start, diagnosis, options.by, notes)
