"""Manifests that were stored once. Every release must replay them to the same rows.

A failure here means that users' splits would change. To pin a new kind, add it to KINDS and run
`python -m tests.test_pinned`, which leaves the existing ones alone.
"""

import os
import shutil
from pathlib import Path

import pytest

from splitcli.cli.main import run
from tests.helpers import manifest, parts, records, write

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {
    "random": "random data.csv",
    "stratify": "stratify data.csv --target label --min-per-class 8",
    "parquet": "threeway data.parquet --target label",
    "jsonl": "random data.jsonl --format csv --duplicates drop",
    "continuous": "stratify data.csv --target x --balance label",
    "multilabel": "kfold data.csv --target note --multilabel -k 3",
    "grouped": "threeway data.csv --target label --group user",
    "grouped-folds": "kfold data.csv --target label --group user -k 3 --test-size 0.1",
    "repeats": "kfold data.csv -k 2 --repeats 2",
    "leave-one-out": "kfold data.csv --leave-one-out --group label",
    "marked": "kfold data.csv --target label --mark fold",
    "similar": "random data.csv --duplicates similar",
    "time": "threeway data.csv --time day --test-size 2w --gap 2d",
    "cutoff": "timeseries data.parquet --time day --cutoff 2023-04-01 --order shuffle",
    "per": "timeseries data.csv --time day --per user --test-size 1",
    "walk-forward": "timeseries data.csv --time day -k 2 --val-size 1mo --window 30d",
    "key": "threeway data.csv --key user",
    "like-sklearn": "threeway data.csv --target label --like-sklearn",
    "sharded": "random shards --order input",
    "extended": "stratify data.csv --target label --group user --extend earlier",
    "cluster-shuffle": "random shards --cluster local",
    "cluster-time": "timeseries shards --time day --cluster local",
    "scaled": "scale earlier --impute mean",
}


@pytest.mark.parametrize("kind", KINDS)
def test_replays_and_checks(cli, kind):
    shutil.copytree(FIXTURES, "fixtures")
    folder = f"fixtures/{kind}"
    before = manifest(folder)
    cli("replay", folder)
    # Most of these splits part the rows of a user, which a check fails unless told otherwise.
    cli("check --independent", folder)
    after = manifest(folder)
    assert after["fingerprint"] == before["fingerprint"]
    if "parquet" in KINDS[kind]:  # its bytes depend on the library
        ids = [",".join(map(str, part.id)) for part in parts(folder).values()]
        assert ids == Path(folder, "ids.txt").read_text().split()
    elif kind != "scaled":  # and these on the last digit of a sum
        assert (after["parts"], after.get("files")) == (before["parts"], before.get("files"))


def pin():
    os.chdir(FIXTURES)
    if not Path("data.csv").exists():
        rows = records(160) + records(12)
        rows = [{name.replace("shop", "user"): cell for name, cell in row.items()} for row in rows]
        for name in ("data.csv", "data.parquet", "data.jsonl"):
            write(name, rows)
        write("shards/k=1/a.csv", rows[:30])
        write("shards/k=2/a.csv", rows[30:60])
        run(
            [
                "random",
                str(write("early.csv", rows[:100])),
                "--group",
                "user",
                "-o",
                "earlier",
                "-q",
            ]
        )
    for kind, line in KINDS.items():
        if not Path(kind).exists():
            assert run([*line.split(), "-o", kind, "-q"]) == 0
            if "parquet" in line:
                ids = (",".join(map(str, part.id)) for part in parts(kind).values())
                Path(kind, "ids.txt").write_text("\n".join(ids) + "\n")
            for file in [*Path(kind).rglob("*.csv"), *Path(kind).rglob("*.parquet")]:
                file.unlink()


if __name__ == "__main__":
    pin()
