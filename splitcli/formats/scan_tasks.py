"""One worker's share of a scan."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from splitcli.arrays.types import Array
from splitcli.formats.base import Batch, Flaw, Piece
from splitcli.formats.derived import stored_columns

_TASK_BYTES = 2 << 20
Task = tuple[list[Piece], Array | None]  # one piece and some of its rows, or several whole
Scanned = tuple[Piece, list[list[Any]] | Flaw]


def scan_task(
    names: list[str], reducers: list[Callable[[Batch], Any]], task: Task
) -> list[Scanned]:
    def reduced(batches: Iterable[Batch]) -> list[list[Any]] | Flaw:
        try:
            return [[reduce(batch) for reduce in reducers] for batch in batches]
        except Flaw as flaw:
            return flaw

    (first, *others), rows = task
    names = stored_columns(names, first.source.column_set)
    with suppress(Flaw):
        if others and (batch := first.batch_with(others, names)):
            return [(first, reduced([batch])), *((piece, []) for piece in others)]
    return [(piece, reduced(piece.batches(names, rows))) for piece in (first, *others)]


def whole_pieces(pieces: list[Piece]) -> list[Task]:
    """Small files of one form are read together, since a batch has a fixed cost."""
    tasks: list[Task] = []
    size, form = _TASK_BYTES, None
    for piece in pieces:
        before, form = form, (piece.source.form, piece.source.hive)
        if (
            before != form
            or (size := size + piece.size) > _TASK_BYTES
            or tasks[-1][0][-1].source is piece.source
        ):
            tasks.append(([], None))
            size = piece.size
        tasks[-1][0].append(piece)
    return tasks
