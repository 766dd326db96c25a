"""What kind of thing a column holds, judged from a sample."""

import re
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import hash_values
from splitcli.arrays.interop import (
    encode,
    keep,
    matches,
    offsets_of,
    present,
    replace_where,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.text import are_missing, as_text, plain, trimmed
from splitcli.arrays.types import Array, Codes, Counts, Floats, Hashes, RowIds
from splitcli.columns.coded import concat_or_spell, one_spelling
from splitcli.columns.free_text import Texts, texts_in, word_counts
from splitcli.columns.numbers import Numbers, read_numbers, suit_statistics
from splitcli.columns.time_parser import are_dates
from splitcli.formats.base import Batch
from splitcli.formats.table import Table

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|no|nr|row|rowid)\W*$|^(id|unnamed)[\W_])"
    r"|[a-z](Id|ID)$"
)
_DATE_SAMPLE = 100  # cells, since the parser takes dates one at a time
_VECTOR = r'(?s)(?:[\[{]|"\w+": ?)+-?\d+\.\d.*'
SAMPLE_ROWS = 20_000
_MOST_CELLS = 2_000_000
_MOST_BYTES = 64 << 20
_MOST_CHARACTERS = 100_000  # of a cell


class Profile:
    """A sample of one column, as trimmed `text`, with statistics that are computed on demand.

    `values` holds the distinct strings. `codes` and `missing` have shape (sampled rows,).
    So has `lost`, the characters that were cut from the end of each very long cell.
    """

    def __init__(self, name: str, text: pa.Array, table_rows: int, lost: Counts | int = 0) -> None:
        self._lost = lost
        self.name, self.text, self.table_rows = name, text, table_rows
        self.codes, self.values = encode(text)
        self.missing = are_missing(self.values)[self.codes]
        self.filled = int((~self.missing).sum())
        self.distinct_share = len(self.values) / max(1, self.filled)

    @classmethod
    def of(cls, name: str, cells: pa.Array, table_rows: int) -> Profile:
        return cls(name, trimmed(cells), table_rows)

    def _share(self, by_value: Array) -> float:
        """The mean over filled cells of an array of shape (len(values),)."""
        return float(by_value[self.codes][~self.missing].sum() / max(1, self.filled))

    @cached_property
    def _read(self) -> Numbers:
        return read_numbers(self.values)

    @cached_property
    def numeric_share(self) -> float:
        is_hopeless = len(self.values) > 200 and read_numbers(self.values[:200]).unread.all()
        return 0.0 if is_hopeless else self._share(~self._read.unread)

    @cached_property
    def numbers(self) -> Floats | None:
        """Floats, NaN where missing or too large for statistics. None unless it is numeric."""
        if self.numeric_share < 0.99:
            return None
        floats = self._read.floats()[self.codes]
        return np.where(suit_statistics(floats), floats, np.nan)

    @cached_property
    def is_date(self) -> bool:
        """Whether the time parser finds a date in over 90% of some evenly spaced cells."""
        if not self.filled or self.numbers is not None:
            return False
        cells = np.linspace(0, self.filled - 1, min(self.filled, _DATE_SAMPLE)).astype(np.intp)
        return bool(are_dates(take(self.values, self.codes[~self.missing][cells])).mean() > 0.9)

    @cached_property
    def words(self) -> float:
        """The mean number of words. Scripts that use no spaces count a character as one."""
        return self._share(word_counts(self.values))

    @cached_property
    def texts(self) -> Texts:
        """The cells that are long enough to be free text, and the prose inside nested ones."""
        return texts_in([self.text])

    @property
    def mean_bytes(self) -> float:
        return float(offsets_of(self.text)[1][-1] / len(self.text) + np.mean(self._lost))

    @cached_property
    def has_decimals(self) -> bool:
        """Whether it holds numbers, of which more than a few are not whole."""
        if self.numbers is None:
            return False
        return bool(10 * np.count_nonzero(self.numbers % 1 > 0) > self.filled)

    @property
    def is_nested(self) -> bool:
        """Whether it holds lists or records, which a profile sees as JSON."""
        openings = pc.utf8_slice_codeunits(self.values, 0, 2)
        return self._share(matches(openings, r'[\[{]["\[\]{]')) > 0.5

    @property
    def is_title_case(self) -> bool:
        """Whether most words begin with a capital or a digit, as in names and addresses."""
        beginnings = pc.utf8_slice_codeunits(self.values, 0, 80)
        capitals = to_numpy(pc.count_substring_regex(beginnings, r"(^| )[^\pL ]*[\p{Lu}\d]"))
        return self.words < 8 and self._share(capitals) > 0.6 * self.words

    @property
    def is_text(self) -> bool:
        is_prose = self.words >= 3 and self.distinct_share >= 0.5
        return is_prose and self.numbers is None and not (self.is_date or self.is_vector)

    @cached_property
    def is_vector(self) -> bool:
        """Whether it holds lists or records of decimals."""
        return self._share(matches(self.values, _VECTOR)) > 0.9

    @property
    def is_named_id(self) -> bool:
        return bool(_ID_NAME.search(self.name))

    @cached_property
    def is_id(self) -> bool:
        """Whether it names rows, and says nothing about them."""
        if self.is_named_id:
            return self.distinct_share >= 0.5
        if self.distinct_share < 0.95 or self.filled < 20 or self.is_date:
            return False
        if self.numbers is None:
            return self.words < 1.5
        numbers = self.numbers[np.isfinite(self.numbers)]
        is_whole = len(numbers) and (numbers == np.round(numbers)).all()
        return bool(is_whole and np.ptp(numbers) <= 2 * self.table_rows)

    @property
    def is_feature(self) -> bool:
        return bool(self.filled) and not (self.is_id or self.is_named_id or self.is_date)

    @property
    def decimal(self) -> str:
        return self._read.decimal

    @cached_property
    def measure(self) -> Floats | None:
        """The numbers or, for prose, the lengths."""
        if self.numbers is None and self.is_text:
            return np.where(self.missing, np.nan, to_numpy(pc.utf8_length(self.text)) + self._lost)
        return self.numbers

    def categories(self, most: int) -> tuple[Codes, list[str]]:
        """Each row's category and the categories' names, with the rarest pooled."""
        # Ties go by hash, since the values that appear first are train's.
        common = np.lexsort((hash_values(self.values)[0], -np.bincount(self.codes)))[:most]
        ids = np.full(len(self.values), len(common))
        ids[common] = np.arange(len(common))
        names = take(self.values, common).to_pylist()
        if len(self.values) > most:
            names.append("(other)")
        return ids[self.codes], names

    def hashes(self) -> Hashes:
        hashes: Array = hash_values(self.values)[0][self.codes]
        return hashes


def rows_at_once(table: Table) -> int:
    """How many rows may be held in memory together: at least one."""
    row_bytes = sum(chunk.size for chunk in table.chunks) / max(1, table.expected_rows)
    return max(1, min(_MOST_CELLS // len(table.columns), int(_MOST_BYTES / row_bytes)))


def sample_size(table: Table, most: int = SAMPLE_ROWS) -> int:
    """As many rows as asked, unless they are very wide or long."""
    return max(500, min(most, rows_at_once(table)))


def _shortened(cells: pa.Array) -> tuple[pa.Array, Counts]:
    """Cut very long cells, and count the characters that each lost.

    A cut cell ends in a hash of the whole, so that cells which differ still do. JSON is left
    whole, since a part of it could not be read.
    """
    lost = np.zeros(len(cells), np.int32)
    if pa.types.is_dictionary(cells.type):
        cells = plain(cells)
    if cells.type not in (pa.binary(), pa.string(), pa.large_string()):
        return cells, lost
    if np.diff(offsets_of(cells)[1]).max(initial=0) <= _MOST_CHARACTERS:
        return cells, lost
    text = as_text(cells)
    lengths = to_numpy(pc.utf8_length(text))
    is_cut = (lengths > _MOST_CHARACTERS) & present(text)
    is_cut &= ~matches(text, r"(?s)[\[{].*", among=is_cut)
    long = keep(text, is_cut)
    beginnings = pc.utf8_slice_codeunits(long, 0, _MOST_CHARACTERS)
    endings = as_text(to_arrow(hash_values(long)[0]))
    cut = pc.binary_join_element_wise(beginnings, endings, scalar(" "))
    lost[is_cut] = lengths[is_cut] - to_numpy(pc.utf8_length(cut))
    return replace_where(text, is_cut, cut), lost


def _sampled(names: Sequence[str], batch: Batch) -> list[tuple[pa.Array, Counts]]:
    return [_shortened(cells) for cells in batch.columns(names)]


def profiles(table: Table, names: Sequence[str], rows: RowIds) -> dict[str, Profile]:
    """Profile the named columns from the rows at the given ascending positions."""
    batches = table.read(names, partial(_sampled, names), rows)
    found = {}
    for name, column in zip(names, zip(*batches, strict=True), strict=True):
        text = one_spelling(table, trimmed(concat_or_spell([cells for cells, _ in column])))
        found[name] = Profile(name, text, table.rows, np.concatenate([lost for _, lost in column]))
    return found
