"""The built-in models."""

from collections.abc import Iterator

from toolkit import Model, hookimpl

from .bags import BaggedMlp, BaggedOls, BaggedTrees
from .blend import Blend
from .networks import Linear, Mlp


@hookimpl
def toolkit_models() -> Iterator[Model]:
    yield from (Mlp(), Linear(), Blend(), BaggedOls(), BaggedMlp(), BaggedTrees())
