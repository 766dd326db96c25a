"""Split tables into train, validation and test sets, and check any split for leaks."""

from splitcli.errors import InputError, OutputError, SplitError, UsageError
from splitcli.version import VERSION as __version__

# Lazy, so that `splitcli --help` does not wait for NumPy and Arrow.
lazy from splitcli.api import (
    Inspection,
    Report,
    Split,
    apply,
    check,
    clean,
    inspect,
    split,
    split_table,
)

__all__ = [
    "InputError",
    "Inspection",
    "OutputError",
    "Report",
    "Split",
    "SplitError",
    "UsageError",
    "__version__",
    "apply",
    "check",
    "clean",
    "inspect",
    "split",
    "split_table",
]
