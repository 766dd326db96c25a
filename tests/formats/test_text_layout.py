"""Where a table of text begins and ends, and what parts its cells."""

import json
import random
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.formats.test_text_input import CLEAN
from tests.helpers import manifest, parts, snapshot, warnings_of, write

RELEASED = Path(__file__).parents[1] / "fixtures" / "text-layouts"
SALES = "firm,units,price\n" + "".join(f"firm {n},{n + 10},{n}.25\n" for n in range(20))


def save(content, name="data.csv"):
    Path(name).write_bytes(content.encode())


def rows_of(cli, options="", name="data.csv"):
    return cli(f"random {name} --dry-run --json {options}").json["rows"]


@pytest.mark.parametrize(
    "row",
    [
        "{} {} {}",
        "  {}   {}  {}  ",
        '{} {}\t"car {}"',
        '{} "Doe, J{}" {}',
        "{}  {},5  {},25",
        "{} {} {}\t",
        "{}\x01{}\x01{}",
        "{}::{}::Film, The ({})",
        "{}::{}::War|Drama {}",
    ],
)
def test_groups_of_a_file_with_no_header_are_those_of_its_comma_twin(cli, tiny_chunks, row):
    cells = [(n % 10, n, n * 7) for n in range(120)]
    save("".join(row.format(*values) + "\n" for values in cells), "data.dat")
    save("".join("{},{},{}\n".format(*values) for values in cells))
    twin = cli("random data.csv --no-header --group 1 --dry-run --json").json
    cli("random data.dat --no-header --group 1")
    assert manifest()["fingerprint"] == twin["fingerprint"] and not warnings_of()
    cli("check splits")


@pytest.mark.parametrize("separator", ["   ", "::"])
def test_long_separators_are_marked_scaled_and_converted(cli, separator):
    rows = [["x", "name"], *([f"{n}.5", f'"a{separator}b {n}"'] for n in range(20))]
    save("".join(separator.join(row) + "\n" for row in rows))
    cli("random data.csv --mark part")
    cli("scale splits -o scaled --method minmax")
    cli("random scaled/data.csv --format csv -o plain")
    table = parts("plain")["train"]
    assert list(table) == ["x", "name", "part"] and set(table.part) <= {"train", "test"}
    assert table.x.abs().max() < 2 and table.name.str.startswith(f"a{separator}b ").all()


def sentences():
    rng = random.Random(0)
    words = ["the", "cat", "sat", "on", "3", "mats", "today", "and.  Then", "left"]
    return [" ".join(["So", *rng.choices(words, k=rng.randint(3, 9))]) for _ in range(40)]


ONE_COLUMN = {
    "sentences": ["text", *sentences()],
    "sentences under two words": ["review text", *sentences()],
    "one pattern": ["text", *(f"this is sentence number {n}" for n in range(40))],
    "numbered items": ["product name", *(f"item {n}" for n in range(40))],
    "times": ["created at", *(f"2023-01-01 10:{n:02}:00" for n in range(40))],
    "scoped names": ["symbol", *(f"std::a{n}::b" for n in range(40))],
    "thousands": ["amount", *(f"1 {n + 100} 000" for n in range(40))],
    "quoted": ['"all text"', *(f'"{n}  {n}  {n}"' for n in range(40))],
}


@pytest.mark.parametrize("form", ONE_COLUMN)
def test_a_real_single_column_raises_no_question(cli, form):
    save("\n".join(ONE_COLUMN[form]) + "\n")
    for options, rows in (("", 40), ("--header", 40), ("--no-header", 41)):
        cli(f"random data.csv --force {options}")
        assert manifest()["rows"] == rows and not warnings_of()
        assert manifest()["options"]["inferred"]["reading"]["delimiter"] == ","


def test_spaces_inside_the_cells_of_a_tsv_part_nothing(cli):
    save("".join(f"2023-01-01 10:{n:02}\tAda L{n}\t{n}\n" for n in range(20)))
    cli("random data.csv --no-header")
    assert manifest()["options"]["inferred"]["reading"]["delimiter"] == "\t"


def test_uneven_columns_of_spaces_are_not_read_as_one(cli):
    towns = ["Oslo", "New York", "Rio de Janeiro"]
    save("id   town   y\n" + "".join(f"{n}   {towns[n % 3]}   a\n" for n in range(30)))
    assert "--delimiter tab" in cli("random data.csv", status=2).err
    assert rows_of(cli, "--delimiter tab") == 30


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ('"a,b"', '"{0},{0}"', "quotes around each line"),
        ("a¦b", "{0}¦x", "'¦'"),
        ('"a" "b"', '"{0}" {0} "x"', "parted by spaces"),
    ],
)
def test_cells_that_cannot_be_parted_are_not_read_as_one(cli, header, row, cause):
    save("\n".join([header, *map(row.format, range(20))]))
    assert cause in cli("random data.csv", status=2).err


def test_a_missing_cell_among_spaces_is_an_error(cli):
    save("a  b  c\n" + "1  2  3\n" * 30 + "1     3\n")
    assert "line 32: the row has 2 cells" in cli("random data.csv", status=2).err


def test_words_that_may_be_cells_are_pointed_out(cli):
    save("hue size\n" + "".join(f"{a} {b}\n" for a in ("red", "tan", "sky") for b in "SML"))
    cli("random data.csv")
    assert "--delimiter 'whitespace'" in warnings_of()["one-column"]
    assert (
        len(cli("random data.csv --delimiter whitespace --target hue -o b --json").json["classes"])
        == 3
    )


def test_three_header_rows(cli):
    header = "Price,Close,Open\nTicker,X,X\nDate,,\n"
    save(header + "".join(f"2023-01-{day:02},{day}.5,{day}.25\n" for day in range(1, 31)))
    assert "Give --header-rows 3 " in cli("timeseries data.csv --time Date", status=2).err
    cli("timeseries data.csv --time Date --header-rows 3")
    assert snapshot()["test.csv"].startswith(header.encode() + b"2023-01-25,")
    cli("check splits")


def test_two_rows_of_words_below_the_names(cli):
    save("id,size\nnumber,length\ncount,cm\n" + "".join(f"{n},{n}.5\n" for n in range(30)))
    assert "Give --header-rows 3 " in cli("random data.csv", status=2).err
    assert rows_of(cli, "--header-rows 3 --target id") == 30


@pytest.mark.parametrize(
    "footer",
    [
        "Total,390,195.00\n",
        "Grand Total,390,9.75",
        '"TOTAL:","390","$195.00"\r\n,,\n',
        "Summe,390,\n",
        ",390,195\n",
        "Total,390,195\n\nSource: our own books\n",
    ],
)
def test_a_row_of_sums_is_left_out(cli, tiny_chunks, footer):
    save(SALES, "clean.csv")
    save(SALES + footer)
    cli("random clean.csv -o clean")
    cli("random data.csv")
    assert list(warnings_of()) == ["footer-skipped"]
    assert all(snapshot()[name] == snapshot("clean")[name] for name in ("train.csv", "test.csv"))
    cli("replay splits -o again")
    assert snapshot("again")["train.csv"] == snapshot()["train.csv"]


@pytest.mark.parametrize(
    "last",
    [
        "Total,25,3.25",
        "Total,9000,800.5",
        "Total Energies,390,195",
        ",25,3.25",
        "firm 99,,",
        '"a\nTotal,390,195\n\nsome more text",1,2',
    ],
)
def test_an_ordinary_last_row_is_kept(cli, last):
    save(SALES + last + "\n")
    assert rows_of(cli) == 21


def test_each_shard_may_end_in_totals(cli):
    Path("shards").mkdir()
    save(SALES + "Total,390,195\n", "shards/a.csv")
    save(SALES.replace("firm ", "shop ") + "Total,390,195\n", "shards/b.csv")
    assert rows_of(cli, name="shards") == 40


@pytest.mark.parametrize("after", ["```", "```\n\nAsk if you need more, or less.\n"])
@pytest.mark.parametrize(
    ("table", "options"),
    [
        (CLEAN, ""),
        (CLEAN.partition("\n")[2], "--no-header"),
        ("text\n" + "".join(f"line {n}\n" for n in range(40)), ""),
        ("".join(f'{{"a":{n}}}\n' for n in range(40)), ""),
    ],
    ids=["csv", "no header", "one column", "jsonl"],
)
def test_a_markdown_fence_is_left_out(cli, table, options, after):
    save(f"```text\n{table}{after}", "data.txt")
    cli(f"random data.txt {options}")
    assert manifest()["rows"] == 40 and set(warnings_of()) == {"title-skipped", "footer-skipped"}
    assert not any(b"`" in data for name, data in snapshot().items() if name != "manifest.json")
    cli("replay splits -o again")


def test_prose_above_a_fence_is_left_out(cli):
    save(f"Here, as asked, it is:\n\n```csv\n{CLEAN}```\n")
    assert rows_of(cli) == 40


def test_a_part_that_ends_like_a_footer_loses_no_row(cli):
    days = [f"2023-01-{day:02}" for day in range(1, 11)]
    firms = [*"abcdefg", "Total", "h", "i"]
    write("data.csv", {"firm": firms, "units": [100] * 7 + [700, 5, 6], "day": days})
    cli("timeseries data.csv --time day")
    assert snapshot()["train.csv"].endswith(b"Total,700,2023-01-08\n")
    assert rows_of(cli, name="splits/train.csv") == 7
    cli("scale splits -o scaled")
    assert list(parts("scaled")["train"].firm) == firms[:8]
    assert "footer" not in cli("check splits --json").out


def test_a_converted_row_of_nulls_is_scaled_with_the_rest(cli):
    write("data.jsonl", {"a": [*range(19), None], "b": [*range(19), None]})
    cli("random data.jsonl --format csv")
    cli("scale splits -o scaled --column a")
    assert sum(map(len, parts("scaled").values())) == 20


def test_punctuation_in_cells_is_no_empty_row(cli):
    save("token\ttag\n,\t,\n;\t;\nword\tnoun\n")
    assert rows_of(cli) == 3


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_zip_of_one_table(cli, suffix):
    table = write(f"data.{suffix}", {"id": range(30)})
    with zipfile.ZipFile("data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(table, f"export/{table}")
        archive.writestr(f"__MACOSX/export/._{table}", "x")
        archive.writestr("export/README.txt", "x")
    cli(f"random {table} -o twin")
    cli("random data.zip")
    assert list(parts()["test"].id) == list(parts("twin")["test"].id)
    cli("replay splits -o again")


def test_half_a_surrogate_pair_is_copied_but_not_converted(cli):
    texts = ["cut \ud83d", "cut \ud83e", "cut \\ud83d", "whole \U0001f600", "\ude00"]
    lines = [json.dumps({"n": n // 9, "t": text}) + "\n" for n, text in enumerate(texts)]
    save("".join(lines), "data.jsonl")
    cli("random data.jsonl --duplicates drop")
    written = snapshot()["train.jsonl"] + snapshot()["test.jsonl"]
    assert sorted(written.decode().splitlines(keepends=True)) == sorted(lines)
    cli("check splits")
    cli("scale splits -o scaled --column n")
    scaled = snapshot("scaled")["train.jsonl"] + snapshot("scaled")["test.jsonl"]
    assert {json.loads(line)["t"] for line in scaled.splitlines()} == set(texts)
    assert "'t'" in cli("random data.jsonl --format csv -o text", status=2).err


def test_json_that_is_not_utf8_is_copied(cli):
    Path("data.jsonl").write_bytes(b"".join(b'{"t":"\xe9\\n%d"}\n' % n for n in range(10)))
    assert rows_of(cli, name="data.jsonl") == 10


def test_a_json_string_is_no_copy_of_the_value_that_it_spells(cli):
    values = [1, "1", True, "true", [1], "[1]", {"b": 1}, '{"b": 1}', None, "", "null", "1"]
    write("data.jsonl", {"a": values})
    cli("random data.jsonl --duplicates drop")
    assert manifest()["dropped"] == {"duplicate": 1}


@pytest.mark.parametrize("name", sorted(folder.name for folder in RELEASED.iterdir()))
def test_a_split_from_the_first_release_keeps_its_rows(cli, name):
    shutil.copytree(RELEASED / name, "old")
    before = manifest("old/splits")
    assert before["algorithm_version"] == 1
    cli("replay old/splits -o again")
    assert manifest("again")["parts"] == before["parts"]
    cli("check again")


@pytest.mark.parametrize(
    ("value", "cause"),
    [("[" * 500 + "1" + "]" * 500, "too deeply"), (r'["\ud83d"]', "surrogate")],
    ids=["deep", "half"],
)
def test_json_that_parquet_cannot_hold(cli, value, cause):
    save("".join(f'{{"n":{n},"a":{value}}}\n' for n in range(10)), "data.jsonl")
    assert cause in cli("random data.jsonl --format parquet", status=2).err


def test_files_that_the_first_release_scaled_keep_their_totals(cli):
    shutil.copytree(RELEASED.parent / "scaled-totals", "old")
    rows = {name: part["rows"] for name, part in manifest("old/scaled")["parts"].items()}
    cli("replay old/scaled -o again")
    assert {name: len(part) for name, part in parts("again").items()} == rows
    assert manifest("again")["algorithm_version"] == 1
