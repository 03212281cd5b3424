"""The exact threshold: one sort, then every rule that a threshold can make."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from toolkit.arrays import Array, case_weights, finite_column
from toolkit.errors import ToolkitError
from toolkit.metrics.contingency import Contingency, as_table_score
from toolkit.metrics.fitness import FitnessSpec
from toolkit.metrics.labels import event_mask
from toolkit.metrics.objective import Objective
from toolkit.metrics.requirements import Requirements
from toolkit.threads import spans


@dataclass(frozen=True)
class Rule:
    """A threshold, with its score.

    Attributes
    ----------
    threshold : float
        The event is forecast where the value is at or above it.
    value : float
        Its score, on the rows that chose it.
    table : Contingency
    """

    threshold: float
    value: float
    table: Contingency


def sweep(events: Array, values: Array, weights: Array | None = None) -> tuple[Array, Contingency]:
    """Count the contingency table of every distinct threshold.

    Parameters
    ----------
    events : array
        Whether each event happened.
    values : array
        Higher values forecast the event.
    weights : array, optional

    Returns
    -------
    thresholds : array
        From "never" down to "always".
    tables : Contingency
    """
    if any(map(np.ma.is_masked, (events, values, weights))):
        events, values = finite_column(events, "events"), finite_column(values, "values")
        weights = case_weights(weights, len(events))
    if weights is not None and not weights.all():
        events, values, weights = events[weights > 0], values[weights > 0], weights[weights > 0]
    order = np.argsort(values)[::-1]
    ranked, happened = values[order], events.astype(bool)[order]
    last_of_tie = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    row_weights = 1.0 if weights is None else weights[order]
    hits = np.append(0.0, np.cumsum(happened * row_weights)[last_of_tie])
    false_alarms = np.append(0.0, np.cumsum(~happened * row_weights)[last_of_tie])

    levels = ranked[last_of_tie]
    midpoints = levels[:-1] / 2 + levels[1:] / 2
    # The midpoint of two adjacent floats can round onto the lower, which would let it through.
    cuts = np.where(midpoints > levels[1:], midpoints, levels[:-1])
    thresholds = np.concatenate([[np.nextafter(levels[0], np.inf)], cuts, levels[-1:]])
    return thresholds, Contingency.of_forecast_events(
        hits, false_alarms, hits[-1], false_alarms[-1]
    )


def best_rule(objective: Objective, events: Array, values: Array, weights: Array | None) -> Rule:
    """Find the threshold of least cost, with no checks on the input.

    Parameters
    ----------
    objective : Objective
    events, values, weights
        As for `sweep`.

    Returns
    -------
    Rule
        The nearest miss, where none meets the requirements.
    """
    thresholds, tables = sweep(events, values, weights)
    costs = np.concatenate([objective.cost(tables.at(span)) for span in spans(len(thresholds))])
    tied = np.flatnonzero(costs == costs.min())
    best = tied[np.argmax(tables.hits[tied] - tables.false_alarms[tied])]  # fewest wrong calls
    table = Contingency(*map(float, vars(tables.at(best)).values()))
    return Rule(float(thresholds[best]), objective.fitness(table), table)


def best_threshold(
    observed: ArrayLike,
    values: ArrayLike,
    fitness: FitnessSpec = "csi",
    sample_weight: ArrayLike | None = None,
    require: Requirements = None,
    *,
    pos_label: object = None,
) -> Rule:
    """Find the threshold with the best score on these rows.

    Cuts fall only between distinct values. "Always" and "never" are candidates, and ties go to
    the fewest wrong forecasts.

    Parameters
    ----------
    observed : array
        Whether each event happened.
    values : array
        Higher values forecast the event.
    fitness : str, TableScore or function
    sample_weight : array, optional
    require : str or list of str, optional
        Constraints, such as "far<=0.3".
    pos_label : label, optional
        The event, where `observed` has labels of your own.

    Returns
    -------
    Rule
        Its score is in-sample: expect a little less on other rows.

    Examples
    --------
    >>> from toolkit import best_threshold
    >>> rule = best_threshold([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6], "csi")
    >>> rule.threshold, float(rule.value)
    (2.5, 0.75)
    """
    objective = Objective.of(fitness, require, as_score=as_table_score)
    events = event_mask(observed, pos_label)
    column = finite_column(values, "values", len(events))
    weights = case_weights(sample_weight, len(events))
    rule = best_rule(objective, events, column, weights)
    if not (rule.table.events and rule.table.non_events):
        raise ToolkitError("The observations hold one class only, so no threshold can be chosen.")
    objective.refuse_if_unmet(rule.table)
    return rule
