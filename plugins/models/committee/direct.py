"""The committee's rival: a linear rule trained on the score itself, which outliers barely move."""

from dataclasses import dataclass

import numpy as np

from toolkit import Array, Contingency, Learner, State, Task, configure

from ..networks import Linear

_MOST_ROWS = 20_000
_DRAWS = 1_000
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class DirectRule(Learner):
    """Predicts the signed distance from the rule's boundary, so that folds can be averaged."""

    name = "linear"

    def fit(self, task: Task) -> State:
        optimizer = configure("optimizer", "auto:iterations=12,polish=0")
        problem = Linear().problem(task.sample(_MOST_ROWS, task.rng()))
        genes = optimizer.solve(problem, task.seed, task.deadline).x
        line = np.append(genes[0] - genes[-1], genes[1:-1])
        return {"line": line / (np.linalg.norm(line[1:]) or 1.0)}

    def predict(self, state: State, X: Array) -> Array:
        return Linear().predict(state["line"], X)


def wins(task: Task, challenger: Array, holder: Array) -> bool:
    """Whether one yes/no forecast has the lower cost in nearly all paired resamples.

    A narrow win is mostly luck, and the direct rule is the one more likely to have overfitted.
    """
    weights = task.relative_weights
    joint = np.bincount((4 * task.y + 2 * challenger + holder).astype(int), weights, 8)
    effective_rows = int(len(weights) ** 2 / (weights @ weights))
    draws = task.rng().multinomial(effective_rows, joint / joint.sum(), _DRAWS).reshape(-1, 2, 2, 2)

    def costs(counts: Array) -> Array:
        (negatives, false_alarms), (misses, hits) = counts.transpose(1, 2, 0)
        return np.asarray(task.objective.cost(Contingency(hits, false_alarms, misses, negatives)))

    return bool(np.mean(costs(draws.sum(axis=3)) < costs(draws.sum(axis=2))) >= _CONFIDENCE)
