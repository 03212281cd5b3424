import numpy as np
import pytest
from scipy import stats

from toolkit import Dataset, TimeBlocks, configure
from toolkit.experiment import Bootstrap, held_out_folds, over_repeated_splits

FRC, MAE = configure("fitness", "frc"), configure("fitness", "mae")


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
