"""One choice of parts for rows, as the engine is asked it."""

from dataclasses import dataclass

import numpy as np

from splitcli.arrays.sorting import tally
from splitcli.arrays.types import Array
from splitcli.engine.deal import quotas
from splitcli.engine.strata import Strata

UNPLACED = -1


@dataclass
class Problem:
    sizes: Array
    strata: Strata
    seed: int
    first: Array | None = None  # for each row, the first in its unit
    pinned: Array | None = None  # each row's part, where it has one already
    at_least: int = 0
    trains: int = 1  # the first parts are trained on: train itself, or every fold
    has_groups: bool = False

    def __post_init__(self) -> None:
        self.totals = tally(self.strata.ids, self.strata.count)
        self.is_hold_out = self.trains == 1

    def quotas(self, placed: Array | None = None) -> Array:
        """The best table of strata by parts that the rows not yet placed can reach."""
        if placed is None:
            placed = np.zeros((self.strata.count, len(self.sizes)), np.int64)
        limits = self.sizes, self.at_least
        return quotas(self.strata, self.totals, placed, *limits, self.seed, self.trains)
