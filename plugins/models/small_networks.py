"""One small penalised network, as `bagged-mlp`, `networks` and `ridge` use it."""

import numpy as np
from numpy.random import Generator

from toolkit import Array, State, Task, unlinked

from ..kernels import network, training
from .monotone import train_network

_MOST_WORK = 1e10  # rows × parameters × iterations: a couple of seconds, so Ctrl-C is prompt
_LEAST_ROWS = 2_000


def fit(task: Task, hidden: int, penalty: float, iterations: int, rng: Generator) -> State:
    inputs = task.X.shape[1] + 1
    centre, spread = task.target_scale()
    work_per_row = (hidden + 1) * (inputs + 8) * iterations
    task = task.sample(max(int(_MOST_WORK / work_per_row), _LEAST_ROWS), rng)
    y, weights = (task.y - centre) / spread, task.relative_weights

    layer = rng.normal(0, 1 / np.sqrt(inputs), hidden * inputs)
    strengths = rng.normal(0, 0.3 / np.sqrt(hidden or 1), hidden)
    direct = np.zeros(inputs)
    loss = task.target.loss
    if loss.logistic:  # a standardised number starts at its mean already
        direct[0] = loss.link((weights @ y + 0.5) / (len(y) + 1))
    start = np.concatenate([layer, strengths, direct])
    if task.directions:
        found = train_network(task, y, start, hidden, penalty, iterations)
    else:
        found = training.train(
            task.X, y, weights, start, hidden, loss.logistic, penalty, iterations
        )
    layer, strengths, direct = np.split(found, [len(layer), len(layer) + hidden])
    direct = spread * direct
    direct[0] += centre
    return {
        "layer": layer.reshape(hidden, inputs),
        "output": np.append(0.0, spread * strengths),
        "direct": direct[np.newaxis],
        "logistic": loss.logistic,
    }


def predict(state: State, X: Array) -> Array:
    outputs = network.outputs(state["direct"], np.empty(0), X)
    if len(state["layer"]):
        outputs += network.outputs(state["layer"], state["output"], X)
    return unlinked(outputs, state["logistic"])
