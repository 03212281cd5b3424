"""A new table with observations, read just as a model's training table was."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from toolkit.cases.assembly import Cases, read_observations
from toolkit.cases.classes import Classes
from toolkit.cases.events import Outcomes
from toolkit.cases.observations import Kinds
from toolkit.cases.predictors import Predictors
from toolkit.cases.recall import read_predictors
from toolkit.cases.selection import Selection, listed
from toolkit.errors import ToolkitError
from toolkit.tables import Table
from toolkit.targets.multiclass import Categories
from toolkit.text import caseless
from toolkit.verification.forecasts import Request
from toolkit.verification.kinds.kind import Kind
from toolkit.verification.opening import Texts, open_kind, parsed_options

_RULE = re.compile(r" ([<>]=? [-+.\deE]+)$")
_ROLES = ("weights", "groups", "time")


@dataclass(frozen=True, eq=False)
class Recent:
    model: Any
    table: Table
    predictors: Predictors
    selection: Selection

    @classmethod
    def read(cls, model: Any, source: Any, options: dict[str, Any]) -> Self:
        """`options` are those of a command. Any that are not given are as in training."""
        given, reading = parsed_options(options)
        table, predictors = read_predictors(model, source, reading)
        selection = _as_in_training(model, table, given)
        if predictors.history:
            selection = predictors.history.ahead.selecting(selection)
        return cls(model, table, predictors, selection)

    def kind(self, asked: Sequence[Request] = (), fitness: Any = None, require: Texts = ()) -> Kind:
        """Under the model's own score unless `fitness` is given, and with its own requirements."""
        objective = self.model.objective()
        demands = list(dict.fromkeys([*(e.text for e in objective.constraints), *(require or ())]))
        score = fitness or (objective.fitness.spec if self._has_classes else objective.fitness)
        return open_kind(self._cases, self.table, self.selection, asked, score, demands)

    def frame(self, cases: Cases) -> pd.DataFrame:
        """The predictors of the rows that have observations."""
        return self.predictors.frame.iloc[cases.rows]

    def notes(self, cases: Cases) -> list[str]:
        return list(dict.fromkeys([*cases.notes, *self.predictors.notes]))

    @property
    def _has_classes(self) -> bool:
        return isinstance(self.model.target_, Categories)

    def _cases(
        self, table: Table, selection: Selection, kinds: Kinds, forecasts: Sequence[str | Outcomes]
    ) -> Cases:
        cases, own = read_observations(table, selection, kinds, forecasts), self.model.target_
        if len(cases.observations.target.class_names) != len(own.class_names):
            labels = listed(self.model.order_.tolist()) if own.has_decision else "numbers"
            raise ToolkitError(f"The model forecasts {labels}, unlike {selection.target!r}.")
        if isinstance(cases.observations, Classes):  # a list of labels would imply their order
            target = replace(cases.observations.target, ordered=own.ordered)
            return replace(cases, observations=replace(cases.observations, target=target))
        return cases


def _as_in_training(model: Any, table: Table, given: Selection) -> Selection:
    kept, columns = model.provenance_, set(map(caseless, table.columns))
    trained = kept.get("selection", {})
    target = given.target or kept.get("target")
    if not target:
        raise ToolkitError("The model does not know its target's name. Give it with --observed.")
    roles = {key: trained.get(key) for key in _ROLES if caseless(trained.get(key) or "") in columns}
    if given.groups or given.time or given.shuffle:
        roles = {key: name for key, name in roles.items() if key == "weights"}
    elif trained.get("shuffle"):
        roles["shuffle"] = True
    roles |= {key: getattr(given, key) for key in _ROLES if getattr(given, key)}
    selection = replace(given, target=target, **roles)
    if given.event is not None or given.classes is not None or not model.target_.has_decision:
        return selection
    if isinstance(model.target_, Categories):
        return replace(selection, classes=kept.get("data", {}).get("cuts") or model.order_.tolist())
    return replace(selection, event=trained.get("event") or _event(model))


def _event(model: Any) -> str:
    """The first models kept only a description, such as "size >= 2"."""
    rule = _RULE.search(model.provenance_.get("event") or "")
    return rule[1] if rule else str(model.event_)
