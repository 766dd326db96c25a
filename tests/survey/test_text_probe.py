"""The probe on long texts saves time, and changes no result."""

import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitcli.columns.identity import loosely
from splitcli.inferred import TextRule
from splitcli.survey import text_probe
from splitcli.survey.texts import texts_by_rule
from tests.formats.test_json_cells import opened
from tests.helpers import write
from tests.survey.tables import sentence

BEGINNINGS = ["", "", "Café ", "ﬁn ", "日本語の文、" * 6, "x" + " " * 70, "12 ", "\t", "[1] "]
RESPELLINGS = [
    str,
    lambda text: text.encode().upper().decode(),
    lambda text: text.replace(" ", "   "),
    lambda text: text.replace(" ", ""),
]


def table_of_copies(path, is_nested, beginnings=BEGINNINGS):
    """300 rows, then each again in another spelling."""
    rng = random.Random(0)
    pairs = [[rng.choice(beginnings) + sentence(rng, 50) for _ in "qa"] for _ in range(300)]
    pairs[-2:] = [["Über die Brücke und weiter", "1.50"], ["NA", "2020-01-01T00:00:00"]]
    copies = [list(map(rng.choice(RESPELLINGS), pair)) for pair in pairs]
    if not is_nested:
        copies[-2:] = [["ÜBER DIE BRÜCKE UND ＷEITER", "1,5"], [None, "2020-01-01"]]
    rows = [{"q": q, "a": a} for q, a in pairs] + [{"a": a, "q": q} for q, a in copies]
    if is_nested:
        rows = [{"chat": [row]} for row in rows]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        write(path, rows)
    else:
        lines = [json.dumps(row, ensure_ascii=rng.random() < 0.5) for row in rows]
        path.write_text("\n".join(lines), encoding="utf-8")
    return opened(path)


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize(
    ("extension", "is_nested"),
    [("csv", False), ("jsonl", False), ("jsonl", True), ("parquet", False), ("parquet", True)],
)
def test_loosely_equal_rows_get_one_probe_and_shared_texts_are_found(
    tmp_path, extension, is_nested, is_exact, tiny_chunks
):
    beginnings = [*BEGINNINGS, '"Quoted", ' * 9]
    table = table_of_copies(tmp_path / f"data.{extension}", is_nested, beginnings)
    probe = text_probe.TextProbe(table, table.columns, is_exact)
    whole = loosely(table, table.columns).reader(1)
    table.scan([probe.reader, whole])
    probes = np.concatenate([probes for probes, _ in probe.reader.results])
    hashes = np.concatenate(whole.results)
    assert (hashes[:300] == hashes[300:]).mean() > 0.95
    assert (probes[:300] == probes[300:]).all()
    assert len(np.unique(probes)) > 250
    assert len(probe.suspects()) == 600

    rules = [TextRule(tuple(names), 12, 20) for names in (table.columns, table.columns[-1:])]
    expected = [texts_by_rule(table, rule).shared for rule in rules]
    if is_exact:
        table.chunks = []  # nothing is read again
    for rule, shared in zip(rules, expected, strict=True):
        assert np.count_nonzero(shared != np.arange(600)) > 50
        assert (texts_by_rule(table, rule, probe).shared == shared).all()


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: f"  {text}",
        lambda text: json.dumps([text]),
        lambda text: " " * 300 + json.dumps({"a": [" " * 90 + text]}),
    ],
    ids=["indented", "nested", "both"],
)
def test_only_texts_that_begin_alike_are_read_whole(tmp_path, respell):
    rng = random.Random(0)
    questions, answers = ([sentence(rng, 30) for _ in range(200)] for _ in "qa")
    answers[150] = respell(questions[20])
    answers[60] = questions[60]  # which ties no other row
    table = opened(write(tmp_path / "data.csv", {"q": questions, "a": answers}))
    probe = text_probe.TextProbe(table, ["q", "a"], is_exact=False)
    table.scan([probe.reader])
    assert set(probe.text_hashes(["q", "a"]).rows.tolist()) == {0, 20, 150}
    shared = texts_by_rule(table, TextRule(("q", "a"), 12, 20), probe).shared
    assert np.flatnonzero(shared != np.arange(200)).tolist() == [150] and shared[150] == 20


@pytest.mark.parametrize(("opening", "columns"), [("", ["text"]), ("Read this. " * 9, None)])
def test_it_is_used_where_texts_begin_differently(tmp_path, limits, opening, columns):
    limits(least_text_probe_bytes=0)
    rng = random.Random(0)
    rows = [{"id": at, "y": "a", "text": opening + sentence(rng, 60)} for at in range(300)]
    path = tmp_path / "data.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    probe = text_probe.guess_text_probe(opened(path), ["id", "y", "text"])
    assert (probe and probe.columns) == columns
