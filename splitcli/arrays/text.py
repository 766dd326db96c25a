"""Any Arrow value as text."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    encode,
    from_strings,
    offsets_of,
    present,
    scalar,
    take,
    to_arrow,
)
from splitcli.arrays.dumping import dumped, in_python, spell

MISSING = r"(?i:|na|n/a|nan|null|none|<na>|-|\?|#n/a|\\n)"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
# A whole cell that looks like a date, with or without a time of day, for RE2 or `re`. It captures
# nothing. Only the parser in columns/ can tell whether the cell is a date.
DATE_SHAPE = (
    r"(?:(?:\d{4}[-/]\d\d|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    rf"|(?:\d\d?[ .-]+)?{_MONTH_NAME}[ .-]+(?:\d\d?,? +)?\d{{1,4}})"
    r"(?:(?:,? +|[Tt])\d[\d:.,+ -]*(?i:z|utc|gmt|[ap]m)?)?)"
)
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")


def plain(array: pa.Array) -> pa.Array:
    """The values without a dictionary or an extension type around them."""
    if isinstance(array.type, pa.BaseExtensionType):
        return plain(array.storage)
    is_coded = pa.types.is_dictionary(array.type)
    return plain(pc.take(array.dictionary, array.indices)) if is_coded else array


def is_bytes(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def is_ascii(array: pa.Array) -> bool:
    return bool(offsets_of(array)[0].max(initial=0) < 128)


def as_text(array: pa.Array) -> pa.Array:
    """Strings, with nulls kept. Bytes that aren't UTF-8 become `\\xNN`, so they stay distinct."""
    if array.type == pa.uuid():
        spelled = from_strings(list(map(str, array.to_pylist())))
        return pc.take(spelled, to_arrow(np.arange(len(array)), present(array)))
    array = plain(array)
    kind = array.type
    if pa.types.is_nested(kind):
        return pc.take(dumped(array), to_arrow(np.arange(len(array)), present(array)))
    if pa.types.is_float16(kind):
        array = array.cast(pa.float32())
    try:
        return pc.cast(array, pa.string())
    except pa.ArrowInvalid:
        codes, cells = encode(array)
        spelled = [spell(cell or b"") for cell in in_python(cells)]
        return take(from_strings(spelled), codes)


def trimmed(array: pa.Array) -> pa.Array:
    """Text as labels and keys compare it: no outer spaces, accents composed, null as empty."""
    text = as_text(array)
    if text.null_count:
        text = pc.coalesce(text, scalar(""))
    if is_ascii(text):
        return pc.ascii_trim_whitespace(text)
    return pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFC"))


def is_undecoded(text: str) -> bool:
    return bool(_ESCAPED_BYTE.search(text))
