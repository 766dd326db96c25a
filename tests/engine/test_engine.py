"""Seeded properties of the array code, against brute force where that is possible."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from splitcli.arrays.hashing import hash_values
from splitcli.arrays.sorting import components_by_hash, stable_order, union_find
from splitcli.engine.allocate import Problem, Strata
from splitcli.engine.grouped import assign
from splitcli.engine.rounding import round_table
from splitcli.engine.seeded import SeededPermutation, Use
from splitcli.sizes import apportion_nonempty


def some_sizes(rng, rows, parts):
    return np.array(apportion_nonempty(rng.integers(1, 20, parts).tolist(), rows))


def first_rows(values):
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse].astype(np.int32)


def test_every_class_is_within_a_row_of_its_share_in_every_part():
    rng = np.random.default_rng(0)
    for seed in range(300):
        totals = rng.integers(1, rng.choice([3, 10, 500]), rng.integers(10, 60))
        sizes = some_sizes(rng, int(totals.sum()), rng.integers(2, 9))
        ids = rng.permutation(np.repeat(np.arange(len(totals)), totals))
        strata = Strata(len(totals), ids, along=rng.random(len(ids)) if seed % 3 == 0 else None)
        table = strata.table(assign(Problem(sizes, strata, seed)), len(sizes))
        assert (table.sum(axis=0) == sizes).all()
        assert (np.abs(table - np.outer(totals, sizes) / sizes.sum()) < 1).all()


def test_rounding_prefers_train_then_as_many_parts_as_can_be():
    rng = np.random.default_rng(1)
    for seed in range(100):
        totals = rng.integers(1, 7, 4)
        sizes = some_sizes(rng, int(totals.sum()), 3)
        shares = np.outer(totals, sizes) / sizes.sum()
        options = [
            [
                row
                for row in product(*({int(np.floor(s)), int(np.ceil(s))} for s in cells))
                if sum(row) == total
            ]
            for cells, total in zip(shares, totals, strict=True)
        ]
        tables = [t for t in map(np.array, product(*options)) if (t.sum(axis=0) == sizes).all()]
        ours = round_table(totals, sizes, np.zeros((4, 3), int), sizes, seed, train_parts=1)
        presence = [((t[:, 0] > 0).sum(), (t > 0).sum()) for t in (ours, *tables)]
        assert presence[0] == max(presence)


def test_rounding_keeps_placed_rows_and_still_meets_the_sums():
    rng = np.random.default_rng(2)
    for seed in range(200):
        feasible = (
            rng.integers(0, rng.choice([3, 300]), (rng.integers(2, 30), rng.integers(2, 6))) + 1
        )
        least = feasible * (rng.random(feasible.shape) < 0.4)
        table = round_table(
            feasible.sum(axis=1), feasible.sum(axis=0), least, feasible.sum(axis=0), seed, 1
        )
        assert (table >= least).all()
        assert all((table.sum(axis) == feasible.sum(axis)).all() for axis in (0, 1))


def test_repeats_cost_neither_sizes_nor_balance():
    rng = np.random.default_rng(3)
    for seed in range(60):
        distinct = rng.integers(150, 400)
        rows = np.r_[np.arange(distinct), rng.integers(0, distinct, distinct // 2)]
        strata = Strata(4, rng.integers(0, 4, distinct)[rows])
        sizes = np.array(apportion_nonempty([70, 15, 15], len(rows)))
        parts = assign(Problem(sizes, strata, seed, first_rows(rows)))
        assert (parts == parts[rows]).all()
        shares = np.outer(np.bincount(strata.ids), sizes) / len(rows)
        assert (np.bincount(parts) == sizes).all()
        assert (np.abs(strata.table(parts, 3) - shares) < 1).all()


def test_groups_miss_the_sizes_by_no_more_than_they_must():
    rng = np.random.default_rng(4)
    for seed in range(40):
        weights = rng.integers(1, 60, rng.integers(3, 11))
        groups = np.repeat(np.arange(len(weights)), weights)
        sizes = np.array(apportion_nonempty([4, 1], len(groups)))
        problem = Problem(
            sizes, Strata.single(len(groups)), seed, first_rows(groups), has_groups=True
        )
        sums = [weights @ picks for picks in product((0, 1), repeat=len(weights))][1:-1]
        assert abs(assign(problem).sum() - sizes[1]) == np.abs(np.array(sums) - sizes[1]).min()


def test_large_and_small_groups_reach_test_alike():
    rng = np.random.default_rng(5)
    weights = np.tile([1, 2, 8, 10, 40, 50], 20)
    groups = np.repeat(np.arange(len(weights)), weights)
    strata = Strata(3, rng.integers(0, 3, len(groups)))
    sizes, first = np.array(apportion_nonempty([4, 1], len(groups))), first_rows(groups)
    tests = np.array(
        [
            assign(Problem(sizes, strata, seed, first, has_groups=True))[np.unique(first)]
            for seed in range(30)
        ]
    )
    assert len(np.unique(tests, axis=0)) == 30
    assert np.abs(tests.reshape(-1, 3, 2).mean(axis=(0, 2)) - 0.2).max() < 0.05


def test_every_position_is_as_likely_to_be_drawn():
    drawn = np.array([SeededPermutation(seed, Use.ALLOCATE).shuffled(20) for seed in range(2000)])
    counts = np.array([np.bincount(column, minlength=20) for column in drawn.T])
    assert ((counts - 100) ** 2 / 100).sum() < 480  # chi-squared, 361 degrees of freedom


@pytest.mark.parametrize("kind", ["i4", "i8", "u8", "f8"])
def test_stable_order_is_numpys(kind):
    rng = np.random.default_rng(6)
    values = (
        rng.normal(size=900)
        if kind == "f8"
        else rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, 900, kind)
    )
    keys = rng.choice(values, 5000)
    assert (stable_order(keys) == np.argsort(keys, kind="stable")).all()


def test_first_alike_sees_a_difference_in_any_bit():
    values = np.random.default_rng(7).integers(0, 40, (3000, 2)).astype(np.uint64)
    assert (components_by_hash(values) == first_rows(values[:, 0] * 40 + values[:, 1])).all()


def test_links_are_transitive():
    chain = np.random.default_rng(8).permutation(500)
    component_ids = union_find(np.arange(501), chain[:-1], chain[1:])
    assert component_ids.tolist() == [0] * 500 + [500]


def test_hashes_tell_near_values_apart_wherever_they_lie():
    texts = [f"{'x' * pad}{n:07}{'y' * (n % 11)}" for pad in (0, 9, 190) for n in range(20_000)]
    hashes = hash_values(pa.array(texts))[0]
    assert len(np.unique(hashes)) == len(texts)
    assert (hash_values(pa.array(texts[::-1])[5:])[0] == hashes[::-1][5:]).all()
    nested = hash_values(pa.array([[1, 2], [2, 1], [1], [], None, [None], [1, 2]]))[0]
    assert len(set(nested)) == 6 and nested[0] == nested[-1]
