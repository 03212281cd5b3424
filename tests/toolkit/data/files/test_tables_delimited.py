import csv
import io
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit.core.errors import ToolkitError
from toolkit.data.files import layout
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table

CLEAN = "site,temp,cape\nZürich,12.5,1200\nGenève,-3.25,35\nBern,,0\nZürich,1234.5,80\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "cases.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return write_and_read


SAME_AS_CLEAN = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n,,\n \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Hail cases, all sites\n\n" + CLEAN,
    "padded title": "Hail cases,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Kim\n" + CLEAN,
    "group names": "Place,Weather,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "units": CLEAN.replace("cape\n", "cape\n,°C,J/kg\n"),
    "totals": CLEAN + "Total,1243.75,1315\n",
    "escaped minus": CLEAN.replace("-", "'-"),
}


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_untidy_files_read_like_the_clean_one(read, variant):
    table = read(SAME_AS_CLEAN[variant])
    assert table.columns == ["site", "temp", "cape"]
    assert table.labels("site").tolist() == ["Zürich", "Genève", "Bern", "Zürich"]
    np.testing.assert_array_equal(table.numbers(" TEMP"), [12.5, -3.25, np.nan, 1234.5])
    np.testing.assert_array_equal(table.numbers("cape"), [1200, 35, 0, 80])


@pytest.mark.parametrize("variant", ["title", "export details", "units", "totals"])
def test_skipped_rows_are_told(read, variant):
    (note,) = read(SAME_AS_CLEAN[variant]).notes
    assert "skipped" in note


def test_dialect_is_kept_for_writing(read):
    table = read(EUROPEAN)
    assert (table.sep, table.decimal) == (";", ",")
    assert table.cells()["temp"].tolist() == ["12,5", "-3,25", "", "1234,5"]


def test_a_guessed_encoding_is_told_and_can_be_overridden(read):
    assert "--encoding" in read(CLEAN.encode("cp1252")).notes[0]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").labels("site")[1] == "Genève"


def test_row_numbers_are_lines_of_the_file(read):
    table = read('Title\n\nnote,x\n"two\nlines",1\n\nlast,2\n')
    assert [table.row_number(i) for i in range(len(table))] == [4, 7]


def test_a_file_of_numbers_needs_no_header(read):
    table = read("1/1/1998,?,3\n1/2/1998,2.5,4\n1/13/1998,1.5,5\n")
    assert (table.columns, len(table)) == (["column_1", "column_2", "column_3"], 3)


def test_header_option_settles_numeric_names(read):
    text = "site,2019,2020\na,1,2\nb,3,4\n"
    with pytest.raises(ToolkitError, match="header="):
        read(text)
    assert read(text, header=1).columns == ["site", "2019", "2020"]
    assert len(read(text, header=0)) == 3


def test_an_unnamed_index_column_is_kept(read):
    assert read(",x\n0,1.5\n1,2.5\n").columns == ["column_1", "x"]


def test_spaces_separate_numbers_but_not_labels(read):
    assert read("  x   y\n  1  2.5\n 10  3.5\n").numbers("y").tolist() == [2.5, 3.5]
    assert read("what fell\nno hail\nbig hail\n").columns == ["what fell"]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    table = read_table("-")
    assert (table.name, len(table)) == ("standard input", 4)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "row 3: expected 2 cells and found 3"),
        ('a,b\n1,"2\n3,4\n', {}, "row 2: a quotation mark"),
        ("temp\n1,5\n2,5\n3,5\n", {}, "sep="),
        (np.random.default_rng(0).bytes(2000), {}, "binary"),
        (b"PK\x03\x04 cut short", {}, "damaged"),
        (CLEAN, {"encoding": "ascii"}, "encoding="),
        (CLEAN, {"encoding": "no such"}, "encoding="),
        (CLEAN, {"header": 9}, "header="),
        (CLEAN, {"sep": "::"}, "sep="),
        (CLEAN, {"categorical": ("sight",)}, "Did you mean 'site'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line(read, content, options, message):
    with pytest.raises(ToolkitError, match=message) as caught:
        read(content, **options)
    assert "\n" not in str(caught.value)


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(ToolkitError, match="directory"):
        read_table(tmp_path)
    with pytest.raises(ToolkitError, match="No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("module", "limit"),
    [(layout, "MAX_BYTES"), (layout, "MAX_ROWS"), (layout, "MAX_COLUMNS"), (layout, "MAX_CELLS")],
)
def test_limits(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(ToolkitError, match="limit of 2"):
        read(CLEAN)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
)
def test_written_numbers_come_back_exactly(tmp_path_factory, numbers, sep, decimal):
    path = tmp_path_factory.mktemp("exact") / "numbers.csv"
    rows = [[str(number).replace(".", decimal) for number in (x, 0.5)] for x in numbers]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=sep).writerows([["x", "half"], *rows])
    assert read_table(path).numbers("x").tolist() == numbers
