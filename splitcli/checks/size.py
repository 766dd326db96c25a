"""Parts and classes that are too small to measure on."""

from collections.abc import Iterator
from functools import cache
from math import sqrt

import numpy as np

from splitcli.checks.finding import Finding
from splitcli.checks.view import View
from splitcli.errors import counted, listing
from splitcli.pipeline.describe import count_groups

WHY = "Two models whose scores differ by less than the margin can't be told apart."
WIDEST_MARGIN, LEAST_CLASS_ROWS = 5, 10


def margin(rows: int) -> float:
    """The 95% margin of error of an accuracy, in points, at its widest."""
    return min(100, 98 / sqrt(rows))


def _too_small(view: View, part: int) -> Iterator[tuple[str, int, str | None]]:
    labels, counts, groups = view.facts.labels, view.class_counts, view.facts.groups
    name, rows = view.names[part], view.sizes[part]
    size, independent = counted(rows, "row"), rows
    if groups is not None:  # at worst, a model gets all of a group right or all wrong
        independent = count_groups(groups, view.codes == part)
        size += f" in {counted(independent, 'group')}"
    if (points := margin(independent)) > WIDEST_MARGIN:
        told = f"an accuracy's margin of error is up to ±{points:.1f} points"
        if labels and labels.strata.along is not None:
            told = f"a mean loss's margin of error is ±{points / 50:.2f} of its standard deviation"
        yield f"{name} has {size}: {told}.", rows, None
    if labels and counts is not None and labels.strata.along is None and counts[:, part].any():
        held = counts[:, part]
        if len(few := np.flatnonzero((held < LEAST_CLASS_ROWS) & counts.any(axis=1))):
            classes, points = listing(labels.names[at] for at in few), margin(held[few].min() or 1)
            message = (
                f"{name} has under {LEAST_CLASS_ROWS} rows of {classes}: "
                f"a recall's margin of error is up to ±{points:.0f} points."
            )
            yield message, int(held[few].sum()), view.recipe.target[0]


def run(view: View) -> Iterator[Finding]:
    fix = cache(view.mender.for_size)  # it sorts the times, and is the same for every finding
    for part in range(1, len(view.names)):
        for message, rows, column in _too_small(view, part):
            yield Finding("note", [view.names[part]], message, fix(), rows, column)
