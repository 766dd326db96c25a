import gzip
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.storage.remote import Remote
from tests.helpers import SPLITCLI, manifest, parts, records, snapshot, spawn, write
from tests.tools.servers import (
    AZURE_KEY,
    azure_server,
    dask_cluster,
    s3_server,
    wait_until,
)

pytestmark = pytest.mark.tools
LINES = ["stratify --target label --group shop", "timeseries --time day"]
ROWS = records(600) + records(30)


def shards(suffix, rows=ROWS, size=50):
    for at in range(0, len(rows), size):
        write(f"table/part-{at // size}.{suffix}", rows[at : at + size])


def succeed(line, environment):
    done = spawn(*line.split(), env=os.environ | environment, text=True)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


@pytest.fixture(scope="module", params=["s3", "az"])
def lake(request):
    with (s3_server if request.param == "s3" else azure_server)() as (_, store, environment):
        yield f"{request.param}://lake", store, environment


@pytest.fixture(scope="module")
def cluster(lake):
    with dask_cluster(**lake[2]) as (address, _):
        yield address


@pytest.mark.parametrize(
    ("suffix", "line"),
    [("csv", LINES[0]), ("parquet", LINES[1]), ("parquet", LINES[0]), ("csv", LINES[1])],
)
def test_one_fingerprint_everywhere(cli, lake, cluster, tmp_path, suffix, line):
    root, store, environment = lake
    url = f"{root}/{tmp_path.name}"
    shards(suffix)
    store.put("table", f"lake/{tmp_path.name}/table", recursive=True)
    cli(line, write(f"one.{suffix}", ROWS), "-o", "one")
    cli(line, "table")
    runs = [
        f"{url}/table -o {url}/splits",
        f"{url}/table/*.{suffix} -o {url}/far --cluster {cluster}",
        f"one.{suffix} -o near --cluster {cluster}",
    ]
    prints = {
        json.loads(succeed(f"{line} --json {run}", environment))["fingerprint"] for run in runs
    }
    assert (
        prints == {manifest("one")["fingerprint"], manifest()["fingerprint"]} and len(prints) == 1
    )
    for name in ("splits", "far"):
        store.get(f"lake/{tmp_path.name}/{name}", f"fetched-{name}", recursive=True)
    assert snapshot("fetched-splits") == snapshot()
    for name, part in parts().items():
        assert list(parts("fetched-far")[name].id) == list(part.id)
    assert snapshot("near")[f"test.{suffix}"] == snapshot("one")[f"test.{suffix}"]


def test_check_replay_extend_and_force_on_a_store(lake):
    root, store, environment = lake
    store.put(str(write("data.csv", ROWS)), "lake/job/data.csv")
    out, split = f"{root}/job/splits", f"threeway {root}/job/data.csv"
    succeed(f"{split} -o {out}", environment)
    succeed(f"check {out}", environment)
    succeed(f"replay {out}/manifest.json -o again", environment)
    assert snapshot("again")["val.csv"] == store.cat("lake/job/splits/val.csv")
    store.put(str(write("data.csv", ROWS + records(70, 1, 600))), "lake/job/data.csv")
    assert (
        json.loads(succeed(f"{split} --extend {out} -o {out} --json", environment))["rows"] == 700
    )
    assert spawn("random", "data.csv", "-o", out, env=os.environ | environment).returncode == 2
    succeed(f"random data.csv -o {out} --force", environment)
    assert sorted(Path(name).name for name in store.find("lake/job/splits")) == [
        "manifest.json",
        "test.csv",
        "train.csv",
    ]
    written = snapshot("again")["manifest.json"].decode()
    assert AZURE_KEY not in written and "made-up" not in written


def test_parquet_is_fetched_about_once(cli, monkeypatch):
    rng, fetched = np.random.default_rng(0), []
    pq.write_table(
        pa.table({f"x{n}": rng.random(100_000) for n in range(20)}),
        "data.parquet",
        row_group_size=20_000,
    )
    with s3_server() as (_, store, environment):
        store.put("data.parquet", "lake/data.parquet")
        monkeypatch.setenv("AWS_ENDPOINT_URL", environment["AWS_ENDPOINT_URL"])
        file_class = type(Remote("s3://lake/data.parquet").open())
        read = file_class.read
        monkeypatch.setattr(
            file_class, "read", lambda *a: fetched.append(len(data := read(*a))) or data
        )
        cli("random s3://lake/data.parquet")
    assert 1 <= sum(fetched) / Path("data.parquet").stat().st_size < 1.4


def test_a_store_that_goes_away():
    shards("csv", records(3000), size=10)
    with s3_server() as (server, store, environment):
        line = [*SPLITCLI, "kfold", "table", "-k", "150", "-o", "s3://lake/splits"]
        run = subprocess.Popen(
            line, stderr=subprocess.PIPE, env=os.environ | environment | {"AWS_MAX_ATTEMPTS": "1"}
        )
        wait_until(lambda: store.find("lake/splits"))
        assert not store.exists("lake/splits/manifest.json")
        server.kill()
        error = run.communicate(timeout=300)[1]
        assert run.returncode == 2 and error.startswith(b"error: ") and b"Traceback" not in error
        gone = spawn(
            "random", "s3://lake/data.csv", env=os.environ | environment | {"AWS_MAX_ATTEMPTS": "1"}
        )
    assert (
        gone.returncode == 2
        and b"s3://lake/data.csv" in gone.stderr
        and not Path("splits").exists()
    )


def test_killing_a_worker_changes_nothing(cli):
    shards("parquet", records(30_000), size=500)
    line = "kfold table --target label -k 10 -q --cluster"
    with dask_cluster() as (address, workers):
        cli(line, address, "-o", "calm")
        run = subprocess.Popen([*SPLITCLI, *line.split(), address])
        wait_until(lambda: any(Path("splits").glob(".splitcli-work/*/fold-1")))
        workers[0].kill()
        assert run.poll() is None and run.wait(timeout=300) == 0
    assert snapshot() == snapshot("calm")
    cli("replay splits -o again")
    assert snapshot("again") == snapshot()


def test_a_local_cluster_with_compressed_input_and_bad_input(cli):
    shards("csv")
    for file in Path("table").iterdir():
        file.write_bytes(gzip.compress(file.read_bytes()))
    expected = cli("random table --mark part --dry-run --json").json["fingerprint"]
    assert (
        json.loads(succeed("random table --mark part --cluster local --json", {}))["fingerprint"]
        == expected
    )
    line = "check splits --target label --json"
    assert json.loads(succeed(f"{line} --cluster local", {})) == cli(line).json
    grown = json.loads(succeed("random table --extend splits -o more --cluster local --json", {}))
    assert grown["fingerprint"] == expected
    Path("bad.csv").write_text("a,b\n1,2\n3,4\n5,6,7\n")
    done = spawn("random", "bad.csv", "--cluster", "local", "-o", "none", text=True)
    assert done.returncode == 2 and "line 4" in done.stderr and "Traceback" not in done.stderr
