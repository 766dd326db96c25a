"""Columns that are read end to end come out as each would alone."""

import random

import numpy as np
import pyarrow as pa
import pytest

from splitcli.arrays.interop import map_columns
from splitcli.columns.identity import hash_by_value
from splitcli.columns.numbers import read_floats
from splitcli.formats.convert import common_type, text_fits

COLUMNS = [
    (["", "", ""], pa.string()),
    (["true", "", "false"], pa.bool_()),
    (["0", "-12", ""], pa.int64()),
    (["1", "2", "9007199254740993"], pa.int64()),
    (["1.5", "2", "1e-07"], pa.float64()),
    (["12.50", "", "0.00"], pa.float64()),
    (["1.10", "1.1", "2"], pa.string()),
    (["1.50", "2.500", "3.50"], pa.string()),
    (["007", "1", "2"], pa.string()),
    (["1", "NA", "2"], pa.string()),
    (["1", "2", "1e5"], pa.string()),
    (["1", "2", "3\n"], pa.string()),
    (["1ÿ2", "1,2", "3"], pa.string()),
    (["true", "1", "0"], pa.string()),
    (["1", "2", "12345678901234567890123"], pa.string()),
    (["0.5", "1.5", "0.12345678901234567891"], pa.string()),
    (["2024-01-01T00:00:00", " A b", "inf"], pa.string()),
]


@pytest.fixture(params=range(8))
def drawn(request):
    cells, kinds = zip(
        *random.Random(request.param).sample(COLUMNS, 3 + 2 * request.param), strict=True
    )
    return [pa.array(column).cast(pa.binary()) for column in cells], list(kinds)


def test_each_column_gets_the_type_that_loses_nothing(drawn):
    columns, kinds = drawn
    assert [common_type([fit]) for fit in text_fits(columns)] == kinds


@pytest.mark.parametrize(("cells", "kind"), [*COLUMNS, (["2", "2.00", "3.00"], pa.string())])
def test_a_type_does_not_depend_on_where_batches_end(cells, kind):
    fits = text_fits([pa.array([cell]) for cell in cells])
    assert (common_type(fits) or pa.string()) == kind


@pytest.mark.parametrize("loose", [False, True])
def test_neighbours_change_no_hash(drawn, loose):
    stacked = map_columns(lambda cells, _: hash_by_value(cells, 2, loose).T, drawn[0])
    for column, hashes in zip(drawn[0], stacked, strict=True):
        assert (hash_by_value(column, 2, loose) == hashes.T).all()


def test_neighbours_change_no_float(drawn):
    columns = drawn[0]
    marks = [".,"[at % 3 == 2] for at in range(len(columns))]
    alone = [read_floats([column], [mark]) for column, mark in zip(columns, marks, strict=True)]
    np.testing.assert_array_equal(read_floats(columns, marks), np.concatenate(alone, axis=1))


def test_a_huge_whole_number_is_a_float_beside_small_ones():
    floats, unread = read_floats([pa.array(["1", "1" + "0" * 30]), pa.array(["0", "3"])], "..")
    assert floats.tolist() == [[1, 1e30], [0, 3]] and not unread.any()
