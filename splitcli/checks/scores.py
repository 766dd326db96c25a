"""What a leak is worth: a model's score on the held-out rows that leak, and without the leak."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import distinct, merge_components
from splitcli.arrays.types import Array, Mask, RowIds
from splitcli.checks.findings import Finding, NotChecked
from splitcli.checks.view import SplitView, check
from splitcli.engine.seeded import SeededPermutation, Use, sample_of
from splitcli.survey.model import (
    METRIC_NAMES,
    Dataset,
    Estimate,
    NoScore,
    most_rows,
    read_dataset,
    scorable_rows,
)

_LEAST_ROWS = 20  # on each side of a comparison
_LEAST_SETS, _FOLDS = 5, 5


class _Sample(NamedTuple):
    """Rows of train and of one later part. Each array has shape (sample rows,)."""

    data: Dataset
    units: Array  # each row's set of tied rows
    is_train: Mask
    leaks: Mask  # of the later part, and tied to a row of train


@check(
    "leak-score",
    why="Rows that leak are easier than new ones, so they raise the score.",
    is_sampled=True,
)
def leak_score(view: SplitView) -> Iterator[Finding]:
    later_parts = view.labelled_later_parts()
    assert view.keys.labels
    is_known = scorable_rows(view.keys.labels, view.table.rows)
    units = merge_components(view.keys.groups, view.ties.all_sets())
    twins = _twins_in_train(view)
    is_leaking = (twins >= 0) & (view.codes > 0)
    if units is None or not is_leaking.any():
        return
    if view.keys.groups is None and view.survey.is_chance(view.ties):
        raise NotChecked("the rows repeat only by chance")
    parts = [
        part
        for part in later_parts
        if np.count_nonzero(is_leaking & is_known & (view.codes == part)) >= _LEAST_ROWS
    ]
    if not parts:
        raise NotChecked(f"under {_LEAST_ROWS} rows leak, which is too few to score")
    for part in parts:
        try:
            sample = _read_sample(view, part, twins, units, is_known)
        except NoScore as reason:
            raise NotChecked(str(reason)) from None
        yield _finding(view, part, int(np.count_nonzero(is_leaking & (view.codes == part))), sample)


def _twins_in_train(view: SplitView) -> RowIds:
    """For each row of a later part, a row of train that it is tied to, or else -1."""
    twins = np.full(view.table.rows, -1)
    for first in (view.keys.groups, view.ties.all_sets()):
        for (earlier, _), rows, tied_to in view.crossings(first):
            if earlier == 0:
                twins[rows] = tied_to
    return twins


def _some(is_wanted: Mask, count: int) -> RowIds:
    rows = np.flatnonzero(is_wanted)
    return rows[sample_of(len(rows), count, seed=0)]


def _read_sample(
    view: SplitView, part: int, twins: RowIds, units: RowIds, is_known: Mask
) -> _Sample:
    """Held-out rows that leak and that don't, the twins of the first, and other rows of train."""
    assert view.keys.labels
    most = most_rows(view.survey)
    is_held, is_train = (view.codes == part) & is_known, (view.codes == 0) & is_known
    leaking = _some(is_held & (twins >= 0), most // 5)
    others = _some(is_held & (twins < 0), most // 5)
    rows = distinct(np.r_[leaking, others, twins[leaking], _some(is_train, most)])
    rows = rows[is_known[rows]]
    if not is_train[rows].any():
        raise NoScore("train has no row of the classes that are scored")
    groups = [column.name for column in view.keys.group_columns]
    data = read_dataset(view.survey, view.keys.labels, rows, groups)
    return _Sample(data, units[rows], is_train[rows], twins[rows] >= 0)


def _finding(view: SplitView, part: int, leaking: int, sample: _Sample) -> Finding:
    data, units, is_train, leaks = sample
    is_held, is_rest = ~is_train, ~is_train & ~leaks
    predicted = np.zeros_like(data.target)
    predicted[is_held] = data.predict(is_train, is_held)
    with_leak = data.estimate(predicted, leaks, units, among=is_held)
    if np.count_nonzero(is_rest) >= _LEAST_ROWS and len(distinct(units[is_rest])) >= _LEAST_SETS:
        without = data.estimate(predicted, is_rest, units, among=is_held)
        other = "on the rest"
    else:
        without = _with_ties_left_out(sample)
        other = "when the rows that they are tied to are left out of training"
    message = (
        f"{view.share_of(leaking, part)} share a copy, text or group with {view.names[0]}. "
        f"A model's {METRIC_NAMES[data.metric]} is {with_leak} on them, and {without} {other}."
    )
    names = view.named((0, part))
    if not with_leak.exceeds(without, errors=-NormalDist().inv_cdf(view.chance)):
        fix = "Nothing for this model, though another may gain more."
        return Finding("note", names, f"{message} Any gain is within chance.", fix, leaking)
    if view.is_by_time and not view.recipe.group:
        fix = "Nothing, if the model will meet the same groups again."
        return Finding("note", names, message, fix, leaking)
    return Finding("warn", names, message, view.fixes.resplit(), leaking)


def _with_ties_left_out(sample: _Sample) -> Estimate:
    """Where nearly every row leaks: score each with a model that saw none of its set."""
    data, units, is_train, leaks = sample
    sets, members = np.unique(units, return_inverse=True)
    if len(distinct(units[is_train])) < 2:
        raise NotChecked("all the rows of train are tied together")
    folds = (SeededPermutation(0, Use.SAMPLE).shuffled(len(sets)) % _FOLDS)[members]
    predicted, scored = np.zeros_like(data.target), np.zeros(len(units), bool)
    for fold in range(_FOLDS):
        is_fitted, is_scored = is_train & (folds != fold), leaks & (folds == fold)
        if is_fitted.any() and is_scored.any():
            predicted[is_scored] = data.predict(is_fitted, is_scored)
            scored |= is_scored
    return data.estimate(predicted, scored, units, among=~is_train)
