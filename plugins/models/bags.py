"""Stelmach's three kinds of member, each fitted to bootstrap samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from numpy.random import Generator

from toolkit import Array, Learner, State, Task, Within, bag

from ..kernels import network, trees
from .networks import fit_small_network, predict_small_network

Member = TypeVar("Member")


@dataclass(frozen=True, kw_only=True)
class _Bag(Learner):
    targets = Learner.targets | {"categories"}

    members: Annotated[int, Within(1, 10_000)] = 30
    bootstrap: bool = True

    def _fit_members(self, task: Task, fit: Callable[[Task, Generator], Member]) -> list[Member]:
        """`fit` gets each distinct row of a sample once, weighted by how often it was drawn."""
        weights = task.relative_weights

        def fit_sample(rows: Array, draws: Array, rng: Generator) -> Member:
            return fit(task.take(rows, weights[rows] * draws), rng)

        return bag(task, self.members, fit_sample, self.bootstrap)


@dataclass(frozen=True, kw_only=True)
class BaggedOls(_Bag):
    """Least-squares fits to bootstrap samples."""

    name = "bagged-ols"

    def fit(self, task: Task) -> State:
        return {"coefficients": np.array(self._fit_members(task, _least_squares))}

    def predict(self, state: State, X: Array) -> Array:
        coefficients = state["coefficients"][:, np.newaxis]
        return np.column_stack([network.outputs(layer, np.empty(0), X) for layer in coefficients])


def _least_squares(sample: Task, rng: Generator) -> Array:
    # Centred first, so that an underdetermined fit shrinks the slopes and not the intercept.
    weights = sample.relative_weights / len(sample.y)
    x_mean, y_mean, root = weights @ sample.X, weights @ sample.y, np.sqrt(weights)
    design = (sample.X - x_mean) * root[:, np.newaxis]
    slopes = np.linalg.lstsq(design, (sample.y - y_mean) * root, rcond=1e-10)[0]
    return np.append(y_mean - x_mean @ slopes, slopes)


@dataclass(frozen=True, kw_only=True)
class BaggedMlp(_Bag):
    """Small penalised networks fitted to bootstrap samples."""

    name = "bagged-mlp"
    predicts_probability = True

    hidden: Annotated[int, Within(1, 1024)] = 8
    penalty: Annotated[float, Within(0)] = 0.3
    iterations: Annotated[int, Within(1)] = 100

    def fit(self, task: Task) -> State:
        def fit_network(sample: Task, rng: Generator) -> State:
            # The sample's distinct rows stand for as many draws as the task has rows.
            penalty = self.penalty * len(sample.y) / len(task.y)
            return fit_small_network(sample, self.hidden, penalty, self.iterations, rng)

        return {"networks": self._fit_members(task, fit_network)}

    def predict(self, state: State, X: Array) -> Array:
        return np.column_stack([predict_small_network(member, X) for member in state["networks"]])


@dataclass(frozen=True, kw_only=True)
class BaggedTrees(_Bag):
    """scikit-learn's regression trees, fitted to bootstrap samples."""

    name = "bagged-trees"
    predicts_probability = True

    depth: Annotated[int, Within(1)] | None = None
    leaf: Annotated[int, Within(1)] = 1
    """The fewest distinct rows in a leaf."""

    def fit(self, task: Task) -> State:
        import sklearn.tree  # here, so that a saved model predicts without it

        centre, spread = task.target_scale()  # scikit-learn's tolerances are absolute

        def fit_tree(sample: Task, rng: Generator) -> trees.Tree:
            tree = sklearn.tree.DecisionTreeRegressor(
                max_depth=self.depth,
                min_samples_leaf=self.leaf,
                random_state=np.random.RandomState(rng.bit_generator),
            )
            X, y = sample.X.astype(np.float32), (sample.y - centre) / spread
            with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
                tree.fit(X, y, sample_weight=sample.weights, check_input=False)
            feature, cut, children, value = trees.export(tree)
            return feature, cut, children, centre + spread * value

        return trees.pack(self._fit_members(task, fit_tree))

    def predict(self, state: State, X: Array) -> Array:
        return trees.predict(state, X, separately=True)
