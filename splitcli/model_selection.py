"""Stand-ins for scikit-learn's splitters that keep copies, groups and entities in one part.

Each surveys X for rows that belong together, and then hands the pipeline a table of just those
sets, the target and the rows' positions. scikit-learn's own code checks the arguments and
rounds the sizes, so a script gets the errors and sizes that it is used to.
"""

import warnings
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sklearn import model_selection
from sklearn.utils import _safe_indexing, check_random_state, indexable

from splitcli.api.calls import part_positions
from splitcli.api.features import equal_rows, feature_table, is_numeric_vector, target_column
from splitcli.api.tables import is_table, open_tables, take_rows
from splitcli.api.ties import Found, can_fill, survey_arrays
from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import Array, RowIds
from splitcli.commands.split import decide
from splitcli.errors import UsageError
from splitcli.inferred import Inferred
from splitcli.parts import Part
from splitcli.recipe import Recipe

__all__ = ["KFold", "LeakWarning", "TimeSeriesSplit", "train_test_split"]


class LeakWarning(UserWarning):
    """Rows depend on each other in a way that the split asked for can't honour."""


class _Units(NamedTuple):
    """The sets of rows that must stay together."""

    component_ids: RowIds  # (rows,): the first row of each row's set
    are_groups: bool  # or else only copies


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: Any = None,
    shuffle: bool = True,
    stratify: Any = None,
    groups: Any = None,
) -> list[Any]:
    """Split arrays into train and test: `[X_train, X_test, y_train, y_test, ...]`.

    The arguments are scikit-learn's. `stratify` may also be continuous, and rows that share a
    value of `groups` stay in one part. Both have shape (rows,) or (rows, columns).
    """
    if not arrays:
        raise ValueError("At least one array required as input")
    if stratify is not None and not shuffle:
        raise ValueError("Stratified train/test split is not implemented for shuffle=False")
    *inputs, stratify, groups = indexable(*arrays, stratify, groups)
    rows = _length(inputs[0])
    train_rows, test_rows = map(
        len,
        model_selection.train_test_split(
            np.arange(rows), test_size=test_size, train_size=train_size, shuffle=False
        ),
    )
    X, y = _features_and_labels(inputs)
    target = _target(y) if stratify is None else target_column(stratify, as_classes=True)
    # Rows that are not shuffled are usually in order of time, where entities are meant to recur.
    find_entities = shuffle and groups is None and is_table(X)
    found = survey_arrays(feature_table(X), target, find_entities)
    units = _units(rows, found, groups, parts=2, is_shuffled=shuffle)

    if shuffle:
        sizes = {"train_size": train_rows, "test_size": test_rows}
        strata = None if stratify is None else target
        command = "random" if strata is None else "stratify"
        parts = _draw(units, strata, command=command, seed=_seed(random_state), **sizes)
        train, test = parts["train"], parts["test"]
    elif train_rows + test_rows == rows:
        train, test = _cut(units, train_size=train_rows).values()
    else:
        train, test, _ = _cut(units, train_size=train_rows, val_size=test_rows).values()
    return [_take(array, positions) for array in inputs for positions in (train, test)]


class KFold(model_selection.KFold):  # type: ignore[misc]
    """K-fold cross-validation that keeps copies, `groups` and a DataFrame's entities in one fold.

    With `shuffle`, folds are stratified by y. Without it they are consecutive, and rows that
    belong together go to the fold of the first of them.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's train and test positions, ascending."""
        X, y, groups = indexable(X, y, groups)
        rows, folds = _length(X), self.n_splits
        next(model_selection.KFold(folds).split(X))  # raises if the rows are too few
        target = _target(y)
        found = survey_arrays(
            feature_table(X), target, find_entities=groups is None and is_table(X)
        )
        if not self.shuffle:
            found = found._replace(series=None)
        units = _units(rows, found, groups, folds, self.shuffle)
        if self.shuffle:
            seed = _seed(self.random_state)
            parts = _draw(units, target, command="kfold", folds=folds, seed=seed, order="input")
            tests = [parts[Part.of_fold(fold + 1, "val")] for fold in range(folds)]
        else:
            parts = _cut(units, folds=folds - 1)
            tests = [
                parts[Part.of_fold(1, "train")],
                *(parts[Part.of_fold(at, "val")] for at in range(1, folds)),
            ]
        for test in tests:
            yield np.delete(np.arange(rows), test), test


class TimeSeriesSplit(model_selection.TimeSeriesSplit):  # type: ignore[misc]
    """Walk-forward folds over rows that are in order of time, cut where scikit-learn cuts them.

    A test row is left out if train has a copy of it, or a row of the same one of `groups`.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield each fold's train and test positions, ascending."""
        X, y, groups = indexable(X, y, groups)
        rows = _length(X)
        test_rows = len(next(super().split(X))[1])  # raises if the rows are too few
        copies = survey_arrays(feature_table(X), _target(y), find_entities=False).copies
        options = {
            "folds": self.n_splits,
            "val_size": test_rows,
            "gap": self.gap or None,
            "window": self.max_train_size + self.gap if self.max_train_size else None,
        }
        group_ids = None if groups is None else equal_rows(groups, missing_is_a_value=False)
        parts = _walk_forward(rows, {"groups": group_ids, "copies of a row": copies}, options)
        for fold in range(1, self.n_splits + 1):
            yield parts[Part.of_fold(fold, "train")], parts[Part.of_fold(fold, "val")]


def _length(array: Any) -> int:
    return int(array.shape[0]) if hasattr(array, "shape") else len(array)


def _features_and_labels(arrays: list[Any]) -> tuple[Any, Any]:
    """X is the first array that is more than a vector of numbers, and y the one after it."""
    at = next((at for at, array in enumerate(arrays) if not is_numeric_vector(array)), 0)
    return arrays[at], arrays[at + 1] if at + 1 < len(arrays) else None


def _target(y: Any) -> pa.Array | pa.ChunkedArray | None:
    """y as a column if it has one value for each row, and so is no image or set of outputs."""
    if y is None:
        return None
    shape = getattr(y, "shape", None)
    is_one_column = np.isscalar(y[0]) if shape is None else tuple(shape[1:]) in ((), (1,))
    return target_column(y, as_classes=False) if is_one_column else None


def _seed(random_state: Any) -> int:
    """An int is the seed itself, as in `split_table`. None draws from NumPy's global state."""
    generator = check_random_state(random_state)
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(generator.randint(2**31 - 1))


def _warn(message: str) -> None:
    warnings.warn(message, LeakWarning, stacklevel=4)  # the line that asked for the split


def _units(rows: int, found: Found, groups: Any, parts: int, is_shuffled: bool) -> _Units:
    """`groups` always stay whole, and what the survey found does if the parts can be filled."""
    component_ids = None
    if groups is not None:
        component_ids = equal_rows(groups, missing_is_a_value=False)
        if not can_fill(component_ids, None, parts):
            raise ValueError(
                f"Cannot fill {parts} parts with {len(np.unique(component_ids))} groups."
            )
    elif found.entities is not None and can_fill(found.entities, None, parts):
        component_ids = found.entities
    elif found.entities is not None:
        _warn(f"{found.entity_names} has too few values to fill {parts} parts, so they are parted.")
    are_groups = component_ids is not None

    if found.copies is not None:
        both = merge_components(component_ids, found.copies)
        if both is not None and can_fill(both, component_ids, parts):
            component_ids = both
        elif are_groups:
            _warn("Copies of rows link too many groups to keep together, so some are parted.")
        else:
            _warn(f"Too few rows are distinct to fill {parts} parts, so copies are parted.")
    elif found.repeats is not None and is_shuffled and not are_groups:
        component_ids = found.repeats if can_fill(found.repeats, None, parts) else None
    if found.series:
        _warn(
            f"Rows that follow each other in {found.series!r} have nearly the same target, so a "
            "shuffle leaks. Sort by it, and give shuffle=False or use TimeSeriesSplit."
        )
    return _Units(
        np.arange(rows, dtype=np.int32) if component_ids is None else component_ids, are_groups
    )


def _decide(columns: Mapping[str, Any], **options: Any) -> dict[str, Array]:
    """Each part's positions. Rows that are equal in the column `set` stay together."""
    others = [name for name in columns if name != "set"]
    recipe = Recipe.of({"independent": True, "duplicates": "together", "ignore": others, **options})
    table = open_tables({"X": pa.table(dict(columns))})
    plan = decide(table, recipe, Inferred()).plan
    positions = part_positions(recipe, plan, table.rows)
    return {name: rows.astype(np.intp) for name, rows in positions.items()}


def _draw(
    units: _Units, strata: pa.Array | pa.ChunkedArray | None, **options: Any
) -> dict[str, Array]:
    """Parts that are drawn at random, and stratified if there are `strata`."""
    columns = {"set": units.component_ids}
    if units.are_groups:
        options |= {"group": "set", "duplicates": "spread"}
    if strata is not None:
        columns["y"] = strata
        options["target"] = "y"
    return _decide(columns, **options)


def _cut(units: _Units, **sizes: Any) -> dict[str, Array]:
    """Consecutive parts. A set's first row serves as its time, since no cut parts an instant."""
    by_time = {"command": "timeseries", "time": "set", "order": "input"}
    return _decide({"set": units.component_ids}, **by_time, **sizes)


def _walk_forward(
    rows: int, ties: Mapping[str, RowIds | None], options: Mapping[str, Any]
) -> dict[str, Array]:
    """Folds by position, which honour as many of the `ties` as leave rows to test on."""
    positions = np.arange(rows, dtype=np.int32)
    kept = {what: sets for what, sets in ties.items() if sets is not None}
    while True:
        columns = {"position": positions, "set": kept.get("copies of a row", positions)}
        grouping = {}
        if "groups" in kept:
            columns["group"] = kept["groups"]
            grouping = {"group": "group"}
        try:
            return _decide(columns, command="timeseries", time="position", **grouping, **options)
        except UsageError:
            if not kept:
                raise
        given_up = next(iter(kept))
        del kept[given_up]
        _warn(f"The same {given_up} recur over time too often to be left out of the test rows.")


def _take(array: Any, positions: Array) -> Any:
    if isinstance(array, pa.Table | pa.RecordBatch):
        return take_rows(array, positions)
    if isinstance(array, pa.Array | pa.ChunkedArray):
        return array.take(positions)
    return _safe_indexing(array, positions)
