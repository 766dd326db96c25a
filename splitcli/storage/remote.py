"""Places behind a URL, through fsspec."""

import io
import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, cast

import fsspec

from splitcli.errors import UsageError, missing_extra, without_secrets
from splitcli.storage.places import Place, Stamp, place

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_EXTRAS |= dict.fromkeys(("az", "abfs", "abfss"), "azure")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified")


def _guarded(action: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Each store's library has errors of its own, which may quote a signed URL."""
    try:
        return action(*args, **options)
    except FileNotFoundError:
        raise FileNotFoundError(2, "No such file or folder") from None
    except Exception as error:
        raise OSError(without_secrets(f"{type(error).__name__}: {error}")) from None


class _GuardedFile(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self.file = file

    def readable(self) -> bool:
        return bool(self.file.readable())

    def writable(self) -> bool:
        return bool(self.file.writable())

    def seekable(self) -> bool:
        return bool(self.file.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(_guarded(self.file.seek, offset, whence))

    def tell(self) -> int:
        return int(self.file.tell())

    def read(self, size: int = -1) -> bytes:
        return bytes(_guarded(self.file.read, size))

    def write(self, data: Any) -> int:
        return int(_guarded(self.file.write, bytes(data)))

    def close(self) -> None:
        if not self.closed:
            super().close()
            _guarded(self.file.close)


class Remote(Place):
    remote = True

    def __init__(self, address: str, path: str = "") -> None:
        self.address = address
        self.protocol = address.partition(":")[0].lower()
        try:
            self.path = path or self._located()[1]
        except ImportError as error:
            extra = _EXTRAS.get(self.protocol)
            message = missing_extra(f"{self.protocol}://", extra) if extra else str(error)
            raise UsageError(message) from None
        except Exception as error:
            raise UsageError(without_secrets(f"Can't use {self}: {error}")) from None

    def _located(self) -> Any:
        # Not kept on the object: a worker must find credentials of its own, not receive ours.
        options = {} if self.is_web else {"use_listings_cache": False}
        return fsspec.url_to_fs(self.address, **options)

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        return _guarded(lambda: getattr(self._located()[0], method)(self.path, *args, **options))

    @property
    def is_web(self) -> bool:
        return self.protocol in ("http", "https")

    @cached_property
    def identity(self) -> str:
        return str(self).rstrip("/")

    def relative_to(self, folder: Place) -> str:
        root = "/".join(self.identity.split("/")[:3]) + "/"
        if not (folder.identity + "/").startswith(root):
            return self.identity
        return posixpath.relpath("/" + self.path, "/" + folder.path)

    def resolve(self, relative: str) -> Place:
        if "://" in relative:
            return place(relative)
        scheme, _, rest = self.address.partition("://")
        return Remote(f"{scheme}://{posixpath.normpath(posixpath.join(rest, relative))}")

    def open(self, mode: str = "rb") -> IO[bytes]:
        # Readers ask for exact ranges, so reading ahead would only fetch unwanted columns.
        options = {"block_size": 0} if self.is_web else {"cache_type": "none"}
        return cast(IO[bytes], _GuardedFile(self._call("open", mode, **options)))

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if stop is None:
            return bytes(self._call("cat_file"))[start:]
        return bytes(self._call("cat_file", start=start, end=stop)) if stop > start else b""

    def stamp(self) -> Stamp:
        info = self._call("info")
        return Stamp(info["size"] or 0, [str(info.get(key)) for key in _VERSION_KEYS])

    def _kind(self) -> str | None:
        # fsspec's own exists() and isdir() take a store that is down for an absent file.
        try:
            return str(self._call("info")["type"])
        except FileNotFoundError:
            return None

    def exists(self) -> bool:
        return self._kind() is not None

    def is_folder(self) -> bool:
        return not self.is_web and self._kind() == "directory"

    def is_stream(self) -> bool:
        return self.is_web

    def files(self) -> list[str]:
        found = (name.removeprefix(self.path).lstrip("/") for name in self._call("find"))
        return [name for name in found if name and not name.endswith("/")]

    def glob(self) -> list[Place]:
        root = self.address[: len(self.address) - len(self.path)]
        return [] if self.is_web else [Remote(root + match) for match in self._call("glob")]

    def make_folder(self) -> None:
        if self.protocol not in _EXTRAS:  # object stores have no folders, and would make a bucket
            self._call("makedirs", exist_ok=True)

    def move_to(self, target: Place) -> None:
        target.parent.make_folder()
        self._call("cp_file", target.path)
        self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._call("rm_file")

    def remove_tree(self) -> None:
        with suppress(OSError):
            for name in self.files():
                (self / name).remove()

    def remove_if_empty(self) -> None:
        pass
