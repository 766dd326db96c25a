"""python -m tests.benchmarks [SECTION ...], where a section is a module of this package.

timing.py lists the settings.
"""

import compileall
import importlib
import sys

from tests.benchmarks.timing import FAILED, ROOT

SECTIONS = [
    "speed",
    "shapes",
    "commands",
    "growth",
    "features",
    "honesty",
    "audit",
    "rivals",
    "contamination",
    "balance",
]

compileall.compile_dir(ROOT / "splitcli", quiet=1)  # as an installed package is
for name in sys.argv[1:] or SECTIONS:
    importlib.import_module(f"tests.benchmarks.{name}").run()
if FAILED:
    sys.exit(f"Could not measure: {'; '.join(FAILED)}")
