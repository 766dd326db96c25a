"""Sizes as typed (shares, rows, spans), and the exact row counts that they come to."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import floor
from typing import Literal, NamedTuple

from splitcli.errors import UsageError, counted, quote

_DECIMAL = r"(?:\d{1,99}(?:\.\d{0,99})?|\.\d{1,99})(?:e-?\d{1,2})?"
_SECONDS: dict[str, Fraction | int] = {
    "ms": Fraction(1, 1000),
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["min", "minute"], 60),
    **dict.fromkeys(["h", "hour"], 3600),
    **dict.fromkeys(["d", "day"], 86400),
    **dict.fromkeys(["w", "week"], 7 * 86400),
}
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "year": 12}


class Size(NamedTuple):
    amount: Fraction
    unit: Literal["share", "rows", "seconds", "months", "units"]

    @property
    def is_span(self) -> bool:
        return self.unit not in ("share", "rows")

    def rows_of(self, total: int) -> Fraction:
        return self.amount * total if self.unit == "share" else self.amount


def parse_size(text: str, flag: str) -> Size:
    match = re.fullmatch(rf"({_DECIMAL}) ?(%|[a-z]*)", text.strip().lower())
    if match and (amount := Fraction(match[1])) > 0:
        suffix = match[2] if match[2] in _SECONDS else match[2].removesuffix("s")
        if not suffix and match[1].isdigit():
            return Size(amount, "rows")
        if suffix in ("", "%") and (share := amount / (100 if suffix else 1)) < 1:
            return Size(share, "share")
        if suffix in _SECONDS:
            return Size(amount * _SECONDS[suffix], "seconds")
        if suffix in _MONTHS and (amount * _MONTHS[suffix]).denominator == 1:
            return Size(amount * _MONTHS[suffix], "months")
        if suffix in ("u", "unit"):
            return Size(amount, "units")
    raise UsageError(
        f"{flag} {quote(text)} is not a size. Give a share between 0 and 1 (0.2, 20%), "
        "a number of rows (200) or, by time, a span (90min, 12h, 30d, 2w, 6mo, 1y)."
    )


def parse_ratios(text: str) -> list[Fraction]:
    terms = [term.strip().removesuffix("%") for term in re.split("[:,/]", text)]
    if len(terms) not in (2, 3) or not all(re.fullmatch(_DECIMAL, term) for term in terms):
        raise UsageError(f"--ratios {quote(text)} needs two or three numbers, such as 70:15:15.")
    weights = [Fraction(term) for term in terms]
    if min(weights) == 0:
        raise UsageError(f"--ratios {quote(text)} would leave a part empty: drop the 0.")
    total = sum(weights, Fraction(0))
    if max(weights) < 1 and abs(total - 1) > Fraction(1, 100):
        raise UsageError(f"--ratios {quote(text)} sums to {float(total):g}, not 1.")
    return [weight / total for weight in weights]


def apportion(weights: Sequence[Fraction | int], total: int) -> list[int]:
    """Whole numbers in proportion, by largest remainder, ties to the earlier."""
    whole = sum(weights)
    exact = [Fraction(weight) * total / whole for weight in weights]
    counts = [floor(share) for share in exact]
    by_remainder = sorted(range(len(exact)), key=lambda part: counts[part] - exact[part])
    for part in by_remainder[: total - sum(counts)]:
        counts[part] += 1
    return counts


def none_empty(weights: Sequence[Fraction | int], total: int) -> list[int]:
    """Like `apportion`, but an empty part takes a row from the largest."""
    if total < len(weights):
        raise UsageError(f"{counted(total, 'row')} can't fill {len(weights):,} parts.")
    counts = apportion(weights, total)
    while 0 in counts:
        counts[counts.index(max(counts))] -= 1
        counts[counts.index(0)] = 1
    return counts


def exact_rows(sizes: Mapping[str, Size | None], total: int) -> list[Fraction]:
    """Each part's rows before rounding. Parts with no size share what is left."""
    given = {part: size.rows_of(total) for part, size in sizes.items() if size}
    left, takers = total - sum(given.values()), len(sizes) - len(given)
    if left < 0 or (left == 0 and takers):
        raise UsageError(
            f"The sizes come to {float(total - left):,.10g} of {counted(total, 'row')}, which "
            "leaves nothing for the rest. Lower --train-size, --val-size or --test-size."
        )
    if left and not takers:
        raise UsageError(
            f"The sizes leave {float(left):,.10g} of {counted(total, 'row')} in no part. "
            "Leave out --train-size: train takes the rest."
        )
    return [given[part] if part in given else Fraction(left, takers) for part in sizes]
