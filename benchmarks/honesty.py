"""On simulated data whose truth is known: are scores, verdicts and intervals honest?

    python benchmarks/honesty.py verify --runs 280
    python benchmarks/honesty.py fit --runs 100 --model ridge --layout storms,grid --by target,size

A cell is a layout, a kind of target, a size and an option that changes the folds. Each run of a
cell draws new data and calls the public functions, so this also runs on an earlier release. The
table has the share of the runs in which each thing happened, with its standard error.
"""

import argparse
import itertools
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import joblib
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.stats import norm

import toolkit

SIZES = {"small": 1, "usual": 5}
FRESH_SIZE = 40
SCORES = {
    "number": "rmse",
    "event": "pss",
    "probability": "brier",
    "classes": "hss",
    "range": "crps",
}
PROPER = ("number", "probability", "range")  # the true distribution has their best score
CUTS = (-0.5, 0.7)  # the second is the event's
MEMBERS = norm.ppf((np.arange(40) + 0.5) / 40)
PLACES = 6
LIMITS = {
    "failed": (0, 0),
    "covers": (0.9, 1),
    "false vs baseline": (0, 0.1),
    "false vs climate": (0, 0.1),
    "disagree": (0, 0),
    "noise has skill": (0, 0.1),
    "agrees with fresh": (0.9, 1),
    "80% holds": (0.76, 0.84),
    "pod>=0.7 holds": (0.8, 1),
}


# Layouts. Each gives the rows' keys, and a way to draw values of variance 1 that depend on each
# other as that layout's do.


def persistent(rng, steps, *shape, memory=0.7):
    shocks = rng.normal(size=(steps + 30, *shape))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[30:]


def names(numbers):
    return [f"{chr(65 + n // 676)}{chr(97 + n // 26 % 26)}{chr(97 + n % 26)}" for n in numbers]


def crossed(**axes):
    return pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)


def independent(rng, size, start):
    return pd.DataFrame(index=range(100 * size)), lambda: rng.normal(size=100 * size)


def categories(rng, size, start):
    keys = pd.DataFrame({"district": names(rng.integers(25, size=200 * size))})
    return keys, lambda: rng.normal(size=len(keys))


def storms(rng, size, start):
    storm = np.repeat(np.arange(12 * size), 15)

    def draw():
        return np.sqrt(0.8) * rng.normal(size=12 * size)[storm] + rng.normal(
            0, 0.2**0.5, len(storm)
        )

    return pd.DataFrame({"storm": names(storm + 1000 * (start > "2001"))}), draw


def series(rng, size, start):
    keys = pd.DataFrame({"date": pd.date_range(start, periods=150 * size)})
    return keys, lambda: persistent(rng, len(keys))


def stations(rng, size, start):
    days = 60 * size
    keys = crossed(date=pd.date_range(start, periods=days), station=names(range(PLACES)))
    return keys, lambda: np.ravel(persistent(rng, days, 1) + persistent(rng, days, PLACES)) / 2**0.5


def spells(rng, size, start):
    """A small sample has under three independent stretches. Its stations are only numbered."""
    keys = crossed(date=pd.date_range(start, periods=30 * size), nr=range(PLACES))
    return keys, lambda: persistent(rng, 30 * size, PLACES, memory=0.85).ravel()


def leads(rng, size, start):
    """Three runs forecast each day, and so share its observation."""
    days = 60 * size
    keys = crossed(date=pd.date_range(start, periods=days), lead=[24, 48, 72])
    keys["run"] = names(np.arange(len(keys)) // 3 + 2 - np.arange(len(keys)) % 3)
    return keys, lambda: np.repeat(persistent(rng, days), 3)


def fields(rng, count, memory):
    impulse = np.pad([[1.0]], (0, PLACES - 1))
    deviation = np.linalg.norm(gaussian_filter(impulse, 0.8, mode="wrap"))
    values = persistent(rng, count, PLACES, PLACES, memory=memory)
    return gaussian_filter(values, (0, 0.8, 0.8), mode="wrap").ravel() / deviation


def grid(rng, size, start):
    """Independent fields, a week apart."""
    times = pd.date_range(start, periods=9 * size, freq="7D")
    keys = crossed(time=times, y=range(PLACES), x=range(PLACES))
    return keys, lambda: fields(rng, len(times), 0)


def undated_grid(rng, size, start):
    keys = crossed(day=range(40 * size), y=range(PLACES), x=range(PLACES))
    return keys, lambda: fields(rng, 40 * size, 0.7)


@dataclass(frozen=True)
class Layout:
    make: Callable
    places: tuple[str, ...] = ()
    """The keys whose values each have a climate, and return in new data."""
    options: dict = field(default_factory=dict)
    is_grid: bool = False


LAYOUTS = {
    "independent": Layout(independent),
    "categories": Layout(categories, ("district",)),
    "storms": Layout(storms, (), {"groups": "storm", "drop": "storm"}),
    "series": Layout(series, (), {"groups": "date", "delay": "1d"}),
    "stations": Layout(stations, ("station",), {"groups": "date", "delay": "1d"}),
    "spells": Layout(spells, ("nr",)),
    "leads": Layout(leads, (), {"groups": "run"}),
    "grid": Layout(grid, ("y", "x"), {"groups": "time"}, is_grid=True),
    "undated-grid": Layout(undated_grid, ("y", "x"), {"groups": "day"}, is_grid=True),
}
OPTIONS = ("none", "groups", "drop", "baseline", "delay")
AXES = {"layout": LAYOUTS, "target": SCORES, "size": SIZES, "option": OPTIONS}


@dataclass(frozen=True)
class Cell:
    layout: str
    target: str
    size: str
    option: str = "none"

    def draw(self, rng, size, start="2000-01-01"):
        """Give the keys, each row's true climate, and a way to draw anomalies."""
        layout = LAYOUTS[self.layout]
        keys, anomalies = layout.make(rng, size, start)
        if not layout.places:
            return keys, np.zeros(len(keys)), anomalies
        places = keys.groupby(list(layout.places)).ngroup().to_numpy()
        return keys, 2 * np.sin(2.4 * places), anomalies

    def source(self, keys, **columns):
        table = keys.assign(**columns)
        return table.set_index(list(keys)).to_xarray() if LAYOUTS[self.layout].is_grid else table

    def observed(self, values):
        if self.target == "classes":
            return np.searchsorted(CUTS, values)
        return values if self.target in ("number", "range") else 1 * (values > CUTS[1])

    def forecast(self, mean, deviation):
        """Put a normal distribution in the form that this target's score reads."""
        if self.target == "probability":
            return norm.sf(CUTS[1], mean, deviation)
        if self.target == "range":
            return mean[:, np.newaxis] + deviation * MEMBERS
        return self.observed(mean)

    def columns(self, name, mean, deviation):
        """Give such a forecast's columns, and what to call it in an option."""
        forecast = self.forecast(mean, deviation)
        if forecast.ndim == 1:
            return {name: forecast}, name
        return {f"{name}{number}": member for number, member in enumerate(forecast.T)}, f"{name}*"

    def keywords(self):
        keywords = {"fitness": SCORES[self.target]}
        if self.target == "classes":
            keywords["classes"] = "0.5,1.5"
        if self.option in LAYOUTS[self.layout].options:
            keywords[self.option] = LAYOUTS[self.layout].options[self.option]
        return keywords

    def score(self, observed, forecast):
        """Work the score out without the toolkit."""
        if self.target == "range":
            levels = (np.arange(forecast.shape[1]) + 0.5) / forecast.shape[1]
            errors = forecast - observed[:, np.newaxis]
            return 2 * np.mean(((errors > 0) - levels) * errors)
        if self.target == "event":
            return forecast[observed == 1].mean() - forecast[observed == 0].mean()
        if self.target == "classes":
            chance = sum(np.mean(observed == k) * np.mean(forecast == k) for k in range(3))
            return (np.mean(observed == forecast) - chance) / (1 - chance)
        return np.mean((forecast - observed) ** 2) ** (0.5 if self.target == "number" else 1)

    def advantage(self, difference):
        """1 if a difference is clearly for the better, -1 if for the worse, and otherwise 0."""
        sign = int(difference.low > 0) - int(difference.high < 0)
        return sign if self.target in ("event", "classes") else -sign

    def against_no_skill(self, result):
        """Give the verdict against climatology, or for classes against chance too."""
        references = result.results["no_skill"].values()
        return min(self.advantage(reference["difference"]) for reference in references)


def covers(estimate, truth):
    """Without an interval the toolkit has said that it cannot tell, which is no miss."""
    return np.nan if np.isnan(estimate.low) else estimate.low <= truth <= estimate.high


def true_score(cell):
    """Of the forecasts in `verify_once`. Dependence between the rows does not change it."""
    rng = np.random.default_rng(0)
    climate = np.resize(cell.draw(rng, FRESH_SIZE)[1], 100_000)
    signal, noise, error = rng.normal(size=(3, len(climate)))
    forecast = cell.forecast(climate + signal + 0.5 * error, 1.0)
    return cell.score(cell.observed(climate + signal + noise), forecast)


def verify_once(cell, rng):
    """Verify one of two equally good forecasts against the other, and then the true climate."""
    keys, climate, anomalies = cell.draw(rng, SIZES[cell.size])
    signal, score = climate + anomalies(), SCORES[cell.target]
    observed = cell.observed(signal + anomalies())

    def verify(**forecasts):
        columns, keywords = {"obs": observed}, cell.keywords()
        for option, (name, *distribution) in forecasts.items():
            more, keywords[option] = cell.columns(name, *distribution)
            columns |= more
        if cell.layout == "categories":
            keywords["station"] = "district"
        return toolkit.verify(cell.source(keys, **columns), observed="obs", **keywords)

    first, second = (signal + 0.5 * anomalies() for _ in range(2))
    result = verify(forecast=("new", first, 1.0), baseline=("old", second, 1.0))
    estimate = result.scores.loc[score]
    outcome = {
        "cannot tell": np.isnan(estimate.low),
        "covers": covers(estimate, true_score(cell)),
        "false vs baseline": cell.advantage(result.differences.xs(score, level=1).iloc[0]) != 0,
    }
    if cell.target in PROPER:
        result = verify(forecast=("usual", climate, np.sqrt(2)))
        verdict = cell.against_no_skill(result)
        outcome["false vs climate"] = verdict != 0
        if (name := f"{score}_skill") in result.scores.index:
            skill = result.scores.loc[name]
            outcome["disagree"] = int(skill.low > 0) - int(skill.high < 0) != verdict
    return outcome


def fit_once(cell, rng, model):
    """Fit to noise, and then to a signal, whose model also forecasts fresh data."""
    score = SCORES[cell.target]

    def draw(size, strength, *start):
        keys, climate, anomalies = cell.draw(rng, size, *start)
        columns = {name: anomalies() for name in "abc"}
        signal = strength * (climate + columns["a"])
        if cell.option == "baseline":
            columns["old"] = signal + 0.5 * anomalies()
            if cell.target != "range":
                columns["old"] = cell.forecast(columns["old"], 1.0)
        observed = cell.observed(signal + anomalies())
        return cell.source(keys, obs=observed, **columns), observed, climate, signal

    def fit(strength):
        keywords = cell.keywords() | ({"baseline": "old"} if cell.option == "baseline" else {})
        spec = "emos" if (model, cell.target) == ("ridge", "range") else model
        source = draw(SIZES[cell.size], strength)[0]
        return toolkit.fit(source, target="obs", model=spec, jobs=1, **keywords)

    outcome = {}
    if cell.option != "delay":  # under which persistent noise can truly be forecast
        outcome["noise has skill"] = cell.against_no_skill(fit(0)) > 0
    result = fit(1)
    outcome["skill is clear"] = cell.against_no_skill(result) > 0
    fresh, observed, climate, signal = draw(FRESH_SIZE, 1, "2003-01-01")
    if cell.target == "range":
        levels = [*norm.cdf(MEMBERS).round(4), 0.1, 0.9]
        predicted = toolkit.predict(result.model, fresh, quantiles=levels)
        if LAYOUTS[cell.layout].is_grid:
            quantiles = predicted["quantiles"].sel(quantile=levels).values.reshape(len(levels), -1)
        else:
            quantiles = predicted[[f"quantile_{level:g}" for level in levels]].to_numpy().T
        forecast, (low, high) = quantiles[:-2].T, quantiles[-2:]
        outcome["80% holds"] = np.mean((low <= observed) & (observed <= high))
    elif cell.target == "probability":
        forecast = np.ravel(toolkit.predict(result.model, fresh, probability=True)["probability"])
    else:
        forecast = np.ravel(toolkit.predict(result.model, fresh)["prediction"])
        if cell.target == "classes" and forecast.dtype.kind not in "iuf":
            forecast = pd.Index(result.model.order_).get_indexer(forecast)
    achieved = cell.score(observed, forecast)
    outcome["agrees with fresh"] = covers(result.scores.loc[score], achieved)
    if cell.target in PROPER:
        best = cell.score(observed, cell.forecast(signal, 1.0))
        usual = cell.score(observed, cell.forecast(climate, np.sqrt(2)))
        outcome["skill kept"] = (usual - achieved) / (usual - best)
    if cell.target == "event":
        with suppress(toolkit.ToolkitError):  # no threshold meets it
            moved = result.model.at(require="pod>=0.7", fitness="csi")
            warnings = np.ravel(toolkit.predict(moved, fresh)["prediction"])
            outcome["pod>=0.7 holds"] = warnings[observed == 1].mean() >= 0.7
    return outcome


def cells(function, layouts=LAYOUTS, targets=SCORES, sizes=SIZES, options=OPTIONS):
    """List the cells that make sense. `verify` always has a baseline, and no predictors."""
    for layout, target, size, option in itertools.product(layouts, targets, sizes, options):
        is_offered = option in ("none", "baseline", *LAYOUTS[layout].options)
        if is_offered and (function == "fit" or option in ("none", "groups")):
            yield Cell(layout, target, size, option)


def run_once(function, cell, run, model, seed):
    """A run's data depends on nothing but its cell, its number and the seed."""
    rng = np.random.default_rng([seed, run, zlib.crc32(repr(cell).encode())])
    try:
        outcome = verify_once(cell, rng) if function == "verify" else fit_once(cell, rng, model)
    except Exception as error:  # a refusal, or a release's crash, must not end the other runs
        print(f"{cell} failed: {error!r}")
        return vars(cell) | {"failed": True}
    return vars(cell) | {"failed": False} | outcome


def simulate(function, chosen, runs, model="ridge", seed=0, jobs=1):
    """Give a row for each run. The cells take turns, in a random order."""
    chosen = list(chosen)
    order = np.random.default_rng(seed).permutation(len(chosen))
    turns = [(chosen[order[run % len(order)]], run // len(order)) for run in range(runs)]
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        call = joblib.delayed(run_once)
        rows = joblib.Parallel(jobs)(call(function, *turn, model, seed) for turn in turns)
    return pd.DataFrame(rows).set_index(list(AXES)).astype(float)


def summarise(outcomes, axes):
    """Mark with ! each share that is over two standard errors beyond its limit."""

    def share(column):
        values = column.dropna()
        if values.empty:
            return ""
        low, high = LIMITS.get(column.name, (-np.inf, np.inf))
        mean, error = values.mean(), values.std(ddof=0) / np.sqrt(len(values))
        is_kept = low - 2 * error <= mean <= high + 2 * error
        return f"{mean:.0%} ±{100 * error:.0f}{'' if is_kept else ' !'}"

    parts = {
        f"{axis} {value}": outcomes.xs(value, level=axis)
        for axis in axes
        for value in AXES[axis]
        if value in outcomes.index.get_level_values(axis)
    }
    parts["all"] = outcomes
    rows = {name: {"runs": len(part), **part.apply(share)} for name, part in parts.items()}
    return pd.DataFrame(rows).T


def main():
    def several(text):
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("function", choices=["verify", "fit"])
    parser.add_argument("--runs", type=int, default=250, help="in all, shared among the cells")
    parser.add_argument("--model", default="auto", help="ridge means emos for a distribution")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1, help="processes; by default one a core")
    for axis, values in AXES.items():
        parser.add_argument(f"--{axis}", type=several, default=values, help=",".join(values))
    parser.add_argument("--by", type=several, default=["layout", "option"], help=",".join(AXES))
    parser.add_argument("--output", help="a CSV file for every run's outcome")
    given, start = parser.parse_args(), time.perf_counter()
    chosen = list(cells(given.function, *(getattr(given, axis) for axis in AXES)))
    outcomes = simulate(given.function, chosen, given.runs, given.model, given.seed, given.jobs)
    if given.output:
        outcomes.to_csv(given.output)
    print(summarise(outcomes, given.by).to_string())
    print(f"{given.runs} runs of {len(chosen)} cells took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
