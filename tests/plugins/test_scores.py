import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scores.categorical import BasicContingencyManager
from sklearn import metrics

from toolkit import Contingency, Errors, ToolkitError, configure

cells = st.tuples(*[st.integers(1, 500)] * 4)
REFERENCE = {
    "frc": "fraction_correct",
    "csi": "critical_success_index",
    "hss": "heidke_skill_score",
    "ets": "equitable_threat_score",
    "pss": "peirce_skill_score",
    "sedi": "symmetric_extremal_dependence_index",
    "f1": "f1_score",
    "pod": "probability_of_detection",
    "far": "false_alarm_ratio",
    "pofd": "probability_of_false_detection",
    "bias": "frequency_bias",
}


@pytest.mark.parametrize(
    ("table", "known"),
    [
        ((28, 72, 23, 2680), (0.966108, 0.227642, 0.355325, 0.216046, 0.522857, 0.752804)),
        ((82, 38, 23, 222), (0.832877, 0.573427, 0.608871, 0.437682, 0.634799, 0.789308)),
        ((0, 0, 51, 2752), (0.981805, 0, 0, 0, 0, np.nan)),
    ],
)
def test_known_answers(table, known):
    found = [Contingency(*table).score(name) for name in list(REFERENCE)[:6]]
    np.testing.assert_allclose(found, known, atol=5e-7)


@given(cells)
def test_scores_match_the_scores_package(counts):
    keys = ("tp_count", "fp_count", "fn_count", "tn_count", "total_count")
    manager = BasicContingencyManager(
        {key: xr.DataArray(n) for key, n in zip(keys, (*counts, sum(counts)), strict=True)}
    )
    for name, method in REFERENCE.items():
        expected = float(getattr(manager, method)())
        assert Contingency(*counts).score(name) == pytest.approx(expected, abs=1e-12)


@given(cells)
def test_mcc_and_hss_match_scikit_learn(counts):
    rows = ([1, 0, 1, 0], [1, 1, 0, 0])
    table = Contingency(*counts)
    assert table.score("mcc") == pytest.approx(
        metrics.matthews_corrcoef(*rows, sample_weight=counts)
    )
    assert table.score("hss") == pytest.approx(
        metrics.cohen_kappa_score(*rows, sample_weight=counts)
    )


@given(cells)
def test_value_at_the_base_rate_is_the_peirce_score(counts):
    table = Contingency(*counts)
    value = table.score(f"value:cost_loss={table.events / table.total}")
    assert value == pytest.approx(table.score("pss"), abs=1e-9)


def test_a_perfect_forecast_has_the_best_sedi():
    assert Contingency(5, 0, 0, 20).score("sedi") == 1


def test_huge_counts_do_not_overflow():
    assert Contingency(*np.array([3, 1, 1, 3]) * 10**9).score("mcc") == pytest.approx(0.5)


def test_impossible_input_is_refused():
    with pytest.raises(ToolkitError, match="misses"):
        Contingency(1, 1, -1, 1)
    with pytest.raises(ToolkitError, match="cost_loss"):
        Contingency(1, 1, 1, 1).score("value:cost_loss=2")


def test_counting_reads_plain_labels_and_refuses_others():
    assert Contingency.count([1, -1, -1], ["no", "no", "yes"]) == Contingency(0, 1, 1, 1)
    for forecast in ([0.2, 0.9], [1, np.nan], ["hail", "none"], [1]):
        with pytest.raises(ToolkitError):
            Contingency.count([1, 0], forecast)


def test_errors_match_scikit_learn():
    y, predicted, weights = np.random.default_rng(0).uniform(1, 3, (3, 50))
    for name, reference in {
        "se": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "mape": metrics.mean_absolute_percentage_error,
    }.items():
        found = configure("fitness", name)(Errors(y, predicted, weights))
        assert found == pytest.approx(reference(y, predicted, sample_weight=weights))


def test_mape_leaves_out_rows_whose_target_is_zero():
    assert configure("fitness", "mape")(Errors(np.array([0.0, 2]), np.array([9.0, 3]))) == 0.5
