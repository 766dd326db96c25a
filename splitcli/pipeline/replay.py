"""Making a recorded split again."""

from collections.abc import Sequence

from splitcli import manifest as manifests
from splitcli.errors import InputError, UsageError, counted
from splitcli.manifest import Entry, Manifest
from splitcli.pipeline.describe import heading
from splitcli.pipeline.earlier import PreviousSplit
from splitcli.pipeline.extend import Extension
from splitcli.pipeline.ledger import LEDGER
from splitcli.pipeline.rerun import Rerun
from splitcli.pipeline.split import open_input, run
from splitcli.pipeline.workspace import Outcome, Settings, workspace
from splitcli.storage.inputs import MANIFEST, STDIN, InputFile, Inputs, find_inputs, place
from splitcli.storage.places import Place, blaming
from splitcli.version import ALGORITHM_VERSION


def _load(address: str) -> tuple[Place, Manifest]:
    file = place(address)
    with blaming(file, InputError, "read"):
        file = file / MANIFEST if file.is_folder() else file
        if (manifest := manifests.load(file)) is None:
            raise InputError(
                f"{file} {'is not a splitcli manifest' if file.exists() else 'does not exist'}."
            )
    if manifest["algorithm_version"] > ALGORITHM_VERSION:
        raise InputError(
            f"{file} was made by a newer splitcli ({manifest['splitcli_version']}). Upgrade "
            "splitcli."
        )
    return file.parent, manifest


def _recorded_places(folder: Place, entries: list[Entry]) -> list[Place]:
    if entries[0]["path"] == STDIN:
        raise UsageError(
            "This split was read from a pipe. Give the input: splitcli replay MANIFEST INPUT"
        )
    places = [folder.resolve(entry["path"]) for entry in entries]
    for file in places:
        with blaming(file, InputError, "read"):
            if not file.exists():
                raise InputError(
                    f"The input {file} does not exist. Say where it is: splitcli replay MANIFEST "
                    "INPUT"
                )
    return places


def _require_ledger(previous: PreviousSplit) -> None:
    manifest = previous.manifest
    if ("ledger" in manifest or "extend" in manifest["options"]) and not previous.has_ledger():
        raise InputError(
            "This split kept the rows of an earlier one in their parts, so its replay needs its "
            f"ledger, {previous.folder / LEDGER}, which is missing or changed. Keep it with the "
            "manifest."
        )


def replay(address: str, addresses: Sequence[str], settings: Settings) -> Outcome:
    """With no `settings.out`, the files go to the manifest's folder."""
    folder, manifest = _load(address)
    settings = settings._replace(out=settings.out or folder.address)
    if manifest["command"] == "scale":
        from splitcli.pipeline.scale import replay_scaling

        return replay_scaling(folder, manifest, addresses, settings)
    _require_ledger(previous := PreviousSplit(folder, manifest))
    recipe, entries = manifests.recipe_of(manifest), manifest["inputs"]
    if settings.out == STDIN and not recipe.mark:
        raise UsageError("-o - writes one table, and this split was not made with --mark.")
    with workspace(settings) as space:
        found = find_inputs(addresses, space.out, recipe.algorithm).files if addresses else []
        places = [file.place for file in found] or _recorded_places(folder, entries)
        if len(places) != len(entries):
            raise InputError(
                f"The split was made from {counted(len(entries), 'file')}, not {len(places):,}."
            )
        files = [
            InputFile(file, entry.get("columns", {}), entry)
            for file, entry in zip(places, entries, strict=True)
        ]
        inputs = Inputs(files, sharded=False)
        table, recipe = open_input(recipe, inputs, space)
        if space.folder:
            space.folder.require_same(manifests.asked_of(heading(recipe)))
        extension = Extension([previous], space.scratch, True) if "ledger" in manifest else None
        return run(table, recipe, inputs, settings, space, Rerun(extension, replayed=previous))
