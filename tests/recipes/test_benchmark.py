from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import toolkit
from toolkit_recipes.benchmark import CLASSICS, Instance, holm

SHORT = "recipe benchmark --dimensions 2 --evaluations 150 --jobs 1"
PROBLEM = """
function = "hill.py:{function}"
constraints = ["hill.py:wall"]
maximize = true
evaluations = 40
[parameters]
x = {{ low = -5, high = 5 }}
"""


class Corner(toolkit.Optimizer):
    """Tries one point."""

    name = "corner"

    def search(self, search):
        search.evaluate(search.problem.upper)


def write_problem(function="height", top=3):
    Path("hill.toml").write_text(PROBLEM.format(function=function))
    Path("hill.py").write_text(
        f"def height(p):\n    print('noise')\n    return {top} - abs(p['x'] - 1)\n"
        "def both(p):\n    return p['x'], -p['x']\n"
        "def wall(p):\n    return p['x'] - 4\n"
    )


@pytest.mark.parametrize("name", CLASSICS)
def test_a_functions_least_value_is_zero_at_a_point_that_the_seed_moves(name):
    instance = Instance(name, 3, seed=1)
    points = np.random.default_rng(0).uniform(*np.transpose(instance.bounds), (300, 3))
    assert instance(instance.best) == pytest.approx(0, abs=1e-9)
    assert min(map(instance, points)) > 0
    assert not np.allclose(instance.best, Instance(name, 3, seed=2).best)


def test_holms_correction():
    adjusted = holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9]))
    assert adjusted == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_ranks_and_tests_follow_from_the_searches(cli):
    toolkit.register(Corner)
    line = f"{SHORT} --problem sphere,ackley --seeds 4 --optimizer corner,ga --optimizer slsqp"
    result = cli.json(f"{line} --out run")
    runs = pd.DataFrame(result["runs"])
    assert set(runs.query("optimizer == 'ga'")["evaluations"]) == {150}
    values = runs.pivot(index=["problem", "seed"], columns="optimizer", values="value")
    ranks = {row["optimizer"]: row["mean_rank"] for row in result["ranks"]}
    assert ranks == pytest.approx(dict(values.rank(axis=1).mean()))
    for test in result["tests"]:
        wins = (values[test["optimizer"]] < values[test["against"]]).sum()
        assert test["wins"] == wins
        assert test["p_holm"] >= test["p"] == pytest.approx(stats.binomtest(wins, 8).pvalue)
    assert "On these problems, ga is clearly better than corner." in result["conclusions"]
    assert result["conclusions"][-1].startswith("corner stopped by itself after 1%")
    assert Path("run/convergence.png").exists()

    next(Path("run/units").iterdir()).unlink()
    assert cli.json("recipe benchmark --resume run --jobs 1")["runs"] == result["runs"]


def test_a_users_problem_keeps_its_direction_budget_and_constraints(cli):
    toolkit.register(Corner)
    write_problem()
    line = "recipe benchmark --problem hill.toml --optimizer corner,ga --seeds 2 --jobs 1"
    result = cli.json(f"{line} --out run")
    assert [row["optimizer"] for row in result["ranks"]] == ["ga", "corner"]
    assert [run["value"] for run in result["runs"][:2]] == [None, None]
    assert all(2 < run["value"] <= 3 and run["evaluations"] == 40 for run in result["runs"][2:])
    assert result["conclusions"][0].startswith("Cannot tell")
    write_problem(top=4)
    assert "other data" in cli.error("recipe benchmark --resume run")


def test_a_noisy_problems_curves_are_called_lucky(cli):
    write_problem()
    Path("hill.py").write_text(
        "import random\nrng = random.Random(0)\n"
        "def height(p):\n    return rng.gauss(-abs(p['x']), 1)\n"
        "def wall(p):\n    return -1\n"
    )
    cli.json(f"{SHORT} --problem sphere,hill.toml --optimizer ga --seeds 1 --out run")
    assert "On hill.toml, noise makes" in Path("run/report.html").read_text()


def test_an_early_stop_on_one_problem_of_many_is_told(cli):
    write_problem()
    Path("long.toml").write_text(Path("hill.toml").read_text().replace("= 40", "= 900"))
    problems = "--problem sphere,cigar,ackley,griewank,long.toml --dimensions 2"
    line = f"recipe benchmark {problems} --optimizer eaSimple:generations=20,population=50"
    result = cli.json(f"{line} --seeds 1 --jobs 1")
    assert result["ranks"][0]["budget_used"] > 0.9
    assert "in 1 of 5 searches" in result["conclusions"][-1]


def test_an_outage_is_not_ranked_and_resuming_makes_up_for_it(cli):
    write_problem()
    Path("hill.py").write_text(
        "import os\n"
        "calls = []\n"
        "def height(p):\n"
        "    calls.append(p)\n"
        "    assert len(calls) < 4 or not os.path.exists('outage'), 'no licence'\n"
        "    return -abs(p['x'] - 1)\n"
        "def wall(p):\n    return -1\n"
    )
    line = "recipe benchmark --problem hill.toml --optimizer ga --seeds 1 --jobs 1"
    Path("outage").touch()
    assert "no licence" in cli.error(f"{line} --out run")
    Path("outage").unlink()
    assert cli.json("recipe benchmark --resume run --jobs 1")["runs"] == cli.json(line)["runs"]


def test_a_run_is_not_resumed_after_an_edit_to_a_callable_object(cli):
    code = "from functools import partial\nheight = wall = partial(lambda top, p: top, {})\n"
    write_problem()
    Path("hill.py").write_text(code.format(-1))
    cli.json("recipe benchmark --problem hill.toml --optimizer ga --seeds 1 --jobs 1 --out run")
    Path("hill.py").write_text(code.format(-20))
    assert "other data" in cli.error("recipe benchmark --resume run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--problem spere", "sphere"),
        ("--optimizer cg", "gradient"),
        ("--optimizer ga:evaluations=9", "--evaluations"),
        ("--problem hill.toml --optimizer auto --seeds 1", "several goals"),
    ],
)
def test_mistakes_get_one_line(cli, options, message):
    write_problem("both")
    assert message in cli.error(f"{SHORT} {options}")
