"""Groups of options that commands and recipes share, each handed over as one object."""

import copy
import functools
import json
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, cast

import click

from toolkit.cli.run import Run
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.registry.plugin import split_specs
from toolkit.core.runs.archive import check_output
from toolkit.core.runs.folder import read_manifest
from toolkit.data.files.contents import ReadOptions
from toolkit.data.selection import Selection, several
from toolkit.forecasting.model_file import read_forecaster
from toolkit.reports.terminal import say

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
_NOT_SETTINGS = ("jobs", "as_json", "out", "resume", "cluster")


def refusing_repeats(command: click.Command) -> click.Command:
    """A copy of a command, or of a group and all below it, that takes each option once.

    click would keep the last value, and say nothing.
    """
    guarded: Any = copy.copy(command)
    parse_args = guarded.parse_args

    def parse_once(context: click.Context, args: list[str]) -> Any:
        _, _, given = guarded.make_parser(context).parse_args(list(args))
        first: dict[str | None, click.Option] = {}
        for option in given:
            if not isinstance(option, click.Option) or option.multiple or option.count:
                continue
            earlier = first.get(option.name)
            says_the_same = earlier is option and option.is_flag and not option.secondary_opts
            if earlier and not says_the_same:
                names = dict.fromkeys([*earlier.opts, *option.opts, *option.secondary_opts])
                context.fail(f"{' / '.join(names)} is given more than once. Give it once.")
            first[option.name] = option
        return parse_args(context, args)

    def get_guarded(context: click.Context, name: str) -> click.Command | None:
        found = get_command(context, name)
        return found and refusing_repeats(found)

    guarded.parse_args = parse_once
    if isinstance(command, click.Group):
        get_command, guarded.get_command = guarded.get_command, get_guarded
    return cast(click.Command, guarded)


def _stacked(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


def _gathered(name: str, bundle: type, *options: Decorator) -> Decorator:
    """Adds options, and passes those that are fields of `bundle` as one argument, `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            own = {f.name: given.pop(f.name) for f in fields(bundle) if f.name in given}
            return command(**given, **{name: bundle(**own)})

        return _stacked(*options)(gather)

    return decorate


def specs_option(*names: str, **settings: Any) -> Decorator:
    """Make an option that takes specs, repeated or separated by commas.

    Parameters
    ----------
    *names, **settings
        As for `click.option`.

    Returns
    -------
    decorator
    """
    return click.option(
        *names,
        multiple=True,
        metavar="SPEC",
        show_default=True,
        callback=lambda _context, _option, texts: split_specs(texts),
        **settings,
    )


def numbers_option(name: str, help: str) -> Decorator:
    """An option that takes numbers, repeated or separated by commas."""

    def split(context: click.Context, option: click.Parameter, texts: Any) -> list[Any]:
        parts = [part for text in texts for part in text.split(",")]
        return [click.FLOAT(part, option, context) for part in parts]

    return click.option(name, multiple=True, metavar="LIST", callback=split, help=help)


def _column(name: str, help: str, **settings: Any) -> Decorator:
    return click.option(name, metavar="COLUMN", help=help, **settings)


reading_options = _gathered(
    "reading",
    ReadOptions,
    click.option("--sep", help="The file's separator, if it cannot be told."),
    click.option("--decimal", help="The decimal mark, . or ,"),
    click.option("--encoding", help="The text encoding, such as cp1252."),
    click.option("--sheet", help="The Excel sheet."),
    click.option("--header", type=int, help="The line of the column names; 0 for none."),
    click.option("--missing", multiple=True, help="A word or code that means missing."),
    click.option(
        "--not-missing",
        multiple=True,
        metavar="CODE|COLUMN",
        help="Keep a code such as 999 as a number, or every code of a column.",
    ),
    click.option(
        "--read-as", multiple=True, metavar="WORD=NUMBER", help="A word's number, as in T=0."
    ),
    _column("--categorical", "Treat this column as categories.", multiple=True),
    click.option("--date-order", help="dmy or mdy, for dates such as 03/04/2024."),
    click.option("--units", multiple=True, metavar="NAME=UNIT", help="A NetCDF variable's units."),
)
"""Passes `reading`, which says how a file becomes a table."""

row_options = (
    click.option(
        "--event",
        multiple=True,
        help="The label that is the event, or a rule such as '>=2'. Several make one event.",
    ),
    click.option(
        "--classes",
        metavar="LIST",
        help="Cuts of a number, as in '1,2', or labels from least to most, as in 'snow,mix,rain'.",
    ),
    _column("--weights", "Case weights."),
    _column("--groups", "Rows with one value here are kept together."),
    _column("--time", "Keep neighbours in time together. By default, the table's dates."),
    _column("--station", "The place that each row is from, which returns in new data."),
    click.option("--lead", metavar="SPAN", help="Forecast the value this much later, as in 3h."),
    click.option(
        "--shuffle", is_flag=True, help="Treat rows as independent, whatever their dates."
    ),
    click.option(
        "--window", multiple=True, metavar="CELLS", help="Neighbourhoods on a grid, as in 9,25."
    ),
)
observation_options = _stacked(
    reading_options,
    _gathered(
        "selection",
        Selection,
        click.option("--observed", "target", metavar="COLUMN", help="What happened."),
        *row_options,
    ),
)
table_options = _stacked(
    _gathered(
        "selection",
        Selection,
        _column("--target", "The column to predict."),
        _column("--predictors", "Use only these columns.", multiple=True),
        _column("--drop", "Leave these columns out.", multiple=True),
        *row_options,
        click.option(
            "--bounds",
            metavar="LOW,HIGH",
            help="The least and the most to forecast, as in 0,100 or 0, or none.  [default: found]",
        ),
        click.option(
            "--lags",
            metavar="SPANS",
            multiple=True,
            help="Add the values this much earlier, and the changes since, as in 1h,2h.",
        ),
        click.option(
            "--delay",
            metavar="SPAN",
            help="Add each station's recent errors, from observations at least this old, as in 1d.",
        ),
        _column("--increasing", "More of these never lowers the forecast.", multiple=True),
        _column("--decreasing", "More of these never raises the forecast.", multiple=True),
    ),
    reading_options,
)
"""Passes `selection` and `reading`, which say how a file becomes a `Dataset`."""


def _all_or_count(context: click.Context, option: click.Parameter, jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1 and jobs != -1:
        raise click.BadParameter("give a number of cores, or -1 for all.")
    return None if jobs == -1 else jobs


computing_options = _stacked(
    click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True),
    click.option("--jobs", type=int, callback=_all_or_count, help="Cores to use.  [default: all]"),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
)


def folds_option(default: int | None = 5) -> Decorator:
    """Make the `--folds` option.

    Parameters
    ----------
    default : int or None

    Returns
    -------
    decorator
    """
    shown = str(default or "5, or 2 for a very large table")
    return click.option(
        "--folds", type=click.IntRange(2), default=default, show_default=shown, help="To hold out."
    )


def _recall_settings(context: click.Context, option: click.Parameter, path: Path | None) -> Any:
    """Options that are not given again keep the values that the run started with."""
    if path is not None:
        stored = read_manifest(path)["settings"]
        context.default_map = {key: value for key, value in stored.items() if value is not None}
    return path


def report_options(command: Command) -> Command:
    """Adds --seed, --jobs, --json and --out, and passes the command a `Run` as `run`."""

    @functools.wraps(command)
    def with_run(**given: Any) -> None:
        context = click.get_current_context()
        settings = {key: value for key, value in context.params.items() if key not in _NOT_SETTINGS}
        run = Run(
            context.command.name or "run",
            json.loads(json.dumps(settings, default=str)),
            plugin_files=context.find_root().params.get("plugin_files", ()),
            **{key: given.pop(key) for key in ("seed", *_NOT_SETTINGS) if key in given},
        )
        if run.out and run.resume and run.out.resolve() != run.resume.resolve():
            raise ToolkitError("--resume continues in its own folder: leave out --out.")
        try:
            command(run=run, **given)
        except click.exceptions.Exit:  # a status of its own, once the work is done
            raise
        except BaseException as error:
            _after_failure(run, error)
            raise
        finally:
            if run.folder:
                run.folder.close()

    out = click.option(
        "--out", type=click.Path(path_type=Path), help="The run folder.  [default: new, in runs/]"
    )
    return _stacked(computing_options, out)(with_run)


run_options = _stacked(
    report_options,
    click.option(
        "--resume",
        type=click.Path(path_type=Path),
        is_eager=True,
        callback=_recall_settings,
        help="Continue the run in this folder.",
    ),
    click.option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
)
"""`report_options`, with --resume and --cluster for a command that calls `run.map`."""


def _after_failure(run: Run, error: BaseException) -> None:
    if run.folder is None:
        return
    if isinstance(error, KeyboardInterrupt | ResourceError | MemoryError) and run.folder.has_units:
        error.add_note(f"Finished work is kept. Resume with: {_resume_command(run.folder.path)}")
    elif not (run.resume or run.folder.holds_work):
        run.folder.discard()


def _resume_command(folder: Path) -> str:
    words, given = ["toolkit"], iter(sys.argv[1:])
    for word in given:
        if word in ("--out", "--resume"):
            next(given, None)
        elif not word.startswith(("--out=", "--resume=")):
            words.append(word)
    return shlex.join([*words, "--resume", str(folder)])


class _Confidence(click.ParamType):
    name = "level"

    def convert(self, value: Any, param: Any, ctx: Any) -> float | str:
        if str(value).lower() == "none":
            return "none"  # as a word, so that a resumed run does not take it for "not given"
        return float(
            click.FloatRange(0, 1, min_open=True, max_open=True).convert(value, param, ctx)
        )


def number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


more_files = click.argument("more_files", nargs=-1, metavar="[FILE]...")
"""NetCDF files that are read together with the first."""
fitness_option = click.option(
    "--fitness",
    metavar="SPEC",
    help="The score.  [default: csi for events, hss for classes, se for numbers]",
)
require_option = click.option(
    "--require", multiple=True, help="A demand such as 'far<=0.3' or '0.9<=bias<=1.1'."
)
confidence_option = click.option(
    "--confidence",
    type=_Confidence(),
    default=0.9,
    show_default=True,
    help="How sure --require must be to hold on new rows; none asks only that it holds on these.",
)
time_limit_option = click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Share this much time among the fits, and keep the best that each has found.",
)
ensemble_option = click.option(
    "--ensemble",
    metavar="COLUMNS",
    multiple=True,
    help="Predictors that are one ensemble's members: names, or a pattern such as 'P*'.",
)
by_option = click.option(
    "--by",
    metavar="COLUMNS",
    multiple=True,
    help="Also score by one or two columns, as in station,lead, or by month, season or year.",
)
_BASELINE_OPTIONS = (
    click.option(
        "--baseline",
        metavar="COLUMN",
        multiple=True,
        help="A forecast in use today, a rule such as 'SHIP>=1', or an ensemble. Repeatable.",
    ),
    click.option(
        "--baseline-threshold",
        type=number_or_rule,
        metavar="RULE",
        help="For a baseline without a rule.",
    ),
    click.option(
        "--probability",
        metavar="COLUMN",
        multiple=True,
        help="This forecast or baseline is a probability, as a fraction or in percent.",
    ),
    click.option(
        "--quantity",
        metavar="COLUMN",
        multiple=True,
        help="This forecast or baseline is no probability, but in the observations' units.",
    ),
)


def baseline_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_BASELINE_OPTIONS):
        command = option(command)
    return command


def source(file: str, more_files: Sequence[str]) -> str | list[str]:
    return [file, *more_files] if more_files else file


def keywords(selection: Selection, reading: ReadOptions, **others: Any) -> dict[str, Any]:
    """A command's options, as its library function takes them."""
    if others.get("confidence") == "none":
        others["confidence"] = None
    return vars(selection) | vars(reading) | others


_VALUE_IN_A_SPEC = re.compile(r"=([^=]*?)(?=,[\w-]+[=:]|$)")  # as in cost:matrix=costs.csv
_OF_A_RUN = re.compile(r".*\.(csv|json|html|png|pdf)|units|superseded|\.lock", re.IGNORECASE)


def check_command_output(output: Path) -> None:
    """Refuse an output before any work is done."""
    context = click.get_current_context()
    given = context.params
    inputs = [*several(given.get("file")), *context.find_root().params.get("plugin_files", ())]
    inputs += given.get("more_files", ())
    inputs += [given["model"]] if isinstance(given.get("model"), Path) else []
    texts = [text for value in given.values() for text in several(value)]
    inputs += [path for text in texts for path in _VALUE_IN_A_SPEC.findall(text)]
    folder = given.get("out") or given.get("resume")
    if folder and output.resolve() == folder.resolve():
        raise ToolkitError(f"{output} cannot be both the output and the run folder.")
    if folder and output.resolve().parent == folder.resolve():
        if _OF_A_RUN.fullmatch(output.name):
            raise ToolkitError(
                f"The report in {folder} may replace {output}. Give it another name."
            )
        if not folder.exists():  # which the run then makes
            return
    check_output(output, inputs)


_OPTIONS = (
    click.option("--threshold", type=float, help="Warn where the output reaches this."),
    click.option("--require", multiple=True, help="Move to the best threshold that keeps this."),
    click.option("--fitness", metavar="SPEC", help="The score to move for.  [default: its own]"),
    confidence_option,
)


def point_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Passes `point`, for `load_at`."""

    @functools.wraps(command)
    def gather(**given: Any) -> Any:
        point = {key: given.pop(key) for key in ("threshold", "require", "fitness", "confidence")}
        return command(**given, point=point)

    return functools.reduce(lambda f, add: add(f), reversed(_OPTIONS), gather)


def load_at(path: Path, point: dict[str, Any]) -> Any:
    model, require = read_forecaster(path), list(point["require"]) or None
    if point["threshold"] is None and not (require or point["fitness"]):
        return model
    if model.threshold is None:
        raise ToolkitError(f"{path} is no yes/no forecast, and has no threshold to move.")
    confidence = None if point["confidence"] == "none" else point["confidence"]
    moved = model.at(**point | {"require": require, "confidence": confidence})
    say(_described(moved, model.threshold), aside=True)
    return moved


def _described(moved: Any, before: float) -> str:
    said = f"The threshold is {moved.threshold:.6g}, where the saved one is {before:.6g}."
    return said if moved.chance is None else f"{said} {moved.describe_chance()}"
