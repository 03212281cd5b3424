"""`toolkit recipe runoff`: calibrate GR4J for each score, and score every calibration by all."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np
import pandas as pd

from toolkit import (
    Array,
    Calibration,
    Dataset,
    State,
    ToolkitError,
    calibrate,
    configure,
    experiment,
)

from . import RIVERS, river
from .gr4j import SPACE, TYPICAL, gr4j

SCORES = ("nse", "kge", "csi")
_KM2_PER_CUMEC = 86.4  # at 1 mm a day


@dataclass(frozen=True, eq=False)
class Catchment:
    """A daily record, and how to read it."""

    source: str | pd.DataFrame
    rain: str = "rain"
    evaporation: str = "evaporation"
    flow: str = "flow"
    area: float | None = None
    time: str | None = None
    test_from: str | None = None
    reading: experiment.ReadOptions = field(default_factory=experiment.ReadOptions)

    def simulate(self, params: Mapping[str, float], days: pd.DataFrame) -> Array:
        depth = gr4j(params, days[self.rain], days[self.evaporation])
        return depth * self.area / _KM2_PER_CUMEC if self.area else depth


@dataclass(frozen=True)
class RunoffProtocol:
    """The catchments, and the settings that all their calibrations share."""

    catchments: Mapping[str, Catchment]
    flood_quantile: float
    evaluations: int
    seed: int

    def calibrate(self, river_name: str, score: str, event: str | None = None) -> Calibration:
        catchment = self.catchments[river_name]
        try:
            return calibrate(
                catchment.simulate,
                SPACE,
                catchment.source,
                observed=catchment.flow,
                fitness=score,
                event=event,
                time=catchment.time,
                test_from=catchment.test_from,
                start=TYPICAL,
                evaluations=self.evaluations,
                diagnostic_runs=0,
                seed=self.seed,
                progress=False,
                **vars(catchment.reading),
            )
        except ToolkitError as error:
            raise ToolkitError(f"{river_name}: {error}") from error


def _calibrate_river(shared: tuple[RunoffProtocol, object], river_name: str) -> State:
    """Give the flood level, each calibration's parameters, and their scores with paired gains."""
    protocol, _ = shared
    calibrations = {"nse": protocol.calibrate(river_name, "nse")}
    series = calibrations["nse"].series
    step = series.index[1] - series.index[0]
    if isinstance(step, pd.Timedelta) and step.round("3h") != pd.Timedelta(days=1):
        raise ToolkitError(f"{river_name}: GR4J needs a row for each day, and not each {step}.")
    fitted = series["observed"][series["period"] == "calibration"]
    flood = float(f"{fitted.quantile(protocol.flood_quantile):.3g}")
    calibrations["kge"] = protocol.calibrate(river_name, "kge")
    calibrations["csi"] = protocol.calibrate(river_name, "csi", f">={flood}")

    notes = list(calibrations["nse"].notes)
    for score, calibration in calibrations.items():
        bounded = [str(name) for name, side in calibration.parameters["bound"].items() if side]
        if bounded:
            notes.append(f"On a bound, for {score}: {', '.join(bounded)}.")
    if calibrations["nse"].results["in_sample"]["nse"] < 0.5:
        notes.append("GR4J fits badly. It has no snow, and flow in m³/s needs --area.")
    return {
        "notes": notes,
        "flood": flood,
        "periods": calibrations["nse"].results["periods"][0],
        "params": {score: calibration.params for score, calibration in calibrations.items()},
        "in_sample": {
            score: calibration.results["in_sample"][score]
            for score, calibration in calibrations.items()
        },
        "scores": list(_held_out(calibrations, flood, protocol.seed)),
    }


def _held_out(calibrations: Mapping[str, Calibration], flood: float, seed: int) -> Iterator[State]:
    """Score every calibration by every score, on the same draws of the test period's blocks."""
    tests = {
        aim: calibration.series.dropna(subset="block") for aim, calibration in calibrations.items()
    }
    blocks = tests["nse"]["block"].to_numpy(int)
    for judge in SCORES:
        fitness = configure("fitness", judge)
        series = {aim: test[["observed", "simulated"]].to_numpy().T for aim, test in tests.items()}
        if fitness.target == "event":
            series = {aim: 1.0 * (flows >= flood) for aim, flows in series.items()}
        cases = Dataset(np.empty((len(blocks), 0)), series[judge][0], groups=blocks)
        bootstrap = experiment.Bootstrap(cases, seed)
        scored = {aim: bootstrap.score(fitness, flow) for aim, (_, flow) in series.items()}
        for aim, resampled in scored.items():
            score, lead = resampled.estimate(), (scored[judge] - resampled).estimate()
            yield {"judge": judge, "for": aim, "score": vars(score), "lead": vars(lead)}


# Each calibration's held-out scores, and whether calibrating for a score paid.


def _report(rivers: Mapping[str, State]) -> experiment.Report:
    scores: dict[tuple[str, str], dict[str, object]] = {}
    leads: dict[str, dict[str, experiment.Estimate]] = {judge: {} for judge in SCORES}
    for river_name, outcome in rivers.items():
        for entry in outcome["scores"]:
            judge, aim = entry["judge"], entry["for"]
            row = scores.setdefault((river_name, aim), {"river": river_name, "calibrated for": aim})
            row[judge] = experiment.Estimate(**entry["score"])
            if aim != judge:
                name = f"{river_name}: {judge}, against {aim}"
                leads[judge][name] = experiment.Estimate(**entry["lead"])

    every_lead = {name: lead for by_name in leads.values() for name, lead in by_name.items()}
    gains = [{"comparison": name, "gain": lead} for name, lead in every_lead.items()]
    parameters = [
        {
            "river": river_name,
            "calibrated for": aim,
            "in-sample": outcome["in_sample"][aim],
            **params,
        }
        for river_name, outcome in rivers.items()
        for aim, params in outcome["params"].items()
    ]
    protocol = [
        {"river": river_name, "flood from": outcome["flood"]}
        | {key: outcome["periods"][key] for key in ("calibrated on", "tested on")}
        for river_name, outcome in rivers.items()
    ]
    note = "Intervals are 95%, from paired resampling of blocks of time: years, if there are ten."
    title = "The held-out gain in a score from calibrating for it, against for another"
    parts: list[experiment.Sheet | experiment.Chart] = [
        experiment.Sheet("rivers", "Rivers", protocol, leading=0),
        experiment.Sheet("held_out", "Scores on held-out years", list(scores.values()), note),
        experiment.Sheet("gains", title, gains, shown=False),
        experiment.interval_chart(title, "Gain in the score", every_lead),
        experiment.Sheet("parameters", "Parameters", parameters, leading=0),
    ]
    conclusions = [_verdict(judge, list(by_name.values())) for judge, by_name in leads.items()]
    results = {"rivers": protocol, "held_out": list(scores.values()), "gains": gains}
    results["parameters"] = parameters
    return experiment.Report("GR4J, calibrated for three scores", parts, conclusions, results)


def _verdict(judge: str, leads: list[experiment.Estimate]) -> str:
    signs = Counter(lead.sign for lead in leads)
    mean = sum(lead.value for lead in leads) / len(leads)
    return (
        f"On held-out {judge.upper()}, calibrating for it paid in {signs[1]} of {len(leads)} "
        f"comparisons, lost in {signs[-1]}, and made no clear difference in {signs[0]}. The mean "
        f"gain is {experiment.cell_text(mean)}."
    )


@click.command()
@click.option(
    "--data",
    multiple=True,
    default=RIVERS,
    show_default=True,
    help="A bundled river, or a file of your own with a row for each day. Repeatable.",
)
@click.option("--rain", default="rain", show_default=True, help="Your column, in mm a day.")
@click.option("--evaporation", default="evaporation", show_default=True, help="Potential, in mm.")
@click.option("--flow", default="flow", show_default=True, help="In mm a day, or see --area.")
@click.option("--area", type=click.FloatRange(0, min_open=True), help="In km², for flow in m³/s.")
@click.option("--time", metavar="COLUMN", help="The dates.  [default: found]")
@click.option(
    "--test-from",
    metavar="DATE",
    help="The first day to test on.  [default: 2009, or your file's later half]",
)
@click.option(
    "--flood",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    show_default=True,
    help="The quantile of the calibration period's flow at which a flood begins.",
)
@click.option(
    "--evaluations",
    type=click.IntRange(1),
    default=1000,
    show_default=True,
    help="For each calibration.",
)
@experiment.reading_options
@experiment.run_options
def runoff(
    run: experiment.Run,
    reading: experiment.ReadOptions,
    data: tuple[str, ...],
    rain: str,
    evaporation: str,
    flow: str,
    area: float | None,
    time: str | None,
    test_from: str | None,
    flood: float,
    evaluations: int,
) -> None:
    """Calibrate GR4J for NSE, KGE and flood CSI, and score each by all three on later years."""
    catchments: dict[str, Catchment] = {}
    columns: list[Array] = []
    for name in data:
        if Path(name).is_file():
            table = experiment.read_table(name, reading)
            names = table.find(rain), table.find(evaporation), table.find(flow)
            catchments[name] = Catchment(name, *names, area, time, test_from, reading)
            columns += map(table.numbers, names)  # so that --resume notices other data
        elif name in RIVERS:
            catchments[name] = Catchment(river(name), test_from=test_from or "2009-01-01")
        else:
            raise ToolkitError(f"{name!r} is not a file, nor one of: {', '.join(RIVERS)}.")
    if any(not isinstance(catchment.source, str) for catchment in catchments.values()):
        run.say("The bundled rivers are from CAMELS-FR (Delaigue et al. 2024), under CC BY 4.0.")

    protocol = RunoffProtocol(catchments, flood, evaluations, run.seed)
    outcomes = run.map(_calibrate_river, (protocol, columns), list(catchments))
    rivers = dict(zip(catchments, outcomes, strict=True))
    for note in dict.fromkeys(note for outcome in outcomes for note in outcome["notes"]):
        about = [name for name, outcome in rivers.items() if note in outcome["notes"]]
        run.say(f"{', '.join(about)}: {note}")
    run.publish(_report(rivers))
