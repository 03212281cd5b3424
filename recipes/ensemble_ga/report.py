"""The study's tables, figures and findings."""

from typing import Any

import numpy as np

from toolkit.experiment import Chart, Estimate, Report, Sheet

from . import figures, paper
from .findings import findings
from .method import OLS
from .study import Cell, Study


def report(study: Study) -> Report:
    results = [
        {"dataset": name, "model": OLS, "weighting": None}
        | {measure: study.ols(measure, name) for measure in ("rse", "mae")}
        for name in study.names
    ] + [_result(study, cell, weighting) for cell in study.cells for weighting in study.weightings]
    tested = findings(study)
    parts: list[Sheet | Chart] = [
        *_table_4(study),
        _against_the_mean(study),
        *_distance_from_exact(study),
        *figures.against_ols(study),
        figures.weight_spread(study),
        Sheet("results", "Every mean", results, shown=False),
    ]
    document = {"results": results, "findings": tested, "repeats": study.repeats}
    return Report("Weighting bagged regression models", parts, list(map(str, tested)), document)


def _result(study: Study, cell: Cell, weighting: str) -> dict[str, Any]:
    return {
        "dataset": cell[0],
        "model": cell[1],
        "weighting": weighting,
        "rse": study.mean("rse", cell, weighting),
        "mae": study.mean("mae", cell, weighting),
        "mae_minus_w1": study.mae_difference(cell, weighting, "w1"),
    }


def _table_4(study: Study) -> list[Sheet]:
    names = [name for name in study.names if name in paper.TABLE_4]
    if not names or "bagged-ols" not in study.models:
        return []
    headings = ["OLS", *map(str.upper, paper.DISCUSSED)]
    rows: list[dict[str, Any]] = []
    for name in names:
        own = {w.upper(): study.mean("mae", (name, "bagged-ols"), w) for w in figures.shown(study)}
        printed = dict(zip(headings, paper.TABLE_4[name], strict=True))
        rows.append({"data set": name, "source": "this run", "OLS": study.ols("mae", name)} | own)
        rows.append({"data set": name, "source": "the paper", **printed})
    note = "The paper's row for iris-setosa has its decimal point misplaced: read 0.083 for 0.83."
    title = "Table 4: validation MAE of OLS and of bagged OLS"
    return [Sheet("table4", title, rows, note * ("iris-setosa" in names))]


def _against_the_mean(study: Study) -> Sheet:
    rows = []
    for cell in study.cells:
        plain = study.mean("mae", cell, "w1")
        row: dict[str, Any] = {"data set": cell[0], "members": cell[1], "W1 MAE": f"{plain:.4g}"}
        for weighting in figures.shown(study)[1:]:
            difference = vars(study.mae_difference(cell, weighting, "w1")).values()
            row[weighting.upper()] = Estimate(*(100 * d / (plain or np.nan) for d in difference))
        rows.append(row)
    note = (
        "Below zero is better than the plain mean. The 95% intervals are paired, with Nadeau and "
        "Bengio's correction for the rows that the splits share. results.csv has GA2 to GA4 too."
    )
    return Sheet("against_w1", "Validation MAE against W1's, in percent", rows, note, digits=1)


def _distance_from_exact(study: Study) -> list[Sheet]:
    if "exact" not in study.weightings:
        return []

    def excess(model: str, weighting: str) -> float:
        cells = [(name, model) for name in study.names]
        ratios = [study.ratio("rse", c, weighting, study.mean("rse", c, "exact")) for c in cells]
        return 100 * float(np.mean(ratios))

    others = [weighting for weighting in study.weightings if weighting != "exact"]
    rows = [{"members": m} | {w.upper(): excess(m, w) for w in others} for m in study.models]
    title = "Training RSE above that of the exact weights, in percent"
    return [Sheet("against_exact", title, rows, "The mean over the data sets.", digits=2)]
