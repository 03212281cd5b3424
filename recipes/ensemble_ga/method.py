"""The paper's method: split, bag, weight in each way, and measure."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from toolkit import (
    Array,
    Dataset,
    EnsembleRegressor,
    Errors,
    Objective,
    State,
    Task,
    ToolkitError,
    WeightedMean,
    configure,
)
from toolkit.experiment import Fold, fitted_on

from .paper import VALIDATION_ROWS

OLS = "ols"
_ONE_FIT_TO_ALL_ROWS = "bagged-ols:members=1,bootstrap=false"


@dataclass(frozen=True)
class Batch:
    dataset: int
    model: str
    repeats: range
    fitness: str
    weightings: tuple[str, ...]
    seed: int


def run_batch(datasets: Sequence[Dataset], batch: Batch) -> list[State]:
    return [_run_split(datasets[batch.dataset], batch, repeat) for repeat in batch.repeats]


def _run_split(data: Dataset, batch: Batch, repeat: int) -> State:
    # Every kind of member gets the same splits, whatever else is in the study.
    rng = np.random.default_rng([batch.seed, zlib.crc32(data.name.encode()), repeat])
    rows = _split(data, rng)
    train, validation = map(data.take, rows)
    seed = int(rng.integers(2**32))

    model = _ONE_FIT_TO_ALL_ROWS if batch.model == OLS else batch.model
    bag = fitted_on(EnsembleRegressor(model=model, optimizer="w1", random_state=seed), train)
    predictions = bag.member_predictions(data.X)
    fitted, unseen = (predictions[each] for each in rows)
    objective, names = Objective.of(batch.fitness), tuple(map(str, range(fitted.shape[1])))
    y = train.y.astype(np.float64)
    task = Task(np.asfortranarray(fitted), y, objective, train.weights, names=names, seed=seed)
    weights = np.array(
        [
            WeightedMean().train(task, configure("optimizer", weighting)).state["parameters"]
            for weighting in (["w1"] if batch.model == OLS else batch.weightings)
        ]
    )
    return {
        "dataset": data.name,
        "model": batch.model,
        "rse": _error("se", train, weights @ fitted.T).tolist(),
        "mae": _error("mae", validation, weights @ unseen.T).tolist(),
        "weights": np.sort(weights)[:, ::-1].astype(np.float32),
        "held_out_share": len(validation.y) / len(train.y),
    }


def _split(data: Dataset, rng: np.random.Generator) -> Fold:
    """Ten rows at random; or, where rows have groups, whole groups until there are ten rows."""
    units = np.arange(len(data.y)) if data.groups is None else data.groups
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    chosen = order[: np.searchsorted(sizes[order].cumsum(), VALIDATION_ROWS) + 1]
    held_out = np.isin(unit_of_row, chosen)
    if held_out.all():
        raise ToolkitError(f"{data.name} has too few groups to hold any out.")
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _error(score: str, data: Dataset, predictions: Array) -> Array:
    return np.asarray(configure("fitness", score)(Errors(data.y, predictions, data.weights)))
