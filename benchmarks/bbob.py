"""`optimize` against pycma and SciPy on the 24 noiseless BBOB functions.

python benchmarks/bbob.py [--dimensions 5,10] [--instances 1,2] [--figure FILE.png]

It needs the `benchmarks` extra. The measure is the share of the 51 targets from 1e2 to 1e-8 above
the minimum that a run reaches. `auto` plans for its budget, so it runs anew for each. The peers do
not, so each of them has one long run, which is restarted if it ends early.
"""

import argparse
from contextlib import suppress
from functools import partial
from itertools import product

import cma
import cocoex
import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import differential_evolution, dual_annealing
from threadpoolctl import threadpool_limits
from timing import report

import toolkit

TARGETS = np.logspace(2, -8, 51)
BUDGETS = (10, 30, 100, 300, 1000)  # for each dimension
SEPARABLE = 5


class Spent(Exception):
    pass


def ours(optimizer, problem, seed):
    box = [(-5, 5)] * problem.dimension
    run = partial(toolkit.optimize, problem, box, optimizer, seed, progress=False)
    return [run(evaluations=budget * problem.dimension).value for budget in BUDGETS]


def peer(solve, problem, seed):
    values, rng = [], np.random.default_rng(seed)

    def function(x):
        if len(values) == BUDGETS[-1] * problem.dimension:
            raise Spent
        values.append(problem(x))
        return values[-1]

    with suppress(Spent):
        while True:
            solve(function, [(-5, 5)] * problem.dimension, rng=rng)
    return [min(values[: budget * problem.dimension]) for budget in BUDGETS]


def pycma(function, box, rng):
    options = {"bounds": [-5, 5], "verbose": -9, "seed": int(rng.integers(1, 2**31))}
    cma.fmin2(function, lambda: rng.uniform(-4, 4, len(box)), 2, options, restarts=9)


SOLVERS = {
    "auto": partial(ours, "auto"),
    "ipop-cma": partial(ours, "ipop-cma"),
    "ga": partial(ours, "ga"),
    "pycma with IPOP restarts": partial(peer, pycma),
    "SciPy's dual annealing": partial(peer, dual_annealing),
    "SciPy's differential evolution": partial(peer, partial(differential_evolution, tol=0)),
}


def shares(solver, dimensions, instances):
    """By function and budget."""
    reached = np.zeros((24, len(BUDGETS)))
    for function, dimension, instance in product(range(24), dimensions, instances):
        problem = cocoex.BareProblem("bbob", function + 1, dimension, instance)
        errors = np.subtract(solver(problem, 100 * instance + function), problem.best_value())
        reached[function] += (errors[:, np.newaxis] <= TARGETS).mean(axis=1)
    return reached / len(dimensions) / len(instances)


def draw(by_solver, path):
    figure = Figure((8, 3.8), layout="constrained")
    titles = {"All 24 functions": 0, "The 19 that are not separable": SEPARABLE}
    for axes, (title, first) in zip(
        figure.subplots(1, 2, sharey=True), titles.items(), strict=True
    ):
        for name, reached in by_solver.items():
            style = "o-" if SOLVERS[name].func is ours else "s--"
            axes.semilogx(BUDGETS, reached[first:].mean(axis=0), style, markersize=4, label=name)
        axes.set(title=title, xlabel="evaluations for each dimension", ylim=(0, 0.8))
        axes.set_xticks(BUDGETS, BUDGETS)
        axes.grid(linewidth=0.3)
    figure.axes[0].set_ylabel("share of targets reached")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for option, default in (("--dimensions", "5,10"), ("--instances", "1,2")):
        parser.add_argument(option, default=default, type=lambda s: list(map(int, s.split(","))))
    parser.add_argument("--figure", default="bbob.png")
    given, by_solver = parser.parse_args(), {}
    print(f"At {BUDGETS} evaluations a dimension; in brackets, where not separable.")
    for name, solver in SOLVERS.items():
        with threadpool_limits(1):
            by_solver[name] = reached = shares(solver, given.dimensions, given.instances)
        cells = (f"{column.mean():.3f} ({column[SEPARABLE:].mean():.3f})" for column in reached.T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for budget, overall, not_separable in ((100, 0.42, 0.32), (1000, 0.73, 0.66)):
        reached = by_solver["auto"][:, BUDGETS.index(budget)]
        report(f"auto at {budget}", reached.mean(), overall)
        report(f"auto at {budget}, not separable", reached[SEPARABLE:].mean(), not_separable)
    draw(by_solver, given.figure)
