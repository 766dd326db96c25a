"""What can go wrong, in words meant for the user."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class SplitError(Exception):
    """Any failure that is not a bug in splitcli."""


class UsageError(SplitError):
    """Options that are malformed, contradict each other or can't be met."""


class InputError(SplitError):
    """Data that can't be read, or not without guessing."""


class OutputError(SplitError):
    """A place that can't be written, or that holds something else."""


class Notice(NamedTuple):
    """A warning, with a code that scripts can rely on."""

    code: str
    message: str


def quote(value: object) -> str:
    text = str(value)
    return f"'{text if len(text) <= 60 else text[:57] + '...'}'"


def listing(values: Iterable[object], most: int = 8) -> str:
    names = list(values)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quote, names[:most])) + more


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def without_secrets(text: str) -> str:
    """Strip passwords and signed queries from every URL in the text."""
    if "://" not in text:
        return text
    # Azure writes container@account, which is an address and not a login.
    text = re.sub(r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!az://)(?<!zip://)[^\s/]*@", "", text)
    # A password may hold a slash. But a colon before a port, or the :: of a chain, begins none.
    text = re.sub(r"(?<=://)[^\s/:@]+:(?!:|\d+/)[^\s@]*@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)


def missing_extra(feature: str, extra: str) -> str:
    return (
        f"{feature} needs the '{extra}' extra (splitcli-ml[{extra}]). "
        f"In splitcli's checkout, run: pip install '.[{extra}]'"
    )
