"""Rows are recognised by value, although few are hashed that way, and bytes are hashed as bytes."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.columns.identity import Comparison, hash_by_value
from splitcli.rerun.matching import _sole_partners
from tests.helpers import homes, parts, write
from tests.survey.tables import with_ids


def items(first, last):
    rng = random.Random(first)
    return [
        {"name": f"item {n}", "size": rng.randrange(100), "weight": n * 37 % 1009 / 8}
        for n in range(first, last)
    ]


def respelled(rows):
    return [row | {"size": f"{row['size']}.0"} for row in rows]


def remove_parts(suffix="csv"):
    for part in Path("splits").glob(f"*.{suffix}"):
        part.unlink()


@pytest.mark.parametrize("ids", [list, with_ids], ids=["no id", "a renumbered counter"])
@pytest.mark.parametrize("reruns", [0, 1, 2, 3])
def test_respelled_rows_stay_put_after_any_number_of_reruns(cli, ids, reruns):
    rows = items(0, 300)
    cli("random", write("data.csv", ids(rows)))
    for rerun in range(reruns):
        rows = items(300 + 40 * rerun, 340 + 40 * rerun) + rows
        cli("random", write("data.csv", ids(rows)))
    before = homes(column="name")
    if reruns:
        remove_parts()
    result = cli("random", write("data.csv", ids(respelled(rows[::-1]))))
    assert "Added: 0. Removed: 0." in result.out and homes(column="name") == before


def test_a_removed_row_that_returns_respelled_keeps_its_part(cli):
    cli("random", write("data.csv", rows := items(0, 300)))
    before = homes(column="name")
    cli("random", write("data.csv", rows[100:]))
    cli("random", write("data.csv", rows[100:] + items(300, 500)))
    cli("random", write("data.csv", rows[100:] + items(300, 500) + respelled(rows[:100])))
    assert before.items() <= homes(column="name").items()


@pytest.mark.parametrize("ids", [list, with_ids], ids=["no id", "a renumbered counter"])
def test_a_row_is_hashed_by_value_once_in_its_life(cli, monkeypatch, ids):
    hashed = []
    cell_hashes = Comparison.cell_hashes

    def counting(self, lanes, batch):
        if self.spelling == "value" and len(self.columns) == 3:
            hashed.append(batch.rows)
        return cell_hashes(self, lanes, batch)

    cli("random", write("data.csv", ids(items(0, 300))))
    monkeypatch.setattr(Comparison, "cell_hashes", counting)
    cli("random", write("data.csv", ids(items(300, 310) + items(0, 300))))
    assert sum(hashed) == 310
    cli("random", write("data.csv", ids(items(310, 315) + items(300, 310) + items(0, 300))))
    assert sum(hashed) == 315


def write_images(numbers, as_struct, size_type=int):
    contents = pa.array([random.Random(n).randbytes(2000) for n in numbers])
    image = pa.StructArray.from_arrays([contents], ["bytes"]) if as_struct else contents
    sizes = [size_type(n % 7) for n in numbers]
    pq.write_table(pa.table({"image": image, "size": sizes}), "data.parquet")


@pytest.mark.parametrize("as_struct", [False, True])
def test_images_are_told_apart_beside_a_column_that_changes_type(cli, as_struct):
    def images_by_part():
        return {name: set(map(str, part.image)) for name, part in parts().items()}

    write_images(range(100), as_struct)
    cli("random data.parquet")
    for rows, size_type in [(110, float), (120, int)]:
        before = images_by_part()
        write_images(range(rows)[::-1], as_struct, size_type)
        assert "Added: 10. Removed: 0." in cli("random data.parquet").out
        assert all(before[name] <= images for name, images in images_by_part().items())


def test_images_match_parts_that_hold_them_as_text(cli):
    write_images(range(100), as_struct=True)
    cli("random data.parquet --format jsonl")
    write_images(range(110)[::-1], as_struct=True)
    assert "Added: 10. Removed: 0." in cli("random data.parquet --format jsonl").out


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_time_has_the_hash_of_its_text_in_any_unit_and_company(unit):
    times = [datetime(2024, 3, 1) + timedelta(hours=7 * n) for n in range(300)]
    expected = hash_by_value(pa.array(map(str, times)), 1)
    assert (hash_by_value(pa.array(times, pa.timestamp(unit)), 1) == expected).all()
    with_fraction = pa.array([*times, times[0] + timedelta(milliseconds=5)], pa.timestamp(unit))
    assert (hash_by_value(with_fraction, 1)[:, :-1] == expected).all()


def test_sole_partners_are_equal_and_have_no_rival():
    rng = np.random.default_rng(0)
    pool = rng.integers(0, 2**64, 150_000, np.uint64)
    pool[1] = pool[0] ^ np.uint64(1)  # alike but for the bits that positions replace
    old, new = np.r_[pool[0], rng.choice(pool[2:], 90_000)], rng.choice(pool[2:], 70_000)
    new[0] = pool[1]
    values, counts = np.unique(np.r_[old, new], return_counts=True)
    is_sole = np.isin(new, old) & np.isin(new, values[counts == 2])
    partners = _sole_partners(old, new)
    assert ((partners >= 0) == is_sole).all() and (old[partners[is_sole]] == new[is_sole]).all()
