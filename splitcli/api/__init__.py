"""The Python API. It runs the command's own pipeline, raises `SplitError` and prints nothing."""

from splitcli.api.calls import apply, check, clean, inspect, split, split_table
from splitcli.api.results import Inspection, Report, Split

__all__ = [
    "Inspection",
    "Report",
    "Split",
    "apply",
    "check",
    "clean",
    "inspect",
    "split",
    "split_table",
]
