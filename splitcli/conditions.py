"""The syntax of `--hold-out`: `[PART:]COL=A,B`, or a comparison such as `year>=2020`."""

import csv
import re
from typing import NamedTuple

from splitcli.errors import UsageError, quote

# A column may be an expression, within whose brackets no sign counts.
_CONDITION = re.compile(
    r"(?:([^:=<>(]*):)?((?:[^=<>(!]|\(.*?\))+?)\s*(<=|>=|==|=|<|>)\s*([^=<>\s].*)", re.DOTALL
)
EXAMPLES = "site=Oslo,Bergen or 'year>=2020' or shifted:site=Oslo"


class Condition(NamedTuple):
    part: str  # where the rows that match go
    column: str
    operator: str  # one of = < <= > >=
    values: tuple[str, ...]  # one, unless the operator is =


def parse_condition(text: str) -> Condition:
    found = _CONDITION.fullmatch(text.strip())
    if found is None:
        raise UsageError(f"--hold-out {quote(text)} is not a condition. For example: {EXAMPLES}")
    part, column, operator, rest = found.groups()
    values = [rest]
    if operator in ("=", "=="):  # a value that has a comma is quoted as in CSV
        operator, values = "=", next(csv.reader([rest], skipinitialspace=True))
    return Condition("test" if part is None else part, column.strip(), operator, tuple(values))
