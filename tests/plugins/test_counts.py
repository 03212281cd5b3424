import numpy as np
import pytest

from toolkit import Objective, SkillClassifier, Task, configure
from toolkit.core.models.parametric import ModelProblem
from toolkit.core.threads import using_threads
from toolkit_plugins.kernels import counts
from toolkit_plugins.kernels.counts import PopulationCounter

CSI = Objective.of("csi")
TABLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "few values": lambda rng, shape: rng.integers(-2, 3, shape) / 3,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "rows a rounding apart": lambda rng, shape: 3 + 1e-6 * rng.normal(size=shape),
}


def task_of(X, rng, weights=None):
    return Task(np.asfortranarray(X), 1.0 * (rng.random(len(X)) < 0.3), CSI, weights)


def edge_of_a_row(plain, layers, outputs, rank):
    """For each member, the greatest float32 cut that `rank` rows reach: one of them lies on it."""
    low, high = np.full((2, len(layers), 1), [[[-1e12]], [[1e12]]], np.float32)
    for _ in range(90):
        middle = low / 2 + high / 2
        enough = plain.reaching(layers, outputs, middle).sum(axis=2) >= rank
        low, high = np.where(enough, middle, low), np.where(enough, high, middle)
    return low


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("rows", [1, 17, 700, 9_000, 90_000])
def test_boxes_count_exactly_as_the_plain_kernel(table, rows, monkeypatch):
    monkeypatch.setattr(counts, "_UNITS_BEFORE_BOXES", np.inf)
    rng = np.random.default_rng([rows, len(table)])
    for hidden in (0, 1, 4, 7):
        features = rng.integers(1, 7)
        task = task_of(TABLES[table](rng, (rows, features)), rng)
        plain, boxed = PopulationCounter(task), PopulationCounter(task)
        boxed.grow_trees()
        scales = np.array([0, 1e-3, 1, 2, 2, 50])
        layers = rng.uniform(-1, 1, (6, max(hidden, 1), features + 1)) * scales[:, None, None]
        outputs = rng.uniform(-2, 2, (6, hidden + 1 if hidden else 0))
        edge = edge_of_a_row(plain, layers, outputs, rng.integers(1, rows + 1))
        ordered = np.sort(np.hstack([edge, rng.uniform(-2, 2, (6, 2))]))
        for cuts in (edge, np.nextafter(edge, np.float32(np.inf)), ordered):
            for threads in (1, 2):
                with using_threads(threads):
                    found = boxed.reaching(layers, outputs, cuts)
                np.testing.assert_array_equal(found, plain.reaching(layers, outputs, cuts))


@pytest.mark.parametrize("variants", [2, 40])  # with 40, the lines run out
def test_members_that_share_units_count_as_they_do_alone(variants):
    rng = np.random.default_rng(variants)
    counter = PopulationCounter(task_of(rng.normal(size=(1500, 6)), rng))
    layers = rng.uniform(-2, 2, (variants, 7))[rng.integers(variants, size=(150, 4))]
    layers[rng.random(layers.shape) < 0.02] = 0.5
    outputs = rng.uniform(-2, 2, (150, 5))
    assert (counts.plan_lines(layers.astype(np.float32)) < 0).mean() > 0.5
    cuts = edge_of_a_row(counter, layers, outputs, 700)
    members = zip(layers[:, None], outputs[:, None], cuts[:, None], strict=True)
    alone = np.concatenate([counter.reaching(*member) for member in members])
    np.testing.assert_array_equal(counter.reaching(layers, outputs, cuts), alone)


def test_a_tree_holds_every_row_in_a_narrow_box():
    X = np.random.default_rng(0).random((40_003, 2), np.float32)
    tree = counts.grow_kdtree(X, np.ones(len(X), bool))
    np.testing.assert_array_equal(np.unique(tree.rows.T, axis=0), np.unique(X, axis=0))
    box = np.arange(len(X)) // counts.FAN
    assert (abs(tree.rows[:, : len(X)] - tree.centres[:, box]) <= tree.radii[:, box] + 1e-6).all()
    assert tree.radii[:, box].mean() < 0.015


@pytest.mark.parametrize(
    ("rows", "features", "weighted", "generations", "trees"),
    [
        (12_000, 3, False, 40, 2),
        (12_000, 3, False, 5, 0),
        (12_000, 9, False, 40, 0),
        (12_000, 3, True, 40, 0),
        (1000, 3, False, 40, 0),
    ],
)
def test_trees_are_grown_only_where_they_pay_and_change_no_result(
    rows, features, weighted, generations, trees, monkeypatch
):
    rng, grow, grown = np.random.default_rng(0), counts.grow_kdtree, []
    X = rng.normal(size=(rows, features))
    y, weights = X[:, 0] + rng.normal(size=rows) > 1, rng.random(rows) if weighted else None
    model = SkillClassifier("csi", "mlp", f"ga:generations={generations}", random_state=0)
    monkeypatch.setattr(counts, "grow_kdtree", lambda *given: grown.append(given) or grow(*given))
    found = model.fit(X, y, weights).result_.history
    assert len(grown) == trees
    monkeypatch.setattr(counts, "_UNITS_BEFORE_BOXES", np.inf)
    np.testing.assert_array_equal(found, model.fit(X, y, weights).result_.history)


@pytest.mark.parametrize("model", ["mlp:hidden=1", "mlp:hidden=3"])
@pytest.mark.parametrize("scale", [0, 1, 40])
def test_the_fused_loss_is_that_of_predict_and_pullback(model, scale):
    rng = np.random.default_rng(0)
    task = task_of(rng.normal(size=(70_001, 3)), rng, rng.random(70_001))
    problem = configure("model", model).problem(task)
    point = scale * problem.start(rng)
    fused, plain = np.hstack(problem.loss(point)), np.hstack(ModelProblem.loss(problem, point))
    np.testing.assert_allclose(fused, plain, rtol=1e-11, atol=1e-13)
