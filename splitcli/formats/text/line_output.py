"""Writing records of text: as the bytes that they were, or as an edit spells them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, from_offsets, offsets_of, take
from splitcli.formats.base import Piece
from splitcli.formats.compression import compress
from splitcli.formats.files import error_handler
from splitcli.formats.text.lines import LinePiece
from splitcli.formats.writing import Columns, Edit, Gather, Output, Writer
from splitcli.storage.checksums import Tap
from splitcli.storage.mapping import mapped


def _payload(records: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([records], ["record"])


def _offsets_in_file(pieces: Sequence[Piece]) -> Array | None:
    """Of every row, if one file holds them back to back, each with its line end."""
    source, starts, stop = pieces[0].source, [], 0
    if source.file.size >= 2**31:
        return None
    for piece in pieces:
        assert isinstance(piece, LinePiece) and piece.offsets is not None
        is_ended = piece.start + int(piece.offsets[-1]) == piece.stop
        if piece.source is not source or piece.kept is not None or not is_ended:
            return None
        starts.append(piece.offsets[:-1] + piece.start)
        stop = piece.stop
    return np.concatenate([*starts, [stop]], dtype=np.int32)


class LineOutput(Output):
    def __init__(
        self,
        extension: str,
        header: bytes,
        encode: Callable[[Any, Columns], pa.Array],
        compression: str | None,
        encoding: str = "utf-8",
    ) -> None:
        self.suffix = f".{extension}.{compression}" if compression else f".{extension}"
        self.header, self.encode = header, encode
        self.compression, self.encoding = compression, encoding

    def payloads(self, piece: Piece, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        if edit is None:
            assert isinstance(piece, LinePiece)
            yield _payload(piece.records())
            return
        done = 0
        for batch in piece.batches(piece.source.columns):
            yield _payload(self.encode(batch, edit(batch, done)))
            done += batch.rows

    @contextmanager
    def in_place(self, pieces: Sequence[Piece]) -> Iterator[Gather | None]:
        file, offsets = pieces[0].source.file, _offsets_in_file(pieces)
        if offsets is None:
            yield None
            return
        with mapped(file.plain) as mapping:

            def gather(rows: Array) -> pa.RecordBatch:
                assert mapping
                if mapping.has_writer() or len(mapping.data) != file.size:
                    raise file.changed()
                return _payload(take(from_offsets(mapping.data, offsets), rows))

            yield gather if mapping else None

    def prepare(self, payload: pa.RecordBatch) -> Any:
        return self._stored(offsets_of(payload.column(0))[0].data)

    def _stored(self, text: Any) -> Any:
        if self.encoding != "utf-8":
            errors = error_handler(self.encoding)
            text = str(text, "utf-8", errors).encode(self.encoding, errors)
        return compress(text, self.compression)

    def writer(self, stream: Tap) -> Writer:
        stream.write(self._stored(self.header))
        return stream
