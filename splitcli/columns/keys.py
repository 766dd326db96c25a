"""Groups, keys and ids: columns whose equal values tie rows together. They are held as hashes."""

import re
from collections.abc import Collection, Sequence
from functools import partial, reduce
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from splitcli.arrays.hashing import hash_values
from splitcli.arrays.interop import (
    encode,
    keep,
    matches,
    offsets_of,
    present,
    replace_where,
    scalar,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.sorting import components_by_hash, merge_components, union_find
from splitcli.arrays.text import (
    MISSING,
    are_missing,
    as_text,
    as_written,
    has_any,
    is_ascii,
    trimmed,
)
from splitcli.arrays.types import Hashes, Mask, RowIds
from splitcli.errors import InputError, Notice, quote
from splitcli.expressions import parse_call
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.version import ALGORITHM_VERSION

NO_VALUE = 0
_SMALL_NUMBER = r"-?\d{1,7}(\.\d+)?"
# Words that say which end of a relation a column holds, and not what it holds.
_RELATION_WORD = re.compile(
    r"parent|child|reply|in|to|from|prev|previous|next|root|original|source|src|target|dst|other"
    r"|duplicate|dup|related|left|right|first|second|home|away|winner|loser|sender|recipient"
    r"|receiver|\d|[ab]"
)


def name_words(name: str) -> list[str]:
    """The lower-case words of a column's name: `patientID_2` gives patient, id and 2."""
    return [word.lower() for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _literal_text(values: pa.Array) -> pa.Array:
    """Trimmed text, as a CSV of the same table spells it. A missing value is empty."""
    if not pa.types.is_floating(values.type):
        return trimmed(values)
    text = trimmed(as_written(values))
    return pc.if_else(pc.equal(text, scalar("nan")), scalar(""), text)


def normalised_text(values: pa.Array) -> pa.Array:
    """Text in which `P001` is `p001` and `17.0` is `17`. `007` is still not `7`."""
    text = _literal_text(values)
    if pa.types.is_floating(values.type):
        # Arrow spells a large float with an exponent.
        numbers = to_numpy(values)
        is_large = present(values) & (np.abs(numbers) >= 1e9) & (np.abs(numbers) < 2**53)
        is_large[is_large] = numbers[is_large] % 1 == 0
        digits = as_text(to_arrow(numbers[is_large].astype(np.int64)))
        text = replace_where(text, is_large, digits)
    if has_any(text, [b".0"]):
        has_zero = to_numpy(pc.ends_with(text, "0"))
        whole = pc.replace_substring_regex(keep(text, has_zero), r"^(-?\d+)\.0+$", r"\1")
        text = replace_where(text, has_zero, whole)
    return pc.ascii_lower(text) if is_ascii(text) else pc.utf8_lower(text)


class KeyColumn:
    """A column whose equal values tie rows together. Scan with `reader`, then call `read`."""

    hashes: Hashes  # uint64 of shape (rows,), NO_VALUE for an empty cell
    component_ids: RowIds  # the first row that has each row's value
    is_distinctive: Mask  # bool of shape (rows,), if `may_link`: text or a long id

    def __init__(
        self,
        name: str,
        algorithm: int = ALGORITHM_VERSION,
        missing_words: bool = False,
        may_link: bool = False,
        family: str | None = None,
    ) -> None:
        """With `missing_words`, cells such as NA count as empty.

        Columns of one `family` name the same things, so equal values in them always tie rows.
        """
        self.name = name
        self.family = family or name
        self.reader = ColumnReducer(
            [name], partial(_hash_keys, name, algorithm, missing_words, may_link)
        )

    def unread_copy(self) -> KeyColumn:
        """The same column, to be read from another table."""
        other = KeyColumn(self.name, family=self.family)
        other.reader = ColumnReducer(self.reader.columns, self.reader.reduce)
        return other

    def read(self, empty_is_a_value: bool = False) -> KeyColumn:
        """Collect the scan's results. An empty cell ties no rows, unless `empty_is_a_value`."""
        self.hashes, self.is_distinctive = map(
            np.concatenate, zip(*self.reader.drain(), strict=True)
        )
        self.component_ids = components_by_hash(self.hashes[:, None])
        if not empty_is_a_value:
            alone = np.flatnonzero(self.hashes == NO_VALUE)
            self.component_ids[alone] = alone
        return self


def _hash_keys(
    name: str, algorithm: int, missing_words: bool, may_link: bool, batch: Batch
) -> tuple[Hashes, Mask]:
    """A batch's share of `KeyColumn.hashes` and `KeyColumn.is_distinctive`."""
    (values,) = batch.columns([name])
    text = _literal_text(values) if algorithm == 1 else normalised_text(values)
    lengths = np.diff(offsets_of(text)[1])
    hashes = hash_values(text)[0]
    hashes[are_missing(text) if missing_words else lengths == 0] = NO_VALUE
    if not may_link:
        return hashes, np.zeros(0, bool)
    return hashes, ~matches(text, f"{_SMALL_NUMBER}|{MISSING}", among=lengths < 16)


def group_columns(
    names: Sequence[str], algorithm: int, stored: Collection[str] = ()
) -> list[KeyColumn]:
    """The columns of `--group`. `either(a,b)` becomes a family, unless it is a `stored` name."""
    members: list[tuple[str, str]] = []
    for name in names:
        call = None if name in stored else parse_call(name)
        family = call.columns if call and call.function == "either" else [name]
        members += [(member, min(family)) for member in family]
    may_link = len(members) > 1 and algorithm > 1
    return [
        KeyColumn(name, algorithm, may_link=may_link, family=family)
        for name, family in dict.fromkeys(members)
    ]


def _name_the_same_things(left: str, right: str) -> bool:
    """Whether two names differ only in words such as parent, source or a digit."""
    words = name_words(left), name_words(right)
    stems = [[word for word in each if not _RELATION_WORD.fullmatch(word)] for each in words]
    if stems[0] == stems[1]:
        return bool(stems[0]) or all(len(name) > 1 for name in (left, right))
    # comment_id and parent_id
    return any(
        stem != own and stem in (["id"], []) and other[-1:] == ["id"]
        for own, stem, other in zip(words, stems, stems[::-1], strict=True)
    )


def group_values(columns: Sequence[KeyColumn]) -> list[Hashes]:
    """For each column, a hash of each row's group, which is equal across linked columns.

    Text and long ids mean the same in any column. Small numbers do only within a family or
    under related names.
    """
    values = []
    for column in columns:
        names = [other.name for other in columns if other.family == column.family]
        family = min(
            other.family
            for other in columns
            if other is column or any(_name_the_same_things(name, other.name) for name in names)
        )
        salt = np.uint64(xxhash.xxh3_64_intdigest(family.encode("utf-8", "replace")))
        is_shared = column.hashes == NO_VALUE
        if len(column.is_distinctive):
            is_shared |= column.is_distinctive
        values.append(np.where(is_shared, column.hashes, column.hashes + salt))
    return values


def groups_of(columns: Sequence[KeyColumn]) -> RowIds | None:
    """Component ids that join rows which share a value. None if there is no column."""
    groups = reduce(merge_components, [column.component_ids for column in columns], None)
    if groups is None or not len(columns[0].is_distinctive):
        return groups
    rows = np.arange(len(groups))
    leaders = [
        np.flatnonzero((one.component_ids == rows) & (one.hashes != NO_VALUE)) for one in columns
    ]
    values = [hashes[at] for hashes, at in zip(group_values(columns), leaders, strict=True)]
    holders = np.concatenate(leaders)
    return union_find(groups, holders, holders[components_by_hash(np.concatenate(values)[:, None])])


def require_filled_groups(table: Table, columns: Sequence[KeyColumn], groups: RowIds) -> None:
    """Refuse groups that are named on their first row only, as merged cells are saved."""
    is_empty = np.all([column.hashes == NO_VALUE for column in columns], axis=0)
    empty = int(np.count_nonzero(is_empty))
    repeats = int(np.count_nonzero(groups != np.arange(len(groups))))
    if 2 * empty >= table.rows and empty > 2 and 10 * repeats <= table.rows - empty:
        raise InputError(
            f"{table.locate(int(is_empty.argmax()))}: --group {quote(columns[0].name)} is empty "
            f"here, as in {empty:,} of {table.rows:,} rows, and its values hardly repeat, so it "
            "would keep nothing together. If a value stands only on its group's first row, fill "
            "it down. Otherwise leave out --group."
        )


def case_notices(column: str, values: list[str]) -> list[Notice]:
    """Warn of the first two values that differ only in case."""
    seen: dict[str, str] = {}
    for value in values:
        other = seen.setdefault(value.lower(), value)
        if other != value:
            message = (
                f"In {quote(column)}, {quote(other)} and {quote(value)} differ only in case. "
                "They count as two values."
            )
            return [Notice("case-differs", message)]
    return []


def _draws(name: str, seed: int, batch: Batch) -> Hashes:
    codes, distinct = encode(_literal_text(batch.columns([name])[0]))
    keys = distinct.view(pa.binary()).to_pylist()
    return np.fromiter(map(xxhash.xxh3_64_intdigest, keys, repeat(seed)), np.uint64)[codes]


def key_hash_reader(name: str, seed: int) -> ColumnReducer[Hashes]:
    """The documented hash of `--key`: XXH3-64 of the trimmed text, with the seed."""
    return ColumnReducer([name], partial(_draws, name, seed))
