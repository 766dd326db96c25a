"""Reruns of splits with named parts, held-out rows or rows that were left over."""

import random
import shutil
from pathlib import Path

import pytest

from tests.helpers import homes, manifest, parts, sizes, snapshot, write

OPTIONS = [
    "random --ratios train=60,val=15,calib=10,test=15",
    "stratify --target y --ratios fit=5,tune=3,judge=2 --group shop",
    "random --hold-out site=c",
    "random --hold-out far:site=c --hold-out val:site=b",
    "random --hold-out far:site=c --group pair",
    "kfold -k 3 --hold-out site=c",
    "kfold -k 3 --test-size 0.2 --hold-out far:site=c --group pair",
    "random --train-size 100 --test-size 50",
    "stratify --target y --train-size 100 --test-size 50 --group shop",
    "random --train-size 0.3 --test-size 0.1 --group shop",
    "random --train-size 100 --test-size 50 --hold-out far:site=c --group pair",
]
UNUSED = "random data.csv --train-size 200 --test-size 100"


def visits(first, last):
    rng = random.Random(first)
    return [
        {
            "id": row,
            "shop": f"s{rng.randrange(70)}",
            "pair": f"p{row // 2}",
            "site": rng.choice("aaaaaabbc"),
            "x": round(rng.gauss(50, 10), 4),
            "y": rng.choice("no"),
        }
        for row in range(first, last)
    ]


@pytest.mark.parametrize("options", OPTIONS)
def test_every_row_keeps_its_part_and_an_unchanged_input_its_bytes(cli, options):
    line, rows = f"{options} data.csv", visits(0, 400)
    write("data.csv", rows)
    cli(line)
    for first in (400, 440):
        before = homes()
        rows = visits(first, first + 40) + rows
        write("data.csv", rows)
        counts = f"Kept in their parts: {len(before)} rows. Added: 40. Removed: 0."
        assert counts in cli(line).out
        assert before.items() <= homes().items()
        files = snapshot()
        cli(line)
        cli("replay splits")
        assert snapshot() == files
    cli("check splits")


@pytest.mark.parametrize("options", ["", "--group shop"])
def test_a_train_of_a_fixed_size_does_not_grow(cli, options):
    write("data.csv", visits(0, 600))
    cli(f"{UNUSED} {options}")
    train = set(parts()["train"].id)
    write("data.csv", visits(0, 600) + visits(600, 700))
    cli(f"{UNUSED} {options}")
    assert set(parts()["train"].id) == train and len(train) == 200


@pytest.mark.parametrize("has_ledger", [False, True])
@pytest.mark.parametrize("from_train", [False, True])
def test_unused_rows_are_not_taken_for_new_ones_when_rows_go(cli, has_ledger, from_train):
    write("data.csv", rows := visits(0, 1000))
    cli(UNUSED)
    if has_ledger:
        write("data.csv", rows := rows + visits(1000, 1010))
        cli(UNUSED)
    before = homes()
    gone = set(parts()["train"].id[:80]) if from_train else set(range(300))
    write("data.csv", [row for row in rows if row["id"] not in gone])
    assert f"Added: 0. Removed: {len(gone & set(before))}." in cli(UNUSED).out
    assert {row: part for row, part in before.items() if row not in gone}.items() <= homes().items()
    assert sizes() == [200, 100]


@pytest.mark.parametrize("rows", [500, 1000])
def test_replaced_rows_stop_a_rerun_however_many_were_unused(cli, rows):
    write("data.csv", visits(0, 1000))
    cli(UNUSED)
    write("data.csv", visits(0, 1000)[: rows // 4] + visits(2000, 2000 + 3 * rows // 4))
    assert "match no row" in cli(UNUSED, status=2).err


def test_dropped_copies_are_not_counted_as_added(cli):
    line, rows = "random data.csv --duplicates drop", visits(0, 200) * 2
    write("data.csv", rows)
    cli(line)
    for first in (200, 210):
        write("data.csv", rows := rows + visits(first, first + 10))
        assert "Added: 10. Removed: 0." in cli(line).out
    assert manifest()["dropped"] == {"duplicate": 200}


@pytest.mark.parametrize("command", ["random", "kfold -k 3"])
@pytest.mark.parametrize("change", ["joins", "leaves", "is tied"])
def test_a_hold_out_that_would_move_a_row_stops(cli, command, change):
    line, rows = f"{command} data.csv --hold-out site=c --group pair", visits(0, 200)
    rows = [row | {"pair": f"p{row['id']}"} for row in rows]
    write("data.csv", rows)
    cli(line)
    held, free = (next(row for row in rows if row["site"] == site) for site in "ca")
    if change == "joins":
        free["site"] = "c"
    elif change == "leaves":
        held["site"] = "a"
    else:
        rows.append(held | {"id": 200, "x": 1.5, "pair": free["pair"]})
    before = snapshot()
    write("data.csv", rows)
    assert "--hold-out would now" in cli(line, status=2).err and snapshot() == before
    cli(f"{line} --force")


def test_the_ledger_alone_knows_named_parts(cli):
    line = "random data.csv --ratios a=5,b=3,c=2 --extend splits"
    write("data.csv", visits(0, 200))
    cli(line)
    before = homes()
    for part in Path("splits").glob("*.csv"):
        part.unlink()
    write("data.csv", visits(200, 230) + visits(0, 200))
    reordered = "random data.csv --ratios b=3,a=5,c=2 --extend splits -o other"
    assert "must ask for the same" in cli(reordered, status=2).err
    cli(line)
    assert before.items() <= homes().items()


def test_a_cleaned_split_is_extended_only_with_all_its_parts(cli):
    cli("threeway -o theirs", write("data.csv", visits(0, 200)))
    Path("theirs/manifest.json").unlink()
    cli("clean theirs -o cleaned")
    shutil.rmtree("theirs")
    write("data.csv", visits(200, 230) + visits(0, 200))
    assert "must ask for the same" in cli("random data.csv --extend cleaned", status=2).err
    cli("threeway data.csv --extend cleaned")
    assert homes("cleaned").items() <= homes().items()


def test_by_time_the_first_part_is_train_whatever_its_name(cli):
    line = "timeseries data.csv --time t --per s --ratios fit=8,test=2"
    rows = [{"s": s, "t": 10 * s + t, "x": s + t / 16} for s in range(9) for t in range(10)]
    write("data.csv", rows[:-1])
    cli(line)
    write("data.csv", rows)
    cli(line)
    write("data.csv", rows[:-4])
    assert "later part" in cli(line, status=2).err
