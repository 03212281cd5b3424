"""On simulated data: how often 95% intervals cover, and how often requirements hold on new rows.

python benchmarks/interval_coverage.py [intervals] [rules] [estimators]
"""

import itertools
import sys

import numpy as np
from scipy import stats
from scipy.special import expit

import toolkit
from toolkit.experiment import Bootstrap

ROWS = 1_500
REQUIREMENTS = [("pod", "far<=0.3"), ("csi", "pod>=0.8")]


def event_forecasts(groups, rng):
    """Two equally good forecasts. The event rate, POD and POFD all vary between groups."""

    def happens(mean, deviation):
        return rng.random(len(groups)) < expit(rng.normal(mean, deviation, groups[-1] + 1))[groups]

    y = happens(-1.2, 0.6)
    return 1.0 * y, [1.0 * np.where(y, happens(0.8, 0.8), happens(-2, 0.7)) for _ in range(2)]


def number_forecasts(groups, rng):
    """Two equally good forecasts, whose bias and scatter vary between groups."""
    count, y = groups[-1] + 1, rng.normal(size=len(groups))
    return y, [
        rng.normal(y + rng.normal(0, 0.5, count)[groups], rng.lognormal(0, 0.4, count)[groups])
        for _ in range(2)
    ]


def in_groups(simulate, summarise, names, rng, trials=1_000):
    scores = [toolkit.configure("fitness", name) for name in names]
    y, (forecast, _) = simulate(np.arange(4_000_000) // 4, rng)
    truths = [score(summarise(y, forecast)) for score in scores]
    for count, scatter in [(5, 0), (5, 1), (10, 0), (10, 1), (100, 0)]:
        covered, verdicts, widths = np.zeros((3, trials, len(scores)))
        for trial in range(trials):
            sizes = np.maximum(100 * rng.lognormal(-(scatter**2) / 2, scatter, count), 2)
            groups = np.repeat(np.arange(count), sizes.astype(int))
            y, forecasts = simulate(groups, rng)
            bootstrap = Bootstrap(toolkit.Dataset(None, y, groups=groups), trial)
            for index, score in enumerate(scores):
                first, second = (bootstrap.score(score, forecast) for forecast in forecasts)
                estimate = first.estimate()
                covered[trial, index] = estimate.low <= truths[index] <= estimate.high
                verdicts[trial, index] = (first - second).estimate().sign != 0
                widths[trial, index] = estimate.high - estimate.low
        print(f"{count} groups of {'unequal' if scatter else 'equal'} size")
        for index, name in enumerate(names):
            print(
                f"  {name}: covers {covered[:, index].mean():.1%}, false verdicts "
                f"{verdicts[:, index].mean():.1%}, width {np.nanmedian(widths[:, index]):.3f}"
            )


def with_few_events(events=5, rows=200):
    """Every outcome of two equally good forecasts is listed, so these shares are exact."""
    pod, cases = toolkit.configure("fitness", "pod"), np.arange(rows)
    bootstrap = Bootstrap(toolkit.Dataset(None, 1.0 * (cases < events)))
    outcomes = np.array(list(itertools.product((0.0, 1.0), repeat=events)))
    scored = [bootstrap.score(pod, np.append(hits, np.zeros(rows - events))) for hits in outcomes]
    estimates = [sampled.estimate() for sampled in scored]
    differ = np.array([[(a - b).estimate().sign != 0 for a in scored] for b in scored])
    covered, verdicts = [], []
    for truth in np.linspace(0.01, 0.99, 99):
        chances = stats.bernoulli.pmf(outcomes, truth).prod(axis=1)
        covered.append(chances @ [interval.low <= truth <= interval.high for interval in estimates])
        verdicts.append(chances @ differ @ chances)
    print(
        f"POD with {events} events, at the worst true value: covers {min(covered):.1%}, "
        f"false verdicts {max(verdicts):.1%}"
    )


def intervals():
    rng = np.random.default_rng(2027)
    in_groups(event_forecasts, toolkit.Contingency.count, ["csi", "hss", "pod", "far"], rng)
    in_groups(number_forecasts, toolkit.Errors, ["se", "mae"], rng)
    with_few_events()


def logistic_cases(rows, intercept, slope, group_count, rng):
    """Four predictors, the signal that they add up to, events, and groups or None."""
    X, groups, shift = rng.normal(size=(rows, 4)), None, 0
    if group_count:
        groups = rng.integers(group_count, size=rows)
        X = 0.9 * X + np.sqrt(1 - 0.9**2) * rng.normal(size=(group_count, 4))[groups]
        shift = rng.normal(0, 0.5, group_count)[groups]
    signal = X @ [0.8, 0.4, -0.4, 0.2]
    return X, signal, rng.random(rows) < expit(intercept + slope * signal + shift), groups


def promises(label, forecaster, setting, fits, rng, new_rows=200_000):
    """`forecaster` fits to some cases, and returns its forecasts for the new ones."""
    new = logistic_cases(new_rows, *setting[:2], setting[2] and new_rows // 4, rng)
    _, signal, events, _ = new
    for fitness, require in REQUIREMENTS:
        best = toolkit.best_threshold(events, signal, fitness, require=require).value
        held, kept = [], []
        for _ in range(fits):
            forecast = forecaster(fitness, require, logistic_cases(ROWS, *setting, rng), new)
            table = toolkit.Contingency.count(events, forecast)
            held.append(
                table.score("far") <= 0.3 if fitness == "pod" else table.score("pod") >= 0.8
            )
            kept.append(table.score(fitness) / best)
        print(
            f"{label}, {events.mean():.0%} events, {setting[2] or 'no'} groups, {require}: "
            f"holds in {np.mean(held):.1%} of {fits}, keeps {np.mean(kept):.1%} of {best:.2f}"
        )


def rules():
    from toolkit.core.fitness.objective import Objective
    from toolkit.core.fitness.thresholds import promised_rule

    rng = np.random.default_rng(2025)

    def promised(fitness, require, cases, new):
        _, signal, events, groups = cases
        objective = Objective.of(fitness, require)
        rule, _ = promised_rule(objective, events, signal, None, groups, 0.9, rng)
        return new[1] >= rule.threshold

    def exact(fitness, require, cases, new):
        _, signal, events, _ = cases
        return new[1] >= toolkit.best_threshold(events, signal, fitness, require=require).threshold

    promises("best_threshold", exact, (-3, 2.5, 0), 500, rng)
    ungrouped = [(-1.2, 2, 0), (-3, 2.5, 0), (-5, 3, 0), (-3, 2, 0), (-2.5, 1.3, 0)]
    for setting in [*ungrouped, (-2, 2.5, 50), (-2, 2.5, 10), (-2, 2.5, 5)]:
        promises("promised", promised, setting, 500, rng)


def estimators():
    rng = np.random.default_rng(2026)
    for model, optimizer, fits in [
        ("linear", "cg", 200),
        ("ridge", "auto", 200),
        ("mlp", "ga:generations=100", 40),
        ("auto", "auto", 20),
    ]:

        def fitted(fitness, require, cases, new, model=model, optimizer=optimizer):
            X, _, events, groups = cases
            seed = int(rng.integers(2**31))
            classifier = toolkit.SkillClassifier(
                fitness, model, optimizer, require, random_state=seed
            )
            return classifier.fit(X, events, groups=groups).predict(new[0])

        promises(f"{model}/{optimizer}", fitted, (-3, 2.5, 0), fits, rng, new_rows=50_000)


if __name__ == "__main__":
    parts = {"intervals": intervals, "rules": rules, "estimators": estimators}
    for name in sys.argv[1:] or parts:
        parts[name]()
