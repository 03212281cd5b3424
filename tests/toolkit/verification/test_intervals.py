import numpy as np
import pytest
from scipy import signal, sparse, stats

from toolkit import Dataset, Errors, ErrorScore, TimeBlocks, configure
from toolkit.core.fitness.resampling import Draws
from toolkit.experiment import Bootstrap, Estimate, held_out_folds, over_repeated_splits
from toolkit.verification.bootstrap import estimates

FRC, POD, MAE = (configure("fitness", name) for name in ("frc", "pod", "mae"))


def width(y, forecast, groups=None):
    estimate = Bootstrap(Dataset(None, y, groups=groups)).score(FRC, forecast).estimate()
    return estimate.high - estimate.low


@pytest.mark.parametrize("rows", [500, 20_000])
def test_independent_rows_give_the_binomial_interval(rows):
    y, forecast = np.ones(rows), 1.0 * (np.arange(rows) % 5 > 0)
    assert width(y, forecast) == pytest.approx(2 * 1.96 * np.sqrt(0.16 / rows), rel=0.1)


def test_copies_within_a_group_and_extra_starts_add_no_certainty():
    y, forecast = np.ones(200), 1.0 * (np.arange(200) % 5 > 0)
    copies = (np.repeat(each, 9) for each in (y, forecast, np.arange(200)))
    assert width(*copies) == pytest.approx(width(y, forecast))
    assert width(y, np.tile(forecast, (5, 1))) == pytest.approx(width(y, forecast))


def test_differences_are_paired():
    errors = np.random.default_rng(0).uniform(1, 9, 300)
    bootstrap = Bootstrap(Dataset(None, np.zeros(300)))
    gap = (bootstrap.score(MAE, errors + 0.01) - bootstrap.score(MAE, errors)).estimate()
    assert (gap.low, gap.high, gap.sign) == pytest.approx((0.01, 0.01, 1))


def test_a_score_has_the_same_interval_alone_and_among_others():
    rng, scores = np.random.default_rng(0), []
    for rows in [3, *rng.integers(20, 60, 80)]:
        y = rng.gamma(1, size=rows)
        bootstrap = Bootstrap(Dataset(None, y, groups=np.arange(rows) % 8, cv=TimeBlocks(3)))
        error = bootstrap.score(MAE, y * rng.lognormal(size=rows))
        scores += [error, error - bootstrap.score(MAE, y), bootstrap.mean(1.0 * (y > 3), (0, 1))]
        scores.append(bootstrap.mean(y, (0, 1)))  # whose declared range is often wrong
    together = estimates(scores)
    for score in scores:
        assert vars(together[score]) == pytest.approx(vars(score.estimate()), nan_ok=True)


def test_nadeau_and_bengios_correction():
    values = np.random.default_rng(0).normal(size=100)
    naive = stats.ttest_1samp(values, 0).confidence_interval()
    corrected = over_repeated_splits(values, test_per_train=10 / 190)
    ratio = (corrected.high - corrected.low) / (naive.high - naive.low)
    assert ratio == pytest.approx(np.sqrt(1 + 100 * 10 / 190))


def test_folds_keep_groups_whole_and_time_unbroken(events):
    times = np.random.default_rng(0).integers(60, size=400)
    for cv in (None, TimeBlocks()):
        folds = held_out_folds(Dataset(*events, groups=times, cv=cv), True, 4, seed=0)
        assert sorted(np.concatenate([test for _, test in folds])) == list(range(400))
        assert not any(set(times[train]) & set(times[test]) for train, test in folds)
    for train, test in folds:
        assert not ((times[train] > times[test].min()) & (times[train] < times[test].max())).any()


def bootstrap_of(y, seed=0, **more):
    return Bootstrap(Dataset(None, np.asarray(y, dtype=float), **more), seed)


@pytest.mark.parametrize(("count", "scatter"), [(5, 0), (5, 1), (10, 0), (10, 1)])
def test_few_unlike_groups_are_covered_and_give_few_false_verdicts(count, scatter):
    rng, covered, verdicts = np.random.default_rng(0), [], []
    for seed in range(300):
        groups = np.repeat(np.arange(count), np.ceil(rng.lognormal(4, scatter, count)).astype(int))
        bootstrap = bootstrap_of(np.ones(len(groups)), seed, groups=groups)
        hits = rng.random((2, len(groups))) < rng.beta(7, 3, (2, count))[:, groups]
        errors = rng.exponential(rng.gamma(8, 1 / 8, (2, count))[:, groups])
        for score, forecasts, truth in ((POD, 1.0 * hits, 0.7), (MAE, 1 + errors, 1)):
            first, second = (bootstrap.score(score, each) for each in forecasts)
            found = first.estimate()
            assert score.range[0] <= found.low < found.high <= score.range[1]
            covered.append(found.low <= truth <= found.high)
            verdicts.append((first - second).estimate().sign != 0)
    assert np.mean(covered) >= 0.92
    assert np.mean(verdicts) <= 0.07


def test_a_loss_that_rests_on_a_few_large_errors_is_covered():
    rng, bootstrap = np.random.default_rng(0), bootstrap_of(np.zeros(200))
    rmse, truth = configure("fitness", "rmse"), np.e
    found = [bootstrap.score(rmse, errors).estimate() for errors in rng.lognormal(size=(400, 200))]
    assert np.mean([each.low <= truth <= each.high for each in found]) >= 0.9


@pytest.mark.parametrize("rows", [50, 5_000])
def test_five_events_are_covered_whatever_the_true_pod(rows):
    cases = np.arange(rows)
    bootstrap = bootstrap_of(cases < 5)
    found = [bootstrap.score(POD, 1.0 * (cases < hits)).estimate() for hits in range(6)]
    assert all(0.35 < each.high - each.low < 0.85 for each in found)
    for truth in np.linspace(0.01, 0.99, 99):
        covers = [each.low <= truth <= each.high for each in found]
        assert stats.binom.pmf(range(6), 5, truth) @ covers >= 0.92


def test_identical_forecasts_differ_by_nothing_and_others_by_something():
    cases = np.arange(100)
    bootstrap = bootstrap_of(cases < 5)
    first, same, other = (bootstrap.score(POD, 1.0 * (cases < count)) for count in (9, 9, 20))
    assert (first - same).estimate() == Estimate(0, 0, 0)
    assert (first - other).estimate().low < -0.1
    assert (first - bootstrap.score(POD, 1.0 * (cases < 3))).estimate().sign == 0


def test_many_groups_give_the_usual_interval():
    errors = np.random.default_rng(0).normal(10, 1, (200, 1)) + np.linspace(-1, 1, 10)
    bootstrap = bootstrap_of(np.zeros(2_000), groups=np.arange(2_000) // 10)
    found = bootstrap.score(MAE, errors.ravel()).estimate()
    usual = 2 * 1.96 * stats.sem(errors.mean(axis=1))
    assert found.high - found.low == pytest.approx(usual, rel=0.06)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_weight_and_weightless_rows_change_nothing(scale):
    rng = np.random.default_rng(0)
    y, forecast, weights = rng.random(60) < 0.2, 1.0 * (rng.random(60) < 0.4), rng.random(60)
    plain = bootstrap_of(y, weights=weights).score(POD, forecast).estimate()
    padded = bootstrap_of(np.append(y, 0), weights=np.append(weights * scale, 0))
    found = padded.score(POD, np.append(forecast, 0)).estimate()
    assert (found.low, found.high) == pytest.approx((plain.low, plain.high), abs=0.03)
    assert found.value == pytest.approx(np.average(forecast[y], weights=weights[y]))


def test_heavy_events_are_no_surer_than_light_ones():
    y = 1.0 * (np.arange(500) < 5)
    found = bootstrap_of(y, weights=1 + 99 * y).score(POD, y).estimate()
    assert found.low == pytest.approx(0.05 ** (1 / 5), abs=0.04)


def test_too_few_groups_give_no_verdict_and_say_why():
    y = 1.0 * (np.arange(400) % 3 == 0)
    few, enough = (bootstrap_of(y, groups=np.arange(400) % count) for count in (4, 5))
    assert "4 independent groups" in few.caution
    assert (few.score(FRC, y) - few.score(FRC, 1 - y)).estimate().sign == 0
    assert not enough.caution
    assert (enough.score(FRC, y) - enough.score(FRC, 1 - y)).estimate().sign == 1


def test_neighbours_in_time_are_resampled_together():
    errors, times = np.repeat(np.random.default_rng(0).uniform(1, 9, 20), 20), np.arange(400)
    found = [
        bootstrap_of(np.zeros(400), **more).score(MAE, errors).estimate()
        for more in ({"groups": times, "cv": TimeBlocks()}, {"groups": times // 20})
    ]
    assert found[0] == found[1]


def test_a_doubled_table_is_no_surer():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    once = Bootstrap(Dataset(X, y)).score(MAE, X[:, 0]).estimate()
    doubled = Bootstrap(Dataset(np.tile(X, (2, 1)), np.tile(y, 2)))
    twice = doubled.score(MAE, np.tile(X[:, 0], 2)).estimate()
    assert twice.high - twice.low == pytest.approx(once.high - once.low, rel=0.1)


def test_any_statistic_of_totals_gets_an_interval():
    rng = np.random.default_rng(0)
    values, weights = rng.uniform(1, 2, (300, 2)), rng.uniform(1, 2, 300)
    bootstrap, ones = bootstrap_of(np.zeros(300), weights=weights), np.ones((300, 1))
    expected = [vars(bootstrap.score(MAE, column).estimate()) for column in values.T]
    for form in (values, sparse.csr_array(values)):
        means = bootstrap.statistics(lambda total, x=form: total(x) / total(ones), MAE.range)
        for mean, wanted in zip(means, expected, strict=True):
            assert vars(mean.estimate()) == pytest.approx(wanted)
    unmoved = bootstrap.statistic(lambda total: total(ones) / total(ones), (0, 1)).estimate()
    assert unmoved.value == 1
    assert np.isnan(unmoved.low)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [
        (lambda e: np.median(np.abs(e.residuals), axis=-1), stats.norm.ppf(0.75)),
        (lambda e: 1 - e.mean_square / e.mean((e.observed - e.mean(e.observed)) ** 2), 0.75),
    ],
)
def test_a_formula_that_is_more_than_a_ratio_of_sums_gets_an_interval(formula, truth):
    rng = np.random.default_rng(0)
    y = rng.normal(0, 2, 1_000)
    forecast, score = rng.normal(y), ErrorScore("own", formula)
    found = bootstrap_of(y).score(score, forecast).estimate()
    assert found.value == pytest.approx(score(Errors(y, forecast)))
    assert truth - 0.15 < found.low < truth < found.high < truth + 0.15


def test_no_draw_loses_a_rare_class():
    observed = np.append(np.arange(99) % 2, 2)
    draws = Draws(np.arange(100), None, np.random.default_rng(0))
    tables = draws.counts(3 * observed + observed, (3, 3))
    assert (tables[0] == np.diag([50, 49, 1])).all()
    assert (tables.sum(axis=1) > 0).all()


def test_an_interval_holds_where_errors_outlast_a_block_of_time():
    """Simulated: two years of daily errors, with a mean of 0 and a memory of 20 days."""
    shocks = np.random.default_rng(0).normal(size=(400, 1000))
    errors = signal.lfilter([1], [1, -0.95], shocks)[:, -720:]
    bootstrap = Bootstrap(Dataset(None, errors[0], groups=np.arange(720), cv=TimeBlocks()))
    assert np.mean([bootstrap.mean(each).estimate().sign == 0 for each in errors]) > 0.87


@pytest.mark.parametrize("memory", [0.7, 0.8])
def test_an_interval_holds_on_a_month_of_under_five_independent_stretches(memory):
    shocks = np.random.default_rng(0).normal(size=(1000, 80))
    errors = signal.lfilter([1], [1, -memory], shocks)[:, -30:]
    bootstrap = Bootstrap(Dataset(None, errors[0], groups=np.arange(30), cv=TimeBlocks()))
    assert np.mean([bootstrap.mean(each).estimate().sign == 0 for each in errors]) >= 0.9
