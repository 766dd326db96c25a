"""Reading a plain command line without loading Typer, which takes as long as a small split.

Help, completion and anything unusual or wrong are left to Typer. Both read one table of options.
"""

from typing import Any

from splitcli.cli.options import OPTIONS, flags_of
from splitcli.cli.usage import HELP, usage_of


def parse(arguments: list[str]) -> tuple[list[str], dict[str, Any]] | None:
    """The paths and the options, or None if Typer must look at it."""
    if not arguments or arguments[0] not in HELP:
        return None
    names = usage_of(arguments[0]).options
    options: dict[str, Any] = {
        name: False if OPTIONS[name].kind is bool else None for name in names
    }
    named = {flag: name for name in names for flag in flags_of(name) if "/" not in flag}
    paths, words = [], iter(arguments[1:])
    for word in words:
        if word == "-" or not word.startswith("-"):
            paths.append(word)
        elif (name := named.get(word)) is None:
            return None
        elif (kind := OPTIONS[name].kind) is bool:
            options[name] = True
        elif (value := next(words, None)) is None:
            return None
        elif kind == list[str] | None:
            options[name] = [*(options[name] or ()), value]
        elif kind == str | None:
            options[name] = value
        elif value.isascii() and value.isdigit() and len(value) < 30:
            options[name] = int(value)
        else:
            return None
    return (paths, options) if paths else None
