"""A year of two digits is never taken for a day."""

import pandas as pd
import pytest

import toolkit
from toolkit.core.errors import ToolkitError

DAYS = pd.date_range("2013-11-20", periods=90)


def rows(style):
    forecast = [day % 7 + 0.5 for day in range(len(DAYS))]
    observed = [value + day % 3 for day, value in enumerate(forecast)]
    return pd.DataFrame({"date": DAYS.strftime(style), "fc": forecast, "obs": observed})


def years(table, **options):
    by_year = toolkit.verify(table, observed="obs", forecast="fc", by="year", **options).by
    return set(by_year.index.get_level_values(0))


@pytest.mark.parametrize("style", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d %H:%M"])
def test_a_record_with_the_year_first_is_refused(style):
    with pytest.raises(ToolkitError, match="year first"):
        years(rows(style))


@pytest.mark.parametrize("style", ["%d-%m-%y", "%m/%d/%y", "%d.%m.%y %H:%M"])
def test_a_record_with_the_year_last_needs_no_option(style):
    assert years(rows(style)) == {2013, 2014}


def test_a_row_to_forecast_is_asked_about_unless_the_order_is_given():
    model = toolkit.fit(rows("%Y-%m-%d"), target="obs", model="ridge", folds=2).model
    with pytest.raises(ToolkitError, match="year first"):
        toolkit.predict(model, rows("%y-%m-%d")[:1])
    declared = toolkit.predict(model, rows("%d-%m-%y"), date_order="dmy")
    assert declared["prediction"].equals(toolkit.predict(model, rows("%Y-%m-%d"))["prediction"])
