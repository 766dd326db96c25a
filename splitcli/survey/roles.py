"""Each column's role in a table: target, row id, entity, time, free text and so on."""

from collections.abc import Collection
from typing import Literal, get_args

import numpy as np

from splitcli.arrays.interop import matches
from splitcli.columns.profile import Profile
from splitcli.expressions import stored_columns
from splitcli.survey.copies import is_row_id
from splitcli.survey.places import find_coordinates
from splitcli.survey.survey import Survey
from splitcli.survey.texts import holds_free_text

Role = Literal[
    "target",
    "row id",
    "entity",
    "time",
    "coordinates",
    "file paths",
    "free text",
    "number",
    "category",
    "constant",
    "other",
    "not surveyed",
]
ROLES: tuple[Role, ...] = get_args(Role)

_FILE_PATH = (
    r"(?i)[^\n]*\.(jpe?g|png|gif|bmp|tiff?|webp|dcm|nii|svs|wav|mp3|flac|ogg|mp4|avi|mov|mkv"
    r"|np[yz]|pt|h5|pdf|txt|json|xml|csv|gz)"
)


def column_roles(survey: Survey, entities: Collection[str]) -> dict[str, Role]:
    """The role of every column, in the table's order. `entities` are those known to be one."""
    recipe, sample, names = survey.recipe, survey.sample, survey.table.columns
    times = [*survey.time_columns, *filter(None, [recipe.time])]
    # A later line overrides an earlier one.
    known: dict[str, Role] = dict.fromkeys(sample.blobs, "other")
    known |= {name: _role_by_values(column) for name, column in sample.columns.items()}
    known |= dict.fromkeys(stored_columns(entities, names), "entity")
    known |= dict.fromkeys(find_coordinates(sample.columns) or (), "coordinates")
    known |= dict.fromkeys(stored_columns(times, names), "time")
    known |= dict.fromkeys(recipe.target, "target")
    return {name: known.get(name, "not surveyed") for name in names}


def _role_by_values(column: Profile) -> Role:
    if len(column.values) == 1 or not column.filled:
        return "constant"
    if holds_file_paths(column):
        return "file paths"
    if is_row_id(column):
        return "row id"
    if column.numbers is not None:
        return "number"
    if column.is_date:
        return "time"
    if column.is_vector:
        return "other"
    return "free text" if holds_free_text(column) else "category"


def holds_file_paths(column: Profile) -> bool:
    """Whether nearly all its cells end like the name of an image, a recording or a document."""
    if column.numbers is not None or not column.filled or column.mean_bytes > 500:
        return False
    is_path = matches(column.values, _FILE_PATH) & ~matches(column.values, r"(?s)\w+://.*")
    return bool(np.mean(is_path[column.codes][~column.missing]) > 0.9)
