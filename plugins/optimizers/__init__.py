"""The built-in optimizers."""

from collections.abc import Iterator

from toolkit import Optimizer, hookimpl


@hookimpl
def toolkit_optimizers() -> Iterator[Optimizer]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from . import weightings
    from .algorithms import EaMuCommaLambda, EaMuPlusLambda, EaSimple
    from .auto import Auto
    from .cma import Cma
    from .genetic import BinaryGa, RealGa
    from .gradient import ConjugateGradient
    from .nsga2 import Nsga2

    yield from (Auto(), RealGa(), BinaryGa(), ConjugateGradient(), Cma(), Nsga2())
    yield from (EaSimple(), EaMuPlusLambda(), EaMuCommaLambda())
    yield from (weightings.W1(), weightings.W2(), weightings.W3(), weightings.W4())
    yield from weightings.PRESETS
    yield from (weightings.Exact(), weightings.Greedy(), weightings.Shrunk())
