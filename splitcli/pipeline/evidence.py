"""What the survey found in a table, in sentences with their evidence."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from splitcli.arrays.sorting import merge_components, tally
from splitcli.arrays.types import RowIds
from splitcli.errors import counted, listing, quote
from splitcli.pipeline.recommend import (
    TEST_SHARE,
    Recommendation,
    expression,
    independent_units,
    is_enough_for_a_hold_out,
    places_to_group,
    series_to_follow,
)
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import Recipe
from splitcli.survey.agreement import SUSPECT
from splitcli.survey.entities import Entity
from splitcli.survey.roles import Role
from splitcli.survey.series import Series
from splitcli.survey.survey import Survey, Ties

Kind = Literal[
    "entity",
    "likely-entity",
    "series",
    "place",
    "copies",
    "shared-text",
    "near-copies",
    "suspect",
    "file-paths",
    "imbalance",
    "size",
]
_MOST_SUSPECTS = 2
_GRID_SIZES_KM = (0.1, 0.5, 1, 2, 5, 10, 25, 50, 100)
_GRID_CELLS_ACROSS = 10
_IMBALANCED = 4  # the rows of the largest class over those of the smallest


class Observation(NamedTuple):
    """One finding of `inspect`."""

    kind: Kind
    column: str | None
    message: str
    agreement: float | None = None  # on the target, between the rows that it ties
    rows: int | None = None  # those affected, where they were counted in the whole table
    option: tuple[str, ...] = ()  # the words that would act on it, if the command does not


def observations(
    survey: Survey, keys: KeyColumns, ties: Ties, roles: Mapping[str, Role], advice: Recommendation
) -> list[Observation]:
    """Everything that bears on how to split a table, the weightiest first."""
    return [
        *_entities(survey, advice),
        *_series(survey, advice.recipe),
        *_ties(ties, survey.is_chance(ties)),
        *_places(survey),
        *_suspects(survey, advice),
        *_file_paths(roles),
        *_imbalance(survey.recipe, keys),
        _size(advice, survey.table.rows),
    ]


def _of_entity(kind: Kind, entity: Entity, advice: Recommendation) -> Observation:
    message = f"{quote(entity.column)} has {counted(entity.values, 'value')} that repeat"
    score = entity.score if entity.target and entity.score > 0 else None
    if score:
        message += f", whose rows agree {score:.2f} on {quote(entity.target)}"
    if entity.column in advice.groups:
        return Observation(kind, entity.column, f"{message}.", score)
    message += ". To test on unseen ones:"
    return Observation(kind, entity.column, message, score, option=("--group", entity.column))


def _entities(survey: Survey, advice: Recommendation) -> Iterator[Observation]:
    for entity, _ in survey.named_entities:
        yield _of_entity("entity", entity, advice)
    if survey.likely_entity:
        yield _of_entity("likely-entity", survey.likely_entity, advice)


def _of_series(kind: Kind, series: Series, chosen: Recipe) -> Observation:
    within = f" within each {quote(series.per)}" if series.per else ""
    message = (
        f"Neighbours in {quote(series.column)}{within} agree {series.score:.2f} "
        f"on {quote(series.follows)}."
    )
    if chosen.by_time:
        return Observation(kind, series.column, message, series.score)
    message += " To test on the future:"
    return Observation(kind, series.column, message, series.score, option=("--time", series.column))


def _series(survey: Survey, chosen: Recipe) -> Iterator[Observation]:
    if series := series_to_follow(survey):
        yield _of_series("series", series, chosen)


def _places(survey: Survey) -> Iterator[Observation]:
    places = survey.places
    if places is None:
        return
    kind: Kind = "suspect"
    message, score = "Rows that lie close may be alike", None
    if places_to_group(survey):
        kind, message = "place", f"{places.share:.0%} of sampled rows share their coordinates"
        if survey.targets:
            message, score = f"{message}, and agree {places.score:.2f} on the target", places.score
    fitting = [size for size in _GRID_SIZES_KM if _GRID_CELLS_ACROSS * size <= places.extent_km]
    size = max(fitting, default=_GRID_SIZES_KM[0])
    grid = expression("grid", places.latitude, places.longitude, f"{size}km")
    message += ". To test on unseen regions:"
    yield Observation(kind, places.latitude, message, score, option=("--group", grid))


def _repeats(component_ids: RowIds | None) -> int:
    """The rows that come after the first of their set."""
    return (
        0
        if component_ids is None
        else int(np.count_nonzero(component_ids != np.arange(len(component_ids))))
    )


def _ties(ties: Ties, is_chance: bool) -> Iterator[Observation]:
    """Each kind counts only the rows that the stricter kinds before it leave."""
    copies = merge_components(ties.copies.identical, ties.copies.but_for_ids)
    exact = merge_components(copies, ties.texts.shared)
    if rows := _repeats(copies):
        ids = ties.copy_rule.row_ids if ties.copy_rule else ()
        if rows == _repeats(ties.copies.identical):
            ids = ()
        but_for = f", but for {listing(ids, 3)}" if ids else ""
        message = f"An earlier row is repeated in {counted(rows, 'row')}{but_for}."
        if is_chance:
            message += " Chance explains that, as the columns have few values."
        yield Observation("copies", ids[0] if ids else None, message, rows=rows)
    if ties.text_rule and (rows := _repeats(exact) - _repeats(copies)):
        columns = ties.text_rule.columns
        message = f"An earlier text of {listing(columns, 3)} is repeated in {counted(rows, 'row')}."
        yield Observation("shared-text", columns[0], message, rows=rows)
    if rows := _repeats(merge_components(exact, ties.all_sets())) - _repeats(exact):
        edited = ties.text_rule.edited if ties.text_rule and ties.texts.edited is not None else ()
        message = f"An earlier row is nearly repeated in {counted(rows, 'row')}."
        yield Observation("near-copies", edited[0] if edited else None, message, rows=rows)


def _suspects(survey: Survey, advice: Recommendation) -> list[Observation]:
    found = []
    if series_to_follow(survey) is None:
        weak = [series for series in survey.scored_series if series.score >= SUSPECT]
        found += [_of_series("suspect", series, advice.recipe) for series in weak[:1]]
    if not advice.groups:
        found += [_of_entity("suspect", entity, advice) for entity in survey.suspect_entities]
    return found[:_MOST_SUSPECTS]


def _file_paths(roles: Mapping[str, Role]) -> Iterator[Observation]:
    name = next((name for name, role in roles.items() if role == "file paths"), None)
    if name is not None:
        message = f"{quote(name)} names files. To keep copies of a file together:"
        option = "--group", expression("contents", name)
        yield Observation("file-paths", name, message, option=option)


def _imbalance(recipe: Recipe, keys: KeyColumns) -> Iterator[Observation]:
    labels = keys.labels
    if labels is None or labels.strata.along is not None or not recipe.target:
        return
    counts = tally(labels.strata.ids, labels.strata.count).tolist()
    named = {name: rows for name, rows in zip(labels.names, counts, strict=True) if name}
    if not named:
        return
    largest, smallest = max(named, key=named.__getitem__), min(named, key=named.__getitem__)
    if named[largest] >= _IMBALANCED * named[smallest]:
        message = (
            f"Of {counted(len(named), 'class')}, {quote(largest)} has "
            f"{counted(named[largest], 'row')} and {quote(smallest)} only {named[smallest]:,}."
        )
        yield Observation("imbalance", recipe.target[0], message, rows=named[smallest])


def _size(advice: Recommendation, rows: int) -> Observation:
    recipe, keys, _ = advice
    units = independent_units(keys, recipe, rows)
    noun = "group" if advice.groups and not recipe.by_time else "row"
    held = counted(max(1, round(TEST_SHARE * units)), noun)
    if not recipe.has_folds and is_enough_for_a_hold_out(units):
        message = f"Enough for a hold-out, which tests on {held}."
    elif not recipe.has_folds:
        message = f"Too few for folds, and a hold-out tests on only {held}."
    elif is_enough_for_a_hold_out(units):
        message = "Use folds: a hold-out would test on too few rows outside the largest class."
    else:
        message = f"Use folds: a hold-out would test on only {held}."
    if keys.groups is not None and 2 * (largest := int(np.bincount(keys.groups).max())) > rows:
        message += f" One group has {largest / rows:.0%} of the rows, so parts will be uneven."
    return Observation("size", None, message)
