"""Rows that are nearly the same. `--duplicates similar` and `near-overlap` both ask here."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import log2
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import take
from splitcli.arrays.sorting import merged
from splitcli.arrays.types import Array
from splitcli.columns.free_text import LEAST_WORDS, folded, near_texts, sketch, sketch_reader
from splitcli.columns.identity import Repeats, loosely, telling_bits
from splitcli.columns.profile import Profile, sample_size
from splitcli.formats.table import Table

_TEMPLATE_SAMPLE = 2000


def choose_likeness(
    columns: Mapping[str, Profile], target: Sequence[str], rows: int
) -> dict[str, Any]:
    """Which columns to compare loosely, and which hold free text.

    Ids and the target are left out only while the rest can't match by chance.
    """
    named = {name for name, column in columns.items() if column.is_id and column.is_named_id}
    ids = {name for name, column in columns.items() if column.is_id}
    bits = {name: _bits(column) for name, column in columns.items()}
    compared = list(columns)
    for left_out in (ids | set(target), named | set(target), named):
        rest = [name for name in columns if name not in left_out]
        if sum(bits[name] for name in rest) >= 2 * log2(rows) + 7:
            compared = rest
            break
    texts = [name for name in compared if name not in target and _is_free_text(columns[name])]
    return {"columns": compared, "text": texts}


def _bits(column: Profile) -> float:
    is_wording = column.numbers is None and not column.is_date
    is_unique = column.distinct_share >= (0.95 if column.filled >= 30 else 0.5)
    if column.is_text or (is_wording and is_unique and (column.words > 1.5 or column.filled >= 20)):
        return float("inf")
    return telling_bits(column.hashes())


def _is_free_text(column: Profile) -> bool:
    """Not a template, such as "order 17 was sent to depot 4", whose rows are all alike."""
    if not column.is_text or column.words < LEAST_WORDS - 1:
        return False
    text = folded([column.values[:_TEMPLATE_SAMPLE]])
    largest = np.bincount(near_texts([sketch(text)], partial(take, text), 10**6)).max()
    return bool(largest <= max(20, len(text) // 20))


def similar_rows(table: Table, likeness: Mapping[str, Any]) -> Array | None:
    """For each row, the first in its set of near copies. None if there are none."""
    repeats = Repeats(table, loosely(table, likeness["columns"]))
    sketches = sketch_reader(likeness["text"]) if likeness["text"] else None
    table.scan([repeats.reader, sketches])
    if sketches is None:
        return repeats.first()

    def fetch(rows: Array) -> pa.Array:
        return folded(table.texts(likeness["text"], rows))

    return merged(repeats.first(), near_texts(sketches.drain(), fetch, sample_size(table, 10**6)))
