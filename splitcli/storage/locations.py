"""Locations: the interface to every file and folder, its local form, and a lock for a folder."""

import errno
import os
import posixpath
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from glob import glob
from tempfile import mkdtemp
from typing import IO, NamedTuple

from splitcli.errors import SplitError, without_secrets

# What a file system answers when it can't rename, such as a mounted bucket, or not that far.
_CANNOT_RENAME = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM, errno.EXDEV}
_LOCK_OPEN_ATTEMPTS = 20

if sys.platform == "win32":
    import msvcrt

    _Busy = PermissionError

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _Busy = BlockingIOError

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


class Stamp(NamedTuple):
    """A file's size, and whatever else changes when it is written."""

    size: int
    version: object


class Location:
    """A local path. Its subclasses do the same things for URLs, and also raise only OSError."""

    remote = False
    read_only = False

    def __init__(self, address: str, path: str = "") -> None:
        self.address = address  # as the user wrote it
        self.path = path or _absolute(address)  # absolute, since a worker has another folder

    def __str__(self) -> str:
        return without_secrets(self.address)

    def __truediv__(self, name: str) -> Location:
        return type(self)(f"{self.address.rstrip('/')}/{name}", f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(str(self).replace(os.sep, "/").rstrip("/"))

    @property
    def parent(self) -> Location:
        return type(self)(os.path.dirname(self.address) or ".", os.path.dirname(self.path))

    @cached_property
    def identity(self) -> str:
        """A string that is the same for every name of one location."""
        return os.path.realpath(self.path).replace(os.sep, "/")

    def relative_to(self, folder: Location) -> str:
        """Return how a manifest in `folder` refers to this location."""
        if folder.remote:
            return self.name
        try:
            return os.path.relpath(self.path, folder.identity).replace(os.sep, "/")
        except ValueError:  # on another drive
            return self.name

    def join_relative(self, relative: str) -> Location:
        """Return the location at a path from this folder, which may go up with `..`."""
        found = os.path.normpath(os.path.join(self.identity, relative))
        with suppress(ValueError):
            found = min(found, os.path.relpath(found), key=len)
        return Location(found)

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
        """Return whether it can be read only once, from start to end, like a pipe."""
        return not os.path.isfile(self.path)

    def files(self) -> list[str]:
        """Return every file below this folder, as relative names."""
        return [
            os.path.relpath(os.path.join(folder, name), self.path).replace(os.sep, "/")
            for folder, _, names in os.walk(self.path, onerror=_raise, followlinks=True)
            for name in names
        ]

    def glob(self) -> list[Location]:
        return [Location(match) for match in glob(self.address, recursive=True)]

    def make_folder(self) -> None:
        os.makedirs(self.path, exist_ok=True)

    def move_to(self, target: Location) -> None:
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
    """Return an absolute path to what the system would open, with links kept where they can be."""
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


@contextmanager
def blaming(where: object, fault: type[SplitError], verb: str) -> Iterator[None]:
    """Turn an OSError into a `fault` that says "Can't VERB WHERE", and why."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise fault(f"Can't {verb} {where}: {error.strerror or error}") from error


@contextmanager
def temporary_folder() -> Iterator[Location]:
    """Yield a new local folder, and remove it afterwards."""
    # Not `TemporaryDirectory`: it registers weakref's exit hook before fsspec registers its own.
    # Hooks run in reverse, so adlfs would close its client too late, and print a traceback.
    folder = Location(mkdtemp(prefix="splitcli-"))
    try:
        yield folder
    finally:
        folder.remove_tree()


def _open_lock_file(folder: Location, path: str) -> int:
    """Make the folder and the lock file. A run that fails may remove the folder in between."""
    attempts_left = _LOCK_OPEN_ATTEMPTS
    while True:
        try:
            folder.make_folder()
            return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            attempts_left -= 1
            if attempts_left == 0:
                raise


def _may_write(descriptor: int, path: str) -> bool:
    """Try once to take the lock. False means that another run has it."""
    try:
        _lock(descriptor)
    except _Busy:
        return False
    except OSError:
        # Lustre and NFS may have no locks. The commit then guards itself as it does on a store.
        return True
    try:
        # The last holder removes the file, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError, PermissionError:
        return False


def _missing_folders(folder: Location) -> list[Location]:
    """Return the folder and those above it that don't exist, from the inside out."""
    missing = []
    # A drive that is not there is its own parent.
    while not folder.exists() and folder.parent.path != folder.path:
        missing.append(folder)
        folder = folder.parent
    return missing


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Wait to be the only writer in a local folder. The system frees a dead holder's lock.

    Folders made for the lock are removed again if they are left empty.
    """
    if folder.remote:
        yield
        return
    path = os.path.join(folder.path, ".splitcli-lock")
    made = _missing_folders(folder)
    descriptor = _open_lock_file(folder, path)
    while not _may_write(descriptor, path):
        os.close(descriptor)
        time.sleep(0.05)
        descriptor = _open_lock_file(folder, path)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows can't remove an open file; it is hidden and harmless
            os.remove(path)
        os.close(descriptor)
        for empty in made:
            empty.remove_if_empty()
