"""A zip archive that holds one table."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from splitcli.errors import InputError, listing, quote
from splitcli.formats.foreign import WORKBOOK, Foreign

# What archivers and publishers put beside a table.
_NOT_DATA = re.compile(
    r"(?i)(^|/)(__MACOSX/|\.[^./])|/$|\.(md|pdf|names)$"
    r"|(^|/)((readme|licen[cs]e|citation)(\.txt|\.rst|\.cff)?|thumbs\.db|desktop\.ini)$"
)
_WORKBOOK_MEMBER = re.compile(r"xl/workbook\.\w+|Index/Document\.iwa")
_WORKBOOK_NAME = re.compile(r"(?i)\.(xls[xmb]|ods|numbers)$")
_ENCRYPTED = 0x1  # among a member's flag bits


@contextmanager
def only_table(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Open the one data file in the zip archive `stream`. `name` is the archive's, for errors."""
    try:
        archive = zipfile.ZipFile(stream)
        member = archive.open(_only_member(archive, name))
    except (zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise InputError(f"{name} is a zip archive that is cut off or damaged: {error}") from error
    except NotImplementedError as error:
        raise InputError(f"{name} can't be unpacked: {error}. Unzip it first.") from error
    with archive, member:
        yield member


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    names = archive.namelist()
    is_open_document = "mimetype" in names and "content.xml" in names
    if is_open_document or _WORKBOOK_NAME.search(name) or any(map(_WORKBOOK_MEMBER.match, names)):
        raise WORKBOOK.error(name)
    if "[Content_Types].xml" in names:
        raise Foreign("an Office document").error(name)
    members = [member for member in archive.infolist() if not _NOT_DATA.search(member.filename)]
    if not members:
        raise InputError(f"{name} is a zip archive that holds no table.")
    if len(members) > 1:
        raise InputError(
            f"{name} is a zip archive of {len(members):,} files: "
            f"{listing(member.filename for member in members)}. Unzip it, and name the table."
        )
    if members[0].flag_bits & _ENCRYPTED:
        raise InputError(f"{name} needs a password for {quote(members[0].filename)}. Unzip it.")
    return members[0]
