"""What every command shows: one screen with the answer first, grouped help, and a tidy page."""

import re
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

from toolkit.cli.main import main
from toolkit.reports import terminal
from toolkit.reports.progress import progress
from toolkit.reports.report import Report, Sheet

QUICK = "--folds 2 --jobs 1 -o model"
NUMBER = "days.csv --target t --baseline nwp"
ANSWERS = {
    f"fit days.csv --target t --event '>18' --model linear --optimizer cg {QUICK}": "Held-out csi",
    f"fit {NUMBER} --model ridge --by site {QUICK}": "Held-out rmse",
    f"fit days.csv --target t --classes 12,18 --model ridge {QUICK}": "Held-out hss",
    f"fit days.csv --target t --fitness crps --ensemble 'm*' --model emos {QUICK}": "Held-out crps",
    "verify days.csv --observed t --event '>18' --forecast p --fitness brier": "'p' has brier",
    "verify days.csv --observed t --forecast nwp --baseline m1 --fitness rmse": "'nwp' has rmse",
    f"compare {NUMBER} --method ridge --folds 2 --jobs 1": "ridge leads on held-out rmse",
    "optimize bowl.toml": "The lowest value",
    "calibrate line.toml": "Held-out kge",
    "recipe benchmark --problem sphere --seeds 1 --evaluations 30 --optimizer ga,cma --jobs 1": "C",
}
ESTIMATE = re.compile(r"(-?\d+\.\d+) \(-?\d+\.\d+ to -?\d+\.\d+\)")


@pytest.fixture
def days():
    """Simulated temperatures at 30 sites, with an ensemble of eight, and two problem files."""
    rng = np.random.default_rng(0)
    t = rng.normal(15, 5, 300)
    table = pd.DataFrame({f"m{member}": t + rng.normal(0, 2, 300) for member in range(1, 9)})
    table = table.assign(t=t, nwp=t + rng.normal(1, 3, 300))
    table = table.assign(p=(table.filter(like="m") > 18).mean(axis=1)).round(2)
    table.assign(site=[f"s{row % 30}" for row in range(300)]).to_csv("days.csv", index=False)
    Path("screen_models.py").write_text(
        "def bowl(p): return p['x'] ** 2\ndef line(p, days): return p['x'] * days['nwp']\n"
    )
    space = "evaluations = 12\noptimizer = 'ga:population=4'\n[parameters]\nx = {low=0, high=2}"
    Path("bowl.toml").write_text(f"function = 'screen_models:bowl'\n{space}")
    record = "table = 'days.csv'\nobserved = 't'\nfitness = 'kge'"
    Path("line.toml").write_text(f"function = 'screen_models:line'\n{record}\n{space}")
    return table


def page_text(folder="run"):
    page = Path(folder, "report.html").read_text("utf-8").partition("<footer>")[0]
    return re.sub(r'src="[^"]*"', "", page)


def check_screen_and_page(printed, answer):
    lines, page = printed.splitlines(), page_text()
    assert lines[0].startswith(answer)
    assert len(lines) <= 40
    assert "report.html" in "".join(lines[-2:])
    assert not re.search(r"\bse\b", printed + page)
    assert max(Counter(re.findall("<h2>(.*)</h2>", page)).values()) == 1
    if score := ESTIMATE.search(lines[0]):
        assert page.count(score[0]) == 1


@pytest.mark.usefixtures("days")
@pytest.mark.parametrize(("line", "answer"), ANSWERS.items(), ids=list(ANSWERS.values()))
def test_the_answer_opens_one_screen_and_the_page_states_it_once(cli, line, answer):
    check_screen_and_page(cli.ok(f"{line} --out run").output, answer)
    if ".toml" in line:
        assert "<h2>Convergence of ga</h2>" in page_text()


@pytest.mark.usefixtures("days")
def test_a_searched_model_has_its_convergence_and_one_interval_for_its_score(cli):
    search = "--model linear --optimizer ga:generations=10,population=10 --predictors nwp,m1"
    found = cli.json(f"fit days.csv --target t --event '>18' {search} {QUICK} --out fitted")
    assert "<h2>Convergence of ga</h2>" in page_text("fitted")
    assert page_text("fitted").count(f">{found['scores']['csi']['value']:.3f} (") == 0
    check_screen_and_page(cli.ok("explain model --out run").output, "The model, linear,")


@pytest.mark.usefixtures("days")
def test_verbose_and_json_keep_the_rest(cli):
    line = "verify days.csv --observed t --forecast nwp --baseline m1"
    brief, full, found = cli.ok(line).stdout, cli.ok(f"{line} --verbose").stdout, cli.json(line)
    assert "kge" not in brief
    assert "kge" in full
    assert all(sentence in brief for sentence in [*found["summary"], *found["notes"]])
    assert all(sentence in full for sentence in found["conclusions"])
    assert found["fitness"] == "se"
    assert {"se", "rmse", "kge"} <= set(found["scores"])


def test_a_caution_is_not_repeated_for_each_member(cli, days):
    for member in range(1, 9):
        days.loc[member, f"m{member}"] = 700 + member
    days.to_csv("days.csv", index=False)
    printed = cli.ok(f"fit days.csv --target t --model ridge {QUICK} --out run").stdout
    assert printed.count("has outliers") == 1
    assert "7 more like this" in printed
    assert page_text().count("has outliers") == 8


def test_a_long_table_is_cut_and_no_sentence_is(capsys):
    sheets = [Sheet(name, name, [{"row": row} for row in range(100)]) for name in ("one", "two")]
    terminal.show(Report("", sheets, ["The answer."]), ["A caution."], verbose=False)
    lines = capsys.readouterr().out.splitlines()
    shown = sum(line.strip().isdigit() for line in lines)
    assert len(lines) <= 40
    assert [lines[0], lines[-1]] == ["The answer.", "A caution."]
    assert f"The report has {100 - shown} more." in lines


def test_a_terminal_has_the_notes_while_it_waits(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress("fit", 2, 0, notes=["Left out 3 rows."]):
        assert "Left out 3 rows." in capsys.readouterr().err


def commands(group=main, path=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path}{name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path}{name} ")


def test_help_describes_every_option_and_leads_with_a_few(cli):
    for name, command in commands():
        options = [option for option in command.params if isinstance(option, click.Option)]
        assert [option.name for option in options if (option.help or "[")[0] == "["] == []
        text = cli.ok(f"{name} --help").stdout
        assert all(re.search(rf"(?m)^  {option.opts[0]}\b", text) for option in options)
        main_options = text.partition("Options:\n")[2].partition("\n\n")[0]
        assert len(re.findall(r"(?m)^  -", main_options)) <= 13, name
        assert "--units" not in re.findall(r"(?m)^  (\S+)", main_options)


def test_the_plugins_fit_a_hundred_columns(cli):
    brief, full = (cli.ok(line).stdout.splitlines() for line in ("plugins", "plugins --verbose"))
    assert len(brief) <= 40
    assert max(map(len, brief + full)) <= 100
    names = {plugin["name"] for plugin in cli.json("plugins")["plugins"]}
    assert names <= set(re.findall(r"[\w-]+", " ".join(brief)))
    assert "population=100" in " ".join(full)
