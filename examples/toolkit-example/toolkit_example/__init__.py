"""An example of each kind of plugin that people write most."""

from collections.abc import Iterator

import click

import toolkit

from .differential_evolution import DifferentialEvolution
from .ellipse import Ellipse
from .recipe import cost_curve
from .scores import expense, f2


@toolkit.hookimpl
def toolkit_fitness() -> Iterator[toolkit.Fitness]:
    yield toolkit.TableScore("expense", expense, greater_is_better=False)
    yield toolkit.TableScore("f2", f2, range=(0, 1))


@toolkit.hookimpl
def toolkit_models() -> Iterator[toolkit.Model]:
    yield Ellipse()


@toolkit.hookimpl
def toolkit_optimizers() -> Iterator[toolkit.Optimizer]:
    yield DifferentialEvolution()


@toolkit.hookimpl
def toolkit_recipes() -> Iterator[click.Command]:
    yield cost_curve
