import shutil
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import ROOT, manifest, numbered, parts, sizes, warnings_of


def days(count, start=date(2023, 1, 1)):
    return [str(start + timedelta(day)) for day in range(count)]


def periods():
    return {name: (part.t.min(), part.t.max()) for name, part in parts().items()}


def test_one_instant_is_never_parted(cli):
    cli("timeseries --time t --test-size 0.4", numbered(t=[1] * 3 + [2] * 4 + [3] * 3))
    assert sizes() == [7, 3] and "(30%)" in warnings_of()["size-missed"]


def test_cut_by_instant_not_by_position(cli):
    cli("timeseries --time t", numbered(t=days(50)[::-1]))
    assert [list(part.t) for part in parts().values()] == [days(50)[:40], days(50)[40:]]
    assert manifest()["parts"]["test"]["time"] == {
        "first": "2023-02-10T00:00:00",
        "last": "2023-02-19T00:00:00",
    }


def test_offsets_compare_as_instants(cli):
    cli("timeseries --time t", numbered(t=["2023-10-29T02:00+01:00", "2023-10-29T02:30+02:00"]))
    assert list(parts()["test"].id) == [0]


@pytest.mark.parametrize(
    ("options", "expected", "dropped"),
    [
        ("--cutoff 2023-12-01", [334, 31], {}),
        ("--cutoff 2023-11 --cutoff 2023-12-01", [304, 30, 31], {}),
        ("--test-size 10d", [355, 10], {}),
        ("--test-size 6mo", [181, 184], {}),
        ("--test-size 1mo --val-size 1mo", [304, 30, 31], {}),
        ("--train-size 1q", [90, 275], {}),
        ("--test-size 2w --gap 7d", [344, 14], {"gap": 7}),
        ("--test-size 10 --val-size 10 --gap 2", [341, 10, 10], {"gap": 4}),
        ("--test-size 10d --gap 0", [355, 10], {}),
    ],
)
def test_spans_and_cutoffs(cli, options, expected, dropped):
    cli(f"timeseries --time t {options}", numbered(t=days(365)))
    assert (sizes(), manifest()["dropped"]) == (expected, dropped)


def test_numbers_take_spans_in_their_own_units(cli):
    source = numbered(t=[n / 10 for n in range(1, 31)])
    cli("timeseries --time t --test-size 0.5u --gap 0.2u", source)
    assert periods() == {"train": (0.1, 2.3), "test": (2.6, 3.0)}
    assert "plain numbers" in cli("timeseries --time t --gap 1d --force", source, status=2).err


def test_many_series_share_one_cut_unless_cut_per_series(cli):
    source = numbered(t=days(181) + days(90) + days(1), s=["A"] * 181 + ["B"] * 90 + ["C"])
    cli("timeseries --time t", source)
    assert set(parts()["test"].s) == {"A"}
    cli("timeseries --time t --per s --test-size 1 --force", source)
    assert parts()["test"][["s", "t"]].values.tolist() == [["B", "2023-03-31"], ["A", "2023-06-30"]]
    assert "1 value" in warnings_of()["series-short"]
    cli("check splits")


def test_no_train_label_reaches_into_test(cli):
    cli("timeseries --time t --label-end end", numbered(t=days(50), end=days(53)[3:]))
    assert parts()["train"].end.max() < parts()["test"].t.min()
    assert manifest()["dropped"] == {"label-end": 3}


def test_groups_by_time(cli):
    source = numbered(t=days(100), g=[n // 3 for n in range(100)])
    cli("timeseries --time t --group g", source)
    assert manifest()["dropped"] == {"group": 1} and sizes() == [80, 19]
    source = numbered(t=days(100), g=[n % 7 for n in range(100)])
    assert "--per" in cli("timeseries --time t --group g --force", source, status=2).err


def test_walk_forward(cli):
    source = numbered(t=range(1, 101))
    cli("timeseries --time t --folds 3", source)
    assert list(periods().values()) == [(1, 25), (26, 50), (1, 50), (51, 75), (1, 75), (76, 100)]
    cli("timeseries --time t -k 2 --val-size 10 --test-size 5 --window 30 --gap 2 --force", source)
    assert list(periods().values()) == [(44, 71), (74, 83), (54, 81), (84, 93), (96, 100)]
    assert manifest()["dropped"]["fold-1/window"] == 43


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--cutoff 81 --val-size 10", [(1, 70), (71, 80), (81, 100)]),
        ("--cutoff 81 --val-size 20%", [(1, 60), (61, 80), (81, 100)]),
        ("--cutoff 81 --val-size 10u --gap 2u", [(1, 66), (69, 78), (81, 100)]),
        ("--cutoff 81 --val-size 10u -k 2", [(1, 60), (61, 70), (1, 70), (71, 80), (81, 100)]),
        ("--cutoff 81 --window 30", [(51, 80), (81, 100)]),
        ("--test-size 10u --window 30u", [(61, 90), (91, 100)]),
    ],
)
def test_a_fixed_test_period_and_a_limited_train(cli, options, expected):
    cli(f"timeseries --time t {options}", numbered(t=range(1, 101)))
    assert list(periods().values()) == expected


def test_months_of_val_are_counted_back_from_the_cutoff(cli):
    cli("threeway --time t --cutoff 2023-04-01 --val-size 1mo", numbered(t=days(120)))
    assert periods()["val"] == ("2023-03-01", "2023-03-31")


@pytest.mark.parametrize(
    "options",
    [
        "--cutoff 2023-01-20 --val-size 1mo",
        "--cutoff 2030-01-01",
        "--test-size 1y",
        "--gap 1y",
        "-k 5 --val-size 1w",
    ],
)
def test_an_empty_part_is_an_error(cli, options):
    assert "empty" in cli(f"timeseries --time t {options}", numbered(t=days(30)), status=2).err


MOMENTS = [
    datetime(2021, 12, 20, 9, 5) + timedelta(days=n * 37 % 60 * 4, hours=n) for n in range(60)
]


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%MZ", "%Y-%m-%d %H:%M:%S UTC"],
        *["%Y/%m/%d", "%Y%m%d", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%d/%m/%Y", "%m/%d/%Y %I:%M %p"],
        *[
            "%d.%m.%Y %H:%M:%S",
            "%d.%m.%y",
            "%m/%d/%y",
            "%y-%m-%d",
            "%d-%b-%y",
            "%B %d, %Y",
            " %d %b %Y ",
        ],
        *["%a, %d %b %Y %H:%M:%S +0000", "%Y-%m-%d %I%p", "seconds", "milliseconds"],
    ],
)
def test_every_spelling_gives_the_same_split(cli, spelling):
    per_second = {"seconds": 1, "milliseconds": 1000}.get(spelling)
    moments = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
    cells = [
        int(m.timestamp()) * per_second if per_second else m.strftime(spelling) for m in moments
    ]
    cli("timeseries --time t --cutoff 2022-06-01", numbered(t=cells))
    in_order = sorted(range(60), key=MOMENTS.__getitem__)
    assert list(parts()["test"].id) == [n for n in in_order if MOMENTS[n] >= datetime(2022, 6, 1)]


@pytest.mark.parametrize(
    "cells",
    [
        ["2022-12", "2023-01", "2023-02"],
        ["12.2022", "01.2023", "02.2023"],
        ["Dec 2022", "Jan 2023", "Feb 2023"],
        ["202212", "202301", "202302"],
        ["2022", "2023", "2024"],
        ["2022-Q4", "2023-Q1", "2023-Q2"],
        ["1/1/2022 12:00 AM", "1/1/2023 12:00 AM", "1/13/2023 12:00 PM"],
        ["1500-01-01", "2023-01-01", "9999-12-31"],
    ],
)
def test_coarse_times(cli, cells):
    cli("timeseries --time t --cutoff 2023-01-01", numbered(t=cells[::-1]))
    assert [list(part.id) for part in parts().values()] == [[2], [1, 0]]


def test_day_or_month_first_is_decided_from_the_whole_column(cli, tiny_chunks):
    cells = ["03/04/2023", "05/06/2023", "04/05/2023"] * 200
    error = cli("timeseries --time t", numbered(t=cells), status=2).err
    assert "line 2" in error and "'03/04/2023'" in error and "--time-format" in error
    for options in ("--time-format month-first", "--time-format %m/%d/%Y"):
        cli(f"timeseries data.csv --time t --force {options}")
        assert manifest()["time"]["first"] == "2023-03-04T00:00:00"
    cli("timeseries --time t --force", numbered(t=[*cells, "25/06/2023"]))
    assert manifest()["time"]["first"] == "2023-04-03T00:00:00"


@pytest.mark.parametrize("bad", ["", "soon", "2023-02-30", "2023-01-05 25:00", "2023-01-05T10:00Z"])
def test_a_bad_time_is_quoted_with_its_line(cli, bad, tiny_chunks):
    cells = [*days(200), bad, *days(9)]
    error = cli("timeseries --time t", numbered(t=cells), status=2).err
    assert ("line 202" in error and f"'{bad}'" in error) or ("Z" in bad and "no offset" in error)


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("ms"), pa.timestamp("ns", "Asia/Tokyo")]
)
def test_parquets_own_types(cli, kind):
    times = pa.array(pd.to_datetime(days(20)[::-1])).cast(kind)
    pq.write_table(pa.table({"t": times, "id": range(20)}), "data.parquet")
    cli("timeseries data.parquet --time t --test-size 3d")
    assert list(parts()["test"].id) == [2, 1, 0]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_bare_cutoff_has_the_rows_offset(cli, suffix):
    frame = pd.DataFrame({"t": pd.date_range("2022-12-31", periods=48, freq="h", tz="Asia/Tokyo")})
    frame.to_parquet("data.parquet") if suffix == "parquet" else frame.to_csv(
        "data.csv", index=False
    )
    cli(f"timeseries data.{suffix} --time t --cutoff 2023-01-01")
    assert sizes() == [24, 24]
    cli(f"timeseries data.{suffix} --time t --cutoff 2023-01-01T00:00Z --force")
    assert sizes() == [33, 15]


def test_short_spellings_of_months(cli):
    for cells in ([f"2020.{month}" for month in range(1, 13)], ["Nov-22", "Dec-22", "Jan-23"]):
        cli("timeseries --time t --test-size 1 --force", numbered(t=cells))
        assert list(parts()["test"].id) == [len(cells) - 1]
    cells = [f"{month}-{day:02}" for month in ("Jan", "Feb", "Mar") for day in range(1, 29)]
    assert "ambiguous" in cli("timeseries --time t --force", numbered(t=cells), status=2).err


@pytest.mark.parametrize(
    ("pattern", "reading"),
    [
        ("%d%m%y", "day-first"),
        ("%m%d%y", "month-first"),
        ("%y%m%d", "year-first"),
        ("%d%m%Y", "day-first"),
    ],
)
@pytest.mark.parametrize("saved_as", [str, int])
def test_dates_in_digits_follow_the_given_order(cli, pattern, reading, saved_as):
    dates = [date(2007, 6, 20), date(2005, 1, 10), date(2006, 12, 1), date(2007, 6, 21)]
    source = numbered(t=[saved_as(day.strftime(pattern)) for day in dates])
    cli(f"timeseries --time t --time-format {reading} --cutoff {dates[0]:{pattern}}", source)
    assert [list(part.id) for part in parts().values()] == [[1, 2], [0, 3]]
    assert manifest()["time"]["first"] == "2005-01-10T00:00:00"


def test_six_digit_dates_are_not_ordered_as_numbers(cli):
    dates = [date.fromisoformat(day) for day in days(90)]
    source = numbered(t=[f"{day:%d%m%y}" for day in dates])
    assert "day-first or number" in cli("timeseries --time t", source, status=2).err
    for cells in ([f"{day:%y%m%d}" for day in dates], range(100101, 100191)):
        cli("timeseries --time t --force", numbered(t=cells))
        assert list(parts()["test"].id) == list(range(72, 90))


def test_two_digit_years_stay_in_one_century(cli):
    cli("timeseries --time t", numbered(t=[f"25/01/{year}" for year in range(61, 79)]))
    assert list(parts()["test"].id) == [14, 15, 16, 17]
    assert manifest()["time"]["first"] == "1961-01-25T00:00:00"


@pytest.mark.parametrize(
    "cells",
    [
        ["18:00", "09:00", "10:00"],
        ["18:00:00", "9:00:00", "10:00:00.0"],
        ["6 PM", "9 AM", "10:00 am"],
        ["18.00.00", "09.00.00", "10.00.00"],
    ],
)
def test_times_of_day(cli, cells):
    cli("timeseries --time t --cutoff 09:30", numbered(t=cells))
    assert [list(part.id) for part in parts().values()] == [[1], [2, 0]]
    assert manifest()["time"]["first"] == "09:00:00"
    cli("check splits")
    cli("replay splits")
    error = cli("timeseries data.csv --time t --cutoff 2023-01-01 --force", status=2).err
    assert "time of day" in error


@pytest.mark.parametrize("cells", [["09:00", "2023-01-01"], ["2023-01-01", "09:00"], ["9:00", "x"]])
def test_a_time_of_day_does_not_mix_with_dates(cli, cells):
    assert "line 3" in cli("timeseries --time t", numbered(t=cells), status=2).err


def test_a_date_with_a_dotted_time_of_day(cli):
    cli("timeseries --time t", numbered(t=["25.03.2004 18.00.00", "25.03.2004 9.30.00"]))
    assert manifest()["time"]["first"] == "2004-03-25T09:30:00"


@pytest.mark.parametrize(
    "options",
    [
        "--val-size 14d --gap 13d --test-size 28d",
        "--val-size 14d --gap 30d --test-size 28",
        "--val-size 14 --gap 13 --test-size 28",
        "--val-size 14 --gap 13d --cutoff 2023-12-04",
        "--val-size 14d --gap 13 --cutoff 2023-12-04",
    ],
)
@pytest.mark.parametrize("folds", ["", "--folds 3"])
def test_a_gap_never_shortens_val(cli, options, folds):
    cli(f"timeseries --time t {options} {folds}", numbered(t=days(365)))
    made, gap = parts(), 30 if "30d" in options else 13
    vals = [name for name in made if name.endswith("val")]
    assert {len(made[name]) for name in vals} == {14} and len(made["test"]) == 28
    for name in vals:
        assert made[name].id.min() - made[name.replace("val", "train")].id.max() == gap + 1
    assert made["test"].id.min() - made[vals[-1]].id.max() == gap + 1
    assert not warnings_of()


def test_a_gap_never_shortens_the_val_of_any_series(cli):
    source = numbered(t=days(40) + days(30) + days(9), s=["A"] * 40 + ["B"] * 30 + ["C"] * 9)
    cli("timeseries --time t --per s --val-size 4 --test-size 3 --gap 2d", source)
    assert list(parts()["val"].s.value_counts().sort_index().items()) == [("A", 4), ("B", 4)]
    assert "1 value" in warnings_of()["series-short"]


def test_ties_that_swell_a_series_test_are_counted(cli):
    source = numbered(t=[1, *[2] * 47, 1, 2, 3], shop=["a"] * 48 + ["b"] * 3)
    cli("timeseries --time t --per shop --test-size 1", source)
    assert "1 value of 'shop' gave 47 rows to test, not 1" in warnings_of()["series-tied"]
    cli("timeseries --time id --per shop --test-size 1 --force", source)
    assert not warnings_of()


@pytest.mark.parametrize("kind", ["gap", "digits", "century", "cutoff"])
def test_a_split_by_the_first_rules_replays(cli, kind):
    shutil.copytree(ROOT / "tests" / "fixtures" / "old-times", "old")
    before = manifest(f"old/{kind}")
    cli(f"replay old/{kind}")
    cli(f"check old/{kind}")
    assert before["algorithm_version"] == 1
    assert manifest(f"old/{kind}")["parts"] == before["parts"]
