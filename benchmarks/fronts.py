"""`nsga2` against pymoo on ZDT1 to ZDT3, and stock `eaSimple` on our toolbox against plain DEAP.

python benchmarks/fronts.py [SEEDS]        (needs the `benchmarks` extra, for pymoo)

Times are CPU seconds, over all threads.
"""

import random
import sys
import time
from functools import partial

import moocore
import numpy as np
from deap import algorithms, base, creator, tools
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from timing import report

import toolkit

VARIABLES, POPULATION, GENERATIONS = 30, 100, 250
DATA, HIDDEN = toolkit.load_dataset("hail-sim"), 4
GENES = HIDDEN * 4 + HIDDEN + 2
REFERENCE = (1.1, 1.1)
SHAPES = {
    "zdt1": lambda f, g: 1 - np.sqrt(f / g),
    "zdt2": lambda f, g: 1 - (f / g) ** 2,
    "zdt3": lambda f, g: 1 - np.sqrt(f / g) - f / g * np.sin(10 * np.pi * f),
}


def zdt(name, x):
    g = 1 + 9 * x[1:].sum() / (VARIABLES - 1)
    return x[0], g * SHAPES[name](x[0], g)


def ours(name, seed):
    """One call of the function for each candidate, where pymoo's takes a generation at once."""
    spec = f"nsga2:population={POPULATION},generations={GENERATIONS}"
    return toolkit.optimize(partial(zdt, name), [(0, 1)] * VARIABLES, spec, seed).front.x


def pymoo(name, seed):
    problem = get_problem(name, n_var=VARIABLES)
    return minimize(problem, NSGA2(pop_size=POPULATION), ("n_gen", GENERATIONS), seed=seed).X


def in_turns(contenders, seeds):
    """By contender, what it returned for each seed, and its median time."""
    outcomes, seconds = {name: [] for name in contenders}, {name: [] for name in contenders}
    for seed in range(seeds):
        for name, run in contenders.items():
            started = time.process_time()
            outcomes[name].append(run(seed))
            seconds[name].append(time.process_time() - started)
    return outcomes, {name: np.median(times) for name, times in seconds.items()}


def against_pymoo(name, seeds):
    fronts, seconds = in_turns({"nsga2": partial(ours, name), "pymoo": partial(pymoo, name)}, seeds)
    judge, volume = get_problem(name, n_var=VARIABLES), {}
    for who, seeds_fronts in fronts.items():
        volumes = [moocore.hypervolume(judge.evaluate(x), ref=REFERENCE) for x in seeds_fronts]
        volume[who] = np.mean(volumes)
        print(
            f"{name}, {who}: hypervolume {volume[who]:.4f} "
            f"({min(volumes):.4f} to {max(volumes):.4f}), "
            f"at most {max(map(len, seeds_fronts))} points, {seconds[who]:.2f} s"
        )
    report(f"{name}: hypervolume over pymoo's", volume["nsga2"] / volume["pymoo"], 1)
    report(f"{name}: time over pymoo's", seconds["nsga2"] / seconds["pymoo"], 1, at_most=True)


def plain_toolbox():
    """That of the plain script in kernel.py."""
    X, events = (DATA.X - DATA.X.mean(axis=0)) / DATA.X.std(axis=0), DATA.y == 1

    def csi(member):
        genes = np.array(member)
        layer, output = genes[: HIDDEN * 4].reshape(HIDDEN, 4), genes[HIDDEN * 4 : -1]
        forecast = np.tanh(X @ layer[:, 1:].T + layer[:, 0]) @ output[1:] + output[0] >= genes[-1]
        return ((forecast & events).sum() / (forecast | events).sum(),)

    toolbox = base.Toolbox()
    toolbox.register("evaluate", csi)
    return toolbox


def our_toolbox():
    classifier = toolkit.SkillClassifier("csi", f"mlp:hidden={HIDDEN}")
    return toolkit.TableProblem(classifier, DATA.X, DATA.y).toolbox()


def script(make_toolbox, seed):
    """DEAP's tutorial script, with its preparation. Returns its evaluations and its best CSI."""
    random.seed(seed)
    toolbox = make_toolbox()
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.5, indpb=0.1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    members = [creator.Genes(random.uniform(-2, 2) for _ in range(GENES)) for _ in range(100)]
    _, log = algorithms.eaSimple(members, toolbox, 0.7, 0.3, ngen=30, verbose=False)
    return sum(log.select("nevals")), max(member.fitness.values[0] for member in members)


def against_plain_deap(seeds):
    creator.create("Best", base.Fitness, weights=(1.0,))
    creator.create("Genes", list, fitness=creator.Best)
    script(our_toolbox, 0)  # loads the kernel
    scripts = {"ours": partial(script, our_toolbox), "plain": partial(script, plain_toolbox)}
    outcomes, seconds = in_turns(scripts, seeds)
    rates = {}
    for name in scripts:
        evaluations, best = np.mean(outcomes[name], axis=0)
        rates[name] = evaluations / seconds[name]
        print(f"eaSimple, {name}: {rates[name]:,.0f} evaluations a second, fitted CSI {best:.4f}")
    report("eaSimple on our toolbox over plain DEAP", rates["ours"] / rates["plain"], 4)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 10
    against_plain_deap(seeds)
    for name in SHAPES:
        against_pymoo(name, seeds)
