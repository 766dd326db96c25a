"""Tests of whether two parts differ by more than chance, with grouped rows allowed for."""

from statistics import NormalDist

import numpy as np

from splitcli.arrays.types import Array


def design_effects(
    groups: Array | None, ids: Array, count: int, rows: Array | None = None
) -> Array:
    """For each class, how many times its share varies more because rows come in groups."""
    if groups is None:
        return np.ones(count)
    sizes = np.bincount(groups).astype(float)
    owners = groups if rows is None else groups[rows]
    cells, held = np.unique(owners.astype(np.int64) * count + ids, return_counts=True)
    group, label = np.divmod(cells, count)
    share = np.bincount(ids, minlength=count) / len(groups)
    spread = np.bincount(label, held * (held - 2 * share[label] * sizes[group]), count)
    spread += share**2 * (sizes @ sizes)
    return np.maximum(spread / np.maximum(len(groups) * share * (1 - share), 1e-9), 1)


def shares_differ(counts: Array, sizes: Array, effects: Array, chance: float) -> Array:
    """Which classes' shares in two parts are too far apart for chance, by a G-test on each."""
    observed = np.array([counts, sizes - counts], float)
    expected = observed.sum(axis=2, keepdims=True) * sizes / sizes.sum()
    ratios = np.divide(observed, expected, out=np.ones_like(observed), where=observed > 0)
    statistic = 2 * (observed * np.log(ratios)).sum(axis=(0, 2)) / effects
    return np.asarray(statistic > NormalDist().inv_cdf(chance / len(counts) / 2) ** 2)


def ks_distance(left: Array, right: Array) -> float:
    left, right = np.sort(left), np.sort(right)
    points = np.r_[left, right]
    below = [np.searchsorted(side, points, "right") / len(side) for side in (left, right)]
    return float(np.abs(below[0] - below[1]).max())


def ks_by_chance(left: int, right: int, effect: float, chance: float) -> float:
    """The distance that two samples of one distribution exceed only by that chance."""
    return float(np.sqrt(np.log(2 / chance) / 2 * effect * (1 / left + 1 / right)))
