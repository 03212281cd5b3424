"""Checks on data sets and recipes."""

import click
import pandas as pd
from click.testing import CliRunner

from toolkit.cases.held_out import held_out_folds
from toolkit.model_selection.dataset import DataSource, load_dataset
from toolkit.testing.expecting import expect


def is_a_table(source: DataSource) -> None:
    data = load_dataset(source)
    expect(data.description, "it has no description")
    expect(data.y.ndim == 1 and data.y.dtype.kind in "biuf", "y must be one column of numbers")
    expect(not pd.isna(data.y).any(), "y has missing values")
    expect(len(data.X.shape) == 2, "X must have rows and columns")
    for name in ("X", "groups", "weights", "truth"):
        part = getattr(data, name)
        expect(part is None or len(part) == len(data.y), f"{name} and y differ in length")
    if data.classes:
        expect(set(data.y) <= set(range(len(data.classes))), "y must be places among the classes")
    held_out_folds(data, data.is_event, 2, seed=0)


def repeats_from_a_seed(source: DataSource) -> None:
    first, second = load_dataset(source), load_dataset(source)
    same = pd.DataFrame(first.X).equals(pd.DataFrame(second.X)) and (first.y == second.y).all()
    expect(same, "two loads from one seed differ")


def explains_itself(recipe: click.Command) -> None:
    expect(recipe.help, "it has no docstring")
    expect(CliRunner().invoke(recipe, ["--help"]).exit_code == 0, "--help fails")


DATASET_CHECKS = (is_a_table, repeats_from_a_seed)
RECIPE_CHECKS = (explains_itself,)
