import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitcli
from tests.helpers import SHARED, needs_shared, read, records, write

PARTS = ["splits/train.parquet", "splits/test.parquet"]


def by_duckdb(*paths):
    query = f"select t::varchar from read_parquet({list(map(str, paths))}) t order by 1"
    return duckdb.connect(config={"autoinstall_known_extensions": False}).sql(query).fetchall()


def codecs(path):
    group = pq.read_metadata(path).row_group(0)
    return [
        group.column(at).compression.replace("UNKNOWN", "LZ4") for at in range(group.num_columns)
    ]


def assert_untouched(source):
    def rows(*paths):
        tables = [pq.ParquetFile(path).read() for path in paths]
        return sorted(repr(row) for table in tables for row in table.to_pylist())

    def described(path):
        """The schema and the metadata, but for GeoParquet's, which describes the rows."""
        schema, entries = pq.read_schema(path), pq.read_metadata(path).metadata or {}
        if b"geo" in entries:
            return schema.remove_metadata(), set(entries)
        return schema, entries

    for part in PARTS:
        (schema, entries), (old_schema, old_entries) = described(part), described(source)
        assert schema.equals(old_schema, check_metadata=True) and entries == old_entries
        assert codecs(part) == codecs(source)
    assert rows(*PARTS) == rows(source)


@needs_shared
@pytest.mark.parametrize("source", sorted(SHARED.glob("parquet/*.parquet")), ids=lambda p: p.stem)
def test_public_files(cli, either_way, source):
    if pq.read_metadata(source).num_rows < 2 or source.stem == "int96_from_spark":
        assert (
            source.name in cli("random", source, status=2).err
            or source.stem == "old_list_structure"
        )
        return
    cli(
        "random --duplicates",
        "spread" if source.stem == "rle_boolean_encoding" else "together",
        source,
    )
    assert_untouched(source)
    cli("check splits")
    try:
        expected = by_duckdb(source)
    except duckdb.Error:
        return  # Hadoop's LZ4
    assert by_duckdb(*PARTS) == expected


@pytest.mark.parametrize("order", ["shuffle", "input"])
def test_many_types(cli, tiny_chunks, either_way, order):
    count = 300
    columns = {
        "big": pa.array([9007199254740993, None] * 150),
        "kind": pa.DictionaryArray.from_arrays(
            pa.array([2, 0, None] * 100, "int8"), ["z", "unused", "a"], ordered=True
        ),
        "money": pa.array([Decimal(n) / 100 for n in range(count)], pa.decimal128(20, 2)),
        "when": pa.array(range(count), pa.timestamp("ns", "Europe/Paris")),
        "seconds": pa.array(range(count), pa.timestamp("s")),
        "half": pa.array([0.5, float("nan")] * 150, pa.float32()).cast(pa.float16()),
        "long": pa.array(["x", None] * 150, pa.large_string()),
        "view": pa.array(["x", "y"] * 150, pa.string_view()),
        "vector": pa.array([[1.0, 2.0]] * count, pa.list_(pa.float32(), 2)),
        "pairs": pa.array([[("k", n)] for n in range(count)], pa.map_(pa.string(), pa.int32())),
        "a.b": pa.array([{"x": n, "y": [None]} for n in range(count)]),
        "uuid": pa.array([n.to_bytes(16) for n in range(count)], pa.uuid()),
        "nothing": pa.nulls(count),
    }
    table = pa.table(columns).replace_schema_metadata({"owner": "lab"})
    pq.write_table(
        table, "data.parquet", row_group_size=70, compression={"big": "zstd", "money": "gzip"}
    )
    cli(f"stratify data.parquet --target kind --order {order}")
    assert_untouched("data.parquet")
    cli("check splits")


def test_repeated_text_stays_text_and_stays_small(cli):
    source = write("data.parquet", records(5000))
    pq.write_table(pq.read_table(source), source)
    cli("random", source)
    assert pq.read_schema(PARTS[0]) == pq.read_schema(source) and by_duckdb(*PARTS) == by_duckdb(
        source
    )
    assert sum(Path(part).stat().st_size for part in PARTS) < 1.2 * source.stat().st_size


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_beyond_nanoseconds(cli, either_way, store_schema):
    times = [
        datetime(9999, 12, 31),
        datetime(1500, 1, 1, 1, 2, 3, 456789),
        datetime(2024, 1, 1),
        None,
    ]
    table = pa.table({"t": pa.array(times, pa.timestamp("us")), "id": range(4)})
    pq.write_table(
        table, "data.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    cli("random data.parquet")
    assert by_duckdb(*PARTS) == by_duckdb("data.parquet")
    assert pq.read_metadata(PARTS[0]).schema.column(0).physical_type == "INT96"


def test_a_type_that_cannot_be_carried_is_refused(cli):
    duckdb.sql("copy (select range, to_days(range::int) as wait from range(9)) to 'data.parquet'")
    assert "'wait'" in cli("random data.parquet", status=2).err


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10),
        pd.RangeIndex(10, name="row"),
        pd.RangeIndex(100, 120, 2),
        pd.Index(list("abcdefghij")),
    ],
)
def test_pandas_index(cli, either_way, index):
    frame = pd.DataFrame({"x": range(10)}, index)
    frame.to_parquet("data.parquet")
    cli("random data.parquet")
    for part in map(pd.read_parquet, PARTS):
        is_default = index.name is None and index[0] == 0
        assert list(part.index) == list(range(len(part)) if is_default else index[part.x])
        assert (part.index.name, list(part)) == (index.name, ["x"])
    cli("check splits")


def everything(cli, source, to):
    cli(f"random {source} --format {to} --mark part --force")
    return Path(f"splits/data.{to}")


def test_text_becomes_numbers_only_when_nothing_is_lost(cli):
    columns = {
        "zip": ["007", "12"],
        "version": ["1.10", "1.1"],
        "power": ["1e5", "2"],
        "huge": ["12345678901234567890", "1"],
        "fine": ["0.12345678901234567891", "1"],
        "gaps": ["NA", "1"],
        "big": ["9007199254740993", ""],
        "x": ["41.0", "3.38e-05"],
        "price": ["12.50", "3.00"],
        "flag": ["true", "false"],
    }
    source = write("data.csv", columns)
    expected = columns | {
        "big": [9007199254740993, None],
        "x": [41.0, 3.38e-05],
        "price": [12.5, 3.0],
        "flag": [True, False],
    }
    assert (
        pq.read_table(everything(cli, source, "parquet")).drop_columns("part").to_pydict()
        == expected
    )
    lines = [json.loads(line) for line in everything(cli, source, "jsonl").read_text().splitlines()]
    assert {name: [line[name] for line in lines] for name in columns} == expected


@pytest.mark.parametrize("to", ["csv", "tsv", "parquet", "jsonl"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_every_conversion(cli, tiny_chunks, suffix, to):
    source = write(f"data.{suffix}", records(100))
    assert read(everything(cli, source, to)).drop(columns="part").equals(read(source))
    cli("check splits")


def test_nested_values_convert(cli):
    rows = [{"tags": ["a"], "at": {"x": 1.5}}, {"tags": [], "at": {"x": 2.0}}]
    assert (
        pq.read_table(
            everything(cli, write("a.jsonl", rows), "parquet"), columns=["tags", "at"]
        ).to_pylist()
        == rows
    )
    assert (
        read(everything(cli, write("b.parquet", rows), "jsonl"))
        .drop(columns="part")
        .to_dict("records")
        == rows
    )


@pytest.mark.parametrize(
    ("source", "values", "to"),
    [
        ("a.parquet", [1.0, float("nan")], "jsonl"),
        ("a.parquet", [b"\xff", b"a"], "csv"),
        ("a.jsonl", [1, "1"], "parquet"),
    ],
)
def test_a_conversion_that_would_change_a_value_is_refused(cli, source, values, to):
    assert (
        "'v'"
        in cli(f"random --format {to}", write(source, {"id": [1, 2], "v": values}), status=2).err
    )
    assert not Path("splits").exists()


def test_uuids_convert_to_their_usual_text(cli):
    duckdb.sql("copy (select uuid() as id from range(9)) to 'data.parquet'")
    expected = [text for (text,) in duckdb.sql("select id::varchar from 'data.parquet'").fetchall()]
    assert list(read(everything(cli, "data.parquet", "jsonl")).id) == expected


@pytest.mark.parametrize("line", ["stratify --target c", "random --order input"])
def test_row_groups_with_categories_of_their_own(cli, either_way, line):
    kind, names = pa.dictionary(pa.int8(), pa.string()), [f"c{n // 3}" for n in range(600)]
    with pq.ParquetWriter("data.parquet", pa.schema({"id": pa.int64(), "c": kind})) as writer:
        for rows in (range(300), range(300, 600)):
            codes = pa.array(names[rows.start : rows.stop]).cast(kind)
            writer.write_table(pa.table({"id": rows, "c": codes}))
    cli(line, "data.parquet")
    written = pq.read_table(["splits/train.parquet", "splits/test.parquet"])
    assert written.sort_by("id")["c"].to_pylist() == names
    cli("check splits --skip unseen-class")
    cli("random data.parquet --duplicates similar --format csv -o text")
    in_memory = splitcli.split_table(pq.read_table("data.parquet"), order="input").values()
    assert pa.concat_tables(in_memory).sort_by("id")["c"].to_pylist() == names


def test_categories_that_fit_keep_their_narrow_codes(cli, either_way):
    frame = pd.DataFrame(
        {"id": range(300), "c": pd.Categorical(list("abc") * 100, list("cba"), True)}
    )
    frame.to_parquet("data.parquet", row_group_size=100)
    cli("stratify data.parquet --target c")
    assert pq.read_schema("splits/test.parquet") == pq.read_schema("data.parquet")
    assert pd.read_parquet("splits/test.parquet").c.dtype == frame.c.dtype
