"""Seeded tables for the benchmarks. Each has a `label` and a `ts` column."""

import gzip
import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

CHUNK_ROWS = 500_000


def pick(rng, names, rows, weights=None):
    return pa.array(names).take(rng.choice(len(names), rows, p=weights))


def keys(rng, rows):
    seconds = rng.integers(1_600_000_000, 1_700_000_000, rows)
    return {
        "ts": pa.array(seconds, pa.timestamp("s")),
        "label": pick(rng, ["ok", "late", "lost", "fraud"], rows, [0.7, 0.2, 0.08, 0.02]),
    }


def tall(rng, first, rows):
    return {
        "id": np.arange(first, first + rows),
        "batch": pc.binary_join_element_wise(
            "u", pa.array(rng.integers(0, 200_000, rows)).cast("string"), ""
        ),
        **{f"x{i}": rng.normal(50, 20, rows).round(5) for i in range(6)},
        "count": rng.poisson(30, rows),
        "country": pick(rng, ["Austria", "Brazil", "Canada", "Denmark", "Egypt"], rows),
        "channel": pick(rng, ["web", "shop", "phone"], rows),
        **keys(rng, rows),
    }


def wide(rng, first, rows):
    return {**{f"x{i}": rng.normal(0, 1, rows).round(4) for i in range(598)}, **keys(rng, rows)}


@cache
def vocabulary():
    spelling, letters = np.random.default_rng(0), list("etaoinshrdlucmfwyp")
    words = ["".join(spelling.choice(letters, spelling.integers(2, 10))) for _ in range(20_000)]
    words[10:14] = ["well,", '"so"', "end.\n", "café"]
    return words


def sentences(rng, rows, mean_words):
    words = vocabulary()
    weights = 1 / np.arange(5, len(words) + 5)
    ends = np.r_[0, np.cumsum(rng.poisson(mean_words, rows) + 1)].astype("int32")
    drawn = pick(rng, words, ends[-1], weights / weights.sum())
    return pc.binary_join(pa.ListArray.from_arrays(ends, drawn), " ")


def text(rng, first, rows):
    return {"text": sentences(rng, rows, 150), **keys(rng, rows)}


def posts(rng, first, rows):
    return {
        "id": np.arange(first, first + rows),
        "text": sentences(rng, rows, 14),
        **keys(rng, rows),
    }


def gaps(rng, first, rows):
    """Floats with all their digits, as pandas writes them, and 30% missing."""
    columns = (pa.array(rng.normal(0, 1, rows), mask=rng.random(rows) < 0.3) for _ in range(8))
    return {**{f"x{i}": column for i, column in enumerate(columns)}, **keys(rng, rows)}


def narrow(rng, first, rows):
    return {"item": rng.integers(0, 100_000, rows), **keys(rng, rows)}


def repeats(rng, first, rows):
    return pa.table(tall(rng, first, rows)).take(rng.integers(0, rows, rows))


def classes(rng, first, rows):
    return {**tall(rng, first, rows), "label": rng.zipf(1.1, rows) % 100_000 * 7}


def numbers(rng, first, rows):
    return {**{f"x{i}": rng.normal(0, 1, rows) for i in range(12)}, **keys(rng, rows)}


def nested(rng, first, rows):
    ends = np.r_[0, np.cumsum(rng.poisson(8, rows))].astype("int32")
    place = [rng.uniform(-90, 90, rows), rng.uniform(-180, 180, rows)]
    return {
        "id": np.arange(first, first + rows),
        "tokens": pa.ListArray.from_arrays(ends, rng.integers(0, 30_000, ends[-1])),
        "place": pa.StructArray.from_arrays(place, ["lat", "lon"]),
        **keys(rng, rows),
    }


def mixed(rng, first, rows):
    """A table of features: floats with gaps, counts, flags, and codes of few and of many values."""
    towns = [f"town {number}" for number in range(20_000)]
    kinds = [
        lambda: pa.array(rng.normal(0, 1, rows), mask=rng.random(rows) < 0.1),
        lambda: rng.random(rows, np.float32),
        lambda: rng.poisson(500, rows),
        lambda: rng.random(rows) < 0.3,
        lambda: pick(rng, towns[:12], rows),
        lambda: pick(rng, towns, rows),
    ]
    return {**{f"x{i}": kinds[i % len(kinds)]() for i in range(96)}, **keys(rng, rows)}


def vectors(rng, first, rows):
    values = rng.standard_normal(rows * 768, np.float32)
    return {"vector": pa.FixedSizeListArray.from_arrays(values, 768), **keys(rng, rows)}


def anonymous(rng, first, rows):
    """The tall table without its row id."""
    return pa.table(tall(rng, first, rows)).drop_columns("id")


def chat(rng, first, rows):
    """Conversations of one to three exchanges, as lists of roles and contents."""
    ends = np.r_[0, np.cumsum(2 * rng.integers(1, 4, rows))].astype("int32")
    roles = pa.array(["user", "assistant"]).take(np.arange(ends[-1]) % 2)
    turns = pa.StructArray.from_arrays([roles, sentences(rng, ends[-1], 40)], ["role", "content"])
    return {
        "id": np.arange(first, first + rows),
        "messages": pa.ListArray.from_arrays(ends, turns),
        **keys(rng, rows),
    }


def images(rng, first, rows):
    """Files of 100 KB that can't be compressed, in the struct that Hugging Face datasets uses."""
    contents = pa.array([rng.bytes(100_000) for _ in range(rows)])
    paths = pa.array([f"{row}.jpg" for row in range(first, first + rows)])
    image = pa.StructArray.from_arrays([contents, paths], ["bytes", "path"])
    return {"image": image, **keys(rng, rows)}


def places(rng, first, rows):
    """Tiles of slides, each with a position on the Earth."""
    slides = pa.array(rng.integers(0, 5000, rows)).cast("string")
    tiles = pa.array(np.arange(first, first + rows)).cast("string")
    return {
        "file": pc.binary_join_element_wise("slide", slides, "_tile", tiles, ".png", ""),
        "lat": rng.uniform(36, 60, rows).round(5),
        "lon": rng.uniform(-10, 30, rows).round(5),
        **keys(rng, rows),
    }


SHAPES = {
    shape.__name__: shape
    for shape in (
        *(tall, wide, text, narrow, repeats, classes, numbers, nested, mixed, vectors),
        *(anonymous, chat, images, places, posts, gaps),
    )
}


def chunks(shape, rows, additions=0):
    """The table in chunks. Each of the `additions` appends another 1% of `rows`."""
    rng = np.random.default_rng(1)
    step = CHUNK_ROWS // 10 if shape in ("wide", "text", "vectors", "chat") else CHUNK_ROWS
    for first in range(0, rows, step):
        yield pa.table(SHAPES[shape](rng, first, min(step, rows - first)))
    added = max(1, rows // 100)
    for addition in range(additions):
        yield pa.table(SHAPES[shape](rng, rows + addition * added, added))


def write_json_lines(tables, path):
    with path.open("w", encoding="utf-8") as file:
        for table in tables:
            for row in table.to_pylist():
                print(json.dumps(row, ensure_ascii=False, default=str), file=file)


def write(tables, path, suffix, quoted=False):
    first = next(tables)
    if suffix == "parquet":
        writer = pq.ParquetWriter(path, first.schema)
    else:
        style = pyarrow.csv.WriteOptions(quoting_style="needed" if quoted else "none")
        writer = pyarrow.csv.CSVWriter(path, first.schema, write_options=style)
    with writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def table_file(folder: Path, shape, rows, suffix="csv", additions=0):
    """The table's path, written on first use."""
    growth = f"-plus-{additions}" if additions else ""
    path = folder / f"{shape}-{rows}{growth}.{suffix}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(path.name + ".unfinished")
        if suffix == "csv.gz":
            plain = table_file(folder, shape, rows, "csv", additions)
            with plain.open("rb") as source, gzip.open(unfinished, "wb", 4) as target:
                shutil.copyfileobj(source, target)
        elif suffix == "jsonl":
            write_json_lines(chunks(shape, rows, additions), unfinished)
        else:
            quoted = shape in ("text", "posts")
            write(chunks(shape, rows, additions), unfinished, suffix, quoted)
        unfinished.rename(path)
    return path


def shard_folder(folder: Path, rows, shards, suffix):
    """The rows of the tall table, cut into equal files."""
    path = folder / f"shards-{rows}-{shards}-{suffix}"
    if not path.exists():
        path.mkdir(parents=True)
        table, step = pa.concat_tables(chunks("tall", rows)), rows // shards
        for shard in range(shards):
            write(iter([table.slice(shard * step, step)]), path / f"{shard:04}.{suffix}", suffix)
    return path
