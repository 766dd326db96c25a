import random
from pathlib import Path

import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

from tests.helpers import numbered, parts


def table(labels):
    return pd.read_csv(numbered(y=random.Random(0).choices(labels, k=103)))


def ids(frames):
    return [list(frame.id) for frame in frames]


@pytest.mark.parametrize("labels", [["b", "a", "C"], [10, 9, 2], ["1.5", "10", "2.50"]])
@pytest.mark.parametrize("seed", [0, 42])
@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("", {"test_size": 0.2}),
        ("--test-size 0.07", {"test_size": 0.07}),
        ("--test-size 11", {"test_size": 11}),
        ("--train-size 0.7", {"train_size": 0.7}),
        ("--train-size 0.5 --test-size 0.3", {"train_size": 0.5, "test_size": 0.3}),
        ("--ratios 3:1", {"test_size": 0.25}),
    ],
)
def test_same_rows_in_the_same_order(cli, labels, seed, options, arguments):
    frame = table(labels)
    for command, stratify in (("random", None), ("stratify", frame.y)):
        cli(f"{command} data.csv --target y --like-sklearn --random-state {seed} --force {options}")
        assert ids(parts().values()) == ids(
            train_test_split(frame, random_state=seed, stratify=stratify, **arguments)
        )


def test_three_parts_are_two_calls(cli):
    frame = table("ab")
    cli("threeway data.csv --target y --like-sklearn --val-size 0.1 --test-size 0.2")
    train, rest = train_test_split(frame, test_size=0.3, random_state=42, stratify=frame.y)
    held = train_test_split(rest, test_size=2 / 3, random_state=42, stratify=rest.y)
    assert ids(parts().values()) == ids([train, *held])


def test_rows_count_as_pandas_counts_them(cli):
    Path("data.csv").write_text("id,y\n1,a\n\n,\n" + "".join(f"{n},b\n" for n in range(2, 20)))
    cli("random data.csv --like-sklearn")
    expected = train_test_split(pd.read_csv("data.csv"), test_size=0.2, random_state=42)[1]
    assert pd.read_csv("splits/test.csv").id.fillna(0).tolist() == expected.id.fillna(0).tolist()


def test_its_errors_are_ours(cli):
    assert (
        "scikit-learn"
        in cli("stratify --target y --like-sklearn", numbered(y=list("aaaab")), status=2).err
    )
