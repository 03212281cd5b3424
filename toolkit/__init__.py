"""Train, threshold and blend models for the score you are judged on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.core.arrays import Array, State
    from toolkit.core.contingency import Contingency
    from toolkit.core.dataset import Dataset, DataSource, load_dataset
    from toolkit.core.fitness import Errors, ErrorScore, Fitness, TableScore
    from toolkit.core.folds import TimeBlocks
    from toolkit.core.learner import Bagged, CrossFit, Learner, cross_fit
    from toolkit.core.model import Fit, Model, ParametricModel
    from toolkit.core.model_problem import ModelProblem
    from toolkit.core.objective import Objective
    from toolkit.core.optimizer import Optimizer, PopulationOptimizer, optimize
    from toolkit.core.problem import Problem
    from toolkit.core.search import Result, Search
    from toolkit.core.task import Task
    from toolkit.core.threads import spans, thread_count, thread_map
    from toolkit.core.threshold import Rule, best_rule, best_threshold, sweep
    from toolkit.errors import PluginError, PluginWarning, ToolkitError
    from toolkit.estimators.classifier import SkillClassifier
    from toolkit.estimators.regressor import EnsembleRegressor
    from toolkit.estimators.saving import load, save
    from toolkit.estimators.scoring import scorer
    from toolkit.registry.catalogue import configure, register
    from toolkit.registry.hooks import hookimpl
    from toolkit.registry.plugin import Plugin

_EXPORTS = {
    "core.arrays": ["Array", "State"],
    "core.contingency": ["Contingency"],
    "core.dataset": ["Dataset", "DataSource", "load_dataset"],
    "core.fitness": ["Errors", "ErrorScore", "Fitness", "TableScore"],
    "core.folds": ["TimeBlocks"],
    "core.learner": ["Bagged", "CrossFit", "Learner", "cross_fit"],
    "core.model": ["Fit", "Model", "ParametricModel"],
    "core.model_problem": ["ModelProblem"],
    "core.objective": ["Objective"],
    "core.optimizer": ["Optimizer", "PopulationOptimizer", "optimize"],
    "core.problem": ["Problem"],
    "core.search": ["Result", "Search"],
    "core.task": ["Task"],
    "core.threads": ["spans", "thread_count", "thread_map"],
    "core.threshold": ["Rule", "best_rule", "best_threshold", "sweep"],
    "errors": ["PluginError", "PluginWarning", "ToolkitError"],
    "estimators.classifier": ["SkillClassifier"],
    "estimators.regressor": ["EnsembleRegressor"],
    "estimators.saving": ["load", "save"],
    "estimators.scoring": ["scorer"],
    "registry.catalogue": ["configure", "register"],
    "registry.hooks": ["hookimpl"],
    "registry.plugin": ["Plugin"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    # Each name is imported on first use, so that `toolkit --help` needs no numerical library.
    if name not in _HOMES:
        raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"toolkit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(_HOMES)
