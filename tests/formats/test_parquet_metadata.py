"""What a part's footer says of its types, schema and rows is true."""

import json
import shutil
import struct
from datetime import datetime
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.formats.parquet import thrift
from tests.helpers import ROOT, SHARED, needs_shared, numbered

SPARK = "org.apache.spark.sql.parquet.row.metadata"
PARTS = ["splits/train.parquet", "splits/test.parquet"]


def save(path, metadata, first=0, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"id": range(first, first + 20), **columns})
    entries = {key: json.dumps(value) for key, value in metadata.items()}
    pq.write_table(table.replace_schema_metadata(entries), path)
    return path


def stored(key):
    """An entry of the first part, which its footer and its Arrow schema must agree on."""
    part = min(Path("splits").rglob("*.parquet"))
    in_footer = pq.read_metadata(part).metadata.get(key.encode())
    assert in_footer == (pq.read_schema(part).metadata or {}).get(key.encode())
    return in_footer and json.loads(in_footer)


def spark_schema(**kinds):
    fields = [{"name": n, "type": k, "nullable": True, "metadata": {}} for n, k in kinds.items()]
    return {"type": "struct", "fields": fields}


def hugging_face(**kinds):
    features = {name: {"dtype": kind, "_type": "Value"} for name, kind in kinds.items()}
    return {"info": {"features": features}}


DESCRIBED = {
    SPARK: spark_schema(id="long", x="long"),
    "parquet.avro.schema": {"type": "record", "name": "row", "fields": []},
    "huggingface": hugging_face(id="int64", x="int64"),
    "owner": "lab",
}


def test_descriptions_of_an_unchanged_schema_stay(cli):
    cli("random", save("a.parquet", DESCRIBED, x=range(20)))
    assert {key: stored(key) for key in DESCRIBED} == DESCRIBED


@pytest.mark.parametrize(
    ("line", "spark", "arrow"),
    [("random --mark m", "string", "string"), ("kfold -k 2 --mark m", "long", "int64")],
)
def test_descriptions_gain_hive_columns_and_the_mark(cli, line, spark, arrow):
    save("t/year=2024/a.parquet", DESCRIBED, x=range(20))
    cli(line, "t")
    assert stored(SPARK) == spark_schema(id="long", x="long", year="long", m=spark)
    assert stored("huggingface") == hugging_face(id="int64", x="int64", year="int64", m=arrow)
    assert stored("parquet.avro.schema") is None and stored("owner") == "lab"


def test_descriptions_follow_a_scaled_column(cli):
    cli("random -o raw", save("a.parquet", DESCRIBED, x=range(20)))
    cli("scale raw --column x -o splits")
    assert stored(SPARK) == spark_schema(id="long", x="double")
    assert stored("huggingface") == hugging_face(id="int64", x="float64")
    assert stored("parquet.avro.schema") is None


def test_what_is_true_of_only_the_old_rows_is_dropped(cli):
    for at in range(2):
        entries = {"shard": at, "owner": "lab", "huggingface": {"fingerprint": "abc"}}
        save(f"t/{at}.parquet", entries, 20 * at)
    cli("random t")
    assert (stored("shard"), stored("owner"), stored("huggingface")) == (None, "lab", {})


@pytest.mark.parametrize("key", ["geo", "huggingface"])
def test_a_note_under_a_known_key_stays(cli, key):
    cli("random --mark m", save("a.parquet", {key: "Europe"}))
    assert stored(key) == "Europe"


def test_shards_that_number_their_classes_differently_are_refused(cli):
    for at, names in enumerate((["cat", "dog"], ["dog", "cat"])):
        entry = {"info": {"features": {"y": {"names": names, "_type": "ClassLabel"}}}}
        save(f"t/{at}.parquet", {"huggingface": entry}, 20 * at, y=[0, 1] * 10)
    assert "class names" in cli("random t", status=2).err


def geo_shards(*columns):
    for at, column in enumerate(columns):
        entry = {"primary_column": "g", "columns": {"g": {"encoding": "WKB", **column}}}
        points = [struct.pack("<bIdd", 1, 1, at, row) for row in range(20)]
        save(f"t/{at}.parquet", {"geo": entry}, 20 * at, g=points)


def crs(code, name=""):
    return {"crs": {"name": name, "id": {"authority": "EPSG", "code": code}}}


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        ([["Point"], ["Point"]], ["Point"]),
        ([["Point"], ["Polygon"]], []),
        ([["Point", "Polygon"]], []),
    ],
)
def test_geoparquet_claims_nothing_that_a_part_may_lack(cli, kinds, expected):
    geo_shards(*({"geometry_types": one, "bbox": [0, 0, 0, 19], **crs(3857)} for one in kinds))
    cli("random t")
    assert stored("geo")["columns"]["g"] == {
        "encoding": "WKB",
        "geometry_types": expected,
        **crs(3857),
    }


@pytest.mark.parametrize("other", [crs(3857), {"crs": None}, {"edges": "spherical"}])
@pytest.mark.parametrize("options", ["", "--format csv"])
def test_geometries_on_different_maps_are_refused(cli, other, options):
    geo_shards(crs(4326), other)
    error = cli(f"random t {options}", status=2).err
    assert "0.parquet" in error and "1.parquet" in error and "'g'" in error


def test_spellings_of_one_reference_system_agree(cli):
    geo_shards(crs(4326, "WGS 84") | {"orientation": "counterclockwise"}, crs(4326, "WGS84"), {})
    cli("random t")
    assert stored("geo")["columns"]["g"] == {"encoding": "WKB", **crs(4326, "WGS 84")}


@needs_shared
def test_shards_from_geopandas(cli):
    cli("random", SHARED / "engines/geo-shards")
    column = stored("geo")["columns"]["geometry"]
    assert column["geometry_types"] == [] and "bbox" not in column
    assert "EPSG:3857" in cli("random -o other", SHARED / "engines/geo-two-crs", status=2).err


def test_hive_nulls_are_null_and_empty_text_is_not(cli):
    for at, value in enumerate(["Graz", "__HIVE_DEFAULT_PARTITION__", ""]):
        save(f"t/city={value}/a.parquet", {}, 20 * at)
    for options in ("", "--format jsonl"):
        cli(f"random t --mark m --force {options}")
        (part,) = Path("splits/data").iterdir()
        rows = duckdb.sql(f"select city from '{part}' order by id").fetchall()
        assert rows[::20] == [("Graz",), (None,), ("",)]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("boolean", [True, False], ["true", "false"]),
        ("Float64", [0.5, 1.5], ["0.5", "1.5"]),
        ("Int8", [1, None], [1, None]),
        ("string", ["1", "2"], [1, 2]),
        ("category", ["a", "b"], ["a", "b"]),
        ("datetime64[s]", ["2024-01-01"] * 2, ["2024-01-01 00:00:00"] * 2),
    ],
)
def test_pandas_opens_the_parts_of_what_it_partitioned(cli, kind, values, expected):
    frame = pd.DataFrame({"id": range(20), "k": pd.Series(values * 10, dtype=kind)})
    frame.to_parquet("t", partition_cols=["k"])
    cli("random t")
    rows = pd.concat(map(pd.read_parquet, ["splits/train", "splits/test"])).sort_values("id")
    assert [None if pd.isna(value) else value for value in rows.k] == expected * 10


def test_a_stored_split_replays_what_is_now_refused_or_null(cli):
    shutil.copytree(ROOT / "tests/fixtures/two-maps", "old")
    cli("replay old/splits")
    test = pq.read_table("old/splits/test").to_pydict()
    assert {name: test[name] for name in ("id", "city")} == json.loads(
        Path("old/test.json").read_text()
    )


def edit_schema(path, changes):
    """Sets fields of the named schema elements, to make files that Arrow can't write."""
    file = Path(path).read_bytes()
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    cursor = thrift.Cursor(file[start:-8])
    next(cursor.fields(2))
    count = cursor.items()
    footer = cursor.data[: cursor.at]
    for element in [cursor.struct() for _ in count]:
        footer += thrift.struct(element | changes.get(thrift.text(element[4].data), {}))
    footer += cursor.data[cursor.at :]
    Path(path).write_bytes(file[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


def converted_type(number):
    return {6: thrift.Value(5, thrift.integer(number))}


def assert_same_for_duckdb(source):
    def seen(paths):
        table = f"read_parquet({list(map(str, paths))})"
        kinds = duckdb.sql(f"describe select * from {table}").fetchall()
        return kinds, duckdb.sql(f"select t::varchar from {table} t order by 1").fetchall()

    assert seen(PARTS) == seen([source])
    for part in PARTS:
        assert pq.read_schema(part) == pq.read_schema(source)
        before, after = (pq.read_metadata(path).schema for path in (source, part))
        assert [one.physical_type for one in before] == [one.physical_type for one in after]


def test_enums_stay_enums(cli, either_way):
    colours = [b"red", b"green"] * 10
    table = pa.table({"id": range(20), "c": colours, "cs": [[one] for one in colours]})
    pq.write_table(table, "a.parquet", store_schema=False)
    edit_schema("a.parquet", {"c": converted_type(4), "element": converted_type(4)})
    cli("stratify a.parquet --target c")
    assert_same_for_duckdb("a.parquet")
    assert duckdb.sql(f"select distinct typeof(c) from '{PARTS[0]}'").fetchall() == [("VARCHAR",)]


def test_variants_stay_variants_or_are_refused(cli, either_way):
    rows = "select range as id, {'n': range}::variant as v, range::variant as w from range(20)"
    duckdb.sql(f"copy ({rows}) to 'a.parquet'")
    cli("random a.parquet")
    assert_same_for_duckdb("a.parquet")
    assert "VARIANT" in cli("random a.parquet --format jsonl -o text", status=2).err


def test_int96_beside_int64_timestamps(cli, either_way):
    times = [datetime(2024, 1, day) for day in range(1, 21)]
    micros = [1_700_000_000_000_000 + row for row in range(20)]
    nested = [[{"old": old, "new": new}] for old, new in zip(times, micros, strict=True)]
    table = pa.table({"old": times, "new": micros, "both": nested})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    edit_schema("a.parquet", {"new": converted_type(10)})
    cli("timeseries a.parquet --time new")
    assert_same_for_duckdb("a.parquet")


@needs_shared
@pytest.mark.parametrize(
    "name", ["enum.parquet", "duckdb-variant.parquet", "spark-two-timestamps/*.parquet"]
)
def test_types_from_other_engines(cli, either_way, name):
    (source,) = (SHARED / "engines").glob(name)
    cli("random", source)
    assert_same_for_duckdb(source)


def claim_rows(path, rows):
    """Makes the footer of a file of 77 rows give another count, wherever it gives that one."""
    file = numbered(path, x=[1] * 77).read_bytes()
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    footer = file[start:-8]
    for true in (77, 64):  # of the file, and of its first row group
        header = thrift.field(1, thrift.I64)
        footer = footer.replace(header + thrift.integer(true), header + thrift.integer(rows))
    Path(path).write_bytes(file[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    return path


@pytest.mark.parametrize("counts", [[2_200_000_000], [1_200_000_000] * 2])
def test_too_many_rows_are_refused_from_the_footer(cli, counts):
    files = [claim_rows(f"{at}.parquet", rows) for at, rows in enumerate(counts)]
    assert "the limit is 2,147,483,647" in cli("random", *files, status=2).err


@pytest.mark.parametrize("options", ["", "--duplicates spread"])
def test_a_footer_that_promises_rows_which_are_not_there(cli, either_way, options):
    assert "damaged" in cli(f"random {options}", claim_rows("a.parquet", 500), status=2).err
    assert not Path("splits").exists()
