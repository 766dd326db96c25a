"""The kinds of comparison that the sections speed and shapes list.

Each has a `name`, and a `measure` that yields rows for `PEER_HEADER` or `BASELINE_HEADER`.
"""

import os
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import (
    OUT,
    RUNS,
    SPLITCLI,
    WORK,
    Step,
    alternating,
    clear_output,
    keep_output,
    ours,
    ratio,
    scaled,
    typical,
)

PEER_HEADER = ["Work", "Input", "splitcli", "Peer", "Its time", "Lead", "Output size"]
BASELINE_HEADER = ["Work", "Input", "splitcli", "Against", "Its time", "Ratio"]
COLUMNS = {"random": [], "stratify": ["--target", "label"], "timeseries": ["--time", "ts"]}
STRATIFY = "stratify --target label"


class Input(NamedTuple):
    shape: str
    rows: int
    suffix: str = "csv"

    def __str__(self):
        return f"{self.shape} {self.suffix}"

    def path(self, additions=0):
        return table_file(WORK, self.shape, scaled(self.rows), self.suffix, additions)

    def size(self):
        return f"{scaled(self.rows):,} rows, {self.path().stat().st_size / 1e6:,.3g} MB"

    def runs(self):
        """A short run varies more, and costs little to repeat."""
        return 2 * RUNS + 1 if self.path().stat().st_size < 1e6 and RUNS > 1 else RUNS


class Race(NamedTuple):
    """A split beside the same split by some of peers.py. The lead is their time over ours."""

    table: Input
    line: str  # the command, and any options that the peers take too
    peers: list[str]

    @property
    def name(self):
        return f"{self.table}, `{self.line}`"

    def measure(self):
        source = self.table.path()
        job, *options = self.line.split()
        script = [sys.executable, Path(__file__).with_name("peers.py")]
        steps = [Step(ours(job, source, *COLUMNS[job], *options))]
        steps += [Step([*script, peer, job, source, OUT, *options]) for peer in self.peers]
        own, *others = alternating(steps, self.table.runs())
        first_cells = [self.name, self.table.size(), str(typical(own))]
        for peer, runs in zip(self.peers, others, strict=True):
            lead = f"**{ratio(runs, own):.2f}x**"
            output_size = f"{typical(own).written / typical(runs).written:.2f}"
            yield [*first_cells, f"`{peer}`", str(typical(runs)), lead, output_size]
            first_cells = ["", "", ""]


def _beside_baseline(name, table, runs, against, baseline):
    times = [str(typical(runs)), against, str(typical(baseline))]
    return [name, table.size(), *times, f"**{ratio(runs, baseline):.2f}**"]


class Check(NamedTuple):
    """`check` beside the split that it reads."""

    table: Input
    line: str = STRATIFY

    @property
    def name(self):
        return f"{self.table}, `check` after `{self.line.split()[0]}`"

    def measure(self):
        split = Step(ours(*self.line.split(), self.table.path()))
        splits, checks = alternating([split, Step([*SPLITCLI, "check", OUT], keep_output)])
        yield _beside_baseline(self.name, self.table, checks, "the split", splits)


class Grouped(NamedTuple):
    """A split by the 200,000 values of `batch`, beside one with no groups."""

    table: Input

    @property
    def name(self):
        return f"{self.table}, 200,000 groups"

    def measure(self):
        command = ours(*STRATIFY.split(), self.table.path())
        plain, grouped = alternating([Step(command), Step([*command, "--group", "batch"])])
        yield _beside_baseline(self.name, self.table, grouped, "no groups", plain)


class Rerun(NamedTuple):
    """The same command after 1% of rows were added, and again, beside the first split."""

    table: Input
    options: tuple = ()  # for the reruns alone

    @property
    def name(self):
        return f"{self.table}, rerun" + (f" with `{self.options[0]}`" if self.options else "")

    def measure(self):
        source = WORK / f"growing.{self.table.suffix}"
        command = ours(*STRATIFY.split(), source)
        steps = [Step(command, partial(self._grow, source, 0))]
        for additions in (1, 2):
            steps.append(Step([*command, *self.options], partial(self._grow, source, additions)))
        first, second, third = alternating(steps)
        yield _beside_baseline(self.name, self.table, second, "the first split", first)
        name = f"{self.name} again, with a ledger"
        yield _beside_baseline(name, self.table, third, "the first split", first)

    def _grow(self, source, additions):
        if not additions:
            clear_output()
        source.unlink(missing_ok=True)
        os.link(self.table.path(additions), source)
