"""Which estimator serves which kind of target."""

from collections.abc import Sequence

from toolkit.errors import ToolkitError
from toolkit.estimators.base import Estimator
from toolkit.estimators.classifier import SkillClassifier
from toolkit.estimators.regressor import EnsembleRegressor
from toolkit.metrics.fitness import Fitness
from toolkit.targets.base import Target

ESTIMATORS = (SkillClassifier, EnsembleRegressor)


def estimator_for(target: Target, scores: Sequence[Fitness], **parameters: object) -> Estimator:
    """Make an estimator whose names, options and pairing have been checked.

    A parameter that it does not have is left out, unless that would drop a requirement.
    """
    estimator = SkillClassifier() if target.has_decision else EnsembleRegressor()
    own = {key: value for key, value in parameters.items() if key in estimator.get_params()}
    if parameters.get("require") and "require" not in own:
        raise ToolkitError("--require is for events, and this is a regression.")
    estimator.set_params(fitness=list(scores) if scores[1:] else scores[0], **own).resolve(target)
    return estimator
