import numpy as np

from toolkit.verification.events.scales import Scale, scale_of


def test_an_amount_is_no_probability_of_a_rare_event():
    rng = np.random.default_rng(0)
    inches = np.minimum(rng.gamma(0.5, 0.2, 3000), 0.99)
    floods = 1.0 * (inches * rng.lognormal(0, 0.4, 3000) > 0.5)
    assert floods.mean() < 0.05
    assert scale_of("rain", inches, floods, None) is Scale.INDEX
    assert scale_of("flood_chance", inches, floods, None) is Scale.PROBABILITY


def test_a_reliable_probability_of_a_rare_event_needs_no_name():
    rng = np.random.default_rng(0)
    chances = rng.beta(0.4, 10, 3000)
    events = 1.0 * (rng.random(3000) < chances)
    assert scale_of("model", chances, events, None) is Scale.PROBABILITY
