"""The defaults on tables with classes, or with stations and dates, beside their peers.

    python benchmarks/mixed.py categories FOLDER... [--peers peers.csv]
    python benchmarks/mixed.py catboost FOLDER...          (needs the `benchmarks` extra)

Each CSV file starts with the columns `fold` and `group`, and ends with `target`. Held-out
predictions are pooled over its folds. Ordered classes are numbers, and other classes text.
"""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from timing import report

import toolkit

FOLDERS = click.argument("folders", nargs=-1, type=click.Path(exists=True, path_type=Path))


def tables(folders):
    for path in sorted(path for folder in folders for path in folder.glob("*.csv")):
        table = pd.read_csv(path)
        for name in {"date", "time"} & set(table):
            table[name] = pd.to_datetime(table[name])
        yield path.stem, table


def held_out(table, forecast):
    """`forecast(X, y, groups, new)` on each fold. Returns the pooled result and the CPU seconds."""
    X, y = table.iloc[:, 2:-1], table["target"]
    groups = table["group"] if table["group"].duplicated().any() else None
    parts, started = [], time.process_time()
    for fold in sorted(set(table["fold"])):
        train = table["fold"] != fold
        predicted = forecast(
            X[train], y[train], None if groups is None else groups[train], X[~train]
        )
        parts.append(pd.Series(predicted, X.index[~train]))
    return pd.concat(parts).sort_index().to_numpy(), time.process_time() - started


def default(estimator):
    return lambda X, y, groups, new: estimator.fit(X, y, groups=groups).predict(new)


def catboost(X, y, groups, new):
    """500 rounds with native categories. A date is its year, day, weekday and hour."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    def prepared(table):
        table = table.copy()
        for name in table.select_dtypes("datetime"):
            when = table.pop(name).dt
            for part in ("year", "day_of_year", "day_of_week", "hour"):
                table[f"{name} {part}"] = getattr(when, part)
        return table.fillna(dict.fromkeys(text, ""))

    text = list(X.select_dtypes(exclude=["number", "datetime"]))
    options = {"iterations": 500, "cat_features": text, "verbose": 0, "allow_writing_files": False}
    if y.nunique() > 2:
        return CatBoostRegressor(**options).fit(prepared(X), y).predict(prepared(new))
    chances = CatBoostClassifier(**options).fit(prepared(X), y).predict_proba(prepared(new))[:, 1]
    outcomes, expected = np.repeat([1, 0], len(new)), np.append(chances, 1 - chances)
    rule = toolkit.best_threshold(outcomes, np.tile(chances, 2), "csi", expected)
    return 1 * (chances >= rule.threshold)


def warm_up():
    hail = toolkit.load_dataset("hail")
    toolkit.SkillClassifier().fit(hail.X, hail.y).predict(hail.X)


@click.group(help=__doc__)
def main():
    warm_up()


@main.command()
@FOLDERS
@click.option("--peers", type=click.File(), help="Scores measured elsewhere on these folds.")
def categories(folders, peers):
    rows, given = (
        [],
        pd.read_csv(peers) if peers else pd.DataFrame(columns=["kind", "table", "peer", "value"]),
    )
    for name, table in tables(folders):
        y = table["target"]
        yes_no = table.assign(target=y == y.mode()[0])
        _, one = held_out(yes_no, default(toolkit.SkillClassifier(random_state=0)))
        for score in ("gerrity", "hss") if y.dtype.kind == "i" else ("hss",):
            predicted, seconds = held_out(
                table, default(toolkit.SkillClassifier(score, random_state=0))
            )
            peer_rows = given.query(
                f"kind == 'categories-{score}' and table == @name and peer != 'trial'"
            )
            value = toolkit.CategoryTable.count(y, predicted).score(score)
            rows.append((score, name, value, peer_rows["value"].max(), y.nunique(), seconds / one))
    results = pd.DataFrame(rows, columns=["score", "table", "auto", "best peer", "K", "time ratio"])
    print(results.to_string(index=False, float_format="{:.4f}".format))
    for score, target in (("gerrity", 0.62), ("hss", 0.41)):
        means = results[results["score"] == score].mean(numeric_only=True)
        print(
            f"Mean {score}: {means['auto']:.4f} (target {target}), peers {means['best peer']:.4f}"
        )
    report(
        "Time over K yes/no fits, at worst", (results["time ratio"] / results["K"]).max(), 1, True
    )


@main.command("catboost")
@FOLDERS
def against_catboost(folders):
    gains, ratios = [], []
    for name, table in tables(folders):
        y = table["target"].to_numpy()
        is_event = len(set(y)) == 2
        estimator = (toolkit.SkillClassifier if is_event else toolkit.EnsembleRegressor)(
            random_state=0
        )
        values, seconds = [], []
        for forecast in (default(estimator), catboost):
            predicted, taken = held_out(table, forecast)
            seconds.append(taken)
            if is_event:
                values.append(toolkit.Contingency.count(y, predicted).score("csi"))
            else:
                values.append(np.sqrt(np.mean((predicted - y) ** 2)) / y.std())
        gains.append(100 * (values[0] / values[1] - 1) * (1 if is_event else -1))
        ratios.append(seconds[0] / seconds[1])
        print(
            f"{name}: {values[0]:.4f} against {values[1]:.4f} ({gains[-1]:+.1f}%), "
            f"in {seconds[0]:.0f} against {seconds[1]:.0f} CPU seconds",
            flush=True,
        )
    report("Mean gain, %", np.mean(gains), 2)
    report("Least gain, %", min(gains), -1)
    report("Time over CatBoost's, at worst", max(ratios), 2, at_most=True)


if __name__ == "__main__":
    main()
