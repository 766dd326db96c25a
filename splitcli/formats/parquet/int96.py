"""Spark's INT96 times. pyarrow silently wraps one that overflows its unit, and cuts a finer one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from splitcli.arrays.bridge import Array, present, to_numpy
from splitcli.errors import InputError
from splitcli.formats.arrow import leaves

if TYPE_CHECKING:
    from splitcli.formats.parquet.source import Parquet

_MILLISECONDS_IN_RANGE = {"ns": 2**63 // 10**6 - 1, "us": 2**63 // 10**3 - 1}


def int96_columns(footer: Any) -> list[int]:
    import pyarrow.parquet as pq

    stored = pq.ParquetSchema(footer)  # `footer.schema` makes a cycle, which keeps it in memory
    return [at for at in range(len(stored)) if stored.column(at).physical_type == "INT96"]


def _times(source: "Parquet", unit: str) -> Iterator[Array]:
    groups = range(len(source.groups))
    with source.reader(unit) as reader:
        for batch in reader.iter_batches(1 << 18, groups, source.int96):
            for leaf in (leaf for column in batch.columns for leaf in leaves(column)):
                yield to_numpy(leaf)[present(leaf)]


def exact_unit(source: "Parquet") -> str:
    """The unit in which every time of the file can be read unchanged."""
    farthest = max((np.abs(times).max(initial=0) for times in _times(source, "ms")), default=0)
    if farthest <= _MILLISECONDS_IN_RANGE["ns"]:
        return "ns"
    pairs = zip(_times(source, "us"), _times(source, "ns"), strict=True)
    is_whole = ((micro * 1000 == nano).all() for micro, nano in pairs)
    if farthest <= _MILLISECONDS_IN_RANGE["us"] and all(is_whole):
        return "us"
    raise InputError(
        f"{source.name} has an INT96 time that can't be carried exactly: it fits neither "
        "nanoseconds nor microseconds. Write the file again with INT64 timestamps."
    )
