"""Text as people save it gives the split of its clean twin."""

import bz2
import gzip
import lzma
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import manifest, snapshot, warnings_of

ROWS = [["id", "size", "y"], *([str(n), f"{n * 7 % 31}.5", "aé"[n % 4 == 0]] for n in range(40))]


def text(separator=",", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


CLEAN = text()
HEADER, BODY = CLEAN.split("\n", 1)
FORMS = {
    "semicolon": (text(";").replace(".", ","), None),
    "tab": (text("\t"), None),
    "pipe": (text("|"), None),
    "spaced": (text(", "), None),
    "spaced and quoted": (text(", ", cell='"{}"'), None),
    "quoted": (text(cell='"{}"'), None),
    "one space": (text(" "), None),
    "runs of spaces": (text("", cell="{:>7}"), None),
    "trailing spaces": (text("", "\r\n", cell="{:<7}"), None),
    "spaces and quotes": (text("  ", cell='"{}"'), None),
    "spaces, then a tab": ("".join(f'{a}   {b}\t"{c}"\n' for a, b, c in ROWS), None),
    "spaces and decimal commas": (text("   ").replace(".", ","), None),
    "titled spaces": ("Sales\n\n" + text("  "), "title-skipped"),
    "double colon": (text("::"), None),
    "double colon and quotes": (text("::", cell='"{}"'), None),
    "tilde": (text("~"), None),
    "resaved empty rows": (text(";") + ";;;;,,,\n;;,,\n,,,\n", "blank-skipped"),
    "totals": (CLEAN + "Total,620,\n", "footer-skipped"),
    "source note": (CLEAN + "\nSource: the survey\n", "footer-skipped"),
    "row count": (CLEAN + "(40 rows)\n\n", "footer-skipped"),
    "end-of-file mark": (CLEAN + "\x1a", "footer-skipped"),
    "crlf": (text(end="\r\n"), None),
    "cr": (text(end="\r"), None),
    "mixed ends": (CLEAN.replace("é\n", "é\r\n").replace("1.5,a\n", "1.5,a\r"), None),
    "bom": ("\ufeff" + CLEAN, None),
    "no last newline": (CLEAN[:-1], None),
    "trailing separator": (text(end=",\n"), None),
    "trailing separator on rows": (HEADER + "\n" + BODY.replace("\n", ",\n"), None),
    "header case": ("ID,Size, Y \n" + BODY, None),
    "empty names": ("id,,y\n" + BODY, None),
    "repeated names": ("x,x,y\n" + BODY, None),
    "commented header": ("#" + CLEAN, None),
    "sep line": ("sep=;\n" + text(";"), "title-skipped"),
    "title": ("Sales, by size\n\n" + CLEAN, "title-skipped"),
    "padded title": ("Sales,,\n,,\n" + CLEAN, "title-skipped"),
    "comments": ("# made, by, hand\n# on Monday\n" + CLEAN, "title-skipped"),
    "blank lines": ("\n" + CLEAN.replace("\n9,", "\n\n  \n9,") + "\n\n", "blank-skipped"),
    "empty cells": (CLEAN.replace("\n9,", '\n,,\n"","",""\n9,') + ",,", "blank-skipped"),
    "header again": (CLEAN.replace("\n9,", f"\n{HEADER}\n9,"), "header-skipped"),
}


@pytest.fixture
def clean_print(cli):
    Path("clean.csv").write_bytes(CLEAN.encode())
    return cli("stratify clean.csv --target y --dry-run --json").json["fingerprint"]


@pytest.mark.parametrize("form", FORMS)
def test_same_split_as_the_clean_twin(cli, clean_print, form):
    content, warning = FORMS[form]
    Path("data.txt").write_bytes(content.encode())
    cli("stratify data.txt --target y")
    assert manifest()["fingerprint"] == clean_print and set(manifest()["classes"]) == {"a", "é"}
    assert list(warnings_of()) == [warning] * bool(warning)
    lines = content.encode().splitlines(keepends=True)
    for name, data in snapshot().items():
        if name != "manifest.json":
            assert set(data.splitlines(keepends=True)) <= {*lines, lines[-1] + b"\n"}
    cli("check splits")
    cli("replay splits")


@pytest.mark.parametrize(
    ("encoding", "bom", "option"),
    [
        ("utf-16-le", "\ufeff", ""),
        ("utf-16-be", "\ufeff", ""),
        ("utf-32-le", "\ufeff", ""),
        ("utf-16-le", "", "--encoding utf-16"),
        ("cp1252", "", "--encoding windows-1252"),
        ("gb18030", "", "--encoding gb18030"),
    ],
)
def test_encodings_are_kept(cli, clean_print, encoding, bom, option):
    Path("data.csv").write_bytes((bom + CLEAN).encode(encoding))
    cli("stratify clean.csv --target y -o clean")
    cli(f"stratify data.csv --target y {option}")
    assert snapshot()["test.csv"] == (bom + snapshot("clean")["test.csv"].decode()).encode(encoding)
    assert "é" in manifest()["classes"]
    cli("check splits")


def test_a_separator_inside_a_multibyte_character_is_none(cli):
    Path("data.csv").write_bytes("n|y\n1|ポ\n2|ポ\n".encode("shift_jis"))
    cli("stratify data.csv --target y --encoding shift_jis")
    assert list(manifest()["classes"]) == ["ポ"]


def test_undecodable_bytes_are_copied_but_not_converted(cli, clean_print):
    Path("data.csv").write_bytes(CLEAN.encode("latin-1"))
    assert cli("random data.csv -o plain").err == ""
    assert "--encoding" in cli("stratify data.csv --target y").err
    assert manifest()["fingerprint"] == clean_print and b"\xe9" in snapshot()["test.csv"]
    assert "--encoding" in cli("random data.csv --format jsonl -o json", status=2).err


def zstd(data):
    return pa.Codec("zstd").compress(data, asbytes=True)


def unzstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


@pytest.mark.parametrize(
    ("suffix", "pack", "unpack"),
    [
        ("gz", gzip.compress, gzip.decompress),
        ("zst", zstd, unzstd),
        ("bz2", bz2.compress, bz2.decompress),
        ("xz", lzma.compress, lzma.decompress),
    ],
)
def test_compressed_in_and_out(cli, clean_print, tiny_chunks, suffix, pack, unpack):
    Path("data").write_bytes(packed := pack(CLEAN.encode()))
    cli("random clean.csv -o clean")
    cli("random data")
    assert unpack(snapshot()[f"train.csv.{suffix}"]) == snapshot("clean")["train.csv"]
    cli("check splits")
    Path("cut").write_bytes(packed[:-9])
    assert "cut is cut off" in cli("random cut -o none", status=2).err


def test_awkward_cells_come_out_as_the_same_bytes(cli):
    rows = [b"007,NA\n", b"1.50,1e5\n", b',"two\nlines"\n', b'3,5" disk\n', b"\xff, \0\n"]
    Path("data.csv").write_bytes(b"a,b\n" + b"".join(rows))
    cli("random data.csv --order input --ratios 3:2")
    train, test = snapshot()["train.csv"], snapshot()["test.csv"]
    assert train == b"a,b\n" + b"".join(row for row in rows if row not in test)
    assert test == b"a,b\n" + b"".join(row for row in rows if row not in train)


@pytest.mark.parametrize(
    "body",
    [
        BODY,
        "2023-01-01,x\n2023-01-02,x\n",
        "".join(f"t{'o' * n},{'ab'[n % 2]}\n" for n in range(20)),
    ],
)
def test_a_first_row_of_data_is_never_a_header(cli, body):
    Path("data.csv").write_bytes(body.encode())
    error = cli("random data.csv", status=2).err
    assert "--no-header" in error and "--header" in error
    cli("random data.csv --no-header --target 2 --bins 0")
    assert sum(
        data.count(b"\n") for name, data in snapshot().items() if "csv" in name
    ) == body.count("\n")
    cli("check splits")


@pytest.mark.parametrize("units", ["no.,cm,kind", ",-,"])
def test_a_second_header_row(cli, clean_print, units):
    Path("data.csv").write_bytes(f"{HEADER}\n{units}\n{BODY}".encode())
    assert "--header-rows 2" in cli("random data.csv", status=2).err
    cli("stratify data.csv --target y --header-rows 2")
    assert manifest()["fingerprint"] == clean_print
    assert snapshot()["test.csv"].startswith(f"id,size,y\n{units}\n".encode())
    cli("check splits")


def test_quotes_can_be_plain_text(cli):
    Path("data.tsv").write_text('text\ty\n"Hello\t1\nthere\t0\n')
    assert "--no-quotes" in cli("random data.tsv", status=2).err
    assert cli("random data.tsv --no-quotes --json").json["rows"] == 2


def test_a_short_row_is_kept_with_a_warning(cli):
    Path("data.csv").write_bytes((CLEAN + "99,1\n").encode())
    cli("stratify data.csv --target y")
    assert manifest()["classes"][""]["rows"] == 1 and "line 42" in warnings_of()["short-rows"]


def test_json_lines_are_copied_and_compared_by_value(cli):
    lines = [
        '{"a": 1, "b": "é"}\n',
        '{"b":"\\u00e9","a":1}\r\n',
        '{"a": NaN, "late": [1]}\n',
        '{"a": 12345678901234567891}\n',
        '{"a": 12345678901234567892}\n',
    ]
    Path("data.jsonl").write_bytes("\n".join(lines).encode())
    cli("random data.jsonl --duplicates drop --target late")
    assert manifest()["dropped"] == {"duplicate": 1}
    written = snapshot()["train.jsonl"] + snapshot()["test.jsonl"]
    assert sorted(written.decode().splitlines(keepends=True)) == sorted([lines[0], *lines[2:]])


def test_stray_quotes_that_swallow_rows_are_pointed_out(cli):
    Path("data.tsv").write_text('text\ty\na\t1\n"Hi\t0\nb\t1\nbye"\t0\nc\t1\n')
    assert "--no-quotes" in cli("random data.tsv").err


def test_with_no_header_a_sparse_first_row_is_no_title(cli):
    Path("data.csv").write_bytes(f"x,,\n#tag,1.5,a\n{BODY}".encode())
    assert cli("random data.csv --no-header --json").json["rows"] == 42


def test_pythons_bare_nan_is_a_float_and_stays_bare(cli):
    values = ["1.5", "NaN", "-Infinity", "2"]
    lines = [f'{{"n":{at},"x":{x},"v":[{x}],"s":"NaN"}}\n' for at, x in enumerate(values)]
    Path("data.jsonl").write_text("".join(lines))
    cli("random data.jsonl --mark part --format parquet -o typed")
    typed = pq.read_table("typed/data.parquet").to_pydict()
    assert str(typed["x"]) == "[1.5, nan, -inf, 2.0]" == str([x for (x,) in typed["v"]])
    assert typed["s"] == ["NaN"] * 4
    cli("random data.jsonl --mark part")
    cli("scale splits -o scaled --column n")
    scaled = Path("scaled/data.jsonl").read_text().splitlines()
    assert all(a.partition(",")[2][:-2] in b for a, b in zip(lines, scaled, strict=True))


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_format_writes_utf8_even_if_the_format_stays(cli, encoding, kind):
    lines = "".join(f'{{"id":{row[0]},"y":"{row[2]}"}}\n' for row in ROWS[1:])
    content = CLEAN if kind == "csv" else lines
    Path("clean").write_bytes(content.encode())
    Path("data").write_bytes(content.encode(encoding))
    cli("random clean -o twin")
    cli(f"random data --encoding {encoding} --format {kind}")
    assert snapshot()[f"train.{kind}"] == snapshot("twin")[f"train.{kind}"]
    cli("check splits")
