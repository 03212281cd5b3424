"""Direct optimisation on simulated data: `auto` against `ga`, and against outliers.

python benchmarks/direct.py [FIRST_SEED]
"""

import sys
import time

import numpy as np
from scipy.special import expit
from timing import report

import toolkit


def against_the_ga(seeds):
    data = toolkit.load_dataset("hail-sim", seeds[0])
    for hidden in (2, 4):
        fits, seconds = {"auto": [], "ga": [], "cg": []}, {"auto": 0, "ga": 0, "cg": 0}
        for seed in [seeds[0], *seeds[:5]]:  # the first round warms up
            for optimizer in fits:
                model = f"mlp:hidden={hidden}"
                classifier = toolkit.SkillClassifier("csi", model, optimizer, random_state=seed)
                started = time.perf_counter()
                fits[optimizer].append(classifier.fit(data.X, data.y).result_.value)
                seconds[optimizer] += (time.perf_counter() - started) * (len(fits[optimizer]) > 1)
        for name, values in fits.items():
            mean = np.mean(values[1:])
            print(f"H = {hidden}, {name}: fitted CSI {mean:.4f} in {seconds[name] / 5:.2f} s")
        report("  Time of auto / ga", seconds["auto"] / seconds["ga"], 0.33, at_most=True)


def linear_cases(rows, outliers, rng):
    """A logistic truth. An outlier has one predictor from a faulty sensor, tens of sigmas off."""
    X = rng.normal(size=(rows, 4))
    y = rng.random(rows) < expit(X @ [2.0, 1.5, -1.0, 0.5] - 3)
    faulty = np.flatnonzero(rng.random(rows) < outliers)
    X[faulty, rng.integers(4, size=len(faulty))] = rng.normal(0, 50, len(faulty))
    return X, y


def against_outliers(seeds):
    methods = {"linear/cg": ("linear", "cg"), "linear/auto": ("linear", "auto"), "auto": ()}
    for outliers in (0.02, 0):
        scores = {name: [] for name in methods}
        for seed in seeds:
            rng = np.random.default_rng(seed)
            train, test = linear_cases(4_000, outliers, rng), linear_cases(50_000, outliers, rng)
            for name, method in methods.items():
                classifier = toolkit.SkillClassifier("csi", *method, random_state=seed)
                scores[name].append(classifier.fit(*train).score(*test))
        print(f"With {outliers:.0%} outliers, held-out CSI, and the gain ± 2 standard errors:")
        for name, values in scores.items():
            gains = np.subtract(values, scores["linear/cg"])
            margin = 2 * gains.std(ddof=1) / np.sqrt(len(gains))
            print(f"  {name}: {np.mean(values):.4f}, {gains.mean():+.4f} ± {margin:.4f}")


if __name__ == "__main__":
    first = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    against_the_ga(range(first, first + 10))
    against_outliers(range(first, first + 10))
