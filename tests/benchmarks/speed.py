"""Whole-process time and peak memory beside the peers, in one run."""

import sys
from pathlib import Path

from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import OUT, WORK, best, ours, print_table

PEERS = ["polars", "duckdb", "sklearn"]
OPTIONS = {"random": [], "stratify": ["--target", "label"], "timeseries": ["--time", "ts"]}
# Shape, rows, format, job, whether to keep the input's order, and how many of the peers run.
# pandas takes minutes on the rest, and is never the fastest.
CASES = [
    ("tall", 1000, "csv", "stratify", False, 3),
    ("tall", 5_000_000, "csv", "random", False, 2),
    ("tall", 5_000_000, "csv", "stratify", False, 3),
    ("tall", 5_000_000, "csv", "random", True, 2),
    ("tall", 5_000_000, "csv", "stratify", True, 2),
    ("tall", 5_000_000, "csv", "timeseries", False, 2),
    ("wide", 120_000, "csv", "stratify", False, 2),
    ("text", 500_000, "csv", "stratify", False, 2),
    ("narrow", 10_000_000, "csv", "stratify", False, 2),
    ("repeats", 5_000_000, "csv", "stratify", False, 2),
    ("classes", 5_000_000, "csv", "stratify", False, 2),
    ("tall", 1_000_000, "csv.gz", "stratify", False, 2),
    ("tall", 5_000_000, "parquet", "stratify", False, 3),
    ("tall", 5_000_000, "parquet", "stratify", True, 2),
    ("tall", 5_000_000, "parquet", "timeseries", False, 2),
    ("numbers", 3_000_000, "parquet", "stratify", False, 2),
    ("text", 500_000, "parquet", "stratify", False, 2),
    ("nested", 3_000_000, "parquet", "stratify", False, 2),
    ("mixed", 1_000_000, "parquet", "stratify", False, 2),
    ("vectors", 100_000, "parquet", "stratify", False, 2),
    ("wide", 120_000, "parquet", "stratify", False, 2),
]


def compare(shape, rows, suffix, job, keep_order, peers):
    source = table_file(WORK, shape, rows, suffix)
    script = [sys.executable, Path(__file__).with_name("peers.py")]
    commands = [ours(job, source, *OPTIONS[job], *["--order", "input"] * keep_order)]
    commands += [
        [*script, peer, job, source, OUT, *["--keep-order"] * keep_order] for peer in PEERS[:peers]
    ]
    mine, *theirs = best(commands, repeats=10 if rows < 10_000 else 4)
    fastest = min(theirs)
    cells = [f"{run.seconds:.2f} s, {run.megabytes:,.0f} MB" for run in (mine, *theirs)]
    return [
        f"{shape} {suffix}, {rows:,} rows, {source.stat().st_size / 1e6:,.3g} MB",
        job + ", input order" * keep_order,
        *cells,
        *[""] * (len(PEERS) - peers),
        f"**{fastest.seconds / mine.seconds:.2f}x**",
        f"{mine.written / fastest.written:.2f}",
    ]


def run():
    header = [
        "Table",
        "Split",
        "splitcli",
        "Polars",
        "DuckDB",
        "pandas, scikit-learn",
        "Lead",
        "Output size",
    ]
    print_table(header, (compare(*case) for case in CASES))
