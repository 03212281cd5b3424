import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings
from scipy.special import expit

from toolkit.cli.main import main
from toolkit.core.registry.catalogue import catalogue
from toolkit.core.registry.hooks import HOOK_OF_KIND

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder_and_plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copies = {kind: dict(catalogue.entries(kind)) for kind in HOOK_OF_KIND}
    monkeypatch.setattr(catalogue, "_kinds", copies)
    monkeypatch.setattr(catalogue, "skipped", [])


class Cli:
    def run(self, line, **options):
        return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)

    def ok(self, line, **options):
        result = self.run(line, **options)
        assert result.exit_code == 0, result.output
        return result

    def json(self, line):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.ok(f"{line} --json").stdout, parse_constant=refuse)

    def error(self, line):
        result = self.run(line)
        assert result.exit_code != 0
        (message,) = result.stderr.splitlines()
        return message


@pytest.fixture
def cli():
    return Cli()


@pytest.fixture
def events():
    """Simulated cases with about a quarter events."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    return X, (rng.random(len(X)) < expit(X @ [2.5, -1.5, 0] - 2)).astype(int)


@pytest.fixture
def numbers():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(150, 3))
    return X, 10 + 2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.2, len(X))


@pytest.fixture
def storms(events):
    """A table as a user would have it, also saved as storms.csv."""
    X, y = events
    table = pd.DataFrame(X.round(3), columns=["cape", "shear", "noise"])
    table["region"] = np.resize(["north", "south", "coast"], len(y))
    table["hail"] = np.where(y, "yes", "no")
    table.to_csv("storms.csv", index=False)
    return table
