"""The real command, through real pipes and terminals."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest

from splitcli.cli.app import build_command
from tests.helpers import SAMPLES, SPLITCLI, manifest, numbered, records, snapshot, spawn, write
from tests.reference import examples_of


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("csv", bytes), ("parquet", bytes), ("jsonl", bytes), ("csv", gzip.compress)],
)
def test_stdin_gives_the_split_of_the_file(cli, suffix, pack):
    source = write(f"data.{suffix}", records())
    source.write_bytes(pack(source.read_bytes()))
    cli("stratify --target label -o file", source)
    assert spawn("stratify", "-", "--target", "label", input=source.read_bytes()).returncode == 0
    assert manifest()["parts"] == manifest("file")["parts"]
    assert manifest()["inputs"] == [manifest("file")["inputs"][0] | {"path": "-"}]
    assert spawn("replay", "splits", "-", input=source.read_bytes()).returncode == 0


def test_results_go_to_stdout_and_the_rest_to_stderr():
    table = b"n,y\n" + b"".join(b"%d,%d\n" % (n, n == 0) for n in range(10))
    done = spawn("stratify", "-", "--target", "y", "--json", input=table)
    assert done.stdout == snapshot()["manifest.json"] and done.stderr.startswith(b"warning: ")
    done = spawn("random", "-", "--mark", "part", "-o", "-", "-q", input=table)
    assert (done.stdout.count(b",test\n"), done.stderr) == (2, b"")


@pytest.mark.parametrize(
    "line",
    [
        "random data.csv --mark p -o -",
        "random data.csv --json",
        "check data.csv data.csv",
        "--help",
    ],
)
def test_a_closed_pipe_is_141(line):
    write("data.csv", records())
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*SPLITCLI, *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_our_bug_is_3(cli, monkeypatch):
    monkeypatch.setattr("splitcli.commands.split.decide", lambda *_: 1 / 0)
    assert "bug" in cli("random", write("data.csv", records()), status=3).err


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "splitcli", *map(str, arguments)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize(
    "line",
    [
        "stratify churn.csv --target churned",
        "stratify churn.csv --target monthly_fee --format parquet",
        "timeseries sales.csv --time date --test-size 1mo",
        "kfold visits.csv --group patient_id -k 2 --mark fold",
        "threeway fraud.parquet --target is_fraud",
    ],
)
def test_a_split_imports_neither_pandas_nor_scikit_learn(line):
    command, name, *options = line.split()
    modules = imported_by(command, SAMPLES / name, *options)
    assert "numpy" in modules and not modules & {"pandas", "sklearn", "fsspec"}
    assert ("pyarrow.parquet" in modules) == ("parquet" in line)


@pytest.mark.parametrize("line", ["--help", "--version", "stratify -h"])
def test_help_imports_no_array_library(line):
    assert not imported_by(*line.split()) & {"numpy", "pyarrow", "pandas"}


@pytest.mark.parametrize("command", build_command().commands)
def test_help_leads_with_examples(cli, command):
    text = cli(f"{command} --help").out
    assert (
        0
        < text.index(examples_of(build_command().commands[command])[0][:40])
        < text.index("--json")
    )
    assert "<" not in text


@pytest.mark.parametrize("command", build_command().commands)
def test_a_single_value_given_twice_is_an_error(cli, command):
    for option in build_command().commands[command].params[1:]:
        if not (option.multiple or option.is_flag):
            first, last = option.opts[0], option.opts[-1]
            error = cli(f"{command} a.csv {first}=3 {last} 4", status=2).err
            assert f"{first} takes one value" in error


def test_a_switch_may_repeat_but_not_contradict_itself(cli):
    source = write("data.csv", records())
    cli("random -q -q --force --force", source)
    assert "--header or --no-header" in cli("random --header --no-header", source, status=2).err


def test_completion():
    words = {
        "_SPLITCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "splitcli random x --duplicates s",
        "COMP_CWORD": "4",
    }
    assert spawn(env=os.environ | words).stdout.split() == [b"similar", b"spread"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("random --tagret label", "--target"),
        ("random --seed x", "--seed"),
        ("random --seed -1", "--seed"),
        ("stratify", "--target"),
        ("random --time day", "timeseries"),
        ("random --bins 3", "--target"),
        ("random --duplicates keep", "'drop'"),
        ("random --order time", "--time"),
        ("random --ratios 4:1 --test-size 3", "--ratios"),
        ("random -o -", "--mark"),
        ("random --id id", "--extend"),
        ("threeway --gap 1d", "--time"),
        ("timeseries --time day --seed 1", "no effect"),
        ("timeseries --time day --extend old", "--cutoff"),
        ("timeseries --time day -k 2 --mark f", "walk-forward"),
        ("stratify --target label --key id", "--extend"),
        ("kfold --repeats 2 --mark f", "--repeats"),
        ("random --delimiter ;", "no effect"),
        ("random --like-sklearn --group shop", "--group"),
    ],
)
def test_refusals_are_one_line_that_names_the_flag(cli, line, cause):
    result = cli(line, write("data.parquet", records()), status=2)
    assert cause in result.err and result.err.count("\n") == 1 and result.out == ""


@pytest.mark.parametrize("name", ["sales.csv", "fraud.parquet", "churn.csv", "images.csv"])
def test_an_ordinary_table_gets_no_hint_or_warning(cli, name):
    result = cli("random --dry-run", SAMPLES / name)
    assert "Hint" not in result.out and result.err == ""


def test_a_hint_for_lists_of_labels_but_not_for_decimal_commas(cli):
    line = "stratify --target y --dry-run"
    assert "--multilabel" in cli(line, numbered(y=["1", "2", "3", "1,2", "1,2,3"] * 10)).out
    assert "Hint" not in cli(line, numbered(y=["1", "2", "5", "1,5", "2,5"] * 10)).out


def test_a_hint_for_numbers_that_stay_text(cli):
    source = numbered(a=["1.5", "NA"] * 20, b=["1.5", ""] * 20, c=["x", "NA"] * 20)
    assert "Hint: 'a' stayed text" in cli("random --format parquet", source).out


def test_the_summary_tells_of_shards_and_of_new_rows(cli):
    first, second = write("a.csv", records(100)), write("b.csv", records(20, 1, 100))
    assert "shards" not in cli("random", first).out
    out = cli("random --extend splits -o more", first, second).out
    assert "such as train/part-00000.csv" in out and "parts: 100 rows. Added: 20." in out


@pytest.mark.parametrize("width", [40, 60, 120])
def test_the_summary_fits(cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    out = cli("threeway --target label", SAMPLES / "images.csv").out
    out += cli(
        "timeseries --time date -k 3 --target store -o walk", SAMPLES / "sales.csv"
    ).out.split("Dropped")[0]
    assert max(map(len, out.splitlines())) <= width and "and 12 smaller" in out


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_on_a_terminal(no_colour):
    ours, theirs = os.openpty()
    environment = os.environ | {"NO_COLOR": no_colour, "TERM": "xterm"}
    subprocess.run(
        [*SPLITCLI, "random", SAMPLES / "churn.csv"], stdout=theirs, env=environment, check=True
    )
    assert (b"\x1b[" in os.read(ours, 9999)) == (not no_colour)


def test_the_manifest_names_no_absolute_path(cli):
    cli("random", write("data.csv", records()).resolve(), "-o", Path("a/b").resolve())
    assert manifest("a/b")["inputs"][0]["path"] == "../../data.csv"
    assert str(Path.cwd()) not in Path("a/b/manifest.json").read_text()
