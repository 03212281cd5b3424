import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from toolkit import Contingency, best_threshold
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.thresholds import chance_of, confident_rule


def cases(rows, rng, group_count=0):
    values, groups, shift = rng.normal(size=rows), None, 0
    if group_count:
        groups = rng.integers(group_count, size=rows)
        shift = rng.normal(0, 0.8, group_count)[groups]
    return rng.random(rows) < expit(2.5 * values - 2 + shift), values, groups


def promise(fitness, require, events, values, units=None, weights=None, confidence=0.9):
    objective, rng = Objective.of(fitness, require), np.random.default_rng(0)
    return confident_rule(objective, events, values, weights, units, confidence, rng)


@pytest.mark.parametrize(
    ("fitness", "require", "group_count"),
    [("pod", "far<=0.3", 0), ("pod", "far<=0.3", 20), ("csi", "pod>=0.8", 0)],
)
def test_a_requirement_holds_on_new_rows_at_little_cost(fitness, require, group_count):
    rng = np.random.default_rng(0)
    events, values, _ = cases(100_000, rng, group_count and 25_000)
    rules = [promise(fitness, require, *cases(1_500, rng, group_count))[0] for _ in range(120)]
    tables = [Contingency.count(events, values >= rule.threshold) for rule in rules]
    objective = Objective.of(fitness, require)
    assert np.mean([objective.violation(table) == 0 for table in tables]) >= 0.85
    best = best_threshold(events, values, fitness, require=require).value
    assert np.mean([table.score(fitness) for table in tables]) >= 0.8 * best


def test_more_confidence_gives_a_stricter_rule_and_a_slack_limit_costs_nothing():
    events, values, _ = cases(1_500, np.random.default_rng(1))
    found = [promise("pod", "far<=0.3", events, values, confidence=c) for c in (0.6, 0.9, 0.99)]
    assert found[0][0].threshold < found[1][0].threshold < found[2][0].threshold
    assert all(chance >= c for (_, chance), c in zip(found, (0.6, 0.9, 0.99), strict=True))
    for require in ("far<=0.9", None):
        assert promise("csi", require, events, values) == (best_threshold(events, values), 1)


def test_a_band_and_a_limit_are_promised_together():
    events, values, _ = cases(5_000, np.random.default_rng(2))
    rule, chance = promise("pod", "0.8<=bias<=1.2, far<=0.4", events, values)
    assert chance >= 0.9
    assert 1 < rule.table.score("bias") < 1.19
    assert rule.table == Contingency.count(events, values >= rule.threshold)


def test_copies_in_a_unit_and_the_unit_of_weight_add_no_certainty():
    events, values, _ = cases(400, np.random.default_rng(3))
    plain, _ = promise("pod", "far<=0.3", events, values)
    for scale in (1e-6, 1e6):
        weighted, _ = promise("pod", "far<=0.3", events, values, weights=np.full(400, scale))
        assert weighted.threshold == plain.threshold
    copied = [np.repeat(each, 20) for each in (events, values, np.arange(400))]
    tied, untied = promise("pod", "far<=0.3", *copied), promise("pod", "far<=0.3", *copied[:2])
    assert tied[0].value == pytest.approx(plain.value, abs=0.03)
    assert untied[0].value > plain.value + 0.03


def test_two_lucky_warnings_are_not_preferred_to_many_likely_ones():
    events = np.array([1, 1, 0] + [1, 1, 1, 0] * 15 + [0] * 200, dtype=bool)
    rule, chance = promise("pod", "far<=0.3", events, -np.arange(len(events), dtype=float))
    assert rule.table.hits > 10
    assert 0.5 < chance < 0.9


def test_where_nothing_meets_the_requirement_the_nearest_miss_is_kept():
    values = np.repeat([3.0, 2.0, 1.0], 100)
    events = np.concatenate([np.arange(100) < hits for hits in (20, 40, 5)])
    rule, chance = promise("pod", "far<=0.1", events, values)
    assert (rule.threshold, chance) == (1.5, 0)


def test_equally_doubtful_rules_are_ranked_by_their_score():
    events, values, _ = cases(300, np.random.default_rng(4))
    rule, chance = promise("csi", "pod>=1", events, values)
    assert rule == best_threshold(events, values, require="pod>=1")
    assert chance < 0.5


def test_the_chance_of_a_fixed_forecast_is_the_binomial_mid_p():
    events, forecast = np.arange(200) < 30, np.arange(200) % 100 < 26
    objective, rng = Objective.of("csi", "pod>=0.8"), np.random.default_rng(0)
    mid_p = stats.binom.cdf(25, 30, 0.8) + stats.binom.pmf(26, 30, 0.8) / 2
    assert chance_of(objective, events, forecast, None, None, rng) == pytest.approx(mid_p, abs=0.04)


def test_a_limit_on_false_alarms_is_not_kept_by_never_warning():
    events = np.arange(30) % 3 == 1
    rule, _ = promise("pod", "pofd<=0.1", events, -np.arange(30.0))
    assert rule.table.hits
