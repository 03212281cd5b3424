"""What starting from a baseline costs, on simulated rows.

    python benchmarks/baseline.py [--rows 2000] [--seeds 3] [--kind event]

For each kind of target, one baseline is the best forecast that there can be, and the default model
is compared with it. Another is as realistic but unrelated to the outcome, and the model is compared
with one that has no baseline. Each is scored on new rows, by scikit-learn.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn import metrics

import toolkit

PREDICTORS = list("abcde")
LEVELS = np.arange(1, 20) / 20
QUANTILES = [f"quantile_{level:g}" for level in LEVELS]
CHANCES = ["p0", "p1", "p2"]
CUTS = [-1, 1]
NEW_ROWS = 30_000


def signal(X):
    return X[:, 0] + np.sin(2 * X[:, 1]) + 0.7 * X[:, 2] * X[:, 3]


def simulated(rows, is_best, rng):
    """The outcome is the signal plus standard normal noise. The baseline knows it, or another."""
    X = rng.normal(size=(rows, len(PREDICTORS)))
    mean = signal(X if is_best else rng.normal(size=X.shape))
    table = pd.DataFrame(X, columns=PREDICTORS).assign(y=signal(X) + rng.normal(size=rows))
    table[QUANTILES] = mean[:, np.newaxis] + norm.ppf(LEVELS)
    table[CHANCES] = np.diff(norm.cdf([-np.inf, *CUTS, np.inf], mean[:, np.newaxis]))
    return table.assign(mean=mean)


def csi(y, forecast):
    return metrics.jaccard_score(y >= CUTS[1], forecast.astype(bool))


def brier(y, forecast):
    return metrics.brier_score_loss(y >= CUTS[1], forecast)


def frc(y, forecast):
    return metrics.accuracy_score(np.digitize(y, CUTS), forecast)


def crps(y, forecast):
    pairs = zip(forecast.T, LEVELS, strict=True)
    return 2 * np.mean(
        [metrics.mean_pinball_loss(y, column, alpha=level) for column, level in pairs]
    )


# What to fit, what to predict, the score, and the baseline's own forecast. For the highest CSI, the
# best threshold is CSI / (1 + CSI), which is 0.37 here.
KINDS = {
    "event": ({"event": ">=1", "baseline": "p2>=0.37"}, {}, csi, lambda t: t["p2"] >= 0.37),
    "probability": (
        {"event": ">=1", "baseline": "p2", "fitness": "brier"},
        {"probability": True},
        brier,
        lambda t: t["p2"],
    ),
    "classes": (
        {"classes": CUTS, "baseline": ",".join(CHANCES), "fitness": "frc"},
        {},
        frc,
        lambda t: t[CHANCES].to_numpy().argmax(axis=1),
    ),
    "number": ({"baseline": "mean"}, {}, metrics.root_mean_squared_error, lambda t: t["mean"]),
    "distribution": (
        {"baseline": "quantile_*", "fitness": "crps"},
        {"quantiles": LEVELS},
        crps,
        lambda t: t[QUANTILES],
    ),
}


def loss(kind, is_best, rows, seed):
    """Give the percentage by which the model is worse than its rival."""
    options, extras, score, as_issued = KINDS[kind]
    rng = np.random.default_rng(seed)
    past, new = simulated(rows, is_best, rng), simulated(NEW_ROWS, is_best, rng)
    fit = partial(toolkit.fit, past, target="y", predictors=PREDICTORS, folds=2)

    def forecast(model):
        columns = toolkit.predict(model, new, **extras).iloc[:, new.shape[1] :]
        columns = columns.drop(columns="caution", errors="ignore")
        return (columns.drop(columns="prediction") if extras else columns).squeeze()

    ours = forecast(fit(**options).model)
    rival = as_issued(new) if is_best else forecast(fit(**options | {"baseline": None}).model)
    ours, rival = (score(new["y"], np.asarray(values, float)) for values in (ours, rival))
    return 100 * (1 - ours / rival if score in (csi, frc) else ours / rival - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--kind", choices=KINDS, action="append")
    given = parser.parse_args()
    for kind in given.kind or KINDS:
        for is_best in (True, False):
            losses = [loss(kind, is_best, given.rows, seed) for seed in range(given.seeds)]
            print(
                f"{kind}, {'best' if is_best else 'useless'} baseline: loses "
                f"{np.mean(losses):.2f}%, by seed {np.round(losses, 2)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
