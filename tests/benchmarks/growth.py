"""Ten times the rows in every command, and many small shards."""

import shutil

from tests.benchmarks.tables import shard_folder, table_file
from tests.benchmarks.timing import OUT, SPLITCLI, WORK, medians, once, ours, print_table

SPLITS = [
    "random",
    "stratify --target label",
    "threeway --target x0",
    "stratify --target label --group batch",
    "timeseries --time ts",
    "kfold --target label",
    "random --key id",
]
KEPT = WORK / "kept"


def times(rows):
    source = table_file(WORK, "tall", rows)
    runs = {line: medians([ours(*line.split(), source)])[0] for line in SPLITS}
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
    one, many = medians([ours("stratify", source, "--target", "label") for source in sources])
    return [
        suffix,
        f"{one.seconds:.2f} s",
        f"{many.seconds:.2f} s",
        f"{many.seconds / one.seconds:.1f}",
    ]


def spilling(order):
    """From a table that fits in memory to one that does not."""
    sources = (table_file(WORK, "tall", rows) for rows in (2_000_000, 20_000_000))
    small, large = medians(
        [ours("stratify", s, "--target", "label", "--order", order) for s in sources]
    )
    return compared(f"stratify --target label --order {order}", small, large)


def compared(line, small, large):
    return [
        f"`{line}`",
        f"{small.seconds:.2f} s",
        f"{large.seconds:.2f} s, {large.megabytes:,.0f} MB",
        f"{large.seconds / small.seconds:.1f}",
    ]


def run():
    small, large = times(500_000), times(5_000_000)
    rows = (compared(line, small[line], large[line]) for line in large)
    print_table(["Command", "500,000 rows", "5,000,000 rows", "Ratio"], rows)
    print_table(
        ["Command", "2,000,000 rows", "20,000,000 rows", "Ratio"],
        map(spilling, ["input", "shuffle"]),
    )
    print_table(
        ["1,000,000 rows", "One file", "1,000 shards", "Ratio"], map(shards, ["csv", "parquet"])
    )
