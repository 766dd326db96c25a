"""Hold-outs and folds that are drawn by the seed, or by the hash of a key.

Folds are kept as marks: an array (rows,) of each row's fold from 1, or 0 for test.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import narrowed
from splitcli.arrays.sorting import among, numbered
from splitcli.arrays.types import Codes, Hashes, Mask, RowIds
from splitcli.engine.allocate import UNPLACED, Problem, Strata
from splitcli.engine.grouped import assign
from splitcli.engine.nested import nested_subset
from splitcli.engine.plan import DROPS, Plan, Round, fold_round
from splitcli.engine.seeded import Use, derive_seed
from splitcli.errors import UsageError
from splitcli.parts import MOST_PARTS, ROLES, Part
from splitcli.recipe import DEFAULT_FOLDS, MOST_FOLDS, Recipe
from splitcli.sizes import TEST, apportion_nonempty, codes_for_parts, exact_rows


class Rows(NamedTuple):
    """What is known of each row. The arrays have shape (total,)."""

    total: int
    strata: Strata
    component_ids: RowIds | None = None  # the first of the rows that must stay with it
    pinned: Codes | None = None  # its part's code or its mark in a previous split, or UNPLACED
    key_hashes: Hashes | None = None  # the hash of its key

    def subset(self, kept: Mask) -> Rows:
        """The `kept` rows, which must hold whole components."""
        component_ids = None if self.component_ids is None else among(self.component_ids, kept)
        pinned = None if self.pinned is None else self.pinned[kept]
        key_hashes = None if self.key_hashes is None else self.key_hashes[kept]
        return Rows(int(kept.sum()), self.strata.subset(kept), component_ids, pinned, key_hashes)


def hold_out(recipe: Recipe, rows: Rows) -> Plan:
    """Split once, into any number of parts. Rare classes go to the first part before others."""
    sizes = recipe.part_sizes()
    codes = np.array(list(codes_for_parts(sizes).values()), np.int8)
    exact = exact_rows(sizes, rows.total)
    left_over = rows.total - sum(exact, Fraction(0))
    if rows.key_hashes is not None:
        # The last part takes the lowest hashes, so test stays when val is added or changed.
        intervals = _by_hash(
            rows.key_hashes, [*exact[::-1], left_over] if left_over else exact[::-1]
        )
        return Plan.hold_out(np.r_[codes[::-1], np.int8(DROPS["unused"])][intervals], sizes)
    is_in_first = np.zeros(rows.total, bool)
    if rows.pinned is not None:
        is_in_first = rows.pinned == codes[0]
        # An unused row is drawn with the first part, which may leave it over again.
        pinned = np.where(rows.pinned == DROPS["unused"], codes[0], rows.pinned)
        # The last slot is the one that UNPLACED indexes.
        position_of_code = np.full(MOST_PARTS + len(ROLES) + 1, UNPLACED, np.int8)
        position_of_code[codes] = range(len(codes))
        rows = rows._replace(pinned=position_of_code[pinned])
    # The later parts are drawn as if the first took the rest, so its size does not change them.
    counts = apportion_nonempty([exact[0] + left_over, *exact[1:]], rows.total)
    drawn = np.zeros(rows.total, np.int8)
    if len(counts) > 1:
        drawn = _assign(recipe, rows, counts, recipe.random_seed)
    assigned = codes[drawn]
    if left_over:
        counts[0] = max(1, round(exact[0]))
        assigned[_unused(recipe, rows, drawn == 0, is_in_first, counts[0])] = DROPS["unused"]
    plan = Plan.hold_out(assigned, sizes)
    plan.asked = dict(zip(sizes, counts, strict=True))
    return plan


def _unused(recipe: Recipe, rows: Rows, in_train: Mask, is_pinned: Mask, size: int) -> RowIds:
    """The rows to take out of train, so that it has `size`. Those that are pinned stay."""
    strata, least = rows.strata.subset(in_train), recipe.min_per_class or 0
    is_kept = nested_subset(strata, is_pinned[in_train], size, recipe.random_seed, least)
    return np.flatnonzero(in_train)[~is_kept]


def folds(recipe: Recipe, rows: Rows) -> Plan:
    """K-fold, repeated k-fold or leave-one-out, with or without a test part."""
    repeats, asked = _draw_marks(recipe, rows)
    count = int(repeats[0].max()) if recipe.leave_one_out else recipe.folds or DEFAULT_FOLDS
    total = count * len(repeats)

    def rounds() -> Iterator[Round]:
        for at in range(total):
            marks = repeats[at // count]
            codes = (marks == at % count + 1).view(np.int8)  # TRAIN is 0, and VAL is 1
            codes += (marks == 0).view(np.int8) * TEST
            yield fold_round(at + 1, total, codes, has_test=recipe.test_size is not None)

    return Plan(rounds, total, asked, marks=repeats[0])


def _by_hash(hashes: Hashes, weights: Sequence[Fraction]) -> Codes:
    """Cut the range of hashes in proportion to the weights, and give each hash's interval."""
    edges = [int(edge * 2**64 / sum(weights)) for edge in accumulate(weights[:-1])]
    return narrowed(np.searchsorted(np.array(edges, np.uint64), hashes, "right"), len(weights))


def _assign(recipe: Recipe, rows: Rows, sizes: list[int], seed: int, train_parts: int = 1) -> Codes:
    """Each row's index into `sizes`. `rows.pinned` must hold such indices too."""
    problem = Problem(
        np.array(sizes),
        rows.strata,
        seed,
        rows.component_ids,
        rows.pinned,
        min_per_class=recipe.min_per_class or 0,
        train_parts=train_parts,
        has_groups=bool(recipe.group),
    )
    return assign(problem)


def _draw_marks(recipe: Recipe, rows: Rows) -> tuple[list[Codes], dict[str, int]]:
    """The marks of each repeat, and the rows wanted in test and in each fold's val."""
    count = recipe.folds or DEFAULT_FOLDS
    test_size = recipe.size("test_size")
    rest, test = Fraction(1), Fraction(0)
    if test_size:
        rest, test = exact_rows({"train": None, "test": test_size}, rows.total)
    if rows.key_hashes is not None:
        return [_by_hash(rows.key_hashes, [test, *[rest / count] * count])], {}
    test_rows = apportion_nonempty([rest, test], rows.total)[1] if test_size else 0
    asked = {"test": test_rows} if test_rows else {}
    if recipe.leave_one_out:
        return [_folds_within(recipe, rows, _outside_test(recipe, rows, test_rows), 0)], asked

    sizes = apportion_nonempty([1] * count, rows.total - test_rows)
    repeats = recipe.repeats or 1
    asked |= {Part.of_fold(at + 1, "val"): size for at, size in enumerate(sizes * repeats)}
    if test_rows and recipe.group:  # drawn as a hold-out of its own, test favours no kind of group
        first = _folds_within(recipe, rows, _outside_test(recipe, rows, test_rows), 0)
    else:
        first = _folds_and_test(recipe, rows, sizes, test_rows)
    later = [_folds_within(recipe, rows, first > 0, repeat) for repeat in range(1, repeats)]
    return [first, *later], asked


def _folds_and_test(recipe: Recipe, rows: Rows, sizes: list[int], test_rows: int) -> Codes:
    """The marks from one draw, in which test is one more part after the folds of these sizes."""
    count = len(sizes)
    if rows.pinned is not None:
        pinned = np.where(rows.pinned == 0, count, np.maximum(rows.pinned - 1, UNPLACED))
        rows = rows._replace(pinned=pinned)
    if test_rows:
        sizes = [*sizes, test_rows]
    parts = _assign(recipe, rows, sizes, derive_seed(recipe.random_seed, Use.REPEAT, 0), count)
    return narrowed((parts.astype(np.int16) + 1) % (count + 1), count + 1)


def _outside_test(recipe: Recipe, rows: Rows, test_rows: int) -> Mask:
    """Hold out `test_rows`, and flag the rest."""
    if not test_rows:
        return np.ones(rows.total, bool)
    if rows.pinned is not None:
        rows = rows._replace(pinned=np.where(rows.pinned < 0, UNPLACED, rows.pinned == 0))
    parts = _assign(recipe, rows, [rows.total - test_rows, test_rows], recipe.random_seed)
    return np.asarray(parts == 0)


def _folds_within(recipe: Recipe, rows: Rows, in_folds: Mask, repeat: int) -> Codes:
    """The marks of one repeat, in which the rows outside `in_folds` are test."""
    if not in_folds.all():
        rows = rows.subset(in_folds)
    if recipe.leave_one_out:
        parts = (
            np.arange(rows.total) if rows.component_ids is None else numbered(rows.component_ids)[0]
        )
        count = int(parts.max()) + 1
        if not 2 <= count <= MOST_FOLDS:
            raise UsageError(
                f"--leave-one-out would make {count:,} fold folders; it needs 2, and the "
                f"limit is {MOST_FOLDS:,}. Use --folds, or a --group with fewer values."
            )
    else:
        count = recipe.folds or DEFAULT_FOLDS
        if rows.pinned is not None:
            rows = rows._replace(pinned=np.maximum(rows.pinned - 1, UNPLACED))
        seed = derive_seed(recipe.random_seed, Use.REPEAT, repeat)
        parts = _assign(recipe, rows, apportion_nonempty([1] * count, rows.total), seed, count)
    marks = narrowed(np.zeros(len(in_folds), np.int8), count + 1)
    marks[in_folds] = parts
    return np.asarray(marks + in_folds)
