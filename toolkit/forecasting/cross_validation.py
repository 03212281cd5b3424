"""Methods tried on held-out rows, as jobs that may run in other processes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypedDict, TypeVar, cast

import numpy as np
import pandas as pd

from toolkit.core.arrays import Array
from toolkit.core.errors import PluginError, ResourceError, ToolkitError
from toolkit.core.fitness.objective import Scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.scores import Fitness, PlainTotals
from toolkit.core.models.folds import DEFAULT_FOLDS, Fold
from toolkit.core.runs.archive import Checkpoint
from toolkit.core.text import counted, listed
from toolkit.core.threads import using_threads
from toolkit.data.cases import Cases
from toolkit.data.datasets import Dataset
from toolkit.data.forecasts import Outputs
from toolkit.data.frames import find_named
from toolkit.data.grids.windows import summariser
from toolkit.data.predictors import Predictors
from toolkit.data.schema import Schema
from toolkit.forecasting import folds as held_out
from toolkit.forecasting.folds import closest_fit, forward_fold, inner_cv, rows_of
from toolkit.forecasting.forecaster import Forecaster, train_forecaster
from toolkit.forecasting.inspection.effects import Permutation, Permuted
from toolkit.forecasting.method import Method, ModelSpec, OptimizerSpec
from toolkit.forecasting.model_file import from_document, to_document
from toolkit.reports.report import Section, cell_text
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Bootstrap

MOST_ROWS = 100_000
"""Neighbouring cells say much the same, so more of them cost time and teach little."""
_FEWEST_OF_A_CLASS = 3_000
_BIASES = np.geomspace(0.25, 4, 25)


def thinned(data: Dataset, rows: Array | None = None) -> Array | None:
    """Choose the rows to train on, among some or all. Of a table, that is every one."""
    if not data.places:
        return rows
    rows = np.arange(len(data.y)) if rows is None else rows
    return np.asarray(rows[np.random.default_rng(0).random(len(data.y))[rows] < _share(data)])


def _share(data: Dataset) -> float:
    """A rare event needs more rows."""
    rarest = np.bincount(data.y) if data.y.dtype.kind == "i" else np.array([np.inf])
    return float(max(MOST_ROWS / len(data.y), _FEWEST_OF_A_CLASS / rarest[rarest > 0].min()))


def note_training(cases: Cases) -> list[str]:
    notes, leading = [], cases.windowed.leading
    if cases.data.places and (share := _share(cases.data)) < 1:
        notes.append(f"Models learn from a random {share:.1%} of the rows, and are scored on all.")
    if leading:
        trained_for = cases.objective.fitness.spec
        notes.append(
            f"Models train for {trained_for}, and then their threshold is set for {leading.spec}."
        )
    return notes


def cut_for(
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


Shared = TypeVar("Shared")
Unit = TypeVar("Unit")
Done = TypeVar("Done")
KeptModel = Forecaster | dict[str, Any]
"""A forecaster, or the document that stores it."""


class Runner(Protocol):
    """Where notes go and where units of work run. A command's `Run` is one."""

    def say(self, *notes: str) -> None: ...

    def map(
        self,
        work: Callable[[Shared, Unit], Done],
        shared: Shared,
        units: Sequence[Unit],
        *,
        one_at_a_time: bool = False,
    ) -> list[Done]: ...


@dataclass(frozen=True)
class InProcessRunner:
    """Runs in this process, and neither prints nor stores anything."""

    jobs: int | None

    def say(self, *notes: str) -> None:
        pass

    def map(
        self,
        work: Callable[[Shared, Unit], Done],
        shared: Shared,
        units: Sequence[Unit],
        *,
        one_at_a_time: bool = False,
    ) -> list[Done]:
        with using_threads(self.jobs):
            return [work(shared, unit) for unit in units]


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
    permutation: Permutation | None = None
    threshold_for: Fitness | None = None
    """A score of neighbourhoods, for which the threshold is chosen once the model is trained."""


class Outcome(TypedDict, total=False):
    """What a job gave. It is empty if a forward fold had too few earlier rows to learn from."""

    outputs: Outputs
    met: bool
    """Whether a rule met the requirements."""
    permuted: Permuted | None
    model: KeptModel
    """The final model, or a fold's if it has a front."""


def perform(
    shared: tuple[Dataset, Sequence[Fold]], job: FitJob, checkpoint: Checkpoint | None = None
) -> Outcome:
    data, folds = shared

    def trained_on(rows: Array | None) -> Forecaster:
        sample = thinned(data, rows)
        part = data if sample is None else data.take(sample)
        return train_forecaster(job.method, part, job.schema, job.target, checkpoint)

    if job.fold is None:
        return {"model": _kept(cut_for(job.threshold_for, trained_on(None), data), job)}
    train, _ = forward_fold(folds, job.fold) if job.is_forward else folds[job.fold]
    try:
        fitted, met = closest_fit(partial(trained_on, train))
    except ToolkitError as error:
        if not job.is_forward or isinstance(error, PluginError | ResourceError):
            raise
        return {}
    fitted = cut_for(job.threshold_for, fitted, data, train)
    outcome = tested(fitted, job, data, folds) | Outcome(met=met)
    return outcome | {"model": _kept(fitted, job)} if fitted.points else outcome


def tested(fitted: Forecaster, job: FitJob, data: Dataset, folds: Sequence[Fold]) -> Outcome:
    """Predict the held-out rows of the job's fold."""
    test = folds[cast(int, job.fold)][1]
    permuted = job.permutation.forecasts(fitted, data, test) if job.permutation else None
    return {"outputs": fitted.outputs(Predictors(rows_of(data, test))), "permuted": permuted}


def _kept(fitted: Forecaster, job: FitJob) -> KeptModel:
    return to_document(fitted) if job.is_stored else fitted


def restored(model: KeptModel) -> Forecaster:
    return model if isinstance(model, Forecaster) else from_document(model)


_FEWEST_ROWS = 30  # in fewer, a column can separate the target by luck
_MOST_ROWS = 20_000
_ROWS_A_CATEGORY = 10


def likely_leaks(cases: Cases) -> list[str]:
    """List the predictors that nearly decide the target by themselves."""
    if len(cases.rows) < _FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).permutation(len(cases.rows))[:_MOST_ROWS]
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

    def section(self) -> Section:
        sentence = (
            f"That is forward only: the last {self.rows:,} rows, each predicted from earlier ones. "
            f"With later rows to learn from too, they give a clearly different "
            f"{cell_text(self.same_rows)}, and all rows give {cell_text(self.all_folds)}."
            if self.leads
            else f"Training only on earlier rows makes no clear difference: the last {self.rows:,} "
            f"rows then score {cell_text(self.forward)}, against {cell_text(self.same_rows)}."
        )
        return Section(conclusions=[sentence], results={"forward": self})


def _usual_folds(cases: Cases) -> int:
    """Half of a very large table teaches a model nearly as much as four fifths would."""
    census = cases.target.census(cases.data.y)
    is_ample = census.sum() >= _AMPLE_ROWS and census.min() >= _AMPLE_OF_A_CLASS
    return 2 if is_ample and cases.data.groups is None else DEFAULT_FOLDS


class CrossValidator:
    """The folds that every method shares, the fits that they need, and the pooling of those."""

    def __init__(self, cases: Cases, folds: int | None, seed: int) -> None:
        self.cases, self.seed, self.data = cases, seed, cases.data
        folds = folds or _usual_folds(cases)
        self.folds = held_out.held_out_folds(self.data, cases.target, folds, seed)
        self.shared = (self.data, self.folds)
        self.description = held_out.describe_folds(self.data, self.folds)
        self.resampled_data = replace(
            self.data, X=np.empty((len(self.data.y), 0)), groups=held_out.units_of(self.data)
        )
        self._forward = held_out.forward_numbers(self.data, self.folds)

    @property
    def fits_a_method(self) -> int:
        # The last block is predicted from all the earlier ones either way.
        return len(self.folds) + len(self._forward[:-1])

    def method(
        self,
        model: ModelSpec,
        optimizer: OptimizerSpec,
        confidence: float | None,
        time_limit: float | None,
    ) -> Method:
        """Make a method for the cases' score and requirements, and refuse one that cannot work."""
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
            confidence=confidence,
            cv=inner_cv(self.data),
            random_state=self.seed,
            time_limit=time_limit,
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

    def final_job(self, method: Method, is_stored: bool) -> FitJob:
        """Make the job that fits a method to all the rows."""
        schema, score = self._schema_for(method), self.cases.windowed.leading
        return FitJob(method, schema, self.cases.target, is_stored=is_stored, threshold_for=score)

    def jobs(self, methods: Sequence[Method], is_stored: bool = True) -> list[FitJob]:
        """List each method's folds, and then each method's forward ones."""
        jobs = [self.final_job(method, is_stored) for method in methods]
        stages = [(range(len(self.folds)), False), (self._forward[:-1], True)]
        return [
            replace(job, fold=number, is_forward=is_forward)
            for numbers, is_forward in stages
            for job in jobs
            for number in numbers
        ]

    def pooled(self, outcomes: Sequence[Outcome]) -> tuple[OutOfFold, OutOfFold | None]:
        """Pool the outcomes of `jobs` over all folds, and over the forward ones."""
        methods, remaining = range(len(outcomes) // self.fits_a_method), iter(outcomes)
        by_method = [[next(remaining) for _ in self.folds] for _ in methods]
        everything = self._pooled(self.folds, by_method)
        if not self._forward:
            return everything, None
        ahead = [
            [*islice(remaining, len(self._forward) - 1), of_method[-1]] for of_method in by_method
        ]
        made = [i for i in range(len(self._forward)) if all(of_method[i] for of_method in ahead)]
        folds = [held_out.forward_fold(self.folds, self._forward[i]) for i in made]
        return everything, self._pooled(
            folds, [[of_method[i] for i in made] for of_method in ahead]
        )

    def _pooled(self, folds: Sequence[Fold], by_method: Sequence[Sequence[Outcome]]) -> OutOfFold:
        outputs: list[Outputs] = [
            {
                key: held_out.pooled(
                    self.data, folds, (outcome["outputs"][key] for outcome in outcomes)
                )
                for key in outcomes[0]["outputs"]
                if all(key in outcome["outputs"] for outcome in outcomes)
            }
            for outcomes in by_method
        ]
        unmet = [sum(not outcome["met"] for outcome in outcomes) for outcomes in by_method]
        return OutOfFold(folds, outputs, unmet)

    def forward_score(self, everything: OutOfFold, forward: OutOfFold, method: int) -> ForwardScore:
        fitness, rows = self.cases.fitness, forward.rows
        ordinary, ahead = (
            self.cases.target.as_forecast("", pooling.outputs[method])
            for pooling in (everything, forward)
        )
        whole = Bootstrap(self.resampled_data, self.seed)
        all_folds = whole.score(fitness, ordinary.scored, ordinary.layout)
        late = Bootstrap(self.resampled_data.take(rows), self.seed)
        same_rows, later = (
            late.score(fitness, forecast.scored[rows], forecast.layout)
            for forecast in (ordinary, ahead)
        )
        is_bounded = all(map(math.isfinite, fitness.range))
        noticeable = _NOTICEABLE if is_bounded else _NOTICEABLE_SHARE * abs(same_rows.value)
        gap = (later - same_rows).estimate()
        estimates = all_folds.estimate(), same_rows.estimate(), later.estimate()
        leads = bool(gap.sign and abs(gap.value) > noticeable)
        return ForwardScore(fitness.label, *estimates, len(rows), leads)

    def cautions(self, unmet: Mapping[str, int]) -> Section:
        """`unmet` is how many folds missed the requirements, by method."""
        sentences = [
            f"In {counted(count, 'fold')}, no rule of {name} met the requirement, and the closest "
            "was scored."
            for name, count in unmet.items()
            if count
        ]
        target = self.cases.target
        absent = np.sum([target.census(self.data.y[train]) == 0 for train, _ in self.folds], axis=0)
        sentences += [
            f"{counted(count, 'fold')} of {len(self.folds)} had no {name} to learn from."
            for name, count in zip(target.class_names, absent, strict=True)
            if count
        ]
        if leaks := likely_leaks(self.cases):
            sentences.append(
                f"A likely leak: {listed(leaks)} alone nearly decides the target. Unless it is "
                "known when the forecast is made, leave it out with --drop."
            )
        return Section(conclusions=sentences, results={"leaks": leaks})
