"""A Dask cluster writes the rows that one machine writes, in the same order."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import SAMPLES, SPLITCLI, manifest, parts, read, records, snapshot, write
from tests.test_pinned import FIXTURES
from tests.tools.servers import HOST, dask_cluster, free_port, running, wait_until

pytestmark = pytest.mark.tools


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster() as (address, _):
        yield address


def write_file_for_each_class(suffix):
    rows = records(600)
    for label in "abc":
        write(f"table/{label}.{suffix}", [row for row in rows if row["label"] == label])


def assert_same_rows_and_order(folder, expected):
    assert manifest(folder)["fingerprint"] == manifest(expected)["fingerprint"]
    if "files" in manifest(expected):  # one table, with --mark
        pd.testing.assert_frame_equal(read(f"{folder}/data"), read(f"{expected}/data"))
        return
    written = parts(folder)
    for name, part in parts(expected).items():
        assert written[name].to_dict("records") == part.to_dict("records")


@pytest.mark.parametrize(
    ("suffix", "line"),
    [
        ("csv", "stratify --target label"),
        ("parquet", "threeway --target label"),
        ("jsonl", "random --like-sklearn"),
        ("csv", "timeseries --time day --gap 3d"),
        ("parquet", "timeseries --time day -k 2"),
        ("csv", "random --order input"),
        ("csv", "kfold -k 7"),
        ("csv", "kfold --mark fold --format parquet"),
    ],
)
def test_rows_and_order_are_those_of_one_machine(cli, cluster, suffix, line):
    write_file_for_each_class(suffix)
    cli(line, "table", "-o", "alone")
    cli(line, "table", "--cluster", cluster)
    assert_same_rows_and_order("splits", "alone")
    assert not [path for path in snapshot() if path.startswith(".")]

    cli("replay splits -o again")
    assert snapshot("again") == snapshot()
    cli("replay alone -o spread --cluster", cluster)
    assert_same_rows_and_order("spread", "alone")
    cli("replay spread -o back")
    assert snapshot("back") == snapshot("alone")


def test_every_shard_mixes_the_classes(cli, cluster):
    write_file_for_each_class("csv")
    cli("stratify table --target label --cluster", cluster)
    shards = sorted(Path("splits/train").iterdir())
    assert len(shards) > 1
    assert all(set(read(shard).label) == set("abc") for shard in shards)


def test_time_runs_through_the_shards(cli, cluster):
    write_file_for_each_class("parquet")
    cli("timeseries table --time day --cluster", cluster)
    assert len(list(Path("splits/train").iterdir())) > 1
    assert read("splits/train").day.is_monotonic_increasing


def test_one_file_gives_the_same_bytes(cli, cluster):
    write("data.csv", records())
    cli("random data.csv -o alone")
    cli("random data.csv --cluster", cluster)
    assert manifest()["parts"] == manifest("alone")["parts"]


def test_files_with_categories_of_their_own(cli, cluster):
    Path("table").mkdir()
    for file in range(3):
        names = pd.Categorical([f"{file}-{row % 100}" for row in range(300)])
        frame = pd.DataFrame({"id": range(300 * file, 300 * file + 300), "name": names})
        frame.to_parquet(f"table/{file}.parquet")
    cli("random table --independent -o alone")
    cli("random table --independent --cluster", cluster)
    assert_same_rows_and_order("splits", "alone")
    assert pd.read_parquet("splits/train").name.dtype == "category"


def test_tasks_of_many_runs_and_buckets_that_spill(cli, cluster, request, limits):
    write_file_for_each_class("csv")
    cli("threeway table --cluster", cluster)
    request.getfixturevalue("tiny_chunks")
    limits(cluster_run_bytes=1000, memory_budget=0)
    cli("replay splits -o again")  # runs the same tasks in this process
    assert snapshot("again") == snapshot()


@pytest.mark.parametrize("kind", ["cluster-shuffle", "cluster-time", "sharded"])
def test_released_splits_replay_on_a_cluster(cli, cluster, kind):
    shutil.copytree(FIXTURES, "fixtures")
    cli(f"replay fixtures/{kind} -o alone")
    cli(f"replay fixtures/{kind} -o splits --cluster", cluster)
    assert_same_rows_and_order("splits", "alone")


def test_with_no_workers_it_says_so_and_goes_on_when_one_joins():
    write("data.csv", records())
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://{HOST}:{port}"
    quiet = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    errors = Path("errors.txt")
    with running(*dask, "scheduler", "--port", port, *quiet, port=port), errors.open("w") as log:
        command = [*SPLITCLI, "random", "data.csv", "--cluster", address]
        with running(*command, log=log) as split:
            wait_until(lambda: "no workers. Waiting" in errors.read_text())
            with running(*dask, "worker", address, *quiet, "--no-nanny", "--nthreads", 1):
                assert split.wait(timeout=120) == 0
    assert manifest()["rows"] == 200
    assert errors.read_text().count("no workers") == 1


def test_benchmarks_are_searched_for_and_tables_follow(cli, cluster):
    shutil.copytree(SAMPLES, "data")
    for number, line in enumerate(Path("data/chats.jsonl").read_text().splitlines(True)):
        with Path(f"data/chats-{number % 3}.jsonl").open("a") as shard:
            shard.write(line)
    line = "clean data/chats-*.jsonl --against data/benchmarks/sums.jsonl"
    cli(line, "-o", "alone")
    cli(line, "-o", "cleaned", "--cluster", cluster)
    assert manifest("cleaned")["dropped"] == {"contamination": 10}
    assert_same_rows_and_order("cleaned", "alone")

    cli("random data/churn.csv")
    line = "apply splits data/tickets.csv --on customer_id=customer"
    cli(line, "-o", "tickets-alone")
    cli(line, "-o", "tickets", "--cluster", cluster)
    assert_same_rows_and_order("tickets", "tickets-alone")
