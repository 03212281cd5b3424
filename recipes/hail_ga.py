"""Marzban and Haupt: train a network directly on a score, or on cross-entropy and then cut."""

import math
import re
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from click.core import ParameterSource
from numpy.typing import ArrayLike
from scipy import stats

from toolkit import (
    Array,
    CategoryTable,
    Contingency,
    Dataset,
    Fitness,
    ParametricModel,
    Resampled,
    SkillClassifier,
    State,
    ToolkitError,
    best_threshold,
    configure,
    experiment,
    sweep,
)
from toolkit.experiment import Chart, Fold, fitted_on, pooled, rows_of, target_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TWO_STAGE = "cg"
_CURVE_STEPS = 500

PAPER = {  # its Table 1, by hidden units and score: the means of the GA and of CG
    (2, "csi"): (0.50370, 0.49970),
    (2, "hss"): (0.62076, 0.61768),
    (2, "frc"): (0.92163, 0.92130),
    (4, "csi"): (0.50360, 0.50208),
    (4, "hss"): (0.62192, 0.61958),
    (4, "frc"): (0.92157, 0.92109),
}
_PAPERS_MODEL = "mlp"

Row = dict[str, Any]
"""A row of a table, as `Sheet` takes it."""
_SIGNIFICANCE = 0.05
_SHUFFLES = 20
_LONGEST_ACRONYM = 3
_RUN_KEYS = (
    "model",
    "hidden",
    "fitness",
    "optimizer",
    "start",
    "fit",
    "threshold",
    "evaluations",
    "stop_reason",
    "seconds",
)

_NO_SKILL_STYLE: dict[str, Any] = {"color": "0.35", "linewidth": 0.9, "linestyle": ":"}


@dataclass(frozen=True)
class Network:
    """A model to train, at one size."""

    spec: str
    hidden: int | None
    methods: tuple[str, ...]
    """The names of the direct optimizers, and then of the two-stage one if it has a gradient."""

    @property
    def is_the_papers(self) -> bool:
        return self.spec == f"{_PAPERS_MODEL}:hidden={self.hidden}"

    @property
    def title(self) -> str:
        return f"H = {self.hidden}" if self.is_the_papers else self.spec


Cell = tuple[Network, str]
"""A model, and a score."""


@dataclass(frozen=True)
class NetworkTrial:
    """One unit of work: one start of each method, on all rows or on one fold."""

    network: Network
    start: int
    fold: int | None
    """None fits and scores all rows, as the paper does."""
    scores: tuple[str, ...]
    optimizers: dict[str, str]
    """Each method's spec."""
    seed: int

    def classifier(self, score: Fitness, method: str) -> SkillClassifier:
        seed = int(np.random.default_rng([self.seed, self.start]).integers(2**32))
        return SkillClassifier(score, self.network.spec, self.optimizers[method], random_state=seed)


def _score_of(data: Dataset, spec: str) -> Fitness:
    """The score, of the data's classes if it has them."""
    if data.classes:
        return target_of(data).score(spec)
    return configure("fitness", spec).for_two_classes()


def _run_trial(shared: tuple[Dataset, Sequence[Fold]], trial: NetworkTrial) -> list[State]:
    data, folds = shared
    train, test = (data, None)
    if trial.fold is not None:
        train, test = data.take(folds[trial.fold][0]), rows_of(data, folds[trial.fold][1])

    fits = []
    for method in trial.network.methods:
        # Among classes, each score has its own decision, and its own use for their order.
        if method == TWO_STAGE and not data.classes:
            fits += _two_stage(trial, train, test)
        else:
            fits += [_for_score(trial, score, method, train, test) for score in trial.scores]
    return fits


def _two_stage(trial: NetworkTrial, train: Dataset, test: ArrayLike | None) -> list[State]:
    """One network on cross-entropy, then the best threshold for each score."""
    network, record = _fit(trial, trial.scores[0], TWO_STAGE, train)
    outputs, fits = network.event_values(train.X), []
    for score in trial.scores:
        rule = best_threshold(train.y, outputs, score, train.weights)
        fit = record | {"fitness": score, "fit": rule.value, "threshold": rule.threshold}
        if test is None:
            fits.append(fit | {"curve": _curve(train, outputs, score)})
        else:
            fits.append(fit | {"forecast": network.event_values(test) >= rule.threshold})
    return fits


def _for_score(
    trial: NetworkTrial, score: str, method: str, train: Dataset, test: ArrayLike | None
) -> State:
    network, fit = _fit(trial, score, method, train)
    if test is None:
        return fit | {"history": network.result_.history}
    return fit | {"forecast": network.predict(test).astype(np.int8)}


def _fit(
    trial: NetworkTrial, score: str, method: str, data: Dataset
) -> tuple[SkillClassifier, State]:
    started = time.perf_counter()
    network = fitted_on(trial.classifier(_score_of(data, score), method), data)
    return network, {
        "model": trial.network.spec,
        "hidden": trial.network.hidden,
        "fitness": score,
        "optimizer": method,
        "start": trial.start,
        "fold": trial.fold,
        "fit": network.result_.value,
        "threshold": None if data.classes else network.threshold_,
        "evaluations": network.result_.evaluations,
        "stop_reason": network.result_.stop_reason,
        "seconds": time.perf_counter() - started,
    }


def _curve(data: Dataset, outputs: Array, score: str) -> Array:
    """The score against the threshold, thinned to the best point of each short stretch."""
    thresholds, tables = sweep(data.y, outputs, data.weights)
    fitness = _score_of(data, score)
    values, stretches = fitness(tables), (thresholds * _CURVE_STEPS).astype(int)
    order = np.lexsort((-fitness.merit(values), stretches))
    best = order[np.unique(stretches[order], return_index=True)[1]]
    return np.array([thresholds[best], values[best]])


@dataclass(frozen=True, eq=False)
class NetworkFits:
    """The finished fits, by cell of the paper's table."""

    data: Dataset
    folds: Sequence[Fold]
    networks: Sequence[Network]
    scores: Sequence[str]
    direct: Sequence[str]
    fits: Sequence[State]

    @property
    def cells(self) -> list[Cell]:
        return list(product(self.networks, self.scores))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(name for network in self.networks for name in network.methods))

    def style(self, method: str) -> dict[str, Any]:
        colour = [self.direct[0], TWO_STAGE, *self.direct[1:]].index(method)
        return {"color": f"C{colour}", "linewidth": 0.9, "alpha": 0.85}

    @property
    def starts(self) -> int:
        return len({fit["start"] for fit in self.fits})

    def on_all_rows(self, cell: Cell, method: str) -> list[State]:
        return [fit for fit in self._fits_of(cell, method) if fit["fold"] is None]

    def held_out(self, cell: Cell, method: str) -> Array:
        """A row of pooled held-out forecasts for each start."""
        fits = [fit for fit in self._fits_of(cell, method) if fit["fold"] is not None]
        starts = sorted({fit["start"] for fit in fits})
        by_start = [[fit["forecast"] for fit in fits if fit["start"] == start] for start in starts]
        return np.array([pooled(self.data, self.folds, forecasts) for forecasts in by_start])

    def _fits_of(self, cell: Cell, method: str) -> list[State]:
        wanted = (cell[0].spec, cell[1], method)
        return [
            fit for fit in self.fits if (fit["model"], fit["fitness"], fit["optimizer"]) == wanted
        ]


# The paper's Table 1, the same comparison on held-out rows, and what they amount to.


def _report(study: NetworkFits, seed: int) -> experiment.Report:
    data, bootstrap = study.data, experiment.Bootstrap(study.data, seed)
    references = {score: _without_skill(data, score, bootstrap, seed) for score in study.scores}
    no_skill = {score: float(reference.value) for score, reference in references.items()}
    fitted = [row for cell in study.cells for row in _fitted_rows(study, cell, no_skill[cell[1]])]
    held_out = [
        row
        for cell in study.cells
        for row in _held_out_rows(study, cell, bootstrap, references[cell[1]])
    ]
    runs = [
        {key: fit[key] for key in _RUN_KEYS}
        for cell in study.cells
        for method in study.methods
        for fit in study.on_all_rows(cell, method)
    ]
    units = "rows" if data.groups is None else "groups"
    about_held_out = [
        f"Counts are pooled over {experiment.describe_folds(data, study.folds)}, and scores "
        "averaged over the starts.",
        bootstrap.caution or f"The interval is a 95% paired bootstrap over {units}.",
    ]
    if data.truth is not None:
        about_held_out.append("The ceiling is the score of the simulation's true rule.")
    charts = [_convergence_chart(study, no_skill)]
    if data.classes:
        charts.append(_detection_chart(study))
    else:
        charts = [_threshold_chart(study, no_skill), *charts, _performance(study, bootstrap)]
    parts: list[experiment.Sheet | experiment.Chart] = [
        experiment.Sheet(
            "fit",
            "Table 1: scores on the fitted rows",
            _side_by_side(study, fitted),
            _about_table_1(study, fitted),
            digits=5,
        ),
        experiment.Sheet(
            "held_out",
            "The same comparison on held-out rows",
            _side_by_side(study, held_out),
            " ".join(about_held_out),
            digits=5,
        ),
        *charts,
        experiment.Sheet("runs", "Each start", runs, shown=False),
    ]
    counts: dict[str, object] = {"events": int(data.y.sum())}
    if data.classes:
        counts = {"classes": data.classes, "counts": experiment.target_of(data).census(data.y)}
    results = {
        "data": {"name": data.name, "rows": len(data.y), **counts, "simulated": data.simulated},
        "runs": runs,
        "fit": fitted,
        "held_out": held_out,
    }
    title = f"Direct training against the two-stage method, on {data.name}"
    if data.simulated:
        title += " (simulated)"
    return experiment.Report(title, parts, _conclusions(study, fitted, held_out), results)


def _about_table_1(study: NetworkFits, fitted: list[Row]) -> str:
    spelled_out = ", ".join(_score_of(study.data, spec).spelled_out for spec in study.scores)
    constant = "always naming one class" if study.data.classes else "never or always warning"
    sentences = [
        f"The scores are {spelled_out}. Each is the mean ± 2 standard errors over the random "
        "starts, with the p of Welch's test against CG. It says nothing of new cases.",
        f"No skill is the best score of {constant}.",
    ]
    if any(network.is_the_papers for network in study.networks):
        sentences.append("H is the number of hidden units.")
    if any("paper_ga" in row for row in fitted):
        sentences.append(
            "The paper's values are for its radar cases, which are not public; "
            "--data hail-sim simulates their scale."
        )
    return " ".join(sentences)


def _without_skill(
    data: Dataset, score: str, bootstrap: experiment.Bootstrap, seed: int
) -> Resampled:
    """The best constant forecast's score, or that of random ones if no constant has any."""
    fitness = _score_of(data, score)
    constants = [np.full(len(data.y), label) for label in range(len(data.classes or ()) or 2)]
    scores = [bootstrap.score(fitness, forecast) for forecast in constants]
    defined = [constant for constant in scores if np.isfinite(constant.value)]
    if defined:
        return max(defined, key=lambda constant: float(fitness.merit(constant.value)))
    shuffled = np.random.default_rng(seed).permuted(np.tile(data.y, (_SHUFFLES, 1)), axis=1)
    return bootstrap.score(fitness, shuffled)


def _new_row(cell: Cell, method: str, no_skill: float) -> Row:
    network, score = cell
    names = {"model": network.spec, "hidden": network.hidden, "fitness": score}
    return names | {"optimizer": method, "no_skill": no_skill}


def _fitted_rows(study: NetworkFits, cell: Cell, no_skill: float) -> list[Row]:
    """Compare each direct method with the two-stage one."""
    network, score = cell
    values = {
        method: np.array([fit["fit"] for fit in study.on_all_rows(cell, method)])
        for method in network.methods
    }
    rows = []
    for method in study.direct:
        row = _new_row(cell, method, no_skill) | {"direct": _two_standard_errors(values[method])}
        if TWO_STAGE in values:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # equal starts leave t undefined
                welch = stats.ttest_ind(values[method], values[TWO_STAGE], equal_var=False)
            row["two_stage"] = _two_standard_errors(values[TWO_STAGE])
            row["t"], row["p"] = float(welch.statistic), float(welch.pvalue)
        if network.is_the_papers and not study.data.classes and (network.hidden, score) in PAPER:
            row["paper_ga"], row["paper_cg"] = PAPER[network.hidden or 0, score]
        rows.append(row)
    return rows


def _two_standard_errors(values: Array) -> experiment.PlusMinus:
    margin = 2 * stats.sem(values - values[0]) if len(values) > 1 else math.nan
    return experiment.PlusMinus(float(values.mean()), round(float(margin), 15))


def _held_out_rows(
    study: NetworkFits, cell: Cell, bootstrap: experiment.Bootstrap, no_skill: Resampled
) -> list[Row]:
    fitness = _score_of(study.data, cell[1])
    scores = {
        method: bootstrap.score(fitness, study.held_out(cell, method)) for method in cell[0].methods
    }
    skilful = {method for method in scores if _has_skill(fitness, scores[method], no_skill)}
    rows = []
    for method in study.direct:
        row = _new_row(cell, method, float(no_skill.value)) | {"direct": scores[method].value}
        if TWO_STAGE in scores:
            row["two_stage"] = scores[TWO_STAGE].value
            row["difference"] = (scores[method] - scores[TWO_STAGE]).estimate()
        row["either_has_skill"] = bool(skilful & {method, TWO_STAGE})
        if study.data.truth is not None:
            row["ceiling"] = _ceiling(study.data.truth, fitness, bootstrap)
        rows.append(row)
    return rows


def _has_skill(fitness: Fitness, score: Resampled, no_skill: Resampled) -> bool:
    """Tell if it is clearly the better, or simply the better where there is no such test."""
    gain = (score - no_skill).estimate()
    if math.isnan(gain.low) or fitness.ideal is not None:
        return bool(fitness.merit(score.value) > fitness.merit(no_skill.value))
    return experiment.advantage(fitness, gain) > 0


def _ceiling(truth: Array, fitness: Fitness, bootstrap: experiment.Bootstrap) -> float:
    # Each row counts as an event with its true probability, so no outcome is looked at.
    labels, chances = np.repeat([1, 0], len(truth)), np.append(truth, 1 - truth)
    rule = best_threshold(labels, np.tile(truth, 2), fitness, chances)
    return float(bootstrap.score(fitness, 1.0 * (truth >= rule.threshold)).value)


def _label(method: str) -> str:
    return method.upper() if len(method) <= _LONGEST_ACRONYM else method


def _side_by_side(study: NetworkFits, rows: list[Row]) -> list[Row]:
    """Lay rows out as the paper does, with a line for each cell and a column for each method."""
    only_the_papers = all(network.is_the_papers for network in study.networks)
    lines = []
    for network, score in study.cells:
        of_cell = [row for row in rows if (row["model"], row["fitness"]) == (network.spec, score)]
        first = of_cell[0]
        line: Row = {"H": network.hidden} if only_the_papers else {"model": network.spec}
        line |= {"score": score, "no skill": first["no_skill"]}
        line |= {_label(row["optimizer"]): row["direct"] for row in of_cell}
        line["CG"] = first.get("two_stage")
        for row in of_cell:
            label = _label(row["optimizer"])
            line[f"p, {label}" if len(of_cell) > 1 else "p"] = row.get("p")
            line[f"{label} − CG"] = row.get("difference")
        line |= {"paper's GA": first.get("paper_ga"), "paper's CG": first.get("paper_cg")}
        lines.append(line | {"ceiling": first.get("ceiling")})
    filled = [column for column in lines[0] if any(line[column] is not None for line in lines)]
    return [{column: line[column] for column in filled} for line in lines]


def _performance(study: NetworkFits, bootstrap: experiment.Bootstrap) -> experiment.Chart:
    points, styles = {}, {}
    for method, (network, score) in product(study.methods, study.cells):
        if method not in network.methods:
            continue
        tables = map(bootstrap.table, study.held_out((network, score), method))
        label = f"{_label(method)}, {score.upper()}, {network.title}"
        points[label] = Contingency(*np.sum([[*vars(table).values()] for table in tables], axis=0))
        styles[label] = {
            "color": study.style(method)["color"],
            "marker": "os^Dv<>P"[study.scores.index(score) % 8],
            "fillstyle": ("none", "full", "left", "top")[study.networks.index(network) % 4],
            "alpha": 0.8,
        }
    return experiment.performance_diagram(
        points, note="Held-out forecasts, all starts.", styles=styles
    )


def _conclusions(study: NetworkFits, fitted: list[Row], held_out: list[Row]) -> list[str]:
    conclusions = []
    for method in study.direct:
        pairs = [
            (fit_row, held_out_row)
            for fit_row, held_out_row in zip(fitted, held_out, strict=True)
            if fit_row["optimizer"] == method and "two_stage" in fit_row
        ]
        conclusions += _against_two_stage(study, method, pairs)
    for network in study.networks:
        if TWO_STAGE not in network.methods:
            conclusions.append(f"CG cannot train {network.spec}, which has no gradient.")
    return conclusions


def _against_two_stage(study: NetworkFits, method: str, pairs: list[tuple[Row, Row]]) -> list[str]:
    """Count the differences that each table's own test supports, where either method has skill."""
    titles = {network.spec: network.title for network in study.networks}
    fitted_signs, held_out_signs, unskilled = [], [], []
    for fit_row, held_out_row in pairs:
        if not held_out_row["either_has_skill"]:
            unskilled.append(f"{fit_row['fitness'].upper()} with {titles[fit_row['model']]}")
            continue
        score = configure("fitness", fit_row["fitness"])
        lead = score.merit(fit_row["direct"].value) - score.merit(fit_row["two_stage"].value)
        fitted_signs.append(int(np.sign(lead)) if fit_row["p"] < _SIGNIFICANCE else 0)
        held_out_signs.append(experiment.advantage(score, held_out_row["difference"]))
    sentences = []
    if fitted_signs:
        on_fitted_rows = f"{_tally(method, fitted_signs)} (Welch's test, p < {_SIGNIFICANCE})"
        if study.starts < 2:
            on_fitted_rows = "a difference cannot be tested with one start"
        sentences.append(f"On the fitted rows, {on_fitted_rows}.")
        sentences.append(f"On held-out rows, {_tally(method, held_out_signs)} (95% interval).")
    if unskilled:
        sentences.append(
            f"Not counted, as neither {_label(method)} nor CG clearly beats no skill on held-out "
            f"rows: {'; '.join(unskilled)}."
        )
    return sentences


def _tally(method: str, signs: list[int]) -> str:
    if not any(signs):
        return f"{_label(method)} and CG do not differ clearly in any comparison"
    return (
        f"{_label(method)} is clearly better in {signs.count(1)} of {len(signs)} comparisons, "
        f"and CG in {signs.count(-1)}"
    )


# The paper's Figure 1, and the direct methods' convergence, with a panel for each cell.


def _threshold_chart(study: NetworkFits, no_skill: dict[str, float]) -> Chart:
    def whole_curves(axes: "Axes", score: str) -> None:
        for network in study.networks:
            for fit in study.on_all_rows((network, score), TWO_STAGE):
                axes.plot(*fit["curve"], **study.style(TWO_STAGE))
        axes.axhline(no_skill[score], **_NO_SKILL_STYLE)
        axes.set(xlim=(0, 1), xticks=[0, 0.5, 1])

    def panel(axes: "Axes", cell: Cell) -> None:
        low, high = _near_the_best(study, cell, room=1.3)
        visible = []
        for fit in study.on_all_rows(cell, TWO_STAGE):
            thresholds, values = fit["curve"]
            axes.plot(thresholds, values, **study.style(TWO_STAGE))
            axes.plot(fit["threshold"], fit["fit"], "o", markersize=3, **study.style(TWO_STAGE))
            visible += thresholds[(low <= values) & (values <= high)].tolist()
        for method in study.direct:
            for fit in study.on_all_rows(cell, method):
                axes.axhline(fit["fit"], **study.style(method))
        axes.axhline(no_skill[cell[1]], **_NO_SKILL_STYLE)
        left, right = min(visible, default=0) - 0.03, max(visible, default=1) + 0.03
        axes.set(xlim=(max(left, 0), min(right, 1)), ylim=(low, high))
        axes.locator_params(nbins=4)

    note = (
        "Curves are the two-stage networks' scores on the fitted rows, with a dot on each peak. "
        "Solid horizontal lines are the direct methods'. The first column has the whole curves, "
        "and the others are magnified around the peaks."
    )
    title = "Figure 1: the score against the threshold"
    overview = whole_curves if TWO_STAGE in study.methods else None
    draw = partial(_grid, study, panel, "Probability threshold", overview=overview)
    return Chart("figure1", title, draw, note, _grid_size(study, 2.2 if overview else 0))


def _convergence_chart(study: NetworkFits, no_skill: dict[str, float]) -> Chart:
    def panel(axes: "Axes", cell: Cell) -> None:
        for method in study.direct:
            for fit in study.on_all_rows(cell, method):
                end = [fit["evaluations"], fit["fit"]]
                evaluations, values = np.vstack([fit["history"], end]).T
                axes.step(evaluations / 1000, values, where="post", **study.style(method))
        for fit in study.on_all_rows(cell, TWO_STAGE):
            axes.axhline(fit["fit"], **study.style(TWO_STAGE))
        axes.axhline(no_skill[cell[1]], **_NO_SKILL_STYLE)
        axes.set(xlim=(0, None), ylim=_near_the_best(study, cell, room=1.0))

    note = "The best score so far on the fitted rows. Horizontal lines are the two-stage results."
    draw = partial(_grid, study, panel, "Evaluations (thousands)")
    return Chart("convergence", "Convergence", draw, note, _grid_size(study))


def _detection_chart(study: NetworkFits) -> Chart:
    """What each method makes of each class, which one score does not show."""
    data = study.data
    places = np.arange(len(data.classes))

    def panel(axes: "Axes", cell: Cell) -> None:
        methods = cell[0].methods
        for number, method in enumerate(methods):
            shift = (number - (len(methods) - 1) / 2) / max(6, 1.5 * len(methods))
            for forecast in study.held_out(cell, method).astype(int):
                table = CategoryTable.count(data.y, forecast, data.weights, order=places.tolist())
                detected = table.by_class().score("pod")
                axes.plot(places + shift, detected, "o", markersize=4, **study.style(method))
        axes.set_xticks(places, map(str, data.classes))
        axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(-0.04, 1.04))
        axes.grid(axis="y", linewidth=0.4)

    note = "The share of each class's held-out rows that were forecast as it. A dot is one start."
    title = "Each class's probability of detection"
    draw = partial(_grid, study, panel, "Observed class", y="POD, trained for {}")
    return Chart("detection", title, draw, note, _grid_size(study))


def _near_the_best(study: NetworkFits, cell: Cell, room: float) -> tuple[float, float]:
    fits = [fit for method in study.methods for fit in study.on_all_rows(cell, method)]
    values = np.nan_to_num([fit["fit"] for fit in fits])
    spread = max(np.ptp(values), 0.0005 * np.abs(values).max(), 1e-4)
    if _score_of(study.data, cell[1]).greater_is_better:
        return values.min() - room * spread, values.max() + spread / 4
    return values.min() - spread / 4, values.max() + room * spread


def _grid_size(study: NetworkFits, overview_width: float = 0) -> tuple[float, float]:
    width = 0.6 + overview_width + 3.2 * len(study.networks)
    return max(width, 5), 0.8 + 2.2 * len(study.scores)


def _grid(
    study: NetworkFits,
    panel: Callable[["Axes", Cell], None],
    x: str,
    figure: "Figure",
    y: str = "{}",
    overview: Callable[["Axes", str], None] | None = None,
) -> None:
    """Draw a row for each score: any `overview` of it, and then a panel for each model."""
    titles, widths = [network.title for network in study.networks], [3] * len(study.networks)
    if overview:
        titles, widths = ["Whole curves", *titles], [2, *widths]
    grid = figure.subplots(len(study.scores), len(titles), squeeze=False, width_ratios=widths)
    for row, score in zip(grid, study.scores, strict=True):
        if overview:
            overview(row[0], score)
        for axes, network in zip(row[-len(study.networks) :], study.networks, strict=True):
            panel(axes, (network, score))
        row[0].set_ylabel(y.format(score.upper()))
    for top, bottom, title in zip(grid[0], grid[-1], titles, strict=True):
        top.set_title(title)
        bottom.set_xlabel(x)
    styles = {f"Direct ({_label(method)})": study.style(method) for method in study.direct}
    if TWO_STAGE in study.methods:
        styles["Two-stage (CG)"] = study.style(TWO_STAGE)
    if any(line.get_linestyle() == ":" for line in grid[0, 0].lines):
        styles["No skill"] = _NO_SKILL_STYLE
    lines = [grid[0, 0].plot([], [], **style)[0] for style in styles.values()]
    simulated = "Simulated data" if study.data.simulated else None
    columns = int(figure.get_figwidth() / 2)
    figure.legend(lines, styles, loc="outside upper center", ncols=columns, title=simulated)


def _direct_optimizers(specs: Sequence[str]) -> dict[str, str]:
    """Key each spec by its optimizer's name, or by itself where two have one name."""
    names = [configure("optimizer", spec).name for spec in specs]
    if TWO_STAGE in names or not names:
        raise ToolkitError(
            f"{TWO_STAGE} is always run. --optimizer names its opponents, such as ga."
        )
    pairs = zip(names, specs, strict=True)
    return {name if names.count(name) == 1 else spec: spec for name, spec in pairs}


def _networks(specs: Sequence[str], sizes: Sequence[int], direct: Sequence[str]) -> list[Network]:
    """Make a model at each size, if it has hidden units and its spec does not say how many."""
    networks, took_sizes = [], False
    for spec in specs:
        model = configure("model", spec)
        if not isinstance(model, ParametricModel):
            raise ToolkitError(
                f"The model {model.name} fits itself. --model takes one whose parameters an "
                "optimizer finds, such as mlp or linear."
            )
        methods = (*direct, TWO_STAGE) if "gradient" in model.offers else tuple(direct)
        hidden = model.options().get("hidden")
        if hidden is None or re.search(r"[:,]\s*hidden\s*=", spec):
            networks.append(Network(spec, hidden, methods))
        else:
            start = f"{spec}," if ":" in spec else f"{spec}:"
            networks += [Network(f"{start}hidden={size}", size, methods) for size in sizes]
            took_sizes = True
    source = click.get_current_context().get_parameter_source("hidden")
    if not networks or (source is ParameterSource.COMMANDLINE and not took_sizes):
        raise ToolkitError("--hidden needs a --model whose hidden units are not set, such as mlp.")
    return list(dict.fromkeys(networks))


@click.command("hail-ga")
@click.option("--data", default="hail-plains", show_default=True, help="A data set, or a file.")
@experiment.specs_option(
    "--fitness", help="The scores to train for.  [default: csi,hss,frc; gerrity,hss for classes]"
)
@experiment.specs_option("--model", default=[_PAPERS_MODEL], help="The models to train.")
@experiment.specs_option("--optimizer", default=["ga:generations=500"], help="The direct methods.")
@click.option(
    "--hidden", type=int, multiple=True, default=[2, 4], show_default=True, help="Hidden units."
)
@click.option(
    "--starts",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Of each method, at random.",
)
@experiment.folds_option(default=3)
@experiment.table_options
@experiment.run_options
def hail_ga(
    run: experiment.Run,
    data: str,
    fitness: list[str],
    model: list[str],
    optimizer: list[str],
    hidden: tuple[int, ...],
    starts: int,
    folds: int,
    selection: experiment.Selection,
    reading: experiment.ReadOptions,
) -> None:
    """Train a network directly on a score, against conjugate gradient and a threshold."""
    direct = _direct_optimizers(optimizer)
    networks, optimizers = _networks(model, hidden, list(direct)), direct | {TWO_STAGE: TWO_STAGE}
    dataset, notes = experiment.open_data(
        data, selection, reading, events=True, classes=True, seed=run.seed
    )
    run.settings["fitness"] = fitness = list(fitness or _usual_scores(dataset))
    scores = tuple(dict.fromkeys(configure("fitness", spec).spec for spec in fitness))
    for network, score in product(networks, scores):
        trial = NetworkTrial(network, 0, None, scores, optimizers, run.seed)
        for method in network.methods:  # a wrong pairing is refused before any work
            classifier = trial.classifier(_score_of(dataset, score), method)
            classifier.to_method().resolve(target_of(dataset))

    splits = experiment.held_out_folds(dataset, True, folds, run.seed)
    run.say(*notes)
    trials = [
        NetworkTrial(network, start, fold, scores, optimizers, run.seed)
        # The longest first, so that workers end together.
        for network in sorted(networks, key=lambda network: -(network.hidden or 0))
        for fold in [None, *range(len(splits))]
        for start in range(starts)
    ]
    large = len(dataset.y) > experiment.LARGE_TABLE_ROWS
    outcomes = run.map(_run_trial, (dataset, splits), trials, one_at_a_time=large)
    fits = [fit for outcome in outcomes for fit in outcome]
    study = NetworkFits(dataset, splits, networks, scores, list(direct), fits)
    run.publish(_report(study, run.seed))


def _usual_scores(data: Dataset) -> list[str]:
    """The paper's for an event. Among classes, FRC is best served by ignoring the rare ones."""
    if not data.classes:
        return ["csi", "hss", "frc"]
    return ["gerrity" if data.ordered else "pss", "hss"]
