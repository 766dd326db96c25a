"""Finding equal rows, for `--duplicates`, `--extend` and `check`.

A probe, the 64-bit hash of a few high-entropy columns, shows most rows to be unique. Only rows
that share it are read again, for a hash of every compared column. Ledgers store the
hashes, so the rules that normalise a cell here must never change.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import log2
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, hash_values, hash_words
from splitcli.arrays.interop import (
    encode,
    keep,
    map_columns,
    matches,
    offsets_of,
    present,
    replace_where,
    scalar,
    take,
    to_numpy,
)
from splitcli.arrays.sorting import components_by_hash, run_starts, shared_hashes, tied_rows
from splitcli.arrays.text import are_missing, as_text, has_any, is_ascii, plain, without_spaces
from splitcli.arrays.types import Array, Hashes, Mask, RowIds
from splitcli.formats.base import Batch
from splitcli.formats.file_source import FileSource
from splitcli.formats.table import ColumnReducer, Table
from splitcli.limits import LIMITS

_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))"
_LONGEST_NUMBER = 40  # characters; a date or a time is no longer
_MISSING_HASH = np.uint64(0x082EFA98EC4E6C89)
_BEGINS_NUMBER = np.isin(np.arange(256), tuple(b"+-.0123456789iInN"))
_BEGINS_FLAG = np.isin(np.arange(256), tuple(b"tTfF"))
_FOUR_DIGIT_YEARS = range(-30_610_224_000, 253_402_300_800)  # in seconds since 1970
_FLAG_RULES = (("^true$", "true"), ("^false$", "false"))
_TIME = r"(?i)\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d.*"
_TIME_RULES = (
    (r"^(.{10})[T ](\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0*)?(?:Z|\+00:?00)?$", r"\1 \2\3"),
    (r"^(.{10}) 00:00:00$", r"\1"),
)
_MOST_PROBED = 48  # columns
_PROBED_BYTES = (8, 32)


def _hash_numbers(values: Array, lanes: int) -> Hashes:
    floats = np.add(values, 0.0, dtype=np.float64)  # which makes -0.0 into 0.0
    hashes = hash_words(floats.view(np.uint64), lanes)
    if (is_nan := np.isnan(floats)).any():
        hashes[:, is_nan] = _MISSING_HASH
    return hashes


def _are_codes(text: pa.Array, numbers: Array, loose: bool) -> Mask:
    """Flag digits that a float would spoil: long ids and, unless `loose`, the likes of `007`.

    `numbers` has each cell as a float.
    """
    data, offsets = offsets_of(text)
    lengths = np.diff(offsets)
    maybe = lengths > 15
    if not loose:
        zeros = np.flatnonzero(data.take(offsets[:-1], mode="clip") == ord("0"))
        second = data.take(offsets[zeros] + 1, mode="clip")
        maybe[zeros[(lengths[zeros] > 1) & (second != ord("."))]] = True
    if maybe.any():
        maybe &= numbers == np.trunc(numbers)
    return matches(text, r"-?\d+", among=maybe)


def _as_numbers(cells: pa.Array, loose: bool) -> Array | None:
    """The cells as floats, NaN where missing. None unless all the others are plain numbers."""
    # A failed cast is slow on many values, so a few are tried first.
    few = take(cells, np.arange(0, len(cells), len(cells) // 16 + 1))
    try:
        keep(few, ~are_missing(few)).cast(pa.float64())
        is_missing = are_missing(cells)
        filled = keep(cells, ~is_missing) if is_missing.any() else cells
        numbers = to_numpy(filled.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    if len(filled) and _are_codes(filled, numbers, loose).any():
        return None
    if len(filled) == len(cells):
        return numbers
    with_gaps = np.full(len(cells), np.nan)
    with_gaps[~is_missing] = numbers
    return with_gaps


def _loosened(text: pa.Array) -> pa.Array:
    """Lower-case the text, remove its spaces, and turn decimal commas into points."""
    text = pc.ascii_lower(pc.coalesce(text, scalar("")))
    if not is_ascii(text):
        # Unicode folding is slow, and long texts are also compared word by word.
        is_folded = (np.diff(offsets_of(text)[1]) < 256) & ~to_numpy(pc.string_is_ascii(text))
        folded = pc.utf8_lower(pc.utf8_normalize(keep(text, is_folded), "NFKC"))
        text = replace_where(text, is_folded, folded)
    text = without_spaces(text)
    if not has_any(text, b","):
        return text
    has_comma = matches(text, r"[-+]?\d+,\d+")
    return replace_where(text, has_comma, pc.replace_substring(keep(text, has_comma), ",", "."))


def _respelled(text: pa.Array, flags: Mask, rules: Sequence[tuple[str, str]]) -> pa.Array:
    """Apply each (pattern, replacement) to the flagged cells, ignoring case."""
    if not flags.any():
        return text
    some = keep(text, flags)
    for pattern, replacement in rules:
        some = pc.replace_substring_regex(some, f"(?i){pattern}", replacement)
    return replace_where(text, flags, some)


def _hash_text(text: pa.Array, lanes: int, loose: bool) -> Hashes:
    """Hash strings, with one spelling for each number, time, boolean and missing value."""
    data, offsets = offsets_of(text)
    lengths = np.diff(offsets)
    if not len(data):
        data = np.zeros(1, np.uint8)
    # Patterns are slow, so a few bytes of each cell rule most of them out.
    first, fourth, fifth, eleventh = (
        data.take(offsets[:-1] + at, mode="clip") for at in (0, 3, 4, 10)
    )
    has_date = (lengths >= 19) & (fifth == ord("-"))
    is_usual = has_date & (lengths == 19) & (eleventh == ord(" "))
    has_year = (lengths > 4) & (fifth == ord("-")) & (fourth <= ord("9"))  # unlike 123e-5
    is_number = matches(text, _NUMBER, among=_BEGINS_NUMBER.take(first) & ~(has_year | is_usual))
    numbers = np.zeros(0)
    if is_number.any():
        digits = keep(text, is_number)
        numbers = to_numpy(digits.cast(pa.float64()))
        is_code = _are_codes(digits, numbers, loose)
        is_number[is_number], numbers = ~is_code, numbers[~is_code]
    if is_usual.any():
        has_date &= ~is_usual | to_numpy(pc.ends_with(text, "00:00:00"))
    spelled = _respelled(text, matches(text, _TIME, among=has_date), _TIME_RULES)
    is_flag = matches(text, "(?i)true|false", among=(lengths < 7) & _BEGINS_FLAG.take(first))
    hashes = hash_values(_respelled(spelled, is_flag, _FLAG_RULES), lanes)
    hashes[:, is_number] = _hash_numbers(numbers, lanes)
    hashes[:, are_missing(text)] = _MISSING_HASH
    return hashes


def _in_seconds_if_whole(times: pa.Array) -> pa.Array:
    """Spare `_TIME_RULES`, which are slow, from removing a fraction of zeros from each time."""
    try:
        whole = times.cast(pa.timestamp("s"))
    except pa.ArrowInvalid:
        return times
    seconds = to_numpy(whole)
    extremes = int(seconds.min(initial=0)), int(seconds.max(initial=0))
    return whole if all(second in _FOUR_DIGIT_YEARS for second in extremes) else times


def _mostly_differ(text: pa.Array) -> bool:
    """Whether the first cells hardly repeat, so that it would not pay to find the distinct ones."""
    return len(pc.unique(text[:256])) > 240


def hash_by_value(array: pa.Array, lanes: int, loose: bool = False) -> Hashes:
    """Hash cells so that `1.50` equals 1.5, `NA` equals null, and a date equals its text.

    `loose` also ignores case and spaces. Returns uint64 of shape (lanes, cells).
    """
    if pa.types.is_dictionary(array.type) and 0 < len(array.dictionary) < len(array):
        by_code = hash_by_value(array.dictionary, lanes, loose)
        hashes = by_code.take(to_numpy(array.indices), axis=1, mode="clip")
        if array.null_count:
            hashes[:, ~present(array)] = _MISSING_HASH
        return hashes
    array = plain(array)
    if pa.types.is_float64(array.type) or pa.types.is_integer(array.type):
        values = to_numpy(array)
        if array.null_count or not pa.types.is_float64(array.type):
            values = np.where(present(array), values, np.nan)
        if pa.types.is_float64(array.type) or not (np.abs(values) >= 1e14).any():
            return _hash_numbers(values, lanes)
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp(array.type.unit))  # in UTC
        if not loose:
            array = _in_seconds_if_whole(array)
    # Bytes that spell numbers are ASCII, so they need no check that they are UTF-8.
    cells = array if array.type == pa.binary() else as_text(array)
    if (numbers := _as_numbers(cells, loose)) is not None:
        return _hash_numbers(numbers, lanes)
    codes = None
    if not _mostly_differ(cells):
        codes, cells = encode(cells)
    text = as_text(cells)
    hashes = _hash_text(_loosened(text) if loose else text, lanes, loose)
    return hashes if codes is None else hashes.take(codes, axis=1)


def _loose_prefixes(array: pa.Array, most: int) -> pa.Array:
    """Long texts cut to about `most` characters, so that loosely equal ones stay loosely equal."""
    array = plain(array)
    if array.type not in (pa.binary(), pa.string()) or not len(array):
        return array
    if np.diff(offsets_of(array)[1]).max() <= _LONGEST_NUMBER:
        return array
    text = as_text(array)
    cut = _loosened(pc.utf8_slice_codeunits(text, 0, 4 * _LONGEST_NUMBER))
    is_mostly_spaces = to_numpy(pc.utf8_length(cut)) <= _LONGEST_NUMBER + most
    cut = replace_where(cut, is_mostly_spaces, _loosened(keep(text, is_mostly_spaces)))
    return pc.utf8_slice_codeunits(cut, 0, _LONGEST_NUMBER + most)


class Comparison(NamedTuple):
    """What makes two rows equal: which columns, and how much their spelling may differ."""

    columns: Sequence[str]
    spelling: Literal["exact", "value", "loose"]
    most_bytes: int | None = None  # of each cell; only a probe may look at less than all
    as_stored: Collection[str] = ()  # columns in which spelling can't vary

    def hashes(self, lanes: int, batch: Batch) -> Hashes:
        """Hash a batch's rows. Returns uint64 of shape (rows, lanes)."""
        if self.spelling == "exact":
            return np.ascontiguousarray(batch.hashes(self.columns, lanes, self.most_bytes).T)
        return np.ascontiguousarray(combine(self.cell_hashes(lanes, batch)).T)

    def cell_hashes(self, lanes: int, batch: Batch) -> list[Hashes]:
        """Hash cells by value or loosely. Returns uint64 of shape (lanes, rows) for each column."""

        def hashed(cells: pa.Array, at: int) -> Array:
            if self.columns[at] in self.as_stored and pa.types.is_floating(cells.type):
                return hash_by_value(cells.cast(pa.float64()), lanes).T
            if self.columns[at] in self.as_stored:
                return hash_values(cells, lanes, self.most_bytes).T
            if self.most_bytes and self.spelling == "loose":
                cells = _loose_prefixes(cells, self.most_bytes)
            return hash_by_value(cells, lanes, loose=self.spelling == "loose").T

        are_stored = [name in self.as_stored for name in self.columns]
        return [part.T for part in map_columns(hashed, batch.columns(self.columns), are_stored)]

    def reader(self, lanes: int = 2) -> ColumnReducer[Hashes]:
        return ColumnReducer(self.columns, partial(self.hashes, lanes))


def identical(table: Table, columns: Sequence[str]) -> Comparison:
    """Compare cells exactly, or by value if the table's files store them in different types."""
    ways = {
        (type(source), *((source.types.get(name), name in source.hive) for name in columns))
        for source in table.sources
    }
    return Comparison(columns, "exact" if len(ways) == 1 else "value")


def _is_numeric(kind: pa.DataType) -> bool:
    if kind.num_fields:
        return all(_is_numeric(kind.field(at).type) for at in range(kind.num_fields))
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def loosely(table: Table, columns: Sequence[str]) -> Comparison:
    """Compare cells whatever their case, spaces and spelling of numbers.

    A vector of numbers has one spelling. So has a nested value with bytes, such as an image,
    though algorithm 1 compared that as text.
    """
    first = table.sources[0]
    spells_bytes = isinstance(first, FileSource) and first.algorithm == 1
    as_stored = set()
    for name in columns:
        kind, *others = {source.types.get(name) for source in table.sources}
        if others or kind is None or not kind.num_fields:
            continue
        if _is_numeric(kind) or ("binary" in str(kind) and not spells_bytes):
            as_stored.add(name)
    return Comparison(columns, "loose", as_stored=as_stored)


def collision_entropy(hashes: Hashes) -> float:
    """The collision entropy of a sample's hashes: -log2 of the chance that two rows agree."""
    starts = np.flatnonzero(run_starts(np.sort(hashes)))
    counts = np.diff(starts, append=len(hashes))
    return log2((len(hashes) * (len(hashes) - 1) + 2) / (int(counts @ (counts - 1)) + 2))


def _candidates(columns: Sequence[str]) -> list[str]:
    """The first columns, and some from all over a wide table: an image's first pixels are blank."""
    first, rest = columns[: _MOST_PROBED // 4], columns[_MOST_PROBED // 4 :]
    return [*first, *rest[:: len(rest) // _MOST_PROBED + 1]]


def _choose_columns(
    head: Batch, truncated: Comparison, needed: float, is_usable: Callable[[str], bool]
) -> tuple[Comparison, float]:
    """Pick the cheapest columns with `needed` bits of entropy. Also returns the bits lacking."""
    options: list[tuple[float, float, str]] = []
    for name in filter(is_usable, _candidates(truncated.columns)):
        bits = collision_entropy(truncated._replace(columns=[name]).hashes(1, head)[:, 0])
        options.append((bits / (16 + head.columns([name])[0].nbytes / head.rows), bits, name))
        if sum(bits for _, bits, _ in options) > 2 * needed:
            break
    chosen: list[str] = []
    for _, bits, name in sorted(options, reverse=True):
        chosen.append(name)
        needed -= bits
        if needed <= 0:
            break
    return truncated._replace(columns=chosen), needed


class Probe:
    """A cheap hash of a few columns. Rows that differ in it can't be equal."""

    def __init__(self, comparison: Comparison) -> None:
        self.columns = comparison.columns
        self.reader = comparison.reader(1)

    def suspects(self) -> RowIds:
        """After the scan: the rows whose hash another row has too, ascending."""
        rows, hashes = shared_hashes(self.reader.drain())
        return np.asarray(rows[tied_rows(components_by_hash(hashes))]) if len(rows) else rows


def choose_probe(
    table: Table, comparison: Comparison, is_usable: Callable[[str], bool] = lambda name: True
) -> Probe | None:
    """The fewest bytes of the fewest columns that tell nearly all rows apart, if there are such."""
    if table.expected_rows < LIMITS.least_probed_rows or table.head is None:
        return None
    head = table.head
    # About one pair of rows may agree by chance, or none where a second look costs a row group.
    needed = 2 * log2(table.expected_rows) + (4 if head.source.types else -1)
    for most_bytes in _PROBED_BYTES:
        truncated = comparison._replace(most_bytes=most_bytes)
        probe, lacking = _choose_columns(head, truncated, needed, is_usable)
        if not probe.columns:
            return None
        is_selective = run_starts(np.sort(probe.hashes(1, head)[:, 0])).mean() > 0.5
        if is_selective and lacking <= 0 and len(probe.columns) <= 2:
            break
    return Probe(probe) if is_selective and lacking < log2(table.expected_rows) - 2 else None


class Repeats:
    """Finds equal rows. Scan the table with `reader`, then ask for `component_ids`."""

    def __init__(self, table: Table, comparison: Comparison) -> None:
        self.table, self.comparison = table, comparison
        self.probe = choose_probe(table, comparison)
        self.reader = self.probe.reader if self.probe else comparison.reader()

    def component_ids(self) -> RowIds | None:
        """Component ids of shape (rows,) that group equal rows. None if no row is repeated."""
        if self.probe is None:
            rows, hashes = shared_hashes(self.reader.drain())
        else:
            rows = self.probe.suspects()
        if not len(rows):
            return None
        if self.probe is not None:
            hash_rows = partial(self.comparison.hashes, 2)
            hashes = np.concatenate(self.table.read(self.comparison.columns, hash_rows, rows))
        equal = components_by_hash(hashes)
        if not tied_rows(equal).any():
            return None
        component_ids = np.arange(self.table.rows, dtype=np.int32)
        component_ids[rows] = rows[equal]
        return component_ids
