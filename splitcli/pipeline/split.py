"""Splitting files, from the recipe to the commit."""

from collections.abc import Sequence
from dataclasses import replace

from splitcli import manifest as manifests
from splitcli.columns.names import with_real_names
from splitcli.errors import Notice, SplitError, UsageError
from splitcli.formats.files import File
from splitcli.formats.opening import open_table, refuse_idle_reading_options, require_same_columns
from splitcli.formats.table import Table
from splitcli.manifest import Entry, Manifest
from splitcli.pipeline.ahead import working_ahead
from splitcli.pipeline.command_line import DependentRows
from splitcli.pipeline.decide import decide
from splitcli.pipeline.describe import heading
from splitcli.pipeline.extend import save_ledger
from splitcli.pipeline.hints import split_hints
from splitcli.pipeline.rerun import (
    Rerun,
    input_paths,
    plan_rerun,
    require_same_draw,
    require_train_stays,
)
from splitcli.pipeline.workspace import Outcome, Settings, Workspace, refuse_warnings, workspace
from splitcli.pipeline.write import is_conversion, require_free_mark, write_parts
from splitcli.recipe import Recipe
from splitcli.rules import validate
from splitcli.storage.inputs import MANIFEST, STDIN, Inputs, find_inputs, place


def split_files(recipe: Recipe, addresses: Sequence[str], settings: Settings) -> Outcome:
    validate(recipe)
    if settings.out == STDIN and (not recipe.mark or recipe.extend or settings.cluster):
        raise UsageError(
            "-o - writes one table: it needs --mark COLUMN, and no --extend or --cluster."
        )
    with workspace(settings) as space:
        inputs = find_inputs(addresses, space.out)
        table, opened = open_input(replace(recipe, inferred={}), inputs, space)
        base = place(recipe.extend) if recipe.extend else None
        if base:
            is_in_place = base.identity == space.out.identity
            opened = replace(opened, extend="." if is_in_place else base.relative_to(space.out))
        rerun = plan_rerun(table, opened, heading(opened), base, space, settings.force)
        if rerun.replayed:
            opened = manifests.recipe_of(rerun.replayed.manifest)
        try:
            return run(table, opened, inputs, settings, space, rerun)
        except DependentRows as error:
            error.choices = [
                (why, replace(how, extend=how.extend and recipe.extend))
                for why, how in error.choices
            ]
            raise error.with_commands(addresses, *_output_flags(settings)) from None


def _output_flags(settings: Settings) -> list[str]:
    flags = [] if settings.out == Settings().out else ["-o", settings.out]
    if settings.cluster:
        flags += ["--cluster", settings.cluster]
    # A split that lies there already was made with other options than these will be.
    if settings.force or (settings.out != STDIN and (place(settings.out) / MANIFEST).exists()):
        flags.append("--force")
    return [*flags, "--dry-run"] if settings.dry_run else flags


def open_input(recipe: Recipe, inputs: Inputs, space: Workspace) -> tuple[Table, Recipe]:
    table = open_table(inputs.files, recipe.reading, space.scratch, space.executor)
    refuse_idle_reading_options(table, recipe.given())
    converted = is_conversion(table, recipe)
    require_same_columns(table, converted)
    require_free_mark(table, recipe)
    if not recipe.inferred:
        recipe = with_real_names(recipe, table)
        first, *others = (source.reading for source in table.sources)
        reading = {
            k: v for k, v in first.items() if v is not None and all(o.get(k) == v for o in others)
        }
        flags = {
            "converted": converted,
            "sharded": inputs.sharded,
            "written_by_tasks": space.executor.remote,
        }
        recipe.inferred.update(
            reading=reading, **{name: True for name, is_set in flags.items() if is_set}
        )
    return table, recipe


def run(
    table: Table,
    recipe: Recipe,
    inputs: Inputs,
    settings: Settings,
    space: Workspace,
    rerun: Rerun,
) -> Outcome:
    folder = space.folder
    with table.unchanged(), working_ahead(table, recipe, not settings.dry_run) as after_scan:
        decision = decide(table, recipe, rerun.extension, after_scan)
        manifest = decision.manifest
        if rerun.replayed:
            _confirm(manifest, rerun.replayed.manifest)
        if rerun.redrawn:
            require_same_draw(rerun.redrawn, manifest)
        if rerun.recut:
            require_train_stays(rerun.recut, manifest, decision.plan, table, recipe, space.scratch)
        recorded = [Notice(warning["code"], warning["message"]) for warning in manifest["warnings"]]
        warnings = [*rerun.notices, *recorded]
        refuse_warnings(settings, warnings)
        if not settings.dry_run:
            write_parts(table, recipe, decision, folder.stage if folder else None, space.scratch)
        if folder and rerun.extension and decision.pins:
            manifest["ledger"] = save_ledger(
                rerun.extension, decision.pins, decision.plan, folder.stage
            )
        hints = split_hints(table, recipe) if settings.hints else []
    manifest["inputs"] = _input_entries(table, inputs, space)
    if folder:
        folder.commit(manifest, [file.origin for file in table.files])
    where = "stdout" if settings.out == STDIN else str(space.out)
    return Outcome(manifest, warnings, [*decision.remarks, *hints], where)


def _input_entries(table: Table, inputs: Inputs, space: Workspace) -> list[Entry]:
    unsummed = [file for file in table.files if file.summary is None]
    for file, summary in zip(unsummed, space.executor.map(File.checksummed, unsummed), strict=True):
        file.summary = summary
    paths = input_paths(table, space.out)
    return [
        {"path": path, **file.checksummed(), **({"columns": found.hive} if found.hive else {})}
        for path, file, found in zip(paths, table.files, inputs.files, strict=True)
    ]


def _confirm(manifest: Manifest, recorded: Manifest) -> None:
    if manifest["fingerprint"] != recorded["fingerprint"]:
        raise SplitError(
            "The recorded options don't give the recorded fingerprint, so the rows would differ. "
            "The manifest may have been edited."
        )
    manifest["warnings"] = recorded["warnings"]
