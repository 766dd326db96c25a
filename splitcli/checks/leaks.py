"""Checks for rows that cross from one part to another: copies, texts, groups and times."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from splitcli.arrays.types import Array, Mask, RowIds
from splitcli.checks.findings import Finding, NotChecked, Offenders, Severity
from splitcli.checks.view import Crossing, SplitView, check
from splitcli.columns.keys import KeyColumn
from splitcli.errors import counted, listing, quote

FAILING_SHARE = 0.05  # of a part, for near copies


@check(
    "overlap",
    why="A model is rewarded for remembering these rows, so the score overstates what it learned.",
)
def overlap(view: SplitView) -> Iterator[Finding]:
    ties = view.ties
    ids = ties.copy_rule.row_ids if ties.copy_rule else ()
    texts = ties.text_rule.columns if ties.text_rule else ()
    identical = {one.pair: one.rows for one in view.crossings(ties.copies.identical)}
    copied = {one.pair: one.rows for one in view.crossings(view.scanned.same_rows)}
    for pair, rows, twins in view.crossings(view.scanned.exact_sets):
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
        fix = view.fixes.resplit()
        examples = view.examples(rows, shown, twins)
        finding = Finding("fail", view.named(pair), message, fix, len(rows), column, examples)
        finding.offenders = Offenders(rows, twins)
        finding.pairs = view.side_by_side(rows, twins)
        if view.recipe.duplicates == "spread":
            finding.severity, finding.message = (
                "note",
                f"{message} --duplicates spread allows that.",
            )
        elif (tolerance := view.policy.tolerance) and len(rows) <= tolerance.rows_of(
            view.sizes[pair[1]]
        ):
            finding.severity, finding.message = "note", f"{message} That is within --max-overlap."
        yield finding


@check("near-overlap", why="A near copy gives the answer away almost as well as an exact one.")
def near_overlap(view: SplitView) -> Iterator[Finding]:
    ties = view.ties
    exact = {crossing.pair: crossing.rows for crossing in view.crossings(view.scanned.exact_sets)}
    edited = ties.text_rule.edited if ties.text_rule else ()
    aside = ["case", "spaces", "number spelling", *(["small edits"] if edited else [])]
    if ties.copy_rule and (left_out := [*ties.copy_rule.row_ids, *ties.copy_rule.target]):
        aside.append(listing(left_out))
    for pair, rows, twins in view.crossings(view.scanned.near_sets):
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
        fix = view.fixes.resplit()
        column = edited[0] if edited else None
        offenders = Offenders(rows[is_new], twins[is_new])
        finding = Finding(
            severity, view.named(pair), message, fix, count, column, examples, offenders
        )
        finding.pairs = view.side_by_side(rows[is_new], twins[is_new])
        yield finding


@check(
    "group-overlap",
    why="A model can recognise the group, so the score says little about groups it has not seen.",
)
def group_overlap(view: SplitView) -> Iterator[Finding]:
    columns = view.keys.group_columns
    if not columns:
        raise NotChecked(view.structure.why_no_entity, "--group")
    reported = set()
    for column in columns:
        for crossing in view.crossings(column.component_ids):
            reported.add(crossing.pair)
            yield _shared_groups(view, [column.name], crossing)
    if len(columns) > 1:  # a value may also stand in one column here and in another there
        for crossing in view.crossings(view.keys.groups):
            if crossing.pair not in reported:
                yield _shared_groups(view, [column.name for column in columns], crossing)


def _shared_groups(view: SplitView, columns: list[str], crossing: Crossing) -> Finding:
    (earlier, later), rows, twins = crossing
    names, structure = view.named((earlier, later)), view.structure
    firsts = np.sort(np.unique(twins, return_index=True)[1])
    message = (
        f"{view.share_of(len(rows), later)} belong to {counted(len(firsts), 'group')} "
        f"of {listing(columns)} that {names[0]} has too."
    )
    examples = view.examples(rows[firsts], columns, twins[firsts])
    if structure.entities_may_recur:
        new = 1 - len(rows) / view.sizes[later]
        message += (
            f" The parts follow each other in time, and {new:.0%} of these rows are of new ones."
        )
        fix = "Nothing, if the model will meet the same groups again."
        return Finding("note", names, message, fix, len(rows), columns[0], examples)
    if entity := structure.likely_entity:
        message += f" Rows that share a value have nearly the same {quote(entity.target)}."
    if view.fixes.groups_recur:
        message += " They recur over time, so whole groups can't be in the order of time."
    fix, offenders = view.fixes.for_groups(), Offenders(rows, twins)
    return Finding("fail", names, message, fix, len(rows), columns[0], examples, offenders)


@check("time-order", why="A model that has seen the future scores better than it will in use.")
def time_order(view: SplitView) -> Iterator[Finding]:
    times, structure = view.keys.times, view.structure
    per, column = view.keys.per or structure.per, view.recipe.time or structure.time
    if times is None or column is None:
        raise NotChecked(structure.why_no_time, "--time")
    is_certain = view.recipe.by_time or bool(view.recipe.target)
    for pair in combinations(view.timed_parts, 2):
        last = extreme_rows(times.values, view.codes == pair[0], per, latest=True)
        is_early = (last >= 0) & (times.values <= times.values[last])
        if len(rows := np.flatnonzero((view.codes == pair[1]) & is_early)):
            when = f"ends at {times.show(times.values[last[0]])}"
            if per:
                when = f"ends for the same {quote(per.name)}"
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
                view.fixes.resplit(prefer_time=True),
                len(rows),
                column,
                examples,
                Offenders(rows, np.broadcast_to(last, view.codes.shape)[rows]),
            )


def extreme_rows(times: Array, held: Mask, per: KeyColumn | None, latest: bool) -> RowIds:
    """For each row, the latest or earliest of the `held` rows of its series, or -1 if none.

    `times` and `held` have shape (rows,). So has the result, or (1,) if there is one series.
    """
    rows = np.flatnonzero(held)
    if not len(rows):
        return np.array([-1])
    if per is None:
        return rows[[times[rows].argmax() if latest else times[rows].argmin()]]
    rows = rows[np.argsort(times[rows], kind="stable")]
    rows = rows[::-1] if latest else rows
    series, firsts = np.unique(per.component_ids[rows], return_index=True)
    by_series = np.full(len(held), -1)
    by_series[series] = rows[firsts]
    return np.asarray(by_series[per.component_ids])
