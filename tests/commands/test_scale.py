from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from tests.helpers import findings, manifest, numbered, parts, read, records, snapshot, write


def with_gaps(suffix):
    rows = [
        row | {"zip": f"0{row['id'] % 7}", "n": None if row["id"] % 9 == 0 else row["id"] % 23}
        for row in records(300)
    ]
    return write(f"data.{suffix}", rows)


def numbers(frame):
    return frame[["x", "n"]].apply(pd.to_numeric)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("method", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_fitted_on_train_alone(cli, suffix, method, scaler):
    cli("threeway --target label", with_gaps(suffix))
    cli(f"scale splits -o scaled --method {method} --impute median")
    before, after = parts(), parts("scaled")
    model = make_pipeline(SimpleImputer(strategy="median"), scaler()).fit(numbers(before["train"]))
    for name in before:
        assert np.allclose(numbers(after[name]), model.transform(numbers(before[name])))
        assert after[name].drop(columns=["x", "n"]).equals(before[name].drop(columns=["x", "n"]))
    assert manifest("scaled")["scaling"]["train"]["n"]["fill"] == model[0].statistics_[1]
    assert not findings(cli("check scaled --json"))
    cli("replay scaled -o again")
    assert snapshot("again") == snapshot("scaled")


def test_each_fold_has_its_own_fit_and_its_own_test(cli):
    cli("kfold -k 2 --test-size 0.2", with_gaps("csv"))
    cli("scale splits -o scaled --column x")
    before, after = parts(), parts("scaled")
    for fold in ("fold-1", "fold-2"):
        train = before[f"{fold}/train"].x
        assert np.allclose(
            after[f"{fold}/test"].x, (before["test"].x - train.mean()) / train.std(ddof=0)
        )
    cli("check scaled")


def test_other_cells_keep_their_bytes(cli):
    Path("train.csv").write_bytes(b'a;b;c\r\n1,5;"007";x\r\n3,5;1.50;"y"\r\nNA;;\r\n')
    Path("test.csv").write_bytes(b"a;b;c\n4;8;z\n")
    cli("scale train.csv test.csv -o scaled --column a")
    assert snapshot("scaled")["train.csv"] == b'a;b;c\r\n-1,0;"007";x\r\n1,0;1.50;"y"\r\nNA;;\r\n'
    assert snapshot("scaled")["test.csv"] == b"a;b;c\n1,5;8;z\n"
    cli("check scaled")


def test_a_marked_split(cli):
    cli("random --mark part", with_gaps("csv"))
    cli("scale splits -o scaled")
    frame = read("scaled/data.csv")
    assert abs(frame.x[frame.part == "train"].mean()) < 1e-9 < abs(frame.x.mean())


def test_refusals(cli):
    numbered("train.csv", x=[1.5, 2.5, 3.5])
    numbered("test.csv", x=[1.5, "many"])
    assert "test.csv, line 3: 'many'" in cli("scale train.csv test.csv -o scaled", status=2).err
    assert not Path("scaled").exists()
    cli("random train.csv")
    assert "is the input" in cli("scale splits -o splits --force", status=2).err
    assert "-o" in cli("scale splits", status=2).err


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("large", "options"),
    [
        ([-1e200], ""),
        ([-1.7e308, 1.7e308], "--method minmax"),
        ([-1.7e308, -1.7e308], "--method none --impute mean"),
    ],
)
def test_numbers_that_overflow_the_fit_are_refused(cli, large, options):
    numbered("train.csv", x=[1.5, *large, 2.5])
    numbered("test.csv", x=[1.5, 3.5])
    error = cli(f"scale train.csv test.csv -o scaled {options}", status=2).err
    assert "train.csv, line 3" in error and "too large" in error
    assert not Path("scaled").exists()


@pytest.mark.filterwarnings("error")
def test_a_number_that_would_be_scaled_to_infinity_is_refused(cli):
    numbered("train.csv", x=[0.5, 0.6, 0.7])
    numbered("test.csv", x=[0.5, -1.7e308])
    error = cli("scale train.csv test.csv -o scaled", status=2).err
    assert "test.csv, line 3" in error and "too large" in error


def test_a_dry_run_gives_the_fit_and_writes_nothing(cli):
    cli("random", with_gaps("csv"))
    planned = cli("scale splits -o scaled --impute mean --dry-run --json").json
    assert not Path("scaled").exists()
    out = cli("scale splits -o scaled --impute mean").out
    assert planned["scaling"] == manifest("scaled")["scaling"]
    assert "(mean for missing values, standard scaling): 'x', 'n'" in out


def test_entities_and_dates_in_digits_are_left_alone(cli):
    days = [20220101 + n % 28 for n in range(200)]
    subjects = {"subject#": [n % 10 for n in range(200)]}
    cli("random --independent", numbered(**subjects, day=days, x=np.arange(200) / 7))
    assert list(cli("scale splits -o scaled --json").json["scaling"]["train"]) == ["x"]
