"""What a format of files provides. To add one, subclass this and list it in `opening.FORMATS`."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import pyarrow as pa

from splitcli.errors import InputError
from splitcli.formats.base import Source
from splitcli.formats.files import File
from splitcli.formats.writing import Output
from splitcli.recipe import Dialect

MOST_COLUMNS = 100_000


class FileSource(Source):
    """A source that is a file, and can write its own format."""

    formats: ClassVar[tuple[str, ...]]  # the values of --format that it writes

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        """`like` is the table's first file, which the rest mostly resemble."""
        self.file = file
        self.name = file.name
        self.algorithm = reading.algorithm
        self.is_streamed = reading.is_streamed

    @staticmethod
    @abstractmethod
    def claims(file: File) -> bool:
        """Whether the file's name or first bytes show it to be in this format."""

    @abstractmethod
    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        """Write the sources' rows as they are, but for columns that are added or replaced."""

    @classmethod
    @abstractmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        """Write this format from an edit that gives every column."""


def limit_columns(file: File, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(f"{file.name} has {count:,} columns; the limit is {MOST_COLUMNS:,}.")
