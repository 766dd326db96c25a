"""Later parts that begin before earlier ones have ended."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from splitcli.checks.finding import Finding, NotChecked
from splitcli.checks.view import View
from splitcli.errors import quote

WHY = "A model that has seen the future scores better than it will in use."


def run(view: View) -> Iterator[Finding]:
    times, structure = view.facts.times, view.structure
    per, column = view.facts.per or structure.per, view.recipe.time or structure.time
    if times is None or column is None:
        raise NotChecked(structure.why_no_time, "--time")
    is_certain = view.recipe.by_time or bool(view.recipe.target)
    for pair in combinations(range(len(view.names)), 2):
        before, after = (view.codes == part for part in pair)
        if per is None:
            end = times.values[before].max()
            is_early, when = times.values <= end, f"ends at {times.show(end)}"
        else:
            ends, has_rows = np.full(len(before), times.values.min()), np.zeros(len(before), bool)
            np.maximum.at(ends, per.first[before], times.values[before])
            has_rows[per.first[before]] = True
            is_early = (times.values <= ends[per.first]) & has_rows[per.first]
            when = f"ends for the same {quote(per.name)}"
        if len(rows := np.flatnonzero(after & is_early)):
            message = (
                f"{view.share_of(len(rows), pair[1])} are no later than {view.names[pair[0]]}, "
                f"which {when}."
            )
            if series := structure.series:
                message += f" Neighbours in time have nearly the same {quote(series.follows)}."
            examples = view.examples(rows, [column])
            yield Finding(
                "fail" if is_certain else "warn",
                view.named(pair),
                message,
                view.mender.resplit(by_time=True),
                len(rows),
                column,
                examples,
            )
