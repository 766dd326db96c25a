"""Parquet that is copied by columns must come out as it would by rows."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.write.by_columns import ByColumns
from splitcli.write.memory import Room
from tests.helpers import manifest, records, snapshot


def features(count=600):
    rng = random.Random(3)

    def column(draw, kind):
        return pa.array([draw() if rng.random() < 0.8 else None for _ in range(count)], kind)

    kinds = {
        "f": (rng.random, pa.float32()),
        "i": (lambda: rng.randrange(9), pa.int8()),
        "flag": (lambda: rng.random() < 0.5, pa.bool_()),
        "word": (lambda: rng.choice(["a", "", "a longer word"]), pa.string()),
        "blob": (lambda: rng.randbytes(rng.randrange(40)), pa.large_binary()),
        "list": (lambda: [{"a": 1, "b": None}] * rng.randrange(3), None),
        "none": (lambda: None, pa.string()),
    }
    table = pa.Table.from_pylist(records(count))
    for at in range(3):
        for name, (draw, kind) in kinds.items():
            table = table.append_column(f"{name}.{at}", column(draw, kind))
    return table


def written():
    return {
        name: [
            row
            for file in part["files"]
            for row in pq.ParquetFile(f"splits/{file['path']}").read().to_pylist()
        ]
        for name, part in manifest()["parts"].items()
    }


@pytest.fixture
def waves_by_columns(tiny_blocks, monkeypatch):
    calls, write = [], ByColumns.write
    monkeypatch.setattr(ByColumns, "write", lambda *all: (calls.append(1), write(*all)))
    return calls


@pytest.mark.parametrize("source", ["data.parquet", "shards"])
@pytest.mark.parametrize(
    "line",
    [
        "threeway --target label",
        "random --order input --duplicates drop",
        "timeseries --time day --gap 3d",
        "kfold -k 7 --group shop",
    ],
)
def test_the_same_rows_in_the_same_order(cli, waves_by_columns, limits, line, source):
    table = features()
    pq.write_table(table, "data.parquet", row_group_size=250)
    Path("shards").mkdir()
    for at in range(3):
        pq.write_table(table.slice(200 * at, 200), f"shards/{at}.parquet")
    limits(shard_bytes=40_000)
    cli(line, source)
    by_columns, waves = written(), len(waves_by_columns)
    shards = len(next(iter(manifest()["parts"].values()))["files"])
    cli("check splits --skip overlap")
    limits(most_rows_by_columns=0)
    cli(line, source)
    assert written() == by_columns and (shards > 1) == (source == "shards")
    assert len(waves_by_columns) == waves == 1 + line.startswith("kfold")


def test_columns_that_wait_on_disk_give_the_same_bytes(cli, tiny_blocks, monkeypatch):
    pq.write_table(features(), "data.parquet")
    cli("random data.parquet")
    expected, files, new_file = snapshot(), [], Room.new_file
    monkeypatch.setattr("splitcli.write.by_columns.room_beside", lambda taken: 3000)
    monkeypatch.setattr(Room, "new_file", lambda room: files.append(1) or new_file(room))
    cli("random data.parquet")
    assert files and snapshot() == expected


def test_a_column_too_large_for_memory_goes_by_rows(cli, waves_by_columns, limits):
    pq.write_table(features(), "data.parquet")
    limits(memory_budget=5000)
    cli("random data.parquet")
    assert not waves_by_columns and sum(map(len, written().values())) == 600


def test_repeated_and_dotted_names_keep_their_columns(cli, either_way):
    columns = [range(50), [{"b": -n} for n in range(50)], map(str, range(50)), range(50, 100)]
    table = pa.table(list(map(pa.array, map(list, columns))), names=["x", "a", "a.b", "x"])
    pq.write_table(table, "data.parquet")
    cli("random data.parquet --group a.b")
    test = pq.ParquetFile("splits/test.parquet").read()
    assert len(test) == 10 and test.equals(table.take(test.column(0)))


def test_row_groups_are_as_large_as_the_inputs(cli, tiny_blocks, limits):
    limits(parquet_chunk_bytes=1, least_group_bytes=1)
    pq.write_table(features(), "data.parquet", row_group_size=60)
    cli("random data.parquet")
    footer = pq.read_metadata("splits/train.parquet")
    assert [footer.row_group(at).num_rows for at in range(footer.num_row_groups)] == [60] * 8


def test_sorted_ids_of_one_part_are_not_stored_in_another(cli, either_way):
    shops = [f"shop-{n // 20:04}" for n in range(20_000)]
    pq.write_table(
        pa.table({"shop": shops, "n": range(20_000)}), "data.parquet", compression="none"
    )
    cli("random data.parquet --group shop")
    held_out = pq.read_table("splits/test.parquet")["shop"].unique().to_pylist()
    train = Path("splits/train.parquet").read_bytes()
    assert not any(shop.encode() in train for shop in held_out)
