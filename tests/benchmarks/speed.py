"""Whole-process time and peak memory, beside the fastest peers and beside a plain split."""

from tests.benchmarks.cases import (
    BASELINE_HEADER,
    PEER_HEADER,
    Check,
    Grouped,
    Input,
    Race,
    Rerun,
)
from tests.benchmarks.timing import OUT, measured, print_table

TALL = Input("tall", 5_000_000)
TALL_PARQUET = Input("tall", 5_000_000, "parquet")
WIDE = Input("wide", 120_000)
TEXT = Input("text", 500_000)
IMAGES = Input("images", 200, "parquet")

RACES = [
    Race(Input("tall", 1000), "stratify", ["sklearn"]),
    Race(TALL, "random", ["lines", "shuf"]),
    Race(TALL, "stratify", ["lines", "polars"]),
    Race(TALL, "random --order input", ["polars"]),
    Race(TALL, "timeseries", ["polars"]),
    Race(WIDE, "stratify", ["polars"]),
    Race(TEXT, "stratify", ["polars"]),
    Race(Input("chat", 195_000, "jsonl"), "random", ["frames"]),
    Race(Input("tall", 2_000_000, "parquet"), "random --format csv", ["frames"]),
    Race(Input("tall", 2_000_000), "random --format parquet", ["frames"]),
    Race(TALL_PARQUET, "stratify", ["polars"]),
    Race(Input("numbers", 3_000_000, "parquet"), "stratify", ["polars"]),
    Race(Input("text", 500_000, "parquet"), "stratify", ["polars"]),
    Race(Input("nested", 3_000_000, "parquet"), "stratify", ["polars"]),
    Race(Input("mixed", 1_000_000, "parquet"), "stratify", ["polars"]),
    Race(Input("vectors", 100_000, "parquet"), "stratify", ["polars"]),
    Race(Input("wide", 120_000, "parquet"), "stratify", ["polars"]),
]
BESIDE_A_SPLIT = [
    Rerun(TALL),
    Rerun(IMAGES, ("--extend", OUT)),
    Grouped(TALL),
    Check(TEXT),
    Check(IMAGES),
    Check(WIDE),
    Check(Input("tall", 1_000_000), "kfold --target label"),
]


def run():
    print_table(PEER_HEADER, measured(RACES))
    print_table(BASELINE_HEADER, measured(BESIDE_A_SPLIT))
