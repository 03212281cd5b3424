"""On simulated events: how often importance, a moved point and a check of a season are right."""

import argparse

import numpy as np
import pandas as pd

import toolkit

DRIVERS, NOISE = ["a", "b", "c"], ["d", "e", "f"]


def simulated(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=DRIVERS + NOISE)
    index = table[DRIVERS] @ [2, -1.5, 1] - 2
    return table.assign(event=(index + rng.logistic(size=rows) > 0).astype(int))


def trial(seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    past, season, future = (simulated(rows, rng) for rows in (1_000, 300, 50_000))
    model = toolkit.fit(past, target="event", model="linear", optimizer="cg", seed=seed).model
    importance = toolkit.explain(model).importance
    noise = importance.loc[NOISE]
    warned = model.at(require="far<=0.2").predict(future.drop(columns="event")) == 1
    checked = toolkit.verify(season, model=model).results["model"]
    return {
        "a driver's interval is above zero": (importance.loc[DRIVERS, "low"] > 0).mean(),
        "a noise column's interval covers zero": (noise["low"] * noise["high"] <= 0).mean(),
        "far<=0.2 holds after moving to it": 1 - future["event"][warned].mean() <= 0.2,
        "an unchanged season breaks the promise": bool(checked["broken"]),
        "an unchanged season has a drifted input": bool(checked["drifted"]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60)
    trials = pd.DataFrame(map(trial, range(parser.parse_args().trials)))
    print(trials.mean().map("{:.0%}".format).to_string())
