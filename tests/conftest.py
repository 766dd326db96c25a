import os
import shlex

import pytest

from splitcli.cli.main import run
from splitcli.limits import LIMITS
from tests.helpers import SHARED, Result

NO_DATA = "the public data is not here"

# No cloud library may look for real credentials, and no tool may phone home.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "made-up-key",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "NO_GCE_CHECK": "true",
    "FSSPEC_GS_TOKEN": "anon",
    "FSSPEC_GCS_TOKEN": "anon",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # it would ask Google for a bucket's kind
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Runs a command line in this process, and asserts its exit status."""

    def call(line, *more, status=0):
        capfd.readouterr()
        code = run([*shlex.split(line), *map(str, more)])
        result = Result(code, *capfd.readouterr())
        assert code == status, result
        return result

    return call


@pytest.fixture
def limits(monkeypatch):
    """Sets some of the product's limits, for one test."""

    def change(**values):
        for name, value in values.items():
            monkeypatch.setattr(LIMITS, name, value)

    return change


@pytest.fixture
def tiny_chunks(limits):
    """Makes a small table take the paths of a huge one: many chunks, buckets, and spills."""
    limits(
        text_chunk_bytes=256,
        parquet_chunk_bytes=256,
        least_bucket_bytes=512,
        least_coded_rows=0,
        most_kept_column_chunks=20,
        group_rows=16,
        memory_budget=8000,
        most_waiting_bytes=1000,
        least_task_bytes=256,
        least_probed_rows=0,
    )


@pytest.fixture
def tiny_blocks(monkeypatch, limits):
    """Makes a small Parquet table go by many blocks of columns, light and heavy."""
    limits(least_wide_columns=1, least_block_bytes=256)
    monkeypatch.setattr("splitcli.formats.parquet.writer._opening_bytes", lambda columns: 0)
    limits(light_block_bytes=4000, most_group_rows=100, memory_budget=1 << 30)


@pytest.fixture(params=["rows", "columns"])
def either_way(request, limits):
    """Runs a test of Parquet once for each way to copy it."""
    if request.param == "columns":
        request.getfixturevalue("tiny_blocks")
    else:
        limits(most_rows_by_columns=0)
    return request.param


def pytest_runtest_setup(item):
    """Tests on the public data skip without it, but in CI they fail."""
    if item.get_closest_marker("shared_data") and not SHARED.exists():
        if os.environ.get("SPLITCLI_REQUIRE_DATA"):
            pytest.fail(f"The public data is not in {SHARED}.", pytrace=False)
        pytest.skip(NO_DATA)


def pytest_terminal_summary(terminalreporter):
    skipped = [
        one for one in terminalreporter.stats.get("skipped", []) if NO_DATA in str(one.longrepr)
    ]
    if skipped:
        message = f"{len(skipped)} TESTS DID NOT RUN: the public data is not in {SHARED}"
        terminalreporter.write_sep("!", message, red=True, bold=True)
