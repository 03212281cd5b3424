"""FSS beside the `scores` package, and memory as a grid grows. Each case has a fresh process.

python benchmarks/grids.py icp_rain.nc        (Linux)

The file has `observed` and `wrf4ncar` by time, y and x: the nine ICP cases of R's SpatialVx.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr

WINDOWS = [1, 9, 25, 65]


def with_scores(path):
    """The fields are padded with zeros, so that the border is treated as the toolkit treats it."""
    from scores.spatial import fss_2d

    started, values = time.process_time(), []
    rain = xr.load_dataset(path, drop_variables=["wrf2caps", "wrf4ncep", "lat", "lon"])
    for window in WINDOWS:
        padded = rain.pad(y=window // 2, x=window // 2, constant_values=0)
        score = fss_2d(
            padded["wrf4ncar"],
            padded["observed"],
            event_threshold=1,
            window_size=(window, window),
            spatial_dims=("y", "x"),
            threshold_operator=np.greater_equal,
        )
        values.append(float(score))
    return started, values


def with_verify(path):
    """This also gives intervals, the other scores of an event, climatology and the maps' sums."""
    from toolkit import verify

    started = time.process_time()
    verification = verify(
        path, observed="observed", forecast="wrf4ncar", event=">=1", threshold=1, window=WINDOWS
    )
    return started, [verification.scores.loc[f"fss:window={window}", "value"] for window in WINDOWS]


def with_predict(path):
    from toolkit.cli.main import main

    started = time.process_time()
    arguments = [path.with_name("rain.model"), path, "-o", path.with_name("forecast.nc")]
    main(["predict", *map(str, arguments), "--probability", "--jobs", "1"], standalone_mode=False)
    return started, []


def prepare(source, folder):
    """Write the file once and ten times over, and fit a quick model that reads windows."""
    import toolkit

    rain = xr.load_dataset(source)
    for copies in (1, 10):
        longer = rain.isel(time=np.tile(range(rain.sizes["time"]), copies))
        longer["time"] = xr.date_range("2005-01-01", periods=longer.sizes["time"])
        longer.to_netcdf(folder / f"{copies}.nc")
    part = rain.isel(y=slice(150, 350), x=slice(200, 400))
    fitted = toolkit.fit(
        part, target="observed", event=">=1", window=25, drop="cell", model="ridge", folds=2
    )
    toolkit.save(fitted.model, folder / "rain.model")


def measure(case, path):
    """Print the CPU time after imports, and the most memory that the process held."""
    started, scores = case(path)
    seconds = time.process_time() - started
    kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    cost = f"{seconds:6.1f} s {kilobytes / 1024:6.0f} MiB"
    print(f"{case.__name__:12} {path.stem:>2} × the file {cost}", *np.round(scores, 4), flush=True)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(function, *arguments).result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        apart(prepare, sys.argv[1], Path(folder))
        for case in (with_scores, with_verify, with_predict):
            for copies in (1, 10):
                apart(measure, case, Path(folder, f"{copies}.nc"))
