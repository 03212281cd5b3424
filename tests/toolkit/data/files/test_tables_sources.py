"""Packed files, Polars' own types, and rows to forecast."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from toolkit import ToolkitError
from toolkit.data.files.sources import read_new_rows, read_table
from toolkit.experiment import ReadOptions

TEXT = b"a,b\n1.5,2\n3,4\n"
FROM_MACOS = {"t.csv": TEXT, "__MACOSX/._t.csv": b"\0\5\x16\7", ".DS_Store": b"\0"}


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def tarred(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


PACKED = {
    "gz": gzip.compress(TEXT),
    "bz2": bz2.compress(TEXT),
    "xz": lzma.compress(TEXT),
    "zst": pa.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped(FROM_MACOS),
    "tar": tarred(FROM_MACOS),
    "tar.gz": gzip.compress(tarred(FROM_MACOS)),
}


@pytest.mark.parametrize("suffix", PACKED)
def test_a_packed_table_is_read_whatever_its_name(suffix, tmp_path, monkeypatch):
    paths = [tmp_path / f"t.{suffix}", tmp_path / "t.csv"]
    for path in paths:
        path.write_bytes(PACKED[suffix])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(PACKED[suffix])))
    for source in [*paths, "-"]:
        assert read_table(source).numbers("a").tolist() == [1.5, 3]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_two_tables_names_both(pack, tmp_path):
    (tmp_path / "both").write_bytes(pack({"x.csv": TEXT, "y.csv": TEXT}))
    with pytest.raises(ToolkitError, match=r"'x\.csv', 'y\.csv'"):
        read_table(tmp_path / "both")


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        (pl.Series([5, 7, 5], dtype=pl.Int128), "number"),
        (pl.Series([b"\xff", b"b", None]), "other"),
        (pl.Series([["a"], ["b"], None]), "other"),
        (pl.Series([{"k": "a"}, {"k": "b"}, None]), "other"),
        (pl.Series([1j, 2j, 1j], dtype=pl.Object), "category"),
        (pl.Series([None, None, None]), "empty"),
    ],
)
def test_any_polars_column_has_a_kind_and_spoils_no_other(other, kind):
    table = read_table(pl.DataFrame({"a": [1.5, 2, 3], "other": other}))
    assert table.numbers("a").tolist() == [1.5, 2, 3]
    assert table.kind("other") == kind


def new_rows(path, text, **options):
    path.write_text(text)
    return read_new_rows(path, ReadOptions(**options), ReadOptions(), lambda table: None)


@pytest.mark.parametrize("sep", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("read", "cells"),
    [
        ("numbers", ["1,234", "1.234", "2,5", "2.5", "7", "1.234,5", "1,234.5"]),
        ("times", ["01/07/2023", "13/01/2023", "01/13/2023", "02/02/2023", "2023-07-01"]),
    ],
)
def test_no_new_row_changes_the_value_of_another(read, cells, sep, tmp_path):
    values = {cell: set() for cell in cells}
    for cell, other in product(cells, cells):
        table = new_rows(tmp_path / "new.csv", f'x{sep}y\n"{cell}"{sep}1\n"{other}"{sep}2\n')
        try:
            values[cell].add(getattr(table, read)("x")[0])
        except ToolkitError:
            assert cell != other or cell in ("1,234", "1.234", "01/07/2023")
    assert max(map(len, values.values())) == 1
    assert not values[cells[0]]


def test_the_schema_or_the_user_decides_what_reads_both_ways(tmp_path):
    text = "day;x\n01/07/2023;1,234\n02/02/2023;2\n"
    table = new_rows(tmp_path / "new.csv", text, decimal=",", date_order="dmy")
    assert table.numbers("x")[0] == 1.234
    assert table.times("day")[0] == np.datetime64("2023-07-01")
    table = new_rows(tmp_path / "new.csv", text)
    assert table.times("day", "mdy")[0] == np.datetime64("2023-01-07")


@pytest.mark.parametrize("first", ["{}", "2024-01-0{}"])
def test_totals_under_numbers_or_dates_are_skipped_in_new_rows_too(first, tmp_path):
    rows = "".join(f"{first.format(k)};{k};{k + 3};5\n" for k in range(1, 8))
    table = new_rows(tmp_path / "t.csv", f"a;b;c;d\n{rows}Total;1;2;\n")
    assert len(table) == len(read_table(tmp_path / "t.csv")) == 7
    assert table.notes == ["Row 9 holds totals and was skipped."]
