"""Some neighbouring columns of a Parquet table, from its first row to its last."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from splitcli.arrays.pile import Pile, piled
from splitcli.arrays.types import Array
from splitcli.arrays.views import is_text
from splitcli.executors import Threads
from splitcli.formats.parquet.encoder import Encoder, sample_rows
from splitcli.formats.parquet.piece import ParquetPiece, as_one, compact
from splitcli.formats.writing import LIGHT_BLOCK_BYTES, Block, Encode

if TYPE_CHECKING:
    from splitcli.formats.parquet.output import ParquetOutput

LEAST_BLOCK_BYTES, _USUAL_BLOCK_BYTES = 1 << 20, 16 << 20


def _opening_bytes(columns: int) -> int:
    """Opening a file takes as long as copying this much."""
    return 600 * (columns + 100)


class ParquetBlock(Block):
    def __init__(
        self, output: "ParquetOutput", pieces: Sequence[ParquetPiece], columns: range, size: int
    ) -> None:
        self.output, self.pieces, self.size = output, pieces, size
        self.names = [pieces[0].source.names[at] for at in columns]
        self.schema = pa.schema([output.schema.field(at) for at in columns])
        self.is_text = all(map(is_text, self.schema.types))
        self.peak = size if self.is_text else 3 * size  # as decoded, with slack, and joined

    def _decoded(self, piece: ParquetPiece) -> list[list[pa.Array]]:
        if (batches := piece.held_batches(self.names)) is None:
            batches = piece.decode(self.names, piece.rows if self.is_light else None)
            batches = map(compact, batches) if self.is_text and not self.is_light else batches
        return [piled(self.output.carried(piece, batch.columns, self.schema)) for batch in batches]

    def read(self, threads: Threads, first_rows: Array) -> Encode:
        pieces, joins = self.pieces, self.pieces[0].source.shape.joins_groups
        if self.is_light and joins and not all(one.held_batches(self.names) for one in pieces):
            pieces = [as_one(list(own)) for _, own in groupby(pieces, lambda one: one.source)]
        pile = Pile(self.schema, [one for own in threads.map(self._decoded, pieces) for one in own])

        def taken(rows: Array) -> pa.Table:
            return pa.Table.from_batches([pile.take(rows)])

        encoder = Encoder(
            self.output.storage, taken(first_rows[: sample_rows(len(first_rows))]), len(first_rows)
        )
        return lambda rows: encoder.encode(taken(rows))


def blocks_of(output: "ParquetOutput", pieces: Sequence[ParquetPiece]) -> list[Block]:
    """None if the files are so many that opening each for every block would be slower."""
    total, sources = sum(one.size for one in pieces), dict.fromkeys(one.source for one in pieces)
    opening = len(sources) * _opening_bytes(len(output.schema))
    most = max(LEAST_BLOCK_BYTES, min(total // 8, _USUAL_BLOCK_BYTES), 10 * opening)
    if 2 * opening > (most := min(most, LIGHT_BLOCK_BYTES)):
        return []
    sizes = [sum(one) for one in zip(*(source.column_sizes() for source in sources), strict=True)]
    blocks: list[Block] = []
    start = size = 0
    for at, more in enumerate([*sizes, most + 1]):
        if size + more > most and at > start:
            blocks.append(ParquetBlock(output, pieces, range(start, at), size))
            start, size = at, 0
        size += more
    return blocks
