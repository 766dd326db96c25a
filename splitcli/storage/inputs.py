"""From what the user named to the files of one table, in an order that is the same everywhere.

Delta Lake, Iceberg and Hudi tables are refused. They keep the files of earlier versions beside
the live ones, and only their log tells them apart.
"""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from splitcli.errors import InputError, UsageError, without_secrets
from splitcli.parts import part_of_file
from splitcli.storage.checksums import Digest
from splitcli.storage.locations import Location, blaming
from splitcli.version import ALGORITHM_VERSION
lazy from splitcli.storage.remote import OBJECT_STORES, FileServer, Remote, ZipMember
lazy from splitcli.storage.urls import Web

STDIN = "-"
MANIFEST = "manifest.json"
# Every name that a split writes into its folder, but for the manifest.
OUR_NAMES = re.compile(
    r"\.splitcli-ledger|(fold-\d+/)?(train|val|test|data)(/part-\d+)?"
    r"\.(csv|tsv|jsonl?|parquet)(\.(gz|zst|bz2|xz))?"
)
_NOT_DATA = re.compile(r"(^|/)([._](?![^/]*=)|[^/]*\.(crc|md)$|[^/]*\$folder\$$|manifest\.json$)")
# What writers leave beside their data. A shell's `folder/*` names these too.
_MARKER = re.compile(
    r"_SUCCESS|_(common_|spark_)?metadata|_temporary|_(started|committed)_\w+"
    r"|\._.*|\.(DS_Store|git.*|splitcli.*)|manifest\.json|.*(\.crc|\.md|\$folder\$)"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class InputFile(NamedTuple):
    location: Location
    hive: dict[str, str]  # columns that its folders give
    recorded: Digest | None = None  # the size and checksum that a replay requires


class Inputs(NamedTuple):
    files: list[InputFile]
    sharded: bool


def location_of(address: str | os.PathLike[str]) -> Location:
    """Return the location of a local path or a URL. The libraries for URLs load only if needed."""
    address = os.fspath(address).removeprefix("file://")
    if not re.match(r"[A-Za-z][\w+:]+://", address):
        return Location(address)
    protocol, _, rest = address.partition("://")
    if protocol.lower() in ("http", "https"):
        return Web(address)

    if protocol in ("ftp", "sftp", "ssh"):
        return FileServer(address)
    if protocol == "zip":
        member, _, archive_address = rest.partition("::")
        if not archive_address:
            raise UsageError("Name the archive too: zip://MEMBER::ARCHIVE.zip")
        archive = location_of(archive_address)
        with blaming(archive, InputError, "read"):
            if not archive.exists():
                raise InputError(f"{archive} does not exist.")
        return ZipMember(member, archive)
    if "::" in rest and protocol not in OBJECT_STORES:
        raise UsageError(
            f"Can't use {without_secrets(address)}: only zip:// can be followed by ::. "
            "Unpack the archive first."
        )
    return Remote(address)


def resolve(folder: Location, reference: str) -> Location:
    """Return the location that a manifest in `folder` refers to: the inverse of `relative_to`."""
    if "://" not in reference:
        return folder.join_relative(reference)
    member, _, archive = reference.partition("::")
    if archive and member.startswith("zip://"):
        return location_of(f"{member}::{resolve(folder, archive).address}")
    return location_of(reference)


def natural(name: str) -> list[tuple[list[str | int], str]]:
    """Return a key that sorts folder by folder, by code point, with runs of digits as numbers."""
    return [
        ([int(run) if at % 2 else run for at, run in enumerate(re.split("([0-9]+)", part))], part)
        for part in name.replace(os.sep, "/").split("/")
    ]


def data_files(folder: Location, refuse_lakes: bool = False) -> list[str]:
    """Return the relative names of the files below a folder that may hold rows, in order."""
    with blaming(folder, InputError, "list"):
        names = folder.files()
    if refuse_lakes:
        _refuse_lake_below(folder, names)
    return sorted((name for name in names if not _NOT_DATA.search(name)), key=natural)


def find_inputs(
    addresses: Sequence[str], out: Location | None = None, algorithm: int = ALGORITHM_VERSION
) -> Inputs:
    """Return the files that paths, folders, globs or URLs stand for, without the parts in `out`.

    `algorithm` is that of the split being replayed. Under 1, the folder of a Delta Lake, Iceberg
    or Hudi table is plain files, and a hidden file is left out even if it is named.
    """
    if STDIN in addresses:
        if len(addresses) > 1:
            raise UsageError("Standard input (-) can't be one of several inputs.")
        return Inputs([InputFile(Location(STDIN), {})], sharded=False)
    files: list[Location] = []
    roots: list[str] = []
    sharded = len(addresses) > 1
    for address in addresses:
        named = location_of(address)
        with blaming(named, InputError, "read"):
            if named.is_folder():
                if len(addresses) > 1 and algorithm > 1 and _MARKER.fullmatch(named.name):
                    continue
                names = data_files(named, refuse_lakes=algorithm > 1)
                found = _without_parts([named / name for name in names], named, out)
                root = named.path
                fault = "holds no data files"
                sharded = True
            elif named.exists():
                if len(addresses) > 1 and _is_marker(named.name, algorithm):
                    continue
                found = [named]
                root = _folder_of(named)
            else:
                found = _without_parts(_matches(named, algorithm), None, out)
                root = _before_pattern(_folder_of(named) + "/")
                sharded = True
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
            _refuse_lake_above(file)
    return Inputs(_with_hive_columns(ordered, roots), sharded)


def _segments(path: str) -> list[str]:
    return path.replace(os.sep, "/").rstrip("/").split("/")


def _folder_of(file: Location) -> str:
    """Return the path of a file's folder. Slashes in a web address's query don't count."""
    is_web = file.address.lower().startswith(("http://", "https://"))
    path = file.path.partition("?")[0] if is_web else file.path
    return "/".join(_segments(path)[:-1])


def _with_hive_columns(files: list[Location], roots: list[str]) -> list[InputFile]:
    """Give each file its Hive columns. `roots` has the folder that each argument names or lies in.

    Folders that all arguments share only say where the table is. One in which they differ, as
    when a shell expands `year=*`, gives a column if every file has it.
    """
    levels = zip(*map(_segments, roots), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    hives = [hive_of(file, "/".join(shared)) for file in files]
    named = {name for root in roots for name in _hive_columns(_segments(root)[len(shared) :])}
    stray = {name for name in named if not all(name in hive for hive in hives)}
    return [
        InputFile(file, {name: value for name, value in hive.items() if name not in stray})
        for file, hive in zip(files, hives, strict=True)
    ]


def _before_pattern(path: str) -> str:
    return re.split(r"[^/\\]*[*?\[]", path)[0]


def _is_marker(name: str, algorithm: int) -> bool:
    return bool(_MARKER.fullmatch(name) if algorithm > 1 else _NOT_DATA.search(name))


def _matches(pattern: Location, algorithm: int) -> list[Location]:
    """Return the data files that a glob finds. A hidden name needs its `_` or `.` spelled out."""
    if not re.search(r"[*?\[]", pattern.address):
        return []
    fixed = len(_before_pattern(pattern.address))
    asks_for_hidden = algorithm > 1 and pattern.address[fixed:].startswith(("_", "."))
    files: list[Location] = []
    for match in pattern.glob():
        name = match.address[fixed:]
        if asks_for_hidden and not _MARKER.fullmatch(_segments(name)[0]):
            name = name.lstrip("_.")
        if _NOT_DATA.search(name):
            continue
        if match.is_folder():
            files += [match / below for below in data_files(match, refuse_lakes=algorithm > 1)]
        else:
            files.append(match)
    return files


def _without_parts(
    files: list[Location], named: Location | None, out: Location | None
) -> list[Location]:
    """Leave out the parts of this split, and of any other that lies below a named folder."""
    names_in: dict[str, Collection[str] | None] = {}

    def is_part(file: Location) -> bool:
        segments = file.path.replace(os.sep, "/").split("/")
        folder = file
        for depth in range(3):
            folder, name = folder.parent, "/".join(segments[-1 - depth :])
            is_usual = OUR_NAMES.fullmatch(name)
            if not (is_usual or part_of_file(name)):
                continue
            if folder.path not in names_in:
                names_in[folder.path] = _part_names(folder)
            names = names_in[folder.path]
            if names is None or not (is_usual or part_of_file(name) in names):
                continue
            is_out = out is not None and folder.identity == out.identity
            is_named = named is not None and folder.identity == named.identity
            if is_out or not is_named:
                return named is not None or is_out
        return False

    return [file for file in files if not is_part(file)]


def _part_names(folder: Location) -> Collection[str] | None:
    """The parts that a folder's manifest lists, or None if it has no manifest."""
    try:
        if not (folder / MANIFEST).exists():
            return None
        return list(json.loads((folder / MANIFEST).read())["parts"])
    except ValueError, KeyError, TypeError, RecursionError:  # it is another program's
        return []
    except OSError:  # a folder above the input need not be readable
        return None


def hive_of(file: Location, root: str) -> dict[str, str]:
    """Return the columns of the `name=value` folders between `root` and the file. Null is empty."""
    return _hive_columns(_segments(_folder_of(file))[len(_segments(root)) :])


def _hive_columns(folders: Sequence[str]) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(name): "" if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def null_hive_columns(file: Location) -> set[str]:
    """Return the columns whose folder above this file stands for null, and not for empty text."""
    folders = [
        segment for segment in _segments(_folder_of(file)) if segment.endswith(f"={_HIVE_NULL}")
    ]
    return set(_hive_columns(folders))


class _Lake(NamedTuple):
    name: str
    log_folder: str
    log_file: str  # a pattern for some file in that folder
    export: str  # Python that saves the live rows


_LAKES = (
    _Lake(
        "Delta Lake",
        "_delta_log",
        r".+",
        "deltalake.DeltaTable(PATH).to_pandas().to_parquet('live.parquet')",
    ),
    _Lake(
        "Apache Iceberg",
        "metadata",
        r"[^/]+\.metadata\.json(\.gz)?",
        "catalog.load_table(NAME).scan().to_pandas().to_parquet('live.parquet') in PyIceberg",
    ),
    _Lake(
        "Apache Hudi",
        ".hoodie",
        r".+",
        "spark.read.format('hudi').load(PATH).write.parquet('live')",
    ),
)
_HUDI = _LAKES[2]
_HUDI_PARTITION_MARKER = ".hoodie_partition_metadata"
# What lies between a table's folder and its files: Hive folders, dates and hashes written as
# digits, Delta's two random characters, and Iceberg's `data`.
_INNER_FOLDER = re.compile(r".+=.*|[\d-]+|\w\w|data")


def _refusal(subject: str, lake: _Lake) -> InputError:
    return InputError(
        f"{subject} a table in {lake.name} format, whose files also hold deleted and outdated "
        f"rows. Export the live rows and give those, for example with: {lake.export}"
    )


def _refuse_lake_below(folder: Location, names: Iterable[str]) -> None:
    """Raise if the folder, whose files have these relative names, is or holds such a table."""
    listed = "\n".join(names)
    for lake in _LAKES:
        pattern = rf"(?m)^(?:(.*)/)?{re.escape(lake.log_folder)}/(?:{lake.log_file})$"
        if found := re.search(pattern, listed):
            raise _refusal(f"{folder / found[1] if found[1] else folder} is", lake)


def _refuse_lake_above(file: Location) -> None:
    """Raise if this is a data file of such a table."""
    if not file.path.endswith(".parquet"):
        return
    subject = f"{file} belongs to"
    folder = file.parent
    with suppress(OSError):  # the right to read some files need not reach the folders above
        if (folder / _HUDI_PARTITION_MARKER).exists():
            raise _refusal(subject, _HUDI)
        while True:
            for lake in _LAKES:
                log = folder / lake.log_folder
                if log.is_folder() and any(re.fullmatch(lake.log_file, n) for n in log.files()):
                    raise _refusal(subject, lake)
            name = posixpath.basename(folder.path.replace("\\", "/"))
            if not _INNER_FOLDER.fullmatch(name) or not folder.parent.path:
                return
            folder = folder.parent
