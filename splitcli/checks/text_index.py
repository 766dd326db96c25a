"""Finding known texts, whole or lightly edited, inside other texts.

The method is seed and extend. A text's n-grams are its seeds, and a Bloom filter of one hash rules
out most n-grams of the corpus at once. Where enough seeds of one text lie together, the longest
common subsequence of words decides. The cost is linear in the corpus.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy from rapidfuzz.distance import LCSseq

from splitcli.arrays.interop import from_strings, ranges, running_total
from splitcli.arrays.sorting import distinct, run_starts, stable_order
from splitcli.arrays.types import Array, Counts, Mask
from splitcli.checks.benchmark_items import Items, word_count
from splitcli.checks.words import NGRAM, Words, json_string_bounds, ngram_hashes, split_words

LEAST_EDITED_WORDS = 10  # a text with fewer words of its own must be there whole
WORDS_PER_EDIT = 8
NUMBER_WEIGHT = 2  # in words, as problems that are worded alike differ mostly in their numbers
_SEEDS_PER_HIT = 5  # a text is compared where one in so many of its seeds is found
_FILTER_SLOTS_PER_SEED = 16
_MOST_FILTER_BITS = 24
_INNER_PUNCTUATION = re.compile(r"(?<=\w)[!-/:-@\[-`{-~‘’–—]+(?=\w)")


class Patterns(NamedTuple):
    """The texts to search for. Each array has shape (patterns,)."""

    texts: Array  # the text that each is a spelling of, counted across benchmarks
    lengths: Counts  # in words
    sums: Array  # of the words' hashes
    symbols: Array  # strings with a character for each word that is compared
    edits: Counts  # how many of those words may be missing
    least_hits: Counts
    must_fill: Mask  # whether it counts only as an entire cell or message


class Seeds(NamedTuple):
    """Hashes that lead to patterns. Each array has shape (seeds,)."""

    hashes: Array
    patterns: Array
    positions: Array  # of the seed's first word in its pattern


class _Windows(NamedTuple):
    """Stretches of words that may hold a pattern. Each array has shape (windows,)."""

    cells: Array
    patterns: Array
    starts: Array
    ends: Array


class TextIndex:
    """The texts of some benchmarks, numbered in order. There must be at least one."""

    def __init__(self, benchmarks: Sequence[Items]) -> None:
        all_patterns: list[Patterns] = []
        all_seeds: list[Seeds] = []
        text_count = pattern_count = 0
        for items in benchmarks:
            if items.rows_by_text:
                patterns, seeds = _index_benchmark(items)
                all_patterns.append(patterns._replace(texts=patterns.texts + text_count))
                all_seeds.append(seeds._replace(patterns=seeds.patterns + pattern_count))
                text_count += len(items.rows_by_text)
                pattern_count += len(patterns.texts)
        self.patterns = Patterns(*map(np.concatenate, zip(*all_patterns, strict=True)))
        seeds = Seeds(*map(np.concatenate, zip(*all_seeds, strict=True)))
        order = stable_order(seeds.hashes)
        self.seeds = Seeds(*(values[order] for values in seeds))
        self.has_short_patterns = bool((self.patterns.lengths < NGRAM).any())
        self.least_words = int((self.patterns.lengths - self.patterns.edits).min())
        bits = min((len(order) * _FILTER_SLOTS_PER_SEED).bit_length(), _MOST_FILTER_BITS)
        self.shift = 32 - bits
        self.filter = np.zeros(1 << bits, bool)
        self.filter[self.seeds.hashes >> self.shift] = True

    def search(self, cells: pa.Array) -> tuple[Array, Array]:
        """Search a binary array. Returns, with repeats, positions in it and the texts there."""
        words = split_words(cells)
        windows = self._windows(words, *self._hits(words))
        is_match = self._compare(words, windows)
        return windows.cells[is_match], self.patterns.texts[windows.patterns[is_match]]

    def _hits(self, words: Words) -> tuple[Array, Array]:
        """Every occurrence of a seed: the position of its first word, and which seed it is."""
        ngrams = ngram_hashes(words.hashes)
        positions = np.flatnonzero(self.filter.take(ngrams >> self.shift))
        hashes = ngrams[positions]
        if self.has_short_patterns:
            bounds = json_string_bounds(words)
            lengths = np.diff(bounds)
            short = np.flatnonzero((lengths > 0) & (lengths < NGRAM))
            positions = np.append(positions, bounds[short])
            hashes = np.append(hashes, _sums(words.hashes, bounds[short], bounds[short + 1]))
        order = stable_order(hashes)  # a binary search is faster in order
        positions, hashes = positions[order], hashes[order]
        firsts = np.searchsorted(self.seeds.hashes, hashes)
        known = np.flatnonzero(self.seeds.hashes.take(firsts, mode="clip") == hashes)
        counts = np.searchsorted(self.seeds.hashes, hashes[known], "right") - firsts[known]
        return np.repeat(positions[known], counts), ranges(firsts[known], counts)

    def _windows(self, words: Words, positions: Array, seeds: Array) -> _Windows:
        """Gather each pattern's hits that lie together in a cell, and keep groups with enough."""
        patterns = self.seeds.patterns[seeds]
        order = stable_order(patterns.astype(np.int64) * len(words.hashes) + positions)
        patterns, positions = patterns[order], positions[order]
        cells = np.searchsorted(words.bounds, positions, "right") - 1
        origins = positions - self.seeds.positions[seeds[order]]  # where the pattern would begin
        is_first = run_starts(patterns) | run_starts(cells) | (self.patterns.edits[patterns] == 0)
        is_first[1:] |= np.diff(positions) > self.patterns.lengths[patterns[1:]]
        firsts = np.flatnonzero(is_first)
        has_enough = (
            np.diff(firsts, append=len(order)) >= self.patterns.least_hits[patterns[firsts]]
        )
        cells, patterns = cells[firsts[has_enough]], patterns[firsts[has_enough]]
        margins = self.patterns.edits[patterns]
        starts = np.minimum.reduceat(origins, firsts)[has_enough] - margins
        ends = np.maximum.reduceat(origins, firsts)[has_enough] + margins
        ends += self.patterns.lengths[patterns]
        starts = np.maximum(starts, words.bounds[cells])
        return _Windows(cells, patterns, starts, np.minimum(ends, words.bounds[cells + 1]))

    def _compare(self, words: Words, windows: _Windows) -> Mask:
        """Flag the windows that hold their pattern."""
        _, patterns, starts, ends = windows
        is_match: Mask = self.patterns.edits[patterns] > 0
        if not is_match.all():
            is_match |= _sums(words.hashes, starts, ends) == self.patterns.sums[patterns]
        must_fill = self.patterns.must_fill[patterns]
        if (is_match & must_fill).any():
            bounds = json_string_bounds(words)
            is_match &= ~must_fill | (np.isin(starts, bounds) & np.isin(ends, bounds))
        likely = np.flatnonzero(is_match)
        lengths = (ends - starts)[likely]
        found = _symbols(words, ranges(starts[likely], lengths), lengths)
        wanted = self.patterns.symbols[patterns[likely]]
        missing = [
            len(pattern) - LCSseq.similarity(pattern, window)
            for pattern, window in zip(wanted, found, strict=True)
        ]
        is_match[likely] = np.array(missing) <= self.patterns.edits[patterns[likely]]
        return is_match


def _sums(hashes: Array, starts: Array, ends: Array) -> Array:
    """The sum of each stretch of hashes: uint32 of shape (stretches,)."""
    totals = np.zeros(len(hashes) + 1, np.uint32)
    np.cumsum(hashes, out=totals[1:])
    return np.asarray(totals[ends] - totals[starts])


def _symbols(words: Words, positions: Array, lengths: Counts) -> list[str]:
    """Make strings of the words at `positions`, with `lengths[i]` of them in string `i`.

    A character stands for each word, and is repeated for a number.
    """
    is_number = words.data[words.starts[positions]] - ord("0") < 10
    weights = np.where(is_number, NUMBER_WEIGHT, 1)
    code_points = np.repeat((words.hashes[positions] >> 12) + 0x10000, weights)
    text = code_points.astype("<u4").tobytes().decode("utf-32-le")
    bounds = running_total(weights)[running_total(lengths)]
    return [text[start:end] for start, end in pairwise(bounds.tolist())]


def _spellings(texts: Sequence[str]) -> tuple[Array, list[str]]:
    """Each text, and again with `don't` as `dont`. Returns their positions in `texts` too."""
    owners, spellings = [], []
    for at, text in enumerate(texts):
        for spelling in dict.fromkeys([text, _INNER_PUNCTUATION.sub("", text)]):
            owners.append(at)
            spellings.append(spelling)
    return np.array(owners), spellings


def _items_sharing(ngrams: Array, items: Array) -> Counts:
    """For each n-gram, how many distinct `items` have it. All have shape (n-grams,)."""
    order = stable_order(ngrams)
    ordered = ngrams[order]
    groups = np.cumsum(run_starts(ordered)) - 1
    counts = np.empty(len(ngrams), np.int64)
    counts[order] = np.bincount(distinct(groups << 32 | items[order]) >> 32)[groups]
    return counts


def _index_benchmark(items: Items) -> tuple[Patterns, Seeds]:
    """Make the patterns and seeds of one benchmark.

    A word is a pattern's own unless it lies in an n-gram that many items share. With enough such
    words, only they are compared and edits are allowed. Otherwise all words must be there.
    """
    texts, spellings = _spellings(list(items.rows_by_text))
    words = split_words(from_strings(spellings).view(pa.binary()))
    firsts, lengths = words.bounds[:-1], np.diff(words.bounds)
    numbers = np.arange(len(texts))
    word_owners = np.repeat(numbers, lengths)
    positions = ranges(firsts, np.maximum(lengths - NGRAM + 1, 0))
    ngrams, owners = ngram_hashes(words.hashes)[positions], word_owners[positions]
    first_rows = np.array([min(rows) for rows in items.rows_by_text.values()])
    sharing = _items_sharing(ngrams, first_rows[texts[owners]])

    is_shared = sharing >= items.many
    is_own = np.ones(len(words.hashes), bool)
    for step in range(NGRAM):
        is_own[positions[is_shared] + step] = False
    own_words = np.bincount(word_owners[is_own], minlength=len(texts))
    sizes = np.array([word_count(text) for text in items.rows_by_text])[texts]
    own_sizes = np.minimum(sizes * own_words // np.maximum(lengths, 1), own_words)
    allows_edits = own_sizes >= LEAST_EDITED_WORDS
    is_compared = is_own | ~allows_edits[word_owners]
    symbols = _symbols(
        words, np.flatnonzero(is_compared), np.where(allows_edits, own_words, lengths)
    )

    # A pattern that must be whole needs only its rarest n-gram. One that has none uses its sum.
    is_seed = allows_edits[owners] & ~is_shared
    by_rarity = stable_order(owners * len(texts) + sharing - 1)
    is_seed[by_rarity[run_starts(owners[by_rarity])]] = True
    chosen = np.flatnonzero(is_seed)
    chosen = chosen[stable_order(ngrams[chosen])]
    chosen = chosen[run_starts(ngrams[chosen]) | run_starts(owners[chosen])]
    sums = _sums(words.hashes, firsts, words.bounds[1:])
    short = np.flatnonzero((lengths > 0) & (lengths < NGRAM))
    offsets = positions[chosen] - firsts[owners[chosen]]
    seeds = Seeds(
        hashes=np.append(ngrams[chosen], sums[short]),
        patterns=np.append(owners[chosen], short).astype(np.int32),
        positions=np.append(offsets, np.zeros_like(short)).astype(np.int32),
    )
    patterns = Patterns(
        texts=texts,
        lengths=lengths,
        sums=sums,
        symbols=np.array(symbols, object),
        edits=np.where(allows_edits, own_words // WORDS_PER_EDIT, 0),
        least_hits=np.bincount(seeds.patterns, minlength=len(texts)) // _SEEDS_PER_HIT,
        must_fill=np.minimum(sizes, lengths) < NGRAM,
    )
    return patterns, seeds
