"""Hashes of cells that see through spelling. Each cell is judged on its own."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    encode,
    from_offsets,
    keep,
    matches,
    offsets_of,
    present,
    replace_where,
    scalar,
    to_numpy,
)
from splitcli.arrays.hashing import hash_values, hash_words
from splitcli.arrays.text import MISSING, as_text, is_ascii, plain
from splitcli.arrays.types import Array

_NUMBER = r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity|nan))"
_LONGEST_NUMBER = 40  # characters; a date or a time is no longer
_NOTHING = np.uint64(0x082EFA98EC4E6C89)
_BEGINS_NUMBER = np.isin(np.arange(256), tuple(b"+-.0123456789iInN"))
_FLAG_RULES = (("^true$", "true"), ("^false$", "false"))
_TIME = r"(?i)\d{4}-\d\d-\d\d[t ]\d\d:\d\d:\d\d.*"
_TIME_RULES = (
    (r"^(.{10})[T ](\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0*)?(?:Z|\+00:?00)?$", r"\1 \2\3"),
    (r"^(.{10}) 00:00:00$", r"\1"),
)


def _of_numbers(values: Array, lanes: int) -> Array:
    hashes = hash_words((values.astype(np.float64) + 0.0).view(np.uint64), lanes)
    hashes[:, values != values] = _NOTHING
    return hashes


def _are_codes(text: pa.Array, loose: bool) -> Array:
    """Digits that a float would spoil: long ids and, unless loose, `007`."""
    data, offsets = offsets_of(text)
    lengths = np.diff(offsets)
    maybe = lengths > 15
    if not loose:
        first, second = (data.take(offsets[:-1] + at, mode="clip") for at in (0, 1))
        maybe |= (lengths > 1) & (first == ord("0")) & (second != ord("."))
    return matches(text, r"-?\d+", among=maybe)


def _loosened(text: pa.Array) -> pa.Array:
    text = pc.ascii_lower(pc.coalesce(text, scalar("")))
    if not is_ascii(text):
        # Unicode folding is slow, and long texts are also compared word by word.
        is_short = np.diff(offsets_of(text)[1]) < 256
        folded = pc.utf8_lower(pc.utf8_normalize(keep(text, is_short), "NFKC"))
        text = replace_where(text, is_short, folded)
    data, offsets = offsets_of(text)
    is_space = data <= ord(" ")
    offsets = offsets - np.searchsorted(np.flatnonzero(is_space), offsets)
    text = from_offsets(data[~is_space], offsets).view(pa.string())
    has_comma = matches(text, r"[-+]?\d+,\d+")
    return replace_where(text, has_comma, pc.replace_substring(keep(text, has_comma), ",", "."))


def _respelled(text: pa.Array, flags: Array, rules: Sequence[tuple[str, str]]) -> pa.Array:
    if not flags.any():
        return text
    some = keep(text, flags)
    for pattern, replacement in rules:
        some = pc.replace_substring_regex(some, f"(?i){pattern}", replacement)
    return replace_where(text, flags, some)


def _of_text(text: pa.Array, lanes: int, loose: bool) -> Array:
    data, offsets = offsets_of(text)
    lengths, data = np.diff(offsets), data if len(data) else np.zeros(1, np.uint8)
    # Patterns are slow, so a few bytes of each cell rule most of them out.
    first, fifth, eleventh = (data.take(offsets[:-1] + at, mode="clip") for at in (0, 4, 10))
    has_date = (lengths >= 19) & (fifth == ord("-"))
    is_usual = has_date & (lengths == 19) & (eleventh == ord(" "))
    is_number = matches(text, _NUMBER, among=_BEGINS_NUMBER.take(first) & ~is_usual)
    is_number[is_number] = ~_are_codes(keep(text, is_number), loose) if is_number.any() else False
    has_date &= ~is_usual | to_numpy(pc.ends_with(text, "00:00:00"))
    spelled = _respelled(text, matches(text, _TIME, among=has_date), _TIME_RULES)
    spelled = _respelled(spelled, matches(text, "(?i)true|false", among=lengths < 7), _FLAG_RULES)
    hashes = hash_values(spelled, lanes)
    hashes[:, is_number] = _of_numbers(to_numpy(keep(text, is_number).cast(pa.float64())), lanes)
    hashes[:, matches(text, MISSING, among=lengths < 5) | ~present(text)] = _NOTHING
    return hashes


def hash_by_value(array: pa.Array, lanes: int, loose: bool = False) -> Array:
    """Alike for a value in any format: `1.50` and 1.5, `NA` and null, a date and its text.

    `loose` also sets aside case and spaces.
    """
    array = plain(array)
    if pa.types.is_float64(array.type) or pa.types.is_integer(array.type):
        values = np.where(present(array), to_numpy(array), np.nan)
        if pa.types.is_float64(array.type) or not (np.abs(values) >= 1e14).any():
            return _of_numbers(values, lanes)
    if pa.types.is_timestamp(array.type) and array.type.tz:
        array = array.cast(pa.timestamp(array.type.unit))
    text = as_text(array)
    try:
        text[:16].cast(pa.float64())  # a failed cast is slow on many values
        if not text.null_count and not _are_codes(text, loose).any():
            return _of_numbers(to_numpy(text.cast(pa.float64())), lanes)
    except pa.ArrowInvalid:
        pass
    codes, text = encode(text)
    text = _loosened(text) if loose else text
    return _of_text(text, lanes, loose).take(codes, axis=1)


def beginnings(array: pa.Array, most: int) -> pa.Array:
    """Long texts cut to about `most` characters, so that loosely equal ones stay loosely equal."""
    array = plain(array)
    if array.type not in (pa.binary(), pa.string()) or not len(array):
        return array
    if np.diff(offsets_of(array)[1]).max() <= _LONGEST_NUMBER:
        return array
    text = as_text(array)
    cut = _loosened(pc.utf8_slice_codeunits(text, 0, 4 * _LONGEST_NUMBER))
    is_mostly_spaces = to_numpy(pc.utf8_length(cut)) <= _LONGEST_NUMBER + most
    cut = replace_where(cut, is_mostly_spaces, _loosened(keep(text, is_mostly_spaces)))
    return pc.utf8_slice_codeunits(cut, 0, _LONGEST_NUMBER + most)
