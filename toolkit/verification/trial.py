"""Methods tried on held-out rows: in folds, and where there is time, forward only as well."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from toolkit.arrays import Array
from toolkit.cases.members import ensemble_members
from toolkit.cases.selection import counted, listed
from toolkit.errors import PluginError, SetbackError, ToolkitError
from toolkit.estimators import cross_validation as held_out
from toolkit.estimators.kinds import estimator_for
from toolkit.estimators.saving import FORMAT, from_document, to_document
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import Fold
from toolkit.model_selection.intervals import Bootstrap, Estimate
from toolkit.reports.report import cell_text
from toolkit.search.checkpoints import Checkpoint
from toolkit.threads import using_threads
from toolkit.verification.kinds.kind import Kind, Outputs
from toolkit.verification.leaks import likely_leaks
from toolkit.verification.scoring import label

# A sure difference may still be too small to matter: forward models learn from fewer rows.
_NOTICEABLE = 0.03
_NOTICEABLE_SHARE = 0.05


class Runner(Protocol):
    """Where notes go and where units of work run. A command's `Run` is one."""

    def say(self, *notes: str) -> None: ...

    def map(
        self,
        work: Callable[[Any, Any], Any],
        shared: Any,
        units: Sequence[Any],
        *,
        one_at_a_time: bool = False,
    ) -> list[Any]: ...


@dataclass(frozen=True)
class Quietly:
    """Runs in this process, and neither prints nor stores anything."""

    jobs: int | None

    def say(self, *notes: str) -> None:
        pass

    def map(self, work: Any, shared: Any, units: Sequence[Any], **_: Any) -> list[Any]:
        with using_threads(self.jobs):
            return [work(shared, unit) for unit in units]


@dataclass(frozen=True, eq=False)
class Unit:
    estimator: Any
    outputs: Callable[[Any, Any], Outputs]
    fold: int | None = None
    """None for the final model."""
    is_forward: bool = False
    is_stored: bool = True
    """False keeps a model as an object, which may hold what no file can."""
    probe: Callable[[Any, Dataset, Array], Any] | None = None
    """What more to learn from a fold's model, given the data and the fold's held-out rows."""


def perform(
    shared: tuple[Dataset, Sequence[Fold]], unit: Unit, checkpoint: Checkpoint | None = None
) -> Any:
    """The final model, or one fold's outputs."""
    data, folds = shared
    if unit.fold is None:
        return _kept(held_out.fitted_on(unit.estimator, data, checkpoint=checkpoint), unit)
    train, test = held_out.forward_fold(folds, unit.fold) if unit.is_forward else folds[unit.fold]
    try:
        fitted, met = held_out.closest_fit(unit.estimator, data, train, checkpoint)
    except ToolkitError as error:
        if not unit.is_forward or isinstance(error, PluginError | SetbackError):
            raise
        return None  # the early rows alone are too few to learn from
    outcome = {"outputs": unit.outputs(fitted, held_out.rows_of(data, test)), "met": met}
    if unit.probe:
        outcome["probed"] = unit.probe(fitted, data, test)
    return outcome | {"model": _kept(fitted, unit)} if fitted.points_ else outcome


def _kept(fitted: Any, unit: Unit) -> Any:
    return to_document(fitted) | {"version": FORMAT.version} if unit.is_stored else fitted


def restored(document: dict[str, Any]) -> Any:
    """The final model that `perform` stored, perhaps under an earlier version."""
    version = document.pop("version", 1)
    return from_document(FORMAT.migrated(document, version, Path("The run's model")))


@dataclass(frozen=True, eq=False)
class Pass:
    """One way to hold rows out, and what each method gave for them."""

    folds: Sequence[Fold]
    outputs: list[Outputs]
    """By method, for every row of the data, with NaN where a row was not tested."""
    unmet: list[int]
    """By method, the folds in which no rule met the requirements."""

    @property
    def rows(self) -> Array:
        return np.sort(np.concatenate([test for _, test in self.folds]))


class Trial:
    def __init__(self, kind: Kind, folds: int, seed: int) -> None:
        self.kind, self.seed, self.data = kind, seed, kind.cases.data
        self.folds = held_out.held_out_folds(self.data, kind.objective.target, folds, seed)
        self.shared = (self.data, self.folds)
        self.description = held_out.describe_folds(self.data, self.folds)
        self.resampled_data = replace(
            self.data, X=np.empty((len(self.data.y), 0)), groups=held_out.whole_units(self.data)
        )
        self._forward = held_out.forward_numbers(self.data, self.folds)
        self.leaks = likely_leaks(kind)

    @property
    def fits_a_method(self) -> int:
        # The last block is predicted from all the earlier ones either way.
        return len(self.folds) + len(self._forward[:-1])

    def estimator(self, confidence: float | None, **parameters: Any) -> Any:
        """An estimator whose names, options and pairing have been checked."""
        objective = self.kind.objective
        require = [each.text for each in objective.constraints] or None
        parameters |= {"require": require, "confidence": confidence, "random_state": self.seed}
        parameters["ensemble"] = ensemble_members(self.kind.table, self.kind.selection) or None
        return estimator_for(objective.fitness, *self.kind.traded, **parameters)

    def units(self, estimators: Sequence[Any], is_stored: bool = True) -> list[Unit]:
        """Each method's folds, and then each method's forward ones."""
        stages = [(range(len(self.folds)), False), (self._forward[:-1], True)]
        return [
            Unit(estimator, self.kind.outputs, number, is_forward, is_stored)
            for numbers, is_forward in stages
            for estimator in estimators
            for number in numbers
        ]

    def passes(self, outcomes: Sequence[Any]) -> tuple[Pass, Pass | None]:
        """The outcomes of `units`, pooled over all folds and over the forward ones."""
        methods, remaining = range(len(outcomes) // self.fits_a_method), iter(outcomes)
        by_method = [[next(remaining) for _ in self.folds] for _ in methods]
        everything = self._pass(self.folds, by_method)
        if not self._forward:
            return everything, None
        ahead = [[*islice(remaining, len(self._forward) - 1), each[-1]] for each in by_method]
        made = [i for i in range(len(self._forward)) if all(each[i] for each in ahead)]
        folds = [held_out.forward_fold(self.folds, self._forward[i]) for i in made]
        return everything, self._pass(folds, [[each[i] for i in made] for each in ahead])

    def _pass(self, folds: Sequence[Fold], by_method: Sequence[Sequence[Any]]) -> Pass:
        outputs: list[Outputs] = [
            {
                key: held_out.pooled(self.data, folds, (each["outputs"][key] for each in outcomes))
                for key in outcomes[0]["outputs"]
                if all(key in each["outputs"] for each in outcomes)
            }
            for outcomes in by_method
        ]
        unmet = [sum(not each["met"] for each in outcomes) for outcomes in by_method]
        return Pass(folds, outputs, unmet)

    def drift(self, everything: Pass, forward: Pass, method: int) -> "Drift":
        fitness, bootstrap = self.kind.objective.fitness, Bootstrap(self.resampled_data, self.seed)
        both_ways, ahead = (each.outputs[method]["prediction"] for each in (everything, forward))
        same_rows = np.where(np.isnan(ahead), np.nan, both_ways)
        layout = self.kind.of_outputs("", forward.outputs[method]).layout
        later, *others = (
            bootstrap.score(fitness, each, layout) for each in (ahead, both_ways, same_rows)
        )
        is_bounded = all(map(math.isfinite, fitness.range))
        noticeable = _NOTICEABLE if is_bounded else _NOTICEABLE_SHARE * abs(others[0].value)
        is_sure = any((later - other).estimate().sign for other in others)
        differs = is_sure and abs(later.value - others[0].value) > noticeable
        rows = forward.rows
        alone = Bootstrap(self.resampled_data.take(rows), self.seed)
        score = alone.score(fitness, ahead[rows], layout).estimate()
        return Drift(label(fitness), others[0].estimate(), score, len(rows), bool(differs))

    def cautions(self, unmet: dict[str, int]) -> list[str]:
        """`unmet` is how many folds missed the requirements, by method."""
        said = [
            f"In {counted(count, 'fold')}, no rule of {name} met the requirement, and the closest "
            "was scored."
            for name, count in unmet.items()
            if count
        ]
        target = self.kind.objective.target
        absent = np.sum([target.census(self.data.y[train]) == 0 for train, _ in self.folds], axis=0)
        said += [
            f"{counted(count, 'fold')} of {len(self.folds)} had no {name} to learn from."
            for name, count in zip(target.class_names, absent, strict=True)
            if count
        ]
        if self.leaks:
            said.append(
                f"A likely leak: {listed(self.leaks)} alone nearly decides the target. Unless it "
                "is known when the forecast is made, leave it out with --drop."
            )
        return said


@dataclass(frozen=True)
class Drift:
    """One method's fitness when later rows may inform earlier ones, and when they may not."""

    fitness: str
    all_folds: Estimate
    forward: Estimate
    rows: int
    leads: bool
    """Whether the two clearly differ, so that the forward figure is the one to report."""

    @property
    def sentence(self) -> str:
        if self.leads:
            return (
                f"That is forward only: the last {self.rows:,} rows, each predicted from earlier "
                f"ones. With later rows to learn from too, all rows give a clearly different "
                f"{cell_text(self.all_folds)}."
            )
        return (
            f"Forward only, on the last {self.rows:,} rows, it is {cell_text(self.forward)}, which "
            "is not clearly different."
        )
