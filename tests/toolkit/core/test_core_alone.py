"""The core trains both papers' models from arrays, without the rest of the toolkit."""

import json
import subprocess
import sys

SCRIPT = """
import json
import sys

import numpy as np

from toolkit.core.fitness.contingency import TableScore
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.residuals import ErrorScore
from toolkit.core.models.learner import Learner, bag
from toolkit.core.models.parametric import EqualWeights, ParametricModel
from toolkit.core.models.task import Task
from toolkit.core.models.training import train
from toolkit.core.search.optimizer import Optimizer

HIDDEN = 3


class Network(ParametricModel):
    name = "network"

    def bounds(self, features):
        size = (features + 2) * HIDDEN
        return np.full(size, -3.0), np.full(size, 3.0)

    def predict(self, parameters, X):
        *weights, biases, outputs = parameters.reshape(-1, HIDDEN)
        return np.tanh(X @ np.array(weights) + biases) @ outputs


class BagOfLines(Learner):
    name = "bag of lines"

    def fit(self, task):
        def fit_line(rows, draws, rng):
            rows, column = np.repeat(rows, draws), rng.integers(task.X.shape[1])
            return np.append(column, np.polyfit(task.X[rows, column], task.y[rows], 1))

        return {"lines": bag(task, 12, fit_line)}

    def predict(self, state, X):
        return np.column_stack([a * X[:, int(column)] + b for column, a, b in state["lines"]])


class Evolution(Optimizer):
    name = "evolution"

    def search(self, search):
        lower, upper = search.problem.lower, search.problem.upper
        population = search.rng.uniform(lower, upper, (40, len(lower)))
        for _ in range(40):
            parents = population[np.argsort(search.evaluate(population))[:5]]
            steps = search.rng.normal(0, 0.1, (35, len(lower))) * (upper - lower)
            children = np.clip(np.repeat(parents, 7, axis=0) + steps, lower, upper)
            population = np.vstack([parents, children])


def unseen_score(model, optimizer, fitness, y):
    known = Task(np.asfortranarray(X[:400]), y[:400], Objective.of(fitness))
    chosen = train(model, optimizer, known).chosen
    forecast = chosen.decision.forecast(model.values(chosen.state, X[400:]))
    return fitness(known.target.summarise(y[400:], forecast))


rng = np.random.default_rng(0)
X = rng.normal(size=(800, 3))
number = 2 * X[:, 0] + rng.normal(0, 0.3, len(X))
event = 1.0 * (X[:, 0] + X[:, 1] > 1)
csi = TableScore("csi", lambda table: table.hits / (table.events + table.false_alarms))
squared = ErrorScore("se", lambda errors: errors.mean_square, squared=True)
results = {
    "csi": unseen_score(Network(), Evolution(), csi, event),
    "base rate": event[400:].mean(),
    "weighted": unseen_score(BagOfLines(), Evolution(), squared, number),
    "equal": unseen_score(BagOfLines(), EqualWeights(), squared, number),
    "modules": [name for name in sys.modules if name.startswith("toolkit")],
}
print(json.dumps(results))
"""


def test_the_core_alone_trains_a_network_on_csi_and_a_weighted_bag():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    assert results["csi"] > 3 * results["base rate"]  # the CSI of always warning
    assert results["weighted"] < results["equal"] / 2
    outside = [name for name in results["modules"] if not name.startswith("toolkit.core")]
    assert outside == ["toolkit"]
