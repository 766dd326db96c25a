"""Groups, keys and ids. They compare as trimmed text, and are held as hashes."""

from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import xxhash

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import Array, encode, offsets_of, scalar
from splitcli.arrays.hashing import hash_values
from splitcli.arrays.sorting import first_alike, numbered
from splitcli.arrays.text import is_ascii, trimmed
from splitcli.arrays.written import as_written
from splitcli.errors import InputError, Notice, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader, Table

NO_VALUE = 0


def _text(name: str, batch: Batch) -> pa.Array:
    (values,) = batch.columns([name])
    if not pa.types.is_floating(values.type):
        return trimmed(values)
    text = trimmed(as_written(values))  # as a CSV of the same table spells them
    return pc.if_else(pc.equal(text, scalar("nan")), scalar(""), text)


def _hashes(text: pa.Array) -> Array:
    hashes: Array = hash_values(text)[0]
    hashes[np.diff(offsets_of(text)[1]) == 0] = NO_VALUE
    return hashes


def _hashed(name: str, batch: Batch) -> tuple[Array, Array]:
    text = _text(name, batch)
    lower = pc.ascii_lower(text) if is_ascii(text) else pc.utf8_lower(text)
    exact = _hashes(text)
    return exact, exact if lower.equals(text) else _hashes(lower).astype(np.uint32)


class KeyColumn:
    """A column whose equal values tie rows together."""

    hashes: Array
    first: Array  # for each row, the first that has its value

    def __init__(self, name: str) -> None:
        self.name = name
        self.reader = Reader([name], partial(_hashed, name))
        self.notices: list[Notice] = []

    def read(self, table: Table, empty_is_a_value: bool = False) -> "KeyColumn":
        batches = self.reader.drain()
        has_capitals = any(exact is not lower for exact, lower in batches)
        folded = [lower.astype(np.uint32) for _, lower in batches] if has_capitals else []
        self.hashes = np.concatenate([exact for exact, _ in batches])
        del batches
        self.first = first_alike(self.hashes[:, None])
        if not empty_is_a_value:
            alone = np.flatnonzero(self.hashes == NO_VALUE)
            self.first[alone] = alone
        if folded:
            self._warn_of_case(table, np.concatenate(folded))
        return self

    def _warn_of_case(self, table: Table, folded: Array) -> None:
        leaders = numbered(self.first)[1]
        leaders = leaders[self.hashes[leaders] != NO_VALUE]
        twin = first_alike(folded[leaders, None].astype(np.uint64) << 32)
        # The folded hashes are short, so the cells have the last word.
        later = np.flatnonzero(twin != np.arange(len(twin)))[:100_000]
        if len(rows := np.unique(leaders[np.r_[later, twin[later]]])):
            values = trimmed(table.texts([self.name], rows)[0]).to_pylist()
            self.notices += case_notices(self.name, values)

    def require_values(self, table: Table, flag: str) -> None:
        if (missing := self.hashes == NO_VALUE).any():
            raise _no_value(table, self.name, int(missing.argmax()), flag)


def _no_value(table: Table, name: str, row: int, flag: str) -> InputError:
    return InputError(f"{table.locate(row)}: {quote(name)} is empty, and {flag} needs a value.")


def case_notices(column: str, values: list[str]) -> list[Notice]:
    seen: dict[str, str] = {}
    for value in values:
        if (other := seen.setdefault(value.lower(), value)) != value:
            message = (
                f"In {quote(column)}, {quote(other)} and {quote(value)} differ only in case. "
                "They count as two values."
            )
            return [Notice("case-differs", message)]
    return []


def _draws(name: str, seed: int, batch: Batch) -> Array:
    codes, distinct = encode(_text(name, batch))
    keys = distinct.view(pa.binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, keys, repeat(seed)), np.uint64)[codes]


def draw_reader(name: str, seed: int) -> Reader[Array]:
    """The documented hash of `--key`: XXH3-64 of the trimmed text, with the seed."""
    return Reader([name], partial(_draws, name, seed))
