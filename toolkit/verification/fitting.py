"""`fit`: train a model on a table, and find how it does on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from toolkit.cases.assembly import read_cases
from toolkit.estimators.cross_validation import pooled
from toolkit.inspection.folds import keep_findings, with_findings
from toolkit.inspection.importance import Shuffle
from toolkit.metrics.objective import listed_scores
from toolkit.preprocessing.calendars import note_trends
from toolkit.reports.report import Report, Sheet, cell_text
from toolkit.verification.assessment import Assessment
from toolkit.verification.fronts import FoldFronts, Shown, at_point
from toolkit.verification.opening import Texts, open_kind, open_table
from toolkit.verification.results import Fitted, frames
from toolkit.verification.scoring import Scoreboard
from toolkit.verification.strata import read_strata
from toolkit.verification.trial import Drift, Pass, Quietly, Runner, Trial, Unit, perform, restored


def fit(
    table: Any,
    *,
    target: str,
    event: Any = None,
    classes: Any = None,
    fitness: Any = None,
    model: Any = "auto",
    optimizer: Any = "auto",
    require: Texts = None,
    confidence: float | None = 0.9,
    point: int | None = None,
    by: str | None = None,
    folds: int = 5,
    time_limit: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    run: Runner | None = None,
    **options: Any,
) -> Fitted:
    """Fit a model to a data frame or a file, and score its method on held-out rows.

    Each keyword is the option of `toolkit fit` with underscores. So are the other `options`, such
    as `drop`, `groups` and `missing`. A command passes its `run`, to store the work.
    """
    is_stored, run = run is not None, run or Quietly(jobs)
    options |= {"target": target, "event": event, "classes": classes}
    cells, selection = open_table(table, options)
    fitness, *others = listed_scores(fitness)
    kind = open_kind(read_cases, cells, selection, [], fitness, require)
    kind = replace(kind, traded=tuple(map(kind.objective.target.score, others)))
    strata, trial = read_strata(kind, by), Trial(kind, folds, seed)
    share = time_limit and time_limit / (trial.fits_a_method + 1)
    estimator = trial.estimator(confidence, model=model, optimizer=optimizer, time_limit=share)
    notes = [*kind.cases.notes, f"Held-out scores come from {trial.description}."]
    run.say(*notes)

    # The final model comes first, so that its errors do too. Under a time limit it follows the
    # folds, as the first fit also pays for loading the kernels.
    units, shuffle = (
        trial.units([estimator], is_stored),
        Shuffle.of(trial.data, kind.objective, seed),
    )
    units = [each if each.is_forward else replace(each, probe=shuffle.forecasts) for each in units]
    place = len(trial.folds) if time_limit else 0
    units.insert(place, Unit(estimator, kind.outputs, is_stored=is_stored))
    outcomes = run.map(perform, trial.shared, units, one_at_a_time=True)
    final = restored(outcomes.pop(place)) if is_stored else outcomes.pop(place)
    del units[place]
    final = at_point(final, point)
    fronts = FoldFronts(trial, final, units, outcomes)

    outcomes = fronts.outcomes(point)
    everything, forward = trial.passes(outcomes)
    drift = trial.drift(everything, forward, 0) if forward else None
    leading = forward if forward and drift and drift.leads else everything
    rows = leading.rows
    found = Assessment(
        Scoreboard(kind, trial.resampled_data.take(rows), seed),
        kind.of_outputs("held out", leading.outputs[0], final).take(rows),
        [each.take(rows) for each in kind.persistence()],
        strata=strata and strata.take(rows),
    )
    final.provenance_ = final.provenance_ | {
        "data": kind.facts(),
        "target": selection.target,
        "event": None,
        "reading": kind.cases.reading,
        "held_out": {name: vars(each) for name, each in found.scores.items()},
    }
    keep_findings(final, trial, leading, shuffle, outcomes)
    cautions = trial.cautions({"the model": leading.unmet[0]})
    front = fronts.shown(found.board, point, leading is forward)
    report = _report(final, found, drift, cautions, _listing(trial, everything, forward), front)
    report = with_findings(report, final, trial)
    report.results["leaks"] = trial.leaks
    return Fitted(**frames(found), notes=notes, report=report, model=final)


def _listing(trial: Trial, everything: Pass, forward: Pass | None) -> pd.DataFrame:
    kind, folds = trial.kind, trial.folds
    numbers = (np.full(len(test), number) for number, (_, test) in enumerate(folds, 1))
    columns = {
        "row": kind.table.row_numbers[kind.cases.rows],
        "fold": pooled(trial.data, folds, numbers).astype(int),
        **kind.listed({"observed": trial.data.y, **everything.outputs[0]}),
    }
    if (history := kind.cases.history) and history.ahead.lead:
        columns["valid_time"] = history.valid_times()[kind.cases.rows]
    if forward:
        ahead = kind.listed(forward.outputs[0])
        columns |= {f"forward_{key}": values for key, values in ahead.items()}
    return pd.DataFrame(columns)


def _report(
    final: Any,
    found: Assessment,
    drift: Drift | None,
    cautions: list[str],
    listing: pd.DataFrame,
    front: Shown,
) -> Report:
    kind, result, label = found.board.kind, final.result_, found.board.label(found.spec)
    about_model, results = kind.finish(final)
    specs = [found.spec, *(each.spec for each in kind.traded)]
    scores = [f"{found.board.label(spec)} is {cell_text(found.scores[spec])}" for spec in specs]
    conclusions = [f"Held-out {' and '.join(scores)}."]
    if drift:
        conclusions.append(drift.sentence)
        results["forward"] = drift
    conclusions += [*found.conclusions(), *cautions]
    if result.chosen:
        conclusions.append(result.chosen)
    basis = "On the rows that it was fitted to"
    if kind.is_tuned_out_of_fold(final):
        basis = "Out of fold, on the predictions that tuned it"
    conclusions.append(f"{basis}, the saved model has {label} {cell_text(result.value)}: a fit.")
    conclusions += [*front.conclusions, *about_model, *note_trends(final.encoding_)]
    if result.stop_reason == "time":
        conclusions.append(
            "The time limit cut the fit short: this is the best model found by then. The folds' "
            "models may have got further or less far."
        )

    title = "Scores forward only" if drift and drift.leads else "Scores on held-out rows"
    parts = [
        *found.tables(title, "held out"),
        *found.baseline_tables(),
        *found.by_stratum(),
        *front.parts,
    ]
    parts += found.diagrams()
    if result.weights:
        rows = [{"member": name, "weight": weight} for name, weight in result.weights.items()]
        parts.append(Sheet("weights", "Weights", rows))
    results |= {"fit": result.value, "weights": result.weights, "chosen": result.chosen}
    results |= {"stop_reason": result.stop_reason, **front.results, **found.baseline_results}
    title = f"A model for {kind.cases.data.name}"
    return Report(title, parts, conclusions, found.results | results, {"held_out": listing})
