"""Changing format without changing a value.

A scan finds the type that holds each column, and the copy casts to it. Text becomes a number only
if nothing is lost: `007` stays text, and so does `1.10` beside `1.1`.
"""

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import (
    from_strings,
    join_string_runs,
    keep,
    map_columns,
    matches,
    offsets_of,
    present,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.text import as_text, as_written, is_bytes, plain
from splitcli.arrays.types import Mask
from splitcli.errors import InputError, quote
from splitcli.formats.arrow import leaf_count, with_wide_codes
from splitcli.formats.base import Batch, Source
from splitcli.formats.file_source import FileSource
from splitcli.formats.json import JsonBatch
from splitcli.formats.opening import FORMATS
from splitcli.formats.parquet.source import Parquet, require_convertible
from splitcli.formats.table import Table
from splitcli.formats.writing import Columns, Edit, Output
from splitcli.limits import LIMITS
from splitcli.storage.inputs import null_hive_columns

_SAMPLE_ROWS = 100
_MOST_PARQUET_LEVELS = 100  # Arrow reads no deeper schema
# A typed table has a cell for every row and key, so rare keys would make it quadratic in size.
_ALWAYS_ALLOWED_KEYS = 1000
_MOST_CELLS_PER_BYTE = 4
_BIG_INTEGER = pa.decimal128(19, 0)  # stands for an int64 that a float would round
_EXACT_CHARACTERS = 15  # a float holds any number that is this short and has no exponent
_MOST_DECIMALS = 40
_ANY_SPELLING = frozenset(range(_MOST_DECIMALS + 1))


def _all_cells(*patterns: str) -> str:
    """Return a regex for cells joined by 0xFF, of which all but the empty match one pattern."""
    return "|".join(rf"({cell})?(\xff({cell})?)*" for cell in patterns)


_WHOLE = r"-?(0|[1-9]\d*)"
_ALL_BOOLEAN = _all_cells("true|false")
_ALL_INTEGER = _all_cells(r"0|-?[1-9]\d*")
_ALL_SHORTEST = _all_cells(_WHOLE + r"(\.(0|\d*[1-9]))?([eE][-+]\d+)?")
_ALL_FIXED = _all_cells(*(rf"{_WHOLE}\.\d{{{count}}}" for count in range(1, _MOST_DECIMALS + 1)))


class Fit(NamedTuple):
    """The type that holds some cells of a column."""

    kind: pa.DataType
    # The spellings of a float that they all follow: a number of decimals, or 0 for the shortest.
    spellings: frozenset[int] = _ANY_SPELLING
    listed_objects: int = 0  # about how many JSON objects they have inside lists


_TEXT = Fit(pa.string())  # some cell is no number, whatever the others are


def conversion(table: Table, name: str, added: pa.Schema) -> tuple[Output, Edit]:
    """Return an output in the named format, and the edit that gives it the table's columns."""
    parquet = [source for source in table.sources if isinstance(source, Parquet)]
    if parquet and parquet[0].algorithm > 1:
        require_convertible(parquet, name)
    if name in ("parquet", "jsonl", "json"):
        schema = _infer_schema(table, name)
    else:
        schema = pa.schema([(column, _type_for_csv(table, column)) for column in table.columns])
    target = next(kind for kind in FORMATS if name in kind.formats)
    compression = table.sources[0].file.compression
    output = target.conversion(name, pa.schema([*schema, *added]), compression)
    return output, partial(typed, schema)


def _type_for_csv(table: Table, column: str) -> pa.DataType:
    """Return text, but for numbers of one type, which the writer knows to need no quotes."""
    kind, *others = {source.types.get(column) for source in table.sources}
    if kind is None or others or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return pa.string()
    return kind


def hive_schema(table: Table) -> pa.Schema:
    """Return the Hive columns' types: int64 if every folder gives a whole number, else text."""
    names = list(table.sources[0].hive)
    values = [from_strings([source.hive[name] for source in table.sources]) for name in names]
    kinds = (fit.kind if fit.kind == pa.int64() else pa.string() for fit in text_fits(values))
    return pa.schema(list(zip(names, kinds, strict=True)))


def _infer_schema(table: Table, target: str) -> pa.Schema:
    """Scan the table for the types that hold its columns in the `target` format."""
    limit = _KeyLimit.of(table)
    limit.require(len(table.columns))
    known_text = _known_text_columns(table)
    names = [name for name in table.columns if name not in known_text]
    batches = table.read(names, partial(_batch_fits, names, limit)) if names else []
    is_json = all(source.format in ("jsonl", "json") for source in table.sources)
    fields = []
    for column in table.columns:
        if column in known_text:
            fields.append((column, pa.string()))
            continue
        fits = [fit for batch in batches for fit in batch[column]]
        kind = common_type(fits)
        problem = None
        if kind is None and is_json:
            problem = f"mixes kinds of value, so no {target} column can hold them unchanged"
        elif kind is None or (target in ("jsonl", "json") and is_bytes(kind)):
            kind = pa.string()
        elif target == "parquet" and _is_too_deep(kind):
            problem = "is nested too deeply for Parquet"
        elif target == "parquet" and "struct<>" in str(kind):
            problem = "has an object that is always empty, which Parquet can't hold"
        if problem:
            raise InputError(
                f"{table.name}: column {quote(column)} {problem}. Leave out --format, or use csv."
            )
        limit.require_in_lists(kind, sum(fit.listed_objects for fit in fits))
        fields.append((column, kind))
    limit.require(sum(leaf_count(kind) for _, kind in fields))
    return pa.schema(fields)


def _known_text_columns(table: Table) -> set[str]:
    """Return the columns of a CSV table that the first rows show to be text, and need no scan."""
    if any(source.format not in ("csv", "tsv") for source in table.sources) or not table.head:
        return set()
    names = table.head.source.names
    samples = [cells[:_SAMPLE_ROWS] for cells in table.head.stored(names)]
    return {name for name, fit in zip(names, text_fits(samples), strict=True) if fit == _TEXT}


class _KeyLimit(NamedTuple):
    """How many cells a table of JSON may be converted to, if it has many different keys."""

    name: str
    rows: int
    most_cells: float

    @classmethod
    def of(cls, table: Table) -> _KeyLimit:
        first = table.sources[0]
        has_json = any(source.format in ("jsonl", "json") for source in table.sources)
        if not has_json or (isinstance(first, FileSource) and first.algorithm == 1):
            return cls(table.name, table.rows, math.inf)
        size = sum(chunk.size for chunk in table.chunks)
        cells = max(LIMITS.always_converted_cells, _MOST_CELLS_PER_BYTE * size)
        return cls(table.name, table.rows, cells)

    def require(self, keys: int, objects: int | None = None) -> None:
        """Raise if that many keys are too many for some objects, or else for the rows."""
        count, holders = (self.rows, "rows") if objects is None else (objects, "objects")
        if keys > _ALWAYS_ALLOWED_KEYS and keys * count > self.most_cells:
            raise InputError(
                f"{self.name} has at least {keys:,} different keys, and most {holders} lack most "
                "of them. Each would become a column that is nearly all null. Leave out --format, "
                "or store such objects as lists of keys and values."
            )

    def require_in_lists(self, kind: pa.DataType, objects: int) -> None:
        """Each object in a list has a cell for each key of the others, however few the rows."""
        level = [kind]
        while level and objects:
            for parent in filter(pa.types.is_list, level):
                self.require(leaf_count(parent), objects)
            structs = filter(pa.types.is_struct, level)
            level = [field.type for parent in structs for field in parent]


def _is_too_deep(kind: pa.DataType) -> bool:
    level = [kind]
    for _ in range(_MOST_PARQUET_LEVELS):
        level = [parent.field(at).type for parent in level for at in range(parent.num_fields)]
    return bool(level)


def common_type(fits: Sequence[Fit]) -> pa.DataType | None:
    """Return the type that holds all the cells, or None if none does without loss."""
    kinds = [kind for kind in dict.fromkeys(fit.kind for fit in fits) if kind != pa.null()]
    if not _ANY_SPELLING.intersection(*(fit.spellings for fit in fits)):
        return None
    if _BIG_INTEGER in kinds:
        return pa.int64() if set(kinds) <= {_BIG_INTEGER, pa.int64()} else None
    try:
        schemas = [pa.schema([("column", kind)]) for kind in kinds or [pa.string()]]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None


def _batch_fits(names: Sequence[str], limit: _KeyLimit, batch: Batch) -> dict[str, list[Fit]]:
    """Return, for each named column, a fit for each kind of value that the batch has in it."""
    source = batch.source
    own = [name for name in names if name not in source.hive]
    fits = {name: text_fits([from_strings([value])]) for name, value in source.hive.items()}
    if source.types:
        fits |= {name: [Fit(with_wide_codes(source.types[name]))] for name in own}
    elif isinstance(batch, JsonBatch):
        for name, tokens in zip(own, batch.tokens(own), strict=True):
            fits[name] = _json_fits(tokens, limit)
    else:
        fits |= {name: [fit] for name, fit in zip(own, text_fits(batch.stored(own)), strict=True)}
    return fits


def _json_fits(tokens: pa.Array, limit: _KeyLimit) -> list[Fit]:
    """Return a fit for each kind of value in a column of JSON texts."""
    tokens = as_text(tokens)
    data, offsets = offsets_of(tokens)
    first_bytes = data[offsets[:-1]]

    def starting_with(characters: bytes) -> pa.Array:
        return keep(tokens, np.isin(first_bytes, tuple(characters)))

    kinds, objects = [], 0
    if len(starting_with(b'"')):
        kinds.append(pa.string())
    if len(starting_with(b"tf")):
        kinds.append(pa.bool_())
    if len(nested := starting_with(b"[{")):
        try:
            values = [json.loads(token) for token in nested.to_pylist()]
            kind = pa.infer_type(values)
            objects = int(to_numpy(pc.count_substring_regex(nested, r"[\[,]\s*\{")).sum())
            limit.require(leaf_count(kind))
            limit.require_in_lists(kind, objects)
            pa.array(values, kind)  # raises if a value does not fit
            kinds.append(kind)
        except UnicodeError:
            raise InputError(
                "A nested JSON value holds half of a surrogate pair, so it can't be "
                "converted. Leave out --format, or use csv."
            ) from None
        except pa.ArrowException, OverflowError:
            kinds += [pa.string(), pa.list_(pa.null())]  # no type holds both
    (numbers,) = text_fits([starting_with(b"-0123456789NI")], are_numbers=True)
    return [*map(Fit, kinds), numbers._replace(listed_objects=objects)]


def text_fits(columns: Sequence[pa.Array], are_numbers: bool = False) -> list[Fit]:
    """Return the fit of each column of text. Empty cells fit every type.

    With `are_numbers`, any spelling of a float will do, as in JSON.
    """
    if not columns:
        return []
    texts = [one if one.type == pa.binary() else as_text(one).view(pa.binary()) for one in columns]
    lengths = np.array([len(cells) for cells in texts])
    # One match for a whole column costs far less than one for each cell, and stops at a misfit.
    all_cells = pa.concat_arrays(texts)
    joined = join_string_runs(all_cells, lengths, b"\xff")
    is_empty = matches(joined, r"\xff*")
    is_boolean = matches(joined, _ALL_BOOLEAN)
    is_integer = matches(joined, _ALL_INTEGER)
    is_shortest = is_integer | matches(joined, _ALL_SHORTEST, among=~is_integer)
    is_fixed = matches(joined, _ALL_FIXED, among=~(is_integer | is_boolean))
    is_risky = np.split(_may_not_fit(all_cells), np.cumsum(lengths)[:-1])

    def fit(at: int, cells: pa.Array) -> Fit:
        if is_empty[at]:
            return Fit(pa.null())
        if is_boolean[at]:
            return Fit(pa.bool_())
        spellings = set()
        if is_shortest[at]:
            spellings.add(0)
        if is_fixed[at]:
            longest = cells[int(np.diff(offsets_of(cells)[1]).argmax())].as_py()
            spellings.add(len(longest.partition(b".")[2]))
        if not (spellings or are_numbers):
            return _TEXT
        kind = pa.int64() if is_integer[at] else pa.float64()
        if np.count_nonzero(is_risky[at]):
            kind = _exact_type(kind, as_text(keep(cells, is_risky[at])))
        return Fit(kind) if are_numbers else Fit(kind, frozenset(spellings))

    return [fit(at, cells) for at, cells in enumerate(texts)]


def _may_not_fit(numbers: pa.Array) -> Mask:
    """Flag the numbers that are long or have an exponent. A float holds any other."""
    data, offsets = offsets_of(numbers)
    is_risky: Mask = np.diff(offsets) > _EXACT_CHARACTERS
    letters = np.flatnonzero(data > ord("9"))
    is_risky[np.searchsorted(offsets, letters.astype(offsets.dtype), "right") - 1] = True
    return is_risky


def _exact_type(kind: pa.DataType, risky: pa.Array) -> pa.DataType:
    """Return `kind`, int64 or float64, if it holds these numbers exactly, and else text."""
    if kind == pa.float64():
        spelled = as_text(pc.cast(risky, kind))
        differs = to_numpy(pc.not_equal(risky, spelled))  # few do, and the pattern is slow
        same = pc.equal(_digits(keep(risky, differs)), _digits(keep(spelled, differs)))
        return pa.string() if same.false_count else kind
    try:
        pc.cast(risky, kind)
    except pa.ArrowInvalid:
        return pa.string()
    return _BIG_INTEGER


def _digits(numbers: pa.Array) -> pa.Array:
    """Return each number's significant digits."""
    return pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\D", ""), "0")


def typed(schema: pa.Schema, batch: Batch, _first_row: int = 0) -> Columns:
    """Return the batch's columns that `schema` names, cast to its types."""
    source = batch.source
    names = schema.names
    kinds = schema.types

    def cast(values: pa.Array, at: int) -> pa.Array:
        is_text = names[at] not in source.types
        try:
            return _cast(values, kinds[at], is_text)
        except (pa.ArrowException, OverflowError) as error:
            cause = f"Arrow says: {error}"
            if "UTF8" in str(error):
                cause = "Its bytes are not UTF-8 text."
                if is_text:
                    cause += " Give --encoding."
            raise InputError(
                f"{source.name}: column {quote(names[at])} can't be converted without "
                f"changing a value. {cause}"
            ) from error

    # Columns with equal keys are cast together. One that may fail goes alone, to be named.
    keys = [
        kind.id if not source.types and pa.types.is_primitive(kind) else name
        for name, kind in zip(names, kinds, strict=True)
    ]
    columns = dict(zip(names, map_columns(cast, batch.columns(names), keys), strict=True))
    for name in _null_columns(source):
        columns[name] = pa.nulls(batch.rows, columns[name].type)
    return columns


def _null_columns(source: Source) -> set[str]:
    """Return the Hive columns that are null in this file. Algorithm 1 wrote them as empty text."""
    if not isinstance(source, FileSource) or source.algorithm == 1:
        return set()
    return {name for name in null_hive_columns(source.file.origin) if source.hive.get(name) == ""}


def _cast(values: pa.Array, kind: pa.DataType, is_text: bool) -> pa.Array:
    """Cast values to `kind`. `is_text` says that they are the untyped cells of a text file."""
    if is_text and pa.types.is_nested(kind):
        cells = values.cast(pa.string()).to_pylist()
        return pa.array([cell and json.loads(cell) for cell in cells], kind)
    if is_text and kind != pa.string():
        is_filled = np.diff(offsets_of(values)[1]) > 0
        if not is_filled.all():
            values = pc.if_else(to_arrow(is_filled), values, pa.nulls(len(values), values.type))
        if kind not in (pa.int64(), pa.float64()):  # the scan found numbers to be ASCII
            values = values.cast(pa.string())
    elif not is_text and kind == pa.string():
        if values.type == pa.uuid():
            return as_written(values)
        values = plain(values)
        if not is_bytes(values.type):
            return as_written(values)
    return values.cast(kind) if present(values).any() else pa.nulls(len(values), kind)
