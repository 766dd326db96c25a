"""A chunked take gives the rows that Arrow would take."""

import random

import numpy as np
import pyarrow as pa
import pytest

from splitcli.arrays.chunked_take import ChunkedTake, as_views, concat_as_views

KINDS = [
    pa.list_(pa.int64()),
    pa.list_(pa.field("element", pa.uint8())),
    pa.large_list(pa.float32()),
    pa.list_(pa.timestamp("s")),
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("seed", range(12))
def test_lists_with_gaps_in_some_batches(kind, seed):
    rng = random.Random(seed)

    def batch():
        longest, no_list, no_item = (
            rng.choice([0, 2, 20]),
            rng.choice([0, 0, 0.3, 1]),
            seed % 2 / 50,
        )
        lists = [
            [None if rng.random() < no_item else rng.randrange(200) for _ in range(length)]
            for length in rng.choices(range(longest + 1), k=rng.randint(4, 30))
        ]
        lists = [None if rng.random() < no_list else items for items in lists]
        return pa.record_batch({"lists": pa.array(lists, kind)})[rng.randrange(4) :]

    batches = [batch() for _ in range(1 + seed % 5)]
    table = pa.Table.from_batches(batches)
    rows = np.array(rng.choices(range(len(table)), k=50), np.int32)
    taken = ChunkedTake(table.schema, list(map(as_views, batches))).take(rows)
    taken.validate(full=True)
    assert pa.Table.from_batches([taken]).equals(table.take(rows), check_metadata=True)


def test_views_of_long_and_inline_values_are_concatenated():
    values = [[b"x" * size for size in range(30)], [b"", b"ab"], [], [b"y" * 13, b"z" * 12] * 3]
    arrays = [pa.array([b"sliced off, and long", *own], pa.binary())[1:] for own in values]
    views = concat_as_views(arrays)
    views.validate(full=True)
    assert views.to_pylist() == [value for own in values for value in own]
