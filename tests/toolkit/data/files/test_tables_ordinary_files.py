import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest

from toolkit.core.errors import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table

ROWS = [(n, n / 2, n / 2 + 1) for n in range(1, 9)]
LEGEND = "n = a count, by the hour\nobs = an amount; in mm, or less\nthe station's \"id\n\n"


def lines(pattern):
    return "".join(pattern.format(*row) + "\n" for row in ROWS)


COMMAS, SPACES = lines("{},{},{}"), lines("{} {} {}")
CLEAN = "n,obs,fc\n" + COMMAS


def read(content, name="cases.txt", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(name, ReadOptions(**options))


def assert_holds_the_rows(table, copies=1):
    found = np.column_stack([table.numbers(name) for name in ("n", "obs", "fc")])
    np.testing.assert_array_equal(found, ROWS * copies)


FORMS = {
    "spaces and tabs": "n obs\tfc\n" + lines("{}   {}\t{}"),
    "spaces above tabs": "n obs fc\n" + lines("{}\t{}\t{}"),
    "tabs that align": "n\tobs\tfc\n" + lines("{}\t{}\t{}").replace("3\t", "3\t\t"),
    "legend": LEGEND + "# n,obs,fc\n" + COMMAS,
    "long legend": LEGEND * 80 + "#n obs fc\n" + SPACES,
    "marked legend": "# Source: a station\n# n : count, hourly\n#\n# n,  obs,  fc\n\n" + COMMAS,
    "marked header": "# n obs fc\n" + SPACES,
    "marked units": "#n obs fc\n#no degC degC\n" + SPACES,
    "comments": "# made by the program in May\n# and not checked\nn obs fc\n" + SPACES,
    "comment that fits": "# made by me, in May, at home\n" + CLEAN,
    "R": '"n" "obs" "fc"\n' + lines('"{0}" {0} {1} {2}'),
    "R with tabs": "n\tobs\tfc\n" + lines("case{0}\t{0}\t{1}\t{2}"),
    "R with commas": '"n","obs","fc"\n' + lines('"{0}",{0},{1},{2}'),
    "dashes": "n,obs,fc\n-,-,-\n" + COMMAS,
    "underlined": "n obs fc\n------------\n" + SPACES,
    "one unit": "n,obs,fc\n,mm,mm\n" + COMMAS,
    "single quotes": "'n','obs','fc'\n" + lines("'{}','{}','{}'"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_file(form):
    assert_holds_the_rows(read(FORMS[form]))


@pytest.mark.parametrize(
    "part", [CLEAN, "\ufeff" + CLEAN, FORMS["dashes"], FORMS["marked header"], FORMS["R"]]
)
def test_joined_files(part):
    table = read(part * 3)
    assert_holds_the_rows(table, copies=3)
    assert "header comes again" in table.notes[-1]


def test_joined_files_must_agree_on_the_order_of_columns():
    with pytest.raises(ToolkitError, match=r"row 10.*another order"):
        read(CLEAN + CLEAN.replace("obs,fc", "fc,obs"))


def test_labels_that_equal_the_names_are_no_header():
    assert len(read("hail,wind\nhail,none\nhail,wind\nnone,wind\n")) == 3
    assert len(read("obs,fc\nyes,no\nobs,fc\nno,no\n")) == 2


def test_row_names_are_no_predictor_and_a_decimal_comma_is_no_row_name():
    assert read(FORMS["R"]).kind("row names") == "identifier"
    with pytest.raises(ToolkitError, match="sep="):
        read("a,b\n7,1,5\n3,2,5\n4,3,5\n")


def test_look_alikes_keep_their_cells():
    assert read("# of storms,x\n1,2.5\n2,3.5\n").columns == ["# of storms", "x"]
    assert read("#,x\n1,2.5\n2,3.5\n").columns == ["#", "x"]
    assert read("colour,x\n#ff0000,1\n#00ff00,2\nred,3\n").numbers("x").tolist() == [1, 2, 3]
    assert read("site\tx\nNew York\t1 200\nSan Jose\t1 300\n").numbers("x").tolist() == [1200, 1300]


def test_labels_in_single_quotes():
    table = read("site,x\n'New York, NY',1\n'-calm',2\nBern,3\n'?',4\n")
    assert table.labels("site").tolist() == ["New York, NY", "-calm", "Bern", None]
    assert read("site,x\nO'Hare,1\n's-Gravenhage,2\n").labels("site")[1] == "'s-Gravenhage"


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(suffix, codec):
    packed = codec.compress(CLEAN.encode())
    assert_holds_the_rows(read(packed, f"cases.csv.{suffix}"))
    with pytest.raises(ToolkitError, match="cannot be"):
        read(packed[:-12], f"cases.csv.{suffix}")


def test_a_zip_of_one_file():
    with zipfile.ZipFile("cases.zip", "w") as archive:
        archive.writestr("cases.csv", CLEAN)
    assert_holds_the_rows(read_table("cases.zip"))


def test_the_real_cause_is_named():
    with pytest.raises(ToolkitError, match=r"row 3.*NUL"):
        read("site,x\nBern,1\nChur\0,2\n")
    with pytest.raises(ToolkitError, match="ARFF"):
        read("% weather\n\n@RELATION w\n@attribute t numeric\n@data\n1\n")
    with pytest.raises(ToolkitError, match=r"code page.*encoding="):
        read("気温、最高,雨\n1,2\n".encode("shift_jis"))
    with pytest.raises(ToolkitError, match=r"code page.*encoding="):
        read("темп,дождь\n1,2\n".encode("cp1251")).find("темп")


def test_a_word_can_be_read_as_a_number():
    text = "rain,flag,all\nT,T,T\n0.5,F,T\nt,T,T\n-1,F,T\n"
    with pytest.raises(ToolkitError, match="read_as='T=0'"):
        read(text).numbers("rain")
    table = read(text, read_as=("T=0.01", "-1=0"))
    assert table.numbers("rain").tolist() == [0.01, 0.5, 0.01, 0]
    assert [table.kind(name) for name in table.columns] == ["number", "category", "number"]
    assert table.labels("flag").tolist() == list("TFTF")
    with pytest.raises(ToolkitError, match="WORD=NUMBER"):
        ReadOptions(read_as=("T",))
