"""One writer at a time in a local folder. The system frees the lock when its holder dies."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from splitcli.storage.places import Place

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _try(path: str) -> int | None:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except FileNotFoundError:  # the last holder failed, and removed the folder that it had made
        if os.path.islink(path):
            raise
        return None
    with suppress(BlockingIOError, PermissionError, FileNotFoundError):
        _take(descriptor)
        # The last holder removes the file, and a lock on a removed file keeps nobody out.
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return descriptor
    os.close(descriptor)
    return None


@contextmanager
def locked(folder: Place) -> Iterator[None]:
    """Wait for the folder. Folders made for the lock go again if they are left empty."""
    if folder.remote:
        yield
        return
    path = os.path.join(folder.path, ".splitcli-lock")
    made, above = [], folder
    while not above.exists():
        made.append(above)
        above = above.parent
    folder.make_folder()
    while (descriptor := _try(path)) is None:
        time.sleep(0.05)
        folder.make_folder()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows can't remove an open file; it is hidden and harmless
            os.remove(path)
        os.close(descriptor)
        for empty in made:
            empty.remove_if_empty()
