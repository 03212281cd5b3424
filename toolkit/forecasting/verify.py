"""`verify`: score forecasts that already exist."""

from dataclasses import dataclass, replace
from functools import partial

from toolkit.core.errors import ToolkitError
from toolkit.data.cases import Batch, read_verified
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import Source, is_dataset
from toolkit.data.forecasts import Forecast
from toolkit.data.options import several
from toolkit.data.selection import Selection
from toolkit.data.training_data import with_groups_to_verify
from toolkit.forecasting import monitoring
from toolkit.forecasting.model_file import as_forecaster
from toolkit.forecasting.monitoring import LaterTable
from toolkit.forecasting.options import VerifyOptions, takes
from toolkit.forecasting.report import render_verification
from toolkit.reports.report import Report
from toolkit.verification.assessment import ScoredFindings, assess
from toolkit.verification.scoreboard import Scoreboard


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Verification(ScoredFindings):
    """What `verify` found. It also has the attributes of `Findings`.

    The first four frames have the columns value, low and high.

    Attributes
    ----------
    scores : DataFrame
        Indexed by score.
    by : DataFrame
        Indexed by stratum and score, and empty without `by`.
    baselines : DataFrame
        Indexed by baseline and score.
    differences : DataFrame
        The forecast less each baseline, indexed by baseline and score.
    no_skill : DataFrame
        Indexed by score, with a column for climatology and, for classes, one for chance.
    """

    column: str | None
    """The forecast as it was named. None if a model made it."""
    health: monitoring.Health | None

    def _render(self) -> Report:
        return render_verification(self)


@takes(VerifyOptions)
def verify(table: Source, options: VerifyOptions) -> Verification:
    """Score forecasts against observations, with intervals, baselines and diagrams.

    Parameters
    ----------
    table : data frame, xarray Dataset, path or list of paths

    Returns
    -------
    Verification

    Examples
    --------
    >>> import pandas as pd, toolkit
    >>> days = pd.DataFrame({"rain": [0, 3, 8, 1] * 10, "forecast": [1, 3, 5, 1] * 10})
    >>> result = toolkit.verify(days, observed="rain", forecast="forecast", fitness="mae")
    >>> float(result.scores.loc["mae", "value"])
    1.0
    """
    selection, reading = options.part(Selection), options.part(ReadOptions)
    model_forecasts = options.forecast is None
    later = None
    if options.model is not None:
        model, threshold = as_forecaster(options.model), options.threshold
        if model_forecasts and threshold is not None:
            model, threshold = monitoring.at_threshold(model, threshold), None
        later = LaterTable.read(
            model, table, selection, reading, options.in_use(selection, options.forecast)
        )
        requested = later.rows.requested(options, later.selection, options.forecast, threshold)
        cases = later.cases(requested, options.fitness, several(options.require))
    elif model_forecasts or (options.observed is None and not is_dataset(table)):
        raise ToolkitError("Name the columns with --observed and --forecast, or give a --model.")
    else:
        cases, requested = read_verified(
            table,
            reading,
            selection,
            options,
            options.forecast,
            options.threshold,
            options.fitness,
            options.require,
        )

    forecasts, usual = requested.set_apart(cases.read_forecasts(requested))
    if later and model_forecasts:
        forecasts.insert(0, monitoring.model_forecast(later.model, cases))
    cases = with_groups_to_verify(cases, forecasts)
    board = Scoreboard.of(cases, cases.data, options.seed, options.by, by_season=True)
    board = replace(board, usual=usual)
    predict = partial(_forecast_batch, later) if later and model_forecasts else None
    board, grid_notes = board.with_all_batches(forecasts, options.by, predict)
    assessment = assess(board, forecasts[:1], forecasts[1:])
    forecast_notes = [note for forecast in forecasts for note in forecast.notes]
    return Verification(
        notes=[*cases.notes, *forecast_notes, *grid_notes],
        assessments=[assessment],
        column=options.forecast,
        health=monitoring.check_health(later.model, board, assessment) if later else None,
    )


def _forecast_batch(later: LaterTable, batch: Batch) -> Forecast:
    cases = batch.cases
    frame = later.model.read(batch.grid, batch.reading)[1].frame.iloc[cases.rows]
    return monitoring.model_forecast(later.model, replace(cases, data=replace(cases.data, X=frame)))
