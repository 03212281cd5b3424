"""The command gives the same result whatever its process inherits."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import click
import matplotlib as mpl
import pytest

from toolkit.cli import main
from toolkit.reports import figures
from toolkit.reports.report import Chart

WAITS_FOR_A_CHILD = """
import subprocess, sys
print("child:", subprocess.run([sys.executable, "-c", "raise SystemExit(7)"]).returncode)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_children_can_be_waited_for_where_sigchld_was_ignored(storms, tmp_path):
    (tmp_path / "waits.py").write_text(WAITS_FOR_A_CHILD)
    line = "--plugin waits.py verify storms.csv --observed hail --forecast cape --out run"
    printed = subprocess.check_output(
        [sys.executable, "-m", "toolkit", *line.split()],
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
    )
    assert "child: 7" in printed
    assert (tmp_path / "run" / "report.html").exists()


def test_patterns_are_not_expanded_into_file_names_on_windows(monkeypatch, tmp_path):
    (tmp_path / "Past.csv").touch()
    received = []
    command = click.command()(click.argument("pattern")(lambda pattern: received.append(pattern)))
    monkeypatch.setattr(main, "main", command)
    monkeypatch.setattr(main, "collect_garbage_seldom", lambda: None)
    monkeypatch.setattr(main.logging.getLogger("toolkit"), "handlers", [])
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["toolkit", "P*"])
    for start in (command, main.run):
        with pytest.raises(SystemExit):
            start()
    assert received == ["Past.csv", "P*"]  # click's own default, and then ours


@pytest.mark.parametrize(
    "settings",
    [
        {"axes.formatter.use_mathtext": True, "font.family": "cmr10"},
        {"text.usetex": True},
        {"text.color": "white", "axes.facecolor": "black", "savefig.bbox": "tight"},
    ],
)
def test_a_matplotlibrc_does_not_change_a_figure(settings):
    chart = Chart("costs", "Costs", lambda figure: figure.subplots().plot([-1, 2e7]), size=(2, 2))
    expected = figures.png(chart)
    with mpl.rc_context(settings):
        assert figures.png(chart) == expected
        assert all(mpl.rcParams[key] in (value, [value]) for key, value in settings.items())
