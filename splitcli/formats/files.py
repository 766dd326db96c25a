"""An input's bytes, as seekable UTF-8 text or Parquet.

An input that is piped, remote, zipped, compressed or in another encoding is first copied to a
scratch folder in that form. Compression is known by the first bytes, not by the name.
"""

import codecs
import importlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import IO, Any, cast

import pyarrow as pa
import xxhash

from splitcli.errors import InputError, OutputError, UsageError, quote
from splitcli.formats.foreign import only_table, refuse_foreign_bytes
from splitcli.limits import LIMITS
from splitcli.storage.checksums import Digest, HashingWriter, digest_of
from splitcli.storage.inputs import STDIN
from splitcli.storage.locations import Location, Stamp, blaming

HEAD_BYTES = 1 << 16
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
PARQUET_MAGIC = (b"PAR1", b"PARE")
_BINARY_BYTES = bytes([0, *range(2, 9)])  # Hive separates cells with byte 1
_BLOCK_BYTES = 1 << 22
_COMPRESSION_MAGIC = {
    "gz": rb"\x1f\x8b",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
}
_COMPRESSION_MODULES = {"gz": "zlib_ng.gzip_ng", "bz2": "bz2", "xz": "lzma"}
_COMPRESSION_SETTINGS = {"gz": {"compresslevel": 3, "mtime": 0}, "bz2": {}, "xz": {"preset": 2}}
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


def _decompressed(stream: IO[bytes], compression: str) -> IO[bytes]:
    if compression == "zst":
        return cast(IO[bytes], pa.CompressedInputStream(stream, "zstd"))
    return cast(IO[bytes], importlib.import_module(_COMPRESSION_MODULES[compression]).open(stream))


def compress(data: Any, compression: str | None) -> Any:
    """Compress `data` as one member. A file may hold many, so threads can share the work."""
    if compression is None or not len(data):
        return data
    if compression == "zst":
        return pa.Codec("zstd", 3).compress(data)
    return importlib.import_module(_COMPRESSION_MODULES[compression]).compress(
        data, **_COMPRESSION_SETTINGS[compression]
    )


class File:
    """One input, whose usable bytes are at `plain`: the `origin` itself, or a copy in `scratch`.

    `size` and `head`, the first bytes, are those of `plain`. `encoding` is the one that the user
    gave, if any. `shared` means that other machines will read the file, so it is not downloaded.
    """

    compression: str | None = None
    is_archive = False
    encoding = "utf-8"
    stamp: Stamp | None = None  # to notice a change by; a stream has none
    digest: Digest | None = None  # of the original

    def __init__(
        self, origin: Location, scratch: Location, encoding: str | None, shared: bool
    ) -> None:
        self.origin = self.plain = origin
        self.scratch = scratch
        self.name = "standard input" if origin.address == STDIN else str(origin)
        with blaming(self.name, InputError, "read"):
            self._fetch(shared)
            if self.head.startswith(_ZIP_MAGIC):
                self.is_archive = True
                self._spool(partial(self._unzip, encoding))
            for compression, magic in _COMPRESSION_MAGIC.items():
                if re.match(magic, self.head):
                    self.compression = compression
                    self._spool(partial(self._decompress, encoding))
                    break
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
        """Make `plain` a new scratch file, which `fill` writes."""
        spool = self.scratch / os.urandom(8).hex()
        with blaming(f"a copy of {self.name} in {self.scratch}", OutputError, "make"):
            self.scratch.make_folder()
            with spool.open("wb") as target:
                fill(target)
        if self.plain is not self.origin:
            self.plain.remove()
        self.plain = spool
        self.size = spool.stamp().size
        self.head = spool.read(0, min(HEAD_BYTES, self.size))

    def _download(self, target: IO[bytes]) -> None:
        if self.origin.address == STDIN:
            hashing = HashingWriter(target)
            shutil.copyfileobj(sys.stdin.buffer, hashing, _BLOCK_BYTES)
            self.digest = hashing.digest()
        else:
            self.digest = digest_of(self.origin, target)

    def _unzip(self, encoding: str | None, target: IO[bytes]) -> None:
        with self.plain.open() as raw, only_table(raw, self.name) as stream:
            self._unpack(stream, encoding, target)

    def _decompress(self, encoding: str | None, target: IO[bytes]) -> None:
        assert self.compression
        with self.plain.open() as raw, _decompressed(raw, self.compression) as stream:
            self._unpack(stream, encoding, target)

    def _unpack(self, stream: IO[bytes], encoding: str | None, target: IO[bytes]) -> None:
        """Copy an unpacking stream. An endless line is refused before it can fill the disk."""
        block = self._next_block(stream)
        is_text = not block.startswith(PARQUET_MAGIC)
        # The limit counts UTF-8, and another encoding may take four bytes for each of those.
        is_utf8 = encoding is None and not block.startswith(tuple(_BOMS))
        limit = LIMITS.most_record_bytes if is_utf8 else 4 * LIMITS.most_record_bytes
        # A JSON array may be one line, whose records end in braces.
        is_array = block.lstrip(b"".join(_BOMS) + b" \t\r\n").startswith(b"[")
        line_bytes = 0
        while block:
            last_end = block.rfind(b"\n")
            if last_end < 0:
                last_end = block.rfind(b"\r")
            if is_array:
                last_end = max(last_end, block.rfind(b"}"))
            line_bytes = line_bytes + len(block) if last_end < 0 else len(block) - last_end - 1
            if is_text and line_bytes > limit:
                raise InputError(f"{self.name} unpacks to a line that is over the limit of 64 MiB.")
            target.write(block)
            block = self._next_block(stream)

    def _next_block(self, stream: IO[bytes]) -> bytes:
        try:
            return stream.read(_BLOCK_BYTES)
        except Exception as error:  # each library has its own
            raise InputError(f"{self.name} is cut off or damaged: {error}") from error

    def _decode(self, asked: str | None) -> None:
        """Turn the text into UTF-8. A byte-order mark overrules the encoding `asked` for."""
        refuse_foreign_bytes(self.name, self.head)
        marked = next((name for bom, name in _BOMS.items() if self.head.startswith(bom)), None)
        encoding = marked or asked or "utf-8"
        try:
            "".encode(encoding)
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
        """Write the text as UTF-8, and raise unless that converts back to the same bytes."""
        errors = error_handler(self.encoding)
        decoder = codecs.getincrementaldecoder(self.encoding)(errors)
        original = xxhash.xxh3_64()
        round_trip = xxhash.xxh3_64()
        try:
            with self.plain.open() as stream:
                while block := stream.read(_BLOCK_BYTES):
                    text = decoder.decode(block).encode("utf-8", errors)
                    target.write(text)
                    original.update(block)
                    round_trip.update(text.decode("utf-8", errors).encode(self.encoding, errors))
        except UnicodeError as error:
            raise InputError(f"{self.name} can't be read, check --encoding: {error}") from error
        if original.digest() != round_trip.digest():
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

    def read_buffer(self, start: int, stop: int) -> pa.Buffer:
        """As `read`, into Arrow's memory, whose large pages are quicker to fill and to jump in."""
        if self.plain.remote:
            return pa.py_buffer(self.read(start, stop))
        with blaming(self.name, InputError, "read"), pa.OSFile(self.plain.path) as stream:
            stream.seek(start)
            data = stream.read_buffer(stop - start)
        if len(data) != stop - start:
            raise self.changed()
        return data

    def localize(self, scratch: Location) -> None:
        """Before the copy: fetch a remote file whole, and take its checksum on the way."""
        if self.plain is self.origin and self.origin.remote:
            self.scratch = scratch
            self._spool(self._download)

    def checksummed(self) -> Digest:
        """The original's size and checksum, computed at most once."""
        with blaming(self.name, InputError, "read"):
            self.digest = self.digest or digest_of(self.origin)
        return self.digest

    def require(self, recorded: Digest) -> None:
        """Raise unless the file has the size and checksum that a manifest recorded."""
        size = self.stamp.size if self.stamp else self.checksummed().bytes
        if size != recorded.bytes:
            difference = f"it has {size:,} bytes, not {recorded.bytes:,}"
        elif (checksum := self.checksummed().checksum) != recorded.checksum:
            difference = f"its checksum is {checksum}, not {recorded.checksum}"
        else:
            return
        raise InputError(
            f"{self.name} has changed since the split was made: {difference}. "
            "To add rows and keep the earlier ones' parts, split it with --extend."
        )

    def verify(self) -> None:
        """Raise if the file has changed since it was opened."""
        with blaming(self.name, InputError, "read"):
            if self.stamp and self.origin.stamp() != self.stamp:
                raise self.changed()

    def changed(self) -> InputError:
        return InputError(f"{self.name} changed while it was being read. Run again.")
