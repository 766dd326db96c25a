"""Opening input files as one table."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from splitcli.errors import InputError, UsageError, listing, quote
from splitcli.executors import Threads
from splitcli.formats.arrow import with_wide_codes
from splitcli.formats.base import Chunk, Source
from splitcli.formats.csv.source import Delimited
from splitcli.formats.file_source import FileSource
from splitcli.formats.files import File
from splitcli.formats.json import JsonLines, JsonSource
from splitcli.formats.json_array import JsonArray
from splitcli.formats.parquet.source import Parquet
from splitcli.formats.table import Table
from splitcli.options import flag
from splitcli.recipe import Dialect
from splitcli.storage.inputs import InputFile
from splitcli.storage.locations import Location

# In the order in which they are asked to claim a file.
FORMATS: tuple[type[FileSource], ...] = (Parquet, JsonArray, JsonLines, Delimited)


class _Opened(NamedTuple):
    file: File
    source: Source | None  # None if the file is empty
    chunks: Sequence[Chunk]


def _open(
    reading: Dialect, scratch: Location, shared: bool, like: Source | None, found: InputFile
) -> _Opened:
    file = File(found.location, scratch, reading.encoding, shared)
    if found.recorded:
        file.require(found.recorded)
    if file.size == 0:  # Spark leaves such shards
        return _Opened(file, None, [])
    source_type = next(kind for kind in FORMATS if kind.claims(file))
    source = source_type(file, reading, like)
    source.hive = {name: value for name, value in found.hive.items() if name not in source.names}
    chunks = source.chunks()
    if isinstance(source, JsonArray) and not chunks:
        return _Opened(file, None, [])
    if like:
        file.head = file.head[:4]  # a thousand shards need not keep theirs
    return _Opened(file, source, chunks)


def open_table(
    files: Sequence[InputFile], reading: Dialect, scratch: Location, executor: Threads
) -> Table:
    """Open the files as one table. Any that must be unpacked or decoded is copied to `scratch`."""
    open_file = partial(_open, reading, scratch, executor.remote)
    (first,) = executor.map(partial(open_file, None), files[:1])
    open_like_first = partial(open_file, first.source)
    is_plain_local = first.file.plain is first.file.origin and not first.file.origin.remote
    if is_plain_local and not executor.remote:
        # Opening such a file is mostly Python, and threads would only get in each other's way.
        opened = [first, *map(open_like_first, files[1:])]
    else:
        opened = [first, *executor.map(open_like_first, files[1:], "Opening")]
    sources: list[Source] = []
    chunks: list[Chunk] = []
    for file, source, own_chunks in opened:
        if source:
            source.file = file  # a cluster sends back a separate copy of each object
            for chunk in own_chunks:
                chunk.source = source
            sources.append(source)
            chunks += own_chunks
    if not sources:
        raise InputError(f"{first.file.name} is empty.")
    return Table([one.file for one in opened], sources, chunks, executor)


def refuse_idle_reading_options(table: Table, given: Mapping[str, object]) -> None:
    """Raise if an option for CSV is among those `given`, and no input is CSV."""
    formats = {source.format for source in table.sources}
    if formats & set(Delimited.formats):
        return
    has_json = any(isinstance(source, JsonSource) for source in table.sources)
    for option in given:
        if option in Dialect._fields and not (option == "encoding" and has_json):
            typed = flag(f"no_{option}" if given[option] is False else option)
            raise UsageError(f"{typed} has no effect on {table.name}: it is for CSV.")


def require_same_columns(table: Table, converting: bool) -> None:
    """Raise unless the inputs' rows can go into one file, as they are or by `converting`."""
    first = table.sources[0]
    for other in table.sources[1:]:
        both = f"{first.name} and {other.name}"
        if type(other) is not type(first) and not converting:
            raise InputError(f"{both} are in different formats. Give --format to write one.")
        if odd := sorted(set(first.columns) ^ set(other.columns)):
            raise InputError(f"{both} have different columns: only one has {listing(odd)}.")
        if converting or isinstance(first, JsonSource):
            continue
        if other.columns != first.columns:
            raise InputError(f"{both} have their columns in different orders. Give --format.")
        if other.types == first.types:
            continue
        for name, kind in first.types.items():
            if with_wide_codes(other.types[name]) != with_wide_codes(kind):
                raise InputError(
                    f"{both} have different columns: {quote(name)} is {kind} in one "
                    f"and {other.types[name]} in the other."
                )
