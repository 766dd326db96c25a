"""Groups that lie in two parts."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.view import Crossing, View
from splitcli.errors import counted, listing, quote

WHY = "A model can recognise the group, so the score says little about groups it has not seen."


def run(view: View) -> Iterator[Finding]:
    columns = view.facts.group_columns
    if not columns:
        raise NotChecked(view.structure.why_no_entity, "--group")
    reported = set()
    for column in columns:
        for crossing in view.crossings(column.first):
            reported.add(crossing.pair)
            yield _finding(view, [column.name], crossing)
    if len(columns) > 1:  # a value may also stand in one column here and in another there
        for crossing in view.crossings(view.facts.groups):
            if crossing.pair not in reported:
                yield _finding(view, [column.name for column in columns], crossing)


def _finding(view: View, columns: list[str], crossing: Crossing) -> Finding:
    (earlier, later), rows, twins = crossing
    names, structure = view.named((earlier, later)), view.structure
    firsts = np.sort(np.unique(twins, return_index=True)[1])
    message = (
        f"{view.share_of(len(rows), later)} belong to {counted(len(firsts), 'group')} "
        f"of {listing(columns)} that {names[0]} has too."
    )
    examples = view.examples(rows[firsts], columns, twins[firsts])
    if structure.entities and structure.is_in_time_order:
        new = 1 - len(rows) / view.sizes[later]
        message += (
            f" The parts follow each other in time, and {new:.0%} of these rows are of new ones."
        )
        fix = "Nothing, if the model will meet the same groups again."
        return Finding("note", names, message, fix, len(rows), columns[0], examples)
    if entity := structure.likely_entity:
        message += f" Rows that share a value have nearly the same {quote(entity.target)}."
    if view.mender.groups_recur:
        message += " They recur over time, so whole groups can't be in the order of time."
    return Finding(
        "fail", names, message, view.mender.for_groups(), len(rows), columns[0], examples
    )
