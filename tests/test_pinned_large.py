"""Splits of large tables that version 0.1.0 made. Every release must replay them unchanged.

Small tables never reach the engine's limits on samples and work, so these are generated at sizes
that do. Only the manifests and ledgers are stored. A failure means that users' splits would change.

To pin a new case, add it here and run `python -m tests.test_pinned_large COMMAND`, where COMMAND
starts the release to pin. Existing cases are left alone.
"""

import shutil
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.helpers import manifest, parts

PINS = Path(__file__).parent / "fixtures" / "large"


def uniform(rows, stream, limit):
    """Integers below `limit`, from SplitMix64's finaliser, so no library's generator matters."""
    state = np.arange(rows, dtype=np.uint64) + np.uint64(stream << 32)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return (state >> np.uint64(33)).astype(np.int64) % limit


def skewed(rows, stream, limit):
    """Integers below `limit`, of which the low ones are far more common."""
    return uniform(
        rows, stream, uniform(rows, stream + 100, uniform(rows, stream + 200, limit) + 1) + 1
    )


def grouped(rows, groups, classes):
    """Groups of uneven size, each of which leans towards one class."""
    group = skewed(rows, 1, groups)
    label = np.where(
        uniform(rows, 2, 3) > 0, skewed(groups, 3, classes)[group], skewed(rows, 4, classes)
    )
    return {"id": np.arange(rows), "group": group, "label": label}


def small_groups(rows):
    """Nearly as many groups as rows, with one large group and some rare classes."""
    group = np.where(uniform(rows, 1, 150) == 0, 0, uniform(rows, 2, 4 * rows))
    label = np.where(group % 997 == 0, 3 + group % 11, skewed(rows, 3, 3))
    return {"id": np.arange(rows), "group": group, "label": label}


def copied(rows, copies):
    """Distinct rows, after some that repeat and hold most of the rare classes."""
    row = np.arange(rows)
    source = np.where(row < copies, skewed(rows, 1, copies // 4), row)
    is_rare = (row < copies) | (uniform(rows, 2, rows) < copies // 8)
    return {"id": source, "label": np.where(is_rare, 2 + source % 23, source % 2)}


def tagged(rows, tags):
    """A 0/1 column for each tag, from common to rare."""
    columns = {
        f"tag{tag}": (uniform(rows, tag, 2 + tag * tag // 9) == 0) * 1 for tag in range(tags)
    }
    return {"id": np.arange(rows), "group": uniform(rows, 99, 2 * rows), **columns}


def mixed(rows):
    return {
        **grouped(rows, rows // 10, 40),
        "amount": uniform(rows, 5, 10**6),
        "shop": uniform(rows, 6, 5),
        "second": 1_600_000_000 + 3600 * uniform(rows, 7, 20_000),
    }


def events(rows):
    """In time order, with copies, a series too short to cut, and a few groups that come back."""
    row = np.arange(rows) // 3 * 2 + np.arange(rows) % 3 // 2
    second = 1_600_000_000 + 3600 * (row // 2)
    return {
        "second": second,
        "known": second + uniform(rows, 1, 10**5)[row],
        "shop": np.where(row == 0, 9, row % 3),
        "group": row // 5,
        "tenths": [f"{at // 10}.{at % 10}" for at in row],
    }


def even_groups(rows, groups, classes):
    """Exactly so many groups, all of one size."""
    return {**grouped(rows, groups, classes), "group": np.arange(rows) % groups}


def giant(rows):
    """One group that no part can hold."""
    table = grouped(rows, 60, 4)
    return {**table, "group": np.where(uniform(rows, 9, 10) < 4, 0, table["group"])}


def two_giants(rows):
    """A group of nearly all rows, and a small one that is too large for what is left."""
    row = np.arange(rows)
    return {"id": row, "group": np.where(row >= 70, 70, np.minimum(row, 30))}


EPOCH = "--time second --time-format epoch-s"
# The table's function and its arguments, then the command.
CASES = {
    "random": (mixed, [70_000], "random"),
    "classes": (mixed, [70_000], "threeway --target label --min-per-class 9"),
    "class-folds": (grouped, [900, 900, 70], "kfold --target label -k 7 --test-size 0.1"),
    "four-folds": (grouped, [403, 400, 30], "kfold --target label --bins 0 -k 4"),
    "folds-and-test": (grouped, [403, 400, 30], "kfold --target label --bins 0 --test-size 0.3"),
    "rare-classes": (grouped, [400, 400, 90], "threeway --target label --bins 0"),
    "small-train": (grouped, [200, 200, 90], "threeway --target label --bins 0 --ratios 20:40:40"),
    "continuous": (mixed, [9000], "stratify --target amount --balance shop"),
    "continuous-groups": (mixed, [3000], "threeway --target amount --group group"),
    "key": (mixed, [9000], "kfold --key group -k 3 --test-size 0.2"),
    "repeats": (mixed, [2000], "kfold -k 3 --repeats 2 --test-size 0.1"),
    "few-groups": (grouped, [600, 24, 4], "threeway --target label --group group"),
    "few-group-folds": (grouped, [900, 40, 3], "kfold --target label --group group -k 4"),
    "groups": (grouped, [20_000, 900, 12], "threeway --target label --group group"),
    "many-classes": (grouped, [6000, 2000, 300], "threeway --target label --bins 0 --group group"),
    "groups-alone": (grouped, [20_000, 900, 12], "random --group group"),
    "group-minimum": (
        grouped,
        [3000, 300, 30],
        "threeway --target label --group group --min-per-class 4",
    ),
    "group-folds": (
        grouped,
        [30_000, 9000, 40],
        "kfold --target label --group group -k 12 --mark fold",
    ),
    "group-folds-test": (
        grouped,
        [2000, 400, 3],
        "kfold --target label --group group -k 3 --test-size 0.2",
    ),
    "giant": (giant, [2000], "kfold --target label --group group -k 4"),
    "two-giants": (two_giants, [2700], "kfold --group group -k 5"),
    "fifty-one-groups": (even_groups, [1020, 51, 6], "threeway --target label --group group"),
    "eleven-folds": (even_groups, [440, 110, 5], "kfold --target label --group group -k 11"),
    "many-groups": (grouped, [4000, 900, 4], "threeway --target label --group group"),
    "two-classes": (grouped, [3000, 70, 2], "stratify --target label --group group"),
    "copies-and-few-others": (copied, [120_000, 600], "threeway --target label"),
    "leave-one-out": (grouped, [300, 8, 3], "kfold --leave-one-out --group group --test-size 0.2"),
    "small-groups": (
        small_groups,
        [260_000],
        "kfold --target label --group group -k 3 --mark fold",
    ),
    "copies": (copied, [150_000, 2000], "threeway --target label"),
    "copies-tall": (copied, [2_050_000, 2000], "threeway --target label --order input"),
    "copy-folds": (copied, [3000, 2500], "kfold --target label -k 4 --duplicates together"),
    "tags": (tagged, [12_000, 30], "threeway --target tag* --multilabel"),
    "tags-sampled": (tagged, [58_000, 30], "threeway --target tag* --multilabel"),
    "tags-minimum": (tagged, [700, 30], "threeway --target tag* --multilabel --min-per-class 2"),
    "tags-balance": (tagged, [500, 6], "stratify --target tag* --multilabel --balance group"),
    "tag-folds": (
        tagged,
        [160_000, 14],
        "kfold --target tag* --multilabel --group group -k 40 --mark fold",
    ),
    "time": (mixed, [9000], f"threeway {EPOCH} --gap 30"),
    "time-spans": (mixed, [9000], f"threeway {EPOCH} --train-size 13mo --per shop"),
    "time-cutoff": (mixed, [9000], f"timeseries {EPOCH} --cutoff 2022-05-31 --val-size 3mo -k 2"),
    "time-rows": (
        mixed,
        [9000],
        f"timeseries {EPOCH} --cutoff 2022-05-31 --val-size 500 --window 3000",
    ),
    "time-mixed": (mixed, [9000], f"threeway {EPOCH} --val-size 10d --test-size 700"),
    "time-units": (
        mixed,
        [9000],
        "timeseries --time amount --test-size 5000u --label-end amount --group id",
    ),
    "time-folds": (
        events,
        [900],
        f"timeseries {EPOCH} -k 3 --test-size 2d --gap 3h --group group --duplicates together",
    ),
    "time-drop": (events, [900], f"threeway {EPOCH} --per shop --duplicates drop"),
    "time-decimal": (
        events,
        [900],
        "threeway --time tenths --train-size 300 --test-size 7.3u --duplicates together",
    ),
    "time-label-end": (
        events,
        [900],
        "threeway --time second --label-end known --time-format epoch-s --duplicates spread",
    ),
    "key-hold-out": (mixed, [9000], "threeway --key group"),
    "dropped-copies": (
        copied,
        [3000, 900],
        "kfold --target label -k 3 --duplicates drop --mark fold",
    ),
    "tags-pool": (tagged, [210_000, 8], "stratify --target tag* --multilabel --mark part"),
    "time-cutoffs": (mixed, [3000], f"threeway {EPOCH} --cutoff 2021-06-01 --cutoff 2022-01-31"),
    "time-drop-unsorted": (copied, [3000, 900], "timeseries --time label --duplicates drop"),
}
# Each of these extends a split of the first rows, drawn with another seed. So a row that its
# ledger no longer recognises is likely to move.
EXTENDED = {
    "ledger-csv": "threeway cells.csv",
    "ledger-id": "kfold cells.csv --id text -k 3 --test-size 0.2",
    "ledger-groups": "kfold cells.csv --group group --target label -k 3 --test-size 0.2",
    "ledger-copies": "stratify cells.csv --target label --ignore text --duplicates spread",
    "ledger-minimum": (
        "threeway cells.csv --target label --ignore text --duplicates together --min-per-class 3"
    ),
    "ledger-parquet": "threeway cells.parquet",
}


def write_csv(path, columns):
    with Path(path).open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        pyarrow.csv.write_csv(
            pa.table(columns),
            file,
            pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"),
        )


def cells(rows):
    """Text of every length around those at which the hash changes its method, and gaps."""
    lengths = [*range(3, 27), *range(186, 200), 383, 384, 385, 1000]
    return {
        "text": [f"r{row}".ljust(lengths[row % len(lengths)], "x") for row in range(rows)],
        "group": [f"g{group}" for group in uniform(rows, 1, 45)],
        "label": uniform(rows, 2, 3).tolist(),
        "amount": [None if row % 7 == 0 else row % 5 / 4 for row in range(rows)],
    }


def typed_cells(rows):
    numbers = range(rows)
    return pa.table(
        {
            **cells(rows),
            "id": numbers,
            "category": pa.array([f"c{row % 3}" for row in numbers]).dictionary_encode(),
            "flag": [row % 2 == 0 for row in numbers],
            "nothing": pa.nulls(rows),
            "day": pa.array(numbers, pa.int32()).cast(pa.date32()),
            "price": [Decimal(row) / 4 for row in numbers],
            "digest": pa.array([bytes([row] * 5) for row in numbers], pa.binary(5)),
            "uuid": pa.array([bytes([row] * 16) for row in numbers], pa.uuid()),
            "list": [[row, None, 3][: row % 4] if row % 9 else None for row in numbers],
            "struct": [{"a": row, "b": f"b{row}"} for row in numbers],
            "map": pa.array([[("k", row)] for row in numbers], pa.map_(pa.string(), pa.int8())),
        }
    )


def assert_replays(cli, name):
    shutil.copytree(PINS / name, name)
    cli("replay --quiet", name)
    recorded, replayed = manifest(PINS / name), manifest(name)
    assert replayed["fingerprint"] == recorded["fingerprint"]
    if name == "ledger-parquet":  # its bytes depend on the library
        assert ids_of(name) == (PINS / name / "ids.txt").read_text()
    else:  # the files' checksums pin the order of the rows
        assert replayed["parts"] == recorded["parts"]
        assert replayed.get("files") == recorded.get("files")


def ids_of(folder):
    return "".join(",".join(map(str, part.id)) + "\n" for part in parts(folder).values())


@pytest.mark.parametrize("name", CASES)
def test_large_split_replays(cli, name):
    make, arguments, _ = CASES[name]
    write_csv("data.csv", make(*arguments))
    assert_replays(cli, name)


@pytest.mark.parametrize("name", EXTENDED)
def test_stored_ledger_recognises_its_rows(cli, name):
    shutil.copy(PINS / EXTENDED[name].split()[1], ".")
    assert_replays(cli, name)


def pin(release):
    def split(folder, *arguments):
        subprocess.run([*release, *arguments, "--quiet"], cwd=folder, check=True)

    def store(folder, name):
        shutil.copytree(
            folder / name,
            PINS / name,
            ignore=shutil.ignore_patterns("*.csv", "*.parquet", "fold-*"),
        )

    def write_cells(folder, rows):
        pq.write_table(typed_cells(rows), folder / "cells.parquet")
        pyarrow.csv.write_csv(pa.table(cells(rows)), folder / "cells.csv")

    PINS.mkdir(exist_ok=True)
    if not (PINS / "cells.csv").exists():
        write_cells(PINS, 120)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, (make, arguments, line) in CASES.items():
            if not (PINS / name).exists():
                write_csv(folder / "data.csv", make(*arguments))
                split(folder, *line.split(), "data.csv", "-o", name)
                store(folder, name)
        for name, line in EXTENDED.items():
            if not (PINS / name).exists():
                write_cells(folder, 90)
                split(folder, *line.split(), "--seed", "7", "--extend", "none", "-o", f"{name}-0")
                shutil.copy(PINS / line.split()[1], folder)
                split(folder, *line.split(), "--extend", f"{name}-0", "-o", name)
                store(folder, name)
                if name == "ledger-parquet":
                    (PINS / name / "ids.txt").write_text(ids_of(folder / name))


if __name__ == "__main__":
    pin(sys.argv[1:])
