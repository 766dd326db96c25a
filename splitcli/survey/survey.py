"""The survey itself: from a scanned table to the rows that must stay together."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import RowIds
from splitcli.columns.identity import Probe
from splitcli.columns.keys import KeyColumn
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import Profile
from splitcli.engine.timeline import Times
from splitcli.formats.table import Table
from splitcli.inferred import CopyRule, SurveyRules, TextRule
from splitcli.recipe import Recipe
from splitcli.survey import entities, series
from splitcli.survey.agreement import GIVES_AWAY, Target
from splitcli.survey.copies import Copies, copies_by_rule, find_copies, is_row_id, repeat_by_chance
from splitcli.survey.entities import Entity
from splitcli.survey.places import Places, find_coordinates, shared_places
from splitcli.survey.sample import Sample
from splitcli.survey.series import Series
from splitcli.survey.texts import TextSets, find_texts, texts_by_rule

_MOST_TARGETS, _MOST_TIME_COLUMNS, _MOST_MOVING_COLUMNS = 4, 4, 8


class Ties(NamedTuple):
    """Rows that are copies of each other or share a text, and the rules that found them."""

    copy_rule: CopyRule | None = None
    copies: Copies = Copies()
    text_rule: TextRule | None = None
    texts: TextSets = TextSets()

    def all_sets(self) -> RowIds | None:
        """int32 of shape (rows,): the first row of each row's set. None if all rows are alone."""
        return merge_components(self.copies.near, self.texts.edited)


def rows_may_depend(recipe: Recipe) -> bool:
    """Whether the options leave it open that entities or a series tie the rows."""
    return not (recipe.independent or recipe.group or recipe.key or recipe.like_sklearn)


def read_entities(table: Table, names: Sequence[str]) -> list[KeyColumn]:
    keys = [KeyColumn(name, missing_words=True) for name in names]
    table.scan([key.reader for key in keys])
    return [key.read() for key in keys]


def ties_by_rules(
    table: Table, names: Sequence[str], rules: SurveyRules, probe: Probe | None
) -> Ties:
    """What recorded rules tie in a scanned table. `names` are the compared columns."""
    copies = Copies() if rules.copies is None else copies_by_rule(table, names, rules.copies, probe)
    texts = TextSets() if rules.texts is None else texts_by_rule(table, rules.texts, probe)
    return Ties(rules.copies, copies, rules.texts, texts)


class Survey:
    """Questions to ask of a scanned table. Each is answered when it is first asked."""

    def __init__(self, table: Table, recipe: Recipe, names: Sequence[str]) -> None:
        """`names` are the columns to look at."""
        self.table, self.recipe, self.names = table, recipe, names

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.table, self.names, self.recipe.target)

    def copies(self, probe: Probe | None) -> tuple[CopyRule, Copies]:
        """Rows that are equal but for ids, spelling or the target. `probe` has been scanned."""
        compared = compared_columns(self.names, self.recipe.ignore)
        return find_copies(self.sample, compared, self.recipe.target, probe)

    def is_chance(self, ties: Ties) -> bool:
        """Whether the only ties are identical rows, and no more of them than chance explains."""
        identical, every = ties.copies.identical, ties.all_sets()
        if identical is None or every is None or not np.array_equal(identical, every):
            return False
        compared = compared_columns(self.names, self.recipe.ignore)
        return repeat_by_chance(self.sample, compared, identical)

    def texts(self, probe: Probe | None = None) -> tuple[TextRule | None, TextSets]:
        """Rows that share a text. A target may be one, as the name of a class is."""
        compared = compared_columns(self.names, self.recipe.ignore)
        features = [name for name in compared if name not in self.recipe.target]
        return find_texts(self.sample, features, probe)

    @cached_property
    def targets(self) -> list[Target]:
        sample = self.sample
        names = [n for n in self.recipe.target if n in sample.columns and n not in sample.long]
        return [Target.of(column) for column in sample.spread(names[:_MOST_TARGETS]).values()]

    @cached_property
    def _candidates(self) -> list[Profile]:
        """The columns that could name an entity or a time."""
        sample, taken = self.sample, {*self.recipe.target, *self.recipe.balance}
        names = [
            name
            for name in sample.columns
            if name not in taken and name not in sample.long
            if sample.is_spread(name) or series.is_calendar_part(name)
        ]
        return list(sample.spread(names).values())

    @cached_property
    def named_entities(self) -> list[tuple[Entity, KeyColumn]]:
        """The entities to group by, each with its column as read from the whole table."""
        candidates = entities.named_candidates(self.sample, self._candidates, self.targets)
        keys = read_entities(self.table, [entity.column for entity in candidates])
        return entities.confirmed(candidates, keys)

    @cached_property
    def scored_codes(self) -> list[Entity]:
        """Columns of codes with how nearly each gives the target away, the most telling first."""
        columns = [column for column in self._candidates if column.name not in self.time_columns]
        return entities.scored_codes(columns, self.targets)

    @property
    def likely_entity(self) -> Entity | None:
        """A column of codes that nearly gives the target away, if no entity is named."""
        if self.named_entities or not self.targets:
            return None
        return next((one for one in self.scored_codes if one.score >= GIVES_AWAY), None)

    @cached_property
    def suspect_entities(self) -> list[Entity]:
        """Columns that may name entities, though a split would not act on them."""
        acted_on = {entity.column for entity, _ in self.named_entities}
        if self.likely_entity:
            acted_on.add(self.likely_entity.column)
        columns = [column for column in self._candidates if column.name not in acted_on]
        return entities.suspects(columns, self.targets, self.scored_codes)

    @cached_property
    def places(self) -> Places | None:
        """How often rows share their coordinates, if the table has any."""
        names = find_coordinates(self.sample.columns)
        if names is None:
            return None
        latitude, longitude = self.sample.spread(names).values()
        return shared_places(latitude, longitude, self.targets)

    @cached_property
    def time_columns(self) -> dict[str, Times]:
        """The sample's times by column, the finest first. Values are NaN where a row has none."""
        read = {column.name: series.read_column_times(column) for column in self._candidates}
        found = {name: times for name, times in read.items() if times is not None}
        finest = sorted(found, key=lambda name: -len(self.sample.spread([name])[name].values))
        return {name: found[name] for name in finest[:_MOST_TIME_COLUMNS]}

    def _along_time(self, name: str, followed: Sequence[Target]) -> list[Series]:
        entity_ids = [key.component_ids for _, key in self.named_entities]
        groups = reduce(merge_components, entity_ids, None)
        in_sample = None if groups is None else groups[self.sample.rows]
        times = self.time_columns[name].values
        return series.scored_series(name, times, self._candidates, followed, in_sample)

    @cached_property
    def scored_series(self) -> list[Series]:
        """Time columns with how nearly neighbours give the target away, the most telling first.

        With no target, the score is one that a third of the numeric columns reach.
        """
        if not self.recipe.target:
            return self.moving_with_time
        found = [one for name in self.time_columns for one in self._along_time(name, self.targets)]
        return sorted(found, key=lambda one: -round(one.score, 1))

    @cached_property
    def moving_with_time(self) -> list[Series]:
        """Time columns, each with the agreement that a third of the numeric columns reach."""
        found = []
        for name in self.time_columns:
            if scores := self._along_time(name, self._quantities):
                found.append(sorted(scores, key=lambda one: -one.score)[(len(scores) - 1) // 3])
        return sorted(found, key=lambda one: -round(one.score, 1))

    @cached_property
    def _quantities(self) -> list[Target]:
        names = [
            name
            for name, column in self.sample.columns.items()
            if column.numbers is not None and np.nanstd(column.numbers) > 0
            if not (is_row_id(column) or column.is_named_id or series.is_calendar_part(name))
            if name not in self.time_columns and name not in self.sample.long
        ]
        columns = self.sample.spread(names[:_MOST_MOVING_COLUMNS])
        return [Target.of(column) for column in columns.values()]

    @property
    def series(self) -> Series | None:
        return next((one for one in self.scored_series if one.score >= GIVES_AWAY), None)
