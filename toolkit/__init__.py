"""Train, threshold and blend models for the score you are judged on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.calibration.calibrate import Calibration, calibrate
    from toolkit.calibration.linearisation import Linearisation, SeriesOptimizer, SimulatedSeries
    from toolkit.core.arrays import Array, State, Value
    from toolkit.core.errors import PluginError, PluginWarning, ToolkitError
    from toolkit.core.fitness.contingency import Contingency, TableScore
    from toolkit.core.fitness.labels import place_of
    from toolkit.core.fitness.objective import Objective
    from toolkit.core.fitness.residuals import Errors, ErrorScore, ProbabilityScore
    from toolkit.core.fitness.scores import Fitness, Loss, Pinball, unlinked
    from toolkit.core.fitness.thresholds import Rule, best_rule, best_threshold, sweep
    from toolkit.core.models.folds import TimeBlocks
    from toolkit.core.models.learner import Bagged, CrossFit, Learner, bag, cross_fit
    from toolkit.core.models.model import Decision, Fit, Inputs, Model, Node, Scale, Threshold
    from toolkit.core.models.parametric import (
        EqualWeights,
        ModelProblem,
        ParametricModel,
        WeightedMean,
        best_shift,
    )
    from toolkit.core.models.task import Task
    from toolkit.core.registry.catalogue import configure, register
    from toolkit.core.registry.hooks import hookimpl
    from toolkit.core.registry.plugin import Plugin, Within
    from toolkit.core.runs.archive import Checkpoint
    from toolkit.core.search.driver import Progress, Result, Search, Trials
    from toolkit.core.search.optimizer import Aim, Optimizer, PopulationOptimizer
    from toolkit.core.search.problem import Problem
    from toolkit.core.threads import SeededGlobals, spans, thread_count, thread_map
    from toolkit.data.datasets import Dataset, DataSource, load_dataset
    from toolkit.data.distributions import LEVELS, Quantiles, QuantileScore, level_widths
    from toolkit.data.forecasts import Forecast
    from toolkit.data.grids.windows import Fractions, NeighbourhoodScore
    from toolkit.data.outcomes import Outcomes
    from toolkit.data.schema import Schema
    from toolkit.forecasting.adapters import TableProblem, scorer
    from toolkit.forecasting.compare import CompareResult, compare
    from toolkit.forecasting.estimators import EnsembleRegressor, SkillClassifier
    from toolkit.forecasting.export.source import export
    from toolkit.forecasting.fit import FitResult, fit
    from toolkit.forecasting.forecaster import Forecaster
    from toolkit.forecasting.inspection.effects import drivers
    from toolkit.forecasting.inspection.explain import Explanation, explain
    from toolkit.forecasting.model_file import load, save
    from toolkit.forecasting.predict import predict
    from toolkit.forecasting.verify import Verification, verify
    from toolkit.optimization.optimize import optimize
    from toolkit.optimization.problems import FunctionProblem
    from toolkit.optimization.result import OptimizeResult
    from toolkit.optimization.space import Choice, Integer, Permutation, Real
    from toolkit.optimization.study import Study
    from toolkit.reports.results import Findings
    from toolkit.targets.target import Target
    from toolkit.verification.bootstrap import Resampled
    from toolkit.verification.category_scores import CategoryScore, CategoryTable
    from toolkit.verification.target import ReferenceForecast, Sample

_EXPORTS = {
    "calibration.calibrate": ["Calibration", "calibrate"],
    "calibration.linearisation": ["Linearisation", "SeriesOptimizer", "SimulatedSeries"],
    "core.arrays": ["Array", "State", "Value"],
    "core.errors": ["PluginError", "PluginWarning", "ToolkitError"],
    "verification.category_scores": ["CategoryScore", "CategoryTable"],
    "core.fitness.contingency": ["Contingency", "TableScore"],
    "core.fitness.labels": ["place_of"],
    "core.fitness.objective": ["Objective"],
    "data.distributions": ["LEVELS", "QuantileScore", "Quantiles", "level_widths"],
    "core.fitness.residuals": ["ErrorScore", "Errors", "ProbabilityScore"],
    "core.fitness.scores": ["Loss", "Pinball", "unlinked", "Fitness"],
    "core.fitness.thresholds": ["Rule", "best_rule", "best_threshold", "sweep"],
    "core.models.folds": ["TimeBlocks"],
    "core.models.learner": ["Bagged", "CrossFit", "Learner", "bag", "cross_fit"],
    "core.models.model": ["Decision", "Threshold", "Fit", "Inputs", "Model", "Node", "Scale"],
    "core.models.parametric": [
        "EqualWeights",
        "ModelProblem",
        "ParametricModel",
        "WeightedMean",
        "best_shift",
    ],
    "core.models.task": ["Task"],
    "core.registry.catalogue": ["configure", "register"],
    "core.registry.hooks": ["hookimpl"],
    "core.registry.plugin": ["Plugin", "Within"],
    "core.runs.archive": ["Checkpoint"],
    "core.search.driver": ["Progress", "Result", "Search", "Trials"],
    "core.search.optimizer": ["Aim", "Optimizer", "PopulationOptimizer"],
    "core.search.problem": ["Problem"],
    "core.threads": ["SeededGlobals", "spans", "thread_count", "thread_map"],
    "data.datasets": ["DataSource", "Dataset", "load_dataset"],
    "data.forecasts": ["Forecast"],
    "data.grids.windows": ["Fractions", "NeighbourhoodScore"],
    "data.outcomes": ["Outcomes"],
    "data.schema": ["Schema"],
    "forecasting.adapters": ["TableProblem", "scorer"],
    "forecasting.compare": ["CompareResult", "compare"],
    "forecasting.estimators": ["EnsembleRegressor", "SkillClassifier"],
    "forecasting.export.source": ["export"],
    "forecasting.fit": ["FitResult", "fit"],
    "forecasting.forecaster": ["Forecaster"],
    "forecasting.inspection.effects": ["drivers"],
    "forecasting.inspection.explain": ["Explanation", "explain"],
    "forecasting.model_file": ["load", "save"],
    "forecasting.predict": ["predict"],
    "forecasting.verify": ["Verification", "verify"],
    "optimization.optimize": ["optimize"],
    "optimization.problems": ["FunctionProblem"],
    "optimization.result": ["OptimizeResult"],
    "optimization.space": ["Choice", "Integer", "Permutation", "Real"],
    "optimization.study": ["Study"],
    "reports.results": ["Findings"],
    "targets.target": ["Target"],
    "verification.bootstrap": ["Resampled"],
    "verification.target": ["ReferenceForecast", "Sample"],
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
