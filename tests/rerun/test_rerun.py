"""The same command on changed data moves no row, or stops."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.helpers import findings, homes, manifest, parts, records, sizes, snapshot, write
from tests.survey.tables import independent, with_copies, with_ids

LINE = "stratify data.csv --target y"
EXTEND = "random data.csv --extend splits"
FIXTURES = Path(__file__).parents[1] / "fixtures"


def homes_by(*columns, folder="splits"):
    return {
        row: name
        for name, part in parts(folder).items()
        for row in part[list(columns)].astype(str).itertuples(index=False, name=None)
    }


@pytest.mark.parametrize("ids", [list, with_ids], ids=["no id", "a renumbered counter"])
def test_rows_put_first_move_no_row(cli, ids):
    rows = independent(4000)
    write("data.csv", ids(rows))
    cli(LINE)
    before = homes_by("x0", "x1", "x2")
    write("data.csv", ids(independent(10, seed=1) + rows[5:]))
    result = cli(LINE)
    assert "Kept in their parts: 3,995 rows. Added: 10. Removed: 5." in result.out
    after = homes_by("x0", "x1", "x2")
    assert all(before.get(row, part) == part for row, part in after.items())
    assert sizes() == [3204, 801]
    files = snapshot()
    cli(LINE)
    cli("replay splits")
    cli("check splits")
    assert snapshot() == files
    cli(f"{LINE} --force")
    assert "ledger" not in manifest() and homes_by("x0", "x1", "x2") != after


def test_edited_rows_follow_an_id_that_can_be_trusted(cli):
    rows = with_ids(independent())
    cli("stratify --target y", write("data.csv", rows))
    before = homes()
    write("data.csv", [row | {"x0": 0.5} for row in rows[::-1]])
    assert "Added: 0. Removed: 0." in cli(LINE).out and homes() == before


def test_a_rerun_that_matches_too_little_stops(cli):
    cli("stratify --target y", write("data.csv", with_ids(independent())))
    before = snapshot()
    write("data.csv", with_ids(independent(seed=1)))
    error = cli(LINE, status=2).err
    assert "--force" in error and "--id" in error and snapshot() == before
    cli(f"{LINE} --extend splits")


def test_rows_that_only_go_need_no_question(cli):
    cli("stratify --target y", write("data.csv", rows := with_ids(independent())))
    before = homes()
    write("data.csv", rows[300:])
    cli(LINE)
    assert homes().items() <= before.items()


@pytest.mark.parametrize("options", ["--repeats 2", "--leave-one-out --group label"])
def test_a_kind_that_cannot_be_extended_stops(cli, options):
    cli(f"kfold {options}", write("data.csv", records()))
    write("data.csv", records(210))
    assert "--force" in cli(f"kfold {options} data.csv", status=2).err
    cli(f"kfold {options} data.csv --force")


@pytest.mark.parametrize("options", ["", "-k 2"])
def test_by_time_only_a_train_row_that_moves_later_stops(cli, options):
    def days(first, last):
        return write(
            "data.csv", [{"t": day, "x": day * 37 % 101 / 7} for day in range(first, last)]
        )

    line = f"timeseries --time t {options}"
    cli(line, days(100, 200))
    assert cli(f"{line} --json", days(100, 230)).json["warnings"][0]["code"] == "input-changed"
    before = snapshot()
    assert "later part" in cli(line, days(0, 230), status=2).err and snapshot() == before


def test_each_series_may_grow(cli):
    rows = [{"s": s, "t": 10 * s + t, "x": s + t / 16} for s in range(9) for t in range(9)]
    line = "timeseries --time t --per s --test-size 1"
    cli(line, write("data.csv", rows[:-1]))
    cli(line, write("data.csv", rows))
    assert "later part" in cli(line, write("data.csv", rows[:-4]), status=2).err


@pytest.mark.parametrize("keeps_parts", [True, False])
def test_rows_that_a_new_column_told_apart_stay_put(cli, keeps_parts):
    def step(rows):
        if not keeps_parts:
            for part in Path("splits").glob("*.csv"):
                part.unlink()
        write("data.csv", rows)
        cli(EXTEND)

    items = [{"item": item, "size": item * 7 % 13} for item in range(1, 201)]
    step(items)
    first = homes(column="item")
    step(weeks := [item | {"week": week} for week in range(3) for item in items])
    before = homes_by("item", "week")
    assert all(first[int(item)] == part for (item, _), part in before.items())
    step(weeks[::-1])
    assert homes_by("item", "week") == before


@pytest.mark.parametrize("spellings", [("None", "NA"), ("1.1", "1.10")])
def test_position_never_decides_between_spellings(cli, spellings):
    rows = [{"a": n, "b": spelling} for n in range(100) for spelling in spellings]
    write("data.csv", rows)
    cli(f"{EXTEND} --duplicates together")
    before = {name: sorted(Path(f"splits/{name}.csv").read_text().split()) for name in parts()}
    write("data.csv", rows[::-1])
    cli(f"{EXTEND} --duplicates together")
    assert {
        name: sorted(Path(f"splits/{name}.csv").read_text().split()) for name in parts()
    } == before
    write("data.csv", [row | {"b": "" if spellings[0] == "None" else "1.100"} for row in rows])
    assert "equally well" in cli(f"{EXTEND} --duplicates spread --force", status=2).err


@pytest.mark.parametrize("keeps_parts", [True, False])
def test_a_renamed_column_moves_no_row(cli, keeps_parts):
    rows = [{"a": n % 10, "b": n // 10} for n in range(200)]
    write("data.csv", rows)
    cli(EXTEND)
    before = homes_by("a", "b")
    for part in [] if keeps_parts else Path("splits").glob("*.csv"):
        part.unlink()
    write("data.csv", [{"a": row["a"], "c": row["b"]} for row in rows[::-1]])
    cli(EXTEND)
    assert homes_by("a", "c") == before


def test_extending_one_base_twice_keeps_the_first_extension(cli):
    cli("random -o base", write("data.csv", records(200)))
    cli("random --extend base", write("data.csv", records(200) + records(300, 1, 200)))
    before = homes()
    write("data.csv", records(200) + records(200, 2, 500) + records(300, 1, 200))
    cli("random data.csv --extend base")
    assert before.items() <= homes().items()


def test_a_deleted_row_that_returns_under_a_new_id_keeps_its_part(cli):
    line, rows = f"{EXTEND} --id id --ignore id", with_ids(independent(300))
    write("data.csv", rows)
    cli(line)
    gone = list(parts()["train"].id[:100])
    kept = [row for row in rows if row["id"] not in gone]
    write("data.csv", kept)
    cli(line)
    write("data.csv", kept + [rows[old] | {"id": 1000 + old} for old in gone])
    cli(line)
    assert {homes()[1000 + old] for old in gone} == {"train"}


def test_ids_that_are_saved_again_as_floats_still_match(cli):
    rows = with_ids(independent(500))
    write("data.csv", rows)
    cli(f"{EXTEND} --id id")
    before = homes()
    write("data.csv", [row | {"id": float(row["id"]), "x0": 1} for row in rows[::-1]])
    assert cli(f"{EXTEND} --id id").err == "" and homes() == before


def test_a_lost_ledger_fails_integrity_and_the_advice_works(cli):
    write("data.csv", records())
    cli(EXTEND)
    before = homes()
    Path("splits/.splitcli-ledger").write_bytes(b"damaged")
    assert "ledger" in findings(cli("check splits --json", status=1), "integrity")[0]["message"]
    Path("splits/.splitcli-ledger").unlink()
    cli("check splits", status=1)
    cli(EXTEND)
    cli("check splits")
    assert homes() == before
    for file in Path("splits").iterdir():
        if file.name != "manifest.json":
            file.unlink()
    error = cli(EXTEND, status=2).err
    assert "replay" not in error and "--force and no --extend" in error
    cli("random data.csv --force")


def test_lost_parts_are_restored_as_the_error_says(cli):
    cli("random", write("data.csv", records()))
    before = homes()
    shutil.copy("data.csv", "old.csv")
    Path("splits/test.csv").unlink()
    write("data.csv", records() + records(20, 1, 200))
    assert "splitcli replay splits PREVIOUS_INPUT --force" in cli("random data.csv", status=2).err
    cli("replay splits old.csv --force")
    cli(EXTEND)
    assert before.items() <= homes().items()


def as_released(cli, source):
    """The folder that algorithm 1 made: the same rows, with no record of a survey."""
    cli("random --independent --duplicates together", source)
    record = manifest() | {"algorithm_version": 1, "splitcli_version": "0.1.0"}
    for name in ("independent", "duplicates"):
        del record["options"][name]
    del record["options"]["inferred"]["survey"]
    Path("splits/manifest.json").write_text(json.dumps(record))


@pytest.mark.parametrize("added", [0, 5])
def test_a_released_folder_that_parts_copies_stops(cli, added):
    rows, _ = with_copies()
    as_released(cli, write("data.csv", rows))
    before = homes()
    cli("check splits", status=1)
    cli("replay splits")
    assert homes() == before
    write("data.csv", rows + with_ids(independent(1000, seed=3))[1000 - added :])
    error = cli("random data.csv", status=2).err
    assert "--force" in error and "splitcli replay splits" in error and homes() == before


def test_a_released_folder_with_no_leak_goes_on(cli):
    as_released(cli, write("data.csv", rows := with_ids(independent())))
    before = homes()
    cli("random data.csv")
    write("data.csv", with_ids(independent(610, seed=1))[600:] + rows)
    cli("random data.csv")
    assert before.items() <= homes().items()


@pytest.mark.parametrize("keeps_parts", [True, False])
def test_a_released_ledger_is_extended(cli, keeps_parts):
    shutil.copytree(FIXTURES, "old")
    cli("replay old/extended")
    before = homes("old/extended", "user")
    for part in [] if keeps_parts else Path("old/extended").glob("*.csv"):
        part.unlink()
    rows = records(160) + records(12) + records(160, 1, 500)
    rows = [{name.replace("shop", "user"): value for name, value in row.items()} for row in rows]
    random.Random(0).shuffle(rows)
    write("data.csv", rows)
    cli("stratify data.csv --target label --group user --extend old/extended")
    assert before.items() <= homes(column="user").items()


def test_groups_compare_as_people_mean_them(cli):
    spellings = ["{}", "{}.0", "P{}", "p{} ", "00{}"]
    values = [spelling.format(n) for spelling in spellings for n in range(1, 41)]
    cli("random --group g", write("data.csv", with_ids({"g": value} for value in values)))
    home = homes()
    assert manifest()["groups"] == 120 and manifest()["warnings"] == []
    assert all(home[n] == home[n + 40] and home[n + 80] == home[n + 120] for n in range(40))


def test_columns_that_hold_the_same_things_are_linked(cli):
    chains = [{"id": n, "parent_id": n - 1 if n % 4 else None} for n in range(200)]
    cli("random --group id --group parent_id", write("data.csv", chains))
    assert manifest()["groups"] == 50
    cli("random data.csv --independent -o parted")
    cli("check parted --group id --group parent_id", status=1)
    pairs = [{"a": f"{x}{n}", "b": f"{y}{n}"} for n in range(50) for x, y in ("xy", "yx")]
    cli("random --group a --group b -o pairs", write("pairs.csv", pairs))
    assert manifest("pairs")["groups"] == 50
    counters = [{"user": n, "device": n + 1} for n in range(50)]
    cli("random --group user --group device -o apart", write("apart.csv", counters))
    assert manifest("apart")["groups"] == 50


def test_a_group_that_is_named_on_its_first_row_only_stops(cli):
    rows = [{"sentence": n // 6 if n % 6 == 0 else "", "word": f"w{n}"} for n in range(300)]
    assert "fill it down" in cli("random --group sentence", write("data.csv", rows), status=2).err
