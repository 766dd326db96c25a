"""Classes that train lacks."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.view import View
from splitcli.errors import counted, listing

WHY = "A model can't predict a class that it never saw."


def run(view: View) -> Iterator[Finding]:
    labels, counts = view.facts.labels, view.class_counts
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
        fix = view.mender.for_classes()
        yield Finding(
            "fail" if 2 * len(rows) > view.sizes[part] else "warn",
            view.named((0, part)),
            message,
            fix,
            len(rows),
            target[0],
            view.examples(rows, target),
        )
