"""A stated direction holds, even where the training rows go against it."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError

STEPS = np.linspace(-4, 4, 41)


@pytest.fixture(scope="module")
def table():
    cape, cin, other, noise = np.random.default_rng(0).normal(size=(4, 300))
    size = cape + 1.5 * np.sin(3 * cape) - cin + cin**2 / 2 + other + np.exp(cape / 2) * noise / 2
    return pd.DataFrame({"cape": cape, "cin": cin, "other": other, "size": size})


@pytest.mark.parametrize(
    "options",
    [
        {"event": ">=1"},
        {"model": "auto:members=boosted-trees+networks"},
        {"model": "auto:members=ridge", "fitness": "crps"},
        {"model": "emos", "fitness": "crps"},
        {"model": "boosted-trees:rounds=30", "classes": "0,2"},
        {"model": "boosted-trees:rounds=30", "baseline": "other"},
        {"model": "formula:size=5,generations=3,population=16"},
    ],
    ids=str,
)
def test_a_forecast_goes_only_one_way(table, options):
    directions = {"increasing": "cape", "decreasing": "cin"}
    toolkit.save(
        toolkit.fit(table, target="size", folds=2, **directions | options).model, "m.model"
    )
    extras = {"probability": "event" in options, "quantiles": [0.05, 0.95] * ("fitness" in options)}
    rows = table.loc[np.repeat(range(20), len(STEPS))].reset_index(drop=True)
    moves = []
    for name, sign in (("cape", 1), ("cin", -1)):
        swept = rows.assign(**{name: np.tile(STEPS, 20)})
        found = toolkit.predict("m.model", swept, **extras).filter(regex="^(pr|quantile)")
        moves.append(sign * np.diff(found.to_numpy(float).reshape(20, len(STEPS), -1), axis=1))
    assert np.min(moves) > -1e-9
    assert np.max(moves) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "cape", "model": "forest"}, "These can: auto"),
        ({"increasing": "cape", "decreasing": "cape"}, "both"),
        ({"increasing": "cape", "drop": "cape"}, "cannot have a direction"),
    ],
)
def test_a_direction_that_cannot_be_kept_is_refused(table, options, message):
    with pytest.raises(ToolkitError, match=message):
        toolkit.fit(table, target="size", **options)
