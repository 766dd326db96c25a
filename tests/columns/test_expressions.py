"""Nested fields and column expressions, in every format and in the API."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import splitcli
from splitcli.errors import InputError
from splitcli.expressions import parse_call, stored_columns
from splitcli.formats.arrow import Memory
from tests.helpers import findings, homes, manifest, numbered, parts, snapshot, write

FORMATS = ["csv", "jsonl", "parquet"]
# Each of these puts rows 4k to 4k + 3 of `rows` in a group.
GROUPS = [
    "meta.source",
    "messages[1].content",
    "messages[-1].content",
    "both(site,patient)",
    r"match(file,^(s\d{1,3})[_,)]tile)",
    r"both(meta.site, match(file,-(\d+)\.png))",
    "grid(lat,lon,25km)",
    "grid(lat,lon,0.5)",
    "contents(path)",
]


def row(n):
    group = n // 4
    return {
        "id": n,
        "x": n * 37 % 101 / 7,
        "site": group % 5,
        "patient": group // 5,
        "file": f"s{group}_tile{n}-{group // 5}.png",
        "path": f"files/{n}.bin",
        "lat": float(group),
        "lon": 10.0,
        "meta": {
            "source": f"s{group}",
            "site": group % 5,
            "label": "ab"[n % 2],
            "uid": f"u{n}",
            "day": f"{2200 - n}-01-01",
            "tags": ["p", "qr"[n % 2]],
        },
        "messages": [{"content": f"q{n}"}, {"content": f"a{group}"}],
    }


def table_file(suffix, count=120, folder="."):
    rows = [row(n) for n in range(count)]
    Path(folder, "files").mkdir(parents=True, exist_ok=True)
    for each in rows:
        Path(folder, each["path"]).write_text(str(each["id"] // 4))
        if suffix == "csv":
            each.update(meta=json.dumps(each["meta"]), messages=json.dumps(each["messages"]))
    return write(f"{folder}/data.{suffix}", rows)


def values(expression, **columns):
    (chunk,) = Memory(pa.table(columns), "table").chunks()
    return next(chunk.batches(list(columns))).columns([expression])[0].to_pylist()


def are_groups_whole(home):
    return all(part == home[n - n % 4] for n, part in home.items())


@pytest.mark.parametrize("expression", GROUPS)
def test_a_group_is_the_same_in_every_format_and_in_memory(cli, expression):
    cli("random -o plain --group g", numbered("plain.csv", g=[n // 4 for n in range(120)]))
    for suffix in FORMATS:
        cli("random", table_file(suffix), "--group", expression, "-o", suffix)
        assert homes(suffix) == homes("plain")
    rows = [row(n) for n in range(120)]
    for table in (pd.DataFrame(rows), pa.Table.from_pylist(rows)):
        split = splitcli.split_table(table, group=expression)
        assert set(np.array(split["test"]["id"])) == set(parts("plain")["test"].id)
        assert not [f for f in splitcli.check(split).findings if f.check == "group-overlap"]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "expression", [GROUPS[0], GROUPS[5], GROUPS[6], "either(file,meta.source)"]
)
def test_check_replay_scale_and_a_rerun(cli, suffix, expression):
    source = table_file(suffix, 118)
    cli("random", source, "--group", expression)
    before = homes()
    assert not findings(cli("check splits --json"), "group-overlap")
    cli("replay splits -o again")
    assert snapshot("again")[f"test.{suffix}"] == snapshot()[f"test.{suffix}"]
    cli("scale splits -o scaled")
    assert "x" in manifest("scaled")["scaling"]["train"]
    cli("random", table_file(suffix, 160), "--group", expression)
    assert before.items() <= homes().items() and are_groups_whole(homes())
    cli("random --independent -o leaky", source)
    assert findings(cli("check leaky --json --group", expression, status=1), "group-overlap")


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_option_takes_a_field(cli, suffix):
    source = table_file(suffix)
    for name, option in enumerate(["stratify --target", "threeway --test-size 0.2 --balance"]):
        cli(f"{option} meta.label --independent -o {name}", source)
        assert Counter(parts(str(name))["test"].id % 2) == {0: 12, 1: 12}
    cli("check 0 --skip group-overlap")
    cli("stratify --target meta.label -o surveyed", source)
    cli("stratify --target meta.tags --multilabel --independent -o tags", source)
    assert Counter(parts("tags")["test"].id % 2) == {0: 12, 1: 12}
    cli("timeseries --time meta.day -o time", source)
    assert set(parts("time")["test"].id) == set(range(24))
    cli("timeseries --time meta.day --per meta.source --test-size 0.25 -o per", source)
    assert set(parts("per")["test"].id) == set(range(0, 120, 4))
    cli("random --key meta.source -o key", source)
    cli("random --key k -o plain", numbered("plain.csv", k=[f"s{n // 4}" for n in range(120)]))
    assert homes("key") == homes("plain")


@pytest.mark.parametrize("suffix", FORMATS)
def test_either_links_small_numbers_under_unrelated_names(cli, suffix):
    source = numbered(f"data.{suffix}", user=range(100), shop=range(50, 150))
    cli("random --group either(user,shop)", source)
    assert all(homes()[n] == homes()[n + 50] for n in range(50))
    cli("random --group user --group shop -o apart", source)
    assert findings(cli("check apart --json --group either(user,shop)", status=1), "group-overlap")


def test_a_real_column_wins(cli):
    columns = {"a": range(40), "b": range(40), "meta": [{"source": n} for n in range(40)]}
    for at, name in enumerate(["meta.source", "both(a,b)", "either(a,b)", "grid(a)"]):
        source = numbered("data.jsonl", **columns, **{name: [n // 4 for n in range(40)]})
        cli("random", source, "--group", name, "-o", f"out{at}")
        assert manifest(f"out{at}")["parts"]["test"]["groups"] == 2


@pytest.mark.parametrize("as_json", [False, True])
def test_a_row_that_lacks_a_field_has_none(as_json):
    cells = [[{"a.b": "x"}, {"a.b": "y"}], [], None, [None], [{"a.b": "z"}]]
    column = pa.array([json.dumps(cell) for cell in cells] if as_json else cells)
    assert values("m[-1]['a.b']", m=column) == ["y", None, None, None, "z"]
    assert values("m[1]['a.b']", m=column) == ["y", None, None, None, None]
    assert values("m[-2]['a.b']", m=column[1:]) == [None] * 4
    assert values("m.other", m=column) == [None] * 5


def test_a_key_of_a_map():
    column = pa.array([[("k", 1)], [("j", 2)], None], pa.map_(pa.string(), pa.int64()))
    assert values("m.k", m=column) == [1, None, None]


def test_a_field_may_first_appear_late(cli, tiny_chunks):
    meta = [{"late": "x"} if n >= 190 else {"early": n} for n in range(200)]
    cli("random --group meta.late", numbered("data.jsonl", meta=meta))
    assert len({homes()[n] for n in range(190, 200)}) == 1


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_unknown_path_lists_the_real_ones(cli, suffix):
    source = table_file(suffix)
    assert "'meta.source'" in cli("random --group meta.sorce", source, status=2).err
    assert "'messages[1].content'" in cli("random --group messages[5].x", source, status=2).err


@pytest.mark.parametrize(
    ("option", "expression", "shown"),
    [
        ("--group", "both(site)", "both(site,patient)"),
        ("--group", "both(site,patient", "both(site,patient)"),
        ("--group", "both(site,nurse)", "'nurse' is not a column"),
        ("--group", "match(file)", "match(file,^(.+)_tile)"),
        ("--group", "match(file,tile)", "parentheses"),
        ("--group", "match(file,(*))", "bad pattern"),
        ("--group", "match(file,((.+))", "match(file,^(.+)_tile)"),
        ("--group", "grid(lat,lon)", "grid(lat,lon,25km)"),
        ("--group", "grid(lat,lon,0km)", "grid(lat,lon,25km)"),
        ("--group", "grid(lat,lon,big)", "grid(lat,lon,25km)"),
        ("--group", "both(id,either(site,patient))", "either(source,target)"),
        ("--key", "either(site,patient)", "either(source,target)"),
        ("--ignore", "meta.source", "whole columns"),
    ],
)
def test_a_bad_expression_is_explained(cli, option, expression, shown):
    assert shown in cli("random", table_file("csv", 20), option, expression, status=2).err


@pytest.mark.parametrize(
    ("suffix", "where"), [("csv", "line 92"), ("jsonl", "line 91"), ("parquet", "row 91")]
)
def test_a_bad_cell_is_an_error_with_its_line(cli, tiny_chunks, suffix, where):
    source = table_file(suffix)
    Path("files/90.bin").unlink()
    for expression in ["contents(path)", r"both(site,match(id,^([0-8]?\d)$))", "grid(id,lon,1km)"]:
        line = where if "grid" not in expression else where[:-1] + str(int(where[-1]) + 1)
        assert f"{line}:" in cli("random", source, "--group", expression, status=2).err
    assert not Path("splits").exists()


def test_a_bad_cell_in_memory_has_a_position():
    with pytest.raises(InputError, match="position 2: 'c'"):
        splitcli.split_table(pd.DataFrame({"f": ["a1", "b2", "c"]}), group=r"match(f,(\d))")


@pytest.mark.parametrize("pattern", ["(a,b)", r"\((.)", "([)(,])", "([])])x", '(")', "k=(v) "])
def test_a_pattern_survives_nesting(pattern):
    inner = f"match(f,{pattern})"
    call = parse_call(f"both({inner},g)")
    assert call.columns == [inner, "g"] and parse_call(inner).setting == pattern
    assert parse_call(str(call)) == call and str(parse_call(inner)) == inner


def test_the_stored_columns_of_an_expression():
    names = ['both(meta.a[0],match("x,y",(lat)))', "grid(lat,lon,1km)", "a.b"]
    stored = {"meta", "x,y", "lat", "lon", "a", "a.b", "1km"}
    assert stored_columns(names, stored) == ["meta", "x,y", "lat", "lon", "a.b"]


def test_match_takes_the_first_capture_of_the_first_match():
    assert values(r"match(f,(\d+)-(\d+))", f=["a\n12-3 45-6\nb"]) == ["12"]


def test_both_keeps_different_pairs_apart():
    found = values("both(a,b)", a=["x|", "x", "", "7.0", None], b=["y", "|y", "y", "1", ""])
    assert found == [r"x\||y", r"x|\|y", "|y", "7|1", None]


def test_contents_sees_a_file_change():
    for text in (b"one", b"other"):
        Path("a").write_bytes(text)
        assert values("contents(p)", p=["a"]) == [hashlib.sha256(text).hexdigest()[:32]]


def test_grid_cells_are_pinned_and_wrap_around():
    lat = [10, 10, 10, 10, 90, 89.99, 48.137, 48.137, None]
    lon = [179.99, -179.99, 180, -180, 0, 120, -11.5, 348.5, 0]
    expected = ["444:0"] * 4 + ["800:0"] * 2 + ["614:499"] * 2 + [None]
    assert values("grid(lat,lon,25km)", lat=lat, lon=lon) == expected
    assert values("grid(x,y,0.1)", x=["0.3", "-0,05"], y=[0, 1]) == ["3:0", "-1:10"]


@pytest.mark.parametrize("latitude", [0, 45, -70, 85])
def test_grid_cells_keep_their_width(latitude):
    lon = np.linspace(-180, 180, 20_000)
    cells = set(values("grid(a,b,25km)", a=np.full(len(lon), latitude), b=lon))
    assert 40_030 * np.cos(np.radians(latitude)) / len(cells) == pytest.approx(25, rel=0.03)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_field_as_id_follows_edited_rows(cli, suffix):
    cli("random --independent", table_file(suffix))
    rows = [row(n) | {"x": -n, "file": "new"} for n in range(140)][::-1]
    write("new.jsonl", rows)
    cli("random new.jsonl --independent --extend splits --id meta.uid -o next")
    assert homes().items() <= homes("next").items()


@pytest.mark.parametrize("suffix", FORMATS)
def test_files_are_found_beside_the_table(cli, suffix):
    cli("random --group contents(path)", table_file(suffix, folder="data"))
    before = homes()
    cli("scale splits -o scaled")
    for folder in ("splits", "scaled"):
        report = cli("check --json", folder)
        assert "group-overlap" in report.json["checks"] and not findings(report, "group-overlap")
    cli("replay splits -o again")
    assert homes("again") == before
    cli("random --group contents(path)", table_file(suffix, 160, "data"))
    assert before.items() <= homes().items() and are_groups_whole(homes())


def test_scale_leaves_what_an_expression_reads(cli):
    cli("random --group grid(lat,lon,25km)", table_file("csv"))
    cli("scale splits -o scaled")
    assert {"lat", "x"} & set(manifest("scaled")["scaling"]["train"]) == {"x"}
