"""Columns that differ between parts by more than chance, and by enough to matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Array
from splitcli.checks.finding import Finding, NotChecked, Plot
from splitcli.checks.statistics import design_effects, ks_by_chance, ks_distance, shares_differ
from splitcli.checks.view import View
from splitcli.columns.profile import Profile
from splitcli.errors import quote

WHY = "The model is tested on data unlike what it learned from."
LEAST_DISTANCE = 0.1
_PLOTS, _PLOT_BARS = 4, 10


class Shift(NamedTuple):
    distance: float
    is_real: bool
    told: str


def _numeric_shift(values: Array, sides: list[Array], groups: Array | None, chance: float) -> Shift:
    known = ~np.isnan(values)
    left, right = (values[side & known] for side in sides)
    if not (len(left) and len(right)):
        return Shift(0, False, "")
    distance, effect = ks_distance(left, right), 1.0
    if distance >= LEAST_DISTANCE and groups is not None:
        sides = [
            values[known] > cut for cut in np.quantile(values[known], [0.1, 0.25, 0.5, 0.75, 0.9])
        ]
        effect = max(design_effects(groups[known], side.astype(int), 2).max() for side in sides)
    told = (
        f"KS distance {distance:.2f}, median {np.median(left):.4g} against {np.median(right):.4g}"
    )
    return Shift(distance, distance > ks_by_chance(len(left), len(right), effect, chance), told)


def _category_shift(
    ids: Array, names: list[str], sides: list[Array], groups: Array | None, chance: float
) -> Shift:
    counts = np.array([np.bincount(ids[side], minlength=len(names)) for side in sides]).T
    shares = counts / counts.sum(axis=0)
    gaps = shares[:, 1] - shares[:, 0]
    is_real = shares_differ(
        counts, counts.sum(axis=0), design_effects(groups, ids, len(names)), chance
    )
    gaps = gaps * is_real if is_real.any() else gaps
    worst = int(np.abs(gaps).argmax())
    distance = (
        max(gaps[gaps > 0].sum(), -gaps[gaps < 0].sum()) if is_real.any() else abs(gaps[worst])
    )
    told = (
        f"{quote(names[worst])} is {shares[worst, 0]:.0%} of one and {shares[worst, 1]:.0%} of "
        "the other"
    )
    return Shift(float(distance), bool(is_real.any()), told)


def _plot(view: View, column: Profile, distance: float) -> Plot:
    ids, labels = column.categories(_PLOT_BARS)
    if (values := column.measure) is not None and len(column.values) > _PLOT_BARS:
        low, high = np.nanquantile(values, [0.01, 0.99])
        edges = np.linspace(low, high, _PLOT_BARS + 1)[:-1]
        ids = np.where(np.isnan(values), _PLOT_BARS, np.searchsorted(edges[1:], values, "right"))
        labels = [f"{edge:.4g}" for edge in edges] + [""] * bool(np.isnan(values).any())
    codes = view.codes[view.sample]
    counts = {
        name: np.bincount(ids[codes == at], minlength=len(labels))
        for at, name in enumerate(view.names)
    }
    return Plot(
        column.name, distance, labels, {n: (c / c.sum()).tolist() for n, c in counts.items()}
    )


def run(view: View) -> Iterator[Finding]:
    if not view.features:
        raise NotChecked("the parts have no feature in common")
    codes, distances = view.codes[view.sample], dict[str, float]()
    groups = None if view.facts.groups is None else view.facts.groups[view.sample]
    groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
    chance = view.chance / max(1, 2 * len(view.features))
    for column in view.features:
        values = column.measure
        categories = (
            column.categories(30)
            if values is None
            else (column.missing.astype(int), ["(filled)", "(missing)"])
        )
        for part in range(1, len(view.names)):
            sides = [codes == 0, codes == part]
            shifts = [_category_shift(*categories, sides, groups, chance)]
            shifts += [] if values is None else [_numeric_shift(values, sides, groups, chance)]
            distances[column.name] = max(
                distances.get(column.name, 0), *(s.distance for s in shifts)
            )
            if real := [s for s in shifts if s.is_real and s.distance >= LEAST_DISTANCE]:
                yield _finding(view, column, part, max(real))
    for name in sorted(distances, key=distances.__getitem__, reverse=True)[:_PLOTS]:
        view.plots.append(_plot(view, view.profiles[name], distances[name]))


def _finding(view: View, column: Profile, part: int, shift: Shift) -> Finding:
    names = view.named((0, part))
    subject = f"The length of {quote(column.name)}" if column.is_text else quote(column.name)
    message = f"{subject} differs between {names[0]} and {names[1]}: {shift.told}."
    if view.is_by_time:
        fix = "Nothing, if the same change is to be expected in use."
        return Finding(
            "note",
            names,
            f"{message} That is expected across time.",
            fix,
            view.sizes[part],
            column.name,
        )
    fix = view.mender.resplit() if column.is_text else view.mender.resplit(balance=[column.name])
    return Finding("warn", names, message, fix, view.sizes[part], column.name)
