"""What a forecast means is never taken from its name's spelling or from the observations."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.mark.parametrize("name", ["sensor", "probe", "population_centre"])
def test_no_name_turns_a_comparison_round(rng, name):
    seen = rng.normal(38, 8, 500).round(1)
    said = seen + rng.normal(0, 0.5, 500)
    table = pd.DataFrame({"seen": seen, name: said})
    found = toolkit.verify(table, observed="seen", forecast=name, event="<32", threshold=32)
    csi = ((seen < 32) & (said < 32)).sum() / ((seen < 32) | (said < 32)).sum()
    assert found.scores.loc["csi", "value"] == pytest.approx(csi)


def test_a_name_that_suggests_a_probability_only_raises_the_question(rng):
    table = pd.DataFrame({"seen": rng.normal(38, 8, 500)}).assign(chance_bay=lambda t: t.seen)
    options = {"observed": "seen", "forecast": "chance_bay", "event": "<32", "threshold": 32}
    with pytest.raises(ToolkitError, match="probability='chance_bay' or quantity="):
        toolkit.verify(table, **options)
    assert toolkit.verify(table, quantity="chance_bay", **options).scores.loc["csi", "value"] == 1


def test_a_probability_of_the_opposite_event_is_refused(rng):
    chance = rng.beta(0.6, 0.6, 400)
    seen = np.where(rng.random(400) < chance, 1, -1) * rng.uniform(1, 6, 400)
    table = pd.DataFrame({"seen": seen, "thaw": chance})
    with pytest.raises(ToolkitError, match="opposite"):
        toolkit.verify(table, observed="seen", forecast="thaw", event="<=0")


def test_levels_in_thousandths_are_quantiles(rng):
    centre = rng.normal(size=300)
    table = pd.DataFrame({"q050": centre - 1.6, "q500": centre, "q950": centre + 1.6})
    table["seen"] = centre + rng.normal(size=300)
    named, told = (
        toolkit.verify(table, observed="seen", forecast=each).scores
        for each in ("q*", "q050@0.05,q500@0.5,q950@0.95")
    )
    pd.testing.assert_frame_equal(named, told)


@pytest.mark.parametrize("options", [{"by": "place"}, {"station": "place"}])
def test_knowing_each_stations_normal_is_no_skill(rng, options):
    place = np.repeat(np.arange(8), 150)
    normal = 5.0 * place
    table = pd.DataFrame({f"m{k}": normal + rng.normal(size=1200) for k in range(1, 16)})
    table = table.assign(place=place, seen=normal + rng.normal(size=1200), rate=(place + 1) / 10)
    found = toolkit.verify(table, observed="seen", forecast="m*", **options)
    assert abs(found.scores.loc["crps_skill", "value"]) < 0.1
    table["wet"] = rng.random(1200) < table["rate"]
    found = toolkit.verify(table, observed="wet", forecast="rate", **options)
    brier, own = (
        ((p - table.wet) ** 2).mean()
        for p in (table.rate, table.groupby("place").wet.transform("mean"))
    )
    unbiased = own * 150 / 149  # as each rate was estimated from the 150 cases that score it
    assert found.scores.loc["brier_skill", "value"] == pytest.approx(1 - brier / unbiased)


def test_forecasts_for_a_later_time_meet_its_observation_once(rng):
    table = pd.DataFrame({"time": pd.date_range("2024", periods=300, freq="h")})
    table["level"] = pd.Series(rng.normal(size=300)).ewm(alpha=0.4).mean()
    model = toolkit.fit(table, target="level", lead="2h", model="ridge", folds=2).model
    issued = toolkit.predict(model, table)
    error = (issued["prediction"] - table["level"].shift(-2)).abs().mean()
    for options in (
        {"observed": "level"},
        {"observed": "observed"},
        {"observed": "observed", "model": model},
        {"observed": "observed", "lead": "2h"},
        {"model": model},
    ):
        found = toolkit.verify(issued, forecast="prediction", **options)
        assert found.scores.loc["mae", "value"] == pytest.approx(error)
    with pytest.raises(ToolkitError, match=r"lead= if .* or time='valid_time'"):
        toolkit.verify(issued.drop(columns="observed"), observed="level", forecast="prediction")
