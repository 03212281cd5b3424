"""The options of commands and recipes, made from the library's declarations."""

import functools
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from toolkit.cli.help import FILES, MAIN, PREDICTORS, ROWS, RUNNING, SCORING, GroupedOption
from toolkit.cli.run import Run
from toolkit.core.errors import ResourceError, ToolkitError
from toolkit.core.registry.plugin import split_specs
from toolkit.core.runs.archive import is_stream
from toolkit.core.runs.folder import read_manifest
from toolkit.data.files.contents import ReadOptions
from toolkit.data.options import Options, several
from toolkit.data.selection import Selection
from toolkit.forecasting.options import ComputingOptions, FitOptions, TrainingOptions

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


# From a declaration to a flag


class _Confidence(click.ParamType):
    name = "level"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float | str:
        if str(value).lower() == "none":
            return "none"  # as a word, so that a resumed run does not take it for "not given"
        between_0_and_1 = click.FloatRange(0, 1, min_open=True, max_open=True)
        return float(between_0_and_1.convert(value, param, ctx))


def _number_or_rule(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _split_numbers(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[float]:
    return [click.FLOAT(part, option, context) for text in texts for part in text.split(",")]


def _split_specs(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[str]:
    return split_specs(texts)


def _all_or_count(context: click.Context, option: click.Parameter, jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1 and jobs != -1:
        raise click.BadParameter("give a number of cores, or -1 for all.")
    return None if jobs == -1 else jobs


_PARSING: dict[str, dict[str, object]] = {
    "CORES": {"type": int, "callback": _all_or_count},
    "COUNT": {"type": click.IntRange(0)},
    "FOLDS": {"type": click.IntRange(2)},
    "LEVEL": {"type": _Confidence()},
    "LINE": {"type": int},
    "NUMBER": {"type": click.IntRange(0)},
    "NUMBERS": {"multiple": True, "callback": _split_numbers, "metavar": "NUMBER,..."},
    "PATH": {"type": click.Path(path_type=Path)},
    "RULE": {"type": _number_or_rule},
    "SECONDS": {"type": click.FloatRange(0, min_open=True)},
    "SEED": {"type": click.IntRange(0, 2**32 - 1)},
    "SPECS": {"callback": _split_specs},
}
"""How a value is read, by its metavar. Any other stays text."""
_SETTING_NAMES = {"observed": "target", "method": "names"}
"""The options that `run.json` and `--json` hold under another name."""
_NAMES_UNDER = {
    SCORING: "weights baseline_threshold climatology probability quantity confidence point bounds",
    ROWS: "groups time station lead shuffle",
    PREDICTORS: "predictors drop ensemble lags delay window increasing decreasing",
    RUNNING: "time_limit seed jobs",
}
_HEADING_OF = dict.fromkeys(fields(ReadOptions), FILES) | {
    declared: heading
    for heading, names in _NAMES_UNDER.items()
    for declared in fields(FitOptions)
    if declared.name in names.split()
}
"""Where help lists an option that is not a main one. Other commands share those of `fit`."""
_running_option = functools.partial(click.option, cls=GroupedOption, heading=RUNNING)


def _click_option(declared: Field[Any], **overrides: object) -> Decorator:
    about = declared.metadata
    settings = {"help": about["help"], "metavar": about["metavar"], "multiple": about["repeats"]}
    if declared.default is False:
        settings["is_flag"] = True
    elif declared.default not in (None, ()):
        settings |= {"default": declared.default, "show_default": True}
    settings |= {"cls": GroupedOption, "heading": _HEADING_OF.get(declared, MAIN)}
    settings |= _PARSING.get(about["metavar"], {}) | overrides
    flag = f"--{declared.name.replace('_', '-')}"
    return click.option(flag, _SETTING_NAMES.get(declared.name, declared.name), **settings)


def declared_option(group: type[Options], name: str, **overrides: object) -> Decorator:
    """Make the flag of one option in a group. `overrides` are as for `click.option`."""
    (declared,) = (declared for declared in fields(group) if declared.name == name)
    return _click_option(declared, **overrides)


def _stacked(*decorators: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _flags(group: type[Options], without: Collection[str] = ()) -> Decorator:
    offered = [
        declared
        for declared in fields(group)
        if declared.metadata["in_command"] and declared.name not in without
    ]
    return _stacked(*map(_click_option, offered))


def keyword_options(group: type[Options]) -> Decorator:
    """Add a function's options as flags, and pass them as `keywords`, ready for the call.

    The seed and the cores are left to `computing_options`, which every command has.
    """
    computing = [declared.name for declared in fields(ComputingOptions)]
    names = [declared.name for declared in fields(group) if declared.name not in computing]
    settings = {name: _SETTING_NAMES.get(name, name) for name in names}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            keywords = {name: given.pop(key) for name, key in settings.items() if key in given}
            if keywords.get("confidence") == "none":
                keywords["confidence"] = None
            return command(**given, keywords=keywords)

        return _flags(group, without=computing)(gather)

    return decorate


def _group_options(argument: str, group: type[Options], without: Collection[str] = ()) -> Decorator:
    """Add a group's options as flags, and pass them as one object."""
    names = [declared.name for declared in fields(group)]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**given: Any) -> Any:
            options = group(**{name: given.pop(name) for name in names if name in given})
            return command(**given, **{argument: options})

        return _flags(group, without)(gather)

    return decorate


# What recipes are built from

reading_options = _group_options("reading", ReadOptions)
"""Passes `reading`, which says how a file becomes a table."""
table_options = _stacked(
    _group_options("selection", Selection, without=["ensemble"]), reading_options
)
"""Passes `selection` and `reading`, which say how a file becomes a `Dataset`."""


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
        *names, multiple=True, metavar="SPEC", show_default=True, callback=_split_specs, **settings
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
    if default is None:
        return declared_option(TrainingOptions, "folds")
    help = "How many to hold out in turn."
    return declared_option(TrainingOptions, "folds", default=default, show_default=True, help=help)


# A run's options

_NOT_SETTINGS = ("jobs", "as_json", "is_verbose", "with_pdf", "out", "resume", "cluster")

computing_options = _stacked(
    _flags(ComputingOptions),
    _running_option("--json", "as_json", is_flag=True, help="Print one JSON document."),
)


def _recall_settings(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Options that are not given again keep the values that the run started with."""
    if path is not None:
        stored = read_manifest(path)["settings"]
        context.default_map = {key: value for key, value in stored.items() if value is not None}
    return path


def report_options(command: Command) -> Command:
    """Adds --seed, --jobs, --json, --verbose, --pdf and --out, and passes a `Run` as `run`."""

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
            run.begin()
            command(run=run, **given)
        except click.exceptions.Exit:  # a status of its own, once the work is done
            raise
        except BaseException as error:
            _after_failure(run, error)
            raise
        finally:
            run.close()

    verbose = _running_option(
        "--verbose", "is_verbose", is_flag=True, help="Print every table and remark of the report."
    )
    pdf = _running_option("--pdf", "with_pdf", is_flag=True, help="Save each figure as PDF too.")
    out = _running_option(
        "--out", type=click.Path(path_type=Path), help="The run folder.  [default: new, in runs/]"
    )
    return _stacked(computing_options, verbose, pdf, out)(with_run)


run_options = _stacked(
    report_options,
    _running_option(
        "--resume",
        type=click.Path(path_type=Path),
        is_eager=True,
        callback=_recall_settings,
        help="Continue the run in this folder.",
    ),
    _running_option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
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


# A command's output

_VALUE_IN_A_SPEC = re.compile(r"=([^=]*?)(?=,[\w-]+[=:]|$)")  # as in cost:matrix=costs.csv
_OF_A_RUN = re.compile(r".*\.(csv|json|html|png|pdf)|units|superseded|\.lock", re.IGNORECASE)


def check_command_output(output: Path) -> None:
    """Refuse an output before any work is done."""
    context = click.get_current_context()
    given = context.params
    inputs = [*several(given.get("file")), *context.find_root().params.get("plugin_files", ())]
    inputs += given.get("more_files", ())
    if isinstance(given.get("model"), Path):
        inputs.append(given["model"])
    texts = [text for value in given.values() for text in several(value)]
    inputs += [path for text in texts for path in _VALUE_IN_A_SPEC.findall(text)]
    if "-" in inputs and output.is_file() and os.path.samestat(output.stat(), os.fstat(0)):
        raise ToolkitError(f"{output} is this command's standard input. Write to another file.")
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
    _check_writable(output, inputs)


def _check_writable(path: Path, inputs: list[str | Path]) -> None:
    """Refuse, before any work, an output that is an input or that cannot be written."""
    if path.is_dir():
        raise ToolkitError(f"Cannot write {path}: it is a folder.")
    if is_stream(path):
        return
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise ToolkitError(f"{path} is an input of this command. Write to another file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ToolkitError(f"Cannot write {path}: {error.strerror}.") from error
