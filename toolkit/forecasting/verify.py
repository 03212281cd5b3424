"""`verify`: score forecasts that already exist."""

from collections.abc import Sequence
from functools import partial

from toolkit.core.errors import ToolkitError
from toolkit.core.fitness.labels import is_plain
from toolkit.core.fitness.scores import FitnessSpec
from toolkit.data.cases import Cases, read_observations
from toolkit.data.files.sources import Source, read_table, sampled
from toolkit.data.files.table import Table
from toolkit.data.forecasts import Request, at_valid_time, requests
from toolkit.data.selection import Selection, Texts, parsed_options, several
from toolkit.forecasting import monitoring
from toolkit.forecasting.large_grids import on_every_cell
from toolkit.forecasting.model_file import ModelSource, as_forecaster
from toolkit.forecasting.monitoring import LaterTable
from toolkit.reports.report import Section, cell_text
from toolkit.targets.classes import Categories
from toolkit.targets.distribution import usual_score
from toolkit.targets.event import Event
from toolkit.verification.assessment import Assessment, Verification, frames, summary
from toolkit.verification.scoreboard import Scoreboard


def verify(
    table: Source,
    *,
    observed: str | None = None,
    forecast: str | None = None,
    model: ModelSource | None = None,
    event: object = None,
    classes: str | Sequence[object] | None = None,
    threshold: str | float | None = None,
    baseline: Texts = None,
    baseline_threshold: str | float | None = None,
    probability: Texts = None,
    quantity: Texts = None,
    fitness: FitnessSpec | None = None,
    require: Texts = None,
    by: Texts = None,
    window: int | Sequence[int] | None = None,
    seed: int = 0,
    **options: object,
) -> Verification:
    """Score forecasts against observations, with intervals, baselines and diagrams.

    Parameters
    ----------
    table : data frame, xarray Dataset, path or list of paths
    observed, forecast : str
        The columns. Several, or a pattern such as "P*", are probabilities, quantiles or members.
        For an event, members forecast it by their share, and for a number by their mean.
    model : fitted estimator or path, optional
        It is held to its held-out scores. It knows `observed` and the event, and without a
        `forecast` it makes its own.
    event, classes : optional
        The label or rule that is the event, or the cuts or labels of several classes.
    threshold : float or str, optional
        Where the forecast says yes, as in 0.4 or "<3". By default the best, in-sample.
    baseline : str or list of str, optional
        Columns or rules to beat.
    baseline_threshold : float or str, optional
        For a baseline that has no rule.
    probability, quantity : str or list of str, optional
        The columns that are probabilities, and those that are not.
    fitness : str, Fitness or function, optional
        The score that leads.
    require : str or list of str, optional
        Constraints to check, such as "far<=0.3".
    by : str or list of str, optional
        One or two columns to stratify by, or "month", "season" or "year".
    window : int or list of int, optional
        On a grid, add the fractions skill score in squares of this many cells a side.
    seed : int
        For the intervals.
    **options
        Which rows belong together: `weights`, `groups`, `time`, `station`, `shuffle` and `lead`.
        `Selection`, in `toolkit.experiment`, describes each.
        How to read a file: `sep`, `decimal`, `encoding`, `sheet`, `header`, `missing`,
        `not_missing`, `read_as`, `categorical`, `date_order` and `units`. See `ReadOptions`.

    Returns
    -------
    Verification
    """
    options |= {"target": observed, "event": event, "classes": classes, "window": window}
    later = None
    if model is not None:
        model = as_forecaster(model)
        if forecast is None and threshold is not None:
            model, threshold = monitoring.at_threshold(model, threshold), None
        later = LaterTable.read(model, table, options)
    elif observed is None or forecast is None:
        raise ToolkitError("Name the columns with --observed and --forecast, or give a --model.")
    ask = partial(
        requests,
        forecast=forecast,
        threshold=threshold,
        baselines=baseline,
        baseline_threshold=baseline_threshold,
        probability=probability,
        quantity=quantity,
    )
    if later:
        asked = ask(later.table, later.selection)
        cases = later.cases(asked, fitness, several(require))
    else:
        selection, reading = parsed_options(options)
        cells = read_table(sampled(table, reading), reading)
        asked = ask(cells, selection)
        cases = _read_cases(cells, selection, asked, fitness, require)

    forecasts = cases.read_forecasts(asked)
    if later and forecast is None:
        forecasts.insert(0, monitoring.own_forecast(later.model, cases))
    board = Scoreboard.of(cases, cases.data, seed, by)
    board, said = on_every_cell(board, forecasts, asked, by, later if forecast is None else None)
    found = Assessment(board, forecasts[0], forecasts[1:])
    section = summary(found, "The model" if forecast is None else repr(forecast)) + _section(found)
    if later:
        section += monitoring.checks(later.model, found)
    notes = [*cases.notes, *(note for each in forecasts for note in each.notes), *said]
    report = section.titled(f"Verification of {found.forecast.name}")
    return Verification(**frames(found), notes=notes, report=report)


def _read_cases(
    table: Table,
    selection: Selection,
    asked: Sequence[Request],
    fitness: FitnessSpec | None,
    require: Texts,
) -> Cases:
    selection, notes = at_valid_time(table, selection, asked)
    own = asked[0]
    if fitness is None and own.cut:
        fitness = Event.default_fitness
    elif fitness is None:
        of_classes = Categories.default_fitness if own.more_columns else None
        fitness = usual_score(table, selection, own) or of_classes
    cases = read_observations(table, selection, fitness, require, asked)
    cases.notes.extend(notes)
    cases.windowed.refuse_unscored()
    is_number = fitness is None and not cases.target.has_decision
    if is_number and is_plain(cases.forecasts[own.column].labels()[:3]):
        raise ToolkitError(
            f"{own.name!r} is yes or no, and {cases.column.name!r} is not. Name the event, as in "
            "--event '>=2'."
        )
    return cases


def _section(found: Assessment) -> Section:
    own = found.forecast
    score = f"{found.board.fitness.spelled_out} {cell_text(found.scores[found.spec])}"
    in_sample = " in-sample: its threshold was fitted to these rows" if own.is_fitted else ""
    opening = f"{own.name!r} has {score}{in_sample}."
    results = found.results | own.results | found.baseline_results
    return Section(found.parts("Scores", "forecast"), [opening, *found.conclusions()], results)
