"""`model="auto"`, a stack of base models that are weighted out of fold, and `model="blend"`."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from scipy.special import expit

from toolkit import (
    Array,
    Fit,
    Inputs,
    Learner,
    Model,
    Optimizer,
    ParametricModel,
    Scale,
    State,
    Task,
    ToolkitError,
    WeightedMean,
    best_shift,
    configure,
    cross_fit,
    spans,
    thread_map,
)

from .quantiles import QuantileEnsemble, design_effect
from .thresholds import DirectRule, logistic_fit, with_better_rule, with_threshold

_ROWS_AT_ONCE = 32_768

_SMALL_TABLE_ROWS, _LARGE_TABLE_ROWS = 3_000, 50_000
_CLUSTERED = 5.0  # a design effect


def _name_the_target(state: State) -> State:
    target = "event" if state.pop("is_event") else "number"
    return state | {"target": target, "fences": np.array([-np.inf, np.inf])}


def _bound_both_ends(state: State) -> State:
    if state["target"] != "range":
        return state
    ends = {"bounds": np.array([state.pop("floor"), np.inf]), "masses": [state.pop("lump"), None]}
    return state | ends


@dataclass(frozen=True, kw_only=True)
class StackedEnsemble(Model):
    """A stacked ensemble of linear models, networks and trees, weighted out of fold."""

    name = "auto"
    targets = Model.targets | {"categories", "range"}
    cross_fits = True
    migrations = (_name_the_target, _bound_both_ends)

    members: str | None = None
    """Specs joined by +, in place of the default base models."""
    add: str | None = None
    """Specs joined by +, beside them."""
    direct: bool = True
    """For events, also try a linear rule trained directly on the score."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for spec in [*_specs(self.members), *_specs(self.add)]:
            _as_learner(spec)

    @property
    def offers(self) -> frozenset[str]:
        return frozenset({"members"})

    @property
    def is_monotone(self) -> bool:
        specs = [*_specs(self.members), *_specs(self.add)]
        return all(_as_learner(spec).is_monotone for spec in specs)

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY

    def usual_optimizer(self) -> Optimizer:
        shrunk: Optimizer = configure("optimizer", "shrunk")
        return shrunk

    def for_probabilities(self) -> Model:
        return replace(self, direct=False)

    def _ensemble(self, of_quantiles: bool) -> Model:
        mean = MeanEnsemble(_specs(self.members), _specs(self.add), self.direct)
        return QuantileEnsemble(mean) if of_quantiles else mean

    def _ensemble_of(self, state: State) -> Model:
        return self._ensemble(of_quantiles=state["target"] == "range")

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        # Any score of a number but the squared error needs more than the mean.
        wants_mean = task.objective.fitness.implied_loss == task.target.loss
        ensemble = self._ensemble(of_quantiles=not (task.target.has_decision or wants_mean))
        fit = ensemble.train(task, optimizer)
        chosen = fit.result.chosen
        if not fit.state.get("direct"):
            chosen = f"{_describe_weights(fit.result.weights)} {chosen}".strip()
        stop_reason = "time" if task.out_of_time else fit.result.stop_reason
        return replace(fit, result=replace(fit.result, chosen=chosen, stop_reason=stop_reason))

    def values(self, state: State, X: Array) -> Array:
        return self._ensemble_of(state).values(state, X)

    def probabilities(self, state: State, X: Array) -> Array:
        return self._ensemble_of(state).probabilities(state, X)

    def values_are_probabilities(self, state: State) -> bool:
        return not state.get("direct")

    def member_values(self, state: State, X: Array) -> Array:
        return self._ensemble_of(state).member_values(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [self.name, *self._ensemble_of(state).relies_on(state)]


def _describe_weights(weights: dict[str, float]) -> str:
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    shares = ", ".join(f"{name} {weight:.0%}" for name, weight in ranked if weight >= 0.005)
    return f"Chosen out of fold: a blend of {shares}."


def _specs(joined: str | None) -> dict[str, str]:
    specs = [spec.strip() for spec in (joined or "").split("+") if spec.strip()]
    return dict(zip(specs, specs, strict=True))


# The stacked ensemble for a mean or a probability.


@dataclass(frozen=True)
class MeanEnsemble(Model):
    """A weighted mean of base models, each of which is fitted on every fold."""

    members: dict[str, str]
    """Specs by display name. If it is empty, the task chooses them."""
    added: dict[str, str]
    direct: bool

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        logistic = task.target.loss.logistic
        has_threshold = logistic and task.target.has_decision
        specs = (self.members or _default_specs(task)) | self.added
        learners = {name: _as_learner(spec) for name, spec in specs.items()}
        if task.directions:
            learners = {name: learner for name, learner in learners.items() if learner.is_monotone}
        tries_direct_rule = has_threshold and self.direct and not task.directions
        rules = [DirectRule()] if tries_direct_rule else []
        finished = cross_fit([*learners.values(), *rules], task)
        # Learners that a time limit cut short are missing from `finished`.
        fitted = {
            name: cross_fitted
            for name, learner in learners.items()
            for cross_fitted in finished
            if cross_fitted.learner is learner
        }
        columns = np.column_stack(
            [_mean_column(member.columns, logistic) for member in fitted.values()]
        )
        blend = replace(finished[0], columns=columns).blend(task, optimizer, list(fitted))
        state = {
            "target": "event" if logistic else "number",
            "members": [
                {"spec": specs[name], "fits": member.fits} for name, member in fitted.items()
            ],
            "blend": blend.state,
            "direct": None,
            "fences": _extrapolation_limits(task.X),
        }
        fit = replace(blend, state=state)
        if has_threshold:
            fit = with_threshold(fit, task)
        if finished[-1].learner in rules:
            fit = with_better_rule(fit, finished[-1], task)
        return fit

    def member_values(self, state: State, X: Array) -> Array:
        return _predictions(state, state["members"], X)

    def probabilities(self, state: State, X: Array) -> Array:
        weights = state["blend"]["parameters"]
        weighted = list(compress(state["members"], weights))
        blend = state["blend"] | {"parameters": weights[weights != 0]}
        return WeightedMean().values(blend, _predictions(state, weighted, X))

    def values(self, state: State, X: Array) -> Array:
        if state["direct"]:
            return DirectRule().columns(state["direct"], np.clip(X, *state["fences"]))[:, 0]
        return self.probabilities(state, X)

    def relies_on(self, state: State) -> list[str]:
        return [member["spec"].partition(":")[0] for member in state["members"]]


def _predictions(state: State, members: list[State], X: Array) -> Array:
    """Predict a column for each of these base models."""
    logistic = state["target"] == "event"
    learners = [_as_learner(member["spec"]) for member in members]
    predictions = np.empty((len(X), len(members)), order="F")

    def fill(span: slice) -> None:
        rows = np.clip(X[span], *state["fences"])
        for column, learner, member in zip(predictions.T, learners, members, strict=True):
            column[span] = _mean_column(learner.columns(member["fits"], rows), logistic)

    thread_map(fill, spans(len(X), _ROWS_AT_ONCE))
    return predictions


def _mean_column(columns: Array, is_probability: bool) -> Array:
    """Reduce a base model to one column, so that a bag is weighted as a whole."""
    mean = np.asarray(sum(columns.T) / columns.shape[1])
    return np.clip(mean, 0, 1) if is_probability else mean


def _extrapolation_limits(X: Array) -> Array:
    """Let linear models and networks extrapolate by one training range, and no further."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.array([low - (high - low), high + (high - low)])


# The default base models, and how any model plugin can serve as one.


def _default_specs(task: Task) -> dict[str, str]:
    """Choose base models for the task's loss and size.

    The keys are display names. Under a time limit, the first models are the ones kept.
    """
    is_small, is_large = len(task.y) <= _SMALL_TABLE_ROWS, len(task.y) > _LARGE_TABLE_ROWS
    if task.target.loss.logistic:
        size = "depth=7,rounds=600" if is_large else "depth=5,rounds=300,bins=64"
        specs = {
            "linear": "ridge",
            "boosted trees": f"boosted-trees:rate=0.1,features=0.33,leaf=1,{size}",
            "networks": "networks:count=3,hidden=16,penalty=1,ranks=0.3",
        }
        forest = "forest:count=40,leaf=2,rows=1,bins=64,random_cuts=true"
        if is_small:
            specs["forest"] = forest
        return specs
    if is_small:
        return {
            "linear": "ridge",
            "boosted trees": "boosted-trees:rate=0.05,depth=6,rounds=1500",
            "networks": "networks:hidden=16,penalty=0.5,iterations=250,ranks=0.5",
            "forest": "forest:count=60,features=1,rows=1,random_cuts=true",
            "flexible networks": "networks:hidden=16,penalty=0.003,iterations=600,ranks=0.5",
        }
    # One network a fold is enough here: the folds' fits are averaged, and they differ little.
    network = "networks:count=1,hidden=16"
    # Where rows move together, a network soon learns each day by heart. Elsewhere a pause in its
    # gains may be only a plateau.
    if design_effect(task, task.y) > _CLUSTERED:
        network += ",stops_early=true"
    size = "depth=8,rounds=800" if is_large else "depth=6,rounds=600,bins=128"
    return {
        "linear": "ridge",
        "boosted trees": f"boosted-trees:rate=0.1,rows=0.8,random_cuts=true,{size}",
        "networks": f"{network},penalty=0.5,iterations=150,ranks=0.5",
        "flexible networks": f"{network},penalty=0.01,iterations=300,ranks=0",
    }


def _as_learner(spec: str) -> Learner:
    """Configure a base model, with an optimizer around it if it is parametric."""
    model = configure("model", spec)
    if isinstance(model, Learner):
        return model
    if isinstance(model, ParametricModel) and model.inputs is Inputs.STANDARDISED:
        return _ParametricLearner(name=model.name, model=model)
    raise ToolkitError(f"The model {model.name} cannot be a member of auto.")


@dataclass(frozen=True, kw_only=True)
class _ParametricLearner(Learner):
    """A parametric model, with an optimizer to train it."""

    name: str = field(repr=False)
    model: ParametricModel

    def fit(self, task: Task) -> State:
        smooth = "gradient" in self.model.offers
        optimizer = configure("optimizer", "cg:iterations=300" if smooth else "cma:generations=60")
        fit = self.model.train(task, optimizer)
        state: State = {"model": fit.state, "calibration": None}
        if task.target.loss.logistic and not smooth:  # its outputs have no scale, so give them one
            centre, spread = np.mean(fit.values), np.std(fit.values) or 1.0
            scores = (fit.values - centre) / spread
            offset, slope = logistic_fit(scores, task.y, task.relative_weights)
            state["calibration"] = np.array([offset - slope * centre / spread, slope / spread])
        return state

    def predict(self, state: State, X: Array) -> Array:
        values = self.model.values(state["model"], X)
        if state["calibration"] is None:
            return values
        offset, slope = state["calibration"]
        return np.asarray(expit(offset + slope * values))


# A weighted mean of columns that are other models' predictions.


def _without_offsets(state: State) -> State:
    return state | {"offsets": 0.0}


@dataclass(frozen=True)
class Blend(WeightedMean):
    """Weights the columns, which are predictions. Weights are non-negative and sum to one."""

    name = "blend"
    migrations = (_without_offsets,)

    debias: bool | None = None
    """Shift each column by its bias first. None does so unless an optimizer has been named."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        debias = optimizer.gives_way if self.debias is None else self.debias
        plain = WeightedMean()
        if not debias or task.target.has_decision:  # which makes any shift for itself
            fit = plain.train(task, optimizer)
            return replace(fit, state=_without_offsets(fit.state))
        offsets = np.array([best_shift(task, column) for column in task.X.T])
        fit = plain.train(replace(task, X=task.X + offsets), optimizer)
        if not task.objective.others:
            offsets += best_shift(task, fit.values)
        state = fit.state | {"offsets": offsets}
        return replace(fit, state=state, values=self.values(state, task.X))

    def member_values(self, state: State, X: Array) -> Array:
        return np.asarray(X + state["offsets"])

    def values(self, state: State, X: Array) -> Array:
        return super().values(state, self.member_values(state, X))
