"""The splitting commands: open, scan, survey, assign, write, record, commit."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec

from splitcli.columns.names import with_real_names
from splitcli.commit import (
    DEFAULT_FOLDER,
    Outcome,
    Workspace,
    refuse_warnings,
    shown_destination,
    workspace,
)
from splitcli.engine.plan import Plan
from splitcli.errors import UsageError
from splitcli.formats.opening import open_table, refuse_idle_reading_options, require_same_columns
from splitcli.formats.table import Table
from splitcli.inferred import Inferred, TextLayout
from splitcli.manifest import Manifest
from splitcli.options import Settings
from splitcli.pipeline.assign import assign_parts, units_of
from splitcli.pipeline.command_line import DependentRows
from splitcli.pipeline.dependence import copy_finder, find_dependence
from splitcli.pipeline.describe import describe, why_sizes_give_way
from splitcli.pipeline.hints import split_hints
from splitcli.pipeline.scan import scan_key_columns
from splitcli.pipeline.write import (
    Prefetch,
    input_entries,
    is_conversion,
    require_free_mark,
    with_files,
    write_parts,
)
from splitcli.recipe import Recipe
from splitcli.rerun.pins import (
    Extension,
    Pins,
    find_pins,
    require_pins_kept,
    row_counts,
    save_ledger,
)
from splitcli.rerun.policy import Rerun, plan_rerun
from splitcli.storage.inputs import MANIFEST, STDIN, InputFile, find_inputs, location_of
from splitcli.survey.survey import Survey


class Input(NamedTuple):
    """An opened table, with what was asked of it and what is known of it so far."""

    table: Table
    files: Sequence[InputFile]
    recipe: Recipe
    known: Inferred


class Decision(NamedTuple):
    plan: Plan
    manifest: Manifest  # without its files
    pins: Pins | None
    remarks: list[str]  # for the summary


def split_files(addresses: Sequence[str], recipe: Recipe, settings: Settings) -> Outcome:
    """Split the table in some files into a folder."""
    recipe.validate()
    if settings.out == STDIN and (not recipe.mark or recipe.extend or settings.cluster):
        raise UsageError(
            "-o - writes one table: it needs --mark COLUMN, and no --extend or --cluster."
        )
    with workspace(settings) as space:
        source = _open_input(addresses, recipe, space)
        base = location_of(recipe.extend) if recipe.extend else None
        rerun = plan_rerun(source.table, source.recipe, base, space, settings.force)
        if rerun.replayed:
            recorded = rerun.replayed.manifest
            source = source._replace(recipe=recorded.recipe, known=recorded.inferred)
        try:
            return split_table_into(source, rerun, settings, space)
        except DependentRows as error:
            raise error.with_commands(addresses, recipe.extend, *_output_flags(settings)) from None


def split_table_into(source: Input, rerun: Rerun, settings: Settings, space: Workspace) -> Outcome:
    """Decide each row's part, copy the rows, and commit them with their manifest."""
    table, files, recipe, known = source
    stage = space.folder.stage if space.folder else None
    # Matching rows with a previous split needs the cores and the memory itself.
    prefetch = Prefetch(table, recipe, known, None if rerun.extension else stage)
    with table.unchanged(), closing(prefetch):
        plan, manifest, pins, remarks = decide(
            table, recipe, known, rerun.extension, prefetch.start
        )
        manifest = rerun.verified(manifest, plan, table, recipe, space.scratch)
        warnings = [*rerun.notices, *manifest.notices]
        refuse_warnings(settings, warnings)
        if stage and rerun.extension and pins:
            manifest.ledger = save_ledger(rerun.extension, pins, plan, stage)
        del pins  # the copy needs the memory of their hashes
        if not settings.dry_run:
            written = write_parts(table, recipe, known, plan, stage, space.scratch, prefetch)
            manifest = with_files(manifest, written)
        if not (settings.quiet or settings.json):
            remarks += split_hints(table, recipe)
    manifest.inputs = [
        msgspec.structs.replace(entry, columns=file.hive)
        for entry, file in zip(input_entries(table, space.out), files, strict=True)
    ]
    if space.folder:
        space.folder.commit(manifest, [file.origin for file in table.files])
    return Outcome(manifest, warnings, remarks, shown_destination(settings, space))


def decide(
    table: Table,
    recipe: Recipe,
    known: Inferred,
    extension: Extension | None = None,
    after_scan: Callable[[], object] = lambda: None,
) -> Decision:
    """Give each row a part. It writes nothing, so it serves tables in memory too."""
    finder = copy_finder(table, recipe)
    keys = scan_key_columns(table, recipe, known, [finder.reader if finder else None])
    after_scan()

    survey = Survey(table, recipe, table.columns)
    found = find_dependence(survey, keys, finder, known, extension.entities if extension else ())
    keys = keys.grouped_by(found.entities)
    units = units_of(recipe, keys.groups, found.copies)
    notices, remarks = [*keys.notices, *found.notices], list(found.remarks)

    pins = None
    if extension:
        dropped_copies = None if units.kept is None else units.copies
        pins = find_pins(extension, survey, keys.group_columns, units.component_ids, dropped_copies)
        notices += pins.notices
        remarks += [row_counts(pins.match)] if pins.match else []
    plan = assign_parts(table, recipe, keys, units, pins.parts if pins else None)
    if pins:
        require_pins_kept(pins, plan, table, recipe)

    inferred = msgspec.structs.replace(
        keys.inferred, survey=found.survey_rules, similar=found.similarity
    )
    has_pins = bool(extension and extension.previous)
    cause = partial(why_sizes_give_way, table, recipe, keys, units.component_ids, has_pins)
    return Decision(
        plan, describe(table, recipe, inferred, keys, plan, notices, cause), pins, remarks
    )


def open_files(
    files: Sequence[InputFile], recipe: Recipe, known: Inferred | None, space: Workspace
) -> Table:
    """Open files as one table whose rows can be written as the recipe asks."""
    table = open_table(files, recipe.reading(known), space.scratch, space.executor)
    refuse_idle_reading_options(table, recipe.given())
    require_same_columns(table, is_conversion(table, recipe))
    require_free_mark(table, recipe)
    return table


def _open_input(addresses: Sequence[str], recipe: Recipe, space: Workspace) -> Input:
    files, is_sharded = find_inputs(addresses, space.out)
    table = open_files(files, recipe, None, space)
    recipe = with_real_names(recipe, table)
    if recipe.extend:  # the manifest's paths are relative to its folder
        base = location_of(recipe.extend)
        is_in_place = base.identity == space.out.identity
        recipe = replace(recipe, extend="." if is_in_place else base.relative_to(space.out))
    known = Inferred(
        reading=common_layout(table),
        converted=is_conversion(table, recipe),
        sharded=is_sharded,
        written_by_tasks=space.executor.remote,
    )
    return Input(table, files, recipe, known)


def common_layout(table: Table) -> TextLayout:
    """What was found of how to read the files, as far as it holds for all of them."""
    first, *others = (msgspec.structs.asdict(source.text_layout) for source in table.sources)
    shared = {k: v for k, v in first.items() if all(other[k] == v for other in others)}
    return TextLayout(**shared)


def _output_flags(settings: Settings) -> list[str]:
    """The flags that a suggested command needs to write where this run would have."""
    out = settings.out or DEFAULT_FOLDER
    flags = [] if out == DEFAULT_FOLDER else ["-o", out]
    if settings.cluster:
        flags += ["--cluster", settings.cluster]
    # A split that lies there already was made with other options than the suggested ones.
    if settings.force or (out != STDIN and (location_of(out) / MANIFEST).exists()):
        flags.append("--force")
    return [*flags, "--dry-run"] if settings.dry_run else flags
