import os
import sys
from functools import partial
from pathlib import Path

import pytest

from toolkit.reports.forking import side_by_side

HERE = os.getpid()


def sign(name):
    Path(name).write_text(str(os.getpid()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_each_chore_has_its_own_process():
    side_by_side([partial(sign, name) for name in "abc"])
    first, *others = (int(Path(name).read_text()) for name in "abc")
    assert first == HERE
    assert len({first, *others}) == 3


def test_a_chore_whose_fork_dies_or_cannot_start_is_done_here(monkeypatch):
    def no_memory():
        raise OSError

    side_by_side([int, lambda: sign("a") if os.getpid() == HERE else os._exit(9)])
    monkeypatch.setattr(os, "fork", no_memory, raising=False)
    side_by_side([int, partial(sign, "b")])
    assert Path("a").read_text() == Path("b").read_text() == str(HERE)


def test_an_error_is_raised_once_and_here(capfd):
    with pytest.raises(ZeroDivisionError):
        side_by_side([int, lambda: 1 / 0])
    assert capfd.readouterr().err == ""


def test_figures_are_the_same_on_one_core_and_on_two(cli, storms):
    verify = "verify storms.csv --observed hail --forecast cape --by region"
    for jobs in (1, 2):
        cli.ok(f"{verify} --jobs {jobs} --out {jobs}")
    one, two = ({each.name: each.read_bytes() for each in Path(n).glob("*.png")} for n in "12")
    assert len(one) > 1
    assert one == two
