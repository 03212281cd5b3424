import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import r2_score

PROGRAM = """
import csv, sys
k, store = float(sys.argv[2]), 0
with open("out.csv", "w") as out:
    print("store,q", file=out)
    for row in csv.DictReader(open(sys.argv[1])):
        store += k * (float(row["rain"]) - store)
        print(store, 0.6 * store, sep=",", file=out)
"""
PROBLEM = f"""
command = [{json.dumps(sys.executable)}, "-S", "model.py", "days.csv", "{{k}}"]
output = "out.csv"
simulated = "q"
table = "days.csv"
observed = "flow"
fitness = "nse"
test_from = 2004-01-01
evaluations = 20
diagnostic_runs = 0

[parameters]
k = {{ low = 0.01, high = 1 }}
"""


@pytest.fixture
def problem(days):
    Path("model.py").write_text(PROGRAM)
    Path("problem.toml").write_text(PROBLEM)
    return Path("problem.toml")


def test_a_program_is_calibrated_in_parallel_and_resumes(problem, days, reservoir, cli):
    line = "calibrate problem.toml --jobs 2 --out run --json"
    done = subprocess.run([sys.executable, "-m", "toolkit", *line.split()], capture_output=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["params"]["k"] == pytest.approx(0.2, abs=0.01)
    test = days.assign(q=reservoir(found["params"] | {"share": 0.6}, days))
    test = test[test["date"] >= "2004"].dropna()
    assert found["scores"]["nse"]["value"] == pytest.approx(r2_score(test["flow"], test["q"]))
    for name in ("series", "duration", "convergence", "parameters"):
        assert Path(f"run/{name}.png").exists()

    first = pd.read_csv("run/trials.csv")
    problem.write_text(PROBLEM.replace("evaluations = 20", "evaluations = 24\nkeep = true"))
    assert cli.json("calibrate problem.toml --resume run")["runs"]["search"] == 24
    assert pd.read_csv("run/trials.csv")["k"][:15].equals(first["k"][:15])
    assert len(list(Path("run/trials-search").iterdir())) <= 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('simulated = "q"', "", "Name one with `simulated`"),
        ('observed = "flow"', "", "observed: It is needed"),
        ("2004-01-01", "2009-01-01", "has no observations"),
        ('"-S", "model.py"', '"-c", "raise SystemExit(3)"', "status 3"),
    ],
)
def test_a_mistake_in_the_problem_is_named(problem, cli, old, new, message):
    problem.write_text(PROBLEM.replace(old, new))
    result = cli.run("calibrate problem.toml")
    assert result.exit_code
    assert message in result.stderr


PEEKING = """
import csv, sys
print("date,flow,rain")
k = float(sys.argv[2])
for row in csv.DictReader(open(sys.argv[1])):
    print(row["date"], float(row["flow"] or 0) + k / 1e12, k * float(row["rain"]), sep=",")
"""


@pytest.mark.parametrize("assimilates", [False, True])
def test_a_program_sees_the_test_period_only_if_it_assimilates(problem, cli, assimilates):
    Path("model.py").write_text(PEEKING)
    Path("watch.py").write_text("def stop(progress):\n    raise StopIteration\n")
    keys = f"""observed = {{ flow = 2, rain = 1 }}
assimilates = {str(assimilates).lower()}
quantiles = [0.1, 0.9]
callback = "watch.py:stop"
"""
    old_keys = 'output = "out.csv"\nsimulated = "q"\n'
    problem.write_text(PROBLEM.replace(old_keys, "").replace('observed = "flow"\n', keys))
    found = cli.json("calibrate problem.toml")
    assert found["runs"]["search"] < 5
    assert found["in_sample"]["nse of flow"] == 1
    held_out = found["series"]["flow"]["scores"]["nse"]["value"]
    assert held_out == 1 if assimilates else held_out <= 0


def test_a_program_that_reads_a_close_column_must_say_what_it_is(problem, days, cli):
    days["upstream"] = days["flow"].rolling(3, min_periods=1).mean().round(1)
    days.to_csv("days.csv", index=False)
    Path("model.py").write_text(PROGRAM.replace('row["rain"]', 'row["upstream"]'))
    problem.write_text(PROBLEM.replace("evaluations = 20", "evaluations = 4"))
    assert "'upstream'. If it owes nothing" in cli.run("calibrate problem.toml").stderr
    problem.write_text('inputs = "upstream"' + problem.read_text())
    assert cli.json("calibrate problem.toml")["scores"]["correlation"]["value"] > 0.7


ECHOING = """
import csv, sys
print("date,flow,q")
for row in csv.DictReader(open(sys.argv[1])):
    simulated = float(sys.argv[2]) * float(row["rain"])
    print(row["date"], {flow}, simulated, sep=",")
"""


@pytest.mark.parametrize(
    ("flow", "is_echo"),
    [
        ('row["flow"]', True),
        ('round(35.3 * float(row["flow"] or 0), 1)', True),
        ("simulated", False),
    ],
)
def test_an_echo_of_the_observations_is_not_scored(problem, cli, flow, is_echo):
    Path("model.py").write_text(ECHOING.format(flow=flow))
    text = PROBLEM.replace('output = "out.csv"\nsimulated = "q"\n', "")
    problem.write_text(text.replace("evaluations = 20", "evaluations = 4"))
    result = cli.run("calibrate problem.toml --json")
    assert bool(result.exit_code) == is_echo
    assert ("'flow' repeats the observations" in result.stderr) == is_echo


def _print_with_times(header, cells):
    program = PROGRAM.replace('"store,q"', repr(header)).replace("(store, 0.6", f"({cells}, 0.6")
    Path("model.py").write_text(program)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("date,q", 'row["date"] + " 24:00"'),
        ("date,time,q", 'row["date"], "24:00"'),
        ("date,time,q", 'row["date"], 2400'),
        ("yr,mo,da,hr,q", '*row["date"].split("-"), 24'),
        ("date,q", 'row["date"] + "_24:00"'),
        ("date,q", 'row["date"].replace("-", "") + "24"'),
        ("date,hour,q", 'row["date"], 24'),
        ("year,month,day,hour,minute,q", '*row["date"].split("-"), 24, 0'),
    ],
)
def test_days_that_end_at_midnight_are_not_taken_for_the_next(problem, cli, header, cells):
    _print_with_times(header, cells)
    assert "output is 24:00" in cli.run("calibrate problem.toml").stderr


def test_a_programs_step_numbers_are_matched(problem, days, cli):
    days.drop(columns="date").assign(step=days.index + 1).to_csv("days.csv", index=False)
    _print_with_times("step,q", 'int(row["step"]) - 1')
    problem.write_text(PROBLEM.replace("test_from = 2004-01-01", 'time = "step"'))
    assert "matched by its steps" in cli.run("calibrate problem.toml").stderr


@pytest.mark.parametrize("cells", ['row["day"].replace("x", "-")', 'int(row["step"]) + 36_000'])
def test_a_programs_times_are_never_ignored(problem, days, cli, cells):
    spelled = days.assign(step=days.index, day=days["date"].dt.strftime("%Yx%mx%d"))
    spelled.drop(columns="date" if "day" in cells else "day").to_csv("days.csv", index=False)
    _print_with_times("time,q", cells)
    problem.write_text(PROBLEM.replace("test_from = 2004-01-01", ""))
    assert "cannot be matched" in cli.run("calibrate problem.toml").stderr
