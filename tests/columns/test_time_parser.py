"""Telling dates from other text, and reading them."""

import pyarrow as pa
import pytest

from splitcli.columns.profile import Profile
from splitcli.columns.time_parser import try_parse_times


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


@pytest.mark.parametrize(
    ("pattern", "is_date"),
    [
        ("2023-01-{:02}", True),
        ("{}/1/23 9:05 PM", True),
        ("Jan {}, 2020", True),
        ("2023-01-{:02} 10:00:00 EST", True),
        ("{}-77-88", False),
        ("20{:02}", False),
        ("20{:02}.10", False),
        ("10{:02}-2", False),
        ("day {:02}", False),
    ],
)
def test_a_profile_calls_a_date_what_the_parser_can_read(pattern, is_date):
    cells = [pattern.format(number) for number in range(1, 29)]
    assert Profile.of("x", pa.array([*cells, "", "NA"]), 30).is_date == is_date
