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
    from .differential import DifferentialEvolution
    from .genetic import BinaryGa, RealGa
    from .gradient import ConjugateGradient
    from .ipop import IpopCma
    from .nsga2 import Nsga2
    from .slsqp import Slsqp
    from .surrogate import Surrogate

    yield from (Auto(), RealGa(), BinaryGa(), ConjugateGradient(), Cma(), Nsga2())
    yield from (IpopCma(), Slsqp(), DifferentialEvolution(), Surrogate())
    yield from (EaSimple(), EaMuPlusLambda(), EaMuCommaLambda())
    yield from (weightings.W1(), weightings.W2(), weightings.W3(), weightings.W4())
    yield from weightings.PRESETS
    yield from (weightings.Exact(), weightings.Greedy(), weightings.Shrunk())
