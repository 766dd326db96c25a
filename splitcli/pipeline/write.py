"""Setting up the copy for a decision."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import from_strings, to_arrow
from splitcli.engine.plan import Plan
from splitcli.errors import UsageError, quote
from splitcli.executors import Threads
from splitcli.formats.file_source import FileSource
from splitcli.formats.table import Table
from splitcli.formats.writing import Edit, Output
from splitcli.manifest import Manifest
from splitcli.pipeline.decide import Decision
from splitcli.recipe import ROLES, Recipe
from splitcli.route.cluster import copy_by_tasks
from splitcli.route.copy import Copy, Edits, Mark
from splitcli.route.sinks import Selection
from splitcli.storage.places import Place

MARKED = "data"


def is_conversion(table: Table, recipe: Recipe) -> bool:
    """Whether --format asks for something other than the input's own bytes."""
    first = table.sources[0]
    is_uniform = len({source.form for source in table.sources}) == 1
    is_plain = first.reading.get("delimiter") in (None, ",", "\t")
    is_utf8 = first.reading.get("encoding") in (None, "utf-8")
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
        return Mark(recipe.mark, next(plan.rounds()).codes, from_strings(ROLES))
    numbers = np.arange(int(plan.marks.max()) + 1)
    names = from_strings(["test", *map(str, numbers[1:])])
    return Mark(recipe.mark, plan.marks, names if recipe.test_size else to_arrow(numbers))


def _output(table: Table, recipe: Recipe, mark: Mark | None) -> tuple[Output, list[Edit]]:
    added = pa.schema([(mark.column, mark.values.type)] if mark else [])
    first = table.sources[0]
    assert isinstance(first, FileSource)
    if recipe.format and recipe.inferred.get("converted"):
        from splitcli.formats.convert import conversion

        output, edit = conversion(table, recipe.format, added)
        return output, [edit]
    steps: list[Edit] = []
    if first.hive:
        from splitcli.formats.convert import hive_schema, typed

        hive = hive_schema(table)
        steps, added = [partial(typed, hive)], pa.schema([*hive, *added])
    output = first.output(table.sources, added)
    if recipe.format:
        output.suffix = f".{recipe.format}" + "".join(output.suffix[1:].partition(".")[1:])
    return output, steps


def write_parts(
    table: Table, recipe: Recipe, decision: Decision, folder: Place | None, scratch: Place
) -> None:
    """Copy the rows, and enter the files in the manifest."""
    plan, mark = decision.plan, _mark(recipe, decision.plan)
    # A split that tasks wrote is replayed by tasks, so that its shards are the same files.
    is_ordered_within_tasks = bool(recipe.inferred.get("copied_by_tasks"))  # by version 0.1.0
    by_tasks = (
        table.executor.remote or is_ordered_within_tasks or recipe.inferred.get("written_by_tasks")
    )
    if not by_tasks:
        for file in table.files:
            file.localize(scratch)
    output, steps = _output(table, recipe, mark)
    edits = Edits(steps, mark) if steps or mark else None
    first_shard = 0 if recipe.inferred.get("sharded") and folder else None
    copy = Copy(table.pieces, output, edits, decision.order, folder, first_shard)
    selections: Iterable[Selection] = (
        [Selection(MARKED, mark.codes, None)]
        if mark
        else (
            Selection(name, r.codes, role)
            for r in plan.rounds()
            for name, role in r.parts().items()
        )
    )
    if by_tasks:
        written = copy_by_tasks(
            copy, selections, scratch, table.executor, across_tasks=not is_ordered_within_tasks
        )
    else:
        written = copy.run(selections, scratch, Threads(table.executor.progress))
    enter_files(decision.manifest, written)


def enter_files(manifest: Manifest, written: dict[str, list[dict[str, object]]]) -> None:
    for name, entries in written.items():
        (manifest if name == MARKED else manifest["parts"][name])["files"] = entries
