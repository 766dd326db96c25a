"""Rows in two parts that are equal, equal but for their ids, or share a text."""

from collections.abc import Iterator

import numpy as np

from splitcli.arrays.sorting import merged
from splitcli.arrays.types import Array
from splitcli.checks.finding import Finding
from splitcli.checks.view import View
from splitcli.errors import listing
from splitcli.pipeline.dependence import too_many_repeats

WHY = "A model is rewarded for remembering these rows, so the score overstates what it learned."


def exact_sets(view: View) -> Array | None:
    """The first row of each row's set, by everything that this check reports."""
    copies = view.ties.copies
    return merged(merged(copies.identical, copies.but_for_ids), view.ties.texts.shared)


def run(view: View) -> Iterator[Finding]:
    ties = view.ties
    ids = ties.copy_rule.row_ids if ties.copy_rule else ()
    texts = ties.text_rule.columns if ties.text_rule else ()
    identical = {one.pair: one.rows for one in view.crossings(ties.copies.identical)}
    same_rows = merged(ties.copies.identical, ties.copies.but_for_ids)
    copied = {one.pair: one.rows for one in view.crossings(same_rows)}
    for pair, rows, twins in view.crossings(exact_sets(view)):
        subject, earlier = view.share_of(len(rows), pair[1]), view.names[pair[0]]
        column, shown = None, view.compared
        if len(rows) == len(identical.get(pair, ())):
            message = f"{subject} are also in {earlier}."
        elif len(rows) == len(copied.get(pair, ())):
            message = f"{subject} are also in {earlier}, but for {listing(ids)}."
        else:
            message = f"{subject} share a text in {listing(texts)} with a row of {earlier}."
            column, shown = texts[0], list(texts)
            first = np.argsort(np.isin(rows, copied.get(pair, [])), kind="stable")
            rows, twins = rows[first], twins[first]
        fix = view.mender.for_copies(too_many_repeats(ties.copies.identical) is not None)
        examples = view.examples(rows, shown, twins)
        finding = Finding("fail", view.named(pair), message, fix, len(rows), column, examples)
        if view.recipe.duplicates == "spread":
            finding.severity, finding.message = (
                "note",
                f"{message} --duplicates spread allows that.",
            )
        elif view.tolerance and len(rows) <= view.tolerance.rows_of(view.sizes[pair[1]]):
            finding.severity, finding.message = "note", f"{message} That is within --max-overlap."
        yield finding
