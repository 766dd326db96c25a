"""From what the survey found to the split that suits a table.

Each candidate is tried on the key columns, so the one that is recommended is known to run.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import tally
from splitcli.columns.names import with_real_names
from splitcli.errors import Notice, SplitError, UsageError
from splitcli.expressions import Argument, Call
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.manifest import Manifest
from splitcli.pipeline.assign import assign_parts, units_of
from splitcli.pipeline.dependence import too_many_repeats
from splitcli.pipeline.describe import count_groups, describe
from splitcli.pipeline.scan import KeyColumns, scan_key_columns
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.survey.agreement import GIVES_AWAY
from splitcli.survey.places import Places
from splitcli.survey.series import Series
from splitcli.survey.survey import Survey, Ties

TEST_SHARE = 0.2
_LEAST_TEST_UNITS = 385  # with fewer, an accuracy's margin of error is over 5 points
_LEAST_TEST_CLASS_ROWS = 10
_LEAST_FOLD_ROWS = 4
_LEAST_PLACES, _LEAST_SHARE_AT_PLACES, _ALIKE_AT_PLACES = 20, 0.2, 0.5
_BEYOND_CHANCE = 0.1


class Recommendation(NamedTuple):
    recipe: Recipe
    keys: KeyColumns  # as the recipe reads them
    notices: list[Notice]  # why a better split can't be made

    @property
    def groups(self) -> list[str]:
        """The columns that the split groups by, whether or not its recipe names them."""
        return [column.name for column in self.keys.group_columns]


def has_scattered_classes(keys: KeyColumns) -> bool:
    """Whether most rows are alone in their class, as when the target is an answer in words."""
    if keys.labels is None or keys.labels.strata.along is not None:
        return False
    strata = keys.labels.strata
    return bool(2 * np.count_nonzero(tally(strata.ids, strata.count) == 1) > len(strata.ids))


def series_to_follow(survey: Survey) -> Series | None:
    """The survey's series, or one in which the features move and the target follows a little."""
    if survey.series:
        return survey.series
    followed = {one.column for one in survey.scored_series if one.score >= _BEYOND_CHANCE}
    if not followed:
        return None
    moving = (one for one in survey.moving_with_time if one.score >= GIVES_AWAY)
    return next((one for one in moving if one.column in followed), None)


def places_to_group(survey: Survey) -> Places | None:
    """The coordinates, if many rows share theirs and have like targets there."""
    places = survey.places
    if places is None or places.repeated < _LEAST_PLACES or places.share < _LEAST_SHARE_AT_PLACES:
        return None
    return places if places.score >= _ALIKE_AT_PLACES or not survey.targets else None


def groups_to_keep(survey: Survey) -> list[str]:
    """The values of --group that keep the table's entities, or else its places, whole."""
    if survey.recipe.group:
        return list(survey.recipe.group)
    if survey.named_entities:
        return [entity.column for entity, _ in survey.named_entities]
    if survey.likely_entity:
        return [survey.likely_entity.column]
    if places := places_to_group(survey):
        return [expression("both", places.latitude, places.longitude)]
    return []


def expression(function: str, *arguments: str) -> str:
    return str(Call(function, tuple(Argument(None, value) for value in arguments)))


def independent_units(keys: KeyColumns, recipe: Recipe, rows: int) -> int:
    """How many things a score is measured on: the groups, or else the rows."""
    return rows if keys.groups is None or recipe.by_time else count_groups(keys.groups)


def is_enough_for_a_hold_out(units: int) -> bool:
    return TEST_SHARE * units >= _LEAST_TEST_UNITS


def lacks_minority_rows(keys: KeyColumns) -> bool:
    """Whether a default test part would have only a few rows outside the largest class."""
    if keys.labels is None or keys.labels.strata.along is not None:
        return False
    counts = tally(keys.labels.strata.ids, keys.labels.strata.count)
    return bool(0 < TEST_SHARE * (counts.sum() - counts.max()) < _LEAST_TEST_CLASS_ROWS)


def recommend(survey: Survey, keys: KeyColumns, ties: Ties) -> Recommendation:
    """The first split that can be made of a scanned table, from the safest to the plainest."""
    notices: list[Notice] = []
    *preferred, plainest = _kinds_of_split(survey)
    for recipe in preferred:
        try:
            return Recommendation(*_with_sizes(survey, recipe, keys, ties), notices)
        except SplitError as error:
            way = "time" if recipe.by_time else "group"
            message = f"A split by {way} would be safer, but can't be made. {error}"
            notices.append(Notice("safer-split", message))
    return Recommendation(*_with_sizes(survey, plainest, keys, ties), notices)


def _kinds_of_split(survey: Survey) -> list[Recipe]:
    """By time, by group and by row, as far as each applies. Options that were given settle it."""
    recipe = survey.recipe
    if recipe.time or recipe.group:
        return [recipe]
    kinds = []
    if series := series_to_follow(survey):
        kinds.append(recipe.updated(time=series.column))
    if groups := groups_to_keep(survey):
        kinds.append(recipe.updated(group=groups))
    return [*kinds, recipe.updated(independent=bool(kinds))]


def _with_sizes(
    survey: Survey, recipe: Recipe, keys: KeyColumns, ties: Ties
) -> tuple[Recipe, KeyColumns]:
    """Complete a recipe with its command and folds. Raises `SplitError` if none would run."""
    table = survey.table
    if (recipe.group, recipe.time) != (survey.recipe.group, survey.recipe.time):
        recipe, keys = _read_anew(survey, recipe, keys)
    identical, groups = ties.copies.identical, keys.groups
    if identical is not None and not recipe.by_time and too_many_repeats(identical):
        is_held_by_groups = groups is not None and (groups[identical] == groups).all()
        if not is_held_by_groups and survey.is_chance(ties):
            recipe, ties = recipe.updated(duplicates="spread", ignore=None), Ties()
        elif not is_held_by_groups:
            recipe = recipe.updated(duplicates="together")

    errors = []
    for candidate in _candidates(recipe, keys, table.rows):
        try:
            manifest = _trial(table, candidate, keys, ties)
        except UsageError as error:
            errors.append(error)
            continue
        if not (candidate.target and _mostly_tests_unseen_classes(manifest)):
            return candidate, keys
    raise errors[-1]


def _read_anew(survey: Survey, recipe: Recipe, keys: KeyColumns) -> tuple[Recipe, KeyColumns]:
    """The key columns of a recipe that adds a group or a time to the options that were given."""
    recipe = with_real_names(recipe, survey.table)
    named = scan_key_columns(survey.table, _with_command(recipe, None), Inferred())
    if recipe.group and survey.named_entities and survey.series is None:
        # --group takes a cell such as NA for one more entity. Left to itself, a split does not.
        inferred = keys.grouped_by([key for _, key in survey.named_entities])
        assert inferred.groups is not None and named.groups is not None
        if not np.array_equal(inferred.groups, named.groups):
            return recipe.without("group"), inferred
    return recipe, named


def _candidates(recipe: Recipe, keys: KeyColumns, rows: int) -> Iterator[Recipe]:
    """Folds if the table is small, then a hold-out, and then the same without the target."""
    units = independent_units(keys, recipe, rows)
    folds = min(DEFAULT_FOLDS, units, rows // _LEAST_FOLD_ROWS)
    is_small = not is_enough_for_a_hold_out(units) or lacks_minority_rows(keys)
    for each in (recipe, recipe.without("target", "multilabel")):
        if is_small and folds > 1:
            yield _with_command(each, folds)
        yield _with_command(each, None)


def _with_command(recipe: Recipe, folds: int | None) -> Recipe:
    if recipe.by_time:
        return recipe.updated(command="timeseries", folds=folds)
    if folds:
        return recipe.updated(command="kfold", folds=None if folds == DEFAULT_FOLDS else folds)
    return recipe.updated(command="stratify" if recipe.target else "random")


def _trial(table: Table, recipe: Recipe, keys: KeyColumns, ties: Ties) -> Manifest:
    """The manifest that a split would have, from what has been read already."""
    copies = None if recipe.by_time else ties.all_sets()
    plan = assign_parts(table, recipe, keys, units_of(recipe, keys.groups, copies), None)
    return describe(table, recipe, keys.inferred, keys, plan, [], lambda: "")


def _mostly_tests_unseen_classes(manifest: Manifest) -> bool:
    """Whether most rows of some part are of classes that its train lacks, which `check` fails."""
    if any(kind.kind == "continuous" for kind in manifest.inferred.labels.values()):
        return False
    parts = list(manifest.parts.values())
    for train, held in zip(parts[::2], parts[1::2], strict=True):
        trained, tested = train.classes or {}, held.classes or {}
        unseen = sum(count.rows for name, count in tested.items() if not trained[name].rows)
        if 2 * unseen > held.rows:
            return True
    return False
