"""What a default split finds without being told, and what `check` says of a split that did not."""

import csv
import random
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import splitcli
from splitcli.cli.main import run
from tests.helpers import (
    REAL,
    SHARED,
    findings,
    homes,
    manifest,
    needs_shared,
    parts,
    read,
    snapshot,
    write,
)
from tests.survey.tables import (
    answers,
    independent,
    measurements,
    panel,
    sentence,
    series,
    with_copies,
    with_ids,
)

FORMATS = ["csv", "jsonl", "parquet"]
AS_RELEASED = "--independent --duplicates together"
LEAKS = ("overlap", "near-overlap", "group-overlap")


def parted(column, folder="splits"):
    train, test = parts(folder).values()
    return set(train[column]) & set(test[column])


def fingerprint(cli, line):
    return cli(f"{line} --dry-run --json").json["fingerprint"]


def offered(result):
    lines = (line.strip() for line in result.err.splitlines())
    return [line.removeprefix("splitcli ") for line in lines if line.startswith("splitcli ")]


def shuffled_files(cli, source, extension="csv"):
    """Splits as a plain shuffle would, and gives the parts as anyone's files."""
    cli(f"random {source} --like-sklearn -o theirs")
    return f"theirs/train.{extension} theirs/test.{extension}"


def not_checked(result):
    return {entry["check"]: entry for entry in result.json["not_checked"]}


@pytest.mark.parametrize("extension", FORMATS)
def test_copies_under_other_ids_stay_together(cli, extension):
    rows, sources = with_copies()
    source = write(f"data.{extension}", rows)
    assert "--duplicates spread" in cli(f"stratify {source} --target y").out
    home = homes()
    assert len({(source, home[row]) for row, source in enumerate(sources)}) == len(set(sources))
    assert not findings(cli("check splits --json"))
    cli(f"stratify {source} --target y {AS_RELEASED} -o old")
    (finding,) = findings(cli("check old --json", status=1), "overlap")
    assert "but for 'id'" in finding["message"] and "--duplicates" not in finding["fix"]
    cli(finding["fix"].removeprefix("splitcli "))
    cli("check old")


@pytest.mark.parametrize("name", ["rownames", "uuid", "k"])
def test_any_kind_of_row_id_hides_no_copy(cli, name):
    rows, _ = with_copies()
    ids = {"rownames": lambda n: 977 * n, "uuid": lambda n: f"{n * 2654435761:x}-a", "k": int}
    write("data.csv", [{name: ids[name](row.pop("id")), **row} for row in rows])
    cli("random data.csv")
    train, test = (part.drop(columns=name) for part in parts().values())
    assert train.merge(test).empty


def test_copies_are_found_where_every_column_is_an_id_or_the_target(cli):
    rng = random.Random(0)
    rows = [{"code": f"{rng.getrandbits(64):x}", "y": sentence(rng)} for _ in range(300)]
    write(
        "data.csv",
        rows + [{**row, "code": f"{at}-{row['code']}"} for at, row in enumerate(rows[:60])],
    )
    cli("random data.csv --target y")
    train, test = parts().values()
    assert train.merge(test, on="y").empty


def test_rows_of_a_few_categories_are_no_copies(cli):
    rng = random.Random(0)
    rows = [{"age": rng.randrange(18, 70), "sex": rng.choice("mf")} for _ in range(3000)]
    rows = [row | {"old": row["age"] > 50, "y": rng.choice("ab")} for row in rows]
    line = f"stratify {write('data.csv', with_ids(rows))} --target y"
    assert fingerprint(cli, line) == fingerprint(cli, f"{line} {AS_RELEASED}")
    assert not findings(cli(f"check {shuffled_files(cli, 'data.csv')} --target y --json"))


@pytest.mark.parametrize("seed", range(5))
def test_independent_rows_split_as_they_always_did(cli, seed):
    rng = random.Random(seed)
    rows = [
        row
        | {"zip": f"z{rng.randrange(40)}", "born": f"19{rng.randrange(50, 99)}-01-02"}
        | {"seen": f"2024-0{rng.randrange(1, 9)}-1{rng.randrange(9)}", "text": sentence(rng)}
        | {"device": rng.choice([f"{kind}phone" for kind in "abcdefghijkl"])}
        for row in independent(500, seed)
    ]
    line = f"stratify {write('data.csv', with_ids(rows))} --target y"
    assert fingerprint(cli, line) == fingerprint(cli, f"{line} {AS_RELEASED}")
    result = cli(line)
    assert result.err == "" and "Kept together" not in result.out


@pytest.mark.parametrize("name", ["subject#", "patient_id", "USUBJID", "mrn", "id", "deviceId"])
def test_a_named_entity_is_grouped(cli, name):
    write("data.csv", panel(name, spread=0.5))
    assert "--independent" in cli("stratify data.csv --target y").out
    assert not parted(name) and manifest()["groups"] == 40
    assert "group-overlap" in cli("check splits --json").json["checks"]
    result = cli(f"check {shuffled_files(cli, 'data.csv')} --json", status=1)
    (finding,) = findings(result, "group-overlap")
    assert finding["column"] == name and "--group" not in finding["fix"]
    cli("check theirs/train.csv theirs/test.csv --independent")


def test_a_likely_entity_stops_with_commands_that_work(cli):
    write("data.csv", panel("k7"))
    result = cli("stratify data.csv --target y -o out", status=2)
    assert not Path("out").exists()
    grouped, as_it_is = offered(result)
    assert grouped == "stratify data.csv --target y --group k7 -o out"
    cli(grouped)
    assert not parted("k7", "out")
    cli(f"{as_it_is} --force")
    cli("check out")
    result = cli("check out/train.csv out/test.csv --target y --json", status=1)
    assert "--group k7" in findings(result, "group-overlap")[0]["fix"]
    with pytest.raises(splitcli.InputError, match=r"group=\['k7'\]"):
        splitcli.split_table(read("data.csv"), target="y")


def test_a_measure_a_band_or_a_restated_target_is_no_entity(cli):
    rng = random.Random(0)
    sizes = [rng.randrange(40) for _ in range(800)]
    rows = [{"size": size, "y": round(size + rng.random(), 3)} for size in sizes]
    cli("stratify --target y", write("a.csv", rows))
    bands = [{"band": f"b{row['size'] * 7 % 41}", "y": row["y"]} for row in rows]
    cli("stratify --target y -o b", write("b.csv", bands))
    voices = [{"speaker_id": size, "x": rng.random(), "y": f"n{size}"} for size in sizes]
    cli("stratify --target y -o c", write("c.csv", voices))
    assert "groups" not in manifest("c")


def test_interactions_and_splits_by_time_infer_no_entity(cli):
    rng = random.Random(0)
    pairs = rng.sample([(user, item) for user in range(60) for item in range(80)], 1500)
    rows = [
        {"user_id": user, "item_id": item, "t": at, "y": rng.randrange(5)}
        for at, (user, item) in enumerate(pairs)
    ]
    cli("stratify --target y", write("data.csv", rows))
    assert "groups" not in manifest()
    cli("timeseries --time t -o later", write("b.csv", _without(rows, "item_id")))
    assert manifest("later")["dropped"] == {} and not findings(cli("check later --json"), "overlap")


def _without(rows, column):
    return [{name: value for name, value in row.items() if name != column} for row in rows]


def test_an_entity_across_time_is_a_note(cli):
    days = pd.date_range("2024-01-01", periods=480).strftime("%d/%m/%Y")
    rows = [row | {"when": day} for row, day in zip(panel("patient_id"), days, strict=True)]
    write("train.csv", rows[:400])
    write("test.csv", rows[400:])
    result = cli("check train.csv test.csv --target y --json")
    (finding,) = findings(result, "group-overlap")
    assert finding["severity"] == "note" and "0% of these rows" in finding["message"]
    assert "time-order" in result.json["checks"]


def test_ids_that_start_again_in_each_file_are_no_entity(cli):
    write("train.csv", with_ids(independent(400)))
    write("test.csv", with_ids(independent(100, seed=1)))
    assert not findings(cli("check train.csv test.csv --json"))


def test_entities_that_would_chain_into_one_group_give_way_to_the_person(cli):
    rng = random.Random(0)
    write("data.csv", [{"device_id": rng.randrange(15), **row} for row in panel("patient_id")])
    cli("stratify data.csv --target y")
    assert manifest()["options"]["inferred"]["survey"]["entities"] == ["patient_id"]


@pytest.mark.parametrize("cities", [["Oslo"], ["Oslo", "Lima", "Perth"]])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_series_stops_in_any_row_order(cli, cities, is_shuffled):
    rows = series(cities=cities)
    if is_shuffled:
        random.Random(0).shuffle(rows)
    write("data.csv", rows)
    by_time, _ = offered(cli("stratify data.csv --target y", status=2))
    assert by_time == "timeseries data.csv --target y --time date"
    cli(by_time)
    cli("check splits")
    cli("check splits/train.csv splits/test.csv --target y")
    files = shuffled_files(cli, "data.csv")
    (finding,) = findings(cli(f"check {files} --target y --json", status=1), "time-order")
    cli(finding["fix"].removeprefix("splitcli "))


def test_a_series_with_no_target_is_a_warning(cli):
    assert "timeseries data.csv --time date" in cli("random", write("data.csv", series())).err
    assert [f["severity"] for f in findings(cli("check splits --json"), "time-order")] == ["warn"]
    assert cli("random data.csv --independent --force").err == ""


@pytest.mark.parametrize("extension", FORMATS)
def test_answers_to_one_prompt_stay_together(cli, extension):
    source = write(f"data.{extension}", answers())
    cli("random", source)
    assert not parted("prompt")
    result = cli(f"check {shuffled_files(cli, source, extension)} --json", status=1)
    assert "share a text" in findings(result, "overlap")[0]["message"]


@pytest.mark.parametrize("seed", range(8))
def test_one_message_under_two_ids_and_labels_stays_together(cli, seed):
    rng = random.Random(0)
    rows = [{"message": sentence(rng, 3), "y": rng.choice("ab")} for _ in range(40)]
    rows += [{"message": rows[0]["message"], "y": "a" if rows[0]["y"] == "b" else "b"}]
    cli(f"stratify --target y --test-size 0.5 --seed {seed}", write("data.csv", with_ids(rows)))
    assert not parted("message")


def test_edited_copies_stay_together_and_many_of_them_fail(cli):
    rng = random.Random(0)
    texts = [sentence(rng, 25) for _ in range(300)]
    rows = [{"n": at % 7, "text": text} for at, text in enumerate(texts)]
    rows += [{"n": 9, "text": f"{text.upper()} indeed"} for text in texts[:150]]
    cli("random", write("data.csv", rows))
    train, test = ({text[:30].lower() for text in part.text} for part in parts().values())
    assert not train & test
    result = cli(f"check {shuffled_files(cli, 'data.csv')} --json", status=1)
    assert findings(result, "near-overlap")[0]["severity"] == "fail"


def test_a_stock_phrase_or_a_category_ties_nothing(cli):
    rng = random.Random(0)
    kinds = [sentence(rng, 6) for _ in range(12)]
    rows = [
        {"kind": rng.choice(kinds), "x": rng.random()}
        | {"review": "no complaints at all, thank you" if at % 4 else sentence(rng)}
        for at in range(1000)
    ]
    line = f"random {write('data.csv', rows)}"
    assert fingerprint(cli, line) == fingerprint(cli, f"{line} {AS_RELEASED}")


def test_a_number_in_two_spellings_is_one_row_once_converted(cli):
    Path("data.csv").write_text("a,b\n" + "".join(f"{n},41\n{n},41.0\n" for n in range(50)))
    cli("random data.csv --format parquet")
    assert not parted("a")
    cli("check splits")


def test_copies_but_for_the_target_far_beyond_chance_are_reported(cli):
    rng = random.Random(0)
    rows = [
        {f"c{at}": rng.randrange(4) for at in range(14)} | {"y": rng.choice(["<=50", ">50"])}
        for _ in range(30_000)
    ]
    copies = [row | {"y": row["y"] + "."} for row in rng.sample(rows[:24_000], 26)]
    write("train.csv", rows[:24_000])
    write("test.csv", rows[24_000:] + copies)
    result = cli("check train.csv test.csv --target y --skip overlap --json")
    assert findings(result, "near-overlap")[0]["rows"] >= 26


def test_a_large_table_is_surveyed_from_end_to_end(cli):
    rng = random.Random(0)
    rows = [measurements(rng, 4) | {"y": "a"} for _ in range(25_000)]
    write("data.csv", with_ids(rows + rows[:3]))
    assert "6 rows with a copy" in cli("random data.csv").out
    ordered = sorted(panel("k7", entities=30, each=900), key=lambda row: row["k7"])
    assert "--group k7" in cli("random --target y -o b", write("b.parquet", ordered), status=2).err


def test_replay_surveys_nothing(cli, monkeypatch):
    rows = [row | {"user": row["prompt"][:3]} for row in answers() * 2]
    cli("random", write("data.csv", with_ids(rows)))
    before = snapshot()
    monkeypatch.setattr("splitcli.survey.survey.Sample", None)
    cli("replay splits")
    assert snapshot() == before


def test_what_was_not_compared_is_not_called_clean(cli):
    write("a.jsonl", [{"p": n} for n in range(30)])
    write("b.jsonl", [{"q": n} for n in range(30)])
    line = "check a.jsonl b.jsonl --skip schema"
    result = cli(f"{line} --json --report out.xml --report out.md --report out.html")
    unchecked = not_checked(result)
    assert "no column in common" in unchecked["overlap"]["reason"]
    assert (
        unchecked["unseen-class"]["flag"] == "--target"
        and "--skip" in unchecked["schema"]["reason"]
    )
    assert result.json["checks"] == ["size"] and len(unchecked) >= 12
    assert len(ElementTree.parse("out.xml").findall(".//skipped")) == len(unchecked)
    for shown in (cli(line).out, Path("out.md").read_text(), Path("out.html").read_text("utf-8")):
        assert "Not checked: overlap" in shown and "Clean: overlap" not in shown


def test_a_run_with_a_warning_is_not_green(cli):
    cli("random", write("data.csv", series()))
    cli("check splits --report out.html")
    assert '<h1 class="warn">' in Path("out.html").read_text("utf-8")


def planted(rng):
    """A table with a random choice of copies, entities, shared texts and a series."""
    count = rng.choice([60, 200, 700])
    entity = rng.choice([None, "patient_id", "user", "k3"])
    levels = [rng.gauss(0, rng.choice([0.2, 5])) for _ in range(count // 5)]
    prompts = [sentence(rng) for _ in range(count // rng.choice([1, 3]))]
    has_text, has_date, rows = rng.random() < 0.6, rng.random() < 0.3, []
    for at in range(count):
        owner = rng.randrange(len(levels))
        row = measurements(rng, 3)
        row["y"] = round(rng.gauss(0, 1) + (levels[owner] if entity else 0), 2)
        if entity:
            row[entity] = f"P{owner}"
        if has_text:
            row["question"] = rng.choice(prompts) + rng.choice(["", "", " please", "?"])
        if has_date:
            row["date"] = f"{2000 + at // 12}-{at % 12 + 1:02}-01"
        rows.append(row)
    rows += [dict(row) for row in rng.sample(rows, rng.choice([0, 2, count // 5]))]
    rng.shuffle(rows)
    return with_ids(rows, rng.choice(["id", "rownames"])) if rng.random() < 0.7 else rows


@pytest.mark.parametrize("seed", range(25))
def test_a_default_split_stops_or_passes_its_own_check(cli, seed):
    rng = random.Random(seed)
    rows = planted(rng)
    line = rng.choice(["random", "stratify --target y", "threeway --target y", "kfold -k 3"])
    outcomes = set()
    for extension in FORMATS:
        source = write(f"data.{extension}", rows)
        status = run([*shlex.split(line), str(source), "-q", "-o", extension])
        outcomes.add(manifest(extension)["fingerprint"] if status == 0 else status)
        if status == 0:
            result = cli(f"check {extension} --json")
            assert not [finding for check in LEAKS for finding in findings(result, check)]
    assert len(outcomes) == 1 and outcomes.isdisjoint({1, 3})


def expectations():
    if not SHARED.exists():
        return [("", "", "", "")]
    with (SHARED / "survey" / "expected.tsv").open() as file:
        return list(csv.reader(file, delimiter="\t"))[1:]


@needs_shared
@pytest.mark.parametrize(("name", "target", "expected", "column"), expectations())
def test_public_tables(cli, name, target, expected, column):
    line = f"stratify {SHARED / 'survey' / name} --target {target}"
    if expected == "stop":
        commands = offered(cli(line, status=2))
        assert commands[0].endswith((f"--group {column}", f"--time {column}"))
        cli(commands[0])
    else:
        cli(line)
        entities = manifest()["options"]["inferred"]["survey"].get("entities", [])
        assert entities == ([column] if expected == "group" else [])
    if expected == "copies":
        train, test = (part.drop(columns=column) for part in parts().values())
        assert train.merge(test).empty
    result = cli("check splits --json")
    assert not [finding for check in LEAKS for finding in findings(result, check)]


@needs_shared
def test_wine_with_ids_voices_and_weather(cli):
    wine = pd.read_csv(REAL / "winequality-white.csv", sep=";")
    wine.to_csv("wine.csv", index_label="id")
    cli("stratify wine.csv --target quality")
    train, test = (part.drop(columns="id") for part in parts().values())
    assert train.merge(test).empty
    cli(f"stratify wine.csv --target quality {AS_RELEASED} -o old")
    assert findings(cli("check old --json", status=1), "overlap")[0]["rows"] == 283

    voices = (REAL / "parkinsons_updrs.data").read_text()
    cli("stratify --target total_UPDRS -o voices", REAL / "parkinsons_updrs.data")
    assert not parted("subject#", "voices")
    Path("k7.csv").write_text(voices.replace("subject#", "k7"))
    assert "--group k7" in cli("stratify k7.csv --target total_UPDRS -o k7", status=2).err

    weather = pd.read_csv(REAL / "noaa-weather.csv")
    for rows in (weather, weather.sample(frac=1, random_state=0)):
        rows.to_csv("weather.csv", index=False)
        assert "timeseries" in cli("stratify weather.csv --target temp_max -o w", status=2).err


def test_copies_with_typed_times_are_found_by_the_probe(cli, limits):
    limits(least_probed_rows=0)
    ticks = [*range(0, 500_000, 1000), *range(0, 40_000, 1000), 1]
    at = pd.to_datetime(ticks, unit="ms")
    pd.DataFrame({"id": range(541), "at": at, "x": [tick % 997 for tick in ticks]}).to_parquet(
        "data.parquet"
    )
    assert "80 rows with a copy" in cli("random data.parquet --independent").out
