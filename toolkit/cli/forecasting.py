"""The commands that train, score and use models. Each turns its options into one call.

Each imports its own work, so that `predict` does not wait for the libraries that train.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from toolkit.cli.options import (
    Command,
    check_command_output,
    computing_options,
    declared_option,
    keyword_options,
    report_options,
    run_options,
)
from toolkit.cli.run import Run
from toolkit.core.errors import ToolkitError
from toolkit.data.files.sources import Source
from toolkit.forecasting.model_file import check_model_name, read_forecaster, save
from toolkit.forecasting.options import (
    CompareOptions,
    ExplainOptions,
    FitOptions,
    PredictOptions,
    TrainingOptions,
    VerifyOptions,
)
from toolkit.reports.files import strict_json
from toolkit.reports.terminal import say

Keywords = dict[str, Any]
_PATH = click.Path(path_type=Path)
_BROKEN, _DRIFTED = 3, 4


def _file_arguments(command: Command) -> Command:
    """Take a file, or several that are read together, and pass them as `source`."""

    @functools.wraps(command)
    def gather(file: str, more_files: Sequence[str], **given: Any) -> None:
        command(**given, source=[file, *more_files] if more_files else file)

    more_files = click.argument("more_files", nargs=-1, metavar="[FILE]...")
    return click.argument("file")(more_files(gather))


@dataclass(frozen=True)
class _OperatingPoint:
    """Where to move a saved model's threshold, as its method `at` does."""

    threshold: float | None
    require: Sequence[str]
    fitness: str | None
    confidence: float | str

    def load(self, path: Path) -> Any:
        model = read_forecaster(path)
        if self.threshold is None and not (self.require or self.fitness):
            return model
        if model.threshold is None:
            raise ToolkitError(f"{path} is no yes/no forecast, and has no threshold to move.")
        moved = model.at(
            threshold=self.threshold,
            require=list(self.require) or None,
            fitness=self.fitness,
            confidence=None if self.confidence == "none" else float(self.confidence),
        )
        note = (
            f"The threshold is {moved.threshold:.6g}, where the saved one is {model.threshold:.6g}."
        )
        if moved.chance is not None:
            note += f" {moved.describe_chance()}"
        say(note, aside=True)
        return moved


def _point_options(command: Command) -> Command:
    """Add the options that move a threshold, and pass them as `point`."""

    @click.option("--threshold", type=float, help="Warn where the output reaches this.")
    @click.option("--require", multiple=True, help="Move to the best threshold that keeps this.")
    @click.option("--fitness", metavar="SPEC", help="The score to move for. By default, its own.")
    @declared_option(TrainingOptions, "confidence")
    @functools.wraps(command)
    def gather(**given: Any) -> None:
        values = [given.pop(name) for name in ("threshold", "require", "fitness", "confidence")]
        command(**given, point=_OperatingPoint(*values))

    return gather


@click.command()
@_file_arguments
@click.option("-o", "--output", required=True, type=_PATH, help="Save the model here.")
@keyword_options(FitOptions)
@run_options
def fit(run: Run, source: Source, output: Path, keywords: Keywords) -> None:
    """Train a model on FILE, score it on held-out rows, and save it. FILE may be - for stdin."""
    from toolkit.forecasting.fit import fit

    check_command_output(output)
    check_model_name(output)
    fitted = fit(source, seed=run.seed, run=run, **keywords)
    save(fitted.model, output)
    run.publish(fitted.report)
    say(f"The model is {click.format_filename(output)}", aside=True)


@click.command()
@_file_arguments
@keyword_options(CompareOptions)
@run_options
def compare(run: Run, source: Source, keywords: Keywords) -> None:
    """Rank methods by their score on FILE's held-out rows. FILE may be - for stdin."""
    from toolkit.forecasting.compare import compare

    run.publish(compare(source, seed=run.seed, run=run, **keywords).report)


@click.command()
@_file_arguments
@click.option(
    "--strict",
    is_flag=True,
    help=f"Exit with {_BROKEN} if the model does clearly worse, or else with {_DRIFTED} if an "
    "input drifted.",
)
@keyword_options(VerifyOptions)
@report_options
def verify(run: Run, source: Source, strict: bool, keywords: Keywords) -> None:
    """Score the forecasts in FILE against its observations. FILE may be - for stdin."""
    from toolkit.data.files.sources import is_dataset
    from toolkit.forecasting.verify import verify

    if not keywords["model"]:
        if strict:
            raise click.UsageError("--strict needs a --model, whose scores it checks.")
        for name in ["forecast"] if is_dataset(source) else ["forecast", "observed"]:
            if keywords[name] is None:
                raise click.UsageError(f"Missing option '--{name}'. Give it, or a --model.")
    verification = verify(source, seed=run.seed, **keywords)
    run.say(*verification.notes)
    run.publish(verification.report)
    if strict and verification.results["model"]["broken"]:
        raise click.exceptions.Exit(_BROKEN)
    if strict and verification.results["model"]["drifted"]:
        raise click.exceptions.Exit(_DRIFTED)


@click.command()
@click.argument("model", type=_PATH)
@_file_arguments
@click.option("-o", "--output", type=_PATH, help="Write to this file, and not to standard output.")
@_point_options
@keyword_options(PredictOptions)
@computing_options
def predict(
    model: Path,
    source: str | list[str],
    output: Path | None,
    point: _OperatingPoint,
    keywords: Keywords,
    seed: int,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Write FILE's rows with a `prediction` column from MODEL. FILE may be - for stdin.

    A grid's forecasts are written as NetCDF if the output ends in .nc.
    """
    from toolkit.forecasting.predict import check_forecast_name, write_forecasts

    options = PredictOptions(**keywords)
    if output:
        check_forecast_name(output)
        check_command_output(output)
    forecaster = point.load(model).with_jobs(jobs)
    say_aside = functools.partial(say, aside=True)
    document = write_forecasts(forecaster, source, options, output, say_aside, as_json)
    if as_json:
        print(strict_json(document), flush=True)


@click.command()
@click.argument("model", type=_PATH)
@click.argument("file", required=False)
@_point_options
@click.option("-o", "--output", type=_PATH, help="Save the model at that point.")
@keyword_options(ExplainOptions)
@report_options
def explain(
    run: Run,
    model: Path,
    file: str | None,
    point: _OperatingPoint,
    output: Path | None,
    keywords: Keywords,
) -> None:
    """Say what MODEL is. FILE, with observations, shows what it relies on and how it responds."""
    from toolkit.forecasting.inspection.explain import explain

    if output:
        check_command_output(output)
        check_model_name(output)
    forecaster = point.load(model).with_jobs(run.jobs)
    explanation = explain(forecaster, file, seed=run.seed, **keywords)
    run.say(*explanation.notes)
    run.publish(explanation.report)
    if output:
        save(forecaster.with_jobs(None), output)
        say(f"The model is {click.format_filename(output)}", aside=True)


@click.command()
@click.argument("model", type=_PATH)
@click.option("-o", "--output", required=True, type=_PATH, help="A .py or a .c file.")
@_point_options
def export(model: Path, output: Path, point: _OperatingPoint) -> None:
    """Write MODEL as one Python or C99 file that needs only the standard library."""
    from toolkit.forecasting.export.source import export

    check_command_output(output)
    export(point.load(model), output)
    say(f"The code is {click.format_filename(output)}", aside=True)
