import numpy as np
import pytest

from toolkit.core.errors import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table


@pytest.fixture
def column(tmp_path):
    def read(cells, name="x", **options):
        path = tmp_path / "column.csv"
        path.write_text(f"{name};k\n" + "".join(f"{cell};7\n" for cell in cells), encoding="utf-8")
        return read_table(path, ReadOptions(header=1, **options))

    return read


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["1.5", "NA", "2"], "number"),
        ("x", ["1.5", "oops", "2"], "number"),
        ("x", ["trace"] * 9 + ["0.1", "0.2"], "number"),
        ("x", ["12%", "15%"], "number"),
        ("x", ["None", "light", "None"], "category"),
        ("x", ["", "NA"], "empty"),
        ("x", ["2024-01-31", "", "2024-02-01"], "date"),
        ("valid_date", ["20240131", "20240201"], "date"),
        ("x", ["20240131", "20240201"], "date"),
        ("run", ["2024013100", "2024013112"], "date"),
        ("x", ["2024-01-31 06:00 UTC"], "date"),
        ("population", ["20240131", "19873456", "20114590"], "number"),
        ("x", [f"case{i}" for i in range(40)], "identifier"),
        ("x", range(1, 41), "identifier"),
        ("stationId", [72403, 72403, 72520], "identifier"),
        ("year", range(1980, 2020), "number"),
        ("cape", range(0, 4000, 100), "number"),
        ("humid", [50, 61, 72], "number"),
        ("lifted index", [-3, 1, 4], "number"),
    ],
)
def test_kind(column, name, cells, kind):
    assert column(cells, name).kind(name) == kind


@pytest.mark.parametrize("stray", ["oops", "#DIV/0!", "inf", "1e999", "12%"])
def test_a_stray_cell_is_named(column, stray):
    table = column(["1.5", stray, "2.5"])
    with pytest.raises(ToolkitError, match=f"row 3, column 'x': '{stray}'.*missing=.*categorical="):
        table.numbers("x")
    assert table.numbers("k").tolist() == [7, 7, 7]
    assert np.isnan(column(["1.5", stray], missing=(stray,)).numbers("x")[1])
    assert column(["1.5", stray], categorical=("X",)).kind("x") == "category"


def test_a_missing_code_covers_other_spellings(column):
    numbers = column(["-999.0", "1.5"], missing=("-999",)).numbers("x")
    np.testing.assert_array_equal(numbers, [np.nan, 1.5])


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_mark_needs_the_option(column, cell, point, comma):
    with pytest.raises(ToolkitError, match="decimal="):
        column([cell]).numbers("x")
    assert column([cell], decimal=".").numbers("x")[0] == point
    assert column([cell], decimal=",").numbers("x")[0] == comma


def test_labels(column):
    labels = column([" None ", "", "01", "'=sum", "'tis"]).labels("x")
    assert labels.tolist() == ["None", None, "01", "=sum", "'tis"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024/1/31", "2024-01-31"),
        ("31.01.2024 6:30", "2024-01-31T06:30"),
        ("1/31/98 6:30 PM", "1998-01-31T18:30"),
        ("31 Jan 2024", "2024-01-31"),
        ("2024-01-31T06:00:00+02:00", "2024-01-31T04:00"),
        ("2024013106", "2024-01-31T06:00"),
        ("45322", "2024-01-31"),
        ("20240131.0", "2024-01-31"),
        ("2024013124", "2024-02-01"),
        ("202401310630", "2024-01-31T06:30"),
        ("20240131063015", "2024-01-31T06:30:15"),
        ("20240131T0630Z", "2024-01-31T06:30"),
        ("2024013106 UTC", "2024-01-31T06:00"),
        ("2024-01-31 06:30:00 UTC", "2024-01-31T06:30"),
        ("2024-01-31 06:30:00 +0200 UTC", "2024-01-31T04:30"),
        ("2024-01-31T06:30:00-0500", "2024-01-31T11:30"),
        ("2024-01-31 0630 UTC", "2024-01-31T06:30"),
        ("2024-01-31 06Z", "2024-01-31T06:00"),
        ("2024-01-31 UTC", "2024-01-31"),
        ("31 Jan 2024 06:30 GMT", "2024-01-31T06:30"),
        ("19-APR-61", "1961-04-19"),
        ("19APR49", "2049-04-19"),
        ("Apr 19, 61 6:30", "1961-04-19T06:30"),
        ("19 April 1949", "1949-04-19"),
        ("Apr 2024", "2024-04-01"),
        ("2024Q2", "2024-04-01"),
        ("2024-01-01/2024-01-07", "2024-01-01"),
    ],
)
def test_times(column, cell, expected):
    times = column([cell, ""]).times("x")
    assert times[0] == np.datetime64(expected)
    assert np.isnat(times[1])


@pytest.mark.parametrize("clock", ["", " 12:00 AM"])
def test_day_and_month_are_never_guessed(column, clock):
    cells = [f"01/02/2024{clock}", f"03/02/2024{clock}"]
    with pytest.raises(ToolkitError, match=r"row 2.*date_order="):
        column(cells).times("x")
    assert column(cells, date_order="mdy").times("x")[1] == np.datetime64("2024-03-02")
    assert column([*cells, f"02/13/2024{clock}"]).times("x")[1] == np.datetime64("2024-03-02")


@pytest.mark.parametrize("bad", ["2024-02-30", "soon", "12"])
def test_a_bad_date_is_named(column, bad):
    with pytest.raises(ToolkitError, match=f"row 3, column 'x': '{bad}' is not a date"):
        column(["2024-01-31", bad]).times("x")
