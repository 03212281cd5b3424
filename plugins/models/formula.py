"""`model="formula"`: a search on each fold to judge the sizes, and then one on all rows."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import scipy
from scipy.special import expit

from toolkit import (
    Array,
    Decision,
    Fit,
    Inputs,
    Model,
    Node,
    Optimizer,
    Result,
    Scale,
    State,
    Task,
    Threshold,
    ToolkitError,
    Within,
    thread_count,
    thread_map,
)

from . import expressions
from .evolution import Evolution, TrainingSample, Tuner, shrunk_outcomes, size_of
from .expressions import (
    PRIMITIVES,
    Factor,
    Functions,
    Grammar,
    Term,
    columns,
    evaluate,
    round_within,
)
from .thresholds import expected_rule, logistic_fit

_FINALISTS = 4
_FINAL_ROWS = 6_000
_FINAL_STEPS = 10

_FOLDS = 3
_EVENTS_FOR_HALF_SHRINKAGE = 200
Fold = tuple[Array, Array]

_BLOCKS = 20
_CLEARLY = 0.5  # standard errors of a paired difference; a whole one gives away too much skill
_NEGLIGIBLE = 0.01  # of the merit itself

_ROWS_FOR_THE_SCORE = 5_000


@dataclass(frozen=True, kw_only=True)
class Formula(Model):
    """A short formula in the columns' own names and units, found by genetic programming."""

    name = "formula"
    targets = frozenset({"event", "number", "categories"})
    cross_fits = True
    exportable = True
    functions: ClassVar[Functions] = {}
    """For a subclass: primitives of its own by name, each from one column to one value a row."""

    size: Annotated[int, Within(1, 30)] = 6
    """How many times predictors appear, at most."""
    primitives: str = "+".join(PRIMITIVES)
    """Those that it may use, joined by +."""
    add: str | None = None
    """NumPy functions of one column to use as well, joined by +, as in sqrt+square."""
    increasing: str | None = None
    """Columns, joined by +, of which more never gives a lower value."""
    decreasing: str | None = None
    """Columns of which more never gives a higher value."""
    population: Annotated[int, Within(2, 10_000)] = 48
    generations: Annotated[int, Within(0)] | None = None
    """None takes 12 to 80, the more the larger the table."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for primitive in _split(self.primitives):
            if primitive not in PRIMITIVES:
                raise ToolkitError(
                    f"formula: there is no primitive {primitive!r}. "
                    f"Choose from: {', '.join(PRIMITIVES)}."
                )
        for name in self._functions:
            if name in (*PRIMITIVES, *expressions.RESERVED) or not name.isidentifier():
                raise ToolkitError(f"formula: an added primitive cannot be called {name!r}.")

    @property
    def _functions(self) -> Functions:
        added = {name: vars(np).get(name) for name in _split(self.add)}
        for name, function in added.items():
            if not (isinstance(function, np.ufunc) and "d->d" in function.types):
                raise ToolkitError(
                    f"formula: add takes NumPy functions of one number, such as sqrt, not {name!r}."
                )
        return added | dict(self.functions)  # type: ignore[return-value]

    @property
    def inputs(self) -> Inputs:
        return Inputs.RAW

    @property
    def is_monotone(self) -> bool:
        return True

    def scale(self, optimizer: Optimizer | None = None) -> Scale:
        return Scale.PROBABILITY

    def train(self, task: Task, optimizer: Optimizer) -> Fit:
        if not optimizer.gives_way:
            raise ToolkitError(
                f"The model formula evolves itself, and cannot use the optimizer {optimizer.name}. "
                "Set its own options, as in formula:population=100,generations=50."
            )
        if not getattr(task.target, "ordered", True):
            raise ToolkitError(
                "One formula can only rank classes that have an order. Give their order, or fit "
                "a formula for each class as an event."
            )
        primitives = frozenset(_split(self.primitives))
        grammar = Grammar(task.names, primitives, self._functions, self._directions(task))
        task = replace(task, directions={})  # which are the grammar's to keep
        return _fit_front(task, Evolution(grammar, self.size, self.population, self.generations))

    def _directions(self, task: Task) -> dict[str, int]:
        numbers = [name for name in columns(task.names, task.X) if name in task.names]
        rising = _listed_columns(self.increasing, numbers)
        falling = _listed_columns(self.decreasing, numbers)
        if both := sorted(set(rising) & set(falling)):
            raise ToolkitError(f"formula: {both[0]!r} cannot be both increasing and decreasing.")
        return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1) | dict(task.directions)

    def values(self, state: State, X: Array) -> Array:
        return expressions.evaluate(state["expression"], X, self._functions)

    def probabilities(self, state: State, X: Array) -> Array:
        values = self.values(state, X)
        return values if state["odds"] is None else _class_probabilities(state["odds"], values)

    def formula(self, state: State) -> str:
        return expressions.as_text(state["expression"])

    def expression(self, state: State, features: Sequence[Node]) -> list[Node]:
        return [expressions.for_export(state["expression"], features, self.functions)]

    def features_read(self, state: State) -> set[int]:
        return expressions.places(state["expression"])

    def check_state(self, state: State, names: Sequence[str]) -> None:
        expressions.check(state["expression"], names, self._functions)


def _split(joined: str | None) -> list[str]:
    return [part.strip() for part in (joined or "").split("+") if part.strip()]


def _listed_columns(joined: str | None, numbers: list[str]) -> list[str]:
    """The columns that an option lists. A name may have a + of its own."""
    names, parts = [], (joined or "").split("+")
    while any(map(str.strip, parts)):
        for count in range(len(parts), 0, -1):
            name = "+".join(parts[:count]).strip()
            if name in numbers:
                break
        else:
            raise ToolkitError(
                f"formula: {name!r} is not a column of numbers, so it cannot have a direction. "
                f"These are: {', '.join(map(repr, numbers[:20]))}."
            )
        names.append(name)
        parts = parts[count:]
    return names


# One search, from a task's rows to a rounded formula for each size.


@dataclass(frozen=True, eq=False)
class SearchResult:
    """What one search leaves: its formulas, and how many candidates it tried."""

    indices: list[Node]
    """The best within each size, from 1 upward."""
    finalists: list[list[Term]]
    tried: int


def _search_formulas(
    task: Task, evolution: Evolution, ancestors: Sequence[list[Term]] = ()
) -> SearchResult:
    sample = TrainingSample.of(task)
    population, tried = evolution.run(task, sample, ancestors)
    ranked = [
        individual.terms()
        for individual in sorted(population, key=lambda individual: individual.fitness.values)
    ]
    sizes = range(1, evolution.size + 1)
    finalists = [
        terms
        for size in sizes
        for terms in [formula for formula in ranked if size_of(formula) == size][:_FINALISTS]
    ]

    # Evolution saw a small sample. The finalists are told apart on more rows, fully tuned.
    factors = [factor for terms in finalists for term in terms for factor in term]
    tuner = Tuner(evolution.grammar, sample.subsample(_FINAL_ROWS, task.rng(6)), factors)
    tuned = sorted(tuner.tune([*finalists, []], _FINAL_STEPS), key=lambda formula: formula.loss)
    indices: list[Node] = []
    for size in sizes:
        within = [formula.terms for formula in tuned if size_of(formula.terms) <= size]
        if indices and size_of(within[0]) < size:
            indices.append(indices[-1])
            continue
        candidates = [terms for terms in within if size_of(terms) == size_of(within[0])]
        index = _best_for_the_score(candidates, tuner, task)
        has_grown = not indices or expressions.size(index) > expressions.size(indices[-1])
        indices.append(index if has_grown else indices[-1])  # writing it may have dropped a term
    return SearchResult(indices, [formula.terms for formula in tuned if formula.terms], tried)


def _best_for_the_score(candidates: list[list[Term]], tuner: Tuner, task: Task) -> Node:
    """Choose among formulas in order of loss. For an event, the expected score decides."""
    if not task.is_event:
        return _rounded_formula(candidates[0], tuner, task)
    sample = tuner.sample

    def cost(index: Node) -> float:
        values = expressions.evaluate(index, sample.X, tuner.grammar.functions)
        rule = expected_rule(task.objective, values, sample.y, sample.weights)
        return float(task.objective.cost(rule.table))

    return min((_rounded_formula(terms, tuner, task) for terms in candidates), key=cost)


# A formula for each size, with the skill that such formulas had on rows that they never saw.


class _FrontPoint(NamedTuple):
    fit: Fit
    merits: list[Array]
    """Of the held-out forecasts, jackknifed."""
    is_feasible: bool


def _fit_front(task: Task, evolution: Evolution) -> Fit:
    """Fit a formula of each size, and choose the smallest that is not clearly worse."""
    folds = replace(task, cv=_FOLDS if task.cv is None else task.cv).folds()
    of_folds, final = _search_folds_and_all(task, evolution, folds)
    result = Result(
        x=np.empty(0),
        value=np.nan,
        evaluations=sum(search.tried for search in [*of_folds, final]),
        stop_reason="time" if task.out_of_time else "generations",
        history=np.empty((0, 2)),
    )
    scorer = _SizeScorer(task, folds, evolution.grammar.functions, result)
    # Where a larger size gave nothing new, the formula is judged by the size that it has.
    places = [final.indices.index(index) for index in final.indices]
    points = thread_map(
        lambda place: scorer.point(
            final.indices[place], [search.indices[place] for search in of_folds]
        ),
        sorted(set(places)),
    )
    candidates = [point for point in points if point.is_feasible] or points
    chosen = candidates[_smallest_not_clearly_worse([point.merits for point in candidates])].fit
    sentence = (
        f"Chosen out of fold: size {chosen.about['size']} of at most {evolution.size}, the "
        "smallest formula that was not clearly worse."
    )
    if not chosen.about["size"]:
        sentence = "No predictor was worth its place, so the formula is a constant."
    front = tuple(point.fit for point in points)
    return replace(chosen, result=replace(result, chosen=sentence), front=front)


def _search_folds_and_all(
    task: Task, evolution: Evolution, folds: list[Fold]
) -> tuple[list[SearchResult], SearchResult]:
    started, threads = time.monotonic(), thread_count()

    def search_fold(number: int) -> SearchResult:
        share_of_time = (number // threads + 1) / ((len(folds) - 1) // threads + 2)
        part = replace(
            task.take(folds[number][0]),
            seed=int(task.rng(number).integers(2**32)),
            deadline=started + share_of_time * (task.deadline - started),
            checkpoint=task.checkpoint and task.checkpoint.part(f"fold{number}"),
        )
        return _search_formulas(part, evolution)

    of_folds = thread_map(search_fold, range(len(folds)))
    # No row scores the last search, so it may start from where the others ended.
    last = replace(task, checkpoint=task.checkpoint and task.checkpoint.part("all"))
    ancestors = [terms for search in of_folds for terms in search.finalists]
    return of_folds, _search_formulas(last, evolution, ancestors)


class _SizeScorer:
    def __init__(self, task: Task, folds: list[Fold], functions: Functions, result: Result) -> None:
        self._task, self._folds, self._functions, self._result = task, folds, functions, result
        self._tested = np.unique(np.concatenate([test for _, test in folds]))
        self._outcomes = replace(task, groups=task.units()).outcomes(self._tested)
        self._jackknife = Jackknife(self._outcomes)

    def point(self, index: Node, of_folds: list[Node]) -> _FrontPoint:
        """Make the fit of `index`, scored by the folds' formulas of the same size."""
        task, tested = self._task, self._tested
        node, values = self._node_and_values(index)
        ordered = np.sort(values)
        forecasts, means, unseen = np.full((3, len(task.y)), np.nan)
        for (train, test), fold_index in zip(self._folds, of_folds, strict=True):
            fold_values = self._node_and_values(fold_index)[1]
            forecasts[test] = _decision(task.outcomes(train), fold_values[train]).forecast(
                fold_values[test]
            )
            means[test] = fold_values[test] if task.is_event else expit(fold_values[test])
            unseen[test] = ordered[_ranks(fold_values, test)]  # two formulas need not share a scale

        scores = self._jackknife.scores(forecasts[tested])
        about: dict[str, float | str] = {
            "size": expressions.size(node),
            **_interval(scores, task.objective.fitness.range),
            "formula": expressions.as_text(node),
        }
        highest = len(task.target.class_names) - 1
        state = {"expression": node, "odds": _odds(task, values) if highest > 1 else None}
        decision = _decision(task, values) if _has_free_threshold(task) else None
        shown = unseen if task.target.loss.logistic else values
        fit = Fit(state, self._result, shown, decision, about=about)
        merits = [task.objective.fitness.merit(scores)]
        if task.target.loss.logistic:  # a table's score is too noisy to be the only judge
            merits.append(-self._jackknife.means((highest * means - task.y)[tested] ** 2))
        return _FrontPoint(fit, merits, self._can_meet_requirements(shown[tested]))

    def _node_and_values(self, index: Node) -> tuple[Node, Array]:
        node = ["logistic", index] if self._task.is_event else index
        return node, expressions.evaluate(node, self._task.X, self._functions)

    def _can_meet_requirements(self, values: Array) -> bool:
        task = self._outcomes
        if not task.objective.constraints:
            return True
        forecast = task.target.decide(task, values, None).forecast(values)
        return not task.objective.violation(task.summary(forecast))


def _has_free_threshold(task: Task) -> bool:
    return task.is_event and not task.objective.constraints


def _decision(task: Task, values: Array) -> Decision:
    if not _has_free_threshold(task):
        return task.target.decide(task, values, None)
    probabilities = shrunk_outcomes(task.y, values, _EVENTS_FOR_HALF_SHRINKAGE)
    weights = task.relative_weights if task.weights is None else task.weights
    exact = expected_rule(task.objective, values, probabilities, weights).threshold
    rounder = (float(f"{exact:.{digits}g}") for digits in range(2, 18))
    return Threshold(
        next(
            threshold for threshold in rounder if ((values >= threshold) == (values >= exact)).all()
        )
    )


def _ranks(values: Array, rows: Array) -> Array:
    """Rank some rows. Ties share their middle rank, as their order could leak outcomes."""
    ordered, chosen = np.sort(values), values[rows]
    return (ordered.searchsorted(chosen, "left") + ordered.searchsorted(chosen, "right") - 1) // 2


def _odds(task: Task, index: Array) -> Array:
    """Regress on the index the log-odds of reaching each class but the lowest."""
    classes = range(1, len(task.target.class_names))
    return np.array([logistic_fit(index, task.y >= k, task.relative_weights) for k in classes])


def _class_probabilities(odds: Array, index: Array) -> Array:
    reached = np.minimum.accumulate(expit(odds[:, 0] + np.outer(index, odds[:, 1])), axis=1)
    return -np.diff(reached, prepend=1, append=0, axis=1)


# Held-out skill against size, and the smallest size that is not clearly worse.


class Jackknife:
    """Scores of held-out forecasts with each block of rows left out in turn. No group is split."""

    def __init__(self, task: Task) -> None:
        self._task = task
        if task.groups is None:
            units = task.rng().permutation(len(task.y))
        else:
            units = np.unique(task.groups, return_inverse=True)[1]
        count = min(_BLOCKS, units.max() + 1)
        blocks = units * count // (units.max() + 1)
        self._kept = [np.ones(len(blocks), bool), *(blocks != block for block in range(count))]

    def scores(self, forecast: Array) -> Array:
        """Score on all rows, and then without each block."""
        task, weights = self._task, self._task.relative_weights
        tables = (task.target.summarise(task.y, forecast, weights * kept) for kept in self._kept)
        return np.array([task.objective.fitness(table) for table in tables])

    def means(self, values: Array) -> Array:
        weights = self._task.relative_weights
        return np.array([weights @ (values * kept) / (weights @ kept) for kept in self._kept])


def _standard_error(estimates: Array) -> float:
    partial = estimates[1:][np.isfinite(estimates[1:])]
    return float(np.sqrt((len(partial) - 1) * partial.var())) if len(partial) > 1 else np.nan


def _interval(scores: Array, limits: tuple[float, float]) -> dict[str, float]:
    """Give the score and the ends of its 95% interval."""
    reach = scipy.stats.t.ppf(0.975, len(scores) - 2) * _standard_error(scores)
    low, high = np.clip([scores[0] - reach, scores[0] + reach], *limits)
    return {"held_out": float(scores[0]), "low": float(low), "high": float(high)}


def _smallest_not_clearly_worse(measures: Sequence[Sequence[Array]]) -> int:
    """Find the first size that no later one clearly beats, on any of its jackknifed merits."""

    def is_beaten(smaller: Array, other: Array) -> bool:
        shortfall = other - smaller
        reach = max(
            _NEGLIGIBLE * abs(other[0]), _CLEARLY * np.nan_to_num(_standard_error(shortfall))
        )
        return bool(np.isnan(smaller[0]) or shortfall[0] > reach)

    for place, merits in enumerate(measures):
        pairs = (
            pair for later in measures[place + 1 :] for pair in zip(merits, later, strict=True)
        )
        if not any(is_beaten(*pair) for pair in pairs):
            break
    return place


# From tuned terms to an expression in the columns' own units, with round constants.


def _rounded_formula(terms: list[Term], tuner: Tuner, task: Task) -> Node:
    """Round the ramps, and then fit the weights again so that rounding costs little."""
    grammar, sample = tuner.grammar, tuner.sample
    terms = [
        tuple(_upright(_round_factor(factor, tuner), term) for factor in term) for term in terms
    ]
    terms = [tuple(sorted(term, key=lambda factor: factor.source.places)) for term in terms]
    # Rounding can make two terms one.
    terms = list(
        {repr([_factor_node(factor, grammar) for factor in term]): term for term in terms}.values()
    )
    weights = tuner.tune([terms], steps=6, move=False)[0].weights
    products = [[_factor_node(factor, grammar) for factor in term] for term in terms]
    scales = [math.prod(factor.high for factor in term if not factor.is_share) for term in terms]
    units = sample.spread / np.array([1.0, *scales])

    if not sample.logistic and not getattr(task.objective.fitness, "squared", False):
        rows = task.sample(_ROWS_FOR_THE_SCORE, task.rng(7))
        nodes: list[Node] = [["sum", 1.0], *(["product", *product] for product in products)]
        design = units * np.column_stack([evaluate(n, rows.X, grammar.functions) for n in nodes])
        limits = [(-math.inf, math.inf), *map(grammar.limits, terms)]
        weights = _refit_for_the_score(rows, design, sample.centre, weights, limits)

    intercept, *slopes = (weights * units).tolist()
    ranked = sorted(range(len(terms)), key=lambda term: -abs(weights[term + 1]))
    kept = [["product", _three_digits(slopes[t]), *products[t]] for t in ranked if slopes[t]]
    return ["sum", round_within(sample.centre + intercept, sample.spread / 100), *kept]


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _round_factor(factor: Factor, tuner: Tuner) -> Factor:
    source, low, high, _ = factor
    if source.primitive == "ramp":
        low, high = (round_within(end, abs(high - low) / 8) for end in (low, high))
    gap = tuner.gap(factor._replace(low=low, high=high))
    if factor.is_share:
        return Factor(source, low, high, round_within(min(max(gap, 0), 1), 0.01))
    return Factor(source, low, high, round_within(gap * high, high / 20) / high)


def _upright(factor: Factor, term: Term) -> Factor:
    """A ramp that stands alone is turned to rise, so that its weight's sign is its direction."""
    source, low, high, gap = factor
    return Factor(source, high, low, round(1 - gap, 2)) if len(term) == 1 and high < low else factor


def _factor_node(factor: Factor, grammar: Grammar) -> Node:
    source, low, high, gap = factor
    node = grammar.node(source)
    if source.primitive == "ramp":
        return ["ramp", node, low, high, gap]
    return node if factor.is_share else ["fill", node, round_within(gap * high, high / 20)]


def _refit_for_the_score(
    task: Task, design: Array, centre: float, start: Array, limits: list[tuple[float, float]]
) -> Array:
    """Refit the weights for the task's own score, starting from those of least squares."""

    def cost(weights: Array) -> float:
        return min(float(task.objective.cost(task.summary(centre + design @ weights))), 1e200)

    simplex = start + np.vstack([np.zeros(len(start)), np.diag(np.where(start < 0, -0.3, 0.3))])
    options = {"initial_simplex": simplex, "xatol": 1e-3, "fatol": np.inf, "adaptive": True}
    solution = scipy.optimize.minimize(
        cost, start, method="Nelder-Mead", bounds=limits, options=options
    )
    return np.asarray(solution.x)
