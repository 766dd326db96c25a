"""Hold-outs and folds that are drawn by the seed or by a key."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from splitcli.arrays.bridge import narrowed
from splitcli.arrays.sorting import among, numbered
from splitcli.arrays.types import Array
from splitcli.engine.assign import assign
from splitcli.engine.plan import TEST, Plan, Round, fold_round
from splitcli.engine.priority import Use, derive
from splitcli.engine.problem import UNPLACED, Problem
from splitcli.engine.strata import Strata
from splitcli.errors import UsageError
from splitcli.recipe import DEFAULT_FOLDS, MOST_FOLDS, ROLES, Recipe
from splitcli.sizes import exact_rows, none_empty


class Rows(NamedTuple):
    """What is known of each row."""

    total: int
    strata: Strata
    first: Array | None = None  # the first row of its unit
    pinned: Array | None = None  # its role or, with folds, its mark in an earlier split
    draws: Array | None = None  # the hash of its key

    def subset(self, kept: Array) -> "Rows":
        """The flagged rows, which must hold whole units."""
        first = None if self.first is None else among(self.first, kept)
        pinned, draws = (None if a is None else a[kept] for a in (self.pinned, self.draws))
        return Rows(int(kept.sum()), self.strata.subset(kept), first, pinned, draws)


def _by_key(draws: Array, weights: Sequence[Fraction]) -> Array:
    """The range of hashes is cut in the weights' proportions, lowest first."""
    edges = [int(edge * 2**64 / sum(weights)) for edge in accumulate(weights[:-1])]
    return narrowed(np.searchsorted(np.array(edges, np.uint64), draws, "right"), len(weights))


def _choose(recipe: Recipe, rows: Rows, sizes: list[int], seed: int, trains: int) -> Array:
    limits = recipe.min_per_class or 0, trains, bool(recipe.group)
    return assign(Problem(np.array(sizes), rows.strata, seed, rows.first, rows.pinned, *limits))


def hold_out(recipe: Recipe, rows: Rows) -> Plan:
    sizes = recipe.part_sizes()
    exact, roles = exact_rows(sizes, rows.total), np.array([ROLES.index(r) for r in sizes], "i1")
    counts = none_empty(exact, rows.total)
    if rows.draws is not None:
        # Test comes first, so that it stays the same when val is added or changed.
        return Plan.hold_out(roles[::-1][_by_key(rows.draws, exact[::-1])], list(sizes))
    if rows.pinned is not None:
        position = np.full(len(ROLES) + 1, UNPLACED, np.int8)
        position[roles] = range(len(roles))
        rows = rows._replace(pinned=position[rows.pinned])
    parts = _choose(recipe, rows, counts, recipe.random_seed, trains=1)
    codes = parts if roles[-1] == len(roles) - 1 else parts * roles[-1]
    plan = Plan.hold_out(codes, list(sizes))
    plan.asked = dict(zip(sizes, counts, strict=True))
    return plan


def _first_folds(recipe: Recipe, rows: Rows, sizes: list[int], test: int) -> Array:
    """Every row's fold from 1, or 0 for test."""
    seed, count, pinned = recipe.random_seed, len(sizes), rows.pinned
    if not (test and (recipe.group or recipe.leave_one_out)):
        if pinned is not None:
            rows = rows._replace(
                pinned=np.where(pinned == 0, count, np.maximum(pinned - 1, UNPLACED))
            )
        parts = _choose(
            recipe, rows, sizes + [test] * bool(test), derive(seed, Use.STAGE, 0), count
        )
        return narrowed((parts.astype(np.int16) + 1) % (count + 1), count + 1)
    # Drawn as a hold-out of its own, the test set favours no kind of group.
    was = None if pinned is None else np.where(pinned < 0, UNPLACED, pinned == 0)
    in_folds = _choose(recipe, rows._replace(pinned=was), [sum(sizes), test], seed, trains=1) == 0
    return _folds_within(recipe, rows, in_folds, count, repeat=0)


def _folds_within(recipe: Recipe, rows: Rows, in_folds: Array, count: int, repeat: int) -> Array:
    rows = rows if in_folds.all() else rows.subset(in_folds)
    if recipe.leave_one_out:
        folds = np.arange(rows.total) if rows.first is None else numbered(rows.first)[0]
        if not 2 <= (count := int(folds.max()) + 1) <= MOST_FOLDS:
            raise UsageError(
                f"--leave-one-out would make {count:,} fold folders; it needs 2, and the "
                f"limit is {MOST_FOLDS:,}. Use --folds, or a --group with fewer values."
            )
    else:
        if rows.pinned is not None:
            rows = rows._replace(pinned=np.maximum(rows.pinned - 1, UNPLACED))
        seed = derive(recipe.random_seed, Use.STAGE, repeat)
        folds = _choose(recipe, rows, none_empty([1] * count, rows.total), seed, count)
    marks = narrowed(np.zeros(len(in_folds), np.int8), count + 1)
    marks[in_folds] = folds
    return np.asarray(marks + in_folds)


def _marks(recipe: Recipe, rows: Rows, count: int, asked: dict[str, int]) -> list[Array]:
    """For each repeat, every row's fold from 1, or 0 for test."""
    size = recipe.size("test_size")
    exact = (
        exact_rows({"train": None, "test": size}, rows.total)
        if size
        else [Fraction(1), Fraction(0)]
    )
    if rows.draws is not None:
        return [_by_key(rows.draws, [exact[1], *[exact[0] / count] * count])]
    test = none_empty(exact, rows.total)[1] if size else 0
    asked |= {"test": test} if test else {}
    if recipe.leave_one_out:
        everything = np.ones(rows.total, bool)
        return [
            _first_folds(recipe, rows, [rows.total - test], test)
            if test
            else _folds_within(recipe, rows, everything, 0, 0)
        ]
    sizes, repeats = none_empty([1] * count, rows.total - test), recipe.repeats or 1
    asked |= {f"fold-{at + 1}/val": size for at, size in enumerate(sizes * repeats)}
    first = _first_folds(recipe, rows, sizes, test)
    return [first, *(_folds_within(recipe, rows, first > 0, count, at) for at in range(1, repeats))]


def folds(recipe: Recipe, rows: Rows) -> Plan:
    asked: dict[str, int] = {}
    count = recipe.folds or DEFAULT_FOLDS
    repeats = _marks(recipe, rows, count, asked)
    count = int(repeats[0].max()) if recipe.leave_one_out else count

    def rounds() -> Iterator[Round]:
        for at in range(total := count * len(repeats)):
            marks = repeats[at // count]
            codes = (marks == at % count + 1).view(np.int8) + (marks == 0).view(np.int8) * TEST
            yield fold_round(at + 1, total, codes, has_test=recipe.test_size is not None)

    return Plan(rounds, asked, marks=repeats[0])
