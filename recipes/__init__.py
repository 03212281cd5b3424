"""The built-in experiments: two papers, a hail index, a runoff model and a benchmark."""

from collections.abc import Iterator

import click

from toolkit import hookimpl


@hookimpl
def toolkit_recipes() -> Iterator[click.Command]:
    # Imported here, so that a library user does not wait for the command line's modules.
    from .benchmark import benchmark
    from .ensemble_ga import ensemble_ga
    from .hail_ga import hail_ga
    from .hail_index import hail_index
    from .runoff.recipe import runoff

    yield from (hail_ga, ensemble_ga, hail_index, runoff, benchmark)
