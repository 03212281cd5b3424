import moocore
import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.optimize import approx_fprime, rosen
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from toolkit import Choice, Integer, Real, Study, optimize
from toolkit_plugins.optimizers import acquisition
from toolkit_plugins.optimizers.gaussian_process import GaussianProcess


def bowl(x):
    return float(np.square(x - 0.3).sum())


def random_process(seed, columns=1):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 5)
    inputs, outputs = rng.normal(size=(20, n)), rng.normal(size=(20, columns))
    return GaussianProcess(inputs, outputs, rng.normal(-0.5, 0.7, n + 3)), rng.normal(size=(6, n))


@pytest.mark.parametrize("seed", range(4))
def test_the_process_predicts_as_scikit_learns_does(seed):
    process, new = random_process(seed)
    frequency, amplitude, noise = np.exp(process.hyperparameters[-3:])
    kernel = kernels.DotProduct(1) ** 2 + amplitude * kernels.Matern(1 / frequency, nu=2.5)
    mean = process.outputs.mean()
    reference = GaussianProcessRegressor(kernel, alpha=noise, optimizer=None)
    reference.fit(process.inputs * process.relevance, process.outputs[:, 0] - mean)
    means, deviations = reference.predict(new * process.relevance, return_std=True)
    scale = np.sqrt(reference.alpha_ @ reference.y_train_ / len(process.inputs))
    expected = [mean + means, scale * deviations]
    np.testing.assert_allclose(np.squeeze(process.predict(new)), expected, rtol=1e-5)
    np.testing.assert_allclose(process.means(new)[:, 0], expected[0], rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_likelihoods_gradient_is_that_of_its_differences(seed):
    process, _ = random_process(seed, columns=1 + seed % 2)

    def loss(logs):
        return GaussianProcess(process.inputs, process.outputs, logs).loss_and_gradient()[0]

    differences = approx_fprime(process.hyperparameters, loss, 1e-6)
    np.testing.assert_allclose(process.loss_and_gradient()[1], differences, atol=1e-4)


@pytest.mark.parametrize("gain", [-30, -4, 0, 0.5, 6])
def test_expected_improvement_is_its_integral(gain):
    peak = norm.logpdf(min(gain, 0) / 2)
    integral, _ = quad(lambda x: x * np.exp(norm.logpdf(x, gain, 2) - peak), 0, 30)
    logarithm = acquisition._log_expected_improvement(np.array([gain]), np.array([2.0]))
    assert logarithm == pytest.approx(np.log(integral) + peak, abs=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30, 1e200])
def test_a_narrow_turned_valley_takes_few_trials_in_any_units(unit):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0] * [1, 10, 100]
    result = optimize(
        lambda x: unit * np.square((x - 0.3) @ turn).sum(), [(0, 1)] * 3, evaluations=50
    )
    assert result.value < 1e-4 * unit


def test_every_plate_after_the_first_is_guided_and_has_no_repeats():
    study, medians = Study([(0, 1)] * 4, evaluations=120, batch=30), []
    for _ in range(4):
        wells = [study.ask() for _ in range(30)]
        assert len(np.unique(wells, axis=0)) > 25  # a few check for noise
        for x in wells:
            study.tell(x, bowl(x))
        medians.append(np.median([bowl(x) for x in wells]))
    assert max(medians[1:]) < medians[0] / 3


def test_earlier_trials_lead_straight_to_the_minimum():
    points = np.random.default_rng(0).random((25, 3))
    earlier = pd.DataFrame(points, columns=["x0", "x1", "x2"]).assign(value=list(map(bowl, points)))
    result = optimize(bowl, [(0, 1)] * 3, evaluations=4, trials=earlier)
    assert result.value < earlier["value"].min() / 20


def test_it_takes_mixed_parameters():
    space = {"rate": Real(1e-5, 1, log=True), "n": Integer(1, 30), "kind": Choice(list("abcd"))}

    def loss(p):
        return (np.log10(p["rate"]) + 3) ** 2 + (p["n"] - 21) ** 2 / 20 + (p["kind"] != "c")

    values = [optimize(loss, space, "surrogate", seed, evaluations=40).value for seed in range(3)]
    assert max(values) < 0.02


@pytest.mark.parametrize("fails_outside", [False, True])
def test_it_follows_a_constraint(fails_outside):
    def cost(x):
        return np.nan if fails_outside and x @ x > 1 else x.sum()

    result = optimize(cost, [(-4, 6)] * 2, evaluations=50, constraints=lambda x: x @ x - 1)
    assert result.feasible
    assert result.value == pytest.approx(-np.sqrt(2), abs=0.01)


@pytest.mark.parametrize("penalty", [np.nan, 1e10, 1e308])
def test_it_keeps_away_from_failures_and_penalties(penalty):
    result = optimize(lambda x: penalty if x[0] > 0.35 else bowl(x), [(0, 1)] * 2, evaluations=50)
    assert result.value < 1e-6
    assert (result.trials["x0"] > 0.35).mean() < 0.4


def test_a_constraint_of_minus_infinity_is_met():
    result = optimize(bowl, [(0, 1)] * 2, evaluations=30, constraints=lambda x: -np.inf)
    assert result.value < 1e-6


@pytest.mark.parametrize(
    "function",
    [lambda x: 1.0, lambda x: float(x[0] > 0.7), lambda x: 1e200 ** x[0], lambda x: (1, 2)],
)
def test_flat_or_wild_values_do_not_stop_it(function):
    assert optimize(function, [(0, 1), (2, 2), (0, 1)], evaluations=40).evaluations == 40


def test_it_stops_once_it_has_tried_every_float_of_a_range():
    space = [(1e9, 1e9 + 4 * np.spacing(1e9))]
    result = optimize(lambda x: x[0] - 1e9, space, "surrogate", evaluations=30)
    assert result.trials["x0"].nunique() == 5
    assert result.stop_reason == "finished"


def test_several_goals_reach_their_front_in_few_trials():
    def zdt1(x):
        distance = 1 + 9 * x[1:].mean()
        return x[0], distance * (1 - np.sqrt(x[0] / distance))

    front = optimize(zdt1, [(0, 1)] * 5, evaluations=60).front
    assert moocore.hypervolume(front.values, ref=[1, 1]) > 0.9 * 2 / 3


def test_a_front_in_pieces_is_found_beyond_its_first():
    def zdt3(x):
        distance = 1 + 9 * x[1:].mean()
        return x[0], distance - np.sqrt(x[0] * distance) - x[0] * np.sin(10 * np.pi * x[0])

    fronts = [optimize(zdt3, [(0, 1)] * 5, seed=seed, evaluations=100).front for seed in range(3)]
    # The five pieces end at 0.67, 0.24, -0.12, -0.46 and -0.77.
    assert np.median([np.min(front.values, axis=0)[1] for front in fronts]) < 0


@pytest.mark.parametrize(("evaluations", "seeds"), [(70, 5), (800, 5)])
def test_under_noise_it_recommends_better_than_the_luckiest_trial(evaluations, seeds):
    rng, recommended, luckiest = np.random.default_rng(0), [], []
    for seed in range(seeds):
        result = optimize(
            lambda x: 20 * bowl(x) + rng.normal(), [(0, 1)] * 3, seed=seed, evaluations=evaluations
        )
        trials = result.trials.query("status == 'ok'")
        luckiest.append(bowl(trials.loc[trials["value"].idxmin()].iloc[:3].to_numpy(float)))
        recommended.append(bowl(result.x))
    assert np.mean(recommended) < np.mean(luckiest)


@pytest.mark.parametrize("function", [rosen, lambda x: (x[0], rosen(x))])
def test_a_long_search_fits_no_model(function, monkeypatch):
    monkeypatch.delattr(GaussianProcess, "__init__")
    assert optimize(function, [(-2, 2)] * 3).evaluations == 3000


def test_nor_does_the_default_budget_for_a_single_parameter(monkeypatch):
    monkeypatch.delattr(GaussianProcess, "__init__")
    assert optimize(lambda x: (x[0], bowl(x)), [(0, 1)]).evaluations == 1000


def test_a_long_search_ends_on_its_constraints_to_the_last_digits():
    def limits(x):
        return x @ x - 1, x[0] - x[1]

    result = optimize(lambda x: 1e4 * x.sum(), [(-5, 5)] * 2, evaluations=400, constraints=limits)
    assert result.feasible
    assert result.value == pytest.approx(-1e4 * np.sqrt(2), abs=1e-6)
