"""GR4J on real rivers: does calibrating for a score pay on held-out years?"""

from importlib.resources import files

import pandas as pd

RIVERS = ("bruche", "meuse", "taravo")


def river(name: str) -> pd.DataFrame:
    """Read one of the bundled `RIVERS`. `data/CREDITS.txt` has their source and licence."""
    with (files(__name__) / "data" / f"{name}.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", parse_dates=["date"])
