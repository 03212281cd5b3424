"""The options of the forecasting functions, and how a function takes them.

They stand apart from the functions, so that a command can list them without importing its work.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, fields, replace
from difflib import get_close_matches
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike

from toolkit.core.errors import ToolkitError, for_caller
from toolkit.core.fitness.objective import Scores
from toolkit.core.fitness.scores import FitnessSpec
from toolkit.data.files.contents import ReadOptions
from toolkit.data.forecasts import BaselineOptions
from toolkit.data.options import Options, Texts, option, parameter_entries
from toolkit.data.selection import RowOptions, Selection
from toolkit.reports.results import Findings

if TYPE_CHECKING:
    from toolkit.core.runs.run import PlainRun
    from toolkit.forecasting.estimators import ModelSpec, OptimizerSpec
    from toolkit.forecasting.model_file import ModelSource

Returned = TypeVar("Returned")


@dataclass(frozen=True, kw_only=True)
class SeedOption(Options):
    seed: int = option(0, "The seed of every random choice.", "SEED")


@dataclass(frozen=True, kw_only=True)
class ComputingOptions(SeedOption):
    jobs: int | None = option(None, "How many cores to use. By default, all.", "CORES")


@dataclass(frozen=True, kw_only=True)
class _FitnessOptions(Options):
    """A class of its own, so that these are listed before the baselines."""

    fitness: FitnessSpec | None = option(
        None,
        "The score that leads. By default, csi for events, hss for classes and rmse for numbers.",
        "SPEC",
    )
    require: Texts = option(None, "A demand such as 'far<=0.3' or '0.9<=bias<=1.1'.", repeats=True)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(BaselineOptions, _FitnessOptions):
    """What a forecast is judged by, and against."""

    by: Texts = option(
        None,
        "Also score by one or two columns, as in 'station,lead', or by month, season or year.",
        "COLUMNS",
        repeats=True,
    )


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(ComputingOptions, ScoringOptions, Selection, ReadOptions):
    """What `fit` and `compare` share."""

    confidence: float | None = option(
        0.9,
        "How sure it must be that new rows meet --require. None asks only that these rows do.",
        "LEVEL",
    )
    folds: int | None = option(
        None, "How many to hold out in turn. By default 5, or 2 for a very large table.", "FOLDS"
    )
    time_limit: float | None = option(
        None,
        "Share this many seconds among the fits, and keep the best that each has found.",
        "SECONDS",
    )
    run: "PlainRun | None" = option(
        None, "A command passes its own `Run`, to store the work.", in_command=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.run, str | PathLike):
            raise ToolkitError("run= takes no path. Only the command writes a run folder.")


@dataclass(frozen=True, kw_only=True)
class FitOptions(TrainingOptions):
    fitness: Scores | None = option(  # type: ignore[assignment]
        None,
        "The score, which selects the kind of target. Several give a Pareto front. By default, "
        "csi for events, hss for classes and rmse for numbers.",
        "SPEC",
    )
    model: "ModelSpec" = option(
        "auto", "The model, as in 'mlp:hidden=4'. It starts from the first baseline.", "SPEC"
    )
    optimizer: "OptimizerSpec" = option("auto", "What trains it, as in 'ga:population=50'.", "SPEC")
    point: int | None = option(
        None, "Keep this point of the front that a formula or several scores give.", "NUMBER"
    )


@dataclass(frozen=True, kw_only=True)
class CompareOptions(TrainingOptions):
    method: Texts = option(
        None,
        "MODEL or MODEL/OPTIMIZER. By default, a standard set for the kind of target. Each "
        "starts from the first baseline, as in a fit.",
        "SPECS",
        repeats=True,
    )


@dataclass(frozen=True, kw_only=True)
class _ObservedOption(Options):
    """A class of its own, so that `observed` is listed first."""

    observed: str | None = option(
        None, "The column of what happened. A model knows its own, and its event.", "COLUMN"
    )

    @property
    def target(self) -> str | None:
        """What a `Selection` calls it."""
        return self.observed


@dataclass(frozen=True, kw_only=True)
class ObservationOptions(RowOptions, _ObservedOption, ReadOptions):
    """How to read observations when nothing is trained."""


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(SeedOption, ScoringOptions, ObservationOptions):
    forecast: str | None = option(
        None,
        "The column to score. A list, or a pattern such as 'P*', is each class's probability, "
        "quantiles or an ensemble's members. Members forecast an event by their share, and a "
        "number by their mean.",
        "COLUMN",
    )
    threshold: str | float | None = option(
        None,
        "Where the forecast says yes: a number, or a rule such as '<3'. By default the best, "
        "in-sample.",
        "RULE",
    )
    model: "ModelSource | None" = option(
        None,
        "Check this model against its held-out scores. With no forecast, it makes one.",
        "PATH",
    )


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(SeedOption, ObservationOptions):
    groups: str | ArrayLike | None = option(  # type: ignore[assignment]
        None, "Rows with one value in this column are kept together.", "COLUMN"
    )
    sample_weight: ArrayLike | None = option(None, "With `y`, the weights.", in_command=False)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(ReadOptions):
    probability: bool = option(False, "Add the event's probability, or each class's.")
    quantiles: Sequence[float] = option((), "Add these quantiles of a distribution.", "NUMBERS")
    exceeds: Sequence[float] = option((), "Add the chance of more than each value.", "NUMBERS")
    below: Sequence[float] = option((), "Add the chance of less than each value.", "NUMBERS")
    allow_far: bool = option(False, "Accept a column mostly far outside its training range.")
    drivers: int = option(
        0, "Add this many of the predictors that moved each forecast most.", "COUNT"
    )


def declarations(group: type[Options]) -> list[Field[Any]]:
    """List a set's options as `help` shows them, with those for reading a file last."""
    for_files = {declared.name for declared in fields(ReadOptions)}
    return sorted(fields(group), key=lambda declared: declared.name in for_files)


def takes(group: type[Options]) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Make a public function of one whose last parameter, `options`, is of this class.

    Callers give each option as a keyword, which the signature and the docstring then list. The
    notes and conclusions of the result name options as the caller gives them.
    """
    declared_options = declarations(group)
    names = [declared.name for declared in declared_options]

    def decorate(body: Callable[..., Returned]) -> Callable[..., Returned]:
        signature = inspect.signature(body)
        *inputs, _ = signature.parameters.values()
        signature = signature.replace(parameters=[*inputs, *map(_keyword, declared_options)])

        @functools.wraps(body)
        def call(*arguments: object, **keywords: object) -> Returned:
            for name in keywords:
                if name not in signature.parameters:
                    raise _unknown_option(body.__name__, name, list(signature.parameters))
            signature.bind(*arguments, **keywords)  # which names any that is missing
            given = {name: keywords.pop(name) for name in names if name in keywords}
            return _reword_notes(body(*arguments, **keywords, options=group(**given)))

        entries = parameter_entries(declared_options)
        docstring = inspect.getdoc(body) or ""
        call.__doc__ = docstring.replace("\n\nReturns\n", f"\n{entries}\n\nReturns\n")
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate


def _keyword(declared: Field[Any]) -> inspect.Parameter:
    is_texts = declared.type == tuple[str, ...]  # as it is held, and not as it is given
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if declared.default is MISSING else declared.default,
        annotation=Texts if is_texts else declared.type,
    )


_NAMES_ELSEWHERE = {"target": "observed", "observed": "target", "random_state": "seed"}


def _unknown_option(function: str, name: str, known: list[str]) -> ToolkitError:
    message = f"{function} has no option {name!r}."
    if near := get_close_matches(_NAMES_ELSEWHERE.get(name, name), known, n=1, cutoff=0.7):
        return ToolkitError(f"{message} Did you mean {near[0]!r}?")
    return ToolkitError(f"{message} help(toolkit.{function}) lists those that it has.")


def _reword_notes(result: Returned) -> Returned:
    if not isinstance(result, Findings):
        return result
    return replace(result, notes=list(map(for_caller, result.notes)))
