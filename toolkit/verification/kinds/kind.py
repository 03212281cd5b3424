"""What verification asks of a kind of target."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from toolkit.arrays import Array
from toolkit.cases.assembly import Cases
from toolkit.cases.events import Outcomes
from toolkit.cases.selection import Selection
from toolkit.metrics.fitness import Fitness
from toolkit.metrics.layouts import Layout
from toolkit.metrics.objective import Objective
from toolkit.model_selection.dataset import Dataset
from toolkit.model_selection.folds import Fold
from toolkit.model_selection.intervals import Bootstrap, Estimate, Resampled
from toolkit.reports.report import Chart, Sheet
from toolkit.tables import Table
from toolkit.targets.numbers import NUMBER
from toolkit.verification.forecasts import Forecast, Request

Outputs = Mapping[str, Array]
"""What a model gives for each row, by name. "prediction" is always among them."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that are being scored, and their draws."""

    data: Dataset
    bootstrap: Bootstrap


@dataclass(frozen=True, eq=False)
class Unskilled:
    """What anyone could forecast without looking at the case."""

    name: str
    phrase: str
    scored: Array
    more_scores: Mapping[str, float] = field(default_factory=dict)
    adapt: Callable[[Fitness], Fitness] = lambda fitness: fitness
    """Changes a score, for a habit that no one column of forecasts stands for."""
    layout: Layout | None = None


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind's module in this package defines a subclass, and names it `KIND`."""

    table: Table
    selection: Selection
    cases: Cases
    objective: Objective
    traded: tuple[Fitness, ...] = ()
    """Further scores, which a fit trades against the objective's along a front."""

    observations: ClassVar[Collection[str]] = (NUMBER.name,)
    """The kinds of target that the observations may be read as, under one of its scores."""
    reads_several_columns: ClassVar[bool] = False
    """Whether one forecast may be a list of columns."""
    methods: ClassVar[Sequence[str]]
    """What `compare` ranks by default."""
    headline: ClassVar[Sequence[str]] = ()
    """Those of `more_scores` that lead a report."""

    @staticmethod
    def needed(table: Table, request: Request) -> Sequence[str | Outcomes]:
        """The columns that a row must have, for this forecast to be scored on it."""
        return request.columns

    def read(self, asked: Sequence[Request]) -> list[Forecast]:
        """The user's columns, as forecasts."""
        raise NotImplementedError

    def read_held_out(self, asked: Sequence[Request], folds: Sequence[Fold]) -> list[Forecast]:
        """As `read`, with anything that must be fitted taken from each fold's training rows."""
        return self.read(asked)

    def persistence(self, others: Sequence[Forecast] = ()) -> list[Forecast]:
        """Under a lead, the forecast that nothing changes, named unlike the `others`."""
        if (present := self.cases.persistence) is None:
            return []
        is_taken = any(each.name == "persistence" for each in others)
        name = "the present value" if is_taken else "persistence"
        return [self.certain(name, present.astype(float))]

    def certain(self, name: str, outcomes: Array) -> Forecast:
        """The forecast that just these outcomes will happen."""
        return Forecast(name, outcomes)

    @staticmethod
    def outputs(fitted: Any, X: Any) -> Outputs:
        return {"prediction": fitted.predict(X)}

    def of_outputs(self, name: str, outputs: Outputs, final: Any = None) -> Forecast:
        """Pooled `outputs` as a forecast. `final` is the model that was fitted on all rows."""
        return Forecast(name, outputs["prediction"])

    def listed(self, outputs: Outputs) -> Outputs:
        """Observations and outputs as the columns of a file."""
        return outputs

    def scores_among(self, known: Iterable[Fitness]) -> list[Fitness]:
        """Those of the registered scores that a report gives."""
        return [each for each in known if each.target == self.objective.target]

    @property
    def shown_apart(self) -> Collection[str]:
        """Those of `more_scores` that have a table of their own."""
        return ()

    def more_scores(self, sample: Sample, forecast: Forecast) -> dict[str, Resampled]:
        """What is worth knowing beside the registered scores."""
        return {}

    def remarks(self, scores: Mapping[str, Estimate], forecast: Forecast) -> list[str]:
        """What to conclude from `more_scores`."""
        return []

    def without_skill(self, sample: Sample, forecast: Forecast) -> list[Unskilled]:
        """Climatology, and then any other way to score without skill."""
        raise NotImplementedError

    def summary(self, sample: Sample, forecast: Forecast) -> tuple[list[Sheet], dict[str, Any]]:
        """What comes before the scores, and the same for `--json`."""
        return [], {}

    def diagrams(self, sample: Sample, forecasts: Sequence[Forecast]) -> list[Sheet | Chart]:
        return []

    def facts(self) -> dict[str, Any]:
        """About the data, for `--json`."""
        return {"name": self.cases.data.name, "rows": len(self.cases.data.y)}

    def finish(self, final: Any) -> tuple[list[str], dict[str, Any]]:
        """Make a fitted model ready to save. Returns what to say of it, and the same as JSON."""
        return [], {}

    def promise(self, final: Any) -> tuple[list[str], dict[str, Any]]:
        """For `finish`: the chance that a fitted model meets the requirements on new rows."""
        if final.chance_ is None:
            return [], {}
        demands = " and ".join(each.text for each in self.objective.constraints)
        said = f"Its chance of meeting {demands} on new rows is {final.chance_:.0%}"
        if final.chance_ < final.confidence:
            said += f": no rule reached the {final.confidence:.0%} asked for"
        return [f"{said}."], {"chance": final.chance_}

    def is_tuned_out_of_fold(self, final: Any) -> bool:
        """Whether `final.result_.value` comes from the predictions of inner folds."""
        return bool(final.model_.cross_fits)

    def nearly_decides(self, values: Array, y: Array) -> bool:
        """Whether one column, with no gaps, gives the target away."""
        raise NotImplementedError
