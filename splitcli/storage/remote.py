"""Object stores, file servers and zip archives, through fsspec."""

import io
import posixpath
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, Any, cast

import fsspec
from fsspec.asyn import sync

from splitcli.errors import UsageError, missing_extra, without_secrets
from splitcli.storage.locations import Location, Stamp
from splitcli.storage.urls import RemoteFile, Url, as_os_errors

_AZURE = ("az", "abfs", "abfss")
OBJECT_STORES = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
OBJECT_STORES |= dict.fromkeys(_AZURE, "azure")
_EXTRAS = OBJECT_STORES | {"sftp": "sftp", "ssh": "sftp"}
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified")
_POLL_SECONDS = 0.2


class Remote(Url):
    """A location in any file system that fsspec knows. `path` is its path within that system."""

    def __init__(self, address: str, path: str | None = None) -> None:
        self.address = address
        self.protocol = address.partition(":")[0].lower()
        self.path = self._find_path() if path is None else path

    def _find_path(self) -> str:
        try:
            return str(self._connect()[1])
        except ImportError as error:
            extra = _EXTRAS.get(self.protocol)
            message = missing_extra(f"{self.protocol}://", extra) if extra else str(error)
            raise UsageError(message) from None
        except Exception as error:
            raise UsageError(without_secrets(f"Can't use {self}: {error}")) from None

    def _connect(self) -> tuple[Any, str]:
        """Return the file system, and the path in it."""
        # Not kept on the object: a worker must find credentials of its own, not receive ours.
        return cast(tuple[Any, str], fsspec.url_to_fs(self.address, **self._options()))

    def _options(self) -> dict[str, Any]:
        return {"use_listings_cache": False}

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        with as_os_errors():
            filesystem, _ = self._connect()
            return getattr(filesystem, method)(self.path, *args, **options)

    def __truediv__(self, name: str) -> Location:
        return type(self)(f"{self.address.rstrip('/')}/{name}", posixpath.join(self.path, name))

    @property
    def parent(self) -> Location:
        return type(self)(posixpath.dirname(self.address), posixpath.dirname(self.path))

    def open(self, mode: str = "rb") -> IO[bytes]:
        with as_os_errors():
            filesystem, _ = self._connect()
            # Readers ask for exact ranges, so reading ahead would only fetch unwanted columns.
            file = filesystem.open(self.path, mode, cache_type="none")
        return cast(IO[bytes], RemoteFile(file, owner=filesystem))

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
        return self._kind() == "directory"

    def is_stream(self) -> bool:
        return False

    def _names_of(self, paths: list[str]) -> list[str]:
        """Return paths below this folder, as relative names."""
        names = (path.removeprefix(self.path).lstrip("/") for path in paths)
        return [name for name in names if name and not name.endswith("/")]

    def files(self) -> list[str]:
        return self._names_of(self._call("find"))

    def glob(self) -> list[Location]:
        # A path is not always the end of its URL, so matches are named from the folder above.
        folder = self
        while re.search(r"[*?\[]", folder.path):
            folder = cast(Remote, folder.parent)
        return [folder / name for name in folder._names_of(self._call("glob"))]

    def make_folder(self) -> None:
        if self.protocol not in OBJECT_STORES:  # they have no folders, and would make a bucket
            self._call("makedirs", exist_ok=True)

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        self._call("cp_file", target.path)
        if self.protocol in _AZURE:
            with as_os_errors():
                _wait_for_azure_copy(self._connect()[0], target.path)
        self.remove()

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._call("rm_file")

    def remove_tree(self) -> None:
        with suppress(OSError):
            for name in self.files():
                (self / name).remove()


def _wait_for_azure_copy(filesystem: Any, path: str) -> None:
    """adlfs only starts a copy, and the copy fails if its source is deleted before it ends."""
    container, _, name = path.partition("/")
    blob = filesystem.service_client.get_blob_client(container, name)
    while True:
        copy = sync(filesystem.loop, blob.get_blob_properties).copy
        if copy.status != "pending":
            break
        time.sleep(_POLL_SECONDS)
    if copy.status in ("failed", "aborted"):
        raise OSError(f"the copy to {path} ended as {copy.status}: {copy.status_description}")


class _Upload(io.BufferedWriter):
    """A temporary file that is handed to `send` when it is closed."""

    def __init__(self, send: Callable[[IO[bytes]], None]) -> None:
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115
        self._send = send
        super().__init__(self._file)

    def close(self) -> None:
        if self.closed:
            return
        try:
            self.flush()
            self._file.seek(0)
            self._send(self._file)
        finally:
            super().close()


class FileServer(Remote):
    """A location on an FTP or SFTP server, which has real folders and renames but doesn't copy.

    A connection serves one thread and may be dropped when idle. So each file travels whole, in
    one call, by way of a temporary file.
    """

    def _options(self) -> dict[str, Any]:
        return {}  # SFTP hands every option to paramiko, and FTP connects afresh each time

    def _download(self, file: IO[bytes]) -> None:
        with as_os_errors():
            filesystem, _ = self._connect()
            if self.protocol == "ftp":
                filesystem.ftp.retrbinary(f"RETR {self.path}", file.write)
            else:
                filesystem.ftp.getfo(self.path, file)

    def _upload(self, file: IO[bytes]) -> None:
        with as_os_errors():
            filesystem, _ = self._connect()
            if self.protocol == "ftp":
                filesystem.ftp.storbinary(f"STOR {self.path}", file)
            else:
                filesystem.ftp.putfo(file, self.path)

    def open(self, mode: str = "rb") -> IO[bytes]:
        if mode == "wb":
            return _Upload(self._upload)
        file = TemporaryFile()  # noqa: SIM115
        self._download(file)
        file.seek(0)
        return file

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if self.protocol != "ftp":
            return super().read(start, stop)
        # fsspec ends a range with ABOR, which servers answer in different ways.
        with as_os_errors():
            filesystem, _ = self._connect()
            filesystem.ftp.voidcmd("TYPE I")
            connection = filesystem.ftp.transfercmd(f"RETR {self.path}", rest=start or None)
            with connection, connection.makefile("rb") as stream:
                if stop is not None:
                    return bytes(stream.read(stop - start))
                data = bytes(stream.read())
            filesystem.ftp.voidresp()
            return data

    def is_stream(self) -> bool:
        return True

    def files(self) -> list[str]:
        # By default, fsspec passes over a folder that it can't list.
        return self._names_of(self._call("find", on_error="raise"))

    def make_folder(self) -> None:
        if self.is_folder():
            return
        if self.parent.path != self.path:
            self.parent.make_folder()
        try:
            self._call("makedirs", exist_ok=True)
        except OSError:
            if not self.is_folder():  # else another thread or worker made it first
                raise

    def move_to(self, target: Location) -> None:
        target.parent.make_folder()
        target.remove()
        with as_os_errors():
            filesystem, _ = self._connect()
            filesystem.ftp.rename(self.path, target.path)

    def remove(self) -> None:
        if self.exists():  # FTP has one answer for a missing file and a forbidden one
            super().remove()

    def remove_tree(self) -> None:
        with suppress(OSError):
            for entry in self._call("ls", detail=True):
                child = self / posixpath.basename(entry["name"])
                if entry["type"] == "directory":
                    child.remove_tree()
                else:
                    child.remove()
        self.remove_if_empty()

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self._call("rmdir")


class ZipMember(Remote):
    """A file or folder in an archive: `zip://MEMBER::ARCHIVE`, where ARCHIVE is a path or URL."""

    read_only = True

    def __init__(self, member: str, archive: Location) -> None:
        self.archive = archive
        self.path = member.strip("/")
        self.address = f"zip://{self.path}::{archive.address}"
        self.protocol = "zip"

    def _connect(self) -> tuple[Any, str]:
        if not self.archive.remote:
            return fsspec.filesystem("zip", fo=self.archive.path), self.path
        web = {"encoded": True, "client_kwargs": {"trust_env": True}}
        options = {"http": web, "https": web}
        filesystem, _ = fsspec.url_to_fs(f"zip://::{self.archive.address}", **options)
        return filesystem, self.path

    def __str__(self) -> str:
        return f"zip://{self.path}::{self.archive}"

    def __truediv__(self, name: str) -> Location:
        return ZipMember(posixpath.join(self.path, name), self.archive)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return ZipMember(posixpath.dirname(self.path), self.archive)

    @cached_property
    def identity(self) -> str:
        return f"zip://{self.path}::{self.archive.identity}"

    def relative_to(self, folder: Location) -> str:
        return f"zip://{self.path}::{self.archive.relative_to(folder)}"

    def join_relative(self, relative: str) -> Location:
        return ZipMember(posixpath.normpath(posixpath.join(self.path, relative)), self.archive)

    def is_stream(self) -> bool:
        return True  # every seek backwards would unpack it again from the start

    def make_folder(self) -> None:
        raise OSError("an archive can only be read")
