"""Splitting files, from the recipe to the commit."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from splitcli import manifest as manifests
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, SplitError, UsageError
from splitcli.formats.files import File
from splitcli.formats.opening import open_table, refuse_idle_reading_options, require_same_columns
from splitcli.formats.table import Table
from splitcli.manifest import Entry, Manifest
from splitcli.output import Folder
from splitcli.pipeline.decide import decide
from splitcli.pipeline.describe import heading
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
    refuse_idle_reading_options(table, list(recipe.given()))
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
            "copied_by_tasks": space.executor.remote,
        }
        recipe.inferred.update(
            reading=reading, **{name: True for name, is_set in flags.items() if is_set}
        )
    return table, recipe


def _is_unchanged(earlier: Earlier, recipe: Recipe, table: Table) -> bool:
    """Whether extending in place has nothing to add."""
    before, same = earlier.manifest, {"extend": None}
    if before is None or recipe.extend != "." or len(before["inputs"]) != len(table.files):
        return False
    if manifests.asked_of(before) | same != manifests.asked_of(heading(recipe)) | same:
        return False
    pairs = list(zip(table.files, before["inputs"], strict=True))
    if any(file.stamp and file.stamp.size != entry["bytes"] for file, entry in pairs):
        return False
    return all(file.checksummed()["checksum"] == entry["checksum"] for file, entry in pairs)


def run(
    recipe: Recipe,
    inputs: Inputs,
    settings: Settings,
    space: Workspace,
    earlier: Earlier | None,
    notices: list[Notice],
) -> Outcome:
    table, recipe = _open(recipe, inputs, space)
    folder, is_in_place = space.folder, recipe.extend == "." and earlier and not earlier.is_replayed
    if folder:
        folder.require_same(
            manifests.asked_of(heading(recipe)), ("extend", "id") if is_in_place else ()
        )
    if earlier and earlier.manifest and is_in_place and _is_unchanged(earlier, recipe, table):
        recipe, earlier = manifests.recipe_of(earlier.manifest), earlier._replace(is_replayed=True)
    extension = None
    if earlier and recipe.extend:
        from splitcli.pipeline.extend import Extension

        extension = Extension(table, recipe, earlier.folder, earlier.manifest, space.scratch)
    # The checksums use the core that the decision leaves idle.
    near = [file for file in table.files if not (file.origin.remote or space.executor.remote)]
    with table.unchanged(), ThreadPoolExecutor(1) as idle:
        decision = decide(
            table, recipe, extension, lambda: idle.submit(lambda: list(map(File.checksummed, near)))
        )
        manifest = decision.manifest
        if earlier and earlier.manifest and earlier.is_replayed:
            _confirm(manifest, earlier.manifest)
        warnings = [*notices, *(Notice(w["code"], w["message"]) for w in manifest["warnings"])]
        refuse_warnings(settings, warnings)
        if not settings.dry_run:
            write_parts(table, recipe, decision, folder.stage if folder else None, space.scratch)
        if folder and extension:
            manifest["ledger"] = extension.write(decision.plan, folder.stage)
        hints = _hints(table, recipe) if settings.hints else []
    manifest["inputs"] = input_entries(table, inputs, space)
    if folder:
        warnings += [] if recipe.extend else _compare_inputs(folder, manifest)
        refuse_warnings(settings, warnings)
        folder.commit(manifest, [file.origin for file in table.files])
    return Outcome(manifest, warnings, hints, "stdout" if settings.out == STDIN else str(space.out))


def _hints(table: Table, recipe: Recipe) -> list[str]:
    from splitcli.pipeline.hints import hints

    return hints(table, recipe)


def input_entries(table: Table, inputs: Inputs, space: Workspace) -> list[Entry]:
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


def _compare_inputs(folder: Folder, manifest: Manifest) -> list[Notice]:
    if folder.earlier is None or manifests.asked_of(folder.earlier) != manifests.asked_of(manifest):
        return []
    before, now = folder.earlier["inputs"], manifest["inputs"]
    if [entry["checksum"] for entry in before] == [entry["checksum"] for entry in now]:
        return []
    is_sharded = manifest["options"]["inferred"].get("sharded")
    homes = [
        {posixpath.dirname(e["path"]) if is_sharded else e["path"] for e in es}
        for es in (before, now)
    ]
    if not homes[0] & homes[1]:
        if folder.force:
            return []
        raise folder.different(f"a split of another input ({before[0]['path']})")
    options = manifest["options"]
    if "key" in options or "cutoff" in options:
        return [
            Notice(
                "input-changed", "The input has changed since the last run, so the parts have too."
            )
        ]
    advice = (
        "a fixed --cutoff (--extend and --key do so for shuffled splits)"
        if "time" in options
        else "--extend or --key"
    )
    message = (
        "The input has changed since the last run, so the test set has too. To keep it stable, "
        f"use {advice}."
    )
    return [Notice("input-changed", message)]
