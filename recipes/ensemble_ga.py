"""Stelmach: weight bagged regression models, with and without a genetic algorithm."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from toolkit import (
    Array,
    Dataset,
    EnsembleRegressor,
    Errors,
    Objective,
    State,
    Task,
    ToolkitError,
    WeightedMean,
    configure,
    experiment,
)
from toolkit.experiment import Chart, Estimate, Fold, Report, Sheet, fitted_on, over_repeated_splits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPEATS = 100
VALIDATION_ROWS = 10
MODELS = ("bagged-ols", "bagged-mlp", "bagged-trees")
GAS = ("ga1", "ga2", "ga3", "ga4")
FORMULAS = ("w1", "w2", "w3", "w4")
WEIGHTINGS = (*FORMULAS, *GAS)
DISCUSSED = (*FORMULAS, "ga1")
TABLE_4 = {  # validation MAE of OLS, then of bagged OLS under each of DISCUSSED
    "computer": (42.34, 41.71, 40.60, 40.60, 41.94, 40.70),
    "concrete": (8.76, 8.77, 8.77, 8.75, 8.75, 8.69),
    "housing": (3.07, 3.08, 3.08, 3.08, 3.07, 3.01),
    "iris-setosa": (0.837, 0.831, 0.831, 0.831, 0.831, 0.830),
    "iris-versicolor": (0.089, 0.083, 0.083, 0.083, 0.083, 0.083),
    "iris-virginica": (0.223, 0.217, 0.217, 0.217, 0.217, 0.211),
}
DATASETS = (*(f"sim-{number}" for number in range(1, 10)), *TABLE_4)

OLS = "ols"
_ONE_FIT_TO_ALL_ROWS = "bagged-ols:members=1,bootstrap=false"

Cell = tuple[str, str]
"""A data set's name, and a model."""

_SIGNIFICANCE = 0.05
_ALIKE_WITHIN = 0.05  # of the MAE
_MOST_EXCEPTIONS = 0.1  # of the cases, to a claim of no difference: chance gives a twentieth

_MEASURES = ("rse", "mae")
_LONGEST_LEVEL_LABEL = 6
_LINE_STYLES = dict.fromkeys(FORMULAS, "--") | dict.fromkeys(GAS, "-")
_FULL_COLOUR = 2.0  # doublings: a quarter of OLS's error, or four times it

_SPLITS_PER_UNIT = 5
_QUICK_REPEATS = 3


# The paper's method: split, bag, weight in each way, and measure.


@dataclass(frozen=True)
class SplitBatch:
    """One unit of work: a few splits of one data set, for one kind of member."""

    dataset: int
    model: str
    repeats: range
    fitness: str
    weightings: tuple[str, ...]
    seed: int


def _run_batch(datasets: Sequence[Dataset], batch: SplitBatch) -> list[State]:
    return [_run_split(datasets[batch.dataset], batch, repeat) for repeat in batch.repeats]


def _run_split(data: Dataset, batch: SplitBatch, repeat: int) -> State:
    # Every kind of member gets the same splits, whatever else is in the study.
    rng = np.random.default_rng([batch.seed, zlib.crc32(data.name.encode()), repeat])
    rows = _split(data, rng)
    train, validation = map(data.take, rows)
    seed = int(rng.integers(2**32))

    model = _ONE_FIT_TO_ALL_ROWS if batch.model == OLS else batch.model
    bag = fitted_on(EnsembleRegressor(model=model, optimizer="w1", random_state=seed), train)
    predictions = bag.member_predictions(data.X)
    fitted, unseen = (predictions[part] for part in rows)
    objective, names = Objective.of(batch.fitness), tuple(map(str, range(fitted.shape[1])))
    y = train.y.astype(np.float64)
    task = Task(np.asfortranarray(fitted), y, objective, train.weights, names=names, seed=seed)
    weights = np.array(
        [
            WeightedMean().train(task, configure("optimizer", weighting)).state["parameters"]
            for weighting in (["w1"] if batch.model == OLS else batch.weightings)
        ]
    )
    return {
        "dataset": data.name,
        "model": batch.model,
        "rse": _error("se", train, weights @ fitted.T).tolist(),
        "mae": _error("mae", validation, weights @ unseen.T).tolist(),
        "weights": np.sort(weights)[:, ::-1].astype(np.float32),
        "held_out_share": len(validation.y) / len(train.y),
    }


def _split(data: Dataset, rng: np.random.Generator) -> Fold:
    """Ten rows at random; or, where rows have groups, whole groups until there are ten rows."""
    units = np.arange(len(data.y)) if data.groups is None else data.groups
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    chosen = order[: np.searchsorted(sizes[order].cumsum(), VALIDATION_ROWS) + 1]
    held_out = np.isin(unit_of_row, chosen)
    if held_out.all():
        raise ToolkitError(f"{data.name} has too few groups to hold any out.")
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _error(score: str, data: Dataset, predictions: Array) -> Array:
    return np.asarray(configure("fitness", score)(Errors(data.y, predictions, data.weights)))


class SplitResults:
    """The finished splits, by data set and kind of member."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        models: Sequence[str],
        weightings: Sequence[str],
        splits: Sequence[State],
    ) -> None:
        self.datasets, self.models, self.weightings = datasets, models, weightings
        self.names = [dataset.name for dataset in datasets]
        self.cells: list[Cell] = list(product(self.names, models))
        self._splits: dict[Cell, list[State]] = defaultdict(list)
        for split in splits:
            self._splits[split["dataset"], split["model"]].append(split)
        self.repeats = len(self._splits[self.cells[0]])

    def values(self, measure: str, cell: Cell, weighting: str) -> Array:
        """Give "rse", "mae" or the sorted "weights", for each split."""
        place = 0 if cell[1] == OLS else self.weightings.index(weighting)
        return np.array([split[measure][place] for split in self._splits[cell]])

    def mean(self, measure: str, cell: Cell, weighting: str) -> float:
        return float(self.values(measure, cell, weighting).mean())

    def ols(self, measure: str, name: str) -> float:
        return self.mean(measure, (name, OLS), "")

    def ratio(self, measure: str, cell: Cell, weighting: str, reference: float) -> float:
        """How far a mean is above a reference, as a fraction of it."""
        return self.mean(measure, cell, weighting) / reference - 1 if reference else np.nan

    def mae_difference(self, cell: Cell, weighting: str, other: str, tests: int = 1) -> Estimate:
        """Paired by split, against another weighting or against `OLS`."""
        reference = self.values("mae", (cell[0], OLS) if other == OLS else cell, other)
        return self.interval(cell, self.values("mae", cell, weighting) - reference, tests)

    def held_out_shares(self, cell: Cell) -> Array:
        """For each split, its validation rows over its training rows."""
        return np.array([split["held_out_share"] for split in self._splits[cell]])

    def interval(self, cell: Cell, differences: Array, tests: int = 1) -> Estimate:
        """The mean over the splits, with a 95% interval that holds for so many `tests` at once."""
        share = float(self.held_out_shares(cell).mean())
        return over_repeated_splits(differences, share, 1 - _SIGNIFICANCE / tests)


# The study's tables, figures and findings.


def _report(study: SplitResults) -> Report:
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
        *_ols_charts(study),
        _weight_chart(study),
        Sheet("results", "Every mean", results, shown=False),
        Sheet("splits", "Each split's validation MAE", _split_rows(study), shown=False),
    ]
    document = {"results": results, "findings": tested, "repeats": study.repeats}
    conclusions = [_HOW_JUDGED, *map(str, tested)]
    summary = [str(finding) for finding in tested if finding.verdict != "Not tested"]
    title = "Weighting bagged regression models"
    return Report(title, parts, conclusions, document, summary=summary)


def _result(study: SplitResults, cell: Cell, weighting: str) -> dict[str, Any]:
    return {
        "dataset": cell[0],
        "model": cell[1],
        "weighting": weighting,
        "rse": study.mean("rse", cell, weighting),
        "mae": study.mean("mae", cell, weighting),
        "mae_minus_w1": study.mae_difference(cell, weighting, "w1"),
    }


def _split_rows(study: SplitResults) -> list[dict[str, Any]]:
    """What every interval and verdict is worked out from."""
    rows = []
    for cell in study.cells:
        columns = {
            "held_out_share": study.held_out_shares(cell),
            OLS: study.values("mae", (cell[0], OLS), ""),
            **{weighting: study.values("mae", cell, weighting) for weighting in study.weightings},
        }
        for split in range(study.repeats):
            names = {"dataset": cell[0], "model": cell[1], "split": split}
            rows.append(names | {name: float(values[split]) for name, values in columns.items()})
    return rows


def _table_4(study: SplitResults) -> list[Sheet]:
    names = [name for name in study.names if name in TABLE_4]
    if not names or "bagged-ols" not in study.models:
        return []
    headings = ["OLS", *map(str.upper, DISCUSSED)]
    rows: list[dict[str, Any]] = []
    for name in names:
        measured = {
            _label(weighting): study.mean("mae", (name, "bagged-ols"), weighting)
            for weighting in _shown_weightings(study)
        }
        printed = dict(zip(headings, TABLE_4[name], strict=True))
        rows.append(
            {"data set": name, "source": "this run", "OLS": study.ols("mae", name)} | measured
        )
        rows.append({"data set": name, "source": "the paper", **printed})
    note = ""
    if "iris-setosa" in names:
        note = (
            "The paper's row for iris-setosa has its decimal point misplaced: read 0.083 for 0.83."
        )
    title = "Table 4: validation MAE of OLS and of bagged OLS"
    return [Sheet("table4", title, rows, note)]


def _against_the_mean(study: SplitResults) -> Sheet:
    rows = []
    for cell in study.cells:
        plain = study.mean("mae", cell, "w1")
        row: dict[str, Any] = {"data set": cell[0], "members": cell[1], "W1 MAE": f"{plain:.4g}"}
        for weighting in _shown_weightings(study)[1:]:
            difference = vars(study.mae_difference(cell, weighting, "w1")).values()
            row[_label(weighting)] = Estimate(
                *(100 * end / (plain or np.nan) for end in difference)
            )
        rows.append(row)
    note = (
        "Below zero is better than the plain mean. The 95% intervals are paired, with Nadeau and "
        "Bengio's correction for the rows that the splits share. results.csv has GA2 to GA4 too."
    )
    return Sheet("against_w1", "Validation MAE against W1's, in percent", rows, note, digits=1)


def _distance_from_exact(study: SplitResults) -> list[Sheet]:
    if "exact" not in study.weightings:
        return []

    def excess(model: str, weighting: str) -> float:
        cells = [(name, model) for name in study.names]
        ratios = [
            study.ratio("rse", cell, weighting, study.mean("rse", cell, "exact")) for cell in cells
        ]
        return 100 * float(np.mean(ratios))

    others = [weighting for weighting in study.weightings if weighting != "exact"]
    rows = [
        {"members": model} | {_label(weighting): excess(model, weighting) for weighting in others}
        for model in study.models
    ]
    title = "Training RSE above that of the exact weights, in percent"
    return [
        Sheet("against_exact", title, rows, "The mean over the data sets.", digits=2, leading=0)
    ]


# Each of the paper's conclusions, tested on the validation MAE by a rule fixed in advance.

_HOW_JUDGED = (
    "Paired 95% intervals put each case for a claim, against it, or neither. A case is a data set "
    f"with a kind of member, and alike means surely within {_ALIKE_WITHIN:.0%} of the MAE."
)
FOR, AGAINST, UNDECIDED = 1, -1, 0
_HELD = {"Held": True, "Did not hold": False}


@dataclass(frozen=True)
class Finding:
    """A claim, and what this run says of it."""

    claim: str
    verdict: str
    """Held, Did not hold, Cannot tell, or Not tested if the run lacks what it takes."""
    evidence: str
    held: bool | None = None

    def __str__(self) -> str:
        return f"{self.verdict}: {self.claim}. {self.evidence}."


def findings(study: SplitResults) -> list[Finding]:
    """Test each of the paper's claims, and then each weighting that the user added."""
    added = [name for name in study.weightings if name not in (*WEIGHTINGS, "exact")]
    return [
        _beats("aggregation mostly beats OLS", study, ["w1"], OLS),
        _beats("weighting beats the plain mean", study, DISCUSSED[1:], "w1"),
        _alike("the weightings do not differ significantly", study, DISCUSSED),
        _ga_is_best(study),
        _alike("GA1 to GA4 are alike", study, GAS),
        _trees_are_worst(study),
        *(
            _beats(f"{_label(weighting)} mostly beats {_label(rival)}", study, [weighting], rival)
            for weighting, rival in product(added, ("w1", "ga1"))
        ),
    ]


def _judge(claim: str, cases: list[int], refuted: bool = False, remark: str = "") -> Finding:
    """A claim holds if most cases are for it, and fails if half are against it."""
    supporting, opposing = cases.count(FOR), cases.count(AGAINST)
    if refuted or opposing >= len(cases) / 2:
        verdict = "Did not hold"
    elif supporting > len(cases) / 2:
        verdict = "Held"
    else:
        verdict = "Cannot tell"
    evidence = (
        f"Cases: {supporting} for, {opposing} against, {cases.count(UNDECIDED)} undecided{remark}"
    )
    return Finding(claim, verdict, evidence, _HELD.get(verdict))


def _beats(claim: str, study: SplitResults, weightings: Sequence[str], rival: str) -> Finding:
    pairs = product(study.cells, weightings)
    return _judge(claim, [-study.mae_difference(cell, name, rival).sign for cell, name in pairs])


def _alike(claim: str, study: SplitResults, weightings: Sequence[str]) -> Finding:
    """Finding no difference is not enough: the intervals must rule out one that matters."""
    pairs, cases, gaps = list(combinations(weightings, 2)), [], []
    for cell in study.cells:
        means = [study.mean("mae", cell, weighting) for weighting in weightings]
        gaps.append(np.ptp(means) / (min(means) or 1))
        margin = _ALIKE_WITHIN * min(means)
        differences = [study.mae_difference(cell, *pair) for pair in pairs]
        if all(-margin <= gap.low and gap.high <= margin for gap in differences):
            cases.append(FOR)
        elif any(study.mae_difference(cell, *pair, len(pairs)).sign for pair in pairs):
            cases.append(AGAINST)
        else:
            cases.append(UNDECIDED)
    refuted = cases.count(AGAINST) > _MOST_EXCEPTIONS * len(cases)
    remark = f"; the median gap from best to worst is {np.median(gaps):.1%}"
    return _judge(claim, cases, refuted, remark)


def _is_lowest(study: SplitResults, cell: Cell, differences: list[Array]) -> int:
    """For, if each difference is clearly below zero. Against, if any is clearly above it."""
    if all(study.interval(cell, by_split).sign < 0 for by_split in differences):
        return FOR
    if any(study.interval(cell, by_split, len(differences)).sign > 0 for by_split in differences):
        return AGAINST
    return UNDECIDED


def _ga_is_best(study: SplitResults) -> Finding:
    cases = []
    for cell in study.cells:
        ga = study.values("mae", cell, "ga1")
        differences = [ga - study.values("mae", cell, formula) for formula in FORMULAS]
        cases.append(_is_lowest(study, cell, differences))
    return _judge("the GA is mostly best", cases)


def _trees_are_worst(study: SplitResults) -> Finding:
    claim = "trees are the worst members"
    trees = [model for model in study.models if model.partition(":")[0] == "bagged-trees"]
    others = [model for model in study.models if model not in trees]
    if not trees or not others:
        return Finding(claim, "Not tested", "It takes bagged-trees and another kind of member")
    cases = []
    for name, tree_model in product(study.names, trees):
        of_trees = study.values("mae", (name, tree_model), "w1")
        differences = [study.values("mae", (name, model), "w1") - of_trees for model in others]
        cases.append(_is_lowest(study, (name, tree_model), differences))
    return _judge(claim, cases)


# The paper's Figures 2 and 3, with sizes as well as signs, and the spread of the weights.


def _shown_weightings(study: SplitResults) -> list[str]:
    """As in the paper, GA1 stands for GA2 to GA4."""
    return [weighting for weighting in study.weightings if weighting not in GAS[1:]]


def _label(weighting: str) -> str:
    """The paper's are in capitals, and any other is as the user wrote it."""
    return weighting.upper() if weighting in (*WEIGHTINGS, "exact") else weighting


def _ols_charts(study: SplitResults) -> list[Chart]:
    note = (
        "Each number is the percent by which the mean error exceeds that of OLS: blue is better "
        "and red is worse. RSE is on the training rows, and MAE on the validation rows."
    )
    charts = []
    for number, simulated in ((2, True), (3, False)):
        names = [dataset.name for dataset in study.datasets if dataset.simulated == simulated]
        if names:
            title = f"Figure {number}: against OLS, on {'simulated' if simulated else 'real'} data"
            shown = _shown_weightings(study)
            size = (
                1.9 + 0.43 * len(study.models) * len(shown),
                0.7 + 0.06 * max(map(len, shown)) + 0.5 * len(names),
            )
            charts.append(Chart(f"figure{number}", title, partial(_grid, study, names), note, size))
    return charts


def _grid(study: SplitResults, names: Sequence[str], figure: "Figure") -> None:
    rows = [(name, measure) for name in names for measure in _MEASURES]
    weightings = _shown_weightings(study)
    labels = list(map(_label, weightings))
    rotation = 90 if max(map(len, labels)) > _LONGEST_LEVEL_LABEL else 0
    panels = figure.subplots(1, len(study.models), sharey=True, squeeze=False)[0]
    for axes, model in zip(panels, study.models, strict=True):
        excess = np.array(
            [
                [
                    study.ratio(measure, (name, model), weighting, study.ols(measure, name))
                    for weighting in weightings
                ]
                for name, measure in rows
            ]
        )
        doublings = np.log2(np.maximum(1 + excess, 1e-9)) / _FULL_COLOUR
        colours = np.sign(doublings) * np.sqrt(np.abs(doublings))  # small gaps stay visible
        axes.imshow(colours, cmap="RdBu_r", vmin=-1.15, vmax=1.15, aspect="auto")
        for (row, column), value in np.ndenumerate(excess):
            ink = "white" if abs(colours[row, column]) > 0.7 else "black"
            axes.text(column, row, _percent(value), ha="center", va="center", size=7, color=ink)
        axes.hlines(np.arange(1.5, len(rows) - 1, 2), -0.5, len(weightings) - 0.5, "white", lw=2)
        axes.set_xticks(range(len(weightings)), labels, size=7.5, rotation=rotation)
        axes.set_yticks(
            range(len(rows)), [f"{name[:20]}  {measure.upper()}" for name, measure in rows], size=8
        )
        axes.set_title(model)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)


def _percent(fraction: float) -> str:
    if not abs(fraction) < 100:
        return "–" if np.isnan(fraction) else ">9999"
    decimals = 1 if abs(fraction) < 0.0995 else 0
    return f"{100 * fraction:+z.{decimals}f}"


def _weight_chart(study: SplitResults) -> Chart:
    def draw(figure: "Figure") -> None:
        panels = figure.subplots(1, len(study.models), sharey=True, squeeze=False)[0]
        for axes, model in zip(panels, study.models, strict=True):
            lines = []
            for number, weighting in enumerate(study.weightings):
                splits = [study.values("weights", (name, model), weighting) for name in study.names]
                weights = np.concatenate(splits).mean(axis=0)
                style = _LINE_STYLES.get(weighting, ":")
                ranks = np.arange(1, len(weights) + 1)
                lines += axes.plot(ranks, weights, style, color=f"C{number}", linewidth=1.2)
            axes.set(title=model, xlabel="Members, heaviest first")
        panels[0].set(ylabel="Mean weight", ylim=(0, None))
        figure.legend(lines, map(_label, study.weightings), loc="outside right center")

    note = "Each split's weights are sorted, and then averaged over the splits and the data sets."
    size = (1.6 + 2.6 * len(study.models), 3.2)
    return Chart("weights", "The spread of the weights", draw, note, size)


def _sources(texts: Sequence[str]) -> list[str]:
    """Split lists at their commas, but not the name of a file that has one."""
    parts = [[text] if Path(text).exists() else text.split(",") for text in texts]
    return list(dict.fromkeys(source.strip() for sources in parts for source in sources))


@click.command("ensemble-ga")
@click.option("--data", multiple=True, help="A data set, or a file.  [default: the paper's 15]")
@experiment.specs_option(
    "--model", "--models", "models", default=MODELS, help="The kinds of member."
)
@click.option("--repeats", type=click.IntRange(1), help="Random splits.  [default: 100]")
@click.option("--quick", is_flag=True, help=f"A first look, with {_QUICK_REPEATS} splits.")
@click.option("--fitness", default="rmse", show_default=True, help="What searches minimise.")
@experiment.specs_option("--optimizer", help="A weighting to try beside the paper's.")
@experiment.table_options
@experiment.run_options
def ensemble_ga(
    run: experiment.Run,
    data: tuple[str, ...],
    models: list[str],
    repeats: int | None,
    quick: bool,
    fitness: str,
    optimizer: list[str],
    selection: experiment.Selection,
    reading: experiment.ReadOptions,
) -> None:
    """Weight bagged regression models in eight ways, over many random splits."""
    optimum = ["exact"] if configure("fitness", fitness).implied_loss else []
    weightings = tuple(dict.fromkeys([*WEIGHTINGS, *optimum, *optimizer]))
    for model, weighting in product(models, weightings):
        method = EnsembleRegressor(fitness, model, weighting).to_method()
        method.resolve(configure("target", "number"))  # refuses a wrong pairing before any work

    datasets = []
    for source in _sources(data) or DATASETS:
        dataset, notes = experiment.open_data(
            source, selection, reading, events=False, seed=run.seed
        )
        if len(dataset.y) < 2 * VALIDATION_ROWS:
            raise ToolkitError(f"{source} needs at least {2 * VALIDATION_ROWS} rows.")
        if data:
            run.say(*notes)
        datasets.append(dataset)
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise ToolkitError("Two of the data sets have the same name. Rename one.")
    repeats = repeats or (_QUICK_REPEATS if quick else REPEATS)
    plan = f"Data sets: {len(datasets)}. Kinds of member: {len(models)}. Random splits: {repeats}."
    if any(dataset.name.startswith("sim-") for dataset in datasets):
        plan += " Those named sim- are simulated."
    run.say(plan)
    batches = [
        SplitBatch(
            number, model, range(first, repeats)[:_SPLITS_PER_UNIT], fitness, weightings, run.seed
        )
        for model in [*models, OLS]
        for number in range(len(datasets))
        for first in range(0, repeats, _SPLITS_PER_UNIT)
    ]
    large = max(len(dataset.y) for dataset in datasets) > experiment.LARGE_TABLE_ROWS
    outcomes = run.map(_run_batch, datasets, batches, one_at_a_time=large)
    splits = [split for outcome in outcomes for split in outcome]
    run.publish(_report(SplitResults(datasets, models, weightings, splits)))
