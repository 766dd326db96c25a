"""What all locations behind a URL share, and those behind http:// and https://.

The web is read with urllib, which sends a URL as it was given and heeds the proxy variables.
fsspec's own client rewrites signed URLs, and takes every failure for a missing file.
"""

import gzip
import io
import posixpath
import string
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPResponse
from typing import IO, Any, cast
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from splitcli.errors import without_secrets
from splitcli.storage.locations import Location, Stamp
from splitcli.version import VERSION

SILENCE_SECONDS = 300  # how long a server may send nothing; a whole download has no limit
_BLOCK = 1 << 20


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Raise any library's error as an OSError, without the secrets of a URL that it quotes."""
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


class Url(Location):
    """A location whose address is a URL."""

    remote = True

    @cached_property
    def identity(self) -> str:
        return str(self).rstrip("/")

    def relative_to(self, folder: Location) -> str:
        """Return a relative path within one bucket or host, else the URL without secrets."""
        url = str(self).rstrip("/")
        root = "/".join(url.split("/")[:3]) + "/"
        if not f"{folder}/".startswith(root):
            return url
        return posixpath.relpath("/" + self.path.lstrip("/"), "/" + folder.path.lstrip("/"))

    def join_relative(self, relative: str) -> Location:
        scheme, _, rest = self.address.partition("://")
        return type(self)(f"{scheme}://{posixpath.normpath(posixpath.join(rest, relative))}")

    def remove_if_empty(self) -> None:
        """Most stores have no folders."""


def _get(url: str) -> HTTPResponse:
    """Send a GET, since a signed URL allows no HEAD. Returns before the body is read."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    logins = request.HTTPPasswordMgrWithPriorAuth()
    if parts.username is not None:
        # For this host alone, so that a redirect can't take the password elsewhere.
        user, password = unquote(parts.username), unquote(parts.password or "")
        logins.add_password(None, f"{parts.scheme}://{host}", user, password, True)
    opener = request.build_opener(request.HTTPBasicAuthHandler(logins))
    opener.addheaders = [("User-Agent", f"splitcli/{VERSION}"), ("Accept", "*/*")]
    # Only spaces and letters beyond ASCII are escaped.
    path, query = (quote(text, safe=string.punctuation) for text in (parts.path, parts.query))
    target = parts._replace(netloc=host, path=path, query=query).geturl()
    try:
        return cast(HTTPResponse, opener.open(target, timeout=SILENCE_SECONDS))
    except HTTPError as error:
        if error.code in (404, 410):
            raise FileNotFoundError from None
        raise OSError(f"the server answered {error.code} {error.reason}") from None
    except URLError as error:
        raise OSError(str(error.reason)) from None


class _Body(io.RawIOBase):
    """A response's body. http.client by itself ends a body that was cut off without an error."""

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._response.readinto(buffer)
        if count == 0 and len(buffer) > 0 and self._response.length:
            raise OSError(f"the download was cut off, {self._response.length:,} bytes short")
        return count

    def close(self) -> None:
        super().close()
        self._response.close()


class Web(Url):
    """A file on the web, which is read from start to end and never written."""

    read_only = True

    def __init__(self, address: str) -> None:
        self.address = address
        self._base, mark, query = address.partition("?")
        self._query = mark + query
        # A slash in a signature is no folder.
        self.path = self._base + self._query.replace("/", "%2F")

    def __truediv__(self, name: str) -> Location:
        return Web(f"{self._base.rstrip('/')}/{name}{self._query}")

    @property
    def parent(self) -> Location:
        return Web(posixpath.dirname(self._base))

    @cached_property
    def identity(self) -> str:
        """With the query, which may be all that tells two files apart. Never shown or stored."""
        return self.address.rstrip("/")

    def relative_to(self, folder: Location) -> str:
        return str(self).rstrip("/")

    def open(self, mode: str = "rb") -> IO[bytes]:
        if mode != "rb":
            raise OSError("a web address can only be read")
        with as_os_errors():
            response = _get(self.address)
        body = io.BufferedReader(_Body(response))
        if response.headers.get("Content-Encoding") == "gzip":
            return cast(IO[bytes], RemoteFile(gzip.GzipFile(fileobj=body), owner=body))
        return cast(IO[bytes], RemoteFile(body))

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        with self.open() as file:
            return file.read(-1 if stop is None else stop)[start:]

    def stamp(self) -> Stamp:
        with as_os_errors(), _get(self.address) as response:
            size, headers = response.length, response.headers
        if size is None or "Content-Encoding" in headers:
            size = 0
            with self.open() as file:
                while block := file.read(_BLOCK):
                    size += len(block)
        return Stamp(size, [headers.get("ETag"), headers.get("Last-Modified")])

    def exists(self) -> bool:
        try:
            with self.open():
                return True
        except FileNotFoundError:
            return False

    def is_folder(self) -> bool:
        return False

    def is_stream(self) -> bool:
        return True

    def files(self) -> list[str]:
        raise OSError("a web address can't be listed")

    def glob(self) -> list[Location]:
        return []

    def make_folder(self) -> None:
        raise OSError("a web address can only be read")
