"""One declaration gives a function's keywords and its command's flags, and messages name either."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import click
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit
from toolkit import ToolkitError
from toolkit.cli.main import main
from toolkit.core.errors import with_keywords
from toolkit.forecasting.options import PredictOptions

FUNCTIONS = ["fit", "compare", "verify", "predict", "explain", "calibrate"]
INPUTS = {"table", "model", "X", "y", "simulate", "space"}
ONLY_IN_COMMANDS = {
    "verbose",
    "pdf",
    "output",
    "json",
    "out",
    "resume",
    "cluster",
    "strict",
    "seed",
    "jobs",
}
MOVING_A_THRESHOLD = {"threshold", "require", "fitness", "confidence"}


def command(name):
    return main.get_command(click.Context(main), name)


def options_of(name):
    options = [option for option in command(name).params if isinstance(option, click.Option)]
    return {option.opts[-1][2:].replace("-", "_"): option for option in options}


def keywords_of(name):
    parameters = inspect.signature(getattr(toolkit, name)).parameters.values()
    return {p.name: p for p in parameters if p.kind is inspect.Parameter.KEYWORD_ONLY}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_describes_every_keyword(name):
    function = getattr(toolkit, name)
    assert "**" not in str(inspect.signature(function))
    assert "--" not in function.__doc__.replace("---", "").replace("-\n", "")
    for keyword in [*keywords_of(name), "date_order"]:
        assert re.search(rf"^{keyword}\n    \S", function.__doc__, re.MULTILINE), keyword


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "calibrate"])
def test_a_command_and_its_function_take_the_same_options(name):
    flags, keywords = options_of(name), keywords_of(name)
    moving = MOVING_A_THRESHOLD if name in ("predict", "explain") else set()
    assert keywords.keys() - flags.keys() <= {"run", "sample_weight"}
    assert flags.keys() - keywords.keys() <= ONLY_IN_COMMANDS | moving
    for key in flags.keys() & keywords.keys():
        assert (flags[key].to_info_dict()["default"] or None) == (keywords[key].default or None)


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_flag_is_described(name):
    assert [key for key, option in options_of(name).items() if not option.help] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_keyword_that_is_not_used_is_refused(name):
    others = {key for other in FUNCTIONS for key in keywords_of(other)} | {"target", "increasing"}
    for keyword in others - keywords_of(name).keys() - INPUTS:
        with pytest.raises(ToolkitError, match=f"{name} has no option '{keyword}'"):
            getattr(toolkit, name)(**{keyword: "x"})


@pytest.mark.parametrize(
    ("wrong", "right"), [("group", "groups"), ("target", "observed"), ("dateorder", "date_order")]
)
def test_a_near_miss_is_suggested(storms, wrong, right):
    with pytest.raises(ToolkitError, match=f"Did you mean '{right}'"):
        toolkit.verify(storms, **{wrong: "x"})


@pytest.mark.parametrize(
    ("written", "reworded"),
    [
        ("as in --event '>=2'.", "as in event='>=2'."),
        ("The model's --baseline-threshold is", "The model's baseline_threshold= is"),
        ("Give --date-order dmy or mdy", "Give date_order='dmy' or 'mdy'"),
        ("give --read-as T=0, which", "give read_as='T=0', which"),
        ("--missing -999.5 if, --not-missing NA if", "missing=-999.5 if, not_missing='NA' if"),
        ("Give --not-missing null too.", "Give not_missing='null' too."),
        ("--by 'a', 'b' has", "by=['a', 'b'] has"),
        ("time (--shuffle ignores time)", "time (shuffle=True ignores time)"),
        ("Add --probability for its chance.", "Add probability=True for its chance."),
        ("Install it, pass its file with --plugin, or call", "Install it, or call"),
        ("with order= in Python or --classes in a command.", "with order=."),
        ("y = 2 * --drop + max(--time, --lead)", "y = 2 * --drop + max(--time, --lead)"),
        ("Cannot read --drop.csv or a/--drop", "Cannot read --drop.csv or a/--drop"),
        ("A difference is --drop minus it", "A difference is --drop minus it"),
    ],
)
def test_a_flag_becomes_python(written, reworded):
    assert with_keywords(written) == reworded


@given(st.lists(st.sampled_from(["--drop", "--shuffle", " ", "'", '"', "\\", "a"])).map("".join))
def test_quoted_text_is_never_reworded(name):
    message = f"The table's {name!r} leaks: give --drop {name!r}."
    assert with_keywords(message) == f"The table's {name!r} leaks: give drop={name!r}."


def test_every_flag_in_the_librarys_messages_has_a_keyword():
    never_reach_python = {
        "--json",
        "--verbose",
        "--help",
        "--out",
        "--resume",
        "--plugin",
        "--kind",
    }
    package, flags = Path(toolkit.__file__).parent, set()
    for path in set(package.rglob("*.py")) - {*package.glob("cli/*"), package / "core/errors.py"}:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                flags.update(re.findall(r"(?<![\w-])--[a-z][a-z-]+", node.value))
    assert len(flags) > 30
    for flag in flags - never_reach_python:
        assert with_keywords(flag).startswith(flag[2:].replace("-", "_") + "=")


def test_an_error_names_the_option_as_its_caller_gives_it(cli):
    table = pd.DataFrame({"--drop": ["a", "b"] * 9, "x": range(18)})
    table.to_csv("t.csv", index=False)
    message = cli.error("verify t.csv --observed=--drop --forecast x --fitness csi")
    assert "'--drop'" in message
    assert "--event '>=2'" in message
    with pytest.raises(ToolkitError, match=r"'--drop' holds.* event='>=2'.* classes="):
        toolkit.verify(table, observed="--drop", forecast="x", fitness="csi")


def test_a_note_names_the_option_as_its_caller_gives_it(cli):
    rows = "".join(f"Orléans,{day},{day + day % 3}\n" for day in range(30))
    Path("t.csv").write_bytes(f"place,obs,fc\n{rows}".encode("cp1252"))
    assert "give --encoding." in cli.json("verify t.csv --observed obs --forecast fc")["notes"][0]
    assert "give encoding=." in toolkit.verify("t.csv", observed="obs", forecast="fc").notes[0]


def test_an_estimator_names_keywords(numbers):
    with pytest.raises(ToolkitError, match=r"^bounds= takes"):
        toolkit.EnsembleRegressor(bounds="low").fit(*numbers)


def test_what_a_users_function_says_is_not_reworded():
    def fails(params):
        raise ValueError("the simulator has no --time flag")

    with pytest.raises(ToolkitError) as raised:
        toolkit.optimize(fails, {"x": (0, 1)}, evaluations=5, progress=False)
    assert "has no --time flag" in str(raised.value)


@pytest.mark.skipif(sys.platform == "win32", reason="it makes a link")
@pytest.mark.parametrize(
    "line",
    [
        "fit - --target hail -o storms.csv",
        "predict model - -o link.csv",
        "explain model - -o storms.csv",
    ],
)
def test_an_output_never_replaces_the_file_on_standard_input(storms, line):
    table = Path("storms.csv")
    Path("link.csv").symlink_to(table)
    before = table.read_bytes()
    with table.open("rb") as source:
        words = [sys.executable, "-m", "toolkit", *line.split()]
        done = subprocess.run(words, stdin=source, capture_output=True, text=True)
    assert "standard input" in done.stderr
    assert table.read_bytes() == before


def test_explain_refuses_options_that_its_cases_do_not_use(numbers):
    model = toolkit.EnsembleRegressor(model="ridge").fit(*numbers)
    with pytest.raises(ToolkitError, match="Without cases, there is no option 'event'"):
        toolkit.explain(model, event=">=2")
    with pytest.raises(ToolkitError, match="With y, there is no option 'sep'"):
        toolkit.explain(model, *numbers, sep=";")


def test_conclusions_name_keywords(storms):
    fitted = toolkit.fit(storms, target="cape", bounds="-9,9", model="ridge", folds=2)
    assert "bounds= sets other limits" in " ".join(fitted.conclusions)
    assert "--bounds" not in repr(fitted)


def test_a_column_may_be_named_by_a_number(numbers):
    frame = pd.DataFrame(numbers[0])
    scores = toolkit.verify(frame, observed=0, forecast=2).scores
    assert scores.loc["mae", "value"] == pytest.approx((frame[0] - frame[2]).abs().mean())


def test_one_number_serves_as_a_list():
    assert PredictOptions(exceeds=0, quantiles=0.9) == PredictOptions(
        exceeds=(0,), quantiles=(0.9,)
    )


@pytest.mark.parametrize(
    ("name", "value"), [("shuffle", "no"), ("seed", None), ("weights", [1, 2])]
)
def test_a_value_of_the_wrong_kind_is_refused_by_its_keyword(storms, name, value):
    with pytest.raises(ToolkitError, match=f"^{name}= "):
        toolkit.verify(storms, observed="cape", forecast="shear", **{name: value})
