"""The free texts in some cells: a cell's own, or the strings inside a nested value."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    from_offsets,
    from_strings,
    keep,
    offsets_of,
    running_total,
    take,
    to_numpy,
)
from splitcli.arrays.hashing import hash_spans
from splitcli.arrays.sorting import stable_order
from splitcli.arrays.text import as_text
from splitcli.arrays.types import Array

_LEAST_BYTES = 12
_SURELY_PROSE_BYTES = 80
_INSTRUCTING_ROLES = ("system", "developer")
_ENDS_SENTENCE = np.isin(np.arange(256), tuple(b".:?!"))


class Texts(NamedTuple):
    """Texts in the order of their rows. Each array has shape (texts,)."""

    rows: Array
    columns: Array  # positions among the columns that were given
    values: pa.Array


def word_counts(values: pa.Array) -> Array:
    """The words in the first 80 characters. Scripts that use no spaces count a character as one."""
    beginnings = pc.utf8_slice_codeunits(values, 0, 80)
    return to_numpy(pc.count_substring_regex(beginnings, r" +|[\x{3040}-\x{9fff}]")) + 1


def _gather_strings(value: object, found: list[str]) -> None:
    """Add the strings inside a JSON value, but not those of a chat's system message."""
    if isinstance(value, str):
        found.append(value)
    elif isinstance(value, list):
        for item in value:
            _gather_strings(item, found)
    elif isinstance(value, dict) and value.get("role", value.get("from")) not in _INSTRUCTING_ROLES:
        for key in sorted(value):
            if not key.startswith("system"):
                _gather_strings(value[key], found)


def _nested_strings(cells: pa.Array) -> tuple[Array, pa.Array]:
    """The strings inside cells of JSON, each with its cell's position. Other cells are kept."""
    found: list[str] = []
    ends = []
    for cell in cells.to_pylist():
        try:
            _gather_strings(json.loads(cell), found)
        except (ValueError, RecursionError):
            found.append(cell)
        ends.append(len(found))
    positions, strings = (
        np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0)),
        from_strings(found),
    )
    # Roles, tags and ids are no texts.
    is_prose = np.diff(offsets_of(strings)[1]) >= _SURELY_PROSE_BYTES
    is_prose[~is_prose] = word_counts(keep(strings, ~is_prose)) >= 3
    return positions[is_prose], keep(strings, is_prose)


def texts_in(columns: Sequence[pa.Array]) -> Texts:
    """The texts of 12 bytes or more in some columns of equal length, without outer spaces."""
    pieces = []
    for at, column in enumerate(columns):
        text = pc.ascii_trim_whitespace(as_text(column))
        data, offsets = offsets_of(text)
        is_long = np.diff(offsets) >= _LEAST_BYTES
        is_nested = is_long.copy()
        is_nested[is_long] = np.isin(data[offsets[:-1][is_long]], tuple(b"[{"))
        is_flat = is_long & ~is_nested
        pieces.append((np.flatnonzero(is_flat), at, text if is_flat.all() else keep(text, is_flat)))
        if is_nested.any():
            positions, strings = _nested_strings(keep(text, is_nested))
            strings = pc.ascii_trim_whitespace(strings)
            pieces.append((np.flatnonzero(is_nested)[positions], at, strings))
    rows = np.concatenate([rows for rows, _, _ in pieces])
    owners = np.concatenate([np.full(len(rows), at) for rows, at, _ in pieces])
    if len(pieces) == 1:
        return Texts(rows, owners, pieces[0][2])
    order = stable_order(rows)
    values = take(pa.concat_arrays([values for _, _, values in pieces]), order)
    return Texts(rows[order], owners[order], values)


def _sentences(values: pa.Array) -> tuple[Array, Array]:
    """The lengths and hashes of all sentences and lines, which together are the values' bytes."""
    data, offsets = offsets_of(values)
    is_start = np.zeros(len(data) + 1, bool)
    is_start[1:] = data == ord("\n")
    is_start[2:] |= _ENDS_SENTENCE[data[:-1]] & (data[1:] == ord(" "))
    is_start[offsets] = True
    bounds = np.flatnonzero(is_start)
    return np.diff(bounds), hash_spans(data, bounds[:-1], np.diff(bounds))[0]


def sentence_hashes(values: pa.Array) -> Array:
    """uint64 of shape (sentences,)."""
    return _sentences(values)[1]


def common_sentences(hashes: Sequence[Array], most: int) -> Array:
    """The hashes that occur more than `most` times, ascending."""
    values, counts = np.unique(np.concatenate(hashes), return_counts=True)
    return np.asarray(values[counts > most])


def without_sentences(values: pa.Array, unwanted: Array) -> pa.Array:
    """The texts without the sentences whose hashes are `unwanted`."""
    data, offsets = offsets_of(values)
    lengths, hashes = _sentences(values)
    is_kept = ~np.isin(hashes, unwanted)
    first_sentences = np.searchsorted(running_total(lengths), offsets)
    kept_offsets = running_total(lengths * is_kept)[first_sentences]
    return from_offsets(data[np.repeat(is_kept, lengths)], kept_offsets).view(pa.string())
