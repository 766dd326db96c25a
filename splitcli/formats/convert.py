"""Changing format without changing a value. Text becomes a number only if nothing is lost."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import from_strings, keep, offsets_of, present, scalar
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.text import as_text, is_bytes, plain
from splitcli.arrays.written import as_written
from splitcli.errors import InputError, quote
from splitcli.formats.arrow import with_wide_codes
from splitcli.formats.base import Batch, Source
from splitcli.formats.file_source import FileSource
from splitcli.formats.json import JsonBatch
from splitcli.formats.opening import FORMATS
from splitcli.formats.parquet.likeness import require_convertible
from splitcli.formats.parquet.source import Parquet
from splitcli.formats.table import Table
from splitcli.formats.text_types import Fit, common_type, text_fits
from splitcli.formats.writing import Columns, Edit, Output
from splitcli.storage.inputs import null_hive_columns

_MOST_PARQUET_LEVELS = 100  # Arrow reads no deeper schema
_JSON_MARKS = (pa.string(), b'"'), (pa.bool_(), b"tf")


def _json_fits(tokens: pa.Array) -> list[Fit]:
    tokens = as_text(tokens)
    data, offsets = offsets_of(tokens)
    first = data[offsets[:-1]]

    def beginning(marks: bytes) -> pa.Array:
        return keep(tokens, np.isin(first, tuple(marks)))

    kinds = [kind for kind, marks in _JSON_MARKS if np.isin(first, tuple(marks)).any()]
    if len(nested := beginning(b"[{")):
        try:
            kinds.append(pa.array([json.loads(token) for token in nested.to_pylist()]).type)
        except UnicodeError:
            raise InputError(
                "A nested JSON value holds half of a surrogate pair, so it can't be "
                "converted. Leave out --format, or use csv."
            ) from None
        except (pa.ArrowException, OverflowError):
            kinds += [pa.string(), pa.list_(pa.null())]  # no type holds both
    return [*map(Fit, kinds), *text_fits([beginning(b"-0123456789NI")], are_numbers=True)]


def _fits(names: Sequence[str], batch: Batch) -> list[list[Fit]]:
    source = batch.source
    own = [name for name in names if name not in source.hive]
    seen = {name: text_fits([from_strings([value])]) for name, value in source.hive.items()}
    if source.types:
        seen |= {name: [Fit(with_wide_codes(source.types[name]))] for name in own}
    elif isinstance(batch, JsonBatch):
        seen |= dict(zip(own, map(_json_fits, batch.tokens(own)), strict=True))
    else:
        seen |= {name: [fit] for name, fit in zip(own, text_fits(batch.stored(own)), strict=True)}
    return [seen[name] for name in names]


def hive_schema(table: Table) -> pa.Schema:
    """Whole numbers, if that is what every folder gives. Else text."""
    names = list(table.sources[0].hive)
    values = [from_strings([source.hive[name] for source in table.sources]) for name in names]
    kinds = (fit.kind if fit.kind == pa.int64() else pa.string() for fit in text_fits(values))
    return pa.schema(list(zip(names, kinds, strict=True)))


def _null_columns(source: Source) -> set[str]:
    """The Hive columns that are null in this file. The first algorithm wrote them as empty text."""
    if not isinstance(source, FileSource) or source.algorithm == 1:
        return set()
    return {name for name in null_hive_columns(source.file.origin) if source.hive.get(name) == ""}


def typed(schema: pa.Schema, batch: Batch, _: int = 0) -> Columns:
    names, kinds, are_text = schema.names, schema.types, not batch.source.types

    def converted(values: pa.Array, at: int) -> pa.Array:
        is_text = names[at] not in batch.source.types
        try:
            return _cast(values, kinds[at], is_text)
        except (pa.ArrowException, OverflowError) as error:
            cause = f"Arrow says: {error}"
            if "UTF8" in str(error):
                cause = "Its bytes are not UTF-8 text." + " Give --encoding." * is_text
            raise InputError(
                f"{batch.source.name}: column {quote(names[at])} can't be converted without "
                f"changing a value. {cause}"
            ) from error

    # A cast that may fail is made alone, so that the error names its column.
    sure = [
        kind.id if are_text and pa.types.is_primitive(kind) else name
        for name, kind in zip(names, kinds, strict=True)
    ]
    columns = dict(zip(names, by_stacks(converted, batch.columns(names), sure), strict=True))
    for name in _null_columns(batch.source):
        columns[name] = pa.nulls(batch.rows, columns[name].type)
    return columns


def _cast(values: pa.Array, kind: pa.DataType, is_text: bool) -> pa.Array:
    if is_text:
        values = values.cast(pa.string())
        if pa.types.is_nested(kind):
            return pa.array([cell and json.loads(cell) for cell in values.to_pylist()], kind)
        if kind != pa.string():
            values = pc.if_else(pc.equal(values, scalar("")), pa.nulls(len(values), "utf8"), values)
    elif kind == pa.string() and (values.type == pa.uuid() or not is_bytes(plain(values).type)):
        return as_written(values)
    return values.cast(kind) if present(values).any() else pa.nulls(len(values), kind)


def _is_too_deep(kind: pa.DataType | None) -> bool:
    level = [] if kind is None else [kind]
    for _ in range(_MOST_PARQUET_LEVELS):
        level = [parent.field(at).type for parent in level for at in range(parent.num_fields)]
    return bool(level)


def conversion(table: Table, name: str, added: pa.Schema) -> tuple[Output, Edit]:
    """An output in the named format, and the edit that feeds it the table's columns."""
    parquet = [source for source in table.sources if isinstance(source, Parquet)]
    if parquet and parquet[0].algorithm > 1:
        require_convertible(parquet, name)
    kinds: list[pa.DataType] = [pa.string()] * len(table.columns)
    if name in ("parquet", "jsonl"):
        seen = table.read(table.columns, partial(_fits, table.columns))
        kinds = [
            common_type([fit for batch in seen for fit in batch[at]]) for at in range(len(kinds))
        ]
    for at, column in enumerate(table.columns):
        if kinds[at] is None and all(source.format == "jsonl" for source in table.sources):
            raise InputError(
                f"{table.name}: column {quote(column)} mixes kinds of value, so no {name} column "
                "can hold them unchanged. Leave out --format, or use csv."
            )
        if name == "parquet" and _is_too_deep(kinds[at]):
            raise InputError(
                f"{table.name}: column {quote(column)} is nested too deeply for Parquet. "
                "Leave out --format, or use csv."
            )
        if name == "parquet" and "struct<>" in str(kinds[at]):
            raise InputError(
                f"{table.name}: column {quote(column)} has an object that is always empty, which "
                "Parquet can't hold. Leave out --format, or use csv."
            )
        if kinds[at] is None or (name == "jsonl" and is_bytes(kinds[at])):
            kinds[at] = pa.string()
    schema = pa.schema(list(zip(table.columns, kinds, strict=True)))
    target = next(kind for kind in FORMATS if name in kind.formats)
    compression = table.sources[0].file.compression
    output = target.conversion(name, pa.schema([*schema, *added]), compression)
    return output, partial(typed, schema)
