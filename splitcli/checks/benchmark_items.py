"""Choosing which texts of a benchmark to search for: questions and long texts, not boilerplate."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import median
from typing import NamedTuple

import pyarrow as pa

from splitcli.arrays.text import plain
from splitcli.checks.words import NGRAM, UNSPACED
from splitcli.formats.base import Batch
from splitcli.formats.table import Table

LEAST_QUESTION_WORDS = 3
LEAST_OTHER_WORDS = 13  # for an answer, a choice or a passage
_MANY_ITEMS = 5
_QUESTION_NAME = re.compile(r"(question|problem|query)[._ ]?(text|stem|\d)?$", re.IGNORECASE)
_PROMPT_NAME = re.compile("prompt|input|instruction|user|human", re.IGNORECASE)
_ANSWER_NAME = re.compile(
    "answer|choice|option|label|target|output|response|solution|completion|assistant|gpt"
    "|distractor|ending|^[a-e]$",
    re.IGNORECASE,
)
_ANSWER_START = re.compile(r"\n\s*\(?A[.:)]\s|\b(Answer|Choices|Options|Solution):")
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]+")
_LETTER = re.compile(r"[^\W\d_]")
_SENTENCE_END = re.compile(r"(?<=[.:?!])(?= )|(?<=[\n。：？！])")
# A question made of these alone, such as "Which of the following is true?", says nothing.
_STOCK_WORD = re.compile(
    "a|about|above|all|and|answer|answers|are|b|below|best|both|c|choose|correct|d|false|following"
    "|incorrect|is|most|neither|none|not|of|one|option|options|question|select|statement"
    "|statements|the|these|this|true|what|which",
    re.IGNORECASE,
)
RowsByText = dict[str, list[int]]  # each distinct text, and the rows that have it


class Items(NamedTuple):
    """What to search for in one benchmark."""

    rows_by_text: RowsByText
    many: int  # what this many items share is boilerplate


class _Field(NamedTuple):
    name: str  # its column, its key, or the role of its message
    text: str


def word_count(text: str) -> int:
    """Count the words. In a script without spaces, two characters count as one."""
    if text.isascii():
        return len(_WORD.findall(text))
    spaced, characters = UNSPACED.subn(" ", text)
    return sum(any(map(str.isalnum, word)) for word in _WORD.findall(spaced)) + characters // 2


def read_items(benchmark: Table) -> Items:
    """Scan a benchmark, and choose each row's question and its other long texts."""
    batches = benchmark.read(benchmark.columns, partial(_fields_by_row, benchmark.columns))
    rows = [fields for batch in batches for fields in batch]
    distinct_rows = set(rows)
    many = min(_MANY_ITEMS, max(2, len(distinct_rows) // 2 + 1))
    shared = _shared_fields(distinct_rows, many)
    questions: RowsByText = defaultdict(list)
    others: RowsByText = defaultdict(list)
    for row, fields in enumerate(rows):
        sizes = {field: word_count(field.text) for field in fields - shared if _is_prose(field)}
        question = _question(sizes)
        for field, size in sizes.items():
            if field != question and size >= LEAST_OTHER_WORDS:
                others[field.text].append(row)
        if question:
            questions[question.text].append(row)
    return Items(_texts_to_search(questions, others, many), many)


def _fields_by_row(columns: Sequence[str], batch: Batch) -> list[frozenset[_Field]]:
    rows: list[list[_Field]] = [[] for _ in range(batch.rows)]
    for name, column in zip(columns, map(plain, batch.raw_columns(columns)), strict=True):
        if not pa.types.is_primitive(column.type):
            for fields, cell in zip(rows, column.to_pylist(), strict=True):
                fields.extend(_fields_in(name, cell, is_typed=bool(batch.source.types)))
    return list(map(frozenset, rows))


def _fields_in(name: str, cell: object, is_typed: bool) -> Iterator[_Field]:
    """Yield the strings in a cell, at any depth, but for those of a chat's system message."""
    pending = [(name, cell)]
    while pending:
        name, value = pending.pop()
        if isinstance(value, bytes):
            with suppress(UnicodeDecodeError):  # Parquet's bytes may be an image
                pending.append((name, value.decode(errors="strict" if is_typed else "replace")))
        elif isinstance(value, str):
            if nested := _parsed(value):
                pending.append((name, nested))
            else:
                yield _Field(name, value.strip())
        elif isinstance(value, list | tuple):
            pending += [(name, item) for item in value]
        elif isinstance(value, dict):
            role = value.get("role") or value.get("from")
            if role not in ("system", "developer"):
                pending += [(f"{name}.{role or key}", item) for key, item in value.items()]


def _parsed(text: str) -> object:
    """The array or object that a text spells in JSON, or None."""
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _shared_fields(rows: set[frozenset[_Field]], many: int) -> set[_Field]:
    """The fields that many rows have, such as labels and instructions.

    A benchmark may have several rows for every question. Those questions are not among them.
    """
    counts = Counter(field for fields in rows for field in fields)
    questions = {
        field for field in counts if _QUESTION_NAME.search(field.name) and _is_prose(field)
    }
    usual = median(counts[field] for field in questions) if len(questions) > 1 else 0
    shared = {field for field, count in counts.items() if count >= many}
    return shared - {field for field in questions if counts[field] <= 2 * usual}


def _is_prose(field: _Field) -> bool:
    """Whether it has letters and several words, unlike an id, a date or a path."""
    text = field.text
    return bool(_LETTER.search(text)) and (len(text.split(None, 1)) > 1 or not text.isascii())


def _question(sizes: dict[_Field, int]) -> _Field | None:
    """The field most like a question, given the word count of each field of a row."""

    def rank(field: _Field) -> tuple[bool, bool, bool, int, _Field]:
        is_question = bool(_QUESTION_NAME.search(field.name))
        has_mark = "?" in field.text or "？" in field.text
        is_prompt = bool(_PROMPT_NAME.search(field.name))
        return is_question, has_mark, is_prompt, sizes[field], field

    candidates = [field for field in sizes if not _ANSWER_NAME.search(field.name)]
    return max(candidates, key=rank, default=None)


def _is_distinctive(text: str, least_words: int) -> bool:
    is_stock_phrase = all(_STOCK_WORD.fullmatch(word[0]) for word in _WORD.finditer(text))
    return not is_stock_phrase and word_count(text) >= least_words


def _texts_to_search(questions: RowsByText, others: RowsByText, many: int) -> RowsByText:
    """The texts without their boilerplate, if enough is left of them."""
    trimmed = _without_shared_sentences(others | questions, many)
    found: RowsByText = defaultdict(list)
    for text, rows in others.items():
        if _is_distinctive(trimmed[text], LEAST_OTHER_WORDS):
            found[trimmed[text]] += rows
    for text, rows in questions.items():
        question = trimmed[text]
        if _is_distinctive(question, NGRAM):
            found[question] += rows
        elif _is_distinctive(text, LEAST_QUESTION_WORDS):
            found[text] += rows
        # A cell may hold the choices or the answer too, and the question alone counts.
        answer = _ANSWER_START.search(question)
        if answer and _is_distinctive(question[: answer.start()], NGRAM):
            found[question[: answer.start()]] += rows
    return {text: found[text] for text in sorted(found)}


def _without_shared_sentences(texts: RowsByText, many: int) -> dict[str, str]:
    """Trim from both ends of each text the sentences and lines that many items have."""
    split = {text: _SENTENCE_END.split(text) for text in texts}
    uses = {(sentence.strip(), texts[text][0]) for text in texts for sentence in split[text]}
    counts = Counter(sentence for sentence, _ in uses)
    trimmed = {}
    for text, sentences in split.items():
        own = [at for at, sentence in enumerate(sentences) if counts[sentence.strip()] < many]
        trimmed[text] = "".join(sentences[own[0] : own[-1] + 1]) if own else ""
    return trimmed
