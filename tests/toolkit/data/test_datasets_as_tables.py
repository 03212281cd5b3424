"""A registered data set serves wherever a table does."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, PredefinedSplit

import toolkit
from toolkit import Dataset, ToolkitError
from toolkit.data.cases import read_observations
from toolkit.experiment import Selection, read_table

QUICK = {"model": "ridge", "jobs": 1}


@pytest.fixture
def storms():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2))
    return Dataset(
        X,
        X[:, 0] + rng.normal(size=90),
        feature_names=("a", "b"),
        groups=np.repeat([10, 2, 30], 30),
        cv=LeaveOneGroupOut(),
        weights=rng.uniform(1, 2, 90),
    )


def predictors(fitted):
    return [column.name for column in fitted.model.schema_.predictors]


def test_its_target_groups_splitter_and_weights_are_the_defaults(storms):
    data = read_observations(read_table(storms), Selection()).data
    for part in ("y", "groups", "weights"):
        np.testing.assert_array_equal(getattr(data, part), getattr(storms, part))
    fitted = toolkit.fit(storms, **QUICK)
    assert predictors(fitted) == ["a", "b"]
    assert any("the data set's own 3 folds" in note for note in fitted.notes)


def test_what_the_user_declares_wins(storms):
    data = read_observations(read_table(storms), Selection(target="a", shuffle=True)).data
    np.testing.assert_array_equal(data.y, storms.X[:, 0])
    assert data.groups is None
    assert data.cv is None
    assert predictors(toolkit.fit(storms, target="a", shuffle=True, **QUICK)) == ["b", "target"]


def test_a_predictor_keeps_its_name_beside_the_roles(storms):
    frame = replace(storms, feature_names=("target", "group")).to_frame()
    assert list(frame) == ["target", "group", "target_", "group_", "weight"]
    np.testing.assert_array_equal(frame["target"], storms.X[:, 0])


def test_classes_keep_their_labels_and_order():
    cases = read_observations(read_table("hail-plains-size"), Selection())
    assert cases.target.class_labels == ("none", "severe", "significant")
    np.testing.assert_array_equal(cases.data.y, toolkit.load_dataset("hail-plains-size").y)


def test_a_name_serves_in_each_function():
    frame = toolkit.load_dataset("computer").to_frame()
    model = toolkit.fit("computer", folds=2, **QUICK).model
    by_name, by_frame = (toolkit.predict(model, table) for table in ("computer", frame))
    np.testing.assert_array_equal(by_name["prediction"], by_frame["prediction"])
    assert len(toolkit.explain(model, "computer").importance) == 6
    scores = toolkit.verify("computer", forecast="CACH").scores
    assert scores.loc["mae", "value"] == pytest.approx((frame["PRP"] - frame["CACH"]).abs().mean())


def test_a_name_that_is_also_a_file_is_not_guessed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hail").write_text("a,b\n1,2\n")
    with pytest.raises(ToolkitError, match=r"both a file and a registered data set.*\./hail"):
        read_table("hail")
    assert read_table("./hail").columns == ["a", "b"]


def test_a_name_serves_in_the_commands(cli):
    fitted = cli.json("fit computer --model ridge --folds 2 --jobs 1 -o m.model")
    assert fitted["data"]["rows"] == 209
    assert len(cli.json("predict m.model computer")["prediction"]) == 209
    assert cli.json("compare computer --method ridge --folds 2 --jobs 1")["data"]["rows"] == 209
    assert cli.json("verify computer --model m.model")["data"]["rows"] == 209
    assert cli.json("verify computer --forecast CACH")["data"]["rows"] == 209


def test_a_simulation_is_calibrated_to_its_target(storms):
    def simulate(params, table):
        return (params["slope"] * table["a"] + table["b"]).to_numpy()

    exact = replace(storms, y=storms.X @ [2, 1])  # or `a` would be hidden, as a copy of it
    result = toolkit.calibrate(simulate, {"slope": (0, 5)}, exact, fitness="mae", evaluations=60)
    assert result.params["slope"] == pytest.approx(2, abs=0.05)


def test_a_number_of_folds_is_never_ignored(storms):
    with pytest.raises(ToolkitError, match=r"its own 3 folds, not 2\. Leave out folds="):
        toolkit.fit(storms, folds=2, **QUICK)
    assert toolkit.fit(storms, folds=2, shuffle=True, **QUICK).held_out["fold"].nunique() == 2


@pytest.mark.parametrize("unobserved", [0, 15])
def test_rows_keep_their_listed_folds_under_a_model_with_inner_folds(unobserved):
    generator = np.random.default_rng(0)
    X, listed = generator.normal(size=(90, 2)), generator.integers(2, size=90)
    y = X[:, 0] + generator.normal(size=90)
    y[:unobserved] = np.nan

    held_out = toolkit.fit(toolkit.Dataset(X, y, cv=PredefinedSplit(listed)), time_limit=1).held_out

    np.testing.assert_allclose(held_out["observed"], y[unobserved:])
    np.testing.assert_array_equal(held_out["fold"] - 1, listed[unobserved:])
