from datetime import UTC, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from toolkit.core.errors import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    cases = book.create_sheet("Cases")
    for row in [
        [],
        [None, "Hail cases"],
        [None, "day", "size", "hail", "ratio"],
        [None, datetime(2024, 1, 2), 1.234, 1, 0.5],
        [None, datetime(2024, 1, 3, 6), None, 0, "#DIV/0!"],
        [None, datetime(2024, 1, 4), 2.0, 1, 0.25],
    ]:
        cases.append(row)
    other = book.create_sheet("Other")
    other.append(["z"])
    other.append([3])
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_excel(workbook):
    table = read_table(workbook)
    assert table.columns == ["day", "size", "hail", "ratio"]
    np.testing.assert_array_equal(table.numbers("size"), [1.234, np.nan, 2])
    assert table.labels("hail").tolist() == ["1", "0", "1"]
    assert table.times("day")[1] == np.datetime64("2024-01-03T06:00")


def test_an_excel_error_is_not_taken_for_missing(workbook):
    with pytest.raises(ToolkitError, match="row 5, column 'ratio': '#DIV/0!'"):
        read_table(workbook).numbers("ratio")


def test_european_numbers_stored_as_text(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "text.xlsx"
    for row in [["cape", "temp"], ["1.200", "12,5"], [1.234, 3]]:
        book.active.append(row)
    book.save(path)
    with pytest.raises(ToolkitError, match="decimal="):
        read_table(path)
    assert read_table(path, ReadOptions(decimal=",")).numbers("cape").tolist() == [1200, 1.234]


def test_sheets(workbook):
    assert "'Other', give --sheet" in read_table(workbook).notes[-1]
    assert read_table(workbook, ReadOptions(sheet="other")).columns == ["z"]
    assert read_table(workbook, ReadOptions(sheet="3")).columns == ["z"]
    with pytest.raises(ToolkitError, match="'Cases', 'Other'"):
        read_table(workbook, ReadOptions(sheet="absent"))


@pytest.fixture
def parquet(tmp_path):
    columns = {
        "t.max": [1.0, None, 2.5],
        "count": [3, None, 5],
        "site": pa.array([" a", None, "None"]).dictionary_encode(),
        "hail": [True, None, False],
        "when": [datetime(2024, 1, 2, tzinfo=UTC), None, datetime(2024, 1, 3, tzinfo=UTC)],
        "nothing": [None, None, None],
        "ratio": [np.nan, np.inf, 1.0],
        "nested": [[1], [2], [3]],
    }
    pq.write_table(pa.table(columns), tmp_path / "cases.parquet", row_group_size=2)
    return tmp_path / "cases.parquet"


def test_parquet(parquet):
    table = read_table(parquet)
    kinds = [table.kind(name) for name in table.columns[:6]]
    assert kinds == ["number", "number", "category", "category", "date", "empty"]
    np.testing.assert_array_equal(table.numbers("hail"), [1, np.nan, 0])
    assert table.labels("t.max").tolist() == ["1", None, "2.5"]
    assert table.labels("site").tolist() == ["a", None, "None"]
    assert table.times("when")[2] == np.datetime64("2024-01-03")
    assert table.cells()["count"].tolist() == [3, None, 5]


def test_bad_parquet(parquet):
    with pytest.raises(ToolkitError, match="row 2, column 'ratio': 'inf'"):
        read_table(parquet).numbers("ratio")
    with pytest.raises(ToolkitError, match="'nested' holds list"):
        read_table(parquet).labels("nested")
    parquet.write_bytes(parquet.read_bytes()[:-20])
    with pytest.raises(ToolkitError, match="incomplete Parquet"):
        read_table(parquet)
