"""An 80/20 split with each peer, written for speed.

usage: peers.py PEER {random,stratify,timeseries} INPUT OUT [--order input] [--format FORMAT]

Text is read as strings where the peer allows, since typing it costs time and changes values.
`lines` and `shuf` don't parse cells at all, so they break a CSV that has line ends inside quotes.
`frames` goes through a typed Polars frame, as JSON Lines and a change of format need.
"""

import argparse
from pathlib import Path


def polars_split(job, source, outputs, keep_order):
    import polars as pl

    is_parquet = source.suffix == ".parquet"
    frame = pl.scan_parquet(source) if is_parquet else pl.scan_csv(source, infer_schema=False)
    in_test = pl.int_range(pl.len()) >= 0.8 * pl.len()
    if job == "timeseries":
        instant = pl.col("ts") if is_parquet else pl.col("ts").str.to_datetime("%Y-%m-%d %H:%M:%S")
        frame = frame.sort(instant).collect().lazy()
    elif keep_order:
        in_test = in_test.shuffle(42)
    else:
        frame = frame.collect().sample(fraction=1, shuffle=True, seed=42).lazy()
    flags = frame.select(in_test=in_test.over("label") if job == "stratify" else in_test).collect()
    frame = pl.concat([frame, flags.lazy()], how="horizontal")
    parts = [frame.filter(pl.col("in_test") == side).drop("in_test") for side in (False, True)]
    packing = {"compression": "gzip", "compression_level": 3} if source.suffix == ".gz" else {}
    sinks = [
        part.sink_parquet(path, compression="snappy", lazy=True)
        if is_parquet
        else part.sink_csv(path, lazy=True, **packing)
        for part, path in zip(parts, outputs, strict=True)
    ]
    pl.collect_all(sinks, engine="streaming")


def duckdb_split(job, source, outputs, keep_order):
    import duckdb

    is_parquet = source.suffix == ".parquet"
    scan = f"read_parquet('{source}')" if is_parquet else f"read_csv('{source}', all_varchar=true)"
    duckdb.execute(f"create temp table data as from {scan}")
    stratum = "partition by label" if job == "stratify" else ""
    ranking = "ts desc" if job == "timeseries" else "hash(rowid)"
    duckdb.execute(
        "create temp table test as select rowid as id from data qualify row_number() "
        f"over ({stratum} order by {ranking}) <= 0.2 * count(*) over ({stratum})"
    )
    order = "order by ts" if job == "timeseries" else "" if keep_order else "order by random()"
    for path, side in zip(outputs, ("not in", "in"), strict=True):
        duckdb.execute(f"copy (from data where rowid {side} (from test) {order}) to '{path}'")


def sklearn_split(job, source, outputs, keep_order):
    import pandas as pd
    from sklearn.model_selection import train_test_split

    is_parquet = source.suffix == ".parquet"
    frame = pd.read_parquet(source) if is_parquet else pd.read_csv(source)
    if job == "timeseries":
        parts = train_test_split(frame.sort_values("ts"), test_size=0.2, shuffle=False)
    else:
        labels = frame["label"] if job == "stratify" else None
        parts = train_test_split(frame, test_size=0.2, random_state=42, stratify=labels)
    for part, path in zip(parts, outputs, strict=True):
        part = part.sort_index() if keep_order else part
        (part.to_parquet if is_parquet else part.to_csv)(path, index=False)


def lines_split(job, source, outputs, keep_order):
    """Polars, with each line as one cell. The parts are gathered straight from the input."""
    import polars as pl

    whole_lines = {"separator": "\x1f"}  # a byte that the table does not hold
    lines = pl.read_csv(source, quote_char=None, infer_schema=False, **whole_lines)
    order = pl.int_range(lines.height, dtype=pl.UInt32, eager=True).shuffle(42)
    if job == "stratify":
        labels = pl.read_csv(source, columns=["label"], schema_overrides={"label": pl.Categorical})
        is_last_fifth = pl.int_range(pl.len()) >= 0.8 * pl.len()
        in_test = labels[order].select(is_last_fifth.over("label")).to_series()
        parts = [order.filter(~in_test), order.filter(in_test)]
    else:
        parts = cut(order)
    for rows, path in zip(parts, outputs, strict=True):
        lines[rows].write_csv(path, quote_style="never", **whole_lines)


def shuf_split(job, source, outputs, keep_order):
    """GNU shuf and split. The header is shuffled in with the rows."""
    import subprocess

    lines = int(subprocess.check_output(["wc", "-l", source]).split()[0])
    with subprocess.Popen(["shuf", source], stdout=subprocess.PIPE) as shuffled:
        command = ["split", f"--lines={lines * 4 // 5}", "-", outputs[0].with_name("part-")]
        subprocess.run(command, stdin=shuffled.stdout, check=True)


def frames_split(job, source, outputs, keep_order):
    import polars as pl

    readers = {".csv": pl.read_csv, ".jsonl": pl.read_ndjson, ".parquet": pl.read_parquet}
    frame = readers[source.suffix](source)
    parts = cut(frame.sample(fraction=1, shuffle=True, seed=42))
    for part, path in zip(parts, outputs, strict=True):
        if path.suffix == ".jsonl":
            part.write_ndjson(path)
        elif path.suffix == ".csv":
            part.write_csv(path)
        else:
            part.write_parquet(path, compression="snappy")


def cut(rows):
    """The first four fifths of a series or frame, and the rest."""
    train_rows = len(rows) * 4 // 5
    return [rows.head(train_rows), rows.slice(train_rows)]


def main():
    parser = argparse.ArgumentParser()
    for name in ("peer", "job"):
        parser.add_argument(name)
    for name in ("source", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--order", choices=["input"])
    parser.add_argument("--format")
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    suffix = f".{asked.format}" if asked.format else "".join(asked.source.suffixes)
    outputs = [asked.out / f"{part}{suffix}" for part in ("train", "test")]
    globals()[f"{asked.peer}_split"](asked.job, asked.source, outputs, asked.order == "input")


if __name__ == "__main__":
    main()
