"""What the commands share that make a new split from a stored one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import xxhash
from msgspec import to_builtins
from msgspec.structs import replace

from splitcli.commit import Outcome, Workspace, refuse_warnings, shown_destination
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, UsageError
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.manifest import Derivation, Manifest, RecordedWarning, recorded_options
from splitcli.options import Settings
from splitcli.parts import Part
from splitcli.pipeline.describe import describe
from splitcli.pipeline.scan import KeyColumns
from splitcli.pipeline.write import input_entries
from splitcli.recipe import Recipe
from splitcli.storage.checksums import FileEntry
from splitcli.storage.inputs import STDIN, location_of
from splitcli.storage.locations import Location
from splitcli.stored import StoredSplit


class ReadFile(NamedTuple):
    entry: FileEntry
    origin: Location  # with any login, which the entry's path lacks


def files_read(table: Table, out: Location) -> list[ReadFile]:
    return list(
        map(ReadFile, input_entries(table, out), (file.origin for file in table.files), strict=True)
    )


def require_new_folder(command: str, settings: Settings) -> None:
    if settings.out in (None, STDIN):
        raise UsageError(f"{command} needs a folder for the new parts: -o OUT.")


def require_usable(stored: StoredSplit, space: Workspace) -> None:
    stored.refuse_as_output(space.out)
    stored.require_intact()


def relative(addresses: Iterable[str], out: Location) -> tuple[str, ...]:
    """Addresses as a manifest in `out` records them."""
    return tuple(one if one == STDIN else location_of(one).relative_to(out) for one in addresses)


def derived_manifest(
    command: str,
    how: Derivation,
    table: Table,
    recipe: Recipe,
    inferred: Inferred,
    keys: KeyColumns,
    plan: Plan,
) -> Manifest:
    """The manifest of a plan, but for its files and inputs. `check` will go by the `recipe`."""
    manifest = describe(table, Recipe(), inferred, keys, plan, notices=[], size_cause=lambda: "")
    return replace(
        manifest,
        algorithm_version=recipe.algorithm,
        command=command,
        seed=recipe.random_seed,
        ratios={},
        options={**recorded_options(recipe, inferred), "derived": to_builtins(how)},
        warnings=[RecordedWarning(*notice) for notice in table.notices()],
    )


def merge_rounds(manifests: Sequence[Manifest]) -> Manifest:
    """One manifest from those of a split's rounds. Parts that the folds share come last."""
    parts = {name: part for manifest in manifests for name, part in manifest.parts.items()}
    fingerprints = " ".join(manifest.fingerprint for manifest in manifests)
    return replace(
        manifests[-1],
        parts=dict(sorted(parts.items(), key=lambda item: Part(item[0]).fold is None)),
        dropped={why: rows for manifest in manifests for why, rows in manifest.dropped.items()},
        fingerprint=xxhash.xxh3_128_hexdigest(fingerprints.encode()),
        warnings=list({w.code: w for manifest in manifests for w in manifest.warnings}.values()),
    )


def commit_derived(
    manifest: Manifest,
    inputs: Sequence[ReadFile],
    remarks: list[str],
    settings: Settings,
    space: Workspace,
    replayed: Manifest | None,
) -> Outcome:
    """Commit the staged parts. A replay must have had the same inputs, and give the same rows."""
    manifest = replace(
        manifest, inputs=list({one.entry.path: one.entry for one in inputs}.values())
    )
    if replayed:
        if {one.checksum for one in manifest.inputs} != {one.checksum for one in replayed.inputs}:
            raise InputError(
                f"The inputs have changed since this split was made. Run {manifest.command} again."
            )
        manifest.require_fingerprint_of(replayed)
    warnings = manifest.notices
    refuse_warnings(settings, warnings)
    if space.folder:
        space.folder.require_same(manifest.asked, ["derived"] if replayed else [])
        space.folder.commit(manifest, [one.origin for one in inputs])
    return Outcome(manifest, warnings, remarks, shown_destination(settings, space))
