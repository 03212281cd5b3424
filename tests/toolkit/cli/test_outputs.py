from pathlib import Path

import pytest

FIT = "fit storms.csv --target hail --model ridge --folds 2"


@pytest.mark.usefixtures("storms")
def test_no_output_replaces_a_file_that_an_option_names(cli):
    Path("costs.csv").write_text("0,4\n1,0\n")
    assert "is an input" in cli.error(f"{FIT} --fitness cost:matrix=costs.csv -o ./costs.csv")
    cli.ok(f"{FIT} -o model")
    moved = "model --fitness cost:matrix=costs.csv -o costs.csv"
    for line in (f"predict {moved} storms.csv", f"explain {moved}"):
        assert "is an input" in cli.error(line)
    assert Path("costs.csv").read_text() == "0,4\n1,0\n"


@pytest.mark.usefixtures("storms")
@pytest.mark.parametrize("name", ["results.json", "scores.csv", "report.html", "run.json"])
def test_no_report_replaces_the_model(cli, name):
    assert "another name" in cli.error(f"{FIT} --out run -o run/{name}")
    assert not Path("run").exists()
