"""These tests stop real commands with real signals."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import distributed
import psutil
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

RECIPE = "recipe hail-ga --data hail --starts 4 --hidden 1 --fitness csi"
SLOW_SCORE = """
import time, toolkit

def slow(t):
    time.sleep(0.005)
    return t.hits / (t.hits + t.misses + t.false_alarms)

toolkit.register(toolkit.TableScore("slow", slow))
"""


@pytest.fixture
def start():
    started = []

    def launch(line, **options):
        command = [sys.executable, "-m", "toolkit", *shlex.split(line)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, start_new_session=True, **pipes, **options))
        return started[-1]

    yield launch
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def wait_until(condition, process=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stored(pattern="*.zip"):
    return len(list(Path("run/units").glob(pattern)))


def after_another_unit(process):
    before = stored()
    wait_until(lambda: stored() > before, process)
    return psutil.Process(process.pid).children(recursive=True)


def all_gone(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    return not any(map(is_alive, processes))


def numbers(result):
    runs = [
        {key: value for key, value in run.items() if key != "seconds"} for run in result["runs"]
    ]
    return runs, result["held_out"]


def test_ctrl_c_then_a_dead_worker_then_kill_9_change_nothing(cli, start):
    first = start(f"{RECIPE} --jobs 2 --out run")
    workers = after_another_unit(first)
    first.send_signal(signal.SIGSTOP)  # so that it cannot finish while a rival tries its folder
    assert "Another process" in cli.error("recipe hail-ga --resume run")
    first.send_signal(signal.SIGCONT)
    os.killpg(first.pid, signal.SIGINT)
    message = first.communicate()[1]
    assert first.returncode == 130
    assert "Traceback" not in message
    wait_until(lambda: all_gone(workers))
    resume = message.split("Resume with: toolkit ")[1].splitlines()[0]

    second = start(resume)
    next(each for each in after_another_unit(second) if "Loky" in str(each.cmdline())).kill()
    assert "A worker process died" in second.communicate()[1]

    third = start(resume)
    workers = after_another_unit(third)
    third.kill()
    wait_until(lambda: all_gone(workers))

    assert stored() < 16
    assert "seed was 0, not 1" in cli.error("recipe hail-ga --resume run --seed 1")
    resumed = cli.json("recipe hail-ga --resume run --jobs 1")
    assert numbers(resumed) == numbers(cli.json(f"{RECIPE} --jobs 1"))


def test_a_search_resumes_from_its_checkpoint(cli, start, storms):
    Path("slow.py").write_text(SLOW_SCORE)
    line = (
        "fit storms.csv --target hail --model mlp --optimizer ga:generations=700 --folds 2 -o model"
    )
    process = start(f"--plugin slow.py {line} --fitness slow --out run")
    wait_until(lambda: stored("*.checkpoint.*"), process)
    process.kill()
    process.wait()
    assert not stored()

    storms[1:].to_csv("other.csv", index=False)
    assert "other data" in cli.error("--plugin slow.py fit other.csv --resume run")
    resumed = json.loads(start("--plugin slow.py fit --resume run --json").communicate()[0])
    unbroken = cli.json(line)
    assert (resumed["threshold"], resumed["table"]) == (unbroken["threshold"], unbroken["table"])
    assert not stored("*.checkpoint.*")


@pytest.mark.usefixtures("storms")
def test_a_full_disk_is_one_error_and_leaves_earlier_files_whole(cli, start):
    import resource

    line = "fit storms.csv --target hail --model linear --optimizer cg --folds 2 -o model"
    cli.ok(line)
    before = Path("model").read_bytes()
    process = start(
        f"{line} --out run",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
    )
    message = process.communicate()[1]
    assert process.returncode == 1
    assert "Cannot write" in message
    assert "Traceback" not in message
    assert Path("model").read_bytes() == before
    assert not list(Path().rglob("*.partial"))
    assert cli.json("fit --resume run")["scores"] == cli.json(line)["scores"]


def test_a_cluster_that_loses_a_worker_gives_the_local_numbers(cli, start):
    Path("slow.py").write_text(SLOW_SCORE.replace("0.005", "0"))
    line = f"--plugin slow.py {RECIPE.replace('csi', 'slow')}"
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        process = start(f"{line} --cluster {cluster.scheduler_address} --out run --json")
        after_another_unit(process)
        os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)
        assert stored() < 16
        output, message = process.communicate()
    assert process.returncode == 0, message
    assert numbers(json.loads(output)) == numbers(cli.json(f"{line} --jobs 1"))
