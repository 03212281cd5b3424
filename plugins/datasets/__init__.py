"""The built-in data sets."""

from collections.abc import Iterator
from functools import partial

from toolkit import DataSource, hookimpl


@hookimpl
def toolkit_datasets() -> Iterator[DataSource]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from . import real, simulated

    yield DataSource("hail", real.hail)
    yield DataSource("hail-sim", simulated.hail_sim)
    yield DataSource("hail-plains", real.hail_plains)
    yield DataSource("hail-plains-size", real.hail_plains_size)
    yield DataSource("fog", real.fog)
    for number, description in simulated.DESCRIPTIONS.items():
        load = partial(simulated.stelmach, number)
        yield DataSource(f"sim-{number}", load, f"Simulated: {description}.")
    yield DataSource("computer", real.computer)
    yield DataSource("concrete", real.concrete)
    yield DataSource("housing", real.housing)
    for species in ("setosa", "versicolor", "virginica"):
        description = f"Petal width of 50 Iris {species} flowers (Fisher 1936)."
        yield DataSource(f"iris-{species}", partial(real.iris, species), description)
