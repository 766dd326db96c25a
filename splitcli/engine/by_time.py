"""Splits by time: the past in train, the future in val and test."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from splitcli.arrays.types import Array
from splitcli.engine.cuts import asked_rows, cuts_at, moved_back, place_cuts, walk_forward_sizes
from splitcli.engine.plan import DROPS, TEST, TRAIN, VAL, Plan, Round, fold_round
from splitcli.engine.series import Series
from splitcli.engine.timeline import Times
from splitcli.errors import Notice, UsageError, counted, quote
from splitcli.recipe import ROLES, Recipe
from splitcli.sizes import Size


@dataclass
class Timeline:
    """What is known of each row. Rows are tied by the first row that they share a value with."""

    times: Times
    cutoffs: Sequence[float]
    label_ends: Array | None = None
    per: Array | None = None
    groups: Array | None = None
    repeats: Array | None = None

    def subset(self, kept: Array) -> "Timeline":
        arrays = (None if a is None else a[kept] for a in (self.label_ends, self.per, self.groups))
        return Timeline(self.times._replace(values=self.times.values[kept]), self.cutoffs, *arrays)


def _has_empty_part(bounds: Sequence[Array]) -> Array:
    """For each series, whether two of its consecutive bounds hold no row between them."""
    return np.asarray(np.any([end <= start for start, end in pairwise(bounds)], axis=0))


class _Cutter:
    def __init__(self, recipe: Recipe, rows: Timeline, sizes: Sequence[Size | None]) -> None:
        self.recipe, self.rows = recipe, rows
        self.per = None if rows.per is None else np.unique(rows.per, return_inverse=True)[1]
        self.series = series = Series(rows.times, self.per)
        cuts, instants = (
            cuts_at(series, rows.cutoffs, recipe.size("val_size"), recipe.folds or 1)
            if rows.cutoffs
            else (place_cuts(series, sizes), [])
        )
        self.bounds = [series.starts, *cuts, series.ends]  # of the parts, before any gap
        self.is_short = _has_empty_part(self.bounds)
        gap = recipe.size("gap")
        if gap and recipe.algorithm > 1 and self._has_sized_val_before_test(sizes):
            cuts, instants = self._with_room_for_gap(cuts, instants, sizes[1], gap)
            self.is_short |= _has_empty_part([series.starts, *cuts, series.ends])
        self.cuts = [np.where(self.is_short, series.ends, cut) for cut in cuts]
        self.instants = instants or [series.at(cut) for cut in self.cuts]

    def _has_sized_val_before_test(self, sizes: Sequence[Size | None]) -> bool:
        recipe = self.recipe
        if recipe.cutoff:
            return bool(recipe.val_size)
        if recipe.folds:
            return bool(recipe.test_size)
        return len(sizes) == len(ROLES) and sizes[1] is not None

    def _with_room_for_gap(
        self, cuts: list[Array], instants: list[Array], val: Size | None, gap: Size
    ) -> tuple[list[Array], list[Array]]:
        """Move the val periods back, so that the gap before test takes nothing from the last."""
        series, test = self.series, cuts[-1]
        if not instants:
            end = series.before(test, series.at(test), gap)
            moved = moved_back(series, cuts, val, end)
            kept = [np.where(end < test, new, old) for new, old in zip(moved, cuts, strict=False)]
            return [*kept, test], []
        if gap.is_span:
            gap_start = series.times.back(instants[-1], [gap], with_start=True)
        else:
            gap_start = series.at(series.before(test, instants[-1], gap))
        val_size = self.recipe.size("val_size")
        moved, starts = cuts_at(series, gap_start.tolist(), val_size, len(cuts) - 1)
        return [*moved[:-1], test], [*starts[:-1], instants[-1]]

    def _gap_start(self, cut: int) -> Array:
        gap, position = self.recipe.size("gap"), self.cuts[cut]
        if gap is None:
            return position
        return np.where(
            self.is_short, position, self.series.before(position, self.instants[cut], gap)
        )

    def codes(self, roles: Sequence[int], cuts: Sequence[int]) -> Array:
        """`cuts` numbers the cut at which each role but the first begins."""
        series, stretches = self.series, []
        if window := self.recipe.size("window"):
            start = series.before(self.cuts[cuts[0]], self.instants[cuts[0]], window)
            stretches.append((np.where(self.is_short, series.starts, start), DROPS["window"]))
        for role, cut, next_cut in zip(roles, [-1, *cuts], [*cuts, None], strict=True):
            end = self.cuts[cut + 1] if cut + 1 < len(self.cuts) and role != TRAIN else series.ends
            if next_cut is not None:
                end = self.cuts[next_cut] if role == TRAIN else end
                stretches += [
                    (np.minimum(end, self._gap_start(next_cut)), role),
                    (end, DROPS["gap"]),
                ]
                stretches.append((self.cuts[next_cut], DROPS["later"]))
            else:
                stretches += [(end, role), (series.ends, DROPS["later"])]
        codes = series.paint(stretches)
        if self.rows.label_ends is not None:
            series_of = 0 if self.per is None else self.per
            for role, cut in zip(roles, cuts, strict=False):
                is_late = self.rows.label_ends >= self.instants[cut][series_of]
                codes[(codes == role) & is_late & ~self.is_short[series_of]] = DROPS["label-end"]
        for reason, ties in (("group", self.rows.groups), ("duplicate", self.rows.repeats)):
            if ties is not None:
                self._drop_seen(codes, ties, roles, reason)
        return codes

    def _drop_seen(self, codes: Array, ties: Array, roles: Sequence[int], reason: str) -> None:
        """Drop a group's rows after its first part."""
        is_seen = np.zeros(int(ties.max()) + 1, bool)
        for role in roles:
            if role == TEST and self.recipe.folds:  # every fold must agree on test
                is_seen[ties[codes != TEST]] = True
            held = codes == role
            lost = held & is_seen[ties]
            if 2 * lost.sum() > held.sum() and reason == "group":
                raise UsageError(
                    f"--group would drop {lost.sum():,} of the {held.sum():,} rows of {ROLES[role]}"
                    ", whose groups appear earlier too. To test on later rows of the same groups, "
                    "leave out --group, or cut each on its own with --per "
                    f"{quote(self.recipe.group[0])}."
                )
            codes[lost] = DROPS[reason]
            is_seen[ties[held]] = True

    def require_parts(self) -> None:
        if self.is_short.all():
            times = self.rows.times
            first, last = times.show(times.values.min()), times.show(times.values.max())
            flags = "--cutoff" if self.recipe.cutoff else "the sizes"
            if self.recipe.cutoff and self.recipe.val_size:
                flags += " and --val-size"
            if self.recipe.size("gap"):
                flags += " and --gap"
            whose = " for every value of --per" * (self.per is not None)
            raise UsageError(
                f"A part would be empty{whose}: the times run from {first} to {last}, and rows of "
                f"one instant stay together. Check {flags}."
            )


def _tie_notices(
    cutter: _Cutter, names: Sequence[str], sizes: Sequence[Size | None]
) -> list[Notice]:
    """Count the series in which tied times gave a later part another size than was asked."""
    series = cutter.series
    parts = list(zip(names, sizes, pairwise(cutter.bounds), strict=False))
    for name, size, (start, end) in reversed(parts[1:]):
        if size is None or size.is_span:
            continue
        held, asked = end - start, series.rows(size)
        # A share is rounded anyway, so only a miss by a tenth of the series counts.
        slack = 0 if size.unit == "rows" else np.maximum(1, (series.ends - series.starts) // 10)
        is_missed = (abs(held - asked) > slack) & ~cutter.is_short
        if is_missed.any():
            message = (
                f"Rows of one instant stay together, so {counted(int(is_missed.sum()), 'value')} "
                f"of {quote(cutter.recipe.per)} gave {counted(int(held[is_missed].sum()), 'row')} "
                f"to {name}, not {int(asked[is_missed].sum()):,}. The most from one is "
                f"{int(held[is_missed].max()):,}. A finer --time would part them."
            )
            return [Notice("series-tied", message)]
    return []


def split_by_time(recipe: Recipe, rows: Timeline) -> Plan:
    parts, folds = recipe.part_sizes(), recipe.folds
    if list(rows.cutoffs) != sorted(set(rows.cutoffs)):
        raise UsageError("The first --cutoff must be earlier than the second.")
    sizes = list(parts.values())
    if folds:
        sizes = walk_forward_sizes(folds, recipe.size("val_size"), recipe.size("test_size"))
    cutter = _Cutter(recipe, rows, sizes)
    cutter.require_parts()

    def rounds() -> Iterator[Round]:
        assert folds
        has_test = bool(recipe.test_size or recipe.cutoff)
        for fold in range(folds):
            roles, cuts = (TRAIN, VAL, TEST)[: 2 + has_test], (fold, folds)[: 1 + has_test]
            yield fold_round(fold + 1, folds, cutter.codes(roles, cuts), has_test)

    if folds:
        plan = Plan(rounds)
        names = ["", *(f"fold-{fold + 1}/val" for fold in range(folds)), "test"]
    else:
        roles, names = [ROLES.index(part) for part in parts], list(parts)
        plan = Plan.hold_out(cutter.codes(roles, range(len(roles) - 1)), names)
    plan.order = cutter.series.time_order
    if not (recipe.cutoff or recipe.per):
        bounds = np.diff([int(bound[0]) for bound in cutter.bounds])
        asked = asked_rows(sizes, len(rows.times.values))
        plan.asked = {name: rows for name, rows in zip(names, asked, strict=False) if name}
        plan.before_drops = dict(zip(names, bounds.tolist(), strict=False))
    if recipe.per:
        plan.notices += _tie_notices(cutter, names, sizes)
    if short := int(cutter.is_short.sum()):
        held = int((cutter.series.ends - cutter.series.starts)[cutter.is_short].sum())
        message = (
            f"{counted(short, 'value')} of {quote(recipe.per)} had too few rows to cut, "
            f"so {counted(held, 'row')} stayed in train."
        )
        plan.notices.append(Notice("series-short", message))
    return plan
