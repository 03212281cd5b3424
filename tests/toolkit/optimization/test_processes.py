"""What a search's process loads, and what becomes of the processes that its function starts."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from toolkit import optimize

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs process groups")
KILLED = """
import os, subprocess, time, psutil, toolkit

def function(x):
    solver = subprocess.Popen(["sleep", "100"])
    detached = subprocess.Popen(["sleep", "100"], start_new_session=True)
    while not any(str(solver.pid) in child.cmdline() for child in psutil.Process().children()):
        time.sleep(0.05)
    print(solver.pid, detached.pid, earlier.pid, flush=True)
    os.kill(os.getpid(), 9)

earlier = subprocess.Popen(["sleep", "100"])
toolkit.optimize(function, [(0, 1)])
"""


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@on_posix
def test_a_killed_search_ends_its_solver_and_nothing_else():
    with subprocess.Popen([sys.executable, "-c", KILLED], stdout=subprocess.PIPE) as search:
        solver, *others = map(int, search.stdout.readline().split())
    for _ in range(200):
        if is_running(solver):
            time.sleep(0.05)
    survivors = [pid for pid in (solver, *others) if is_running(pid)]
    for pid in survivors:
        psutil.Process(pid).kill()
    assert survivors == others


@on_posix
def test_a_worker_ends_what_a_trial_abandons_and_keeps_what_it_holds():
    engines, abandoned = [], []

    def function(x):
        if not engines:
            engines.append(subprocess.Popen(["sleep", "100"]))
        for _ in range(200):
            running = [p for p in abandoned if p.is_running() and p.status() != "zombie"]
            if running:
                time.sleep(0.05)
        orphan = int(subprocess.check_output("sleep 100 >/dev/null & echo $!", shell=True))
        abandoned[:] = map(psutil.Process, [orphan, subprocess.Popen(["sleep", "100"]).pid])
        return {"value": x[0], "left": len(running), "has_engine": engines[0].poll() is None}

    trials = optimize(function, [(0, 1)], evaluations=3, timeout=60).trials
    assert trials["left"].tolist() == [0, 0, 0]
    assert trials["has_engine"].all()


def test_a_search_loads_no_library_of_tables_or_kernels():
    search = "toolkit.optimize(lambda x: x @ x, [(-5, 5)] * 2)"
    code = f"import sys, toolkit; {search}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pyarrow", "numba"}.intersection(loaded)
