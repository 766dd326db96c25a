"""Ten times the rows in every command, and many small shards."""

import shutil

from tests.benchmarks.tables import shard_folder, table_file
from tests.benchmarks.timing import OUT, SPLITCLI, WORK, best, once, ours, print_table

SPLITS = [
    "random",
    "stratify --target label",
    "threeway --target x0",
    "stratify --target label --group user",
    "timeseries --time ts",
    "kfold --target label",
    "random --key id",
]
KEPT = WORK / "kept"


def times(rows):
    source = table_file(WORK, "tall", rows)
    runs = {line: best([ours(*line.split(), source)], 2)[0] for line in SPLITS}
    shutil.rmtree(KEPT, ignore_errors=True)
    once(ours("stratify", table_file(WORK, "tall", rows), "--target", "label"))
    OUT.rename(KEPT)
    runs["check"] = once([*SPLITCLI, "check", KEPT])
    runs["replay"] = once(ours("replay", KEPT))
    runs["scale"] = once(ours("scale", KEPT))
    runs["stratify --extend"] = once(
        ours("stratify", source, "--target", "label", "--extend", KEPT)
    )
    return runs


def shards(suffix):
    sources = (
        table_file(WORK, "tall", 1_000_000, suffix),
        shard_folder(WORK, 1_000_000, 1000, suffix),
    )
    one, many = best([ours("stratify", source, "--target", "label") for source in sources])
    return [
        suffix,
        f"{one.seconds:.2f} s",
        f"{many.seconds:.2f} s",
        f"{many.seconds / one.seconds:.1f}",
    ]


def run():
    small, large = times(500_000), times(5_000_000)
    rows = (
        [
            f"`{line}`",
            f"{small[line].seconds:.2f} s",
            f"{big.seconds:.2f} s, {big.megabytes:,.0f} MB",
            f"{big.seconds / small[line].seconds:.1f}",
        ]
        for line, big in large.items()
    )
    print_table(["Command", "500,000 rows", "5,000,000 rows", "Ratio"], rows)
    print_table(
        ["1,000,000 rows", "One file", "1,000 shards", "Ratio"], map(shards, ["csv", "parquet"])
    )
