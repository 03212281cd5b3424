"""The kinds of target. `base` has the interface, and each built-in kind is whole in one place."""

from collections.abc import Iterator

from toolkit.registry.hooks import hookimpl


@hookimpl
def toolkit_targets() -> Iterator[object]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from toolkit.targets.binary.probability_target import Probability
    from toolkit.targets.binary.target import Event
    from toolkit.targets.continuous import Number
    from toolkit.targets.multiclass.target import Categories
    from toolkit.targets.quantile.target import Distribution

    yield from (Event(), Categories(), Number(), Distribution(), Probability())
