"""Splitting files, from the recipe to the commit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from splitcli import manifest as manifests
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, SplitError, UsageError
from splitcli.formats.files import File
from splitcli.formats.opening import open_table, refuse_idle_reading_options, require_same_columns
from splitcli.formats.table import Table
from splitcli.manifest import Entry, Manifest
from splitcli.pipeline.ahead import working_ahead
from splitcli.pipeline.decide import decide
from splitcli.pipeline.describe import heading
from splitcli.pipeline.hints import split_hints
from splitcli.pipeline.rerun import FREE_WHEN_EXTENDING, adds_nothing, input_notices
from splitcli.pipeline.workspace import Outcome, Settings, Workspace, refuse_warnings, workspace
from splitcli.pipeline.write import is_conversion, require_free_mark, write_parts
from splitcli.recipe import Recipe
from splitcli.rules import validate
from splitcli.storage.inputs import STDIN, Inputs, find_inputs
from splitcli.storage.places import Place, place


class Earlier(NamedTuple):
    """A split to extend, or to make again."""

    folder: Place
    manifest: Manifest | None
    is_replayed: bool = False


def split_files(recipe: Recipe, addresses: Sequence[str], settings: Settings) -> Outcome:
    validate(recipe)
    if settings.out == STDIN and (not recipe.mark or recipe.extend or settings.cluster):
        raise UsageError(
            "-o - writes one table: it needs --mark COLUMN, and no --extend or --cluster."
        )
    with workspace(settings) as space:
        inputs = find_inputs(addresses, space.out)
        earlier, notices = None, list[Notice]()
        if recipe.extend:
            earlier = _to_extend(place(recipe.extend), notices)
            is_in_place = earlier.folder.identity == space.out.identity
            recipe = replace(
                recipe, extend="." if is_in_place else earlier.folder.relative_to(space.out)
            )
        return run(replace(recipe, inferred={}), inputs, settings, space, earlier, notices)


def _to_extend(folder: Place, notices: list[Notice]) -> Earlier:
    if (manifest := manifests.load_from(folder)) is None:
        if folder.exists() and any(not name.startswith(".") for name in folder.files()):
            raise InputError(
                f"--extend {folder} has no manifest.json, so it is not a split of ours."
            )
        notices.append(
            Notice("extend-missing", f"There is no split in {folder} yet: starting afresh.")
        )
    return Earlier(folder, manifest)


def _open(recipe: Recipe, inputs: Inputs, space: Workspace) -> tuple[Table, Recipe]:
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
    recipe: Recipe,
    inputs: Inputs,
    settings: Settings,
    space: Workspace,
    earlier: Earlier | None,
    notices: list[Notice],
) -> Outcome:
    table, recipe = _open(recipe, inputs, space)
    folder, asked = space.folder, heading(recipe)
    is_in_place = recipe.extend == "." and earlier and not earlier.is_replayed
    if folder:
        folder.require_same(manifests.asked_of(asked), FREE_WHEN_EXTENDING if is_in_place else ())
    if (
        is_in_place
        and earlier
        and earlier.manifest
        and adds_nothing(earlier.manifest, asked, table)
    ):
        recipe, earlier = manifests.recipe_of(earlier.manifest), earlier._replace(is_replayed=True)
    extension = None
    if earlier and recipe.extend:
        from splitcli.pipeline.extend import Extension

        extension = Extension(table, recipe, earlier.folder, earlier.manifest, space.scratch)
    with table.unchanged(), working_ahead(table, recipe, not settings.dry_run) as after_scan:
        decision = decide(table, recipe, extension, after_scan)
        manifest = decision.manifest
        if earlier and earlier.manifest and earlier.is_replayed:
            _confirm(manifest, earlier.manifest)
        warnings = [*notices, *(Notice(w["code"], w["message"]) for w in manifest["warnings"])]
        refuse_warnings(settings, warnings)
        if not settings.dry_run:
            write_parts(table, recipe, decision, folder.stage if folder else None, space.scratch)
        if folder and extension:
            manifest["ledger"] = extension.write(decision.plan, folder.stage)
        hints = split_hints(table, recipe) if settings.hints else []
        notes = [extension.tally()] if extension and earlier and earlier.manifest else []
    manifest["inputs"] = _input_entries(table, inputs, space)
    if folder:
        warnings += input_notices(folder, manifest)
        refuse_warnings(settings, warnings)
        folder.commit(manifest, [file.origin for file in table.files])
    where = "stdout" if settings.out == STDIN else str(space.out)
    return Outcome(manifest, warnings, [*notes, *hints], where)


def _input_entries(table: Table, inputs: Inputs, space: Workspace) -> list[Entry]:
    unsummed = [file for file in table.files if file.summary is None]
    for file, summary in zip(unsummed, space.executor.map(File.checksummed, unsummed), strict=True):
        file.summary = summary
    return [
        {
            "path": file.origin.relative_to(space.out)
            if file.stamp or file.origin.remote
            else STDIN,
            **file.checksummed(),
            **({"columns": found.hive} if found.hive else {}),
        }
        for file, found in zip(table.files, inputs.files, strict=True)
    ]


def _confirm(manifest: Manifest, recorded: Manifest) -> None:
    if manifest["fingerprint"] != recorded["fingerprint"]:
        raise SplitError(
            "The recorded options don't give the recorded fingerprint, so the rows would differ. "
            "The manifest may have been edited."
        )
    manifest["warnings"] = recorded["warnings"]
