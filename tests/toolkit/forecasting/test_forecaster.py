"""The one fitted model, and what holds it."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.data.files.table import Table


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    return table.assign(y=np.where(table["a"] + rng.normal(size=300) > 0, "yes", "no"))


def fit_to(table):
    return toolkit.fit(table, target="y", model="linear", optimizer="cg", folds=3, jobs=1)


@pytest.fixture(scope="module")
def fitted(table):
    return fit_to(table)


@pytest.fixture
def tables_made(monkeypatch):
    made, init = [], Table.__init__

    def counting(self, *args, **keywords):
        made.append(self)
        init(self, *args, **keywords)

    monkeypatch.setattr(Table, "__init__", counting)
    return made


def test_a_result_its_model_and_its_forecaster_serve_alike(fitted, table, tmp_path):
    expected, files = fitted.model.predict(table), set()
    unpickled = pickle.loads(pickle.dumps(fitted.forecaster))
    for model in (fitted, fitted.model, fitted.forecaster, unpickled):
        toolkit.save(model, tmp_path / "m.model")
        files.add((tmp_path / "m.model").read_bytes())
        assert (toolkit.predict(model, table)["prediction"] == expected).all()
        assert list(toolkit.drivers(model, table)) == ["a", "b"]
    assert len(files) == 1
    assert (toolkit.load(tmp_path / "m.model").predict(table) == expected).all()


def test_a_result_has_the_importance_that_its_model_keeps(fitted):
    assert list(fitted.importance.index) == ["a", "b"]
    assert fitted.importance.loc["a", "low"] > 0
    pd.testing.assert_frame_equal(fitted.importance, toolkit.explain(fitted).importance)


def test_a_subclass_is_not_saved_as_its_parent(table, tmp_path):
    class Doubled(toolkit.EnsembleRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    doubled = Doubled(model="ridge").fit(table[["a"]], table["b"])
    with pytest.raises(toolkit.ToolkitError, match="Use pickle for a Doubled"):
        toolkit.save(doubled, tmp_path / "m.model")


def test_moving_a_threshold_leaves_the_forecaster_as_it_was(fitted):
    forecaster, before = fitted.forecaster, fitted.forecaster.threshold
    with pytest.raises(dataclasses.FrozenInstanceError):
        forecaster.chance = 1.0
    moved = fitted.model.at(require="far<=0.2")
    moved.threshold_ = 0.99
    assert (moved.require, moved.forecaster_.provenance["held_out"]) == ("far<=0.2", {})
    assert (fitted.model.require, fitted.model.threshold_) == (None, before)
    assert forecaster.provenance["held_out"]


def test_a_fit_reads_its_table_once(table, tables_made):
    fit_to(table)
    assert len(tables_made) == 1


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
def test_an_array_needs_no_reader_to_give_what_a_data_frame_does(dtype, tables_made):
    rng = np.random.default_rng(1)
    X = (100 * rng.normal(size=(200, 3))).astype(dtype)
    y = X[:, 0] + rng.normal(size=200)
    X[:4, 1] = -9999
    new = X.copy()
    new[5, 2] = -99999

    regressor = toolkit.EnsembleRegressor(model="ridge", random_state=0)
    from_array, schema = regressor.fit(X, y).predict(new), regressor.schema_
    assert not tables_made
    assert schema["x1"].missing == (-9999,)

    frame, new_frame = (pd.DataFrame(rows, columns=["x0", "x1", "x2"]) for rows in (X, new))
    assert np.array_equal(regressor.fit(frame, y).predict(new_frame), from_array)
    assert regressor.schema_ == schema
