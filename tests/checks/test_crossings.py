"""Rows, groups and times that cross between parts are found, and the offered fixes work."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.checks.helpers import only, table
from tests.helpers import findings, records, write


def test_overlap(audit, mended, cli):
    train = table()
    test = pd.concat([table(380, 1), train[5:25]])
    finding = only(audit(train, test, status=1))
    assert [finding[key] for key in ("check", "severity", "parts", "rows")] == [
        "overlap",
        "fail",
        ["train", "test"],
        20,
    ]
    assert finding["examples"][0].startswith("test.csv, line 382 and train.csv, line 7")
    cli("check train.csv test.csv --max-overlap 5%")
    cli("check train.csv test.csv --max-overlap 19", status=1)
    cli("check train.csv test.csv --skip overlap")
    assert mended(finding)


def test_overlap_across_formats_and_between_val_and_test(cli, mended):
    frame = table(300).assign(when=pd.date_range("2023-01-01", periods=300, freq="7h"), flag=True)
    frame.loc[::3, "z"] = np.nan
    frame[:200].to_parquet("a.parquet")
    frame[195:250].to_csv("b.csv", sep=";", index=False, float_format="%.5f")
    frame[247:].to_json("c.jsonl", orient="records", lines=True, date_format="iso")
    found = findings(cli("check a.parquet b.csv c.jsonl --json", status=1), "overlap")
    assert [(f["parts"], f["rows"]) for f in found] == [(["train", "val"], 5), (["val", "test"], 3)]
    assert mended(found[0])


def test_one_message_under_two_ids_and_in_upper_case(cli):
    texts = ["win a free prize", "see you at noon", "call me back", "lunch is ready"]
    write("train.csv", {"id": [1, 2, 3, 4], "text": texts})
    write("test.csv", {"id": [5, 6, 7], "text": [texts[0], texts[1].upper(), "a new one here"]})
    found = findings(cli("check train.csv test.csv --json", status=1))
    assert [(f["check"], f["rows"]) for f in found] == [("overlap", 1), ("near-overlap", 1)]


def test_near_rows(audit, mended, cli):
    train = table().drop(columns="text")
    copies = train[:10].assign(
        id=range(9000, 9010),
        label="no",
        city=train.city[:10].str.upper() + " ",
        x=train.x[:10].map("{:.6f}".format),
    )
    test = pd.concat([table(400, 1).drop(columns="text"), copies])
    finding = only(audit(train, test, "--target label --skip unseen-category"))  # such as WELS
    assert (finding["check"], finding["rows"]) == ("near-overlap", 10) and mended(finding)
    cli("check train.csv test.csv --target label --skip unseen-category --strict", status=1)
    cli("check train.csv test.csv --target label --fail-on near-overlap", status=1)


def test_edited_texts(audit, mended):
    train, test = table(), table(400, 1)
    edits = [lambda t: t + " thanks!", lambda t: "Fw: " + t, lambda t: t[:30] + "x" + t[31:]]
    test.loc[:29, "text"] = [edits[n % 3](text) for n, text in enumerate(train.text[:30])]
    finding = only(audit(train, test, status=1))
    assert (finding["check"], finding["column"]) == ("near-overlap", "text")
    assert 28 <= finding["rows"] <= 30 and mended(finding)


def test_coarse_rows_and_templates_match_by_chance_only(audit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": range(3000), "a": rng.integers(0, 5, 3000), "label": rng.integers(0, 2, 3000)}
    )
    assert not findings(audit(frame[:2400], frame[2400:]))
    frame["note"] = [f"order {n} was sent to the depot on time" for n in rng.permutation(3000)]
    assert not findings(audit(frame[:2400], frame[2400:]))


def test_groups(cli, mended):
    cli("random", write("data.csv", records(400)))
    finding = only(cli("check splits --group shop --json", status=1))
    assert (finding["check"], finding["column"]) == ("group-overlap", "shop") and mended(finding)


def test_time_order(cli, mended):
    write("train.csv", {"t": [1, 2, 3, 4], "x": range(4)})
    write("test.csv", {"t": [4, 5, 3], "x": range(4, 7)})
    finding = only(cli("check train.csv test.csv --time t --json", status=1))
    assert (finding["check"], finding["rows"]) == ("time-order", 2) and mended(finding)


def test_spread_repeats_are_expected(cli):
    cli("random --duplicates spread", write("data.csv", records(50) * 3))
    assert findings(cli("check splits --json"), "overlap")[0]["severity"] == "note"


def test_a_leak_inside_one_fold(cli):
    cli("kfold -k 3", write("data.csv", records()))
    Path("splits/manifest.json").unlink()
    cli("check splits")
    Path("splits/fold-2/val.csv").write_bytes(Path("splits/fold-1/val.csv").read_bytes())
    assert only(cli("check splits --json", status=1))["parts"] == ["fold-2/train", "fold-2/val"]


@pytest.mark.parametrize("check", ["group-overlap", "time-order"])
def test_each_fix_works_when_groups_recur_over_time(cli, mended, check):
    cli("random", write("data.csv", records(400)))
    assert mended(findings(cli("check splits --group shop --time day --json", status=1), check)[0])


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_vector_under_another_id_is_a_copy(cli, suffix):
    rng = random.Random(0)
    rows = [{"id": n, "vector": [round(rng.gauss(0, 1), 6) for _ in range(16)]} for n in range(300)]
    write("train.parquet", rows[:200])
    write(f"test.{suffix}", [*rows[200:], rows[7] | {"id": 999}])
    finding = only(cli(f"check train.parquet test.{suffix} --json", status=1))
    assert (finding["check"], finding["rows"], finding["column"]) == ("overlap", 1, None)
