"""The `toolkit` command. It imports a subcommand only to run it, so that `--help` is instant."""

import atexit
import copy
import gc
import io
import logging
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

import click

from toolkit.cli.help import write_options
from toolkit.core.errors import PluginWarning, ResourceError, ToolkitError, naming_flags


class _SteadyFile(io.FileIO):
    """Drops what it cannot write, and remembers why."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        if self.failure is None:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


@contextmanager
def _steady_streams() -> Iterator[None]:
    """A reader that leaves, such as `head`, is no error. A full disk is one, once work is done."""
    _replace_stream("stderr")
    output = _replace_stream("stdout")
    yield
    sys.stdout.flush()
    if output and output.failure and not isinstance(output.failure, BrokenPipeError):
        raise ResourceError(f"Cannot write to standard output: {output.failure.strerror}.")


def _replace_stream(name: str) -> _SteadyFile | None:
    stream = getattr(sys, name)
    if stream is None or stream is not getattr(sys, f"__{name}__") or stream.isatty():
        return None
    file = _SteadyFile(stream.fileno(), "w", closefd=False)
    buffered = io.BufferedWriter(file)
    text = io.TextIOWrapper(buffered, stream.encoding, stream.errors, line_buffering=True)
    setattr(sys, name, text)
    return file


class _Listing(NamedTuple):
    module: str
    summary: str


_COMMANDS = {
    "fit": _Listing(
        "forecasting", "Train a model on a table, score it on held-out rows, and save it."
    ),
    "predict": _Listing("forecasting", "Add a saved model's predictions to a table."),
    "verify": _Listing("forecasting", "Score existing forecasts against observations."),
    "compare": _Listing("forecasting", "Rank several methods on the same folds."),
    "explain": _Listing(
        "forecasting", "Say what a model is, what it relies on, and what other thresholds give."
    ),
    "export": _Listing("forecasting", "Write a model as one Python or C file."),
    "optimize": _Listing("searches", "Find the best parameters of a program or a Python function."),
    "calibrate": _Listing(
        "searches", "Calibrate a simulation for a score, and test it on a period held out."
    ),
    "recipe": _Listing("plugins", "Run a paper's experiment, or a plugin's."),
    "plugins": _Listing("plugins", "List, create and check plugins."),
}
_INTERRUPTED = 130
_SECONDS_TO_LEAVE = 0.7


class _Toolkit(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            ctx.fail(f"No command is called {name!r}. Choose from: {', '.join(_COMMANDS)}.")
        command: click.Command = getattr(
            import_module(f"toolkit.cli.{_COMMANDS[name].module}"), name
        )
        return _in_house_style(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, command.summary) for name, command in _COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _usage_errors_in_one_line():
            return super().parse_args(ctx, args)

    @naming_flags()
    def invoke(self, ctx: click.Context) -> Any:
        debug = ctx.params["debug"]

        def show_warning(message: Warning | str, *where: Any) -> None:
            if debug and isinstance(message, PluginWarning):
                _show_traceback(None, message.__cause__, None)
            _print_aside(f"Warning: {message}")

        try:
            with _usage_errors_in_one_line(), _steady_streams(), warnings.catch_warnings():
                warnings.showwarning = show_warning  # type: ignore[assignment]
                return super().invoke(ctx)
        except (ToolkitError, MemoryError) as error:
            if debug:
                sys.excepthook = _show_traceback
                raise
            cause = str(error) if isinstance(error, ToolkitError) else f"Out of memory. {error}"
            _leave(f"Error: {cause}", error, 1)
        except KeyboardInterrupt as error:
            # Python would wait for threads that are deep in compiled code.
            timer = threading.Timer(_SECONDS_TO_LEAVE, os._exit, [_INTERRUPTED])
            timer.daemon = True
            timer.start()
            _leave("Interrupted.", error, _INTERRUPTED)


def _in_house_style(command: click.Command) -> click.Command:
    """Copy a command, or a group and all below it, to group its options and take each once.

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
        subcommand = get_command(context, name)
        return subcommand and _in_house_style(subcommand)

    guarded.parse_args = parse_once
    if isinstance(command, click.Group):
        get_command, guarded.get_command = guarded.get_command, get_guarded
    else:
        guarded.format_options = partial(write_options, guarded)
    return cast(click.Command, guarded)


@contextmanager
def _usage_errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.ClickException as error:
        message = f"Error: {error.format_message()}"
        if getattr(error, "option_name", None) in ("--plugin", "--debug"):
            message += " It goes straight after `toolkit`."
        _leave(message, error, error.exit_code)


def _print_aside(line: str) -> None:
    from toolkit.core.text import printable  # its module loads NumPy, which `--help` must not

    click.echo(printable(line), err=True)


@naming_flags()
def _show_traceback(_kind: Any, error: BaseException | None, _stack: Any) -> None:
    for line in "".join(traceback.format_exception(error)).rstrip().split("\n"):
        _print_aside(line)


def _leave(message: str, error: BaseException, status: int) -> NoReturn:
    with suppress(OSError):  # nobody may be listening
        for line in [message, *getattr(error, "__notes__", [])]:
            _print_aside(line)
    sys.exit(status)


@click.group(
    "toolkit",
    cls=_Toolkit,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--plugin",
    "plugin_files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Load the plugins in this Python file. Repeatable.",
)
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
@click.version_option(package_name="skill-toolkit")
def main(plugin_files: tuple[Path, ...], debug: bool) -> None:
    """Train, threshold and blend models for the score you are judged on."""
    from toolkit.core.registry.catalogue import catalogue

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not Unicode
    for path in {path.resolve(): path for path in plugin_files}.values():
        catalogue.load_file(path)


def collect_garbage_seldom() -> None:
    """Importing the numerical libraries makes half a million objects that never die.

    Searching them for cycles, on the way in and again on the way out, would take a quarter of a
    short command.
    """
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def run() -> None:
    """Run the command as a process of its own."""
    if sys.platform != "win32":
        # A daemon may pass this signal on ignored, and then no child process can be waited for.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    collect_garbage_seldom()
    news = logging.getLogger("toolkit")
    news.setLevel(logging.INFO)
    news.addHandler(logging.StreamHandler())
    main(prog_name="toolkit", windows_expand_args=False)  # 'P*' names columns, and not files
