"""The built-in optimizers."""

from collections.abc import Iterator

from toolkit import Optimizer, hookimpl


@hookimpl
def toolkit_optimizers() -> Iterator[Optimizer]:
    # Imported here, so that a command that needs none of them does not wait for them.
    from . import weightings
    from .auto import Auto
    from .cma import Cma, IpopCma
    from .discrete import Discrete
    from .gauss_newton import GaussNewton
    from .genetic import BinaryGa, EaMuCommaLambda, EaMuPlusLambda, EaSimple, Nsga2, RealGa
    from .gradient import ConjugateGradient
    from .large_scale import LargeScale
    from .restarts import DifferentialEvolution, Slsqp
    from .surrogate import Surrogate

    yield from (Auto(), RealGa(), BinaryGa(), ConjugateGradient(), Cma(), Nsga2())
    yield from (IpopCma(), Slsqp(), DifferentialEvolution(), Surrogate())
    yield from (Discrete(), LargeScale(), GaussNewton())
    yield from (EaSimple(), EaMuPlusLambda(), EaMuCommaLambda())
    yield from (weightings.W1(), weightings.W2(), weightings.W3(), weightings.W4())
    yield from weightings.PRESETS
    yield from (weightings.Exact(), weightings.Greedy(), weightings.Shrunk())
