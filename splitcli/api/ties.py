"""Which rows of scikit-learn's arrays to keep together.

The survey finds them, as it does for the command. But where the command would stop and ask, a
script must go on, so this module chooses.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.api.tables import open_tables
from splitcli.arrays.sorting import merge_components
from splitcli.arrays.types import RowIds
from splitcli.columns.names import compared_columns
from splitcli.errors import quote
from splitcli.inferred import CopyRule
from splitcli.pipeline.dependence import too_many_repeats
from splitcli.recipe import Recipe
from splitcli.survey.copies import repeat_by_chance
from splitcli.survey.survey import Survey, read_entities

_COMMON_SHARE = 0.05  # of all rows: a set that is this large shares a value, and is no copies
_LONG_BYTES, _FEW_COPIES = 16, 3


class Found(NamedTuple):
    """What ties the rows. Each array has the first row of every row's set, or is None."""

    entities: RowIds | None = None
    entity_names: str = ""
    copies: RowIds | None = None  # copies, near copies and shared texts
    repeats: RowIds | None = None  # a few rows that are equal, though chance explains it
    series: str | None = None  # the time column along which a shuffle leaks


def survey_arrays(
    features: pa.Table, target: pa.Array | pa.ChunkedArray | None, find_entities: bool
) -> Found:
    """Survey X, as `feature_table` gives it, beside its target."""
    if not features.num_columns:
        return Found()
    if target is not None:
        features = features.append_column("y", target)
    table = open_tables({"X": features})
    table.scan([])
    recipe = Recipe(target=() if target is None else (table.columns[-1],))
    survey = Survey(table, recipe, table.columns)
    copies, repeats = _copies_and_repeats(survey)
    found = Found(copies=merge_components(copies, survey.texts()[1].edited), repeats=repeats)
    if not find_entities:
        return found
    keys = [key for _, key in survey.named_entities]
    if likely := survey.likely_entity:
        keys = read_entities(table, [likely.column])
    return found._replace(
        entities=reduce(merge_components, [key.component_ids for key in keys], None),
        entity_names=" or ".join(quote(key.name) for key in keys),
        series=survey.series.column if recipe.target and survey.series else None,
    )


def _copies_and_repeats(survey: Survey) -> tuple[RowIds | None, RowIds | None]:
    """Equal rows, as the first of the pair if chance can't explain them, or else as the second."""
    rule, copies = survey.copies(None)
    component_ids = copies.near
    if component_ids is None:
        return None, None
    rows, sizes = len(component_ids), np.bincount(component_ids)
    is_chance = _chance_explains(component_ids, survey, rule)
    if is_chance or too_many_repeats(component_ids):
        is_common = sizes[component_ids] >= max(4, _COMMON_SHARE * rows)
        component_ids = np.where(is_common, np.arange(rows, dtype=np.int32), component_ids)
    if not is_chance:
        return component_ids, None
    # Single rows must be left to make the sizes and the strata exact.
    are_few = 2 * np.count_nonzero(sizes == 1) > rows
    return None, component_ids if are_few else None


def _chance_explains(component_ids: RowIds, survey: Survey, rule: CopyRule) -> bool:
    """Whether X has so few values that these sets of equal rows are to be expected."""
    left_out = {*survey.recipe.target, *rule.row_ids}
    names = [name for name in compared_columns(survey.names, ()) if name not in left_out]
    # A lone column has no other to be compared with. Paths, documents and records are long and
    # seldom repeat, which labels and measurements are not.
    is_lone_and_long = len(names) == 1 and survey.sample.cell_bytes.get(names[0], 0) >= _LONG_BYTES
    sizes = np.bincount(component_ids)
    if is_lone_and_long and np.median(sizes[sizes > 0]) <= _FEW_COPIES:
        return False
    return repeat_by_chance(survey.sample, names, component_ids)


def can_fill(units: RowIds, before: RowIds | None, parts: int) -> bool:
    """Whether sets of rows can fill the parts, with none swollen by chaining the sets `before`."""
    sizes = np.bincount(units)
    largest_before = 1 if before is None else int(np.bincount(before).max())
    is_swollen = before is not None and sizes.max() > max(2 * largest_before, len(units) // parts)
    return bool(np.count_nonzero(sizes) >= parts and not is_swollen)
