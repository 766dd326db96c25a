"""Rows that carry any number of labels: 0/1 columns, or one column of lists."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import (
    encode,
    from_strings,
    keep,
    list_items,
    matches,
    narrowed,
    offsets_of,
    running_total,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.sorting import run_starts
from splitcli.arrays.text import plain, trimmed
from splitcli.arrays.types import Array
from splitcli.columns.coded import Coded, CodedBatch, coded_batch, concat_or_spell
from splitcli.columns.labels import Labels
from splitcli.engine.allocate import Strata
from splitcli.errors import InputError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table

_YES, _NO = r"(?i)1(\.0*)?|true|yes|y|t", r"(?i)0(\.0*)?|false|no|n|f|na|nan|"


class Carried(NamedTuple):
    """The labels in one batch, row by row."""

    counts: Array
    labels: CodedBatch
    unreadable: tuple[int, str] | None = None  # a row and a column


def _from_lists(name: str, separator: str, batch: Batch) -> Carried:
    lists = plain(batch.columns([name])[0])
    if pa.types.is_struct(lists.type):
        field = f"{name}.{lists.type.names[0]}"
        raise InputError(
            f"--multilabel needs lists of labels, and {quote(name)} holds records. If their fields "
            f"are 0 or 1, give each as a --target, such as {quote(field)}."
        )
    if not pa.types.is_nested(lists.type):
        text = trimmed(lists)
        # Lists saved as text, by JSON or pandas: ["a", "b"].
        if pc.starts_with(text, "[").true_count:
            text = pc.replace_substring_regex(text, r"^\[(.*)\]$", r"\1")
            text = pc.replace_substring_regex(
                text, r"""(^|, ?)(?:"([^"]*)"|'([^']*)')""", r"\1\2\3"
            )
        lists = pc.split_pattern(text, separator)
    items, counts = list_items(lists)
    items = trimmed(items)
    filled = np.diff(offsets_of(items)[1]) > 0
    return Carried(
        np.diff(running_total(filled)[running_total(counts)]), coded_batch(keep(items, filled))
    )


def _from_flags(names: Sequence[str], batch: Batch) -> Carried:
    codes, values = encode(concat_or_spell([plain(column) for column in batch.columns(names)]))
    yes, no = (matches(trimmed(values), spelling) for spelling in (_YES, _NO))
    cells = codes.reshape(len(names), batch.rows)
    unreadable = None
    if not (yes | no).all():
        row, column = np.argwhere(~(yes | no)[cells.T])[0].tolist()
        unreadable = row, names[column]
    rows, columns = np.nonzero(yes[cells].T)
    codes, used = encode(to_arrow(columns))
    labels = codes, take(from_strings(names), to_numpy(used))
    return Carried(np.bincount(rows, minlength=batch.rows), labels, unreadable)


def multilabel_reader(names: Sequence[str], separator: str | None) -> ColumnReducer[Carried]:
    if len(names) == 1:
        return ColumnReducer(names, partial(_from_lists, names[0], separator or ","))
    return ColumnReducer(names, partial(_from_flags, names))


def read_multilabels(table: Table, batches: list[Carried]) -> Labels:
    done = 0
    for batch in batches:
        if batch.unreadable:
            row, name = done + batch.unreadable[0], batch.unreadable[1]
            raise InputError(
                f"{table.locate(row)}: {quote(name)} is {quote(table.cell(name, row))}, "
                "but with --multilabel several --target columns must hold 0 or 1."
            )
        done += len(batch.counts)
    counts = np.concatenate([batch.counts for batch in batches])
    coded = Coded([batch.labels for batch in batches])
    codes, distinct = encode(coded.values)
    # Rows with no label are a class too, and a label given twice counts once.
    bare = np.flatnonzero(counts == 0)
    names = distinct.to_pylist() + [""] * bool(len(bare))
    pairs = np.repeat(np.arange(len(counts)), counts) * len(names) + coded.expand(codes)
    pairs = np.sort(np.r_[pairs, (bare + 1) * len(names) - 1])
    rows, ids = np.divmod(pairs[run_starts(pairs)], len(names))
    return Labels(Strata(len(names), narrowed(ids, len(names)), rows.astype(np.int32)), names)
