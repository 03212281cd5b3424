import sys

from toolkit.reports.progress import Pace, progress, waiting


def test_a_slow_first_unit_does_not_enter_the_estimate():
    pace, said = Pace(total=40, done=0), []
    for now in range(15, 55):  # fifteen seconds of compiling, and then a unit each second
        pace.advance(now)
        said.append(pace.describe(now))
    assert said[:5] == [f"{done} of 40" for done in range(1, 6)]
    assert said[5:-1] == [f"{done} of 40, about {40 - done} s left" for done in range(6, 40)]
    assert said[-1] == "40 of 40"


def test_a_terminal_shows_work_that_lasts_and_then_the_units_within_it(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with waiting("verify"):
        pass
    assert not capsys.readouterr().err

    monkeypatch.setattr("toolkit.reports.progress.QUIET_SECONDS", 0)
    with waiting("verify"):
        assert "verify" in capsys.readouterr().err
        with progress("folds", 2, 0) as advance:
            advance()
            print("A note.", file=sys.stderr)  # which redraws the bar below it
            shown = capsys.readouterr().err.partition("A note.")[2]
    assert "1 of 2" in shown
    assert "verify" not in shown
