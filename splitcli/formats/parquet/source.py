"""A Parquet file, and how best to read it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from splitcli.arrays.bridge import encode
from splitcli.errors import InputError
from splitcli.formats.arrow import takeable_type
from splitcli.formats.base import Source
from splitcli.formats.file_source import FileSource, limit_columns
from splitcli.formats.files import PARQUET_MAGIC, File
from splitcli.formats.parquet.int96 import exact_unit, int96_columns
from splitcli.formats.parquet.piece import ParquetPiece
from splitcli.formats.parquet.shape import Shape
from splitcli.formats.table import MOST_ROWS
from splitcli.formats.writing import Output
from splitcli.recipe import Reading

PIECE_BYTES = 16 << 20
_SAMPLE_ROWS = 1 << 12
MOST_KEPT_CHUNKS = 1 << 15  # each takes about 1 KB in a footer; past this, footers are read again
LEAST_CODED_ROWS = 1 << 13  # a batch ends with each row group that has its own dictionary


def _has_few_values(sample: pa.Array) -> bool:
    """Sorted ids repeat too, but new ones keep coming."""
    codes, values = encode(sample)
    early = int(codes[: len(codes) // 2].max(initial=0)) + 1
    return 8 * len(values) <= len(sample) and 2 * len(values) <= 3 * early


def _geometry_types(stored: Any) -> dict[str, str]:
    """By column path, from pyarrow's `ParquetSchema`. A type includes its reference system."""
    if "(Geo" not in str(stored):
        return {}
    kinds = {column.path: str(column.logical_type) for column in stored}
    return {path: kind for path, kind in kinds.items() if kind.startswith("Geo")}


class Parquet(FileSource):
    formats = ("parquet",)
    format = "parquet"
    shape: Shape
    _footer: Any = None
    _chunks_seen = _rows_seen = 0  # the first file counts those of all
    int96_unit = "ns"
    coded: Sequence[str] = ()  # text of few values, which is cheaper to read and move as codes
    widths: Sequence[int] = ()  # bytes a row, once read: the stored size can be far less

    @staticmethod
    def claims(file: File) -> bool:
        is_named = file.origin.name.lower().endswith((".parquet", ".pq"))
        return file.head.startswith(PARQUET_MAGIC) or is_named

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        import pyarrow.parquet as pq

        super().__init__(file, reading, like)
        with self.reader() as reader:
            self._footer = footer = reader.metadata
            self.schema = reader.schema_arrow
        self._take_shape(like if isinstance(like, Parquet) and like.schema == self.schema else None)
        groups = map(footer.row_group, range(footer.num_row_groups))
        self.groups = [(group.num_rows, group.total_byte_size) for group in groups]
        self.rows, self.stored_width = footer.num_rows, footer.num_columns
        self._limit_rows(like if isinstance(like, Parquet) else self)
        # Some writers keep their entries only in the Arrow schema.
        self.metadata: dict[bytes, bytes] = (self.schema.metadata or {}) | (footer.metadata or {})
        if isinstance(like, Parquet) and like.metadata == self.metadata:
            self.metadata = like.metadata  # one copy serves a thousand shards
        stored = pq.ParquetSchema(footer)  # `footer.schema` makes a cycle, which keeps it in memory
        self.int96, self.geometry_types = int96_columns(stored), _geometry_types(stored)
        if self.int96:
            self.int96_unit = exact_unit(self)
            with self.reader() as reader:
                self.schema = reader.schema_arrow
        if not self.widths and (pieces := self.pieces()):
            self._sample(pieces[0])
        if isinstance(like, Parquet):
            like._chunks_seen += self.stored_width * (1 + len(self.groups))
            self._footer = footer if like._chunks_seen <= MOST_KEPT_CHUNKS else None

    def _limit_rows(self, first: "Parquet") -> None:
        """Refuse too many rows on the footer's word, before any memory is taken for them."""
        counts = [rows for rows, _ in self.groups]
        if min(counts, default=0) < 0:
            raise InputError(f"{self.name} is damaged: its footer gives a negative number of rows.")
        first._rows_seen += max(self.rows, sum(counts))
        if first._rows_seen > MOST_ROWS:
            subject = f"{self.name} has" if first is self else f"With {self.name}, the table has"
            raise InputError(f"{subject} {first._rows_seen:,} rows; the limit is {MOST_ROWS:,}.")

    def _take_shape(self, model: "Parquet | None") -> None:
        if model:
            self.shape, self.positions = model.shape, model.positions
            self.coded, self.widths = model.coded, model.widths
            if self.schema.equals(model.schema, check_metadata=True):
                self.schema = model.schema
        else:
            limit_columns(self.file, len(self.schema))
            self.shape = Shape(self.schema)
        self.names, self.types = self.shape.names, self.shape.types
        self.written_names = self.shape.written_names

    @property
    def footer(self) -> Any:
        if self._footer is not None:
            return self._footer
        with self.reader(is_glance=True) as reader:
            return reader.metadata

    @contextmanager
    def reader(self, unit: str | None = None, is_glance: bool = False) -> Iterator[Any]:
        import pyarrow.parquet as pq

        place = self.file.plain
        try:
            with place.open() if place.remote else pa.OSFile(place.path) as stream:
                (reader := pq.ParquetReader()).open(
                    stream,
                    metadata=self._footer,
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

    def column_sizes(self) -> list[int]:
        """About what each takes in memory."""
        stored = [0] * self.stored_width
        for group in map(self.footer.row_group, range(len(self.groups))):
            for at in range(len(stored)):
                stored[at] += group.column(at).total_uncompressed_size
        return [
            max(sum(stored[own.start : own.stop]), self.rows * width)
            for own, width in zip(self.shape.stored_columns.values(), self.widths, strict=True)
        ]

    def types_as_read(self) -> list[pa.DataType]:
        with self.reader() as reader:
            return list(map(takeable_type, reader.schema_arrow.types))

    def pieces(self) -> Sequence[ParquetPiece]:
        first_row, row_bytes = 0, sum(self.widths)
        pieces: list[ParquetPiece] = []
        for at, (rows, size) in enumerate(self.groups):
            if not (self.shape.joins_groups and pieces and pieces[-1].size < PIECE_BYTES):
                pieces.append(ParquetPiece(self, first_row))
            piece, first_row = pieces[-1], first_row + rows
            piece.groups.append(at)
            piece.rows += rows
            piece.size += max(size, rows * row_bytes, 1)
            # A reader holds a dictionary and a page of every column, packed and unpacked.
            held = min(size // 2, self.stored_width << 20)
            piece.reader_bytes = max(piece.reader_bytes, 3 * held)
        return [piece for piece in pieces if piece.rows]

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        from splitcli.formats.parquet.likeness import like_sources

        return like_sources([source for source in sources if isinstance(source, Parquet)], changed)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        from splitcli.formats.parquet.output import ParquetOutput

        return ParquetOutput(schema, {}, {})
