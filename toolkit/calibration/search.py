"""The runs of one calibration: the start, the searches, and what the data cannot tell."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from toolkit.calibration.simulation import (
    Criteria,
    NoValueError,
    Scorer,
    Simulation,
    as_forecast,
    scoreboard,
)
from toolkit.core.arrays import Array
from toolkit.core.errors import ResourceError, ToolkitError, UnmetError
from toolkit.core.registry.plugin import describe
from toolkit.core.runs.executor import Executor
from toolkit.core.search.optimizer import Optimizer
from toolkit.core.search.problem import Plan
from toolkit.core.threads import using_threads
from toolkit.optimization.optimize import QUIET_SECONDS, optimize
from toolkit.optimization.result import OptimizeResult, raise_if_interrupted
from toolkit.optimization.space import Bounds, Choice, Parameter, Params, Real, Space
from toolkit.optimization.trial_log import Header, TrialLog, point_keys
from toolkit.optimization.trials import Evaluator, Function, Trial
from toolkit.optimization.workers import start_workers
from toolkit.reports.progress import progress

_FEWEST_POINTS = 8  # in Sobol's sample, each of which costs a run for each parameter, and two more
_SHARE_FOR_SOBOL = 2 / 3
_MOST_RUNS_BY_DEFAULT = 2_000
_RESAMPLES = 200
_NEAR_A_BOUND = 1e-3  # of the range
_LEAST_TOLERANCE = 0.01  # of the lead over climatology


def diagnostic_budget(given: int | None, space: Space, searched: int) -> int:
    """Count the runs to spend: by default, as many as the search made."""
    fewest = round(_FEWEST_POINTS * (len(space.parameters) + 2) / _SHARE_FOR_SOBOL)
    if given is None:
        return max(min(searched, _MOST_RUNS_BY_DEFAULT), fewest)
    if not isinstance(given, Integral) or (given and given < fewest):
        raise ToolkitError(f"diagnostic_runs must be 0, or at least {fewest}, and not {given!r}.")
    return given


def _outcome(scorer: Scorer, params: Params) -> dict[str, object]:
    excesses = [excess for limits in scorer.constraints for excess in np.ravel(limits(params))]
    return {"value": scorer(params), "constraints": excesses}


class Explorer:
    """Makes trials around a finished search. Those in the log are not run again."""

    def __init__(self, space: Space, trials_at: Callable[[Array], list[Trial]]) -> None:
        self.trials: list[Trial] = []
        """Those asked for, in order."""
        self._space, self._trials_at = space, trials_at

    def _try(self, population: Array) -> list[Trial]:
        points = self._space.snap(population.clip(self._space.lower, self._space.upper))
        trials = self._trials_at(points)
        self.trials += trials
        return trials

    def sensitivity(self, runs: int, sign: float, rng: np.random.Generator) -> pd.DataFrame:
        """Estimate Sobol's indices for the rank of the first score, with a share of the runs.

        Ranks, because a few absurd runs would otherwise hold all the variance.
        """
        space, size = self._space, len(self._space.parameters)
        points = 2 ** int(np.log2(_SHARE_FOR_SOBOL * runs / (size + 2) + 1e-9))
        a, b = np.hsplit(stats.qmc.Sobol(2 * size, rng=rng).random(points), 2)
        mixed = [np.where(np.arange(size) == place, b, a) for place in range(size)]
        trials = self._try(space.lower + np.vstack([a, b, *mixed]) * (space.upper - space.lower))
        costs = [np.inf if trial.error else sign * trial.values[0] for trial in trials]
        ranks = stats.rankdata(costs).reshape(size + 2, 1, points)

        def indices(columns: Array) -> Array:
            f = ranks[..., columns].repeat(2, axis=1)  # SciPy fails on one output of one parameter
            sobol = stats.sobol_indices(func={"f_A": f[0], "f_B": f[1], "f_AB": f[2:]}, n=points)
            return np.reshape([sobol.total_order[0], sobol.first_order[0]], (2, size)).clip(0, 1)

        total, first_order = indices(np.arange(points))
        drawn = [
            indices(resample)[0] for resample in rng.integers(points, size=(_RESAMPLES, points))
        ]
        low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
        columns = {"total": total, "low": low, "high": high, "first_order": first_order}
        return pd.DataFrame(columns, pd.Index(list(space.parameters), name="parameter"))

    def widen(
        self, good: Array, is_good: Callable[[Trial], bool], runs: int, rng: np.random.Generator
    ) -> Array:
        """Add to the `good` points, by pushing each parameter beyond its least and greatest.

        A search crowds around its best point, so its own trials would understate the spread.
        """
        width = self._space.upper - self._space.lower
        directions = np.vstack([np.eye(len(width)), -np.eye(len(width))])
        reach = np.full(len(directions), 0.1)
        for turn, done in enumerate(range(0, runs, len(directions))):
            edges = good[(good @ directions.T).argmax(axis=0)]
            if turn % 2:  # onwards from the opposite edge, where parameters make up for each other
                across = edges - np.roll(edges, len(width), axis=0)
                steps = across * rng.uniform(0, 0.7, (len(edges), 1))
            else:
                steps = directions * width * reach[:, np.newaxis]
            trials = self._try((edges + steps)[: runs - done])
            passed = np.array(list(map(is_good, trials)))
            if not turn % 2:
                reach[: len(passed)] *= np.where(passed, 3, 1 / 3)
            good = np.vstack([good, np.array([trial.genes for trial in trials])[passed]])
        return good


def parameter_frame(space: Space, best: Array, good: Array | None) -> pd.DataFrame:
    """Tabulate each parameter's value, any bound that it is on, and its range in `good` points."""
    rows = []
    for place, parameter in enumerate(space.parameters.values()):
        (value,) = parameter.decode(best[[place]]).tolist()
        rows.append({"value": value, "bound": _bound(parameter, best[place])})
        if good is not None:
            others = parameter.decode(np.unique(good[:, place])).tolist()
            ends = {"least": others[0], "most": others[-1]}
            rows[-1] |= {"options": others} if isinstance(parameter, Choice) else ends
    return pd.DataFrame(rows, pd.Index(list(space.parameters), name="parameter"))


def _bound(parameter: Parameter, gene: float) -> str:
    if not isinstance(parameter, Real):
        return ""
    near = _NEAR_A_BOUND * np.ptp(parameter.gene_bounds)
    ends = {"lower": parameter.low, "upper": parameter.high}
    return next((side for side, end in ends.items() if abs(parameter.gene(end) - gene) < near), "")


@dataclass(frozen=True, eq=False)
class Optimum:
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
    executor: Executor
    checkpoint: Path | None
    seed: int
    progress: bool

    def __post_init__(self) -> None:
        self.space = Space(self.bounds)
        if self.space.permutations:
            raise ToolkitError("A Permutation has no range to calibrate. Search it with optimize.")
        self.other_runs = 0
        """Those that are no trials, and are made for their series."""

    def simulate(self, params: Params, stage: str) -> Array:
        self.other_runs += 1
        return self.simulation.for_stage(stage).run_once(params, self.executor)

    def try_start(self) -> tuple[Array | None, list[str]]:
        """Run the start, or else mid-range, so that a mistake shows before the search does."""
        space = self.space
        middle = space.snap((space.lower + space.upper)[np.newaxis] / 2)
        (params,) = space.params(middle if self.start is None else space.genes(self.start)[None])
        notes = []
        if self.start is None:
            notes.append("No start was given, so the baseline 'start' is the middle of each range.")
        try:
            return self.simulate(params, "start"), notes
        except (ResourceError, MemoryError):
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, ToolkitError) else describe(error)
            is_mistake = isinstance(error, ToolkitError) and not isinstance(error, NoValueError)
            if is_mistake or self.start is not None:
                raise ToolkitError(f"At the start parameters, {params}: {reason}") from error
            return None, [f"The simulation fails in mid-range, so give a start to beat. {reason}"]

    def search(self, rows: Array, stage: str) -> Optimum:
        scorer = Scorer(self.simulation.for_stage(stage), self.criteria, rows)
        maximize = list(self.criteria.goals.values())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=__name__)  # both are raised below
            result = optimize(
                partial(_outcome, scorer),
                self.bounds,
                self.optimizer,
                self.seed,
                start=self.start,
                maximize=maximize if len(maximize) > 1 else maximize[0],
                constraints=self.constraints,
                checkpoint=self.checkpoint and self.checkpoint / stage,
                progress=self.progress,
                **vars(self.executor),
            )
        raise_if_interrupted(result)
        if not result.feasible:
            demands = [rule.text for _, rule in self.criteria.requirements]
            demands += ["the constraints"] if self.constraints else []
            raise UnmetError(
                f"None of {result.evaluations:,} runs met {' and '.join(demands)} in the "
                f"calibration period. The closest is at {result.best}."
            )
        values = self.simulate(result.params, "best")
        return Optimum(rows, result, values, scorer.scores(values))

    def diagnose(self, optimum: Optimum, runs: int) -> Diagnosis:
        """Spend `runs` on the sensitivity, and on finding other points that fit about as well."""
        result, rng = optimum.result, np.random.default_rng([self.seed, 1])
        signs = np.where(list(self.criteria.goals.values()), -1, 1)
        best_costs, tolerances = signs * np.ravel(result.value), self._tolerances(optimum)

        def is_good(trial: Trial) -> bool:
            is_valid = not (trial.error or trial.violation)
            return is_valid and all(signs * trial.values <= best_costs + tolerances)

        scorer = Scorer(self.simulation.for_stage("diagnostics"), self.criteria, optimum.rows)
        evaluator = Evaluator(partial(_outcome, scorer), self.space, self.constraints)
        with self._diagnostic_trials(evaluator, runs) as trials_at, using_threads(None):
            explorer = Explorer(self.space, trials_at)
            sensitivity = explorer.sensitivity(runs, signs[0], rng)
            genes = [trial.genes for trial in (*result.log, *explorer.trials) if is_good(trial)]
            good = np.array([self.space.genes(result.params), *genes])
            good = explorer.widen(good, is_good, runs - len(explorer.trials), rng)
        good_costs = [signs * trial.values for trial in explorer.trials if is_good(trial)]
        found_better = any(all(costs < best_costs - tolerances) for costs in good_costs)
        return Diagnosis(sensitivity, good, tolerances, explorer.trials, found_better)

    @contextmanager
    def _diagnostic_trials(
        self, evaluator: Evaluator, runs: int
    ) -> Iterator[Callable[[Array], list[Trial]]]:
        delay = QUIET_SECONDS if self.progress else np.inf

        def trials_at(points: Array) -> list[Trial]:
            keys = point_keys(points)
            workers.queue.extend(log.begin(key, False) for key in keys if key not in log.number_at)
            while log.open:
                for outcome in workers.wait():
                    log.finish(outcome)
                    advance()
            return [log.finished[log.number_at[key]] for key in keys]

        with start_workers(evaluator, self.executor) as workers, closing(TrialLog()) as log:
            if self.checkpoint:  # the search has already refused the folder of another problem
                log.resume_from(self.checkpoint / "diagnostics", Header({}, {}, Plan()))
            with progress("diagnostics", runs, min(len(log), runs), delay) as advance:
                yield trials_at

    def _tolerances(self, optimum: Optimum) -> list[float]:
        """Take each score's standard error, or a hundredth of its lead on climatology if more."""
        tolerances = []
        for kind, score in self.criteria.scores:
            cases = self.criteria.cases[kind]
            board = scoreboard(cases, optimum.rows, self.simulation.timeline, self.seed)
            forecast = as_forecast(cases.target, "simulated", optimum.values[optimum.rows])
            estimate = board.resampled(forecast)[score.spec]
            lead = abs(estimate.value - board.without_skill(forecast)[0].scores[score.spec])
            error = pd.Series(estimate.draws).std()
            tolerances.append(float(np.nanmax([error, _LEAST_TOLERANCE * lead, 0])))
        return tolerances
