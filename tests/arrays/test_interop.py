"""Shortcuts give what the plain way gives."""

import numpy as np
import pyarrow as pa
import pytest

from splitcli.arrays import bitmaps
from splitcli.arrays.interop import replace_where


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()])
@pytest.mark.parametrize("replaced", [[], [0], [99], [0, 1, 50, 98, 99], range(0, 100, 2)])
def test_replacing_few_or_many_strings(kind, replaced):
    old = ["é" * (at % 4) for at in range(103)]
    new = {at: "x" * (at % 3) for at in replaced}
    flags = np.isin(np.arange(100), list(new))
    result = replace_where(pa.array(old, kind)[3:], flags, pa.array(["", *new.values()], kind)[1:])
    result.validate(full=True)
    assert result == pa.array([new.get(at, old[at + 3]) for at in range(100)], kind)


@pytest.mark.parametrize("size", [0, 1, 63, 64, 65, 1000])
def test_rank_counts_the_bits_before(size):
    flags = np.random.default_rng(size).random(size) < 0.4
    ranks = bitmaps.rank(bitmaps.pack(flags), np.arange(size + 1, dtype=np.int32))
    assert ranks.tolist() == [0, *np.cumsum(flags)]
