import ast
import math
import operator
import random
import re
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import toolkit
from toolkit import Checkpoint, EnsembleRegressor, SkillClassifier, ToolkitError
from toolkit_plugins.models import evolution, expressions
from toolkit_plugins.models.evolution import TrainingSample, Tuner
from toolkit_plugins.models.expressions import Factor, FactorSource, Grammar
from toolkit_plugins.models.formula import Formula

QUICK = "formula:population=24,generations=8"


def ramp(x, low, high):
    return np.clip((x - low) / (high - low), 0, 1)


def storms(rows=900, seed=0):
    """A table with gaps, text and awkward names, and the log-odds of its event."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "cape": rng.gamma(2, 900, rows),
            "0-6 km `shear`": rng.uniform(0, 40, rows),
            "mode": rng.choice(["cell", "line", "it's = odd", "cluster"], rows),
            "log": rng.normal(1000, 5, rows),
            "noise": rng.normal(size=rows),
        }
    )
    odds = 6 * ramp(X["cape"], 500, 2500) * ramp(X["0-6 km `shear`"], 10, 25) - 4
    odds += 2 * X["mode"].isin(["cell", "it's = odd"]) - 0.2 * (X["log"] - 1000)
    X.loc[rng.random(rows) < 0.1, "cape"] = np.nan
    X.loc[rng.random(rows) < 0.05, "mode"] = None
    return X, odds.to_numpy()


def events(odds, seed=1):
    return (np.random.default_rng(seed).random(len(odds)) < expit(odds)).astype(int)


def classifier(options="", **keywords):
    return SkillClassifier(model=f"{QUICK},{options}", random_state=0, **keywords)


def regressor(options="", fitness="se"):
    return EnsembleRegressor(fitness, model=f"{QUICK},{options}", random_state=0)


def by_hand(text, row):
    """The printed formula on one row, by the manual's definitions and none of the model's code."""
    names = {}

    def alias(match):
        names[f"column{len(names)}"] = match[1].replace("\\`", "`")
        return f"column{len(names) - 1}"

    functions = {
        "logistic": lambda x: 1 / (1 + math.exp(-x)),
        "ramp": lambda x, low, high, gap: gap if math.isnan(x) else ramp(x, low, high),
        "fill": lambda x, gap: x if math.isfinite(x) else gap,
        "max": lambda x, floor: x if math.isnan(x) else max(x, floor),
        "missing": math.isnan,
        "log": math.log,
        "square": lambda x: x * x,
    }
    signs = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}

    def value(node):
        match node:
            case ast.Name(name):
                return row[names.get(name, name)]
            case ast.BinOp(left, sign, right):
                return signs[type(sign)](value(left), value(right))
            case ast.Compare(left, [ast.In()], [levels]):
                return ("" if pd.isna(value(left)) else value(left)) in ast.literal_eval(levels)
            case ast.Call(ast.Name(name), arguments, keywords):
                return functions[name](*map(value, [*arguments, *(k.value for k in keywords)]))
        return ast.literal_eval(node)

    return value(ast.parse(re.sub(r"`((?:\\.|[^`\\])*)`", alias, text), mode="eval").body)


@pytest.fixture(scope="module")
def fitted():
    X, odds = storms()
    return classifier().fit(X, events(odds))


def new_rows():
    X = storms(60, seed=5)[0]
    X.loc[:5, "mode"] = "never seen"
    X.loc[4:9, ["0-6 km `shear`", "log"]] = np.nan  # these had no gap in training
    X.loc[10:12, "cape"] = [-50, 0, 40_000]
    return X


def test_the_printed_formula_is_exactly_the_model_at_every_size(fitted):
    X = new_rows()
    assert " in [" in fitted.formula_
    for point, text in enumerate(fitted.front_["formula"]):
        model = fitted.at(point)
        assert model.formula_ == text
        expected = np.array([by_hand(text, row) for _, row in X.iterrows()])
        np.testing.assert_allclose(model.event_values(X), expected, rtol=1e-12)
        np.testing.assert_array_equal(model.predict(X), expected >= model.threshold_)


@pytest.mark.parametrize(
    ("options", "used"),
    [
        ("primitives=linear+product", "fill(`log` - "),
        ("primitives=log", "log(max("),
        ("primitives=category,add=square", "square("),
    ],
)
def test_primitives_can_be_restricted_or_added_and_still_print_exactly(options, used):
    X, odds = storms()
    model, new = regressor(options).fit(X, odds), new_rows()
    assert used in model.formula_
    assert "ramp" not in model.formula_
    expected = [by_hand(model.formula_, row) for _, row in new.iterrows()]
    np.testing.assert_allclose(model.predict(new), expected, rtol=1e-9)


def test_it_nears_the_true_rule_on_new_rows_and_leaves_noise_out(fitted):
    X, odds = storms(5000, seed=2)
    y = events(odds, seed=3)
    assert fitted.score(X, y) > toolkit.best_threshold(y, odds).value - 0.06
    assert "noise" not in fitted.formula_


def test_probabilities_are_reliable_at_every_size(fitted):
    X, odds = storms(10_000, seed=2)
    y = events(odds, seed=3)
    for point in range(len(fitted.front_)):
        own_odds = logit(fitted.at(point).predict_proba(X)[:, 1:])
        assert LogisticRegression().fit(own_odds, y).coef_.item() == pytest.approx(1, abs=0.3)


def test_the_front_grows_from_one_predictor_and_counts_their_appearances(fitted):
    front = fitted.front_
    assert front["size"][0] == 1
    assert (np.diff(front["size"]) > 0).all()
    assert front["size"].max() <= 6
    for size, text in zip(front["size"], front["formula"], strict=True):
        assert len(re.findall(r"cape|0-6 km|mode|`log`|noise", text)) == size
    assert ((front["low"] < front["held_out"]) & (front["held_out"] < front["high"])).all()


def test_one_predictor_is_taken_where_more_add_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    assert regressor().fit(X, 3 * X[:, 2] + rng.normal(size=600)).formula_.count("x") == 1


def test_held_out_skill_is_none_where_there_is_only_noise_to_fit():
    fitted, held_out = [], []
    for seed in range(4):  # on one table, HSS has a standard error of 0.06
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(300, 40)), rng.integers(2, size=300)
        model = classifier(fitness="hss").fit(X, y)
        fitted.append(model.at(-1).score(X, y))
        held_out.append(model.front_["held_out"].iloc[-1])
    assert np.mean(fitted) > 0.18
    assert np.mean(held_out) < 0.09


def test_the_kernel_finds_the_weights_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(2000, 2)), rng.uniform(0.5, 2, 2000)
    y = events(X[:, 0] - 2 * X[:, 0] * X[:, 1])
    a, b = (
        Factor(FactorSource("linear", name, (i,)), 0.0, 1.0, 0.0) for i, name in enumerate("ab")
    )
    tuner = Tuner(
        Grammar("ab", frozenset(), {}, {}),
        TrainingSample(X, y, weights, True),
        [a, b],
    )
    design = np.column_stack([X[:, 0], X.prod(axis=1)])
    reference = LogisticRegression(C=1e4, tol=1e-9).fit(design, y, weights)
    found = tuner.tune([[(a,), (a, b)]], steps=12)[0].weights
    np.testing.assert_allclose(found, [*reference.intercept_, *reference.coef_[0]], atol=5e-3)


def test_a_ramp_and_the_value_of_its_gap_are_recovered():
    x = np.random.default_rng(0).uniform(0, 100, 800)
    y = 5 + 20 * ramp(x, 30, 60)
    x[:100], y[:100] = np.nan, 21
    model = regressor("size=1").fit(pd.DataFrame({"x": x}), y)
    assert model.formula_ == "min(max(5 + 20 * ramp(x, 30, 60, gap=0.8), 5), 25)"


def test_a_direction_holds_for_any_input_even_against_the_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 3)), columns=["a+b", "c", "d"])
    y = X["a+b"] * (1 + 2 * X["d"]) + X["d"] + X["c"] ** 2 - X["c"]
    probes = pd.DataFrame(rng.normal(0, 4, (3000, 3)), columns=X.columns)
    probes.loc[:300, "d"] = np.nan

    def changes(model, column):
        moved = probes.assign(**{column: probes[column] + rng.exponential(1, len(probes))})
        return model.predict(moved) - model.predict(probes)

    assert changes(regressor().fit(X, y), "a+b").min() < -0.1
    for fitness in ("se", "mae"):
        model = regressor("increasing=a+b,decreasing=c", fitness).fit(X, y)
        assert changes(model, "a+b").max() > 0
        for point in range(len(model.front_)):
            assert changes(model.at(point), "a+b").min() >= 0
            assert changes(model.at(point), "c").max() <= 0


def test_weights_are_fitted_to_the_score_of_a_number():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1500, 1))
    y = 4 * X[:, 0] + rng.exponential(2, 1500)
    above = (y > regressor("size=1", "mae").fit(X, y).predict(X)).mean()
    assert above == pytest.approx(0.5, abs=0.02)  # least squares would leave 37% above


def test_a_requirement_holds_on_new_rows():
    X, odds = storms(2500)
    model = classifier(fitness="pod", require="far<=0.2").fit(X, events(odds))
    X, odds = storms(20_000, seed=2)
    table = toolkit.Contingency.count(events(odds, 3), model.predict(X))
    assert table.score("far") <= 0.2
    assert table.score("pod") > 0.4


def test_a_fit_repeats_on_any_number_of_cores_and_leaves_the_global_random_alone(fitted):
    X, odds = storms()
    before = random.getstate()
    pd.testing.assert_frame_equal(classifier(n_jobs=1).fit(X, events(odds)).front_, fitted.front_)
    assert random.getstate() == before


def test_an_interrupted_fit_resumes_to_the_same_front(fitted, tmp_path, monkeypatch):
    X, odds = storms()
    vary, calls = evolution.algorithms.varOr, []

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 13:
            raise KeyboardInterrupt
        return vary(*arguments)

    monkeypatch.setattr(evolution.algorithms, "varOr", interrupted_once)
    model, checkpoint = classifier(n_jobs=1), Checkpoint(tmp_path / "search", interval=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, events(odds), checkpoint=checkpoint)
    model.fit(X, events(odds), checkpoint=checkpoint)
    assert len(calls) == 4 * 8 + 1
    pd.testing.assert_frame_equal(model.front_, fitted.front_)


def test_a_time_limit_ends_an_endless_search(fitted):
    X, odds = storms()
    started = time.monotonic()
    model = SkillClassifier(model="formula:generations=100000000", time_limit=0.5)
    assert model.fit(X, events(odds)).result_.stop_reason == "time"
    assert time.monotonic() - started < 60


def test_the_whole_front_is_saved(fitted, tmp_path):
    toolkit.save(fitted, tmp_path / "model")
    loaded, X = toolkit.load(tmp_path / "model"), new_rows()
    pd.testing.assert_frame_equal(loaded.front_, fitted.front_)
    np.testing.assert_array_equal(loaded.at(1).event_values(X), fitted.at(1).event_values(X))


@pytest.mark.parametrize(
    "factor",
    [
        ["fill", ["column", 7, "a"], 0.0],
        ["fill", ["column", -1, "a"], 0.0],
        ["fill", ["column", 0, "another"], 0.0],
        ["fill", ["column", 0, "a"], math.inf],
        ["fill", ["column", 0, "a"]],
        ["fill", ["call", "unknown", ["column", 0, "a"]], 0.0],
        ["among", "a", ["level", 0, "x"]],
        ["unknown", 1.0],
        [],
    ],
)
def test_a_damaged_formula_is_refused(factor):
    expressions.check(["sum", 1.0, ["product", 2.0, ["fill", ["column", 0, "a"], 0.0]]], ["a"], {})
    with pytest.raises(ValueError, match="its formula"):
        expressions.check(["sum", 1.0, ["product", 2.0, factor]], ["a"], {})


def test_a_subclass_adds_a_primitive_of_its_own():
    @dataclass(frozen=True, kw_only=True)
    class Compass(Formula):
        name = "compass"
        functions = {"southerly": lambda degrees: -np.cos(np.radians(degrees))}  # noqa: RUF012

    X = pd.DataFrame({"wind": np.linspace(0, 360, 300)})
    model = EnsembleRegressor(model=Compass(size=2, generations=3), random_state=0)
    model.fit(X, 1 - 3 * np.cos(np.radians(X["wind"])))
    assert model.front_["formula"][0].startswith("1 + 3 * fill(southerly(wind)")


def test_names_cannot_break_the_line_or_drive_a_terminal():
    text = expressions.as_text(["among", "a\n\x1b[2J`", ["level", 0, "b\x1b]\n"]])
    assert text.isprintable()


def test_an_equals_sign_in_a_name_is_not_taken_for_a_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t>=0": rng.integers(2, size=200), "rh>=90": rng.choice(["no", "yes"], 200)})
    model = regressor().fit(X, 3 * X["t>=0"] + (X["rh>=90"] == "yes"))
    expected = [by_hand(model.formula_, row) for _, row in X.iterrows()]
    np.testing.assert_allclose(model.predict(X), expected)
    assert model.front_["size"].max() == 2


def test_an_exact_line_is_found_and_said_once():
    X = np.random.default_rng(0).normal(size=(300, 2))
    assert regressor().fit(X, 1 + 2 * X[:, 0]).front_["size"].tolist() == [1]


def test_columns_with_nothing_to_say_give_a_constant():
    X = pd.DataFrame({"same": np.ones(40), "empty": np.nan})
    assert regressor().fit(X, np.arange(40.0) - 10).formula_ == "9.5"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("size=0", "size must be between"),
        ("primitives=ramp+sine", "no primitive 'sine'"),
        ("add=load", "not 'load'"),
        ("increasing=mode", "'mode' is not a column of numbers"),
        ("increasing=cape,decreasing=cape", "both"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ToolkitError, match=message):
        regressor(options).fit(*storms(60))


def test_ordered_classes_get_one_index_and_cuts():
    def cases(rows, seed):
        X, odds = storms(rows, seed)
        noisy = odds + np.random.default_rng(seed).logistic(size=rows) / 2
        return X, np.array(["none", "small", "large"])[np.digitize(noisy, [-1.5, 1.5])]

    order = ["none", "small", "large"]
    model = classifier(fitness="gerrity", order=order).fit(*cases(900, 0))
    X, y = cases(2000, 1)
    assert model.score(X, y) > 0.65
    index = [by_hand(model.formula_, row) for _, row in X[:200].iterrows()]
    expected = np.array(order)[np.digitize(index, model.decision_.cuts)]
    np.testing.assert_array_equal(model.predict(X[:200]), expected)
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    rates = [(y == label).mean() for label in model.classes_]
    np.testing.assert_allclose(chances.mean(axis=0), rates, atol=0.04)
    with pytest.raises(ToolkitError, match="classes that have an order"):
        classifier(fitness="hss").fit(X, y)
