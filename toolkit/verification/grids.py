"""What a report adds for a grid: its maps, and skill against the size of the neighbourhood."""

from collections.abc import Sequence

from toolkit.reports.diagrams.maps import window_chart
from toolkit.reports.report import Chart, Section, cell_text
from toolkit.targets.forecasts import Forecast
from toolkit.verification.scoring import Scoreboard

_DEFAULT_SCORE = "fss"  # the one whose level of useful skill is known


def grid_section(board: Scoreboard, forecasts: Sequence[Forecast]) -> Section:
    """The first forecast is the one that is mapped."""
    if (maps := board.maps(forecasts[0])) is None:
        return Section()
    charts: list[Chart] = maps.charts(forecasts[0], board.cases.column.name)
    specs = {e.window or 1: e.spec for e in board.cases.windowed.scores if e.name == _DEFAULT_SCORE}
    if not specs:
        return Section(charts)
    curves = {
        each.name: {
            window: board.resampled(each)[spec].estimate() for window, spec in specs.items()
        }
        for each in forecasts
    }
    useful, own = 0.5 + maps.mean_observed / 2, curves[forecasts[0].name]
    reached = next((window for window, score in own.items() if score.value >= useful), None)
    shown = reached or max(own)
    said = (
        f"Its FSS {'first reaches' if reached else 'does not reach'} the level of useful skill, "
        f"{useful:.3f}, {'' if reached else 'even '}in a window of {shown} cells, where it is "
        f"{cell_text(own[shown])}."
    )
    results = {"useful_skill": {"level": useful, "window": reached}}
    return Section([window_chart(curves, useful), *charts], [said], results)
