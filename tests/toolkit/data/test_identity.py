"""One set of forecasts and observations gives NumPy's scores, however it is written."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import toolkit

DAY = np.timedelta64(1, "D")
STATIONS = np.array(["03772", "10384", "07149", "16080", "08221", "01492"])


@dataclass
class Sample:
    """Daily totals in hundredths. A lead is to the end of the day that it forecasts."""

    days: np.ndarray
    """When each observed day begins."""
    observed: np.ndarray
    """By day and place."""
    starts: np.ndarray
    leads: np.ndarray
    """In days."""
    members: np.ndarray
    """By start, lead, member and place."""

    @classmethod
    def draw(cls, rng):
        days = np.datetime64("2023-12-25", "us") + DAY * np.arange(11)
        observed = (rng.gamma(3, 2, (11, 6)) * np.arange(1, 7)).round(2)
        leads = np.sort(rng.choice([1, 2, 3, 4], 2, replace=False))
        truth = observed[np.add.outer(np.arange(8), leads - 1)]
        members = (truth[:, :, None] + rng.normal(size=(8, 2, 3, 6))).round(2)
        observed[rng.integers(11), rng.integers(6)] = np.nan
        return cls(days, observed, days[:8], leads, members)

    def crps(self, weights=1.0):
        """By lead."""
        truth = self.observed[np.add.outer(np.arange(len(self.starts)), self.leads - 1)]
        spread = np.abs(self.members[:, :, None] - self.members[:, :, :, None]).mean((2, 3))
        scores = np.abs(self.members - truth[:, :, None]).mean(2) - spread / 2
        return np.nansum(scores * weights, (0, 2)) / (~np.isnan(scores) * weights).sum((0, 2))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def as_datasets(sample, rng, is_grid):
    """Give the forecasts and the observations, with their periods stated."""
    unit, size = pick(rng, ("days", 1), ("hours", 24), ("min", 1440), ("s", 86_400))
    stamp, seen = pick(rng, 0, 0.5, 1), pick(rng, 0, 12, 24) * np.timedelta64(1, "h")
    forecast = xr.Dataset(
        {"fc": (("init", "lead", "member", "place"), sample.members, {"units": "mm"})},
        {
            "init": sample.starts,
            "lead": ("lead", (sample.leads - stamp) * size, {"units": unit, "bounds": "lead_ends"}),
            "lead_ends": (("lead", "nv"), np.add.outer(sample.leads, [-1.0, 0]) * size),
            "member": [0, 1, 2],
        },
    )
    observed = xr.Dataset(
        {"obs": (("time", "place"), sample.observed, {"units": pick(rng, "mm", "kg m-2")})},
        {
            "time": ("time", sample.days + seen, {"bounds": "time_ends"}),
            "time_ends": (("time", "nv"), np.add.outer(sample.days, DAY * np.arange(2))),
        },
    )
    if rng.random() < 0.3:
        forecast["fc"] = (forecast["fc"] / 1000).assign_attrs(units="m")
    return [shuffled(placed(data, rng, is_grid), rng) for data in (forecast, observed)]


def placed(data, rng, is_grid):
    if not is_grid:
        dim = pick(rng, "station", "gauge")
        ids = pick(rng, STATIONS, STATIONS.astype(int), STATIONS.astype("S"))
        return data.rename(place=dim).assign_coords(code=(dim, ids, {"cf_role": "timeseries_id"}))
    data = data.coarsen(place=3).construct(place=("lat", "lon"))
    return data.assign_coords(lat=[30.0, 60], lon=pick(rng, [-1.0, 0, 1], [359.0, 0, 1]))


def shuffled(data, rng):
    data = data.isel({dim: rng.permutation(n) for dim, n in data.sizes.items() if dim != "nv"})
    return data.transpose(*rng.permutation([dim for dim in data.dims if dim != "nv"]), "nv")


def as_sources(data, rng, name):
    """Cut a data set along any of its keys, and keep the parts in memory or in files."""
    dims = [dim for dim in data.dims if dim not in ("lat", "lon", "nv")]
    dim, parts = pick(rng, None, *dims), [data]
    if dim and data.sizes[dim] < 7 and rng.random() < 0.6:
        parts = [data.isel({dim: k}) for k in range(data.sizes[dim])]
    elif dim:
        parts = [data.isel({dim: slice(1)}), data.isel({dim: slice(1, None)})]
    parts[0] = parts[0].assign(unused=(("time1", "depth"), np.ones((2, 3))))
    parts[0].coords["time1"] = pd.date_range("1999-01-01", periods=2)
    if rng.random() < 0.3:
        return parts
    step = 1e-5 if data[name].attrs["units"] == "m" else 0.01
    packing = {"dtype": "i2", "scale_factor": np.float32(step), "_FillValue": -32767}
    for number, part in enumerate(parts):
        encoding = {name: pick(rng, {}, packing)}
        if "time" in part.coords:
            part["time"].encoding["units"] = "hours since 2000-01-01"
        part.to_netcdf(f"{name}_{number}.nc", encoding=encoding)
    return [f"{name}_{number}.nc" for number in range(len(parts))]


def crps_by_lead(sources, forecast="fc", **options):
    result = toolkit.verify(sources, observed="obs", forecast=forecast, by="lead", **options)
    return result.by.xs("crps", level="score")["value"].to_numpy()


@pytest.mark.parametrize("seed", range(12))
def test_netcdf_and_xarray_forms_give_numpy_s_scores(seed):
    rng, is_grid = np.random.default_rng(seed), seed % 2
    sample = Sample.draw(rng)
    forecast, observed = as_datasets(sample, rng, is_grid)
    sources = [*as_sources(forecast, rng, "fc"), *as_sources(observed, rng, "obs")]
    weights = np.repeat(np.cos(np.radians([30, 60])), 3) if is_grid else 1.0
    scores = crps_by_lead([sources[k] for k in rng.permutation(len(sources))])
    assert scores == pytest.approx(sample.crps(weights), rel=1e-6)


def as_tables(sample, rng):
    """Give the forecasts, with their members wide or long, and the observations."""
    index = pd.MultiIndex.from_product(
        [sample.starts, sample.leads, range(3), STATIONS],
        names=["init", "days", "member", "station"],
    )
    forecast = pd.Series(sample.members.ravel(), index, name="fc")
    if rng.random() < 0.5:
        forecast = forecast.unstack("member").add_prefix("fc_")
    forecast = forecast.reset_index()
    days = forecast.pop("days")
    forecast["valid_time"] = forecast["init"] + days * DAY
    name, leads = pick(
        rng,
        ("lead_days", days),
        ("forecast_hour", 24 * days),
        ("lead_minutes", 1440.0 * days),
        ("step", days * DAY),
        ("lead", (24 * days).astype(str) + "h"),
    )
    forecast[name] = leads
    forecast = forecast.drop(columns=pick(rng, [], "init", "valid_time", name))
    observed = pd.DataFrame(
        {
            pick(rng, "date", "valid_time"): np.repeat(sample.days + DAY, len(STATIONS)),
            pick(rng, "station", "site_id"): np.tile(pick(rng, STATIONS, STATIONS.astype(int)), 11),
            "obs": sample.observed.ravel(),
        }
    )
    return forecast, observed


def as_files(table, rng, name):
    """Cut a table along any of its keys, and keep the parts in memory or in files."""
    table = table.assign(unused=rng.normal(size=len(table))).sample(frac=1, random_state=rng)
    key = pick(rng, None, *(key for key in table if table[key].nunique() < 12))
    parts = [part for _, part in table.groupby(key)] if key else [table]
    sources = []
    for number, part in enumerate(parts):
        part, path = part[rng.permutation(part.columns)], f"{name}_{number}"
        form = pick(rng, "frame", "parquet", ",", ";")
        if form == "parquet":
            part.to_parquet(path, index=False)
        elif form != "frame":
            part = part.astype(dict.fromkeys(part.select_dtypes("timedelta"), object))
            part.to_csv(path, sep=form, decimal={",": ".", ";": ","}[form], index=False)
        sources.append(part.reset_index(drop=True) if form == "frame" else path)
    return sources


@pytest.mark.parametrize("seed", range(16))
def test_wide_and_long_tables_give_numpy_s_scores(seed):
    rng = np.random.default_rng(seed)
    sample = Sample.draw(rng)
    forecast, observed = as_tables(sample, rng)
    if seed % 4 == 0 and "valid_time" in forecast:  # as one table
        observed = observed.set_axis(["valid_time", "station", "obs"], axis=1)
        observed["station"] = observed["station"].astype(str).str.zfill(5)
        sources = as_files(forecast.merge(observed), rng, "all")
    else:
        sources = [*as_files(forecast, rng, "fc"), *as_files(observed, rng, "obs")]
    sources = [sources[k] for k in rng.permutation(len(sources))]
    scores = crps_by_lead(sources, "fc" if "member" in forecast else "fc_*")
    assert scores == pytest.approx(sample.crps(), rel=1e-6)
