"""Between NumPy and Arrow without copies.

pyarrow's own conversions import pandas, which takes longer than a whole small split.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.types import Array


def to_arrow(values: Array, valid: Array | None = None) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    data = packed(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(
        kind, len(values), [None if valid is None else packed(valid), data]
    )


def packed(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_numpy(array: pa.Array) -> Array:
    """A read-only view of numbers, times (as integers) or flags. A null's value is arbitrary."""
    kind, end = array.type, array.offset + len(array)
    data = array.buffers()[1] or b""
    if pa.types.is_boolean(kind):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=end, bitorder="little")
        return np.asarray(bits[array.offset :].view(bool) & present(array))
    letter = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    return np.frombuffer(data, f"{letter}{kind.byte_width}", end)[array.offset :]


def present(array: pa.Array) -> Array:
    return to_numpy(pc.is_valid(array)) if array.null_count else np.ones(len(array), bool)


def from_offsets(data: Any, offsets: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_spans(data: Array, starts: Array, ends: Array) -> pa.Array:
    """The given slices of the bytes, as a binary array."""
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


def take(values: Any, positions: Array) -> Any:
    return pc.take(values, to_arrow(positions), boundscheck=False)


def keep(values: Any, flags: Array) -> Any:
    return pc.filter(values, to_arrow(flags))


def replace_where(values: pa.Array, flags: Array, replacements: pa.Array) -> pa.Array:
    return pc.replace_with_mask(values, to_arrow(flags), replacements)


def matches(values: pa.Array, pattern: str, among: Array | None = None) -> Array:
    """Which values the pattern matches from end to end. A pattern is slow, so flag the hopeful."""
    if among is None or among.all():
        return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$"))
    found = among.copy()
    if among.any():
        found[among] = matches(keep(values, among), pattern)
    return found


def encode(values: pa.Array) -> tuple[Array, pa.Array]:
    """Number the values by first appearance: each one's number, and the distinct values."""
    if pa.types.is_dictionary(values.type):
        codes, used = encode(values.indices)
        return codes, pc.take(values.dictionary, used)
    coded = pc.dictionary_encode(values, null_encoding="encode")
    return to_numpy(coded.indices), coded.dictionary


def running_total(counts: Array) -> Array:
    """Where each count starts, and then the total."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def joined_runs(values: pa.Array, lengths: Array, separator: str | bytes) -> pa.Array:
    """One value for each run of so many values."""
    bounds = to_arrow(running_total(lengths).astype(np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(bounds, values), scalar(separator))


def ranges(starts: Array, lengths: Array) -> Array:
    """Every range from a start, one after the other."""
    firsts = running_total(lengths)
    positions: Array = np.repeat(starts - firsts[:-1], lengths) + np.arange(firsts[-1])
    return positions


def narrowed(codes: Array, count: int) -> Array:
    """The codes in the smallest signed type that holds `count` of them."""
    return codes.astype(np.min_scalar_type(-count - 1), copy=False)
