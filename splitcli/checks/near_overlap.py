"""Rows that are nearly the same in two parts."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding
from splitcli.checks.view import View
from splitcli.columns.similar import choose_likeness, similar_rows
from splitcli.errors import listing

WHY = "A near copy gives the answer away almost as well as an exact one."


def run(view: View) -> Iterator[Finding]:
    if not view.compared:
        return
    columns = {name: view.profiles[name] for name in view.compared}
    likeness = view.recipe.inferred.get("similar")
    if not likeness or not set(likeness["columns"]) <= set(columns):
        likeness = choose_likeness(columns, view.recipe.target, view.table.rows)
    exact = {crossing.pair: crossing.rows for crossing in view.crossings(view.identical)}
    apart = [name for name in columns if name not in likeness["columns"]]
    aside = "case, spaces, number spelling" + ", small edits" * bool(likeness["text"])
    aside += f" and the column{'s' * (len(apart) > 1)} {listing(apart)}" * bool(apart)
    for pair, rows, twins in view.crossings(similar_rows(view.table, likeness)):
        is_new = ~np.isin(rows, exact.get(pair, []))
        if count := int(is_new.sum()):
            message = (
                f"{view.share_of(count, pair[1])} have a near copy in {view.names[pair[0]]}, "
                f"setting aside {aside}."
            )
            view.mender.needed["duplicates"] = "similar"
            examples = view.examples(rows[is_new], likeness["text"] or view.compared, twins[is_new])
            fix, column = view.mender.resplit(), next(iter(likeness["text"]), None)
            yield Finding("warn", view.named(pair), message, fix, count, column, examples)
