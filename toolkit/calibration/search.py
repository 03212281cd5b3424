"""The runs of one calibration: the start, the searches and the diagnostics."""

import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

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
from toolkit.data.derived import is_same
from toolkit.optimization.optimize import optimize
from toolkit.optimization.result import OptimizeResult, raise_if_interrupted
from toolkit.optimization.search import with_budget
from toolkit.optimization.space import Bounds, Params, Space
from toolkit.optimization.trials import Evaluator, Function, as_constraints

if TYPE_CHECKING:
    from toolkit.calibration.calibrate import CalibrationOptions

_LEAST_TOLERANCE = 0.01  # of the lead over climatology
_FEWEST_REPEATS, _MOST_REPEATS = 10, 30  # of a noisy simulation, for its mean series
_SPARE_RUNS = 3  # so that a chance failure does not lose a finished search
_ELSEWHERE = 0.382  # of each range: not round, as a start often is
_BEYOND_NOISE = 3  # times a difference where nothing is hidden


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
    runs: Array
    """By run, observed series and row. There is one run, unless the simulation is noisy."""
    at_start: Array | None
    """Likewise."""
    scores: dict[str, float]
    """In-sample."""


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


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ToolkitError) else describe(error)


class Calibrator:
    """What every stage shares."""

    def __init__(
        self, observed: Sequence[Criteria], bounds: Bounds, options: "CalibrationOptions"
    ) -> None:
        self.observed, self.bounds, self.options = observed, bounds, options
        self.space, self.constraints = Space(bounds), as_constraints(options.constraints)
        if self.space.permutations:
            raise ToolkitError("A Permutation has no range to calibrate. Search it with optimize.")
        limits = ("evaluations", "seconds", "stop_at", "callback")
        self.optimizer = with_budget(options.optimizer, **{k: getattr(options, k) for k in limits})
        self.executor = Executor(options.n_jobs, options.cluster, options.timeout)
        start = self._at(0.5) if options.start is None else self.space.genes(options.start)
        (self.baseline,) = self.space.params(start.reshape(1, -1))
        self.other_runs = 0
        """Those that are no trials, and are made for their series."""

    def _at(self, share: float) -> Array:
        """Give the genes that lie so far along each range."""
        space = self.space
        return space.snap((1 - share) * space.lower[np.newaxis] + share * space.upper)

    def _run(self, simulation: Simulation, params: Params, purpose: str) -> Array | Exception:
        self.other_runs += 1
        try:
            return simulation.for_stage(purpose).run_once(params, self.executor)
        except (ResourceError, MemoryError):
            raise
        except Exception as error:
            return error

    def repeat(self, stage: Stage, params: Params, count: int, made: Sequence[Array] = ()) -> Array:
        """Run one point until there are `count` runs, with those `made`, or too many fail."""
        runs = list(made)
        errors: list[Exception] = []
        while len(runs) < count and len(errors) < count + _SPARE_RUNS:
            values = self._run(stage.simulation, params, "series")
            if isinstance(values, Exception):
                errors.append(values)
            else:
                runs.append(values)
        if not runs:
            raise ToolkitError(f"At {params}, which ran before: {errors[-1]}") from errors[-1]
        return np.array(runs)

    def try_start(
        self,
        stage: Stage,
        seeing_all: Simulation,
        derived: Sequence[str],
        seeing: Simulation | None,
    ) -> Array | str:
        """Run the start, or else mid-range, so that a mistake shows before the search does.

        Give its values, or why it has none. `derived` are the other columns that are hidden, and
        `seeing` is shown those of them that may be honest inputs.
        """
        remedy = "If it assimilates observations, give assimilates=True."
        if derived:
            remedy = (
                f"Hidden with them, as it follows them closely: {listed(list(derived))}. If it "
                "owes nothing to them, as an upstream gauge, name it in inputs=. If it is worked "
                "out from them, keep it from the simulation, or give assimilates=True."
            )
        values = self._run(stage.simulation, self.baseline, "start")
        is_mistake = isinstance(values, ToolkitError) and not isinstance(values, NoValueError)
        if isinstance(values, Exception) and not is_mistake and stage.simulation is not seeing_all:
            unhidden = self._run(seeing_all, self.baseline, "start")
            if not isinstance(unhidden, Exception):
                self._refuse_echo(stage, seeing_all, unhidden)
                values = self._run(stage.simulation, self.baseline, "start")  # was it chance?
                if isinstance(values, Exception):
                    raise ToolkitError(
                        "The simulation fails without the test period's observations, which are "
                        f"hidden from it. {remedy} {_reason(values)}"
                    ) from values
        if not isinstance(values, Exception):
            self._refuse_echo(stage, stage.simulation, values)
            if seeing and self._differs(stage, values, self._run(seeing, self.baseline, "start")):
                raise ToolkitError(
                    f"The simulation reads what may hold the test period's observations. {remedy}"
                )
            return values
        reason = _reason(values)
        if is_mistake or self.options.start is not None:
            raise ToolkitError(f"At the start parameters, {self.baseline}: {reason}") from values
        return f"The simulation fails in mid-range, so give a start to beat. {reason}"

    def _differs(self, stage: Stage, values: Array, others: Array | Exception) -> bool:
        """Tell whether two runs differ on the held-out rows by more than noise."""
        if isinstance(others, Exception):
            return False
        return any(
            gaps[criteria.among(stage.held_out)].mean()
            > _BEYOND_NOISE * gaps[criteria.among(stage.fitted)].mean()
            for criteria, gaps in zip(self.observed, np.abs(values - others), strict=True)
        )

    def _refuse_echo(self, stage: Stage, simulation: Simulation, values: Array) -> None:
        """Refuse a series that is the observations, whatever the parameters."""
        for place, criteria in enumerate(self.observed):
            rows = criteria.among(stage.fitted)
            if is_same(values[place, rows], criteria.observed[rows]):
                others = self._run(simulation, self.space.params(self._at(_ELSEWHERE))[0], "start")
                if not isinstance(others, Exception) and (others == values)[place, rows].all():
                    raise ToolkitError(
                        f"The simulation's {criteria.name!r} repeats the observations, whatever "
                        "the parameters. Return only what it simulated, or name that column of a "
                        "program's output with `simulated`."
                    )

    def search(self, stage: Stage, first: Array | str = "") -> Optimum:
        """Find the best point. `first` is what `try_start` gave."""
        scorer, criteria = Scorer(self.observed, stage.fitted), self.observed[0]
        optimizer, keeps_series = self.optimizer, False
        has_slopes = len(criteria.scores) == 1 and not criteria.has_cuts
        if isinstance(optimizer, SeriesOptimizer) and has_slopes and not self.space.levels.any():
            optimizer, keeps_series = replace(optimizer, series=self._series(scorer)), True
        function = _ScoredRun(stage.simulation.for_stage(stage.name), scorer, keeps_series)
        result = self._optimize(function, optimizer, self.options.start, stage.name)
        if not result.feasible:
            demands = [rule.text for _, rule in criteria.requirements]
            if self.constraints:
                demands.append("the constraints")
            raise UnmetError(
                f"None of {result.evaluations:,} runs met {' and '.join(demands)} in the "
                f"calibration period. The closest is at {result.best}."
            )
        runs = self.repeat(stage, result.params, 1)
        goals = scorer.goals(scorer.flatten(runs[0])[np.newaxis])[0]
        # A search for a front, or a very short one, does not look for noise itself.
        if result.standard_error is not None or not np.allclose(goals, result.value):
            count = int(np.clip(result.evaluations // 3, _FEWEST_REPEATS, _MOST_REPEATS))
            runs = self.repeat(stage, result.params, count, [runs[0]])
        at_start = None
        if not isinstance(first, str):
            at_start = self.repeat(stage, self.baseline, len(runs), [first])
        return Optimum(stage, result, runs, at_start, scorer.scores(runs.mean(axis=0)))

    def _series(self, scorer: Scorer) -> SimulatedSeries:
        weights = [criteria.weight for criteria in self.observed]
        constraints = _ParameterConstraints(self.space, self.constraints)
        return SimulatedSeries(scorer.observed, weights, scorer.costs, scorer.excesses, constraints)

    def _optimize(
        self, function: _ScoredRun, optimizer: Optimizer, start: Params | None, folder: str
    ) -> OptimizeResult:
        options, maximize = self.options, list(self.observed[0].goals.values())
        is_search = not isinstance(optimizer, Surveyor)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # each is raised or reported
            result = optimize(
                function,
                self.bounds,
                optimizer,
                options.seed,
                start=start,
                maximize=maximize if len(maximize) > 1 else maximize[0],
                constraints=self.constraints,
                checkpoint=None if options.checkpoint is None else Path(options.checkpoint, folder),
                progress=options.progress,
                recheck=options.recheck and is_search,  # the diagnostics follow a search
                asynchronous=options.asynchronous and is_search,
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

        best_costs = scorer.signs * np.ravel(result.value)
        tolerances = self._tolerances(optimum, scorer)
        most_costs = best_costs + tolerances
        valid = [trial for trial in (*result.log, *trials) if trial.values and not trial.violation]
        costs = scorer.signs * np.array([trial.values for trial in valid])
        tried = np.array([trial.genes for trial in valid])[(costs <= most_costs).all(axis=1)]
        is_noisy = len(optimum.runs) > 1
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
        tolerances, values = np.empty_like(scorer.shares), optimum.runs.mean(axis=0)
        for series, criteria in enumerate(self.observed):
            rows = criteria.among(optimum.stage.fitted)
            for place, (kind, score) in enumerate(criteria.scores):
                cases = criteria.cases[kind]
                board = scoreboard(
                    cases, rows, optimum.stage.simulation.timeline, self.options.seed
                )
                forecast = as_forecast(cases.target, "simulated", values[series, rows])
                estimate = board.resampled(forecast)[score.spec]
                lead = abs(estimate.value - board.without_skill(forecast)[0].scores[score.spec])
                error = pd.Series(estimate.draws).std()
                tolerances[series, place] = np.nanmax([error, _LEAST_TOLERANCE * lead, 0])
        return np.asarray((tolerances * scorer.shares).sum(axis=0))
