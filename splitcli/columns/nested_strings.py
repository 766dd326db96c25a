"""The strings inside nested values such as chats, whether stored as JSON text or in Arrow types.

No Python object is made for a list or a record, and the cost is linear in the bytes.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import first_bytes
from splitcli.arrays.interop import (
    from_bytes,
    from_spans,
    from_strings,
    join_string_runs,
    keep,
    list_items,
    matches,
    offsets_of,
    present,
    replace_where,
    to_numpy,
)
from splitcli.arrays.json_index import JsonIndex
from splitcli.arrays.text import as_text, is_bytes, plain
from splitcli.arrays.types import Array, Mask, RowIds

_ROLE_KEYS = ("role", "from")
_INSTRUCTING_ROLES = ("system", "developer")
_INSTRUCTING_KEY = "system"  # and any key that begins so
_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines


class NestedStrings(NamedTuple):
    """Strings that are values and not keys. Each array has shape (strings,).

    The order within a cell depends on how the cell is stored.
    """

    cells: RowIds  # the position of the cell that holds it
    is_instruction: Mask  # whether it is part of a system message
    values: pa.Array


def nested_strings(
    column: pa.Array, most: int | None = None, is_valid: bool = False
) -> tuple[Mask, NestedStrings]:
    """Flag the cells that are lists or records, and give the strings inside them.

    With `most`, a string may be cut anywhere after that many bytes, even inside a character.
    `is_valid` says that text cells which begin with a bracket are known to be JSON.
    """
    column = plain(column)
    if pa.types.is_nested(column.type):
        cells = np.arange(len(column))
        found = list(_arrow_strings(column, cells, np.zeros(len(column), bool)))
        return present(column), _concatenated(found)
    text = column if column.type == pa.binary() else as_text(column)
    is_nested = may_be_nested(text)
    if is_nested.any():
        text = as_text(text)
    if is_nested.any() and not is_valid:
        is_nested[is_nested] = _are_json(text if is_nested.all() else keep(text, is_nested))
    if not is_nested.any():
        return is_nested, _concatenated([])
    strings = _json_strings(text if is_nested.all() else keep(text, is_nested), most)
    return is_nested, strings._replace(cells=np.flatnonzero(is_nested).take(strings.cells))


def _concatenated(found: Sequence[NestedStrings]) -> NestedStrings:
    if not found:
        return NestedStrings(np.zeros(0, np.intp), np.zeros(0, bool), from_strings([]))
    cells, is_instruction, values = zip(*found, strict=True)
    return NestedStrings(
        np.concatenate(cells), np.concatenate(is_instruction), pa.concat_arrays(values)
    )


def _is_string(kind: pa.DataType) -> bool:
    return is_bytes(kind) or kind in (pa.string(), pa.large_string(), pa.string_view())


def _are_among(values: pa.Array, words: Sequence[str]) -> Mask:
    values = plain(values)
    if not _is_string(values.type):
        return np.zeros(len(values), bool)
    return to_numpy(pc.is_in(as_text(values), from_strings(words)))


def _arrow_strings(array: pa.Array, cells: RowIds, is_instruction: Mask) -> Iterator[NestedStrings]:
    """Yield the strings of each leaf. `cells` and `is_instruction` have shape (len(array),)."""
    array = plain(array)
    if _is_string(array.type):
        text = as_text(array)
        is_filled = present(text)
        yield NestedStrings(cells[is_filled], is_instruction[is_filled], text.drop_null())
    elif pa.types.is_struct(array.type):
        members = list(zip(array.type.names, array.flatten(), strict=True))
        for name, child in members:
            if name in _ROLE_KEYS:
                is_instruction = is_instruction | _are_among(child, _INSTRUCTING_ROLES)
        for name, child in members:
            is_named_so = name.startswith(_INSTRUCTING_KEY)
            yield from _arrow_strings(child, cells, is_instruction | is_named_so)
    elif pa.types.is_nested(array.type) and _may_hold_strings(array.type):
        items, lengths = list_items(array)
        parents = np.repeat(np.arange(len(array)), lengths)
        is_instruction = is_instruction[parents]
        if pa.types.is_map(array.type):
            keys, items = items.flatten()
            is_role = _are_among(keys, _ROLE_KEYS) & _are_among(items, _INSTRUCTING_ROLES)
            is_instruction |= np.isin(parents, parents[is_role])
            is_instruction |= to_numpy(pc.starts_with(as_text(keys), _INSTRUCTING_KEY))
        yield from _arrow_strings(items, cells[parents], is_instruction)


def _may_hold_strings(kind: pa.DataType) -> bool:
    return any(word in str(kind) for word in ("string", "binary", "extension"))


def may_be_nested(text: pa.Array) -> Mask:
    """Flag the cells that begin as a JSON array or object does, or that are only white space."""
    data, offsets = offsets_of(text)
    is_filled = (np.diff(offsets) > 0) & present(text)
    first = np.zeros(len(text), np.uint8)
    first[is_filled] = data[offsets[:-1][is_filled]]
    is_indented = matches(text, r"(?s)\s+([\[{].*)?", among=is_filled & (first <= ord(" ")))
    return np.asarray(is_indented | (first == ord("[")) | (first == ord("{")))


def _are_json(text: pa.Array) -> Mask:
    """Flag the strings that are one JSON value."""
    data, offsets = offsets_of(text)
    with suppress(ValueError, RecursionError):
        if list(map(len, _split_values(data.data))) == np.diff(offsets).tolist():
            return np.ones(len(text), bool)
    return np.array([_is_json(cell) for cell in text.to_pylist()])


def _is_json(cell: str) -> bool:
    """Unlike msgspec, this allows NaN and half of a surrogate pair, which Python writes."""
    try:
        json.loads(cell)
    except ValueError, RecursionError:
        return False
    return True


def _json_strings(cells: pa.Array, most: int | None) -> NestedStrings:
    """The strings in cells that are all valid JSON. `most` is as for `nested_strings`."""
    data, offsets = offsets_of(cells)
    index = JsonIndex(data)
    starts, ends = index.quotes[::2] + 1, index.quotes[1::2]
    colons = index.outside_strings(data == ord(":"))
    keys = index.quotes_before(colons) // 2 - 1  # as positions among the strings
    is_instruction = _in_system_messages(index, starts, ends, keys)

    values_at = np.delete(np.arange(len(starts)), keys)
    starts, ends = starts.take(values_at), ends.take(values_at)
    cuts = np.minimum(ends, starts + most) if most else ends
    backslashes = np.r_[index.backslashes, len(data)]
    has_escapes = backslashes[np.searchsorted(backslashes, starts)] < cuts
    values = from_spans(data, starts, cuts).view(pa.string())
    if has_escapes.any():
        quoted = from_spans(data, starts[has_escapes] - 1, ends[has_escapes] + 1)
        values = replace_where(values, has_escapes, _unescaped(quoted))
    owners = np.repeat(np.arange(len(cells)), np.diff(np.searchsorted(starts, offsets)))
    return NestedStrings(owners, is_instruction.take(values_at), values)


def _unescaped(quoted: pa.Array) -> pa.Array:
    """The strings that some JSON strings spell."""
    items = join_string_runs(quoted, np.array([len(quoted)]), b",")
    array = b"".join([b"[", offsets_of(items)[0].data, b"]"])
    try:
        return from_bytes(list(map(str.encode, msgspec.json.decode(array)))).view(pa.string())
    except ValueError:  # half of a surrogate pair
        return from_strings(json.loads(array))


def _word(text: str) -> np.uint64:
    """The first eight bytes, as `first_bytes` reads them."""
    return np.uint64(int.from_bytes(text.encode()[:8], "little"))


def _in_system_messages(index: JsonIndex, starts: Array, ends: Array, keys: Array) -> Mask:
    """Flag the strings in a record with an instructing role, or under an instructing key.

    `starts` and `ends` are the bounds of all strings, and `keys` says which of them are keys.
    """
    words = first_bytes(index.data, starts, ends - starts)
    named = keys[words[keys] & (1 << 8 * len(_INSTRUCTING_KEY)) - 1 == _word(_INSTRUCTING_KEY)]
    # A role is the string after its key, with only a colon between them.
    roles = keys[np.isin(words[keys], [_word(key) for key in _ROLE_KEYS]) & (keys + 1 < len(ends))]
    roles = roles[np.isin(words[roles + 1], [_word(role) for role in _INSTRUCTING_ROLES])]
    values = from_spans(index.data, ends[roles] + 1, ends[roles + 1])
    roles = roles[matches(values, rf'\s*:\s*"({"|".join(_INSTRUCTING_ROLES)})')]
    if not len(roles) and not len(named):
        return np.zeros(len(starts), bool)

    record_starts, record_ends = index.enclosing(starts[roles])
    span_starts = np.searchsorted(starts, np.append(record_starts, ends[named]))
    value_ends = _value_ends(index, starts[keys], starts[named]) if len(named) else named
    span_ends = np.searchsorted(starts, np.append(record_ends, value_ends))
    count = len(starts) + 1
    changes = np.bincount(span_starts, minlength=count) - np.bincount(span_ends, minlength=count)
    return np.asarray(np.cumsum(changes)[:-1] > 0)


def _value_ends(index: JsonIndex, all_keys: Array, some_keys: Array) -> Array:
    """Where the values of some keys end: at the record's next key, or else where it closes."""
    record_ends = index.enclosing(all_keys)[1]
    by_record = np.sort(np.append(record_ends << 32 | all_keys, record_ends << 32 | record_ends))
    wanted = record_ends[np.searchsorted(all_keys, some_keys)] << 32 | some_keys
    return np.asarray(by_record[np.searchsorted(by_record, wanted, "right")] & 0xFFFFFFFF)
