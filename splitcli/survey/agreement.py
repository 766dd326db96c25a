"""How alike the targets of paired rows are. Entities and series are both judged by this."""

from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Array
from splitcli.columns.profile import Profile
from splitcli.engine.seeded import SeededPermutation, Use

# On public tables, panels and series score above this, and independent rows well below.
GIVES_AWAY = 0.8
SUSPECT = 0.3  # too little to act on, but worth a mention
_LEAST_PAIRS, _LEAST_CHANCE_ERRORS = 25, 12


class Target(NamedTuple):
    """A column to predict. `values` has shape (sample rows,): ranks, or else class codes."""

    name: str
    values: Array
    is_numeric: bool
    known: Array

    @classmethod
    def of(cls, column: Profile) -> Target:
        numbers = column.numbers
        if numbers is None:
            return cls(column.name, column.codes, False, ~column.missing)
        # Ranks keep a few huge values from deciding the score.
        _, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        ranks = (2 * np.cumsum(counts) - counts)[codes]  # twice the mean rank of equal values
        is_binary = len(counts) <= 2
        return cls(column.name, ranks, not is_binary, ~np.isnan(numbers))


def shuffled(rows: Array) -> Array:
    """The rows in a seeded order, so that the file's own order pairs nothing."""
    return rows[SeededPermutation(0, Use.SAMPLE).shuffled(len(rows))]


def disagreement(target: Target, left: Array, right: Array) -> int:
    """The sum over pairs of the squared difference in rank, or the pairs of unlike class."""
    if target.is_numeric:
        difference = target.values[left] - target.values[right]
        return int(difference @ difference)
    return int(np.count_nonzero(target.values[left] != target.values[right]))


def agreement(target: Target, left: Array, right: Array, within: Array | None = None) -> float:
    """1 if paired rows always have the same target, and 0 if no more often than any two rows.

    That is a correlation of ranks for numbers, and Cohen's kappa for classes. `left` and `right`
    are sample positions of shape (pairs,). With `within`, a code for each sample row, the pairs
    are compared with any two rows of the same code. Too few pairs to tell give 0.
    """
    if len(left) < _LEAST_PAIRS:
        return 0.0
    rows = np.r_[left, right]
    codes = np.zeros(len(rows), np.int64) if within is None else within[rows].astype(np.int64)
    sizes, values = np.bincount(codes), target.values[rows].astype(np.int64)
    if target.is_numeric:
        means = np.bincount(codes, values) / np.maximum(sizes, 1)
        by_chance = float(np.square(values - means[codes]).sum())
    else:
        cells, counts = np.unique(codes << 32 | values, return_counts=True)
        by_chance = (len(rows) - float((counts**2 / sizes[cells >> 32]).sum())) / 2
    if by_chance < _LEAST_CHANCE_ERRORS:
        return 0.0
    return round(1 - disagreement(target, left, right) / by_chance, 3)


def pairs_with_same_code(codes: Array, usable: Array) -> tuple[Array, Array]:
    """Each usable sample row beside another of its code. Both results have shape (pairs,)."""
    rows = shuffled(np.flatnonzero(usable))
    line = rows[np.argsort(codes[rows], kind="stable")]
    same = codes[line[:-1]] == codes[line[1:]]
    return line[:-1][same], line[1:][same]
