"""Where each column is cut, and which side of the cut forecasts the event."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from toolkit.cases.selection import listed
from toolkit.errors import ToolkitError
from toolkit.metrics.objective import Objective
from toolkit.verification.cuts import Cut
from toolkit.verification.events import scales
from toolkit.verification.events.columns import (
    LIKE_OBSERVED,
    PROBABILITIES,
    Column,
    Observed,
    extent,
    read_column,
    scale_options,
)
from toolkit.verification.events.scales import Scale
from toolkit.verification.forecasts import Forecast, Request


def read_columns(observed: Observed, asked: Sequence[Request]) -> list[Column]:
    """The requests in order. A baseline takes the forecast's cut only if it is on its scale."""
    columns = [
        read_column(observed, *pair) for pair in zip(asked, observed.cases.forecasts, strict=True)
    ]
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


def _cut(column: Column, cut: Cut | None) -> Column:
    name = column.request.column
    if cut is None:
        return column
    is_spare = column.request.cut is None
    if column.scale is Scale.YES_NO and (cut.sign is None or is_spare):
        return column.noting(f"{name!r} is already yes or no, so it needs no threshold.")
    cut = cut if cut.sign else _directed(column, cut.limit)
    return column.noting(f"{name!r} forecasts the event {cut.in_words}.", cut=cut, answers=None)


def _directed(column: Column, limit: float) -> Cut:
    """A bare threshold follows the event's own comparison if the forecast is the same quantity."""
    observed, request, values = column.observed, column.request, column.values
    upward, name = Cut(">=", limit), request.column
    own = Cut(observed.event.comparison[0], limit) if observed.event.comparison else upward
    if column.scale in PROBABILITIES:
        return upward
    if column.scale is Scale.UNCLEAR and not np.array_equal(own(values), upward(values)):
        raise ToolkitError(
            f"{name!r} may be a probability, cut {upward.in_words}, or the observed quantity, cut "
            f"{own.in_words}. Say which with {scale_options(name)}."
        )
    cut = upward if column.scale is Scale.INDEX else own
    runs = scales.runs_with(values, observed.cases.data.y)
    is_in_doubt = runs == -cut.direction and (column.scale is Scale.INDEX or cut.direction < 0)
    if column.scale is Scale.CLASSES and not observed.is_ruled:
        is_in_doubt = bool((np.diff(observed.marks(np.array(observed.classes))) < 0).any())
    if is_in_doubt:
        below, above = (request.written_with(str(Cut(sign, limit))) for sign in ("<", ">="))
        raise ToolkitError(
            f"The event does not go with values of {name!r} {cut.in_words}. Say which side of the "
            f"threshold forecasts it, as in {below} or {above}."
        )
    return cut


def _inheriting(baseline: Column, forecast: Column) -> Column:
    name, cut = baseline.request.column, forecast.cut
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


def _on_one_scale(baseline: Column, forecast: Column) -> bool:
    pair = {baseline.scale, forecast.scale}
    if Scale.UNCLEAR not in pair and pair & {*PROBABILITIES, Scale.YES_NO}:
        return len(pair) == 1
    if pair <= set(LIKE_OBSERVED):
        is_declared = baseline.request.is_probability is False
        if is_declared or scales.share_a_scale(baseline.values, baseline.observed.column.values):
            return True
    elif Scale.CLASSES in pair:
        return False
    return scales.share_a_scale(baseline.values, forecast.values)


def as_forecast(column: Column, objective: Objective) -> Forecast:
    """Where no cut was given, the best one on these rows is used."""
    name, values, y = column.request.name, column.values, column.observed.cases.data.y
    if column.answers is not None:
        return Forecast(name, column.answers, notes=column.notes)
    notes, best = list(column.notes), None
    if column.cut is None:
        best = _best_on_all_rows(column, objective)
    elif column.scale is not Scale.YES_NO and not column.request.is_baseline:
        with suppress(ToolkitError):  # then there is just no best cut to mention
            best = _best_on_all_rows(column, objective)
    cut = column.cut or best
    assert cut
    results: dict[str, Any] = {"threshold": cut.limit, "comparison": cut.sign}
    results |= {"threshold_is_fitted": column.needs_fitting, "scale": column.scale.name.lower()}
    if best:
        fitness, weights = objective.fitness, column.observed.cases.data.weights
        value = fitness(fitness.target.summary(y, best(values), weights))
        results["best_threshold"] = {"threshold": best.limit, "comparison": best.sign, "fit": value}
        notes.append(
            f"The best rule for {column.request.column!r} is {best.in_words}, with {fitness.spec} "
            f"{value:.3f}. It was chosen on these rows, so that is a fit"
            + (", as are its scores below." if column.needs_fitting else ".")
        )
    if not np.ptp(cut(values)):
        notes.append(f"It runs from {extent(values)}, so every row gets the same forecast.")
    swept = None if cut.sign == "==" or column.scale is Scale.YES_NO else values
    fitted = column.needs_fitting
    return Forecast(
        name, cut(values), swept, column.probabilities, cut.direction, fitted, notes, results
    )


def _best_on_all_rows(column: Column, objective: Objective) -> Cut:
    if not np.ptp(column.observed.cases.data.y):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    require = [each.text for each in objective.constraints]
    return column.best_cut(Objective.of(objective.fitness, require))
