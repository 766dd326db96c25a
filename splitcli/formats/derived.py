"""Derived columns: computed from stored ones during a scan, and never written.

A derived column's name is its expression, so it can stand wherever a column's name does. To add a
kind, write a function from a `Call` to a `DerivedColumn`, and list it in `_FUNCTIONS`.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from splitcli.expressions import Call, parse_call
from splitcli.formats.time_fields import TIME_FIELDS, join_time_fields


class DerivedColumn(NamedTuple):
    """`compute` takes an array of shape (rows,) for each of `inputs`, and returns one such array.

    A row's value depends on that row alone, since batches are cut anywhere.
    """

    name: str
    inputs: Sequence[str]
    compute: Callable[[Sequence[pa.Array]], pa.Array]


def _time(call: Call) -> DerivedColumn | None:
    fields = [argument.keyword or argument.value.lower() for argument in call.arguments]
    if not set(fields) <= set(TIME_FIELDS):
        return None
    return DerivedColumn(str(call), call.values, partial(join_time_fields, fields))


_FUNCTIONS: dict[str, Callable[[Call], DerivedColumn | None]] = {"time": _time}


def derived_column(name: str, columns: Collection[str]) -> DerivedColumn | None:
    """What the name computes from the stored `columns`, if anything. A stored name wins."""
    call = parse_call(name)
    if call is None or call.function not in _FUNCTIONS or name in columns:
        return None
    derived = _FUNCTIONS[call.function](call)
    if derived is None or not all(column in columns for column in derived.inputs):
        return None
    return derived


def stored_columns(names: Iterable[str], columns: Collection[str]) -> list[str]:
    """The columns to read for these names, each once: a derived one gives way to its inputs."""
    needed: list[str] = []
    for name in names:
        derived = derived_column(name, columns)
        needed += derived.inputs if derived else [name]
    return list(dict.fromkeys(needed))
