"""What `fit`, `compare` and `verify` share: estimators from options, and tables of scores."""

from collections.abc import Iterable
from typing import Any

import click

from toolkit.core.arrays import Array
from toolkit.core.fitness import Fitness, as_fitness
from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.classifier import SkillClassifier
from toolkit.estimators.regressor import EnsembleRegressor
from toolkit.evaluation.intervals import Bootstrap, Estimate
from toolkit.registry.catalogue import catalogue
from toolkit.targets.events import TableScore

fitness_option = click.option(
    "--fitness", metavar="SPEC", help="The score.  [default: csi for events, se for numbers]"
)
require_option = click.option(
    "--require", multiple=True, help="A demand such as 'far<=0.3' or '0.9<=bias<=1.1'."
)
time_limit_option = click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Share this much time among the fits, and keep the best that each has found.",
)


def wants_events(fitness: str | None) -> bool | None:
    """Whether a score is for events. Without one, the target decides."""
    return None if fitness is None else isinstance(as_fitness(fitness), TableScore)


def chosen_fitness(fitness: str | None, events: bool) -> Fitness:
    return as_fitness(fitness or ("csi" if events else "se"))


def make_estimator(fitness: Fitness, require: Iterable[str], **parameters: Any) -> Estimator:
    """An estimator whose names, options and pairing have been checked."""
    estimator: Estimator
    if isinstance(fitness, TableScore):
        estimator = SkillClassifier(fitness.spec, require=list(require) or None, **parameters)
    elif require:
        raise ToolkitError("--require is for events, and this is a regression.")
    else:
        estimator = EnsembleRegressor(fitness.spec, **parameters)
    estimator.resolve()
    return estimator


def scores_like(fitness: Fitness) -> dict[str, Fitness]:
    """`fitness`, then every other registered score of its sort, by spec."""
    sort = isinstance(fitness, TableScore)
    registered = [entry.plugin for entry in catalogue.entries("fitness").values()]
    alike = [each for each in registered if isinstance(each, TableScore) == sort]
    return {each.spec: each for each in (fitness, *alike)}


def estimates(
    bootstrap: Bootstrap, scores: dict[str, Fitness], forecast: Array
) -> dict[str, Estimate]:
    return {name: bootstrap.score(each, forecast).estimate() for name, each in scores.items()}


def verdict(fitness: Fitness, difference: Estimate) -> str:
    """Of a paired difference from something else."""
    if not difference.sign or fitness.ideal is not None:
        return "not clearly different from"
    return "better than" if fitness.merit(difference.value) > 0 else "worse than"
