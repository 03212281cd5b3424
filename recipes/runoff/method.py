"""The method: calibrate GR4J for each score, and score every calibration by them all."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolkit import Array, Dataset, State, ToolkitError, calibrate, configure
from toolkit.experiment import Bootstrap

from .gr4j import SPACE, TYPICAL, gr4j

SCORES = ("nse", "kge", "csi")


@dataclass(frozen=True)
class Protocol:
    test_from: str | None
    flood_quantile: float
    evaluations: int
    seed: int


def simulate(params: dict[str, float], days: pd.DataFrame) -> Array:
    return gr4j(params, days["rain"], days["evaporation"])


def study(shared: tuple[dict[str, pd.DataFrame], Protocol], river: str) -> State:
    """Give the flood level, each calibration's parameters, and their scores with paired gains."""
    days, protocol = shared[0][river], shared[1]
    found, flood = {}, None
    for score in SCORES:
        try:
            found[score] = calibrate(
                simulate,
                SPACE,
                days,
                observed="flow",
                fitness=score,
                event=None if flood is None else f">={flood}",
                time="date",
                test_from=protocol.test_from,
                start=TYPICAL,
                evaluations=protocol.evaluations,
                diagnostic_runs=0,
                seed=protocol.seed,
                progress=False,
            )
        except ToolkitError as error:
            raise ToolkitError(f"{river}: {error}") from error
        series = found[score].series
        fitted = series["observed"][series["period"] == "calibration"]
        flood = float(f"{fitted.quantile(protocol.flood_quantile):.3g}")

    test = series["block"].notna()
    observed, blocks = series["observed"][test].to_numpy(), series["block"][test].to_numpy(int)
    flows = {score: each.series["simulated"][test].to_numpy() for score, each in found.items()}
    rows = []
    for judge in SCORES:
        fitness = configure("fitness", judge)
        y, *forecasts = (
            1.0 * (each >= flood) if fitness.target == "event" else each
            for each in (observed, *flows.values())
        )
        bootstrap = Bootstrap(Dataset(np.empty((len(y), 0)), y, groups=blocks), protocol.seed)
        scored = {name: bootstrap.score(fitness, f) for name, f in zip(flows, forecasts, strict=True)}
        for name, each in scored.items():
            held_out, lead = each.estimate(), (scored[judge] - each).estimate()
            rows.append({"judge": judge, "for": name, "score": vars(held_out), "lead": vars(lead)})
    return {
        "flood": flood,
        "periods": found[SCORES[0]].results["periods"][0],
        "params": {score: each.params for score, each in found.items()},
        "in_sample": {score: each.results["in_sample"][score] for score, each in found.items()},
        "scores": rows,
    }
