"""Types and limits when --format changes the format."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.helpers import write

RARE_KEYS = {
    "nested": lambda n: {"id": n, "meta": {f"k{n}": n}},
    "in a list": lambda n: {"id": n, "meta": [{f"k{n}": n}]},
    "spread over columns": lambda n: {"id": n, f"meta{n % 10}": {f"k{n}": n}},
    "at the top": lambda n: {"id": n, f"k{n}": n},
}


def write_lines(rows):
    Path("data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "data.jsonl"


@pytest.mark.parametrize("shape", RARE_KEYS)
def test_a_key_of_its_own_in_every_row_is_refused(cli, shape):
    source = write_lines(map(RARE_KEYS[shape], range(5000)))
    result = cli(f"random {source} --format parquet --independent --duplicates spread", status=2)
    assert "different keys" in result.err
    assert not Path("splits").exists()


@pytest.mark.parametrize("rows", [2, 200])  # the keys show within one chunk, or only together
def test_a_key_of_its_own_in_every_object_of_a_list_is_refused(cli, limits, rows):
    limits(always_converted_cells=0, text_chunk_bytes=256)
    lists = [[{f"k{row}_{at}": at} for at in range(2400 // rows)] for row in range(rows)]
    source = write_lines({"id": row, "meta": {"items": own}} for row, own in enumerate(lists))
    result = cli(f"random {source} --format parquet --independent --duplicates spread", status=2)
    assert "most objects lack most of them" in result.err


def test_listed_objects_with_many_keys_are_converted_if_they_have_them(cli, limits):
    limits(always_converted_cells=0)
    rows = [{"items": [{f"k{key}": n + key for key in range(1100)}] * 3} for n in range(5)]
    cli("random --format parquet --duplicates spread", write_lines(rows))
    assert pq.read_table("splits/test.parquet").to_pylist()[0] in rows


def test_rare_keys_are_converted_in_a_small_table(cli):
    cli("random --format parquet", write_lines(map(RARE_KEYS["nested"], range(50))))
    for row in pq.read_table("splits/test.parquet").to_pylist():
        assert row["meta"] == {f"k{n}": n if n == row["id"] else None for n in range(50)}


def test_many_keys_are_converted_if_rows_have_them(cli, limits):
    limits(always_converted_cells=0)
    rows = [{"id": n, "meta": {f"k{key}": n + key for key in range(1100)}} for n in range(10)]
    cli("random --format parquet --duplicates spread", write_lines(rows))
    test = pq.read_table("splits/test.parquet").to_pylist()
    assert len(test) == 2
    assert test == [rows[row["id"]] for row in test]


def test_types_come_from_every_row_and_not_only_the_first(cli):
    lines = [f"{n},{n},{n},a{n},{n}.5,{10**20}" for n in range(300)] + ["300,x,0.5,7,,0.5"]
    Path("data.csv").write_text("id,late_text,late_float,early_text,gap,big\n" + "\n".join(lines))
    cli("random data.csv --format parquet --independent --duplicates spread")
    table = pq.read_table(["splits/train.parquet", "splits/test.parquet"]).sort_by("id")
    assert list(table.to_pylist()[-1].values()) == [300, "x", 0.5, "7", None, 0.5]
    assert list(table.to_pylist()[1].values()) == [1, "1", 1.0, "a1", 1.5, 1e20]


@pytest.mark.parametrize(("last", "kind"), [("1e-07", "double"), ("0.10000000000000001", "string")])
def test_long_numbers_become_floats_only_if_no_digit_is_lost(cli, last, kind):
    numbers = [repr(1 / count) for count in range(3, 300)]
    write(
        "data.csv", [{"x": number, "y": number} for number in numbers] + [{"x": "0.5", "y": last}]
    )
    cli("random data.csv --format parquet")
    assert list(map(str, pq.read_schema("splits/train.parquet").types)) == ["double", kind]
