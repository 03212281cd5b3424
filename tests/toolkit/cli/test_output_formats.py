"""An output is in the format that its name says, or it is refused before any work."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit


@pytest.fixture
def expected(cli):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    table = pd.DataFrame({"x": x, "y": x + noise})
    table.to_csv("table.csv", index=False)
    model = toolkit.EnsembleRegressor("se", "ridge", random_state=0).fit(table[["x"]], table["y"])
    toolkit.save(model, "m.model")
    return model.predict(table)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.tsv.xz", "A.TSV.GZ", "a.gz", "a.pq"])
def test_forecasts_are_written_as_their_name_says(cli, expected, name):
    cli.ok(f"predict m.model table.csv -o {name}")
    if name.endswith(".pq"):
        rows = pd.read_parquet(name)
    else:
        rows = pd.read_csv(name, sep="\t" if "tsv" in name.lower() else ",")
    assert rows["prediction"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(
    "command",
    [
        *(f"predict absent absent -o out.{end}" for end in ("json", "zip", "xlsx", "feather")),
        *(f"predict absent absent -o out.{end}.gz" for end in ("parquet", "nc", "tar")),
        *(f"fit absent --target y -o out.{end}" for end in ("csv", "model.gz", "pkl")),
        "explain absent -o out.html",
    ],
)
def test_a_format_that_cannot_be_written_is_refused_before_any_reading(cli, command):
    assert "Cannot write out." in cli.error(command)
    assert not list(Path().glob("out.*"))


def test_python_refuses_such_names_too(expected):
    with pytest.raises(toolkit.ToolkitError, match=r"End its name in \.model"):
        toolkit.save(toolkit.load("m.model"), "out.json")
    with pytest.raises(toolkit.ToolkitError, match=r"\.py or a \.c"):
        toolkit.export("m.model", "out.py.gz")
    assert not list(Path().glob("out.*"))
