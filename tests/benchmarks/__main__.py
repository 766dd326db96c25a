"""python -m tests.benchmarks [speed] [growth] [features] [audit] [rivals] [balance] [huge]"""

import compileall
import importlib
import sys

from tests.benchmarks.timing import ROOT

compileall.compile_dir(ROOT / "splitcli", quiet=1)  # as an installed package is
for name in sys.argv[1:] or ["speed", "growth", "features", "audit", "rivals", "balance"]:
    importlib.import_module(f"tests.benchmarks.{name}").run()
