"""Inputs that are no plain table: zip archives, and formats that are refused with advice."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from splitcli.errors import InputError, listing, quote


class Foreign(NamedTuple):
    """A format's name as it stands in a sentence, and a way to make a table of it."""

    kind: str
    advice: str = "Save it as CSV, JSON Lines or Parquet."

    def error(self, name: str) -> InputError:
        return InputError(f"{name} is {self.kind}. {self.advice}")


_WORKBOOK = Foreign(
    "a workbook",
    "Save the sheet as CSV, from the spreadsheet or with pandas: "
    "read_excel(FILE).to_csv('data.csv', index=False)",
)
_LIST_FILES = "write a CSV with a row for each file, such as its path and label, and split that."
_IMAGE = Foreign("an image", f"To split a folder of images, {_LIST_FILES}")
_MEDIA = Foreign("an audio or video file", f"To split a folder of recordings, {_LIST_FILES}")
_ARFF = Foreign(
    "an ARFF file",
    "Convert it to CSV, with Weka's CSVSaver or by giving the rows from scipy.io.arff.loadarff "
    "to pandas.",
)
_CONLL = Foreign(
    "a CoNLL file, whose lines are tokens, so a split by rows would cut its sentences apart",
    "Convert it to JSON Lines with a sentence on each line. If each line does stand alone, "
    "give --delimiter.",
)
_BARE_VALUES = Foreign(
    "a JSON array of bare values", 'Make each element an object, as in [{"text": "a"}].'
)
_BY_FIRST_BYTES = {
    rb"\xd0\xcf\x11\xe0": _WORKBOOK,
    rb"%PDF-": Foreign("a PDF document"),
    rb"SQLite format": Foreign("an SQLite database"),
    rb"ARROW1\0": Foreign("an Arrow or Feather file"),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|(?s:BM.{4}\0{4}.{2}\0\0|RIFF.{4}WEBP)": _IMAGE,
    rb"(?s:\0\0.{2}ftyp(hei[cx]|mif1|avif)|\0{128}DICM)": _IMAGE,
    rb"(?s:RIFF.{4}(WAVE|AVI )|\0\0.{2}ftyp)|fLaC[\0\x80]|OggS\0|ID3[\2-\4]\0": _MEDIA,
    rb"(?s:.{257})ustar[\0 ][0 ]": Foreign("a tar archive", "Unpack it, and name the table."),
    rb"7z\xbc\xaf|Rar!\x1a": Foreign("a 7z or RAR archive", "Unpack it, and name the table."),
    rb"\x93NUMPY|\x89HDF|\x80[\x02-\x05]|Obj\x01": Foreign("a binary file"),
    rb"(?i:\s*<(\?xml|!doctype|html))": Foreign("an HTML or XML document"),
}
_ARFF_START = re.compile(rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s")
_ARFF_ATTRIBUTE = re.compile(rb"(?i)[\r\n]\s*@attribute\s")
_CONLL_MARKER = re.compile(rb"(?m)^(-DOCSTART-\s|# sent_id = |#begin document )")
_SPAN_TAG = re.compile(rb"\s(O|[BIESLU]-[\w-]+)(\s|$)")
_CONLL_U_COLUMNS = 10
# What archivers and publishers put beside a table.
_NOT_DATA = re.compile(
    r"(?i)(^|/)(__MACOSX/|\.[^./])|/$|\.(md|pdf|names)$"
    r"|(^|/)((readme|licen[cs]e|citation)(\.txt|\.rst|\.cff)?|thumbs\.db|desktop\.ini)$"
)
_WORKBOOK_MEMBER = re.compile(r"xl/workbook\.\w+|Index/Document\.iwa")
_WORKBOOK_NAME = re.compile(r"(?i)\.(xls[xmb]|ods|numbers)$")
_ENCRYPTED = 0x1  # among a member's flag bits


def refuse_foreign_bytes(name: str, head: bytes) -> None:
    """Raise if a file's first bytes are those of a format that is no table of text."""
    for magic, foreign in _BY_FIRST_BYTES.items():
        if re.match(magic, head):
            raise foreign.error(name)


def refuse_foreign_text(name: str, head: bytes) -> None:
    """Raise if a file starts as ARFF, CoNLL or a JSON list, which pass for delimited text."""
    if _ARFF_START.match(head) and _ARFF_ATTRIBUTE.search(head):
        raise _ARFF.error(name)
    if re.search(r"(?i)\.conll[ux]?(\.\w+)?$", name) or _is_conll(head):
        raise _CONLL.error(name)
    if re.search(r"(?i)\.json(\.\w+)?$", name) and head.lstrip().startswith(b"["):
        raise _BARE_VALUES.error(name)


def _is_conll(head: bytes) -> bool:
    """Whether blank lines part the text into sentences that have a tagged token on each line."""
    blocks = re.split(rb"\n\s*\n", head.strip())
    if len(blocks) < 2:
        return False
    # A marker further down may be inside a quoted cell.
    if _CONLL_MARKER.search(blocks[0].partition(b'"')[0]):
        return True
    sentences = [
        [line for line in block.splitlines() if not line.startswith(b"# ")] for block in blocks
    ]
    sentences = [sentence for sentence in sentences if sentence]
    tokens = [line for sentence in sentences for line in sentence]
    if len(sentences) < 2 or len(tokens) < 1.5 * len(sentences):
        return False
    tags = [tag[1] for tag in map(_SPAN_TAG.search, tokens) if tag]
    if len(tags) >= 0.95 * len(tokens) and any(b"-" in tag for tag in tags):
        return True
    is_numbered = all(re.match(rb"1(-\d)?\t", sentence[0]) for sentence in sentences)
    if is_numbered and tokens[0].count(b"\t") + 1 >= _CONLL_U_COLUMNS:
        return True
    full_stops = sum(bool(re.match(rb"[.?!][ \t]\S", sentence[-1])) for sentence in sentences)
    return full_stops >= max(3, len(sentences) / 2)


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
        raise _WORKBOOK.error(name)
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
