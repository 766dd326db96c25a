"""The output folder: all of a split lands there, or none of it.

Files are staged in a hidden folder. A journal then lists the old and the new names, and from
that moment the next run can finish the commit: manifest out, old parts out, new parts in,
manifest in. Nothing is taken out until a trial has shown that files can be moved there.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import msgspec

from splitcli.errors import InputError, Notice, OutputError, UsageError, listing
from splitcli.executors import Threads, executor_for
from splitcli.manifest import Manifest, RecordedWarning, load_from
from splitcli.options import Settings, flag
from splitcli.parts import part_of_file
from splitcli.storage.checksums import differs
from splitcli.storage.inputs import MANIFEST, OUR_NAMES, STDIN, location_of
from splitcli.storage.locations import Location, blaming, locked, temporary_folder

WORK = ".splitcli-work"
DEFAULT_FOLDER = "splits"
_REPLACE = "Give --force to replace it, or choose another folder with -o."
_DESCRIPTIONS = {
    "command": "the command",
    "ratios": "the sizes",
    "scale": "the scaling",
    "derived": "its source or options",
}


class _Journal(msgspec.Struct):
    stage: str
    old: list[str]
    new: list[str]


class Folder:
    """An output folder. Write files into `stage`, then call `commit`."""

    def __init__(self, location: Location, force: bool) -> None:
        self.location, self.force = location, force
        self.work = location / WORK
        self.journal = self.work / "journal"
        # Stores have no lock, so two runs must at least not share a stage.
        self.stage = self.work / os.urandom(6).hex()
        self.previous: Manifest | None = None

    def _is_inside(self, name: str) -> bool:
        """One of our names, and with no link on the way that could lead out of the folder."""
        if not (name == MANIFEST or OUR_NAMES.fullmatch(name) or part_of_file(name)):
            return False
        folders = "".join(f"/{step}" for step in name.split("/")[:-1])
        return (self.location / name).parent.identity == self.location.identity.rstrip(
            "/"
        ) + folders

    def recover(self) -> None:
        """Finish or clear what a killed run left, and read the manifest that is there."""
        if not self.location.remote and os.path.islink(self.work.path):
            self.work.remove()
        if self.journal.exists():
            with suppress(msgspec.DecodeError):  # cut short, so nothing was touched
                self._finish(msgspec.json.decode(self.journal.read(), type=_Journal))
        self.work.remove_tree()
        self.manifest_seen = self._manifest_bytes()
        try:
            self.previous = load_from(self.location)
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
                f"A file that was moved in {self.location} is not listed there. Either another run "
                "is writing to it, or it can't hold a split."
            )
        second.remove()

    def _manifest_bytes(self) -> bytes | None:
        file = self.location / MANIFEST
        return file.read() if file.exists() else None

    def require_same(self, asked: dict[str, Any], free: Sequence[str] = ()) -> None:
        """Refuse to replace a split that was made with other options, but for the `free` ones."""
        if self.previous is None or self.force:
            return
        before = self.previous.asked
        names = [name for name in {**before, **asked} if name not in free]
        if changed := [name for name in names if before.get(name) != asked.get(name)]:
            if "command" in changed and "derived" in changed:
                changed = ["command"]
            what = ", ".join(_DESCRIPTIONS.get(name, flag(name)) for name in changed)
            raise self.different(f"a different split ({what} changed)")

    def different(self, what: str) -> OutputError:
        return OutputError(f"{self.location} holds {what}. {_REPLACE}")

    def commit(self, manifest: Manifest, inputs: Iterable[Location]) -> None:
        """Replace the folder's split by the staged files. `inputs` are never replaced."""
        new = [entry.path for entry in manifest.written_files]
        listed = self.previous.written_files if self.previous else []
        parts = self.previous.parts if self.previous else {}
        old = {
            entry.path: entry
            for entry in listed
            if OUR_NAMES.fullmatch(entry.path) or part_of_file(entry.path) in parts
            if self._is_inside(entry.path)
        }
        present = [name for name in dict.fromkeys([*old, *new]) if (self.location / name).exists()]
        self._refuse_obstacles(new, present, inputs)
        if not self.force:
            foreign = [name for name in present if name not in old]
            if self.previous is None and self.manifest_seen is not None:
                foreign = foreign or [MANIFEST]
            if foreign:
                raise self.different(f"{listing(foreign)}, which splitcli did not write")
            if edited := [name for name in present if differs(self.location / name, old[name])]:
                raise self.different(f"{listing(edited)}, edited since splitcli wrote it")
        self.stage.make_folder()
        with (self.stage / MANIFEST).open("wb") as file:
            file.write(manifest.as_json())
        is_contested = self.journal.exists() or self._manifest_bytes() != self.manifest_seen
        if is_contested or not set(new) <= set(self.stage.files()):
            raise OutputError(
                f"Another run is writing to {self.location}. Run again when it is done."
            )
        journal = _Journal(self.stage.name, list(old), new)
        try:
            with self.journal.open("wb") as file:
                file.write(msgspec.json.encode(journal))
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
                f"Can't finish writing to {self.location}: {error.strerror or error}. The new "
                f"split is kept in {self.work}, and the next run puts it in place."
            ) from error

    def _refuse_obstacles(
        self, new: list[str], present: list[str], inputs: Iterable[Location]
    ) -> None:
        """What even --force must not remove."""
        read = {_file_id(location): location for location in inputs}
        for name in present:
            if source := read.get(_file_id(self.location / name)):
                shown = "standard input" if source.address == STDIN else source
                raise OutputError(
                    f"{self.location / name} is the input ({shown}), which is never written. "
                    "Choose another folder with -o."
                )
        if self.location.remote:
            return
        for name in {*new, *present, MANIFEST}:
            file = self.location / name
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

    def _finish(self, journal: _Journal) -> None:
        """Safe to repeat from any point: what is still staged shows what is left to do."""
        stage = self.work / os.path.basename(journal.stage)
        staged = set(stage.files()) if stage.exists() else set()
        if MANIFEST in staged:
            new = [name for name in journal.new if name in staged and self._is_inside(name)]
            kept = set(journal.new)
            old = [name for name in journal.old if name not in kept and self._is_inside(name)]
            for name in (MANIFEST, *old, *new):
                (self.location / name).remove()
            folders = {str(folder) for name in old for folder in PurePosixPath(name).parents[:-1]}
            for folder in sorted(folders, reverse=True):
                (self.location / folder).remove_if_empty()
            for name in (*new, MANIFEST):
                (stage / name).move_to(self.location / name)
        self.journal.remove()


def _file_id(location: Location) -> object:
    if not location.remote:
        with suppress(OSError):
            stat = os.stat(0 if location.address == STDIN else location.path)
            return stat.st_dev, stat.st_ino
    return location.identity


@contextmanager
def _open_folder(location: Location, force: bool) -> Iterator[Folder]:
    if location.read_only:
        raise OutputError(f"{location} can only be read. Choose another folder with -o.")
    folder = Folder(location, force)
    with blaming(f"to {location}", OutputError, "write"):
        if location.exists() and not location.is_folder():
            raise OutputError(f"{location} is a file. Give a folder with -o.")
        with locked(location):
            folder.recover()
            try:
                folder.require_movable()
                yield folder
            finally:
                with suppress(OSError):
                    if not folder.journal.exists():
                        folder.stage.remove_tree()
                        folder.work.remove_if_empty()


class Workspace(NamedTuple):
    out: Location  # what the manifest's paths are relative to
    folder: Folder | None  # None when nothing is to be committed
    scratch: Location  # where every task of the executor can read
    executor: Threads


class Outcome(NamedTuple):
    """What a command that writes a split has to show."""

    manifest: Manifest
    warnings: list[Notice]  # the manifest's, and those that concern this run alone
    remarks: list[str]  # for the summary
    where: str | None  # None for a dry run

    def with_every_warning(self) -> Manifest:
        warnings = [RecordedWarning(*notice) for notice in self.warnings]
        return msgspec.structs.replace(self.manifest, warnings=warnings)


@contextmanager
def workspace(settings: Settings) -> Iterator[Workspace]:
    """Lock the output folder, and start the executor."""
    if settings.out == "":
        raise UsageError("-o is empty. Give a folder.")
    out = location_of("." if settings.out == STDIN else settings.out or DEFAULT_FOLDER)
    with ExitStack() as stack:
        folder = None
        if not (settings.dry_run or settings.out == STDIN):
            folder = stack.enter_context(_open_folder(out, settings.force))
        # Beside the output, what a killed run leaves is cleared by the next.
        if folder and (settings.cluster or not out.remote):
            scratch = folder.stage / ".scratch"
        else:
            scratch = stack.enter_context(temporary_folder())
        executor = stack.enter_context(executor_for(settings.cluster, settings.progress))
        yield Workspace(out, folder, scratch, executor)


def refuse_warnings(settings: Settings, warnings: Sequence[Notice]) -> None:
    if settings.strict and warnings:
        messages = " ".join(warning.message for warning in warnings)
        raise UsageError(f"{messages} With --strict that is an error, and nothing was written.")


def shown_destination(settings: Settings, space: Workspace) -> str | None:
    if settings.dry_run:
        return None
    return "stdout" if settings.out == STDIN else str(space.out)
