"""The entities and the time that a split is checked against, where no option names them."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from splitcli.arrays.types import Array, Codes
from splitcli.columns.keys import KeyColumn
from splitcli.columns.profile import Profile
from splitcli.engine.timeline import Times
from splitcli.formats.table import Table
from splitcli.inferred import SurveyRules
from splitcli.options import flag
from splitcli.pipeline.scan import KeyColumns
from splitcli.survey.entities import Entity
from splitcli.survey.series import Series, read_column_times
from splitcli.survey.survey import Survey, read_entities, rows_may_depend


class Structure(NamedTuple):
    """What the survey adds to the options of a check."""

    entities: Sequence[KeyColumn] = ()
    likely_entity: Entity | None = None  # the evidence, if the entity is not known by its name
    series: Series | None = None  # one that the parts should have been cut along
    time: str | None = None  # the series' column, or one in which the parts follow each other
    times: Times | None = None
    per: KeyColumn | None = None  # if the parts follow each other only within each series
    is_in_time_order: bool = False
    why_no_entity: str = "no column looks like an entity"
    why_no_time: str = "no column looks like the time of a series"

    @property
    def entities_may_recur(self) -> bool:
        """In parts that follow each other in time, an entity that nobody named is no leak."""
        return bool(self.entities) and self.is_in_time_order

    def needed_options(self) -> dict[str, Any]:
        """The options without which a new split of these rows would stop, or lose its order."""
        options: dict[str, Any] = {}
        if self.likely_entity and not self.is_in_time_order:
            options["group"] = [self.likely_entity.column]
        if self.time:
            options |= {"time": self.time, "per": self.per.name if self.per else None}
        return options


def _follow_each_other(times: Array, codes: Codes, per: Array | None = None) -> bool:
    """Whether no part begins before the one before it ends, in the table or in each series."""
    known = np.flatnonzero(~np.isnan(times) & (codes >= 0))
    series = np.zeros(len(known), np.intp) if per is None else per[known]
    shape = (codes.max() + 1, series.max(initial=0) + 1)
    first, last = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(first, (codes[known], series), times[known])
    np.maximum.at(last, (codes[known], series), times[known])
    pairs = list(pairwise(range(shape[0])))
    have_rows = all((np.isfinite(last[a]) & np.isfinite(first[b])).any() for a, b in pairs)
    return have_rows and all((last[a] <= first[b]).all() for a, b in pairs)


def _read_times(table: Table, name: str) -> Times | None:
    (cells,) = table.texts([name], np.arange(table.rows))
    return read_column_times(Profile.of(name, cells, table.rows))


def _filled(times: Times | None, codes: Codes) -> Times | None:
    """A column's times for every row. A row with none is put where it breaks no order."""
    if times is None:
        return None
    values = times.values.copy()
    for part in range(codes.max() + 1):
        own = values[codes == part]
        if np.isnan(own).all():
            return None
        values[(codes == part) & np.isnan(values)] = np.nanmax(own) if part else np.nanmin(own)
    values = np.nan_to_num(values, nan=np.nanmin(values))
    return times._replace(values=values if times.per_second is None else values.astype(np.int64))


def _crosses(key: KeyColumn, codes: Codes) -> bool:
    return bool((codes[key.component_ids] != codes).any())


class StructureFinder:
    """Surveys a split's rows as a default split would. It reads each column once for all folds."""

    def __init__(self, survey: Survey, keys: KeyColumns, rules: SurveyRules | None) -> None:
        """`rules` are those that the split's own survey recorded, if it is ours."""
        self.survey, self.keys = survey, keys
        self._times = cache(partial(_read_times, survey.table))
        self._key = cache(lambda name: read_entities(survey.table, [name])[0])
        settled = self._settled(rules)
        self._is_settled = settled is not None
        self.common = settled or self._entities()  # what holds however the rows are split

    def _settled(self, rules: SurveyRules | None) -> Structure | None:
        """The structure, if the options or the recorded rules leave nothing to look for."""
        survey, recipe = self.survey, self.survey.recipe
        if not survey.names:
            return Structure()
        if not rows_may_depend(recipe):
            options = ("independent", "group", "key", "like_sklearn")
            given = next(name for name in options if getattr(recipe, name))
            settled = f"{flag(given)} says how the rows depend on each other"
            return Structure(why_no_entity=settled, why_no_time=settled)
        if recipe.command != "random" and recipe.by_time and rules is not None:
            return Structure(
                why_no_entity="the split is by time",
                why_no_time=(
                    "the time was the order of the input's rows, which the parts don't record"
                ),
            )
        if rules is not None and (rules.entities or recipe.target):
            present = [name for name in rules.entities if name in survey.names]
            return Structure(read_entities(survey.table, present))
        return None

    def _entities(self) -> Structure:
        likely = self.survey.likely_entity
        entities = [key for _, key in self.survey.named_entities]
        if likely:
            entities.append(self._key(likely.column))
        return Structure(entities, likely)

    def of(self, codes: Codes) -> Structure:
        """The structure of one round. `codes` has each row's part, or -1."""
        if self._is_settled:
            return self.common
        if self.keys.times:
            per = self.keys.per.component_ids if self.keys.per else None
            is_in_order = _follow_each_other(self.keys.times.values, codes, per)
            return self.common._replace(is_in_time_order=is_in_order)
        return self._with_time(codes)

    def _with_time(self, codes: Codes) -> Structure:
        """Add the column that the parts were cut along, or else the one they should have been."""
        found, survey = self.common, self.survey
        series, in_sample = survey.series, codes[survey.sample.rows]
        pers: list[KeyColumn | None] = [None, *found.entities]
        if series and series.per:
            pers.append(self._key(series.per))
        for per in pers:
            for name, sampled in survey.time_columns.items():
                of_sample = None if per is None else per.component_ids[survey.sample.rows]
                if not _follow_each_other(sampled.values, in_sample, of_sample):
                    continue
                times = _filled(self._times(name), codes)
                if times and _follow_each_other(
                    times.values, codes, per.component_ids if per else None
                ):
                    return found._replace(time=name, times=times, per=per, is_in_time_order=True)
        if series is None:
            return found
        if found.likely_entity and not _crosses(found.entities[0], codes):
            return found._replace(why_no_time="the parts hold different entities")
        if series.per and not _crosses(self._key(series.per), codes):
            return found._replace(why_no_time="the parts hold different series")
        times = _filled(self._times(series.column), codes)
        return found._replace(series=series, time=series.column, times=times)
