"""The copy as independent tasks, for a cluster. Each takes whole files and writes whole shards."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from splitcli.executors import Threads
from splitcli.route.buckets import stretches
from splitcli.route.copy import SHARD_BYTES, Copy, Written
from splitcli.route.selections import Selection, waves
from splitcli.storage.places import temporary_folder

_LEAST_TASKS = 16


def _task(job: tuple[Copy, list[Selection]]) -> tuple[Written, list[dict[str, Any]]]:
    copy, selections = job
    files = list(dict.fromkeys(piece.source.file for piece in copy.pieces))
    homes = [file.plain for file in files]
    with temporary_folder() as scratch:
        try:
            for file in files:
                file.localize(scratch)
            written = copy.run(selections, scratch, Threads())
        finally:  # the downloads go with the scratch folder
            for file, home in zip(files, homes, strict=True):
                file.plain = home
    return written, [file.checksummed() for file in files]


def _stretches_of(copy: Copy) -> Iterator[tuple[Copy, slice]]:
    by_file = [list(pieces) for _, pieces in groupby(copy.pieces, lambda piece: piece.source)]
    sizes = [sum(piece.size for piece in pieces) for pieces in by_file]
    least = sum(sizes) if copy.first_shard is None else min(SHARD_BYTES, sum(sizes) // _LEAST_TASKS)
    done = 0
    for number, files in enumerate(stretches(sizes, least)):
        pieces = [piece for at in files for piece in by_file[at]]
        rows = slice(done, done := done + sum(piece.rows for piece in pieces))
        if rows.start < rows.stop:
            shard = None if copy.first_shard is None else number
            edits = copy.edits.within(rows) if copy.edits else None
            order = copy.order.within(rows) if copy.order else None
            yield (
                Copy(pieces, copy.output, edits, order, copy.folder, shard, is_one_shard=True),
                rows,
            )


def copy_by_tasks(copy: Copy, selections: Iterable[Selection], executor: Threads) -> Written:
    written: Written = {}
    copies = list(_stretches_of(copy))
    for wave in waves(selections):
        jobs = [
            (part, [one._replace(codes=one.codes[rows]) for one in wave]) for part, rows in copies
        ]
        for (part, _), (entries, summaries) in zip(
            jobs, executor.map(_task, jobs, "Writing"), strict=True
        ):
            for name, files in entries.items():
                written.setdefault(name, []).extend(files)
            inputs = dict.fromkeys(piece.source.file for piece in part.pieces)
            for file, summary in zip(inputs, summaries, strict=True):
                file.summary = summary
    return written
