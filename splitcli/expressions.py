"""The syntax of column expressions: calls such as `both(site,id)`, and paths such as `a[0].b`."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple


class Signature(NamedTuple):
    columns: int | None  # how many columns come first; None for two or more
    has_setting: bool  # whether a last argument follows that is not a column
    example: str


SIGNATURES = {
    "both": Signature(None, False, "both(site,patient)"),
    "either": Signature(None, False, "either(source,target)"),
    "match": Signature(1, True, "match(file,^(.+)_tile)"),
    "contents": Signature(1, False, "contents(path)"),
    "grid": Signature(2, True, "grid(lat,lon,25km)"),
    "time": Signature(None, False, "time(year,month=mnth)"),
}

_OPENING = re.compile(rf"({'|'.join(SIGNATURES)})\(")
_KEYWORD = re.compile(r"([a-z]+)=")
_SPACES = re.compile(r"\s*")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"\s*(?=[,)])')  # as in CSV
_BARE = re.compile(r'(?:[^,"()]|\([^()]*\))+')
# In a regular expression, a parenthesis that is escaped or in a class opens and closes nothing.
_PATTERN_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|[()]", re.DOTALL)
_NEEDS_QUOTES = re.compile(r'[,"=()]|^\s|\s$|^$')
_STEP = re.compile(r"\.([^.\[]+)|\['([^']*)'\]|\[(-?[0-9]{1,9})\]")

Steps = tuple[str | int, ...]  # keys and list positions, outermost first


class Argument(NamedTuple):
    keyword: str | None
    value: str

    def __str__(self) -> str:
        value = self.value
        if _NEEDS_QUOTES.search(value) and parse_call(value) is None:
            value = '"' + value.replace('"', '""') + '"'
        return f"{self.keyword}={value}" if self.keyword else value


class Call(NamedTuple):
    """A function of some columns. Its `str` is the expression, which `parse_call` reads back."""

    function: str
    arguments: tuple[Argument, ...]

    def __str__(self) -> str:
        if self.function == "match":
            unquoted = f"match({self.arguments[0]},{self.setting})"
            if parse_call(unquoted) == self:
                return unquoted
        return f"{self.function}({','.join(map(str, self.arguments))})"

    @property
    def values(self) -> list[str]:
        return [argument.value for argument in self.arguments]

    @property
    def columns(self) -> list[str]:
        """The arguments that name columns, each of which may be an expression."""
        return self.values[: SIGNATURES[self.function].columns]

    @property
    def setting(self) -> str:
        return self.arguments[-1].value

    @property
    def fits_signature(self) -> bool:
        columns, has_setting, _ = SIGNATURES[self.function]
        if columns is None:
            return len(self.arguments) > 1
        return len(self.arguments) == (columns + 1 if has_setting else columns)


class FieldPath(NamedTuple):
    column: str
    steps: Steps


def function_of(text: str) -> str | None:
    """The function that the text begins to call, whether or not the rest is well formed."""
    opening = _OPENING.match(text)
    return opening[1] if opening else None


def parse_call(text: str) -> Call | None:
    """The call that the text spells, or None if it is not one."""
    try:
        call, end = _read_call(text, 0)
    except ValueError, RecursionError:
        return None
    return call if end == len(text) else None


def _read_call(text: str, start: int) -> tuple[Call, int]:
    """Return the call at `start` and the position after it, or raise `ValueError`."""
    opening = _expect(_OPENING, text, start)
    function = opening[1]
    position = opening.end()
    arguments: list[Argument] = []
    while True:
        position = _expect(_SPACES, text, position).end()
        keyword = _KEYWORD.match(text, position) if function == "time" else None
        if keyword:
            position = keyword.end()
        is_pattern = function == "match" and len(arguments) == 1
        value, position = _read_value(text, position, is_pattern)
        arguments.append(Argument(keyword[1] if keyword else None, value))
        position = _expect(_SPACES, text, position).end()
        if text.startswith(")", position):
            return Call(function, tuple(arguments)), position + 1
        if not text.startswith(",", position):
            raise ValueError(text)
        position += 1


def _read_value(text: str, start: int, is_pattern: bool) -> tuple[str, int]:
    if quoted := _QUOTED.match(text, start):
        return quoted[1].replace('""', '"'), quoted.end()
    if is_pattern:
        end = _pattern_end(text, start)
        return text[start:end], end
    if _OPENING.match(text, start):
        _, end = _read_call(text, start)
    else:
        end = _expect(_BARE, text, start).end()
    return text[start:end].rstrip(), end


def _pattern_end(text: str, start: int) -> int:
    """The position of the first closing parenthesis that the pattern did not open."""
    depth = 0
    for token in _PATTERN_TOKEN.finditer(text, start):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            if depth == 0:
                return token.start()
            depth -= 1
    raise ValueError(text)


def _expect(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    found = pattern.match(text, position)
    if found is None:
        raise ValueError(text)
    return found


def parse_argument(text: str) -> Argument:
    """One option's value, `COL` or `keyword=COL`, in which nothing is quoted."""
    found = re.fullmatch(r"([a-z]+)=(.+)", text, re.DOTALL)
    return Argument(found[1], found[2]) if found else Argument(None, text)


def parse_path(text: str, columns: Collection[str]) -> FieldPath | None:
    """Split a path into the longest of the stored `columns` that begins it, and steps into that."""
    for mark in reversed(list(re.finditer(r"[.\[]", text))):
        column, rest = text[: mark.start()], text[mark.start() :]
        if column in columns and not _STEP.sub("", rest):
            steps = (int(at) if at else key or quoted for key, quoted, at in _STEP.findall(rest))
            return FieldPath(column, tuple(steps))
    return None


def spell_step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if re.fullmatch(r"[^.\[]+", step) else f"['{step}']"


def stored_columns(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns to read for these names, each once, given a table's stored `columns`.

    An expression gives way to the columns that it reads. Any other name stands for itself.
    """
    needed: list[str] = []
    for name in names:
        if name in columns:
            needed.append(name)
        elif call := parse_call(name):
            needed += stored_columns(call.columns, columns)
        else:
            path = parse_path(name, columns)
            needed.append(path.column if path else name)
    return list(dict.fromkeys(needed))
