import json
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import ks_2samp

from tests.helpers import REAL, SHARED, findings, manifest, needs_shared, parts, read, sizes

pytestmark = needs_shared


@pytest.mark.parametrize(
    ("line", "name", "rows"),
    [
        ("threeway --target quality", "winequality-white.csv", [3428, 735, 735]),
        ("stratify --target species", "penguins.csv", [275, 69]),
        ("stratify --no-header --target 9", "abalone.csv", [3342, 835]),
        ("timeseries --time date", "noaa-weather.csv", [2338, 584]),
        ("timeseries --time time --test-size 7d", "covid-austria-districts.csv", [28670, 658]),
        ("stratify --target category", "banking77-train.csv", [8002, 2001]),
    ],
)
def test_split_and_check(cli, line, name, rows):
    cli(line, REAL / name)
    assert sizes() == rows
    cli("check splits")


@pytest.mark.parametrize(
    "source", sorted(SHARED.glob("csv-spectrum/csvs/*.csv")), ids=lambda p: p.stem
)
def test_csv_spectrum(cli, source):
    expected = json.loads((SHARED / "csv-spectrum/json" / f"{source.stem}.json").read_text("utf-8"))
    twice = source.read_bytes().rstrip() + b"\n" + source.read_bytes().split(b"\n", 1)[1]
    with open("data.csv", "wb") as file:  # some have one row, which can't be split
        file.write(twice)
    cli("random data.csv --duplicates spread --mark part --format jsonl")
    rows = [json.loads(line) for line in open("splits/data.jsonl", encoding="utf-8")]  # noqa: SIM115
    assert [
        {k: "" if row[k] is None else str(row[k]) for k in expected[0]} for row in rows
    ] == expected * 2


def mean_miss():
    record, misses = manifest(), []
    for part in list(record["parts"].values())[1::2]:
        shares = [part["classes"][n]["rows"] / c["rows"] for n, c in record["classes"].items()]
        misses += [abs(share - 0.2) for share in (*shares, part["rows"] / record["rows"])]
    return 100 * sum(misses) / len(misses)


def test_balance_of_groups(cli):
    cli("kfold --group subject# --target total_UPDRS --bins 4", REAL / "parkinsons_updrs.data")
    assert mean_miss() < 0.40


def test_balance_of_labels_is_the_best_possible(cli):
    cli("kfold --no-header --target 2 --multilabel", REAL / "goemotions-dev.tsv")
    assert round(mean_miss(), 3) == 0.469


def test_balance_of_a_continuous_target(cli):
    cli("stratify --target median_house_value", REAL / "california-housing.csv")
    assert ks_2samp(*(part.median_house_value for part in parts().values())).statistic < 0.001


def test_banking77(cli):
    files = REAL / "banking77-train.csv", REAL / "banking77-test.csv"
    result = cli("check --target category --json", *files, status=1)
    (near,) = findings(result, "near-overlap")
    assert near["rows"] >= 400
    cli(near["fix"].removeprefix("splitcli"))
    assert Path("cleaned/test.csv").read_bytes() == files[1].read_bytes()
    assert len(read("cleaned/train.csv")) > 9000
    for cleaned in ("cleaned", "cleaned/train.csv cleaned/test.csv"):
        assert not [f for f in findings(cli(f"check {cleaned} --json")) if "overlap" in f["check"]]
    cli(near["alternative"].removeprefix("splitcli"))
    assert not findings(cli("check resplit --json"), "near-overlap")
    train, test = (
        read(f"resplit/{part}").text.str.lower().str.split().map(tuple)
        for part in ("train", "test")
    )
    assert not pd.Series(test).isin(train).any()
