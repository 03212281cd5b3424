"""What the data can tell of each parameter, from the series' Jacobian at the best point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import pandas as pd
from scipy import stats

from toolkit.calibration.linearisation import Linearisation, SimulatedSeries
from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.search.driver import Search
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import SearchOver
from toolkit.optimization.space import Choice, Integer, Parameter, Real, Space
from toolkit.optimization.trials import Trial

# Lengths are shares of each parameter's range.
_DIFFERENCE = 0.02
_LONGER_DIFFERENCES = (0.04, 0.08, 0.16, 0.32, 0.5)
_DISTANCES = np.geomspace(1e-3, 1, 28)
_NEAR_A_BOUND = 1e-3

_NEGLIGIBLE = 0.1  # of the sum of squared errors: a change of the series that the data cannot see
_ROUNDING = 1e-10  # lets a matrix be inverted though parameters are exact twins, or do nothing
_FEWEST_POINTS = 8  # in Sobol's sample, each of which costs a run for each parameter, and two more
_RESAMPLES = 200


def sobol_points(runs: int | None, space: Space) -> int:
    """Count the points of Sobol's sample that `diagnostic_runs` pays for, after the Jacobian."""
    if runs is None or runs == 0:
        return 0
    size = len(space.parameters)
    for_jacobian = size + 4 + int(space.levels[space.unordered].sum())
    fewest = for_jacobian + _FEWEST_POINTS * (size + 2)
    if not isinstance(runs, Integral) or runs < fewest:
        raise ToolkitError(
            f"diagnostic_runs must be 0, or at least {fewest}, and not {runs!r}. Without it, the "
            f"diagnostics take about {for_jacobian} runs."
        )
    return int(2 ** int(np.log2((runs - for_jacobian) / (size + 2))))


@dataclass(eq=False)
class Survey:
    """The runs around the `best` genes of a finished search, and what they show."""

    space: Space
    best: Array
    source: SimulatedSeries
    case_weights: Array
    transform: str | None
    """That of the first score."""
    sobol_points: int
    model: Linearisation | None = None
    """It stays None if the series is too rough or noisy to have a Jacobian."""
    sobol: pd.DataFrame | None = None

    def run(self, search: Search) -> None:
        def simulate(points: Array) -> Array:
            return self.source.evaluate(search, self.genes(points))[1]

        line = simulate(Linearisation.line_from(self._point, self.space.levels == 0))
        if Linearisation.is_smooth(line):
            self.model = self._linearise(simulate)
        for gene in np.flatnonzero(self.space.unordered):
            options = np.tile(self.best, (self.space.levels[gene], 1))
            options[:, gene] = np.arange(len(options))
            search.evaluate(options)
        if self.sobol_points:
            self.sobol = self._sobol_indices(search)

    def _linearise(self, simulate: Callable[[Array], Array]) -> Linearisation:
        """Lengthen a step that changes nothing, as of a lag that is rounded to whole days.

        The longest is tried first, so an idle parameter costs one run. No run is made twice.
        """
        steps, inwards = np.array(list(self._steps())), np.where(self._point < 0.5, 1, -1)

        def measure(steps: Array) -> Linearisation:
            return Linearisation.measure(simulate, self._point, steps, self.source.never_negative)

        model = measure(steps)
        is_flat = ~model.jacobian.any(axis=1) & ~self.space.unordered
        farthest = measure(np.where(is_flat, _LONGER_DIFFERENCES[-1] * inwards, steps))
        for length in _LONGER_DIFFERENCES:
            if (is_short := ~model.jacobian.any(axis=1) & farthest.jacobian.any(axis=1)).any():
                steps = np.where(is_short, length * inwards, steps)
                model = measure(steps)
        return model

    @property
    def _widths(self) -> Array:
        return np.where(self.space.upper > self.space.lower, self.space.upper - self.space.lower, 1)

    @property
    def _point(self) -> Array:
        return np.asarray((self.best - self.space.lower) / self._widths)

    def genes(self, points: Array) -> Array:
        """Leave the unit cube, such that the best point is met exactly."""
        genes = self.best + (points - self._point) * self._widths
        return self.space.snap(genes.clip(self.space.lower, self.space.upper))

    def _steps(self) -> Iterator[float]:
        """Step a whole number to another one. A choice has no slope, and is not moved."""
        parameters = self.space.parameters.values()
        for parameter, gene, width in zip(parameters, self.best, self._widths, strict=True):
            if isinstance(parameter, Integer) and parameter.levels > 1:
                (value,) = parameter.decode(np.array([gene])).tolist()
                (ahead,) = parameter.decode(np.array([gene + _DIFFERENCE * width])).tolist()
                other = max(ahead, value + 1) if value < parameter.high else value - 1
                yield (parameter.gene(other) - gene) / width
            else:
                yield _DIFFERENCE

    def _sobol_indices(self, search: Search) -> pd.DataFrame:
        """Estimate them for the first score's rank, as a few absurd runs hold all its variance."""
        space, size, points = self.space, len(self.best), self.sobol_points
        a, b = np.hsplit(stats.qmc.Sobol(2 * size, rng=search.rng).random(points), 2)
        mixed = [np.where(np.arange(size) == place, b, a) for place in range(size)]
        genes = space.lower + np.vstack([a, b, *mixed]) * (space.upper - space.lower)
        search.evaluate(genes)
        trials = search.trials()
        first_costs = trials.objectives.reshape(len(trials.genes), -1)[:, 0]
        cost_at = dict(zip(map(np.ndarray.tobytes, trials.genes), first_costs, strict=True))
        costs = [cost_at[point.tobytes()] for point in space.snap(genes)]
        ranks = stats.rankdata(costs).reshape(size + 2, 1, points)

        def indices(columns: Array) -> Array:
            f = ranks[..., columns].repeat(2, axis=1)  # SciPy fails on one output of one parameter
            sobol = stats.sobol_indices(func={"f_A": f[0], "f_B": f[1], "f_AB": f[2:]}, n=points)
            return np.reshape([sobol.total_order[0], sobol.first_order[0]], (2, size)).clip(0, 1)

        total, first_order = indices(np.arange(points))
        resamples = search.rng.integers(points, size=(_RESAMPLES, points))
        drawn = [indices(resample)[0] for resample in resamples]
        low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
        columns = {"total": total, "low": low, "high": high, "first_order": first_order}
        return pd.DataFrame(columns, _names(space))

    def sensitivity(self) -> pd.DataFrame:
        """Give Sobol's indices, or else the shares of the linearised series' variance."""
        if self.sobol is not None:
            return self.sobol
        shares = np.full(len(self.best), np.nan)
        if self.model:
            squares = np.square(self._scored_jacobian(self.model)) @ self.case_weights
            shares = np.where(self.space.unordered, np.nan, squares / (squares.sum() or 1))
        columns = {"total": shares, "low": np.nan, "high": np.nan, "first_order": shares}
        return pd.DataFrame(columns, _names(self.space))

    def correlations(self) -> pd.DataFrame:
        """Tell how far each two parameters make up for each other in the linearised series."""
        if not self.model:
            return pd.DataFrame()
        jacobian = self._scored_jacobian(self.model) * np.sqrt(self.case_weights)
        lengths = np.linalg.norm(jacobian, axis=1, keepdims=True)
        directions = jacobian / np.where(lengths > 0, lengths, 1)
        covariance = np.linalg.inv(directions @ directions.T + _ROUNDING * np.eye(len(jacobian)))
        deviations = np.sqrt(covariance.diagonal())
        names = _names(self.space)
        return pd.DataFrame(covariance / np.outer(deviations, deviations), names, list(names))

    def _scored_jacobian(self, model: Linearisation) -> Array:
        """Give the slopes of the series under the score's transform."""
        if self.transform is None:
            return model.jacobian
        stepped = model.predict(model.point + _DIFFERENCE * np.eye(len(model.point)))
        series = self.source.transformed(np.vstack([model.series, stepped]), self.transform)
        return np.asarray(np.nan_to_num(series[1:] - series[0], neginf=0) / _DIFFERENCE)

    def _precision(self, model: Linearisation) -> Array:
        """Add to least squares' matrix that a parameter stays within its range."""
        products = (model.jacobian * self.case_weights) @ model.jacobian.T
        squared_error = np.square(model.series - self.source.observed) @ self.case_weights
        ridge = max(_NEGLIGIBLE * squared_error, 1e-6 * products.trace()) or 1
        return np.asarray(products + ridge * np.eye(len(products)))

    def reach(self, most_costs: Array) -> Iterator[Array]:
        """Yield genes whose linearised series costs no more, as far out as each parameter goes.

        A parameter moves alone, and then with the others making up for it as well as they can.
        """
        if not self.model:
            return
        point, precision = self._point, self._precision(self.model)
        is_inside = (np.abs(point - 0.5) < 0.5 - _NEAR_A_BOUND) & ~self.space.unordered
        for gene in np.flatnonzero(~self.space.unordered):
            alone = 1.0 * (np.arange(len(point)) == gene)
            others = np.flatnonzero(is_inside & (alone == 0))
            helped = alone.copy()
            helped[others] = -np.linalg.solve(precision[others][:, others], precision[others, gene])
            for direction in (alone, -alone, helped, -helped):
                genes = self.genes(point + np.outer(_DISTANCES, direction))
                series = self.model.predict((genes - self.space.lower) / self._widths)
                costs, excesses = np.hsplit(self.source.outcomes(series, genes), [len(most_costs)])
                is_good = (costs <= most_costs).all(axis=1) & (excesses <= 0).all(axis=1)
                yield from genes[np.logical_and.accumulate(is_good)][-1:]


@dataclass(frozen=True, kw_only=True)
class Surveyor(Optimizer):
    """Makes a survey's runs as a search would: on the workers, and into a log that resumes."""

    name = "survey"
    finds_fronts = True

    survey: Callable[[Search], None] = field(repr=False)

    def search(self, search: Search) -> None:
        self.survey(search)
        raise SearchOver("callback")  # spares a repeat for noise, which the survey tests itself


@dataclass(frozen=True, eq=False)
class Diagnosis:
    sensitivity: pd.DataFrame
    is_global: bool
    """Whether that is over the whole space, and not at the best point."""
    correlations: pd.DataFrame
    """Empty if the series has no Jacobian."""
    good: Array
    """The genes of the points that fit about as well as the best."""
    tolerances: Array
    """How much worse than the best those may be, on each score."""
    trials: Sequence[Trial]
    found_better: bool
    """Whether one of them beats the search's best by more than the tolerance."""


def parameter_frame(space: Space, best: Array, good: Array | None) -> pd.DataFrame:
    """Tabulate each parameter's value, any bound that it is on, and its range in `good` points."""
    rows = []
    for place, parameter in enumerate(space.parameters.values()):
        (value,) = parameter.decode(best[[place]]).tolist()
        row = {"value": value, "bound": _bound(parameter, best[place])}
        if good is not None:
            others = parameter.decode(np.unique(good[:, place])).tolist()
            if isinstance(parameter, Choice):
                row["options"] = others
            else:
                row |= {"least": others[0], "most": others[-1]}
        rows.append(row)
    return pd.DataFrame(rows, _names(space))


def _names(space: Space) -> pd.Index:
    return pd.Index(list(space.parameters), name="parameter")


def _bound(parameter: Parameter, gene: float) -> str:
    if not isinstance(parameter, Real):
        return ""
    near = _NEAR_A_BOUND * np.ptp(parameter.gene_bounds)
    ends = {"lower": parameter.low, "upper": parameter.high}
    return next((side for side, end in ends.items() if abs(parameter.gene(end) - gene) < near), "")
