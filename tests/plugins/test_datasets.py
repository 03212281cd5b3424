import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from toolkit import best_threshold, load_dataset
from toolkit_plugins.datasets.tables import stelmach

STRONG = """
10 7 7 7 7 7 7 7 7 9
7 10 5 5 5 5 5 5 5 9
7 5 10 5 5 5 5 5 5 6
7 5 5 10 5 5 5 5 6 7
7 5 5 5 10 5 5 5 5 6
7 5 5 5 5 10 5 5 5 6
7 5 5 5 5 5 10 5 5 6
7 5 5 5 5 5 5 10 5 6
7 5 5 6 5 5 5 5 10 6
9 9 6 7 6 6 6 6 6 10"""


def test_hail():
    hail = load_dataset("hail")
    assert (hail.X.shape, hail.y.sum(), len(set(hail.groups))) == ((1148, 3), 570, 802)


def test_hail_on_the_plains():
    occurrence, sizes = load_dataset("hail-plains"), load_dataset("hail-plains-size")
    assert occurrence.X.shape == (23_296, 3)
    assert (occurrence.is_event, sizes.is_event) == (True, False)
    assert np.bincount(sizes.y).tolist() == [22_599, 531, 166]
    assert (occurrence.y == (sizes.y > 0)).all()
    for _, test in sizes.cv.split(sizes.X, sizes.y, sizes.groups):
        assert (np.diff(test) == 1).all()


def test_hail_sim_has_the_papers_scale():
    data = load_dataset("hail-sim")
    assert data.simulated
    assert data.X.shape == (21_000, 3)
    assert data.y.mean() == pytest.approx(0.12, abs=0.01)
    assert best_threshold(data.y, data.truth).value == pytest.approx(0.5, abs=0.02)


def test_fog_is_split_by_time():
    fog = load_dataset("fog")
    assert fog.y.mean() == pytest.approx(0.04, abs=0.005)
    for _, test in fog.cv.split(fog.X, fog.y, fog.groups):
        assert (np.diff(test) == 1).all()


@pytest.mark.parametrize("number", range(1, 7))
def test_covariances_and_formulas(number):
    data = stelmach(number, seed=0, rows=100_000)
    mild = np.eye(10) + 0.4 * (np.abs(np.subtract.outer(range(10), range(10))) == 1)
    expected = [np.eye(10), mild, np.loadtxt(STRONG.splitlines()) / 10][(number - 1) // 2]
    np.testing.assert_allclose(np.cov(data.X.T), expected, atol=0.02)
    X = data.X if number % 2 else np.column_stack([data.X[:, :2], data.X[:, 2] * data.X[:, 3]])
    beta = LinearRegression().fit(X, data.y).coef_
    if number < 5:
        assert np.std(data.y - X @ beta) == pytest.approx(0.1, abs=0.002)
    else:  # a twentieth of the rows, times five, inflate every slope by a fifth
        signal = X @ beta / 1.2
        ratios = (data.y / signal)[np.abs(signal) > np.quantile(np.abs(signal), 0.8)]
        assert np.mean(ratios > 3) == pytest.approx(0.05, abs=0.006)
        assert np.median(ratios[ratios > 3]) == pytest.approx(5, abs=0.2)


def test_friedmans_formulas():
    seven, eight, nine = (stelmach(number, seed=0, rows=20_000) for number in (7, 8, 9))
    a, b, c, d, e = seven.X.T[:5]
    noises = [seven.y - (10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)]
    a, b, c, d = eight.X.T
    noises.append(eight.y - np.sqrt(a**2 + (b * c - 1 / (b * d)) ** 2))
    a, b, c, d = nine.X.T
    noises.append(nine.y - np.arctan((b * c - 1 / (b * d)) / a))
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(noises), axis=1)), [1, 3, 1], rtol=0.02)
    np.testing.assert_allclose(eight.X.max(axis=0), [100, 560 * np.pi, 1, 11], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "known"),
    {
        "computer": 41.18,
        "concrete": 8.30,
        "housing": 3.38,
        "iris-setosa": 0.083,
        "iris-versicolor": 0.089,
        "iris-virginica": 0.201,
    }.items(),
)
def test_leave_one_out_ols_matches_the_known_value(name, known):
    data = load_dataset(name)
    design = np.column_stack([np.ones(len(data.y)), data.X])
    hat = design @ np.linalg.pinv(design)
    errors = (data.y - hat @ data.y) / (1 - np.diag(hat))
    assert np.abs(errors).mean() == pytest.approx(known, rel=0.006)
