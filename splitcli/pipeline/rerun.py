"""Comparing a run with the split that is in its folder already."""

import posixpath

from splitcli.errors import Notice
from splitcli.formats.table import Table
from splitcli.manifest import Manifest, asked_of
from splitcli.output import Folder

# Extending in place moves no row, so it may take over from a split that was made in these ways.
FREE_WHEN_EXTENDING = ("extend", "id", "key", "like_sklearn")


def adds_nothing(before: Manifest, now: Manifest, table: Table) -> bool:
    """Whether extending in place would meet the same options and the same input."""
    same = {"extend": None}
    if asked_of(before) | same != asked_of(now) | same or len(before["inputs"]) != len(table.files):
        return False
    pairs = list(zip(table.files, before["inputs"], strict=True))
    if any(file.stamp and file.stamp.size != entry["bytes"] for file, entry in pairs):
        return False
    return all(file.checksummed()["checksum"] == entry["checksum"] for file, entry in pairs)


def _homes(manifest: Manifest) -> set[str]:
    """Shards come and go, so their folders stand for them."""
    paths = {entry["path"] for entry in manifest["inputs"]}
    is_sharded = manifest["options"].get("inferred", {}).get("sharded")
    return set(map(posixpath.dirname, paths)) if is_sharded else paths


def input_notices(folder: Folder, now: Manifest) -> list[Notice]:
    """A changed input is a warning. Another input altogether needs --force."""
    before, options = folder.earlier, now["options"]
    if before is None or "extend" in options or asked_of(before) != asked_of(now):
        return []
    if [e["checksum"] for e in before["inputs"]] == [e["checksum"] for e in now["inputs"]]:
        return []
    if not _homes(before) & _homes(now):
        if not folder.force:
            raise folder.different(f"a split of another input ({before['inputs'][0]['path']})")
        return []
    message = "The input has changed since the last run, so the test set has too."
    if "time" in options:
        message += (
            " A fixed --cutoff keeps rows in their parts, as --extend and --key do otherwise."
        )
    elif "key" not in options:
        message += " To keep rows in their parts, use --extend or --key."
    return [Notice("input-changed", message)]
