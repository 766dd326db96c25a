"""The keyword arguments of the Python API. Each means what the flag of that name does."""

from collections.abc import Sequence
from datetime import timedelta
from os import PathLike
from typing import Literal, TypedDict

Columns = str | Sequence[str]
Size = str | float | timedelta


class SharedOptions(TypedDict, total=False):
    target: Columns
    bins: int
    multilabel: bool
    label_sep: str
    group: Columns
    independent: bool
    ignore: Columns
    time: Columns
    time_format: str
    per: str
    header: bool
    delimiter: str
    encoding: str
    skip_rows: int
    header_rows: int
    no_quotes: bool
    decimal: Literal[".", ","]


class SplitOptions(SharedOptions, total=False):
    seed: int
    random_state: int
    ratios: str | Sequence[float]
    train_size: Size
    val_size: Size
    test_size: Size
    balance: Columns
    min_per_class: int
    duplicates: Literal["together", "similar", "spread", "drop"]
    cutoff: object  # one time or two, each as text, a number or a date
    gap: Size
    label_end: str
    folds: int
    window: Size
    repeats: int
    leave_one_out: bool
    key: str
    extend: str | PathLike[str]
    id: str
    like_sklearn: bool
    order: Literal["shuffle", "input", "time"]
    mark: str
    format: Literal["csv", "tsv", "parquet", "jsonl"]


class CheckOptions(SharedOptions, total=False):
    strict: bool
    fail_on: Columns
    skip: Columns
    max_overlap: Size
    deep: bool
    cluster: str
