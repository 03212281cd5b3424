"""`calibrate`: a simulation's best parameters, and their score on a period held out."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np

from toolkit.calibration import diagnostics
from toolkit.calibration.criteria import DEFAULT_FITNESS, Criteria
from toolkit.calibration.periods import Timeline, divide
from toolkit.calibration.result import Calibration, Split, conclude
from toolkit.calibration.searching import Calibrator
from toolkit.calibration.simulation import Simulate, Simulation, as_frame
from toolkit.errors import ToolkitError
from toolkit.metrics.objective import Scores
from toolkit.optimization.search import with_budget
from toolkit.optimization.workers import Workers
from toolkit.schema.codes import note_codes
from toolkit.schema.selection import Texts, parsed_options
from toolkit.search.optimizer import Optimizer
from toolkit.search.space import Bounds, Params
from toolkit.search.trials import as_constraints
from toolkit.tables import ReadOptions, Source, read_table
from toolkit.text import counted
from toolkit.verification.strata import read_strata

DEFAULT_OPTIMIZER = "auto:starts=5"  # a simulation often has several optima, and needs few digits


def calibrate(
    simulate: Simulate,
    space: Bounds,
    table: Source,
    *,
    observed: str,
    fitness: Scores = DEFAULT_FITNESS,
    require: Texts = None,
    event: Texts = None,
    classes: str | Sequence[object] | None = None,
    time: str | None = None,
    warm_up: object = None,
    test_from: object = None,
    both_ways: bool = False,
    weights: str | None = None,
    by: str | None = None,
    start: Params | None = None,
    evaluations: int | None = None,
    diagnostic_runs: int | None = None,
    seconds: float | None = None,
    optimizer: str | Optimizer = DEFAULT_OPTIMIZER,
    constraints: object = (),
    n_jobs: int | None = None,
    cluster: str | None = None,
    timeout: float | None = None,
    checkpoint: str | Path | None = None,
    seed: int = 0,
    progress: bool = True,
    **reading: object,
) -> Calibration:
    """Find a simulation's parameters for a score, and test them on a period held out.

    Parameters
    ----------
    simulate : callable
        `simulate(params, table)` returns one number for each row. It always gets every row, in
        order, as a data frame. An exception or a NaN is a failed run, and the search goes on.
    space : dict or list
        The parameters, as the `bounds` of `optimize`.
    table : data frame or path
        The inputs and the observations, in equal steps of time.
    observed : str
        The column to match. A row where it is blank is simulated, and not scored.
    fitness : str, Fitness, function or list, default="kge"
        The score to calibrate for. Several give a front.
    require : str or list of str, optional
        Constraints on scores in the calibration period, such as "-5<=pbias<=5".
    event, classes : optional
        A rule such as ">=10", or cuts such as "2,10", for a score such as csi. The observed and
        the simulated series are both cut there.
    time : str, optional
        The column of dates or step numbers. By default the table's dates, or else its order.
    warm_up : str or int, optional
        A span such as "1y", or a count of rows, that is simulated and not scored. By default a
        year, or a fifth of a record that is shorter than five.
    test_from : str, date or number, optional
        The first time that is held out. By default, the later half of the observations.
    both_ways : bool, default=False
        Calibrate on each period, and test on the other. A third search, on both, gives `params`.
    weights, by : str, optional
        A column of case weights; and a column, "month", "season" or "year" to give scores by.
    start : dict or list, optional
        The parameters to start from and to beat. By default, the baseline is mid-range.
    evaluations : int, optional
        How many runs a search makes. By default 1,000 for each parameter.
    diagnostic_runs : int, optional
        Further runs, for the sensitivity and for other parameters that fit about as well. By
        default as many as a search made, up to 2,000. 0 leaves these out.
    optimizer : str or Optimizer, default="auto:starts=5"
        That of `optimize`, after rough descents from five points.
    seconds, constraints, n_jobs, cluster, timeout, checkpoint, seed, progress
        As for `optimize`.
    **reading
        How to read a file, as for `verify`: `sep`, `decimal`, `missing` and so on.

    Returns
    -------
    Calibration
        With `params`, held-out `scores` and `sensitivity`.

    Examples
    --------
    >>> import numpy as np, pandas as pd, toolkit
    >>> def reservoir(params, table):
    ...     return table["rain"].ewm(alpha=params["outflow"]).mean()
    >>> rng = np.random.default_rng(0)
    >>> days = pd.DataFrame({"rain": rng.exponential(size=999)})
    >>> days["flow"] = reservoir({"outflow": 0.2}, days) + rng.normal(0, 0.01, 999)
    >>> space = {"outflow": (0.01, 1)}
    >>> found = toolkit.calibrate(reservoir, space, days, observed="flow", evaluations=50)
    >>> round(found.params["outflow"], 2)
    0.2
    """
    if not callable(simulate):
        raise ToolkitError(f"The simulation must be a function, and not {simulate!r}.")
    if unknown := sorted(reading.keys() - {each.name for each in fields(ReadOptions)}):
        raise ToolkitError(f"There is no option {unknown[0]!r}.")
    columns = {"target": observed, "event": event, "classes": classes, "weights": weights}
    selection, options = parsed_options(reading | columns | {"time": time})
    cells = read_table(table, options)
    timeline = Timeline.read(cells, time)
    criteria = Criteria.read(cells, selection, fitness, require)
    cases = criteria.leading
    read_strata(cases, by)  # a mistake in it must not wait for the search
    periods = divide(timeline, cases.rows, warm_up, test_from)
    for rows in (periods.earlier, periods.later):
        criteria.refuse_unscorable(rows, timeline.stretch(rows))

    frame, said = as_frame(table, cells, cases.column)
    calibrator = Calibrator(
        Simulation(simulate, frame, timeline, periods.both),
        criteria,
        space,
        with_budget(optimizer, evaluations=evaluations, seconds=seconds),
        start,
        as_constraints(constraints),
        Workers(n_jobs, cluster, timeout),
        None if checkpoint is None else Path(checkpoint),
        seed,
        progress,
    )
    diagnostics.budget(diagnostic_runs, calibrator.space, 0)
    at_start, about_start = calibrator.try_start()

    final = calibrator.search(periods.earlier, "search")
    splits = [Split(final, periods.later)]
    if both_ways:
        splits.insert(0, Split(calibrator.search(periods.later, "reverse"), periods.earlier))
        final = calibrator.search(periods.both, "whole")
    runs = diagnostics.budget(diagnostic_runs, calibrator.space, final.result.evaluations)
    diagnosis = calibrator.diagnose(final, runs) if runs else None

    notes = [*cells.notes, *note_codes({cases.column.name: cases.column.codes}), *said]
    notes += about_start
    if not timeline.has_dates and time is None:
        notes.append(f"{cells.name} has no dates, so its rows are taken as equal steps in order.")
    if periods.warm_up:
        notes.append(f"The warm-up, {timeline.stretch(np.arange(periods.warm_up))}, is not scored.")
    if blank := len(cells) - periods.warm_up - len(periods.both):
        notes.append(f"Simulated and not scored: {counted(blank, 'row')} with no observation.")
    return conclude(calibrator, periods, splits, final, at_start, diagnosis, by, notes)
