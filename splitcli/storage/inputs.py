"""From what the user named to the files of one table, in an order that is the same everywhere."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote

from splitcli.errors import InputError, UsageError
from splitcli.storage.lakes import refuse_lake_above, refuse_lake_below
from splitcli.storage.places import Place, blaming, place
from splitcli.version import ALGORITHM_VERSION

STDIN = "-"
MANIFEST = "manifest.json"
# Every name that a split writes into its folder, but for the manifest.
OUR_NAMES = re.compile(
    r"\.splitcli-ledger|(fold-\d+/)?(train|val|test|data)(/part-\d+)?"
    r"\.(csv|tsv|jsonl|parquet)(\.(gz|zst|bz2|xz))?"
)
_NOT_DATA = re.compile(r"(^|/)([._](?![^/]*=)|[^/]*\.(crc|md)$|[^/]*\$folder\$$|manifest\.json$)")
# What writers leave beside their data. A shell's `folder/*` names these too.
_MARKER = re.compile(
    r"_SUCCESS|_(common_|spark_)?metadata|_temporary|_(started|committed)_\w+"
    r"|\._.*|\.(DS_Store|git.*|splitcli.*)|manifest\.json|.*(\.crc|\.md|\$folder\$)"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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


def data_files(folder: Place, refuse_lakes: bool = False) -> list[str]:
    """The relative names of the files below a folder that may hold rows, in order."""
    with blaming(folder, InputError, "list"):
        names = folder.files()
    if refuse_lakes:
        refuse_lake_below(folder, names)
    return sorted((name for name in names if not _NOT_DATA.search(name)), key=natural)


def find_inputs(
    addresses: Sequence[str], out: Place | None = None, algorithm: int = ALGORITHM_VERSION
) -> Inputs:
    """The files that some paths, folders, globs or URLs stand for, without the parts in `out`.

    `algorithm` is that of the split being replayed. Under 1, the folder of a Delta Lake, Iceberg
    or Hudi table is plain files, and a hidden file is left out even if it is named.
    """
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
            if named.is_folder():
                if len(addresses) > 1 and algorithm > 1 and _MARKER.fullmatch(named.name):
                    continue
                names = data_files(named, refuse_lakes=algorithm > 1)
                found = _not_ours([named / name for name in names], named, out)
                root, fault, sharded = named.path, "holds no data files", True
            elif named.exists():
                if len(addresses) > 1 and _is_marker(named.name, algorithm):
                    continue
                found, root, fault = [named], _folder_of(named), ""
            else:
                found = _not_ours(_matches(named, algorithm), None, out)
                root, sharded = _before_pattern(_folder_of(named) + "/"), True
                fault = "matches no files" if "*" in address else "does not exist"
        if not found:
            raise InputError(f"{named} {fault}.")
        files += found
        roots.append(root)
    # A shell expands a glob in its locale's order, so the order of arguments can't count.
    distinct = {file.identity: file for file in files}.values()
    ordered = sorted(distinct, key=lambda file: (file.remote, natural(file.path)))
    if not ordered:
        raise InputError("No data files were given.")
    if sharded and algorithm > 1:
        for file in dict.fromkeys([ordered[0], ordered[-1]]):
            refuse_lake_above(file)
    return Inputs(_with_hive_columns(ordered, roots), sharded)


def _steps(path: str) -> list[str]:
    return path.replace(os.sep, "/").rstrip("/").split("/")


def _folder_of(file: Place) -> str:
    """The path of a file's folder. A web address's query, which may hold slashes, is no folder."""
    is_web = file.address.lower().startswith(("http://", "https://"))
    path = file.path.partition("?")[0] if is_web else file.path
    return "/".join(_steps(path)[:-1])


def _with_hive_columns(files: list[Place], roots: list[str]) -> list[InputFile]:
    """`roots` has the folder that each argument names or lies in.

    Folders that all arguments share only say where the table is. One in which they differ, as
    when a shell expands `year=*`, gives a column if every file has it.
    """
    levels = zip(*map(_steps, roots), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    hives = [hive_of(file, "/".join(shared)) for file in files]
    named = {name for root in roots for name in _hive_columns(_steps(root)[len(shared) :])}
    stray = {name for name in named if not all(name in hive for hive in hives)}
    return [
        InputFile(file, {name: value for name, value in hive.items() if name not in stray})
        for file, hive in zip(files, hives, strict=True)
    ]


def _before_pattern(path: str) -> str:
    return re.split(r"[^/\\]*[*?\[]", path)[0]


def _is_marker(name: str, algorithm: int) -> bool:
    return bool(_MARKER.fullmatch(name) if algorithm > 1 else _NOT_DATA.search(name))


def _matches(pattern: Place, algorithm: int) -> list[Place]:
    """The data files that a glob finds. Hidden names count only if it spells out the `_` or `.`."""
    if not re.search(r"[*?\[]", pattern.address):
        return []
    fixed = len(_before_pattern(pattern.address))
    asks_for_hidden = algorithm > 1 and pattern.address[fixed:].startswith(("_", "."))
    files: list[Place] = []
    for match in pattern.glob():
        name = match.address[fixed:]
        if asks_for_hidden and not _MARKER.fullmatch(_steps(name)[0]):
            name = name.lstrip("_.")
        if _NOT_DATA.search(name):
            continue
        if match.is_folder():
            files += [match / below for below in data_files(match, refuse_lakes=algorithm > 1)]
        else:
            files.append(match)
    return files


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
    """Columns from the `name=value` folders between `root` and the file. A null is empty."""
    return _hive_columns(_steps(_folder_of(file))[len(_steps(root)) :])


def _hive_columns(folders: Sequence[str]) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): "" if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def null_hive_columns(file: Place) -> set[str]:
    """The columns whose folder above this file stands for null, and not for empty text."""
    folders = [step for step in _steps(_folder_of(file)) if step.endswith(f"={_HIVE_NULL}")]
    return set(_hive_columns(folders))
