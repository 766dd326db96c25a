"""Named parts, hold-outs, sizes that leave rows over, and steps between folds."""

from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import findings, homes, manifest, numbered, parts, read, records, sizes, write

NAMED = "train=60,val=15,calib=10,test=15"


def test_named_parts_are_exact_balanced_and_in_order(cli):
    labels = ["a"] * 600 + ["b"] * 300 + ["c"] * 100
    cli(f"stratify --target y --ratios {NAMED}", numbered(y=labels, x=range(0, 7000, 7)))
    assert list(parts()) == ["train", "val", "calib", "test"] and sizes() == [600, 150, 100, 150]
    assert parts()["calib"].y.value_counts().to_dict() == {"a": 60, "b": 30, "c": 10}
    cli("scale splits -o scaled --column x")
    assert list(parts("scaled")) == list(parts())
    cli(f"timeseries data.csv --time x --ratios {NAMED} -o timed")
    assert all(a.x.max() < b.x.min() for a, b in pairwise(parts("timed").values()))
    cli(f"random data.csv --ratios {NAMED} --mark part -o marked")
    assert read("marked/data.csv").part.value_counts()["calib"] == 100
    cli("check marked")


def test_twenty_parts_replace_each_other_whole(cli):
    twenty = ",".join(f"p{at}=1" for at in range(20))
    cli(f"random --ratios {twenty}", write("data.csv", records()))
    assert sizes() == [10] * 20
    cli("random data.csv --force")
    assert {file.name for file in Path("splits").glob("*.csv")} == {"train.csv", "test.csv"}
    assert "limit of 20" in cli(f"random data.csv --ratios {twenty},more=1", status=2).err


@pytest.mark.parametrize(
    "ratios",
    [
        "train=1,../up=1",
        "a/b=1,c=1",
        "a=1,A=1",
        "a=1,manifest=1",
        "a=1,fold-1=1",
        "a=1,2",
        "test=1,train=4",
        "1:1:1:1",
    ],
)
def test_a_bad_name_is_refused_with_a_good_one(cli, ratios):
    assert NAMED in cli("random data.csv --ratios", ratios, status=2).err


def sites(**more):
    rows = records(300)
    return write("data.csv", [{**row, "site": "ABC"[row["id"] % 3], **more} for row in rows])


def test_matching_rows_are_test_and_the_rest_train(cli):
    cli("random --hold-out SITE=a,B", sites())
    assert sizes() == [100, 200] and set(parts()["train"].site) == {"C"}
    cli("stratify data.csv --target label --hold-out site=A --val-size 0.25 -o val")
    assert sizes("val") == [150, 50, 100] and list(parts("val")) == ["train", "val", "test"]
    cli("random data.csv --hold-out shifted:site=A --hold-out val:site=B -o more")
    assert manifest("more")["ratios"].keys() == {"train", "val", "test", "shifted"}
    assert sizes("more") == [80, 100, 100, 20] and list(parts("more"))[-1] == "test"


def test_drift_in_a_held_out_part_is_expected(cli):
    cli("random --hold-out x>55", sites())
    (drift,) = findings(cli("check splits --strict --json"), "drift")
    assert drift["severity"] == "note" and "held out" in drift["message"]


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["x>=60"], "x >= 60"),
        (["id < 30"], "id < 30"),
        (["day>2023-04-01"], "day > '2023-04-01'"),
        (["day<=5 Jan 2023"], "day <= '2023-01-05'"),
        (["x>=50", "x<55"], "50 <= x < 55"),
        (["x<40", "x>60"], "x < 40 or x > 60"),
        (['note="with, comma",plain'], "note in ['with, comma', 'plain']"),
        (["match(day,-(..)-)=02"], "'2023-02' < day < '2023-03'"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_conditions(cli, conditions, query, suffix):
    flags = [word for condition in conditions for word in ("--hold-out", condition)]
    cli("random", write(f"data.{suffix}", records()), *flags)
    assert set(parts()["test"].id) == set(pd.DataFrame(records()).query(query).id)


def test_a_row_tied_to_a_held_out_row_is_dropped(cli):
    patients = [f"p{at // 2}" for at in range(200)]
    cli("random --hold-out site=B", numbered(patient=patients, site=["A"] * 151 + ["B"] * 49))
    assert manifest()["dropped"] == {"held-out": 1} and 150 not in homes()
    cli("check splits")


def test_folds_share_held_out_parts_in_one_marked_file(cli):
    cli("kfold -k 2 --hold-out site=A --hold-out odd:site=B --mark fold", sites())
    counts = read("splits/data.csv").fold.value_counts().to_dict()
    assert counts == {"test": 100, "odd": 100, "1": 50, "2": 50}
    cli("check splits")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hold-out site=D", "'A', 'B', 'C'"),
        ("--hold-out site=A,Z", "no row has 'Z'"),
        ("--hold-out x>1000", "Its values"),
        ("--hold-out site>A", "numbers or times"),
        ("--hold-out day>soon", "give a date"),
        ("--hold-out site", "site=Oslo,Bergen"),
        ("--hold-out site!=A", "site=Oslo,Bergen"),
        ("--hold-out ../up:site=A", "shifted:site=Oslo"),
        ("--hold-out site=A --test-size 0.2", "so do other options"),
        ("--hold-out site=A,B,C", "no row for train"),
    ],
)
def test_a_bad_condition_is_explained(cli, flags, message):
    assert message in cli(f"random {flags}", sites(), status=2).err


def test_leave_one_out_names_each_folds_group(cli):
    out = cli("kfold --leave-one-out --group site", sites()).out
    for name, part in manifest()["parts"].items():
        if name.endswith("val"):
            assert {part["held_out"]} == set(parts()[name].site)
    assert "holds out 'C'" in out


@pytest.mark.parametrize("more", ["", "--group shop", "--val-size 50"])
def test_larger_trains_contain_smaller_ones_beside_one_test(cli, more):
    write("data.csv", records(1000))
    drawn = []
    for size in (20, 101, 500):
        cli(f"stratify data.csv --target label --train-size {size} --test-size 100 {more} --force")
        drawn.append(parts())
        assert sizes()[0] == size and manifest()["dropped"] == {"unused": 1000 - sum(sizes())}
        shares = read("data.csv").label.value_counts(normalize=True)
        assert more or (abs(parts()["train"].label.value_counts() - shares * size) <= 1).all()
    for smaller, larger in pairwise(drawn):
        assert set(smaller["train"].id) < set(larger["train"].id)
        assert smaller["test"].equals(larger["test"])


def test_rows_are_left_over_by_key_and_by_time(cli):
    numbered(t=range(1000))
    cli("random data.csv --key id --train-size 0.2 --test-size 0.1 -o small")
    cli("random data.csv --key id --train-size 0.5 --test-size 0.1 -o large")
    assert set(parts("small")["train"].id) < set(parts("large")["train"].id)
    assert parts("small")["test"].equals(parts("large")["test"])
    cli("timeseries data.csv --time t --train-size 50 --test-size 10 --gap 5")
    assert list(parts()["train"].t) == list(range(935, 985))
    assert manifest()["dropped"] == {"gap": 5, "unused": 935}


def days(part):
    return [(date.fromisoformat(day) - date(2024, 1, 1)).days for day in part.day.iloc[[0, -1]]]


@pytest.mark.parametrize(
    ("flags", "vals"),
    [
        ("--val-size 20d --step 7d", [[66, 85], [73, 92], [80, 99]]),
        ("--val-size 5 --step 30", [[35, 39], [65, 69], [95, 99]]),
        ("--step 10d", [[70, 79], [80, 89], [90, 99]]),
        ("--val-size 5d --step 10d --test-size 10d --gap 2d", [[63, 67], [73, 77], [83, 87]]),
        ("--val-size 5d --step 10d --cutoff 2024-03-31", [[65, 69], [75, 79], [85, 89]]),
    ],
)
def test_step_is_the_distance_between_folds(cli, flags, vals):
    table = numbered(day=[str(date(2024, 1, 1) + timedelta(at)) for at in range(100)])
    cli(f"timeseries {table} --time day -k 3 {flags}")
    for fold, val in enumerate(vals, 1):
        assert days(parts()[f"fold-{fold}/val"]) == val
        assert days(parts()[f"fold-{fold}/train"]) == [0, val[0] - 1 - 2 * ("--gap" in flags)]
    error = cli(f"timeseries {table} --time day -k 3 --val-size 5d --step 60d -o far", status=2).err
    assert "would be empty" in error


def test_in_order_takes_the_files_order_for_time(cli):
    cli("threeway --in-order --gap 2", write("data.csv", records(100)))
    assert [list(part.id) for part in parts().values()] == [
        list(range(66)),
        list(range(68, 83)),
        list(range(85, 100)),
    ]
    assert "shares or rows" in cli("timeseries data.csv --in-order --test-size 3d", status=2).err


def test_named_parts_below_the_input_are_not_read_as_input(cli):
    write("table/a.csv", records(100))
    write("table/b.csv", records(100, seed=1, first=100))
    for _ in range(2):
        cli(f"random table --ratios {NAMED} -o table/splits")
        assert manifest("table/splits")["rows"] == 200
