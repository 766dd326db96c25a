"""Split tables into train, validation and test sets, and check any split for leaks."""

from typing import TYPE_CHECKING, Any

from splitcli.errors import InputError, OutputError, SplitError, UsageError
from splitcli.version import VERSION as __version__

if TYPE_CHECKING:
    from splitcli.api import (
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


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `splitcli --help` does not wait for NumPy and Arrow.
    if name not in __all__:
        raise AttributeError(f"module 'splitcli' has no attribute {name!r}")
    from splitcli import api

    return getattr(api, name)
