"""The runs of one calibration: the start, the searches, the diagnostics and the best points."""

import warnings
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from toolkit.arrays import Array
from toolkit.calibration import diagnostics
from toolkit.calibration.criteria import Criteria, Scorer, as_forecast, scoreboard
from toolkit.calibration.simulation import NoValueError, Simulation
from toolkit.errors import ResourceError, ToolkitError, UnmetError
from toolkit.optimization.optimize import QUIET_SECONDS, optimize
from toolkit.optimization.result import OptimizeResult, raise_if_interrupted
from toolkit.optimization.workers import Workers
from toolkit.registry.plugin import describe
from toolkit.runs.progress import progress
from toolkit.search.optimizer import Optimizer
from toolkit.search.problem import Plan
from toolkit.search.space import Bounds, Params, Space
from toolkit.search.trial_log import Header, TrialLog
from toolkit.search.trials import Evaluator, Function, Trial
from toolkit.threads import using_threads

_LEAST_TOLERANCE = 0.01  # of the lead over climatology


@dataclass(frozen=True, eq=False)
class Fitted:
    """One search, and the series of its best point."""

    rows: Array
    result: OptimizeResult
    values: Array
    scores: dict[str, float]
    """In-sample."""


@dataclass(frozen=True, eq=False)
class Diagnosis:
    sensitivity: pd.DataFrame
    good: Array
    """The genes of the points that fit about as well as the best."""
    tolerances: list[float]
    """How much worse than the best those may be, on each score."""
    trials: list[Trial]
    found_better: bool
    """Whether one of them beats the search's best by more than the tolerance."""


@dataclass(eq=False)
class Calibrator:
    """What every stage shares. `calibrate` describes the settings."""

    simulation: Simulation
    criteria: Criteria
    bounds: Bounds
    optimizer: Optimizer
    start: Params | None
    constraints: list[Function]
    workers: Workers
    checkpoint: Path | None
    seed: int
    progress: bool

    def __post_init__(self) -> None:
        self.space = Space(self.bounds)
        self.other_runs = 0
        """Those that are no trials, and are made for their series."""

    def simulate(self, params: Params, stage: str) -> Array:
        self.other_runs += 1
        return self.simulation.for_stage(stage).run_once(params, self.workers)

    def try_start(self) -> tuple[Array | None, list[str]]:
        """Run the start, or else mid-range, so that a mistake shows before the search does."""
        space = self.space
        middle = space.snap((space.lower + space.upper)[np.newaxis] / 2)
        (params,) = space.params(middle if self.start is None else space.genes(self.start)[None])
        said = ["No start was given, so the baseline 'start' is the middle of each range."]
        try:
            return self.simulate(params, "start"), said if self.start is None else []
        except (ResourceError, MemoryError):
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, ToolkitError) else describe(error)
            is_mistake = isinstance(error, ToolkitError) and not isinstance(error, NoValueError)
            if is_mistake or self.start is not None:
                raise ToolkitError(f"At the start parameters, {params}: {reason}") from error
            return None, [f"The simulation fails in mid-range, so give a start to beat. {reason}"]

    def search(self, rows: Array, stage: str) -> Fitted:
        scorer = Scorer(self.simulation.for_stage(stage), self.criteria, rows)
        maximize = list(self.criteria.goals.values())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # both are raised below
            result = optimize(
                scorer,
                self.bounds,
                self.optimizer,
                self.seed,
                start=self.start,
                maximize=maximize if len(maximize) > 1 else maximize[0],
                constraints=[*self.constraints, *scorer.constraints],
                checkpoint=self.checkpoint and self.checkpoint / stage,
                progress=self.progress,
                **vars(self.workers),
            )
        raise_if_interrupted(result)
        if not result.feasible:
            demands = [each.text for _, each in self.criteria.requirements]
            demands += ["the constraints"] if self.constraints else []
            raise UnmetError(
                f"None of {result.evaluations:,} runs met {' and '.join(demands)} in the "
                f"calibration period. The closest is at {result.best}."
            )
        values = self.simulate(result.params, "best")
        return Fitted(rows, result, values, scorer.scores(values))

    def diagnose(self, fitted: Fitted, runs: int) -> Diagnosis:
        """Spend `runs` on the sensitivity, and on finding other points that fit about as well."""
        result, rng = fitted.result, np.random.default_rng([self.seed, 1])
        signs = np.where(list(self.criteria.goals.values()), -1, 1)
        own, tolerances = signs * np.ravel(result.value), self._tolerances(fitted)

        def is_good(trial: Trial) -> bool:
            is_valid = not (trial.error or trial.violation)
            return is_valid and all(signs * trial.values <= own + tolerances)

        scorer = Scorer(self.simulation.for_stage("diagnostics"), self.criteria, fitted.rows)
        evaluator = Evaluator(scorer, self.space, [*self.constraints, *scorer.constraints])
        with ExitStack() as stack:
            log, delay = None, QUIET_SECONDS if self.progress else np.inf
            if self.checkpoint:  # the search has already refused the folder of another problem
                log = TrialLog(self.checkpoint / "diagnostics", Header({}, "", Plan()))
                stack.enter_context(closing(log))
            done = min(len(log.trials), runs) if log else 0
            advance = stack.enter_context(progress("diagnostics", runs, done, delay))
            stack.enter_context(using_threads(None))
            run, _ = stack.enter_context(self.workers.runner(evaluator))
            explorer = diagnostics.Explorer(self.space, run, log, advance)
            sensitivity = explorer.sensitivity(runs, signs[0], rng)
            good = [each.genes for each in (*result._trials, *explorer.trials) if is_good(each)]
            found = np.array([self.space.genes(result.params), *good])
            found = explorer.widen(found, is_good, runs - len(explorer.trials), rng)
        costs = [signs * each.values for each in explorer.trials if is_good(each)]
        found_better = any(all(each < own - tolerances) for each in costs)
        return Diagnosis(sensitivity, found, tolerances, explorer.trials, found_better)

    def _tolerances(self, fitted: Fitted) -> list[float]:
        """Take each score's standard error, or a hundredth of its lead on climatology if more."""
        found = []
        for kind, score in self.criteria.scores:
            cases = self.criteria.cases[kind]
            board = scoreboard(cases, fitted.rows, self.simulation.timeline, self.seed)
            forecast = as_forecast(cases.target, "simulated", fitted.values[fitted.rows])
            own = board.resampled(forecast)[score.spec]
            lead = abs(own.value - board.without_skill(forecast)[0].scores[score.spec])
            error = pd.Series(own.draws).std()
            found.append(float(np.nanmax([error, _LEAST_TOLERANCE * lead, 0])))
        return found
