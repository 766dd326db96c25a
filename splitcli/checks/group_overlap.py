"""Groups that lie in two parts."""

from collections.abc import Iterator

import numpy as np

from splitcli.checks.finding import Finding
from splitcli.checks.view import View
from splitcli.errors import counted, quote

WHY = "A model can recognise the group, so the score says little about groups it has not seen."


def run(view: View) -> Iterator[Finding]:
    for column in view.facts.group_columns:
        for pair, rows, twins in view.crossings(column.first):
            firsts = np.sort(np.unique(twins, return_index=True)[1])
            message = (
                f"{view.share_of(len(rows), pair[1])} belong to {counted(len(firsts), 'group')} "
                f"of {quote(column.name)} that {view.names[pair[0]]} has too."
            )
            examples = view.examples(rows[firsts], [column.name], twins[firsts])
            if view.mender.groups_recur:
                message += " They recur over time, so whole groups can't be in the order of time."
            fix = view.mender.for_groups()
            yield Finding("fail", view.named(pair), message, fix, len(rows), column.name, examples)
