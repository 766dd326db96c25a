"""Checks that the parts are drawn alike: column by column, and by a model of all columns."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.inspection import permutation_importance
lazy from sklearn.metrics import roc_auc_score

from splitcli.arrays.types import Array, Floats, Mask
from splitcli.checks.findings import Finding, NotChecked
from splitcli.checks.plots import column_plot
from splitcli.checks.view import SplitView, check
from splitcli.columns.profile import Profile
from splitcli.engine.seeded import SeededPermutation, Use
from splitcli.errors import listing, quote
from splitcli.parts import Part

LEAST_DISTANCE = 0.1
LEAST_AUC = 0.6
_LEAST_MODEL_ROWS = 20
_PLOTS = 4


def design_effects(
    groups: Array | None, ids: Array, count: int, rows: Array | None = None
) -> Array:
    """For each class, how many times its share varies more because rows come in groups.

    `ids` has a class for each row or, for multi-label data, for each of `rows`. Returns (count,).
    """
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
    """Which classes' shares in two parts are too far apart for chance, by a G-test on each.

    `counts` has shape (classes, 2), `sizes` (2,), and `effects` and the result (classes,).
    """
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


class Shift(NamedTuple):
    """How far a column differs between two parts, whether that is beyond chance, and in words."""

    distance: float
    is_real: bool
    told: str


def _numeric_shift(values: Array, sides: list[Array], groups: Array | None, chance: float) -> Shift:
    known = ~np.isnan(values)
    left, right = (values[side & known] for side in sides)
    if not (len(left) and len(right)):
        return Shift(0, False, "")
    distance, effect = ks_distance(left, right), 1.0
    least = max(LEAST_DISTANCE, ks_by_chance(len(left), len(right), effect, chance))
    if distance >= least and groups is not None:
        sides = [
            values[known] > cut for cut in np.quantile(values[known], [0.1, 0.25, 0.5, 0.75, 0.9])
        ]
        effect = max(design_effects(groups[known], side.astype(int), 2).max() for side in sides)
    if distance <= ks_by_chance(len(left), len(right), effect, chance):
        return Shift(distance, False, "")
    told = (
        f"KS distance {distance:.2f}, median {np.median(left):.4g} against {np.median(right):.4g}"
    )
    return Shift(distance, True, told)


def _category_shift(
    ids: Array, names: list[str], sides: list[Array], groups: Array | None, chance: float
) -> Shift:
    counts = np.array([np.bincount(ids[side], minlength=len(names)) for side in sides]).T
    shares = counts / counts.sum(axis=0)
    gaps = shares[:, 1] - shares[:, 0]
    if not gaps.any():
        return Shift(0, False, "")
    is_real = shares_differ(
        counts, counts.sum(axis=0), design_effects(groups, ids, len(names)), chance
    )
    gaps = gaps * is_real if is_real.any() else gaps
    worst = int(np.abs(gaps).argmax())
    # The total variation distance, over the categories that differ beyond chance.
    distance = (
        max(gaps[gaps > 0].sum(), -gaps[gaps < 0].sum()) if is_real.any() else abs(gaps[worst])
    )
    told = (
        f"{quote(names[worst])} is {shares[worst, 0]:.0%} of one and {shares[worst, 1]:.0%} of "
        "the other"
    )
    return Shift(float(distance), bool(is_real.any()), told)


@check("drift", why="The model is tested on data unlike what it learned from.", is_sampled=True)
def drift(view: SplitView) -> Iterator[Finding]:
    if not view.features:
        raise NotChecked("the parts have no feature in common")
    codes, distances = view.codes[view.sample], dict[str, float]()
    groups = None if view.keys.groups is None else view.keys.groups[view.sample]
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
                yield _drift_finding(view, column, part, max(real))
    for name in sorted(distances, key=distances.__getitem__, reverse=True)[:_PLOTS]:
        view.plots.append(column_plot(view, view.profiles[name]))


def _drift_finding(view: SplitView, column: Profile, part: int, shift: Shift) -> Finding:
    names = view.named((0, part))
    subject = f"The length of {quote(column.name)}" if column.is_text else quote(column.name)
    message = f"{subject} differs between {names[0]} and {names[1]}: {shift.told}."
    fix = view.fixes.resplit() if column.is_text else view.fixes.resplit(balance=[column.name])
    plot = column_plot(view, column)
    return unless_expected(
        view, Finding("warn", names, message, fix, view.sizes[part], column.name, plot=plot)
    )


@check(
    "adversarial",
    why="The parts differ in some mix of columns, so a score on one may not hold for another.",
    is_sampled=True,
)
def adversarial(view: SplitView) -> Iterator[Finding]:
    columns = view.features
    if not columns:
        raise NotChecked("the parts have no feature in common")
    values = np.column_stack(
        [c.categories(200)[0] if c.measure is None else c.measure for c in columns]
    )
    values = np.nan_to_num(values, nan=np.nanmin(values, initial=0) - 1)
    # The model is scored on groups and copies that it has not met, or it would just recall them.
    ties = view.keys.groups if view.keys.groups is not None else view.ties.all_sets()
    units = view.sample if ties is None else ties[view.sample]
    codes, is_scored = view.codes[view.sample], SeededPermutation(0, Use.SAMPLE).of(units) % 5 < 2
    has_fitted = False
    for part in range(1, len(view.names)):
        is_later, is_used = codes == part, (codes == part) | (codes == 0)
        fitted, scored = is_used & ~is_scored, is_used & is_scored
        counts = [len(np.unique(units[scored & side])) for side in (~is_later, is_later)]
        fitted_rows = [int((fitted & side).sum()) for side in (~is_later, is_later)]
        if min(counts + fitted_rows) < _LEAST_MODEL_ROWS:
            continue
        has_fitted = True
        by_chance = np.sqrt((sum(counts) + 1) / (12 * counts[0] * counts[1]))
        least_auc = max(LEAST_AUC, 0.5 - NormalDist().inv_cdf(view.chance) * by_chance)
        auc, importances = _tell_apart(values, is_later, fitted, scored, least_auc)
        if importances is None:
            continue
        ranked = np.argsort(-importances)[:5]
        telling = [columns[at].name for at in ranked if importances[at] >= importances.max() / 5]
        names = view.named((0, part))
        message = (
            f"A model tells {names[1]} from {names[0]} with AUC {auc:.2f}, "
            f"mostly by {listing(telling)}."
        )
        column = telling[0] if telling else None
        yield unless_expected(
            view, Finding("warn", names, message, view.fixes.resplit(), view.sizes[part], column)
        )
    if not has_fitted:
        raise NotChecked("there are too few rows to fit a model on")


def _tell_apart(
    values: Floats, is_later: Mask, fitted: Mask, scored: Mask, least_auc: float
) -> tuple[float, Floats | None]:
    """A model's AUC on `values` of shape (rows, columns) and, if high, the columns' importances."""
    model = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    model.fit(values[fitted], is_later[fitted])
    auc = float(roc_auc_score(is_later[scored], model.predict_proba(values[scored])[:, 1]))
    if auc < least_auc:
        return auc, None
    # A subsample is quicker, but could miss a side that is rare.
    is_balanced = 0.05 < is_later[scored].mean() < 0.95
    share = min(1.0, 3000 / scored.sum()) if is_balanced else 1.0
    result = permutation_importance(
        model,
        values[scored],
        is_later[scored],
        scoring="roc_auc",
        n_repeats=2,
        random_state=0,
        max_samples=share,
    )
    return auc, result.importances_mean


def unless_expected(view: SplitView, finding: Finding) -> Finding:
    """A difference between parts that were meant to differ is a note."""
    if view.is_held_out(view.names.index(Part(finding.parts[-1]))):
        message = f"{finding.message} That is expected of rows that were held out by their values."
    elif view.is_by_time:
        message = f"{finding.message} That is expected across time."
    else:
        return finding
    fix = "Nothing, if the same change is to be expected in use."
    return replace(finding, severity="note", message=message, fix=fix)
