"""A split that lies in files, ours or anyone's, opened as one table with a part for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from splitcli import manifest as manifests
from splitcli.arrays.interop import narrowed
from splitcli.arrays.text import trimmed
from splitcli.arrays.types import Array
from splitcli.columns.labels import coded_columns, label_reader
from splitcli.errors import InputError, Notice
from splitcli.executors import Threads
from splitcli.formats.opening import open_table
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.recipe import Reading
from splitcli.storage.checksums import differs
from splitcli.storage.inputs import InputFile
from splitcli.storage.places import Place


@dataclass
class Stored:
    """The files of each part, by names such as `train` and `fold-1/val`."""

    files: dict[str, list[InputFile]]
    folder: Place | None = None
    manifest: Manifest | None = None
    marked: list[InputFile] = field(default_factory=list)  # with --mark, these hold every part
    notices: list[Notice] = field(default_factory=list)

    @property
    def mark(self) -> str | None:
        return self.manifest["options"].get("mark") if self.manifest else None

    def rounds(self) -> list[list[str]]:
        """The parts that must be apart from each other: all of them, or each fold's with test."""
        shared = [name for name in self.files if "/" not in name]
        folds: dict[str, list[str]] = {}
        for name in self.files:
            if "/" in name:
                folds.setdefault(name.rpartition("/")[0], []).append(name)
        return [[*names, *shared] for names in folds.values()] or [shared]

    def reading(self, given: Reading) -> Reading:
        """How the parts were written, unless the user says otherwise."""
        if self.manifest is None:
            return given
        recipe = manifests.recipe_of(self.manifest)
        written = recipe.reading._replace(skip_rows=0, is_part=True)
        if recipe.inferred.get("converted"):
            written = Reading(
                header=True,
                delimiter="\t" if recipe.format == "tsv" else ",",
                skip_rows=0,
                header_rows=1,
                keep_empty_rows=recipe.algorithm > 1,  # a row of nulls was written as empty cells
                is_part=True,
                algorithm=recipe.algorithm,
            )
        return written._replace(
            **{
                k: v
                for k, v in given._asdict().items()
                if v not in (None, Reading._field_defaults[k])
            }
        )

    def is_present(self, part: str) -> bool:
        return all(file.place.exists() for file in self.marked or self.files[part])

    def require_intact(self) -> None:
        for entry in manifests.data_files_of(self.manifest) if self.manifest else ():
            assert self.folder
            if not (file := self.folder / entry["path"]).exists() or differs(file, entry):
                raise InputError(
                    f"{file} is missing or edited. Run: splitcli replay {self.folder} --force"
                )


class Parts:
    """Some parts of a split. Scan `table` with `reader` before asking for the codes."""

    def __init__(
        self, stored: Stored, names: Sequence[str], table: Table, owners: Sequence[int]
    ) -> None:
        """`owners` gives each source's place in `names`."""
        self.stored, self.names, self.table = stored, list(names), table
        self.owner = dict(zip(table.sources, owners, strict=True))
        self.mark = table.columns[-1] if stored.marked else None
        self.reader = label_reader([self.mark]) if self.mark else None

    def codes_and_sizes(self) -> tuple[Array, list[int]]:
        """Each row's place in `names`, or -1, and the rows of each part."""
        if self.reader and self.mark:
            coded = coded_columns(self.reader)[self.mark]
            by_value = list(map(self._code_of, trimmed(coded.values).to_pylist()))
            codes = coded.expand(np.array(by_value, np.int16))
        else:
            owners = np.array([self.owner[piece.source] for piece in self.table.pieces], np.intp)
            codes = np.repeat(narrowed(owners, len(self.names)), np.diff(self.table.starts))
        sizes = [int(np.count_nonzero(codes == at)) for at in range(len(self.names))]
        if 0 in sizes:
            name = self.names[sizes.index(0)]
            files = self.stored.marked or self.stored.files.get(name)
            raise InputError(f"{files[0].place if files else 'The table'} has no rows for {name}.")
        return codes, sizes

    def _code_of(self, mark: str) -> int:
        trains = [name for name in self.names if name.endswith("/train") and mark.isdigit()]
        fits = [name for name in (mark, f"fold-{mark}/val", *trains) if name in self.names]
        return self.names.index(fits[0]) if fits else -1

    def only(self, part: int) -> Table:
        sources = [source for source in self.table.sources if self.owner[source] == part]
        pieces = [piece for piece in self.table.pieces if self.owner[piece.source] == part]
        table = Table([source.file for source in sources], sources, pieces, self.table.executor)
        table.count_rows()
        return table


def open_parts(
    stored: Stored, names: Sequence[str], reading: Reading, scratch: Place, executor: Threads
) -> Parts:
    owned = [(file, 0) for file in stored.marked]
    owned += [(file, at) for at, name in enumerate(names) for file in stored.files[name]]
    table = open_table([file for file, _ in owned], reading, scratch, executor)
    for source in table.sources:
        if stored.manifest and source.format == "jsonl":  # a rare key may not reach every part
            source.names = sorted(table.columns, key=lambda name: name == stored.mark)
    owner = {file: at for file, (_, at) in zip(table.files, owned, strict=True)}
    return Parts(stored, names, table, [owner[source.file] for source in table.sources])


def from_manifest(folder: Place, manifest: Manifest) -> Stored:
    def inputs(holder: Mapping[str, list[dict[str, str]]]) -> list[InputFile]:
        return [InputFile(folder / entry["path"], {}) for entry in holder.get("files", ())]

    files = {name: inputs(part) for name, part in manifest["parts"].items()}
    return Stored(files, folder, manifest, inputs(manifest))
