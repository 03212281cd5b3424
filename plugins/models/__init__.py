"""The built-in models."""

from collections.abc import Iterator

from toolkit import Model, hookimpl


@hookimpl
def toolkit_models() -> Iterator[Model]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from .bags import BaggedMlp, BaggedOls, BaggedTrees
    from .blend import Blend
    from .boosting import BoostedTrees
    from .emos import Emos
    from .forest import Forest
    from .formula import Formula
    from .networks import Linear, Mlp
    from .smooth import Networks, Ridge
    from .stacking import StackedEnsemble

    yield from (StackedEnsemble(), Mlp(), Linear(), Blend())
    yield from (BaggedOls(), BaggedMlp(), BaggedTrees())
    yield from (BoostedTrees(), Forest(), Networks(), Ridge(), Formula(), Emos())
