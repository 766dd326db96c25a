"""The output folder: all of a split lands there, or none of it.

Files are staged in a hidden folder. A journal then lists the old and the new names, and from
that moment the next run can finish the commit: manifest out, old parts out, new parts in,
manifest in. Nothing is taken out until a trial has shown that files can be moved there.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from splitcli import manifest as manifests
from splitcli.errors import InputError, OutputError, listing
from splitcli.manifest import Manifest
from splitcli.recipe import flag
from splitcli.storage.checksums import differs
from splitcli.storage.inputs import MANIFEST, OUR_NAMES, STDIN
from splitcli.storage.places import Place, blaming, locked

WORK = ".splitcli-work"
_REPLACE = "Give --force to replace it, or choose another folder with -o."


class Folder:
    def __init__(self, place: Place, force: bool) -> None:
        self.place, self.force = place, force
        self.work = place / WORK
        self.journal = self.work / "journal"
        # Stores have no lock, so two runs must at least not share a stage.
        self.stage = self.work / os.urandom(6).hex()
        self.earlier: Manifest | None = None

    def _is_inside(self, name: str) -> bool:
        """One of our names, and with no link on the way that could lead out of the folder."""
        if not (name == MANIFEST or OUR_NAMES.fullmatch(name)):
            return False
        folders = "".join(f"/{step}" for step in name.split("/")[:-1])
        return (self.place / name).parent.identity == self.place.identity.rstrip("/") + folders

    def recover(self) -> None:
        if not self.place.remote and os.path.islink(self.work.path):
            self.work.remove()
        if self.journal.exists():
            with suppress(ValueError, KeyError, TypeError):  # cut short, so nothing was touched
                self._finish(json.loads(self.journal.read()))
        self.work.remove_tree()
        self.manifest_seen = self._manifest_bytes()
        try:
            self.earlier = manifests.load_from(self.place)
        except InputError as error:
            if not self.force:
                raise OutputError(f"{error} {_REPLACE}") from None

    def require_movable(self) -> None:
        """Write, move, list and delete a file in the stage, as the commit will have to."""
        first, second = self.stage / ".trial", self.stage / ".moved"
        self.stage.make_folder()
        with first.open("wb") as file:
            file.write(b"trial")
        first.move_to(second)
        if self.stage.files() != [second.name]:
            raise OutputError(
                f"A file that was moved in {self.place} is not listed there. Either another run "
                "is writing to it, or it can't hold a split."
            )
        second.remove()

    def _manifest_bytes(self) -> bytes | None:
        file = self.place / MANIFEST
        return file.read() if file.exists() else None

    def require_same(self, asked: dict[str, Any], free: Sequence[str] = ()) -> None:
        """Refuse to replace a split that was made with other options, but for the `free` ones."""
        if self.earlier is None or self.force:
            return
        before = manifests.asked_of(self.earlier)
        names = [name for name in {**before, **asked} if name not in free]
        if changed := [name for name in names if before.get(name) != asked.get(name)]:
            named = {"command": "the command", "ratios": "the sizes", "scale": "the scaling"}
            what = ", ".join(named.get(name, flag(name)) for name in changed)
            raise self.different(f"a different split ({what} changed)")

    def different(self, what: str) -> OutputError:
        return OutputError(f"{self.place} holds {what}. {_REPLACE}")

    def commit(self, manifest: Manifest, inputs: Iterable[Place]) -> None:
        new = [entry["path"] for entry in manifests.files_of(manifest)]
        listed = manifests.files_of(self.earlier) if self.earlier else []
        old = {entry["path"]: entry for entry in listed if self._is_inside(entry["path"])}
        present = [name for name in dict.fromkeys([*old, *new]) if (self.place / name).exists()]
        self._refuse_obstacles(new, present, inputs)
        if not self.force:
            if foreign := [name for name in present if name not in old] or (
                [MANIFEST] * (self.earlier is None and self.manifest_seen is not None)
            ):
                raise self.different(f"{listing(foreign)}, which splitcli did not write")
            if edited := [name for name in present if differs(self.place / name, old[name])]:
                raise self.different(f"{listing(edited)}, edited since splitcli wrote it")
        self.stage.make_folder()
        with (self.stage / MANIFEST).open("wb") as file:
            file.write(manifests.to_bytes(manifest))
        is_contested = self.journal.exists() or self._manifest_bytes() != self.manifest_seen
        if is_contested or not set(new) <= set(self.stage.files()):
            raise OutputError(f"Another run is writing to {self.place}. Run again when it is done.")
        journal = {"stage": self.stage.name, "old": list(old), "new": new}
        try:
            with self.journal.open("wb") as file:
                file.write(json.dumps(journal).encode())
        except BaseException:
            self.journal.remove()
            raise
        try:
            self._finish(journal)
        except KeyboardInterrupt:
            self._finish(journal)  # the old split may be gone already
            raise
        except OSError as error:
            raise OutputError(
                f"Can't finish writing to {self.place}: {error.strerror or error}. The new split "
                f"is kept in {self.work}, and the next run puts it in place."
            ) from error

    def _refuse_obstacles(
        self, new: list[str], present: list[str], inputs: Iterable[Place]
    ) -> None:
        """What even --force must not remove."""
        read = {_file_id(place): place for place in inputs}
        for name in present:
            if source := read.get(_file_id(self.place / name)):
                shown = "standard input" if source.address == STDIN else source
                raise OutputError(
                    f"{self.place / name} is the input ({shown}), which is never written. "
                    "Choose another folder with -o."
                )
        for name in () if self.place.remote else {*new, *present, MANIFEST}:
            file = self.place / name
            above = [file.parent, file.parent.parent][: name.count("/")]
            is_folder = file.is_folder() and not os.path.islink(file.path)
            if (
                is_folder
                or not self._is_inside(name)
                or any(a.exists() != a.is_folder() for a in above)
            ):
                raise OutputError(f"A folder, file or link is in the way of {file}. Move it.")
            if file.parent.exists() and not os.access(file.parent.path, os.W_OK):
                raise OutputError(f"Can't write to {file.parent}: Permission denied")

    def _finish(self, journal: dict[str, Any]) -> None:
        """Safe to repeat from any point: what is still staged shows what is left to do."""
        stage = self.work / os.path.basename(journal["stage"])
        staged = set(stage.files()) if stage.exists() else set()
        if MANIFEST in staged:
            new = [name for name in journal["new"] if name in staged and self._is_inside(name)]
            kept = set(journal["new"])
            old = [name for name in journal["old"] if name not in kept and self._is_inside(name)]
            for name in (MANIFEST, *old, *new):
                (self.place / name).remove()
            for folder in sorted(
                {n.rsplit("/", up)[0] for n in old for up in range(1, n.count("/") + 1)},
                reverse=True,
            ):
                (self.place / folder).remove_if_empty()
            for name in (*new, MANIFEST):
                (stage / name).move_to(self.place / name)
        self.journal.remove()


def _file_id(place: Place) -> object:
    if not place.remote:
        with suppress(OSError):
            stat = os.stat(0 if place.address == STDIN else place.path)
            return stat.st_dev, stat.st_ino
    return place.identity


@contextmanager
def open_folder(place: Place, force: bool) -> Iterator[Folder]:
    if place.read_only:
        raise OutputError(f"{place} can only be read. Choose another folder with -o.")
    folder = Folder(place, force)
    with blaming(f"to {place}", OutputError, "write"):
        if place.exists() and not place.is_folder():
            raise OutputError(f"{place} is a file. Give a folder with -o.")
        with locked(place):
            folder.recover()
            try:
                folder.require_movable()
                yield folder
            finally:
                with suppress(OSError):
                    if not folder.journal.exists():
                        folder.stage.remove_tree()
                        folder.work.remove_if_empty()
