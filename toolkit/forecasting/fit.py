"""`fit`: cross-validate one method, as `compare` does, and train it again on all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.thresholds import Curve
from toolkit.core.models.folds import independent_units
from toolkit.data.cases import Cases
from toolkit.data.datasets import Dataset
from toolkit.data.files.sources import Source
from toolkit.data.forecasts import VALID_TIME
from toolkit.forecasting.baseline_model import repeats_baseline
from toolkit.forecasting.cross_validation import (
    CrossValidator,
    FoldChecks,
    HeldOut,
    Outcome,
    OutOfFold,
    overlay,
    repeat_baseline,
    restore,
)
from toolkit.forecasting.encoders import note_rare_levels
from toolkit.forecasting.estimators import Estimator, as_estimator
from toolkit.forecasting.folds import pooled
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.fronts import FoldFronts, HeldOutFront, at_point
from toolkit.forecasting.inspection.effects import Shuffle
from toolkit.forecasting.options import FitOptions, takes
from toolkit.forecasting.provenance import Provenance, period
from toolkit.forecasting.report import render_fit
from toolkit.reports.report import Report
from toolkit.reports.results import estimates_frame
from toolkit.verification.assessment import ScoredFindings
from toolkit.verification.scoreboard import Scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitResult(ScoredFindings):
    """What `fit` made, and how it did on held-out rows. It also has the attributes of `Findings`.

    Attributes
    ----------
    model : SkillClassifier or EnsembleRegressor
        Fitted to all the rows.
    forecaster : Forecaster
        The one that `model` holds.
    scores, by, baselines, differences, no_skill : DataFrame
        As for `Verification`, on the held-out rows.
    held_out : DataFrame
        Each row's prediction by a model that never saw it. Where the forward score leads,
        `scores` are those of the columns that begin with `forward_`.
    importance : DataFrame
        The held-out score that is lost without each predictor, greatest first, with value, low
        and high.
    """

    model: Estimator
    forecaster: Forecaster
    held_out: pd.DataFrame
    table_name: str
    checks: FoldChecks
    losses: dict[str, Estimate]
    """What `importance` tabulates."""
    front: HeldOutFront | None

    @cached_property
    def importance(self) -> pd.DataFrame:
        return estimates_frame(self.losses, "predictor")

    def to_forecaster(self) -> Forecaster:
        """Give the forecaster, so that this result serves wherever its model does."""
        return self.model.to_forecaster()

    def _render(self) -> Report:
        return render_fit(self)


@takes(FitOptions)
def fit(table: Source, options: FitOptions) -> FitResult:
    """Fit a model to a table, and score its method on held-out rows.

    Parameters
    ----------
    table : data frame, xarray Dataset, path, list of paths or the name of a data set

    Returns
    -------
    FitResult

    Examples
    --------
    >>> import numpy as np, pandas as pd, toolkit
    >>> rng = np.random.default_rng(0)
    >>> days = pd.DataFrame({"wind": rng.normal(size=200)})
    >>> days["gust"] = 2 * days["wind"] + rng.normal(0, 0.1, 200)
    >>> result = toolkit.fit(days, target="gust", fitness="rmse", model="ridge")
    >>> round(float(result.scores.loc["rmse", "value"]), 1)
    0.1
    """
    validator = CrossValidator(table, options)
    cases, fold_count = validator.cases, len(validator.folds)
    cases.windowed.refuse_fronts(options.point is not None)
    method = validator.method(options.model, options.optimizer, validator.fits_a_method + 1)
    notes = validator.announce(f"Held-out scores come from {validator.description}.")

    permutation = Shuffle.of(cases.data, cases.target, cases.objective, options.seed)
    fold_jobs = validator.fold_jobs([method], permutation)
    # The final model comes first, so that its errors do too. Under a time limit it follows the
    # folds, as the first fit also pays for loading the kernels.
    place = fold_count if options.time_limit else 0
    jobs = [*fold_jobs[:place], validator.final_job(method), *fold_jobs[place:]]
    outcomes = validator.perform(jobs, one_at_a_time=True)
    final = restore(outcomes.pop(place)["model"])

    if options.point is not None:
        final = at_point(final, options.point)
    fronts = FoldFronts(validator, final, fold_jobs, outcomes) if final.points else None
    if fronts:
        outcomes = fronts.outcomes(options.point)
    names = ["held out"]
    repeating = names if cases.schema.baseline and repeats_baseline(final.state) else []
    if repeating:  # what the folds' models gained is not in the saved one
        outcomes = [
            overlay(outcome, repeat_baseline(final, job, *validator.shared))
            for job, outcome in zip(fold_jobs, outcomes, strict=True)
        ]
    held_out = validator.assess(names, outcomes, repeating)
    permuted = [outcome["permuted"] for outcome in outcomes[:fold_count]]
    fitness = cases.objective.fitness
    losses = permutation.importance(permuted, validator.board.data, fitness, options.seed)

    scores = held_out.assessment.first.scores
    final = final.with_provenance(_measurements(final, cases, scores, losses))
    everything, forward = validator.pool([_on_final_scale(outcome, final) for outcome in outcomes])
    leading = forward if forward and held_out.checks.is_forward else everything
    final = _with_held_out_curve(final, leading, held_out.board.data)
    return FitResult(
        notes=[*notes, *note_rare_levels(final.encoding)],
        assessments=[held_out.assessment],
        model=as_estimator(final),
        forecaster=final,
        held_out=_list_predictions(cases, held_out),
        table_name=cases.data.name,
        checks=held_out.checks,
        losses=losses,
        front=fronts.score(held_out, options.point) if fronts else None,
    )


def _measurements(final: Forecaster, cases: Cases, scores: Scores, losses: Scores) -> Provenance:
    """Gather what only the whole table and the folds know of the model."""
    return {
        "importance": {name: vars(loss) for name, loss in losses.items()},
        "data": cases.facts(),
        "target": cases.column.name,
        "event": getattr(getattr(cases.target, "definition", None), "description", None),
        "period": period(cases.times) or final.provenance.get("period"),
        "held_out": {name: vars(score) for name, score in scores.items()},
    }


def _list_predictions(cases: Cases, held_out: HeldOut) -> pd.DataFrame:
    everything, forward = held_out.everything, held_out.forward
    numbers = (np.full(len(test), number) for number, (_, test) in enumerate(everything.folds, 1))
    columns = {
        **cases.whereabouts(),
        "fold": np.nan_to_num(pooled(cases.data, everything.folds, numbers)).astype(int),
        **cases.target.as_columns({"observed": cases.data.y, **everything.outputs[0]}),
    }
    if cases.history and cases.history.lead:
        columns[VALID_TIME] = cases.history.valid_times()[cases.rows]
    if forward:
        ahead = cases.target.as_columns(forward.outputs[0])
        columns |= {f"forward_{key}": values for key, values in ahead.items()}
    return pd.DataFrame(columns).iloc[everything.rows].reset_index(drop=True)


def _with_held_out_curve(final: Forecaster, leading: OutOfFold, data: Dataset) -> Forecaster:
    threshold = final.threshold
    if not final.curve or threshold is None or "margin" not in leading.outputs[0]:
        return final
    values = leading.outputs[0]["margin"][leading.rows] + threshold
    units = None if data.groups is None else independent_units(data.y, data.groups, data.cv)
    return replace(final, curve=Curve.of(data.y, values, data.weights, units, threshold, True))


def _on_final_scale(outcome: Outcome, final: Forecaster) -> Outcome:
    """Make a fold's margins those of the saved model, which need not share its scale.

    A row takes the value of its rank. It stays on its side of the threshold, so that the point in
    use has the very scores that the report gives. Only the saved curve gets these: scores are of
    the folds' own margins, as in `compare`.
    """
    if "ranks" not in outcome or not final.curve or final.threshold is None:
        return outcome
    outputs, margins = outcome["outputs"], final.curve.at_ranks(outcome["ranks"]) - final.threshold
    just_below = np.nextafter(final.threshold, -np.inf) - final.threshold
    is_warned = outputs["margin"] >= 0
    margins = np.where(is_warned, np.maximum(margins, 0), np.minimum(margins, just_below))
    return outcome | {"outputs": {**outputs, "margin": margins}}
