"""One door to every file: a local path, or a URL."""

import errno
import os
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import IO, NamedTuple

from splitcli.errors import SplitError, without_secrets

# What a file system answers when it can't rename, such as a mounted bucket, or not that far.
_CANNOT_RENAME = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV}


class Stamp(NamedTuple):
    """A file's size, and whatever else changes when it is written."""

    size: int
    version: object


class Place:
    """A local path. Its subclasses do the same things for URLs."""

    remote = False
    read_only = False

    def __init__(self, address: str, path: str = "") -> None:
        self.address = address  # as the user wrote it
        self.path = path or _absolute(address)  # right in a worker's folder too

    def __str__(self) -> str:
        return without_secrets(self.address)

    def __truediv__(self, name: str) -> "Place":
        return type(self)(f"{self.address.rstrip('/')}/{name}", f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(str(self).replace(os.sep, "/").rstrip("/"))

    @property
    def parent(self) -> "Place":
        return type(self)(os.path.dirname(self.address) or ".", os.path.dirname(self.path))

    @cached_property
    def identity(self) -> str:
        """The same for every name of one place."""
        return os.path.realpath(self.path).replace(os.sep, "/")

    def relative_to(self, folder: "Place") -> str:
        if folder.remote:
            return self.name
        try:
            return os.path.relpath(self.path, folder.identity).replace(os.sep, "/")
        except ValueError:  # on another drive
            return self.name

    def resolve(self, relative: str) -> "Place":
        """The place that `relative_to` described."""
        if "://" in relative:
            return resolve_url(self, relative)
        found = os.path.normpath(os.path.join(self.identity, relative))
        with suppress(ValueError):
            found = min(found, os.path.relpath(found), key=len)
        return Place(found)

    def open(self, mode: str = "rb") -> IO[bytes]:
        return open(self.path, mode)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def stamp(self) -> Stamp:
        stat = os.stat(self.path)
        return Stamp(stat.st_size, (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns))

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def is_stream(self) -> bool:
        """Whether it can be read only once, from start to end, like a pipe."""
        return not os.path.isfile(self.path)

    def files(self) -> list[str]:
        """Every file below this folder, as relative names."""
        return [
            os.path.relpath(os.path.join(folder, name), self.path).replace(os.sep, "/")
            for folder, _, names in os.walk(self.path, onerror=_raise, followlinks=True)
            for name in names
        ]

    def glob(self) -> list["Place"]:
        from glob import glob

        return [Place(match) for match in glob(self.address, recursive=True)]

    def make_folder(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def move_to(self, target: "Place") -> None:
        target.parent.make_folder()
        try:
            os.replace(self.path, target.path)
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            target.remove()
            shutil.copyfile(self.path, target.path)
            self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            os.remove(self.path)

    def remove_tree(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self.path)


def _absolute(address: str) -> str:
    """An absolute path to what the system would open, with links kept where they can be."""
    path = os.path.abspath(address)
    if ".." not in address or os.path.realpath(path) == os.path.realpath(address):
        return path
    # `link/..` is the folder above the link's target, and abspath() takes it for `.`.
    above, _, below = address.rpartition("/../")
    if not above or below.endswith(".."):
        return os.path.realpath(address)
    return os.path.normpath(f"{os.path.realpath(above + '/..')}/{below}")


def _raise(error: OSError) -> None:
    raise error


def place(address: str | os.PathLike[str]) -> Place:
    address = os.fspath(address).removeprefix("file://")
    if not re.match(r"[A-Za-z][\w+:]+://", address):
        return Place(address)
    if address.lower().startswith(("http://", "https://")):
        from splitcli.storage.web import Web

        return Web(address)
    from splitcli.storage.remote import remote_place

    return remote_place(address)


def resolve_url(folder: Place, url: str) -> Place:
    """The place of a URL in the folder's manifest. An archive's path is relative to the folder."""
    member, _, archive = url.partition("::")
    if archive and member.startswith("zip://"):
        return place(f"{member}::{folder.resolve(archive).address}")
    return place(url)


@contextmanager
def blaming(where: object, fault: type[SplitError], verb: str) -> Iterator[None]:
    """Turn the system's complaints into an error that names the place."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise fault(f"Can't {verb} {where}: {error.strerror or error}") from error


@contextmanager
def temporary_folder() -> Iterator[Place]:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="splitcli-", ignore_cleanup_errors=True) as path:
        yield Place(path)
