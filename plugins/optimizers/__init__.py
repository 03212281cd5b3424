"""The built-in optimizers."""

from collections.abc import Iterator

from toolkit import Optimizer, hookimpl

from . import weightings
from .auto import Auto
from .cma import Cma
from .genetic import BinaryGa, RealGa
from .gradient import ConjugateGradient


@hookimpl
def toolkit_optimizers() -> Iterator[Optimizer]:
    yield from (Auto(), RealGa(), BinaryGa(), ConjugateGradient(), Cma())
    yield from (weightings.W1(), weightings.W2(), weightings.W3(), weightings.W4())
    yield from weightings.PRESETS
    yield from (weightings.Exact(), weightings.Greedy(), weightings.Shrunk())
