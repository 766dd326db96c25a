import random
from fractions import Fraction
from pathlib import Path

import pytest

from splitcli.sizes import apportion
from tests.helpers import manifest, numbered, sizes


@pytest.mark.parametrize(
    ("rows", "line", "expected"),
    [
        (1000, "random", [800, 200]),
        (1000, "threeway", [700, 150, 150]),
        (1000, "random --ratios 2:1:1", [500, 250, 250]),
        (1000, "threeway --ratios 99:0.5:0.5", [990, 5, 5]),
        (1000, "random --ratios 0.8,0.2", [800, 200]),
        (1000, "random --ratios 0.33/0.33/0.33", [334, 333, 333]),
        (100, "random --test-size 0.07", [93, 7]),
        (100, "random --test-size 7%", [93, 7]),
        (100, "random --test-size 7", [93, 7]),
        (10, "random --train-size 0.7", [7, 3]),
        (6, "threeway --ratios 90:5:5", [4, 1, 1]),
        (100, "random --val-size 0.1 --test-size 0.2", [70, 10, 20]),
        (100, "threeway --val-size 0.1", [75, 10, 15]),
        (100, "threeway --train-size 60", [60, 20, 20]),
        (100, "random --train-size 0.5 --val-size 20", [50, 20, 30]),
        (5, "random --ratios 1:1", [3, 2]),
    ],
)
def test_exact_sizes(cli, rows, line, expected):
    cli(line, numbered(x=range(rows)))
    assert sizes() == expected


def test_val_size_alone_gives_train_and_val(cli):
    cli("random --val-size 0.1", numbered(x=range(50)))
    assert manifest()["ratios"] == {"train": 0.9, "val": 0.1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("random --ratios 0.8:0.1", "sums to 0.9"),
        ("random --ratios 1:0", "empty"),
        ("random --ratios 1:2:3:4", "two or three"),
        ("random --test-size 1.5", "not a size"),
        ("random --test-size 0", "not a size"),
        ("random --test-size 10", "leaves nothing"),
        ("random --test-size 3d", "--time"),
        ("threeway --ratios 4:1", "three"),
        ("kfold -k 11", "can't fill"),
        ("kfold -k 1001", "1,000"),
    ],
)
def test_impossible_sizes(cli, line, cause):
    assert cause in cli(line, numbered(x=range(10)), status=2).err
    assert not Path("splits").exists()


def test_two_rows_make_no_three_parts(cli):
    assert "2 rows can't fill 3 parts" in cli("threeway", numbered(x=[1, 2]), status=2).err


def test_apportion_stays_within_a_row():
    rng = random.Random(0)
    for _ in range(500):
        weights = [Fraction(rng.randint(1, 999), 100) for _ in range(rng.randint(2, 6))]
        counts = apportion(weights, total := rng.randint(0, 10**6))
        assert sum(counts) == total
        assert all(
            abs(c - w * total / sum(weights)) < 1 for c, w in zip(counts, weights, strict=True)
        )
