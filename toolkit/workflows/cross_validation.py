"""Methods tried on held-out rows: in folds, and where there is time, forward only as well."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from toolkit.arrays import Array
from toolkit.cases import held_out
from toolkit.cases.reading import Cases
from toolkit.estimators.base import Estimator
from toolkit.estimators.kinds import estimator_for
from toolkit.model_selection.folds import DEFAULT_FOLDS, Fold
from toolkit.model_selection.intervals import Bootstrap, Estimate
from toolkit.reports.report import Section, cell_text
from toolkit.targets.forecasts import Outputs
from toolkit.text import counted, listed
from toolkit.workflows.jobs import FitJob, Outcome
from toolkit.workflows.leaks import likely_leaks

# A sure difference may still be too small to matter: forward models learn from fewer rows.
_NOTICEABLE = 0.03
_NOTICEABLE_SHARE = 0.05
_AMPLE_ROWS, _AMPLE_OF_A_CLASS = 500_000, 20_000


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """One way to hold rows out, and what each method gave for them."""

    folds: Sequence[Fold]
    outputs: list[Outputs]
    """By method, for every row of the data, with NaN where a row was not tested."""
    unmet: list[int]
    """By method, the folds in which no rule met the requirements."""

    @property
    def rows(self) -> Array:
        return np.sort(np.concatenate([test for _, test in self.folds]))


@dataclass(frozen=True)
class ForwardScore:
    """One method's fitness when later rows may inform earlier ones, and when they may not."""

    fitness: str
    all_folds: Estimate
    same_rows: Estimate
    """The ordinary folds' score on just the rows that are predicted forward."""
    forward: Estimate
    rows: int
    leads: bool
    """Whether the last two clearly differ, so that the forward figure is the one to report."""

    def section(self) -> Section:
        said = (
            f"That is forward only: the last {self.rows:,} rows, each predicted from earlier ones. "
            f"With later rows to learn from too, they give a clearly different "
            f"{cell_text(self.same_rows)}, and all rows give {cell_text(self.all_folds)}."
            if self.leads
            else f"Training only on earlier rows makes no clear difference: the last {self.rows:,} "
            f"rows then score {cell_text(self.forward)}, against {cell_text(self.same_rows)}."
        )
        return Section(conclusions=[said], results={"forward": self})


def _usual_folds(cases: Cases) -> int:
    """Half of a very large table teaches a model nearly as much as four fifths would."""
    census = cases.target.census(cases.data.y)
    is_ample = census.sum() >= _AMPLE_ROWS and census.min() >= _AMPLE_OF_A_CLASS
    return 2 if is_ample and cases.data.groups is None else DEFAULT_FOLDS


class CrossValidator:
    """The folds that every method shares, the fits that they need, and the pooling of those."""

    def __init__(self, cases: Cases, folds: int | None, seed: int) -> None:
        self.cases, self.seed, self.data = cases, seed, cases.data
        folds = folds or _usual_folds(cases)
        self.folds = held_out.held_out_folds(self.data, cases.target, folds, seed)
        self.shared = (self.data, self.folds)
        self.description = held_out.describe_folds(self.data, self.folds)
        self.resampled_data = replace(
            self.data, X=np.empty((len(self.data.y), 0)), groups=held_out.units_of(self.data)
        )
        self._forward = held_out.forward_numbers(self.data, self.folds)

    @property
    def fits_a_method(self) -> int:
        # The last block is predicted from all the earlier ones either way.
        return len(self.folds) + len(self._forward[:-1])

    def estimator(self, **parameters: object) -> Estimator:
        """Make an estimator for the cases' score and requirements."""
        cases, objective = self.cases, self.cases.objective
        estimator = estimator_for(
            cases.target,
            [objective.fitness, *cases.traded],
            require=[each.text for each in objective.constraints] or None,
            random_state=self.seed,
            ensemble=cases.schema.members or None,
            bounds=cases.selection.bounds,
            **parameters,
        )
        estimator.refuse_doubtful_inputs(cases.table, cases.schema)
        return estimator

    def jobs(self, estimators: Sequence[Estimator], is_stored: bool = True) -> list[FitJob]:
        """List each method's folds, and then each method's forward ones."""
        windowed = self.cases.windowed.leading
        stages = [(range(len(self.folds)), False), (self._forward[:-1], True)]
        return [
            FitJob(estimator, self.cases.target, number, is_forward, is_stored, None, windowed)
            for numbers, is_forward in stages
            for estimator in estimators
            for number in numbers
        ]

    def pooled(self, outcomes: Sequence[Outcome]) -> tuple[OutOfFold, OutOfFold | None]:
        """Pool the outcomes of `jobs` over all folds, and over the forward ones."""
        methods, remaining = range(len(outcomes) // self.fits_a_method), iter(outcomes)
        by_method = [[next(remaining) for _ in self.folds] for _ in methods]
        everything = self._pooled(self.folds, by_method)
        if not self._forward:
            return everything, None
        ahead = [[*islice(remaining, len(self._forward) - 1), each[-1]] for each in by_method]
        made = [i for i in range(len(self._forward)) if all(each[i] for each in ahead)]
        folds = [held_out.forward_fold(self.folds, self._forward[i]) for i in made]
        return everything, self._pooled(folds, [[each[i] for i in made] for each in ahead])

    def _pooled(self, folds: Sequence[Fold], by_method: Sequence[Sequence[Outcome]]) -> OutOfFold:
        outputs: list[Outputs] = [
            {
                key: held_out.pooled(self.data, folds, (each["outputs"][key] for each in outcomes))
                for key in outcomes[0]["outputs"]
                if all(key in each["outputs"] for each in outcomes)
            }
            for outcomes in by_method
        ]
        unmet = [sum(not each["met"] for each in outcomes) for outcomes in by_method]
        return OutOfFold(folds, outputs, unmet)

    def forward_score(self, everything: OutOfFold, forward: OutOfFold, method: int) -> ForwardScore:
        fitness, rows = self.cases.fitness, forward.rows
        ordinary, ahead = (
            self.cases.target.as_forecast("", each.outputs[method])
            for each in (everything, forward)
        )
        whole = Bootstrap(self.resampled_data, self.seed)
        all_folds = whole.score(fitness, ordinary.scored, ordinary.layout)
        late = Bootstrap(self.resampled_data.take(rows), self.seed)
        same_rows, later = (
            late.score(fitness, e.scored[rows], e.layout) for e in (ordinary, ahead)
        )
        is_bounded = all(map(math.isfinite, fitness.range))
        noticeable = _NOTICEABLE if is_bounded else _NOTICEABLE_SHARE * abs(same_rows.value)
        gap = (later - same_rows).estimate()
        estimates = all_folds.estimate(), same_rows.estimate(), later.estimate()
        leads = bool(gap.sign and abs(gap.value) > noticeable)
        return ForwardScore(fitness.label, *estimates, len(rows), leads)

    def cautions(self, unmet: Mapping[str, int]) -> Section:
        """`unmet` is how many folds missed the requirements, by method."""
        said = [
            f"In {counted(count, 'fold')}, no rule of {name} met the requirement, and the closest "
            "was scored."
            for name, count in unmet.items()
            if count
        ]
        target = self.cases.target
        absent = np.sum([target.census(self.data.y[train]) == 0 for train, _ in self.folds], axis=0)
        said += [
            f"{counted(count, 'fold')} of {len(self.folds)} had no {name} to learn from."
            for name, count in zip(target.class_names, absent, strict=True)
            if count
        ]
        if leaks := likely_leaks(self.cases):
            said.append(
                f"A likely leak: {listed(leaks)} alone nearly decides the target. Unless it is "
                "known when the forecast is made, leave it out with --drop."
            )
        return Section(conclusions=said, results={"leaks": leaks})
