"""`inspect`, `clean`, `apply`, the expressions and `model_selection`, small and large.

Each goes through the command, and through the API in this process, so without its imports.
"""

import shutil
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

import splitcli
from splitcli import model_selection
from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import (
    OUT,
    RUNS,
    SPLITCLI,
    WORK,
    Step,
    alternating,
    clear_output,
    measured,
    once,
    ours,
    print_table,
    ratio,
    scaled,
    typical,
)

SIZES = [scaled(1000), scaled(200_000), 10 * scaled(200_000)]
TRAIN_TEST_SPLIT = """
import sys, numpy
from splitcli.model_selection import train_test_split
rng = numpy.random.default_rng(0)
X, y = rng.normal(size=(int(sys.argv[1]), 10)), rng.integers(0, 4, int(sys.argv[1]))
train_test_split(X, y, test_size=0.2, random_state=0, stratify=y)
"""


class Work(NamedTuple):
    command: list
    call: Callable[[], object]  # the same through the API


class Growth(NamedTuple):
    name: str
    work: Callable[[int], Work]  # for a number of rows

    def measure(self):
        works = [self.work(rows) for rows in SIZES]
        runs = alternating([Step(work.command) for work in works])
        growth = f"{ratio(runs[2], runs[1]):.1f}"
        yield [self.name, "command", *(str(typical(own)) for own in runs), growth]
        seconds = [median(seconds_of(work.call) for _ in range(RUNS)) for work in works]
        yield ["", "API", *(f"{one:.2f} s" for one in seconds), f"{seconds[2] / seconds[1]:.1f}"]


def seconds_of(call):
    clear_output()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def stored_split(shape, rows, *options):
    folder = WORK / f"split-{shape}-{rows}"
    shutil.rmtree(folder, ignore_errors=True)
    once([*SPLITCLI, "random", table_file(WORK, shape, rows), *options, "-o", folder])
    return folder


def inspect(rows):
    source = table_file(WORK, "places", rows)
    frame = pd.read_csv(source)
    command = [*SPLITCLI, "inspect", source, "--target", "label"]
    return Work(command, lambda: splitcli.inspect(frame, target="label"))


def clean(rows):
    split = stored_split("repeats", rows, "--duplicates", "spread")
    return Work(ours("clean", split), lambda: splitcli.clean(split, out=OUT))


def apply(**options):
    def work(rows):
        split, source = stored_split("tall", rows), table_file(WORK, "tall", rows)
        flags = [word for name, value in options.items() for word in (f"--{name}", value)]
        command = ours("apply", split, source, *flags)
        return Work(command, lambda: splitcli.apply(split, source, out=OUT, **options))

    return work


def grouped_by(expression):
    def work(rows):
        source = table_file(WORK, "places", rows)
        frame = pd.read_csv(source)
        command = ours("random", source, "--group", expression)
        return Work(command, lambda: splitcli.split_table(frame, group=expression))

    return Growth(f"`--group {expression}`", work)


def train_test_split(rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 10)), rng.integers(0, 4, rows)
    return Work(
        [sys.executable, "-c", TRAIN_TEST_SPLIT, rows],
        lambda: model_selection.train_test_split(X, y, test_size=0.2, random_state=0, stratify=y),
    )


CASES = [
    Growth("`inspect --target label`", inspect),
    Growth("`clean`, with copies across parts", clean),
    Growth("`apply`", apply()),
    Growth("`apply --on id`", apply(on="id")),
    grouped_by("grid(lat,lon,25km)"),
    grouped_by("match(file,^(.+)_tile)"),
    Growth("`model_selection.train_test_split`", train_test_split),
]


def run():
    header = ["Work", "Through", *(f"{rows:,} rows" for rows in SIZES), "Ten times the rows"]
    print_table(header, measured(CASES))
