"""Where the parts of a split by time begin."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from splitcli.arrays.types import Array
from splitcli.engine.series import Series
from splitcli.errors import UsageError
from splitcli.sizes import Size, exact_rows, none_empty


def _counts(sizes: Sequence[Size | None], rows: int) -> list[int]:
    return none_empty(exact_rows({str(at): size for at, size in enumerate(sizes)}, rows), rows)


def _by_rows(series: Series, sizes: Sequence[Size | None]) -> list[Array]:
    lengths, which = np.unique(series.ends - series.starts, return_inverse=True)
    counts = np.zeros((len(lengths), len(sizes)), np.int64)
    for at, length in enumerate(lengths.tolist()):
        with suppress(*[UsageError] * (len(which) > 1)):  # one short series of many is no error
            counts[at] = _counts(sizes, length)
    wanted = series.starts + np.cumsum(counts, axis=1)[which].T[:-1]
    cuts = [series.nearest_cut(position) for position in wanted]
    # No part may be empty, so push each cut past the one before, then back from the end.
    previous = series.starts
    for at, cut in enumerate(cuts):
        previous = cuts[at] = np.maximum(cut, series.instant_end(previous))
    following = series.ends
    for at in reversed(range(len(cuts))):
        following = cuts[at] = np.minimum(cuts[at], series.instant_start(following - 1))
    return [np.where(counts[which, 0] > 0, cut, series.ends) for cut in cuts]


def _from_the_end(series: Series, sizes: Sequence[Size], end: Array) -> list[Array]:
    """Where consecutive parts of these sizes begin, if the last stops just before `end`."""
    cuts, spans, anchor = [end], list[Size](), end
    for size in reversed(sizes):
        if size.is_span:
            spans.append(size)
            earliest = series.times.back(series.at(anchor - 1), spans, with_start=False)
            cuts.append(series.first(earliest))
        else:
            cut = series.nearest_cut(cuts[-1] - series.rows(size))
            cuts.append(np.minimum(cut, series.instant_start(cuts[-1] - 1)))
            spans, anchor = [], cuts[-1]
    return cuts[:0:-1]


def place_cuts(series: Series, sizes: Sequence[Size | None]) -> list[Array]:
    """The position where each part after the first begins. A part with no size takes the rest."""
    if not any(size and size.is_span for size in sizes):
        return _by_rows(series, sizes)
    first, later = sizes[0], [size for size in sizes[1:] if size]
    if first is None:
        return _from_the_end(series, later, series.ends)
    if len(later) == len(sizes) - 1 or sizes[1]:
        raise UsageError(
            "With spans, leave out --train-size: train takes the rest. To limit it, use --window."
        )
    if first.is_span:
        ahead = first._replace(amount=-first.amount)
        cut = series.first(series.times.back(series.at(series.starts), [ahead], with_start=True))
    else:
        cut = series.nearest_cut(series.starts + series.rows(first))
    if later or len(sizes) == 2:
        return [cut, *_from_the_end(series, later, series.ends)]
    return [cut, series.nearest_cut((cut + series.ends + 1) // 2)]


def cuts_at(
    series: Series, cutoffs: Sequence[float], val: Size | None, periods: int
) -> tuple[list[Array], list[Array]]:
    """The positions and instants of the cutoffs and, given its size, of each val before them."""
    instants = [np.full(1, at) for at in cutoffs]
    cuts = [series.first(at) for at in instants]
    if val is None:
        return cuts, instants
    for period in range(periods):
        if val.is_span:
            instants.insert(0, series.times.back(instants[-1], [val] * (period + 1), True))
            cuts.insert(0, series.first(instants[0]))
        else:
            cuts.insert(0, series.before(cuts[0], instants[0], val))
            instants.insert(0, series.at(cuts[0]))
    return cuts, instants


def moved_back(series: Series, cuts: Sequence[Array], val: Size | None, end: Array) -> list[Array]:
    """Where val periods begin if they keep their size, but the last stops just before `end`.

    `cuts` is where each began, and then where the last ended.
    """
    if val and val.is_span:
        return _from_the_end(series, [val] * (len(cuts) - 1), end)
    moved = [end]
    for start, stop in reversed(list(pairwise(cuts))):
        cut = series.nearest_cut(moved[0] - (stop - start))
        moved.insert(0, np.minimum(cut, series.instant_start(moved[0] - 1)))
    return moved[:-1]


def asked_rows(sizes: Sequence[Size | None], rows: int) -> list[int]:
    return [] if any(size and size.is_span for size in sizes) else _counts(sizes, rows)


def walk_forward_sizes(folds: int, val: Size | None, test: Size | None) -> list[Size | None]:
    """With no size for val, train's first stretch and each val are equal."""
    if val is None and test and test.is_span:
        val = test
    return [None, *[val] * folds, *[test] * bool(test)]
