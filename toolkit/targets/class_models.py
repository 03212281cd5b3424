"""Models and decisions for several classes: trained directly, or as several yes/no events."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import scipy
from scipy.special import expit, log_softmax, logit, softmax

from toolkit.core.arrays import Array, State
from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.objective import Objective
from toolkit.core.fitness.resampling import Draws
from toolkit.core.models.folds import Fold, independent_units
from toolkit.core.models.model import Cuts, Decision, Fit, Gains, Model
from toolkit.core.models.parametric import ModelProblem, ParametricModel
from toolkit.core.models.target import EventTraining
from toolkit.core.models.task import Task
from toolkit.core.registry.plugin import blame
from toolkit.core.search.driver import Result
from toolkit.core.search.optimizer import Aim, Optimizer
from toolkit.verification.category_scores import CategoryScore, tally

Cost = Callable[[Array], Array]
"""From many K × K tables of counts to their costs."""

_SLOPE_STEPS = 30
_PASSES = 8
_STOPS = 200
_CLASSES_AT_FULL_EFFORT = 10


def _affordable(count: int, classes: int) -> int:
    """Fewer steps for many classes, as each scores tables of K × K cells."""
    return max(round(count * min(_CLASSES_AT_FULL_EFFORT / classes, 1) ** 2), 2)


def cost_of_counts(task: Task) -> Cost:
    tables = cast(CategoryScore, task.objective.fitness).reads
    return lambda counts: np.asarray(task.objective.cost(tables.of(counts)))


def outcomes_of(task: Task) -> Array:
    """Give each row's weight, in the column of its class."""
    weights = 1.0 if task.weights is None else task.weights[:, np.newaxis]
    return np.asarray(np.eye(len(task.target.class_names))[task.target.classes(task.y)] * weights)


def expected_best(task: Task, probabilities: Array) -> Gains:
    """Count each row by its probabilities, as the best observed score is partly luck."""
    free = replace(task, objective=replace(task.objective, constraints=()))
    expected = probabilities * outcomes_of(task).sum(axis=1, keepdims=True)
    start = gains_from_slopes(cost_of_counts(free), probabilities, expected)
    return best_gains(cost_of_counts(task), probabilities, expected, start)


def best_gains(
    cost: Cost, probabilities: Array, outcomes: Array, start: Gains, only_weights: bool = False
) -> Gains:
    """`outcomes` has each row's weight in each observed class: real, or expected.

    With `only_weights`, just the diagonal moves.
    """
    matrix, size = start.matrix.copy(), len(start.matrix)
    for _ in range(_affordable(_PASSES, size)):
        before, margins = matrix.copy(), Gains(matrix).margins(probabilities)
        for chosen in range(size):
            # A class is favoured in two ways: where it is right, or whatever happens.
            directions = [np.eye(size)[chosen]]
            if not only_weights:
                directions.append(np.ones(size))
            for direction in directions:
                pull = probabilities @ direction
                matrix[chosen] += direction * _best_step(
                    cost, margins.copy(), chosen, pull, outcomes
                )
                margins[:, chosen] = Gains(matrix[[chosen]]).margins(probabilities)[:, 0]
        if np.array_equal(before, matrix):
            break
    return Gains(matrix)


def _best_step(cost: Cost, margins: Array, chosen: int, pull: Array, outcomes: Array) -> float:
    """How much of `pull` to add to one class's margins."""
    size, its_margins = margins.shape[1], margins[:, chosen].copy()
    margins[:, chosen] = -np.inf
    rivals = margins.argmax(axis=1)
    needed = (margins.max(axis=1) - its_margins) / np.maximum(pull, 1e-12)
    steps = np.union1d(_stops(needed, _affordable(_STOPS, size)), 0.0)
    cells = np.searchsorted(steps, needed, side="right") * size + rivals
    moved = _sums(cells, outcomes, (len(steps) + 1) * size).reshape(-1, size, size).cumsum(axis=0)
    tables = np.maximum(moved[-1] - moved[:-1], 0)
    tables[:, chosen] = moved[:-1].sum(axis=1)
    costs = cost(tables)
    is_better = costs.min() < costs[steps == 0][0] - 1e-12
    return float(steps[costs.argmin()]) if is_better else 0.0


def gains_from_slopes(cost: Cost, probabilities: Array, expected: Array) -> Gains:
    """The best rule for a smooth score is linear in the score's slopes at its own table.

    Frank and Wolfe's method finds that table. For a mean of a matrix it takes one step.
    """
    size = probabilities.shape[1]
    blurred = probabilities.T @ expected + 1e-9 * expected.sum()
    nudges = np.eye(size * size).reshape(-1, size, size)
    shares = blurred.sum(axis=0) / blurred.sum()

    def table_of(gains: Gains) -> Array:
        return _sums(gains.forecast(probabilities), expected, size)

    # Slopes mislead on a score with corners, so weights from none to balanced are tried too.
    tried = [Gains(np.diag((shares.min() / shares) ** power)) for power in (0, 0.5, 1)]
    tables = list(map(table_of, tried))
    for step in range(_affordable(_SLOPE_STEPS, size)):
        small = 1e-4 * blurred
        slopes = (cost(blurred - small * nudges) - cost(blurred + small * nudges)) / small.ravel()
        if not (np.isfinite(slopes).all() and slopes.any()):
            break
        tried.append(Gains(slopes.reshape(size, size) / np.abs(slopes).max()))
        tables.append(table_of(tried[-1]))
        blurred += (tables[-1] - blurred) * 2 / (step + 3)
    return tried[cost(np.array(tables)).argmin()]


def best_cuts(cost: Cost, values: Array, outcomes: Array) -> Cuts:
    """Move one cut at a time, from where each class is forecast as often as it is observed."""
    stops, size = _stops(values, _STOPS), outcomes.shape[1]
    below = _sums(np.searchsorted(stops, values, side="right"), outcomes, len(stops) + 1)
    below = below.cumsum(axis=0)
    places = np.searchsorted(below[:-2].sum(axis=1), below[-1].cumsum()[:-1])

    def tables(options: Array) -> Array:
        ends = np.pad(options, [(0, 0), (0, 1)], constant_values=len(stops))
        return np.diff(below[ends], axis=1, prepend=0)

    for _ in range(_PASSES):
        before = places
        for cut in range(size - 1):
            to = np.append(places[cut], np.arange(len(stops)))[:, np.newaxis]
            options = np.hstack(
                [np.minimum(places[:cut], to), to, np.maximum(places[cut + 1 :], to)]
            )
            places = options[cost(tables(options)).argmin()]
        if np.array_equal(before, places):
            break
    return Cuts(stops[places])


def _stops(values: Array, most: int) -> Array:
    """Points between and beyond the values: all if they are few, and closer toward the ends."""
    levels = np.unique(values)
    gaps = np.arange(len(levels) - 1)
    if len(gaps) > 3 * most:
        ends = np.geomspace(1, len(gaps), most).astype(int) - 1
        gaps = np.unique([ends, gaps[-1] - ends, np.linspace(0, gaps[-1], most).astype(int)])
    beyond = 1e-9 * max(np.abs(levels).max(), 1.0)
    between = levels[gaps] / 2 + levels[gaps + 1] / 2
    return np.concatenate([levels[:1] - beyond, between, levels[-1:] + beyond])


def _sums(cells: Array, outcomes: Array, count: int) -> Array:
    return np.column_stack([np.bincount(cells, column, count) for column in outcomes.T])


_MOST_ROWS = 20_000
_LEAST_SHARE = 0.6


def follows_order(task: Task) -> bool:
    """Numbers are often only names, as digits and codes of weather types are.

    So unless the score itself reads the order, the predictors must bear it out: a line must
    explain the classes' ranks nearly as well as it explains any other numbering of them.
    """
    if not getattr(task.target, "ordered", False):
        return False
    if getattr(task.objective.fitness, "ordered", False) or task.directions:
        return True
    step = len(task.y) // _MOST_ROWS + 1
    X, y = task.X[::step], np.unique(task.y[::step], return_inverse=True)[1]
    indicators = np.eye(y.max() + 1)[y]
    numberings = np.linalg.qr(indicators[:, 1:] - indicators[:, 1:].mean(axis=0))[0]
    design = X - X.mean(axis=0)
    explained = design @ np.linalg.lstsq(design, numberings, rcond=1e-8)[0]
    ranks = numberings.T @ (y - y.mean())
    by_ranks = np.sum((explained @ ranks) ** 2) / (ranks @ ranks)
    by_chance = X.shape[1] / len(y)
    return bool(by_ranks + by_chance >= _LEAST_SHARE * np.linalg.norm(explained, 2) ** 2)


_DRAWS, _MOST_UNITS = 1_000, 500
_ONE_SIDED_LEVEL = 0.8
_MARGINS = (0, 0.5, 1, 1.3, 1.6, 2, 2.5, 3, 4)  # in standard errors


def confident_decision(
    task: Task, values: Array, decide: Callable[[Task], Decision]
) -> tuple[Decision, float]:
    """Draw the limits in, a little at a time, until the decision is sure enough."""
    objective, tried = task.objective, []
    first = task.target.decide(task, values, None)
    errors = [np.nanstd(scores) for scores in _plausible_scores(task, first.forecast(values))]
    for margin in _MARGINS:
        decision = decide(replace(task, objective=_tighten(objective, margin * np.array(errors))))
        tried.append((decision, chance_of(task, decision.forecast(values))))
        if tried[-1][1] >= (objective.confidence or 0):
            break
    return max(tried, key=lambda attempt: attempt[1])


def chance_of(task: Task, forecast: Array) -> float:
    pairs = zip(task.objective.constraints, _plausible_scores(task, forecast), strict=True)
    holds = [
        (constraint.low <= scores) & (scores <= constraint.high) for constraint, scores in pairs
    ]
    return float(np.all(holds, axis=0).mean())


def _plausible_scores(task: Task, forecast: Array) -> list[Array]:
    """For each requirement, what its score might be on new rows."""
    units = independent_units(task.y, task.groups, task.cv)
    draws = Draws(units, task.weights, task.rng(), _DRAWS, _MOST_UNITS)
    tables = task.objective.fitness.reads.resampled(draws, task.y, forecast)
    return [
        draws.split(constraint.score(tables), constraint.score.range).plausible(_ONE_SIDED_LEVEL)
        for constraint in task.objective.constraints
    ]


def _tighten(objective: Objective, margins: Array) -> Objective:
    stricter = []
    for constraint, wanted in zip(objective.constraints, np.nan_to_num(margins), strict=True):
        margin = min(wanted, 0.45 * (constraint.high - constraint.low))
        stricter.append(
            replace(constraint, low=constraint.low + margin, high=constraint.high - margin)
        )
    return replace(objective, constraints=tuple(stricter))


_TINY = 1e-300


@dataclass(frozen=True)
class Direct(ParametricModel):
    model: ParametricModel

    def problem(self, task: Task) -> ModelProblem:
        return class_problem(self.model, task)

    def values(self, state: State, X: Array) -> Array:
        if "offsets" in state:
            wide = self.model.with_outputs(len(state["offsets"])) or self.model
            outputs = wide.predict(state["parameters"], X)
            return np.asarray(softmax(outputs + state["offsets"], axis=1))
        outputs = np.asarray(self.model.predict(state["parameters"], X), dtype=np.float64)
        return outputs if state["cuts"] is None else _between(outputs, state["cuts"])

    def relies_on(self, state: State) -> list[str]:
        return [self.model.name]


def class_problem(model: ParametricModel, task: Task) -> ModelProblem:
    wide = model.with_outputs(len(task.target.class_names))
    # One output can only rank the classes, which is for a score that asks for their order.
    if wide is not None and not getattr(task.objective.fitness, "ordered", False):
        return _ManyOutputs(wide, task)
    if not getattr(task.target, "ordered", False):
        raise ToolkitError(f"The model {model.name} has one output, so its classes need an order.")
    return _OrderedCuts(model, task)


class _ClassProblem(ModelProblem):
    """The last genes are the decision's, and a whole population is counted at once."""

    _limit: float

    def __init__(self, model: ParametricModel, task: Task) -> None:
        super().__init__(model, task)
        self.cuts = cuts = self.width or len(task.target.class_names) - 1
        self._size, self._y = len(task.target.class_names), task.y.astype(np.intp)
        self._cost = cost_of_counts(task)
        self.lower = np.append(self.lower, np.full(cuts, -self._limit))
        self.upper = np.append(self.upper, np.full(cuts, self._limit))
        self._genes = len(self.lower) - cuts
        always = np.eye(self._size)[:, :, np.newaxis] * self._outcomes.sum(axis=0)
        self.plateau = float(np.min(self._cost(always)))
        if model.class_counter:
            self.batch *= 50

    def on(self, task: Task) -> ModelProblem:
        return type(self)(self.model, task)

    @cached_property
    def _outcomes(self) -> Array:
        return outcomes_of(self.task)

    @cached_property
    def _observed(self) -> Array:
        """Classes by rows: each row's share of the weight, in its own class."""
        return np.ascontiguousarray(self._outcomes.T / self._outcomes.sum())

    @cached_property
    def _count(self) -> Callable[[Array, Array], Array]:
        return (
            self.model.class_counter(self.task) if self.model.class_counter else self._count_plainly
        )

    def _count_plainly(self, population: Array, cuts: Array) -> Array:
        forecasts = map(self._forecast, map(self.outputs, population), cuts)
        return np.array(
            [tally(self._y, forecast, self.task.weights, self._size) for forecast in forecasts]
        )

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        raise NotImplementedError

    def evaluate(self, population: Array) -> Array:
        with blame(self.model.kind, self.model.name):
            counts = self._count(self.parameters(population), population[:, self._genes :])
        return np.asarray(self._cost(counts))

    def _with_cost(self, parameters: Array, cuts: Array) -> tuple[Array, float]:
        cost = self._cost(self._count_plainly(parameters[np.newaxis], cuts[np.newaxis]))[0]
        return np.append(parameters, cuts), float(cost)


class _OrderedCuts(_ClassProblem):
    _limit = 4.0

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        return Cuts(np.sort(cuts)).forecast(outputs)

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        weights = parameters[: self._genes]
        return self._with_cost(
            weights, best_cuts(self._cost, self.outputs(weights), self._outcomes).cuts
        )

    def start(self, rng: np.random.Generator) -> Array:
        """The loss has cuts of its own, after the parameters."""
        return np.append(super().start(rng), self._usual_steps())

    def _usual_steps(self) -> Array:
        counts = self._outcomes.sum(axis=0) / self._outcomes.sum() + 1e-6
        cuts = logit(counts.cumsum()[:-1] / counts.sum())
        return np.append(cuts[0], np.log(np.diff(cuts)))

    def loss(self, parameters: Array) -> tuple[float, Array]:
        weights = parameters[: self._genes]
        loss, slopes, toward_steps = self._likelihood(
            self.outputs(weights), parameters[self._genes :]
        )
        return loss, np.append(self.pullback(weights, slopes), toward_steps)

    def _likelihood(self, outputs: Array, steps: Array) -> tuple[float, Array, Array]:
        """Of proportional odds, with its slopes. Steps keep the cuts rising."""
        edges = np.concatenate([[-np.inf], _rising(steps), [np.inf]])
        with np.errstate(over="ignore"):  # NumPy's exp is vectorised, and `expit` is not
            below = 1 / (1 + np.exp(outputs - edges.take(self._y)))
            up_to = 1 / (1 + np.exp(outputs - edges[1:].take(self._y)))
        chances = np.maximum(up_to - below, _TINY)
        lower, upper = below * (1 - below) / chances, up_to * (1 - up_to) / chances
        toward_cuts = self._observed[1:] @ lower - self._observed[:-1] @ upper
        toward_steps = toward_cuts[::-1].cumsum()[::-1] * np.append(1, np.exp(steps[1:]))
        return float(-self._shares @ np.log(chances)), self._shares * (upper - lower), toward_steps

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        state: State = {"parameters": self.parameters(genes), "cuts": None}
        if aim is Aim.LOSS:
            outputs = self.outputs(state["parameters"])
            start = self._usual_steps() + np.eye(self.cuts)[0] * outputs.mean()
            solution = scipy.optimize.minimize(
                lambda steps: self._likelihood(outputs, steps)[::2], start, jac=True
            )
            return state | {"cuts": _rising(solution.x)}, None
        return state, Cuts(np.sort(genes[self._genes :]))


class _ManyOutputs(_ClassProblem):
    """The class with the highest output wins, once each has been given an offset."""

    _limit = 0.1  # a wider one would start a search with some classes never forecast

    def __init__(self, model: ParametricModel, task: Task) -> None:
        self.width = len(task.target.class_names)
        super().__init__(model, task)

    def _forecast(self, outputs: Array, cuts: Array) -> Array:
        return np.asarray((outputs + cuts).argmax(axis=1))

    def cost_of(self, parameters: Array) -> tuple[Array, float]:
        probabilities, start = softmax(self.outputs(parameters), axis=1), Gains(np.eye(self._size))
        gains = best_gains(self._cost, probabilities, self._outcomes, start, only_weights=True)
        return self._with_cost(parameters, np.log(np.maximum(gains.matrix.diagonal(), 1e-12)))

    def loss(self, parameters: Array) -> tuple[float, Array]:
        outputs = self.outputs(parameters).T
        logs = outputs - outputs.max(axis=0)
        odds = np.exp(logs)
        totals = odds.sum(axis=0)
        loss = self._shares @ np.log(totals) - np.vdot(self._observed, logs)
        odds *= self._shares / totals
        return float(loss), self.pullback(parameters, (odds - self._observed).T)

    def fitted(self, genes: Array, aim: Aim) -> tuple[State, Decision | None]:
        state = {"parameters": self.parameters(genes), "offsets": genes[self._genes :]}
        if aim is Aim.LOSS:
            return state | {"offsets": np.zeros(self._size)}, None
        return state, Gains(np.eye(self._size))


def _rising(steps: Array) -> Array:
    return np.append(steps[0], np.exp(steps[1:])).cumsum()


def _between(outputs: Array, cuts: Array) -> Array:
    return np.diff(expit(cuts - outputs[:, np.newaxis]), axis=1, prepend=0, append=1)


_SUREST = 1e-4
_PULL = 3.0  # toward leaving the probabilities as they are, in rows' worth of evidence


@dataclass(frozen=True)
class ByEvents(Model):
    """The events are "above this class" where classes are in order, and otherwise "this class"."""

    cross_fits = True

    model: Model

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        folds, size, ordered = task.folds(), len(task.target.class_names), follows_order(task)
        if ordered:
            events = [task.y > place for place in range(size - 1)]
        else:
            events = [task.y == place for place in range(size)]
        parts = []
        for number, happened in enumerate(events):
            whole = task.scored_by(EventTraining.default_fitness, 1.0 * happened)
            part = replace(
                whole.with_share_of_time(len(events) - number),
                cv=folds,
                checkpoint=task.checkpoint and task.checkpoint.part(number),
            )
            parts.append(self._train_part(part, optimizer, folds))
        raw = _class_probabilities(np.column_stack([values for _, values, _ in parts]), ordered)
        scored, held_out = task.where_known(raw)
        calibration = _fit_calibration(held_out, scored.y.astype(int), scored.relative_weights)
        if task.directions:  # which a calibration across the classes could break
            calibration = {"offsets": np.zeros(size), "power": 1.0}
        state = {
            "parts": [part_state for part_state, _, _ in parts],
            "ordered": ordered,
            **calibration,
        }
        results = [result for _, _, result in parts if result]
        decision = expected_best(scored, _calibrate(held_out, state))
        return Fit(state, _merge_results(results, ordered), _calibrate(raw, state), decision)

    def _train_part(
        self, part: Task, optimizer: Optimizer, folds: list[Fold]
    ) -> tuple[State, Array, Result | None]:
        """Where an event is too rare to learn, its probability is its rate."""
        rate = float(np.average(part.y, weights=part.weights))
        taught = [part.target.is_learnable(part.outcomes(train).weighted_y) for train, _ in folds]
        tested = [test for (_, test), ok in zip(folds, taught, strict=True) if ok]
        if not (
            tested and part.target.is_learnable(part.outcomes(np.concatenate(tested)).weighted_y)
        ):
            return {"rate": rate}, np.full(len(part.y), rate), None
        fit = self.model.for_probabilities().train(part, optimizer)
        for (_, test), is_taught in zip(folds, taught, strict=True):
            if not is_taught:
                fit.values[test] = rate
        return {"state": fit.state}, fit.values, fit.result

    def values(self, state: State, X: Array) -> Array:
        chances = [
            self.model.values(part["state"], X)
            if "state" in part
            else np.full(len(X), part["rate"])
            for part in state["parts"]
        ]
        return _calibrate(_class_probabilities(np.column_stack(chances), state["ordered"]), state)

    def member_values(self, state: State, X: Array) -> Array:
        """Rows by members by events."""
        return np.stack(
            [self.model.member_values(part, X) for part in _fitted_parts(state)], axis=-1
        )

    def migrated(self, state: State, migration: Callable[[State], State]) -> State:
        parts = [
            {"state": migration(part["state"])} if "state" in part else part
            for part in state["parts"]
        ]
        return state | {"parts": parts}

    def relies_on(self, state: State) -> list[str]:
        names = [name for part in _fitted_parts(state) for name in self.model.relies_on(part)]
        return [self.model.name, *names]


def _fitted_parts(state: State) -> list[State]:
    return [part["state"] for part in state["parts"] if "state" in part]


def _class_probabilities(chances: Array, ordered: bool) -> Array:
    """The events' probabilities as the classes'."""
    chances = np.clip(chances, _SUREST, 1 - _SUREST)
    if ordered:
        falling = -np.sort(-chances, axis=1)
        chances = -np.diff(falling, axis=1, prepend=1, append=0) + _SUREST
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _calibrate(probabilities: Array, state: State) -> Array:
    return np.asarray(softmax(state["offsets"] + state["power"] * np.log(probabilities), axis=1))


def _fit_calibration(probabilities: Array, y: Array, weights: Array) -> State:
    """One power for all classes and an offset for each, by the likelihood of held-out rows."""
    logs, size = np.log(probabilities), probabilities.shape[1]
    outcomes, prior = np.eye(size)[y] * weights[:, np.newaxis], np.append(np.zeros(size), 1.0)

    def loss(point: Array) -> tuple[float, Array]:
        calibrated, away = log_softmax(point[:-1] + point[-1] * logs, axis=1), point - prior
        slopes = np.exp(calibrated) * weights[:, np.newaxis] - outcomes
        gradient = np.append(slopes.sum(axis=0), (slopes * logs).sum()) + _PULL * away
        return (_PULL * away @ away / 2 - (outcomes * calibrated).sum()) / len(y), gradient / len(y)

    solution = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-10).x
    return {"offsets": solution[:-1], "power": float(solution[-1])}


def _merge_results(results: list[Result], ordered: bool) -> Result:
    if not results:
        return Result(np.empty(0), np.nan, 0, "finished", np.empty((0, 2)))
    names = {name: None for result in results for name in result.weights}
    weights = {name: float(np.mean([r.weights.get(name, 0) for r in results])) for name in names}
    events = "each cut between the classes" if ordered else "each class against the rest"
    is_late = any(result.stop_reason == "time" for result in results)
    return replace(
        results[0],
        evaluations=sum(result.evaluations for result in results),
        stop_reason="time" if is_late else results[0].stop_reason,
        weights=weights,
        chosen=f"Chosen out of fold: a blend for {events}, and then the decision.",
    )
