"""The rows and the order that `train_test_split` gives, by calling it."""

import io
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.model_selection import train_test_split

from splitcli.arrays.text import as_text
from splitcli.arrays.types import Array
from splitcli.engine.plan import DROPS, Plan
from splitcli.errors import UsageError
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.parts import ROLES
from splitcli.recipe import Recipe
from splitcli.sizes import Size


def _frame(names: tuple[str, ...], batch: Batch) -> Any:
    if batch.source.types:
        return pa.table(batch.columns(names), names=list(names)).to_pandas()
    cells = (as_text(column).to_pylist() for column in batch.columns(names))
    return pd.DataFrame(dict(zip(names, cells, strict=True)))


def _labels(table: Table, names: tuple[str, ...]) -> Any:
    """As pandas would type them: scikit-learn's draw depends on how the classes sort."""
    frame = pd.concat(table.read(names, partial(_frame, names)), ignore_index=True)
    if not table.sources[0].types:
        frame = pd.read_csv(io.StringIO(frame.to_csv(index=False)), skip_blank_lines=False)
    return frame.iloc[:, 0] if len(names) == 1 else frame


def _argument(size: Size | None) -> float | int | None:
    return size and (float(size.amount) if size.unit == "share" else int(size.amount))


def _second_call(train: Size | None, val: Size | None, test: Size | None) -> list[Size | None]:
    """The sizes of val and test within the rows that the first call held out."""
    if not (given := test or val):
        return [None, Size(Fraction(1, 2), "share")]
    if given.unit == "share":
        if not (val and test) and not (train and train.unit == "share"):
            raise UsageError("--like-sklearn needs the sizes all as shares, or all as rows.")
        held = val.amount + test.amount if val and test else 1 - (train.amount if train else 0)
        given = given._replace(amount=given.amount / held)
    return [None, given] if test else [given, None]


def like_sklearn(table: Table, recipe: Recipe) -> Plan:
    sizes = recipe.part_sizes()
    labels = _labels(table, recipe.target) if recipe.stratified else None

    def split(rows: Array, train: Size | None, test: Size | None) -> list[Array]:
        try:
            parts: list[Array] = train_test_split(
                rows,
                train_size=_argument(train),
                test_size=_argument(test),
                random_state=recipe.random_seed,
                stratify=None if labels is None else labels.iloc[rows],
            )
        except (TypeError, ValueError) as error:
            raise UsageError(f"--like-sklearn: scikit-learn says: {error}") from None
        return parts

    train, *held = sizes.values()
    rows, train = np.arange(table.rows), None if recipe.ratios else train
    if len(held) == 1:
        parts = split(rows, train, held[0])
    else:
        val, test = held
        if val and test and val.unit != test.unit:
            raise UsageError("--like-sklearn needs the sizes all as shares, or all as rows.")
        both = test._replace(amount=val.amount + test.amount) if val and test else None
        first, rest = split(rows, train, both)
        parts = [first, *split(rest, *_second_call(train, val, test))]
    codes = np.full(table.rows, DROPS["unused"], np.int8)
    for name, part in zip(sizes, parts, strict=True):
        codes[part] = ROLES.index(name)
    plan = Plan.hold_out(codes, list(sizes))
    plan.order = np.concatenate([*parts, np.flatnonzero(codes < 0)])
    return plan
