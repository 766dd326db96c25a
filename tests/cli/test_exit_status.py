"""1 only ever means a finding, and a bad environment never looks like a bug."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.helpers import SPLITCLI, manifest, records, spawn, write

needs_shell = pytest.mark.skipif(sys.platform != "linux", reason="needs sh and /dev/full")
UNWRITABLE = ["&-", "/dev/full"]


def redirected(line, redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *SPLITCLI, *line.split()]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def tables(in_empty_folder):
    write("a.csv", records())
    write("b.csv", records(seed=1, first=200))


@needs_shell
@pytest.mark.parametrize("target", UNWRITABLE)
@pytest.mark.parametrize(
    "line",
    ["random a.csv --json", "random a.csv --mark p -o -", "check a.csv b.csv", "--version", "-h"],
)
def test_a_result_that_cant_be_written_is_2(line, target):
    done = redirected(line, f">{target}")
    assert done.returncode == 2
    assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1


@needs_shell
@pytest.mark.parametrize("target", UNWRITABLE)
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("stratify a.csv --target shop", 0),  # which warns
        ("check a.csv a.csv", 1),
        ("random absent.csv", 2),
    ],
)
def test_lost_remarks_leave_the_status_true(line, status, target):
    assert redirected(f"{line} -q", f">{target} 2>{target}").returncode == status
    if status == 0:
        assert manifest()["warnings"]


@needs_shell
def test_a_closed_stdin_is_2():
    done = redirected("random -", "<&-")
    assert done.returncode == 2 and "Traceback" not in done.stderr


def test_no_thread_is_2(cli, monkeypatch, tiny_chunks):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert "ulimit" in cli("random a.csv", status=2).err
    assert not Path("splits/manifest.json").exists()


@pytest.mark.parametrize("library", ["typer", "pyarrow"])
def test_a_library_that_cant_be_loaded_is_2(library):
    Path(f"{library}.py").write_text("raise ImportError('failed to map segment')")
    done = subprocess.run([*SPLITCLI, "random", "a.csv"], capture_output=True, text=True)
    assert done.returncode == 2 and "failed to map segment" in done.stderr


@pytest.mark.parametrize("name", ["c.md", "./c.md", "symbolic.md", "hard.md"])
def test_a_report_never_replaces_an_input(cli, name):
    before = write("c.md", records()).read_bytes()
    os.symlink("c.md", "symbolic.md")
    os.link("c.md", "hard.md")
    assert "files to check" in cli("check c.md b.csv --report", name, status=2).err
    assert Path("c.md").read_bytes() == before


def test_a_report_replaces_an_earlier_one(cli):
    Path("audit.md").write_text("earlier")
    cli("check a.csv a.csv --report audit.md", status=1)
    assert "overlap" in Path("audit.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("random a.csv --test-size", "1" * 5000),
        ("random a.csv --ratios", "1:" + "1" * 5000),
        ("timeseries a.csv --time day --time-format", "%Y%Y"),
        ("random a.csv --mark", "\udcff"),
    ],
    ids=["long size", "long ratio", "field twice", "stray byte"],
)
def test_an_odd_value_is_2(line, value):
    done = spawn(*line.split(), value)
    assert done.returncode == 2 and line.split()[-1].encode() in done.stderr
