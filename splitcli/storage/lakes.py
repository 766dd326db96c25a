"""Recognising Delta Lake, Iceberg and Hudi tables, which can't be read as a folder of files.

They keep the files of earlier versions beside the live ones, and only their log tells them apart.
"""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from splitcli.errors import InputError
from splitcli.storage.places import Place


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


def refuse_lake_below(folder: Place, names: Iterable[str]) -> None:
    """Raise if the folder, whose files have these relative names, is or holds such a table."""
    listed = "\n".join(names)
    for lake in _LAKES:
        pattern = rf"(?m)^(?:(.*)/)?{re.escape(lake.log_folder)}/(?:{lake.log_file})$"
        if found := re.search(pattern, listed):
            raise _refusal(f"{folder / found[1] if found[1] else folder} is", lake)


def refuse_lake_above(file: Place) -> None:
    """Raise if this is a data file of such a table."""
    if not file.path.endswith(".parquet"):
        return
    subject, folder = f"{file} belongs to", file.parent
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
