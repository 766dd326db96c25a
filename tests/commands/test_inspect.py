import csv
import random
import shlex
from math import hypot
from pathlib import Path

import pytest

from splitcli.checks.findings import NotChecked
from splitcli.checks.scores import leak_score
from splitcli.commands.check import view_of
from splitcli.executors import Threads
from splitcli.options import Policy
from splitcli.pipeline.find_parts import find_stored
from splitcli.recipe import Recipe
from splitcli.storage.locations import temporary_folder
from splitcli.stored import open_parts
from tests.helpers import REAL, SHARED, needs_shared, sizes, write
from tests.survey import tables


def inspect_split_and_check(cli, line, *paths):
    """The inspection as JSON, after its command has run and the result has passed `check`."""
    found = cli(f"inspect --json {line}", *paths).json
    cli("", *found["command"][1:])
    cli("check splits")
    return found


def options(found):
    """The recommended command without its input."""
    return " ".join([found["command"][1], *found["command"][3:]])


def kinds(found):
    return {finding["kind"]: finding["column"] for finding in found["findings"]}


def scores(cli, line, *paths):
    return {
        one["split"]: one for one in cli(f"inspect --deep --json {line}", *paths).json["scores"]
    }


def has_gap(found, split):
    by_row, other = found["random"], found[split]
    return by_row["score"] - other["score"] > hypot(by_row["noise"], other["noise"])


def traits(column, entities=40, each=12):
    """A panel in which a feature tells the entities apart, and says nothing of new ones."""
    rows = tables.panel(column, entities, each)
    return [row | {"trait": random.Random(row[column]).random()} for row in rows]


def at_places(places=300, each=3):
    rng = random.Random(0)
    spots = [(rng.uniform(40, 45), rng.uniform(5, 9), rng.gauss(0, 9)) for _ in range(places)]
    return [
        {"lat": round(lat, 4), "lon": round(lon, 4), "x": rng.random(), "y": level + rng.random()}
        for lat, lon, level in spots * each
    ]


@pytest.mark.parametrize(
    ("rows", "kind", "column", "command"),
    [
        (tables.independent(3000), "size", None, "stratify --target y"),
        (tables.independent(300), "size", None, "kfold --target y"),
        (tables.with_copies()[0], "copies", "id", "kfold --target y"),
        (tables.answers(), "shared-text", "prompt", "kfold --target y"),
        (tables.panel("user"), "entity", "user", "kfold --target y --group user"),
        (tables.panel("firm"), "likely-entity", "firm", "kfold --target y --group firm"),
        (tables.panel("user", entities=6), "suspect", "user", "kfold --target y"),
        (tables.panel("lot", spread=1), "suspect", "lot", "kfold --target y"),
        (tables.series(), "series", "date", "timeseries --folds 5 --target y --time date"),
        (tables.series(2500), "series", "date", "timeseries --target y --time date"),
        (at_places(), "place", "lat", "kfold --target y --group both(lat,lon)"),
    ],
)
def test_each_finding_leads_to_a_command_that_passes_check(cli, rows, kind, column, command):
    found = inspect_split_and_check(cli, "--target y", write("data.csv", rows))
    assert kinds(found)[kind] == column and options(found) == command
    assert "scores" not in found


def test_it_writes_nothing_and_its_command_spares_an_earlier_split(cli):
    write("data.csv", tables.independent(3000))
    assert options(cli("inspect data.csv --json").json) == "random"
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
    cli("kfold data.csv")
    cli(cli("inspect data.csv").out.splitlines()[-1].removeprefix("splitcli"))
    assert Path("splits-2/train.csv").exists()


def test_roles(cli):
    rng = random.Random(0)
    rows = [
        row
        | {"uuid": f"{rng.getrandbits(64):x}", "patient": f"p{at % 30}", "image": f"a/{at}.png"}
        | {"lat": rng.uniform(1, 2), "lon": rng.uniform(1, 2), "note": tables.sentence(rng)}
        | {"colour": rng.choice(["red", "blue"])}
        for at, row in enumerate(tables.series())
    ]
    found = cli("inspect --json --target y", write("data.csv", rows)).json
    assert found["roles"] == {
        "city": "constant",
        "date": "time",
        "x": "number",
        "y": "target",
        "uuid": "row id",
        "patient": "entity",
        "image": "file paths",
        "lat": "coordinates",
        "lon": "coordinates",
        "note": "free text",
        "colour": "category",
    }
    offered = [" ".join(finding["option"]) for finding in found["findings"]]
    assert {"--group contents(image)", "--group grid(lat,lon,5km)"} <= set(offered)


def test_a_rare_class_calls_for_folds(cli):
    rows = [row | {"y": "b" if at < 30 else "a"} for at, row in enumerate(tables.independent(3000))]
    found = inspect_split_and_check(cli, "--target y", write("data.csv", rows))
    assert kinds(found)["imbalance"] == "y" and options(found) == "kfold --target y"


def test_many_identical_rows(cli):
    found = inspect_split_and_check(cli, "", write("data.csv", tables.independent(100) * 3))
    assert options(found) == "kfold --duplicates together"


def test_rows_that_repeat_by_chance_are_spread(cli):
    rng = random.Random(0)
    rows = [{name: rng.choice("abc") for name in "uvy"} for _ in range(500)]
    found = inspect_split_and_check(cli, "--target y --deep", write("data.csv", rows))
    assert options(found) == "kfold --target y --duplicates spread"
    assert [score["split"] for score in found["scores"]] == ["random"]


def test_rows_of_no_entity_do_not_become_one_group(cli):
    rows = tables.panel("user", each=3) + [
        row | {"user": "NA"} for row in tables.panel("user", seed=1)
    ]
    found = inspect_split_and_check(cli, "--target y", write("data.csv", rows))
    assert kinds(found)["entity"] == "user" and sizes()[:2] == [480, 120]


def test_classes_that_follow_each_other_in_time_are_left_out(cli):
    rows = [row | {"y": f"c{at // 40}"} for at, row in enumerate(tables.series())]
    found = inspect_split_and_check(cli, "--target y", write("data.csv", rows))
    assert options(found) == "timeseries --folds 5 --time date"
    assert [warning["code"] for warning in found["warnings"]] == ["target-unused"]


def test_a_series_that_can_not_be_cut_is_warned_of(cli):
    rows = tables.series()
    rows[7]["date"] = ""
    found = inspect_split_and_check(cli, "--target y", write("data.csv", rows))
    (warning,) = found["warnings"]
    assert warning["code"] == "safer-split" and "line 9" in warning["message"]


def test_given_options_settle_the_kind_of_split(cli):
    write("data.csv", tables.series(cities="ABCDEF"))
    found = inspect_split_and_check(cli, "data.csv --target y --group city")
    assert options(found) == "kfold --target y --group city"


@pytest.mark.parametrize("rows", [2, 3, 9, 25])
def test_tiny_tables(cli, rows):
    inspect_split_and_check(cli, "--target y --deep", write("data.csv", tables.independent(rows)))


@pytest.mark.parametrize("spell", [",".join, list])
def test_lists_of_labels(cli, spell):
    rng = random.Random(0)
    rows = [
        row | {"y": spell(rng.sample(["red", "green", "blue", "grey"], rng.randint(1, 3)))}
        for row in tables.independent(200)
    ]
    found = inspect_split_and_check(cli, "--target y --deep", write("data.jsonl", rows))
    assert options(found) == "kfold --target y --multilabel"


def test_a_wide_table_fits_one_screen(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rng = random.Random(0)
    rows = [row | tables.measurements(rng, 600) for row in tables.panel("patient_id", each=3)]
    path = write(f"{'long ' * 20}.csv", rows)
    *lines, command = cli("inspect --target y --deep", path).out.splitlines()
    assert len(lines) < 23 and max(map(len, lines)) <= 80
    assert shlex.split(command)[2:] == [str(path), "--target", "y", "--group", "patient_id"]


def test_names_can_not_drive_the_terminal_and_the_command_can_be_pasted(cli):
    out = cli("inspect --target y", write("data.csv", tables.panel("\x1b[2Jfirm\n$(x)"))).out
    assert "\x1b" not in out and out.endswith("--group '#1'\n")
    cli(out.splitlines()[-1].removeprefix("splitcli"))


def test_a_stopped_split_points_to_inspect(cli):
    write("data.csv", tables.panel("firm"))
    stopped = cli("stratify data.csv --target y --test-size 0.3", status=2)
    assert stopped.err.endswith("run: splitcli inspect data.csv --target y --deep\n")


def test_deep_shows_what_a_leak_is_worth(cli):
    assert has_gap(scores(cli, "--target y", write("panel.csv", traits("user"))), "group")
    assert has_gap(scores(cli, "--target y", write("series.csv", tables.series())), "time")
    copies = write("copies.csv", tables.with_copies(300, 300)[0])
    assert has_gap(scores(cli, "--target y", copies), "duplicates")


def test_deep_leaves_ids_out(cli):
    rows = tables.with_ids(sorted(tables.independent(), key=lambda row: row["y"]))
    (by_row,) = scores(cli, "--target y", write("data.csv", rows)).values()
    assert by_row["metric"] == "accuracy" and abs(by_row["score"] - 0.5) < 2 * by_row["noise"]


def test_deep_reads_text_and_categories(cli):
    rng, rows = random.Random(0), []
    for _ in range(400):
        mood, size = rng.choice(["splendid", "dreadful"]), rng.choice("SL")
        rows.append({"text": f"{tables.sentence(rng, 4)} {mood}", "size": size, "y": mood + size})
    assert scores(cli, "--target y", write("data.csv", rows))["random"]["score"] > 0.8


def test_deep_samples_whole_groups(cli):
    rows = [
        {"user": row["user"], "trait": row["trait"], "y": row["y"]}
        for row in traits("user", 3000, 7)
    ]
    found = scores(cli, "--target y", write("data.csv", rows))
    assert found["random"]["rows"] == 4000 - 4000 % 7 and has_gap(found, "group")


def test_deep_on_many_classes_scores_noise_as_noise(cli):
    rows = [row | {"y": f"c{at % 300}"} for at, row in enumerate(tables.independent(1500))]
    assert scores(cli, "--target y", write("data.csv", rows))["random"]["score"] < 0.05


def test_deep_needs_a_target(cli):
    result = cli("inspect --deep --json", write("data.csv", tables.independent()))
    assert result.json["scores"] == [] and "--target" in result.err


def leak_findings(train, test, **given):
    stored = find_stored([str(write("train.csv", train)), str(write("test.csv", test))])
    recipe = Recipe.of(given)
    with temporary_folder() as scratch:
        parts = open_parts(stored, stored.rounds()[0], recipe.reading(), scratch, Threads())
        return list(leak_score(view_of(parts, recipe, Policy(deep=True))))


def test_leak_score_of_copies():
    rows = tables.independent()
    (finding,) = leak_findings(rows[:400], rows[350:], target="y")
    assert (finding.severity, finding.rows) == ("warn", 50)
    assert "accuracy is 1.00 ± 0.01 on them" in finding.message and "the rest" in finding.message


def test_leak_score_where_every_row_leaks():
    rows = traits("user")
    (finding,) = leak_findings(rows[:380], rows[380:], target="y")
    assert finding.severity == "warn" and "left out of training" in finding.message


def test_leak_score_of_groups_that_tell_nothing():
    rows = [row | {"user": at % 50} for at, row in enumerate(tables.independent())]
    (finding,) = leak_findings(rows[:450], rows[450:], target="y")
    assert finding.severity == "note"


def test_leak_score_with_no_leak_or_no_target():
    rows = tables.independent()
    assert leak_findings(rows[:400], rows[400:], target="y") == []
    with pytest.raises(NotChecked, match="no target"):
        leak_findings(rows[:400], rows[350:])


def expectations():
    if not SHARED.exists():
        return []
    lines = (SHARED / "survey/expected.tsv").read_text("utf-8").splitlines()
    return list(csv.DictReader(lines, delimiter="\t"))


@needs_shared
@pytest.mark.parametrize("expected", expectations(), ids=lambda row: row["file"])
def test_public_tables(cli, expected):
    path = SHARED / "survey" / expected["file"]
    words = inspect_split_and_check(cli, f"--target {expected['target']}", path)["command"]
    named = [words[at + 1] for at, word in enumerate(words) if word in ("--group", "--time")]
    assert named == ([expected["column"]] if expected["expected"] in ("group", "stop") else [])


@needs_shared
@pytest.mark.parametrize(
    ("name", "given", "command"),
    [
        ("penguins.csv", "--target species", "kfold {}"),
        ("winequality-white.csv", "--target quality", "stratify {}"),
        ("abalone.csv", "--target 9 --no-header", "stratify {}"),
        ("banking77-train.csv", "--target category", "stratify {}"),
        ("banking77-test.csv", "--target category", "stratify {}"),
        ("gsm8k-train.jsonl", "--target answer", "random"),
        ("noaa-weather.csv", "--target weather", "timeseries {} --time date"),
        ("covid-austria-districts.csv", "", "timeseries --time Time"),
        ("parkinsons_updrs.data", "--target total_UPDRS", "kfold {} --group subject#"),
        (
            "goemotions-dev.tsv",
            "--target 2 --no-header",
            "stratify --target 2 --multilabel --no-header",
        ),
        (
            "california-housing.csv",
            "--target median_house_value",
            "stratify {} --group both(latitude,longitude)",
        ),
    ],
)
def test_real_files(cli, name, given, command):
    assert options(inspect_split_and_check(cli, given, REAL / name)) == command.format(given)


@needs_shared
def test_deep_on_real_files(cli):
    parkinsons = scores(cli, "--target total_UPDRS", REAL / "parkinsons_updrs.data")
    assert has_gap(parkinsons, "group")
    penguins = scores(cli, "--target species", REAL / "penguins.csv")
    assert penguins["random"]["score"] > 0.95
    assert not any(has_gap(penguins, split) for split in penguins)


@pytest.mark.filterwarnings("error")
def test_many_small_classes_bring_no_warning_from_the_model(cli):
    rng = random.Random(0)
    rows = [tables.measurements(rng) | {"y": f"class {at // 2}"} for at in range(40)]
    found = cli("inspect --target y --deep --json", write("data.csv", rows)).json
    assert found["scores"][0]["metric"] != "r2"
