"""Side-by-side timing."""

import os
import statistics
import time


def processor_seconds():
    """Of this process, and of those that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def median_seconds(contenders, rounds):
    """Each is warmed up once, and then they take turns, so that a busy spell hits all alike."""
    times = {name: [] for name in contenders}
    for turn in range(rounds + 1):
        for name, function in contenders.items():
            started = time.perf_counter()
            function()
            if turn:
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def report(what, ratio, target, at_most=False):
    met = ratio <= target if at_most else ratio >= target
    bound = "at most" if at_most else "at least"
    verdict = "met" if met else "MISSED"
    print(f"{what}: {ratio:.2f} (target {bound} {target}: {verdict})", flush=True)
