"""GRIB as cfgrib reads it, held against what ecCodes says of each message."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

HOURS = "toolkit_hours"
"""The attribute that lists the lengths of a variable's periods, of which cfgrib keeps the ends."""
MONTHLY = "toolkit_monthly"
"""The attribute that says whether each field is of the month that ends at its valid time."""
FAULT = "toolkit_fault"
"""The attribute that says why a variable cannot be read as one."""
STATISTICS = {"accum": "sum", "avg": "mean", "max": "maximum", "min": "minimum"}
"""The cell method of each type of step."""
_KIND = ["paramId", "stepType", "typeOfLevel"]
_FIELD = ["dataType", "level:float", "number", "dataDate", "dataTime", "endStep:int"]
_FIELD += ["stepUnits:int", "directionNumber", "frequencyNumber"]
_KEYS = [
    *_KIND,
    *_FIELD,
    "startStep:int",
    "verifyingMonth",
    "md5GridSection",
    "jPointsAreConsecutive",
]


def open_grib(path: Path) -> list[xr.Dataset]:
    """Give a data set for each kind of level or step."""
    import cfgrib
    import eccodes

    options = {"errors": "raise", "indexpath": ""}  # by default it skips what is cut off
    with warnings.catch_warnings(action="ignore"):
        parts: list[xr.Dataset] = cfgrib.open_datasets(path, options, decode_timedelta=True)
    stream = cfgrib.FileStream(str(path))
    rows = [
        [*map(message.get, _KEYS), place, hash(eccodes.codes_get_message(message.codes_id))]
        for place, message in stream.items()
    ]
    kinds = pd.DataFrame(rows, columns=[*_KEYS, "place", "content"]).groupby(_KIND)
    seconds = dict(enumerate(cfgrib.cfmessage.GRIB_STEP_UNITS_TO_SECONDS))
    for part in parts:
        sound = None
        for name, array in part.items():
            messages = kinds.get_group(tuple(array.attrs[f"GRIB_{key}"] for key in _KIND))
            if array.attrs["GRIB_stepType"] in STATISTICS:
                steps = messages["endStep:int"] - messages["startStep:int"]
                array.attrs[HOURS] = sorted(
                    set(steps * messages["stepUnits:int"].map(seconds) / 3600)
                )
            array.attrs[MONTHLY] = messages["verifyingMonth"].notna().all()
            array.attrs[FAULT] = _fault(messages, [other[name] for other in parts if name in other])
            if "longitude" in part.dims and not array.attrs[FAULT]:
                sound = messages["place"].tolist()[0]
        if sound is not None:  # cfgrib sorts the longitudes, but not the values
            row = np.unwrap(stream[sound]["longitudes"][: part.sizes["longitude"]], period=360)
            part["longitude"] = part["longitude"].variable.copy(data=row)
    return parts


def _fault(messages: pd.DataFrame, namesakes: list[xr.DataArray]) -> str:
    """cfgrib keeps the first of the messages that it cannot tell apart, and the first's grid."""
    kinds = {
        f"{attrs['GRIB_stepType']} at {attrs['GRIB_typeOfLevel']}"
        + (" by member" if attrs.get("GRIB_dataType") in ("cf", "pf") else "")
        for attrs in (array.attrs for array in namesakes)
    }
    if len(kinds) > 1:
        return f"messages of several kinds ({', '.join(sorted(kinds))})"
    if messages["md5GridSection"].nunique() > 1:
        return "messages on several grids, or in several scanning directions"
    if messages.groupby(_FIELD, dropna=False)["content"].nunique().max() > 1:
        return "several messages for one field, such as percentiles or periods"
    return "its points stored column by column" if messages["jPointsAreConsecutive"].any() else ""
