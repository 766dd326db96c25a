"""One writer at a time in a local folder. The system frees the lock when its holder dies."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from splitcli.storage.places import Place

_OPEN_ATTEMPTS = 20

if sys.platform == "win32":
    import msvcrt

    _Busy = PermissionError

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _Busy = BlockingIOError

    def _take(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _open(folder: Place, path: str) -> int:
    """Make the folder and the lock file. A run that fails may remove the folder in between."""
    attempts_left = _OPEN_ATTEMPTS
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
        _take(descriptor)
    except _Busy:
        return False
    except OSError:
        # Lustre and NFS may have no locks. The commit then guards itself as it does on a store.
        return True
    try:
        # The last holder removes the file, and a lock on a removed file keeps nobody out.
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except (FileNotFoundError, PermissionError):
        return False


def _missing_folders(folder: Place) -> list[Place]:
    """The folder and those above it that don't exist, from the inside out."""
    missing = []
    # A drive that is not there is its own parent.
    while not folder.exists() and folder.parent.path != folder.path:
        missing.append(folder)
        folder = folder.parent
    return missing


@contextmanager
def locked(folder: Place) -> Iterator[None]:
    """Wait for the folder. Folders made for the lock go again if they are left empty."""
    if folder.remote:
        yield
        return
    path = os.path.join(folder.path, ".splitcli-lock")
    made = _missing_folders(folder)
    descriptor = _open(folder, path)
    while not _may_write(descriptor, path):
        os.close(descriptor)
        time.sleep(0.05)
        descriptor = _open(folder, path)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows can't remove an open file; it is hidden and harmless
            os.remove(path)
        os.close(descriptor)
        for empty in made:
            empty.remove_if_empty()
