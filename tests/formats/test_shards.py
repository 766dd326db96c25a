import os
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.dataset
import pytest

from tests.helpers import homes, manifest, parts, records, sizes, snapshot, spawn, write

ROWS = records(240) + records(20)


def shards(suffix, rows=ROWS, size=20):
    for at in range(0, len(rows), size):
        write(f"table/part-{at // size}.{suffix}", rows[at : at + size])
    for clutter in ("_SUCCESS", ".hidden", "part-0.crc", "_temporary/part-0.csv"):
        write(f"table/{clutter}", {"junk": [1]})
    Path(f"table/part-99.{suffix}").touch()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "line",
    [
        "stratify --target label --group shop",
        "timeseries --time day",
        "kfold -k 2 --order input --independent",
    ],
)
def test_shards_split_like_the_one_file(cli, limits, suffix, line):
    limits(shard_bytes=2000, least_task_bytes=3000, least_bucket_bytes=500)
    shards(suffix)
    cli(line, write(f"one.{suffix}", ROWS), "-o", "one")
    names = sorted(map(str, Path("table").glob(f"part-*.{suffix}")), reverse=True)
    for inputs in (["table"], [f"table/*.{suffix}"], names):
        cli(line, *inputs)
        assert manifest()["fingerprint"] == manifest("one")["fingerprint"]
    for name, part in parts().items():
        assert list(part.id) == list(parts("one")[name].id)
    assert len(next(iter(manifest()["parts"].values()))["files"]) > 1
    cli("check splits")
    cli("replay splits -o again")
    assert snapshot("again") == snapshot()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_hive_folders_give_columns(cli, suffix):
    for year, city in ((2023, "New%20York"), (2024, "Graz")):
        write(f"run=1/table/year={year}/city={city}/0.{suffix}", records(30))
    cli("timeseries run=1/table --time year --target city --cutoff 2024")
    assert [part.iloc[0, -2:].to_dict() for part in parts().values()] == [
        {"year": 2023, "city": "New York"},
        {"year": 2024, "city": "Graz"},
    ]
    assert "run" not in parts()["test"]
    cli("replay splits -o again")
    assert snapshot("again") == snapshot()


def test_other_tools_read_the_output(cli):
    shards("parquet")
    cli("random table")
    assert pyarrow.dataset.dataset("splits/train").count_rows() == sizes()[0] == 208
    assert duckdb.sql("select count(*) from 'splits/test/*.parquet'").fetchall() == [(52,)]


def test_our_own_output_is_not_input(cli):
    shards("csv")
    for out in ("table/splits", "table/splits", "table/other", "table", "table"):
        assert cli("random table --json -o", out).json["rows"] == 260


@pytest.mark.parametrize(
    ("first", "other"),
    [
        ("a.csv", {"b.csv": {"y": [1]}}),
        ("a.parquet", {"b.parquet": {"x": ["1"]}}),
        ("a.csv", {"b.parquet": {"x": [1]}}),
    ],
)
def test_shards_that_differ_are_both_named(cli, first, other):
    ((name, columns),) = other.items()
    error = cli("random", write(first, {"x": [1, 2]}), write(name, columns), status=2).err
    assert first in error and name in error


def test_a_fault_names_its_shard_and_line(cli):
    for name, text in {
        "a": "x,y\n1,2\n",
        "b": "x,y\n3,4",
        "c": 'x,y\n5,"\n"\n',
        "d": "x,y\n6,7\n8,9,10\n",
    }.items():
        Path(f"{name}.csv").write_text(text)
    assert "d.csv, line 3" in cli("random '*.csv'", status=2).err
    assert cli("random '[abc].csv' --json").json["rows"] == 3


def test_a_new_shard_extends(cli):
    shards("csv")
    cli("random table")
    before = homes()
    write("table/part-0b.csv", records(40, 1, 300))
    cli("random table --extend splits")
    assert before.items() <= homes().items() and sizes() == [240, 60]


@pytest.mark.skipif(os.name != "posix", reason="sets a limit")
@pytest.mark.parametrize("line", [["random"], ["kfold", "-k", 150]])
def test_many_files_within_a_limit_on_open_files(line):
    import resource

    shards("csv", records(2000), size=2)
    done = spawn(
        *line, "table", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )
    assert done.returncode == 0 and manifest()["rows"] == 2000


@pytest.mark.parametrize("kept_chunks", [0, 1000])
@pytest.mark.parametrize("budget", [1000, 1 << 30])
def test_what_is_kept_of_small_shards_changes_no_row(cli, limits, either_way, kept_chunks, budget):
    shards("parquet")
    cli("stratify --target label --independent", write("one.parquet", ROWS), "-o", "one")
    limits(most_kept_column_chunks=kept_chunks, memory_budget=budget)
    cli("stratify table --target label --independent")
    for name, part in parts().items():
        assert part.reset_index(drop=True).equals(parts("one")[name])


@pytest.mark.parametrize("line", ["stratify --target c", "random --order input --group c"])
@pytest.mark.parametrize("counts", [(60, 60), (100, 100), (100, 300), (300, 100)])
def test_shards_with_categories_of_their_own(cli, either_way, line, counts):
    Path("table").mkdir()
    for shard, count in enumerate(counts):
        names = pd.Categorical([f"{shard}-{row % count}" for row in range(600)])
        frame = pd.DataFrame({"id": range(600 * shard, 600 * shard + 600), "c": names})
        frame.to_parquet(f"table/{shard}.parquet")
    cli(line, "table")
    before = pd.concat(map(pd.read_parquet, sorted(Path("table").iterdir())))
    after = [pd.read_parquet(f"splits/{part}") for part in ("train", "test")]
    assert all(part.c.dtype == "category" for part in after)
    assert list(pd.concat(after).sort_values("id").c) == list(before.c)
    cli("check splits --skip unseen-class")


def test_a_hive_null_is_null_in_json_lines(cli):
    write("table/city=__HIVE_DEFAULT_PARTITION__/a.jsonl", records(10))
    cli("random table")
    assert list(parts()["test"].city) == [None, None]
