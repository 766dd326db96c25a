"""What all places behind a URL share: their names, and errors that give no secret away."""

import io
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from splitcli.errors import without_secrets
from splitcli.storage.places import Place, place, resolve_url


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Each store's library has errors of its own, which may quote a signed URL."""
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(2, "No such file or folder") from None
    except Exception as error:
        text = str(error) if type(error) is OSError else f"{type(error).__name__}: {error}"
        raise OSError(without_secrets(text)) from None


class RemoteFile(io.RawIOBase):
    """A library's file that raises only OSError. `owner` is kept alive until it is closed."""

    def __init__(self, file: Any, owner: object = None) -> None:
        self.file = file
        self._owner = owner

    def readable(self) -> bool:
        return bool(self.file.readable())

    def writable(self) -> bool:
        return bool(self.file.writable())

    def seekable(self) -> bool:
        return bool(self.file.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        with as_os_errors():
            return int(self.file.seek(offset, whence))

    def tell(self) -> int:
        return int(self.file.tell())

    def read(self, size: int = -1) -> bytes:
        with as_os_errors():
            return bytes(self.file.read(size))

    def write(self, data: Any) -> int:
        with as_os_errors():
            return int(self.file.write(bytes(data)))

    def close(self) -> None:
        if not self.closed:
            super().close()
            with as_os_errors():
                self.file.close()


class Url(Place):
    """A place whose address is a URL."""

    remote = True

    @cached_property
    def identity(self) -> str:
        return str(self).rstrip("/")

    def relative_to(self, folder: Place) -> str:
        """A relative path if both are in one bucket or on one host, else the URL less secrets."""
        url = str(self).rstrip("/")
        root = "/".join(url.split("/")[:3]) + "/"
        if not f"{folder}/".startswith(root):
            return url
        return posixpath.relpath("/" + self.path.lstrip("/"), "/" + folder.path.lstrip("/"))

    def resolve(self, relative: str) -> Place:
        if "://" in relative:
            return resolve_url(self, relative)
        scheme, _, rest = self.address.partition("://")
        return place(f"{scheme}://{posixpath.normpath(posixpath.join(rest, relative))}")

    def remove_if_empty(self) -> None:
        """Most stores have no folders."""
