"""Parts and classes that are too small to measure on."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from splitcli.checks.finding import Finding
from splitcli.checks.view import View
from splitcli.errors import counted, listing
from splitcli.recipe import DEFAULT_FOLDS

WHY = "Two models whose scores differ by less than the margin can't be told apart."
WIDEST_MARGIN, LEAST_CLASS_ROWS = 5, 10


def margin(rows: int) -> float:
    """The 95% margin of error of an accuracy, in points, at its widest."""
    return min(100, 98 / sqrt(rows))


def run(view: View) -> Iterator[Finding]:
    labels, counts = view.facts.labels, view.class_counts
    for part, name in list(enumerate(view.names))[1:]:
        rows, has_folds = view.sizes[part], "/" in view.names[0]
        fix = "Average over the folds." if has_folds else view.mender.resplit(folds=DEFAULT_FOLDS)
        if margin(rows) > WIDEST_MARGIN:
            message = f"{name} has {counted(rows, 'row')}: an accuracy has a margin of error of up to ±{margin(rows):.1f} points."
            yield Finding("note", [name], message, fix, rows)
        if labels and counts is not None and labels.strata.along is None and counts[:, part].any():
            held = counts[:, part]
            if len(few := np.flatnonzero((held < LEAST_CLASS_ROWS) & counts.any(axis=1))):
                message = (
                    f"{name} has under {LEAST_CLASS_ROWS} rows of {listing(labels.names[at] for at in few)}: "
                    f"a recall has a margin of error of ±{margin(max(1, held[few].max())):.0f} points or more."
                )
                yield Finding(
                    "note", [name], message, fix, int(held[few].sum()), view.recipe.target[0]
                )
