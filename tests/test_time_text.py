"""Telling dates from other text, and reading them."""

import pyarrow as pa
import pytest

from splitcli.columns.time_text import try_parse_times


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["2023-01-31", "2023-02-01"], "2023-01-31T00:00:00"),
        (["2023-01-31T10:30:00Z", "2023-02-01T00:00:00+01:00"], "2023-01-31T10:30:00+00:00"),
        (["1/31/2023 9:05 PM", "2/1/2023 9:05 AM"], "2023-01-31T21:05:00"),
        (["01/02/2023", "03/04/2023"], "2023-02-01T00:00:00"),
        (["Jan 5, 2020", "March 1st, 2021"], "2020-01-05T00:00:00"),
        (["20220101", "20220215"], "2022-01-01T00:00:00"),
        (["2020-Q2", "2020-Q3"], "2020-04-01T00:00:00"),
        (["1949-01", "1949-02"], "1949-01-01T00:00:00"),
    ],
)
def test_dates_are_recognised(cells, first):
    times = try_parse_times(pa.array(cells))
    assert times.show(times.values[0]) == first


@pytest.mark.parametrize(
    "cells",
    [
        [],
        ["2019", "2020"],
        ["09:00", "10:00"],
        ["12", "13.5"],
        ["1234.5", "1999.12"],
        ["1700000000", "1700000001"],
        ["100105", "200607"],
        ["P001", "P002"],
        ["10.0.0.1", "10.0.0.2"],
        ["555-1234", "555-9876"],
        ["May I have 20 of these?"],
        ["2023-01-31", None],
        ["2023-01-31"] * 20 + ["soon"],
    ],
)
def test_other_columns_are_not_dates(cells):
    assert try_parse_times(pa.array(cells, pa.string())) is None
