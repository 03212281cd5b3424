"""An option either takes effect or is refused by its name."""

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table

FRAME = pd.DataFrame({"x": np.arange(140.0, 180), "y": np.sin(np.arange(40))})


@pytest.fixture(scope="module")
def model():
    return toolkit.fit(FRAME, target="y", model="ridge", folds=2).model


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("folds", "2"),
        ("folds", 0),
        ("folds", 2.5),
        ("seed", "1"),
        ("seed", -1),
        ("jobs", 0),
        ("time_limit", "5"),
        ("header", "2"),
    ],
)
def test_a_wrong_number_is_refused_by_its_keyword(name, value):
    with pytest.raises(ToolkitError, match=f"^{name}= is a"):
        toolkit.fit(FRAME, target="y", **{name: value})


def test_a_path_as_the_run_and_units_of_an_absent_column_are_refused(model):
    with pytest.raises(ToolkitError, match="run= takes no path"):
        toolkit.fit(FRAME, target="y", run="folder")
    with pytest.raises(ToolkitError, match="no column 'absent'"):
        toolkit.predict(model, FRAME, units={"absent": "m"})


def test_a_negative_count_of_drivers_is_refused(model):
    with pytest.raises(ToolkitError, match=r"^drivers= is a"):
        toolkit.predict(model, FRAME, drivers=-1)


@pytest.mark.parametrize(
    ("name", "value"), [("sep", ";"), ("sheet", "a"), ("header", 0), ("encoding", "cp1252")]
)
def test_a_layout_is_refused_where_no_table_has_one(name, value, model, tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    for source in (FRAME, tmp_path / "t.parquet", "soundings"):
        with pytest.raises(ToolkitError, match=f"^{name}= is only for"):
            toolkit.verify(source, observed="y", forecast="x", **{name: value})
        with pytest.raises(ToolkitError, match=f"^{name}= is only for"):
            toolkit.predict(model, source, **{name: value})


def test_a_layout_serves_the_file_among_frames_and_is_not_asked_of_later_frames(tmp_path):
    path = tmp_path / "t.csv"
    FRAME[:30].to_csv(path, sep=";", index=False)
    assert len(read_table([path, FRAME[30:]], ReadOptions(sep=";"))) == 40
    fitted = toolkit.fit(path, target="y", model="ridge", folds=2, sep=";", header=1)
    assert len(toolkit.predict(fitted, FRAME)) == 40
    assert len(toolkit.verify(FRAME, model=fitted.model).scores)
    assert len(toolkit.explain(fitted, FRAME).importance) == 1
    with pytest.raises(ToolkitError, match="sheet= is only for an Excel file"):
        read_table(path, ReadOptions(sheet="a"))


def test_codes_joined_by_a_comma_are_asked_about(model):
    both_ways = r"\['150', '151'\].*150\.151 or 150151"
    with pytest.raises(ToolkitError, match=both_ways):
        toolkit.fit(FRAME, target="y", missing="150,151")
    with pytest.raises(ToolkitError, match=both_ways):
        toolkit.predict(model, FRAME, missing="150,151")
    with pytest.raises(ToolkitError, match=r"\['-99', '-999'\]\.$"):
        toolkit.fit(FRAME, target="y", missing="-99,-999")


@pytest.mark.parametrize(
    ("text", "code"),
    [("x;y\n1,5;1\n150,50;2\n2,5;3\n", "150,5"), ('x,y\n1.5,1\n"9,999",2\n2.5,3\n', "9,999")],
)
def test_a_decimal_comma_or_a_cell_settles_a_code(text, code, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", ReadOptions(missing=code))
    np.testing.assert_array_equal(table.numbers("x"), [1.5, np.nan, 2.5])
