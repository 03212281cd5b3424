"""Train, threshold and blend models for the score you are judged on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.arrays import Array, State, Value
    from toolkit.calibration.calibrate import calibrate
    from toolkit.calibration.result import Calibration
    from toolkit.errors import PluginError, PluginWarning, ToolkitError
    from toolkit.estimators.classifier import SkillClassifier
    from toolkit.estimators.problems import TableProblem
    from toolkit.estimators.regressor import EnsembleRegressor
    from toolkit.estimators.saving import load, save
    from toolkit.estimators.scoring import scorer
    from toolkit.exporting.export import export
    from toolkit.inspection.drivers import drivers
    from toolkit.inspection.explanation import explain
    from toolkit.metrics.category_table import CategoryScore, CategoryTable
    from toolkit.metrics.contingency import Contingency, TableScore
    from toolkit.metrics.fitness import Fitness
    from toolkit.metrics.fractions import Fractions, NeighbourhoodScore
    from toolkit.metrics.labels import place_of
    from toolkit.metrics.losses import Loss, Pinball, unlinked
    from toolkit.metrics.objective import Objective
    from toolkit.metrics.quantiles import LEVELS, Quantiles, QuantileScore, level_widths
    from toolkit.metrics.residuals import Errors, ErrorScore, ProbabilityScore
    from toolkit.metrics.threshold import Rule, best_rule, best_threshold, sweep
    from toolkit.model_selection.dataset import Dataset, DataSource, load_dataset
    from toolkit.model_selection.folds import TimeBlocks
    from toolkit.model_selection.intervals import Resampled
    from toolkit.models.bagging import Bagged, bag
    from toolkit.models.decision import Decision, Threshold
    from toolkit.models.learner import CrossFit, Learner, cross_fit
    from toolkit.models.model import Fit, Inputs, Model, Node, Scale
    from toolkit.models.parametric import ModelProblem, ParametricModel
    from toolkit.models.task import Task
    from toolkit.models.weighting import EqualWeights, WeightedMean, best_shift
    from toolkit.optimization.optimize import optimize
    from toolkit.optimization.result import OptimizeResult
    from toolkit.optimization.study import Study
    from toolkit.registry.catalogue import configure, register
    from toolkit.registry.hooks import hookimpl
    from toolkit.registry.plugin import Plugin
    from toolkit.schema.columns import Schema
    from toolkit.schema.outcomes import Outcomes
    from toolkit.search.checkpoints import Checkpoint
    from toolkit.search.driver import Result, Search
    from toolkit.search.optimizer import Aim, Optimizer, PopulationOptimizer
    from toolkit.search.problem import FunctionProblem, Problem
    from toolkit.search.space import Choice, Integer, Real
    from toolkit.targets.base import Target
    from toolkit.targets.forecasts import Forecast
    from toolkit.targets.sample import ReferenceForecast, Sample
    from toolkit.threads import spans, thread_count, thread_map
    from toolkit.verification.verifying import verify
    from toolkit.workflows.comparing import compare
    from toolkit.workflows.fitting import fit
    from toolkit.workflows.predicting import predict

_EXPORTS = {
    "arrays": ["Array", "State", "Value"],
    "models.bagging": ["Bagged", "bag"],
    "search.checkpoints": ["Checkpoint"],
    "metrics.contingency": ["Contingency", "TableScore"],
    "model_selection.dataset": ["Dataset", "DataSource", "load_dataset"],
    "models.decision": ["Decision", "Threshold"],
    "metrics.fitness": ["Fitness"],
    "metrics.fractions": ["Fractions", "NeighbourhoodScore"],
    "model_selection.folds": ["TimeBlocks"],
    "model_selection.intervals": ["Resampled"],
    "metrics.labels": ["place_of"],
    "models.learner": ["CrossFit", "Learner", "cross_fit"],
    "metrics.losses": ["Loss", "Pinball", "unlinked"],
    "models.model": ["Fit", "Inputs", "Model", "Node", "Scale"],
    "metrics.objective": ["Objective"],
    "search.optimizer": ["Aim", "Optimizer", "PopulationOptimizer"],
    "search.space": ["Choice", "Integer", "Real"],
    "optimization.optimize": ["optimize"],
    "optimization.result": ["OptimizeResult"],
    "optimization.study": ["Study"],
    "calibration.calibrate": ["calibrate"],
    "calibration.result": ["Calibration"],
    "models.parametric": ["ModelProblem", "ParametricModel"],
    "search.problem": ["FunctionProblem", "Problem"],
    "metrics.residuals": ["Errors", "ErrorScore", "ProbabilityScore"],
    "search.driver": ["Result", "Search"],
    "targets.base": ["Target"],
    "models.task": ["Task"],
    "threads": ["spans", "thread_count", "thread_map"],
    "metrics.threshold": ["Rule", "best_rule", "best_threshold", "sweep"],
    "models.weighting": ["EqualWeights", "WeightedMean", "best_shift"],
    "errors": ["PluginError", "PluginWarning", "ToolkitError"],
    "estimators.classifier": ["SkillClassifier"],
    "estimators.problems": ["TableProblem"],
    "estimators.regressor": ["EnsembleRegressor"],
    "estimators.saving": ["load", "save"],
    "estimators.scoring": ["scorer"],
    "inspection.drivers": ["drivers"],
    "inspection.explanation": ["explain"],
    "exporting.export": ["export"],
    "registry.catalogue": ["configure", "register"],
    "registry.hooks": ["hookimpl"],
    "registry.plugin": ["Plugin"],
    "metrics.category_table": ["CategoryScore", "CategoryTable"],
    "metrics.quantiles": ["LEVELS", "Quantiles", "QuantileScore", "level_widths"],
    "targets.forecasts": ["Forecast"],
    "targets.sample": ["ReferenceForecast", "Sample"],
    "schema.columns": ["Schema"],
    "schema.outcomes": ["Outcomes"],
    "workflows.comparing": ["compare"],
    "workflows.fitting": ["fit"],
    "workflows.predicting": ["predict"],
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
