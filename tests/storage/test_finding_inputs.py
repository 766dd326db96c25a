"""Which files an argument stands for, and which folders give columns."""

import json
import os
import shutil
from pathlib import Path

import duckdb
import fsspec
import pytest

from splitcli.storage.inputs import find_inputs, hive_of
from splitcli.storage.locations import Location
from tests.helpers import ROOT, SHARED, findings, manifest, needs_shared, parts, records, write

COLUMNS = list(records(1)[0])


@pytest.mark.parametrize(
    "inputs",
    [
        "seed=1/a.csv",
        "seed=1",
        "seed=1/",
        "'seed=1/*.csv'",
        "seed=1/a.csv seed=1/b.csv",
        "seed=1/a.csv plain.csv",
        "seed=1 lr=0.1",
    ],
)
def test_the_folder_that_a_table_lies_in_gives_no_column(cli, inputs):
    for at, name in enumerate(["seed=1/a.csv", "seed=1/b.csv", "plain.csv", "lr=0.1/a.csv"]):
        write(name, records(30, at, 30 * at))
    cli(f"random {inputs}")
    assert list(parts()["train"]) == COLUMNS


@pytest.mark.parametrize("inputs", ["data.csv", "'*.csv'", "."])
def test_the_working_folder_gives_no_column(cli, monkeypatch, inputs):
    monkeypatch.chdir(write("seed=1/data.csv", records()).parent)
    cli(f"random {inputs}")
    assert list(parts()["train"]) == COLUMNS


@pytest.mark.parametrize("inputs", ["t", "'t/*/a.csv'", "t/k=1 t/k=2", "t/k=1/a.csv t/k=2/a.csv"])
def test_folders_in_which_the_files_differ_give_a_column(cli, inputs):
    write("t/k=1/a.csv", records(30))
    write("t/k=2/a.csv", records(30, 1, 30))
    cli(f"random {inputs}")
    train = parts()["train"]
    assert list(train) == [*COLUMNS, "k"] and list(train.k) == list(train.id // 30 + 1)


def test_the_query_of_a_web_address_gives_no_column():
    address = "https://example.org/t/k=1/a.csv?Credential=made-up/2024/s3"
    assert hive_of(Location(address, address), "https://example.org/t") == {"k": "1"}


@pytest.mark.parametrize(
    ("inputs", "rows"),
    [
        ("t/a.csv t/_b.csv", 50),
        ("t/a.csv t/.c.csv", 40),
        ("'t/_*.csv'", 20),
        ("'t/*.csv'", 30),
        ("t/_SUCCESS t/_temporary t/README.md t/a.csv", 30),
    ],
)
def test_named_files_are_read_but_for_what_writers_leave(cli, inputs, rows):
    write("t/a.csv", records(30))
    write("t/_b.csv", records(20, 1, 30))
    write("t/.c.csv", records(10, 2, 50))
    for clutter in ("_SUCCESS", "README.md", "_temporary/0/a.csv"):
        write(f"t/{clutter}", records(5, 3, 60))
    assert cli(f"random {inputs} --json").json["rows"] == rows


def test_a_local_file_beside_a_url(cli, tmp_path):
    write("a.csv", records(30))
    url = f"memory://{tmp_path.name}/b.csv"
    with fsspec.open(url, "wb") as file:
        file.write(write("b.csv", records(20, 1, 30)).read_bytes())
    cli("random a.csv b.csv -o local")
    cli("random", url, "a.csv")
    assert manifest()["fingerprint"] == manifest("local")["fingerprint"]
    assert manifest()["inputs"][1]["path"] == url


def test_a_local_file_beside_a_store_whose_paths_have_no_leading_slash(monkeypatch):
    in_store = Location("s3://bucket/b.csv", "bucket/b.csv")
    in_store.remote, in_store.exists = True, lambda: True
    known = {"a.csv": Location(str(write("a.csv", records(5)))), in_store.address: in_store}
    monkeypatch.setattr("splitcli.storage.inputs.location_of", known.get)
    found = find_inputs([in_store.address, "a.csv"]).files
    assert [(file.location.address, file.hive) for file in found] == [(name, {}) for name in known]


LOGS = {
    "Delta Lake": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-made-up.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
}


def lake_table(kind):
    for at in range(2):
        write(f"lake/t/data/k=1/{at}.parquet", records(20, at, 20 * at))
    write(f"lake/t/{LOGS[kind]}", {"log": [1]})


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize(
    "line",
    [
        "random lake/t",
        "random lake",
        "random lake/t/data/k=1",
        "random 'lake/*'",
        "random 'lake/**/*.parquet'",
        "random lake/t/data/k=1/0.parquet lake/t/data/k=1/1.parquet",
        "check lake",
        "check lake/t lake/t",
    ],
)
def test_a_table_with_a_log_is_refused_by_name(cli, kind, line):
    lake_table(kind)
    error = cli(line, status=2).err
    assert kind in error and "Export" in error and not Path("splits").exists()


def test_files_that_only_lie_near_a_log_are_read(cli):
    lake_table("Delta Lake")
    write("lake/t/export/a.parquet", records())
    write("other/a.parquet", records())
    Path("other/metadata").mkdir()
    for inputs in ("lake/t/export", "lake/t/data/k=1/0.parquet", "other"):
        cli("random --force", inputs)


def test_the_first_algorithm_finds_the_files_that_it_always_did():
    lake_table("Delta Lake")
    assert len(find_inputs(["lake/t"], algorithm=1).files) == 2
    named = [str(write(name, records(5))) for name in ("a.csv", "_b.csv")]
    assert len(find_inputs(named, algorithm=1).files) == 1


@needs_shared
def test_a_real_delta_table_is_refused(cli):
    assert "Delta Lake" in cli("random", SHARED / "engines/delta-table", status=2).err


@pytest.mark.parametrize(
    ("train", "test", "line"),
    [
        ("split=train/a.parquet", "split=test/a.parquet", "d"),
        ("split=train/a.csv", "split=test/a.csv", "d/split=train d/split=test"),
        ("split=train/a.csv", "split=test/a.csv", "d/split=train/a.csv d/split=test/a.csv"),
        ("split=train/a.csv", "split=test/a.csv", "'d/*=train/*' 'd/*=test/*'"),
        ("stage=training/y=1/a.csv", "stage=holdout/y=1/a.csv", "d"),
        ("env=dev/split=train/a.csv", "env=dev/split=test/a.csv", "d"),
        ("train/split=train/a.csv", "test/split=test/a.csv", "d/train d/test"),
        ("train/fold=1/a.csv", "test/a.csv", "d"),
        ("split=train/fold=1/a.csv", "split=test/fold=2/a.csv", "d"),
        ("fold=1/a.csv", "fold=2/a.csv", "d/fold=1 d/fold=2"),
        ("fold=1/a.csv", "fold=2/a.csv", "'d/fold=[1]' 'd/fold=[2]'"),
        ("is_test=0/a.csv", "is_test=1/a.csv", "'d/*=0' 'd/*=1'"),
        ("train_test/train.csv", "train_test/test.csv", "d"),
    ],
)
def test_folders_that_name_the_parts_hide_no_leak(cli, train, test, line):
    write(f"d/{train}", records(60))
    write(f"d/{test}", records(60))
    result = cli(f"check {line} --json", status=1)
    assert [finding["rows"] for finding in findings(result, "overlap")] == [60]
    assert not findings(result, "schema")


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
def test_a_split_that_duckdb_partitioned(cli, kind):
    rows = "select range as id, 2023 + range % 2 as year, range * 1.5 as x from range({}, {})"
    query = f"select *, 'train' as split from ({rows.format(0, 80)}) union all "
    query += f"select *, 'test' from ({rows.format(73, 100)})"
    duckdb.sql(f"copy ({query}) to 'd' (format {kind}, partition_by (year, split))")
    result = cli("check d --target year --json", status=1)
    assert [finding["rows"] for finding in findings(result, "overlap")] == [7]


@pytest.mark.parametrize("layout", ["fold={}/split={}/a.csv", "split={1}/fold={0}/a.csv"])
def test_hive_folds_are_checked_each_on_its_own(cli, layout):
    rows = records(100)
    for fold, (train, val) in enumerate([(rows[:50], rows[50:]), (rows[47:], rows[:50])], 1):
        write("d/" + layout.format(fold, "train"), train)
        write("d/" + layout.format(fold, "val"), val)
    (finding,) = findings(cli("check d --json", status=1), "overlap")
    assert (finding["parts"], finding["rows"]) == (["fold-2/train", "fold-2/val"], 3)


def test_rows_that_differ_in_a_hive_column_are_no_leak(cli):
    write("d/train/year=2023/a.csv", records(60))
    write("d/test/year=2024/a.csv", records(60))
    assert not findings(cli("check d --time year --json"), "overlap")


def test_a_stored_split_keeps_the_column_that_its_folder_gave(cli):
    shutil.copytree(ROOT / "tests/fixtures/folder-column", "old")
    recorded = json.loads(Path("old/splits/manifest.json").read_text())
    cli("replay old/splits")
    assert manifest("old/splits")["parts"] == recorded["parts"]
    assert list(parts("old/splits")["train"]) == ["id", "seed"]


@pytest.mark.skipif(os.name != "posix", reason="makes a symbolic link")
@pytest.mark.parametrize("inputs", ["link/../a.csv", "'link/../a*.csv'", "link/.."])
def test_a_path_through_a_link_names_what_the_system_would_open(cli, inputs):
    write("a.csv", records(10))
    write("real/a.csv", records(30))
    Path("real/below").mkdir()
    Path("link").symlink_to("real/below")
    assert cli(f"random {inputs} --json").json["rows"] == 30
    assert cli("replay splits -o again --json").json["rows"] == 30


def test_a_stored_split_replays_from_a_folder_that_is_now_refused(cli):
    shutil.copytree(ROOT / "tests/fixtures/two-maps", "old")
    write(f"old/t/{LOGS['Delta Lake']}", {"log": [1]})
    assert cli("replay old/splits old/t --json").json["rows"] == 10
