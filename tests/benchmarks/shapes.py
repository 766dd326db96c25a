"""As speed.py, for more shapes of table and for the slower peers."""

from tests.benchmarks.cases import BASELINE_HEADER, PEER_HEADER, Check, Input, Race, Rerun
from tests.benchmarks.speed import TALL, TALL_PARQUET
from tests.benchmarks.timing import measured, print_table

RACES = [
    Race(Input("tall", 1_000_000), "stratify", ["polars", "duckdb", "sklearn"]),
    Race(TALL, "stratify --order input", ["polars"]),
    Race(Input("narrow", 10_000_000), "stratify", ["lines", "polars"]),
    Race(Input("repeats", 5_000_000), "stratify", ["lines"]),
    Race(Input("classes", 5_000_000), "stratify", ["lines"]),
    Race(Input("gaps", 2_000_000), "stratify", ["polars"]),
    Race(Input("posts", 1_000_000), "stratify", ["polars"]),
    Race(Input("tall", 1_000_000, "jsonl"), "random", ["frames"]),
    Race(Input("tall", 1_000_000, "jsonl"), "random --format parquet", ["frames"]),
    Race(Input("gaps", 2_000_000), "random --format parquet", ["frames"]),
    Race(Input("tall", 1_000_000, "csv.gz"), "stratify", ["polars"]),
    Race(TALL_PARQUET, "stratify --order input", ["polars"]),
    Race(TALL_PARQUET, "timeseries", ["polars"]),
]
BESIDE_A_SPLIT = [
    Rerun(Input("anonymous", 5_000_000)),
    Rerun(TALL_PARQUET),
    Check(TALL),
    Check(TALL_PARQUET),
    Check(Input("vectors", 100_000, "parquet")),
]


def run():
    print_table(PEER_HEADER, measured(RACES))
    print_table(BASELINE_HEADER, measured(BESIDE_A_SPLIT))
