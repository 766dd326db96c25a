"""The names of a split's parts."""

from collections.abc import Iterable

ROLES = ("train", "val", "test")


class Part(str):
    """A part's name, such as `train`, `test` or `fold-1/val`. It is also its path in the folder."""

    @classmethod
    def of(cls, fold: str | None, role: str) -> "Part":
        return cls(f"{fold}/{role}" if fold else role)

    @property
    def fold(self) -> str | None:
        """The fold's folder, such as `fold-1`, or None for a part that all folds share."""
        return self.rpartition("/")[0] or None

    @property
    def role(self) -> str:
        return self.rpartition("/")[2]

    @property
    def is_train_of_fold(self) -> bool:
        """Whether its rows are in other parts too, namely the other folds' vals."""
        return self.fold is not None and self.role == "train"


def usual_parts(count: int) -> list[Part]:
    """Train and test, or train, val and test."""
    return [Part(role) for role in (ROLES if count == 3 else ROLES[::2])]


def rounds_of(parts: Iterable[Part]) -> list[list[Part]]:
    """The sets of parts that must not share rows: all of them, or each fold's with test."""
    by_fold: dict[str | None, list[Part]] = {}
    for part in parts:
        by_fold.setdefault(part.fold, []).append(part)
    shared = by_fold.pop(None, [])
    return [[*own, *shared] for own in by_fold.values()] or [shared]
