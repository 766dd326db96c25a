"""A split that lies in files, ours or anyone's, and opening its parts as one table."""

import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import narrowed
from splitcli.arrays.text import trimmed
from splitcli.arrays.types import Array, Codes, Mask
from splitcli.columns.coded import Coded
from splitcli.columns.labels import coded_columns, label_reader
from splitcli.errors import InputError, Notice, UsageError
from splitcli.executors import Threads
from splitcli.formats.opening import open_table
from splitcli.formats.table import Table
from splitcli.manifest import Manifest, load_from
from splitcli.parts import Part, rounds_of
from splitcli.recipe import Dialect, Recipe
from splitcli.storage.checksums import FileEntry, differs
from splitcli.storage.inputs import (
    STDIN,
    InputFile,
    resolve,
)
from splitcli.storage.locations import Location

JSON_FORMATS = {"jsonl", "json"}  # a row of these need not have every key


class MarkedTable(NamedTuple):
    """Another program's table, scanned, in which one column names each row's part or fold."""

    table: Table
    column: str
    cells: Coded
    marks: list[str]  # for each of the cells' values: a part's name, a fold's number, or nothing


@dataclass
class StoredSplit:
    """The files of each part. A split of ours also has a folder and a manifest."""

    files: dict[Part, list[InputFile]]
    folder: Location | None = None
    manifest: Manifest | None = None
    marked: list[InputFile] = field(default_factory=list)  # with --mark, these hold every part
    notices: list[Notice] = field(default_factory=list)
    marked_table: MarkedTable | None = None

    @property
    def is_drawn_by_us(self) -> bool:
        """Whether splitcli chose the rows' parts, and did not take them from another split."""
        return self.manifest is not None and self.manifest.derivation is None

    @property
    def recipe(self) -> Recipe:
        """What the split set out to do, as far as that is recorded."""
        return self.manifest.recipe if self.manifest else Recipe()

    @property
    def locations(self) -> list[Location]:
        files = [*self.marked, *(file for part in self.files.values() for file in part)]
        return list({file.location.path: file.location for file in files}.values())

    def rounds(self) -> list[list[Part]]:
        return rounds_of(self.files)

    @cached_property
    def round_count(self) -> int:
        return len(self.rounds())

    @property
    def trains_are_other_vals(self) -> bool:
        """Whether it is a k-fold split of ours, whose trains hold just the other folds' vals."""
        manifest = self.manifest
        if manifest is None or self.marked or manifest.command != "kfold" or self.recipe.by_time:
            return False
        rows = {Part(name): part.rows for name, part in manifest.parts.items()}
        vals = {str(name.fold): rows[name] for name in rows if name.fold and name.role == "val"}
        total = sum(vals.values())
        others = [name for name in rows if name.fold and name.role != "val"]
        return all(
            name.role == "train" and rows[name] == total - vals.get(str(name.fold), 0)
            for name in others
        )

    def reading(self, given: Dialect) -> Dialect:
        """How the parts were written, unless the user says otherwise."""
        if self.manifest is None:
            return given
        recipe = self.manifest.recipe
        written = recipe.reading(self.manifest.inferred)._replace(skip_rows=0, is_part=True)
        if self.manifest.inferred.verbatim:
            written = recipe.reading()
        elif self.manifest.inferred.converted:
            written = Dialect(
                header=True,
                delimiter="\t" if recipe.format == "tsv" else ",",
                skip_rows=0,
                header_rows=1,
                keep_empty_rows=recipe.algorithm > 1,  # a row of nulls was written as empty cells
                is_part=True,
                algorithm=recipe.algorithm,
            )
        defaults = Dialect._field_defaults
        typed = {name: value for name, value in given._asdict().items() if value != defaults[name]}
        return written._replace(**typed)

    def is_present(self, part: Part) -> bool:
        return all(file.location.exists() for file in self.marked or self.files[part])

    def refuse_as_output(self, out: Location) -> None:
        if self.folder and self.folder.identity == out.identity:
            raise UsageError(
                f"{self.folder} is the input, which is never written. Give another -o."
            )

    def require_intact(self) -> None:
        if self.manifest is None or self.folder is None:
            return
        for entry in self.manifest.data_files:
            if not is_intact(self.folder, entry):
                raise InputError(
                    f"{self.folder / entry.path} is missing or edited. Run: splitcli replay "
                    f"{self.folder} --force"
                )


def is_intact(folder: Location, entry: FileEntry) -> bool:
    """Whether a file that a manifest lists is there, as it was written."""
    file = folder / entry.path
    return file.exists() and not differs(file, entry)


class _Marks(NamedTuple):
    """What a table says of its rows' parts: a part's name, a fold's number, or nothing."""

    ids: Codes  # (rows,): each row's mark
    id_of: dict[str, int]
    may_train: Mask  # (marks,): whether its rows are in the train of every fold but their own

    @classmethod
    def of(cls, marks: Sequence[str], expand: Callable[[Array], Array]) -> _Marks:
        """`expand` turns an array with an entry for each of `marks` into one for each row."""
        id_of = {mark: at for at, mark in enumerate(dict.fromkeys(marks))}
        ids = expand(narrowed(np.array([id_of[mark] for mark in marks], np.intp), len(id_of)))
        return cls(ids, id_of, np.array([mark.isdigit() or mark == "train" for mark in id_of]))

    def codes(self, names: Sequence[Part]) -> Codes:
        """int8 of shape (rows,): each row's position in `names`, or -1."""
        by_mark = np.full(len(self.id_of), -1, np.int8)
        for at, name in enumerate(names):
            if name.is_train_of_fold:
                by_mark[self.may_train] = at
        for at, name in enumerate(names):
            if name.mark in self.id_of:
                by_mark[self.id_of[name.mark]] = at
        return by_mark[self.ids]


class OpenParts:
    """Some parts of a split as one table. Scan it with `reader`, then call `codes_and_sizes`."""

    def __init__(
        self, stored: StoredSplit, names: Sequence[Part], table: Table, owners: Sequence[int]
    ) -> None:
        """`owners` gives each source's position in `names`."""
        self.stored = stored
        self.names = list(names)
        self.table = table
        self.owner = dict(zip(table.sources, owners, strict=True))
        self.mark: str | None = None
        self.reader = None
        self._whole: OpenParts | None = None  # of which these parts are one round
        if stored.marked_table:
            self.mark = stored.marked_table.column
        elif stored.marked:
            self.mark = table.columns[-1]
            self.reader = label_reader([self.mark])

    def round(self, names: Sequence[Part]) -> OpenParts:
        """One fold of the same table, which is marked or else holds the val of every fold."""
        parts = copy(self)
        parts.names, parts._whole = list(names), self
        return parts

    @property
    def shares_table(self) -> bool:
        """Whether other folds are in the same table."""
        return self._whole is not None

    @property
    def test(self) -> int | None:
        """The position of test or, if there is none, of the last part. One table has none."""
        roles = [name.role for name in self.names]
        if len(roles) == 1:
            return None
        return roles.index("test") if "test" in roles else len(roles) - 1

    @cached_property
    def _marks(self) -> _Marks:
        if marked := self.stored.marked_table:
            return _Marks.of(marked.marks, marked.cells.expand)
        if self.reader and self.mark:
            cells = coded_columns(self.reader)[self.mark]
            return _Marks.of(trimmed(cells.values).to_pylist(), cells.expand)
        marks = [self.names[self.owner[chunk.source]].mark for chunk in self.table.chunks]
        return _Marks.of(marks, partial(np.repeat, repeats=np.diff(self.table.starts)))

    def codes_and_sizes(self) -> tuple[Codes, list[int]]:
        """Each row's position in `names`, or -1, and the rows of each part."""
        if self.mark or self._whole:
            codes = (self._whole or self)._marks.codes(self.names)
        else:
            owners = np.array([self.owner[chunk.source] for chunk in self.table.chunks], np.intp)
            codes = np.repeat(narrowed(owners, len(self.names)), np.diff(self.table.starts))
        sizes = [int(np.count_nonzero(codes == at)) for at in range(len(self.names))]
        if 0 in sizes:
            name = self.names[sizes.index(0)]
            files = self.stored.marked or self.stored.files.get(name)
            raise InputError(
                f"{files[0].location if files else 'The table'} has no rows for {name}."
            )
        return codes, sizes

    def only(self, part: int) -> Table:
        """The files of one part as a table of their own."""
        sources = [source for source in self.table.sources if self.owner[source] == part]
        chunks = [chunk for chunk in self.table.chunks if self.owner[chunk.source] == part]
        table = Table([source.file for source in sources], sources, chunks, self.table.executor)
        table.count_rows()
        return table


def open_parts(
    stored: StoredSplit, names: Sequence[Part], given: Dialect, scratch: Location, executor: Threads
) -> OpenParts:
    if stored.marked_table:
        table = stored.marked_table.table
        return OpenParts(stored, names, table, [0] * len(table.sources))
    owned = [(file, 0) for file in stored.marked]
    owned += [(file, at) for at, name in enumerate(names) for file in stored.files[name]]
    table = open_table([file for file, _ in owned], stored.reading(given), scratch, executor)
    for source in table.sources:
        if stored.manifest and source.format in JSON_FORMATS:  # a rare key may not reach every part
            source.names = sorted(table.columns, key=lambda name: name == stored.recipe.mark)
    if stored.folder and stored.manifest:
        folders = _input_folders(stored.folder, stored.manifest)
        for source in table.sources:
            source.folders = folders
    owner = {file: at for file, (_, at) in zip(table.files, owned, strict=True)}
    return OpenParts(stored, names, table, [owner[source.file] for source in table.sources])


def _input_folders(folder: Location, manifest: Manifest) -> list[str]:
    """The local folders of the table that was split, where paths in its cells start."""
    how = manifest.derivation if manifest.command == "clean" else manifest.scale
    if how and not folder.remote and "://" not in how.sources[0]:
        origin = resolve(folder, how.sources[0])
        is_other_folder = origin.is_folder() and origin.identity != folder.identity
        source = load_from(origin) if is_other_folder else None
        if source and source.command not in ("clean", "scale"):
            return _input_folders(origin, source)
    paths = [entry.path for entry in manifest.inputs]
    local = [path for path in paths if path != STDIN and "://" not in path and not folder.remote]
    return sorted({resolve(folder, path).parent.path for path in local}) or [os.getcwd()]


def from_manifest(folder: Location, manifest: Manifest) -> StoredSplit:
    def inputs(entries: Sequence[FileEntry]) -> list[InputFile]:
        return [InputFile(folder / entry.path, {}) for entry in entries]

    files = {Part(name): inputs(part.files) for name, part in manifest.parts.items()}
    return StoredSplit(files, folder, manifest, inputs(manifest.files))
