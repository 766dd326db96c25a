"""An 80/20 split with each peer, written for speed.

usage: peers.py {polars,duckdb,sklearn} {random,stratify,timeseries} INPUT OUT [--keep-order]

Text is read as strings where the peer allows, since typing it costs time and changes values.
"""

import sys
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


if __name__ == "__main__":
    peer, job, source, out = sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])
    out.mkdir(parents=True, exist_ok=True)
    outputs = [out / (part + "".join(source.suffixes)) for part in ("train", "test")]
    globals()[f"{peer}_split"](job, source, outputs, "--keep-order" in sys.argv)
