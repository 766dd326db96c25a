"""One reading of a table's long texts that serves both the search for copies and for shared texts.

The survey chooses its text columns after the first scan. The first rows nearly always show which
they will be, so that scan can hash them. Texts that begin differently can't be equal, so most
need never be read to their end.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, hash_spans, hash_values, mix
from splitcli.arrays.interop import (
    from_spans,
    keep,
    offsets_of,
    present,
    replace_where,
    running_total,
    to_numpy,
)
from splitcli.arrays.sorting import components_by_hash, distinct, shared_hashes
from splitcli.arrays.text import as_text, without_spaces
from splitcli.arrays.types import Codes, Counts, Hashes, Mask, RowIds
from splitcli.columns.free_text import LEAST_TEXT_BYTES, Texts, are_prose, texts_among, texts_in
from splitcli.columns.identity import Probe
from splitcli.columns.nested_strings import NestedStrings, may_be_nested, nested_strings
from splitcli.columns.profile import Profile
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.limits import LIMITS
from splitcli.survey.sample import is_opaque

_LEAST_ROW_BYTES = 40  # of text; shorter rows are as fast with any probe
_MOST_COLUMNS = 48
_HEAD_ROWS = 200
_PROBED_BYTES = 32
_WINDOW_BYTES = 64  # of prose, these nearly always hold enough bytes that are not spaces
_CUT_BYTES = 84  # a window, and enough to tell that a string inside a nested value is prose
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
    def of(cls, texts: Texts, batch_rows: int) -> TextHashes:
        rows, columns = texts.rows.astype(np.int32), texts.columns.astype(np.int16)
        lengths = np.diff(offsets_of(texts.values)[1])
        return cls(rows, columns, hash_values(texts.values)[0], lengths, batch_rows)

    def within(self, is_wanted: Mask) -> TextHashes:
        """Those of some columns. `is_wanted` has shape (columns,)."""
        kept = is_wanted[self.columns]
        arrays = self.rows[kept], self.columns[kept], self.hashes[kept], self.lengths[kept]
        return TextHashes(*arrays, self.batch_rows)

    @classmethod
    def concatenate(cls, batches: Sequence[TextHashes]) -> TextHashes:
        """Consecutive batches as one."""
        starts = running_total(np.array([batch.batch_rows for batch in batches]))
        return cls(
            np.concatenate([batch.rows + at for batch, at in zip(batches, starts, strict=False)]),
            np.concatenate([batch.columns for batch in batches]),
            np.concatenate([batch.hashes for batch in batches]),
            np.concatenate([batch.lengths for batch in batches]),
            int(starts[-1]),
        )


def _folded(text: pa.Array) -> pa.Array:
    """Strings in lower case and normal form NFKC, without spaces."""
    is_wide = ~to_numpy(pc.string_is_ascii(text))
    if is_wide.any():
        normal = pc.utf8_lower(pc.utf8_normalize(keep(text, is_wide), "NFKC"))
        text = replace_where(text, is_wide, normal)
    return without_spaces(pc.ascii_lower(text))


def _beginnings(starts: pa.Array, whole: Callable[[], pa.Array]) -> pa.Array:
    """At least the first 32 bytes of each string, once case and spaces are set aside.

    `starts` has over 64 bytes of each, if it is that long. `whole` gives them uncut.
    """
    data, offsets = offsets_of(starts)
    ends = np.minimum(offsets[1:], offsets[:-1] + _WINDOW_BYTES)
    # Cut between characters: a UTF-8 byte that continues one begins with the bits 10.
    cuts = np.flatnonzero(ends < offsets[1:])
    for _ in range(3):
        cuts = cuts[data[ends[cuts]] >> 6 == 0b10]
        ends[cuts] -= 1
    windows = _folded(as_text(from_spans(data, offsets[:-1], ends)))
    is_short = np.diff(offsets_of(windows)[1]) < _PROBED_BYTES + _MARGIN_BYTES
    is_short &= (ends < offsets[1:]) & present(starts)
    if not is_short.any():
        return windows
    return replace_where(windows, is_short, _folded(as_text(keep(whole(), is_short))))


def _hash_beginnings(starts: pa.Array, whole: Callable[[], pa.Array]) -> tuple[Hashes, Hashes]:
    """Two hashes of shape (strings,). The arguments are those of `_beginnings`.

    The first agrees for strings that are equal but for case and spaces. The second agrees for any
    other spelling too: it is 0 for a string that may be a number, a date or a missing value.
    """
    data, offsets = offsets_of(_beginnings(starts, whole))
    lengths = np.minimum(np.diff(offsets), _PROBED_BYTES)
    hashes = hash_spans(data, offsets[:-1], lengths, most=_PROBED_BYTES)[0]
    is_prose = (lengths >= _LONGEST_WORD) & present(starts)
    is_prose[is_prose] = ~_BEGINS_NUMBER[data[offsets[:-1][is_prose]]]
    return hashes, hashes * is_prose


def _as_bytes(cells: pa.Array) -> pa.Array:
    is_ready = cells.type.num_fields or cells.type in (pa.binary(), pa.string())
    return cells if is_ready else as_text(cells)


class _ProbedColumn(NamedTuple):
    probes: Hashes  # of shape (rows,)
    rows: RowIds  # of shape (texts,), for each string that may be a text
    beginnings: Hashes  # of those strings
    nested: tuple[Mask, NestedStrings]


def _probe_column(
    cells: pa.Array, whole: Callable[[], pa.Array], most: int | None, is_valid: bool = False
) -> _ProbedColumn:
    """Hash the beginnings of a column's strings. `whole` gives the `cells` uncut.

    `most` and `is_valid` are as for `nested_strings`.
    """
    is_nested, strings = nested = nested_strings(cells, most, is_valid)
    probes = np.zeros(len(cells), np.uint64)
    rows, beginnings = [np.zeros(0, np.intp)], [np.zeros(0, np.uint64)]
    is_long = np.diff(offsets_of(strings.values)[1]) >= LEAST_TEXT_BYTES  # a role is not
    if is_long.any():
        values, owners = keep(strings.values, is_long), strings.cells[is_long]
        exact, loose = _hash_beginnings(
            values, lambda: keep(nested_strings(cells, None, is_valid)[1].values, is_long)
        )
        np.add.at(probes, owners, loose)  # a sum, since a record's keys have no order
        is_text = ~strings.is_instruction[is_long] & are_prose(values)
        rows.append(owners[is_text])
        beginnings.append(exact[is_text])
    if not cells.type.num_fields and not is_nested.all():
        exact, loose = _hash_beginnings(cells, whole)
        probes += loose * ~is_nested
        is_text = ~is_nested & (np.diff(offsets_of(cells)[1]) >= LEAST_TEXT_BYTES)
        rows.append(np.flatnonzero(is_text))
        beginnings.append(exact[is_text])
    return _ProbedColumn(probes, np.concatenate(rows), np.concatenate(beginnings), nested)


def _whole_column(batch: Batch, name: str) -> pa.Array:
    return _as_bytes(batch.raw_columns([name])[0])


def _probe_batch(names: Sequence[str], is_exact: bool, batch: Batch) -> tuple[Hashes, TextHashes]:
    """Each row's probe, uint64 of shape (rows, 1), and the hashes of its texts.

    Unless `is_exact`, those are only of the texts' beginnings.
    """
    most = None if is_exact else _CUT_BYTES
    columns = batch.beginnings(names, most) if most else None
    if columns and not any(may_be_nested(cells).any() for cells in columns):
        probed = [
            _probe_column(cells, partial(_whole_column, batch, name), most)
            for name, cells in zip(names, columns, strict=True)
        ]
    else:
        columns = [_as_bytes(cells) for cells in batch.raw_columns(names)]
        probed = [
            _probe_column(cells, cells.slice, most, batch.has_valid_json(name))
            for name, cells in zip(names, columns, strict=True)
        ]
    probes = mix(combine(column.probes for column in probed))[:, None]
    if is_exact:
        texts = texts_among(columns, [column.nested for column in probed])
        return probes, TextHashes.of(texts, batch.rows)
    rows = np.concatenate([column.rows for column in probed]).astype(np.int32)
    owners = np.repeat(np.arange(len(probed), dtype=np.int16), [len(one.rows) for one in probed])
    beginnings = np.concatenate([column.beginnings for column in probed])
    return probes, TextHashes(rows, owners, beginnings, np.zeros(len(rows), np.int8), batch.rows)


def _text_hashes(names: Sequence[str], batch: Batch) -> TextHashes:
    return TextHashes.of(texts_in(batch.raw_columns(names)), batch.rows)


def _rows_sharing(texts: TextHashes) -> RowIds:
    """The rows with a hash that another row has too, ascending."""
    tied, hashes = shared_hashes([texts.hashes[:, None]])
    sets, rows = components_by_hash(hashes), texts.rows[tied]
    spans_rows = np.zeros(len(sets), bool)
    spans_rows[sets[rows != rows[sets]]] = True
    return distinct(rows[spans_rows[sets]])


class TextProbe(Probe):
    """A probe on the beginnings of the strings in some columns, which also finds shared texts.

    With `is_exact` the scan hashes whole texts. Without, rows are read again if theirs begin alike.
    """

    def __init__(self, table: Table, columns: Sequence[str], is_exact: bool) -> None:
        self.table, self.columns, self.is_exact = table, columns, is_exact
        self.reader: ColumnReducer[Any] = ColumnReducer(
            columns, partial(_probe_batch, columns, is_exact)
        )

    @cached_property
    def _batches(self) -> list[tuple[Hashes, TextHashes]]:
        return self.reader.drain()

    def suspects(self) -> RowIds:
        self.reader.results = [probes for probes, _ in self._batches]
        return super().suspects()

    def text_hashes(self, names: Sequence[str]) -> TextHashes | None:
        """After the scan: at least those texts of these columns that rows share, in order.

        Returns None if the probe lacks one of the columns.
        """
        if not set(names) <= set(self.columns):
            return None
        is_wanted = np.array([name in names for name in self.columns])
        texts = TextHashes.concatenate([texts.within(is_wanted) for _, texts in self._batches])
        if self.is_exact:
            return texts
        rows = distinct(np.r_[_rows_sharing(texts), 0])  # so that there is a batch
        texts = TextHashes.concatenate(self.table.read(names, partial(_text_hashes, names), rows))
        return texts._replace(rows=rows[texts.rows], batch_rows=self.table.rows)


def guess_text_probe(table: Table, names: Sequence[str]) -> TextProbe | None:
    """A probe on the columns of prose, if those are long and their beginnings tell rows apart."""
    size = sum(chunk.size for chunk in table.chunks)
    if (
        size < max(LIMITS.least_text_probe_bytes, _LEAST_ROW_BYTES * table.expected_rows)
        or not table.head
    ):
        return None
    candidates = [name for name in names[:_MOST_COLUMNS] if _may_hold_prose(table, name)]
    head = table.head
    prose = []
    for name, cells in zip(candidates, head.raw_columns(candidates), strict=True):
        column = Profile.of(name, cells[:_HEAD_ROWS], table.expected_rows)
        is_prose = column.is_nested or (column.words >= 2.5 and not column.is_date)
        if is_prose and len(column.texts.rows) and not column.is_named_id:
            prose.append(column)
    if sum(column.mean_bytes for column in prose) < _LEAST_ROW_BYTES:
        return None
    columns = [column.name for column in prose]
    probes, texts = _probe_batch(columns, False, head)
    if len(distinct(probes[:, 0])) < 0.9 * head.rows:
        return None
    return TextProbe(table, columns, is_exact=len(_rows_sharing(texts)) > 0.1 * head.rows)


def _may_hold_prose(table: Table, name: str) -> bool:
    """Whether a column is text, or has strings and no bytes, and is stored alike in every file."""
    kind, *others = {source.types.get(name) for source in table.sources}
    return not others and (kind is None or ("string" in str(kind) and not is_opaque(kind)))
