"""A model that starts from the forecast in use, and departs from it as far as unseen rows justify.

There are three forecasts, each freer than the last: the baseline as it was issued, a regression
on it and its recent errors, and the user's model. Rows that were held out give the model its share
beside the regression. Unless that blend is clearly better, the baseline is kept as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from toolkit.core.arrays import Array, State, Value
from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.models.folds import TimeBlocks
from toolkit.core.models.learner import Learner
from toolkit.core.models.model import Decision, Fit, Inputs, Model, Wrapper
from toolkit.core.models.task import Task
from toolkit.core.search.optimizer import Optimizer
from toolkit.data.datasets import Dataset
from toolkit.data.forecasts import Issued
from toolkit.targets.target import Target
from toolkit.verification.bootstrap import Bootstrap

_FORWARD_FOLDS = 2
_SHARES = np.arange(11) / 10
_CONFIDENCE = 0.95
_STANDARD_ERRORS = 3.0
_KEY = "baseline"


@dataclass(frozen=True)
class FromBaseline(Wrapper):
    """The last `width` features are the baseline's columns, which `issue` reads."""

    regression: Model
    issue: Callable[[Array], Issued]
    width: int
    encoded: tuple[str, ...]
    """The other features that are made from those columns."""
    recent: tuple[str, ...]
    """The features of recent errors."""

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        is_in_time = isinstance(task.cv, TimeBlocks)
        # A learner of a number weights its members on the rows that they were fitted to.
        is_held_out = task.target.has_decision or not isinstance(self.model, Learner)
        folds = [] if is_held_out else task.folds()
        if isinstance(task.cv, TimeBlocks):
            folds = TimeBlocks(_FORWARD_FOLDS, task.cv.gap).forward(cast(Array, task.groups))
        fits = 1 if is_held_out else 1 + len(folds)
        learned, simple = self._fit_regression(task)
        fit = self._fit_model(task.with_share_of_time(fits), optimizer, learned)

        unseen = np.full((2, *fit.values.shape), np.nan)
        for number, (train, test) in enumerate(folds):
            part = task.split(train, test).with_share_of_time(len(folds) - number)
            # On a large table, the model's own folds stop short of the later rows.
            has_values = is_held_out and not np.isnan(fit.values[test]).all()
            unseen[:, test] = self._predict_fold(
                part, optimizer, fit.values[test] if has_values else None
            )
        if np.isnan(unseen).all():
            unseen, is_in_time = np.array([simple, fit.values]), False
        rows = np.flatnonzero(~np.isnan(unseen.sum(axis=0)).reshape(len(task.y), -1).any(axis=1))
        scored, unseen = task.outcomes(rows), unseen[:, rows]
        share = _best_share(cast(Target, task.target), scored, *unseen)

        values, decision = _blend(simple, fit.values, share), fit.decision
        if share < 1:
            decision = task.target.expected_decision(*task.where_known(values))
        issued, is_kept = self.issue(task.X[:, -self.width :]), False
        if issued.values is not None and not task.objective.constraints:
            # As in `verify`, one column gets its best cut, and several their best expected score.
            is_expected = issued.values.ndim > 1
            rival_decision = issued.decision or _decision(task, issued.values, is_expected)
            rival = rival_decision.forecast(issued.values[rows])
            is_kept = not _is_clearly_better(scored, _blend(unseen[0], unseen[1], share), rival)
            if is_kept:
                values, decision = issued.values, rival_decision
        is_probability = issued.probabilities is not None
        choice = {"share": share, "is_kept": is_kept, "is_probability": is_probability}
        state = fit.state | {_KEY: fit.state[_KEY] | choice}
        chosen = _describe(share, is_kept, is_in_time)
        if not is_kept:
            chosen += f" {fit.result.chosen}"
        return Fit(state, replace(fit.result, chosen=chosen.strip()), values, decision)

    def _fit_regression(self, task: Task) -> tuple[State, Array]:
        """Learn how the baseline is read, and fit the regression. Give its values too."""
        issued = self.issue(task.X[:, -self.width :])
        features, names = np.column_stack(list(issued.features.values())), tuple(issued.features)
        recent = [k for k, name in enumerate(task.names) if name in self.recent]
        known = np.ma.masked_invalid(features)
        all_names, is_related = (*task.names[: -self.width], *names), _is_related(task, features)
        hidden = () if is_related else (*self.encoded, *names)
        scaling: State = {
            "centres": known.mean(axis=0).filled(0),
            "scales": np.ma.masked_equal(known.std(axis=0), 0).filled(1),
            "recent": recent,
            "hidden": [k for k, name in enumerate(all_names) if name in hidden],
            "slope": _slope(task, features[:, 0]) if is_related else 0.0,
        }
        simple_names = (*names, *(task.names[k] for k in recent))
        plain = replace(task, effects=None, checkpoint=None, directions={})
        simple_task = replace(plain, X=self._inputs(scaling, task.X)[0], names=simple_names)
        simple = self.regression.train(simple_task, self.regression.chosen_optimizer("auto"))
        return scaling | {"regression": simple.state}, simple.values

    def _fit_model(self, task: Task, optimizer: Optimizer, learned: State) -> Fit:
        """`learned` is the state that `_fit_regression` gave."""
        _, X, offset = self._inputs(learned, task.X)
        names = (*task.names[: -self.width], *self.issue(task.X[:1, -self.width :]).features)
        fit = self.model.train(replace(task, X=X, y=task.y - offset, names=names), optimizer)
        state = fit.state | {_KEY: learned}
        return replace(fit, state=state, values=_add_offset(fit.values, offset))

    def _predict_fold(
        self, task: Task, optimizer: Optimizer, values: Array | None
    ) -> Array | float:
        """Give both forecasts of the task's validation rows, or NaN if it has too few rows.

        The model is fitted only if its out-of-fold `values` for them are not given.
        """
        X, task = cast(Task, task.validation).X, replace(task, validation=None)
        try:
            if task.target.is_learnable(task.weighted_y):
                learned, _ = self._fit_regression(task)
                if values is None:
                    return self._both(self._fit_model(task, optimizer, learned).state, X)
                simple = self.regression.values(learned["regression"], self._inputs(learned, X)[0])
                return np.array([simple, values])
        except ToolkitError as error:
            if isinstance(error, PluginError):
                raise
        return np.nan

    def _inputs(self, scaling: State, X: Array) -> tuple[Array, Array, Array]:
        """Make the regression's features, the model's, and what is added to the model's values."""
        features = np.column_stack(list(self.issue(X[:, -self.width :]).features.values()))
        standardised = np.nan_to_num((features - scaling["centres"]) / scaling["scales"])
        simple = features if self.regression.inputs is Inputs.RAW else standardised
        simple = np.asfortranarray(np.hstack([simple, X[:, scaling["recent"]]]))
        full = np.asfortranarray(np.hstack([X[:, : -self.width], standardised]))
        full[:, scaling["hidden"]] = 0
        return simple, full, scaling["slope"] * features[:, 0]

    def _both(self, state: State, X: Array) -> Array:
        simple_X, X, offset = self._inputs(state[_KEY], X)
        simple = self.regression.values(state[_KEY]["regression"], simple_X)
        return np.array([simple, _add_offset(self.model.values(state, X), offset)])

    def probabilities(self, state: State, X: Array) -> Array:
        """A baseline that is kept gives its own, if it has any."""
        if repeats_probabilities(state):
            return cast(Array, self.issue(X[:, -self.width :]).probabilities)
        simple, values = self._both(state, X)
        return _blend(simple, values, state[_KEY]["share"])

    def values_are_probabilities(self, state: State) -> bool:
        return not state[_KEY]["is_kept"]

    def values(self, state: State, X: Array) -> Array:
        if state[_KEY]["is_kept"]:
            return cast(Array, self.issue(X[:, -self.width :]).values)
        return self.probabilities(state, X)

    def member_values(self, state: State, X: Array) -> Array:
        _, X, offset = self._inputs(state[_KEY], X)
        return _add_offset(self.model.member_values(state, X), offset)

    def features_read(self, state: State) -> None:
        return None

    def check_state(self, state: State, names: Sequence[str]) -> None:
        if _KEY not in state:
            raise ValueError("it has nothing for its baseline")

    def relies_on(self, state: State) -> list[str]:
        return [*self.model.relies_on(state), *self.regression.relies_on(state[_KEY]["regression"])]


def repeats_baseline(state: State) -> bool:
    """Tell whether a fitted model forecasts just as its baseline does."""
    learned = state.get(_KEY)
    return isinstance(learned, dict) and bool(learned.get("is_kept"))


def repeats_probabilities(state: State) -> bool:
    """Tell whether a fitted model's probabilities, too, are its baseline's."""
    return repeats_baseline(state) and bool(state[_KEY].get("is_probability"))


def _is_related(task: Task, features: Array) -> bool:
    """Test whether a baseline goes with the outcome at all. If not, it is only noise to a model."""
    outcomes = task.target.as_numbers(task.y)
    with np.errstate(all="ignore"):
        columns = np.ma.masked_invalid(np.column_stack([features, outcomes]))
        covariances = np.cov(columns.anom(axis=0).filled(0).T, aweights=task.weights)
        spreads = np.sqrt(np.diag(covariances))
        correlations = covariances / np.outer(spreads, spreads)
    across = correlations[: features.shape[1], features.shape[1] :]
    return bool((np.abs(across) * np.sqrt(len(outcomes)) > _STANDARD_ERRORS).any())


def _slope(task: Task, estimates: Array) -> float:
    """Find the multiple of the baseline that the model need not learn, as trees could not.

    It is zero unless only the errors matter, and not where the target lies.
    """
    if not cast(Target, task.target).is_offset_free(task.objective.fitness):
        return 0.0
    (variance, covariance), _ = np.cov(estimates, task.y, aweights=task.weights)
    return float(covariance / variance) if np.ptp(estimates) else 0.0


def _add_offset(values: Array, offset: Array) -> Array:
    return np.asarray((values.T + offset).T)


def _blend(simple: Array, values: Array, share: float) -> Array:
    """Exact where the two agree, as they may on a bound."""
    return values if share == 1 else np.asarray(simple + share * (values - simple))


def _decision(task: Task, values: Array, is_expected: bool) -> Decision:
    expected = task.target.expected_decision(task, values) if is_expected else None
    return expected or task.target.decide(task, values, None)


def _forecast(task: Task, values: Array) -> Array:
    return _decision(task, values, is_expected=True).forecast(values)


def _best_share(target: Target, task: Task, simple: Array, values: Array) -> float:
    costs = [target.blend_cost(task, _blend(simple, values, share)) for share in _SHARES]
    return float(_SHARES[costs.index(min(costs))])


def _is_clearly_better(task: Task, values: Array, rival: Array) -> bool:
    """Test whether the values' forecast beats a rival's in nearly all paired resamples."""
    data = Dataset(task.X, task.y, groups=task.groups, weights=task.weights)
    bootstrap = Bootstrap(replace(data, cv=task.cv if isinstance(task.cv, TimeBlocks) else None))
    fitness = task.objective.fitness

    def merit(forecast: Array) -> Value:
        score = bootstrap.score(fitness, forecast)
        return fitness.merit(score.value if bootstrap.caution else score.draws)

    wins = merit(_forecast(task, values)) > np.nan_to_num(merit(rival), nan=-np.inf)
    return bool(np.mean(wins) >= _CONFIDENCE)


def _describe(share: float, is_kept: bool, is_in_time: bool) -> str:
    rows = "the later training rows" if is_in_time else "held-out rows"
    if is_kept:
        return f"The saved model forecasts as the baseline does: nothing clearly beat it on {rows}."
    return (
        f"The saved model is {1 - share:.0%} a regression on the baseline and {share:.0%} the full "
        f"model, which did best on {rows}."
    )
