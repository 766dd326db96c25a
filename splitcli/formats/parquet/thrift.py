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


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = shift = 0
    while (byte := data[at]) > 0x7F:
        value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1


def _list_header(data: bytes, at: int) -> tuple[int, int]:
    return (data[at] >> 4, at + 1) if data[at] < 0xF0 else _varint(data, at + 1)


def _past(data: bytes, at: int, kind: int) -> int:
    if _I16 <= kind <= I64:
        while data[at] > 0x7F:
            at += 1
        return at + 1
    if kind == _STRUCT:
        while header := data[at]:
            at = _past(data, at + 1 if header > 0xF else _past(data, at + 1, _I16), header & 0xF)
        return at + 1
    if kind == LIST:
        kind, (count, at) = data[at] & 0xF, _list_header(data, at)
        for _ in range(count):
            at = _past(data, at, max(kind, _BYTE))  # in a list, a flag takes a byte
        return at
    return sum(_varint(data, at)) if kind == _BINARY else at + _FIXED_SIZES[kind]


class Walk:
    """Reads values in the order in which they lie."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def count(self) -> int:
        """An integer that is not negative."""
        value, self.at = _varint(self.data, self.at)
        return value >> 1

    def items(self) -> range:
        """Enters a list. The caller must read every item."""
        length, self.at = _list_header(self.data, self.at)
        return range(length)

    def struct(self) -> Struct:
        """Reads a whole struct, and leaves its values encoded."""
        fields, number = {}, 0
        while header := self.data[self.at]:
            self.at += 1
            number = number + (header >> 4) if header > 0xF else self.count()
            start, self.at = self.at, _past(self.data, self.at, header & 0xF)
            fields[number] = Value(header & 0xF, self.data[start : self.at])
        self.at += 1
        return fields

    def fields(self, *wanted: int) -> Iterator[int]:
        """Steps over a struct, and stops at each wanted field, which the caller must read."""
        data, at, number = self.data, self.at, 0
        while header := data[at]:
            if header > 0xF:
                number, at = number + (header >> 4), at + 1
            else:
                number, at = _varint(data, at + 1)
                number >>= 1
            if number in wanted:
                self.at = at
                yield number
                at = self.at
            else:
                at = _past(data, at, header & 0xF)
        self.at = at + 1


def _spelled(value: int) -> bytes:
    spelled = bytearray()
    while value > 0x7F:
        spelled.append(value & 0x7F | 0x80)
        value >>= 7
    spelled.append(value)
    return bytes(spelled)


def count(value: int) -> bytes:
    return _spelled(value << 1)


def field(step: int, kind: int) -> bytes:
    """The header of a field whose number is so far past the last one's."""
    return bytes([step << 4 | kind])


def struct(fields: Struct) -> bytes:
    encoded, last = [], 0
    for number, (kind, data) in sorted(fields.items()):
        header = (
            field(number - last, kind) if number - last <= 0xF else field(0, kind) + count(number)
        )
        encoded.append(header + data)
        last = number
    return b"".join(encoded) + STOP


def text(data: bytes) -> str:
    """Decodes a string value."""
    return data[_varint(data, 0)[1] :].decode(errors="replace")


def list_of_structs(length: int) -> bytes:
    return field(length, _STRUCT) if length < 0xF else field(0xF, _STRUCT) + _spelled(length)
