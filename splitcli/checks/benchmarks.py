"""Contamination: the rows of a corpus that contain items of a benchmark.

The benchmarks are indexed in memory, and the corpus streams past the index once.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import (
    keep,
    list_items,
    offsets_of,
    present,
    ranges,
    running_total,
)
from splitcli.arrays.sorting import distinct
from splitcli.arrays.text import is_bytes, plain
from splitcli.arrays.types import Array, RowIds
from splitcli.checks.benchmark_items import Items, read_items
from splitcli.checks.text_index import TextIndex
from splitcli.formats.base import Batch
from splitcli.formats.json import JsonBatch
from splitcli.formats.table import Table
from splitcli.limits import LIMITS


class Contamination(NamedTuple):
    """What a corpus holds of one benchmark."""

    benchmark: Table  # scanned
    items: int  # its rows that have any text to search for
    rows: RowIds  # corpus rows, ascending; a row is repeated if it holds several items
    item_rows: RowIds  # of the same shape: the benchmark row that each contains


class _Matches(NamedTuple):
    """Each distinct pair of a row in a batch and a text that it holds."""

    batch_rows: int
    rows: RowIds
    texts: Array


def find_contamination(
    corpus: Table, columns: Sequence[str], benchmarks: Sequence[Table]
) -> list[Contamination]:
    """Search these columns of the corpus for each benchmark's items. Every table gets scanned."""
    all_items = [read_items(benchmark) for benchmark in benchmarks]
    rows = texts = np.zeros(0, np.int64)
    if any(items.rows_by_text for items in all_items):
        names = [name for name in columns if _may_hold_text(corpus, name)]
        batches = corpus.read(names, partial(_search_batch, TextIndex(all_items), names))
        firsts = running_total(np.array([batch.batch_rows for batch in batches], np.int64))
        rows = np.concatenate(
            [rows, *(batch.rows + firsts[at] for at, batch in enumerate(batches))]
        )
        texts = np.concatenate([texts, *(batch.texts for batch in batches)])
    else:
        corpus.scan([])
    found = []
    first = 0
    for benchmark, items in zip(benchmarks, all_items, strict=True):
        is_its = (texts >= first) & (texts < first + len(items.rows_by_text))
        found.append(_contamination(benchmark, items, rows[is_its], texts[is_its] - first))
        first += len(items.rows_by_text)
    return found


def _contamination(benchmark: Table, items: Items, rows: RowIds, texts: Array) -> Contamination:
    """Turn pairs of a corpus row and a text into pairs of a corpus row and a benchmark row."""
    counts = np.fromiter(map(len, items.rows_by_text.values()), np.int64)
    item_rows = np.fromiter(chain.from_iterable(items.rows_by_text.values()), np.int64)
    matched = item_rows[ranges(running_total(counts)[texts], counts[texts])]
    pairs = distinct(np.repeat(rows, counts[texts]) << 32 | matched)
    return Contamination(benchmark, len(distinct(item_rows)), *np.divmod(pairs, 1 << 32))


def _may_hold_text(corpus: Table, name: str) -> bool:
    kinds = (source.types.get(name, pa.string()) for source in corpus.sources)
    return any(map(_has_strings, kinds))


def _has_strings(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _has_strings(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _has_strings(kind.value_type)
    if pa.types.is_nested(kind):
        return any(_has_strings(kind.field(at).type) for at in range(kind.num_fields))
    return "string" in str(kind) or is_bytes(kind)


def _search_batch(index: TextIndex, names: Sequence[str], batch: Batch) -> _Matches:
    all_rows, all_cells = [], []
    for rows, cells in _text_cells(batch, names):
        data, offsets = offsets_of(cells)
        if data.max(initial=0) >= ord("A"):  # a column of numbers or dates has no such byte
            is_long = present(cells) & (np.diff(offsets) >= index.least_words)
            all_rows.append(rows[is_long])
            all_cells.append(keep(cells, is_long).cast(pa.large_binary()))
    pairs = [np.zeros(0, np.int64)]
    if all_cells:  # searched together, since a search has a fixed cost
        rows, cells = np.concatenate(all_rows), pa.concat_arrays(all_cells)
        for some in _slices(cells):
            positions, texts = index.search(cells[some])
            pairs.append(rows[some][positions] << 32 | texts)
    return _Matches(batch.rows, *np.divmod(distinct(np.concatenate(pairs)), 1 << 32))


def _text_cells(batch: Batch, names: Sequence[str]) -> Iterator[tuple[RowIds, pa.Array]]:
    """Yield arrays of strings or bytes, each with the rows that its values come from."""
    rows = np.arange(batch.rows)
    if isinstance(batch, JsonBatch) and all(name in batch.source.positions for name in names):
        # The search reads escapes itself, which is faster than decoding each string.
        for tokens in batch.tokens(names):
            if (offsets_of(tokens)[0] == ord('"')).any():
                yield rows, tokens
        return
    for column in batch.raw_columns(names):
        for owners, values in _string_leaves(rows, column):
            if not (batch.source.types and _is_binary_data(values)):
                yield owners, values


def _string_leaves(rows: RowIds, values: pa.Array) -> Iterator[tuple[RowIds, pa.Array]]:
    if not _has_strings(values.type):
        return
    values = plain(values)
    if pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from _string_leaves(rows, child)
    elif pa.types.is_nested(values.type):
        items, lengths = list_items(values)
        yield from _string_leaves(np.repeat(rows, lengths), items)
    elif not pa.types.is_fixed_size_binary(values.type):
        yield rows, values


def _is_binary_data(values: pa.Array) -> bool:
    """Whether they are bytes that aren't UTF-8, such as images."""
    try:
        values.cast(pa.large_string())
    except pa.ArrowInvalid:
        return True
    return False


def _slices(cells: pa.Array) -> list[slice]:
    """Cut the cells into slices of about LIMITS.search_slice_bytes. No cell is cut."""
    offsets = offsets_of(cells)[1]
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], LIMITS.search_slice_bytes))
    return [slice(*ends) for ends in pairwise(distinct(np.r_[cuts, len(cells)]).tolist())]
