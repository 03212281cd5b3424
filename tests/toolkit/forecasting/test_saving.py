import json
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVR

import toolkit
from toolkit import EnsembleRegressor, SkillClassifier, ToolkitError
from toolkit.core.models.model import DECISIONS
from toolkit.core.registry.catalogue import catalogue
from toolkit.forecasting.features import ENCODERS

RELEASED = Path(__file__).parent / "saved"
"""Models that users may have stored. Add to these files, and never regenerate them."""


@pytest.fixture
def saved(storms):
    fitted = SkillClassifier(model="forest:count=3", random_state=0)
    toolkit.save(fitted.fit(storms.drop(columns="hail"), storms["hail"]), "model")
    return fitted


def rewrite(change):
    with zipfile.ZipFile("model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["document.json"])
    change(document)
    with zipfile.ZipFile("model", "w") as archive:
        for name, content in (members | {"document.json": json.dumps(document)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "path",
    sorted([*RELEASED.glob("*.model"), *RELEASED.glob("version-?/*.model")]),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_released_models_still_predict_the_same(path):
    cases, estimator = pd.read_csv(path.parent / "cases.csv"), toolkit.load(path)
    X = cases[estimator.feature_names_in_]
    if hasattr(estimator, "predict_quantiles"):
        values = estimator.predict_quantiles(X, [0.1, 0.9])
    else:
        values = getattr(estimator, "decision_function", estimator.predict)(X)
    expected = cases.filter(regex=rf"^{path.stem}( \d)?$")
    np.testing.assert_allclose(values.reshape(len(X), -1), expected, atol=1e-9)


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*-fit/*.model")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_released_models_still_read_a_table_the_same(path):
    cases, expected = path.parent / "cases.csv", pd.read_csv(path.parent / "expected.csv")
    has_classes = hasattr(toolkit.load(path), "classes_")
    rows = toolkit.predict(path, cases, probability=has_classes)
    values = rows.filter(like="probability" if has_classes else "prediction").iloc[:, 0]
    np.testing.assert_allclose(values.astype(float), expected[path.stem], atol=1e-9)
    score = toolkit.verify(cases, model=path).scores["value"].iloc[0]
    assert score == pytest.approx(expected[f"{path.stem} score"][0])


def test_every_built_in_model_encoder_and_decision_has_a_released_file():
    loaded = [toolkit.load(path) for path in RELEASED.rglob("*.model")]
    assert {each.forecaster_.model.name for each in loaded} == set(catalogue.entries("model"))
    assert {each.decision_.kind for each in loaded} == {each.kind for each in DECISIONS}
    encoders = {encoder.kind for each in loaded for encoder in each.forecaster_.encoding}
    assert encoders == {each.kind for each in ENCODERS} - {"filled"}  # for a user's own model


def test_a_damaged_formula_is_refused_on_loading():
    Path("model").write_bytes((RELEASED / "version-2" / "formula.model").read_bytes())
    rewrite(lambda document: document["content"]["fitted"]["state_"].update(expression=["run", 1]))
    with pytest.raises(ToolkitError, match="damaged"):
        toolkit.load("model")


def test_a_round_trip_keeps_everything(saved, storms):
    loaded, X = toolkit.load("model"), storms.drop(columns="hail")
    np.testing.assert_array_equal(loaded.predict_proba(X), saved.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict(X), saved.predict(X))
    assert loaded.get_params() == saved.get_params()
    assert (loaded.threshold_, loaded.result_.value) == (saved.threshold_, saved.result_.value)
    assert "scikit-learn" in loaded.forecaster_.provenance["versions"]


@pytest.mark.usefixtures("saved")
def test_truncated_foreign_and_newer_files_are_refused():
    whole = Path("model").read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"a,b\n1,2\n", whole[:99] + b"xx" + whole[101:]):
        Path("other").write_bytes(content)
        with pytest.raises(ToolkitError, match="not a toolkit model file"):
            toolkit.load("other")
    rewrite(lambda document: document.update(version=99))
    with pytest.raises(ToolkitError, match="newer"):
        toolkit.load("model")


@pytest.mark.usefixtures("saved")
def test_a_missing_plugin_is_named():
    rewrite(lambda document: document["content"].update(plugins={"ellipse": "toolkit-example"}))
    with pytest.raises(ToolkitError, match="'ellipse', from toolkit-example"):
        toolkit.load("model")


def test_trees_that_point_outside_themselves_are_refused(saved, storms):
    saved.forecaster_.state["fits"][0]["children"][0] = 10**6
    with pytest.raises(ToolkitError, match="damaged"):
        saved.predict(storms.drop(columns="hail"))


@pytest.mark.usefixtures("saved")
def test_a_scikit_learn_member_points_to_pickle_and_harms_no_file(numbers):
    before = Path("model").read_bytes()
    with pytest.raises(ToolkitError, match="pickle"):
        toolkit.save(EnsembleRegressor(model=toolkit.Bagged(SVR(), 2)).fit(*numbers), "model")
    assert Path("model").read_bytes() == before


def paths(node, path=()):
    if path:
        yield path
    if isinstance(node, dict | list) and path[-1:] != ("state_",):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from paths(node[key], (*path, key))


@pytest.mark.parametrize("wrong", ["text", [[1]], None, 3.5])
def test_a_field_of_the_wrong_type_is_refused_or_harmless(saved, storms, wrong):
    whole, X = Path("model").read_bytes(), storms.drop(columns="hail")[:3]
    with zipfile.ZipFile("model") as archive:
        every = list(paths(json.loads(archive.read("document.json"))))
    refusals = 0
    for *parents, last in every:
        Path("model").write_bytes(whole)
        rewrite(lambda document: reduce(getitem, parents, document).__setitem__(last, wrong))  # noqa: B023
        try:
            toolkit.load("model").predict_proba(X)
        except ToolkitError:
            refusals += 1
    assert refusals > 30
