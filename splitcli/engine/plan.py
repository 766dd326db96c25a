"""The engine's result: for each round, every row's part or the reason that it is dropped."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Codes, Mask, RowIds
from splitcli.errors import Notice
from splitcli.parts import Part
from splitcli.sizes import TEST, TRAIN, VAL, codes_for_parts

DROPS = {
    "duplicate": -1,
    "gap": -2,
    "label-end": -3,
    "group": -4,
    "window": -5,
    "later": -6,
    "unused": -7,
    "held-out": -8,
    "unmatched": -9,
    "unmarked": -10,
    "overlap": -11,
    "near-overlap": -12,
    "group-overlap": -13,
    "time-order": -14,
    "contamination": -15,
}


class Round(NamedTuple):
    """A hold-out, or one fold."""

    codes: Codes  # int8 (rows,): each row's part, or one of DROPS
    parts: dict[str, int]  # the code of each part that this round writes, by its name, in order


def fold_round(number: int, count: int, codes: Codes, has_test: bool) -> Round:
    """Fold `number` of `count`, from 1. The folds share one test part, which the last writes."""
    parts: dict[str, int] = {Part.of_fold(number, "train"): TRAIN, Part.of_fold(number, "val"): VAL}
    if has_test and number == count:
        parts["test"] = TEST
    return Round(codes, parts)


@dataclass
class Plan:
    """The rounds of a split, and how they compare with what was asked."""

    rounds: Callable[[], Iterator[Round]]  # lazy, since a thousand folds don't fit in memory
    count: int  # of the rounds
    asked: dict[str, int] = field(default_factory=dict)  # rows wanted, by part
    before_drops: dict[str, int] = field(default_factory=dict)  # rows given, dropped ones too
    marks: Codes | None = None  # with folds: each row's fold from 1, 0 in test, or one of DROPS
    order: RowIds | None = None  # the order to write rows in, if the engine has one
    notices: list[Notice] = field(default_factory=list)

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> Plan:
        return cls(lambda: iter(rounds), len(rounds))

    @classmethod
    def hold_out(cls, codes: Codes, names: Iterable[str]) -> Plan:
        """A plan of one round. `codes` are those that `codes_for_parts` gives for the names."""
        return cls.of([Round(codes, codes_for_parts(names))])

    def over(self, kept: Mask, others: Codes, other_marks: Codes) -> Plan:
        """Widen a plan for the `kept` rows to all rows. The others take these codes and marks.

        All three arrays have shape (rows,).
        """

        def widen(codes: Codes, filling: Codes) -> Codes:
            wide = filling.astype(np.result_type(codes, filling))
            wide[kept] = codes
            return wide

        order = self.order
        if order is not None:
            order = np.r_[np.flatnonzero(kept)[order], np.flatnonzero(~kept)]
        return replace(
            self,
            rounds=lambda: (one._replace(codes=widen(one.codes, others)) for one in self.rounds()),
            marks=None if self.marks is None else widen(self.marks, other_marks),
            order=order,
        )

    def sharing(self, parts: Mapping[str, int]) -> Plan:
        """Add parts, by name and code, that all rounds have. The last round writes them."""

        def rounds() -> Iterator[Round]:
            earlier = self.rounds()
            last = next(earlier)
            for each in earlier:
                yield last
                last = each
            written = last.parts | dict(parts)
            if "val" in parts and "test" in written:  # test is the later of the two
                written["test"] = written.pop("test")
            yield last._replace(parts=written)

        return replace(self, rounds=rounds)
