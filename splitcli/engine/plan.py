"""The engine's answer: for each round, every row's part or its reason to be dropped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Array
from splitcli.errors import Notice
from splitcli.recipe import ROLES

TRAIN, VAL, TEST = range(3)
DROPS = {
    "duplicate": -1,
    "gap": -2,
    "label-end": -3,
    "group": -4,
    "window": -5,
    "later": -6,
    "unused": -7,
}


class Round(NamedTuple):
    """A hold-out, or one fold. It lists the parts that it is the one to write."""

    prefix: str
    codes: Array
    roles: tuple[int, ...]

    def parts(self) -> dict[str, int]:
        return {("" if role == TEST else self.prefix) + ROLES[role]: role for role in self.roles}


@dataclass
class Plan:
    rounds: Callable[[], Iterator[Round]]  # lazy, since a thousand folds don't fit in memory
    asked: dict[str, int] = field(default_factory=dict)  # rows, for parts that were sized so
    before_drops: dict[str, int] = field(default_factory=dict)  # what those parts were given
    marks: Array | None = None  # with folds: each row's fold from 1, 0 in test, or a drop code
    order: Array | None = None  # the rows in the order to write them, when the engine has one
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def hold_out(cls, codes: Array, roles: list[str]) -> "Plan":
        only = Round("", codes, tuple(ROLES.index(role) for role in roles))
        return cls(lambda: iter([only]))

    def over(self, kept: Array) -> "Plan":
        """From a plan for the flagged rows to one for all, the others dropped as duplicates."""

        def widened(codes: Array) -> Array:
            wide = np.full(len(kept), DROPS["duplicate"], codes.dtype)
            wide[kept] = codes
            return wide

        order = self.order
        if order is not None:
            order = np.r_[np.flatnonzero(kept)[order], np.flatnonzero(~kept)]
        return replace(
            self,
            rounds=lambda: (each._replace(codes=widened(each.codes)) for each in self.rounds()),
            marks=None if self.marks is None else widened(self.marks),
            order=order,
        )


def fold_round(number: int, count: int, codes: Array, has_test: bool) -> Round:
    roles = (TRAIN, VAL, TEST) if has_test and number == count else (TRAIN, VAL)
    return Round(f"fold-{number}/", codes, roles)
