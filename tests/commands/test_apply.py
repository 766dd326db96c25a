"""`apply`, and splits that are given as a column."""

from pathlib import Path

import pytest

from tests.helpers import findings, manifest, parts, read, records, snapshot, warnings_of, write

FORMATS = ["csv", "parquet", "jsonl"]
SPLITS = [
    "random",
    "threeway --target label --group shop",
    "timeseries --time day --gap 5d",
    "kfold -k 3 --test-size 0.2",
    "random --like-sklearn",
    "random --ratios a=1,b=1,c=1,d=1 --hold-out odd:note=plain",
    "stratify --target label --train-size 50 --test-size 20",
]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("line", SPLITS)
def test_labels_line_up_with_their_features(cli, line, suffix):
    rows = records()
    cli(line, write("X.csv", rows))
    labels = write(f"y.{suffix}", {"y": [1000 + row["id"] for row in rows]})
    cli("apply splits -o y", labels)
    features = parts()
    assert {name: list(part.y - 1000) for name, part in parts("y").items()} == {
        name: list(part.id) for name, part in features.items()
    }
    cli("replay y -o again")
    assert snapshot("again") == snapshot("y")
    cli("replay y -o moved", labels.rename(f"moved.{suffix}"))
    assert manifest("moved")["parts"] == manifest("y")["parts"]
    cli("check y")


def test_labels_follow_a_split_that_was_run_again_on_more_rows(cli):
    cli("random", write("X.csv", records()))
    cli("random", write("X.csv", records() + records(30, seed=1, first=200)))
    cli("apply splits -o y", write("y.csv", {"y": range(230)}))
    assert list(parts("y")["test"].y) == list(parts()["test"].id)


def test_missing_and_repeated_labels_keep_their_rows(cli):
    cli("random", write("X.csv", records()))
    labels = ["", "yes", "no", "no"] * 50
    cli("apply splits -o y", write("y.csv", {"y": labels}))
    assert list(parts("y")["test"].y) == [labels[at] for at in parts()["test"].id]
    cli("check y")


def test_position_needs_equal_counts_and_the_input(cli):
    cli("random", write("X.csv", records()))
    error = cli("apply splits -o y", write("y.csv", {"y": range(199)}), status=2).err
    assert "199 rows" in error and "has 200" in error and "--no-header" in error
    Path("X.csv").unlink()
    assert "--on" in cli("apply splits y.csv -o y", status=2).err
    assert not Path("y/manifest.json").exists()


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("line", ["threeway", "kfold -k 3 --test-size 0.2", "kfold --mark fold"])
def test_orders_follow_their_customers(cli, line, suffix):
    cli(line, write("customers.csv", records(100)))
    orders = {"order": range(330), "buyer": [float(at % 110) for at in range(330)]}
    result = cli("apply splits --on ID=buyer -o out", write(f"orders.{suffix}", orders))
    assert "30 rows" in result.err and "unmatched" in warnings_of("out")
    if "--mark" in line:
        customers = read("splits/data.csv")
        assert set(parts("out")["fold-2/val"].buyer) == set(customers.id[customers.fold == 2])
    else:
        for name, part in parts("out").items():
            assert set(part.buyer) == set(parts()[name].id) and len(part) == 3 * len(parts()[name])
            assert part.order.is_monotonic_increasing
    assert "group-overlap" in cli("check out --json").json["checks"]


def test_a_key_in_two_parts_or_in_none_is_an_error(cli):
    cli("random", write("data.csv", records()))
    error = cli("apply splits data.csv --on shop -o out", status=2).err
    assert "is in train" in error and "--group 'shop'" in error
    other = write("other.csv", {"id": [f"c{at}" for at in range(20)]})
    assert "like 'c0'" in cli("apply splits --on id -o out", other, status=2).err


def marked(values, suffix="csv", column="split"):
    rows = records(240)
    rows[7] = rows[6]  # a copy, whose part is another
    return write(
        f"data.{suffix}", [{**row, column: values[at % len(values)]} for at, row in enumerate(rows)]
    )


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("column", "values", "names"),
    [
        ("split", ["train", "test"], ["train", "test"]),
        ("split", ["TEST", "Training", "dev", "calib"], ["train", "val", "calib", "test"]),
        ("is_valid", [False, True], ["train", "val"]),
        ("kfold", [0, 1], ["fold-0/train", "fold-0/val", "fold-1/train", "fold-1/val"]),
        (
            "f",
            ["1", "2", "test"],
            [f"fold-{n}/{r}" for n in "12" for r in ("train", "val")] + ["test"],
        ),
    ],
)
def test_a_column_is_checked_cleaned_and_written_out(cli, column, values, names, suffix):
    table = marked(values, suffix, column)
    found = findings(cli(f"check {table} --mark {column} --json", status=1), "overlap")
    assert found[0]["rows"] == 1 and f"--mark {column}" in found[0]["fix"]
    cli(found[0]["alternative"].removeprefix("splitcli"))
    cli("check resplit")

    cli(f"apply {table} --mark {column} -o out")
    assert list(parts("out")) == names
    assert len(parts("out")[names[-1]]) == 240 // len(values)
    assert findings(cli("check out --json", status=1), "overlap")
    cli("replay out -o again")
    assert snapshot("again") == snapshot("out")

    cli(f"clean {table} --mark {column} -o cleaned")
    assert set(manifest("cleaned")["dropped"].values()) == {1}
    assert not findings(cli("check cleaned --json"), "overlap")


def test_rows_with_no_mark_are_counted_and_minus_one_always_trains(cli):
    cli("apply --mark split -o out", marked(["train", "test", ""]))
    assert manifest("out")["dropped"] == {"unmarked": 80}
    cli("apply --mark split -o folds", marked([0, 1, -1]))
    assert [len(part) for part in parts("folds").values()] == [160, 80, 160, 80]


def test_another_table_follows_a_column_by_position(cli):
    labels = write("y.csv", {"y": range(240)})
    cli("apply --mark split -o out", marked(["train", "train", "test"]), labels)
    assert list(parts("out")["test"].y) == list(range(2, 240, 3))


@pytest.mark.parametrize("values", [["train"], ["train", "../up"], ["train", "manifest"]])
def test_a_column_that_names_no_usable_parts_is_refused(cli, values):
    assert "train" in cli("apply --mark split -o out", marked(values), status=2).err
    assert not Path("out/manifest.json").exists()
