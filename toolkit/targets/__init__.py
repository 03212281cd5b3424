"""The kinds of target. `target` has the interface, and each built-in kind is one class."""

from collections.abc import Iterator

from toolkit.core.registry.hooks import hookimpl


@hookimpl
def toolkit_targets() -> Iterator[object]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from toolkit.targets.classes import Categories
    from toolkit.targets.distribution import Distribution
    from toolkit.targets.event import Event
    from toolkit.targets.probability import Probability
    from toolkit.targets.target import Number

    yield from (Event(), Categories(), Number(), Distribution(), Probability())
