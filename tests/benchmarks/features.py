"""The other features, through the command and through the API on a DataFrame."""

import shutil
import time

import numpy as np
import pandas as pd
import sklearn.model_selection  # noqa: F401  (so that the API is timed without imports)

import splitcli
from splitcli.options import flag
from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import OUT, WORK, once, ours, print_table

FEATURES = [
    ("stratify", {"target": "label"}),
    ("stratify", {"target": "label", "balance": "country", "min_per_class": 50}),
    ("stratify", {"target": "tags", "multilabel": True}),
    ("stratify", {"target": "many"}),
    ("stratify", {"target": "many", "group": "batch"}),
    ("kfold", {"target": "label", "group": "batch"}),
    ("random", {"duplicates": "similar"}),
    ("stratify", {"target": "label", "like_sklearn": True}),
    ("timeseries", {"time": "day_first"}),
    ("timeseries", {"time": "ts", "per": "batch", "test_size": 1}),
    ("timeseries", {"time": "ts", "folds": 4, "val_size": "3mo", "gap": "7d"}),
    ("kfold", {"mark": "fold"}),
    ("random", {"format": "parquet"}),
    ("random", {"format": "jsonl"}),
]


def table(rows):
    """The tall table with 1,000 labels, classes of ten rows, and times written day first."""
    frame, rng = (
        pd.read_parquet(table_file(WORK, "tall", rows, "parquet")),
        np.random.default_rng(2),
    )
    tags = [pd.Series(rng.zipf(1.2, rows) % 1000).astype(str) for _ in range(3)]
    frame["tags"] = tags[0].str.cat(tags[1:], ",")
    frame["many"] = "c" + pd.Series(rng.integers(0, rows // 10, rows)).astype(str)
    frame["day_first"] = frame.ts.dt.strftime("%d/%m/%Y %H:%M:%S")
    if not (path := WORK / f"features-{rows}.csv").exists():
        frame.to_csv(path, index=False)
    return frame, path


def measure(command, options, tables):
    words = [
        w
        for name, value in options.items()
        for w in [flag(name), str(value)][: 2 - (value is True)]
    ]
    cells = [f"`{' '.join([command, *words])}`"]
    for frame, path in tables:
        cells.append(f"{once(ours(command, path, *words)).seconds:.2f} s")
        began = time.perf_counter()
        if in_memory := not options.keys() & {"mark", "format"}:
            splitcli.split_table(frame, command, **options)
        cells.append(f"{time.perf_counter() - began:.2f} s" * in_memory)
    return cells


def wide():
    source = table_file(WORK, "wide", 120_000)
    once(ours("random", source))
    shutil.rmtree(kept := WORK / "kept", ignore_errors=True)
    OUT.rename(kept)
    commands = {
        "random --format parquet": ours("random", source, "--format", "parquet"),
        "random --extend": ours("random", source, "--extend", kept),
        "scale": ours("scale", kept),
    }
    return ([f"`{line}`", f"{once(command).seconds:.1f} s"] for line, command in commands.items())


def run():
    tables = [table(1000), table(1_000_000)]
    header = ["Feature", "1,000 rows: command", "API", "1,000,000 rows: command", "API"]
    print_table(header, (measure(*feature, tables) for feature in FEATURES))
    print_table(["Wide CSV, 120,000 rows", "Time"], wide())
