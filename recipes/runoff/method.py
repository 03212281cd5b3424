"""The method: calibrate GR4J for each score, and score every calibration by them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from toolkit import Array, Calibration, Dataset, State, ToolkitError, calibrate, configure
from toolkit import experiment as ex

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
    reading: ex.ReadOptions = field(default_factory=ex.ReadOptions)

    def simulate(self, params: Mapping[str, float], days: pd.DataFrame) -> Array:
        depth = gr4j(params, days[self.rain], days[self.evaporation])
        return depth * self.area / _KM2_PER_CUMEC if self.area else depth


@dataclass(frozen=True)
class Protocol:
    catchments: Mapping[str, Catchment]
    flood_quantile: float
    evaluations: int
    seed: int

    def calibrate(self, river: str, score: str, event: str | None = None) -> Calibration:
        catchment = self.catchments[river]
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
            raise ToolkitError(f"{river}: {error}") from error


def study(shared: tuple[Protocol, object], river: str) -> State:
    """Give the flood level, each calibration's parameters, and their scores with paired gains."""
    protocol, _ = shared
    found = {"nse": protocol.calibrate(river, "nse")}
    series = found["nse"].series
    step = series.index[1] - series.index[0]
    if isinstance(step, pd.Timedelta) and step.round("3h") != pd.Timedelta(days=1):
        raise ToolkitError(f"{river}: GR4J needs a row for each day, and not each {step}.")
    fitted = series["observed"][series["period"] == "calibration"]
    flood = float(f"{fitted.quantile(protocol.flood_quantile):.3g}")
    found["kge"] = protocol.calibrate(river, "kge")
    found["csi"] = protocol.calibrate(river, "csi", f">={flood}")

    notes = list(found["nse"].notes)
    for score, each in found.items():
        if bounded := [str(name) for name, side in each.parameters["bound"].items() if side]:
            notes.append(f"On a bound, for {score}: {', '.join(bounded)}.")
    if found["nse"].results["in_sample"]["nse"] < 0.5:
        notes.append("GR4J fits badly. It has no snow, and flow in m³/s needs --area.")
    return {
        "notes": notes,
        "flood": flood,
        "periods": found["nse"].results["periods"][0],
        "params": {score: each.params for score, each in found.items()},
        "in_sample": {score: each.results["in_sample"][score] for score, each in found.items()},
        "scores": list(_held_out(found, flood, protocol.seed)),
    }


def _held_out(found: Mapping[str, Calibration], flood: float, seed: int) -> Iterator[State]:
    """Score every calibration by every score, on the same draws of the test period's blocks."""
    tests = {aim: each.series.dropna(subset="block") for aim, each in found.items()}
    blocks = tests["nse"]["block"].to_numpy(int)
    for judge in SCORES:
        fitness = configure("fitness", judge)
        series = {aim: test[["observed", "simulated"]].to_numpy().T for aim, test in tests.items()}
        if fitness.target == "event":
            series = {aim: 1.0 * (each >= flood) for aim, each in series.items()}
        cases = Dataset(np.empty((len(blocks), 0)), series[judge][0], groups=blocks)
        bootstrap = ex.Bootstrap(cases, seed)
        scored = {aim: bootstrap.score(fitness, flow) for aim, (_, flow) in series.items()}
        for aim, each in scored.items():
            score, lead = each.estimate(), (scored[judge] - each).estimate()
            yield {"judge": judge, "for": aim, "score": vars(score), "lead": vars(lead)}
