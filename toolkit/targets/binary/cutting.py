"""Where each column is cut, and which side of the cut forecasts the event."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from toolkit.errors import ToolkitError
from toolkit.metrics.contingency import Contingency
from toolkit.metrics.objective import Objective
from toolkit.model_selection.folds import Fold
from toolkit.rules import Comparison
from toolkit.targets.binary import scales
from toolkit.targets.binary.columns import (
    LIKE_OBSERVED,
    PROBABILITIES,
    ForecastColumn,
    extent,
    read_column,
    scale_options,
)
from toolkit.targets.binary.definition import Definition
from toolkit.targets.binary.scales import Scale
from toolkit.targets.forecasts import Forecast, Request
from toolkit.targets.sample import Observed
from toolkit.text import listed


def read_columns(
    observed: Observed, event: Definition, asked: Sequence[Request]
) -> list[ForecastColumn]:
    """Read the requests in order. A baseline takes the forecast's cut only on the same scale."""
    columns = [read_column(observed, event, request) for request in asked]
    takers = [
        each.request.name
        for each in columns
        if each.request.spare_cut and not each.request.cut and each.scale is not Scale.YES_NO
    ]
    if len(takers) > 1:
        raise ToolkitError(
            f"--baseline-threshold is one threshold, for {listed(takers)}. Give each its own rule, "
            f"as in --baseline {takers[0] + '>=1'!r}."
        )
    columns = [_cut(each, each.request.cut or each.request.spare_cut) for each in columns]
    if not columns or columns[0].request.is_baseline:
        return columns
    return [columns[0], *(_inheriting(each, columns[0]) for each in columns[1:])]


def _cut(column: ForecastColumn, cut: Comparison | None) -> ForecastColumn:
    name = column.request.key
    if cut is None:
        if column.scale in PROBABILITIES and _points_away(column, 1):
            half = 50 if column.scale is Scale.PERCENT else 0.5
            raise _which_side(column, half, f"a high {name!r}, which may be that of the opposite")
        return column
    is_spare = column.request.cut is None
    if column.scale is Scale.YES_NO and (cut.sign is None or is_spare):
        return column.noting(f"{name!r} is already yes or no, so it needs no threshold.")
    cut = cut if cut.sign else _directed(column, cut.limit)
    return column.noting(f"{name!r} forecasts the event {cut.in_words}.", cut=cut, answers=None)


def _directed(column: ForecastColumn, limit: float) -> Comparison:
    """A bare threshold follows the event's own comparison if the forecast is the same quantity."""
    event, request, values = column.event, column.request, column.values
    upward, name = Comparison(">=", limit), request.column
    if request.more_columns:  # the share of its members
        return upward
    own = Comparison(event.comparison.sign, limit) if event.comparison else upward
    is_guess = column.scale in (*PROBABILITIES, Scale.UNCLEAR) and not request.is_probability
    differs = own.direction < 0 or (
        column.scale is Scale.UNCLEAR and not np.array_equal(own(values), upward(values))
    )
    if is_guess and differs and scales.may_be_quantity(values, event):
        raise ToolkitError(
            f"{name!r} may be a probability, cut {upward.in_words}, or the observed quantity, cut "
            f"{own.in_words}. Say which with {scale_options(name)}."
        )
    cut = own if column.scale in LIKE_OBSERVED else upward
    if column.scale is Scale.CLASSES and not event.is_ruled:
        is_in_doubt = bool((np.diff(event.marks(np.array(column.class_codes))) < 0).any())
    else:
        is_settled = request.is_probability or (column.scale in LIKE_OBSERVED and cut.direction > 0)
        is_in_doubt = not is_settled and _points_away(column, cut.direction)
    if is_in_doubt:
        raise _which_side(column, limit, f"values of {name!r} {cut.in_words}")
    return cut


def _points_away(column: ForecastColumn, direction: int) -> bool:
    return scales.runs_with(column.values, column.observed.y) == -direction


def _which_side(column: ForecastColumn, limit: float, what: str) -> ToolkitError:
    below, above = (
        column.request.written_with(str(Comparison(sign, limit))) for sign in ("<", ">=")
    )
    return ToolkitError(
        f"The event does not go with {what}. Say which side of the threshold forecasts it, as in "
        f"{below} or {above}."
    )


def _inheriting(baseline: ForecastColumn, forecast: ForecastColumn) -> ForecastColumn:
    name, cut = baseline.request.key, forecast.cut
    if cut is None or baseline.cut or baseline.scale is Scale.YES_NO:
        return baseline
    if _on_one_scale(baseline, forecast):
        return baseline.noting(
            f"{name!r} is cut like the forecast, {cut.in_words}.", cut=cut, answers=None
        )
    if baseline.answers is not None:
        return baseline
    return baseline.noting(
        f"{name!r} is on another scale than the forecast, so it does not take its threshold. To "
        f"set one, make it a rule, as in {baseline.request.written_with('>=NUMBER')}."
    )


def _on_one_scale(baseline: ForecastColumn, forecast: ForecastColumn) -> bool:
    pair = {baseline.scale, forecast.scale}
    if Scale.UNCLEAR not in pair and pair & {*PROBABILITIES, Scale.YES_NO}:
        return len(pair) == 1
    if pair <= set(LIKE_OBSERVED) and baseline.request.is_probability is False:
        return True
    if Scale.CLASSES in pair and not pair <= set(LIKE_OBSERVED):
        return False
    return scales.share_a_scale(baseline.values, forecast.values)


def cut_out_of_fold(column: ForecastColumn, folds: Sequence[Fold]) -> Forecast:
    """Cut each fold's held-out rows where its training rows say."""
    answers, name = np.full(len(column.values), np.nan), column.request.name
    for train, test in folds:
        cut = column.best_cut(column.observed.objective, train)
        answers[test] = cut(column.values[test])
    note = f"{name!r} is cut on each fold's training rows: in the last, {cut.in_words}."
    notes = [*column.notes, note]
    return Forecast(name, answers, column.values, column.probabilities, cut.direction, notes=notes)


def as_forecast(column: ForecastColumn) -> Forecast:
    """Where no cut was given, the best one on these rows is used."""
    objective = column.observed.objective
    name, values, y = column.request.name, column.values, column.observed.y
    if column.answers is not None:
        return Forecast(name, column.answers, notes=column.notes, reread=column.reader(None))
    notes, best = list(column.notes), None
    if column.cut is None:
        best = _best_on_all_rows(column, objective)
    elif column.scale is not Scale.YES_NO and not column.request.is_baseline:
        with suppress(ToolkitError):  # then there is just no best cut to mention
            best = _best_on_all_rows(column, objective)
    cut = column.cut or best
    assert cut
    results: dict[str, object] = {"threshold": cut.limit, "comparison": cut.sign}
    results |= {"threshold_is_fitted": column.needs_fitting, "scale": column.scale.name.lower()}
    if best:
        fitness, weights = objective.fitness, column.observed.weights
        value = fitness(Contingency.count(y, best(values), weights))
        results["best_threshold"] = {"threshold": best.limit, "comparison": best.sign, "fit": value}
        notes.append(
            f"The best rule for {column.request.key!r} is {best.in_words}, with {fitness.spec} "
            f"{value:.3f}. It was fitted to these rows, so that score is optimistic"
            + (", as are its scores below." if column.needs_fitting else ".")
        )
    if not np.ptp(cut(values)):
        notes.append(f"It runs from {extent(values)}, so every row gets the same forecast.")
    swept = None if cut.sign == "==" or column.scale is Scale.YES_NO else values
    fitted = column.needs_fitting
    forecast = Forecast(
        name, cut(values), swept, column.probabilities, cut.direction, fitted, notes, results
    )
    return replace(forecast, reread=column.reader(cut))


def _best_on_all_rows(column: ForecastColumn, objective: Objective) -> Comparison:
    if not np.ptp(column.observed.y):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    require = [each.text for each in objective.constraints]
    return column.best_cut(Objective.of(objective.fitness, require))
