"""A Parquet file, and how best to read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, encode, present, to_numpy
from splitcli.errors import InputError
from splitcli.formats.arrow import leaf_count, leaves, without_views
from splitcli.formats.base import Source, distinct_names
from splitcli.formats.file_source import FileSource, limit_columns
from splitcli.formats.files import PARQUET_MAGIC, File
from splitcli.formats.parquet.piece import ParquetPiece
from splitcli.formats.writing import Output
from splitcli.recipe import Reading

PIECE_BYTES = 16 << 20
_SAMPLE_ROWS = 1 << 12
LEAST_CODED_ROWS = 1 << 13  # a batch ends with each row group that has its own dictionary
_MILLISECONDS_IN_RANGE = {"ns": 2**63 // 10**6 - 1, "us": 2**63 // 10**3 - 1}


def _has_few_values(sample: pa.Array) -> bool:
    """Sorted ids repeat too, but new ones keep coming."""
    codes, values = encode(sample)
    early = int(codes[: len(codes) // 2].max(initial=0)) + 1
    return 8 * len(values) <= len(sample) and 2 * len(values) <= 3 * early


class Parquet(FileSource):
    formats = ("parquet",)
    format = "parquet"
    metadata: Any = None
    int96_unit = "ns"
    coded: Sequence[str] = ()  # text of few values, which is cheaper to read and move as codes
    widths: Sequence[int] = ()  # bytes a row, once read: the stored size can be far less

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
        # Arrow can't join nested dictionaries from several row groups.
        kinds = self.types.values()
        self.joins_groups = not any(kind.num_fields and "dictionary" in str(kind) for kind in kinds)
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
        if isinstance(like, Parquet) and like.widths and like.schema == self.schema:
            self.coded, self.widths = like.coded, like.widths
        elif pieces := self.pieces():
            self._sample(pieces[0])

    @contextmanager
    def reader(self, unit: str | None = None, is_glance: bool = False) -> Iterator[Any]:
        import pyarrow.parquet as pq

        place = self.file.plain
        try:
            with place.open() if place.remote else pa.OSFile(place.path) as stream:
                (reader := pq.ParquetReader()).open(
                    stream,
                    metadata=self.metadata,
                    read_dictionary=self.coded,
                    coerce_int96_timestamp_unit=unit or self.int96_unit,
                    pre_buffer=False,
                    buffer_size=1 << (22 if place.remote and not is_glance else 16),
                    page_checksum_verification=True,
                    arrow_extensions_enabled=True,
                )
                yield reader
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name} can't be read as Parquet: {error}") from error

    def _sample(self, piece: ParquetPiece) -> None:
        varied = [name for name, kind in self.types.items() if not pa.types.is_primitive(kind)]
        head = piece.head(_SAMPLE_ROWS)
        may_code = piece.rows >= LEAST_CODED_ROWS * len(piece.groups)
        may_code &= self.names == self.schema.names
        coded, widths = [], {}
        for name, values in zip(varied, head.stored(varied), strict=True):
            is_text = self.types[name] in (pa.string(), pa.large_string()) and "." not in name
            if may_code and is_text and _has_few_values(values):
                coded.append(name)
                widths[name] = 4
            else:
                widths[name] = values.nbytes // head.rows + 1
        self.coded = coded
        self.widths = [
            widths.get(name) or -(-kind.bit_width // 8) for name, kind in self.types.items()
        ]

    @cached_property
    def stored_columns(self) -> dict[str, range]:
        """Where each column's values are among those of the file. A nested one has several."""
        ends = list(accumulate(map(leaf_count, self.types.values()), initial=0))
        return dict(zip(self.names, map(range, ends, ends[1:]), strict=True))

    def column_sizes(self) -> list[int]:
        """About what each takes in memory."""
        stored = [0] * self.metadata.num_columns
        for group in map(self.metadata.row_group, range(self.metadata.num_row_groups)):
            for at in range(len(stored)):
                stored[at] += group.column(at).total_uncompressed_size
        return [
            max(sum(stored[own.start : own.stop]), self.metadata.num_rows * width)
            for own, width in zip(self.stored_columns.values(), self.widths, strict=True)
        ]

    def types_as_read(self) -> list[pa.DataType]:
        with self.reader() as reader:
            return list(map(without_views, reader.schema_arrow.types))

    def _int96_times(self, unit: str) -> Iterator[Array]:
        groups = range(self.metadata.num_row_groups)
        with self.reader(unit) as reader:
            for batch in reader.iter_batches(1 << 18, groups, self.int96):
                for leaf in (leaf for column in batch.columns for leaf in leaves(column)):
                    yield to_numpy(leaf)[present(leaf)]

    def _fits_int96(self, unit: str) -> bool:
        """pyarrow wraps a time that overflows its unit, and cuts one that is finer, silently."""
        limit = _MILLISECONDS_IN_RANGE[unit]
        if any(np.abs(times).max(initial=0) > limit for times in self._int96_times("ms")):
            return False
        pairs = zip(self._int96_times("us"), self._int96_times("ns"), strict=True)
        return unit == "ns" or all((micro * 1000 == nano).all() for micro, nano in pairs)

    def pieces(self) -> Sequence[ParquetPiece]:
        groups = [self.metadata.row_group(at) for at in range(self.metadata.num_row_groups)]
        firsts = list(accumulate((group.num_rows for group in groups), initial=0))
        row_bytes = sum(self.widths)
        pieces: list[ParquetPiece] = []
        for at, group in enumerate(groups):
            if not (self.joins_groups and pieces and pieces[-1].size < PIECE_BYTES):
                pieces.append(ParquetPiece(self, firsts[at]))
            pieces[-1].groups.append(at)
            pieces[-1].rows += group.num_rows
            pieces[-1].size += max(group.total_byte_size, group.num_rows * row_bytes, 1)
            # A reader holds a dictionary and a page of every column, packed and unpacked.
            held = min(group.total_byte_size // 2, group.num_columns << 20)
            pieces[-1].reader_bytes = max(pieces[-1].reader_bytes, 3 * held)
        return [piece for piece in pieces if piece.rows]

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        from splitcli.formats.parquet.likeness import like_sources

        return like_sources([source for source in sources if isinstance(source, Parquet)], changed)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        from splitcli.formats.parquet.output import ParquetOutput

        return ParquetOutput(schema, {}, {})
