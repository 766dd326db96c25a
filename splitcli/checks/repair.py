"""The rows that a split must lose so that no earlier part leaks into a later one."""

from collections.abc import Iterator, Sequence

import numpy as np

from splitcli.arrays.types import Codes, RowIds
from splitcli.checks.findings import LocatedRows, Offenders
from splitcli.checks.leaks import extreme_rows
from splitcli.checks.view import SplitView
from splitcli.engine.plan import DROPS
from splitcli.stored import OpenParts

LEAK_CHECKS = ("overlap", "near-overlap", "group-overlap", "time-order")


def drop_leaks(view: SplitView) -> tuple[Codes, list[tuple[str, Offenders]]]:
    """Each row's part or the check that drops it, and the dropped rows by check.

    The codes are int8 of shape (rows,): positions in `view.names`, or one of DROPS.
    """
    codes = np.where(view.codes < 0, DROPS["unmarked"], view.codes).astype(np.int8)
    dropped = []
    for check in filter(view.policy.runs, LEAK_CHECKS):
        for offenders in _leaks(view, check, codes):
            if len(offenders.rows):
                codes[offenders.rows] = DROPS[check]
                dropped.append((check, offenders))
    return codes, dropped


def _leaks(view: SplitView, check: str, codes: Codes) -> Iterator[Offenders]:
    """Yield rows that leak by one check. The caller drops each lot from `codes` before the next."""
    structure, times = view.structure, view.keys.times
    order = sorted(range(len(view.names)), key=lambda part: part == view.parts.test)
    if check == "overlap" and view.compared:
        yield _tied_to_later(view.scanned.exact_sets, codes, order)
    elif check == "near-overlap" and view.compared:
        yield _tied_to_later(view.scanned.near_sets, codes, order)
    elif check == "group-overlap" and not structure.entities_may_recur:
        yield _tied_to_later(view.keys.groups, codes, order)
    elif check == "time-order" and times and (view.is_by_time or view.recipe.target):
        per = view.keys.per or structure.per
        timed = view.timed_parts
        for at, part in reversed(list(enumerate(timed[:-1]))):
            if part == view.parts.test:
                continue
            first = extreme_rows(times.values, np.isin(codes, timed[at + 1 :]), per, latest=False)
            is_late = (first >= 0) & (times.values >= times.values[first])
            rows = np.flatnonzero((codes == part) & is_late)
            yield Offenders(rows, np.broadcast_to(first, codes.shape)[rows])


def _tied_to_later(component_ids: RowIds | None, codes: Codes, order: Sequence[int]) -> Offenders:
    """The rows whose component reaches a part that is later in `order`, each with a row of it."""
    if component_ids is None:
        return Offenders(np.zeros(0, np.intp))
    last = np.arange(len(codes))
    for part in order:
        rows = np.flatnonzero(codes == part)[::-1]
        last[component_ids[rows]] = rows
    counterparts = last[component_ids]
    rows = np.flatnonzero((codes >= 0) & (codes[counterparts] != codes))
    return Offenders(rows, counterparts[rows])


def locate(check: str, offenders: Offenders, parts: OpenParts) -> Iterator[LocatedRows]:
    """Give offending rows their files and lines, for each pair of parts."""
    rows, counterparts, other_table = offenders
    codes = parts.codes_and_sizes()[0].astype(np.intp)
    is_within = counterparts is not None and other_table is None
    pairs = np.c_[codes[rows], codes[counterparts] if is_within else np.full(len(rows), -1)]
    for own, other in np.unique(pairs, axis=0).tolist():
        is_pair = (pairs == [own, other]).all(axis=1)
        other_lines = None
        if counterparts is not None:
            other_lines = (other_table or parts.table).lines(counterparts[is_pair])
        other_part = parts.names[other] if is_within else "benchmark"
        lines = parts.table.lines(rows[is_pair])
        yield LocatedRows(check, parts.names[own], lines, other_part, other_lines)
