"""A JSON array splits like the same rows as JSON Lines, into arrays of the same elements."""

import gzip
import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from tests.helpers import findings, manifest, parts, snapshot

STYLES = {
    "indented": {"indent": 2},
    "one line": {},
    "compact": {"separators": (",", ":"), "ensure_ascii": False},
}


def rows(count=100):
    rng = random.Random(0)
    marks = [*'"\\{}[],\né', '\\"', "},{", "a"]
    return [
        {
            "id": n,
            "x": n * 7 % 31 + 0.5,
            "y": "ab"[n % 4 == 0],
            "notes": [{"text": "".join(rng.choices(marks, k=rng.choice([0, 5, 300])))}],
        }
        for n in range(count)
    ]


def save(text, name="data.json"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())


def load(name):
    return json.loads(Path(name).read_bytes())


@pytest.mark.parametrize("chunks", ["whole", "tiny"])
@pytest.mark.parametrize("style", STYLES)
def test_parts_are_arrays_of_the_same_elements(cli, request, style, chunks):
    if chunks == "tiny":
        request.getfixturevalue("tiny_chunks")
    save(json.dumps(rows(), **STYLES[style]))
    save("".join(json.dumps(row) + "\n" for row in rows()), "data.jsonl")
    cli("stratify data.json --target y")
    cli("stratify data.jsonl --target y -o lines")
    for name, part in parts("lines").items():
        expected = json.dumps([rows()[n] for n in part.id], **STYLES[style])
        assert Path(f"splits/{name}.json").read_bytes() == expected.encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_compression_and_encoding_are_kept(cli, tiny_chunks, encoding):
    text = json.dumps(rows(), indent=1, ensure_ascii=False).replace("\n", "\r\n")
    Path("data.json.gz").write_bytes(gzip.compress(text.encode(encoding)))
    cli("random data.json.gz")
    found = []
    for part in manifest()["parts"]:
        data = gzip.decompress(Path(f"splits/{part}.json.gz").read_bytes())
        assert data.startswith("[\r\n {".encode(encoding))
        found += json.loads(data.decode(encoding))
    assert sorted(found, key=lambda row: row["id"]) == rows()


def test_the_limit_is_on_an_element_and_not_on_the_line(cli, tiny_chunks, limits):
    limits(most_record_bytes=2000)
    Path("data.json.zst").write_bytes(pa.compress(json.dumps(rows()).encode(), "zstd"))
    cli("random data.json.zst")
    save(json.dumps([{"a": 1}, {"a": "x" * 3000}]))
    assert "element 2: it is over the limit" in cli("random data.json -o long", status=2).err


@pytest.mark.parametrize("style", STYLES)
def test_mark_adds_a_key(cli, tiny_chunks, style):
    save(json.dumps([*rows(), {}], **STYLES[style]))
    cli("random data.json --mark split --order input")
    marked = load("splits/data.json")
    assert {row.pop("split") for row in marked} == set(manifest()["parts"])
    assert marked == [*rows(), {}]


def test_check_replay_and_scale(cli):
    save(json.dumps(rows(), indent=2))
    cli("random data.json")
    cli("check splits")
    cli("replay splits/manifest.json -o again")
    assert snapshot("again")["train.json"] == snapshot()["train.json"]
    cli("scale splits --column x -o scaled")
    before, after = load("splits/train.json"), load("scaled/train.json")
    assert sum(row["x"] for row in after) == pytest.approx(0, abs=1e-6)
    assert [row | {"x": 0} for row in after] == [row | {"x": 0} for row in before]
    shutil.copy("splits/test.json", "test.json")
    save(json.dumps([*before, load("test.json")[0]]), "train.json")
    cli("check train.json test.json", status=1)


def test_a_rerun_keeps_rows_in_their_parts(cli):
    save(json.dumps(rows(100)))
    cli("random data.json")
    before = load("splits/test.json")
    save(json.dumps(rows(150)))
    cli("random data.json")
    after = load("splits/test.json")
    assert len(after) > len(before)
    assert all(row in after for row in before)


@pytest.mark.parametrize("target", ["jsonl", "csv", "parquet"])
def test_conversion_is_that_of_json_lines(cli, target):
    save(json.dumps(rows(), indent=2))
    save("".join(json.dumps(row) + "\n" for row in rows()), "data.jsonl")
    cli(f"random data.json --format {target}")
    cli(f"random data.jsonl --format {target} -o lines")
    assert parts()["train"].to_json(orient="records") == parts("lines")["train"].to_json(
        orient="records"
    )


def test_shards_may_be_empty_or_differ_in_spacing(cli):
    save(json.dumps(rows()[:40], indent=2), "table/0.json")
    save("[]\n", "table/1.json")
    save(json.dumps(rows()[40:]), "table/2.json")
    cli("random table")
    found = [row for file in Path("splits").glob("*/*.json") for row in load(file)]
    assert sorted(found, key=lambda row: row["id"]) == rows()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1}, {"a": 2}', "element 3: the array is cut off"),
        ('[{"a": 1}, {"a": "x}]', "element 2: the array is cut off"),
        ('[{"a": 1} {"a": 2}]', "element 2: expected a comma"),
        ('[{"a": 1}, 7, {"a": 2}]', "element 2: expected a comma"),
        ('[{"a": 1}, {"a": 2}, null]', "element 3: expected a comma"),
        ('[{"a": 1}, {"a": 2},]', "element 3: expected a comma"),
        ('[{"a": 1}]\n[{"a": 2}]', "element 2: expected a comma"),
        ('[{"a": 1}, {"a": }]', "element 2: this is not one JSON object"),
        ("[[1, 2], [3, 4]]", "element 1: this is not one JSON object"),
        ('[\n"a",\n"b"\n]', "bare values"),
        ("[ ]", "is empty"),
    ],
)
def test_a_broken_array_names_its_element(cli, text, cause):
    save(text)
    assert cause in cli("random data.json", status=2).err
    assert not Path("splits").exists()


def test_a_rare_key_is_no_fault_of_a_part(cli):
    table = rows()
    table[3]["rare"] = 1
    save(json.dumps(table))
    cli("random data.json")
    assert not findings(cli("check splits --json"), "schema")
    Path("splits/manifest.json").unlink()
    assert not findings(cli("check splits --json"), "schema")


def test_json_lines_convert_to_an_array(cli, tiny_chunks):
    save("".join(json.dumps(row) + "\n" for row in rows()), "data.jsonl")
    cli("random data.jsonl --format json --mark split --order input")
    marked = load("splits/data.json")
    assert all(row.pop("split") for row in marked)
    assert marked == rows()
