"""One reading of a table's long texts that serves both the search for copies and for shared texts.

The survey chooses its text columns after the first scan. The first rows nearly always show which
they will be, so that scan can hash them, and a large table need not be read again.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import hash_spans, hash_values, mix
from splitcli.arrays.interop import (
    from_offsets,
    from_spans,
    keep,
    offsets_of,
    present,
    replace_where,
    to_numpy,
)
from splitcli.arrays.text import as_text
from splitcli.arrays.types import Codes, Counts, Hashes, Mask, RowIds
from splitcli.columns.free_text import Texts, texts_among
from splitcli.columns.identity import Probe
from splitcli.columns.nested_strings import nested_strings
from splitcli.columns.profile import Profile
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader, Table
from splitcli.survey.sample import is_opaque

_LEAST_TABLE_BYTES = 4 << 20
_LEAST_ROW_BYTES = 200  # of text; shorter rows are as fast with any probe
_MOST_COLUMNS = 48
_HEAD_ROWS = 1000
_PROBED_BYTES = 40
_WINDOW_BYTES = 64  # of prose, these nearly always hold enough bytes that are not spaces
_MARGIN_BYTES = 8  # what follows a window may change its last characters, as an accent does
_LONGEST_WORD = 12  # a missing value, a flag or "infinity" is shorter
_BEGINS_NUMBER = np.isin(np.arange(256), tuple(b"+-.0123456789"))


class TextHashes(NamedTuple):
    """The texts of a batch. Each array has shape (texts,)."""

    rows: RowIds  # within the batch
    columns: Codes
    hashes: Hashes
    lengths: Counts
    batch_rows: int

    @classmethod
    def of(cls, texts: Texts, batch_rows: int) -> "TextHashes":
        rows, columns = texts.rows.astype(np.int32), texts.columns.astype(np.int16)
        lengths = np.diff(offsets_of(texts.values)[1])
        return cls(rows, columns, hash_values(texts.values)[0], lengths, batch_rows)

    def within(self, is_wanted: Mask) -> "TextHashes":
        """Those of some columns. `is_wanted` has shape (columns,)."""
        kept = is_wanted[self.columns]
        arrays = self.rows[kept], self.columns[kept], self.hashes[kept], self.lengths[kept]
        return TextHashes(*arrays, self.batch_rows)


def _folded(text: pa.Array) -> pa.Array:
    """Strings in lower case and normal form NFKC, without spaces."""
    is_wide = ~to_numpy(pc.string_is_ascii(text))
    if is_wide.any():
        normal = pc.utf8_lower(pc.utf8_normalize(keep(text, is_wide), "NFKC"))
        text = replace_where(text, is_wide, normal)
    data, offsets = offsets_of(pc.ascii_lower(text))
    is_kept = data > ord(" ")
    offsets = offsets - np.searchsorted(np.flatnonzero(~is_kept), offsets)
    return from_offsets(data.compress(is_kept), offsets).view(pa.string())


def _beginnings(text: pa.Array) -> pa.Array:
    """At least the first 40 bytes of each string, once case and spaces are set aside."""
    data, offsets = offsets_of(text)
    ends = np.minimum(offsets[1:], offsets[:-1] + _WINDOW_BYTES)
    # Cut between characters: a UTF-8 byte that continues one begins with the bits 10.
    for _ in range(3):
        cuts = np.flatnonzero(ends < offsets[1:])
        ends[cuts] -= data[ends[cuts]] >> 6 == 0b10
    windows = _folded(from_spans(data, offsets[:-1], ends).view(pa.string()))
    is_short = np.diff(offsets_of(windows)[1]) < _PROBED_BYTES + _MARGIN_BYTES
    is_short &= (ends < offsets[1:]) & present(text)
    return replace_where(windows, is_short, _folded(keep(text, is_short)))


def _beginning_hashes(text: pa.Array) -> Hashes:
    """Hashes of shape (strings,) that agree for strings that are equal but for their spelling.

    A string that may be a number, a date or a missing value has many spellings, and gets 0.
    """
    data, offsets = offsets_of(_beginnings(text))
    starts, lengths = offsets[:-1], np.minimum(np.diff(offsets), _PROBED_BYTES)
    is_prose = (lengths >= _LONGEST_WORD) & present(text)
    is_prose[is_prose] = ~_BEGINS_NUMBER[data[starts[is_prose]]]
    hashes = np.zeros(len(text), np.uint64)
    hashes[is_prose] = hash_spans(data, starts[is_prose], lengths[is_prose], most=_PROBED_BYTES)[0]
    return hashes


def _probed_batch(names: Sequence[str], batch: Batch) -> tuple[Hashes, TextHashes]:
    return _probed(batch.raw_columns(names))


def _probed(columns: Sequence[pa.Array]) -> tuple[Hashes, TextHashes]:
    """Each row's probe, uint64 of shape (rows, 1), and the exact hashes of its texts."""
    rows = len(columns[0])
    columns = [cells if cells.type.num_fields else as_text(cells) for cells in columns]
    nested = [nested_strings(cells) for cells in columns]
    probes = np.zeros(rows, np.uint64)
    for cells, (is_nested, strings) in zip(columns, nested, strict=True):
        mix(probes)
        # A sum, since the order of a record's keys is no part of its value.
        np.add.at(probes, strings.cells, _beginning_hashes(strings.values))
        if not cells.type.num_fields and not is_nested.all():
            probes += np.where(is_nested, 0, _beginning_hashes(cells))
    return mix(probes)[:, None], TextHashes.of(texts_among(columns, nested), rows)


class TextProbe(Probe):
    """A probe on the beginnings of the strings in some columns, which also hashes their texts."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.reader: Reader[Any] = Reader(columns, partial(_probed_batch, columns))

    @cached_property
    def _batches(self) -> list[tuple[Hashes, TextHashes]]:
        return self.reader.drain()

    def suspects(self) -> RowIds:
        self.reader.results = [probes for probes, _ in self._batches]
        return super().suspects()

    def text_hashes(self, names: Sequence[str]) -> list[TextHashes] | None:
        """After the scan: the texts of these columns by batch, or None if it lacks one of them."""
        if not set(names) <= set(self.columns):
            return None
        is_wanted = np.array([name in names for name in self.columns])
        return [texts.within(is_wanted) for _, texts in self._batches]


def guess_text_probe(table: Table, names: Sequence[str]) -> TextProbe | None:
    """A probe on the columns of prose, if those are long and their beginnings tell rows apart."""
    size = sum(piece.size for piece in table.pieces)
    if size < max(_LEAST_TABLE_BYTES, _LEAST_ROW_BYTES * table.expected_rows) or not table.head:
        return None
    candidates = [name for name in names[:_MOST_COLUMNS] if _may_hold_prose(table, name)]
    prose = []
    for name, cells in zip(candidates, table.head.raw_columns(candidates), strict=True):
        column = Profile.of(name, cells[:_HEAD_ROWS], table.expected_rows)
        is_prose = column.is_nested or (column.words >= 2.5 and not column.is_date)
        if is_prose and len(column.texts.rows) and not column.is_named_id:
            prose.append(column)
    if sum(column.mean_bytes for column in prose) < _LEAST_ROW_BYTES:
        return None
    probes = _probed([column.text for column in prose])[0]
    is_selective = len(np.unique(probes)) >= 0.9 * len(probes)
    return TextProbe([column.name for column in prose]) if is_selective else None


def _may_hold_prose(table: Table, name: str) -> bool:
    """Whether a column is text, or has strings and no bytes, and is stored alike in every file."""
    kind, *others = {source.types.get(name) for source in table.sources}
    return not others and (kind is None or ("string" in str(kind) and not is_opaque(kind)))
