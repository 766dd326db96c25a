"""Hold-outs and walk-forward folds by time: one sort, and then a bisection for each cut.

A cut is where a part begins: an array (series,) of positions in a `Series`. Rows of one instant
stay together. A size of None takes the rest.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from splitcli.arrays.types import Array, Codes, Mask, RowIds
from splitcli.engine.plan import DROPS, Plan, Round, fold_round
from splitcli.engine.timeline import Series, Times
from splitcli.errors import Notice, UsageError, counted, quote
from splitcli.parts import Part
from splitcli.recipe import Recipe
from splitcli.sizes import (
    TEST,
    Size,
    apportion_nonempty,
    codes_for_parts,
    exact_rows,
    leaves_rows_over,
)

Sizes = Sequence[Size | None]


@dataclass
class Timeline:
    """What is known of each row. The arrays are (rows,); the last three are component ids."""

    times: Times
    cutoffs: Sequence[float]
    label_ends: Array | None = None
    series: RowIds | None = None
    groups: RowIds | None = None
    copies: RowIds | None = None

    def subset(self, kept: Mask) -> Timeline:
        columns = self.label_ends, self.series, self.groups, self.copies
        subsets = [None if column is None else column[kept] for column in columns]
        return Timeline(self.times._replace(values=self.times.values[kept]), self.cutoffs, *subsets)


def split_by_time(recipe: Recipe, rows: Timeline) -> Plan:
    """Cut each series into any number of consecutive parts, or into walk-forward folds."""
    sizes = recipe.part_sizes()
    if list(rows.cutoffs) != sorted(set(rows.cutoffs)):
        raise UsageError("The first --cutoff must be earlier than the second.")
    first, train_size = next(iter(sizes.items()))
    if recipe.folds:
        sizes = _walk_forward_sizes(recipe, 1 if _step(recipe) else recipe.folds)
    is_limited = recipe.algorithm > 1 and leaves_rows_over(sizes, _longest_series(rows))
    if is_limited:
        sizes = sizes | {first: None}
    splitter = _Splitter(recipe, rows, list(sizes.values()), train_size if is_limited else None)
    if recipe.folds:
        plan = Plan(splitter.fold_rounds, recipe.folds)
    else:
        plan = Plan.hold_out(splitter.codes(codes_for_parts(sizes), range(len(sizes) - 1)), sizes)
    plan.order = splitter.series.time_order
    if recipe.per:
        plan.notices = splitter.tie_notices(sizes) + splitter.short_notices()
    elif not recipe.cutoff:
        given = np.diff([int(bound[0]) for bound in splitter.bounds]).tolist()
        plan.before_drops = dict(zip(sizes, given, strict=True))
        if not _has_span(splitter.sizes):
            asked = _row_counts(splitter.sizes, len(rows.times.values))
            plan.asked = {name: count for name, count in zip(sizes, asked, strict=True) if name}
    return plan


def _longest_series(rows: Timeline) -> int:
    return len(rows.times.values) if rows.series is None else int(np.bincount(rows.series).max())


def _step(recipe: Recipe) -> Size | None:
    """The distance between the folds, if it is not simply their length."""
    return recipe.size("step") if recipe.val_size else None


def _walk_forward_sizes(recipe: Recipe, folds: int) -> dict[str, Size | None]:
    """The consecutive periods, by name. The first is only ever trained on, and has no name."""
    val, test = recipe.size("val_size") or recipe.size("step"), recipe.size("test_size")
    if val is None and test and test.is_span:
        val = test
    sizes = {"": None} | {Part.of_fold(fold + 1, "val"): val for fold in range(folds)}
    return sizes | {"test": test} if test else sizes


def _has_span(sizes: Sizes) -> bool:
    return any(size and size.is_span for size in sizes)


def _row_counts(sizes: Sizes, rows: int) -> list[int]:
    exact = exact_rows({str(at): size for at, size in enumerate(sizes)}, rows)
    if sum(exact) < rows:
        raise UsageError("The sizes leave rows in no part. Leave out --train-size.")
    return apportion_nonempty(exact, rows)


def _cuts_by_rows(series: Series, sizes: Sizes) -> list[Array]:
    """Cuts for shares and numbers of rows. A series that is too short has them all at its end."""
    lengths, inverse = np.unique(series.lengths, return_inverse=True)
    counts = np.zeros((len(lengths), len(sizes)), np.int64)
    for at, length in enumerate(lengths.tolist()):
        try:
            counts[at] = _row_counts(sizes, length)
        except UsageError:
            if len(series.lengths) == 1:  # one short series among many is no error
                raise
    wanted = series.starts + np.cumsum(counts, axis=1)[inverse].T[:-1]
    cuts = [series.nearest_cut(position) for position in wanted]
    # No part may be empty, so push each cut past the one before, then back from the end.
    previous = series.starts
    for at, cut in enumerate(cuts):
        previous = cuts[at] = np.maximum(cut, series.instant_end(previous))
    following = series.ends
    for at in reversed(range(len(cuts))):
        following = cuts[at] = np.minimum(cuts[at], series.instant_start(following - 1))
    return [np.where(counts[inverse, 0] > 0, cut, series.ends) for cut in cuts]


def _cuts_back_from(series: Series, sizes: Sizes, end: Array) -> list[Array]:
    """Where the parts that have a size begin, if the last stops just before `end`."""
    cuts = [end]
    spans: list[Size] = []  # consecutive spans are summed, and all measured back from `anchor`
    anchor = end
    for size in filter(None, reversed(sizes)):
        if size.is_span:
            spans.append(size)
            earliest = series.times.subtract(series.time_at(anchor - 1), spans, inclusive=False)
            cuts.insert(0, series.search(earliest))
        else:
            anchor = series.cut_before(cuts[0], series.rows(size))
            cuts.insert(0, anchor)
            spans = []
    return cuts[:-1]


def _cuts_by_sizes(series: Series, sizes: Sizes) -> list[Array]:
    """Where each part after the first begins."""
    if not _has_span(sizes):
        return _cuts_by_rows(series, sizes)
    first, *later = sizes
    if first is None:
        return _cuts_back_from(series, later, series.ends)
    if later[0]:
        raise UsageError(
            "With spans, leave out --train-size: train takes the rest. To limit it, use --window."
        )
    if first.is_span:
        forwards = first._replace(amount=-first.amount)
        cut = series.search(series.times.subtract(series.time_at(series.starts), [forwards]))
    else:
        cut = series.nearest_cut(series.starts + series.rows(first))
    if later == [None, None]:  # they halve the rest
        return [cut, series.nearest_cut((cut + series.ends + 1) // 2)]
    return [cut, *_cuts_back_from(series, later, series.ends)]


def _cuts_at(
    series: Series, cutoffs: Sequence[float], val: Size | None, periods: int
) -> tuple[list[Array], list[Array]]:
    """The cuts, and their instants, of `periods` of size `val` and then of the cutoffs."""
    instants = [np.full(1, cutoff) for cutoff in cutoffs]
    cuts = [series.search(instant) for instant in instants]
    if val is None:
        return cuts, instants
    for period in range(periods):
        if val.is_span:
            instants.insert(0, series.times.subtract(instants[-1], [val] * (period + 1)))
            cuts.insert(0, series.search(instants[0]))
        else:
            cuts.insert(0, series.window_start(cuts[0], instants[0], val))
            instants.insert(0, series.time_at(cuts[0]))
    return cuts, instants


def _shift_for_gap(series: Series, cuts: list[Array], sizes: Sizes, gap: Size) -> list[Array]:
    """Move all cuts but the last back by the gap before it. `sizes` are of the parts between."""
    end = series.window_start(cuts[-1], series.time_at(cuts[-1]), gap)
    if _has_span(sizes):
        moved = _cuts_back_from(series, sizes, end)
    else:
        moved = [end]
        for start, stop in reversed(list(pairwise(cuts))):
            moved.insert(0, series.cut_before(moved[0], stop - start))
    has_gap = end < cuts[-1]
    return [*(np.where(has_gap, moved[at], cut) for at, cut in enumerate(cuts[:-1])), cuts[-1]]


def _has_empty_part(series: Series, cuts: Sequence[Array]) -> Mask:
    bounds = [series.starts, *cuts, series.ends]
    return np.asarray(np.any([end <= start for start, end in pairwise(bounds)], axis=0))


class _Splitter:
    """Places the cuts, and turns them into rows' codes. A series too short to cut stays whole."""

    def __init__(self, recipe: Recipe, rows: Timeline, sizes: Sizes, limit: Size | None) -> None:
        """With a `limit`, the first part is that long, and the rows before it are unused."""
        self.recipe, self.rows, self.sizes, self.limit = recipe, rows, sizes, limit
        self.series_ids = None
        if rows.series is not None:
            self.series_ids = np.unique(rows.series, return_inverse=True)[1]
        self.series = series = Series(rows.times, self.series_ids)
        if rows.cutoffs:
            val = recipe.size("val_size")
            periods = 1 if _step(recipe) else recipe.folds or 1
            cuts, instants = _cuts_at(series, rows.cutoffs, val, periods)
        else:
            cuts, instants = _cuts_by_sizes(series, sizes), []
        self.bounds = [series.starts, *cuts, series.ends]  # of the parts, before any gap
        self.is_short = _has_empty_part(series, cuts)
        self.gap = recipe.size("gap")
        if self.gap and recipe.algorithm > 1:
            cuts, instants = self._make_room(self.gap, cuts, instants)
            self.is_short |= _has_empty_part(series, cuts)
        if step := _step(recipe):
            cuts, instants = self._with_earlier_folds(step, cuts, instants)
        if self.is_short.all():
            raise self._empty_part_error()
        self.cuts = [np.where(self.is_short, series.ends, cut) for cut in cuts]
        self.instants = instants or [series.time_at(cut) for cut in self.cuts]

    def _make_room(
        self, gap: Size, cuts: list[Array], instants: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """Move cuts back, so that no sized part after the first loses rows to a gap."""
        recipe, series = self.recipe, self.series
        if recipe.cutoff and recipe.val_size:
            if gap.is_span:
                gap_start = series.times.subtract(instants[-1], [gap])
            else:
                gap_start = series.time_at(series.window_start(cuts[-1], instants[-1], gap))
            val = recipe.size("val_size")
            moved, starts = _cuts_at(series, gap_start.tolist(), val, len(cuts) - 1)
            return [*moved[:-1], cuts[-1]], [*starts[:-1], instants[-1]]
        if recipe.folds and recipe.test_size:  # the folds' val periods have no gaps between them
            return _shift_for_gap(series, cuts, self.sizes[1:-1], gap), instants
        if not recipe.folds and all(self.sizes[1:-1]):
            for stop in range(len(cuts), 1, -1):
                cuts = _shift_for_gap(series, cuts[:stop], self.sizes[1:stop], gap) + cuts[stop:]
        return cuts, instants

    def _with_earlier_folds(
        self, step: Size, cuts: list[Array], instants: list[Array]
    ) -> tuple[list[Array], list[Array]]:
        """Put a start and an end for each other fold before the cuts of the last one."""
        series, val = self.series, self.recipe.size("val_size")
        instants = instants or [series.time_at(cut) for cut in cuts]
        end = cuts[1] if len(cuts) > 1 else series.ends
        if self.gap and len(cuts) > 1:
            end = series.window_start(end, instants[1], self.gap)
        earlier: list[Array] = []
        for steps in range((self.recipe.folds or 1) - 1, 0, -1):
            earlier += _cuts_back_from(series, [val, *[step] * steps], end)[:2]
            self.is_short |= (earlier[-2] <= series.starts) | (earlier[-1] <= earlier[-2])
        return [*earlier, *cuts], [*map(series.time_at, earlier), *instants]

    def fold_rounds(self) -> Iterator[Round]:
        folds = self.recipe.folds or 0
        has_test = bool(self.recipe.test_size or self.recipe.cutoff)
        parts = codes_for_parts(["train", "val", "test"] if has_test else ["train", "val"])
        for fold in range(folds):
            start = 2 * fold if _step(self.recipe) else fold
            codes = self.codes(parts, [start, len(self.cuts) - 1] if has_test else [start])
            yield fold_round(fold + 1, folds, codes, has_test)

    def codes(self, parts: Mapping[str, int], starts: Sequence[int]) -> Codes:
        """Each row's part or reason to be dropped, as int8 (rows,).

        `parts` has the codes, in order of time. The first part runs up to the second. Each of the
        others runs from the cut whose index is in `starts` up to the next cut.
        """
        series, rows = self.series, self.rows
        *earlier_codes, last_code = parts.values()
        bounds = [*self.cuts, series.ends]
        ends = [bounds[starts[0]], *(bounds[start + 1] for start in starts)]
        runs = []
        if window := self.recipe.size("window"):
            begin = series.window_start(ends[0], self.instants[starts[0]], window)
            runs.append((np.where(self.is_short, series.starts, begin), DROPS["window"]))
        if self.limit:
            end = np.minimum(ends[0], self._gap_start(starts[0]))
            begin = np.maximum(series.cut_before(end, series.rows(self.limit)), series.starts)
            begin = np.maximum(begin, runs[0][0]) if runs else begin
            runs.append((np.where(self.is_short, series.starts, begin), DROPS["unused"]))
        for code, end, following in zip(earlier_codes, ends, starts, strict=False):
            runs.append((np.minimum(end, self._gap_start(following)), code))
            runs += [(end, DROPS["gap"]), (self.cuts[following], DROPS["later"])]
        codes = series.decode_runs([*runs, (ends[-1], last_code), (series.ends, DROPS["later"])])

        if rows.label_ends is not None:  # purge rows whose label is known only in the next part
            series_ids = 0 if self.series_ids is None else self.series_ids
            for code, following in zip(earlier_codes, starts, strict=True):
                is_late = rows.label_ends >= self.instants[following][series_ids]
                codes[(codes == code) & is_late & ~self.is_short[series_ids]] = DROPS["label-end"]
        if rows.groups is not None:
            self._drop_seen(codes, rows.groups, parts, "group")
        if rows.copies is not None:
            self._drop_seen(codes, rows.copies, parts, "duplicate")
        return codes

    def _gap_start(self, index: int) -> Array:
        cut = self.cuts[index]
        if self.gap is None:
            return cut
        start = self.series.window_start(cut, self.instants[index], self.gap)
        return np.where(self.is_short, cut, start)

    def _drop_seen(
        self, codes: Codes, component_ids: RowIds, parts: Mapping[str, int], reason: str
    ) -> None:
        """Drop, in place, the rows of each component that come after its first part."""
        is_seen = np.zeros(int(component_ids.max()) + 1, bool)
        for name, code in parts.items():
            if self.recipe.folds and code == TEST:  # every fold must agree on test
                is_seen[component_ids[codes != TEST]] = True
            held = codes == code
            lost = held & is_seen[component_ids]
            if reason == "group" and 2 * lost.sum() > held.sum():
                raise UsageError(
                    f"--group would drop {lost.sum():,} of the {held.sum():,} rows of {name}, "
                    "whose groups appear earlier too. To test on later rows of the same groups, "
                    "leave out --group, or cut each on its own with --per "
                    f"{quote(self.recipe.group[0])}."
                )
            codes[lost] = DROPS[reason]
            is_seen[component_ids[held]] = True

    def _empty_part_error(self) -> UsageError:
        times = self.rows.times
        first, last = times.show(times.values.min()), times.show(times.values.max())
        flags = "--cutoff" if self.recipe.cutoff else "the sizes"
        if self.recipe.cutoff and self.recipe.val_size:
            flags += " and --val-size"
        if self.gap:
            flags += " and --gap"
        scope = "" if self.series_ids is None else " for every value of --per"
        return UsageError(
            f"A part would be empty{scope}: the times run from {first} to {last}, and rows of "
            f"one instant stay together. Check {flags}."
        )

    def tie_notices(self, sizes: Mapping[str, Size | None]) -> list[Notice]:
        """A warning for the last part, if any, that tied times gave another size than asked."""
        parts = list(zip(sizes.items(), pairwise(self.bounds), strict=False))
        for (name, size), (start, end) in reversed(parts[1:]):
            if size is None or size.is_span:
                continue
            held, asked = end - start, self.series.rows(size)
            # A share is rounded anyway, so only a miss by a tenth of the series counts.
            slack = 0 if size.unit == "rows" else np.maximum(1, self.series.lengths // 10)
            is_missed = (abs(held - asked) > slack) & ~self.is_short
            if is_missed.any():
                held, asked = held[is_missed], asked[is_missed]
                message = (
                    f"Rows of one instant stay together, so {counted(len(held), 'value')} of "
                    f"{quote(self.recipe.per)} gave {counted(int(held.sum()), 'row')} to {name}, "
                    f"not {int(asked.sum()):,}. The most from one is {int(held.max()):,}. "
                    "A finer --time would part them."
                )
                return [Notice("series-tied", message)]
        return []

    def short_notices(self) -> list[Notice]:
        """A warning if any series was too short to cut."""
        lengths = self.series.lengths[self.is_short]
        if not len(lengths):
            return []
        message = (
            f"{counted(len(lengths), 'value')} of {quote(self.recipe.per)} had too few rows to "
            f"cut, so {counted(int(lengths.sum()), 'row')} stayed in train."
        )
        return [Notice("series-short", message)]
