"""One time from several columns."""

import shlex
from datetime import datetime, time, timedelta
from itertools import permutations

import pandas as pd
import pytest

import splitcli
from splitcli.expressions import Argument, Call, parse_call, stored_columns
from tests.helpers import findings, manifest, numbered, parts, snapshot, write

# Out of order, and over several years.
MOMENTS = [datetime(2019, 1, 7) + timedelta(days=n * 37 % 60 * 17, hours=n % 24) for n in range(60)]
IN_ORDER = sorted(range(60), key=MOMENTS.__getitem__)


def spelled(**patterns):
    return {name: [m.strftime(pattern) for m in MOMENTS] for name, pattern in patterns.items()}


def flags(names):
    return [word for name in names for word in ("--time", name)]


def ids():
    return [row for part in parts().values() for row in part.id]


def fields():
    return {unit: [getattr(m, unit) for m in MOMENTS] for unit in ("year", "month", "day", "hour")}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_fields_make_one_time_that_is_not_written(cli, suffix, tiny_chunks):
    source = numbered(f"data.{suffix}", **fields())
    cli("timeseries --cutoff 2021-01-01", source, *flags(fields()))
    assert ids() == IN_ORDER and list(parts()["test"].columns) == ["id", *fields()]
    assert set(parts()["test"].year) == {2021} and parts()["train"].year.max() == 2020
    assert manifest()["options"]["time"] == "time(year,month,day,hour)"
    assert manifest()["time"]["last"] == max(MOMENTS).isoformat()
    cli("replay splits -o again")
    assert manifest("again")["parts"] == manifest()["parts"]


def test_the_order_of_the_options_does_not_matter(cli):
    source = numbered(**fields())
    cli("timeseries --time time(year,month,day)", source)
    before = snapshot()
    for order in permutations(["YEAR", "month", "day"]):
        cli("timeseries", source, *flags(order))
        assert snapshot() == before


@pytest.mark.parametrize(
    "patterns",
    [
        {"Date": "%d/%m/%Y", "Time": "%H.%M.%S"},
        {"b": "%H:%M", "a": "%Y-%m-%d"},
        {"b": "%I %p", "a": "%b %d, %Y"},
        {"date": "%Y-%m-%d 00:00:00", "hr": "%H"},
        {"date": "%Y%m%d", "dep_time": "%H%M"},
        {"date": "%d%m%y", "time": "%H%M%S"},
        {"HourOfDay": "%H", "DayofMonth": "%d", "arrival_date_month": "%B", "Yr": "%y"},
        {"year": "%Y.0", "month": "%m.0", "day": "%d.0", "hour": "%H", "min": "%M", "sec": "%S"},
        {"year": "%Y", "day": "%j", "hour": "%H"},
        {"year": "%Y", "week": "%V", "month": "%m", "day": "%d", "hour": "%H"},
        {"jahr": "%Y", "monat": "%m", "tag": "%d", "stunde": "%H"},
        {"c": "%d", "d": "%H", "b": "%b", "a": "%Y"},
        {"year, (a)": "%Y", 'the "month"': "%m", "day=d": "%d", "hour": "%H"},
    ],
)
def test_every_layout_gives_the_same_times(cli, patterns):
    cli("timeseries", numbered(**spelled(**patterns)), *flags(patterns))
    assert ids() == IN_ORDER
    assert manifest()["time"]["last"] == max(MOMENTS).isoformat()


@pytest.mark.parametrize(
    ("name", "cells", "last"),
    [
        ("month", [9, 12, 1, 10], "2021-10-01"),
        ("period", ["M09", "M12", "M01", "M10"], None),
        ("m", ["Sept", "december", "JAN", "Oct"], "2021-10-01"),
        ("quarter", [3, 4, 1, 2], "2021-04-01"),
        ("q", ["Q3", "Q4", "Q1", "Q2"], "2021-04-01"),
        ("week", [9, 53, 1, 10], "2021-03-08"),
        ("week", [9, 52, 0, 53], "2022-01-02"),
    ],
)
def test_a_period_beside_a_year(cli, name, cells, last):
    source = numbered(**{name: cells[::-1], "year": [2021, 2021, 2020, 2020]})
    if last is None:
        assert "month=COL" in cli("timeseries --time year --time", name, source, status=2).err
        name, last = f"month={name}", "2021-10-01"
    cli("timeseries --time year --time", name, source)
    assert ids() == [3, 2, 1, 0] and manifest()["time"]["last"].startswith(last)


def test_two_digit_years_stay_in_one_century(cli):
    cli("timeseries --time Yr --time Mo", numbered(Yr=range(61, 79), Mo=[1] * 18))
    assert ids() == list(range(18)) and manifest()["time"]["first"].startswith("1961")


def test_a_count_of_days_beside_an_hour(cli):
    source = numbered(day=[400, 9, 9, 0], hour=[0, 10, 9, 23])
    cli("timeseries --time day --time hour --cutoff", "day 9 10:00", source)
    assert [list(part.id) for part in parts().values()] == [[3, 2], [1, 0]]


def test_typed_dates_and_times_and_partition_columns(cli):
    frame = pd.DataFrame({"d": [m.date() for m in MOMENTS], "t": [time(m.hour) for m in MOMENTS]})
    frame.assign(id=range(60), **fields()).to_parquet("data", partition_cols=["year", "month"])
    for names in (["t", "d"], ["year", "month", "day"]):
        cli("timeseries data --force", *flags(names))
        assert set(parts()["test"].id) == set(IN_ORDER[48:])


@pytest.mark.parametrize(
    "names",
    [
        ["month", "day"],
        ["year", "day"],
        ["year", "month", "hour"],
        ["year", "year"],
        ["date", "end"],
        ["date", "year"],
        ["year", "text"],
        ["year", "fortnight=month"],
    ],
)
def test_columns_that_make_no_one_time_are_refused(cli, names):
    source = numbered(**fields(), **spelled(date="%Y-%m-%d", end="%Y-%m-%d", text="x%H"))
    assert "--time" in cli("timeseries", source, *flags(names), status=2).err


@pytest.mark.parametrize(("month", "cause"), [("", "missing"), ("NA", "missing"), (13, "2020-13")])
def test_a_bad_field_is_an_error_with_its_line(cli, month, cause):
    source = numbered(year=[2020] * 4, month=[1, 2, month, 4])
    error = cli("timeseries --time year --time month", source, status=2).err
    assert "line 4" in error and cause in error


def test_a_stored_column_of_that_name_wins(cli):
    name = "time(year,month)"
    cli("timeseries --time", name, numbered(**{name: range(60)}, **fields()))
    assert ids() == list(range(60))
    assert stored_columns([name], {name, "year", "month"}) == [name]
    assert stored_columns([name, "year", "x"], {"year", "month"}) == ["year", "month", "x"]


def test_any_name_survives_in_an_expression():
    names = ["a,b", 'say "x"', " padded ", "k=v", "f(x)", "", "two\nlines", "plain name"]
    call = Call("time", tuple(Argument(key, name) for name in names for key in (None, "day")))
    assert parse_call(str(call)) == call


def test_scale_leaves_the_fields_alone(cli):
    cli("timeseries", numbered(x=[n / 7 for n in range(60)], **fields()), *flags(fields()))
    cli("scale splits -o scaled")
    cli("scale splits/train.csv splits/test.csv -o plain", *flags(fields()))
    for folder in ("scaled", "plain"):
        assert list(manifest(folder)["scaling"]["train"]) == ["x"]


def test_the_api_takes_a_list_of_columns_or_of_index_levels():
    frame = pd.DataFrame(fields())
    for table in (frame, frame.set_index(["year", "month"])):
        split = splitcli.split_table(table, time=["day", "month", "year"])
        assert list(split.positions["test"]) == IN_ORDER[48:]


def test_check_joins_the_columns_too_and_its_fix_works(cli):
    cli("timeseries --time month", numbered(**fields()))
    result = cli("check splits --json --time month --time year", status=1)
    (leak,) = findings(result, "time-order")
    assert leak["column"] == "time(year,month)"
    cli(shlex.join(shlex.split(leak["fix"])[1:]))
    assert "time-order" in cli("check splits --json").json["checks"]
    split = splitcli.split_table(pd.DataFrame(fields()), time=["year", "month"])
    assert "time-order" in splitcli.check(split).checks


def test_repeated_rows_need_no_choice_since_they_share_an_instant(cli):
    source = write("data.csv", {"year": [2020, 2021] * 20, "month": [1] * 40})
    cli("timeseries --time year --time month", source)
    assert set(parts()["test"].year) == {2021}
