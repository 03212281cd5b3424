"""A large file is read and written by quicker means, which must give what the plain ones do."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit
from toolkit import ToolkitError
from toolkit.data.files import contents as pieces
from toolkit.data.files import delimited as bulk
from toolkit.data.files import sources
from toolkit.data.files.sources import read_table
from toolkit.reports.files import write_csv

HEADER = "place,x,y"
ROWS = [f"p{k % 7},{k / 8},{k % 5 - 2}" for k in range(3000)]


def with_row(row):
    return [HEADER, *ROWS[:2500], row, *ROWS[2500:]]


def contents(path):
    try:
        table = read_table(path)
    except ToolkitError as error:
        return str(error)
    return table.cells().to_dict("list"), table.row_numbers.tolist(), table.notes


@pytest.mark.parametrize(
    ("lines", "is_quick"),
    [
        ([HEADER, *ROWS], True),
        (["Station log", "", HEADER, *ROWS, "", "Checked by the night shift"], True),
        ([line.replace(",", ";") + "\r" for line in (HEADER, *ROWS)], True),
        ([line.replace(",", ", ") for line in (HEADER, *ROWS)], True),
        (with_row('"a,b","1",\'-2'), True),
        (with_row(",,3"), True),
        (with_row('"two\nlines",1,2'), False),
        (with_row(""), False),
        (with_row(" , ,"), False),
        (with_row(HEADER.upper()), False),
        (with_row("p1,2"), False),
        (with_row("p1,2,3,4"), False),
        (with_row('p1, "2",3'), False),
        ([HEADER, *ROWS, "Total,5,6"], False),
    ],
)
def test_the_middle_of_a_file_is_read_as_its_ends_are(monkeypatch, lines, is_quick):
    Path("t.csv").write_text("\n".join(lines) + "\n", newline="")
    plainly, joined, outcomes = contents("t.csv"), bulk.Bulk.join_to_ends, []
    monkeypatch.setattr(bulk, "_FEWEST_BYTES", 0)
    monkeypatch.setattr(
        bulk.Bulk, "join_to_ends", lambda *a: outcomes.append(joined(*a)) or outcomes[-1]
    )
    assert contents("t.csv") == plainly
    assert any(outcomes) == is_quick


@pytest.mark.parametrize("count", [5, 2_500, len(ROWS) - 5])
def test_the_head_of_a_large_file_is_read_without_the_rest(monkeypatch, count):
    Path("t.csv").write_text("\n".join([HEADER, *ROWS]) + "\n")
    monkeypatch.setattr(bulk, "_FEWEST_BYTES", 0)
    table, parse, parsed = sources.read_table("t.csv"), bulk.Bulk._parse, []
    monkeypatch.setattr(bulk.Bulk, "_parse", lambda *a: parsed.append(a[0].lines) or parse(*a))
    head = table.head(count).cells()
    assert 0 < max(parsed) <= count
    pd.testing.assert_frame_equal(head, table.cells()[:count])


@pytest.fixture
def long_table(storms):
    fitted = toolkit.fit(storms, target="hail", model="ridge", folds=2)
    toolkit.save(fitted.model, "model")
    table = pd.concat([storms] * 3, ignore_index=True).assign(remark='said "two\nlines"')
    table.loc[1000, "cape"] = 40  # a caution, and a row without a forecast, come only late
    table.loc[1100, ["cape", "shear", "noise", "region"]] = None
    return table


def in_small_pieces(monkeypatch):
    for module in (sources, pieces):
        monkeypatch.setattr(module, "PIECE_BYTES", 2_500)


@pytest.mark.parametrize("source", ["in.csv", "in.csv.gz", "in.parquet"])
@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_a_file_in_pieces_gets_the_same_forecasts(cli, monkeypatch, long_table, source, read):
    text = "A title\n" + long_table.to_csv(index=False)
    Path("in.csv").write_text(text)
    Path("in.csv.gz").write_bytes(gzip.compress(text.encode()))
    long_table.to_parquet("in.parquet")
    suffix = read.__name__.removeprefix("read_")
    whole = cli.ok(f"predict model {source} --probability -o whole.{suffix}").stderr
    in_small_pieces(monkeypatch)
    parted = cli.ok(f"predict model {source} --probability -o parted.{suffix}").stderr
    found, expected = read(f"parted.{suffix}"), read(f"whole.{suffix}")
    pd.testing.assert_frame_equal(found.convert_dtypes(), expected.convert_dtypes())
    assert "pieces" in parted
    assert whole.partition("as in ")[2].strip() in parted


def test_a_late_error_names_its_row_and_nothing_is_written(cli, monkeypatch, long_table):
    table = long_table.drop(columns="remark").astype({"shear": object})
    table.loc[1150, "shear"] = "oops"
    table.to_csv("in.csv", index=False)
    in_small_pieces(monkeypatch)
    assert "row 1152, column 'shear'" in cli.error("predict model in.csv")
    assert not cli.run("predict model in.csv").stdout


def test_times_that_repeat_are_written_as_each_would_be():
    file, days = io.BytesIO(), pd.to_datetime(["2024-01-02", None, "2024-01-01", "2024-01-02"])
    write_csv(pd.DataFrame({"day": days, "n": range(4)}), file)
    assert file.getvalue() == b"day,n\n2024-01-02,0\n,1\n2024-01-01,2\n2024-01-02,3\n"


@given(
    st.lists(st.tuples(st.text('ab1-=+@,;"\r\n .'), st.floats()), min_size=1), st.sampled_from(",;")
)
def test_what_is_written_is_read_back_by_the_csv_module(rows, sep):
    file = io.BytesIO()
    write_csv(pd.DataFrame(rows, columns=["text", "number"]), file, sep)
    _, *found = csv.reader(io.StringIO(file.getvalue().decode(), newline=""), delimiter=sep)
    for (text, number), (cell, digits) in zip(rows, found, strict=True):
        assert cell.removeprefix("'") == text
        assert not cell.lstrip().startswith(("=", "@", "-a", "+a"))
        np.testing.assert_equal(float(digits or "nan"), number)
