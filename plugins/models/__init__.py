"""The built-in models."""

from collections.abc import Iterator

from toolkit import Model, hookimpl


@hookimpl
def toolkit_models() -> Iterator[Model]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from .bags import BaggedMlp, BaggedOls, BaggedTrees
    from .emos import Emos
    from .formula import Formula
    from .networks import Linear, Mlp, Networks, Ridge
    from .stacking import Blend, StackedEnsemble
    from .trees import BoostedTrees, Forest

    yield from (StackedEnsemble(), Mlp(), Linear(), Blend())
    yield from (BaggedOls(), BaggedMlp(), BaggedTrees())
    yield from (BoostedTrees(), Forest(), Networks(), Ridge(), Formula(), Emos())
