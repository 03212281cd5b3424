"""Pipes, full disks and control characters."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import toolkit

FIT = "fit storms.csv --target hail --model linear --optimizer cg --folds 2 -o model"


def run(line, **streams):
    command = [sys.executable, "-m", "toolkit", *shlex.split(line)]
    return subprocess.run(command, text=True, check=False, **streams)


@pytest.mark.usefixtures("storms")
def test_a_closed_pipe_loses_nothing():
    reader, writer = os.pipe()
    os.close(reader)
    finished = run(f"{FIT} --out run", stdout=writer, stderr=writer)
    os.close(writer)
    assert finished.returncode == 0
    assert toolkit.load("model").forecaster_.provenance["target"] == "hail"
    assert Path("run/report.html").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.usefixtures("storms")
def test_a_full_disk_under_a_redirection_is_one_line(cli):
    cli.ok(FIT)
    with Path("/dev/full").open("w") as full:
        finished = run("predict model storms.csv", stdout=full, stderr=subprocess.PIPE)
    assert finished.returncode == 1
    assert finished.stderr == "Error: Cannot write to standard output: No space left on device.\n"


def test_control_characters_reach_no_report_or_terminal(cli, storms):
    odd = "\x1b]0;x\x07\u202e"
    table = storms.assign(region=storms["region"] + odd).add_suffix(odd)
    table.to_csv(f"t{odd}.csv", index=False)
    shared = f"t{odd}.csv --by region{odd}"
    lines = [
        f"verify {shared} --observed hail{odd} --forecast cape{odd} --baseline shear{odd}",
        f"fit {shared} --target cape{odd} --predictors shear{odd} --model blend -o m{odd}",
        f"--no{odd}",
        f"verify {shared} --observed a --forecast b --seed extra{odd}",
    ]
    results = [cli.run(f"{line} --out run{odd}{n}", color=True) for n, line in enumerate(lines)]
    assert [each.exit_code for each in results] == [0, 0, 2, 2]
    files = [path for kind in ("html", "csv", "json") for path in Path().glob(f"run*/*.{kind}")]
    for text in [each.output for each in results] + [path.read_text("utf-8") for path in files]:
        assert not set(text) & set("\x1b\x07\u202e")


@pytest.mark.usefixtures("storms")
def test_the_report_shows_settings_of_zero(cli):
    cli.ok("verify storms.csv --observed hail --forecast cape --threshold 0 --out run")
    settings = Path("run/report.html").read_text("utf-8").partition("Settings:")[2]
    assert "threshold 0" in settings
    assert "seed 0" in settings
    assert "shuffle" not in settings
