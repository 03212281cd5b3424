"""`calibrate`: a simulation's best parameters, and their score on a period held out."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from toolkit.calibration.band import check_quantiles, predict_quantiles
from toolkit.calibration.criteria import (
    DEFAULT_FITNESS,
    DEFAULT_FOR_LEVELS,
    Criteria,
    Scorer,
    as_forecast,
    scoreboard,
    seasonal_climatology,
)
from toolkit.calibration.diagnosis import Diagnosis, parameter_frame, sobol_points
from toolkit.calibration.periods import Periods, divide
from toolkit.calibration.report import render
from toolkit.calibration.search import Calibrator, Optimum, Stage
from toolkit.calibration.simulation import Simulate, Simulation
from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness
from toolkit.core.search.driver import Progress
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.text import counted, listed
from toolkit.data.cases import read_strata
from toolkit.data.derived import derived_columns
from toolkit.data.distributions import checked_levels, quantile_name
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, is_dataset, read_table
from toolkit.data.forecasts import Forecast
from toolkit.data.options import Texts, option, several
from toolkit.data.record import Record
from toolkit.data.selection import OutcomeOptions, Selection
from toolkit.data.timeline import Timeline
from toolkit.forecasting.options import SeedOption, takes
from toolkit.optimization.result import OptimizeResult
from toolkit.optimization.space import Bounds, Params
from toolkit.reports.report import Report
from toolkit.reports.results import Findings, estimates_frame
from toolkit.verification.assessment import Assessment, ScoredFindings, assess

DEFAULT_OPTIMIZER = "gauss-newton"
_MOST_FRONT_POINTS = 12  # each takes a run to score
_JACKKNIFE_PARTS = 10


class Period(NamedTuple):
    """The stretches of time that one search saw and was tested on, and what it found."""

    calibrated_on: str
    tested_on: str
    in_sample: dict[str, float]
    best: dict[str, object]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeriesFindings(ScoredFindings):
    """What the test showed of one observed series."""

    kinds: list[str]
    """That of each assessment."""
    series: pd.DataFrame
    shares: dict[str, Estimate]
    """Of held-out rows: those at or below each quantile, and those within the "band"."""

    @property
    def coverage(self) -> pd.DataFrame:
        return estimates_frame(self.shares, "quantile") if self.shares else pd.DataFrame()


def _stack(by_series: Mapping[str, SeriesFindings], attribute: str) -> pd.DataFrame:
    frames = {name: getattr(findings, attribute) for name, findings in by_series.items()}
    return pd.concat(frames, names=["series"]) if len(frames) > 1 else frames.popitem()[1]


def _stacked(attribute: str) -> cached_property[pd.DataFrame]:
    return cached_property(lambda result: _stack(result.by_series, attribute))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Findings):
    """What `calibrate` found. It also has the attributes of `Findings`.

    With several observed series, the frames of held-out scores and `coverage` have the series'
    name as a first level of their index, and `series` has it in a column "series".

    Attributes
    ----------
    params : dict or ndarray
        The best parameters, as the simulation takes them. Of a front, the most balanced.
    scores, by, baselines, differences, no_skill : DataFrame
        As `verify` gives them, on the held-out rows. The baselines are "start" and "seasonal
        climatology".
    parameters : DataFrame
        For each, its `value`, any `bound` that it is on, and the `least` and `most` among the
        sets that fit about as well.
    correlations : DataFrame
        Near 1 or -1 for two parameters that make up for each other.
    sensitivity : DataFrame
        For each, its `total` share of the variance of the linearised series. With
        `diagnostic_runs`, Sobol's `total` index with its `low` and `high`, and the `first_order`.
    series : DataFrame
        By time: `observed`, `simulated`, the `period`, the `block` that intervals resample, and
        any quantiles, as in `quantile_0.05`.
    coverage : DataFrame
        The share of held-out rows at or below each quantile, and within the outer two: the "band".
    front : DataFrame
        For several scores, points along the front with their in-sample and held-out scores.
    trials : DataFrame
        A row for each run of the search that gave `params`, as `optimize` lists them.
    runs : dict
        How many runs were spent on the "search", the "diagnostics" and the "series".
    """

    by_series: dict[str, SeriesFindings]
    parameters: pd.DataFrame
    front: pd.DataFrame
    trials: pd.DataFrame
    runs: dict[str, int]
    repeats: int
    """How many runs each series is the mean of: 1, unless the simulation is noisy."""
    search: OptimizeResult
    """The one that gave `params`."""
    periods: list[Period]
    """That search's first."""
    diagnosis: Diagnosis | None
    goals: Sequence[tuple[str, Fitness]]
    """Each score that was calibrated for, after its kind."""
    required_kinds: set[str]
    levels: list[float]

    scores = _stacked("scores")
    by = _stacked("by")
    baselines = _stacked("baselines")
    differences = _stacked("differences")
    no_skill = _stacked("no_skill")
    coverage = _stacked("coverage")

    @property
    def params(self) -> Params:
        return self.search.params

    @cached_property
    def series(self) -> pd.DataFrame:
        series = _stack(self.by_series, "series")
        return series if len(self.by_series) == 1 else series.reset_index(0)

    @property
    def sensitivity(self) -> pd.DataFrame:
        return self.diagnosis.sensitivity if self.diagnosis else pd.DataFrame()

    @property
    def correlations(self) -> pd.DataFrame:
        return self.diagnosis.correlations if self.diagnosis else pd.DataFrame()

    def _render(self) -> Report:
        return render(self)


@dataclass(frozen=True, eq=False)
class _Test:
    """One observed series, against the searches that did not see it. Their rows are pooled."""

    criteria: Criteria
    place: int
    """Among the observed series."""
    optima: Sequence[Optimum]
    timeline: Timeline

    def findings(
        self, periods: Periods, levels: list[float], seed: int, by: str | None
    ) -> SeriesFindings:
        series = self._series(periods, levels)
        return SeriesFindings(
            assessments=[self._assess(kind, seed, by) for kind in self.criteria.cases],
            kinds=list(self.criteria.cases),
            series=series,
            shares=check_quantiles(series, levels, seed) if levels else {},
        )

    def _pool(self, whole_series: Sequence[Array]) -> Array:
        """Join each search's values in the rows that it held out."""
        pairs = zip(whole_series, self._held_out, strict=True)
        return np.concatenate([values[rows] for values, rows in pairs])

    @cached_property
    def _held_out(self) -> list[Array]:
        return [self.criteria.among(optimum.stage.held_out) for optimum in self.optima]

    def _mean(self, runs: Array, left_out: int | None = None) -> Array:
        is_kept = (np.arange(len(runs)) % _JACKKNIFE_PARTS != left_out) | (len(runs) == 1)
        return np.asarray(runs[is_kept, self.place].mean(axis=0))

    def _assess(self, kind: str, seed: int, by: str | None) -> Assessment:
        cases, timeline = self.criteria.cases[kind], self.timeline
        runs = {"simulated": [optimum.runs for optimum in self.optima]}
        starts = [optimum.at_start for optimum in self.optima if optimum.at_start is not None]
        if len(starts) == len(self.optima):
            runs["start"] = starts

        def forecast(name: str, left_out: int | None = None) -> Forecast:
            means = [self._mean(of_search, left_out) for of_search in runs[name]]
            return as_forecast(cases.target, name, self._pool(means))

        simulated, *baselines = map(forecast, runs)
        if timeline.has_dates:
            seasonal = [
                seasonal_climatology(cases, self.criteria.among(optimum.stage.fitted), timeline)
                for optimum in self.optima
            ]
            baselines.append(cases.target.certain("seasonal climatology", self._pool(seasonal)))
        parts = range(_JACKKNIFE_PARTS if max(map(len, runs["simulated"])) > 1 else 0)
        jackknives = {name: [forecast(name, part) for part in parts] for name in runs}
        board = scoreboard(cases, np.concatenate(self._held_out), timeline, seed, by)
        return assess(replace(board, jackknives=jackknives), [simulated], baselines)

    def _series(self, periods: Periods, levels: list[float]) -> pd.DataFrame:
        """Tabulate the whole record. A test row is from the search that did not see it."""
        observed, timeline = self.criteria.observed, self.timeline
        places, held_out = np.arange(len(observed)), np.concatenate(self._held_out)
        is_earlier = places < periods.test_start
        names = ["warm-up", "test" if len(self.optima) > 1 else "calibration"]
        means = [self._mean(optimum.runs) for optimum in self.optima]
        columns = {
            "observed": observed,
            "simulated": np.where(is_earlier, means[0], means[-1]),
            "period": np.select([places < periods.warm_up, is_earlier], names, "test"),
            "block": pd.Series(timeline.blocks(held_out), held_out, "Int64").reindex(places).array,
        }
        if levels:
            bands = [
                predict_quantiles(observed, mean, self.criteria.among(optimum.stage.fitted), levels)
                for mean, optimum in zip(means, self.optima, strict=True)
            ]
            quantiles = np.where(is_earlier, bands[0].T, bands[-1].T)
            columns |= zip(map(quantile_name, levels), quantiles, strict=True)
        return pd.DataFrame(columns, timeline.times)


def _front(calibrator: Calibrator, optimum: Optimum) -> pd.DataFrame:
    """Score points from along the front on the held-out rows."""
    space, front, stage = calibrator.space, optimum.result.front, optimum.stage
    points = front.x[np.argsort(front.values[:, 0])]
    picked = np.unique(np.linspace(0, len(points) - 1, _MOST_FRONT_POINTS).round().astype(int))
    scorers = {
        "in-sample": Scorer(calibrator.observed, stage.fitted),
        "held out": Scorer(calibrator.observed, stage.held_out),
    }
    rows = []
    for point in points[picked].tolist():
        row = dict(zip(space.parameters, point, strict=True))
        (params,) = space.params(space.genes(row)[np.newaxis])
        values = calibrator.repeat(stage, params, len(optimum.runs)).mean(axis=0)
        for period, scorer in scorers.items():
            row |= {f"{spec} {period}": score for spec, score in scorer.scores(values).items()}
        rows.append(row)
    return pd.DataFrame(rows)


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions(SeedOption, OutcomeOptions, ReadOptions):
    """An event or classes cut the observed and the simulated series alike."""

    observed: str | Sequence[str] | Mapping[str, float] | None = option(
        None,
        "The column to match, which for a data set is by default its target. A row where it is "
        "blank is simulated, and not scored. Several count alike, or as a dict's weights say.",
    )
    fitness: Scores | None = option(
        None,
        "The score to calibrate for. Several give a front. By default kge, or nse where the "
        "observations' zero is arbitrary, as for heads or anomalies.",
    )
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
    assimilates: bool = option(
        False, "The simulation reads earlier observations, so those of the test are not hidden."
    )
    inputs: Texts = option(
        None,
        "Columns that follow the observations closely and owe them nothing, so are not hidden.",
    )
    quantiles: Sequence[float] = option(
        (), "Add these quantiles of the observation to `series`, from the calibration's errors."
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
        "Further runs, for what the data cannot tell. By default about one for each parameter. "
        "More also pay for Sobol's indices over the whole space, and 0 leaves all this out.",
    )
    seconds: float | None = option(None, "Start no step of a search after this long.")
    stop_at: float | None = option(None, "End a search once its in-sample score is this good.")
    callback: Callable[[Progress], object] | None = option(
        None, "Given a search's `Progress` after each batch. `StopIteration` ends that search."
    )
    optimizer: str | Optimizer = option(
        DEFAULT_OPTIMIZER, "By default, one that linearises the series wherever that can be done."
    )
    constraints: object = option(
        (), "Functions of the parameters that are met at or below zero, or SciPy's constraints."
    )
    n_jobs: int | None = option(None, "How many processes simulate. -1 is one for each core.")
    cluster: str | None = option(None, "The address of a Dask scheduler whose workers simulate.")
    asynchronous: bool = option(
        False, "Start a run whenever a worker is free. A search then no longer repeats by its seed."
    )
    timeout: float | None = option(None, "Seconds after which a run is stopped, and has failed.")
    checkpoint: str | Path | None = option(
        None, "A folder in which each run is kept. The same call resumes from it."
    )
    recheck: bool = option(
        True, "On resuming, run the best point again, and refuse a simulation that has changed."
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
        `simulate(params, table)` returns one number for each row, or a column for each observed
        series. It always gets every row, in order, as a data frame, in which the test period's
        observations are blank. An exception or a NaN is a failed run, and the search goes on.
    space : dict or list
        The parameters, as the `bounds` of `optimize`.
    table : data frame or path
        The inputs and the observations, in equal steps of time.

    Returns
    -------
    Calibration
        With `params`, held-out `scores` and the simulated `series`.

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
    record = Record(table, read_table(table, options.part(ReadOptions)))
    timeline = Timeline.read(record.table, options.time)
    fitness = DEFAULT_FITNESS if options.fitness is None else options.fitness
    observed = _read_observed(record, fitness, options)
    periods = _divide(timeline, observed, options)
    if options.fitness is None and not all(each.suits_kge(periods.earlier) for each in observed):
        observed = _read_observed(record, DEFAULT_FOR_LEVELS, options)
    levels = (
        np.unique(checked_levels(options.quantiles)).tolist() if np.size(options.quantiles) else []
    )
    calibrator = Calibrator(observed, space, options)
    points = sobol_points(options.diagnostic_runs, calibrator.space)

    frame, numbers, about_inputs = record.inputs([criteria.leading.column for criteria in observed])
    scored = {criteria.name: criteria.among(periods.both) for criteria in observed}
    simulation = Simulation(simulate, frame, timeline, scored)
    honest = {record.table.find(name) for name in several(options.inputs)}
    if both := sorted(honest & scored.keys()):
        raise ToolkitError(f"inputs= has the observed {listed(both)}. Give assimilates=True.")
    others = {name: values for name, values in numbers.items() if name not in {*honest, *scored}}
    derived = {} if options.assimilates else derived_columns(others, [numbers[n] for n in scored])

    def hiding(rows: Array, copies: Iterable[str]) -> Simulation:
        columns = {name: numbers[name] for name in (*scored, *copies)}
        return simulation if options.assimilates else simulation.hiding(rows, record, columns)

    earlier, later = periods.earlier, periods.later
    stages, starts = [Stage("search", earlier, later, hiding(later, derived))], []
    if options.both_ways:
        stages.insert(0, Stage("reverse", later, earlier, hiding(earlier, derived)))
    certain = [name for name, is_same in derived.items() if is_same]
    for stage in stages:
        seeing = hiding(stage.held_out, certain) if len(certain) < len(derived) else None
        starts.append(calibrator.try_start(stage, simulation, list(derived), seeing))
    optima = list(map(calibrator.search, stages, starts))
    searches = list(optima)
    if options.both_ways:
        searches.insert(0, calibrator.search(Stage("whole", periods.both, np.empty(0), simulation)))
    final = searches[0]
    diagnosis = None if options.diagnostic_runs == 0 else calibrator.diagnose(final, points)

    by_series = {}
    for place, criteria in enumerate(observed):
        test = _Test(criteria, place, optima, timeline)
        by_series[criteria.name] = test.findings(periods, levels, options.seed, options.by)
    leading = observed[0]
    front = _front(calibrator, optima[-1]) if len(leading.scores) > 1 else pd.DataFrame()
    is_hidden = stages[0].simulation is not simulation
    best = calibrator.space.genes(final.result.params)
    about_start = [start for start in starts if isinstance(start, str)]
    if options.start is None:
        about_start += ["No start was given, so the baseline 'start' is the middle of each range."]
    trials, goals = final.result.trials, zip(final.result.goals, leading.goals, strict=True)
    return Calibration(
        notes=[
            *record.table.notes,
            *about_inputs,
            *about_start[:1],
            *_about_hiding(options.assimilates, is_hidden, record.table.name, list(derived)),
            *_about_rows(record.table.name, timeline, periods, scored, options),
        ],
        by_series=by_series,
        parameters=parameter_frame(calibrator.space, best, diagnosis.good if diagnosis else None),
        front=front,
        trials=trials.rename(columns={old: new for old, new in goals if new not in trials}),
        runs={
            "search": sum(optimum.result.evaluations for optimum in searches),
            "diagnostics": len(diagnosis.trials) if diagnosis else 0,
            "series": calibrator.other_runs,
        },
        repeats=max(len(optimum.runs) for optimum in optima),
        search=final.result,
        periods=[_period(optimum, timeline) for optimum in searches],
        diagnosis=diagnosis,
        goals=leading.scores,
        required_kinds={kind for kind, _ in leading.requirements},
        levels=levels,
    )


def _read_observed(record: Record, fitness: Scores, options: CalibrationOptions) -> list[Criteria]:
    given, selection = options.observed, options.part(Selection)
    if given is None:
        given = record.with_roles(selection).target
    names = [record.table.find(name) for name in several(given)]
    if not names or len(set(names)) < len(names):
        raise ToolkitError(f"--observed must name each column to match once, unlike {given!r}.")
    weights = list(given.values()) if isinstance(given, Mapping) else [1.0] * len(names)
    observed: list[Criteria] = []
    for name, weight in zip(names, weights, strict=True):
        if not (isinstance(weight, Real) and 0 < weight < math.inf):
            raise ToolkitError(f"The weight of {name!r} must be above 0, and not {weight!r}.")
        chosen = record.with_roles(replace(selection, target=name))
        observed.append(Criteria.read(record, chosen, fitness, options.require, weight))
        read_strata(observed[-1].leading, options.by)  # a mistake must not wait for the search
    return observed


def _divide(
    timeline: Timeline, observed: Sequence[Criteria], options: CalibrationOptions
) -> Periods:
    """Give all the series the same periods, in each of which each must be fit to score."""
    rows = np.unique(np.concatenate([criteria.leading.rows for criteria in observed]))
    periods = divide(timeline, rows, options.warm_up, options.test_from)
    for criteria in observed:
        for part in (periods.earlier, periods.later):
            which = f", for {criteria.name!r}" if len(observed) > 1 else ""
            criteria.refuse_unscorable(criteria.among(part), timeline.stretch(part) + which)
    return periods


def _period(optimum: Optimum, timeline: Timeline) -> Period:
    fitted, held_out = optimum.stage.fitted, optimum.stage.held_out
    tested_on = timeline.stretch(held_out) if len(held_out) else ""
    return Period(timeline.stretch(fitted), tested_on, optimum.scores, optimum.result.best)


def _about_hiding(assimilates: bool, is_hidden: bool, table: str, derived: list[str]) -> list[str]:
    if assimilates:
        return ["The simulation was given the test period's observations, to assimilate."]
    if is_hidden:
        also = f", with their copies in {listed(derived)}" if derived else ""
        remedy = " Name any that is an honest input in inputs=." if derived else ""
        return [f"The test period's observations were hidden from the simulation{also}.{remedy}"]
    return [
        f"The program gets no copy of {table} as text, so the test period's observations "
        "could not be hidden. The held-out scores are honest only if it does not read them."
    ]


def _about_rows(
    table: str,
    timeline: Timeline,
    periods: Periods,
    scored: Mapping[str, Array],
    options: CalibrationOptions,
) -> list[str]:
    notes = []
    if not timeline.has_dates and options.time is None:
        notes.append(f"{table} has no dates, so its rows are taken as equal steps in order.")
    if periods.warm_up:
        notes.append(f"The warm-up, {timeline.stretch(np.arange(periods.warm_up))}, is not scored.")
    for name, rows in scored.items():
        if blank := len(timeline.times) - periods.warm_up - len(rows):
            which = f" of {name!r}" if len(scored) > 1 else ""
            lacking = "observation" if options.weights is None else "weight or no observation"
            notes.append(
                f"Simulated and not scored: {counted(blank, 'row')} with no {lacking}{which}."
            )
    return notes
