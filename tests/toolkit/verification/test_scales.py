import numpy as np
import pytest

from toolkit.targets.event_columns import ColumnScale, Definition, scale_of

RNG = np.random.default_rng(0)
SMALL, WHOLE = RNG.beta(0.4, 10, 900), RNG.beta(0.7, 0.7, 900)


@pytest.mark.parametrize(
    ("name", "values", "event", "scale"),
    [
        ("flood_chance", SMALL, "1", ColumnScale.PROBABILITY),
        ("model", SMALL, "1", ColumnScale.UNCLEAR),
        ("rain_inches", SMALL, ">0.1", ColumnScale.QUANTITY),
        ("model", WHOLE, "1", ColumnScale.PROBABILITY),
        ("model", WHOLE, ">0.5", ColumnScale.UNCLEAR),
        ("model", 100 * WHOLE, "1", ColumnScale.PERCENT),
        ("model", 100 * WHOLE, "<32", ColumnScale.QUANTITY),
        ("model", 10 * (10 * WHOLE).round(), "<32", ColumnScale.PERCENT),
        ("humidity", 15 + 85 * WHOLE, "1", ColumnScale.INDEX),
    ],
)
def test_a_scale_follows_from_the_columns_own_values(name, values, event, scale):
    assert scale_of(name, values, Definition((event,))) is scale
