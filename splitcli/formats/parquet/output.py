"""Rows on their way to Parquet."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import to_arrow
from splitcli.errors import InputError
from splitcli.formats.arrow import leaf_count
from splitcli.formats.base import Piece
from splitcli.formats.parquet.annotations import Annotation, Node, annotated
from splitcli.formats.parquet.block import blocks_of
from splitcli.formats.parquet.encoder import Storage
from splitcli.formats.parquet.footer import Footer
from splitcli.formats.parquet.piece import ParquetPiece
from splitcli.formats.parquet.source import Parquet
from splitcli.formats.parquet.writer import ParquetWriter, group_bytes
from splitcli.formats.writing import Block, Edit, Output, Writer
from splitcli.storage.checksums import Tap

LEAST_WIDE_COLUMNS, _LEAST_STREAMED_PIECES = 16, 4


class ParquetOutput(Output):
    suffix = ".parquet"
    is_columnar = True
    index_column: str | None = None  # holds a pandas range index that was only metadata
    is_conversion = True

    def __init__(self, schema: pa.Schema, options: dict[str, Any], metadata: dict[bytes, bytes]):
        self.schema, self.storage, self.metadata = schema, Storage(options, {}), metadata
        self.annotations: dict[Node, Annotation] = {}
        self.writer_bytes = 4 * group_bytes(len(schema))

    def payloads(self, piece: Piece, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        done = 0
        for batch in piece.batches(piece.source.columns):
            names = [] if self.is_conversion else piece.source.names
            columns = dict(zip(names, batch.stored(names), strict=True))
            columns |= edit(batch, done) if edit else {}
            if self.index_column and isinstance(piece, ParquetPiece):
                index = range_index(piece.source) or {"start": 0, "step": 1}
                rows = np.arange(batch.rows) + piece.first_row + done
                columns[self.index_column] = to_arrow(index["start"] + index["step"] * rows)
            done += batch.rows
            yield self.carried(piece, list(columns.values()), self.schema)

    @staticmethod
    def carried(piece: Piece, columns: list[pa.Array], schema: pa.Schema) -> pa.RecordBatch:
        try:
            return pa.RecordBatch.from_arrays(columns, schema=schema)
        except pa.ArrowInvalid as error:
            message = f"{piece.source.name} holds a value that can't be carried: {error}"
            raise InputError(message) from error

    def blocks(self, pieces: Sequence[Piece], is_reordered: bool) -> Sequence[Block]:
        is_narrow = len(self.schema) < LEAST_WIDE_COLUMNS
        streams_well = not is_reordered and is_narrow and len(pieces) >= _LEAST_STREAMED_PIECES
        if streams_well or self.is_conversion or self.index_column:
            return ()
        return blocks_of(self, [piece for piece in pieces if isinstance(piece, ParquetPiece)])

    @cached_property
    def _empty_file(self) -> bytes:
        file = bytes(self.storage.empty_file(self.schema, self.metadata))
        return annotated(file, self.annotations)

    def writer(self, stream: Tap) -> Writer:
        return ParquetWriter(
            stream, self.storage, Footer(self._empty_file, sum(map(leaf_count, self.schema.types)))
        )


def range_index(source: Parquet) -> dict[str, Any] | None:
    try:
        (index,) = json.loads(source.schema.metadata[b"pandas"])["index_columns"]
        rows = len(range(index["start"], index["stop"], index["step"]))
    except (KeyError, TypeError, ValueError):
        return None
    return dict(index) if rows == source.rows else None
