"""One reading of a table's long texts that serves both the search for copies and for shared texts.

The survey chooses its text columns after the first scan. The first rows nearly always show which
they will be, so that scan can hash them, and a large table need not be read again.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, hash_spans, hash_values, mix
from splitcli.arrays.interop import (
    from_offsets,
    from_spans,
    keep,
    offsets_of,
    present,
    replace_where,
    running_total,
    to_numpy,
)
from splitcli.arrays.sorting import components_by_hash, tied_rows
from splitcli.arrays.text import as_text
from splitcli.arrays.types import Codes, Counts, Hashes, Mask, RowIds
from splitcli.columns.free_text import Texts, texts_among, texts_in
from splitcli.columns.identity import Probe
from splitcli.columns.nested_strings import nested_strings
from splitcli.columns.profile import Profile
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.limits import LIMITS
from splitcli.survey.sample import is_opaque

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


def _beginnings(starts: pa.Array, whole: Callable[[], pa.Array]) -> pa.Array:
    """At least the first 40 bytes of each string, once case and spaces are set aside.

    `starts` has over 64 bytes of each, if it is that long. `whole` gives them uncut.
    """
    data, offsets = offsets_of(starts)
    ends = np.minimum(offsets[1:], offsets[:-1] + _WINDOW_BYTES)
    # Cut between characters: a UTF-8 byte that continues one begins with the bits 10.
    for _ in range(3):
        cuts = np.flatnonzero(ends < offsets[1:])
        ends[cuts] -= data[ends[cuts]] >> 6 == 0b10
    windows = _folded(as_text(from_spans(data, offsets[:-1], ends)))
    is_short = np.diff(offsets_of(windows)[1]) < _PROBED_BYTES + _MARGIN_BYTES
    is_short &= (ends < offsets[1:]) & present(starts)
    if not is_short.any():
        return windows
    return replace_where(windows, is_short, _folded(as_text(keep(whole(), is_short))))


def _prose_hashes(beginnings: pa.Array, is_present: Mask) -> Hashes:
    """Hashes of shape (strings,) that agree for strings that are equal but for their spelling.

    A string that may be a number, a date or a missing value has many spellings, and gets 0.
    """
    data, offsets = offsets_of(beginnings)
    starts, lengths = offsets[:-1], np.minimum(np.diff(offsets), _PROBED_BYTES)
    is_prose = (lengths >= _LONGEST_WORD) & is_present
    is_prose[is_prose] = ~_BEGINS_NUMBER[data[starts[is_prose]]]
    hashes = np.zeros(len(beginnings), np.uint64)
    hashes[is_prose] = hash_spans(data, starts[is_prose], lengths[is_prose], most=_PROBED_BYTES)[0]
    return hashes


def _beginning_hashes(text: pa.Array) -> Hashes:
    return _prose_hashes(_beginnings(text, lambda: text), present(text))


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
        self.reader: ColumnReducer[Any] = ColumnReducer(columns, partial(_probed_batch, columns))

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


def _as_bytes(cells: pa.Array) -> pa.Array:
    return cells if cells.type in (pa.binary(), pa.string()) else as_text(cells)


def _cell_beginnings(names: Sequence[str], batch: Batch) -> tuple[Hashes, bool]:
    """uint64 of shape (rows, columns), and whether some cell may be nested JSON."""
    columns, may_be_nested = [], False
    for name, starts in zip(names, batch.beginnings(names, _WINDOW_BYTES + 4), strict=True):
        beginnings = _beginnings(_as_bytes(starts), partial(_whole_column, batch, name))
        hashes = _prose_hashes(beginnings, present(starts))
        is_bracketed = to_numpy(pc.match_substring_regex(beginnings, r"^[\[{]"))
        hashes[is_bracketed] = 0
        may_be_nested |= bool(is_bracketed.any())
        columns.append(hashes)
    return np.stack(columns, axis=1), may_be_nested


def _whole_column(batch: Batch, name: str) -> pa.Array:
    return _as_bytes(batch.columns([name])[0])


def _text_hashes(names: Sequence[str], batch: Batch) -> TextHashes:
    return TextHashes.of(texts_in(batch.raw_columns(names)), batch.rows)


class BeginningsProbe(TextProbe):
    """For plain texts that hardly repeat: only those that begin alike are ever read whole."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self.table, self.columns = table, columns
        self.reader = ColumnReducer(columns, partial(_cell_beginnings, columns))

    @cached_property
    def _scanned(self) -> tuple[Hashes, bool]:
        hashes, may_be_nested = zip(*self.reader.drain(), strict=True)
        return np.concatenate(hashes), any(may_be_nested)

    def suspects(self) -> RowIds:
        probes = combine(column[None] for column in self._scanned[0].T)
        return np.flatnonzero(tied_rows(components_by_hash(probes.T))).astype(np.int32)

    def text_hashes(self, names: Sequence[str]) -> list[TextHashes] | None:
        """The texts that may be shared, numbered in the table. Nested values could hide any."""
        hashes, may_be_nested = self._scanned
        if may_be_nested or not set(names) <= set(self.columns):
            return None
        hashes = hashes[:, [name in names for name in self.columns]]
        is_shared = tied_rows(components_by_hash(hashes.reshape(-1, 1))).reshape(hashes.shape)
        is_shared[0] = True  # so that there is a batch
        rows = np.flatnonzero(is_shared.any(axis=1))
        batches = self.table.read(names, partial(_text_hashes, names), rows)
        starts = running_total(np.array([batch.batch_rows for batch in batches]))
        return [
            batch._replace(rows=rows[batch.rows + start], batch_rows=0)
            for batch, start in zip(batches, starts, strict=False)
        ]


def guess_text_probe(table: Table, names: Sequence[str]) -> TextProbe | None:
    """A probe on the columns of prose, if those are long and their beginnings tell rows apart."""
    size = sum(chunk.size for chunk in table.chunks)
    if (
        size < max(LIMITS.least_text_probe_bytes, _LEAST_ROW_BYTES * table.expected_rows)
        or not table.head
    ):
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
    if not any(column.is_nested for column in prose):
        beginnings = np.concatenate([_beginning_hashes(column.text) for column in prose])
        if len(np.unique(beginnings)) >= 0.9 * len(beginnings):
            return BeginningsProbe(table, [column.name for column in prose])
    probes = _probed([column.text for column in prose])[0]
    is_selective = len(np.unique(probes)) >= 0.9 * len(probes)
    return TextProbe([column.name for column in prose]) if is_selective else None


def _may_hold_prose(table: Table, name: str) -> bool:
    """Whether a column is text, or has strings and no bytes, and is stored alike in every file."""
    kind, *others = {source.types.get(name) for source in table.sources}
    return not others and (kind is None or ("string" in str(kind) and not is_opaque(kind)))
