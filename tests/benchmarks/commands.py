"""Ten times the rows in `inspect`, `clean`, `apply`, the expressions and `model_selection`."""

import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import (
    SPLITCLI,
    WORK,
    Step,
    alternating,
    measured,
    once,
    ours,
    print_table,
    ratio,
    scaled,
    typical,
)

SIZES = [scaled(100_000), 10 * scaled(100_000)]
TRAIN_TEST_SPLIT = """
import sys, numpy
from splitcli.model_selection import train_test_split
rng = numpy.random.default_rng(0)
X, y = rng.normal(size=(int(sys.argv[1]), 10)), rng.integers(0, 4, int(sys.argv[1]))
train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
"""


class Growth(NamedTuple):
    name: str
    command: Callable[[int], list]  # for a number of rows

    def measure(self):
        small, large = alternating([Step(self.command(rows)) for rows in SIZES])
        yield [self.name, str(typical(small)), str(typical(large)), f"{ratio(large, small):.1f}"]


def stored_split(shape, rows, *options):
    folder = WORK / f"split-{shape}-{rows}"
    shutil.rmtree(folder, ignore_errors=True)
    once([*SPLITCLI, "random", table_file(WORK, shape, rows), *options, "-o", folder])
    return folder


def inspect(rows):
    return [*SPLITCLI, "inspect", table_file(WORK, "tall", rows), "--target", "label"]


def clean(rows):
    return ours("clean", stored_split("repeats", rows, "--duplicates", "spread"))


def apply(rows):
    return ours("apply", stored_split("tall", rows), table_file(WORK, "tall", rows), "--on", "id")


def grouped_by(expression):
    def command(rows):
        return ours("random", table_file(WORK, "places", rows), "--group", expression)

    return Growth(f"`--group {expression}`", command)


def train_test_split(rows):
    return [sys.executable, "-c", TRAIN_TEST_SPLIT, rows]


CASES = [
    Growth("`inspect --target label`", inspect),
    Growth("`clean`, with copies across parts", clean),
    Growth("`apply --on id`", apply),
    grouped_by("grid(lat,lon,25km)"),
    grouped_by("match(file,^(.+)_tile)"),
    Growth("`model_selection.train_test_split`, with imports", train_test_split),
]


def run():
    print_table(["Work", *(f"{rows:,} rows" for rows in SIZES), "Ratio"], measured(CASES))
