"""What `check` reads and writes: folders, formats, options and reports."""

import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.checks.helpers import only, table
from tests.helpers import findings, numbered, records, write


def test_schema(audit, cli):
    train, test = table(), table(400, 1)
    assert only(audit(train, test.drop(columns="z"), status=1))["column"] == "z"
    assert findings(audit(train, test.assign(z="n/k"), status=1), "schema")[0]["column"] == "z"
    train.to_parquet("a.parquet")
    test.astype({"id": "int32"}).to_parquet("b.parquet")
    assert only(cli("check a.parquet b.parquet --json", status=1))["column"] == "id"


def test_a_test_file_may_ship_without_its_target(audit):
    train, test = table(), table(400, 1)
    assert not findings(audit(train, test.drop(columns="label")))
    assert not findings(audit(train, test.assign(label="")))
    assert only(audit(train, test.drop(columns="label"), ""))["severity"] == "note"
    assert (
        only(audit(train, pd.concat([test, train[:4]]).drop(columns="label"), status=1))["rows"]
        == 4
    )


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text('id\n"')])
def test_integrity(cli, mended, damage):
    cli("threeway", write("data.csv", records()))
    damage(Path("splits/val.csv"))
    finding = only(cli("check splits --json", status=1))
    assert (finding["check"], finding["parts"]) == ("integrity", ["val"]) and mended(finding)


def test_a_folder_with_no_manifest(cli):
    rows = records(90)
    write("data/my_train.csv", rows[:60])
    write("data/valid.jsonl", rows[60:75])
    write("data/test-00000-of-00001.parquet", rows[74:])
    write("data/sample_submission.csv", rows)
    assert only(cli("check data --json", status=1))["parts"] == ["val", "test"]
    assert "TRAIN [VAL] TEST" in cli("check", write("odd/a.csv", rows).parent, status=2).err


@pytest.mark.parametrize(
    "options",
    [
        "--skip nothing",
        "--report out.pdf",
        "--fail-on adversarial",
        "--fail-on time-order",
        "--per x",
        "--max-overlap 3d",
    ],
)
def test_options_with_no_effect(cli, options):
    cli("random", write("data.csv", records()))
    assert re.search("|".join(options.split()), cli(f"check splits {options}", status=2).err)


def test_cell_text_stays_text_everywhere(cli):
    classes = ["[red]x", "<script>", "a|b", "\x1b[31mz"]
    summary = cli("stratify --target y", numbered(y=classes * 5)).out
    numbered("train.csv", y=["plain"] * 4)
    numbered("test.csv", y=classes)
    line = "check train.csv test.csv --target y"
    terminal = cli(f"{line} --report r.html --report r.md --report out/r.xml", status=1).out
    suite = ElementTree.parse("out/r.xml").getroot()[0]
    failure = suite.find("testcase[@name='unseen-class']/failure").text
    for shown in (summary, terminal, failure):
        assert all(name in shown for name in [*classes[:3], "\\x1b[31mz"]) and "\x1b" not in shown
    assert suite.get("failures") == "1"
    page, markdown = Path("r.html").read_text("utf-8"), Path("r.md").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "\x1b" not in page + markdown
    assert all(name in markdown for name in ("\\[red\\]x", "&lt;script&gt;", "a\\|b"))
    assert classes[3] in json.loads(cli(f"{line} --json", status=1).out)["findings"][0]["message"]


def test_times_of_day_have_a_time_line(cli):
    cli("timeseries --time t", numbered(t=[f"{hour:02}:00:00" for hour in range(20)]))
    cli("check splits --report r.html")
    page = Path("r.html").read_text("utf-8")
    assert "16:00:00 to 19:00:00" in page and f"margin-left:{99 * 16 / 19:.2f}%" in page


@pytest.mark.filterwarnings("error")
def test_the_largest_float_as_a_mark_for_no_data(cli):
    rng = random.Random(0)
    cli(
        "random",
        numbered(x=[rng.random() if at % 20 else -1.7976931348623157e308 for at in range(400)]),
    )
    assert not findings(cli("check splits --json --report r.html"))


def test_a_rare_json_key_need_not_reach_every_part(cli):
    rows = records()
    cli("threeway", write("data.jsonl", [rows[0] | {"rare": 1}, *rows[1:]]))
    assert not findings(cli("check splits --json"))
    assert not findings(cli("check splits/train.jsonl splits/val.jsonl splits/test.jsonl --json"))
    write("test.jsonl", [row | {"usual": 1} for row in records(50, 1, 500)])
    assert only(cli("check splits/train.jsonl test.jsonl --json", status=1))["column"] == "usual"


def test_booleans_are_the_same_in_every_format(cli):
    frame = table(500).assign(label=lambda f: f.label == "yes", flag=lambda f: f.z > 1)
    frame[:400].to_csv("a.csv", index=False)
    frame[400:].to_parquet("b.parquet")
    assert not findings(cli("check a.csv b.parquet --target label --json"))


def test_files_in_the_wrong_order_are_pointed_out(cli):
    train, test = write("a-train.csv", records()), write("a-test.csv", records(50, 1, 500))
    assert "a-test.csv comes first" in cli("check", test, train).err
    assert not cli("check", train, test).err


def test_a_near_copy_is_shown_beside_its_twin(cli):
    write("train.csv", {"text": ["Hello there", "Bye now"]})
    write("test.csv", {"text": ["HELLO THERE", "Other words"]})
    (example,) = findings(cli("check train.csv test.csv --json", status=1), "near-overlap")[0][
        "examples"
    ]
    assert example == "test.csv, line 2 and train.csv, line 2: 'HELLO THERE' and 'Hello there'"


def test_a_continuous_target_has_no_accuracy(cli):
    cli("stratify --target x", write("data.csv", records(500)))
    assert "±0.20 of its standard deviation" in cli("check splits").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check splits --no-header", "--no-header has no effect"),
        ("scale splits -o out --delimiter ;", "--delimiter has no effect"),
        ("check splits --skip overlap --max-overlap 1", "--max-overlap has no effect"),
        ("check splits --seed 1", "--seed has no effect on check; it is for random"),
        ("random data.parquet --deep", "it is for inspect, check"),
        ("scale splits -o out --column x --ignore x", "--ignore has no effect"),
        ("scale splits -o splits", "is the input"),
    ],
)
def test_refusals_name_the_option(cli, line, cause):
    cli("random", write("data.parquet", records()))
    assert cause in cli(line, status=2).err


@pytest.mark.parametrize("parts", ["d", "d/split=train d/split=test"])
def test_a_partition_column_inside_the_files_hides_no_leak(cli, parts):
    for part in ("train", "test"):
        write(f"d/split={part}/a.parquet", [row | {"split": part} for row in records(60)])
    assert findings(cli(f"check {parts} --json", status=1), "overlap")[0]["rows"] == 60


def test_a_column_that_names_the_part_hides_no_leak(cli):
    for part in ("train", "test"):
        write(f"{part}.csv", [row | {"origin": part} for row in records(60)])
    assert findings(cli("check train.csv test.csv --json", status=1), "overlap")[0]["rows"] == 60
