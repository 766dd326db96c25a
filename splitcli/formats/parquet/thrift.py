"""As much of Thrift's compact protocol as Parquet's footer needs.

https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md
"""

from collections.abc import Iterator
from typing import NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, I64, _DOUBLE, _BINARY, LIST = range(1, 10)
_STRUCT = 12
_FIXED_SIZES = {_TRUE: 0, _FALSE: 0, _BYTE: 1, _DOUBLE: 8}
STOP = b"\0"


class Value(NamedTuple):
    kind: int
    data: bytes  # still encoded


Struct = dict[int, Value]  # by field number


def _decode_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the unsigned number that starts at `at`, and where it ends."""
    value = shift = 0
    while (byte := data[at]) > 0x7F:
        value |= (byte & 0x7F) << shift
        shift += 7
        at += 1
    return value | byte << shift, at + 1


def _list_header(data: bytes, at: int) -> tuple[int, int]:
    """Return the length of the list that starts at `at`, and where its items start."""
    return (data[at] >> 4, at + 1) if data[at] < 0xF0 else _decode_varint(data, at + 1)


def _skip(data: bytes, at: int, kind: int) -> int:
    """Return where the value of this kind that starts at `at` ends."""
    if _I16 <= kind <= I64:
        while data[at] > 0x7F:
            at += 1
        return at + 1
    if kind == _STRUCT:
        while header := data[at]:
            at += 1
            if header <= 0xF:  # the field's number follows
                at = _skip(data, at, _I16)
            at = _skip(data, at, header & 0xF)
        return at + 1
    if kind == LIST:
        item_kind = max(data[at] & 0xF, _BYTE)  # in a list, a flag takes a byte
        length, at = _list_header(data, at)
        for _ in range(length):
            at = _skip(data, at, item_kind)
        return at
    if kind == _BINARY:
        length, at = _decode_varint(data, at)
        return at + length
    return at + _FIXED_SIZES[kind]


class Cursor:
    """Reads encoded values in order. `at` is the position of the next byte."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def integer(self) -> int:
        """Read an integer that is not negative."""
        value, self.at = _decode_varint(self.data, self.at)
        return value >> 1

    def items(self) -> range:
        """Enter a list. The caller must read every item."""
        length, self.at = _list_header(self.data, self.at)
        return range(length)

    def struct(self) -> Struct:
        """Read a whole struct, and leave its values encoded."""
        fields = {}
        number = 0
        while header := self.data[self.at]:
            self.at += 1
            number = number + (header >> 4) if header > 0xF else self.integer()
            start = self.at
            self.at = _skip(self.data, start, header & 0xF)
            fields[number] = Value(header & 0xF, self.data[start : self.at])
        self.at += 1
        return fields

    def fields(self, *wanted: int) -> Iterator[int]:
        """Step over a struct, and stop at each wanted field, which the caller must read."""
        data = self.data
        at = self.at
        number = 0
        while header := data[at]:
            if header > 0xF:
                number += header >> 4
                at += 1
            else:
                number, at = _decode_varint(data, at + 1)
                number >>= 1
            if number in wanted:
                self.at = at
                yield number
                at = self.at
            else:
                at = _skip(data, at, header & 0xF)
        self.at = at + 1


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def integer(value: int) -> bytes:
    """Encode an integer that is not negative."""
    return _encode_varint(value << 1)


def field(step: int, kind: int) -> bytes:
    """Encode the header of a field whose number is `step` more than the last one's."""
    return bytes([step << 4 | kind])


def struct(fields: Struct) -> bytes:
    encoded = []
    last = 0
    for number, (kind, data) in sorted(fields.items()):
        header = (
            field(number - last, kind) if number - last <= 0xF else field(0, kind) + integer(number)
        )
        encoded.append(header + data)
        last = number
    return b"".join(encoded) + STOP


def text(data: bytes) -> str:
    """Decode a string value."""
    return data[_decode_varint(data, 0)[1] :].decode(errors="replace")


def list_of_structs(length: int) -> bytes:
    return field(length, _STRUCT) if length < 0xF else field(0xF, _STRUCT) + _encode_varint(length)
