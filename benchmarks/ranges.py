"""Numbers trained for their own score, and ranges, beside their peers.

    python benchmarks/ranges.py points
    python benchmarks/ranges.py quantiles TABLE.csv... [--peers peers.csv]
    python benchmarks/ranges.py ensembles FOLDER
    python benchmarks/ranges.py time TABLE.csv...

A table holds numbers only, with the target last. FOLDER has innsbruck_rain_5to8d.csv,
frankfurt_rain.csv and srft.csv, from the R packages crch, isodistrreg and ensembleBMA.
"""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from timing import report

import toolkit

LEVELS = np.arange(1, 20) / 20
TEST_ROWS = 10_000
EXISTING = click.Path(exists=True, path_type=Path)
TABLES = click.argument("paths", nargs=-1, required=True, type=EXISTING)
MODEL = click.option("--model", default="auto", help="auto:members=ridge makes a quick check.")


@click.group(help=__doc__)
def main():
    pass


def regressor(fitness, model, seed=0, **options):
    return toolkit.EnsembleRegressor(fitness, model, random_state=seed, **options)


def read(path):
    table = pd.read_csv(path)
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)


def asymmetric(e):
    """A user's score that declares no loss: too little costs four times as much as too much."""
    return e.mean(np.where(e.residuals > 0, e.residuals, -4 * e.residuals))


def log_normal(rows, rng):
    X = rng.normal(size=(rows, 5))
    centre = X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + 0.4 * X[:, 2] * X[:, 3]
    return X, np.exp(centre + (1 + 0.4 * np.tanh(X[:, 1])) * rng.normal(size=rows))


@main.command()
@click.option("--rows", default=3_000, show_default=True)
@click.option("--seeds", default=5, show_default=True)
@MODEL
def points(rows, seeds, model):
    """A simulated log-normal target, against boosting that is trained on each score's loss."""
    records = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        (X, y), (new, seen) = log_normal(rows, rng), log_normal(TEST_ROWS, rng)
        for fitness, loss, weights in [
            ("mae", {"loss": "absolute_error"}, None),
            ("mape", {"loss": "absolute_error"}, 1 / y),
            (asymmetric, {"loss": "quantile", "quantile": 0.8}, None),
        ]:
            fitted = regressor(fitness, model, seed).fit(X, y)
            peer = HistGradientBoostingRegressor(**loss, random_state=seed).fit(X, y, weights)
            score = fitted.forecaster_.objective().fitness
            ours, theirs = (
                score(toolkit.Errors(seen, estimator.predict(new))) for estimator in (fitted, peer)
            )
            records.append({"score": score.name, "toolkit": ours, "boosting": theirs})
            print(f"seed {seed}, {score.name}: {ours:.4f}, boosting {theirs:.4f}", flush=True)
    for name, losses in pd.DataFrame(records).groupby("score", sort=False):
        ours, theirs = losses.toolkit.mean(), losses.boosting.mean()
        wins = (losses.toolkit <= losses.boosting).sum()
        what = f"{name}, {ours:.4f} over boosting's {theirs:.4f}, no worse on {wins} of {seeds}"
        report(what, ours / theirs, 1, at_most=True)


@main.command()
@TABLES
@click.option("--peers", type=EXISTING, help="With the columns kind, table, peer and value.")
@MODEL
def quantiles(paths, peers, model):
    """Twice the mean pinball loss over the target's deviation, pooled over three folds."""
    losses, coverages = {}, {}
    for path in paths:
        X, y = read(path)
        quantiles = np.empty((len(y), len(LEVELS)))
        for train, test in KFold(3, shuffle=True, random_state=0).split(X):
            fitted = regressor("crps", model).fit(X.iloc[train], y[train])
            quantiles[test] = fitted.predict_quantiles(X.iloc[test], LEVELS)
        ranges, name = toolkit.Quantiles(y, quantiles, levels=LEVELS), path.stem
        losses[name] = 2 * ranges.pinball.mean() / y.std()
        coverages[name] = np.mean((ranges.at(0.1) <= y) & (y <= ranges.at(0.9)))
        print(f"{name}: {losses[name]:.4f}, with {coverages[name]:.1%} inside", flush=True)
    table = pd.DataFrame({"toolkit": losses})
    if peers:
        known = pd.read_csv(peers).query("kind == 'ranges'")
        known = known.pivot(index="table", columns="peer", values="value")
        table = table.join(known.assign(**{"the better peer": known.min(axis=1)}))
    print(pd.concat([table, table.apply(gmean).to_frame("geometric mean").T]).round(4).to_string())
    inside = pd.Series(coverages)
    print(
        f"Inside the 10% to 90% range: {inside.mean():.1%} on average, and from {inside.min():.1%} "
        f"to {inside.max():.1%} by table (target 77% to 85%)"
    )
    report("Quantile loss over the target of 0.135", gmean(table.toolkit) / 0.135, 1, at_most=True)


def innsbruck(folder):
    """Square roots of rain, from the 11 members, on days when they differ."""
    table = pd.read_csv(folder / "innsbruck_rain_5to8d.csv", index_col="date") ** 0.5
    members = table.filter(like="rainfc")
    table = table[members.max(axis=1) > members.min(axis=1)].rename(columns={"rain": "observed"})
    return table[table.index <= "2004-11-30"], table[table.index >= "2005"], list(members)


def frankfurt(folder):
    table = pd.read_csv(folder / "frankfurt_rain.csv", index_col="date")
    table = table.rename(columns={"obs": "observed"})
    return table[:2_896], table[-721:], list(table.loc[:, "CTR":"P50"])


def northwest(folder):
    """Temperature, from eight models on the last 25 dates that were known two days before."""
    table = pd.read_csv(folder / "srft.csv", index_col="date")
    table = table.rename(columns={"observation": "observed"})
    dates = sorted(set(table.index[table.index <= "2004-01-29"]))[-25:]
    return table.loc[dates], table.loc["2004-01-31"], list(table.loc[:, "CMCG":"UKMO"])


# The published CRPS, and the published method's inputs where they are not the members. srft's
# eight models are not exchangeable, so they count one by one.
CASES = {
    "innsbruck": (innsbruck, 0.875, None, "rainfc*"),
    "frankfurt": (frankfurt, 0.732, ["HRES"], None),
    "srft": (northwest, 1.380526, None, None),
}


@main.command()
@click.argument("folder", type=EXISTING)
@click.option("--case", "names", multiple=True, default=list(CASES), type=click.Choice(CASES))
@MODEL
def ensembles(folder, names, model):
    """CRPS on three published cases, with their rows and their inputs."""
    for name in names:
        split, published, inputs, ensemble = CASES[name]
        train, test, members = split(folder)
        inputs = inputs or members
        raw = toolkit.verify(test.reset_index(), observed="observed", forecast=",".join(members))
        days = train.index if train.index.has_duplicates else None
        fitted = regressor("crps", model, ensemble=ensemble)
        fitted.fit(train[inputs], train["observed"], groups=days)
        crps = -fitted.score(test[inputs], test["observed"])
        what = f"{name} (raw {raw.scores.value['crps']:.6f}), {crps:.4f} over the published"
        report(f"{what} {published}", crps / published, 1, at_most=True)


@main.command("time")
@TABLES
@MODEL
def timed(paths, model):
    """The time of a crps fit over that of an se fit, once the kernels have been loaded."""
    X, y = read(paths[0])
    regressor("crps", model).fit(X[:200], y[:200])
    ratios = []
    for path in paths:
        (X, y), seconds = read(path), {}
        for fitness in ("se", "crps"):
            started = time.perf_counter()
            regressor(fitness, model).fit(X, y)
            seconds[fitness] = time.perf_counter() - started
        ratios.append(seconds["crps"] / seconds["se"])
        print(f"{path.stem}: se {seconds['se']:.2f} s, crps {seconds['crps']:.2f} s", flush=True)
    report("crps over se, geometric mean", gmean(ratios), 3, at_most=True)
    report("crps over se, on the worst table", max(ratios), 3, at_most=True)


if __name__ == "__main__":
    main()
