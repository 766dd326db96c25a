"""scikit-learn's X and y as Arrow columns, in which the survey can look for dependent rows.

A table keeps its columns, and text stays text. A numeric array has no names to go by and may be
very wide, so each of its rows becomes a few hashes, each of a block of its columns. Several
blocks, and not one, let the survey tell copies from rows that are equal by chance.
"""

from itertools import pairwise
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from splitcli.api.tables import as_arrow, as_column, is_table
from splitcli.arrays.hashing import hash_words, mix
from splitcli.arrays.sorting import components_by_hash
from splitcli.arrays.types import Array, Hashes, RowIds

_BLOCKS = 8
_HASHED_CELLS = 1 << 16  # hashed at a time, so that they stay in the processor's cache
_MOST_NUMERIC_COLUMNS = 200  # of a pandas DataFrame; beyond that they are hashed like an array


def _cell_hashes(cells: Array, column_hashes: Hashes) -> Hashes:
    """Hash numbers with the hashes of their columns, which broadcast to the shape of `cells`."""
    if cells.dtype.kind == "f":
        words = np.add(cells, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
        words ^= words >> 32  # a round number's low bits are all zero
    else:
        words = cells.astype(np.uint64)
    words += column_hashes
    return mix(words)


def _dense_hashes(matrix: Array) -> Hashes:
    """From numbers of shape (rows, ...), uint64 of shape (rows, blocks)."""
    width = matrix[0].size
    starts = np.unique(np.arange(_BLOCKS) * width // _BLOCKS)
    column_hashes = hash_words(np.arange(width))[0]
    hashes = np.empty((len(matrix), len(starts)), np.uint64)
    step = max(1, _HASHED_CELLS // width)
    for first in range(0, len(matrix), step):
        cells = _cell_hashes(matrix[first : first + step].reshape(-1, width), column_hashes)
        hashes[first : first + step] = np.add.reduceat(cells, starts, axis=1)
    return hashes


def _sparse_hashes(matrix: Any) -> Hashes:
    """From a sparse matrix, uint64 of shape (rows, blocks). Stored zeros count for nothing."""
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows = matrix.shape[0]
    hashes = np.zeros(rows * _BLOCKS, np.uint64)
    step = max(1, _HASHED_CELLS * rows // max(1, matrix.nnz))
    for first, last in pairwise([*range(0, rows, step), rows]):
        offsets = matrix.indptr[first : last + 1]
        values, columns = (of[offsets[0] : offsets[-1]] for of in (matrix.data, matrix.indices))
        cells = _cell_hashes(values.real, hash_words(columns)[0])
        cells[values == 0] = 0
        slots = np.repeat(np.arange(first, last) * _BLOCKS, np.diff(offsets)) + columns % _BLOCKS
        np.add.at(hashes, slots, cells)
    return hashes.reshape(rows, _BLOCKS)


def _hash_table(hashes: Hashes) -> pa.Table:
    """As fractions, which the survey takes for measurements and never for ids or times."""
    columns = [(block >> 11) / 2**53 for block in hashes.T]
    return pa.table(columns, names=[f"block {at}" for at in range(len(columns))])


def _frame_table(frame: pd.DataFrame) -> pa.Table:
    """A DataFrame's columns. If numeric ones are many, all but those at its ends are hashed."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if repeating := [name for name in named if not frame.index.get_level_values(name).is_unique]:
        frame = frame.reset_index(repeating)  # such a level may name an entity
    kinds = list(frame.dtypes)
    numeric = [
        at for at, kind in enumerate(kinds) if isinstance(kind, np.dtype) and kind.kind in "biuf"
    ]
    if len(numeric) <= _MOST_NUMERIC_COLUMNS:
        return as_arrow(frame)
    hashed = [at for at in numeric[20:-20] if not str(frame.columns[at]).lower().endswith("id")]
    table = as_arrow(frame.iloc[:, np.setdiff1d(np.arange(len(kinds)), hashed)])
    if hashed:
        blocks = _hash_table(_dense_hashes(frame.iloc[:, hashed].to_numpy(np.float64)))
        for name, column in zip(blocks.column_names, blocks.columns, strict=True):
            table = table.append_column(name, column)
    return table


def _as_numpy(values: Any) -> Array:
    """Any array or sequence. Items that make no regular array of numbers stay objects."""
    if hasattr(values, "__array__"):
        return np.asarray(values)
    items = [values[at] for at in range(len(values))]
    first = items[0]
    if isinstance(first, list | tuple) and first:
        first = first[0]
    if isinstance(first, Number | np.ndarray | np.bool_):
        try:
            return np.asarray(items)
        except ValueError:  # they differ in length
            pass
    return np.fromiter(items, object, len(items))


def feature_table(X: Any) -> pa.Table:
    """Columns in which two rows are equal if they are equal in X. It may have none."""
    if isinstance(X, pd.DataFrame):
        return _frame_table(X)
    if is_table(X):
        return as_arrow(X)
    if sparse.issparse(X):
        return _hash_table(_sparse_hashes(X.reshape(X.shape[0], -1)))
    array = _as_numpy(X)
    if not array.size:
        return pa.table({})
    if array.dtype.kind in "biuf":
        return _hash_table(_dense_hashes(array))
    if array.dtype.names:
        return as_arrow(pd.DataFrame({name: list(array[name]) for name in array.dtype.names}))
    kind = object if array.dtype.kind in "OU" else None  # Arrow infers the types
    return _frame_table(pd.DataFrame(array.reshape(len(array), -1), dtype=kind))


def is_numeric_vector(values: Any) -> bool:
    """Whether it has one number for each row, as labels, weights and row numbers have."""
    if len(getattr(values, "shape", ())) > 1 or sparse.issparse(values):
        return False
    first = values.iloc[0] if isinstance(values, pd.Series) else values[0]
    return isinstance(first, Number | np.bool_)


def _as_matrix(values: Any) -> Array:
    """Labels or groups as an array of shape (rows, columns)."""
    array = values.toarray() if sparse.issparse(values) else _as_numpy(values)
    if not array.dtype.isnative:  # which pandas can't factorize
        array = array.astype(array.dtype.newbyteorder())
    return array.reshape(len(array), -1)


def equal_rows(values: Any, missing_is_a_value: bool = True) -> RowIds:
    """Component ids of shape (rows,): the first row that has each row's value or values."""
    codes = []
    for column in _as_matrix(values).T:
        try:
            codes.append(pd.factorize(column)[0])
        except TypeError:  # lists and sets have no hash
            codes.append(pd.factorize(pd.Series(column).map(str))[0])
    by_column = np.column_stack(codes)
    component_ids = components_by_hash(_dense_hashes(by_column).sum(axis=1, keepdims=True))
    if not missing_is_a_value:
        alone = np.flatnonzero((by_column < 0).all(axis=1))
        component_ids[alone] = alone
    return component_ids


def target_column(y: Any, as_classes: bool) -> pa.Array | pa.ChunkedArray:
    """y as one column: of numbers if it is a measurement, and otherwise of its classes' names.

    With `as_classes`, numbers are classes too, unless they have fractions and some value is unique.
    Without it, the pipeline tells numeric classes from measurements as it does in a file.
    """
    matrix = _as_matrix(y)
    is_numeric = matrix.shape[1] == 1 and matrix.dtype.kind in "iuf"
    if is_numeric and not as_classes:
        return as_column(matrix[:, 0].astype(np.float64))
    component_ids = equal_rows(matrix)
    if is_numeric and matrix.dtype.kind == "f":
        numbers = matrix[np.isfinite(matrix)]
        if (numbers % 1 != 0).any() and (np.bincount(component_ids) == 1).any():
            return as_column(matrix[:, 0].astype(np.float64))
    codes, classes = pd.factorize(component_ids)
    names = pa.array([f"class {code}" for code in range(len(classes))])
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), names)
