"""The check for held-out rows that have the very coordinates of a row of train."""

from collections.abc import Iterator
from math import sqrt
from statistics import NormalDist

import numpy as np

from splitcli.arrays.types import Floats, Mask, RowIds
from splitcli.checks.findings import Finding, NotChecked, Offenders
from splitcli.checks.view import SplitView, check
from splitcli.columns.numbers import float_blocks
from splitcli.columns.profile import SAMPLE_ROWS
from splitcli.errors import quote
from splitcli.expressions import Argument, Call
from splitcli.survey.places import Places

LEAST_SHARE, LEAST_AGREEMENT = 0.1, 0.2
_LEAST_PLACES = 10  # fewer are a category, and too few to hold some out
_CELL_METRES = (100_000, 50_000, 25_000, 10_000, 5000, 2000, 1000, 500, 100, 10)
_LARGEST_CELL_SHARE = 0.05
_METRES_A_DEGREE = 111_000


@check(
    "same-place",
    why="A model can recall the place, so the score says little about places it has not seen.",
    is_sampled=True,
)
def same_place(view: SplitView) -> Iterator[Finding]:
    places = view.survey.places if view.columns else None
    if places is None or not {places.latitude, places.longitude} <= set(view.compared):
        raise NotChecked("no columns look like coordinates")
    names = [places.latitude, places.longitude]
    decimals = {name: view.survey.sample.columns[name].decimal for name in names}
    degrees = np.concatenate([block for _, block in float_blocks(view.table, decimals)])
    known = _known(degrees)
    points = degrees[0, known] + 1j * degrees[1, known]
    _, firsts, place_ids = np.unique(points, return_index=True, return_inverse=True)
    if len(firsts) < _LEAST_PLACES:
        raise NotChecked(f"the rows are at under {_LEAST_PLACES} places")
    first = np.arange(view.table.rows)
    first[known] = known[firsts[place_ids]]
    for pair, rows, twins in view.crossings(first):
        if pair[0] == 0 and len(rows) >= LEAST_SHARE * view.sizes[pair[1]]:
            yield _finding(view, places, pair[1], rows, twins, degrees)


def _is_out_of_range(degrees: Floats) -> Mask:
    return np.asarray((np.abs(degrees[0]) > 90) | (np.abs(degrees[1]) > 360))


def _known(degrees: Floats) -> RowIds:
    """The rows that have a place. 0, 0 and numbers out of range stand for an unknown one."""
    is_filled = np.isfinite(degrees).all(axis=0) & degrees.any(axis=0)
    return np.flatnonzero(is_filled & ~_is_out_of_range(degrees))


def _finding(
    view: SplitView, places: Places, part: int, rows: RowIds, twins: RowIds, degrees: Floats
) -> Finding:
    names = [places.latitude, places.longitude]
    message = (
        f"{view.share_of(len(rows), part)} have the same {quote(names[0])} and {quote(names[1])} "
        f"as a row of {view.names[0]}."
    )
    fix = "Nothing, if the model will be used at the same places."
    finding = Finding("note", view.named((0, part)), message, fix, len(rows), names[0])
    finding.examples, finding.offenders = view.examples(rows, names, twins), Offenders(rows, twins)
    if view.is_by_time:
        finding.message += " That is expected across time."
    elif view.is_held_out(part):
        finding.message += " Those rows were held out by their values."
    elif view.recipe.independent:
        finding.message += " --independent allows that."
    elif view.survey.targets and not _tells_the_target(view, places):
        finding.message += f" The place says little about {quote(view.recipe.target[0])}."
    else:
        finding.severity = "warn"
        arguments = (Argument(None, value) for value in (*names, _cell_size(degrees)))
        finding.fix = view.fixes.for_places(str(Call("grid", tuple(arguments))))
    return finding


def _tells_the_target(view: SplitView, places: Places) -> bool:
    """Whether the targets of rows at one place agree enough to matter, and beyond chance."""
    pairs = places.share * len(view.survey.sample.rows) - places.repeated
    by_chance = -NormalDist().inv_cdf(view.chance) / sqrt(max(1, pairs))
    return places.score >= max(LEAST_AGREEMENT, by_chance)


def _cell_size(degrees: Floats) -> str:
    """The largest cells that are still small enough to share out. `degrees` is (2, rows)."""
    known = _known(degrees)
    points = degrees[:, known[:: 1 + len(known) // SAMPLE_ROWS]]

    def largest(cells: Floats) -> int:
        return int(np.unique(cells[0] + 1j * cells[1], return_counts=True)[1].max())

    most = max(_LARGEST_CELL_SHARE * points.shape[1], largest(points))
    for metres in _CELL_METRES:
        if largest(np.floor(points * _METRES_A_DEGREE / metres)) <= most:
            break
    if _is_out_of_range(degrees).any():  # a grid in metres would refuse them, so give degrees
        return f"{metres / 100_000:g}"
    return f"{metres // 1000}km" if metres >= 1000 else f"{metres}m"
