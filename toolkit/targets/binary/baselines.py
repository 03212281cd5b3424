"""An ensemble as a forecast of an event, and any forecast of one as the start of a model."""

import numpy as np
from scipy.special import logit

from toolkit.arrays import Array
from toolkit.errors import ToolkitError
from toolkit.models.decision import Threshold
from toolkit.models.from_baseline import Issued
from toolkit.rules import Comparison
from toolkit.schema.baseline import Baseline, Form
from toolkit.schema.columns import Column
from toolkit.schema.outcomes import Outcomes
from toolkit.tables import Table
from toolkit.targets.binary.columns import PROBABILITIES, ForecastColumn
from toolkit.targets.binary.definition import Definition
from toolkit.targets.binary.scales import Scale
from toolkit.targets.forecasts import Request
from toolkit.targets.members import ensemble_mean, read_members
from toolkit.targets.quantile.columns import levels_of

_SUREST = 1e-3
_OWN_RULES = "those of the event"


def share_of_members(table: Table, request: Request, event: Definition) -> Outcomes:
    """Give each row's share of the members that forecast the event."""
    members = read_members(table, request)[0]
    has_fractions, add_up = (members % 1 > 0).any(), np.allclose(members.sum(axis=1), 1, 0.03)
    if levels_of(request) or (has_fractions and (add_up or not event.is_ruled)):
        raise ToolkitError(
            f"{request.name!r} is several columns, and they are not an ensemble's forecasts of "
            "what was observed. Give one column, or name three or more classes with --classes."
        )
    return Outcomes(Column(request.name), ensemble_mean(event.marks(members)))


def reading_of(column: ForecastColumn, direction: int) -> Baseline:
    """Record how a column was read. A cut that was fitted to these rows is left out."""
    request, form = column.request, _form(column)
    whole = 100.0 if column.scale is Scale.PERCENT and form == "probability" else 1.0
    rule = f"{column.cut.sign}{column.cut.limit / whole!r}" if column.cut else None
    if column.answers is not None and form == "quantity":
        rule = _OWN_RULES
    return Baseline(request.name, request.columns, form, (), rule, direction, whole)


def _form(column: ForecastColumn) -> Form:
    if column.request.more_columns or column.scale is Scale.QUANTITY:
        return "quantity"
    if column.answers is not None:
        return "classes"
    return "probability" if column.scale in PROBABILITIES else "index"


def issued(event: Definition, baseline: Baseline, numbers: Array) -> Issued:
    """Its values are on the baseline's own scale, turned so that they rise toward the event."""
    values = ensemble_mean(event.marks(numbers)) if baseline.is_ensemble else numbers[:, 0]
    features = {"baseline": values}
    if baseline.is_ensemble:
        features["ensemble mean"] = ensemble_mean(numbers)
    if baseline.is_ensemble or baseline.form == "probability":
        features["log-odds"] = logit(np.clip(values, _SUREST, 1 - _SUREST))
    if baseline.form == "classes":
        return Issued(features, values, Threshold(0.5))
    if baseline.rule is None:
        return Issued(features, baseline.direction * values)
    cut = Comparison.find(baseline.rule)
    features["warns"] = cut(values) if cut else event.marks(values)
    if not cut or cut.sign == "==":
        return Issued(features, features["warns"], Threshold(0.5))
    limit = cut.direction * cut.limit
    is_strict = cut.sign in ("<", ">")
    threshold = Threshold(float(np.nextafter(limit, np.inf)) if is_strict else limit)
    return Issued(features, cut.direction * values, threshold)
