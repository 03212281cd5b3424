import numpy as np
import pandas as pd
import pytest

from toolkit.core.errors import ToolkitError
from toolkit.core.text import Comparison
from toolkit.data.cases import read_observations
from toolkit.data.files.sources import read_table
from toolkit.data.selection import Selection
from toolkit.forecasting.cross_validation import with_predictors


def event(values, given=None):
    table = read_table(pd.DataFrame({"y": values}))
    return read_observations(table, Selection("y", given), "csi")


@pytest.mark.parametrize(
    ("values", "given", "happened", "comparison"),
    [
        (["Low", "High", "Extreme"], ["high", "Extreme"], [0, 1, 1], None),
        ([1, 2, 3], [1, 3], [1, 0, 1], None),
        ([-4, 10, 38], ["<0", ">35"], [1, 0, 1], None),
        ([-4, 0, 38], "<0", [1, 0, 0], ("<", 0)),
        ([-4, 0, 38], ["≥0"], [0, 1, 1], (">=", 0)),
        (np.float32([25.4, 25.3]), ">=25.4", [1, 0], (">=", 25.4)),
        ([">50K", ">50K.", "<=50K.", "<=50K"], ">50K", [1, 1, 0, 0], None),
        (["yes.", "yes.", "Yes", "no"], None, [1, 1, 1, 0], None),
        (["yes.", "no", "no"], None, [1, 0, 0], None),
    ],
)
def test_which_rows_are_events(values, given, happened, comparison):
    found = event(values, given)
    assert found.data.y.tolist() == happened
    assert found.target.definition.comparison == (comparison and Comparison(*comparison))


def test_every_label_must_exist_and_some_row_must_be_no_event():
    with pytest.raises(ToolkitError, match="'Extrem' is not in"):
        event(["Low", "High", "Extreme"], ["High", "Extrem"])
    with pytest.raises(ToolkitError, match="every row"):
        event([1, 3, 7], [">=2", "<5"])


def test_an_index_and_columns_of_lists_or_bytes_are_no_predictors(storms):
    table = storms.sort_values("hail").assign(tracks=[[1.5]] * 400, blob=b"\xff\x00")
    table.to_parquet("storms.parquet")
    cases = with_predictors(read_observations(read_table("storms.parquet"), Selection("hail")))
    assert cases.data.feature_names == ("cape", "shear", "noise", "region")
