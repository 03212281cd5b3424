"""Evaluations a second on simulated data: 21,000 × 3, H = 4 and 100 members.

python benchmarks/kernel.py        (needs the `benchmarks` extra, for JAX)
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
from deap import algorithms, base, creator, tools
from timing import median_seconds, report

import toolkit

HIDDEN, MEMBERS = 4, 100
DATA = toolkit.load_dataset("hail-sim")
X = (DATA.X - DATA.X.mean(axis=0)) / DATA.X.std(axis=0)
EVENTS = DATA.y == 1
GENES = HIDDEN * 4 + HIDDEN + 2


def csi(xp, genes, X, events):
    """The plain evaluation, in NumPy or JAX."""
    layer, output = genes[: HIDDEN * 4].reshape(HIDDEN, 4), genes[HIDDEN * 4 : -1]
    forecast = xp.tanh(X @ layer[:, 1:].T + layer[:, 0]) @ output[1:] + output[0] >= genes[-1]
    return (forecast & events).sum() / (forecast | events).sum()


def csi_by_columns(genes, columns, events):
    """The same with the rows along the last axis, which XLA may vectorise better."""
    layer, output = genes[: HIDDEN * 4].reshape(HIDDEN, 4), genes[HIDDEN * 4 : -1]
    forecast = output[1:] @ jnp.tanh(layer[:, 1:] @ columns + layer[:, :1]) + output[0] >= genes[-1]
    return (forecast & events).sum() / (forecast | events).sum()


def kernel_against_jax():
    task = toolkit.Task(np.asfortranarray(X), 1.0 * EVENTS, toolkit.Objective.of("csi"))
    problem = toolkit.configure("model", "mlp", hidden=HIDDEN).problem(task)
    population = np.random.default_rng(0).uniform(-2, 2, (MEMBERS, GENES))
    genes, rows, columns, events = map(jnp.asarray, (population, X, X.T.copy(), EVENTS))
    by_rows = jax.jit(jax.vmap(lambda *a: csi(jnp, *a), in_axes=(0, None, None)))
    by_columns = jax.jit(jax.vmap(csi_by_columns, in_axes=(0, None, None)))
    np.testing.assert_allclose(
        -problem.evaluate(population), by_rows(genes, rows, events), atol=1e-3
    )
    contenders = {
        "kernel": lambda: problem.evaluate(population),
        "JAX by rows": lambda: by_rows(genes, rows, events).block_until_ready(),
        "JAX by columns": lambda: by_columns(genes, columns, events).block_until_ready(),
    }
    seconds = median_seconds(contenders, rounds=100)
    for name, duration in seconds.items():
        print(f"{name}: {duration / MEMBERS * 1e6:.0f} µs an evaluation")
    kernel = seconds.pop("kernel")
    report("Kernel over the faster JAX", min(seconds.values()) / kernel, 3)


def plain_toolbox():
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda genes: (csi(np, np.array(genes), X, EVENTS),))
    return toolbox


def our_toolbox():
    classifier = toolkit.SkillClassifier("csi", f"mlp:hidden={HIDDEN}")
    return toolkit.TableProblem(classifier, DATA.X, DATA.y).toolbox()


def deap_script(toolbox):
    """DEAP's tutorial script. Returns its number of evaluations."""
    random.seed(0)
    toolbox.register("mate", tools.cxBlend, alpha=0.5)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.5, indpb=0.1)
    toolbox.register("select", tools.selTournament, tournsize=3)
    members = [creator.Genes(random.uniform(-2, 2) for _ in range(GENES)) for _ in range(MEMBERS)]
    _, log = algorithms.eaSimple(members, toolbox, 0.7, 0.3, ngen=30, verbose=False)
    return sum(log.select("nevals"))


def own_csi(t):
    attempts = t.hits + t.misses + t.false_alarms
    return t.hits / attempts


def whole_runs():
    creator.create("Best", base.Fitness, weights=(1.0,))
    creator.create("Genes", list, fitness=creator.Best)

    def ga(fitness):
        classifier = toolkit.SkillClassifier(fitness, f"mlp:hidden={HIDDEN}", "ga", random_state=0)
        return classifier.fit(DATA.X, DATA.y).result_.evaluations

    runs = {
        "ga": lambda: ga("csi"),
        "ga, own score": lambda: ga(own_csi),
        "plain DEAP": lambda: deap_script(plain_toolbox()),
        "our toolbox": lambda: deap_script(our_toolbox()),
    }
    seconds = median_seconds(runs, rounds=7)
    rates = {name: run() / seconds[name] for name, run in runs.items()}
    for name, rate in rates.items():
        print(f"{name}: {rate:,.0f} evaluations a second")
    report("ga over plain DEAP", rates["ga"] / rates["plain DEAP"], 30)
    report("That script on our toolbox", rates["our toolbox"] / rates["plain DEAP"], 4)
    report("A user's score over the built-in", rates["ga, own score"] / rates["ga"], 0.9)


if __name__ == "__main__":
    whole_runs()
    kernel_against_jax()
