"""Each kind of leak is planted and found, honest splits pass, and the offered fixes work."""

import json
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.helpers import findings, numbered, records, write

WORDS = ["".join(random.Random(n).choices("etaoinshrdlu", k=3 + n % 5)) for n in range(3000)]


def table(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, rows).round(4)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + 10**6 * seed,
            "x": x,
            "z": rng.lognormal(size=rows).round(4),
            "city": rng.choice(["Graz", "Linz", "Wels"], rows),
            "text": [" ".join(rng.choice(WORDS, 12)) for _ in range(rows)],
            "label": np.where(x + rng.normal(0, 10, rows) > 55, "yes", "no"),
        }
    )


@pytest.fixture
def audit(cli):
    def run(train, test, options="--target label", status=0):
        train.to_csv("train.csv", index=False)
        test.to_csv("test.csv", index=False)
        return cli(f"check train.csv test.csv --json {options}", status=status)

    return run


@pytest.fixture
def mended(cli):
    def run(finding):
        cli(finding["fix"].removeprefix("splitcli"))
        folder = "resplit" if "resplit" in finding["fix"] else "splits"
        return not findings(cli(f"check {folder} --json"), finding["check"])

    return run


def only(result):
    (finding, *others) = findings(result)
    assert not others
    assert finding["why"] and finding["fix"]
    return finding


@pytest.mark.parametrize("seed", range(8))
def test_honest_splits_raise_nothing(audit, seed):
    frame = table([400, 3000][seed % 2], seed)
    result = audit(
        frame[len(frame) // 5 :], frame[: len(frame) // 5], "--target label --deep --strict"
    )
    assert result.json["ok"] and not findings(result)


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
    assert only(cli("check train.csv test.csv --json"))["rows"] == 2
    cli("check train.csv test.csv --strict", status=1)
    cli("check train.csv test.csv --fail-on near-overlap", status=1)


def test_near_rows(audit, mended):
    train = table().drop(columns="text")
    copies = train[:10].assign(
        id=range(9000, 9010),
        label="no",
        city=train.city[:10].str.upper() + " ",
        x=train.x[:10].map("{:.6f}".format),
    )
    finding = only(audit(train, pd.concat([table(400, 1).drop(columns="text"), copies])))
    assert (finding["check"], finding["rows"]) == ("near-overlap", 10) and mended(finding)


def test_edited_texts(audit, mended):
    train, test = table(), table(400, 1)
    edits = [lambda t: t + " thanks!", lambda t: "Fw: " + t, lambda t: t[:30] + "x" + t[31:]]
    test.loc[:29, "text"] = [edits[n % 3](text) for n, text in enumerate(train.text[:30])]
    finding = only(audit(train, test))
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
    finding = only(cli("check splits --group user --json", status=1))
    assert (finding["check"], finding["column"]) == ("group-overlap", "user") and mended(finding)


def test_time_order(cli, mended):
    write("train.csv", {"t": [1, 2, 3, 4], "x": range(4)})
    write("test.csv", {"t": [4, 5, 3], "x": range(4, 7)})
    finding = only(cli("check train.csv test.csv --time t --json", status=1))
    assert (finding["check"], finding["rows"]) == ("time-order", 2) and mended(finding)


def test_unseen_class(audit, mended):
    train, test = table(), table(400, 1)
    test.loc[:2, "label"] = "maybe"
    finding = only(audit(train, test))
    assert (finding["check"], finding["severity"], finding["rows"]) == ("unseen-class", "warn", 3)
    assert mended(finding)
    test.loc[:250, "label"] = "maybe"
    assert findings(audit(train, test, status=1), "unseen-class")[0]["severity"] == "fail"


def test_class_balance(audit, mended):
    test = table(400, 1).assign(label="no")
    finding = only(audit(table(), test))
    assert (
        finding["check"] == "class-balance" and "absent" in finding["message"] and mended(finding)
    )


def test_size_gives_the_margin(audit):
    (finding,) = findings(audit(table(), table(100, 1)), "size")
    assert finding["severity"] == "note" and "±9.8" in finding["message"]


@pytest.mark.parametrize("rows", [500, 500_000])
def test_a_shift_too_small_to_matter_is_no_drift(audit, rows):
    rng = np.random.default_rng(0)
    train, test = (pd.DataFrame({"x": rng.normal(mean, 1, rows)}) for mean in (0, 0.02))
    assert not findings(audit(train, test, ""))


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("x", lambda c: c + 6),
        ("city", lambda c: c.replace("Wels", "Graz")),
        ("z", lambda c: c.mask(c.index % 3 == 0)),
    ],
)
def test_drift(audit, mended, column, change):
    test = table(400, 1)
    finding = only(audit(table(), test.assign(**{column: change(test[column])})))
    assert (finding["check"], finding["column"]) == ("drift", column) and mended(finding)


def test_drift_allows_for_groups_and_is_expected_across_time(audit, cli):
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(
        {"g": np.arange(4000) // 100, "x": rng.normal(size=40).repeat(100), "z": rng.random(4000)}
    )
    assert findings(audit(frame[:3200], frame[3200:], "--ignore g"), "drift")
    assert not findings(audit(frame[:3200], frame[3200:], "--group g --deep"))
    cli("timeseries --time t", numbered(t=range(2000), x=np.arange(2000) / 9 + rng.random(2000)))
    assert only(cli("check splits --strict --json"))["severity"] == "note"


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("label", lambda f: f.label.map({"yes": "refunded", "no": "kept"})),
        ("label", lambda f: (f.label == "yes") * 10 + f.z % 1),
        ("label", lambda f: f.text.where(f.label == "yes")),
        ("z", lambda f: np.log(f.z) * 3 + 1),
    ],
)
def test_target_leak(audit, target, leak):
    frame = table(seed=2).assign(leak=leak)
    finding = only(audit(frame[:1200], frame[1200:], f"--target {target}"))
    assert (finding["check"], finding["column"]) == ("target-leak", "leak")


def standardised(column, by):
    return (column - by.mean()) / by.std(ddof=0)


def ranged(column, by):
    return (column - by.min()) / (by.max() - by.min())


def filled(column, by):
    return column.fillna(by.mean())


@pytest.mark.parametrize("step", [standardised, ranged, filled])
@pytest.mark.parametrize("fitted_on", ["train", "all", "each"])
def test_preprocessing(audit, step, fitted_on):
    frame = table().assign(x=lambda f: f.x.mask(f.index % 9 == 0))
    frame.loc[1499, "x"] = 95.0
    train, test = frame[:1200], frame[1200:]
    done = [
        part.assign(x=step(part.x, {"train": train, "all": frame, "each": part}[fitted_on].x))
        for part in (train, test)
    ]
    found = findings(audit(*done), "preprocessing")
    is_leak = fitted_on == "all" or (fitted_on == "each" and step is not filled)
    assert [finding["column"] for finding in found] == ["x"] * is_leak


def test_a_model_finds_what_no_single_column_shows(audit):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 3000))
    train = pd.DataFrame({"a": a, "b": b, "c": c})[:2000]
    test = pd.DataFrame({"a": a, "b": 0.9 * a + 0.436 * b, "c": c})[2000:]
    assert not findings(audit(train, test, ""))
    finding = only(audit(train, test, "--deep"))
    assert (
        "'a'" in finding["message"]
        and "'b'" in finding["message"]
        and "'c'" not in finding["message"]
    )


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


def test_spread_repeats_are_expected(cli):
    cli("random --duplicates spread", write("data.csv", records(50) * 3))
    assert findings(cli("check splits --json"), "overlap")[0]["severity"] == "note"


def test_a_folder_with_no_manifest(cli):
    rows = records(90)
    write("data/my_train.csv", rows[:60])
    write("data/valid.jsonl", rows[60:75])
    write("data/test-00000-of-00001.parquet", rows[74:])
    write("data/sample_submission.csv", rows)
    assert only(cli("check data --json", status=1))["parts"] == ["val", "test"]
    assert "TRAIN [VAL] TEST" in cli("check", write("odd/a.csv", rows).parent, status=2).err


def test_a_leak_inside_one_fold(cli):
    cli("kfold -k 3", write("data.csv", records()))
    Path("splits/manifest.json").unlink()
    cli("check splits")
    Path("splits/fold-2/val.csv").write_bytes(Path("splits/fold-1/val.csv").read_bytes())
    assert only(cli("check splits --json", status=1))["parts"] == ["fold-2/train", "fold-2/val"]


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


def test_a_rare_json_key_need_not_reach_every_part(cli):
    rows = records()
    cli("threeway", write("data.jsonl", [rows[0] | {"rare": 1}, *rows[1:]]))
    assert not findings(cli("check splits --json"))
    assert not findings(cli("check splits/train.jsonl splits/val.jsonl splits/test.jsonl --json"))
    write("test.jsonl", [row | {"usual": 1} for row in records(50, 1, 500)])
    assert only(cli("check splits/train.jsonl test.jsonl --json", status=1))["column"] == "usual"


@pytest.mark.parametrize("check", ["group-overlap", "time-order"])
def test_each_fix_works_when_groups_recur_over_time(cli, mended, check):
    cli("random", write("data.csv", records(400)))
    assert mended(findings(cli("check splits --group user --time day --json", status=1), check)[0])


def test_booleans_are_the_same_in_every_format(cli):
    frame = table(500).assign(label=lambda f: f.label == "yes", flag=lambda f: f.z > 1)
    frame[:400].to_csv("a.csv", index=False)
    frame[400:].to_parquet("b.parquet")
    assert not findings(cli("check a.csv b.parquet --target label --json"))


def test_a_balanced_panel_scaled_on_train_passes(audit):
    frame = pd.DataFrame({"day": np.arange(1000) // 10, "area": np.tile(np.arange(10) ** 1.5, 100)})
    frame["area"] = standardised(frame.area, frame.area[:800])
    assert not findings(audit(frame[:800], frame[800:], "--time day"))


def test_check_hints_at_groups_that_it_was_not_given(cli):
    cli("random", write("data.csv", records(400)))
    assert "Hint: Values of 'user' repeat" in cli("check splits").out
