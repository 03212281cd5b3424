"""The folders in `released*/` are from each release that changed the format. Never remake them."""

import json
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import toolkit
from toolkit.core.errors import ResourceError
from toolkit.core.runs.archive import versions
from toolkit.core.runs.folder import RunFolder

_CASES = "cases.csv --target size --event '>=2' --folds 2 --jobs 1"
FORMAT_4_COMMANDS = {
    "fit": f"fit {_CASES} --model linear --optimizer cg --output m.model",
    "compare": f"compare {_CASES} --method linear/cg",
}


def unpack(release):
    shutil.copytree(Path(__file__).parent / release, ".", dirs_exist_ok=True)


def manifest(folder):
    return json.loads(Path(folder, "run.json").read_text())


def contents(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.mark.parametrize("command", ["fit", "compare"])
@pytest.mark.parametrize("release", ["released", "released-2", "released-3"])
def test_folds_are_worked_out_again_and_the_old_ones_are_kept(cli, command, release):
    unpack(release)
    Path(command, "units", "1-0.zip").unlink()
    Path(command, "units", "1-0.checkpoint.0").write_text("of another search")
    Path(command, "units", "1-1.zip").write_text("a fold that must not be read")
    before = contents(command)
    resumed = cli.json(f"{command} --resume {command} --jobs 1")
    assert "done again" in " ".join(resumed["notes"])
    assert contents(f"{command}/superseded") == before
    assert manifest(command)["version"] == 4

    again = cli.json(f"{command} --resume {command}")
    assert "done again" not in " ".join(again["notes"])
    assert again["scores"] == resumed["scores"]
    assert not Path(command, "superseded-2").exists()


@pytest.mark.parametrize("command", FORMAT_4_COMMANDS)
def test_the_folds_of_todays_format_are_read_as_they_are(cli, command):
    """If this fails, the units have changed, and the format needs a new version."""
    unpack("released-4")
    fresh = cli.json(f"{FORMAT_4_COMMANDS[command]} --out fresh")
    # The libraries, and so the data's digest, are those of wherever the folder was frozen.
    relabelled = manifest(command) | {"identity": manifest("fresh")["identity"]}
    Path(command, "run.json").write_text(json.dumps(relabelled))
    units = contents(f"{command}/units")
    resumed = cli.json(f"{command} --resume {command} --jobs 1")
    assert contents(f"{command}/units") == units
    assert not Path(command, "superseded").exists()
    frozen_scores, fresh_scores = (pd.json_normalize(run["scores"]) for run in (resumed, fresh))
    pd.testing.assert_frame_equal(frozen_scores, fresh_scores)  # to within another machine's sums


def test_an_old_folder_is_told_by_its_format_whatever_release_it_names(cli):
    unpack("released-3")
    earlier = manifest("compare")
    earlier["identity"]["library versions"] = versions()
    Path("compare/run.json").write_text(json.dumps(earlier))
    assert "done again" in " ".join(cli.json("compare --resume compare --jobs 1")["notes"])


def test_no_result_report_or_model_is_replaced_without_a_copy(cli):
    unpack("released")
    for name in ("fit/results.json", "fit/report.html", "fit/scores.csv", "m.model"):
        Path(name).write_text(f"the old {name}")
    before = contents("fit") | {"m.model": b"the old m.model"}
    released_manifest = Path("fit/run.json").read_bytes()
    assert cli.json("fit --resume fit")["settings"]["event"] == [">=2"]
    assert contents("fit/superseded") == before
    forecasts = toolkit.load("m.model").predict(pd.read_csv("cases.csv")[["a", "b", "old"]])
    assert set(forecasts) == {0, 1}

    second_model = Path("m.model").read_bytes()
    Path("fit/run.json").write_bytes(released_manifest)
    cli.ok("fit --resume fit")
    assert contents("fit/superseded") == before
    assert Path("fit/superseded-2/m.model").read_bytes() == second_model


def test_an_interrupted_upgrade_keeps_its_first_copy(cli, monkeypatch):
    def fail(folder, manifest):
        raise ResourceError("The disk is full.")

    unpack("released-3")
    before = contents("fit")
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_manifest", fail)
        assert "disk is full" in cli.run("fit --resume fit").stderr
    assert sum(cli.json("fit --resume fit")["table"].values()) == 60
    assert contents("fit/superseded") == before


def test_what_is_still_refused(cli):
    unpack("released")
    before = contents("fit")
    pd.read_csv("cases.csv")[1:].to_csv("other.csv", index=False)
    assert "other data" in cli.error("fit other.csv --resume fit")
    assert "event was" in cli.error("fit --resume fit --event '>=3'")
    assert contents("fit") == before
    Path("fit/run.json").write_text(json.dumps(manifest("fit") | {"version": 99}))
    assert "newer toolkit" in cli.error("fit --resume fit")


def test_a_released_search_keeps_every_trial_and_goes_on(cli):
    unpack("released-3-searches")
    log = Path("optimize/units/trials.jsonl")
    trials, results = log.read_bytes(), Path("optimize/results.json").read_bytes()
    assert cli.json("optimize --resume optimize")["params"] == json.loads(results)["params"]
    assert log.read_bytes() == trials
    assert Path("optimize/superseded/results.json").read_bytes() == results

    problem = Path("problem.toml")
    problem.write_text(problem.read_text().replace("= 20", "= 30"))
    assert cli.json("optimize --resume optimize")["evaluations"] == 30
    assert log.read_bytes().startswith(trials)


def test_a_released_checkpoint_keeps_every_trial_and_goes_on():
    unpack("released-3-searches")
    _, *logged = map(json.loads, Path("checkpoint/trials.jsonl").read_text().splitlines())
    loss = runpy.run_path("math_model.py")["loss"]
    space = {"x": (-5, 5), "n": toolkit.Integer(1, 9)}
    result = toolkit.optimize(loss, space, evaluations=30, checkpoint="checkpoint")
    assert result.evaluations == 30
    assert result.trials["value"][:20].tolist() == [trial["values"][0] for trial in logged]


def test_a_log_of_format_2_keeps_its_open_altered_and_corrected_trials():
    unpack("released-4-searches")
    space = {"x": (-5, 5), "n": toolkit.Integer(1, 9)}
    study = toolkit.Study(space, evaluations=20, batch=2, checkpoint="study")
    trials = study.result.trials
    assert trials["value"].fillna(-1).tolist() == [7, 1, -1, 3, 4, 0.5]
    assert trials["x"].equals(trials["x"].round(1))
    assert trials["constraint_0"].tolist() == [-1] * 6
    (running,) = study.open
    study.tell(running, {"value": 0, "constraints": [-1]})
    assert study.result.params == running
