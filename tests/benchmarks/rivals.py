"""The default audit beside two other checkers, which live in an environment with pandas 2."""

import os

from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import OUT, ROOT, SPLITCLI, WORK, once, ours, print_table

BIN = ROOT / ".venv-rivals" / "bin"
EVIDENTLY = """
import sys, pandas
from evidently import Report
from evidently.presets import DataDriftPreset
train, test = (pandas.read_csv(path).drop(columns=["id", "batch", "ts"]) for path in sys.argv[1:])
Report([DataDriftPreset()]).run(test, train)
"""


def run():
    os.environ |= {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
    once(ours("stratify", table_file(WORK, "tall", 1_000_000), "--target", "label"))
    parts = OUT / "train.csv", OUT / "test.csv"
    commands = {
        "splitcli, every default check": [*SPLITCLI, "check", OUT],
        "splitcheck, overlap": [BIN / "splitcheck", "check", *parts],
        "Evidently, drift without the ids and the time": [BIN / "python", "-c", EVIDENTLY, *parts],
    }
    runs = {name: once(command, fresh=False) for name, command in commands.items()}
    rows = (
        [name, f"{run.seconds:.2f} s", f"{run.megabytes:,.0f} MB"] for name, run in runs.items()
    )
    print_table(["1,000,000 rows", "Time", "Peak memory"], rows)
