"""The built-in data sets."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from toolkit import hookimpl

if TYPE_CHECKING:
    from toolkit import DataSource


@hookimpl
def toolkit_datasets() -> Iterator["DataSource"]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from toolkit import DataSource

    from . import tables

    yield DataSource("hail", tables.hail)
    yield DataSource("hail-sim", tables.hail_sim)
    yield DataSource("hail-plains", tables.hail_plains)
    yield DataSource("hail-plains-size", tables.hail_plains_size)
    yield DataSource("fog", tables.fog)
    yield DataSource("soundings", tables.soundings)
    yield DataSource("airports", tables.airports)
    yield DataSource("seoul", tables.seoul)
    for number, description in tables.DESCRIPTIONS.items():
        load = partial(tables.stelmach, number)
        yield DataSource(f"sim-{number}", load, f"Simulated: {description}.")
    yield DataSource("computer", tables.computer)
    yield DataSource("concrete", tables.concrete)
    yield DataSource("housing", tables.housing)
    for species in ("setosa", "versicolor", "virginica"):
        description = f"Petal width of 50 Iris {species} flowers (Fisher 1936)."
        yield DataSource(f"iris-{species}", partial(tables.iris, species), description)
