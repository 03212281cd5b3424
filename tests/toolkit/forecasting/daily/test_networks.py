"""Verifying a network of stations."""

from pathlib import Path

import numpy as np
import pytest

import toolkit


def test_stations_are_ranked_named_and_mapped(network, cli):
    number = network["site"].str[1:].astype(int)
    rows = network.assign(lat=45 + number % 4, lon=7 + number // 4, new=network["obs"] + 1)
    rows.to_csv("sites.csv", index=False)
    errors = rows[["new", "m1"]].sub(rows["obs"], axis=0).abs().groupby(rows["site"]).mean()
    expected = (1 - errors["new"] / errors["m1"]).sort_values(ascending=False).index.tolist()
    options = {"observed": "obs", "forecast": "new", "baseline": "m1", "fitness": "mae"}
    found = toolkit.verify(rows, by="site", **options)
    assert found.by.index.get_level_values(0).unique().tolist() == expected
    assert f"least at {expected[-1]}" in " ".join(found.report.conclusions)
    cli.ok("verify sites.csv --observed obs --forecast new --baseline m1 --by site --out report")
    assert list(Path("report").rglob("stations.*"))


def test_by_takes_two_columns(network):
    rows = network[network["site"] < "S03"].assign(lead=lambda t: 24 + 24 * (t["date"].dt.day % 2))
    found = toolkit.verify(rows, observed="obs", forecast="m1", fitness="mae", by="site,lead")
    expected = (rows["m1"] - rows["obs"]).abs().groupby([rows["site"], rows["lead"]]).mean()
    np.testing.assert_allclose(found.by.xs("mae", level=1)["value"], expected)
    with pytest.raises(toolkit.ToolkitError, match="one or two columns"):
        toolkit.verify(rows, observed="obs", forecast="m1", by="site,lead,month")


def test_the_performance_diagram_shows_a_baseline_of_classes(network):
    found = toolkit.verify(network, observed="obs", classes="8,12", forecast="m1", baseline="m2")
    (chart,) = (each for each in found.report.parts if each.name == "performance")
    assert sum(name.endswith("by m2") for name in chart.draw.__self__.points) == 3
