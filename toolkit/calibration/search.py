"""The runs of one calibration: the start, the searches and the diagnostics."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.calibration.criteria import UNDEFINED_EXCESS, Criteria, Scorer, as_forecast, scoreboard
from toolkit.calibration.diagnosis import Diagnosis, Survey, Surveyor
from toolkit.calibration.linearisation import SERIES, SeriesOptimizer, SimulatedSeries
from toolkit.calibration.simulation import NoValueError, Simulation
from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError, UnmetError
from toolkit.core.registry.plugin import describe
from toolkit.core.runs.executor import Executor
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.text import listed
from toolkit.optimization.optimize import optimize
from toolkit.optimization.result import OptimizeResult, raise_if_interrupted
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import Evaluator, Function

_LEAST_TOLERANCE = 0.01  # of the lead over climatology
_FEWEST_REPEATS, _MOST_REPEATS = 10, 30  # of a noisy simulation, for its mean series


def also_in(repeating: Sequence[str]) -> str:
    """Name the other columns in which observations are hidden, to end a sentence."""
    return f", with their copies in {listed(list(repeating))}" if repeating else ""


@dataclass(frozen=True, eq=False)
class Stage:
    """The rows that one search fits and is tested on, and the simulation that cannot see those."""

    name: str
    fitted: Array
    held_out: Array
    simulation: Simulation


@dataclass(frozen=True, eq=False)
class Optimum:
    """One search, and the series of its best point."""

    stage: Stage
    result: OptimizeResult
    values: Array
    """A row for each observed series."""
    scores: dict[str, float]
    """In-sample."""
    repeats: int
    """How many runs are made for a series: 1, unless the simulation is noisy."""


@dataclass(frozen=True, eq=False)
class _ScoredRun:
    """The function that a search gets."""

    simulation: Simulation
    scorer: Scorer
    keeps_series: bool

    def __call__(self, params: Params) -> dict[str, object]:
        candidates = self.scorer.flatten(self.simulation(params))[np.newaxis]
        outputs: dict[str, object] = {"value": self.scorer.goals(candidates)[0].tolist()}
        if excesses := self.scorer.excesses(candidates)[0].tolist():
            outputs["constraints"] = excesses
        if self.keeps_series:
            outputs[SERIES] = candidates[0]
        return outputs


class _ParameterConstraints:
    """Works out the user's constraints for rows of genes. One that fails is far from met."""

    def __init__(self, space: Space, constraints: Sequence[Function]) -> None:
        self._space, self._evaluator = space, Evaluator(lambda params: 0.0, space, constraints)
        self._count = 0
        """Of their values, which only a call can show."""

    def __call__(self, population: Array) -> Array:
        if not self._evaluator.constraints:
            return np.empty((len(population), 0))
        trials = list(self._evaluator(range(len(population)), population))
        self._count = max(self._count, *(len(trial.constraints) for trial in trials))
        failed = (UNDEFINED_EXCESS,) * self._count
        return np.array([failed if trial.error else trial.constraints for trial in trials])


@dataclass(eq=False)
class Calibrator:
    """What every stage shares. `calibrate` describes the settings."""

    observed: Sequence[Criteria]
    bounds: Bounds
    optimizer: Optimizer
    start: Params | None
    constraints: list[Function]
    executor: Executor
    checkpoint: Path | None
    seed: int
    progress: bool
    asynchronous: bool
    recheck: bool

    def __post_init__(self) -> None:
        self.space = Space(self.bounds)
        if self.space.permutations:
            raise ToolkitError("A Permutation has no range to calibrate. Search it with optimize.")
        self.other_runs = 0
        """Those that are no trials, and are made for their series."""

    def simulate(self, simulation: Simulation, params: Params, purpose: str) -> Array:
        self.other_runs += 1
        return simulation.for_stage(purpose).run_once(params, self.executor)

    def mean_series(
        self, simulation: Simulation, params: Params, first: Array, repeats: int
    ) -> Array:
        """Average a run with more of the same point, up to `repeats`. A failed one is left out."""
        runs = [self._values_or_error(simulation, params, "repeat") for _ in range(repeats - 1)]
        successes = [values for values in runs if not isinstance(values, Exception)]
        return np.asarray(np.mean([first, *successes], axis=0))

    @property
    def baseline(self) -> Params:
        """The start, or else mid-range."""
        space = self.space
        middle = space.snap((space.lower + space.upper)[np.newaxis] / 2)
        (params,) = space.params(middle if self.start is None else space.genes(self.start)[None])
        return params

    def try_start(
        self, stage: Stage, seeing_all: Simulation, repeating: Sequence[str]
    ) -> tuple[Array | None, str]:
        """Run the start, or else mid-range, so that a mistake shows before the search does.

        Give its values, or None and why it has none.
        """
        params = self.baseline
        shown = []
        for criteria in self.observed:
            rows = criteria.among(stage.fitted)
            shown.append((rows, criteria.leading.column.values[rows]))
        values = self._values_or_error(replace(stage.simulation, shown=shown), params)
        if not isinstance(values, Exception):
            return values, ""
        error = values
        reason = str(error) if isinstance(error, ToolkitError) else describe(error)
        is_mistake = isinstance(error, ToolkitError) and not isinstance(error, NoValueError)
        may_need_test = stage.simulation is not seeing_all and not is_mistake
        if may_need_test and not isinstance(self._values_or_error(seeing_all, params), Exception):
            raise ToolkitError(
                "The simulation fails without the test period's observations, which are hidden "
                f"from it{also_in(repeating)}. If it assimilates earlier observations, give "
                f"assimilates=True, or `assimilates = true` in a problem file. {reason}"
            ) from error
        if is_mistake or self.start is not None:
            raise ToolkitError(f"At the start parameters, {params}: {reason}") from error
        return None, reason

    def _values_or_error(
        self, simulation: Simulation, params: Params, purpose: str = "start"
    ) -> Array | Exception:
        try:
            return self.simulate(simulation, params, purpose)
        except (ResourceError, MemoryError):
            raise
        except Exception as error:
            return error

    def search(self, stage: Stage) -> Optimum:
        scorer, optimizer, criteria = (
            Scorer(self.observed, stage.fitted),
            self.optimizer,
            self.observed[0],
        )
        has_slopes = len(criteria.scores) == 1 and not criteria.has_cuts
        keeps_series = False
        if isinstance(optimizer, SeriesOptimizer) and has_slopes and not self.space.levels.any():
            optimizer, keeps_series = replace(optimizer, series=self._series(scorer)), True
        function = _ScoredRun(stage.simulation.for_stage(stage.name), scorer, keeps_series)
        result = self._optimize(function, optimizer, self.start, stage.name)
        if not result.feasible:
            demands = [rule.text for _, rule in criteria.requirements]
            if self.constraints:
                demands.append("the constraints")
            raise UnmetError(
                f"None of {result.evaluations:,} runs met {' and '.join(demands)} in the "
                f"calibration period. The closest is at {result.best}."
            )
        values = self.simulate(stage.simulation, result.params, "best")
        goals, repeats = scorer.goals(scorer.flatten(values)[np.newaxis])[0], 1
        # A search for a front, or a very short one, does not look for noise itself.
        if result.standard_error is not None or not np.allclose(goals, result.value):
            repeats = int(np.clip(result.evaluations // 3, _FEWEST_REPEATS, _MOST_REPEATS))
        values = self.mean_series(stage.simulation, result.params, values, repeats)
        return Optimum(stage, result, values, scorer.scores(values), repeats)

    def _series(self, scorer: Scorer) -> SimulatedSeries:
        weights = [criteria.weight for criteria in self.observed]
        constraints = _ParameterConstraints(self.space, self.constraints)
        return SimulatedSeries(scorer.observed, weights, scorer.costs, scorer.excesses, constraints)

    def _optimize(
        self, function: _ScoredRun, optimizer: Optimizer, start: Params | None, folder: str
    ) -> OptimizeResult:
        maximize = list(self.observed[0].goals.values())
        is_search = not isinstance(optimizer, Surveyor)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # each is raised or reported
            result = optimize(
                function,
                self.bounds,
                optimizer,
                self.seed,
                start=start,
                maximize=maximize if len(maximize) > 1 else maximize[0],
                constraints=self.constraints,
                checkpoint=self.checkpoint and self.checkpoint / folder,
                progress=self.progress,
                recheck=self.recheck and is_search,  # the diagnostics follow a search
                asynchronous=self.asynchronous and is_search,
                **vars(self.executor),
            )
        raise_if_interrupted(result)
        return result

    def diagnose(self, optimum: Optimum, sobol_points: int) -> Diagnosis:
        """Take the Jacobian at the best point, and find the points that fit about as well."""
        stage, result = optimum.stage, optimum.result
        scorer, best = Scorer(self.observed, stage.fitted), self.space.genes(result.params)
        _, leading_score = self.observed[0].scores[0]
        transform = getattr(leading_score, "transform", None)
        survey = Survey(
            self.space, best, self._series(scorer), scorer.case_weights, transform, sobol_points
        )
        function = _ScoredRun(stage.simulation.for_stage("diagnostics"), scorer, True)
        folder = f"diagnostics-{zlib.crc32(best.tobytes()):08x}"  # a longer search ends elsewhere
        trials = self._optimize(function, Surveyor(survey=survey.run), result.params, folder).log

        best_costs, tolerances = (
            scorer.signs * np.ravel(result.value),
            self._tolerances(optimum, scorer),
        )
        most_costs = best_costs + tolerances
        valid = [trial for trial in (*result.log, *trials) if trial.values and not trial.violation]
        costs = scorer.signs * np.array([trial.values for trial in valid])
        tried = np.array([trial.genes for trial in valid])[(costs <= most_costs).all(axis=1)]
        is_noisy = optimum.repeats > 1
        return Diagnosis(
            sensitivity=survey.sensitivity(),
            is_global=survey.sobol is not None,
            correlations=survey.correlations(),
            good=np.vstack([best, tried, *survey.reach(most_costs)]),
            tolerances=tolerances,
            trials=trials,
            found_better=not is_noisy and bool((costs < best_costs - tolerances).all(axis=1).any()),
        )

    def _tolerances(self, optimum: Optimum, scorer: Scorer) -> Array:
        """Take each score's standard error, or a hundredth of its lead on climatology if more."""
        tolerances = np.empty_like(scorer.shares)
        for series, criteria in enumerate(self.observed):
            rows = criteria.among(optimum.stage.fitted)
            for place, (kind, score) in enumerate(criteria.scores):
                cases = criteria.cases[kind]
                board = scoreboard(cases, rows, optimum.stage.simulation.timeline, self.seed)
                forecast = as_forecast(cases.target, "simulated", optimum.values[series, rows])
                estimate = board.resampled(forecast)[score.spec]
                lead = abs(estimate.value - board.without_skill(forecast)[0].scores[score.spec])
                error = pd.Series(estimate.draws).std()
                tolerances[series, place] = np.nanmax([error, _LEAST_TOLERANCE * lead, 0])
        return np.asarray((tolerances * scorer.shares).sum(axis=0))
