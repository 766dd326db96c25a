"""The record index against Python's `csv`, on random texts."""

import csv
import io
import random
import re

import numpy as np
import pytest

from splitcli.formats.records import WHITESPACE, RecordIndex, Syntax
from tests.helpers import parts, write


@pytest.mark.parametrize("spaced", [False, True])
def test_records_and_cells_agree_with_csv(spaced, limits):
    limits(index_slice_bytes=7)
    rng, compared = random.Random(0), 0
    for _ in range(4000):
        text = (
            "".join(
                rng.choices(
                    ['"', '""', ",", "\n", "\r\n", "\r", "a", "bc", " "], k=rng.choice([5, 20, 150])
                )
            )
            + "\n"
        )
        index = RecordIndex(text.encode(), Syntax(ord(","), spaced), rng.randint(1, 3))
        whole = text[: index.offsets[-1]]
        rows = list(csv.reader(io.StringIO(whole, newline=""), skipinitialspace=spaced))
        assert index.widths.tolist() == [len(row) or 1 for row in rows], text
        rest = csv.reader(
            io.StringIO(text[len(whole) :] + "end\n", newline=""), skipinitialspace=spaced
        )
        assert len(list(rest)) == 1, text
        if rows:
            width = max(index.widths)
            cells = [
                cell.decode()
                for cell in index.cells(np.arange(len(rows)), range(width), True).to_pylist()
            ]
            assert cells == [cell for row in rows for cell in row + [""] * (width - len(row))], text
            first_bytes = [cell[:2] for cell in index.cells(slice(None), [0], most=2).to_pylist()]
            assert first_bytes == [cell[:2].encode() for cell in cells[::width]], text
            compared += 1
    assert compared > 3000


@pytest.mark.parametrize("syntax", [WHITESPACE, Syntax(ord(":"), doubled=True)])
def test_long_separators_agree_with_split(syntax):
    rng = random.Random(0)
    for _ in range(1000):
        text = (
            "".join(rng.choices([*" \t:a\n\r", "::", "bc", "\r\n"], k=rng.choice([3, 40]))) + "\n"
        )
        lines = re.split("\r\n|\r|\n", text)[:-1]
        rows = [line.split(None if syntax.aligned else "::") or [""] for line in lines]
        index = RecordIndex(text.encode(), syntax, rng.randint(1, 3))
        assert index.widths.tolist() == list(map(len, rows)), text
        for at in range(max(index.widths)):
            cells = [cell.decode() for cell in index.cells(slice(None), [at]).to_pylist()]
            assert cells == ["".join(row[at : at + 1]) for row in rows], text


@pytest.mark.parametrize("seed", range(5))
def test_labels_stay_on_their_rows_wherever_chunks_are_cut(cli, tiny_chunks, seed):
    rng = random.Random(seed)
    notes = [
        "".join(rng.choices(['"', ",", "\n", "\n1,a,", "word "], k=rng.choice([0, 9, 700])))
        for _ in range(200)
    ]
    write("data.csv", {"id": range(200), "y": ["a", "b", "c", "d"] * 50, "note": notes})
    cli("stratify data.csv --target y --delimiter ,")
    assert set(parts()["test"].y.value_counts()) == {10}
    assert sorted(
        (row.id, row.note) for part in parts().values() for row in part.itertuples()
    ) == list(enumerate(notes))


@pytest.mark.parametrize("prefix", ["", "the same first words "])
def test_a_glance_finds_repeats_between_quoted_and_bare_chunks(cli, limits, prefix):
    limits(text_chunk_bytes=6000, least_probed_rows=0)
    rng = random.Random(0)
    cells = [prefix + rng.randbytes(rng.choice([3, 9, 20])).hex() for _ in range(3000)]
    rows = [[a, b, "x"] for a, b in zip(cells[::2], cells[1::2], strict=True)]
    with open("data.csv", "w", newline="") as file:
        csv.writer(file).writerows([["a", "b", "c"], *rows])
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows[:30])
    result = cli("random data.csv --duplicates drop --header --json")
    assert result.json["dropped"] == {"duplicate": 30}
