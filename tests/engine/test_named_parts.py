"""A hold-out may have any number of parts, under any names."""

from dataclasses import dataclass

import numpy as np
import pytest

from splitcli.engine.allocate import UNPLACED, Strata
from splitcli.engine.at_random import Rows, folds, hold_out
from splitcli.engine.by_time import Timeline, split_by_time
from splitcli.engine.plan import DROPS
from splitcli.engine.timeline import Times
from splitcli.errors import UsageError
from splitcli.recipe import Recipe
from splitcli.sizes import codes_for_parts, parse_size

CODES = {"train": 0, "val": 1, "calib": 3, "test": 2}
ROWS = {"train": 600, "val": 150, "calib": 100, "test": 150}
DAYS = Times(np.arange(1000) * 86400, 1, "iso")


@dataclass(frozen=True)
class Named(Recipe):
    sizes: str = "train=60%,val=15%,calib=10%,test=15%"

    def part_sizes(self):
        pairs = (term.split("=") for term in self.sizes.split(","))
        return {name: parse_size(size, name) if size else None for name, size in pairs}


def rows_by_part(plan):
    (only,) = plan.rounds()
    return {name: np.flatnonzero(only.codes == code) for name, code in only.parts.items()}


def test_roles_keep_their_codes_and_other_names_follow():
    codes = codes_for_parts(["b", "test", "a", "train"])
    assert list(codes.items()) == [("b", 3), ("test", 2), ("a", 4), ("train", 0)]


def test_the_last_fold_writes_test():
    plan = folds(Recipe(command="kfold", folds=2, test_size="2"), Rows(10, Strata.single(10)))
    assert [each.parts for each in plan.rounds()] == [
        {"fold-1/train": 0, "fold-1/val": 1},
        {"fold-2/train": 0, "fold-2/val": 1, "test": 2},
    ]


@pytest.mark.parametrize(("group_size", "tolerance"), [(1, 0), (5, 10)])
def test_twenty_parts_have_their_sizes_classes_and_whole_groups(group_size, tolerance):
    recipe = Named(sizes=",".join(f"p{at}=5%" for at in range(20)), group=("g",))
    groups = np.arange(1000, dtype=np.int32) // group_size * group_size
    classes = (groups >= 800).astype(np.int8)
    parts = rows_by_part(hold_out(recipe, Rows(1000, Strata(2, classes), groups)))
    assert [classes[rows].sum() for rows in parts.values()] == [10] * 20
    # With groups, a part may miss its size by 1% of the table.
    assert max(abs(len(rows) - 50) for rows in parts.values()) <= tolerance
    assert sum(len(set(groups[rows])) for rows in parts.values()) == 1000 // group_size


def test_each_of_many_parts_rounds_its_own_share():
    classes = np.repeat([0, 1], [11, 89]).astype(np.int8)
    recipe = Named(sizes="train=19,a=31,b=25,c=25")
    parts = rows_by_part(hold_out(recipe, Rows(100, Strata(2, classes))))
    # The shares of the rare class are 2.09, 3.41, 2.75 and 2.75.
    assert [int((classes[rows] == 0).sum()) for rows in parts.values()] == [2, 3, 3, 3]


def test_pinned_rows_keep_their_codes():
    pinned = np.r_[np.tile([0, 1, 2, 3], 50), np.full(800, UNPLACED)]
    plan = hold_out(Named(), Rows(1000, Strata.single(1000), pinned=pinned))
    assert next(plan.rounds()).parts == CODES
    assert (next(plan.rounds()).codes[:200] == pinned[:200]).all()
    assert {name: len(rows) for name, rows in rows_by_part(plan).items()} == plan.asked == ROWS


def test_by_key_the_last_part_takes_the_lowest_hashes():
    hashes = np.arange(1000, dtype=np.uint64) * (2**64 // 1000) + 2**40
    plan = hold_out(Named(), Rows(1000, Strata.single(1000), key_hashes=hashes))
    expected = np.repeat([2, 3, 1, 0], [150, 100, 150, 600])
    assert (next(plan.rounds()).codes == expected).all()


@pytest.mark.parametrize("gap", [0, 10])
@pytest.mark.parametrize("sizes", [Named.sizes, "train=,val=150d,calib=100,test=150d"])
def test_by_time_only_the_first_part_pays_for_gaps(sizes, gap):
    plan = split_by_time(Named(time="t", sizes=sizes, gap=f"{gap}d"), Timeline(DAYS, []))
    codes = [0, DROPS["gap"], 1, DROPS["gap"], 3, DROPS["gap"], 2]
    expected = np.repeat(codes, [600 - 3 * gap, gap, 150, gap, 100, gap, 150])
    assert (next(plan.rounds()).codes == expected).all()


def test_by_time_the_first_part_need_not_be_train():
    plan = split_by_time(Named(time="t", sizes="old=,train=300,new=100"), Timeline(DAYS, []))
    assert (next(plan.rounds()).codes == np.repeat([3, 0, 4], [600, 300, 100])).all()


def test_by_time_an_error_names_the_part():
    groups = np.arange(1000)
    groups[750:850] = 0
    with pytest.raises(UsageError, match="100 of the 100 rows of calib"):
        split_by_time(Named(time="t", group=("g",)), Timeline(DAYS, [], groups=groups))
