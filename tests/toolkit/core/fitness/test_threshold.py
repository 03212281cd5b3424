import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import Contingency, ToolkitError, best_threshold
from toolkit.core.fitness.contingency import as_table_score
from toolkit.core.fitness.objective import parse_constraints

rows = st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 3)), max_size=30)
SCORES = ["frc", "csi", "hss", "ets", "pss", "mcc", "value:cost_loss=0.3"]


def columns(drawn):
    return np.array([(1, 2, 1), (0, 3, 1), *drawn], dtype=float).T


def every_table(y, values, weights):
    return [Contingency.count(y, values >= cut, weights) for cut in [*set(values), np.inf]]


@given(rows, st.sampled_from(SCORES))
def test_the_sweep_equals_brute_force_on_tied_values(drawn, score):
    y, values, weights = columns(drawn)
    rule = best_threshold(y, values, score, weights)
    best = np.nanmax([table.score(score) for table in every_table(y, values, weights)])
    assert rule.value == pytest.approx(best)
    assert rule.table == Contingency.count(y, values >= rule.threshold, weights)


@given(rows)
def test_weights_act_as_repeats_in_any_order(drawn):
    y, values, weights = columns(drawn)
    repeated = (np.repeat(column, weights.astype(int))[::-1] for column in (y, values))
    assert best_threshold(y, values, "hss", weights) == best_threshold(*repeated, "hss")


@given(rows)
def test_a_constraint_equals_brute_force(drawn):
    y, values, weights = columns(drawn)
    allowed = [t.score("pod") for t in every_table(y, values, weights) if t.score("far") <= 0.4]
    if allowed:
        assert best_threshold(y, values, "pod", weights, "far<=0.4").value == max(allowed)
    else:
        with pytest.raises(ToolkitError, match="closest has far = "):
            best_threshold(y, values, "pod", weights, "far<=0.4")


def test_adjacent_floats_are_told_apart():
    assert best_threshold([0, 1], [1.0, np.nextafter(1, 2)]).threshold > 1


def test_always_and_never_are_candidates():
    assert best_threshold([1, 1, 0], [1, 2, 3]).threshold <= 1
    assert best_threshold([1, 0, 0], [1, 2, 3], "frc").threshold > 3


@pytest.mark.parametrize("score", ["pod", "pofd", "far", "bias"])
def test_a_score_that_needs_no_skill_is_refused(score):
    with pytest.raises(ToolkitError, match="alone cannot be optimised"):
        best_threshold([0, 1], [0, 1], score)


@pytest.mark.parametrize(
    ("observed", "values", "message"),
    [
        ([1, 1], [0, 1], "one class"),
        ([0, 1], [0, np.nan], "position 1"),
        ([0, 1], [0], "2 values"),
        (["hail", "none"], [0, 1], "pos_label"),
        ([0, np.nan], [0, 1], "missing"),
    ],
)
def test_bad_input_is_named(observed, values, message):
    with pytest.raises(ToolkitError, match=message):
        best_threshold(observed, values)


def test_requirements_are_parsed():
    band, floor, priced = parse_constraints(
        "0.9 <= BIAS <= 1.1, .5<pod and value:cost_loss=0.2>=0", as_table_score
    )
    assert (band.score.name, band.low, band.high) == ("bias", 0.9, 1.1)
    assert floor.low == np.nextafter(0.5, 1)
    assert (priced.score.spec, priced.low) == ("value:cost_loss=0.2", 0)


@pytest.mark.parametrize(
    "text", ["far", "far=0.3", "far<=20", "__import__('os').getpid()>0", "2<=bias<=1"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(ToolkitError):
        parse_constraints(text, as_table_score)
