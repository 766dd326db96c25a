"""Giving each row a part: units stay whole, sizes come out exact and strata are spread.

Units of several rows, or several labels, are dealt first. Single rows then fill the parts to an
exact table. Only if that falls short does a search follow.
"""

import numpy as np

from splitcli.arrays.bridge import narrowed
from splitcli.arrays.sorting import among, numbered, tally, tied_rows
from splitcli.arrays.types import Array
from splitcli.engine.deal import deal
from splitcli.engine.priority import sample_of
from splitcli.engine.problem import UNPLACED, Problem
from splitcli.errors import UsageError, counted

_SPARE_SINGLES = 100_000  # a search may trade these too; it has no use for more


def _involved(problem: Problem, rows: int) -> Array | None:
    """Flags the rows that the bundles must know of, if that is far from all."""
    if problem.first is None or problem.pinned is not None or problem.strata.rows is not None:
        return None
    flags = tied_rows(problem.first)
    flags[sample_of(rows, _SPARE_SINGLES, problem.seed)] = True
    return flags if 4 * np.count_nonzero(flags) < 3 * rows else None


def assign(problem: Problem) -> Array:
    strata, count, rows = problem.strata, len(problem.sizes), int(problem.sizes.sum())
    if problem.first is None and problem.pinned is None and strata.rows is None:
        return deal(problem.quotas(), strata, problem.seed)
    from splitcli.engine.bundles import Bundles

    flags = _involved(problem, rows)
    involved = slice(None) if flags is None else np.flatnonzero(flags)
    if problem.first is None:
        units = np.arange(rows, dtype=np.int32)
    else:
        units = numbered(problem.first if flags is None else among(problem.first, flags))[0]
    unit_parts = narrowed(np.full(int(units.max()) + 1, UNPLACED, np.int8), count)
    if len(unit_parts) < count:
        kind = "group" if problem.has_groups else "distinct row"
        raise UsageError(
            f"{counted(len(unit_parts), kind)} can't fill {count:,} parts without a leak."
        )
    if problem.pinned is not None:
        known = problem.pinned != UNPLACED
        unit_parts[units[known]] = problem.pinned[known]
    bundles = Bundles(problem, strata if flags is None else strata.subset(flags), units, unit_parts)
    bundles.deal()
    is_single = unit_parts == UNPLACED

    def filled() -> tuple[Array, Array]:
        """Every row's part, with the single rows dealt afresh, and the table of counts."""
        parts = np.full(rows, UNPLACED, unit_parts.dtype)
        parts[involved] = np.where(is_single, UNPLACED, unit_parts)[units]
        table = strata.table(parts, count)
        if (free := parts == UNPLACED).any():
            placed, table = table, bundles.problem.quotas(table)
            parts[free] = deal(table - placed, strata.subset(free), problem.seed)
            unit_parts[units] = parts[involved]
        return parts, table

    parts, table = filled()
    sizes = tally(parts, count) if strata.rows is not None else table.sum(axis=0)
    if not bundles.improve(table, sizes):
        return parts
    if not problem.has_groups:  # the search weighs classes against each other; a table need not
        return filled()[0]
    parts[involved] = unit_parts[units]
    return parts
