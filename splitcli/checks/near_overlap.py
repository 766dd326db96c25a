"""Rows that are nearly the same in two parts."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding, Severity
from splitcli.checks.overlap import exact_sets
from splitcli.checks.view import View
from splitcli.errors import listing
from splitcli.pipeline.dependence import too_many_repeats

WHY = "A near copy gives the answer away almost as well as an exact one."
FAILING_SHARE = 0.05


def run(view: View) -> Iterator[Finding]:
    ties = view.ties
    exact = {crossing.pair: crossing.rows for crossing in view.crossings(exact_sets(view))}
    edited = ties.text_rule.edited if ties.text_rule else ()
    aside = ["case", "spaces", "number spelling", *(["small edits"] if edited else [])]
    if ties.copy_rule and (left_out := [*ties.copy_rule.row_ids, *ties.copy_rule.target]):
        aside.append(listing(left_out))
    for pair, rows, twins in view.crossings(ties.all_sets()):
        is_new = ~np.isin(rows, exact.get(pair, []))
        if not (count := int(is_new.sum())):
            continue
        message = (
            f"{view.share_of(count, pair[1])} have a near copy in {view.names[pair[0]]}, "
            f"setting aside {', '.join(aside[:-1])} and {aside[-1]}."
        )
        is_many = count > FAILING_SHARE * view.sizes[pair[1]]
        severity: Severity = "fail" if is_many and view.recipe.duplicates != "spread" else "warn"
        examples = view.examples(rows[is_new], edited or view.compared, twins[is_new])
        fix = view.mender.for_copies(too_many_repeats(ties.copies.identical) is not None)
        column = edited[0] if edited else None
        yield Finding(severity, view.named(pair), message, fix, count, column, examples)
