"""A recorded split's own input, opened as it was then."""

from collections.abc import Sequence

from splitcli.commands.split import Input, open_files
from splitcli.commit import Workspace
from splitcli.errors import InputError, UsageError, counted
from splitcli.rerun.ledger import LEDGER
from splitcli.rerun.pins import Extension
from splitcli.rerun.policy import Rerun
from splitcli.rerun.previous import PreviousSplit
from splitcli.storage.checksums import Digest
from splitcli.storage.inputs import STDIN, InputFile, find_inputs, resolve
from splitcli.storage.locations import Location, blaming


def reopen(
    recorded: PreviousSplit, addresses: Sequence[str], space: Workspace, remedy: str
) -> tuple[Input, Rerun]:
    """Open the input at `addresses`, or else where it was. `remedy` says what to do if it is gone.

    Every file must have its recorded checksum.
    """
    folder, manifest = recorded
    if (manifest.ledger or manifest.recipe.extend) and not recorded.has_ledger():
        raise InputError(
            "This split kept the rows of an earlier one in their parts, so its replay needs its "
            f"ledger, {folder / LEDGER}, which is missing or changed. Keep it with the manifest."
        )
    entries = manifest.inputs
    if addresses:
        found = find_inputs(addresses, space.out, manifest.algorithm_version)
        locations = [file.location for file in found.files]
    else:
        locations = [_recorded_location(folder, entry.path, remedy) for entry in entries]
    if len(locations) != len(entries):
        raise InputError(
            f"The split was made from {counted(len(entries), 'file')}, not {len(locations):,}."
        )
    files = [
        InputFile(file, entry.columns, Digest(entry.bytes, entry.checksum))
        for file, entry in zip(locations, entries, strict=True)
    ]
    table = open_files(files, manifest.recipe, manifest.inferred, space)
    extension = Extension([recorded], space.scratch, is_replay=True) if manifest.ledger else None
    source = Input(table, files, manifest.recipe, manifest.inferred)
    return source, Rerun(extension, replayed=recorded)


def _recorded_location(folder: Location, path: str, remedy: str) -> Location:
    if path == STDIN:
        raise UsageError(f"This split was read from a pipe. {remedy}")
    file = resolve(folder, path)
    with blaming(file, InputError, "read"):
        if not file.exists():
            raise InputError(f"The input {file} does not exist. {remedy}")
    return file
