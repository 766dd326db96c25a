"""Compressed text, known by its first bytes."""

import importlib
import re
from typing import IO, Any, cast

import pyarrow as pa

_MAGIC = {
    "gz": rb"\x1f\x8b",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
}
_MODULES = {"gz": "zlib_ng.gzip_ng", "bz2": "bz2", "xz": "lzma"}
_SETTINGS = {"gz": {"compresslevel": 3, "mtime": 0}, "bz2": {}, "xz": {"preset": 2}}


def compression_of(head: bytes) -> str | None:
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head)), None)


def decompressed(stream: IO[bytes], compression: str) -> IO[bytes]:
    if compression == "zst":
        return cast(IO[bytes], pa.CompressedInputStream(stream, "zstd"))
    return cast(IO[bytes], importlib.import_module(_MODULES[compression]).open(stream))


def compress(data: Any, compression: str | None) -> Any:
    """One whole member. All four formats allow many in a file, so threads can share the work."""
    if compression is None or not len(data):
        return data
    if compression == "zst":
        return pa.Codec("zstd", 3).compress(data)
    return importlib.import_module(_MODULES[compression]).compress(data, **_SETTINGS[compression])
