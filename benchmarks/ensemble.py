"""A slice of the ensemble study, against a plain script with the same budgets on the same cores.

    python benchmarks/ensemble.py

Both sides fit 30 members of each kind and run W1 to W4 and GA1 to GA4 on the same splits, with
8 tanh units, 100 L-BFGS iterations, and 100 members for 80 generations.
"""

import random
import time
import warnings
from itertools import product

import joblib
import numpy as np
from deap import algorithms, base, creator, tools
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from timing import report

import toolkit

DATASETS = ("sim-2", "sim-7", "computer", "housing", "iris-virginica")
MODELS = ("bagged-ols", "bagged-mlp", "bagged-trees")
RANGES = {"ga1": (0, 32), "ga2": (1, 32), "ga3": (10, 42), "ga4": (32, 64)}
WEIGHTINGS = ("w1", "w2", "w3", "w4", *RANGES)
SPLITS = 6


def with_toolkit(model, X, y, unseen, seed):
    bag = toolkit.EnsembleRegressor(model=model, optimizer="w1", random_state=seed).fit(X, y)
    fitted = bag.member_predictions(X)
    blends = [toolkit.EnsembleRegressor("se", "blend", w, random_state=seed) for w in WEIGHTINGS]
    weights = np.array([blend.fit(fitted, y).weights_ for blend in blends])
    return weights @ fitted.T, weights @ bag.member_predictions(unseen).T


def plainly(model, X, y, unseen, seed):
    network = MLPRegressor(hidden_layer_sizes=[8], activation="tanh", solver="lbfgs", max_iter=100)
    scaled = make_pipeline(StandardScaler(), network.set_params(alpha=0.3))
    member = {
        "bagged-ols": LinearRegression(),
        "bagged-mlp": TransformedTargetRegressor(scaled, transformer=StandardScaler()),
        "bagged-trees": DecisionTreeRegressor(),
    }[model]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that 100 iterations were not enough
        members = BaggingRegressor(member, 30, random_state=seed).fit(X, y).estimators_
    fitted, held_out = (np.array([m.predict(rows) for m in members]) for rows in (X, unseen))
    se, mape = np.sqrt(((fitted - y) ** 2).mean(axis=1)), np.abs(fitted / y - 1).mean(axis=1)
    weights = [np.ones(30), 1 / mape, se.max() / se - 1, 1 / se]
    weights += [plain_ga(fitted, y, *limits, seed) for limits in RANGES.values()]
    weights = np.array(weights) / np.sum(weights, axis=1, keepdims=True)
    return weights @ fitted, weights @ held_out


def plain_ga(fitted, y, low, high, seed):
    if not hasattr(creator, "Bits"):
        creator.create("Least", base.Fitness, weights=(-1.0,))
        creator.create("Bits", list, fitness=creator.Least)

    def decode(bits):
        return low + (high - low) * (np.reshape(bits, (30, 5)) @ [16, 8, 4, 2, 1]) / 31

    def standard_error(bits):
        weights = decode(bits)
        return (np.sqrt(np.mean((weights @ fitted / weights.sum() - y) ** 2)),)

    random.seed(seed)
    toolbox, best = base.Toolbox(), tools.HallOfFame(1)
    toolbox.register("evaluate", standard_error)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.02)
    toolbox.register("select", tools.selTournament, tournsize=3)
    members = [creator.Bits(random.getrandbits(1) for _ in range(150)) for _ in range(100)]
    algorithms.eaSimple(members, toolbox, 0.7, 0.3, ngen=80, halloffame=best, verbose=False)
    return decode(best[0])


def errors(method, name, model, seed):
    data = toolkit.load_dataset(name)
    test, train = np.split(np.random.default_rng(seed).permutation(len(data.y)), [10])
    fitted, held_out = method(model, data.X[train], data.y[train], data.X[test], seed)
    rse = np.sqrt(((fitted - data.y[train]) ** 2).mean(axis=1))
    return rse.mean(), np.abs(held_out - data.y[test]).mean()


def main():
    seconds, means = {}, {}
    with joblib.Parallel(n_jobs=-1) as parallel:
        for method in (with_toolkit, plainly):
            call = joblib.delayed(errors)
            parallel(call(method, "iris-setosa", model, 0) for model in MODELS * 2)  # warms up
            started = time.perf_counter()
            cases = product(DATASETS, MODELS, range(SPLITS))
            outcomes = parallel(call(method, *case) for case in cases)
            seconds[method] = time.perf_counter() - started
            means[method] = np.reshape(outcomes, (len(DATASETS), len(MODELS), SPLITS, 2)).mean(
                axis=2
            )
            print(f"{method.__name__}: {seconds[method]:.1f} s")
    report("Speed over the plain script", seconds[plainly] / seconds[with_toolkit], 10)
    logs = np.log(means[with_toolkit] / means[plainly])
    for name, part in [*zip(MODELS, logs.transpose(1, 0, 2), strict=True), ("all", logs)]:
        rse, mae = np.exp(part.reshape(-1, 2).mean(axis=0))
        print(f"Error over the plain script's, {name}: RSE {rse:.3f}, MAE {mae:.3f}")


if __name__ == "__main__":
    main()
