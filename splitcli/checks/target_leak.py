"""Features that give the target away.

Rows are lined up by one feature. If neighbours then nearly always share their target, the
feature alone predicts it.
"""

from collections.abc import Iterator

import numpy as np

from splitcli.arrays.types import Array
from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.view import View
from splitcli.columns.profile import Profile
from splitcli.engine.seeded import Priority, Use
from splitcli.errors import quote

WHY = "Such a column is usually filled in after the outcome, and won't be there in use."
LEAST_KAPPA, LEAST_R2 = 0.95, 0.98
_LEAST_CHANCE_ERRORS = 12


def _neighbours(column: Profile, rows: Array) -> tuple[Array, Array]:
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
    shares = np.bincount(classes[rows]) / len(rows)
    by_chance = float(1 - shares @ shares) * len(left)
    unavoidable = (
        int(np.count_nonzero(shares) - 1) * is_ordered
    )  # where one class gives way to the next
    errors = int((classes[left] != classes[right]).sum())
    if by_chance - unavoidable < max(_LEAST_CHANCE_ERRORS, by_chance / 2):
        return 0
    return 1 - max(0, errors - unavoidable) / (by_chance - unavoidable)


def _value_skill(ranks: Array, rows: Array, left: Array, right: Array) -> float:
    if len(left) < 30 or not (variance := ranks[rows].var()):
        return 0
    return float(1 - np.mean((ranks[left] - ranks[right]) ** 2) / (2 * variance))


def run(view: View) -> Iterator[Finding]:
    labels, sample = view.facts.labels, view.sample
    if labels is None:
        raise NotChecked("no target is known", "--target")
    if labels.strata.rows is not None:
        raise NotChecked("the target is multi-label")
    if not (view.features or view.dates):
        raise NotChecked("the parts have no feature in common")
    classes, values = labels.strata.ids[sample], labels.strata.along
    rows = Priority(0, Use.SAMPLE).shuffled(len(sample))
    rows = rows[classes[rows] != (labels.names.index("") if "" in labels.names else -1)]
    if view.facts.groups is not None:  # within a group, any of its traits would do
        rows = rows[np.sort(np.unique(view.facts.groups[sample[rows]], return_index=True)[1])]
    ranks = (
        None
        if values is None
        else np.searchsorted(np.sort(values[sample]), values[sample]).astype(float)
    )
    for column in [*view.features, *view.dates] if len(rows) else ():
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
            yield Finding("warn", view.names, message, fix, view.sizes[-1], column.name, examples)
