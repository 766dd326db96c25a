from copy import deepcopy
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pytest

import splitcli
from tests.helpers import SAMPLES, manifest, parts, records, write


@pytest.mark.parametrize("make", [pd.DataFrame, pa.Table.from_pylist])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": "label", "ratios": (70, 15, 15)},
        {"group": "shop", "folds": 3},
        {"time": "day", "cutoff": date(2023, 4, 1)},
        {"target": "label", "ratios": {"train": 60, "val": 15, "calib": 10, "test": 15}},
        {"train_size": 100, "test_size": 20},
        {"hold_out": "label=c"},
        {"hold_out": "ood:x>=62", "target": "label"},
        {"time": "day", "folds": 3, "val_size": "20d", "step": "10d"},
        {"in_order": True, "test_size": 0.4},
    ],
)
def test_a_table_in_memory_gets_the_split_of_its_file(make, options, capfd):
    rows = records() + records(20)
    record = splitcli.split(write("data.csv", rows), **options)
    result = splitcli.split_table(make(rows), **options)
    assert record == manifest() and result.manifest["fingerprint"] == record["fingerprint"]
    for name, part in parts().items():
        assert type(result[name]) is type(make(rows))
        assert pa.array(result[name]["id"]).to_pylist() == list(part.id)
    assert splitcli.check(result).ok and splitcli.check("splits").ok
    assert capfd.readouterr() == ("", "")


def test_a_frame_keeps_its_index_and_its_objects():
    frame = pd.DataFrame(
        {0: [1, "a", None, 2.5, (1, 2)] * 4, "n": range(20)}, index=range(100, 120)
    )
    train, test = splitcli.split_table(frame, test_size=0.25).values()
    assert len(test) == 5 and pd.concat([train, test]).sort_index().equals(frame)


def test_check_of_frames():
    frame = pd.DataFrame(records())
    report = splitcli.check(frame[:150], frame[140:], target="label", skip="size")
    assert not report.ok and [(f.check, f.rows) for f in report.findings] == [("overlap", 10)]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: splitcli.split("absent.csv"), splitcli.InputError),
        (lambda: splitcli.split_table(pd.DataFrame(records()), target="nope"), splitcli.UsageError),
        (lambda: splitcli.split_table(pd.DataFrame(records()), sead=1), splitcli.UsageError),
        (lambda: splitcli.split_table([1, 2]), splitcli.UsageError),
        (lambda: splitcli.split_table(pd.DataFrame()), splitcli.InputError),
    ],
)
def test_errors_are_ours(call, error):
    with pytest.raises(error):
        call()


def test_pandas_own_types():
    frame = pd.DataFrame(records()).assign(
        bin=lambda f: pd.qcut(f.x, 4), month=pd.period_range("2000-01", periods=200, freq="M")
    )
    result = splitcli.split_table(frame, target="bin", random_state=frame.id[1])
    assert set(result["test"].bin.value_counts()) == {10} and splitcli.check(*result.values()).ok
    assert len(splitcli.split_table(frame, time="month", cutoff="2001-01-01")["train"]) == 12


def test_a_time_in_the_index_and_a_gap_as_a_timedelta():
    frame = pd.DataFrame({"x": range(100)}, pd.date_range("2024-01-01", periods=100, name="day"))
    split = splitcli.split_table(frame, time="day", gap=pd.Timedelta("7D"))
    assert split["train"].equals(frame[:73]) and split["test"].equals(frame[80:])
    assert repr(split) == "<Split train: 73 rows, test: 20 rows>"
    assert splitcli.check(split).ok
    assert not splitcli.check(frame[50:], frame[:50], time="day").ok


def test_scikit_learns_names_lead_to_ours():
    with pytest.raises(splitcli.UsageError, match="target="):
        splitcli.split_table(pd.DataFrame(records()), stratify="label")


def test_a_column_labelled_0_and_a_gap_of_0():
    frame = pd.DataFrame({0: pd.date_range("2023-01-01", periods=10)[::-1], 1: range(10)})
    split = splitcli.split_table(frame, time=0, gap=timedelta(0))
    assert list(split["test"][1]) == [1, 0] and len(split["train"]) == 8


@pytest.mark.parametrize("options", [{"key": ["id", "shop"]}, {"seed": 1, "random_state": 2}])
def test_two_values_for_one_option_are_refused(options):
    with pytest.raises(splitcli.SplitError, match="one"):
        splitcli.split_table(pd.DataFrame(records()), **options)


def test_a_check_leaves_the_split_as_it_was():
    split = splitcli.split_table(pd.DataFrame(records()), target="label")
    before = deepcopy(split.manifest)
    splitcli.check(split, target="x")
    assert split.manifest == before


def test_check_of_named_tables():
    frame = pd.DataFrame(records())
    split = splitcli.split_table(frame, ratios="fit=50,tune=20,calib=10,test=20")
    assert [len(rows) for rows in split.cv[0]] == [100, 40] and "calib" in split._repr_html_()
    assert splitcli.check(dict(split)).ok
    report = splitcli.check({**split, "calib": split["fit"][:20]})
    assert [(one.check, one.rows) for one in report.failing] == [("overlap", 20)]


def test_check_of_one_table_against_a_benchmark():
    question = "Which river runs through both Vienna and Budapest on its way to the Black Sea?"
    benchmark = write("benchmark.jsonl", {"question": [question]})
    frame = pd.DataFrame({"text": ["Nothing of note is said here.", f"Quiz night! {question}"]})
    report = splitcli.check(frame, against=benchmark)
    assert [(one.check, one.rows) for one in report.failing] == [("contamination", 1)]


def test_inspect_gives_options_that_pass_a_check(capfd):
    visits = pd.read_csv(SAMPLES / "visits.csv")
    X, y = visits.drop(columns="diagnosis"), visits.diagnosis
    of_file = splitcli.inspect(SAMPLES / "visits.csv", target="diagnosis")
    of_table = splitcli.inspect(X, target=y)
    assert of_file.findings == of_table.findings and of_file.roles["patient_id"] == "entity"
    record = splitcli.split(SAMPLES / "visits.csv", **of_file.options)
    split = splitcli.split_table(X, **of_table.options)
    assert split.manifest["fingerprint"] == record["fingerprint"] and splitcli.check(split).ok
    assert of_table.scores is None and splitcli.inspect(X[:300], deep=True, target=y[:300]).scores
    assert capfd.readouterr() == ("", "")
    with pytest.raises(splitcli.UsageError, match="no effect on inspect"):
        splitcli.inspect(X, folds=3)


def test_clean_and_apply(capfd):
    rows = records()
    leaky = write("train.csv", rows[:150]), write("test.csv", rows[140:])
    record = splitcli.clean(*leaky, out="cleaned", report="dropped.csv")
    assert record == manifest("cleaned") and record["dropped"] == {"overlap": 10}
    assert len(pd.read_csv("dropped.csv")) == 10 and splitcli.check("cleaned").ok

    orders = write("orders.csv", {"buyer": list(range(200)), "total": list(range(200, 400))})
    record = splitcli.apply("cleaned", orders, out="orders", on="id=buyer")
    assert record == manifest("orders") and sorted(parts("orders")["test"].buyer) == [
        *range(140, 200)
    ]
    assert capfd.readouterr() == ("", "")
    with pytest.raises(splitcli.UsageError, match="takes paths"):
        splitcli.clean(pd.DataFrame(rows), pd.DataFrame(rows), out="other")
