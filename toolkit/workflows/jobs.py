"""One fit as a unit of work, which may run in another process and be stored in a run folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypedDict, TypeVar, cast

from toolkit.cases.held_out import forward_fold, rows_of
from toolkit.errors import PluginError, ResourceError, ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.cross_validation import closest_fit, fitted_on
from toolkit.estimators.saving import FORMAT, from_document, to_document
from toolkit.inspection.importance import Permutation, Permuted
from toolkit.metrics.fitness import Fitness
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import Fold
from toolkit.search.checkpoints import Checkpoint
from toolkit.targets.base import Target
from toolkit.targets.forecasts import Outputs
from toolkit.threads import using_threads
from toolkit.workflows.grid_training import cut_for, thinned

Shared = TypeVar("Shared")
Unit = TypeVar("Unit")
Done = TypeVar("Done")
KeptModel = Estimator | dict[str, Any]
"""A fitted estimator, or the document that stores it."""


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
    estimator: Estimator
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
    if job.fold is None:
        final = fitted_on(job.estimator, data, thinned(data), checkpoint, job.target)
        return {"model": _kept(cut_for(job.threshold_for, final, data), job)}
    train, _ = forward_fold(folds, job.fold) if job.is_forward else folds[job.fold]
    try:
        fitted, met = closest_fit(job.estimator, data, thinned(data, train), checkpoint, job.target)
    except ToolkitError as error:
        if not job.is_forward or isinstance(error, PluginError | ResourceError):
            raise
        return {}
    fitted = cut_for(job.threshold_for, fitted, data, train)
    outcome = tested(fitted, job, data, folds) | Outcome(met=met)
    return outcome | {"model": _kept(fitted, job)} if fitted.points_ else outcome


def tested(fitted: Estimator, job: FitJob, data: Dataset, folds: Sequence[Fold]) -> Outcome:
    """Predict the held-out rows of the job's fold."""
    test = folds[cast(int, job.fold)][1]
    permuted = job.permutation.forecasts(fitted, data, test) if job.permutation else None
    return {"outputs": fitted.outputs(rows_of(data, test)), "permuted": permuted}


def _kept(fitted: Estimator, job: FitJob) -> KeptModel:
    return to_document(fitted) | {"version": FORMAT.version} if job.is_stored else fitted


def restored(model: KeptModel) -> Estimator:
    if isinstance(model, Estimator):
        return model
    document = FORMAT.migrated(model, model["version"], Path("The run's model"))
    return cast(Estimator, from_document(document))
