"""The check for rows that were made by interpolation, as SMOTE makes them, before the split.

SMOTE puts each new row on the straight line between two real ones. So the check looks for a
held-out row that is on one line with two rows of train, whichever of the three is in the middle.
It draws the line to each of the row's nearest neighbours in train, and takes the row of train that
is at the smallest angle to it. That costs O(held-out rows x train rows x columns), on a sample.

On a grid, or in few dimensions, three rows line up by chance. So a line counts only if the middle
row meets it more exactly than chance allows, in several columns that don't follow from each other.
"""

from collections.abc import Iterator
from math import lgamma, log
from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Array, Floats, Mask
from splitcli.checks.features import last_place
from splitcli.checks.findings import Finding, NotChecked, Offenders
from splitcli.checks.view import SplitView, check
from splitcli.engine.seeded import SeededPermutation, Use

LEAST_COLUMNS, _MOST_COLUMNS, _MOST_TRIED_COLUMNS = 3, 16, 64
_LEAST_VALUES, _LEAST_STEPS = 20, 30  # of a column; and last decimal places in its deviation
_LEAST_OWN_DEVIATION = 0.03  # the share of it that the other columns don't explain
_PROBED_ROWS, _MOST_ROWS, _BLOCK_ROWS = 200, 2000, 16
_NEIGHBOURS = 2
_COINCIDENCE = 1e-4  # the highest chance that one row has a line that counts, by luck
_LEAST_LINES = 3
_NATURAL_SHARE = 0.9  # if so many rows line up, the table lies on lines or curves by its nature
_RELATIVE_ERROR = 1e-5  # of float32, and of numbers written with six digits


class _Points(NamedTuple):
    """The sample's rows in the columns that are fine enough to show a line."""

    names: list[str]
    values: Floats  # (rows, columns)
    steps: Floats  # (columns,): the last decimal place
    rows: Array  # (rows,): positions in the table


class _Lines(NamedTuple):
    """What was found for some held-out rows. Each array has shape (rows,)."""

    is_on_line: Mask
    counts: Mask  # whether the line is beyond chance
    neighbours: Array  # the nearer row of train on it, as a position among the points


@check(
    "interpolation",
    why="Oversampling before the split puts traces of the held-out rows into train.",
    is_sampled=True,
)
def interpolation(view: SplitView) -> Iterator[Finding]:
    points = _fine_columns(view)
    codes = view.codes[points.rows]
    train = np.flatnonzero(codes == 0)
    train = train[np.unique(points.values[train], axis=0, return_index=True)[1]]
    if len(train) <= _NEIGHBOURS:
        raise NotChecked("train has too few rows of numbers")
    for part in range(1, len(view.names)):
        held = np.flatnonzero(codes == part)
        held = held[SeededPermutation(0, Use.SAMPLE).shuffled(len(held))]
        if len(held) < _LEAST_LINES:
            continue
        if not _is_beyond_chance(_find_lines(points, held[:_PROBED_ROWS], train), view.chance):
            continue
        held = np.sort(held[:_MOST_ROWS])
        lines = _find_lines(points, held, train)
        rows = points.rows[held[lines.counts]]
        twins = points.rows[lines.neighbours[lines.counts]]
        subject = view.share_of(len(rows), part)
        if len(held) < view.sizes[part]:
            subject = f"{len(rows):,} of {len(held):,} sampled rows of {view.names[part]}"
        message = (
            f"{subject} lie on a straight line with two rows of {view.names[0]}, in "
            f"{len(points.names)} columns at once, as rows made by SMOTE do."
        )
        fix = "Split the rows as they were before oversampling, then oversample train alone."
        examples = view.examples(rows, points.names, twins)
        names, offenders = view.named((0, part)), Offenders(rows, twins)
        yield Finding("warn", names, message, fix, len(rows), None, examples, offenders)


def _is_beyond_chance(lines: _Lines, chance: float) -> bool:
    found = int(lines.counts.sum())
    if found < _LEAST_LINES or lines.is_on_line.mean() >= _NATURAL_SHARE:
        return False
    # A bound on the binomial tail.
    return found * log(len(lines.counts) * _COINCIDENCE) - lgamma(found + 1) < log(chance)


def _fine_columns(view: SplitView) -> _Points:
    """Choose columns of many values, none of which is nearly a linear function of the others."""
    names: list[str] = []
    columns, steps = [], []
    basis = np.zeros((0, len(view.sample)))
    numeric = [
        one for one in view.features if len(one.values) >= _LEAST_VALUES and one.numbers is not None
    ]
    for column in numeric[:_MOST_TRIED_COLUMNS]:
        assert column.numbers is not None
        is_known = np.abs(column.numbers) < 1e100  # so that squares stay finite
        if is_known.mean() < 0.9 or len(names) == _MOST_COLUMNS:
            continue
        known = column.numbers[is_known]
        step = last_place(known)
        if known.std() < _LEAST_STEPS * step:
            continue
        centred = np.where(is_known, column.numbers - known.mean(), 0)
        own = centred - basis.T @ (basis @ centred)
        if np.linalg.norm(own) >= _LEAST_OWN_DEVIATION * np.linalg.norm(centred):
            basis = np.vstack([basis, own / np.linalg.norm(own)])
            names.append(column.name)
            columns.append(np.where(is_known, column.numbers, np.nan))
            steps.append(step)
    if len(names) < LEAST_COLUMNS:
        raise NotChecked(f"under {LEAST_COLUMNS} features hold finely measured numbers")
    values = np.column_stack(columns)
    is_whole = ~np.isnan(values).any(axis=1)
    return _Points(names, values[is_whole], np.array(steps), view.sample[is_whole])


def _find_lines(points: _Points, held: Array, train: Array) -> _Lines:
    """`held` and `train` are positions among the points."""
    values = points.values
    scaled = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), points.steps)
    pool = scaled[train]
    blocks = np.array_split(held, 1 + len(held) // _BLOCK_ROWS)
    candidates = train[np.concatenate([_best_pairs(scaled[block], pool) for block in blocks])]
    ordered = np.sort(values, axis=0)
    lines = _Lines(np.zeros(len(held), bool), np.zeros(len(held), bool), np.zeros_like(held))
    for attempt in range(_NEIGHBOURS):
        near, far = candidates[:, attempt].T
        fits, chances = _fit(values[np.c_[held, near, far]], points.steps, ordered)
        counts = fits & (chances * len(train) * _NEIGHBOURS <= _COINCIDENCE) & ~lines.counts
        lines.is_on_line[fits] = True
        lines.counts[counts] = True
        lines.neighbours[counts] = near[counts]
    return lines


def _best_pairs(rows: Floats, pool: Floats) -> Array:
    """For each row, its nearest neighbours, each with the point that is most nearly in line.

    `rows` is (rows, columns) and `pool` (points, columns). Returns (rows, _NEIGHBOURS, 2).
    """
    each = np.arange(len(rows))
    squares = rows @ (-2 * pool.T)
    squares += np.einsum("ij,ij->i", pool, pool)
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    squares[squares < 1e-10] = np.inf  # a copy is on every line
    pairs = np.empty((len(rows), _NEIGHBOURS, 2), np.intp)
    for attempt in range(_NEIGHBOURS):
        nearest = squares.argmin(axis=1)
        squares[each, nearest] = np.inf
        directions = pool[nearest] - rows
        along = directions @ pool.T
        along -= np.einsum("ij,ij->i", directions, rows)[:, None]
        along *= along
        along /= squares  # the squared cosine, times a constant of the row
        pairs[:, attempt] = np.c_[nearest, along.argmax(axis=1)]
    return pairs


def _fit(triples: Floats, steps: Floats, ordered: Floats) -> tuple[Mask, Floats]:
    """Whether three rows are on a line but for rounding, and the chance that they are by luck.

    `triples` has shape (lines, 3, columns), and `ordered` (rows, columns) has each column sorted.
    Both results have shape (lines,).
    """
    each = np.arange(len(triples))
    tolerances = 1.5 * np.maximum(steps, _RELATIVE_ERROR * np.abs(triples).max(axis=1))
    widest = (np.ptp(triples, axis=1) / tolerances).argmax(axis=1)
    order = triples[each, :, widest].argsort(axis=1)
    start, middle, end = (triples[each, order[:, at]] for at in range(3))
    lengths = np.maximum((end - start)[each, widest], tolerances[each, widest])
    expected = start + ((middle - start)[each, widest] / lengths)[:, None] * (end - start)
    fits = (np.abs(middle - expected) <= tolerances).all(axis=1)

    # A cell meets the line by luck as often as it is that close among the values between the ends.
    # One that hardly differs from an end's says nothing, since near copies fit any line.
    room = np.minimum(np.abs(middle - start), np.abs(end - middle))
    chances = tolerances / np.maximum(room, tolerances)
    lows, highs = np.minimum(start, end), np.maximum(start, end)
    for at, column in enumerate(ordered.T):
        slack = tolerances[:, at]
        close = _count_between(column, middle[:, at] - slack, middle[:, at] + slack) - 1
        between = _count_between(column, lows[:, at] - slack, highs[:, at] + slack)
        chances[:, at] = np.maximum(chances[:, at], close / np.maximum(between, 1))
    chances[each, widest] = 1  # this column only says how far along the line the middle row is

    # Multiples of one row, such as orders for more or less of a product, are on a line by nature.
    scale = end[each, widest] / np.where(start[each, widest] == 0, 1, start[each, widest])
    slack = tolerances * (1 + np.abs(scale))[:, None]
    is_multiple = (np.abs(end - scale[:, None] * start) <= slack).all(axis=1)
    return fits, np.where(is_multiple, 1, chances.prod(axis=1))


def _count_between(ordered: Floats, lows: Floats, highs: Floats) -> Array:
    return np.searchsorted(ordered, highs, "right") - np.searchsorted(ordered, lows)
