import os
import pickle
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest
from sklearn.base import clone

import toolkit
import toolkit.testing
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND

EXAMPLE = Path(__file__).parents[4] / "examples" / "toolkit-example"
F2 = """
import toolkit

def f2(t):
    return 5 * t.hits / (5 * t.hits + 4 * t.misses + t.false_alarms)

@toolkit.hookimpl
def toolkit_fitness():
    yield toolkit.TableScore("f2", f2)
"""
SHORT_HAIL = "recipe hail-ga --data hail --starts 1 --hidden 1 --folds 2 --fitness f2"


def python(*arguments, path=()):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


def install(name, module):
    """What pip leaves in site-packages for an entry point."""
    folder = Path("site", f"{name}-1.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[toolkit]\n{name} = {module}\n")


def test_help_imports_no_numerical_library():
    imported = python("-X", "importtime", "-m", "toolkit", "--help").stderr
    assert "click" in imported
    assert not any(name in imported for name in ("numpy", "sklearn", "numba", "pandas"))


def test_installed_plugins_reach_workers_and_a_broken_one_warns_once():
    install("broken", "no_such_module")
    install("example", "toolkit_example")
    line = f"-m toolkit {SHORT_HAIL} --optimizer de:generations=5 --jobs 2"
    done = python(*line.split(), path=[Path("site").absolute(), EXAMPLE])
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("no_such_module") == 1
    assert "DE − CG" in done.stdout


def test_a_plugin_file_reaches_workers_and_is_never_found_by_chance(cli):
    Path("mine.py").write_text(F2)
    line = f"{SHORT_HAIL} --optimizer ga:generations=5 --jobs 2"
    assert "No fitness is called 'f2'" in cli.error(line)
    assert cli.json(f"--plugin mine.py {line}")["runs"][0]["fitness"] == "f2"


def test_a_registered_plugin_reaches_spawned_workers():
    script = """
        import multiprocessing, sklearn.model_selection as selection, toolkit
        if __name__ == "__main__":
            toolkit.register(toolkit.TableScore("net", lambda t: t.hits - t.false_alarms))
            data = toolkit.load_dataset("hail")
            model = toolkit.SkillClassifier("net", "linear", "cg")
            print(selection.cross_val_score(model, data.X, data.y, cv=2, n_jobs=2).min() > 0)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(model.fit, (data.X, data.y)).result_.value > 0)
    """
    Path("script.py").write_text(textwrap.dedent(script))
    done = python("script.py")
    assert done.stdout.split() == ["True", "True"], done.stderr


def test_a_plugin_that_cannot_travel_does_not_stop_pickling():
    with Path("file").open("w") as unpicklable:
        toolkit.register(toolkit.TableScore("odd", lambda t: unpicklable and t.hits))
        assert pickle.loads(pickle.dumps(toolkit.SkillClassifier("hss"))).fitness == "hss"


def test_one_name_twice_names_both_owners(cli):
    Path("mine.py").write_text(F2.replace('"f2"', '"csi"'))
    message = cli.error("--plugin mine.py plugins")
    assert "skill-toolkit" in message
    assert "mine.py" in message
    toolkit.register(toolkit.TableScore("csi", lambda t: t.hits), replace=True)
    assert toolkit.Contingency(7, 1, 1, 1).score("csi") == 7


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize(
    "code", ["import nothing_here", "x = 1", F2.replace("_fitness", "_scores")]
)
def test_a_broken_file_is_one_warning(cli, code):
    Path("mine.py").write_text(code)
    (warning,) = cli.ok("--plugin mine.py plugins").stderr.splitlines()
    assert "mine.py" in warning


def test_an_exception_names_its_plugin_and_debug_shows_it(cli):
    Path("mine.py").write_text(F2.replace("t.misses", "t.mises"))
    assert "fitness 'f2' failed: AttributeError" in cli.error(f"--plugin mine.py {SHORT_HAIL}")
    with pytest.raises(toolkit.PluginError) as raised:
        cli.run(f"--debug {SHORT_HAIL}")
    assert isinstance(raised.value.__cause__, AttributeError)


def test_the_listing_has_options_descriptions_and_origins(cli):
    listed = {(each["kind"], each["name"]): each for each in cli.json("plugins")["plugins"]}
    assert listed["model", "mlp"]["options"]["hidden"] == 4
    assert all(each["description"] and each["origin"] for each in listed.values())


@pytest.mark.parametrize("kind", [*HOOK_OF_KIND, "category-score"])
def test_a_new_package_conforms_as_it_stands(cli, kind):
    cli.ok(f"plugins new my-own --kind {kind}")
    assert (
        f"ok   {kind.replace('category-score', 'fitness')} my-own"
        in cli.ok("--plugin my-own/toolkit_plugin_my_own.py plugins check my-own").stdout
    )
    assert "exists" in cli.error(
        f"plugins new my-own --kind {'model' if kind != 'model' else 'fitness'}"
    )


def test_a_pickled_estimator_brings_its_own_plugins_for_itself_alone(events):
    toolkit.register(toolkit.TableScore("csi", lambda t: t.hits - t.false_alarms), replace=True)
    toolkit.register(toolkit.TableScore("unrelated", lambda t: t.hits))
    fitted = toolkit.SkillClassifier("csi", "linear", "cg").fit(*events)
    stored, own_score = pickle.dumps(fitted), fitted.score(*events)
    assert b"unrelated" not in stored
    del catalogue._kinds["fitness"]  # as in a new process
    loaded = pickle.loads(stored)
    assert loaded.score(*events) == clone(loaded).fit(*events).score(*events) == own_score
    assert toolkit.Contingency(7, 1, 2, 1).score("csi") == 0.7


def test_a_search_over_registered_names_works_in_other_processes(events):
    toolkit.register(toolkit.TableScore("net", lambda t: t.hits - t.false_alarms))
    sent = pickle.dumps(clone(toolkit.SkillClassifier("csi", "linear", "cg")))
    del catalogue._kinds["fitness"]
    assert pickle.loads(sent).set_params(fitness="net").fit(*events).result_.value > 1


def test_options_are_checked_under_postponed_annotations(cli):
    cli.ok("plugins new my-own --kind optimizer")
    code = Path("my-own/toolkit_plugin_my_own.py").read_text()
    Path("mine.py").write_text(f"from __future__ import annotations\n{code}")
    message = cli.error("--plugin mine.py recipe hail-ga --optimizer my-own:population=many")
    assert "population must be a whole number" in message


def test_verify_waits_for_no_library_that_only_models_need(storms):
    line = "-X importtime -m toolkit verify storms.csv --observed hail --forecast cape"
    done = python(*line.split(), path=sys.path)
    assert done.returncode == 0
    assert not any(f" {name}\n" in done.stderr for name in ("sklearn", "numba", "scipy.stats"))


@dataclass(frozen=True, kw_only=True)
class Stepper(toolkit.PopulationOptimizer):
    name = "stepper"

    generations: int | None = 7
    step: "Annotated[float, toolkit.Within(0, 1)] | None" = None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 1.5}, "step must be between 0 and 1, not 1.5"),
        ({"step": float("nan")}, "step must be between 0 and 1, not nan"),
        ({"step": "far"}, "step must be a number or none, not 'far'"),
        ({"generations": 0}, "generations must be at least 1, not 0"),
        ({"seconds": float("inf")}, "seconds must be at least 0, not inf"),
    ],
)
def test_a_declared_range_holds_however_the_plugin_is_made(options, message):
    for make in (Stepper, Stepper().configured):
        with pytest.raises(toolkit.ToolkitError, match=message):
            make(**options)


def test_a_declared_range_admits_its_ends_and_none():
    assert [Stepper(step=step).step for step in (0, 1, None)] == [0, 1, None]
