import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from toolkit.optimization.programs import read_values

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs sh, awk and signals")

PARAMETERS = (
    "[parameters]\nx = { low = -5, high = 5 }\nn = { low = 1, high = 20, integer = true }\n"
)
COMMAND = 'command = ["./model", "{x}", "{n}"]\n'
BOWL = """awk -v x="$1" -v n="$2" 'BEGIN { print "working"; print (x - 1)^2 + (n - 7)^2 }'"""


def write(problem, script=BOWL):
    Path("problem.toml").write_text(problem)
    Path("model").write_text(f"#!/bin/sh\n{script}\n")
    Path("model").chmod(0o755)


def test_a_program_is_optimized_into_a_run_folder(cli):
    write(f"\ufeff{COMMAND}evaluations = 120\n{PARAMETERS}".replace("\n", "\r\n"))
    found = cli.json("optimize problem.toml --out run")
    assert found["params"] == {"x": pytest.approx(1, abs=0.01), "n": 7}
    assert found["value"] == pd.read_csv("run/trials.csv")["value"].min()
    assert {"report.html", "convergence.png", "results.json"} <= set(os.listdir("run"))  # noqa: PTH208
    assert not list(Path("run/trials").iterdir())


def test_templates_are_filled_in_each_trials_own_folder_and_text_stays_text(cli):
    text = "a b; touch owned $(touch owned) {x}"
    Path("input.tpl").write_bytes(b"x = {x:8.3f} caf\xe9 {{x}} ${HOME} {'k': 1}\r\n")
    Path("result.txt").write_text("-99\n")
    write(
        'command = ["./model", "{word}", "result.txt"]\noutput = "result.txt"\nkeep = true\n'
        'templates = { "in/input.txt" = "input.tpl" }\nevaluations = 4\n'
        f'[parameters]\nx = {{ low = 0, high = 9, start = 2.5 }}\nword = "{text}"\n',
        'printf %s "$1" > word.txt; echo 1.5D+01 >> "$2"',
    )
    assert cli.json("optimize problem.toml --out run --jobs 2")["value"] == 15
    filled = Path("run/trials/0/in/input.txt").read_bytes()
    assert filled == b"x =    2.500 caf\xe9 {x} ${HOME} {'k': 1}\r\n"
    assert Path("run/trials/3/word.txt").read_text() == text
    assert Path("result.txt").read_text() == "-99\n"
    assert not list(Path().rglob("owned"))


def test_a_failed_trial_keeps_its_output_and_a_hung_one_is_stopped(cli):
    script = """case $1 in
        crash) echo "no convergence" >&2; exit 3;; hang) sleep 60 & echo $! > pid; wait;;
        words) echo "1,5";; *) echo 2;; esac"""
    kinds = 'kind = { choices = ["crash", "hang", "words", "fine"] }'
    write(f'command = ["./model", "{{kind}}"]\ntimeout = 1\n[parameters]\n{kinds}', script)
    assert cli.json("optimize problem.toml --out run")["params"] == {"kind": "fine"}
    trials = pd.read_csv("run/trials.csv", index_col="kind")
    assert "status 3: no convergence. See trials/" in trials["reason"]["crash"]
    assert "must be a finite number, and is '1,5'" in trials["reason"]["words"]
    assert "Timeout after 1 s" in trials["reason"]["hang"]
    assert (
        Path(f"run/trials/{trials['trial']['crash']}/stderr.txt").read_text() == "no convergence\n"
    )
    sleeper = int(Path(f"run/trials/{trials['trial']['hang']}/pid").read_text())
    assert not psutil.pid_exists(sleeper) or psutil.Process(sleeper).status() == "zombie"


def test_a_python_function_and_its_constraint_are_found_by_name(cli):
    Path("case").mkdir()
    Path("case/model.py").write_text(
        "def gain(p):\n    print('chatter')\n    return p['x'] + 1.5 * p['n']\n"
        "def limit(p):\n    return p['x'] + 2 * p['n'] - 8\n"
    )
    problem = 'function = "model.py:gain"\nconstraints = ["model.py:limit"]\nmaximize = true\n'
    Path("case/problem.toml").write_text(problem + PARAMETERS)
    assert cli.json("optimize case/problem.toml")["params"] == {"x": pytest.approx(4), "n": 2}


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (f"{COMMAND}evalutions = 9\n{PARAMETERS}", "evalutions: No such key"),
        (f"{COMMAND}evaluations = true\n{PARAMETERS}", "evaluations: It must be a whole number"),
        (f"{COMMAND}timeout = 0\n{PARAMETERS}", "timeout: It must be above 0"),
        (f"{COMMAND}{PARAMETERS}evaluations = 9", "parameters.evaluations: Move this setting"),
        (f"{COMMAND}{PARAMETERS}y = {{ low = 0, high = 1 }}", "parameters.y: No command"),
        (f"{COMMAND}{PARAMETERS}y = {{ low = 0 }}", "parameters.y: It needs high"),
        (f"{COMMAND}{PARAMETERS}y = {{ low = 0, hihg = 1 }}", "parameters.y.hihg: No such key"),
        (f"{COMMAND}{PARAMETERS}y = {{ low = 0, high = 1, log = true }}", "parameters.y: Real"),
        (f"{COMMAND}{PARAMETERS}y = [0, 1]", "parameters.y: Write"),
        (f"{COMMAND}optimizer = 'gaa'\n{PARAMETERS}", "optimizer: No optimizer"),
        (f"{COMMAND}templates = {{ a = 'absent' }}\n{PARAMETERS}", "templates: Cannot read"),
        (f"{COMMAND}templates = {{ '../a' = 'model' }}\n{PARAMETERS}", "templates: '../a'"),
        (f"{COMMAND}files = ['.']\n{PARAMETERS}", "holds the run folder"),
        (f"command = './model {{x}}'\n{PARAMETERS}", "command: It must be a list"),
        (f"command = ['./absent']\n{PARAMETERS}", "command: './absent' is not a program"),
        (f"command = ['./model', '{{z}}']\n{PARAMETERS}", "command: {z} is not a parameter"),
        (f"command = ['./model', '{{x:d}}']\n{PARAMETERS}", "command: ValueError"),
        (f"function = 'math:absent'\n{PARAMETERS}", "function: math has no function"),
        (PARAMETERS, "command: Give either it or function"),
        (COMMAND, "parameters: There is nothing to search"),
        ("command = [", "not valid TOML"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_key(cli, problem, message):
    write(problem)
    assert message in cli.error("optimize problem.toml --out run")
    assert not Path("run").exists()


def test_ctrl_c_and_kill_9_repeat_no_finished_trial(cli):
    calls = Path("calls").absolute()
    write(f"{COMMAND}evaluations = 80\n{PARAMETERS}", f"sleep 0.02; echo >> {calls}; {BOWL}")

    def start(*options):
        command = [sys.executable, "-m", "toolkit", "optimize", "--jobs", "2", *options]
        return subprocess.Popen(command, start_new_session=True, text=True, stdout=-1, stderr=-1)

    def stop(process, lines, how):
        log = Path("run/units/trials.jsonl")
        while not log.exists() or log.read_text().count("\n") <= lines:
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        os.killpg(process.pid, how)
        return process.communicate()[1]

    message = stop(start("problem.toml", "--out", "run"), 10, signal.SIGINT)
    assert "The best so far is" in message
    assert "--resume run" in message
    assert "Traceback" not in message
    stop(start("--resume", "run"), 40, signal.SIGKILL)
    resumed = json.loads(start("--resume", "run", "--json").communicate()[0])
    assert 80 <= len(calls.read_text()) <= 80 + 2 * 3  # a stop may cut two short, and has a recheck

    assert resumed["params"] == cli.json("optimize problem.toml --jobs 2 --out whole")["params"]
    assert Path("run/trials.csv").read_text() == Path("whole/trials.csv").read_text()
    write(f"{COMMAND}evaluations = 90\n{PARAMETERS}")
    assert cli.json("optimize --resume run")["evaluations"] == 90
    write(f"{COMMAND}evaluations = 99\n{PARAMETERS}", "echo 5")
    assert "has changed" in cli.error("optimize --resume run")


def test_a_program_gives_constraints_and_outputs_and_earlier_trials_come_from_a_file(cli):
    padding = "a" * 400
    script = f"""echo '{{"value": '$1', "constraints": ['$2'e-1], "mesh": "{padding}"}}'"""
    Path("earlier.csv").write_text("x,n,value,constraint_0\n4,2,4,-1\n")
    write(
        f'{COMMAND}evaluations = 5\ntrials = "earlier.csv"\nasynchronous = true\n{PARAMETERS}',
        script,
    )
    assert cli.json("optimize problem.toml --out run --jobs 2")["params"] == {"x": 4, "n": 2}
    trials = pd.read_csv("run/trials.csv")[1:]
    assert set(zip(trials["status"], trials["mesh"], strict=True)) == {("infeasible", padding)}


@pytest.mark.parametrize(
    ("text", "value"), [("0.15-100", 1.5e-101), ("-1.+101", -1e101), ("1d-100", 1e-100)]
)
def test_fortran_exponents_are_read(text, value):
    Path("out").write_text(text)
    assert read_values(1, Path("out")) == (value,)


def has_ended(pid_file):
    for _ in range(500):
        try:
            if psutil.Process(int(Path(pid_file).read_text())).status() == "zombie":
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


def test_what_a_trial_started_ends_with_it_or_with_the_search():
    script = "(sleep 60 & echo $! > ../../../$$; mv ../../../$$ ../../../pid-${PWD##*/})"
    write(f"{COMMAND}{PARAMETERS}", f"{script}\n[ ${{PWD##*/}} = 0 ] || sleep 60; echo 1")
    command = [sys.executable, "-m", "toolkit", "optimize", "problem.toml", "--out", "run"]
    with subprocess.Popen(command) as search:
        while not Path("pid-1").exists():
            assert search.poll() is None
            time.sleep(0.01)
        first_has_ended = has_ended("pid-0")
        search.kill()
    assert first_has_ended
    assert has_ended("pid-1")
