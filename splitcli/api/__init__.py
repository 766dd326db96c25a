"""The Python API. It runs the command's own pipeline, raises `SplitError` and prints nothing."""

from splitcli.api.calls import check, split, split_table
from splitcli.api.results import Report, Split

__all__ = ["Report", "Split", "check", "split", "split_table"]
