"""Opening input files as one table."""

from collections.abc import Mapping, Sequence
from functools import partial

from splitcli.errors import InputError, UsageError, listing, quote
from splitcli.executors import Threads
from splitcli.formats.arrow import with_wide_codes
from splitcli.formats.base import Piece, Source
from splitcli.formats.file_source import FileSource
from splitcli.formats.files import File
from splitcli.formats.parquet.source import Parquet
from splitcli.formats.table import Table
from splitcli.formats.text.delimited import Delimited
from splitcli.formats.text.jsonl import JsonLines
from splitcli.recipe import Reading, flag
from splitcli.storage.inputs import InputFile
from splitcli.storage.places import Place

FORMATS: tuple[type[FileSource], ...] = (Parquet, JsonLines, Delimited)  # asked in this order


def _open(
    reading: Reading, scratch: Place, shared: bool, like: Source | None, found: InputFile
) -> tuple[File, Source | None, Sequence[Piece]]:
    file = File(found.place, scratch, reading.encoding, shared)
    if found.recorded:
        file.require(found.recorded)
    if file.size == 0:  # Spark leaves such shards
        return file, None, []
    source = next(kind for kind in FORMATS if kind.claims(file))(file, reading, like)
    source.hive = {name: value for name, value in found.hive.items() if name not in source.names}
    pieces = source.pieces()
    if like:
        file.head = file.head[:4]  # a thousand shards need not keep theirs
    return file, source, pieces


def open_table(
    files: Sequence[InputFile], reading: Reading, scratch: Place, executor: Threads
) -> Table:
    work = partial(_open, reading, scratch, executor.remote)
    opened = executor.map(partial(work, None), files[:1])
    # Opening a small local file is mostly Python, and threads would only get in each other's way.
    first = opened[0][0]
    is_light = first.plain is first.origin and not first.origin.remote
    rest = partial(work, opened[0][1])
    opened += (
        map(rest, files[1:])
        if is_light and not executor.remote
        else executor.map(rest, files[1:], "Opening")
    )
    for file, source, own in opened:  # a cluster sends back a copy of each
        if source:
            source.file = file
            for piece in own:
                piece.source = source
    if not (sources := [source for _, source, _ in opened if source]):
        raise InputError(f"{opened[0][0].name} is empty.")
    pieces = [piece for _, _, pieces in opened for piece in pieces]
    return Table([file for file, _, _ in opened], sources, pieces, executor)


def refuse_idle_reading_options(table: Table, given: Mapping[str, object]) -> None:
    formats = {source.format for source in table.sources}
    if formats & set(Delimited.formats):
        return
    for option in given:
        if option in Reading._fields and not (option == "encoding" and "jsonl" in formats):
            typed = flag(f"no_{option}" if given[option] is False else option)
            raise UsageError(f"{typed} has no effect on {table.name}: it is for CSV.")


def require_same_columns(table: Table, converting: bool) -> None:
    first = table.sources[0]
    for other in table.sources[1:]:
        both = f"{first.name} and {other.name}"
        if type(other) is not type(first) and not converting:
            raise InputError(f"{both} are in different formats. Give --format to write one.")
        if odd := sorted(set(first.columns) ^ set(other.columns)):
            raise InputError(f"{both} have different columns: only one has {listing(odd)}.")
        if converting or first.format == "jsonl":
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
