"""Writing records of text: as the bytes that they were, or as an edit spells them."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from splitcli.arrays.bridge import offsets_of
from splitcli.formats.base import Piece
from splitcli.formats.compression import compress
from splitcli.formats.files import error_handler
from splitcli.formats.text.lines import LinePiece
from splitcli.formats.writing import Columns, Edit, Output, Writer
from splitcli.storage.checksums import Tap


def _payload(records: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([records], ["record"])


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
