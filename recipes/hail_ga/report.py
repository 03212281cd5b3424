"""The paper's Table 1, the same comparison on held-out rows, and what they amount to."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import stats

from toolkit import Array, Contingency, best_threshold, configure
from toolkit import experiment as ex

from . import figures
from .method import score_of
from .study import Cell, Study

Row = dict[str, Any]
"""A row of a table, as `Sheet` takes it."""

_SIGNIFICANCE = 0.05
_RUN_KEYS = "hidden fitness optimizer start fit threshold evaluations stop_reason seconds".split()  # noqa: SIM905


def report(study: Study, seed: int) -> ex.Report:
    data, bootstrap = study.data, ex.Bootstrap(study.data, seed)
    fitted = [_fitted_row(study, cell) for cell in study.cells]
    held_out = [_held_out_row(study, cell, bootstrap) for cell in study.cells]
    runs = [
        {key: fit[key] for key in _RUN_KEYS}
        for cell in study.cells
        for method in study.methods
        for fit in study.on_all_rows(cell, method)
    ]
    units = "rows" if data.groups is None else "groups"
    about_held_out = [
        f"Counts are pooled over {ex.describe_folds(data, study.folds)}, and scores averaged over "
        "the starts.",
        bootstrap.caution or f"The interval is a 95% paired bootstrap over {units}.",
    ]
    if data.truth is not None:
        about_held_out.append("The ceiling is the score of the simulation's true rule.")
    spelled_out = ", ".join(score_of(study.data, each).spelled_out for each in study.scores)
    parts: list[ex.Sheet | ex.Chart] = [
        ex.Sheet(
            "fit",
            "Table 1: scores on the fitted rows",
            [_headed(study, row) for row in fitted],
            f"H is the number of hidden units. The scores are {spelled_out}. Each is the mean ± 2 "
            "standard errors over the random starts, with Welch's t. It says nothing of new cases.",
            digits=4,
        ),
        ex.Sheet(
            "held_out",
            "The same comparison on held-out rows",
            [_headed(study, row) for row in held_out],
            " ".join(about_held_out),
            digits=4,
        ),
        *(_of_classes(study) if data.classes else _of_an_event(study, bootstrap)),
        ex.Sheet("runs", "Each start", runs, shown=False),
    ]
    counts: dict[str, object] = {"events": int(data.y.sum())}
    if data.classes:
        counts = {"classes": data.classes, "counts": ex.target_of(data).census(data.y)}
    results = {
        "data": {"name": data.name, "rows": len(data.y), **counts, "simulated": data.simulated},
        "runs": runs,
        "fit": fitted,
        "held_out": held_out,
    }
    title = f"Direct training against the two-stage method, on {data.name}"
    if data.simulated:
        title += " (simulated)"
    return ex.Report(title, parts, _conclusions(study, fitted, held_out), results)


def _fitted_row(study: Study, cell: Cell) -> Row:
    direct, two_stage = (
        np.array([fit["fit"] for fit in study.on_all_rows(cell, method)])
        for method in study.methods
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # starts that all agree leave t undefined
        welch = stats.ttest_ind(direct, two_stage, equal_var=False)
    return {
        "hidden": cell[0],
        "fitness": cell[1],
        "direct": _two_standard_errors(direct),
        "two_stage": _two_standard_errors(two_stage),
        "t": float(welch.statistic),
        "p": float(welch.pvalue),
    }


def _two_standard_errors(values: Array) -> ex.PlusMinus:
    margin = 2 * stats.sem(values - values[0]) if len(values) > 1 else math.nan
    return ex.PlusMinus(float(values.mean()), round(float(margin), 15))


def _held_out_row(study: Study, cell: Cell, bootstrap: ex.Bootstrap) -> Row:
    fitness = score_of(study.data, cell[1])
    direct, two_stage = (bootstrap.score(fitness, study.held_out(cell, m)) for m in study.methods)
    row = {
        "hidden": cell[0],
        "fitness": cell[1],
        "direct": direct.value,
        "two_stage": two_stage.value,
        "difference": (direct - two_stage).estimate(),
    }
    if (truth := study.data.truth) is not None:
        # Each row counts as an event with its true probability, so no outcome is looked at.
        labels, chances = np.repeat([1, 0], len(truth)), np.append(truth, 1 - truth)
        rule = best_threshold(labels, np.tile(truth, 2), fitness, chances)
        row["ceiling"] = bootstrap.score(fitness, 1.0 * (truth >= rule.threshold)).value
    return row


def _headed(study: Study, row: Row) -> Row:
    direct, two_stage = map(str.upper, study.methods)
    headings = {"hidden": "H", "fitness": "score", "direct": direct, "two_stage": two_stage}
    headings["difference"] = f"{direct} − {two_stage}"
    return {headings.get(key, key): cell for key, cell in row.items()}


def _of_an_event(study: Study, bootstrap: ex.Bootstrap) -> list[ex.Chart]:
    return [figures.thresholds(study), figures.convergence(study), _performance(study, bootstrap)]


def _of_classes(study: Study) -> list[ex.Chart]:
    return [figures.convergence(study), figures.detection(study)]


def _performance(study: Study, bootstrap: ex.Bootstrap) -> ex.Chart:
    points, styles = {}, {}
    for colour, method in enumerate(study.methods):
        for hidden, score in study.cells:
            tables = [bootstrap.table(each) for each in study.held_out((hidden, score), method)]
            label = f"{method.upper()}, {score.upper()}, H = {hidden}"
            points[label] = Contingency(*np.sum([[*vars(t).values()] for t in tables], axis=0))
            styles[label] = {
                "color": f"C{colour}",
                "marker": "os^Dv<>P"[study.scores.index(score) % 8],
                "fillstyle": "none" if hidden == study.sizes[0] else "full",
                "alpha": 0.8,
            }
    return ex.performance_diagram(points, note="Held-out forecasts, all starts.", styles=styles)


def _conclusions(study: Study, fitted: list[Row], held_out: list[Row]) -> list[str]:
    """Count, in each table, the differences that its own test supports."""
    fitted_signs, held_out_signs = [], []
    for fit_row, held_out_row in zip(fitted, held_out, strict=True):
        score = configure("fitness", fit_row["fitness"])
        lead = score.merit(fit_row["direct"].value) - score.merit(fit_row["two_stage"].value)
        fitted_signs.append(int(np.sign(lead)) if fit_row["p"] < _SIGNIFICANCE else 0)
        held_out_signs.append(ex.advantage(score, held_out_row["difference"]))
    on_fitted_rows = f"{_tally(study, fitted_signs)} (Welch's test, p < {_SIGNIFICANCE})"
    if study.starts < 2:
        on_fitted_rows = "a difference cannot be tested with one start"
    return [
        f"On the fitted rows, {on_fitted_rows}.",
        f"On held-out rows, {_tally(study, held_out_signs)} (95% interval).",
    ]


def _tally(study: Study, signs: list[int]) -> str:
    direct, two_stage = map(str.upper, study.methods)
    if not any(signs):
        return f"{direct} and {two_stage} do not differ clearly in any comparison"
    return (
        f"{direct} is clearly better in {signs.count(1)} of {len(signs)} comparisons, "
        f"and {two_stage} in {signs.count(-1)}"
    )
