"""Spark's INT96 times. pyarrow silently wraps one that overflows its unit, and cuts a finer one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import present, to_numpy
from splitcli.arrays.types import Array
from splitcli.errors import InputError
from splitcli.formats.arrow import leaves, map_children

if TYPE_CHECKING:
    from splitcli.formats.parquet.source import Parquet

_MILLISECONDS_IN_RANGE = {"ns": 2**63 // 10**6 - 1, "us": 2**63 // 10**3 - 1}


def int96_columns(stored: Any) -> list[int]:
    """Their positions in pyarrow's `ParquetSchema`."""
    return [at for at in range(len(stored)) if stored.column(at).physical_type == "INT96"]


def with_plain_int64(kind: pa.DataType, is_int96: Iterator[bool]) -> pa.DataType:
    """The type with its INT64 timestamps as integers. `is_int96` has a flag for each leaf.

    Arrow writes every timestamp as INT96 or none, so this is how a file comes to hold both kinds.
    """
    if isinstance(kind, pa.BaseExtensionType):
        storage = with_plain_int64(kind.storage_type, is_int96)
        return kind if storage == kind.storage_type else storage
    if kind.num_fields:
        return map_children(kind, lambda child: with_plain_int64(child, is_int96))
    stays = next(is_int96)
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.int64() if pa.types.is_timestamp(values) and not stays else kind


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
