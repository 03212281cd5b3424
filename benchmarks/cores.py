"""The speed-up of each recipe from one core to two, as whole commands, start-up included.

python benchmarks/cores.py
"""

import subprocess
import sys
import tempfile
import time

from timing import report


def seconds(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [sys.executable, "-m", "toolkit", "recipe", *arguments, "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    seconds("hail-ga", "--starts", "1", "--hidden", "2")  # these two compile the kernels
    seconds("ensemble-ga", "--repeats", "1", "--data", "sim-1")
    for recipe, target in ((["hail-ga"], 1.7), (["ensemble-ga"], 1.8)):
        one, two = (seconds(*recipe, "--jobs", jobs) for jobs in "12")
        label = f"{' '.join(recipe)}: {one:.0f} s on one core, {two:.0f} s on two"
        report(label, one / two, target)
