"""Rows that share a free text, such as a prompt, or hold edited copies of one.

A row may have many texts: one for each text column, and one for each string inside a nested value
such as a chat. Texts are compared across columns, so two swapped sentences still match.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from splitcli.arrays.interop import encode, offsets_of, take, to_arrow
from splitcli.arrays.sorting import (
    components_by_hash,
    distinct,
    merge_components,
    tied_rows,
    union_find,
)
from splitcli.arrays.types import Array, RowIds
from splitcli.columns.free_text import (
    LEAST_WORDS,
    Sketch,
    Texts,
    common_sentences,
    folded,
    near_among,
    near_texts,
    sentence_hashes,
    sketch,
    texts_in,
    without_sentences,
    word_counts,
)
from splitcli.columns.identity import Probe
from splitcli.columns.keys import name_words
from splitcli.columns.profile import Profile, rows_at_once
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.inferred import TextRule
from splitcli.survey.copies import largest_set
from splitcli.survey.sample import Sample, blocks
from splitcli.survey.text_probe import TextHashes, TextProbe

ALWAYS_SEARCHED_BYTES = 50_000_000
_FEW_ROWS = 20
_LEAST_BYTES = (12, 40, 80, 200)  # tried in turn, until short stock phrases chain no large set
_TEMPLATE_SAMPLE = 2000
_PROMPT_NAME = re.compile(r"question|prompt|query|context|passage|tweet|premise|problem|text")


class TextSets(NamedTuple):
    """Sets of rows. Each is the first row of every row's set, or None if all rows are alone."""

    shared: RowIds | None = None
    edited: RowIds | None = None  # it holds the shared texts too


def holds_free_text(column: Profile) -> bool:
    """Whether a column holds sentences, most of which few rows share. Names and labels don't."""
    words = name_words(column.name)
    if "system" in words or not column.filled or column.numbers is not None or column.is_date:
        return False
    texts = column.texts
    if not len(texts.rows):
        return False
    codes, values = encode(texts.values)
    if column.is_nested:
        return len(values) >= 5
    is_named = any(map(_PROMPT_NAME.fullmatch, words))
    typical_rows = np.median(np.bincount(codes)[codes])
    is_rare = typical_rows <= (_most_rows(column.table_rows) if is_named else _FEW_ROWS)
    is_prose = column.words >= (2.5 if is_named else 4) and (is_named or not column.is_title_case)
    return bool(is_rare and is_prose and (len(values) >= 20 or column.distinct_share >= 0.3))


def _most_rows(rows: int) -> int:
    return min(largest_set(rows), max(_FEW_ROWS, min(rows // 20, 100), rows // 1000))


def _first_distinct(texts: Texts) -> pa.Array:
    """About 2,000 distinct texts, from whole rows since formats order a row's differently."""
    codes, values = encode(texts.values)
    if len(values) <= _TEMPLATE_SAMPLE:
        return values
    last_row = texts.rows[np.argmax(codes == _TEMPLATE_SAMPLE - 1)]
    return values[: int(codes[texts.rows <= last_row].max()) + 1]


def _read_texts(table: Table, names: Sequence[str], rows: RowIds) -> Texts:
    """The texts of the rows at some ascending positions, which they count from 0."""
    batches = table.read(names, methodcaller("raw_columns", names), rows)
    # Batches of one type are joined first, since each call of `texts_in` has a fixed cost.
    found, start = [], 0
    for _, alike in groupby(batches, key=lambda batch: [cells.type for cells in batch]):
        columns = [pa.concat_arrays(arrays) for arrays in zip(*alike, strict=True)]
        texts = texts_in(columns)
        found.append(texts._replace(rows=texts.rows + start))
        start += len(columns[0])
    rows_of_texts, owners, values = zip(*found, strict=True)
    return Texts(np.concatenate(rows_of_texts), np.concatenate(owners), pa.concat_arrays(values))


def _searched_for_edits(sample: Sample, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns to search for edited copies, and those of them that follow a template."""
    edited, templated = [], []
    for name in names:
        values = _first_distinct(sample.columns[name].texts)
        if word_counts(values).mean() < LEAST_WORDS - 1:
            continue
        own = without_sentences(values, common_sentences([sentence_hashes(values)], _FEW_ROWS))
        is_templated = offsets_of(own)[1][-1] < 0.7 * offsets_of(values)[1][-1]
        # "Order 17 was sent to depot 4" is like every other row, and a copy of none.
        largest = np.bincount(near_among(own if is_templated else values)).max()
        if largest <= max(_FEW_ROWS, len(values) // 20):
            edited.append(name)
            templated += [name] if is_templated else []
    text_bytes = sample.table.rows * sum(sample.columns[name].mean_bytes for name in edited)
    if text_bytes > ALWAYS_SEARCHED_BYTES and not templated:
        rows = blocks(sample.table.rows, sample.affordable_rows(edited))
        values = encode(_read_texts(sample.table, edited, rows).values)[1]
        if not tied_rows(near_among(values)).any():
            return [], []
    return edited, templated


def _comparable(rule: TextRule, boilerplate: Array, texts: Texts) -> pa.Array:
    """The texts as they are searched for edits. Those of other columns are empty."""
    values = without_sentences(texts.values, boilerplate) if len(boilerplate) else texts.values
    is_searched = np.isin(rule.columns, rule.edited)[texts.columns]
    if not is_searched.all():
        values = values.take(to_arrow(np.arange(len(values)), is_searched))
    return folded([values])


def _hashed(rule: TextRule, boilerplate: Array, batch: Batch) -> tuple[TextHashes, Sketch | None]:
    texts = texts_in(batch.raw_columns(rule.columns))
    sketched = sketch(_comparable(rule, boilerplate, texts)) if rule.edited else None
    return TextHashes.of(texts, batch.rows), sketched


def _sentences(names: Sequence[str], batch: Batch) -> Array:
    return sentence_hashes(texts_in(batch.raw_columns(names)).values)


class _TableTexts:
    """Every text of a table, by row, as hashes."""

    def __init__(self, table: Table, rule: TextRule, probe: Probe | None) -> None:
        self.table, self.rule = table, rule
        self.boilerplate = np.zeros(0, np.uint64)
        if rule.templated:
            sentences = table.read(rule.templated, partial(_sentences, rule.templated))
            self.boilerplate = common_sentences(sentences, _FEW_ROWS)
        texts, sketches = None, []
        if isinstance(probe, TextProbe) and not rule.edited:
            texts = probe.text_hashes(rule.columns)
        if texts is None:
            scanned = table.read(rule.columns, partial(_hashed, rule, self.boilerplate))
            texts = TextHashes.concatenate([hashes for hashes, _ in scanned])
            sketches = [sketched for _, sketched in scanned if sketched]
        self.rows, self.lengths = texts.rows, texts.lengths
        self.same = components_by_hash(texts.hashes[:, None])
        self.near = None
        if rule.edited:
            self.near = near_texts(sketches, self._fetch, rows_at_once(table))

    def _fetch(self, wanted: Array) -> pa.Array:
        """The comparable form of the texts at these ascending positions."""
        rows = distinct(self.rows[wanted])
        texts = _read_texts(self.table, self.rule.columns, rows)
        place_in_row = wanted - np.searchsorted(self.rows, self.rows[wanted])
        found = np.searchsorted(texts.rows, np.searchsorted(rows, self.rows[wanted])) + place_in_row
        some = Texts(texts.rows[found], texts.columns[found], take(texts.values, found))
        return _comparable(self.rule, self.boilerplate, some)

    def _rows_tied_by(self, component_ids: RowIds, rule: TextRule) -> RowIds | None:
        """From each text's first equal text to each row's first tied row."""
        is_rare = (
            np.bincount(component_ids, minlength=len(component_ids))[component_ids]
            <= rule.most_rows
        )
        counted = np.flatnonzero(is_rare & (self.lengths >= rule.least_bytes))
        rows, sets = self.rows[counted], component_ids[counted]
        first_rows = np.full(len(component_ids), self.table.rows)
        np.minimum.at(first_rows, sets, rows)
        tying = np.flatnonzero(first_rows[sets] != rows)
        if not len(tying):
            return None
        alone = np.arange(self.table.rows, dtype=np.int32)
        return union_find(alone, rows[tying], first_rows[sets[tying]])

    def sets(self, rule: TextRule) -> TextSets:
        shared = self._rows_tied_by(self.same, rule)
        if self.near is None or not rule.edited:
            return TextSets(shared, shared)
        return TextSets(shared, merge_components(shared, self._rows_tied_by(self.near, rule)))


def find_texts(
    sample: Sample, names: Sequence[str], probe: Probe | None = None
) -> tuple[TextRule | None, TextSets]:
    """The loosest rule for these columns that ties no large set of rows, and the sets it ties.

    `probe` has been scanned. It changes no result, but may have hashed the texts already.
    """
    table = sample.table
    columns = [n for n in names if n in sample.columns and holds_free_text(sample.columns[n])]
    if not columns:
        return None, TextSets()
    edited, templated = _searched_for_edits(sample, columns)
    loosest = TextRule(
        tuple(columns), _LEAST_BYTES[0], _most_rows(table.rows), tuple(edited), tuple(templated)
    )
    texts = _TableTexts(table, loosest, probe)
    rules = [replace(loosest, least_bytes=least) for least in _LEAST_BYTES]
    rules += [replace(rule, edited=(), templated=()) for rule in rules if rule.edited]
    for rule in rules:
        sets = texts.sets(rule)
        if sets.edited is None or np.bincount(sets.edited).max() <= largest_set(table.rows):
            return rule, sets
    return None, TextSets()


def texts_by_rule(table: Table, rule: TextRule, probe: Probe | None = None) -> TextSets:
    return _TableTexts(table, rule, probe).sets(rule)
