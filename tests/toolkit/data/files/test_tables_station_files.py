"""Simulated records, laid out as loggers and weather services write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import toolkit
from toolkit import ToolkitError

TIMES = pd.date_range("2022-02-27", periods=96, freq="h")
SEEN, SAID = np.random.default_rng(0).normal(2, 4, (2, 96)).round(1)
ROWS = list(zip(TIMES, SEEN, SAID, strict=True))


def error(lines, **options):
    Path("station.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    found = toolkit.verify("station.txt", observed="seen", forecast="said", **options)
    return found.scores.loc["mae", "value"]


@pytest.mark.parametrize(
    ("names", "stamp"),
    [
        ("Date,Time", lambda t: f"{t:%Y-%m-%d},{t.hour + 1:02}:00:00"),
        ("date,hour", lambda t: f"{t:%Y-%m-%d},{t.hour + 1}"),
        ("date,hhmm", lambda t: f"{t:%Y%m%d},{t:%H%M}"),
        ("YY,MM,DD,hh,mm", lambda t: f"{t:%Y,%m,%d,%H,%M}"),
        ("year,doy,hour", lambda t: f"{t.year},{t.day_of_year},{t.hour + 1}"),
    ],
)
def test_a_time_in_several_columns_can_be_given_a_lead(names, stamp):
    lines = [f"{names},seen,said", *(f"{stamp(t)},{a},{b}" for t, a, b in ROWS)]
    assert error(lines, lead="3h") == pytest.approx(np.abs(SEEN[3:] - SAID[:-3]).mean())


@pytest.mark.parametrize(
    "lines",
    [
        ["seen,flag,said,flag", *(f"{a},V,{b},V" for _, a, b in ROWS)],
        ["seen,said,T,t", *(f"{a},{b},1,2" for _, a, b in ROWS)],
        ["seen,said", *(f"{a},{b}".replace("-", "−") for _, a, b in ROWS)],
        ["seen,said", *(f"{a},{b}" for _, a, b in ROWS), "", "Source: the station's own log"],
        ["time,seen,said", *(f"{t},{a},{b}" for t, a, b in ROWS), "2022-03-03 00:00:00"],
        ["n,seen,said,x", *(f"1,{a},{b}" + (",2" if t.hour % 5 else "") for t, a, b in ROWS)],
        ["  seen   said", *(f"{a:6} {b:6}" + "  Estimated" * (t.hour == 9) for t, a, b in ROWS)],
    ],
    ids=["shared", "case", "minus", "footer", "time only", "short", "remark"],
)
def test_what_is_not_used_does_not_matter(lines):
    assert error(lines) == pytest.approx(np.abs(SEEN - SAID).mean())


def test_a_missing_word_may_also_name_a_column():
    lines = ["M,seen,said", *(f"1,{a},{b}" for _, a, b in ROWS), "1,M,3"]
    assert error(lines, missing="M") == pytest.approx(np.abs(SEEN - SAID).mean())


def test_a_column_in_use_must_have_its_name_to_itself():
    with pytest.raises(ToolkitError, match="both named 'said'"):
        error(["seen,said,said", *(f"{a},{b},{a}" for _, a, b in ROWS)])
