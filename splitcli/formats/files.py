"""An input as plain, seekable UTF-8. What isn't that already is spooled to disk once."""

import codecs
import os
import re
import shutil
import sys
from collections.abc import Callable
from typing import IO, Any

import xxhash

from splitcli.errors import InputError, OutputError, UsageError, quote
from splitcli.formats.compression import compression_of, decompressed
from splitcli.storage.checksums import Tap, summarize
from splitcli.storage.inputs import STDIN
from splitcli.storage.places import Place, Stamp, blaming

HEAD_BYTES = 1 << 16
PARQUET_MAGIC = (b"PAR1", b"PARE")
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
_NOT_TABLES = {
    rb"PK\x03\x04": "a workbook or zip archive",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"%PDF-": "a PDF document",
    rb"SQLite format": "an SQLite database",
    rb"ARROW1\0": "an Arrow or Feather file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"\x93NUMPY|\x89HDF|\x80[\x02-\x05]|Obj\x01|(?s:.{257})ustar[\0 ][0 ]": "a binary file",
    rb"(?i:\s*<(\?xml|!doctype|html))": "an HTML or XML document",
}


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
            if compression := compression_of(self.head):
                self.compression = compression
                self._spool(self._decompress)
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

    def _decompress(self, target: IO[bytes]) -> None:
        assert self.compression
        with self.plain.open() as raw, decompressed(raw, self.compression) as stream:
            while True:
                try:
                    block = stream.read(_BLOCK)
                except Exception as error:  # each library has its own
                    raise InputError(f"{self.name} is cut off or damaged: {error}") from error
                if not block:
                    return
                target.write(block)

    def _decode(self, asked: str | None) -> None:
        for magic, kind in _NOT_TABLES.items():
            if re.match(magic, self.head):
                raise InputError(f"{self.name} is {kind}. Save it as CSV, JSON Lines or Parquet.")
        marked = next((name for bom, name in _BOMS.items() if self.head.startswith(bom)), None)
        try:
            "".encode(encoding := marked or asked or "utf-8")
        except LookupError:
            raise UsageError(f"--encoding {quote(asked)} is not a text encoding.") from None
        encoding = codecs.lookup(encoding).name
        self.encoding = _WITHOUT_BOM.get(encoding, encoding)
        if self.encoding != "utf-8":
            self._spool(self._transcode)
        controls = len(self.head) - len(self.head.translate(None, bytes(range(9))))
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
