"""The folders in `released*/` are from each release that changed the format. Never remake them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit.core.runs import run
from toolkit.core.runs.archive import versions
from toolkit.core.runs.folder import RunFolder


@pytest.fixture(autouse=True)
def _released_folders_under_a_later_toolkit(_own_folder_and_plugins, monkeypatch):
    shutil.copytree(Path(__file__).parent / "released", ".", dirs_exist_ok=True)
    then = manifest("fit")["identity"]["library versions"]
    monkeypatch.setattr(run, "versions", lambda: then | {"skill-toolkit": "9.0"})
    if any(versions()[name] != then[name] for name in ("numpy", "pandas")):
        pytest.skip("other libraries hash the same table differently")


def manifest(folder):
    return json.loads(Path(folder, "run.json").read_text())


def stored(folder, unit):
    opened = RunFolder(Path(folder), resume=True)
    outcome = opened.read(unit)
    opened.close()
    return outcome


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize("is_finished", [True, False])
def test_units_are_reused(cli, command, is_finished):
    predictions = stored(command, "1-1")
    if not is_finished:
        Path(command, "units", "1-0.zip").unlink()
        Path(command, "units", "1-0.checkpoint.0").write_text("of another search")
    resumed = cli.json(f"{command} --resume {command} --jobs 1")
    assert "units are reused" in " ".join(resumed["notes"])
    assert list(stored(command, "1-1")["outputs"]) == ["prediction"]
    assert np.array_equal(stored(command, "1-1")["outputs"]["prediction"], predictions)
    assert (manifest(command)["version"], resumed["settings"]["event"]) == (3, [">=2"])
    assert cli.json(f"{command} --resume {command}")["scores"] == resumed["scores"]


def test_the_released_model_is_saved(cli):
    cli.ok("fit --resume fit")
    assert set(toolkit.load("m.model").predict(pd.read_csv("cases.csv")[["a", "b", "old"]])) == {
        0,
        1,
    }


def test_other_folds_are_done_again_and_nothing_is_lost(cli):
    pd.concat([pd.read_csv("cases.csv")] * 3).to_csv("cases.csv", index=False)
    resumed = cli.json("fit --resume fit")
    assert "done again" in " ".join(resumed["notes"])
    assert sum(resumed["table"].values()) == 180
    assert len(list(Path("fit/superseded/units").iterdir())) == 3


def test_a_fold_that_was_left_unscored_is_done_again(cli):
    folder = RunFolder(Path("fit"), resume=True)
    folder.store("1-1", np.full(30, np.nan))
    folder.close()
    resumed = cli.json("fit --resume fit")
    assert "but for 1" in " ".join(resumed["notes"])
    assert sum(resumed["table"].values()) == 60


def test_what_is_still_refused(cli):
    pd.read_csv("cases.csv")[1:].to_csv("other.csv", index=False)
    assert "other data" in cli.error("fit other.csv --resume fit")
    assert "event was" in cli.error("fit --resume fit --event '>=3'")
    Path("fit/run.json").write_text(json.dumps(manifest("fit") | {"version": 99}))
    assert "newer toolkit" in cli.error("fit --resume fit")


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize("version", [2, 3])
def test_units_of_later_versions_are_reused(cli, command, version):
    shutil.rmtree(command)
    shutil.copytree(Path(__file__).parent / f"released-{version}" / command, command)
    predictions = stored(command, "1-1")["outputs"]["prediction"]
    Path(command, "units", "1-0.zip").unlink()
    resumed = cli.json(f"{command} --resume {command} --jobs 1")
    assert "units are reused" in " ".join(resumed["notes"])
    assert np.array_equal(stored(command, "1-1")["outputs"]["prediction"], predictions)
