"""Edited copies of a text, found without comparing all pairs.

MinHash over word pairs proposes candidates, and an edit distance confirms them.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import offsets_of, scalar, take, to_numpy
from splitcli.arrays.hashing import first_bytes, hash_words, mix
from splitcli.arrays.sorting import distinct, first_alike, linked, stable_order
from splitcli.arrays.text import as_text, is_ascii
from splitcli.arrays.types import Array
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader

LEAST_WORDS = 5
LEAST_SIMILARITY, _SHORT_TEXT, _LEAST_WHEN_SHORT = 0.85, 50, 0.9
_HASHES, _LEAST_AGREEING = 12, 4
_MULTIPLIERS = hash_words(np.arange(_HASHES))[0].astype(np.uint32) | 1
_MOST_CHARACTERS = 20_000
_BETWEEN_WORDS = r"[\x00-/:-`{-\x7f]{2,}|[\x00-\x1f!-/:-`{-\x7f]"
Sketch = tuple[Array, Array]  # a hash of each text's words (0 if too few), and its MinHashes


def folded(columns: Sequence[pa.Array]) -> pa.Array:
    texts = [pc.coalesce(as_text(column), scalar("")) for column in columns]
    text = pc.binary_join_element_wise(*texts, scalar(""), scalar(" "))  # each ends in a space
    return pc.ascii_lower(text) if is_ascii(text) else pc.utf8_lower(text)


def sketch(text: pa.Array) -> Sketch:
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
    whole, minima = np.zeros(len(text), np.uint64), np.zeros((len(text), _HASHES), np.uint16)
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


def sketch_reader(names: Sequence[str]) -> Reader[Sketch]:
    return Reader(names, partial(_sketched, names))


def _candidates(minima: Array) -> Iterator[Array]:
    """Neighbours when sorted by two MinHashes and a bit of a third, each pair as one number."""
    for band in range(_HASHES):
        a, b, c = (minima[:, (band + step) % _HASHES].astype(np.int64) for step in (0, 1, 5))
        order = stable_order(a << 24 | b << 8 | c >> 8)
        keys = (a << 16 | b)[order]
        for step in (1, 2):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            left, right = order[at], order[at + step]
            likely = (minima[left] == minima[right]).sum(axis=1) >= _LEAST_AGREEING
            yield (np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right))[likely]


def near_texts(sketches: Sequence[Sketch], fetch: Callable[[Array], pa.Array], block: int) -> Array:
    """For each row, the first in its set of near copies. `fetch` gives some rows' folded texts."""
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    whole, minima = (np.concatenate(parts) for parts in zip(*sketches, strict=True))
    own = np.arange(len(whole), dtype=np.int32)
    first = np.where(whole == 0, own, first_alike(whole[:, None]))
    leaders = np.flatnonzero((first == own) & (whole != 0))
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
        is_long = (
            to_numpy(pc.utf8_length(texts))[np.searchsorted(rows, [left, right])].min(axis=0)
            >= _SHORT_TEXT
        )
        is_near = scores >= np.where(is_long, LEAST_SIMILARITY, _LEAST_WHEN_SHORT)
        first = linked(first, left[is_near], right[is_near])
    return first
