"""python -m tests.benchmarks [SECTION ...], where a section is a module of this package."""

import compileall
import importlib
import sys

from tests.benchmarks.timing import ROOT

compileall.compile_dir(ROOT / "splitcli", quiet=1)  # as an installed package is
for name in sys.argv[1:] or [
    "speed",
    "growth",
    "features",
    "honesty",
    "audit",
    "rivals",
    "balance",
]:
    importlib.import_module(f"tests.benchmarks.{name}").run()
