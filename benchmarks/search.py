"""The default search beside pymoo, pycma, CatCMAwM, COBYQA and Optuna, on each kind of problem.

python benchmarks/search.py [SUITE ...] [--solvers auto,pycma] [--instance 1] [--every N] [--jobs 2]

It needs the `benchmarks` extra. A score runs from 0 to 1, and higher is better. With one
goal it is the share of targets reached, which are five to a factor of ten above the minimum.
With several it is the hypervolume of all trials, over the most that is possible. A solver is
left out of a suite that it is not made for, and the slowest take only the problems that `THINNING`
says. `--every 4` gives all solvers every fourth problem instead. A margin is two standard errors.
"""

import argparse
import heapq
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice, product

import cocoex
import moocore
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import optimize
from scipy.fft import dct
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import toolkit

TOLERANCE = 1e-6  # of a constraint


class Spent(BaseException):
    """Ends a solver. It is not an Exception, which a solver might swallow."""


@dataclass(eq=False)
class Task:
    """A problem that keeps its true values. Its minimum is 0, and several goals span 0 to 1."""

    function: Callable
    lower: np.ndarray
    upper: np.ndarray
    budget: int
    targets: np.ndarray | None = None
    kinds: str = ""
    """A letter for each parameter: real, integer, choice or place in a permutation."""
    constraints: Callable | None = None
    noise: Callable | None = None
    goals: int = 1
    hypervolume: float = 1.0
    workers: int = 1
    values: list = field(default_factory=list)

    def __post_init__(self):
        self.lower, self.upper = np.array([self.lower, self.upper], float)
        self.kinds = self.kinds or "r" * len(self.lower)

    def __call__(self, x):
        if len(self.values) >= self.budget:
            raise Spent
        x = np.asarray(x)
        value = self.function(x)
        is_feasible = not self.constraints or max(self.constraints(x)) <= TOLERANCE
        self.values.append(value if is_feasible else np.inf)
        if self.noise:
            return self.noise(value)
        if self.goals > 1:
            return tuple(value)
        if self.values[-1] <= self.targets[-1]:
            raise Spent
        return value

    def score(self, recommended):
        if self.goals > 1:
            return moocore.hypervolume(self.values, ref=[1.1] * self.goals) / self.hypervolume
        least = self.function(recommended) if self.noise else np.nanmin(self.values)
        return np.mean(least <= self.targets)


# The suites. Each takes the number of an instance, and yields tasks.


def decades(top, bottom):
    return np.logspace(top, bottom, 5 * (top - bottom) + 1)


def above_minimum(problem, minimum):
    return lambda x: float(problem(x)) - minimum


def bbob_function(number, n, instance):
    problem = cocoex.BareProblem("bbob", number, n, instance)
    return above_minimum(problem, problem.best_value()), problem.best_parameter()


def bbob(instance, dimensions, trials, targets, numbers=range(1, 25), **options):
    """Two instances of each function, with so many trials for each dimension."""
    for n, number, offset in product(dimensions, numbers, (0, 1)):
        function, _ = bbob_function(number, n, instance + offset)
        yield Task(function, [-5] * n, [5] * n, trials * n, targets, **options)


def noisy(instance, trials):
    """With 10% of log-normal noise, and normal noise of 1. The recommended point counts."""
    numbers = 1, 2, 6, 7, 8, 13, 14, 15, 17, 21
    seeds = product(numbers, (instance, instance + 1))
    for task, seed in zip(bbob(instance, [4], trials, decades(3, -2), numbers), seeds, strict=True):
        task.noise = partial(add_noise, np.random.default_rng(seed))
        yield task


def add_noise(rng, value):
    return value * rng.lognormal(0, 0.1) + rng.normal()


def coco(suite, n, instance):
    """Yield each problem of a suite, and its function less its minimum."""
    problems = cocoex.Suite(suite, f"instances: {instance}", f"dimensions: {n}")
    for index in range(len(problems)):
        problem = problems.get_problem(index)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            problem._best_parameter("print")
            minimum = problem(np.loadtxt("._bbob_problem_best_parameter.txt"))
        yield problem, above_minimum(problem, minimum)


def integers(instance, n=10):
    for problem, function in coco("bbob-mixint", n, instance):
        kinds = ("i" * problem.number_of_integer_variables).ljust(n, "r")
        bounds = problem.lower_bounds, problem.upper_bounds
        yield Task(function, *bounds, 200 * n, decades(2, -8), kinds)


def constrained(instance, n=5):
    for problem, function in coco("bbob-constrained", n, instance):
        bounds = problem.lower_bounds, problem.upper_bounds
        yield Task(function, *bounds, 100 * n, decades(2, -6), constraints=problem.constraint)


def choices(instance, n=6):
    """BBOB with half of the parameters as choices among five shuffled values."""
    half, numbers = n // 2, (1, 2, 3, 6, 7, 8, 10, 12, 13, 14, 15, 17, 21, 22)
    for number, offset in product(numbers, (0, 1)):
        function, best = bbob_function(number, n, instance + offset)
        values = (best[:half, np.newaxis] + 5 + 2 * np.arange(5)) % 10 - 5
        values = np.random.default_rng([number, instance + offset]).permuted(values, axis=1)
        bounds = [0] * half + [-5] * half, [4] * half + [5] * half
        kinds = "c" * half + "r" * half
        yield Task(partial(chosen, function, values), *bounds, 150 * n, decades(2, -6), kinds)


def chosen(function, values, x):
    count = len(values)
    return function(np.append(values[range(count), x[:count].astype(int)], x[count:]))


def against_chance(function, n, budget, kind):
    """Targets run from a random point's value to a hundredth of it, and then the minimum."""
    draws = np.random.default_rng(0).random((100, n))
    points = {"p": draws.argsort(), "i": draws.round(), "r": draws}[kind]
    targets = np.append(np.mean(list(map(function, points))) * decades(0, -2), 1e-9)
    return Task(function, [0] * n, [1] * n, budget, targets, kind * n)


def bits(instance, n=64):
    """IOH's pseudo-Boolean problems."""
    import ioh

    for number in 1, 2, 3, 6, 7, 9, 11, 14, 19, 20, 22, 23:
        problem = ioh.get_problem(number, instance + 1, n, ioh.ProblemClass.PBO)
        yield against_chance(partial(shortfall, problem), n, 50 * n, "i")


def shortfall(problem, x):
    return problem.optimum.y - problem(x.astype(int).tolist())


def permutations(instance, n=20):
    """Random tours, which are solved exactly, and assignments with a planted minimum."""
    for seed in range(3 * instance - 3, 3 * instance):
        rng = np.random.default_rng(seed)
        places, order = rng.random((n, 2)), rng.permutation(n)
        distances = cdist(places, places)
        tour = above_minimum(partial(tour_length, distances), shortest_tour(distances))
        yield against_chance(tour, n, 200 * n, "p")
        flows = np.exp(-5 * distances)[order][:, order]  # the largest, over the shortest distances
        traffic = partial(total_traffic, flows, distances)
        yield against_chance(above_minimum(traffic, traffic(order)), n, 200 * n, "p")


def tour_length(distances, order):
    return distances[order, np.roll(order, 1)].sum()


def total_traffic(flows, distances, order):
    return (flows * distances[order][:, order]).sum()


def shortest_tour(distances):
    """Solve the integer program, and forbid each short loop that turns up."""
    n = len(distances)
    starts, ends = np.triu_indices(n, 1)
    rules = [optimize.LinearConstraint((np.eye(n)[starts] + np.eye(n)[ends]).T, 2, 2)]
    options = {"integrality": 1, "bounds": (0, 1), "options": {"mip_rel_gap": 0}}
    while True:
        tour = optimize.milp(distances[starts, ends], constraints=rules, **options)
        edges = np.zeros((n, n))
        edges[starts, ends] = tour.x > 0.5
        loops, labels = connected_components(edges, directed=False)
        if loops == 1:
            return tour.fun
        for loop in range(loops):
            inside = labels == loop
            rules.append(
                optimize.LinearConstraint(inside[starts] & inside[ends], ub=sum(inside) - 1)
            )


def large(instance, n=1000):
    """An ellipsoid, a cone, and Rosenbrock's and Rastrigin's functions: as is, and rotated."""
    centre = np.random.default_rng(instance).uniform(0.1, 0.9, n)
    shapes = (
        lambda z: np.logspace(0, 4, n) @ z**2,
        lambda z: np.abs(z).sum(),
        lambda z: optimize.rosen(z + 1),
        lambda z: (z**2 + 10 - 10 * np.cos(2 * np.pi * z)).sum(),
    )
    for shape, rotate in product(shapes, (np.asarray, partial(dct, norm="ortho"))):
        yield against_chance(partial(placed_at, centre, rotate, shape), n, 5 * n, "r")


def placed_at(centre, rotate, shape, x):
    return shape(rotate(10 * (x - centre)))


def fronts(instance, budget, n=6):
    """ZDT and DTLZ problems over their true fronts, and tuples of BBOB's over the whole box."""
    from pymoo.problems import get_problem

    for name, goals in ("zdt1", 2), ("zdt3", 2), ("dtlz2", 3), ("dtlz2", 5):
        if name == "dtlz2":  # its front is an orthant of the unit sphere
            problem, ideal, nadir = get_problem(name, n_var=n + 2, n_obj=goals), 0, 1
            most = 1.1**goals - np.pi ** (goals / 2) / math.gamma(goals / 2 + 1) / 2**goals
        else:
            problem = get_problem(name, n_var=n + 2)
            front = problem._calc_pareto_front(2000)
            ideal, nadir = front.min(axis=0), front.max(axis=0)
            most = moocore.hypervolume((front - ideal) / (nadir - ideal), ref=[1.1] * goals)
        function = partial(scaled, problem.evaluate, ideal, nadir)
        yield Task(function, problem.xl, problem.xu, budget, goals=goals, hypervolume=most)
    for numbers in (1, 1), (1, 8), (2, 13), (14, 15), (1, 6, 21), (1, 8, 13), (1, 2, 8, 14, 17):
        parts = [bbob_function(number, n, instance + i) for i, number in enumerate(numbers)]
        joined, goals = partial(join, [function for function, _ in parts]), len(parts)
        function = partial(scaled, joined, 0, np.max([joined(best) for _, best in parts], axis=0))
        yield Task(function, [-5] * n, [5] * n, budget, goals=goals, hypervolume=1.1**goals)


def join(functions, x):
    return np.array([function(x) for function in functions])


def scaled(function, ideal, nadir, x):
    return (function(x) - ideal) / (nadir - ideal)


# The solvers. Each takes a task and a seed, and returns the point that it recommends.


def in_turns(task, seed, ask, tell):
    """Keep the task's workers busy. Their run times are log-normal, on a simulated clock."""
    rng, running, now = np.random.default_rng(seed), [], 0.0
    for asked in range(task.budget + task.workers):
        if asked >= task.workers:
            now, _, trial = heapq.heappop(running)
            tell(trial)
        if asked < task.budget:
            heapq.heappush(running, (now + rng.lognormal(), asked, ask()))


def auto(task, seed):
    options = {"seed": seed, "evaluations": task.budget, "constraints": task.constraints or ()}
    if "p" in task.kinds:
        space = {"order": toolkit.Permutation(range(len(task.kinds)))}
        return toolkit.optimize(lambda p: task(p["order"]), space, progress=False, **options).params
    types = {"r": toolkit.Real, "i": toolkit.Integer, "c": options_up_to}
    space = list(zip(task.kinds, task.lower, task.upper, strict=True))
    space = [types[kind](low, high) for kind, low, high in space]
    if "c" in task.kinds:
        space = {f"x{place}": parameter for place, parameter in enumerate(space)}
        return toolkit.optimize(lambda p: task([*p.values()]), space, progress=False, **options).x
    if task.workers == 1:
        return toolkit.optimize(task, space, progress=False, **options).params
    study = toolkit.Study(space, batch=task.workers, **options)
    in_turns(task, seed, study.ask, lambda x: study.tell(x, task(x)))
    return study.result.params


def options_up_to(low, high):
    return toolkit.Choice(range(int(low), int(high) + 1))


def pycma(task, seed):
    """With IPOP's restarts. Under noise it has thrice the population, and recommends its mean."""
    import cma

    rng, n, ranges = np.random.default_rng(seed), len(task.lower), task.upper - task.lower
    size = max(int(4 + 3 * math.log(n)) * (3 if task.noise else 1), task.workers)
    whole = [place for place, kind in enumerate(task.kinds) if kind == "i"]
    while True:
        options = {"bounds": [task.lower, task.upper], "CMA_stds": ranges, "verbose": -9}
        options |= {"popsize": size, "integer_variables": list(whole)}
        options["CMA_diagonal"] = n >= 1000
        options["seed"] = int(rng.integers(1, 2**31))
        strategy = cma.CMAEvolutionStrategy(
            task.lower + rng.uniform(0.1, 0.9, n) * ranges, 0.2, options
        )
        function = task
        if task.constraints:
            function = cma.ConstrainedFitnessAL(task, task.constraints, logging=0)
        try:
            while not strategy.stop():
                points = strategy.ask()
                strategy.tell(points, [function(x) for x in points])
                if task.constraints:
                    function.update(strategy)
        except Spent:
            return strategy.result.xfavorite
        size *= 2


def cobyqa(task, seed):
    """SciPy's, from the centre and then from random points."""
    rng, ranges = np.random.default_rng(seed), task.upper - task.lower
    bounds, shares = optimize.Bounds(task.lower, task.upper), 0.5
    while True:
        start, options = task.lower + shares * ranges, {"initial_tr_radius": 0.2 * ranges.min()}
        optimize.minimize(task, start, method="COBYQA", bounds=bounds, options=options)
        shares = rng.random(len(ranges))


def catcmawm(task, seed):
    """Restarted whenever it converges."""
    from cmaes import CatCMAwM

    kinds = np.array(list(task.kinds))
    bounds = np.column_stack([task.lower, task.upper])
    spaces = {
        "x_space": bounds[kinds == "r"].tolist(),
        "z_space": [np.arange(low, high + 1).tolist() for low, high in bounds[kinds == "i"]],
        "c_space": [int(high) + 1 for high in task.upper[kinds == "c"]],
    }
    for restart in count():
        strategy = CatCMAwM(**{k: v for k, v in spaces.items() if v}, seed=1000 * seed + restart)
        while not strategy.should_stop():
            told = []
            for _ in range(strategy.population_size):
                solution, x = strategy.ask(), np.zeros(len(kinds))
                if spaces["x_space"]:
                    x[kinds == "r"] = solution.x
                if spaces["z_space"]:
                    x[kinds == "i"] = solution.z
                if spaces["c_space"]:
                    x[kinds == "c"] = solution.c.argmax(axis=1)
                told.append((solution, task(x)))
            strategy.tell(told)


def pymoo(task, seed):
    """SMS-EMOA, or NSGA-III beyond three goals. A small budget gets a small population."""
    from pymoo.algorithms.moo.nsga3 import NSGA3
    from pymoo.algorithms.moo.sms import SMSEMOA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize
    from pymoo.util.ref_dirs import get_reference_directions

    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out, *args, **kwargs):
            out["F"] = list(task(x))

    is_small = task.budget < 1000
    algorithm = SMSEMOA(pop_size=20 if is_small else 100)
    if task.goals > 3:
        parts = 2 if is_small else 5
        algorithm = NSGA3(get_reference_directions("das-dennis", task.goals, n_partitions=parts))
    problem = Problem(n_var=len(task.lower), n_obj=task.goals, xl=task.lower, xu=task.upper)
    minimize(problem, algorithm, ("n_eval", task.budget), seed=seed)


def pymoo_ga(task, seed):
    """With the operators of its manual for bits and for permutations, and without duplicates."""
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.crossover.pntx import TwoPointCrossover
    from pymoo.operators.mutation.bitflip import BitflipMutation
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import BinaryRandomSampling, PermutationRandomSampling
    from pymoo.optimize import minimize

    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out, *args, **kwargs):
            out["F"] = task(x)

    operators = BinaryRandomSampling(), TwoPointCrossover(), BitflipMutation()
    if "p" in task.kinds:
        operators = PermutationRandomSampling(), OrderCrossover(), InversionMutation()
    slots = dict(zip(["sampling", "crossover", "mutation"], operators, strict=True))
    problem, algorithm = Problem(n_var=len(task.kinds), xl=0, xu=1), GA(pop_size=20, **slots)
    minimize(problem, algorithm, ("n_eval", task.budget), seed=seed)


def optuna(sampler, task, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = getattr(optuna.samplers, sampler)(seed=seed)
    study = optuna.create_study(directions=["minimize"] * task.goals, sampler=sampler)
    ranges = map(optuna.distributions.FloatDistribution, task.lower, task.upper)
    space = {f"x{place}": distribution for place, distribution in enumerate(ranges)}

    def point(trial):
        return np.array([trial.params[name] for name in space])

    in_turns(task, seed, partial(study.ask, space), lambda t: study.tell(t, task(point(t))))
    return point(study.best_trial) if task.goals == 1 else None


SOLVERS = {  # the slowest first, so that the cores finish together
    "GPSampler": partial(optuna, "GPSampler"),
    "TPE": partial(optuna, "TPESampler"),
    "auto": auto,
    "pymoo": pymoo,
    "pymoo-GA": pymoo_ga,
    "CatCMAwM": catcmawm,
    "COBYQA": cobyqa,
    "pycma": pycma,
}
COARSE, FINE = decades(3, -2), decades(2, -8)
SUITES = {
    "fronts200": (partial(fronts, budget=200), "pymoo TPE GPSampler"),
    "fronts5000": (partial(fronts, budget=5000), "pymoo"),
    "tiny": (
        partial(bbob, dimensions=[5], trials=15, targets=COARSE),
        "pycma COBYQA TPE GPSampler",
    ),
    "bbob100": (partial(bbob, dimensions=[5, 10], trials=100, targets=FINE), "pycma"),
    "bbob1000": (partial(bbob, dimensions=[5, 10], trials=1000, targets=FINE), "pycma"),
    "parallel": (partial(bbob, dimensions=[5], trials=100, targets=FINE, workers=16), "pycma TPE"),
    "noisy25": (partial(noisy, trials=25), "pycma TPE GPSampler"),
    "noisy250": (partial(noisy, trials=250), "pycma"),
    "constrained": (constrained, "pycma"),
    "integers": (integers, "pycma CatCMAwM"),
    "choices": (choices, "CatCMAwM"),
    "bits": (bits, "pymoo-GA"),
    "permutations": (permutations, "pymoo-GA"),
    "large": (large, "pycma"),
}
"""The tasks of each, and its peers."""
THINNING = {
    ("fronts200", "GPSampler"): 6,  # two problems of two goals, as each takes minutes
    ("tiny", "GPSampler"): 4,
    ("noisy25", "GPSampler"): 4,
}
"""These slow peers take only every so many problems."""


def measure(suite, solver, instance, place):
    """Give one problem's score, its count of trials and the processor's seconds."""
    task, recommended = next(islice(SUITES[suite][0](instance), place, None)), None
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        with suppress(Spent):
            recommended = SOLVERS[solver](task, place + 1)
        seconds = time.process_time() - started
    return task.score(recommended), len(task.values), seconds


def list_runs(given):
    """Yield a suite, a solver and the place of a problem."""
    sizes = {suite: sum(1 for _ in SUITES[suite][0](given.instance)) for suite in given.suites}
    for solver, suite in product(given.solvers.split(","), given.suites):
        if solver == "auto" or solver in SUITES[suite][1].split():
            step = given.every or THINNING.get((suite, solver), 1)
            yield from ((suite, solver, place) for place in range(0, sizes[suite], step))


def summarise(suite, runs):
    """Print each solver's mean, and its difference from `auto` on the same problems."""
    scores = runs.pivot(index="place", columns="solver", values="score")
    for solver, own in runs.groupby("solver"):
        cost = 1000 * own["seconds"].sum() / own["trials"].sum()
        line = f"{suite}, {solver}: {own['score'].mean():.3f} on {len(own)}, {cost:.3g} ms a trial"
        if solver != "auto" and "auto" in scores:
            leads = (scores["auto"] - scores[solver]).dropna()
            line += f"; auto has {scores['auto'][leads.index].mean():.3f} on those"
            line += f", a lead of {leads.mean():.3f} ± {2 * leads.sem():.3f}"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    parser.add_argument("--solvers", default=",".join(SOLVERS))
    parser.add_argument("--instance", type=int, default=1)
    parser.add_argument("--every", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    given = parser.parse_args()
    runs = list(list_runs(given))
    outcomes = Parallel(given.jobs, batch_size=1, verbose=2)(
        delayed(measure)(suite, solver, given.instance, place) for suite, solver, place in runs
    )
    table = pd.DataFrame(runs, columns=["suite", "solver", "place"])
    table[["score", "trials", "seconds"]] = outcomes
    for suite in given.suites:
        summarise(suite, table[table["suite"] == suite])


if __name__ == "__main__":
    main()
