"""Timing whole processes, and printing the results as Markdown.

These variables can be set in the environment, or given to `make bench`:

SPLITCLI_BENCH_DIR    where the generated tables are kept from one run to the next
SPLITCLI_BENCH_RUNS   how many times each command runs (3)
SPLITCLI_BENCH_ROWS   a pattern; only rows whose names contain a match are measured
SPLITCLI_BENCH_SCALE  a factor for the tables' sizes, to try the benchmark out (1)

The last two apply to the sections speed, shapes and commands.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
REAL = ROOT.parent / "shared" / "data" / "real"
WORK = Path(os.environ.get("SPLITCLI_BENCH_DIR", Path(tempfile.gettempdir()) / "splitcli-bench"))
RUNS = int(os.environ.get("SPLITCLI_BENCH_RUNS", "3"))
ROWS = os.environ.get("SPLITCLI_BENCH_ROWS", "")
SCALE = float(os.environ.get("SPLITCLI_BENCH_SCALE", "1"))
OUT = WORK / "out"
SPLITCLI = [sys.executable, "-m", "splitcli"]
FAILED = []  # the names of the cases that could not be measured
# A child's peak memory starts from its parent's, so a small process does the starting.
_STOPWATCH = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
sys.exit(status)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    written: int

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def clear_output():
    shutil.rmtree(OUT, ignore_errors=True)


def keep_output():
    """Leave what the step before wrote."""


class Step(NamedTuple):
    """A command to time, and what to do first, off the clock."""

    command: list
    prepare: Callable[[], None] = clear_output


def once(command, fresh=True):
    if fresh:
        clear_output()
    done = subprocess.run(
        [sys.executable, "-Sc", _STOPWATCH, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited with {done.returncode}:\n{done.stderr}")
    written = sum(file.stat().st_size for file in OUT.rglob("*") if file.is_file())
    return Run(*map(float, done.stdout.split()), written)


def alternating(steps, runs=RUNS):
    """Run the steps in turn, `runs` times over. Returns each step's list of runs."""
    results = [[] for _ in steps]
    for _ in range(runs):
        for step, own in zip(steps, results, strict=True):
            step.prepare()
            own.append(once(step.command, fresh=False))
    return results


def typical(runs):
    """The median time, with the highest peak of memory."""
    seconds = median(run.seconds for run in runs)
    return Run(seconds, max(run.megabytes for run in runs), runs[-1].written)


def ratio(runs, others):
    """The median of each run's time over that of its neighbour among `others`."""
    return median(run.seconds / other.seconds for run, other in zip(runs, others, strict=True))


def medians(commands):
    """Each command's typical run, when they take turns."""
    return [typical(runs) for runs in alternating([Step(command) for command in commands])]


def scaled(rows):
    return max(min(rows, 200), round(rows * SCALE))


def measured(cases):
    """The table rows of the cases that were asked for. One that fails does not stop the rest."""
    for case in cases:
        if not re.search(ROWS, case.name):
            continue
        try:
            yield from case.measure()
        except RuntimeError as error:
            print(error, file=sys.stderr)
            FAILED.append(case.name)
            yield [case.name, "failed"]


def ours(*arguments):
    return [*SPLITCLI, *arguments, "-o", OUT]


def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
