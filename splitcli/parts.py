"""The names of a split's parts."""

import re
from collections.abc import Iterable

from splitcli.errors import UsageError, quote

ROLES = ("train", "val", "test")
MOST_PARTS = 20
_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,39}"
# Names of our own files and folders, and of devices on Windows.
_RESERVED = re.compile(r"(?i)manifest|data|fold-\d+|con|prn|aux|nul|com\d|lpt\d")
_PART_FILE = re.compile(
    rf"(?P<part>((?i:fold)[-_ ]?\d+/)?{_NAME})(/part-\d+)?"
    r"\.(csv|tsv|jsonl?|parquet)(\.(gz|zst|bz2|xz))?"
)


class Part(str):
    """A part's name, such as `train`, `test` or `fold-1/val`. It is also its path in the folder."""

    @classmethod
    def of(cls, fold: str | None, role: str) -> Part:
        return cls(f"{fold}/{role}" if fold else role)

    @classmethod
    def of_fold(cls, number: int, role: str) -> Part:
        """A part of the fold with this number, from 1."""
        return cls(f"fold-{number}/{role}")

    @property
    def fold(self) -> str | None:
        """The fold's folder, such as `fold-1`, or None for a part that all folds share."""
        return self.rpartition("/")[0] or None

    @property
    def mark(self) -> str:
        """What stands for it in a marked table: a fold's number for its val, or else its name."""
        return self.fold.removeprefix("fold-") if self.fold and self.role == "val" else self

    @property
    def role(self) -> str:
        return self.rpartition("/")[2]

    @property
    def is_train_of_fold(self) -> bool:
        """Whether its rows are in other parts too, namely the other folds' vals."""
        return self.fold is not None and self.role == "train"


def part_of_file(path: str) -> str | None:
    """The part that a path within a split's folder would belong to, if it is spelled like one."""
    found = _PART_FILE.fullmatch(path)
    return found["part"] if found else None


def require_part_names(names: Iterable[str], source: str, example: str) -> None:
    """Refuse names that can't be files side by side. `source` and `example` are for the message."""
    seen: set[str] = set()
    for name in names:
        if not re.fullmatch(_NAME, name):
            fault = "must be a letter, then up to 39 letters, digits, _ or -"
        elif _RESERVED.fullmatch(name):
            fault = "is reserved for other files"
        elif name.lower() in seen:
            fault = "is there twice"
        elif len(seen) == MOST_PARTS:
            fault = f"is over the limit of {MOST_PARTS} parts"
        else:
            seen.add(name.lower())
            continue
        raise UsageError(f"{source}: the part {quote(name)} {fault}. For example: {example}")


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
