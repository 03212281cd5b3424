"""Which estimator serves which kind of target."""

from typing import Any

from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.classifier import SkillClassifier
from toolkit.estimators.regressor import EnsembleRegressor
from toolkit.metrics.fitness import Fitness

ESTIMATORS = (SkillClassifier, EnsembleRegressor)


def estimator_for(fitness: Fitness, *others: Fitness, **parameters: Any) -> Estimator:
    """An estimator whose names, options and pairing have been checked.

    A parameter that it does not have is left out, unless that would drop a requirement.
    """
    estimator: Estimator = next(cls for cls in ESTIMATORS if fitness.target.name in cls.targets)()
    own = {key: value for key, value in parameters.items() if key in estimator.get_params()}
    if parameters.get("require") and "require" not in own:
        raise ToolkitError("--require is for events, and this is a regression.")
    estimator.set_params(fitness=[fitness, *others] if others else fitness, **own).resolve()
    return estimator
