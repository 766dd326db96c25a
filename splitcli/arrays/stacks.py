"""Short columns laid end to end. A batch of a wide table has many, and a call has a fixed cost."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any

import pyarrow as pa

_STACK_CELLS, _CELL_BYTES = 1 << 16, 64  # a longer cell counts as several


def _alike(columns: Sequence[pa.Array], kinds: Sequence[Hashable] | None) -> Iterator[list[int]]:
    by_kind: dict[Hashable, list[int]] = {}
    for at, (column, kind) in enumerate(zip(columns, kinds or repeat(None), strict=False)):
        is_flat = pa.types.is_primitive(column.type) or column.type in (pa.binary(), pa.string())
        by_kind.setdefault((str(column.type), kind) if is_flat else at, []).append(at)
    for positions in by_kind.values():
        first = columns[positions[0]]
        most = max(1, _STACK_CELLS // (len(first) + first.nbytes // _CELL_BYTES + 1))
        yield from (positions[start : start + most] for start in range(0, len(positions), most))


def by_stacks(
    work: Callable[[pa.Array, int], Any],
    columns: Sequence[pa.Array],
    kinds: Sequence[Hashable] | None = None,
) -> list[Any]:
    """Each column's share of what `work`, which treats every cell on its own, gives.

    Only columns of one type and kind share a stack. `work` also gets the position of its first.
    """
    results: list[Any] = [None] * len(columns)
    for positions in _alike(columns, kinds):
        some = [columns[at] for at in positions]
        done = work(pa.concat_arrays(some) if len(some) > 1 else some[0], positions[0])
        for number, at in enumerate(positions):
            results[at] = done[number * len(some[0]) : (number + 1) * len(some[0])]
    return results
