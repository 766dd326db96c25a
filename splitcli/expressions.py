"""The syntax of column expressions, such as `time(year,month=mnth)`."""

import re
from typing import NamedTuple

_CALL = re.compile(r"([a-z]+)\((.+)\)", re.DOTALL)
# A value is bare, or in double quotes as in CSV.
_ARGUMENT = re.compile(r'\s*(?:([a-z]+)=)?(?:"((?:[^"]|"")*)"|([^,"]+?))\s*(?:,|\Z)')
_NEEDS_QUOTES = re.compile(r'[,"=()]|^\s|\s$|^$')


class Argument(NamedTuple):
    keyword: str | None
    value: str

    def __str__(self) -> str:
        value = self.value
        if _NEEDS_QUOTES.search(value):
            value = '"' + value.replace('"', '""') + '"'
        return f"{self.keyword}={value}" if self.keyword else value


class Call(NamedTuple):
    """A function of some columns. Its `str` is the expression, which `parse_call` reads back."""

    function: str
    arguments: tuple[Argument, ...]

    def __str__(self) -> str:
        return f"{self.function}({','.join(map(str, self.arguments))})"

    @property
    def values(self) -> list[str]:
        return [argument.value for argument in self.arguments]


def parse_call(text: str) -> Call | None:
    """The call that the text spells, or None if it is not one."""
    call = _CALL.fullmatch(text)
    if call is None:
        return None
    arguments, position = [], 0
    while position < len(call[2]):
        found = _ARGUMENT.match(call[2], position)
        if found is None:
            return None
        keyword, quoted, bare = found.groups()
        arguments.append(Argument(keyword, bare or quoted.replace('""', '"')))
        position = found.end()
    return Call(call[1], tuple(arguments))


def parse_argument(text: str) -> Argument:
    """One option's value, `COL` or `keyword=COL`, in which nothing is quoted."""
    found = re.fullmatch(r"([a-z]+)=(.+)", text, re.DOTALL)
    return Argument(found[1], found[2]) if found else Argument(None, text)
