"""A fix runs as it is printed, and trades no leak for another."""

import shlex
from pathlib import Path

import pytest

from splitcli.cli.main import run
from tests.helpers import findings, manifest, numbered, records, write

SPLITS = [
    "random --duplicates spread",
    "threeway --target label",
    "kfold -k 3 --test-size 20",
    "random --mark part --key id",
    "timeseries --time day --test-size 20d --gap 3d",
    "timeseries --time day --test-size 1 --per shop",
    "timeseries --time day -k 2 --val-size 10d --window 40d",
    "threeway --time day --cutoff 2023-04-01 --val-size 2w",
]
CHECKS = [
    "",
    "--group shop",
    "--group side --ignore id",
    "--time day",
    "--group shop --time day --target x",
]


def commands(result):
    fixes = (finding["fix"].partition("splitcli ")[2] for finding in result.json["findings"])
    return set(filter(None, fixes))


@pytest.mark.parametrize("split", SPLITS)
def test_every_fix_runs(cli, split):
    rows = [row | {"side": row["id"] % 4} for row in records(240)]
    cli(split, write("data.csv", rows))
    cli("random data.csv -o folds")
    offered = set()
    for options in CHECKS:
        status = run(shlex.split(f"check splits -q {options}"))
        offered |= commands(cli(f"check splits --json {options}", status=status))
    assert offered
    for fix in offered:
        cli(fix, "--dry-run")
        out = shlex.split(fix.rpartition(" -o ")[2])
        assert "--force" in out or not Path(out[0]).exists()


def test_a_split_by_time_is_not_replaced_by_a_shuffle(cli):
    cli("timeseries --time day --test-size 20d", write("data.csv", records(400)))
    result = cli("check splits --group shop --json", status=1)
    assert "leave out --group" in findings(result, "group-overlap")[0]["fix"]
    for fix in commands(result):
        cli(fix)
    assert manifest()["command"] == manifest("folds")["command"] == "timeseries"
    assert not findings(cli("check by-group --json"), "group-overlap")


def test_scaled_rows_are_not_split_again(cli):
    cli("random", write("data.csv", records(400)))
    cli("scale splits -o scaled")
    result = cli("check scaled --group shop --json", status=1)
    assert not commands(result)
    assert "Check splits " in findings(result, "group-overlap")[0]["fix"]


def test_folds_for_a_small_val_keep_a_test_set(cli):
    cli("threeway", write("data.csv", records(200)))
    (fix,) = commands(cli("check splits --json"))
    cli(fix)
    assert manifest("folds")["parts"]["test"]["rows"] == 30


def test_each_folds_cut_counts_for_groups_that_recur(cli):
    cli("kfold --group g", numbered(t=range(40), g=[n // 6 for n in range(40)]))
    (fix,) = commands(cli("check splits --time t --json", status=1))
    cli(fix)


def test_no_more_folds_than_groups(cli):
    cli("random --group g", numbered(g=[0] * 40 + [1] * 10))
    (fix,) = commands(cli("check splits --json"))
    assert len(cli(fix, "--json").json["parts"]) == 2 * 2
