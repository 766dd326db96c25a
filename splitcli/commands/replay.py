"""`replay`: make a recorded split again."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from splitcli.commands.scale import replay_scaling
from splitcli.commands.split import Input, open_files, split_table_into
from splitcli.commit import Outcome, Workspace, workspace
from splitcli.errors import InputError, UsageError, counted
from splitcli.manifest import load_manifest
from splitcli.options import Settings
from splitcli.rerun.ledger import LEDGER
from splitcli.rerun.pins import Extension
from splitcli.rerun.policy import Rerun
from splitcli.rerun.previous import PreviousSplit
from splitcli.storage.inputs import MANIFEST, STDIN, InputFile, find_inputs, place
from splitcli.storage.places import Place, blaming
from splitcli.version import ALGORITHM_VERSION


def replay(address: str, addresses: Sequence[str], settings: Settings) -> Outcome:
    """Replay the manifest at `address`. `addresses` name its input, if that has moved."""
    recorded = _load(address)
    folder, manifest = recorded
    settings = replace(settings, out=settings.out or folder.address)
    if manifest.scale:
        return replay_scaling(folder, manifest, manifest.scale, addresses, settings)
    if (manifest.ledger or manifest.recipe.extend) and not recorded.has_ledger():
        raise InputError(
            "This split kept the rows of an earlier one in their parts, so its replay needs its "
            f"ledger, {folder / LEDGER}, which is missing or changed. Keep it with the manifest."
        )
    if settings.out == STDIN and not manifest.recipe.mark:
        raise UsageError("-o - writes one table, and this split was not made with --mark.")
    with workspace(settings) as space:
        files = recorded_inputs(recorded, addresses, space)
        table = open_files(files, manifest.recipe, manifest.inferred, space)
        if space.folder:
            space.folder.require_same(manifest.asked)
        source = Input(table, files, manifest.recipe, manifest.inferred)
        extension = (
            Extension([recorded], space.scratch, is_replay=True) if manifest.ledger else None
        )
        return split_table_into(source, Rerun(extension, replayed=recorded), settings, space)


def _load(address: str) -> PreviousSplit:
    file = place(address)
    with blaming(file, InputError, "read"):
        file = file / MANIFEST if file.is_folder() else file
        manifest = load_manifest(file)
        if manifest is None:
            fault = "is not a splitcli manifest" if file.exists() else "does not exist"
            raise InputError(f"{file} {fault}.")
    if manifest.algorithm_version > ALGORITHM_VERSION:
        raise InputError(
            f"{file} was made by a newer splitcli ({manifest.splitcli_version}). Upgrade splitcli."
        )
    return PreviousSplit(file.parent, manifest)


def recorded_inputs(
    recorded: PreviousSplit, addresses: Sequence[str], space: Workspace
) -> list[InputFile]:
    """The split's input files, each of which must have its recorded checksum when it is opened."""
    entries = recorded.manifest.inputs
    if addresses:
        found = find_inputs(addresses, space.out, recorded.manifest.algorithm_version)
        places = [file.place for file in found.files]
    else:
        places = [_recorded_place(recorded.folder, entry.path) for entry in entries]
    if len(places) != len(entries):
        raise InputError(
            f"The split was made from {counted(len(entries), 'file')}, not {len(places):,}."
        )
    return [
        InputFile(file, entry.columns, msgspec.structs.asdict(entry))
        for file, entry in zip(places, entries, strict=True)
    ]


def _recorded_place(folder: Place, path: str) -> Place:
    usage = "splitcli replay MANIFEST INPUT"
    if path == STDIN:
        raise UsageError(f"This split was read from a pipe. Give the input: {usage}")
    file = folder.resolve(path)
    with blaming(file, InputError, "read"):
        if not file.exists():
            raise InputError(f"The input {file} does not exist. Say where it is: {usage}")
    return file
