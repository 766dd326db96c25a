"""Free text: extracting it from cells, removing boilerplate, and finding near copies.

Near copies are found by MinHash over word bigrams with locality-sensitive hashing, in
O(n log n). The Indel edit distance then confirms each candidate pair.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy from rapidfuzz import process
lazy from rapidfuzz.distance import Indel

from splitcli.arrays.hashing import first_bytes, hash_spans, hash_words, mix
from splitcli.arrays.interop import (
    from_offsets,
    keep,
    offsets_of,
    running_total,
    scalar,
    take,
    to_numpy,
)
from splitcli.arrays.sorting import components_by_hash, distinct, stable_order, union_find
from splitcli.arrays.text import as_text, is_ascii
from splitcli.arrays.types import Array, Codes, Counts, Hashes, Mask, RowIds
from splitcli.columns.nested_strings import NestedStrings, nested_strings
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer

LEAST_TEXT_BYTES = 12
_SURELY_PROSE_BYTES = 80
_ENDS_SENTENCE = np.isin(np.arange(256), tuple(b".:?!"))
LEAST_WORDS = 5
LEAST_SIMILARITY = 0.85
_SHORT_TEXT = 50  # characters
_LEAST_WHEN_SHORT = 0.9
_HASHES = 12
_LEAST_AGREEING = 4
_MULTIPLIERS = hash_words(np.arange(_HASHES))[0].astype(np.uint32) | 1
_MOST_CHARACTERS = 20_000
_SKETCHED_BYTES = 1 << 20
_BETWEEN_WORDS = r"[\x00-/:-`{-\x7f]{2,}|[\x00-\x1f!-/:-`{-\x7f]"
Sketch = tuple[Array, Array]  # a hash of each text's words (0 if too few), and its MinHashes


class Texts(NamedTuple):
    """Texts in the order of their rows. Each array has shape (texts,)."""

    rows: RowIds
    columns: Codes  # positions among the columns that were given
    values: pa.Array


def word_counts(values: pa.Array) -> Counts:
    """The words in the first 80 characters. Scripts that use no spaces count a character as one."""
    beginnings = pc.utf8_slice_codeunits(values, 0, 80)
    return to_numpy(pc.count_substring_regex(beginnings, r" +|[\x{3040}-\x{9fff}]")) + 1


def are_prose(strings: pa.Array) -> Mask:
    """Flag the strings from nested values that are texts. Roles, tags and ids are none."""
    lengths = np.diff(offsets_of(strings)[1])
    is_prose: Mask = lengths >= _SURELY_PROSE_BYTES
    is_short = ~is_prose & (lengths >= LEAST_TEXT_BYTES)
    is_prose[is_short] = word_counts(keep(strings, is_short)) >= 3
    return is_prose


def _flat_texts(cells: pa.Array, is_nested: Mask) -> tuple[RowIds, pa.Array]:
    text = pc.ascii_trim_whitespace(as_text(cells))
    is_text = ~is_nested & (np.diff(offsets_of(text)[1]) >= LEAST_TEXT_BYTES)
    return np.flatnonzero(is_text), text if is_text.all() else keep(text, is_text)


def _inner_texts(strings: NestedStrings) -> tuple[RowIds, pa.Array]:
    text = pc.ascii_trim_whitespace(strings.values)
    is_text = ~strings.is_instruction & are_prose(text)
    return strings.cells[is_text], keep(text, is_text)


def texts_in(columns: Sequence[pa.Array]) -> Texts:
    """The texts of 12 bytes or more in some columns of equal length, without outer spaces.

    A nested value gives the prose inside it, but not that of a chat's system message.
    """
    return texts_among(columns, [nested_strings(cells) for cells in columns])


def texts_among(columns: Sequence[pa.Array], nested: Sequence[tuple[Mask, NestedStrings]]) -> Texts:
    """As `texts_in`, for a caller that has the `nested_strings` of each column already."""
    found = []
    for at, (cells, (is_nested, strings)) in enumerate(zip(columns, nested, strict=True)):
        if is_nested.any() or cells.type.num_fields:
            found.append((at, *_inner_texts(strings)))
        if not (is_nested.all() and len(cells)) and not cells.type.num_fields:
            found.append((at, *_flat_texts(cells, is_nested)))
    rows = np.concatenate([rows for _, rows, _ in found])
    owners = np.concatenate([np.full(len(rows), at) for at, rows, _ in found])
    values = pa.concat_arrays([text for _, _, text in found]) if len(found) > 1 else found[0][2]
    if (rows[1:] >= rows[:-1]).all():
        return Texts(rows, owners, values)
    order = stable_order(rows)
    return Texts(rows[order], owners[order], take(values, order))


def _sentences(values: pa.Array) -> tuple[Array, Array]:
    """The lengths and hashes of all sentences and lines, which together are the values' bytes."""
    data, offsets = offsets_of(values)
    is_start = np.zeros(len(data) + 1, bool)
    is_start[1:] = data == ord("\n")
    is_start[2:] |= _ENDS_SENTENCE[data[:-1]] & (data[1:] == ord(" "))
    is_start[offsets] = True
    bounds = np.flatnonzero(is_start)
    return np.diff(bounds), hash_spans(data, bounds[:-1], np.diff(bounds))[0]


def sentence_hashes(values: pa.Array) -> Hashes:
    """uint64 of shape (sentences,)."""
    return _sentences(values)[1]


def common_sentences(hashes: Sequence[Hashes], most: int) -> Hashes:
    """The hashes that occur more than `most` times, ascending."""
    values, counts = np.unique(np.concatenate(hashes), return_counts=True)
    return np.asarray(values[counts > most])


def without_sentences(values: pa.Array, unwanted: Hashes) -> pa.Array:
    """The texts without the sentences whose hashes are `unwanted`."""
    data, offsets = offsets_of(values)
    lengths, hashes = _sentences(values)
    is_kept = ~np.isin(hashes, unwanted)
    first_sentences = np.searchsorted(running_total(lengths), offsets)
    kept_offsets = running_total(lengths * is_kept)[first_sentences]
    return from_offsets(data[np.repeat(is_kept, lengths)], kept_offsets).view(pa.string())


def folded(columns: Sequence[pa.Array]) -> pa.Array:
    """Join each row's cells into one lower-case string."""
    texts = [pc.coalesce(as_text(column), scalar("")) for column in columns]
    text = pc.binary_join_element_wise(*texts, scalar(""), scalar(" "))  # each ends in a space
    return pc.ascii_lower(text) if is_ascii(text) else pc.utf8_lower(text)


def sketch(text: pa.Array) -> Sketch:
    """Sketch `folded` texts: uint64 of shape (texts,), and uint16 MinHashes of (texts, 12)."""
    # Sketching takes some twenty bytes for each byte of text, so it goes in steps.
    steps = offsets_of(text)[1][:-1] // _SKETCHED_BYTES
    bounds = [0, *(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(text)]
    sketches = [_sketch_at_once(text[start:stop]) for start, stop in pairwise(bounds)]
    whole, minima = zip(*sketches, strict=True)
    return np.concatenate(whole), np.concatenate(minima)


def _sketch_at_once(text: pa.Array) -> Sketch:
    data, offsets = offsets_of(text)
    in_word = (data - 97 < 26) | (data - 48 < 10) | (data >= 128)
    edges = np.diff(in_word, prepend=False)
    # Chinese and Japanese have no spaces, so each of their characters starts a word.
    starts = np.flatnonzero((edges & in_word) | (data - 0xE3 < 7))
    # A word is known by its first eight bytes, with all that is not of a word blanked.
    lengths = np.minimum(np.diff(starts, append=len(data)), 8)
    words = mix(first_bytes(data * in_word, starts, lengths))
    bounds = np.searchsorted(starts, offsets)
    long = np.diff(bounds) >= LEAST_WORDS
    whole = np.zeros(len(text), np.uint64)
    minima = np.zeros((len(text), _HASHES), np.uint16)
    if long.any():
        pairs = mix(words + 3 * np.roll(words, -1))
        spans = np.c_[bounds[:-1][long], bounds[1:][long] - 1].ravel()
        whole[long] = mix(np.add.reduceat(pairs, spans)[::2]) | 1
        short = (pairs >> 32).astype(np.uint32)
        for at, multiplier in enumerate(_MULTIPLIERS):
            least = np.minimum.reduceat(short * multiplier, spans)[::2]
            minima[long, at] = least * multiplier >> 16
    return whole, minima


def _sketched(names: Sequence[str], batch: Batch) -> Sketch:
    return sketch(folded(batch.columns(names)))


def sketch_reader(names: Sequence[str]) -> ColumnReducer[Sketch]:
    return ColumnReducer(names, partial(_sketched, names))


def _candidates(minima: Array) -> Iterator[Array]:
    """Yield candidate pairs, as `low << 32` plus `high`: texts that sort together in a band."""
    for band in range(_HASHES):
        a, b, c = (minima[:, (band + step) % _HASHES].astype(np.int64) for step in (0, 1, 5))
        order = stable_order(a << 24 | b << 8 | c >> 8)
        keys = (a << 16 | b)[order]
        for step in (1, 2):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            left, right = order[at], order[at + step]
            likely = (minima[left] == minima[right]).sum(axis=1) >= _LEAST_AGREEING
            yield (np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right))[likely]


def near_texts(
    sketches: Sequence[Sketch], fetch: Callable[[RowIds], pa.Array], block: int
) -> RowIds:
    """Return component ids of shape (rows,) that group near copies.

    `fetch` gives the `folded` texts of some rows, and is called for `block` pairs at a time.
    """
    whole, minima = (np.concatenate(parts) for parts in zip(*sketches, strict=True))
    own = np.arange(len(whole), dtype=np.int32)
    component_ids = np.where(whole == 0, own, components_by_hash(whole[:, None]))
    leaders = np.flatnonzero((component_ids == own) & (whole != 0))
    leaders = leaders[stable_order(whole[leaders])]  # so that the rows' order changes no pair
    pairs = distinct(np.concatenate(list(_candidates(minima[leaders]))))
    for start in range(0, len(pairs), block):
        left, right = (leaders[side] for side in np.divmod(pairs[start : start + block], 2**32))
        rows = distinct(np.r_[left, right])
        texts = pc.utf8_slice_codeunits(fetch(rows), 0, _MOST_CHARACTERS)
        texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, _BETWEEN_WORDS, " "))
        sides = (take(texts, np.searchsorted(rows, side)).to_pylist() for side in (left, right))
        scores = process.cpdist(
            *sides, scorer=Indel.normalized_similarity, workers=-1, score_cutoff=LEAST_SIMILARITY
        )
        # In a short text, one other word makes another message.
        lengths = to_numpy(pc.utf8_length(texts))[np.searchsorted(rows, [left, right])]
        is_long = lengths.min(axis=0) >= _SHORT_TEXT
        is_near = scores >= np.where(is_long, LEAST_SIMILARITY, _LEAST_WHEN_SHORT)
        component_ids = union_find(component_ids, left[is_near], right[is_near])
    return component_ids


def near_among(values: pa.Array) -> RowIds:
    """Component ids of shape (values,) that group the near copies among strings in memory."""
    text = folded([values])
    return near_texts([sketch(text)], partial(take, text), 10**6)
