"""Splits that last: --key, --extend and replay."""

import json
import random
import shutil
from pathlib import Path

import pytest
import xxhash

from tests.helpers import (
    homes,
    manifest,
    numbered,
    parts,
    records,
    sizes,
    snapshot,
    warnings_of,
    write,
)

EXTEND = "stratify data.csv --target label --extend splits"


def is_balanced():
    record = manifest()
    return all(
        abs(part["classes"][name]["rows"] - whole["rows"] * part["rows"] / record["rows"]) < 1
        for part in record["parts"].values()
        for name, whole in record["classes"].items()
    )


def test_a_key_keeps_its_part_as_the_file_grows(cli):
    cli("random --key id", write("data.csv", {"id": range(1, 101)}))
    before = homes()
    cli("random --key id", write("data.csv", {"id": range(110, 0, -1)}))
    assert before.items() <= homes().items()


def test_the_documented_hash_gives_the_part(cli):
    cli("threeway --key id --seed 7", write("data.parquet", {"id": range(500)}))
    for key, part in homes().items():
        draw = xxhash.xxh3_64_intdigest(str(key).encode(), seed=7) / 2**64
        assert part == ("test" if draw < 0.15 else "val" if draw < 0.30 else "train")


def test_keys_that_cannot_work(cli):
    assert "line 3" in cli("random --key k", numbered(k=["a", " ", "b"]), status=2).err
    assert (
        "must stay together"
        in cli("random --key id --group k", numbered(k=[1, 1, 2]), status=2).err
    )


@pytest.mark.parametrize("first", [EXTEND, "stratify data.csv --target label"])
def test_extending_restores_sizes_and_balance_and_moves_no_row(cli, first):
    write("data.csv", rows := records(1000))
    cli(first)
    before = homes()
    rows += [
        row | ({"label": "new"} if row["id"] % 20 == 0 else {}) for row in records(500, 1, 1000)
    ]
    random.Random(0).shuffle(rows)
    write("data.csv", rows)
    assert cli(EXTEND).err == ""
    assert sizes() == [1200, 300] and is_balanced() and before.items() <= homes().items()


@pytest.mark.parametrize("first", [EXTEND, "stratify data.csv --target label"])
def test_unchanged_input_changes_no_bytes(cli, first):
    write("data.csv", records())
    cli(first)
    before = snapshot()
    cli(EXTEND)
    assert snapshot() == before


def test_a_missing_folder_starts_afresh(cli):
    write("data.csv", records())
    assert "afresh" in cli(EXTEND).err


def test_rows_and_groups_that_come_back_keep_their_parts(cli):
    line, rows = "threeway data.csv --group shop --extend splits", records(400)
    write("data.csv", rows)
    cli(line)
    shops = homes(column="shop")
    gone = set(list(shops)[::3])
    write("data.csv", [row for row in rows if row["shop"] not in gone])
    assert "matched no row" in cli(line).err
    write("data.csv", [row for row in rows if row["shop"] not in gone] + records(300, 1, 400))
    assert "matched no row" not in cli(line).err
    assert (
        homes(column="shop").items()
        >= {u: p for u, p in shops.items() if u in homes(column="shop")}.items()
    )
    write("data.csv", rows)
    cli(line)
    assert homes(column="shop") == shops


def test_edited_rows_match_by_id_and_resaved_ones_by_value(cli):
    write("data.csv", rows := records())
    cli(f"{EXTEND} --id id")
    before = homes()
    write("data.csv", [row | {"x": 0} for row in rows[::-1]])
    assert cli(f"{EXTEND} --id id").err == "" and homes() == before
    write("data.parquet", [row | {"x": 0.0, "added": 1} for row in rows])
    cli("stratify data.parquet --target label --extend splits -o later")
    assert homes("later") == before and "rows-unmatched" not in warnings_of("later")
    write("data.csv", [*rows, rows[0] | {"x": 1}])
    assert "line 2" in cli(f"{EXTEND} --id id", status=2).err


@pytest.mark.parametrize(
    "options",
    [
        "kfold -k 3 --test-size 0.2",
        "random --mark part",
        "random --duplicates spread",
        "random --format jsonl",
    ],
)
def test_other_kinds_of_split_extend(cli, options):
    write("data.csv", rows := records() + records(30))
    cli(f"{options} data.csv")
    cli(f"{options.replace('--mark part', '')} data.csv -o plain")
    before = {name: list(part.id) for name, part in parts("plain").items()}
    write("data.csv", rows + records(70, 1, 200))
    cli(f"{options.replace('--mark part', '')} data.csv --extend splits -o later")
    for name, part in parts("later").items():
        assert sorted(part.id[part.id < 200]) == sorted(before[name])
    assert sizes("later")[-1] == 60


def test_new_rows_that_tie_two_parts_are_named(cli):
    line = "random data.csv --group a --group b --extend splits"
    write("data.csv", {"a": range(10), "b": range(10)})
    cli(line)
    before, (train, test) = snapshot(), parts().values()
    write("data.csv", {"a": [*range(10), train.a[0]], "b": [*range(10), test.b[0]]})
    error = cli(line, status=2).err
    assert "new rows tie train and test" in error and "line 12" in error and snapshot() == before


def test_replay_of_an_extended_split_needs_the_ledger(cli):
    write("data.csv", records())
    cli(EXTEND)
    Path("splits/.splitcli-ledger").unlink()
    assert "ledger" in cli("replay splits", status=2).err


def test_replay_from_the_manifest_alone(cli):
    cli("threeway --target label", write("data.csv", records()))
    before = snapshot()
    for part in Path("splits").glob("*.csv"):
        part.unlink()
    cli("replay splits/manifest.json")
    assert snapshot() == before
    shutil.move("data.csv", "moved.csv")
    assert "does not exist" in cli("replay splits", status=2).err
    cli("replay splits moved.csv -o again")
    assert snapshot("again")["val.csv"] == before["val.csv"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda b: b + b"\n", "bytes"), (lambda b: b.replace(b"u1", b"u2"), "checksum")],
)
def test_replay_refuses_a_changed_input(cli, change, cause):
    cli("random", source := write("data.csv", records()))
    source.write_bytes(change(source.read_bytes()))
    assert cause in cli("replay splits -o again", status=2).err and not Path("again").exists()


def edit_manifest(**changes):
    Path("splits/manifest.json").write_text(json.dumps(manifest() | changes))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"seed": 1}, "fingerprint"), ({"manifest_version": 99}, "newer"), ({"parts": 3}, "damaged")],
)
def test_replay_refuses_an_edited_manifest(cli, change, cause):
    cli("random", write("data.csv", records()))
    edit_manifest(**change)
    assert cause in cli("replay splits -o again", status=2).err


def test_replay_refreshes_checksums_that_another_library_gave(cli):
    cli("random", write("data.parquet", records()))
    record, before = manifest(), snapshot()
    for name, part in record["parts"].items():
        part["files"][0]["checksum"] = "xxh3-128:0"
        Path(f"splits/{name}.parquet").unlink()
    edit_manifest(**record)
    cli("replay splits")
    assert snapshot() == before


def test_a_float_key_draws_alike_in_csv_and_parquet(cli):
    sources = [
        numbered(f"data.{suffix}", k=[n / 2 for n in range(50)]) for suffix in ("csv", "parquet")
    ]
    assert (
        len(
            {
                cli("random --key k --dry-run --json", source).json["fingerprint"]
                for source in sources
            }
        )
        == 1
    )


def test_extend_takes_over_from_scikit_learn(cli):
    cli("stratify --target label --like-sklearn", write("data.csv", records()))
    before = homes()
    write("data.csv", records() + records(50, 1, 200))
    cli(EXTEND)
    assert before.items() <= homes().items()
