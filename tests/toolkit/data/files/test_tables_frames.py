from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_new_rows, read_table


@pytest.fixture(params=["data frame", "Parquet"])
def read(request, tmp_path):
    def through_parquet(frame):
        frame.to_parquet(tmp_path / "cases.parquet")
        return read_table(tmp_path / "cases.parquet")

    return read_table if request.param == "data frame" else through_parquet


@pytest.mark.parametrize(
    "column",
    [
        pd.array([25.4, None, 0.1], "Float64"),
        pd.array([25.4, None, 0.1], "Float32"),
        np.array([25.4, np.nan, 0.1], np.float32),
        [Decimal("25.40"), None, Decimal("0.10")],
        ["25.4", None, "0.1"],
    ],
)
def test_numbers_are_as_they_were_written(read, column):
    table = read(pd.DataFrame({"x": column}))
    assert table.kind("x") == "number"
    np.testing.assert_array_equal(table.numbers("x"), [25.4, np.nan, 0.1])


@pytest.mark.parametrize("dtype", [object, "str", "string", "category", pd.ArrowDtype(pa.string())])
def test_text_is_text_however_it_is_held(read, dtype):
    table = read(pd.DataFrame({"x": pd.Series(["rain", None, "snow"], dtype=dtype)}))
    assert table.kind("x") == "category"
    assert table.labels("x").tolist() == ["rain", None, "snow"]


def test_numbers_mixed_with_words_are_read_like_a_file():
    table = read_table(pd.DataFrame({0: [1.5, "NA", None, 2, pd.NA]}))
    np.testing.assert_array_equal(table.numbers("0"), [1.5, np.nan, np.nan, 2, np.nan])


def test_a_period_is_the_time_at_which_it_starts(read):
    table = read(pd.DataFrame({"x": pd.PeriodIndex(["2024-01", None, "2024-03"], freq="M")}))
    assert table.kind("x") == "date"
    expected = np.array(["2024-01-01", "NaT", "2024-03-01"], "datetime64[us]")
    np.testing.assert_array_equal(table.times("x"), expected)


def test_an_index_is_an_identifier_or_a_time(read):
    days = pd.date_range("2024-01-01", periods=3)
    index = pd.MultiIndex.from_arrays([days, [0.5, 7.5, 2.0]], names=[None, "case"])
    table = read(pd.DataFrame({"x": [1.5, 2, 3]}, index=index))
    assert sorted(map(table.kind, table.columns)) == ["date", "identifier", "number"]


@pytest.mark.parametrize("form", ["frame", "workbook"])
def test_a_decimal_comma_never_changes_a_stored_number(form, tmp_path):
    def saved(frame):
        if form == "frame":
            return frame
        frame.to_excel(tmp_path / "cases.xlsx", index=False)
        return tmp_path / "cases.xlsx"

    source = saved(pd.DataFrame({"x": [1.234, "2,5", 10.5, "1,234", 7], "y": range(5)}))
    comma = ReadOptions(decimal=",")
    declared = read_table(source, comma)
    inherited = read_new_rows(source, ReadOptions(), comma, check=len)
    for table in (declared, inherited):
        assert table.numbers("x").tolist() == [1.234, 2.5, 10.5, 1.234, 7]
