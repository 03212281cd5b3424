"""The rules in docs/architecture.md. The layers themselves are in pyproject.toml."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from toolkit.core.registry.catalogue import catalogue

ROOT = Path(__file__).parents[1]
ALSO_KEYS = {"auto", "value", "formula", "pinball", "brier", "fss"}  # of results or figures


def sources(*folders):
    paths = [path for folder in folders for path in sorted((ROOT / folder).rglob("*.py"))]
    return {path: path.read_text(encoding="utf-8") for path in paths if "build" not in path.parts}


def private_imports(source):
    nodes = list(ast.walk(ast.parse(source)))
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    public = ("toolkit.experiment", "toolkit.testing")
    return [name for name in names if name.startswith("toolkit.") and name not in public]


def plugins_named(source):
    """The plugins that a source names, other than as a default or as the key of a mapping."""
    tree, allowed = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.arguments):
            allowed += [*node.defaults, *filter(None, node.kw_defaults)]
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword):
            allowed += [node] if "default" in ast.unparse(node).split("=")[0].lower() else []
        elif isinstance(node, ast.Dict):
            allowed += filter(None, node.keys)
        elif isinstance(node, ast.Subscript):
            allowed.append(node.slice)
    excused = {id(inner) for node in allowed for inner in ast.walk(node)}
    constants = [e for e in ast.walk(tree) if isinstance(e, ast.Constant) and id(e) not in excused]
    names = {name for kind in ("fitness", "model", "optimizer") for name in catalogue.entries(kind)}
    return {str(each.value).partition(":")[0] for each in constants} & (names - ALSO_KEYS)


def test_no_import_runs_up_the_layers():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_plugins_use_only_the_public_names():
    found = {p: private_imports(s) for p, s in sources("plugins", "recipes", "examples").items()}
    assert {path: names for path, names in found.items() if names} == {}


def test_the_core_names_a_plugin_only_as_a_default():
    found = {p: plugins_named(s) for p, s in sources("toolkit").items() if "testing" not in p.parts}
    assert {path.name: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("check", "source"),
    [
        (private_imports, "from toolkit.core.models.task import Task"),
        (private_imports, "def f():\n    import toolkit.data"),
        (plugins_named, "if model.name == 'forest':\n    pass"),
        (plugins_named, "optimizer = configure('optimizer', 'ga:population=9')"),
    ],
)
def test_a_broken_rule_is_noticed(check, source):
    assert check(source)
