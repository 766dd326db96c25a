"""A subset of a given size that is stratified, and that every larger subset contains.

Rows are put in one seeded order, of which the subset is the beginning. The nth of a stratum's
N rows stands at (n - 1/2) / N, which is Webster's method of apportionment. O(rows log rows).
"""

import numpy as np

from splitcli.arrays.sorting import place_in_run, stable_order, tally
from splitcli.arrays.types import Codes, Mask
from splitcli.engine.allocate import Strata
from splitcli.engine.seeded import SeededPermutation, Use


def nested_subset(
    strata: Strata, is_pinned: Mask, size: int, seed: int, min_per_class: int = 0
) -> Mask:
    """Flag `size` of the rows, and the pinned ones first. Both masks have shape (rows,)."""
    count = len(is_pinned)
    ids = _one_stratum_each(strata, count)
    shuffled = SeededPermutation(seed, Use.SUBSET).shuffled(count)
    by_stratum = shuffled[stable_order(ids[shuffled].astype(np.int64) * 2 + ~is_pinned[shuffled])]
    ranks = np.empty(count, np.int64)
    ranks[by_stratum] = place_in_run(ids[by_stratum])
    standing = (ranks + 0.5) / np.bincount(ids)[ids]
    standing[ranks < min_per_class] = 0
    standing[is_pinned] = -1
    first = shuffled[np.argsort(standing[shuffled], kind="stable")]
    is_chosen = is_pinned.copy()
    is_chosen[first[:size]] = True
    return is_chosen


def _one_stratum_each(strata: Strata, count: int) -> Codes:
    """Each row's stratum. A multi-label row counts under its rarest label."""
    if strata.rows is None:
        return strata.ids
    by_frequency = stable_order(tally(strata.ids, strata.count))
    rarity = np.argsort(by_frequency)[strata.ids]
    rarest = np.full(count, strata.count)
    np.minimum.at(rarest, strata.rows, rarity)
    return rarest
