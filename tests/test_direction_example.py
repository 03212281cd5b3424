"""A kind of target from outside the core, through the real commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

PLUGIN = Path(__file__).parents[1] / "examples" / "toolkit-direction" / "toolkit_direction.py"


def command(line):
    words = [sys.executable, "-m", "toolkit", "--plugin", PLUGIN, *line.split(), "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def angle(a, b):
    return np.degrees(np.abs(np.angle(np.exp(1j * np.radians(a - b)))))


def test_wind_direction_goes_through_every_command():
    rng = np.random.default_rng(0)
    u, v = rng.normal(0, 1, 400), rng.normal(2, 1, 400)  # mostly near north
    wind = (np.degrees(np.arctan2(u, v)) + rng.normal(0, 8, 400)).round() % 360
    pd.DataFrame({"u": u, "v": v, "wind": wind}).to_csv("winds.csv", index=False)
    options = "winds.csv --target wind --fitness angular_error --folds 2"

    held_out = command(f"fit {options} -o wind.model")["scores"]["angular_error"]
    assert 5 < held_out["low"] < held_out["value"] < held_out["high"] < 10
    command("predict wind.model winds.csv -o out.csv --drivers 1")
    out = pd.read_csv("out.csv")
    assert out["prediction"].between(0, 360).all()
    assert out["effect_1"].abs().max() <= 180
    found = command("verify out.csv --observed wind --forecast prediction --fitness angular_error")
    expected = angle(out["prediction"], wind).mean()
    assert found["scores"]["angular_error"]["value"] == pytest.approx(expected)
    ranked = command(f"compare {options} --method auto,ridge")["methods"]
    assert [each["method"] for each in ranked] == ["auto", "ridge"]
