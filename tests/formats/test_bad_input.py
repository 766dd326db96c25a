"""Input that can't be split gets an error that names the cause."""

import io
import os
import sys
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

from tests.formats.test_text_input import BODY, CLEAN
from tests.helpers import spawn


@pytest.mark.parametrize("chunks", ["whole", "tiny"])
@pytest.mark.parametrize(
    ("row", "rest", "cause"),
    [
        ("1,2,a,b\n", "", "4 cells"),
        ('1,2,"a\n', "", "never closed"),
        ('1,2,"a\n', '7,8,"b"\n', "never closed"),
    ],
)
def test_broken_rows_give_their_line(cli, request, chunks, row, rest, cause):
    if chunks == "tiny":
        request.getfixturevalue("tiny_chunks")
    Path("data.csv").write_bytes(
        f'Title\n{CLEAN}0,1,"x\ny"\n\n{BODY * 3}{row}{BODY}{rest}'.encode()
    )
    error = cli("random data.csv", status=2).err
    assert "data.csv, line 166:" in error and cause in error
    assert not Path("splits").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data.csv", b"", "empty"),
        ("data.csv", b"\n\n", "empty"),
        ("data.csv", b"a,b", "no rows"),
        ("data.csv", b"a,b\n,\n", "no rows"),
        ("data.csv", "a,b\n1,2\n".encode("utf-16-le"), "--encoding"),
        ("data.csv", "\ufeffa,b\n1,2\n".encode("utf-16-le")[:-1], "cut off"),
        ("data.csv", b"<!DOCTYPE html>\n<p>\n<p>\n", "HTML"),
        ("data.json", b'{\n "rows": [{"a": 1}]\n}', "one array of objects"),
        ("data.jsonl", b'{"a": 1}\n{"a": 2}\n{"a"', "line 3"),
        ("data.jsonl", b'{"a": 1}\n[2]\n', "line 2"),
        ("data.parquet", b"PAR1" + bytes(50), "Parquet"),
        ("data.parquet", b"a,b\n1,2\n", "Parquet"),
    ],
)
def test_unusable_input_is_named(cli, name, content, cause):
    Path(name).write_bytes(content)
    error = cli("random", name, status=2).err
    assert name in error and cause in error and not Path("splits").exists()


def test_a_workbook_is_refused(cli):
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("sheet.xml", "x")
    assert "book.xlsx is a workbook" in cli("random book.xlsx", status=2).err


def zipped(*names):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return buffer.getvalue()


FOREIGN = {
    "arff": (b"% About\n\n@RELATION r\n@ATTRIBUTE a REAL\n@DATA\n1,2\n3,4\n", "ARFF", "loadarff"),
    "conll 2003": (b"-DOCSTART- -X- O\n\nAda NNP B-PER\nran VBD O\n", "CoNLL", "JSON Lines"),
    "tagged tokens": (b"Ada\tB-PER\nran\tO\n\nSo\tO\ndid\tO\nBo\tB-PER\n", "CoNLL", "JSON Lines"),
    "conll-u": ((b"1\tGo" + b"\t_" * 8 + b"\n2\ton" + b"\t_" * 8 + b"\n\n") * 2, "CoNLL", "JSON"),
    "parts of speech": (b"Dogs NNS\nbark VBP\n. .\n\n" * 3, "CoNLL", "JSON Lines"),
    "xlsx": (zipped("[Content_Types].xml", "xl/workbook.xml"), "workbook", "read_excel"),
    "ods": (zipped("mimetype", "content.xml"), "workbook", "read_excel"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "workbook", "read_excel"),
    "webp": (b"RIFF\x10\0\0\0WEBPVP8 ", "image", "path and label"),
    "wav": (b"RIFF\x10\0\0\0WAVEfmt ", "audio", "path and label"),
    "two tables": (zipped("a.csv", "b.csv"), "'a.csv', 'b.csv'", "Unzip"),
    "empty zip": (zipped(), "zip", "no table"),
    "cut zip": (zipped("a.csv")[:-30], "zip", "cut off"),
    "damaged zip": (zipped("a.csv").replace(b"size", b"SIZE"), "CRC", "damaged"),
}


@pytest.mark.parametrize("form", FOREIGN)
def test_other_formats_are_refused_by_name(cli, form):
    content, name, advice = FOREIGN[form]
    Path("data").write_bytes(content)
    error = cli("random data", status=2).err
    assert name in error and advice in error and not Path("splits").exists()


def test_a_folder_of_images_is_refused(cli):
    for label in ("cat", "dog"):
        Path("photos", label).mkdir(parents=True)
        Path("photos", label, "1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(50))
    assert "folder of images" in cli("stratify photos --target label", status=2).err


def test_an_endless_line_is_refused_before_it_is_all_unpacked(cli):
    frame = pa.Codec("zstd").compress(b"x" * (16 << 20), asbytes=True)
    # Unpacking to the end would meet the damage, and report that.
    Path("data.zst").write_bytes(frame * 640 + b"damage")
    assert "64 MiB" in cli("random data.zst", status=2).err


@pytest.mark.parametrize("options", ["", "--format parquet", "--format csv"])
def test_json_that_is_nested_too_deeply(cli, options):
    depth = 1_000_000  # newer Pythons allow as many levels as the stack holds
    Path("data.jsonl").write_text('{"a":[]}\n{"a":' + "[" * depth + "]" * depth + "}\n")
    error = cli(f"random data.jsonl {options}", status=2).err
    assert "line 2" in error and "nested too deeply" in error


@pytest.mark.parametrize("start", [b"a,b\n1,2\n3,", b'a,b\n1,2\n3,"\n', b""])
def test_limit_on_a_record(cli, start):
    with open("data.csv", "wb") as file:
        file.write(
            start + (b"x" * 1023 + (b"\n" if b'"' in start else b"x")) * (66 << 10) + b"\n4,5\n"
        )
    assert "64 MiB" in cli("random data.csv", status=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_an_open_quote_in_a_large_file_is_refused_under_a_memory_cap():
    import resource

    Path("data.csv").write_bytes(b'a,b\n1,2\n3,"' + b"x\n" * (100 << 20))
    cap, threads = (2 * 10**9,) * 2, os.environ | {"SPLITCLI_THREADS": "2"}
    done = spawn(
        "random",
        "data.csv",
        env=threads,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap),
    )
    assert done.returncode == 2 and b"line 3: a record is over the limit" in done.stderr


def test_limit_on_columns(cli):
    Path("data.csv").write_text(
        ",".join(f"c{n}" for n in range(100_001)) + "\n" + "1," * 100_000 + "1\n"
    )
    assert "100,000" in cli("random data.csv", status=2).err


def test_unknown_and_ambiguous_columns(cli):
    Path("data.csv").write_text("x,x,Size,size,label\n1,2,3,4,a\n5,6,7,8,b\n")
    assert "Its columns: 'label', " in cli("random data.csv --target lable", status=2).err
    assert "'#3', '#4'" in cli("random data.csv --target SIZE", status=2).err
    assert "'#1', '#2'" in cli("random data.csv --target x", status=2).err
    assert list(cli("random data.csv --target '#2' --json").json["classes"]) == ["2", "6"]
    assert list(cli("random data.csv --target size --json --force").json["classes"]) == ["4", "8"]


def test_one_column_with_commas(cli):
    Path("data.csv").write_text("price\n" + "".join(f"{n},5\n" for n in range(20)))
    assert "--delimiter tab" in cli("random data.csv", status=2).err
    assert cli("random data.csv --delimiter tab --json").json["rows"] == 20
