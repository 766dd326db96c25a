"""One model's score under each kind of split that could suit a table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import Array, Mask, RowIds
from splitcli.engine.allocate import Strata
from splitcli.engine.at_random import Rows, folds
from splitcli.engine.by_time import Timeline, split_by_time
from splitcli.engine.plan import Plan
from splitcli.engine.seeded import SeededPermutation, Use, sample_of
from splitcli.engine.timeline import Times
from splitcli.errors import SplitError
from splitcli.inferred import Inferred
from splitcli.pipeline.recommend import Recommendation, groups_to_keep, series_to_follow
from splitcli.pipeline.scan import KeyColumns, scan_key_columns
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.sizes import TRAIN, VAL
from splitcli.survey.model import (
    Dataset,
    Estimate,
    Metric,
    NoScore,
    most_rows,
    read_dataset,
    scorable_rows,
)
from splitcli.survey.survey import Survey, Ties

SplitKind = Literal["random", "duplicates", "group", "time"]
_LEAST_ROWS = 20
_LEAST_GROUPS = 25  # in a sample; larger groups are thinned to make room for them
_TIME_BLOCKS = 10  # rows of one block count as one for the noise


class Score(NamedTuple):
    split: SplitKind
    column: str | None  # the group or the time
    metric: Metric
    score: float
    noise: float  # two standard errors
    rows: int  # of the sample

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.score, self.noise)


class _Candidate(NamedTuple):
    split: SplitKind
    column: str | None
    plan: Plan
    clusters: Array  # of shape (sample rows,)


def compare_splits(
    survey: Survey, keys: KeyColumns, ties: Ties, advice: Recommendation
) -> list[Score]:
    """Cross-validate one model on one sample, by row and by each way in which rows are tied."""
    if keys.labels is None:
        raise NoScore("a model needs a target: give --target")
    group_names, groups = _groups(survey, advice)
    time, times = _times(survey, advice)
    copies = None if survey.is_chance(ties) else ties.all_sets()
    is_known = scorable_rows(keys.labels, survey.table.rows)
    whole_groups = None if advice.recipe.by_time and not groups_to_keep(survey) else groups
    rows = _sample(is_known, whole_groups, copies, times, most_rows(survey))
    if len(rows) < _LEAST_ROWS:
        raise NoScore(f"a model needs {_LEAST_ROWS} rows with a target")
    data = read_dataset(survey, keys.labels, rows, group_names)

    candidates = list(_shuffled_candidates(data, rows, copies, groups, ", ".join(group_names)))
    if times is not None:
        candidates += _by_time(time, times._replace(values=times.values[rows]))
    return [_cross_validated(data, candidate) for candidate in candidates]


def _groups(survey: Survey, advice: Recommendation) -> tuple[Sequence[str], RowIds | None]:
    """The groups that are recommended or, failing that, found or suspected."""
    if advice.groups:
        return advice.groups, advice.keys.groups
    names = groups_to_keep(survey) or [one.column for one in survey.suspect_entities[:1]]
    with suppress(SplitError):  # a column that no split could group by
        if names:
            recipe = Recipe(group=tuple(names))
            return names, scan_key_columns(survey.table, recipe, Inferred()).groups
    return (), None


def _times(survey: Survey, advice: Recommendation) -> tuple[str | None, Times | None]:
    """The time that is recommended or, failing that, the most telling one."""
    if advice.recipe.time:
        return advice.recipe.time, advice.keys.times
    series = series_to_follow(survey) or next(iter(survey.scored_series), None)
    with suppress(SplitError):  # some rows have no time
        if series:
            recipe = Recipe(command="timeseries", time=series.column)
            return series.column, scan_key_columns(survey.table, recipe, Inferred()).times
    return None, None


def _sample(
    is_known: Mask, groups: RowIds | None, copies: RowIds | None, times: Times | None, most: int
) -> RowIds:
    """At most `most` ascending rows: whole groups, the latest period, or whole sets of copies.

    Scattered rows would have lost the neighbours that leak.
    """
    rows = np.flatnonzero(is_known)
    if len(rows) <= most:
        return rows
    if groups is None and times is not None:
        latest = np.argsort(times.values[rows], kind="stable")[-most:]
        if len(np.unique(times.values[rows[latest]])) >= 3 * _TIME_BLOCKS:
            return np.sort(rows[latest])
    units = merge_components(groups, copies)
    if units is None:
        return rows[sample_of(len(rows), most, seed=0)]
    sizes = np.bincount(units[rows])
    drawn = np.flatnonzero(sizes)
    drawn = drawn[SeededPermutation(0, Use.SAMPLE).shuffled(len(drawn))]
    fitting = int(np.searchsorted(np.cumsum(sizes[drawn]), most, "right"))
    rows = rows[np.isin(units[rows], drawn[: max(fitting, _LEAST_GROUPS)])]
    return rows[sample_of(len(rows), most, seed=0)]


def _within(component_ids: RowIds | None, rows: RowIds) -> RowIds | None:
    """Each sample row's first sample row of its set, or None if all are alone."""
    if component_ids is None:
        return None
    _, starts, members = np.unique(component_ids[rows], return_index=True, return_inverse=True)
    return None if len(starts) == len(rows) else starts[members].astype(np.int32)


def _shuffled_candidates(
    data: Dataset, rows: RowIds, copies: RowIds | None, groups: RowIds | None, group_name: str
) -> Iterator[_Candidate]:
    strata = Strata.single(len(rows))
    if data.metric != "r2":
        strata = Strata(int(data.target.max()) + 1, data.target.astype(np.int16))
    ways: list[tuple[SplitKind, str | None, RowIds | None]] = [("random", None, None)]
    if (sets := _within(copies, rows)) is not None:
        ways.append(("duplicates", None, sets))
    if _within(groups, rows) is not None:
        ways.append(("group", group_name, _within(merge_components(groups, copies), rows)))
    for split, column, sets in ways:
        clusters = np.arange(len(rows)) if sets is None else sets
        count = min(DEFAULT_FOLDS, len(np.unique(clusters)))
        if count > 1:
            recipe = Recipe(command="kfold", folds=count, group=(column,) if column else ())
            yield _Candidate(split, column, folds(recipe, Rows(len(rows), strata, sets)), clusters)


def _by_time(column: str | None, times: Times) -> list[_Candidate]:
    """Walk-forward folds, if there are instants enough."""
    instants = np.unique(times.values, return_inverse=True)[1]
    blocks = instants * _TIME_BLOCKS // (instants.max() + 1)
    recipe = Recipe(command="timeseries", time=column, folds=DEFAULT_FOLDS)
    try:
        return [_Candidate("time", column, split_by_time(recipe, Timeline(times, [])), blocks)]
    except SplitError:
        return []


def _cross_validated(data: Dataset, candidate: _Candidate) -> Score:
    """The score of the predictions of all folds together."""
    predicted, scored = np.zeros_like(data.target), np.zeros(len(data.target), bool)
    for fold in candidate.plan.rounds():
        is_train, is_val = fold.codes == TRAIN, fold.codes == VAL
        if is_train.any() and is_val.any():
            predicted[is_val] = data.predict(is_train, is_val)
            scored |= is_val
    score, noise = data.estimate(predicted, scored, candidate.clusters)
    split, column = candidate.split, candidate.column
    return Score(split, column, data.metric, round(score, 4), round(noise, 4), len(data.target))
