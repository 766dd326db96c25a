"""The rows and the order that `train_test_split` gives, by calling it."""

import io
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.model_selection import train_test_split

from splitcli.arrays.bridge import Array
from splitcli.engine.plan import DROPS, Plan
from splitcli.errors import UsageError
from splitcli.formats.base import Batch
from splitcli.formats.table import Table
from splitcli.recipe import ROLES, Recipe
from splitcli.sizes import Size


def _frame(names: tuple[str, ...], batch: Batch) -> Any:
    if batch.source.types:
        return pa.table(batch.columns(names), names=list(names)).to_pandas()
    cells = (
        [(cell or b"").decode(errors="replace") for cell in c.to_pylist()]
        for c in map(_bytes, batch.columns(names))
    )
    return pd.DataFrame(dict(zip(names, cells, strict=True)))


def _bytes(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.binary())


def _labels(table: Table, names: tuple[str, ...]) -> Any:
    """As pandas would type them: scikit-learn's draw depends on how the classes sort."""
    frame = pd.concat(table.read(names, partial(_frame, names)), ignore_index=True)
    if not table.sources[0].types:
        frame = pd.read_csv(io.StringIO(frame.to_csv(index=False)), skip_blank_lines=False)
    return frame.iloc[:, 0] if len(names) == 1 else frame


def _argument(size: Size | None) -> float | int | None:
    return size and (float(size.amount) if size.unit == "share" else int(size.amount))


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
            raise UsageError("--like-sklearn needs val and test both as shares, or both as rows.")
        if val and test:
            first, rest = split(rows, train, test._replace(amount=val.amount + test.amount))
        else:
            first, rest = split(rows, train, None)
        left = (
            val.amount + test.amount
            if val and test
            else 1 - (train.amount if train and train.unit == "share" else 0)
        )
        val, test = (
            s and s._replace(amount=s.amount / left) if s and s.unit == "share" else s for s in held
        )
        if not (val or test):
            test = Size(left / left / 2, "share")
        parts = [first, *split(rest, None if test else val, test)]
    codes = np.full(table.rows, DROPS["unused"], np.int8)
    for name, part in zip(sizes, parts, strict=True):
        codes[part] = ROLES.index(name)
    plan = Plan.hold_out(codes, list(sizes))
    plan.order = np.concatenate([*parts, np.flatnonzero(codes < 0)])
    return plan
