"""Texts as hashed words and n-grams, whatever their case, punctuation or Unicode form.

It works on UTF-8 bytes with NumPy, in time linear in the bytes. Backslash escapes are read
wherever they stand, so JSON needs no parsing, even when it is nested in a string.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import first_bytes, hash_spans
from splitcli.arrays.interop import (
    encode,
    from_spans,
    from_strings,
    offsets_of,
    running_total,
    scalar,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.types import Array

NGRAM = 5
# Thai, Lao, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
)
# Follows each text, so that no word, escape or character is read across two texts.
_PADDING = b" " * 8
_ESCAPED_SPACE = np.isin(np.arange(256), tuple(b'nrtbf"'))
_HEX_DIGITS = np.full(256, -(1 << 16))  # makes any number with another character negative
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_WORD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NGRAM_MULTIPLIER = np.uint32(0x85EBCA6B)


class Words(NamedTuple):
    """The words of some texts, in order."""

    hashes: Array  # uint32 of shape (words,)
    bounds: Array  # shape (texts + 1,): each text's first word, and then the total
    starts: Array  # shape (words,): where each begins in `data`
    data: Array  # uint8: the texts, with escapes and characters outside ASCII folded
    offsets: Array  # shape (texts + 1,): where each text begins in `data`


class _Characters(NamedTuple):
    """Characters that take several bytes. Each array has shape (characters,)."""

    starts: Array
    lengths: Array
    code_points: Array


def split_words(texts: pa.Array) -> Words:
    """Find and hash the words, which are runs of letters and digits, in a binary array."""
    empty, padding = (scalar(value).cast(texts.type) for value in (b"", _PADDING))
    padded = pc.binary_join_element_wise(texts, empty, padding)
    data, offsets = _fold_characters(*offsets_of(padded))
    is_letter = (data | 32) - ord("a") < 26
    in_word = np.zeros(len(data) + 1, bool)
    in_word[1:] = is_letter | (data - ord("0") < 10) | (data >= 128)
    edges = np.flatnonzero(in_word[1:] != in_word[:-1])
    starts = edges[::2].copy()
    lengths = edges[1::2] - starts
    lower = data | is_letter.view(np.uint8) * np.uint8(32)
    hashes = first_bytes(lower, starts, lengths)
    long = np.flatnonzero(lengths > 8)
    hashes[long] ^= hash_spans(lower, starts[long] + 8, lengths[long] - 8)[0]
    hashes *= _WORD_MULTIPLIER
    hashes >>= 32
    return Words(hashes.astype(np.uint32), np.searchsorted(starts, offsets), starts, data, offsets)


def ngram_hashes(hashes: Array) -> Array:
    """Hash the NGRAM words from each position on: uint32 of shape (words - NGRAM + 1,)."""
    count = max(0, len(hashes) - NGRAM + 1)
    ngrams = np.zeros(count, np.uint32)
    for step in range(NGRAM):
        ngrams += hashes[step : step + count]
        ngrams *= _NGRAM_MULTIPLIER
    return ngrams


def json_string_bounds(words: Words) -> Array:
    """As `words.bounds`, but texts that are JSON arrays or objects are also cut at each quote."""
    is_nested = np.isin(words.data[words.offsets[:-1]], tuple(b"[{"))
    if not is_nested.any():
        return words.bounds
    quotes = np.flatnonzero(words.data == ord('"'))  # those that were escaped are spaces by now
    quotes = quotes[is_nested[np.searchsorted(words.offsets, quotes, "right") - 1]]
    return np.union1d(words.bounds, np.searchsorted(words.starts, quotes))


@lru_cache(maxsize=1 << 16)
def _folded(code_point: int) -> str:
    """A character in lower case and compatibility form, without accents. Signs become spaces."""
    if code_point > 0x10FFFF:
        return " "
    decomposed = unicodedata.normalize("NFKD", chr(code_point))
    pieces = []
    for character in unicodedata.normalize("NFKD", decomposed.casefold()):
        category = unicodedata.category(character)
        is_variation_selector = "\ufe00" <= character <= "\ufe0f"
        if unicodedata.combining(character) or category == "Cf" or is_variation_selector:
            continue
        if category[0] not in "LMN" or character == "\u02bc":  # a letter used as an apostrophe
            pieces.append(" ")
        elif UNSPACED.match(character):
            pieces.append(f" {character} ")
        else:
            pieces.append(character)
    return "".join(pieces)


def _multibyte_characters(data: Array) -> _Characters:
    """Decode the UTF-8 sequences of two to four bytes. Broken ones are left out."""
    starts = np.flatnonzero(data >= 0xC0)
    first = data[starts].astype(np.int64)
    lengths = 2 + (first >= 0xE0) + (first >= 0xF0)
    code_points = first & (0x7F >> lengths)
    is_whole = np.ones(len(starts), bool)
    for step in (1, 2, 3):
        following = data[starts + step]
        is_inside = lengths > step
        code_points = np.where(is_inside, code_points << 6 | following & 0x3F, code_points)
        is_whole &= ~is_inside | (following >> 6 == 2)
    return _Characters(starts[is_whole], lengths[is_whole], code_points[is_whole])


def _escapes(data: Array) -> list[_Characters]:
    r"""Decode escapes such as `\n`, which count as spaces, and those such as `\u00e9`.

    An earlier backslash makes no difference, so `\times` reads the same in JSON and outside it.
    """
    backslashes = np.flatnonzero(data == ord("\\"))
    letters = data[backslashes + 1]
    spaces = backslashes[_ESCAPED_SPACE[letters]]
    starts = backslashes[letters == ord("u")]
    units = _HEX_DIGITS[data[starts[:, None] + np.arange(2, 6)]] @ (16 ** np.arange(3, -1, -1))
    starts, units = starts[units >= 0], units[units >= 0]
    pairs = np.flatnonzero((units[:-1] >> 10 == 0x36) & (units[1:] >> 10 == 0x37))
    pairs = pairs[starts[pairs + 1] - starts[pairs] == 6]
    units[pairs] = 0x10000 + ((units[pairs] & 0x3FF) << 10 | units[pairs + 1] & 0x3FF)
    units[pairs + 1] = 0x2060  # a word joiner, which folds to nothing
    return [
        _Characters(spaces, np.full(len(spaces), 2), np.full(len(spaces), ord(" "))),
        _Characters(starts, np.full(len(starts), 6), units),
    ]


def _fold_characters(data: Array, offsets: Array) -> tuple[Array, Array]:
    """Replace each escape and each character outside ASCII. Returns new bytes and offsets."""
    found = _escapes(data)
    if data.max(initial=0) >= 128:
        found.append(_multibyte_characters(data))
    starts, lengths, code_points = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    if not len(starts):
        return data, offsets
    order = np.argsort(starts, kind="stable")
    starts, lengths = starts[order], lengths[order]
    codes, used = encode(to_arrow(code_points[order]))
    spellings, bounds = offsets_of(from_strings(list(map(_folded, to_numpy(used).tolist()))))
    # The result alternates between spans of the text and spans of the spellings put after it.
    spans = np.empty((2, 2 * len(starts) + 1), np.int64)
    spans[:, ::2] = np.r_[0, starts + lengths], np.r_[starts, len(data)]
    spans[:, 1::2] = len(data) + bounds[codes], len(data) + bounds[codes + 1]
    folded = offsets_of(from_spans(np.concatenate([data, spellings]), *spans))[0]
    growth = running_total(np.diff(bounds)[codes] - lengths)
    return folded, offsets + growth[np.searchsorted(starts, offsets)]
