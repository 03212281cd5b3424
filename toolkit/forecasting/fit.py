"""`fit`: train a model on a table, and find how it does on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from toolkit.core.arrays import Array
from toolkit.core.fitness.objective import listed_scores
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.fitness.thresholds import Curve
from toolkit.core.models.folds import independent_units
from toolkit.data.cases import Cases, read_observations
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, read_table
from toolkit.data.forecasts import VALID_TIME, requests
from toolkit.data.recent_errors import starting_from
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import (
    CrossValidator,
    InProcessRunner,
    OutOfFold,
    note_training,
    perform,
    restored,
)
from toolkit.forecasting.encoders import note_trends
from toolkit.forecasting.estimators import Estimator, as_estimator
from toolkit.forecasting.folds import pooled
from toolkit.forecasting.forecaster import Forecaster
from toolkit.forecasting.fronts import FoldFronts, at_point
from toolkit.forecasting.inspection import charts as plots
from toolkit.forecasting.inspection.effects import Permutation
from toolkit.forecasting.options import FitOptions, takes
from toolkit.forecasting.provenance import Provenance, period
from toolkit.forecasting.training_cases import with_predictors
from toolkit.reports.report import Section, Sheet, cell_text
from toolkit.reports.results import estimates_frame
from toolkit.verification.assessment import Assessment, Verification, frames, summary
from toolkit.verification.scoreboard import Scoreboard, advantage


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Verification):
    """What `fit` made, and how it did on held-out rows.

    Attributes
    ----------
    model : SkillClassifier or EnsembleRegressor
        Fitted to all the rows.
    importance : DataFrame
        The held-out score that is lost without each predictor, greatest first, with value, low
        and high.
    """

    model: Estimator
    importance: pd.DataFrame

    @property
    def forecaster(self) -> Forecaster:
        """The `Forecaster` that `model` holds."""
        return self.model.forecaster_

    def to_forecaster(self) -> Forecaster:
        """Give the forecaster, so that this result serves wherever its model does."""
        return self.model.to_forecaster()

    @property
    def held_out(self) -> pd.DataFrame:
        """Each row's prediction by a model that never saw it."""
        return self.report.listings["held_out"]


@takes(FitOptions)
def fit(table: Source, options: FitOptions) -> Fitted:
    """Fit a model to a table, and score its method on held-out rows.

    Parameters
    ----------
    table : data frame, xarray Dataset, path, list of paths or the name of a data set

    Returns
    -------
    Fitted
    """
    is_stored = options.run is not None
    run = options.run or InProcessRunner(options.jobs)
    selection, reading = options.part(Selection), options.part(ReadOptions)
    first, *traded = [None] if options.fitness is None else listed_scores(options.fitness)
    cells = read_table(table, reading)
    asked = requests(
        cells,
        selection,
        None,
        None,
        options.baseline,
        options.baseline_threshold,
        options.probability,
        options.quantity,
    )
    cases = read_observations(cells, selection, first, options.require, asked)
    cases = with_predictors(starting_from(cases, asked))
    cases = replace(cases, traded=tuple(cases.target.score(each) for each in traded if each))
    cases.windowed.refuse_fronts(bool(traded) or options.point is not None)
    validator = CrossValidator(cases, options.folds, options.seed)
    board = Scoreboard.of(cases, validator.resampled_data, options.seed, options.by)
    share = options.time_limit and options.time_limit / (validator.fits_a_method + 1)
    method = validator.method(
        model=options.model,
        optimizer=options.optimizer,
        confidence=options.confidence,
        time_limit=share,
    )
    rivals = cases.read_forecasts(asked, validator.folds)
    notes = [*cases.notes, *note_training(cases), *(note for each in rivals for note in each.notes)]
    notes += [f"Held-out scores come from {validator.description}."]
    run.say(*notes)

    permutation = Permutation.of(cases.data, cases.target, cases.objective, options.seed)
    fold_jobs = [
        job if job.is_forward else replace(job, permutation=permutation)
        for job in validator.jobs([method], is_stored)
    ]
    # The final model comes first, so that its errors do too. Under a time limit it follows the
    # folds, as the first fit also pays for loading the kernels.
    place = len(validator.folds) if options.time_limit else 0
    final_job = validator.final_job(method, is_stored)
    all_jobs = [*fold_jobs[:place], final_job, *fold_jobs[place:]]
    outcomes = run.map(perform, validator.shared, all_jobs, one_at_a_time=True)
    final = at_point(restored(outcomes.pop(place)["model"]), options.point)
    fronts = FoldFronts(validator, final, fold_jobs, outcomes)
    outcomes = fronts.outcomes(options.point)

    everything, forward = validator.pooled(outcomes)
    ahead = forward and validator.forward_score(everything, forward, 0)
    leading = forward if forward and ahead and ahead.leads else everything
    own = cases.target.as_forecast("held out", leading.outputs[0], final.decision)
    if leading is forward:
        rivals = cases.read_forecasts(asked, leading.folds)
    found = Assessment.on_rows(board, leading.rows, own, rivals)
    permuted = [outcome["permuted"] for outcome in outcomes[: len(validator.folds)]]
    score = cases.objective.fitness
    importance = permutation.importance(permuted, validator.resampled_data, score, options.seed)
    final = final.with_provenance(_measurements(final, cases, found, importance))
    final = _with_held_out_curve(final, validator, leading)
    title = "Scores forward only" if leading is forward else "Scores on held-out rows"
    results = found.results | found.baseline_results
    section = (
        _opening(found)
        + summary(found, "The model", "that it was not trained on")
        + (ahead.section() if ahead else Section())
        + Section(found.parts(title, "held out"), found.on_its_own(), results)
        + validator.cautions({"the model": leading.unmet[0]})
        + fronts.section(found.board, options.point, leading is forward)
        + _about_model(final, cases)
        + Section(listings={"held_out": _listing(validator, everything, forward)})
        + Section(
            plots.importance_parts(importance, score.label, "held-out rows"),
            results={"importance": importance},
        )
        + _menu(final)
    )
    report = section.titled(f"A model for {cases.data.name}")
    return Fitted(
        **frames(found),
        notes=notes,
        report=report,
        model=as_estimator(final),
        importance=estimates_frame(importance, "predictor"),
    )


def _measurements(
    final: Forecaster, cases: Cases, found: Assessment, importance: dict[str, Estimate]
) -> Provenance:
    """Gather what only the whole table and the folds know of the model."""
    return {
        "importance": {name: vars(loss) for name, loss in importance.items()},
        "data": cases.facts(),
        "target": cases.column.name,
        "event": getattr(getattr(cases.target, "definition", None), "description", None),
        "period": period(cases.times) or final.provenance.get("period"),
        "held_out": {name: vars(each) for name, each in found.scores.items()},
    }


def _opening(found: Assessment) -> Section:
    asked = [found.board.fitness, *found.board.cases.traded]
    scores = [f"{each.spelled_out} is {cell_text(found.scores[each.spec])}" for each in asked]
    said = [f"Held-out {' and '.join(scores)}.", *found.against_baselines()]
    if not (baseline := found.board.cases.schema.baseline):
        return Section(conclusions=said)
    said[:2] = [" ".join(said[:2])]
    board, own = found.board, found.baselines[0]
    is_allowed = all(each["held"] for each in board.requirements(own))
    keep = is_allowed and advantage(board.fitness, found.differences[own.name][found.spec]) < 1
    advice = [f"Keep the baseline {baseline.name!r}: the model is not clearly better."] * keep
    said[1:1] = advice
    return Section(conclusions=said, results={"keep_baseline": keep}, summary=advice)


def _about_model(final: Forecaster, cases: Cases) -> Section:
    result, label = final.result, cases.fitness.label
    used_for = "tuning" if final.adapted_model.cross_fits else "fitting"
    said = [result.chosen] if result.chosen else []
    said.append(
        f"On the data used for {used_for}, {label} is {cell_text(result.value)}. This in-sample "
        "score is optimistic; use the held-out score above."
    )
    results = {"fit": result.value, "weights": result.weights, "chosen": result.chosen}
    results |= {"stop_reason": result.stop_reason}
    weights = [{"member": name, "weight": weight} for name, weight in result.weights.items()]
    schema = final.schema.to_frame().reset_index().to_dict("records")
    parts = [Sheet("weights", "Weights", weights, shown=len(weights) > 1)] if weights else []
    parts.append(Sheet("schema", "How each column is read", schema, shown=len(schema) <= 20))
    section = Section(parts, said, results) + cases.target.about_decision(final.decision)
    if final.chance is not None:
        section += Section(conclusions=[final.describe_chance()], results={"chance": final.chance})
    said = note_trends(final.encoding)
    if result.stop_reason == "time":
        said.append(
            "The time limit cut the fit short: this is the best model found by then. The folds' "
            "models had the same time, so their scores only approximate this one's."
        )
    return section + Section(conclusions=said)


def _listing(
    validator: CrossValidator, everything: OutOfFold, forward: OutOfFold | None
) -> pd.DataFrame:
    cases, folds = validator.cases, validator.folds
    numbers = (np.full(len(test), number) for number, (_, test) in enumerate(folds, 1))
    columns = {
        **cases.whereabouts(),
        "fold": np.nan_to_num(pooled(cases.data, folds, numbers)).astype(int),
        **cases.target.as_columns({"observed": cases.data.y, **everything.outputs[0]}),
    }
    if cases.history and cases.history.lead:
        columns[VALID_TIME] = cases.history.valid_times()[cases.rows]
    if forward:
        ahead = cases.target.as_columns(forward.outputs[0])
        columns |= {f"forward_{key}": values for key, values in ahead.items()}
    return pd.DataFrame(columns).iloc[everything.rows].reset_index(drop=True)


def _with_held_out_curve(
    final: Forecaster, validator: CrossValidator, leading: OutOfFold
) -> Forecaster:
    if not final.curve or final.threshold is None or "margin" not in leading.outputs[0]:
        return final
    data, threshold = validator.resampled_data.take(leading.rows), final.threshold
    margins = leading.outputs[0]["margin"][leading.rows]
    values = _on_own_scale(np.sort(final.curve.values), threshold, margins)
    units = None if data.groups is None else independent_units(data.y, data.groups, data.cv)
    return replace(final, curve=Curve.of(data.y, values, data.weights, units, threshold, True))


def _menu(final: Forecaster) -> Section:
    if not final.curve:
        return Section()
    points = final.operating_points
    return Section(plots.menu_parts(points), listings={"operating_points": points})


def _on_own_scale(own: Array, threshold: float, margins: Array) -> Array:
    """The folds' margins as values of the saved model, which need not share their scale.

    A row takes the value of its rank on its own side of the threshold, so that the point in use
    has the very scores that the report gives.
    """
    sides = [
        (margins < 0, own[own < threshold], np.nextafter(threshold, -np.inf)),
        (margins >= 0, own[own >= threshold], threshold),
    ]
    values = np.empty(len(margins))
    for rows, known, nearest in sides:
        shares = (stats.rankdata(margins[rows]) - 0.5) / max(rows.sum(), 1)
        known = known if len(known) else np.array([nearest])
        values[rows] = np.interp(shares, np.linspace(0, 1, len(known)), known)
    return values
