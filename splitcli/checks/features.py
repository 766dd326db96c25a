"""Checks on single features: one that gives the target away, or was fitted on more than train.

A feature predicts the target alone if rows that are lined up by it have like neighbours. Scaling or
filling before the split leaves a coincidence behind: a mean of 0 and a deviation of 1, a range from
0 to 1, or a value that is both the commonest and the mean.
"""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from splitcli.arrays import sorting
from splitcli.arrays.types import Array
from splitcli.checks.findings import Finding, NotChecked
from splitcli.checks.plots import column_plot
from splitcli.checks.view import SplitView, check
from splitcli.columns.numbers import float_blocks, suit_statistics
from splitcli.columns.profile import Profile
from splitcli.engine.seeded import SeededPermutation, Use
from splitcli.errors import listing, quote

LEAST_KAPPA, LEAST_R2 = 0.95, 0.98
MOST_SUSPECTS = 32  # columns that the sample picks, to be read in full
_LEAST_CHANCE_ERRORS = 12
_SCALE_AFTER = "Split the raw data, then fit on train alone: splitcli scale splits -o scaled"


def _neighbours(column: Profile, rows: Array) -> tuple[Array, Array]:
    """Pairs of sample rows that are next to each other when lined up by the column."""
    if column.numbers is not None:
        line = rows[np.argsort(column.numbers[rows], kind="stable")]
        return line[:-1], line[1:]
    # Values seen once say only that the cell is filled, which can be the leak.
    codes = np.where(
        np.bincount(column.codes[rows], minlength=len(column.values))[column.codes] > 1,
        column.codes,
        -1,
    )
    line = rows[np.argsort(codes[rows], kind="stable")]
    same = codes[line[:-1]] == codes[line[1:]]
    return line[:-1][same], line[1:][same]


def _class_skill(classes: Array, rows: Array, left: Array, right: Array, is_ordered: bool) -> float:
    """Cohen's kappa of predicting each row's class by its neighbour's."""
    shares = np.bincount(classes[rows]) / len(rows)
    by_chance = float(1 - shares @ shares) * len(left)
    # In a sorted column, each class must give way to the next once.
    unavoidable = int(np.count_nonzero(shares)) - 1 if is_ordered else 0
    errors = int((classes[left] != classes[right]).sum())
    if by_chance - unavoidable < max(_LEAST_CHANCE_ERRORS, by_chance / 2):
        return 0
    return 1 - max(0, errors - unavoidable) / (by_chance - unavoidable)


def _value_skill(ranks: Array, rows: Array, left: Array, right: Array) -> float:
    """The R² of predicting each row's rank by its neighbour's."""
    if len(left) < 30 or not (variance := ranks[rows].var()):
        return 0
    return float(1 - np.mean((ranks[left] - ranks[right]) ** 2) / (2 * variance))


@check(
    "target-leak",
    why="Such a column is usually filled in after the outcome, and won't be there in use.",
    is_sampled=True,
)
def target_leak(view: SplitView) -> Iterator[Finding]:
    labels, sample = view.keys.labels, view.sample
    if labels is None:
        raise NotChecked("no target is known", "--target")
    if labels.strata.rows is not None:
        raise NotChecked("the target is multi-label")
    if not (view.features or view.dates):
        raise NotChecked("the parts have no feature in common")
    classes, values = labels.strata.ids[sample], labels.strata.along
    rows = SeededPermutation(0, Use.SAMPLE).shuffled(len(sample))
    rows = rows[classes[rows] != (labels.names.index("") if "" in labels.names else -1)]
    if view.keys.groups is not None:  # within a group, any of its traits would do
        rows = rows[np.sort(np.unique(view.keys.groups[sample[rows]], return_index=True)[1])]
    ranks = (
        None
        if values is None
        else np.searchsorted(np.sort(values[sample]), values[sample]).astype(float)
    )
    if not len(rows):
        raise NotChecked("no row has the target")
    for column in [*view.features, *view.dates]:
        left, right = _neighbours(column, rows)
        if ranks is None:
            skill = _class_skill(classes, rows, left, right, column.numbers is not None)
        else:
            skill = _value_skill(ranks, rows, left, right)
        if skill >= (LEAST_KAPPA if ranks is None else LEAST_R2) and 2 * len(left) >= len(rows):
            measure = "kappa" if ranks is None else "R² on ranks"
            message = (
                f"{quote(column.name)} alone predicts {quote(view.recipe.target[0])} ({measure} "
                f"{skill:.3f})."
            )
            fix = (
                f"Leave {quote(column.name)} out of the features, unless it is known before the "
                "outcome."
            )
            examples = view.examples(np.sort(sample[rows[:3]]), [column.name, *view.recipe.target])
            yield Finding(
                "warn",
                view.names,
                message,
                fix,
                view.sizes[-1],
                column.name,
                examples,
                plot=column_plot(view, column),
            )


class _Numbers(NamedTuple):
    whole: Array  # without missing values
    parts: list[Array]
    step: float  # the last decimal place that is written


def last_place(values: Array) -> float:
    """The last decimal place that the values use, such as 0.01."""
    is_whole = (np.abs(values * 10**d - np.round(values * 10**d)).max() < 1e-6 for d in range(8))
    return 10.0 ** -next((decimals for decimals, fits in enumerate(is_whole) if fits), 8)


def _is_standard(values: Array, step: float) -> bool:
    if (rows := len(values)) < 10:
        return False
    # Far closer than sampling would bring it, allowing for the rounding of each cell.
    close = (0.002 + 1.2 * step) / np.sqrt(rows) + 2e-7
    deviation = values.std()
    is_unit = min(abs(deviation - 1), abs(deviation * np.sqrt(rows / (rows - 1)) - 1)) < close
    return bool(step <= 0.01 and is_unit and abs(values.mean()) < close)


def _spans_unit(values: Array) -> bool:
    return bool(len(values) and abs(values.min()) < 1e-9 and abs(values.max() - 1) < 1e-9)


def _scaling(column: _Numbers) -> str | None:
    """How the column was scaled, in words, if it was."""
    whole, parts, step = column
    if all(_is_standard(part, step) for part in parts):
        # In a balanced panel each part has the very same values, and one fit suits them all.
        is_one_fit = all(np.isin(part[:1000], parts[0]).all() for part in parts[1:])
        return None if is_one_fit else "standardised in each part separately"
    if _is_standard(whole, step) and not _is_standard(parts[0], step):
        return "standardised over all parts together"
    if not _spans_unit(whole) or step > 1e-4:
        return None
    # A share that was rounded or clipped reaches 0 and 1 too, but often, and by itself.
    ends = [max(np.count_nonzero(part < 1e-9), np.count_nonzero(part > 1 - 1e-9)) for part in parts]
    levels = sorting.distinct(whole)
    is_fine = step * len(whole) < 0.02 or np.diff(levels).min() > 3 * step
    if (
        is_fine
        and not _spans_unit(parts[0])
        and min(np.count_nonzero(whole < 1e-9), np.count_nonzero(whole > 1 - 1e-9)) <= 3
    ):
        return "min-max scaled over all parts together"
    is_continuous = len(levels) > 0.8 * len(whole)
    if is_fine and is_continuous and all(map(_spans_unit, parts)) and max(ends) <= 2:
        return "min-max scaled in each part separately"
    return None


def _spike(values: Array) -> float | None:
    """A value near the mean that is there far more often than its neighbours."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 10 or len(distinct) == len(values):
        return None
    near = np.flatnonzero(np.abs(distinct - values.mean()) < 0.25 * values.std())
    if not len(near):
        return None
    top = near[counts[near].argmax()]
    around = np.median(counts[max(0, top - 5) : top + 6])
    is_odd = last_place(distinct[top : top + 1]) < last_place(np.delete(distinct, top))
    return float(distinct[top]) if counts[top] >= (2 if is_odd else 3 * around + 2) else None


def _filling(column: _Numbers, spike: float | None) -> str | None:
    """How the column was filled, in words, if its common value is the mean of all parts."""
    if spike is None:
        return None
    close = max(min(column.step, last_place(np.array([spike]))) / 2, 1e-7 * abs(spike))
    train = column.parts[0]
    # Rounded coarsely, a common value could sit on the mean by luck.
    is_telling = (
        close < 0.02 * column.whole.std() / np.sqrt(len(train) + 1) or not spike.is_integer()
    )
    if is_telling and abs(column.whole.mean() - spike) <= close < abs(train.mean() - spike) / 1.5:
        return "filled with the mean of all parts together"
    return None


def _is_suspect(values: Array) -> bool:
    looks_standard = abs(values.mean()) < 0.3 and 0.6 < values.std() < 1.4
    return bool(
        looks_standard or (values.min() >= 0 and values.max() <= 1 and last_place(values) <= 1e-4)
    )


@check(
    "preprocessing",
    why="Statistics of the held-out rows reach the model, or the parts end up on different scales.",
    is_sampled=True,
)
def preprocessing(view: SplitView) -> Iterator[Finding]:
    samples = {
        c.name: c.numbers[~np.isnan(c.numbers)] for c in view.features if c.numbers is not None
    }
    if not samples:
        raise NotChecked("no feature holds numbers")
    spikes = {name: _spike(values) for name, values in samples.items()}
    filled = [name for name in samples if spikes[name] is not None]
    scaled = (
        n
        for n, values in samples.items()
        if spikes[n] is None and len(values) and _is_suspect(values)
    )
    # Scaling is done to many columns at once, so a wide table gives itself away in its first.
    suspects = list(islice(chain(filled, scaled), MOST_SUSPECTS))
    found: dict[str, list[str]] = {}
    decimals = {name: view.profiles[name].decimal for name in suspects}
    for names, block in float_blocks(view.table, decimals):
        for name, values in zip(names, block, strict=True):
            known = suit_statistics(values)
            parts = [values[known & (view.codes == part)] for part in range(len(view.names))]
            if not all(map(len, parts)):
                continue
            column = _Numbers(values[known], parts, last_place(samples[name]))
            for told in filter(None, (_scaling(column), _filling(column, spikes[name]))):
                found.setdefault(told, []).append(name)
    for told, names in found.items():
        message = f"{listing(names)} {'was' if len(names) == 1 else 'were'} {told}."
        plot = column_plot(view, view.profiles[names[0]])
        yield Finding(
            "warn", view.names, message, _SCALE_AFTER, view.sizes[-1], names[0], plot=plot
        )
