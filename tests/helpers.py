import csv
import json
import os
import random
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_data"
SHARED = ROOT.parent / "shared" / "data"
REAL = SHARED / "real"
SPLITCLI = [sys.executable, "-m", "splitcli"]
needs_shared = pytest.mark.shared_data


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def spawn(*arguments, **options):
    return subprocess.run([*SPLITCLI, *map(str, arguments)], capture_output=True, **options)


def records(count=200, seed=0, first=0):
    rng = random.Random(seed)
    return [
        {
            "id": row,
            "day": str(date(2023, 1, 1) + timedelta(rng.randrange(120))),
            "shop": f"u{rng.randrange(max(1, count // 4))}",
            "x": round(rng.gauss(50, 10), 3),
            "note": rng.choice(["plain", "with, comma", 'a "quote"', "two\nlines", "é"]),
            "label": rng.choices("abc", [6, 3, 1])[0],
        }
        for row in range(first, first + count)
    ]


def write(path, rows, **dialect):
    """Rows as dicts, or columns as a dict of lists, in the format of the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(rows, dict):
        rows = [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=64)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0], **{"lineterminator": "\n", **dialect})
            writer.writeheader()
            writer.writerows(rows)
    return path


def numbered(path="data.csv", **columns):
    """Writes the columns beside an id, so that no row repeats."""
    return write(path, {"id": range(len(next(iter(columns.values())))), **columns})


def read(path):
    """A file's or a folder's rows, read by another library than ours."""
    path = Path(path)
    if path.is_dir():
        return pd.concat(map(read, sorted(path.iterdir())), ignore_index=True)
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".jsonl":
        return pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines()))
    separator = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=separator, keep_default_na=False)


def manifest(folder="splits"):
    return json.loads(Path(folder, "manifest.json").read_text("utf-8"))


def parts(folder="splits"):
    return {
        name: pd.concat([read(Path(folder, file["path"])) for file in part["files"]])
        for name, part in manifest(folder)["parts"].items()
    }


def sizes(folder="splits"):
    return [part["rows"] for part in manifest(folder)["parts"].values()]


def homes(folder="splits", column="id"):
    """Each value's part."""
    held = {n: p for n, p in parts(folder).items() if not n.endswith("/train")}
    return {value: name for name, part in held.items() for value in part[column]}


def warnings_of(folder="splits"):
    return {warning["code"]: warning["message"] for warning in manifest(folder)["warnings"]}


def snapshot(folder="splits"):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def findings(result, check=None):
    """Those of one check or, by default, all but the notes on size."""
    found = result.json["findings"]
    return [f for f in found if (f["check"] == check if check else f["check"] != "size")]


def code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def shell(script, status=0, **environment):
    """Runs a script with this environment's `splitcli` on the path, and gives its stdout."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        capture_output=True,
        text=True,
        env=inherited | environment | {"PATH": path},
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout
