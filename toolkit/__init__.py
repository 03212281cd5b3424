"""Train, threshold and blend models for the score you are judged on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.core.arrays import Array, State
    from toolkit.core.bagging import Bagged, bag
    from toolkit.core.checkpoints import Checkpoint
    from toolkit.core.contingency import Contingency
    from toolkit.core.dataset import Dataset, DataSource, load_dataset
    from toolkit.core.decision import Decision, Threshold
    from toolkit.core.fitness import Fitness
    from toolkit.core.folds import TimeBlocks
    from toolkit.core.labels import place_of
    from toolkit.core.learner import CrossFit, Learner, cross_fit
    from toolkit.core.losses import Loss, Pinball, unlinked
    from toolkit.core.model import Fit, Inputs, Model, Node, Scale
    from toolkit.core.objective import Objective
    from toolkit.core.optimizer import Aim, Optimizer, PopulationOptimizer, optimize
    from toolkit.core.parametric import ModelProblem, ParametricModel
    from toolkit.core.problem import FunctionProblem, Problem
    from toolkit.core.residuals import Errors
    from toolkit.core.search import Result, Search
    from toolkit.core.target import Target
    from toolkit.core.task import Task
    from toolkit.core.threads import spans, thread_count, thread_map
    from toolkit.core.threshold import Rule, best_rule, sweep
    from toolkit.core.weighting import EqualWeights, WeightedMean
    from toolkit.errors import PluginError, PluginWarning, ToolkitError
    from toolkit.estimators.classifier import SkillClassifier
    from toolkit.estimators.problems import TableProblem
    from toolkit.estimators.regressor import EnsembleRegressor
    from toolkit.estimators.saving import load, save
    from toolkit.estimators.scoring import scorer
    from toolkit.explaining.drivers import drivers
    from toolkit.explaining.explanation import explain
    from toolkit.exporting.export import export
    from toolkit.registry.catalogue import configure, register
    from toolkit.registry.hooks import hookimpl
    from toolkit.registry.plugin import Plugin
    from toolkit.targets.categories.table import CategoryScore, CategoryTable
    from toolkit.targets.events import TableScore, best_threshold
    from toolkit.targets.numbers import ErrorScore
    from toolkit.targets.ranges import LEVELS, Quantiles, QuantileScore, level_widths
    from toolkit.verification.comparing import compare
    from toolkit.verification.fitting import fit
    from toolkit.verification.predicting import predict
    from toolkit.verification.verifying import verify

_EXPORTS = {
    "core.arrays": ["Array", "State"],
    "core.bagging": ["Bagged", "bag"],
    "core.checkpoints": ["Checkpoint"],
    "core.contingency": ["Contingency"],
    "core.dataset": ["Dataset", "DataSource", "load_dataset"],
    "core.decision": ["Decision", "Threshold"],
    "core.fitness": ["Fitness"],
    "core.folds": ["TimeBlocks"],
    "core.labels": ["place_of"],
    "core.learner": ["CrossFit", "Learner", "cross_fit"],
    "core.losses": ["Loss", "Pinball", "unlinked"],
    "core.model": ["Fit", "Inputs", "Model", "Node", "Scale"],
    "core.objective": ["Objective"],
    "core.optimizer": ["Aim", "Optimizer", "PopulationOptimizer", "optimize"],
    "core.parametric": ["ModelProblem", "ParametricModel"],
    "core.problem": ["FunctionProblem", "Problem"],
    "core.residuals": ["Errors"],
    "core.search": ["Result", "Search"],
    "core.target": ["Target"],
    "core.task": ["Task"],
    "core.threads": ["spans", "thread_count", "thread_map"],
    "core.threshold": ["Rule", "best_rule", "sweep"],
    "core.weighting": ["EqualWeights", "WeightedMean"],
    "errors": ["PluginError", "PluginWarning", "ToolkitError"],
    "estimators.classifier": ["SkillClassifier"],
    "estimators.problems": ["TableProblem"],
    "estimators.regressor": ["EnsembleRegressor"],
    "estimators.saving": ["load", "save"],
    "estimators.scoring": ["scorer"],
    "explaining.drivers": ["drivers"],
    "explaining.explanation": ["explain"],
    "exporting.export": ["export"],
    "registry.catalogue": ["configure", "register"],
    "registry.hooks": ["hookimpl"],
    "registry.plugin": ["Plugin"],
    "targets.categories.table": ["CategoryScore", "CategoryTable"],
    "targets.ranges": ["LEVELS", "Quantiles", "QuantileScore", "level_widths"],
    "targets.events": ["TableScore", "best_threshold"],
    "targets.numbers": ["ErrorScore"],
    "verification.comparing": ["compare"],
    "verification.fitting": ["fit"],
    "verification.predicting": ["predict"],
    "verification.verifying": ["verify"],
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
