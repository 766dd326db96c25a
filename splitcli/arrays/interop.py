"""Zero-copy conversions between NumPy and Arrow, and Arrow kernels that take NumPy arguments.

`pa.array` and `Array.to_numpy` import pandas, which takes longer than a whole small split.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.types import Array, Codes, Counts, Mask, RowIds

_CELLS_PER_CALL = 1 << 14
_CELL_BYTES = 64  # a longer cell counts as several


def to_arrow(values: Array, valid: Mask | None = None) -> pa.Array:
    """Wrap numbers or flags of shape (n,) as an Arrow array, null where `valid` is false."""
    kind = pa.from_numpy_dtype(values.dtype)
    data = to_bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if valid is None else to_bitmap(valid)
    return pa.Array.from_buffers(kind, len(values), [validity, data])


def to_bitmap(flags: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_numpy(array: pa.Array) -> Array:
    """A read-only view of numbers, times (as integers) or flags. A null's value is arbitrary."""
    kind, end = array.type, array.offset + len(array)
    data = array.buffers()[1] or b""
    if pa.types.is_boolean(kind):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=end, bitorder="little")
        return np.asarray(bits[array.offset :].view(bool) & present(array))
    letter = "u" if pa.types.is_unsigned_integer(kind) else "i"
    if pa.types.is_floating(kind):
        letter = "f"
    return np.frombuffer(data, f"{letter}{kind.byte_width}", end)[array.offset :]


def present(array: pa.Array) -> Mask:
    """Flag the values that are not null."""
    return to_numpy(pc.is_valid(array)) if array.null_count else np.ones(len(array), bool)


def from_offsets(data: Any, offsets: Array) -> pa.Array:
    """Wrap bytes as a binary array, given offsets of shape (values + 1,)."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_spans(data: Array, starts: Array, ends: Array) -> pa.Array:
    """Copy the slices `data[start:end]` of uint8 `data` into a binary array."""
    # Every other element of this array is a span; those between are never looked at.
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(data)
    return take(from_offsets(data, offsets), np.arange(0, 2 * len(starts), 2, dtype=np.int32))


def offsets_of(array: pa.Array) -> tuple[Array, Array]:
    """The bytes of a string or binary array, and the offsets of its values in them."""
    large = pa.types.is_large_binary(array.type) or pa.types.is_large_string(array.type)
    _, positions, data = array.buffers()
    if not len(array):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    offsets = np.frombuffer(positions, "i8" if large else "i4", array.offset + len(array) + 1)
    offsets = offsets[array.offset :]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def from_bytes(values: Sequence[Any]) -> pa.Array:
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    return from_offsets(b"".join(values), running_total(lengths))


def from_strings(values: Sequence[str]) -> pa.Array:
    return from_bytes([value.encode("utf-8", "backslashreplace") for value in values]).view("utf8")


@lru_cache(maxsize=256)
def scalar(value: str | bytes) -> pa.Scalar:
    return (from_strings([value]) if isinstance(value, str) else from_bytes([value]))[0]


def take(values: Any, positions: RowIds) -> Any:
    """`pc.take` for an array, batch or table. The positions are not checked."""
    return pc.take(values, to_arrow(positions), boundscheck=False)


def keep(values: Any, flags: Mask) -> Any:
    return pc.filter(values, to_arrow(flags))


def replace_where(values: pa.Array, flags: Mask, replacements: pa.Array) -> pa.Array:
    """Replace the flagged values. There is one replacement for each flag that is set."""
    is_text = values.type in (pa.binary(), pa.string()) and replacements.type == values.type
    has_nulls = values.null_count or replacements.null_count
    if not is_text or has_nulls or 8 * len(replacements) > len(values) or not len(values):
        return pc.replace_with_mask(values, to_arrow(flags), replacements)
    # Arrow would copy the values one by one. Between few replacements, long stretches can move.
    (data, offsets), (new_data, new_offsets) = offsets_of(values), offsets_of(replacements)
    at = np.flatnonzero(flags)
    starts, ends = np.empty((2, 2 * len(at) + 1), np.int64)
    starts[::2], ends[::2] = np.r_[0, offsets[at + 1]], np.r_[offsets[at], len(data)]
    starts[1::2], ends[1::2] = new_offsets[:-1] + len(data), new_offsets[1:] + len(data)
    spliced = offsets_of(from_spans(np.concatenate([data, new_data]), starts, ends))[0]
    lengths = np.diff(offsets)
    lengths[at] = np.diff(new_offsets)
    return from_offsets(spliced, running_total(lengths)).view(values.type)


def matches(values: pa.Array, pattern: str, among: Mask | None = None) -> Mask:
    """Flag the values that an RE2 pattern matches whole. Only those in `among` are tried."""
    if among is None or among.all():
        return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$"))
    found = among.copy()
    if among.any():
        found[among] = matches(keep(values, among), pattern)
    return found


def encode(values: pa.Array) -> tuple[Codes, pa.Array]:
    """Dictionary-encode: each value's code, and the distinct values in order of appearance."""
    if pa.types.is_dictionary(values.type):
        codes, used = encode(values.indices)
        return codes, pc.take(values.dictionary, used)
    coded = pc.dictionary_encode(values, null_encoding="encode")
    return to_numpy(coded.indices), coded.dictionary


def list_items(array: pa.Array) -> tuple[pa.Array, Counts]:
    """Return the items of a list or map array, and how many of them each row has."""
    kind = array.type
    if pa.types.is_map(kind):
        array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    return pc.list_flatten(array), to_numpy(pc.list_value_length(array)) * present(array)


def running_total(counts: Counts) -> Counts:
    """The cumulative sum with a leading 0: int64 of shape (len(counts) + 1,)."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def join_string_runs(values: pa.Array, lengths: Counts, separator: str | bytes) -> pa.Array:
    """Join consecutive strings with the separator, `lengths[i]` of them into result `i`."""
    bounds = to_arrow(running_total(lengths).astype(np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(bounds, values), scalar(separator))


def ranges(starts: Array, lengths: Counts) -> Array:
    """Concatenate `arange(start, start + length)` for each start and length."""
    firsts = running_total(lengths)
    positions: Array = np.repeat(starts - firsts[:-1], lengths) + np.arange(firsts[-1])
    return positions


def narrowed(codes: Codes, count: int) -> Codes:
    """The codes in the smallest signed type that holds `count` of them."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)


def _column_sets(
    columns: Sequence[pa.Array], kinds: Sequence[Hashable] | None
) -> Iterator[list[int]]:
    """Yield the positions of columns that can be concatenated for one call."""
    by_kind: dict[Hashable, list[int]] = {}
    for at, (column, kind) in enumerate(zip(columns, kinds or repeat(None), strict=False)):
        is_flat = pa.types.is_primitive(column.type) or column.type in (pa.binary(), pa.string())
        by_kind.setdefault((str(column.type), kind) if is_flat else at, []).append(at)
    for positions in by_kind.values():
        first = columns[positions[0]]
        most = max(1, _CELLS_PER_CALL // (len(first) + first.nbytes // _CELL_BYTES + 1))
        yield from (positions[start : start + most] for start in range(0, len(positions), most))


def map_columns(
    work: Callable[[pa.Array, int], Any],
    columns: Sequence[pa.Array],
    kinds: Sequence[Hashable] | None = None,
) -> list[Any]:
    """Apply an element-wise function to columns of equal length, and return a result for each.

    A call has a fixed cost, so short columns of equal type and equal `kinds` are concatenated.
    `work` gets their cells and the position of the first of them.
    """
    results: list[Any] = [None] * len(columns)
    for positions in _column_sets(columns, kinds):
        some = [columns[at] for at in positions]
        done = work(pa.concat_arrays(some) if len(some) > 1 else some[0], positions[0])
        for number, at in enumerate(positions):
            results[at] = done[number * len(some[0]) : (number + 1) * len(some[0])]
    return results
