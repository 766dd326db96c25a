"""An input as plain, seekable UTF-8. What isn't that already is spooled to disk once."""

import codecs
import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import xxhash

from splitcli.errors import InputError, OutputError, UsageError, quote
from splitcli.formats.compression import compression_of, decompressed
from splitcli.formats.foreign import refuse_foreign_bytes
from splitcli.storage.checksums import Tap, summarize
from splitcli.storage.inputs import STDIN
from splitcli.storage.places import Place, Stamp, blaming

HEAD_BYTES = 1 << 16
MOST_RECORD_BYTES = 64 << 20
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
PARQUET_MAGIC = (b"PAR1", b"PARE")
_BINARY_BYTES = bytes([0, *range(2, 9)])  # Hive parts cells with 1
_BLOCK = 1 << 22
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# Python's names for these would add a BOM to every block that is written.
_WITHOUT_BOM = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


def error_handler(encoding: str) -> str:
    """The way of coping with undecodable bytes that gives the same bytes back."""
    return "surrogatepass" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


class File:
    compression: str | None = None
    encoding = "utf-8"
    stamp: Stamp | None = None
    summary: dict[str, Any] | None = None  # size and checksum of the original

    def __init__(self, origin: Place, scratch: Place, encoding: str | None, shared: bool) -> None:
        """`shared`: other machines will read it, so it must stay where they can."""
        self.origin = self.plain = origin
        self.scratch = scratch
        self.name = "standard input" if origin.address == STDIN else str(origin)
        with blaming(self.name, InputError, "read"):
            self._fetch(shared)
            if self.head.startswith(_ZIP_MAGIC):
                self._spool(partial(self._unzip, encoding))
            if compression := compression_of(self.head):
                self.compression = compression
                self._spool(partial(self._decompress, encoding))
            if not self.head.startswith(PARQUET_MAGIC):
                self._decode(encoding)

    def _fetch(self, shared: bool) -> None:
        origin = self.origin
        if origin.address == STDIN and (not sys.stdin or sys.stdin.isatty()):
            raise UsageError(
                "Nothing is piped to standard input (-). Pipe a table, or name a file."
            )
        if origin.address == STDIN or origin.is_stream():
            self._spool(self._download)
            return
        self.stamp = origin.stamp()
        self.size = self.stamp.size
        self.head = origin.read(0, min(HEAD_BYTES, self.size))
        # Text is read twice from end to end, so one download is cheaper.
        if origin.remote and not shared and not self.head.startswith(PARQUET_MAGIC):
            self._spool(self._download)

    def _spool(self, fill: Callable[[IO[bytes]], None]) -> None:
        spool = self.scratch / os.urandom(8).hex()
        with blaming(f"a copy of {self.name} in {self.scratch}", OutputError, "make"):
            self.scratch.make_folder()
            with spool.open("wb") as target:
                fill(target)
        if self.plain is not self.origin:
            self.plain.remove()
        self.plain, self.size = spool, spool.stamp().size
        self.head = spool.read(0, min(HEAD_BYTES, self.size))

    def _download(self, target: IO[bytes]) -> None:
        if self.origin.address == STDIN:
            shutil.copyfileobj(sys.stdin.buffer, tap := Tap(target), _BLOCK)
            self.summary = tap.summary()
        else:
            self.summary = summarize(self.origin, target)

    def _unzip(self, encoding: str | None, target: IO[bytes]) -> None:
        from splitcli.formats.archive import only_table

        with self.plain.open() as raw, only_table(raw, self.name) as stream:
            self._unpack(stream, encoding, target)

    def _decompress(self, encoding: str | None, target: IO[bytes]) -> None:
        assert self.compression
        with self.plain.open() as raw, decompressed(raw, self.compression) as stream:
            self._unpack(stream, encoding, target)

    def _unpack(self, stream: IO[bytes], encoding: str | None, target: IO[bytes]) -> None:
        """Copy an unpacking stream. An endless line is refused before it can fill the disk."""
        block = self._next_block(stream)
        is_text = not block.startswith(PARQUET_MAGIC)
        # The limit counts UTF-8, and another encoding may take four bytes for each of those.
        is_utf8 = encoding is None and not block.startswith(tuple(_BOMS))
        limit = MOST_RECORD_BYTES if is_utf8 else 4 * MOST_RECORD_BYTES
        line_bytes = 0
        while block:
            last_end = block.rfind(b"\n")
            if last_end < 0:
                last_end = block.rfind(b"\r")
            line_bytes = line_bytes + len(block) if last_end < 0 else len(block) - last_end - 1
            if is_text and line_bytes > limit:
                raise InputError(f"{self.name} unpacks to a line that is over the limit of 64 MiB.")
            target.write(block)
            block = self._next_block(stream)

    def _next_block(self, stream: IO[bytes]) -> bytes:
        try:
            return stream.read(_BLOCK)
        except Exception as error:  # each library has its own
            raise InputError(f"{self.name} is cut off or damaged: {error}") from error

    def _decode(self, asked: str | None) -> None:
        refuse_foreign_bytes(self.name, self.head)
        marked = next((name for bom, name in _BOMS.items() if self.head.startswith(bom)), None)
        try:
            "".encode(encoding := marked or asked or "utf-8")
        except LookupError:
            raise UsageError(f"--encoding {quote(asked)} is not a text encoding.") from None
        encoding = codecs.lookup(encoding).name
        self.encoding = _WITHOUT_BOM.get(encoding, encoding)
        if self.encoding != "utf-8":
            self._spool(self._transcode)
        controls = len(self.head) - len(self.head.translate(None, _BINARY_BYTES))
        if controls > max(2, len(self.head) // 40):
            raise InputError(
                f"{self.name} is not a table of UTF-8 text: it holds binary bytes. "
                "If it is UTF-16 with no byte-order mark, give --encoding utf-16-le."
            )

    def _transcode(self, target: IO[bytes]) -> None:
        errors = error_handler(self.encoding)
        decoder = codecs.getincrementaldecoder(self.encoding)(errors)
        before, after = xxhash.xxh3_64(), xxhash.xxh3_64()
        try:
            with self.plain.open() as stream:
                while block := stream.read(_BLOCK):
                    target.write(text := decoder.decode(block).encode("utf-8", errors))
                    before.update(block)
                    after.update(text.decode("utf-8", errors).encode(self.encoding, errors))
        except UnicodeError as error:
            raise InputError(f"{self.name} can't be read, check --encoding: {error}") from error
        if before.digest() != after.digest():
            raise InputError(
                f"{self.name} is cut off, or is not {self.encoding} text that can be written back "
                "unchanged. Check --encoding."
            )

    def read(self, start: int, stop: int) -> bytes:
        with blaming(self.name, InputError, "read"):
            data = self.plain.read(start, stop)
        if len(data) != stop - start:
            raise self.changed()
        return data

    def localize(self, scratch: Place) -> None:
        """Before the copy: fetch a remote file whole, and take its checksum on the way."""
        if self.plain is self.origin and self.origin.remote:
            self.scratch = scratch
            self._spool(self._download)

    def checksummed(self) -> dict[str, Any]:
        with blaming(self.name, InputError, "read"):
            self.summary = self.summary or summarize(self.origin)
        return self.summary

    def require(self, recorded: dict[str, Any]) -> None:
        size = self.stamp.size if self.stamp else self.checksummed()["bytes"]
        if size != recorded["bytes"]:
            difference = f"it has {size:,} bytes, not {recorded['bytes']:,}"
        elif (checksum := self.checksummed()["checksum"]) != recorded["checksum"]:
            difference = f"its checksum is {checksum}, not {recorded['checksum']}"
        else:
            return
        raise InputError(
            f"{self.name} has changed since the split was made: {difference}. "
            "To add rows and keep the earlier ones' parts, split it with --extend."
        )

    def verify(self) -> None:
        with blaming(self.name, InputError, "read"):
            if self.stamp and self.origin.stamp() != self.stamp:
                raise self.changed()

    def changed(self) -> InputError:
        return InputError(f"{self.name} changed while it was being read. Run again.")
