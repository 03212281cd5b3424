import re
import sys
import types
from pathlib import Path

import pytest

import toolkit
import toolkit.experiment
from toolkit.registry.catalogue import catalogue

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_the_links_lead_somewhere(page, cli, monkeypatch):
    content, script = page.read_text(encoding="utf-8"), types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", script)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", content, re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
        elif language == "python":
            exec(code, vars(script))
        for line in re.findall(r"^toolkit (.*)", code, re.MULTILINE):
            cli.ok(f"{line.replace('--resume', '--out')} --help" if language == "bash" else line)
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", content):
        assert (page.parent / link).exists()


def test_the_table_of_scores_matches_the_registry():
    rows = re.findall(
        r"^\| `(\w+)` \|.*?\| (\S+ to \S+) \| (\w+) \|", text("scores.md"), re.MULTILINE
    )
    scores = [entry.plugin for entry in catalogue.entries("fitness").values()]
    assert rows == [
        (
            score.name,
            "{:.3g} to {:.3g}".format(*score.range),
            ("high" if score.greater_is_better else "low")
            if score.ideal is None
            else str(score.ideal),
        )
        for score in scores
    ]


def test_every_public_name_is_in_the_reference():
    reference = text("library.md")
    names = [*toolkit.__all__, *toolkit.experiment.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", reference)] == []
