"""Marzban and Haupt: train a network directly on a score, or on cross-entropy and then cut."""

import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from toolkit import (
    Array,
    CategoryTable,
    Contingency,
    Dataset,
    Fitness,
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

Cell = tuple[int, str]
"""Hidden units, and a score."""

Row = dict[str, Any]
"""A row of a table, as `Sheet` takes it."""
_SIGNIFICANCE = 0.05
_RUN_KEYS = (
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

_DIRECT_STYLE: dict[str, Any] = {"color": "C0", "linewidth": 0.9, "alpha": 0.85}
_TWO_STAGE_STYLE: dict[str, Any] = {"color": "C1", "linewidth": 0.9, "alpha": 0.85}


@dataclass(frozen=True)
class NetworkTrial:
    """One unit of work: one start of each approach, on all rows or on one fold."""

    hidden: int
    start: int
    fold: int | None
    """None fits and scores all rows, as the paper does."""
    scores: tuple[str, ...]
    direct: str
    seed: int

    def classifier(self, score: Fitness, optimizer: str) -> SkillClassifier:
        seed = int(np.random.default_rng([self.seed, self.start]).integers(2**32))
        return SkillClassifier(score, f"mlp:hidden={self.hidden}", optimizer, random_state=seed)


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

    if data.classes:  # each score has its own decision, and its own use for the classes' order
        fits = [_for_score(trial, score, TWO_STAGE, train, test) for score in trial.scores]
    else:
        fits = _two_stage(trial, train, test)
    # Direct: weights and decision together, on each score in turn.
    return fits + [_for_score(trial, score, trial.direct, train, test) for score in trial.scores]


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
    trial: NetworkTrial, score: str, optimizer: str, train: Dataset, test: ArrayLike | None
) -> State:
    network, fit = _fit(trial, score, optimizer, train)
    if test is None:
        return fit | {"history": network.result_.history}
    return fit | {"forecast": network.predict(test).astype(np.int8)}


def _fit(
    trial: NetworkTrial, score: str, optimizer: str, data: Dataset
) -> tuple[SkillClassifier, State]:
    started = time.perf_counter()
    network = fitted_on(trial.classifier(_score_of(data, score), optimizer), data)
    return network, {
        "hidden": trial.hidden,
        "fitness": score,
        "optimizer": configure("optimizer", optimizer).name,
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
    sizes: Sequence[int]
    scores: Sequence[str]
    direct: str
    fits: Sequence[State]

    @property
    def cells(self) -> list[Cell]:
        return list(product(self.sizes, self.scores))

    @property
    def methods(self) -> tuple[str, str]:
        return self.direct, TWO_STAGE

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
        wanted = (*cell, method)
        return [
            fit for fit in self.fits if (fit["hidden"], fit["fitness"], fit["optimizer"]) == wanted
        ]


# The paper's Table 1, the same comparison on held-out rows, and what they amount to.


def _report(study: NetworkFits, seed: int) -> experiment.Report:
    data, bootstrap = study.data, experiment.Bootstrap(study.data, seed)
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
        f"Counts are pooled over {experiment.describe_folds(data, study.folds)}, and scores "
        "averaged over the starts.",
        bootstrap.caution or f"The interval is a 95% paired bootstrap over {units}.",
    ]
    if data.truth is not None:
        about_held_out.append("The ceiling is the score of the simulation's true rule.")
    spelled_out = ", ".join(_score_of(study.data, spec).spelled_out for spec in study.scores)
    parts: list[experiment.Sheet | experiment.Chart] = [
        experiment.Sheet(
            "fit",
            "Table 1: scores on the fitted rows",
            [_with_headings(study, row) for row in fitted],
            f"H is the number of hidden units. The scores are {spelled_out}. Each is the mean ± 2 "
            "standard errors over the random starts, with Welch's t. It says nothing of new cases.",
            digits=4,
        ),
        experiment.Sheet(
            "held_out",
            "The same comparison on held-out rows",
            [_with_headings(study, row) for row in held_out],
            " ".join(about_held_out),
            digits=4,
        ),
        *(_class_charts(study) if data.classes else _event_charts(study, bootstrap)),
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


def _fitted_row(study: NetworkFits, cell: Cell) -> Row:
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


def _two_standard_errors(values: Array) -> experiment.PlusMinus:
    margin = 2 * stats.sem(values - values[0]) if len(values) > 1 else math.nan
    return experiment.PlusMinus(float(values.mean()), round(float(margin), 15))


def _held_out_row(study: NetworkFits, cell: Cell, bootstrap: experiment.Bootstrap) -> Row:
    fitness = _score_of(study.data, cell[1])
    direct, two_stage = (
        bootstrap.score(fitness, study.held_out(cell, method)) for method in study.methods
    )
    row = {
        "hidden": cell[0],
        "fitness": cell[1],
        "direct": direct.value,
        "two_stage": two_stage.value,
        "difference": (direct - two_stage).estimate(),
    }
    truth = study.data.truth
    if truth is not None:
        # Each row counts as an event with its true probability, so no outcome is looked at.
        labels, chances = np.repeat([1, 0], len(truth)), np.append(truth, 1 - truth)
        rule = best_threshold(labels, np.tile(truth, 2), fitness, chances)
        row["ceiling"] = bootstrap.score(fitness, 1.0 * (truth >= rule.threshold)).value
    return row


def _with_headings(study: NetworkFits, row: Row) -> Row:
    direct, two_stage = map(str.upper, study.methods)
    headings = {"hidden": "H", "fitness": "score", "direct": direct, "two_stage": two_stage}
    headings["difference"] = f"{direct} − {two_stage}"
    return {headings.get(key, key): cell for key, cell in row.items()}


def _event_charts(study: NetworkFits, bootstrap: experiment.Bootstrap) -> list[experiment.Chart]:
    return [_threshold_chart(study), _convergence_chart(study), _performance(study, bootstrap)]


def _class_charts(study: NetworkFits) -> list[experiment.Chart]:
    return [_convergence_chart(study), _detection_chart(study)]


def _performance(study: NetworkFits, bootstrap: experiment.Bootstrap) -> experiment.Chart:
    points, styles = {}, {}
    for colour, method in enumerate(study.methods):
        for hidden, score in study.cells:
            tables = [
                bootstrap.table(forecast) for forecast in study.held_out((hidden, score), method)
            ]
            label = f"{method.upper()}, {score.upper()}, H = {hidden}"
            points[label] = Contingency(
                *np.sum([[*vars(table).values()] for table in tables], axis=0)
            )
            styles[label] = {
                "color": f"C{colour}",
                "marker": "os^Dv<>P"[study.scores.index(score) % 8],
                "fillstyle": "none" if hidden == study.sizes[0] else "full",
                "alpha": 0.8,
            }
    return experiment.performance_diagram(
        points, note="Held-out forecasts, all starts.", styles=styles
    )


def _conclusions(study: NetworkFits, fitted: list[Row], held_out: list[Row]) -> list[str]:
    """Count, in each table, the differences that its own test supports."""
    fitted_signs, held_out_signs = [], []
    for fit_row, held_out_row in zip(fitted, held_out, strict=True):
        score = configure("fitness", fit_row["fitness"])
        lead = score.merit(fit_row["direct"].value) - score.merit(fit_row["two_stage"].value)
        fitted_signs.append(int(np.sign(lead)) if fit_row["p"] < _SIGNIFICANCE else 0)
        held_out_signs.append(experiment.advantage(score, held_out_row["difference"]))
    on_fitted_rows = f"{_tally(study, fitted_signs)} (Welch's test, p < {_SIGNIFICANCE})"
    if study.starts < 2:
        on_fitted_rows = "a difference cannot be tested with one start"
    return [
        f"On the fitted rows, {on_fitted_rows}.",
        f"On held-out rows, {_tally(study, held_out_signs)} (95% interval).",
    ]


def _tally(study: NetworkFits, signs: list[int]) -> str:
    direct, two_stage = map(str.upper, study.methods)
    if not any(signs):
        return f"{direct} and {two_stage} do not differ clearly in any comparison"
    return (
        f"{direct} is clearly better in {signs.count(1)} of {len(signs)} comparisons, "
        f"and {two_stage} in {signs.count(-1)}"
    )


# The paper's Figure 1, and the direct method's convergence, with a panel for each cell.


def _threshold_chart(study: NetworkFits) -> Chart:
    def panel(axes: "Axes", cell: Cell) -> None:
        direct, two_stage = (study.on_all_rows(cell, method) for method in study.methods)
        low, high = _near_the_best(direct + two_stage, room=1.3)
        whole = axes.inset_axes((0.76, 0.72, 0.23, 0.27), xticks=[], yticks=[], xlim=(0, 1))
        whole.spines[:].set(visible=True, color="0.6", linewidth=0.5)
        for fit in two_stage:
            axes.plot(*fit["curve"], **_TWO_STAGE_STYLE)
            axes.plot(fit["threshold"], fit["fit"], "o", color="C1", markersize=3)
            whole.plot(*fit["curve"], color="C1", linewidth=0.5)
        visible = np.concatenate(
            [fit["curve"][0][_within(fit["curve"][1], low, high)] for fit in two_stage]
        )
        left, right = (visible.min() - 0.03, visible.max() + 0.03) if len(visible) else (0, 1)
        for fit in direct:
            axes.plot([left, right], [fit["fit"]] * 2, **_DIRECT_STYLE)
        axes.set(xlim=(left, left + (right - left) / 0.75), ylim=(low, high))

    note = (
        "Curves are the two-stage networks' scores on the fitted rows, with a dot on each peak. "
        "Horizontal lines are the direct method's. Panels are magnified around the peaks, and "
        "each inset has the whole curve."
    )
    title = "Figure 1: the score against the threshold"
    return _grid(study, "figure1", title, note, "Threshold", panel)


def _convergence_chart(study: NetworkFits) -> Chart:
    def panel(axes: "Axes", cell: Cell) -> None:
        direct, two_stage = (study.on_all_rows(cell, method) for method in study.methods)
        for fit in direct:
            evaluations, values = np.vstack([fit["history"], [fit["evaluations"], fit["fit"]]]).T
            axes.step(evaluations / 1000, values, where="post", **_DIRECT_STYLE)
        for fit in two_stage:
            axes.axhline(fit["fit"], **_TWO_STAGE_STYLE)
        axes.set(xlim=(0, None), ylim=_near_the_best(direct + two_stage, room=1.0))

    note = "The best score so far on the fitted rows. Horizontal lines are the two-stage results."
    return _grid(study, "convergence", "Convergence", note, "Evaluations (thousands)", panel)


def _detection_chart(study: NetworkFits) -> Chart:
    """What each method makes of each class, which one score does not show."""
    data = study.data
    places = np.arange(len(data.classes))

    def panel(axes: "Axes", cell: Cell) -> None:
        for method, style, shift in zip(
            study.methods, (_DIRECT_STYLE, _TWO_STAGE_STYLE), (-1, 1), strict=True
        ):
            for forecast in study.held_out(cell, method).astype(int):
                table = CategoryTable.count(data.y, forecast, data.weights, order=places.tolist())
                detected = table.by_class().score("pod")
                axes.plot(places + shift / 12, detected, "o", markersize=4, **style)
        axes.set_xticks(places, map(str, data.classes))
        axes.set(xlim=(-0.5, len(places) - 0.5), ylim=(-0.04, 1.04))
        axes.grid(axis="y", linewidth=0.4)

    note = "The share of each class's held-out rows that were forecast as it. A dot is one start."
    title = "Each class's probability of detection"
    return _grid(study, "detection", title, note, "Observed class", panel, "POD, trained for {}")


def _within(values: Array, low: float, high: float) -> Array:
    return np.asarray((low <= values) & (values <= high))


def _near_the_best(fits: list[State], room: float) -> tuple[float, float]:
    values = np.nan_to_num([fit["fit"] for fit in fits])
    spread = max(np.ptp(values), 0.003 * np.abs(values).max(), 1e-3)
    return values.min() - room * spread, values.max() + spread / 4


def _grid(
    study: NetworkFits,
    name: str,
    title: str,
    note: str,
    x: str,
    panel: Callable[["Axes", Cell], None],
    y: str = "{}",
) -> Chart:
    def draw(figure: "Figure") -> None:
        grid = figure.subplots(len(study.scores), len(study.sizes), squeeze=False)
        for (row, column), axes in np.ndenumerate(grid):
            panel(axes, (study.sizes[column], study.scores[row]))
            axes.set(ylabel=y.format(study.scores[row].upper()) if column == 0 else None)
            axes.set(title=f"H = {study.sizes[column]}" if row == 0 else None)
            axes.set(xlabel=x if row == len(grid) - 1 else None)
        lines = [grid[0, 0].plot([], [], **style)[0] for style in (_DIRECT_STYLE, _TWO_STAGE_STYLE)]
        labels = [f"Direct ({study.direct.upper()})", f"Two-stage ({TWO_STAGE.upper()})"]
        simulated = "Simulated data" if study.data.simulated else None
        figure.legend(lines, labels, loc="outside upper center", ncols=2, title=simulated)

    return Chart(
        name, title, draw, note, (0.6 + 3.5 * len(study.sizes), 0.8 + 2.3 * len(study.scores))
    )


@click.command("hail-ga")
@click.option("--data", default="hail-plains", show_default=True, help="A data set, or a file.")
@experiment.specs_option(
    "--fitness", help="The scores to train for.  [default: frc,csi,hss; gerrity,hss for classes]"
)
@click.option(
    "--optimizer", default="ga:generations=500", show_default=True, help="The direct method."
)
@click.option("--hidden", type=int, multiple=True, default=[2, 4], show_default=True)
@click.option("--starts", type=click.IntRange(1), default=5, show_default=True)
@experiment.folds_option(default=3)
@experiment.table_options
@experiment.run_options
def hail_ga(
    run: experiment.Run,
    data: str,
    fitness: list[str],
    optimizer: str,
    hidden: tuple[int, ...],
    starts: int,
    folds: int,
    selection: experiment.Selection,
    reading: experiment.ReadOptions,
) -> None:
    """Train a network directly on a score, against conjugate gradient and a threshold."""
    if configure("optimizer", optimizer).name == TWO_STAGE:
        raise ToolkitError(
            f"{TWO_STAGE} is always run. --optimizer names its opponent, such as ga."
        )
    dataset, notes = experiment.open_data(
        data, selection, reading, events=True, classes=True, seed=run.seed
    )
    run.settings["fitness"] = fitness = list(fitness or _usual_scores(dataset))
    scores = tuple(dict.fromkeys(configure("fitness", spec).spec for spec in fitness))
    sizes = list(dict.fromkeys(hidden))
    for size, score in product(sizes, scores):
        trial = NetworkTrial(size, 0, None, scores, optimizer, run.seed)
        method = trial.classifier(_score_of(dataset, score), optimizer).to_method()
        method.resolve(target_of(dataset))  # refuses a wrong pairing before any work

    splits = experiment.held_out_folds(dataset, True, folds, run.seed)
    run.say(*notes)
    trials = [
        NetworkTrial(size, start, fold, scores, optimizer, run.seed)
        for size in sorted(sizes, reverse=True)  # the longest first, so that workers end together
        for fold in [None, *range(len(splits))]
        for start in range(starts)
    ]
    large = len(dataset.y) > experiment.LARGE_TABLE_ROWS
    outcomes = run.map(_run_trial, (dataset, splits), trials, one_at_a_time=large)
    fits = [fit for outcome in outcomes for fit in outcome]
    direct = configure("optimizer", optimizer).name
    run.publish(_report(NetworkFits(dataset, splits, sizes, scores, direct, fits), run.seed))


def _usual_scores(data: Dataset) -> list[str]:
    """The paper's for an event. Among classes, FRC is best served by ignoring the rare ones."""
    if not data.classes:
        return ["frc", "csi", "hss"]
    return ["gerrity" if data.ordered else "pss", "hss"]
