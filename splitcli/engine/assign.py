"""Giving each row a part: units stay whole, sizes come out exact and strata are spread.

Units of several rows, or several labels, are dealt first. Single rows then fill the parts to an
exact table. Only if that falls short does a search follow.
"""

import numpy as np

from splitcli.arrays.bridge import Array, narrowed
from splitcli.engine.deal import deal
from splitcli.engine.problem import UNPLACED, Problem
from splitcli.errors import UsageError, counted


def assign(problem: Problem) -> Array:
    strata, count, rows = problem.strata, len(problem.sizes), int(problem.sizes.sum())
    if problem.units is None and problem.pinned is None and strata.rows is None:
        return deal(problem.quotas(), strata, problem.seed)
    from splitcli.engine.bundles import Bundles

    units = np.arange(rows, dtype=np.int32) if problem.units is None else problem.units
    weights = np.bincount(units).astype(np.int32)
    if len(weights) < count:
        kind = "group" if problem.has_groups else "distinct row"
        raise UsageError(
            f"{counted(len(weights), kind)} can't fill {count:,} parts without a leak."
        )
    unit_parts = narrowed(np.full(len(weights), UNPLACED), count)
    if problem.pinned is not None:
        known = problem.pinned != UNPLACED
        unit_parts[units[known]] = problem.pinned[known]
    bundles = Bundles(problem, units, weights, unit_parts)
    bundles.deal()
    parts = unit_parts[units]
    if (free := parts == UNPLACED).any():
        placed = strata.table(parts, count)
        parts[free] = deal(
            bundles.problem.quotas(placed) - placed, strata.subset(free), problem.seed
        )
        unit_parts[units[free]] = parts[free]
    return unit_parts[units] if bundles.improve(strata.table(parts, count)) else parts
