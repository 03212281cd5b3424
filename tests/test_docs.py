"""The manual's examples run, and print what their pages show."""

import doctest
import inspect
import re
import sys
import types
from dataclasses import fields
from pathlib import Path

import pytest

import toolkit
import toolkit.experiment
import toolkit.testing
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    name: getattr(module, name)
    for module in (toolkit, toolkit.experiment, toolkit.testing)
    for name in module.__all__
}
# Stacks of click's options are values, with nothing to call but the command that they decorate.
FUNCTIONS = [name for name in PUBLIC if getattr(PUBLIC[name], "__name__", "") == name]
FUNCTIONS = [name for name in FUNCTIONS if inspect.isfunction(PUBLIC[name])]
OWN = [name for name in PUBLIC if getattr(PUBLIC[name], "__module__", "").startswith("toolkit")]
WITH_EXAMPLES = [name for name in OWN if ">>>" in (PUBLIC[name].__doc__ or "")]
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?")


def blocks(page):
    return re.findall(r"```([\w{}-]+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(language, code, script, cli, capsys):
    """What a block prints. Those in `bash` are slow or need your files, so are only parsed."""
    if named := re.match(r"# (\w+\.\w+)\n", code):
        Path(named[1]).write_text(code)
        return None
    if language == "python":
        exec(code, vars(script))
        return capsys.readouterr().out
    lines = re.findall(r"^toolkit (.*)", code.replace("\\\n", ""), re.MULTILINE)
    if language == "sh":
        return "".join(cli.ok(line).output for line in lines)
    for line in lines if language == "bash" else ():
        cli.ok(f"{line.replace('--resume', '--out')} --help")
    return None


def agree(shown, printed):
    """The words must be the same. A fitted number may vary a little with the processor."""
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", printed).split():
        return False
    share = 0.1 if "ramp(" in shown else 0.02  # a formula's constants are rounded in coarse steps
    for a, b in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True):
        digits = len(a.partition(".")[2])
        rounding = 2 * 10.0**-digits if "e" not in a else 1e-6
        a, b = (float(each.replace(",", "")) for each in (a, b))
        if abs(a - b) > max(rounding, share * abs(a), 0.01 * (digits == 3)):
            return False
    return True


def unprinted(shown, printed):
    """A page may leave lines out, but not change them or their order."""
    remaining = iter(printed.splitlines())
    lines = [line for line in shown.splitlines() if line.strip(" .─")]
    return next((a for a in lines if not any(agree(a, b) for b in remaining)), None)


def registered():
    return {(kind, name) for kind in HOOK_OF_KIND for name in catalogue.entries(kind)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_shows_what_its_code_prints(page, cli, monkeypatch, capsys):
    script, printed, built_in = types.ModuleType("page"), None, registered()
    monkeypatch.setitem(sys.modules, "page", script)
    for language, code in blocks(page):
        if language == "text" and printed:
            assert unprinted(code, printed) is None, printed
        printed = run(language, code, script, cli, capsys)
    for kind, name in registered() - built_in:
        toolkit.testing.check(name, kind)


def test_a_changed_figure_or_word_is_noticed():
    printed = "first\ncsi is 0.525 on 1,148 rows\nlast"
    assert unprinted("csi is 0.526 on 1,148 rows\nlast", printed) is None
    for shown in ("csi is 0.545 on 1,148 rows", "hss is 0.525 on 1,148 rows", "last\nfirst"):
        assert unprinted(shown, printed)


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_table_of_scores_matches_the_registry():
    text = (ROOT / "docs" / "scores.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \|.*?\| (\S+ to \S+) \| (\w+) \|", text, re.MULTILINE)
    scores = [entry.plugin for entry in catalogue.entries("fitness").values()]

    def best(score):
        better = "high" if score.greater_is_better else "low"
        return better if score.ideal is None else f"{score.ideal:g}"

    assert sorted(rows) == sorted(
        (each.name, "{:.3g} to {:.3g}".format(*each.range), best(each)) for each in scores
    )


def test_every_public_name_is_in_the_reference():
    listed = re.findall(r"\w+", (ROOT / "docs" / "library.md").read_text(encoding="utf-8"))
    assert [name for name in PUBLIC if name not in listed] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_names_each_of_its_parameters(name):
    function = PUBLIC[name]
    described = function.__doc__.partition("Parameters\n")[2]
    wanted = list(inspect.signature(function).parameters)
    if name in ("fit", "compare", "verify", "predict", "explain"):
        wanted += [each.name for each in fields(toolkit.experiment.ReadOptions)]
    if name in ("fit", "compare"):
        wanted += [each.name for each in fields(toolkit.experiment.Selection)]
    assert [each for each in wanted if not re.search(rf"\b{each}\b", described)] == []


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_example_in_a_docstring(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed
