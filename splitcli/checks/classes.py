"""Checks on the classes of the target, and on whether parts are large enough to measure on."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import sqrt

import numpy as np

from splitcli.arrays.types import Array
from splitcli.checks.distributions import design_effects, shares_differ
from splitcli.checks.findings import Finding, NotChecked, Offenders
from splitcli.checks.plots import class_plot
from splitcli.checks.view import SplitView, check
from splitcli.errors import counted, listing, quote
from splitcli.pipeline.describe import count_groups

LEAST_POINTS, LEAST_RATIO = 0.05, 1.5  # how far from train a share must be to matter
WIDEST_MARGIN, LEAST_CLASS_ROWS = 5, 10
_LISTED_CLASSES = 8


@check("unseen-class", why="A model can't predict a class that it never saw.")
def unseen_class(view: SplitView) -> Iterator[Finding]:
    labels, counts = view.keys.labels, view.class_counts
    if labels is None or counts is None:
        raise NotChecked("no target is known", "--target")
    if labels.strata.along is not None:
        raise NotChecked("the target is continuous")
    target = view.recipe.target
    for part in view.labelled_later_parts():
        is_unseen = (counts[:, 0] == 0) & (counts[:, part] > 0)
        if not is_unseen.any():
            continue
        rows = view.rows_in_classes(is_unseen, part)
        names = [labels.names[at] for at in np.flatnonzero(is_unseen)]
        message = (
            f"{view.share_of(len(rows), part)} are in {counted(len(names), 'class')} "
            f"that {view.names[0]} lacks: {listing(names)}."
        )
        fix = view.fixes.for_classes()
        yield Finding(
            "fail" if 2 * len(rows) > view.sizes[part] else "warn",
            view.named((0, part)),
            message,
            fix,
            len(rows),
            target[0],
            view.examples(rows, target),
            Offenders(rows),
            plot=class_plot(view, np.flatnonzero(is_unseen)),
        )


@check(
    "class-balance",
    why="Most scores depend on the mix of classes, so they won't carry over between these parts.",
)
def class_balance(view: SplitView) -> Iterator[Finding]:
    labels, counts, recipe = view.keys.labels, view.class_counts, view.recipe
    if labels is None or counts is None:
        raise NotChecked("no target is known", "--target")
    for part in view.labelled_later_parts():
        pair = [0, part]
        sizes = np.array(view.sizes)[pair]
        shares = counts[:, pair] / sizes
        low, high = shares.min(axis=1), shares.max(axis=1)
        is_off = ((high - low >= LEAST_POINTS) | (high >= LEAST_RATIO * low)) & (counts[:, 0] > 0)
        is_off &= shares_differ(counts[:, pair], sizes, np.ones(len(counts)), view.chance)
        if is_off.any():
            effects = design_effects(
                view.keys.groups, labels.strata.ids, len(counts), labels.strata.rows
            )
            is_off &= shares_differ(counts[:, pair], sizes, effects, view.chance)
        if not is_off.any():
            continue
        worst = np.flatnonzero(is_off)[np.argsort((low - high)[is_off], kind="stable")]
        told = [
            f"{quote(labels.names[at])} is {100 * shares[at, 0]:.3g}% of {view.names[0]} and "
            + (f"{100 * shares[at, 1]:.3g}% of" if shares[at, 1] else "absent from")
            + f" {view.names[part]}"
            for at in worst[:4]
        ]
        message = "; ".join(told) + (
            f"; and {len(worst) - 4:,} more classes." if len(worst) > 4 else "."
        )
        is_meant = view.is_by_time or recipe.min_per_class
        is_meant = (is_meant and counts[worst, part].all()) or view.is_held_out(part)
        fix = view.fixes.for_classes()
        rows = view.rows_in_classes(is_off, part)
        examples = view.examples(rows, recipe.target)
        yield Finding(
            "note" if is_meant else "warn",
            view.named(pair),
            message,
            fix,
            len(rows),
            recipe.target[0],
            examples,
            plot=class_plot(view, worst),
        )


def _listed(names: Sequence[str], positions: Array) -> str:
    """The names at some positions, without a step for each of thousands that are only counted."""
    shown = listing(names[at] for at in positions[:_LISTED_CLASSES])
    others = len(positions) - _LISTED_CLASSES
    return f"{shown} and {others:,} more" if others > 0 else shown


def margin(rows: int) -> float:
    """The 95% margin of error of an accuracy, in points, at its widest."""
    return min(100, 98 / sqrt(rows))


def _too_small(view: SplitView, part: int) -> Iterator[tuple[str, int, str | None]]:
    """A message for a small part and one for its small classes, each with its rows and column."""
    labels, counts, groups = view.keys.labels, view.class_counts, view.keys.groups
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
            classes, points = _listed(labels.names, few), margin(held[few].min() or 1)
            message = (
                f"{name} has under {LEAST_CLASS_ROWS} rows of {classes}: "
                f"a recall's margin of error is up to ±{points:.0f} points."
            )
            yield message, int(held[few].sum()), view.recipe.target[0]


@check("size", why="Two models whose scores differ by less than the margin can't be told apart.")
def size(view: SplitView) -> Iterator[Finding]:
    fix = cache(view.fixes.for_size)  # it may sort the times, and is the same for every finding
    for part in range(1, len(view.names)):
        for message, rows, column in _too_small(view, part):
            yield Finding("note", [view.names[part]], message, fix(), rows, column)
