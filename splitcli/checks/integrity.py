"""Whether the files are those that the manifest lists."""

import shlex
from collections.abc import Iterator

from splitcli.checks.finding import Finding
from splitcli.pipeline.earlier import PreviousSplit
from splitcli.pipeline.stored import Stored
from splitcli.storage.checksums import differs
from splitcli.storage.inputs import data_files

WHY = "A score can't be traced to a split whose files are not the recorded ones."


def run(stored: Stored) -> Iterator[Finding]:
    folder, manifest = stored.folder, stored.manifest
    assert folder and manifest
    fix = shlex.join(["splitcli", "replay", str(folder), "--force"])
    holders = [
        (list(manifest["parts"]), manifest),
        *(([n], p) for n, p in manifest["parts"].items()),
    ]
    if "ledger" in manifest and not PreviousSplit(folder, manifest).has_ledger():
        message = f"{folder / manifest['ledger']['path']} is missing or differs from the manifest."
        restore = "Restore it, or run the split's command again, which rebuilds it from the parts."
        yield Finding("fail", list(manifest["parts"]), message, restore)
    for parts, holder in holders:
        for entry in holder.get("files", ()):
            file = folder / entry["path"]
            if not file.exists():
                yield Finding("fail", parts, f"{file} is missing.", fix, holder.get("rows", 0))
            elif differs(file, entry):
                yield Finding(
                    "fail", parts, f"{file} differs from the manifest.", fix, holder.get("rows", 0)
                )
        listed = {entry["path"] for entry in holder.get("files", ())}
        for shards in {path.rpartition("/")[0] for path in listed if "/part-" in path}:
            for name in data_files(folder / shards) if (folder / shards).exists() else ():
                if f"{shards}/{name}" not in listed:
                    stray = folder / f"{shards}/{name}"
                    message = f"{stray} is not in the manifest, but a loader would read it."
                    yield Finding("fail", parts, message, f"Move {stray} elsewhere.")
