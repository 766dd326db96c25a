"""Nested values are spelled as Python's `json` would, since ledgers hold hashes of that text."""

import json
import random
import struct
import unicodedata
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.arrays.text import as_text, trimmed
from tests.helpers import write

EDGES = [0.0, -0.0, 1e-4, 9.9e-5, 1e-7, 9999999999.0, 1e10, 1e16, float("nan"), float("-inf")]


def a_float(rng):
    any_bits = struct.unpack("f", rng.randbytes(4))[0]
    return rng.choice([rng.choice(EDGES), any_bits, rng.gauss(0, 10 ** rng.randint(-5, 11)), 3.0])


LEAVES = {
    pa.float64(): a_float,
    pa.float32(): a_float,
    pa.int64(): lambda rng: rng.randint(-(2**63), 2**63 - 1),
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.string(): lambda rng: "".join(rng.choices('ab ]["\\\n\x7fé😀', k=rng.randrange(3))),
    pa.date32(): lambda rng: date(2020, 1, rng.randint(1, 28)),
}


def a_type(rng, depth):
    if not depth:
        return rng.choice(list(LEAVES))
    child, other = a_type(rng, depth - 1), a_type(rng, rng.randrange(depth))
    record = pa.struct([("z", child), ('é"', other)])
    return rng.choice([pa.list_(child), pa.large_list(child), pa.list_(child, 2), record])


def a_value(rng, kind):
    if rng.random() < 0.15:
        return None
    if pa.types.is_struct(kind):
        return {field.name: a_value(rng, field.type) for field in kind}
    if kind.num_fields:
        length = getattr(kind, "list_size", rng.randrange(4))
        return [a_value(rng, kind.value_type) for _ in range(length)]
    return LEAVES[kind](rng)


@pytest.mark.parametrize("seed", range(10))
def test_like_json_dumps(seed):
    rng = random.Random(seed)
    for _ in range(30):
        kind = a_type(rng, rng.randint(1, 3))
        array = pa.array([a_value(rng, kind) for _ in range(rng.choice([1, 2, 40]))], kind)[1:]
        expected = [None if v is None else json.dumps(v, default=str) for v in array.to_pylist()]
        assert as_text(array).to_pylist() == expected


FAR_DATES = pa.array([[3_000_000]] * 60, pa.list_(pa.int32())).cast(pa.list_(pa.date32()))
ODD_COLUMNS = {
    "far dates": (FAR_DATES, 2),
    "unknown zone": (pa.array([0] * 60, pa.timestamp("ms", "Mars/Olympus")), 2),
    "views in a map": (pa.array([[("k", "v")]] * 60, pa.map_(pa.string(), pa.string_view())), 0),
    "views in pairs": (pa.array([["a", "b"]] * 60, pa.list_(pa.string_view(), 2)), 0),
    "pairs of nulls": (pa.array([[None, None], None] * 30, pa.list_(pa.null(), 2)), 0),
}


@pytest.mark.parametrize("name", ODD_COLUMNS)
def test_an_odd_column_is_copied_and_is_spelled_or_refused(cli, name):
    column, status = ODD_COLUMNS[name]
    pq.write_table(pa.table({"n": range(60), "user_id": column}), "data.parquet")
    cli("random data.parquet")
    assert pq.read_schema("splits/test.parquet") == pq.read_schema("data.parquet")
    cli("scale splits -o scaled --column n")
    cli("random data.parquet --format jsonl -o text", status=status)


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("s", "Mars/Olympus")])
def test_notes_with_times_that_have_no_spelling_are_still_compared(cli, kind):
    numbers = pa.array([3_000_000 + n // 2 for n in range(60)], f"int{kind.bit_width}")
    notes = pa.StructArray.from_arrays([numbers.cast(kind), pa.array(["a"] * 60)], ["at", "note"])
    assert len(set(as_text(notes).to_pylist())) == 30
    pq.write_table(pa.table({"notes": notes}), "data.parquet")
    assert "60 rows with a copy" in cli("random data.parquet").out
    cli("check splits")
    cli("random data.parquet --format csv -o text", status=2)


def test_trimmed_text_is_composed():
    cells = [f" e{chr(code)}x" for code in range(0x21, 0x400)] + ["\u1100\u1161", "\u212b", "plain"]
    expected = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    assert trimmed(pa.array(cells)).to_pylist() == expected


def test_parquet_cannot_hold_an_object_that_is_always_empty(cli):
    write("data.jsonl", [{"n": n, "meta": {}} for n in range(9)])
    assert "'meta'" in cli("random data.jsonl --format parquet", status=2).err
