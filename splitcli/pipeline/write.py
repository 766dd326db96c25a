"""From a plan to files: the format of the parts, and the copy."""

import dataclasses
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Event

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from splitcli.arrays.interop import from_strings, to_arrow
from splitcli.engine.plan import Plan
from splitcli.errors import UsageError, quote
from splitcli.executors import Threads
from splitcli.formats.convert import conversion, hive_schema, typed
from splitcli.formats.file_source import FileSource
from splitcli.formats.files import File
from splitcli.formats.table import Table
from splitcli.formats.writing import Edit, Output
from splitcli.inferred import Inferred
from splitcli.manifest import Manifest
from splitcli.pipeline.assign import row_order
from splitcli.recipe import Recipe
from splitcli.rerun.policy import input_paths
from splitcli.storage.checksums import FileEntry, digest_of
from splitcli.storage.locations import Location
from splitcli.write.cluster import copy_by_tasks
from splitcli.write.copy import Copy, Edits, Mark
from splitcli.write.memory import room_beside
from splitcli.write.order import Order
from splitcli.write.sinks import Selection, Written

MARKED = "data"


def is_conversion(table: Table, recipe: Recipe) -> bool:
    """Whether --format asks for something other than the input's own bytes."""
    first = table.sources[0]
    is_uniform = len({source.form for source in table.sources}) == 1
    is_plain = first.text_layout.delimiter in (None, ",", "\t")
    is_utf8 = first.text_layout.encoding in (None, "utf-8")
    is_already = is_uniform and is_plain and is_utf8 and first.format == recipe.format
    return recipe.format is not None and not is_already


def require_free_mark(table: Table, recipe: Recipe) -> None:
    if recipe.mark and recipe.mark.casefold() in (
        name.strip().casefold() for name in table.columns
    ):
        raise UsageError(f"--mark {quote(recipe.mark)} is a column already. Choose another name.")


def _mark(recipe: Recipe, plan: Plan) -> Mark | None:
    if recipe.mark is None:
        return None
    if plan.marks is None:
        only = next(plan.rounds())
        names = {code: name for name, code in only.parts.items()}
        return Mark(recipe.mark, only.codes, _by_code(names))
    numbers = np.arange(int(plan.marks.max()) + 1)
    shared = recipe.shared_marks(folds=plan.count)
    if not shared:
        return Mark(recipe.mark, plan.marks, to_arrow(numbers))
    names = {number: str(number) for number in numbers.tolist()}
    return Mark(recipe.mark, plan.marks, _by_code(names | {m: name for name, m in shared.items()}))


def _by_code(names: Mapping[int, str]) -> pa.Array:
    return from_strings([names.get(code, "") for code in range(max(names) + 1)])


def _output(
    table: Table, recipe: Recipe, inferred: Inferred, mark: Mark | None
) -> tuple[Output, list[Edit]]:
    added = pa.schema([(mark.column, mark.values.type)] if mark else [])
    first = table.sources[0]
    assert isinstance(first, FileSource)
    if recipe.format and inferred.converted:
        output, edit = conversion(table, recipe.format, added)
        return output, [edit]
    steps: list[Edit] = []
    if first.hive:
        hive = hive_schema(table)
        steps, added = [partial(typed, hive)], pa.schema([*hive, *added])
    output = first.output(table.sources, added)
    if recipe.format:
        output.suffix = f".{recipe.format}" + "".join(output.suffix[1:].partition(".")[1:])
    return output, steps


def _copy(
    table: Table,
    recipe: Recipe,
    inferred: Inferred,
    mark: Mark | None,
    order: Order | None,
    folder: Location | None,
) -> Copy:
    output, steps = _output(table, recipe, inferred, mark)
    edits = Edits(steps, mark) if steps or mark else None
    first_shard = 0 if inferred.sharded and folder else None
    return Copy(table.chunks, output, edits, order, folder, first_shard)


def _is_by_tasks(table: Table, inferred: Inferred) -> bool:
    """A split that tasks wrote is replayed by tasks, so that its shards are the same files."""
    return table.executor.remote or inferred.copied_by_tasks or inferred.written_by_tasks


class Prefetch:
    """Work that needs no plan, done on the cores that the survey and the engine leave idle.

    That is the inputs' checksums and, if they fit in memory, reading the rows to be reordered.
    Call `start` after the scan. `folder` is where the parts will go, or None to read no rows.
    """

    def __init__(
        self, table: Table, recipe: Recipe, inferred: Inferred, folder: Location | None
    ) -> None:
        self.table, self.recipe, self.inferred, self.folder = table, recipe, inferred, folder
        self._copy: Future[Copy] | None = None
        self._pool = ThreadPoolExecutor(1)
        self._stop, self._has_plan = Event(), Event()

    def start(self) -> None:
        table, recipe = self.table, self.recipe
        is_local = not any(file.plain.remote for file in table.files)
        needs_plan = recipe.mark or _is_by_tasks(table, self.inferred)
        # A conversion's scan for types can't be stopped, so a refusal would wait for a long one.
        is_large = sum(chunk.size for chunk in table.chunks) > room_beside(0)
        must_wait = needs_plan or (self.inferred.converted and is_large)
        if self.folder and recipe.row_order != "input" and is_local and not must_wait:
            self._copy = self._pool.submit(self._preloaded_copy)
        for file in table.files:
            if not (file.origin.remote or table.executor.remote):
                self._pool.submit(file.checksummed)

    def _preloaded_copy(self) -> Copy:
        copy = _copy(self.table, self.recipe, self.inferred, None, None, self.folder)
        return copy.preload(Threads(), self._stop, self._has_plan)

    def copy(self) -> Copy | None:
        """Once there is a plan: the copy that has read ahead, if there is one."""
        self._has_plan.set()
        return self._copy.result() if self._copy else None

    def close(self) -> None:
        self._has_plan.set()
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)


def write_parts(
    table: Table,
    recipe: Recipe,
    inferred: Inferred,
    plan: Plan,
    folder: Location | None,
    scratch: Location,
    prefetch: Prefetch | None = None,
) -> Written:
    """Copy each row to its part in `folder`, or to stdout, and return the files by part."""
    mark = _mark(recipe, plan)
    selections: Iterable[Selection] = (
        Selection(name, each.codes, code)
        for each in plan.rounds()
        for name, code in each.parts.items()
    )
    if mark:
        selections = [Selection(MARKED, mark.codes, None)]
    threads = Threads(table.executor.progress)
    order = row_order(recipe, plan)
    if prefetch and (copy := prefetch.copy()):
        return dataclasses.replace(copy, order=order).run(selections, scratch, threads)
    if _is_by_tasks(table, inferred):
        copy = _copy(table, recipe, inferred, mark, order, folder)
        across_tasks = not inferred.copied_by_tasks
        return copy_by_tasks(copy, selections, scratch, table.executor, across_tasks)
    for file in table.files:
        file.localize(scratch)
    return _copy(table, recipe, inferred, mark, order, folder).run(selections, scratch, threads)


def copy_files(table: Table, part: str, folder: Location, in_shards: bool) -> Written | None:
    """Copy a table's files to `folder` as a part, byte for byte.

    Returns None, with nothing copied, if a file is a pipe or an archive, or has Hive columns.
    """
    copies = []
    for number, source in enumerate(table.sources):
        assert isinstance(source, FileSource)
        file, suffix = source.file, source.output([source], pa.schema([])).suffix
        if source.hive or file.stamp is None or file.is_archive:
            return None
        copies.append((file.origin, f"{part}/part-{number:05}" if in_shards else part, suffix))
    entries = []
    for origin, name, suffix in copies:
        copy = folder / f"{name}{suffix}"
        copy.parent.make_folder()
        with copy.open("wb") as stream:
            entries.append(FileEntry(f"{name}{suffix}", *digest_of(origin, stream)))
    return {part: entries}


def with_files(manifest: Manifest, written: Written) -> Manifest:
    parts = {
        name: replace(part, files=written.get(name, [])) for name, part in manifest.parts.items()
    }
    return replace(manifest, parts=parts, files=written.get(MARKED, []))


def input_entries(table: Table, out: Location) -> list[FileEntry]:
    """The inputs as a manifest in `out` lists them. Their checksums are taken if need be."""
    unsummed = [file for file in table.files if file.digest is None]
    for file, digest in zip(unsummed, table.executor.map(File.checksummed, unsummed), strict=True):
        file.digest = digest
    return [
        FileEntry(path, *file.checksummed())
        for path, file in zip(input_paths(table, out), table.files, strict=True)
    ]
