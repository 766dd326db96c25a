"""One Parquet file, written by several threads.

Arrow encodes a file on one thread. So its row groups are encoded apart, and joined here.
"""

from concurrent.futures import Future
from functools import partial

import pyarrow as pa

from splitcli.executors import in_background
from splitcli.formats.parquet.encoder import Encoder, Storage, sample_rows
from splitcli.formats.parquet.footer import MAGIC, Footer
from splitcli.formats.writing import Encoded
from splitcli.storage.checksums import Tap

GROUP_ROWS = 120_000


def group_bytes(columns: int) -> int:
    """Small groups save memory, but short columns compress badly."""
    return min(max(12, columns // 8), 40) << 20


class ParquetWriter:
    def __init__(self, stream: Tap, storage: Storage, footer: Footer) -> None:
        self.stream, self.storage, self.footer = stream, storage, footer
        self.pending: list[pa.RecordBatch] = []
        self.pending_rows = self.pending_bytes = 0
        self.encoder: Encoder | None = None
        self.last: Future[None] | None = None
        stream.write(MAGIC)

    def write(self, prepared: pa.RecordBatch | Encoded) -> None:
        """Takes rows, or each row group's blocks of columns in turn. A file has only one kind."""
        if not isinstance(prepared, pa.RecordBatch):
            self._append(prepared)
            return
        self.pending.append(prepared)
        self.pending_rows += prepared.num_rows
        self.pending_bytes += prepared.nbytes
        is_full = self.pending_bytes >= group_bytes(prepared.num_columns)
        if is_full or self.pending_rows >= GROUP_ROWS:
            if self.last and self.last.done():
                self.last.result()  # a full disk stops the work now, not at the end
            self.last = in_background(partial(self._encode, self._next_group(), self.last))

    def close(self) -> None:
        if self.pending:
            self._encode(self._next_group(), self.last)
        elif self.last:
            self.last.result()
        self.stream.write(self.footer.file_end())

    def _next_group(self) -> pa.Table:
        group = pa.Table.from_batches(self.pending)
        self.pending, self.pending_rows, self.pending_bytes = [], 0, 0
        self.encoder = self.encoder or Encoder(
            self.storage, group[: sample_rows(len(group))], len(group)
        )
        return group

    def _encode(self, group: pa.Table, previous: Future[None] | None) -> None:
        assert self.encoder
        encoded = self.encoder.encode(group)
        if previous:
            previous.result()
        self._append(encoded)

    def _append(self, block: Encoded) -> None:
        for page in block.pages:
            self.stream.write(page)
        self.footer.enter(block.notes)
