"""The pipeline of `fit` and `compare`: from a table to its methods' scores on held-out rows.

`CrossValidator` reads the cases, makes the folds, runs a job for each fit, and assesses the pooled
predictions. Jobs may run in other processes.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypedDict, cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import PluginError, ResourceError, ToolkitError
from toolkit.core.fitness.objective import Scores, listed_scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, PlainTotals
from toolkit.core.models.folds import DEFAULT_FOLDS, Fold, TimeBlocks
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.runs.run import PlainRun, ResumableRun
from toolkit.core.text import listed
from toolkit.data.cases import Cases, read_observations
from toolkit.data.datasets import Dataset
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, read_table
from toolkit.data.forecasts import Forecast, Outputs, Requested
from toolkit.data.frames import find_named
from toolkit.data.grids.windows import summariser
from toolkit.data.predictors import Predictors, note_windows
from toolkit.data.recent_errors import starting_from
from toolkit.data.schema import Schema, written
from toolkit.data.selection import Selection, in_brief
from toolkit.data.training_data import read_training_data
from toolkit.forecasting.baseline_model import FromBaseline, repeats_baseline, repeats_probabilities
from toolkit.forecasting.encoders import Calendar
from toolkit.forecasting.features import as_trained
from toolkit.forecasting.folds import (
    closest_fit,
    describe_folds,
    forward_fold,
    forward_numbers,
    held_out_folds,
    inner_cv,
    pooled,
    rows_of,
    units_of,
)
from toolkit.forecasting.forecaster import Forecaster, train_forecaster
from toolkit.forecasting.inspection.effects import Permuted, Shuffle
from toolkit.forecasting.method import Method, ModelSpec, OptimizerSpec
from toolkit.forecasting.model_file import from_document, to_document
from toolkit.forecasting.options import TrainingOptions
from toolkit.targets.target import Target
from toolkit.verification.assessment import Assessment, assess
from toolkit.verification.bootstrap import Bootstrap
from toolkit.verification.scoreboard import Scoreboard

MOST_ROWS = 100_000
"""Neighbouring cells say much the same, so more of them cost time and teach little."""
_FEWEST_OF_A_CLASS = 3_000
_BIASES = np.geomspace(0.25, 4, 25)


def with_predictors(cases: Cases) -> Cases:
    """Read the predictors, and say what a model will get of them."""
    cases, reading_notes = read_training_data(cases)
    notes = [*cases.notes, *_describe(cases.schema, cases.data.X), *reading_notes]
    return replace(cases, notes=list(dict.fromkeys(notes)))


def _describe(schema: Schema, frame: pd.DataFrame) -> list[str]:
    in_table = [column for column in schema.predictors if column.made_from and not column.source]
    notes = [f"Predictors: {listed((column.name for column in in_table), 20)}."] if in_table else []
    if categories := [column.name for column in in_table if column.type == "category"]:
        notes.append(f"Read as categories: {listed(categories, 20)}.")
    for column in in_table:
        if column.type == "time":
            cycles = ", ".join(Calendar.learn(column, frame[column.name]).cycles)
            if cycles:
                notes.append(f"{column.name!r}: the model gets {cycles}.")
        if column.outliers:
            values = ", ".join(map(written, column.outliers))
            notes.append(
                f"{column.name!r} has outliers, which are kept: {values}. If one means missing, "
                "give it to --missing."
            )
    if sources := list(dict.fromkeys(column.source for column in schema.predictors if column.lag)):
        changes = ", and the changes since" if any(column.is_change for column in schema) else ""
        notes.append(f"Also {listed(sources, 20)} as of {', '.join(schema.lags)} ago{changes}.")
    if schema.delay:
        station = schema.with_role("station")
        where = f" at each {station.name!r}" if station else ""
        what = f"errors of {schema.baseline.name!r}" if schema.baseline else "outcomes"
        notes.append(f"Also the recent {what}{where}, from rows at least {schema.delay} older.")
        if not schema.with_role("start"):
            notes[-1] += " No start or lead is known, so that delay must cover the lead."
    notes += note_windows(schema)
    if members := schema.members:
        notes.append(f"One ensemble of {len(members)} members: {in_brief(members)}.")
    return notes


def _training_rows(data: Dataset, rows: Array | None = None) -> Array | None:
    """Choose the rows to train on, among some or all. Of a table, that is every one."""
    if not data.places:
        return rows
    rows = np.arange(len(data.y)) if rows is None else rows
    return np.asarray(
        rows[np.random.default_rng(0).random(len(data.y))[rows] < _training_share(data)]
    )


def _training_share(data: Dataset) -> float:
    """A rare event needs more rows."""
    rarest = np.bincount(data.y) if data.y.dtype.kind == "i" else np.array([np.inf])
    return float(max(MOST_ROWS / len(data.y), _FEWEST_OF_A_CLASS / rarest[rarest > 0].min()))


def _note_training(cases: Cases) -> list[str]:
    notes, leading = [], cases.windowed.leading
    if cases.data.places and (share := _training_share(cases.data)) < 1:
        notes.append(f"Models learn from a random {share:.1%} of the rows, and are scored on all.")
    if leading:
        trained_for = cases.objective.fitness.spec
        notes.append(
            f"Models train for {trained_for}, and then their threshold is set for {leading.spec}."
        )
    return notes


def _with_window_threshold(
    score: Fitness | None, fitted: Forecaster, data: Dataset, rows: Array | None = None
) -> Forecaster:
    """Move the threshold to where a score of neighbourhoods is best on the training fields.

    The candidates warn from a quarter as often as the event occurs to four times as often.
    """
    if score is None or fitted.labels is None:
        return fitted
    part = data if rows is None else data.take(rows)
    values = fitted.values(Predictors(part.X))
    totals = PlainTotals(np.ones(len(values)) if part.weights is None else part.weights)
    cuts = np.unique(np.quantile(values, 1 - np.minimum(part.y.mean() * _BIASES, 1)))
    reads = summariser(score, part.places)
    scores = np.array([score(reads.resampled(totals, part.y, values >= cut)) for cut in cuts])
    best = np.nan_to_num(score.merit(scores), nan=-np.inf).argmax()
    moved = fitted.with_threshold(cuts[best]).with_provenance({"threshold_for": score.spec})
    return replace(moved, result=replace(moved.result, value=float(scores[best])))


KeptModel = Forecaster | dict[str, Any]
"""A forecaster, or the document that stores it."""


@dataclass(frozen=True, eq=False)
class FitJob:
    method: Method
    schema: Schema
    target: Target
    fold: int | None = None
    """None for the final model."""
    is_forward: bool = False
    is_stored: bool = True
    """False keeps a model as an object, which may hold what no file can."""
    permutation: Shuffle | None = None
    threshold_for: Fitness | None = None
    """A score of neighbourhoods, for which the threshold is chosen once the model is trained."""


class Outcome(TypedDict, total=False):
    """What a job gave. It is empty if a forward fold had too few earlier rows to learn from."""

    outputs: Outputs
    ranks: Array
    """Where the held-out rows stand on the fold's own curve, if its model has one."""
    met: bool
    """Whether a rule met the requirements."""
    repeats: bool
    """Whether the outputs are those of a final model that only repeats its baseline."""
    permuted: Permuted | None
    model: KeptModel
    """The final model, or a fold's if it has a front."""


def perform(
    shared: tuple[Dataset, Sequence[Fold]], job: FitJob, checkpoint: Checkpoint | None = None
) -> Outcome:
    data, folds = shared

    def trained_on(rows: Array | None) -> Forecaster:
        sample = _training_rows(data, rows)
        part = data if sample is None else data.take(sample)
        if data.doubt:  # held out whole, its values could teach the model nothing
            part = replace(part, groups=None)
        return train_forecaster(job.method, part, job.schema, job.target, checkpoint)

    if job.fold is None:
        return {
            "model": _keep(_with_window_threshold(job.threshold_for, trained_on(None), data), job)
        }
    train, _ = forward_fold(folds, job.fold) if job.is_forward else folds[job.fold]
    try:
        fitted, met = closest_fit(partial(trained_on, train))
    except ToolkitError as error:
        if not job.is_forward or isinstance(error, PluginError | ResourceError):
            raise
        return {}
    fitted = _with_window_threshold(job.threshold_for, fitted, data, train)
    outcome = predict_held_out(fitted, job, data, folds) | Outcome(met=met)
    return outcome | {"model": _keep(fitted, job)} if fitted.points else outcome


def predict_held_out(
    fitted: Forecaster, job: FitJob, data: Dataset, folds: Sequence[Fold]
) -> Outcome:
    """Predict the held-out rows of the job's fold."""
    test = folds[cast(int, job.fold)][1]
    permuted = job.permutation.forecasts(fitted, data, test) if job.permutation else None
    outputs = fitted.outputs(Predictors(rows_of(data, test)))
    outcome = Outcome(outputs=outputs, permuted=permuted)
    if fitted.curve and fitted.threshold is not None and "margin" in outputs:
        outcome["ranks"] = fitted.curve.ranks(outputs["margin"] + fitted.threshold)
    return outcome


def repeat_baseline(
    final: Forecaster, job: FitJob, data: Dataset, folds: Sequence[Fold]
) -> Outcome:
    """Give a fold the forecasts of a final model that only repeats its baseline.

    Unless the baseline is a probability, that model learned its probabilities from the held-out
    rows too. They are left out, so that the fold keeps its own.
    """
    outcome = predict_held_out(final, job, data, folds) | Outcome(repeats=True)
    if not repeats_probabilities(final.state):
        outputs = outcome["outputs"]
        outcome["outputs"] = {key: outputs[key] for key in outputs if key != "probability"}
    return outcome


def overlay(outcome: Outcome, repeated: Outcome) -> Outcome:
    """Put what `repeat_baseline` gave in the place of a fold's own, if that was fitted."""
    if not outcome:
        return outcome
    return outcome | repeated | Outcome(outputs={**outcome["outputs"], **repeated["outputs"]})


def _predict_as_baseline(
    shared: tuple[Dataset, Sequence[Fold]], job: FitJob, checkpoint: Checkpoint | None = None
) -> list[Outcome]:
    """Fit the final model. If it only repeats the baseline, give its outcome for each fold."""
    final = restore(perform(shared, replace(job, is_stored=False), checkpoint)["model"])
    numbers = range(len(shared[1])) if repeats_baseline(final.state) else ()
    return [repeat_baseline(final, replace(job, fold=number), *shared) for number in numbers]


def _keep(fitted: Forecaster, job: FitJob) -> KeptModel:
    return to_document(fitted) if job.is_stored else fitted


def restore(model: KeptModel) -> Forecaster:
    return model if isinstance(model, Forecaster) else from_document(model)


_FEWEST_LEAK_ROWS = 30  # in fewer, a column can separate the target by luck
_MOST_LEAK_ROWS = 20_000
_ROWS_A_CATEGORY = 10


def _likely_leaks(cases: Cases) -> list[str]:
    """List the predictors that nearly decide the target by themselves."""
    if len(cases.rows) < _FEWEST_LEAK_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(len(cases.rows))[:_MOST_LEAK_ROWS]
    y, frame = cases.data.y[rows], rows_of(cases.data, rows)
    # The target's own past is known when the forecast is made, however well it persists.
    others = [
        column.name
        for column in cases.schema.predictors
        if (column.source or column.name) != cases.column.name
    ]
    return [
        name
        for name in others
        if any(cases.target.nearly_decides(values, y) for values in _orderings(frame[name], y))
    ]


def _orderings(column: pd.Series, y: Array) -> list[Array]:
    """The column as numbers. Being missing may be the leak, as for a size where nothing fell."""
    if column.dtype.kind == "M":  # folds keep days apart, but a report's time may mark an event
        return [column.isna().to_numpy(float)]
    if not pd.api.types.is_numeric_dtype(column):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        if (codes.max() + 1) * _ROWS_A_CATEGORY > len(y):
            return []
        return [(np.bincount(codes, y) / np.bincount(codes))[codes]]
    if column.notna().all():
        return [column.to_numpy(float)]
    return [column.rank(na_option=end).to_numpy(float) for end in ("top", "bottom")]


# A sure difference may still be too small to matter: forward models learn from fewer rows.
_NOTICEABLE = 0.03
_NOTICEABLE_SHARE = 0.05
_AMPLE_ROWS, _AMPLE_OF_A_CLASS = 500_000, 20_000


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """One way to hold rows out, and what each method gave for them."""

    folds: Sequence[Fold]
    outputs: list[Outputs]
    """By method, for every row of the data, with NaN where a row was not tested."""
    unmet: list[int]
    """By method, the folds in which no rule met the requirements."""

    @property
    def rows(self) -> Array:
        return np.sort(np.concatenate([test for _, test in self.folds]))


@dataclass(frozen=True)
class ForwardScore:
    """One method's fitness when later rows may inform earlier ones, and when they may not."""

    fitness: str
    all_folds: Estimate
    same_rows: Estimate
    """The ordinary folds' score on just the rows that are predicted forward."""
    forward: Estimate
    rows: int
    leads: bool
    """Whether the last two clearly differ, so that the forward figure is the one to report."""


@dataclass(frozen=True)
class ReturningScore:
    """One method's fitness where a predictor's values return in new rows, and where they do not."""

    column: str | None
    known: Estimate
    new: Estimate
    known_leads: bool


@dataclass(frozen=True)
class FoldChecks:
    """What the folds show of how far the held-out scores can be trusted."""

    fold_count: int
    forward: ForwardScore | None
    """Of the best method, if the rows are in order of time."""
    unmet: dict[str, int]
    """By method, the folds in which no rule met the requirements."""
    absent: dict[str, int]
    """By class, the folds that had none to learn from."""
    leaks: list[str]
    returning: ReturningScore | None
    """Of the best method, if the rows leave that in doubt."""

    @property
    def is_forward(self) -> bool:
        """Whether the scores are only of rows that were predicted from earlier ones."""
        return bool(self.forward and self.forward.leads)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The methods' predictions of held-out rows, and their scores."""

    everything: OutOfFold
    forward: OutOfFold | None
    board: Scoreboard
    """For its rows."""
    assessment: Assessment
    checks: FoldChecks


def _usual_folds(cases: Cases) -> int:
    """Half of a very large table teaches a model nearly as much as four fifths would."""
    census = cases.target.census(cases.data.y)
    is_ample = census.sum() >= _AMPLE_ROWS and census.min() >= _AMPLE_OF_A_CLASS
    return 2 if is_ample and cases.data.groups is None else DEFAULT_FOLDS


def _read_cases(table: Source, options: TrainingOptions) -> tuple[Cases, Requested]:
    """Read what a model learns from, and find the columns of the baselines."""
    selection = options.part(Selection)
    cells = read_table(table, options.part(ReadOptions), options.in_use(selection))
    requested = options.requested(cells, selection)
    specs = [] if options.fitness is None else listed_scores(options.fitness)
    fitness = specs[0] if specs else None
    cases = read_observations(cells, selection, fitness, options.require, requested)
    cases = with_predictors(starting_from(cases, requested))
    traded = tuple(cases.target.score(spec) for spec in specs[1:])
    cases.windowed.refuse_fronts(bool(traded))
    return replace(cases, traded=traded), requested


class CrossValidator:
    """The cases and folds that every method shares, the fits that they need, and their scores."""

    def __init__(self, table: Source, options: TrainingOptions) -> None:
        self._options, self._run = options, options.run or PlainRun(jobs=options.jobs)
        self.cases, self._requested = _read_cases(table, options)
        data, count = self.cases.data, options.folds or _usual_folds(self.cases)
        self.folds = held_out_folds(data, self.cases.target, count, options.seed)
        has_own_folds = data.cv is not None and not isinstance(data.cv, TimeBlocks)
        if has_own_folds and options.folds and options.folds != len(self.folds):
            raise ToolkitError(
                f"The data set has its own {len(self.folds)} folds, not {options.folds}. Leave "
                "out --folds, or replace its folds with --groups, --time or --shuffle."
            )
        self._other_reading, self._other_folds = data, []
        if doubt := data.doubt:
            other = replace(data, groups=doubt.groups if doubt.known_leads else None)
            with suppress(ToolkitError):  # as when one of its values has nearly all the events
                self._other_folds = held_out_folds(other, self.cases.target, count, options.seed)
            self._other_reading = other
        self.shared = (data, [*self.folds, *self._other_folds])
        self.description = describe_folds(data, self.folds)
        self._forward = forward_numbers(data, self.folds)
        scored = replace(data, X=np.empty((len(data.y), 0)), groups=units_of(data))
        board = Scoreboard.of(self.cases, scored, options.seed, options.by, by_season=True)
        self._baselines, usual = self._read_baselines(self.folds)
        self.board = replace(board, usual=usual, is_cross_validated=True)

    def _read_baselines(self, folds: Sequence[Fold]) -> tuple[list[Forecast], Forecast | None]:
        """Give them, and any climatology of the user's."""
        return self._requested.set_apart(self.cases.read_forecasts(self._requested, folds))

    @property
    def fits_a_method(self) -> int:
        # The last block is predicted from all the earlier ones either way.
        return len(self.folds) + len(self._forward[:-1]) + len(self._other_folds)

    def announce(self, about_folds: str) -> list[str]:
        """Pass the notes to the run before its work begins, and return them."""
        baseline_notes = [note for baseline in self._baselines for note in baseline.notes]
        notes = [*self.cases.notes, *_note_training(self.cases), *baseline_notes, about_folds]
        self._run.say(*notes)
        return notes

    def method(self, model: ModelSpec, optimizer: OptimizerSpec, fits: int) -> Method:
        """Make a method, and refuse one that cannot work. So many `fits` share any time limit."""
        options = self._options
        cases, objective, labels = self.cases, self.cases.objective, self.cases.target.class_labels
        if objective.constraints and not labels:
            raise ToolkitError("--require is for events, and this is a regression.")
        scores: Scores = [objective.fitness, *cases.traded] if cases.traded else objective.fitness
        is_ranked = len(labels) > 2 and getattr(cases.target, "ordered", False)
        method = Method(
            scores,
            model,
            optimizer,
            require=[constraint.text for constraint in objective.constraints] or None,
            confidence=options.confidence,
            cv=DEFAULT_FOLDS if cases.data.doubt else inner_cv(cases.data),
            random_state=options.seed,
            time_limit=options.time_limit and options.time_limit / fits,
            ensemble=cases.schema.members or None,
            bounds=cases.selection.bounds,
            pos_label=labels[-1] if len(labels) == 2 else None,
            order=list(labels) if is_ranked else None,
        )
        method.resolve(cases.target)
        if method.reads_at_face_value():
            cases.refuse_doubtful(self._schema_for(method).predictors)
        return method

    def _schema_for(self, method: Method) -> Schema:
        """A model that names its columns gets no other predictor."""
        names = [column.name for column in self.cases.schema.predictors]
        if wanted := method.configured_model().named_columns:
            names = find_named(wanted, names)
        return self.cases.schema.predicting_from(names)

    def final_job(self, method: Method) -> FitJob:
        """Make the job that fits a method to all the rows."""
        return FitJob(
            method,
            self._schema_for(method),
            self.cases.target,
            is_stored=isinstance(self._run, ResumableRun),
            threshold_for=self.cases.windowed.leading,
        )

    def fold_jobs(
        self, methods: Sequence[Method], permutation: Shuffle | None = None
    ) -> list[FitJob]:
        """List each method's folds, and then each method's forward or other ones."""
        jobs, numbers = [self.final_job(method) for method in methods], range(len(self.folds))
        ordinary = [
            replace(job, fold=number, permutation=permutation) for job in jobs for number in numbers
        ]
        forward = [
            replace(job, fold=number, is_forward=True)
            for job in jobs
            for number in self._forward[:-1]
        ]
        other_numbers = range(len(self.folds), len(self.shared[1]))
        others = [replace(job, fold=number) for job in jobs for number in other_numbers]
        return ordinary + forward + others

    def perform(self, jobs: Sequence[FitJob], one_at_a_time: bool) -> list[Outcome]:
        return self._run.map(perform, self.shared, jobs, one_at_a_time=one_at_a_time)

    def may_repeat_baseline(self, method: Method) -> bool:
        """Tell whether a method keeps the baseline as it is, unless it clearly beats it."""
        objective, model, _ = method.resolve(self.cases.target)
        with method.using_plugins():
            model = as_trained(model, self.cases.target, self.cases.schema)
        return isinstance(model, FromBaseline) and not objective.constraints

    def predict_as_baseline(
        self, methods: Sequence[Method], one_at_a_time: bool
    ) -> list[list[Outcome]]:
        """Give each method's outcomes by fold if its final model is the baseline, or else none."""
        jobs = [self.final_job(method) for method in methods]
        return self._run.map(_predict_as_baseline, self.shared, jobs, one_at_a_time=one_at_a_time)

    def pool(self, outcomes: Sequence[Outcome]) -> tuple[OutOfFold, OutOfFold | None]:
        """Pool the outcomes of `fold_jobs` over all folds, and over the forward ones."""
        method_count, remaining = len(outcomes) // self.fits_a_method, iter(outcomes)
        by_method = [list(islice(remaining, len(self.folds))) for _ in range(method_count)]
        everything = self._out_of_fold(self.folds, by_method)
        if not self._forward:
            return everything, None
        ahead = [[*islice(remaining, len(self._forward) - 1), fits[-1]] for fits in by_method]
        usable = [
            place for place in range(len(self._forward)) if all(fits[place] for fits in ahead)
        ]
        folds = [forward_fold(self.folds, self._forward[place]) for place in usable]
        ahead = [[fits[place] for place in usable] for fits in ahead]
        return everything, self._out_of_fold(folds, ahead)

    def _out_of_fold(
        self, folds: Sequence[Fold], by_method: Sequence[Sequence[Outcome]]
    ) -> OutOfFold:
        unmet = [sum(not fit["met"] for fit in fits) for fits in by_method]
        return OutOfFold(folds, [self._pooled(folds, fits) for fits in by_method], unmet)

    def _pooled(self, folds: Sequence[Fold], fits: Sequence[Outcome]) -> Outputs:
        outputs = {
            key: pooled(self.cases.data, folds, (fit["outputs"][key] for fit in fits))
            for key in fits[0]["outputs"]
            if all(key in fit["outputs"] for fit in fits)
        }
        if fits[0].get("repeats") and "margin" in outputs:
            # The final model's threshold has seen these rows, and the baseline's own has not.
            warns = self._read_baselines(folds)[0][0].scored
            outputs["prediction"] = np.where(np.isnan(outputs["margin"]), np.nan, warns)
            outputs["margin"] = np.copysign(outputs["margin"], warns - 0.5)
        return outputs

    def assess(
        self,
        names: Sequence[str],
        outcomes: Sequence[Outcome],
        repeating: Collection[str],
    ) -> HeldOut:
        """Rank and score the named methods. Those `repeating` the baseline get its score."""
        everything, forward = self.pool(outcomes)
        leading, baselines, forward_score = everything, self._baselines, None
        board, ranked = self._rank(names, everything, repeating, baselines)
        if forward:
            forward_score = self._forward_score(everything, forward, names.index(ranked[0].name))
        if forward and forward_score and forward_score.leads:
            leading = forward
            baselines = self._read_baselines(forward.folds)[0]
            best_before = ranked[0].name
            board, ranked = self._rank(names, forward, repeating, baselines)
            if ranked[0].name != best_before:
                best = names.index(ranked[0].name)
                forward_score = replace(self._forward_score(everything, forward, best), leads=True)

        target, y = self.cases.target, self.cases.data.y
        absent = np.sum([target.census(y[train]) == 0 for train, _ in self.folds], axis=0)
        checks = FoldChecks(
            len(self.folds),
            forward_score,
            unmet=dict(zip(names, leading.unmet, strict=True)),
            absent=dict(zip(target.class_names, absent.tolist(), strict=True)),
            leaks=_likely_leaks(self.cases),
            returning=self._returning_score(names, outcomes, ranked[0]),
        )
        baselines = [baseline.take(leading.rows) for baseline in baselines]
        assessment = assess(board, ranked, baselines)
        return HeldOut(everything, forward, board, assessment, checks)

    def _returning_score(
        self, names: Sequence[str], outcomes: Sequence[Outcome], best: Forecast
    ) -> ReturningScore | None:
        doubt, folds, fitness = self.cases.data.doubt, self._other_folds, self.cases.fitness
        if not (doubt and folds):
            return None
        first = len(names) * len(self.folds) + names.index(best.name) * len(folds)
        (outputs,) = self._out_of_fold(folds, [outcomes[first : first + len(folds)]]).outputs
        forecast = self.cases.target.as_forecast("", outputs)
        bootstrap = Bootstrap(self._other_reading, self._options.seed, is_cross_validated=True)
        other = bootstrap.score(fitness, forecast.scored, forecast.layout).estimate()
        leading = self.board.bootstrap.score(fitness, best.scored, best.layout).estimate()
        known, new = (leading, other) if doubt.known_leads else (other, leading)
        return ReturningScore(doubt.column, known, new, doubt.known_leads)

    def _rank(
        self,
        names: Sequence[str],
        predicted: OutOfFold,
        repeating: Collection[str],
        baselines: Sequence[Forecast],
    ) -> tuple[Scoreboard, list[Forecast]]:
        """Methods whose requirements held come first."""
        rows = predicted.rows
        is_all = np.array_equal(rows, np.arange(len(self.board.data.y)))
        board = self.board if is_all else self.board.take(rows)  # or all is resampled twice
        forecasts = [
            self.cases.target.as_forecast(name, outputs).take(rows)
            for name, outputs in zip(names, predicted.outputs, strict=True)
        ]
        for place in map(names.index, repeating):
            kept = baselines[0].take(rows)  # as written, and not as a model's quantiles
            forecasts[place] = replace(forecasts[place], scored=kept.scored, layout=kept.layout)

        def cost(forecast: Forecast) -> tuple[bool, float]:
            merit = float(board.fitness.merit(board.resampled(forecast)[board.fitness.spec].value))
            has_failed = not all(check["held"] for check in board.requirements(forecast))
            return has_failed, math.inf if math.isnan(merit) else -merit

        return board, sorted(forecasts, key=cost)

    def _forward_score(
        self, everything: OutOfFold, forward: OutOfFold, method: int
    ) -> ForwardScore:
        fitness, target, rows = self.cases.fitness, self.cases.target, forward.rows
        ordinary = target.as_forecast("", everything.outputs[method])
        ahead = target.as_forecast("", forward.outputs[method])
        all_folds = self.board.bootstrap.score(fitness, ordinary.scored, ordinary.layout)
        late = self.board.take(rows).bootstrap
        same_rows = late.score(fitness, ordinary.scored[rows], ordinary.layout)
        later = late.score(fitness, ahead.scored[rows], ahead.layout)
        is_bounded = all(map(math.isfinite, fitness.range))
        noticeable = _NOTICEABLE if is_bounded else _NOTICEABLE_SHARE * abs(same_rows.value)
        # Drift itself makes neighbouring blocks alike, and must not widen the test for it.
        gap = replace(later - same_rows, is_in_time=False).estimate()
        estimates = all_folds.estimate(), same_rows.estimate(), later.estimate()
        leads = bool(gap.sign and abs(gap.value) > noticeable)
        return ForwardScore(fitness.label, *estimates, len(rows), leads)
