"""Reading Parquet, a few row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, present, to_numpy
from splitcli.errors import InputError
from splitcli.formats.arrow import ArrowBatch, leaves, selected, takeable
from splitcli.formats.base import (
    Batch,
    FileSource,
    Output,
    Piece,
    Source,
    distinct_names,
    limit_columns,
)
from splitcli.formats.files import PARQUET_MAGIC, File
from splitcli.recipe import Reading

PIECE_BYTES = 16 << 20
_MOST_BATCH_BYTES = 96 << 20
_MOST_BATCH_ROWS = 1 << 20
_MILLISECONDS_IN_RANGE = {"ns": 2**63 // 10**6 - 1, "us": 2**63 // 10**3 - 1}


class Parquet(FileSource):
    formats = ("parquet",)
    format = "parquet"
    metadata: Any = None
    int96_unit = "ns"

    @staticmethod
    def claims(file: File) -> bool:
        is_named = file.origin.name.lower().endswith((".parquet", ".pq"))
        return file.head.startswith(PARQUET_MAGIC) or is_named

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        super().__init__(file, reading, like)
        with self.reader() as reader:
            self.metadata, self.schema = reader.metadata, reader.schema_arrow
        limit_columns(file, len(self.schema))
        self.names, self.written_names = distinct_names(self.schema.names), self.schema.names
        self.types = dict(zip(self.names, self.schema.types, strict=True))
        self.has_views = any("_view" in str(kind) for kind in self.schema.types)
        stored = self.metadata.schema
        self.int96 = [at for at in range(len(stored)) if stored.column(at).physical_type == "INT96"]
        if self.int96 and not self._fits_int96("ns"):
            if not self._fits_int96("us"):
                raise InputError(
                    f"{self.name} has an INT96 time that can't be carried exactly: it fits neither "
                    "nanoseconds nor microseconds. Write the file again with INT64 timestamps."
                )
            self.int96_unit = "us"
            with self.reader() as reader:
                self.schema = reader.schema_arrow

    @contextmanager
    def reader(
        self, unit: str | None = None, dictionaries: Sequence[str] = (), is_glance: bool = False
    ) -> Iterator[Any]:
        import pyarrow.parquet as pq

        place = self.file.plain
        try:
            with place.open() if place.remote else pa.OSFile(place.path) as stream:
                yield pq.ParquetFile(
                    stream,
                    metadata=self.metadata,
                    read_dictionary=dictionaries,
                    coerce_int96_timestamp_unit=unit or self.int96_unit,
                    pre_buffer=False,
                    buffer_size=1 << (16 if is_glance else 22 if place.remote else 20),
                    page_checksum_verification=True,
                )
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name} can't be read as Parquet: {error}") from error

    def _int96_times(self, unit: str) -> Iterator[Array]:
        groups = range(self.metadata.num_row_groups)
        with self.reader(unit) as reader:
            for batch in reader.reader.iter_batches(1 << 18, groups, self.int96):
                for leaf in (leaf for column in batch.columns for leaf in leaves(column)):
                    yield to_numpy(leaf)[present(leaf)]

    def _fits_int96(self, unit: str) -> bool:
        """pyarrow wraps a time that overflows its unit, and cuts one that is finer, silently."""
        limit = _MILLISECONDS_IN_RANGE[unit]
        if any(np.abs(times).max(initial=0) > limit for times in self._int96_times("ms")):
            return False
        pairs = zip(self._int96_times("us"), self._int96_times("ns"), strict=True)
        return unit == "ns" or all((micro * 1000 == nano).all() for micro, nano in pairs)

    def pieces(self) -> list[Piece]:
        groups = [self.metadata.row_group(at) for at in range(self.metadata.num_row_groups)]
        firsts = list(accumulate((group.num_rows for group in groups), initial=0))
        # Arrow can't join nested dictionaries from several row groups.
        joins = not any(kind.num_fields and "dictionary" in str(kind) for kind in self.schema.types)
        pieces: list[ParquetPiece] = []
        for at, group in enumerate(groups):
            if not (joins and pieces and pieces[-1].size < PIECE_BYTES):
                pieces.append(ParquetPiece(self, firsts[at]))
            pieces[-1].groups.append(at)
            pieces[-1].rows += group.num_rows
            # Runs and dictionaries make the stored size far less than the size once read.
            pieces[-1].size += max(group.total_byte_size, 6 * group.num_rows * group.num_columns)
        return [piece for piece in pieces if piece.rows]

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        from splitcli.formats.parquet_likeness import like_sources

        return like_sources([source for source in sources if isinstance(source, Parquet)], changed)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        from splitcli.formats.parquet_output import ParquetOutput

        return ParquetOutput(schema, {}, {})


class ParquetPiece(Piece):
    source: Parquet

    def __init__(self, source: Parquet, first_row: int) -> None:
        self.source, self.first_row = source, first_row
        self.groups: list[int] = []
        self.rows = self.size = 0

    def read(
        self, names: Sequence[str], dictionaries: Sequence[str] = (), most: int = _MOST_BATCH_ROWS
    ) -> Iterator[pa.RecordBatch]:
        source = self.source
        rows = max(1, min(most, self.rows * _MOST_BATCH_BYTES // self.size))
        # A repeated name can't be asked for, and a dotted one is taken for a path.
        by_name = source.names == source.schema.names and not any("." in name for name in names)
        asked = [name for name in dict.fromkeys(names) if name in source.types] if by_name else None
        with source.reader(None, dictionaries, is_glance=most < _MOST_BATCH_ROWS) as reader:
            for batch in reader.iter_batches(rows, self.groups, asked, use_threads=False):
                batch = batch if by_name else batch.rename_columns(source.names)
                yield takeable(batch) if source.has_views else batch

    def batches(self, names: Sequence[str], rows: Array | None = None) -> Iterator[Batch]:
        return (ArrowBatch(self.source, batch) for batch in selected(self.read(names), rows))

    def batch_with(self, others: Sequence[Piece], names: Sequence[str]) -> Batch | None:
        pieces = [piece for piece in (self, *others) if isinstance(piece, ParquetPiece)]
        batches = [batch for piece in pieces for batch in piece.read(names)]
        if not batches[0].num_columns or any(b.schema != batches[0].schema for b in batches):
            return None
        return ArrowBatch(self.source, pa.concat_batches(batches))

    def head(self, names: Sequence[str], rows: int) -> Batch:
        return ArrowBatch(self.source, next(self.read(names, most=rows)))

    def position(self, row: int) -> str:
        return f"row {self.first_row + row + 1}"
