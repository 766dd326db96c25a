"""From what the user named to the files of one table, in an order that is the same everywhere."""

import os
import re
from collections.abc import Sequence
from os.path import commonpath
from typing import Any, NamedTuple
from urllib.parse import unquote

from splitcli.errors import InputError, UsageError
from splitcli.storage.places import Place, blaming, place

STDIN = "-"
MANIFEST = "manifest.json"
# Every name that a split writes into its folder, but for the manifest.
OUR_NAMES = re.compile(
    r"\.splitcli-ledger|(fold-\d+/)?(train|val|test|data)(/part-\d+)?"
    r"\.(csv|tsv|jsonl|parquet)(\.(gz|zst|bz2|xz))?"
)
_NOT_DATA = re.compile(r"(^|/)([._](?![^/]*=)|[^/]*\.(crc|md)$|[^/]*\$folder\$$|manifest\.json$)")


class InputFile(NamedTuple):
    place: Place
    hive: dict[str, str]  # columns that its folders give
    recorded: dict[str, Any] | None = None  # the size and checksum that a replay requires


class Inputs(NamedTuple):
    files: list[InputFile]
    sharded: bool


def natural(name: str) -> list[tuple[list[str | int], str]]:
    """Sorts folder by folder, by code point, with runs of digits as numbers."""
    return [
        ([int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", part))], part)
        for part in name.replace(os.sep, "/").split("/")
    ]


def data_files(folder: Place) -> list[str]:
    with blaming(folder, InputError, "list"):
        return sorted((name for name in folder.files() if not _NOT_DATA.search(name)), key=natural)


def find_inputs(addresses: Sequence[str], out: Place | None = None) -> Inputs:
    if STDIN in addresses:
        if len(addresses) > 1:
            raise UsageError("Standard input (-) can't be one of several inputs.")
        return Inputs([InputFile(Place(STDIN), {})], sharded=False)
    files: list[Place] = []
    roots: list[str] = []
    sharded = len(addresses) > 1
    for address in addresses:
        named = place(address)
        with blaming(named, InputError, "read"):
            is_folder = named.is_folder()
            is_file = not is_folder and named.exists()
            above = named.parent.path + "/"
            roots.append(named.path if is_folder else above if is_file else _before_pattern(above))
            if is_folder:
                found = _not_ours([named / name for name in data_files(named)], named, out)
            elif is_file:
                files += [] if sharded and _is_marker(named) else [named]
                continue
            else:
                found = _not_ours(_matches(named), None, out)
        if not found:
            what = "holds no data files" if is_folder else "does not exist"
            raise InputError(f"{named} {'matches no files' if '*' in address else what}.")
        files += found
        sharded = True
    # A shell expands a glob in its locale's order, so the order of arguments can't count.
    distinct = {file.identity: file for file in files}.values()
    ordered = sorted(distinct, key=lambda file: natural(file.path))
    if not ordered:
        raise InputError("No data files were given.")
    folders = [root.replace(os.sep, "/").rstrip("/") + "/" for root in roots]
    root = commonpath(folders).rpartition("/")[0]
    return Inputs([InputFile(file, hive_of(file, root)) for file in ordered], sharded)


def _before_pattern(path: str) -> str:
    return re.split(r"[^/\\]*[*?\[]", path)[0]


def _is_marker(file: Place) -> bool:
    return bool(_NOT_DATA.search(file.name))


def _matches(pattern: Place) -> list[Place]:
    if not re.search(r"[*?\[]", pattern.address):
        return []
    fixed = len(_before_pattern(pattern.address))
    found = [match for match in pattern.glob() if not _NOT_DATA.search(match.address[fixed:])]
    return [
        file
        for match in found
        for file in ([match / name for name in data_files(match)] if match.is_folder() else [match])
    ]


def _not_ours(files: list[Place], named: Place | None, out: Place | None) -> list[Place]:
    """Leave out the parts of this split, and of any other that lies below a named folder."""
    has_manifest: dict[str, bool] = {}

    def is_part(file: Place) -> bool:
        steps = file.path.replace(os.sep, "/").split("/")
        for depth in range(3):
            if OUR_NAMES.fullmatch("/".join(steps[-1 - depth :])):
                folder = file.parent
                for _ in range(depth):
                    folder = folder.parent
                if folder.path not in has_manifest:
                    has_manifest[folder.path] = (folder / MANIFEST).exists()
                is_out = out is not None and folder.identity == out.identity
                is_named = named is not None and folder.identity == named.identity
                if has_manifest[folder.path] and (is_out or not is_named):
                    return named is not None or is_out
        return False

    return [file for file in files if not is_part(file)]


def hive_of(file: Place, root: str) -> dict[str, str]:
    """Columns from `name=value` folders. Those above the table's own are not its data."""
    folders = file.path[len(root) :].replace(os.sep, "/").split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
