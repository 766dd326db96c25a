"""Spark reads the parts of what it wrote, with the same types and values."""

import os
import sys
from pathlib import Path

import pytest

from tests.helpers import SHARED, findings, needs_shared

pytestmark = pytest.mark.tools

PARTS = ("splits/train", "splits/test")
ROWS = "select id, int(id * 3) as x, 2023 + int(id % 3) as year from range(90)"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Europe/Vienna",  # so that a lost time zone shows
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def read(spark, *paths):
    # The JVM keeps the working folder in which it started.
    return spark.read.parquet(*map(os.path.abspath, paths))


def save(frame, *partition_by):
    frame.write.parquet(os.path.abspath("table"), partitionBy=list(partition_by))
    return "table"


def cells(frame):
    return sorted(row.cells for row in frame.selectExpr("to_json(struct(*)) as cells").collect())


def assert_same(spark, source):
    before, after = read(spark, source), read(spark, *PARTS)
    assert after.dtypes == before.dtypes
    assert cells(after) == cells(before)


def test_partition_columns_and_their_nulls(cli, spark):
    table = spark.sql(ROWS).selectExpr("*", "if(id % 2 = 0, 'New York', null) as city")
    cli("stratify --target year", save(table, "year", "city"))
    after = read(spark, *PARTS)
    assert after.columns == ["id", "x", "year", "city"]
    assert cells(after) == cells(table)


@pytest.mark.parametrize(
    ("line", "values"), [("random", {"train", "test"}), ("kfold -k 3", {1, 2, 3})]
)
def test_the_mark(cli, spark, line, values):
    cli(line, save(spark.sql(ROWS)), "--mark", "part")
    after = read(spark, "splits/data")
    assert {row.part for row in after.collect()} == values
    assert cells(after.drop("part")) == cells(spark.sql(ROWS))


def test_a_scaled_column(cli, spark):
    cli("random -o raw", save(spark.sql(ROWS)))
    cli("scale raw --column x -o splits")
    train = read(spark, "splits/train")
    assert dict(train.dtypes) == {"id": "bigint", "x": "double", "year": "int"}
    moments = train.selectExpr("avg(x)", "stddev_pop(x)").first()
    assert tuple(moments) == pytest.approx((0, 1))


def test_types_that_only_sparks_own_schema_knows(cli, spark):
    from pyspark.ml.functions import array_to_vector

    table = spark.sql(ROWS).selectExpr("*", "array(double(id)) as v", "make_ym_interval(x) as age")
    cli("random --mark part", save(table.withColumn("v", array_to_vector("v"))))
    assert read(spark, "splits/data").dtypes == [*read(spark, "table").dtypes, ("part", "string")]


@pytest.mark.parametrize(
    "columns",
    [
        "timestamp_seconds(id) as a, cast(timestamp_seconds(id) as timestamp_ntz) as b",
        "array(struct(timestamp_seconds(id) as a, timestamp_ntz'2024-01-31 12:00' as b)) as s",
        "map('k', timestamp_ntz'2024-01-31 12:00') as m, timestamp'9999-12-30' as far",
        "parse_json(concat('{\"n\":', id, '}')) as v, array(cast(id as variant)) as vs",
    ],
)
def test_types_that_arrow_does_not_write(cli, spark, columns):
    cli("random", save(spark.sql(f"select id, {columns} from range(40)")))
    assert_same(spark, "table")


def test_check_finds_a_leak_between_partitions(cli, spark):
    train = spark.sql(ROWS).selectExpr("*", "'train' as split")
    test = spark.sql(ROWS).where("id < 12").selectExpr("*", "'test' as split")
    result = cli("check --json", save(train.union(test), "split", "year"), status=1)
    assert [finding["rows"] for finding in findings(result, "overlap")] == [12]


@needs_shared
@pytest.mark.parametrize("name", ["enum.parquet", "duckdb-variant.parquet", "spark-two-timestamps"])
def test_files_from_other_engines(cli, spark, name):
    source = SHARED / "engines" / name
    cli("random", source)
    parts = [path for path in Path("splits").iterdir() if path.stem in ("train", "test")]
    before, after = read(spark, source), read(spark, *parts)
    assert after.dtypes == before.dtypes and cells(after) == cells(before)
