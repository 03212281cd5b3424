import numpy as np
import pandas as pd
import pytest

from toolkit import SkillClassifier
from toolkit.core.models.folds import whole_units

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(300, 2)).round(2), RNG.integers(2, size=300)


def test_doubled_noise_has_no_skill_out_of_fold():
    fitted = SkillClassifier("hss", "forest", random_state=0).fit(np.vstack([X, X]), np.tile(Y, 2))
    assert fitted.result_.value < 0.15


@pytest.mark.parametrize("columns", [X, np.arange(300)[:, None] / 7])
@pytest.mark.parametrize("times", [2, 3])
def test_copies_are_tied(columns, times):
    units = whole_units(np.tile(columns, (times, 1)), np.tile(Y, times), None, None)
    assert (units.reshape(times, -1) == units[:300]).all()


def test_oversampled_events_with_text_and_gaps_are_tied():
    frame = pd.DataFrame(X).assign(kind=np.resize(["a", "b", None], 300), gap=np.nan)
    rows = np.concatenate([np.arange(300), np.repeat(np.arange(10), 12)])
    assert whole_units(frame.iloc[rows], Y[rows], None, None).tolist() == rows.tolist()


@pytest.mark.parametrize(
    "columns",
    [
        X,
        RNG.integers(2, size=(300, 3)),
        RNG.integers(5, size=(300, 3)),
        np.repeat(np.arange(30), 10)[:, None],
        np.repeat(X[:30], 10, axis=0),  # the positions of stations
    ],
)
def test_rows_that_agree_by_chance_stay_apart(columns):
    assert whole_units(columns, Y, None, None) is None


def test_groups_that_share_copies_are_joined():
    groups = np.arange(600) // 10
    units = whole_units(np.vstack([X, X]), np.tile(Y, 2), groups, None)
    assert units.tolist() == (groups % 30).tolist()
