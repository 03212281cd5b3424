"""`compare`: rank methods on the same folds."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pandas as pd

from toolkit.core.registry.plugin import split_specs
from toolkit.data.datasets import LARGE_TABLE_ROWS
from toolkit.data.files.sources import Source
from toolkit.data.options import several
from toolkit.forecasting.cross_validation import CrossValidator, FoldChecks, overlay
from toolkit.forecasting.options import CompareOptions, takes
from toolkit.forecasting.report import render_comparison
from toolkit.reports.report import Report
from toolkit.reports.results import estimates_frame
from toolkit.verification.assessment import ScoredFindings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CompareResult(ScoredFindings):
    """What `compare` found. It also has the attributes of `Findings`.

    Attributes
    ----------
    ranking : DataFrame
        The fitness by method, best first, with the columns value, low and high.
    scores, by, differences : DataFrame
        As for `Verification`, and indexed by method first.
    baselines, no_skill : DataFrame
        As for `Verification`.
    """

    table_name: str
    checks: FoldChecks

    @cached_property
    def ranking(self) -> pd.DataFrame:
        (assessment,) = self.assessments
        fitness = {method.name: method.scores[assessment.spec] for method in assessment.contenders}
        return estimates_frame(fitness, "method")

    @cached_property
    def scores(self) -> pd.DataFrame:
        scores = {method.name: method.scores for method in self.assessments[0].contenders}
        return estimates_frame(scores, "method", "score")

    @cached_property
    def by(self) -> pd.DataFrame:
        (assessment,) = self.assessments
        strata = assessment.strata.items()
        scores = {
            method.name: {name: stratum.scores[method.name] for name, stratum in strata}
            for method in assessment.contenders
        }
        return estimates_frame(scores, "method", "stratum", "score")

    @cached_property
    def differences(self) -> pd.DataFrame:
        gaps = {method.name: method.differences for method in self.assessments[0].contenders}
        return estimates_frame(gaps, "method", "baseline", "score")

    def _render(self) -> Report:
        return render_comparison(self)


@takes(CompareOptions)
def compare(table: Source, options: CompareOptions) -> CompareResult:
    """Rank methods by their scores on the same held-out rows. Each scores as it would in `fit`.

    Parameters
    ----------
    table : data frame, xarray Dataset, path, list of paths or the name of a data set

    Returns
    -------
    CompareResult

    Examples
    --------
    >>> import numpy as np, pandas as pd, toolkit
    >>> rng = np.random.default_rng(0)
    >>> days = pd.DataFrame({"wind": rng.normal(size=200)})
    >>> days["gust"] = 2 * days["wind"] + rng.normal(0, 0.1, 200)
    >>> result = toolkit.compare(days, target="gust", method=["forest:count=5", "ridge"])
    >>> result.ranking.index[0]
    'ridge'
    """
    validator = CrossValidator(table, options)
    cases = validator.cases
    specs = split_specs(several(options.method)) or cases.target.default_methods
    names = list(dict.fromkeys(specs))
    # As in `fit`, only the model of all the rows shows whether a method keeps the baseline.
    fits = len(names) * (validator.fits_a_method + bool(cases.schema.baseline))
    methods = {}
    for name in names:
        model, _, optimizer = name.partition("/")
        methods[name] = validator.method(model, optimizer or "auto", fits)
    notes = validator.announce(f"Every method gets the same {validator.description}.")

    is_large = len(cases.rows) > LARGE_TABLE_ROWS
    jobs = validator.fold_jobs(list(methods.values()))
    outcomes = validator.perform(jobs, one_at_a_time=is_large)
    may_repeat = [name for name in names if validator.may_repeat_baseline(methods[name])]
    finals = validator.predict_as_baseline([methods[name] for name in may_repeat], is_large)
    repeating = {name: by_fold for name, by_fold in zip(may_repeat, finals, strict=True) if by_fold}
    for name, by_fold in repeating.items():
        for place, job in enumerate(jobs):
            if job.method is methods[name]:
                outcomes[place] = overlay(outcomes[place], by_fold[cast(int, job.fold)])
    held_out = validator.assess(names, outcomes, repeating)
    return CompareResult(
        notes=notes,
        assessments=[held_out.assessment],
        table_name=cases.data.name,
        checks=held_out.checks,
    )
