"""Compare optimizers over problems and seeds, at an equal budget."""

import hashlib
import inspect
import math
import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations, compress, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
import numpy as np
from deap import benchmarks
from scipy import stats

from toolkit import Array, State, ToolkitError, configure, experiment, optimize
from toolkit.experiment import Chart, Report, Sheet

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EVALUATIONS_PER_PARAMETER = 200
SOLVED = 1e-8
"""An error below this counts as this, so that rounding decides no rank."""
_SIGNIFICANCE = 0.05
_DIGITS_COMPARED = 10
_CURVE_POINTS = 200
_SPENT_ITS_BUDGET = 0.9
_COLOURS = 7


class Classic(NamedTuple):
    """One of DEAP's test functions, whose least value is 0."""

    function: Callable[[Sequence[float]], tuple[float]]
    reach: float
    """Each parameter lies within this of zero."""
    optimum: float = 0.0
    limit: float = math.inf
    """The function is cut off here, since it falls below 0 further out."""


CLASSICS = {
    "sphere": Classic(benchmarks.sphere, 5),
    "cigar": Classic(benchmarks.cigar, 5),
    "rosenbrock": Classic(benchmarks.rosenbrock, 2.048, optimum=1),
    "ackley": Classic(benchmarks.ackley, 30),
    "bohachevsky": Classic(benchmarks.bohachevsky, 100),
    "griewank": Classic(benchmarks.griewank, 600),
    "rastrigin": Classic(benchmarks.rastrigin, 5.12),
    "schaffer": Classic(benchmarks.schaffer, 100),
    "schwefel": Classic(benchmarks.schwefel, 500, optimum=420.96874636, limit=500),
}


class Instance:
    """A classic function, shifted and rotated so that neither the centre nor the axes help."""

    def __init__(self, name: str, dimensions: int, seed: int) -> None:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._classic = CLASSICS[name]
        self.bounds = [(-self._classic.reach, self._classic.reach)] * dimensions
        self.best = self._classic.reach * rng.uniform(-0.8, 0.8, dimensions)
        self._rotation = stats.ortho_group.rvs(dimensions, random_state=rng)

    def __call__(self, x: Array) -> float:
        classic = self._classic
        point = (self._rotation @ (x - self.best) + classic.optimum).tolist()
        return classic.function([min(max(z, -classic.limit), classic.limit) for z in point])[0]


@dataclass(frozen=True)
class BenchmarkProblem:
    """A classic function or a problem file, with its budget."""

    name: str
    dimensions: int
    evaluations: int
    file: Path | None = None
    maximize: bool = False
    digest: str = ""
    """Of a file and its code, so that a run is not resumed after an edit."""

    @property
    def sign(self) -> int:
        """It turns a value into a cost, and back."""
        return -1 if self.maximize else 1


def _problem(name: str, dimensions: int, evaluations: int | None) -> BenchmarkProblem:
    path = Path(name)
    if name in CLASSICS:
        budget = evaluations or EVALUATIONS_PER_PARAMETER * dimensions
        return BenchmarkProblem(name, dimensions, budget)
    if not path.is_file():
        raise ToolkitError(f"{name!r} is neither a problem file nor one of: {', '.join(CLASSICS)}.")
    arguments = experiment.read_problem(path, Path("runs"))
    if np.size(arguments["maximize"]) > 1:
        raise _several_goals(name)
    size = len(arguments["bounds"])
    code = map(_source, [arguments["function"], *arguments["constraints"]])
    return BenchmarkProblem(
        name,
        size,
        evaluations or arguments["evaluations"] or EVALUATIONS_PER_PARAMETER * size,
        path.absolute(),
        bool(np.all(arguments["maximize"])),
        hashlib.sha256(b"".join([path.read_bytes(), *code, *_modules_beside(path)])).hexdigest(),
    )


def _source(function: Callable[..., object]) -> bytes:
    """The file that defines a function, or a program's own digest of its files."""
    if inspect.isfunction(function) and Path(inspect.getfile(function)).is_file():
        return Path(inspect.getfile(function)).read_bytes()
    return str(getattr(function, "digest", "")).encode()


def _modules_beside(path: Path) -> list[bytes]:
    """The imported code in a problem's folder, which has any callable object and its helpers."""
    names = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    files = {Path(name) for name in names if isinstance(name, str)}
    folders = {path.absolute().parent, path.resolve().parent}
    return [file.read_bytes() for file in sorted(files) if file.absolute().parent in folders]


def _several_goals(name: str) -> ToolkitError:
    return ToolkitError(f"{name} has several goals, and a benchmark ranks searches by one value.")


@dataclass(frozen=True)
class Attempt:
    """One unit of work: one optimizer on one problem, from one seed."""

    problem: int
    optimizer: str
    seed: int
    folder: Path
    """For the trials of a problem file's program."""
    log: Path
    """Those may be slow, so a search resumes midway. In `units`, where a run keeps its work."""


def _run_attempt(problems: Sequence[BenchmarkProblem], attempt: Attempt) -> State:
    problem = problems[attempt.problem]
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No trial met the constraints")  # it ranks last
        warnings.filterwarnings("ignore", "The search stopped")  # it is raised below
        if problem.file:
            arguments = experiment.read_problem(problem.file, attempt.folder)
            arguments["checkpoint"] = attempt.log
        else:
            instance = Instance(problem.name, problem.dimensions, attempt.seed)
            arguments = {"function": instance, "bounds": instance.bounds}
        arguments["evaluations"] = problem.evaluations
        result = optimize(
            **arguments, optimizer=attempt.optimizer, seed=attempt.seed, progress=False
        )
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    if result.stop_reason == "failures":  # not the optimizer's fault, so it must not be ranked
        raise ToolkitError(
            f"{problem.name} has stopped working, even at its best point. Resuming tries the "
            f"failed trials again. The last: {result.trials['reason'].iloc[-1]}"
        )
    if isinstance(result.value, tuple):
        raise _several_goals(problem.name)
    return {
        "value": result.value if result.feasible else math.nan,
        "evaluations": result.evaluations,
        "stop_reason": result.stop_reason,
        "history": result.history,
        "noisy": result.standard_error is not None,
    }


@dataclass(frozen=True, eq=False)
class BenchmarkResults:
    """The finished searches, in order of problem, then of optimizer, and then of seed."""

    problems: Sequence[BenchmarkProblem]
    optimizers: Sequence[str]
    seeds: Sequence[int]
    searches: Sequence[State]

    def table(self, key: str) -> Array:
        """Give one number of each search, by problem, optimizer and seed."""
        shape = len(self.problems), len(self.optimizers), len(self.seeds)
        return np.reshape([search[key] for search in self.searches], shape)

    @cached_property
    def costs(self) -> Array:
        """The final values, by problem, optimizer and seed. Lower is better."""
        costs = np.array(list(map(_as_costs, self.problems, self.table("value"))))
        return np.vectorize(lambda cost: float(f"{cost:.{_DIGITS_COMPARED}g}"))(costs)

    @cached_property
    def mean_ranks(self) -> Array:
        return np.asarray(stats.rankdata(self.costs, axis=1).mean(axis=(0, 2)))

    @cached_property
    def shares_spent(self) -> Array:
        """Each search's share of its budget, by problem, optimizer and seed."""
        budgets = [problem.evaluations for problem in self.problems]
        return np.asarray(self.table("evaluations") / np.reshape(budgets, (-1, 1, 1)))

    @property
    def ranking(self) -> list[int]:
        return list(self.mean_ranks.argsort(kind="stable"))

    def curves(self, problem: int, optimizer: int, evaluations: Array) -> Array:
        """For each seed, the least cost after so many evaluations."""
        first = (problem * len(self.optimizers) + optimizer) * len(self.seeds)
        curves = []
        for search in self.searches[first : first + len(self.seeds)]:
            spent, values = np.reshape(search["history"], (-1, 2)).T
            curves.append(np.append(np.nan, values)[spent.searchsorted(evaluations, "right")])
        return _as_costs(self.problems[problem], np.array(curves))


def _as_costs(problem: BenchmarkProblem, values: Array) -> Array:
    costs = np.where(np.isnan(values), np.inf, problem.sign * values)
    return costs if problem.file else np.maximum(costs, SOLVED)


def holm(p_values: Array) -> Array:
    """Adjust p-values, so that 5% is the chance of any false finding among them all."""
    order = p_values.argsort()
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def comparisons(results: BenchmarkResults) -> list[dict[str, Any]]:
    """Test each pair of optimizers by who did better on the same problem and seed."""
    rows = []
    for first, second in combinations(results.ranking, 2):
        ours, theirs = results.costs[:, first], results.costs[:, second]
        wins, losses = int((ours < theirs).sum()), int((ours > theirs).sum())
        rows.append(
            {"optimizer": results.optimizers[first], "against": results.optimizers[second]}
            | {"wins": wins, "ties": ours.size - wins - losses, "losses": losses}
            | {"p": stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0}
        )
    adjusted = holm(np.array([row["p"] for row in rows]))
    return [row | {"p_holm": float(p)} for row, p in zip(rows, adjusted, strict=True)]


def _report(results: BenchmarkResults) -> Report:
    ranks: list[dict[str, Any]] = [
        {"optimizer": results.optimizers[place], "mean_rank": float(results.mean_ranks[place])}
        | {"budget_used": float(results.shares_spent[:, place].mean())}
        for place in results.ranking
    ]
    tests = comparisons(results)
    searches = product(results.problems, results.optimizers, results.seeds)
    runs = [
        {"problem": problem.name, "optimizer": optimizer, "seed": seed}
        | {key: search[key] for key in ("value", "evaluations", "stop_reason")}
        for (problem, optimizer, seed), search in zip(searches, results.searches, strict=True)
    ]
    about_tests = (
        "Each search is paired with the other's on the same problem and seed. p is that of the "
        "sign test, and p holm has Holm's correction for the number of pairs."
    )
    parts: list[Sheet | Chart] = [
        Sheet("ranks", "Ranks on each problem and seed, from 1", _spaced(ranks), digits=2),
        _medians(results),
        Sheet("tests", "Each pair", _spaced(tests), about_tests, digits=4, leading=0),
        _convergence_chart(results),
        Sheet("runs", "Each search", runs, shown=False),
    ]
    conclusions = [*map(_verdict, tests), *_early_stops(results)]
    document = {"ranks": ranks, "tests": tests, "runs": runs}
    return Report("Optimizers at an equal budget", parts, conclusions, document)


def _early_stops(results: BenchmarkResults) -> list[str]:
    """Name each optimizer that left budget unspent on any problem, with points still to try."""
    is_early = results.shares_spent < _SPENT_ITS_BUDGET
    is_early &= results.table("stop_reason") != "exhausted"
    sentences = []
    for place in results.ranking:
        shares, early = results.shares_spent[:, place], is_early[:, place]
        if early.any():
            sentences.append(
                f"{results.optimizers[place]} stopped by itself after {shares[early].mean():.0%} "
                f"of the budget, on average, in {early.sum()} of {early.size} searches. For an "
                "equal comparison, let it run longer or lower --evaluations."
            )
    return sentences


def _spaced(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key.replace("_", " "): cell for key, cell in row.items()} for row in rows]


def _verdict(test: dict[str, Any]) -> str:
    first, second = test["optimizer"], test["against"]
    if test["p_holm"] >= _SIGNIFICANCE:
        return f"Cannot tell {first} from {second} with these problems and seeds."
    if test["wins"] < test["losses"]:
        first, second = second, first
    return f"On these problems, {first} is clearly better than {second}."


def _medians(results: BenchmarkResults) -> Sheet:
    rows = []
    for problem, costs in zip(results.problems, np.median(results.costs, axis=2), strict=True):
        row: dict[str, object] = {"problem": problem.name, "evaluations": problem.evaluations}
        for optimizer, cost in zip(results.optimizers, costs, strict=True):
            digits = 6 if problem.file else 3
            row[optimizer] = f"{problem.sign * cost:.{digits}g}" if cost < np.inf else "infeasible"
        rows.append(row)
    notes = []
    if not all(problem.file for problem in results.problems):
        notes.append(f"The least value of DEAP's functions is 0, and {SOLVED:g} counts as solved.")
    if maximised := [problem.name for problem in results.problems if problem.maximize]:
        notes.append(f"Higher is better for {', '.join(maximised)}.")
    return Sheet("medians", "The best value: its median over the seeds", rows, " ".join(notes))


def _convergence_chart(results: BenchmarkResults) -> Chart:
    columns = min(len(results.problems), 3)
    rows = math.ceil(len(results.problems) / columns)

    def draw(figure: "Figure") -> None:
        for place in range(len(results.problems)):
            axes = figure.add_subplot(rows, columns, place + 1)
            _draw_convergence(results, place, axes)
            axes.set_ylabel("Best value so far" if place % columns == 0 else "")
            axes.set_xlabel("Evaluations" if place + columns >= len(results.problems) else "")
        figure.legend(axes.lines, results.optimizers, loc="outside upper center", ncols=columns + 1)

    note = "Lines are medians over the seeds, and bands hold the middle half of them."
    is_noisy = [searches.any() for searches in results.table("noisy")]
    if noisy := [problem.name for problem in compress(results.problems, is_noisy)]:
        note += (
            f" On {', '.join(noisy)}, noise makes the best value so far too good to be true. The "
            "tables use fresh evaluations of each search's final point."
        )
    size = (max(3.1 * columns, 5.5), 0.7 + 2.3 * rows)
    return Chart("convergence", "Convergence", draw, note, size)


def _draw_convergence(results: BenchmarkResults, place: int, axes: "Axes") -> None:
    problem, medians = results.problems[place], []
    evaluations = np.unique(np.linspace(1, problem.evaluations, _CURVE_POINTS).round())
    for optimizer in range(len(results.optimizers)):
        curves = results.curves(place, optimizer, evaluations)
        quartile = partial(np.quantile, curves, axis=0)
        lines = [quartile(0.25, method="lower"), np.median(curves, axis=0)]
        lines.append(quartile(0.75, method="higher"))
        low, median, high = problem.sign * np.where(np.isfinite(lines), lines, np.nan)
        colour, style = f"C{optimizer}", ("-", "--", ":")[optimizer // _COLOURS % 3]
        axes.plot(evaluations, median, style, color=colour, linewidth=1.3)
        axes.fill_between(evaluations, low, high, color=colour, alpha=0.18, linewidth=0)
        medians += median[np.isfinite(median)].tolist()
    spans_decades = 0 < 100 * min(medians, default=0) < max(medians, default=0)
    axes.set(title=problem.name, xlim=(0, problem.evaluations))
    axes.set_yscale("log" if spans_decades else "linear")
    if spans_decades:  # the house style sets no mathematics
        axes.yaxis.set_major_formatter("{x:g}")


def _check_optimizers(specs: Sequence[str]) -> None:
    for spec in specs:
        optimizer = configure("optimizer", spec)
        optimizer.check_offers(frozenset(), "a plain function")
        if optimizer.evaluations or optimizer.seconds is not None:
            raise ToolkitError(f"{spec} has a budget of its own. Give all one with --evaluations.")


@click.command("benchmark")
@experiment.specs_option(
    "--optimizer", default=["ga", "ipop-cma", "auto"], help="Those to compare."
)
@click.option(
    "--problem",
    multiple=True,
    default=list(CLASSICS),
    show_default=True,
    help="One of DEAP's functions, or a problem file as for `toolkit optimize`.",
)
@click.option(
    "--dimensions",
    type=click.IntRange(2),
    default=5,
    show_default=True,
    help="Of DEAP's functions.",
)
@click.option(
    "--evaluations",
    type=click.IntRange(1),
    help=f"For each search.  [default: the file's, or {EVALUATIONS_PER_PARAMETER} a parameter]",
)
@click.option(
    "--seeds",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Searches of each problem.",
)
@experiment.run_options
def benchmark(
    run: experiment.Run,
    optimizer: list[str],
    problem: tuple[str, ...],
    dimensions: int,
    evaluations: int | None,
    seeds: int,
) -> None:
    """Compare optimizers at an equal budget, on DEAP's test functions or on your own problems."""
    if not (optimizer and problem):
        raise ToolkitError("Name at least one --optimizer and one --problem.")
    _check_optimizers(optimizer)
    with redirect_stdout(sys.stderr):
        problems = [_problem(name, dimensions, evaluations) for name in dict.fromkeys(problem)]
    drawn = np.random.default_rng(run.seed).integers(2**32, size=seeds).tolist()
    run.say(f"Optimizers: {len(optimizer)}. Problems: {len(problems)}. Seeds: {seeds}.")
    folder = run.open(problems).path.absolute()
    plan = product(range(len(problems)), optimizer, drawn)
    attempts = [
        Attempt(place, spec, seed, folder / f"trials/{number}", folder / f"units/search-{number}")
        for number, (place, spec, seed) in enumerate(plan)
    ]
    searches = run.map(_run_attempt, problems, attempts)
    run.publish(_report(BenchmarkResults(problems, optimizer, drawn, searches)))
