"""The routes that rows take. Sizes choose one, and the output must not show it."""

import os
import random
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.formats.parquet.reader import ParquetChunk
from splitcli.write import copy
from splitcli.write.in_memory import LinesInMemory, preload
from splitcli.write.memory import Room
from tests.helpers import homes, manifest, parts, read, records, snapshot, write


@pytest.fixture
def many_buckets(tiny_chunks, limits):
    """Many buckets, which fit in memory."""
    limits(memory_budget=1 << 30)


def before_sorting(monkeypatch, action):
    """Runs `action` in the middle of a shuffle: the input is read, and no part is written."""
    begin = LinesInMemory.__init__

    def act_then_begin(*arguments):
        action()
        begin(*arguments)

    monkeypatch.setattr(LinesInMemory, "__init__", act_then_begin)


def long_texts(count=300):
    rng = random.Random(0)
    rows = records(count)
    for row in rows:
        row["note"] = rng.choice([None, "", "short", *[row["note"] * 300] * 9])
    return [*rows, *rows[:20]]


@pytest.mark.parametrize("command", ["threeway", "timeseries --time day", "kfold"])
@pytest.mark.parametrize("rows", [records(300), long_texts()], ids=["short", "long"])
def test_text_is_the_same_bytes_in_memory_and_spilled(
    cli, many_buckets, monkeypatch, limits, command, rows
):
    source = write("data.csv", rows)
    Path("data.csv.zst").write_bytes(pa.compress(source.read_bytes(), "zstd", asbytes=True))
    spills, new_file = [], Room.new_file
    monkeypatch.setattr(Room, "new_file", lambda room: spills.append(room) or new_file(room))
    cli(command, "data.csv.zst")  # each bucket is compressed on its own
    in_memory = snapshot()
    assert not spills
    for budget in (source.stat().st_size // 2, 0):
        spills.clear()
        limits(memory_budget=budget)
        cli(command, "data.csv.zst", "--force")
        assert spills and snapshot() == in_memory


@pytest.mark.parametrize("target", ["csv", "jsonl"])
def test_a_conversion_that_outgrows_its_memory_gives_the_same_bytes(
    cli, many_buckets, monkeypatch, limits, target
):
    source = write(
        "data.parquet", [{"n": n, "share": n / 7e9, "is_odd": n % 2 > 0} for n in range(900)]
    )
    cli(f"random {source} --format {target}")
    in_memory, preloads = snapshot(), []
    monkeypatch.setattr(
        copy, "preload", lambda *given: preloads.append(preload(*given)) or preloads[-1]
    )
    limits(memory_budget=45_000)  # enough for the numbers, but not for their text
    cli(f"random {source} --format {target} --force")
    assert snapshot() == in_memory
    assert [reader.lines for reader in preloads] == [None]


@pytest.mark.parametrize("change", [lambda b: b[:-1], lambda b: b.replace(b"\n7,", b"\n\n7,")])
def test_rows_that_do_not_lie_back_to_back(cli, many_buckets, change):
    cli("random", source := write("data.csv", records()))
    expected = snapshot()["train.csv"]
    source.write_bytes(change(source.read_bytes()))
    cli("random", source)
    assert snapshot()["train.csv"] == expected


def test_a_program_that_opens_the_input_is_not_blocked_and_stops_nothing(
    cli, many_buckets, monkeypatch
):
    source, opened = write("data.csv", records()), []
    flags = os.O_RDWR | getattr(os, "O_NONBLOCK", 0)  # so that being blocked is an error
    before_sorting(monkeypatch, lambda: opened.append(os.open(source, flags)))
    cli("random", source)
    (descriptor,) = opened
    os.close(descriptor)
    assert len(homes()) == 200


@pytest.mark.parametrize("mode", ["wb", "ab"], ids=["cut short", "grown"])
def test_an_input_that_changes_during_a_shuffle_is_an_error(cli, many_buckets, monkeypatch, mode):
    source = write("data.csv", records())

    def change():
        with source.open(mode) as file:
            file.write(b"1,2023-01-01,u1,1.0,plain,a\n")

    before_sorting(monkeypatch, change)
    assert "changed while" in cli("random", source, status=2).err
    assert not Path("splits").exists()


@pytest.mark.parametrize("order", ["shuffle", "input"])
def test_long_parquet_text_is_decoded_once(
    cli, many_buckets, either_way, monkeypatch, limits, order
):
    source, decode, decoded = write("data.parquet", long_texts()), ParquetChunk.decode, []

    def noting(chunk, names, rows=None, is_head=False):
        decoded.extend([chunk.first_row] * ("note" in names and not is_head))
        return decode(chunk, names, rows, is_head)

    limits(least_coded_rows=1000)
    monkeypatch.setattr(ParquetChunk, "decode", noting)
    cli(f"stratify {source} --target label --ignore id --ignore x --order {order}")
    assert sorted(decoded) == list(range(0, 320, 64))
    written = [
        row for part in parts() for row in pq.read_table(f"splits/{part}.parquet").to_pylist()
    ]
    assert sorted(written, key=str) == sorted(long_texts(), key=str)
    assert not set(parts()["train"].id) & set(parts()["test"].id)


@pytest.mark.parametrize("order", ["shuffle", "input"])
def test_row_groups_from_several_threads_make_one_sound_file(
    cli, many_buckets, either_way, monkeypatch, order
):
    rows = [{**row, **{f"c{n}": [n, row["id"]] for n in range(15)}} for row in records(2000)]
    source, train = write("data.parquet", rows), "splits/train.parquet"
    written = []
    for threads in "15":
        monkeypatch.setenv("SPLITCLI_THREADS", threads)
        cli(f"random {source} --order {order}")
        written.append(snapshot())
    assert written[0] == written[1]
    footer = pq.read_metadata(train)
    groups = [footer.row_group(at) for at in range(footer.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    starts = [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks]
    end = Path(train).stat().st_size - footer.serialized_size - 8
    assert len(groups) > 15 and starts[0] == 4
    assert [b - a for a, b in pairwise([*starts, end])] == [c.total_compressed_size for c in chunks]
    assert footer.num_rows == sum(group.num_rows for group in groups) == 1600
    assert groups[1].total_byte_size == sum(
        chunk.total_uncompressed_size
        for chunk in chunks[footer.num_columns :][: footer.num_columns]
    )
    assert pq.read_table(train).to_pylist() == [rows[at] for at in read(train).id]
    late = duckdb.sql(f"select id, c3 from '{train}' where id > 1900").fetchall()  # by statistics
    assert sorted(late) == [(at, [3, at]) for at in sorted(read(train).id) if at > 1900]


def test_text_that_a_dictionary_hides_counts_at_its_full_size(cli, monkeypatch):
    notes = [f"{n % 400} " * 100 for n in range(4000)]
    pq.write_table(pa.table({"id": range(4000), "note": notes}), "data.parquet")
    chunks = []
    monkeypatch.setattr(ParquetChunk, "cached_batches", lambda chunk, _: chunks.append(chunk))
    cli("random data.parquet")
    stored = pq.read_metadata("data.parquet").row_group(0).total_byte_size
    assert chunks[0].size >= sum(map(len, notes)) > 5 * stored


def test_short_labels_are_told_apart_by_every_byte(cli):
    labels = ["", "a", "a\0", "b", "é", "positive", "positivf"]
    Path("data.csv").write_text("id,y\n" + "".join(f"{n},{labels[n % 7]}\n" for n in range(700)))
    cli("stratify data.csv --target y")
    assert {y: entry["rows"] for y, entry in manifest()["classes"].items()} == dict.fromkeys(
        labels, 100
    )


def test_parquet_whose_reader_is_large_is_read_a_chunk_at_a_time_with_the_same_result(
    cli, many_buckets, monkeypatch, limits
):
    cli("random", write("data.parquet", records(1000)), "--order", "input")
    expected, decode, readers, most = snapshot(), ParquetChunk.decode, set(), []

    def noting(chunk, names, rows=None, is_head=False):
        readers.update([] if is_head else [chunk])
        most.append(len(readers))
        try:
            yield from decode(chunk, names, rows, is_head)
        finally:  # a sample stops reading at its last row
            readers.discard(chunk)

    monkeypatch.setenv("SPLITCLI_THREADS", "4")
    limits(readers_bytes=1)
    monkeypatch.setattr(ParquetChunk, "decode", noting)
    cli("random data.parquet --order input")
    assert snapshot() == expected and max(most) == 1


def test_lists_that_begin_alike_are_not_repeats(cli, tiny_chunks):
    rows = [{"vector": [n // 2] * 40 + [n % 2]} for n in range(40)]
    rows += [{"vector": [n] * 41} for n in range(100, 1000)]
    cli("random --duplicates drop", write("data.parquet", [*rows, *rows[:3]]))
    assert manifest()["dropped"] == {"duplicate": 3}
