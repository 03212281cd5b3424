from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_predict

import toolkit
from toolkit import Contingency, EnsembleRegressor, SkillClassifier, ToolkitError


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)).round(2)
    X[0, 0] = 0.1
    return X, 3 * X[:, 0] + X[:, 1] + rng.normal(0, 0.1, 300)


def ridge():
    return EnsembleRegressor(model="ridge", random_state=0)


@pytest.mark.parametrize("wild", [[1e20], [999], [-99900, 9.97e36], [999, 999, 9999.9]])
def test_a_wild_cell_is_a_gap(line, wild):
    X, y = line
    spoiled, gaps = X.copy(), X.copy()
    spoiled[: len(wild), 0], gaps[: len(wild), 0] = wild, np.nan
    expected = ridge().fit(gaps, y).predict(gaps)
    np.testing.assert_allclose(ridge().fit(spoiled, y).predict(spoiled), expected)


def test_a_fill_value_does_not_spoil_held_out_rows(line):
    X, y = line
    X[0, 0] = 1e20
    held_out = cross_val_predict(EnsembleRegressor(random_state=0), X, y, cv=2)
    assert np.sqrt(np.mean((held_out - y) ** 2)) < 0.5


def test_long_tails_and_rare_flags_are_not_missing():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(0, 1.5, 2000), np.arange(2000) == 7, rng.pareto(2, 2000)])
    assert not any(each.missing or each.doubtful for each in ridge().fit(X, X[:, 0]).schema_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_is_no_signal(line, dtype):
    X, y = line
    level = np.where(y > 0, np.nextafter(dtype(0.3), dtype(1)), dtype(0.3))
    fitted = ridge().fit(pd.DataFrame({"x": X[:, 0], "level": level}), y)
    first, second = fitted.predict(pd.DataFrame({"x": [1, 1], "level": [0.3, 0.31]}))
    assert first == second == pytest.approx(3, abs=0.3)


def test_the_default_model_is_bounded_and_still_warns_of_a_record(line):
    X, y = line
    new = np.column_stack([[4, 30, 1e3, 1e9, -1e100], np.zeros(5)])
    predicted = EnsembleRegressor(random_state=0).fit(X, y).predict(new)
    assert np.abs(predicted).max() < 1.5 * np.ptp(y)
    assert predicted[1] > y.max()
    assert SkillClassifier(random_state=0).fit(X, y > 3).predict(new[:3]).all()


@pytest.mark.parametrize("spelling", [["01001", "02002"], [1001, 2002], [1001.0, "2002.0"]])
def test_codes_match_however_they_are_written(spelling):
    X = pd.DataFrame({"station": pd.Categorical(["01001", "02002"] * 50)})
    fitted = ridge().fit(X, np.resize([0.0, 10], 100))
    assert fitted.predict(pd.DataFrame({"station": spelling})) == pytest.approx([0, 10], abs=0.2)


def test_arrow_text_is_text_and_decimals_are_numbers(storms):
    X, y = storms[["cape", "region"]], storms["hail"]
    arrow = X.assign(
        cape=[Decimal(str(each)) for each in X["cape"]],
        region=X["region"].astype(pd.ArrowDtype(pa.string())),
    )
    plain, other = (SkillClassifier(model="ridge", random_state=0).fit(x, y) for x in (X, arrow))
    np.testing.assert_array_equal(plain.event_values(X), other.event_values(arrow))


def test_a_masked_predictor_is_a_gap(line):
    X, y = line
    masked = np.ma.masked_array(X, X > 1.5)
    gaps = masked.filled(np.nan)
    expected = ridge().fit(gaps, y).predict(gaps)
    np.testing.assert_array_equal(ridge().fit(masked, y).predict(masked), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y, hide: ridge().fit(X, hide(y)),
        lambda X, y, hide: ridge().fit(X, y, hide(y + 1)),
        lambda X, y, hide: ridge().fit(X, y, groups=hide(np.arange(400) // 9)),
        lambda X, y, hide: ridge().fit(X, y).score(X, hide(y)),
        lambda X, y, hide: SkillClassifier(model="ridge").fit(X, hide(y)),
        lambda X, y, hide: SkillClassifier(model="ridge").fit(X, y).score(X, hide(y)),
        lambda X, y, hide: toolkit.scorer("mae")(ridge().fit(X, y), X, hide(y)),
        lambda X, y, hide: toolkit.best_threshold(hide(y), X[:, 0]),
        lambda X, y, hide: toolkit.best_threshold(y, hide(X[:, 0])),
        lambda X, y, hide: toolkit.sweep(y, hide(X[:, 0])),
        lambda X, y, hide: Contingency.count(y, hide(y == 1)),
        lambda X, y, hide: Contingency.count(y, y, hide(y + 1)),
        lambda X, y, hide: list(toolkit.TimeBlocks().split(X, y, hide(np.arange(400)))),
    ],
)
def test_any_other_mask_is_refused_as_nan_is(events, call):
    with pytest.raises(ValueError, match=r"missing|NaN"):
        call(*events, lambda values: np.ma.masked_array(values, np.arange(400) == 3))
    call(*events, np.ma.masked_array)


def test_a_model_says_which_targets_it_supports(numbers):
    class OnlyEvents(toolkit.Learner):
        name, targets = "only-events", frozenset({"event"})

    with pytest.raises(ToolkitError, match="supports: event"):
        EnsembleRegressor(model=OnlyEvents()).fit(*numbers)
