"""The index, its skill against each rival's, and skill against size."""

from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit import Array, Fitness, State
from toolkit import experiment as ex

from .method import INDEX, SHIP, SHIP_AT_ONE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VERDICTS = {1: "beats", 0: "cannot be told apart from", -1: "loses to"}


def report(
    index: State,
    methods: dict[str, Array],
    by_size: list[Array],
    fitness: Fitness,
    bootstrap: ex.Bootstrap,
    protocol: str,
) -> ex.Report:
    scores = {name: bootstrap.score(fitness, forecasts) for name, forecasts in methods.items()}
    leads = {name: (scores[INDEX] - scores[name]).estimate() for name in scores if name != INDEX}
    skills: list[dict[str, Any]] = [
        {"method": name, "held out": score.estimate(), "the index's lead": leads.get(name)}
        for name, score in scores.items()
    ]
    sized = [bootstrap.score(fitness, forecasts) for forecasts in by_size]
    sizes: list[dict[str, Any]] = [
        {"size": size, "held out": each.estimate(), "over SHIP": (each - scores[SHIP]).estimate()}
        for size, each in enumerate(sized, 1)
    ]
    name, drawn = fitness.name.upper(), scores.keys() - {INDEX, SHIP_AT_ONE}
    note = f"Pooled over {protocol}. Intervals are 95%, from a paired bootstrap over days."
    parts: list[ex.Sheet | ex.Chart] = [
        ex.Sheet("held_out", f"{name} on held-out days", skills, note),
        ex.Sheet("sizes", f"{name} against size", sizes, "Each fold evolved its own formulas."),
        _front(name, sizes, {each: score.value for each, score in scores.items() if each in drawn}),
        ex.Sheet("formulas", "The formulas, evolved on all rows", index["front"]),
    ]
    conclusions = [f"Forecast large hail where {index['formula']} ≥ {index['threshold']}."]
    for rival, called in (
        (SHIP, "SHIP at its best threshold"),
        ("The default model", "the default"),
    ):
        verdict = _VERDICTS[ex.advantage(fitness, leads[rival])]
        conclusions.append(
            f"On held-out days the evolved index {verdict} {called}: the difference in {name} is "
            f"{ex.cell_text(leads[rival])}."
        )
    results = {"index": index, "held_out": skills, "sizes": sizes}
    return ex.Report("An evolved index of large hail", parts, conclusions, results)


def _front(name: str, sizes: list[dict[str, Any]], rivals: dict[str, float]) -> ex.Chart:
    def draw(figure: "Figure") -> None:
        axes, places = figure.subplots(), [row["size"] for row in sizes]
        value, low, high = np.array([[*vars(row["held out"]).values()] for row in sizes]).T
        axes.fill_between(places, low, high, color="C0", alpha=0.15, linewidth=0)
        axes.plot(places, value, "o-", color="C0", label="Evolved formulas", zorder=3)
        for number, (rival, score) in enumerate(rivals.items(), 1):
            style = "--" if rival.startswith("SHIP") else ":"
            axes.axhline(score, color=f"C{number}", linestyle=style, label=rival)
        axes.set(xticks=places, xlabel="Size: uses of a predictor, at most")
        axes.set(ylabel=f"{name} on held-out days")
        axes.legend(loc="lower right")

    return ex.Chart("front", "Skill against size", draw, "The band is a 95% interval.")
