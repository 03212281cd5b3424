"""`optimize` on the pressure vessel, its own cost beside pycma's, and its gain from workers.

python benchmarks/optimize.py [vessel] [overhead] [workers] [asynchronous]

It needs the `benchmarks` extra.
"""

import sys
import time
import zlib
from functools import partial

import cma
import numpy as np
from scipy.optimize import NonlinearConstraint, differential_evolution
from threadpoolctl import threadpool_limits
from timing import median_seconds, report

import toolkit

optimize = partial(toolkit.optimize, progress=False)


def cost(x):
    shell, head, radius, length = x / [16, 16, 1, 1]  # plates come in sixteenths of an inch
    body = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return body + shell**2 * (3.1661 * length + 19.84 * radius)


def limits(x):
    volume = np.pi * x[2] ** 2 * (x[3] + 4 / 3 * x[2])
    return 0.0193 * x[2] - x[0] / 16, 0.00954 * x[2] - x[1] / 16, 1_296_000 - volume


def vessel(seeds=range(100, 130)):
    reals = [(10, 200)] * 2

    def ours(seed):
        bounds = [toolkit.Integer(1, 99)] * 2 + reals
        return optimize(cost, bounds, seed=seed, evaluations=10_000, constraints=limits).x

    def scipy(seed):  # 166 generations of 60 members
        options = {"maxiter": 165, "tol": 0, "polish": False, "integrality": [1, 1, 0, 0]}
        met = NonlinearConstraint(limits, -np.inf, 0)
        return differential_evolution(
            cost, [(1, 99)] * 2 + reals, constraints=met, rng=seed, **options
        ).x

    for name, solve in {"auto": ours, "SciPy's differential evolution": scipy}.items():
        costs = np.array([cost(x) if max(limits(x)) <= 0 else np.inf for x in map(solve, seeds)])
        hits = (costs <= 6059.714 * 1.001).sum()
        print(f"{name}: {hits} of {len(seeds)} seeds within 0.1%; the worst is {costs.max():.1f}")


def sphere(x):
    return np.square(x - 1).sum(axis=-1)


def ridge(x):
    """Not separable and not smooth, so that CMA-ES does most of the work."""
    return np.abs(np.cumsum(x - 1, axis=-1)).sum(axis=-1)


def pycma(function, n, evaluations, bounds):
    while evaluations > 0:
        strategy = cma.CMAEvolutionStrategy(np.zeros(n), 2, {"bounds": bounds, "verbose": -9})
        while evaluations > 0 and not strategy.stop():
            points = strategy.ask()
            strategy.tell(points, list(map(function, points)))
            evaluations -= len(points)


def overhead(evaluations=10_000):
    for function in (sphere, ridge):
        for n in (10, 100):
            ours = partial(optimize, function, [(-5, 5)] * n, evaluations=evaluations)
            contenders = {
                "auto": ours,
                "vectorized": partial(ours, vectorized=True),
                "pycma": partial(pycma, function, n, evaluations, [-5, 5]),
                "pycma without bounds": partial(pycma, function, n, evaluations, [None, None]),
            }
            with threadpool_limits(1):
                seconds = median_seconds(contenders, rounds=3)
            what = f"{function.__name__} in {n} dimensions"
            print(what, {name: f"{s / evaluations * 1e6:.0f} µs" for name, s in seconds.items()})
            report("  time over pycma's", seconds["auto"] / seconds["pycma"], 1, at_most=True)


def slow(x):
    time.sleep(0.1)
    return np.square(x[1:] - x[:-1] ** 2).sum() * 100 + np.square(x[:-1] - 1).sum()


def workers(evaluations=120):
    for n in (2, 4, 10):
        seconds = []
        for n_jobs in (1, 4):
            started = time.perf_counter()
            optimize(slow, [(-5, 5)] * n, evaluations=evaluations, n_jobs=n_jobs)
            seconds.append(time.perf_counter() - started)
        report(f"four workers over one, in {n} dimensions", seconds[0] / seconds[1], 2.5)


def uneven(x):
    started = time.time()
    time.sleep(np.random.default_rng(zlib.crc32(x.tobytes())).lognormal() / 2)
    value = np.square(x[1:] - x[:-1] ** 2).sum() * 100 + np.square(x[:-1] - 1).sum()
    return {"value": value, "started": started, "ended": time.time()}


def asynchronous(evaluations=400, n_jobs=8):
    space = [(-5, 5)] * 4
    trials = optimize(
        uneven, space, evaluations=evaluations, n_jobs=n_jobs, asynchronous=True
    ).trials
    available = n_jobs * (trials["ended"].max() - trials["started"].min())
    report("eight workers busy", (trials["ended"] - trials["started"]).sum() / available, 0.75)


if __name__ == "__main__":
    optimize(sphere, [(0, 1)], evaluations=1)  # loads the plugins
    for name in sys.argv[1:] or ["vessel", "overhead", "workers", "asynchronous"]:
        globals()[name]()
