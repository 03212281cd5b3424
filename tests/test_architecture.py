"""The rules in docs/architecture.md that no linter checks."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

from toolkit.registry.catalogue import catalogue

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in (ROOT / "toolkit").rglob("*.py")
}


def imported_by(name):
    found = set()
    for node in ast.walk(MODULES[name]):
        if isinstance(node, ast.ImportFrom):
            for each in node.names:
                inner = f"{node.module}.{each.name}"
                found.add(inner if inner in MODULES else node.module)
    return found & MODULES.keys()


def test_imports_form_no_cycle():
    graph = {name: imported_by(name) for name in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_estimators_do_not_reach_the_file_reader():
    reached = {name for name in MODULES if name.startswith("toolkit.estimators")}
    while (more := set().union(*map(imported_by, reached))) - reached:
        reached |= more
    assert [name for name in reached if re.match(r"toolkit\.(tables|cases|cli)", name)] == []


def test_the_core_names_no_plugin():
    plugins = {
        name for kind in ("fitness", "model", "optimizer") for name in catalogue.entries(kind)
    }
    plugins -= {"value", "blend"}  # also keys of stored states
    for name in (name for name in MODULES if name.startswith(("toolkit.search", "toolkit.models"))):
        texts = {node.value for node in ast.walk(MODULES[name]) if isinstance(node, ast.Constant)}
        assert texts & plugins <= {"ga"}, name  # the default of `optimize`
