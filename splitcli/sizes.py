"""The parts of a split: their codes, their sizes as typed, and the rows that those come to."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from math import floor
from typing import Literal, NamedTuple

from splitcli.errors import UsageError, counted, quote
from splitcli.parts import ROLES, require_part_names, usual_parts

TRAIN, VAL, TEST = range(3)  # fingerprints and ledgers store these codes
_ROLE_CODES = {"train": TRAIN, "val": VAL, "test": TEST}
_DECIMAL = r"(?:\d{1,99}(?:\.\d{0,99})?|\.\d{1,99})(?:e-?\d{1,2})?"
_NUMBER = re.compile(_DECIMAL)
_SECONDS: dict[str, Fraction | int] = {
    "ms": Fraction(1, 1000),
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["min", "minute"], 60),
    **dict.fromkeys(["h", "hour"], 3600),
    **dict.fromkeys(["d", "day"], 86400),
    **dict.fromkeys(["w", "week"], 7 * 86400),
}
_MONTHS = {"mo": 1, "month": 1, "q": 3, "quarter": 3, "y": 12, "year": 12}


def codes_for_parts(names: Iterable[str]) -> dict[str, int]:
    """Each part's code, in the order given: train 0, val 1, test 2, and the others 3, 4, ..."""
    others = itertools.count(len(_ROLE_CODES))
    return {name: _ROLE_CODES[name] if name in _ROLE_CODES else next(others) for name in names}


class Size(NamedTuple):
    """A share of the rows, a number of rows or a span of time. "units" are a numeric column's."""

    amount: Fraction
    unit: Literal["share", "rows", "seconds", "months", "units"]

    @property
    def is_span(self) -> bool:
        return self.unit not in ("share", "rows")

    def rows_of(self, total: int) -> Fraction:
        return self.amount * total if self.unit == "share" else self.amount


def parse_size(text: str, flag: str) -> Size:
    """Parse "0.2", "20%", "200" or "30d". `flag` names the option in an error."""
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


def parse_ratios(text: str) -> dict[str, Fraction]:
    """Parse weights such as "70:15:15" or "train=80,calib=20" into shares by part."""
    source, example = f"--ratios {quote(text)}", "train=60,val=15,calib=10,test=15"
    pairs = [term.rpartition("=") for term in re.split("[:,]" if "=" in text else "[:,/]", text)]
    terms = [weight.strip().removesuffix("%") for _, _, weight in pairs]
    names = [name.strip() for name, sign, _ in pairs if sign]
    if not names and len(terms) <= len(ROLES):
        names = [str(part) for part in usual_parts(len(terms))]
    if len(terms) < 2 or len(names) != len(terms) or not all(map(_NUMBER.fullmatch, terms)):
        raise UsageError(
            f"{source} needs two or three numbers, such as 70:15:15, or a name and a number for "
            f"each part, such as {example}."
        )
    require_part_names(names, source, example)
    if names[0] in ROLES[1:] or "train" in names[1:]:
        raise UsageError(f"{source} must begin with the part to train on, as in {example}.")
    weights = [Fraction(term) for term in terms]
    if min(weights) == 0:
        raise UsageError(f"--ratios {quote(text)} would leave a part empty: drop the 0.")
    total = sum(weights, Fraction(0))
    if max(weights) < 1 and abs(total - 1) > Fraction(1, 100):
        raise UsageError(f"--ratios {quote(text)} sums to {float(total):g}, not 1.")
    return {name: weight / total for name, weight in zip(names, weights, strict=True)}


def apportion(weights: Sequence[Fraction | int], total: int) -> list[int]:
    """Divide `total` in proportion by the largest remainder method. Ties go to the earlier."""
    whole = sum(weights)
    exact = [Fraction(weight) * total / whole for weight in weights]
    counts = [floor(share) for share in exact]
    by_remainder = sorted(range(len(exact)), key=lambda part: counts[part] - exact[part])
    for part in by_remainder[: total - sum(counts)]:
        counts[part] += 1
    return counts


def apportion_nonempty(weights: Sequence[Fraction | int], total: int) -> list[int]:
    """Like `apportion`, but an empty part takes a row from the largest."""
    if total < len(weights):
        raise UsageError(f"{counted(total, 'row')} can't fill {len(weights):,} parts.")
    counts = apportion(weights, total)
    while 0 in counts:
        counts[counts.index(max(counts))] -= 1
        counts[counts.index(0)] = 1
    return counts


def exact_rows(sizes: Mapping[str, Size | None], total: int) -> list[Fraction]:
    """Each part's rows before rounding. Parts with no size share what is left, if any do."""
    given = {part: size.rows_of(total) for part, size in sizes.items() if size}
    left = total - sum(given.values())
    unsized = len(sizes) - len(given)
    if left < 0 or (left == 0 and unsized):
        raise UsageError(
            f"The sizes come to {float(total - left):,.10g} of {counted(total, 'row')}, which "
            "leaves nothing for the rest. Lower --train-size, --val-size or --test-size."
        )
    return [given[part] if part in given else Fraction(left, unsized) for part in sizes]


def leaves_rows_over(sizes: Mapping[str, Size | None], total: int) -> bool:
    """Whether every part has a share or a number of rows, and they come to less than `total`."""
    given = [size for size in sizes.values() if size and not size.is_span]
    return len(given) == len(sizes) and sum(size.rows_of(total) for size in given) < total
