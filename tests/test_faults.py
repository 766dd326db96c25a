"""All or nothing, under real kills, signals, full disks and races."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from splitcli.commands import split
from splitcli.storage.locations import Location, locked
from tests.helpers import SPLITCLI, manifest, records, snapshot, spawn, write

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals, links or limits")
# Runs the command, and sends itself a signal just before its nth change to a file's name.
INTERRUPTED = """
import os, signal, sys
from splitcli.cli.main import main
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
left, number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def before(event, _):
    global left
    if event in ("os.rename", "os.remove") and (left := left - 1) == -1:
        os.kill(os.getpid(), number)
sys.addaudithook(before)
main()
"""


@pytest.fixture
def earlier(cli):
    cli("threeway", write("data.csv", records()))
    return snapshot()


def visible():
    return {name: data for name, data in snapshot().items() if not name.startswith(".")}


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_signal_at_each_step_of_the_commit(cli, earlier, name):
    cli("random data.csv --seed 1 -o later")
    later, number = snapshot("later"), getattr(signal, name)
    for step in range(100):
        line = [step, int(number), "random", "data.csv", "--seed", 1, "--force"]
        done = subprocess.run(
            [sys.executable, "-c", INTERRUPTED, *map(str, line)], capture_output=True
        )
        if done.returncode == 0:
            break
        assert (done.returncode, done.stderr) == (-number if name == "SIGKILL" else 130, b"")
        left = visible()
        assert left.items() <= earlier.items() or left.items() <= later.items()
        assert left in (earlier, later) or (name == "SIGKILL" and "manifest.json" not in left)
        # With no --force, one of the two must be found whole.
        if spawn("random", "data.csv", "--seed", 1).returncode == 0:
            assert snapshot() == later
            cli("threeway data.csv --force")
        assert snapshot() == earlier and len(os.listdir("splits")) == 4
    assert 8 < step < 99


@posix_only
@pytest.mark.parametrize("options", [[], ["--format", "parquet"]])
def test_a_full_disk_leaves_the_earlier_split_whole(earlier, options):
    import resource

    done = spawn(
        "random",
        "data.csv",
        "--force",
        *options,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)),
    )
    assert done.returncode == 2 and done.stderr.startswith(b"error: Can't write to splits")
    assert done.stderr.count(b"\n") == 1 and snapshot() == earlier


def test_a_task_that_a_library_left_to_fail_prints_nothing():
    script = """
import asyncio, splitcli.cli.main as cli
async def fail():
    raise OSError
async def forget():
    asyncio.ensure_future(fail())
    await asyncio.sleep(0)
    return 0
cli.run = lambda _: asyncio.run(forget())
cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_folder_that_cannot_be_made(cli, earlier):
    assert "data.csv" in cli("random data.csv -o data.csv/out", status=2).err
    assert "is a file" in cli("random data.csv -o data.csv", status=2).err


def test_runs_at_once_leave_one_whole_split(cli):
    write("data.csv", records(5000))
    runs = [
        subprocess.Popen([*SPLITCLI, "threeway", "data.csv", "--force", "-q", "--seed", str(n)])
        for n in range(4)
    ]
    assert [run.wait() for run in runs] == [0] * 4
    cli("threeway data.csv -o alone --seed", manifest()["seed"])
    assert snapshot() == snapshot("alone")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "change", [lambda b: b + b"1\n", lambda b: b[:100], lambda b: b.replace(b"u1", b"u2")]
)
def test_an_input_that_changes_between_scan_and_copy(cli, monkeypatch, suffix, change):
    source, write_parts = write(f"data.{suffix}", records()), split.write_parts

    def changing(*arguments):
        time.sleep(0.02)  # file times are coarse
        source.write_bytes(change(source.read_bytes()))
        write_parts(*arguments)

    monkeypatch.setattr(split, "write_parts", changing)
    assert "changed while" in cli("random", source, status=2).err
    assert not Path("splits").exists()


@posix_only
@pytest.mark.parametrize("link", [os.link, os.symlink, None])
def test_the_input_is_never_written(cli, earlier, link):
    if link:
        link(Path("splits/train.csv").resolve(), "alias.csv")
    assert (
        "is the input"
        in cli("random --force", "alias.csv" if link else "splits/train.csv", status=2).err
    )
    assert snapshot() == earlier


def test_a_rerun_refreshes_the_times(cli, earlier):
    for file in Path("splits").iterdir():
        os.utime(file, (0, 0))
    assert cli("threeway data.csv").err == ""
    assert snapshot() == earlier and all(file.stat().st_mtime for file in Path("splits").iterdir())


def test_a_changed_input_is_said_on_stderr_and_in_the_json(cli, earlier):
    write("data.csv", records() + records(10, first=200))
    cli("threeway data.csv --strict", status=2)
    assert snapshot() == earlier
    result = cli("threeway data.csv --json")
    assert "has changed" in result.err and result.json["warnings"][0]["code"] == "input-changed"


@pytest.mark.parametrize(
    "line", ["random data.csv", "threeway data.csv --seed 1", "threeway other.csv"]
)
def test_a_different_split_needs_force(cli, earlier, line):
    write("other.csv", records(50))
    assert "--force" in cli(line, status=2).err and snapshot() == earlier
    Path("splits/notes.txt").write_text("mine")
    cli(f"{line} --force")
    assert ("val.csv" in snapshot()) == ("threeway" in line) and snapshot()["notes.txt"] == b"mine"


@pytest.mark.parametrize("name", ["train.csv", "manifest.json"])
@pytest.mark.parametrize("is_ours", [True, False])
def test_edited_or_foreign_files_need_force(cli, earlier, name, is_ours):
    folder = "splits" if is_ours else "theirs"
    Path(folder).mkdir(exist_ok=True)
    Path(folder, name).write_text("{}")
    assert "--force" in cli("threeway data.csv -o", folder, status=2).err
    assert snapshot(folder)[name] == b"{}"
    cli("threeway data.csv --force -o", folder)
    assert snapshot(folder) == earlier


@posix_only
def test_force_deletes_nothing_that_an_edited_manifest_points_at(cli, earlier):
    victims = [write(name, records(3)) for name in ("outside/train.csv", "splits/notes.csv")]
    os.symlink("../outside", "splits/fold-1")
    record = manifest()
    paths = ["../outside/train.csv", str(victims[0].resolve()), "fold-1/train.csv", "notes.csv"]
    record["parts"]["val"]["files"] += [
        {"path": path, "bytes": 0, "checksum": ""} for path in paths
    ]
    Path("splits/manifest.json").write_text(json.dumps(record))
    cli("random data.csv --force")
    assert "in the way" in cli("kfold data.csv --force", status=2).err
    assert all(victim.exists() for victim in victims) and os.listdir("outside") == ["train.csv"]


def test_strict_writes_nothing(cli):
    assert (
        "--strict"
        in cli(
            "stratify --target y --strict",
            write("data.csv", {"n": range(9), "y": list("aaaaaaaab")}),
            status=2,
        ).err
    )
    assert not Path("splits").exists()


def test_defaults_typed_out_are_the_same_options(cli, earlier):
    cli("threeway data.csv --ratios 70:15:15 --seed 42 --order shuffle --duplicates together")
    assert snapshot()["test.csv"] == earlier["test.csv"]


def failing(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


@posix_only
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EPERM])
def test_a_file_system_without_locks(cli, earlier, monkeypatch, code):
    monkeypatch.setattr("fcntl.flock", failing(code))
    cli("threeway data.csv -o unlocked")
    assert snapshot("unlocked") == earlier


def test_a_drive_that_is_not_there(monkeypatch):
    monkeypatch.setattr(Location, "exists", lambda _: False)
    monkeypatch.setattr(Location, "make_folder", failing(errno.ENOENT))
    with pytest.raises(FileNotFoundError), locked(Location("splits")):
        pass


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV])
def test_a_mounted_bucket_that_cannot_rename(cli, earlier, monkeypatch, code):
    cli("kfold data.csv -o expected")
    monkeypatch.setattr(os, "replace", failing(code))
    cli("kfold data.csv --force")
    assert snapshot() == snapshot("expected")


def test_nothing_is_deleted_where_files_cannot_be_moved(cli, earlier, monkeypatch):
    monkeypatch.setattr(os, "replace", failing(errno.EIO))
    assert "Can't write to splits" in cli("random data.csv --force", status=2).err
    assert snapshot() == earlier


def test_nothing_is_deleted_where_a_part_has_a_read_only_folder(cli, monkeypatch):
    cli("kfold", write("data.csv", records()))
    before = snapshot()
    # A mode would not stop root.
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith("fold-3"))
    assert "fold-3: Permission denied" in cli("kfold data.csv --seed 1 --force", status=2).err
    assert snapshot() == before


def test_a_commit_that_fails_halfway_is_finished_by_the_next_run(cli, earlier, monkeypatch):
    cli("random data.csv -o expected")
    replace = os.replace

    def all_but_test(source, target):
        if Path(target) == Path("splits/test.csv").absolute():
            raise OSError(errno.EIO, "Input/output error")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", all_but_test)
        assert "the next run" in cli("random data.csv --force", status=2).err
    assert "different split" in cli("threeway data.csv", status=2).err
    assert snapshot() == snapshot("expected")


@pytest.mark.parametrize(
    "change",
    [
        lambda record: record.update(inputs=[]),
        lambda record: record.update(parts={}),
        lambda record: record.update(command="clean"),
        lambda record: record["options"]["inferred"].update(labels=3),
        lambda record: record["options"].update(ratios="train=1,../up=1"),
    ],
)
@pytest.mark.parametrize("command", ["replay", "check"])
def test_an_edited_manifest_is_named_as_damaged(cli, earlier, command, change):
    change(record := manifest())
    Path("splits/manifest.json").write_text(json.dumps(record))
    assert "damaged" in cli(f"{command} splits", status=2).err
