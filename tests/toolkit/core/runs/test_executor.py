import os
import time
from contextlib import closing
from pathlib import Path

import distributed
import numpy as np
import psutil
import pytest

from toolkit.core.runs.executor import Aborted, Executor


def squares_one_at_a_time(executor):
    """Submit an item whenever a worker is free."""
    items, squares = list(range(7)), {}
    with closing(executor.start(lambda item: item**2)) as pool:
        for _ in range(pool.workers):
            pool.submit(items.pop())
        while len(squares) < 7:
            item, square = pool.next_finished()
            squares[item] = square
            if items:
                pool.submit(items.pop())
    return squares


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_items_can_be_submitted_as_others_finish(n_jobs):
    assert squares_one_at_a_time(Executor(n_jobs)) == {item: item**2 for item in range(7)}


def test_items_can_be_submitted_to_a_cluster_as_others_finish():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        squares = squares_one_at_a_time(Executor(cluster=cluster.scheduler_address))
    assert squares == {item: item**2 for item in range(7)}


def test_a_call_that_hangs_or_dies_spares_the_others():
    def call(item):
        if item == "die":
            os._exit(1)
        time.sleep(600 if item == "hang" else 0)
        return os.getpid()

    with closing(Executor(2, timeout=3).start(call)) as pool:
        outcomes = dict(pool.map(["hang", "die", "work"]))
    assert outcomes["hang"] == Aborted("Timeout after 3 s.")
    assert outcomes["die"] == Aborted("Its process died.")
    assert not psutil.pid_exists(outcomes["work"])


def test_workers_map_one_copy_of_a_large_array():
    table = np.asfortranarray(np.arange(400_000.0).reshape(-1, 4))

    def describe(_):
        table[0, 0] = -1  # which only this worker sees
        return table.base.filename, table[1:].sum(), table.flags.f_contiguous

    with closing(Executor(2).start(describe)) as pool:
        ((path, total, is_by_column),) = set(dict(pool.map(range(2))).values())
        assert np.array_equal(np.load(path), table)
    assert (total, is_by_column) == (table[1:].sum(), True)
    assert not Path(path).exists()
