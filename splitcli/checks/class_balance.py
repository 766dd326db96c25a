"""Classes that are absent from a part, or far from their share."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.statistics import design_effects, shares_differ
from splitcli.checks.view import View
from splitcli.errors import quote

WHY = "Most scores depend on the mix of classes, so they won't carry over between these parts."
LEAST_POINTS, LEAST_RATIO = 0.05, 1.5


def run(view: View) -> Iterator[Finding]:
    labels, counts, recipe = view.facts.labels, view.class_counts, view.recipe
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
                view.facts.groups, labels.strata.ids, len(counts), labels.strata.rows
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
        is_meant = (view.is_by_time or recipe.min_per_class) and counts[worst, part].all()
        fix = view.mender.for_classes()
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
        )
