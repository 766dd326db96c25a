"""What was asked. The manifest stores it, and replay loads it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, NamedTuple

from splitcli.errors import UsageError, listing
from splitcli.expressions import Call, parse_argument, parse_call
from splitcli.sizes import Size, parse_ratios, parse_size
from splitcli.version import ALGORITHM_VERSION

DEFAULT_SEED = 42
DEFAULT_FOLDS = 5
MOST_FOLDS = 1000
ROLES = ("train", "val", "test")
COLUMN_OPTIONS = ("target", "balance", "group", "ignore", "per", "time", "label_end", "key", "id")
_SKLEARN_NAMES = {
    "stratify": " To stratify, name the column: target='label'.",
    "shuffle": " To keep the order of rows, give order='input'.",
    "groups": " For groups, name the column: group='patient'.",
    "n_splits": " The number of folds is folds.",
}


class Reading(NamedTuple):
    """How to read a text file. What is None is found from the file."""

    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    no_quotes: bool = False
    keep_empty_rows: bool = False
    is_part: bool = False  # splitcli wrote the file, so it has no footer or junk to leave out
    algorithm: int = ALGORITHM_VERSION


@dataclass(frozen=True)
class Recipe:
    command: str = "random"
    seed: int | None = None
    ratios: str | None = None
    train_size: str | None = None
    val_size: str | None = None
    test_size: str | None = None
    target: tuple[str, ...] = ()
    balance: tuple[str, ...] = ()
    bins: int | None = None
    multilabel: bool = False
    label_sep: str | None = None
    min_per_class: int | None = None
    group: tuple[str, ...] = ()
    independent: bool = False
    duplicates: str | None = None
    ignore: tuple[str, ...] = ()
    time: str | None = None
    time_format: str | None = None
    cutoff: tuple[str, ...] = ()
    gap: str | None = None
    label_end: str | None = None
    per: str | None = None
    folds: int | None = None
    window: str | None = None
    repeats: int | None = None
    leave_one_out: bool = False
    key: str | None = None
    extend: str | None = None
    id: str | None = None
    like_sklearn: bool = False
    order: str | None = None
    mark: str | None = None
    format: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    no_quotes: bool = False
    decimal: str | None = None
    # Whose rules apply. It is lower than the newest only when an older split is replayed.
    algorithm: int = ALGORITHM_VERSION
    # Readings that were found from the data. A run fills it in; a replay arrives with it full.
    inferred: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Recipe":
        """Build from looser values: one column for a list of them, a number for a size."""
        types = {option.name: option.type for option in fields(cls)}
        if unknown := options.keys() - types.keys():
            advice = "".join(_SKLEARN_NAMES.get(name, "") for name in sorted(unknown))
            raise UsageError(f"Unknown options: {listing(sorted(unknown))}.{advice}")
        values = {name: value for name, value in options.items() if value is not None}
        for name, value in values.items():
            many = value if isinstance(value, list | tuple) else [value]
            if types[name] == tuple[str, ...]:
                values[name] = tuple(map(str, many))
            elif types[name] == int | None and hasattr(value, "__index__"):
                values[name] = int(value)
            elif types[name] == str | None:
                values[name] = _as_one_value(name, list(map(_as_typed, many)))
        return cls(**values)

    def given(self) -> dict[str, Any]:
        """The options that were set, as JSON values."""
        return {
            option.name: list(value) if isinstance(value, tuple) else value
            for option in fields(self)
            if option.name not in ("command", "algorithm", "inferred")
            and (value := getattr(self, option.name)) != option.default
        }

    def updated(self, options: Mapping[str, Any]) -> "Recipe":
        kept = {"command": self.command, "algorithm": self.algorithm, "inferred": self.inferred}
        return Recipe.of({**self.given(), **options, **kept})

    @property
    def key_columns(self) -> set[str]:
        """The columns that are not features, with those that an expression among them reads."""
        single = self.time, self.per, self.label_end, self.key, self.id
        names = {*self.target, *self.group, *filter(None, single)}
        calls = filter(None, map(parse_call, names))
        return names | {name for call in calls if call.function == "time" for name in call.values}

    @property
    def random_seed(self) -> int:
        return DEFAULT_SEED if self.seed is None else self.seed

    @property
    def by_time(self) -> bool:
        return self.time is not None

    @property
    def has_folds(self) -> bool:
        return self.command == "kfold" or self.folds is not None

    @property
    def stratified(self) -> bool:
        return bool(self.target) and self.command != "random" and not self.by_time

    @property
    def row_order(self) -> str:
        return self.order or ("input" if self.mark else "time" if self.by_time else "shuffle")

    @property
    def reading(self) -> Reading:
        given = {name: value for name, value in self.given().items() if name in Reading._fields}
        settled = {**given, **self.inferred.get("reading", {})}
        # pandas counts a row of empty cells, and scikit-learn's draw depends on the count.
        return Reading(**settled, keep_empty_rows=self.like_sklearn, algorithm=self.algorithm)

    def size(self, option: str) -> Size | None:
        text = getattr(self, option)
        if text is None or (option == "gap" and re.fullmatch(r"0+(\.0*)? ?(%|[a-z]*)", text)):
            return None
        return parse_size(text, flag(option))

    def part_sizes(self) -> dict[str, Size | None]:
        """The parts of a hold-out, in order. None takes the rest."""
        if self.cutoff:
            return dict.fromkeys(ROLES if len(self.cutoff) == 2 or self.val_size else ROLES[::2])
        if self.ratios:
            shares = parse_ratios(self.ratios)
            names = ROLES if len(shares) == 3 else ROLES[::2]
            return {name: Size(share, "share") for name, share in zip(names, shares, strict=True)}
        train, val, test = (self.size(f"{role}_size") for role in ROLES)
        if self.command == "threeway":
            usual = None if train else parse_size("15%", "")
            return {"train": train, "val": val or usual, "test": test or usual}
        if not val:
            return {"train": train, "test": test or (None if train else parse_size("20%", ""))}
        fills_all = train and train.unit == val.unit == "share" and train.amount + val.amount == 1
        if test or (train and not fills_all):
            return {"train": train, "val": val, "test": test}
        return {"train": train, "val": val}


def _as_one_value(option: str, values: list[str]) -> str:
    """The text of an option that takes one value. Only ratios and times come in several pieces."""
    if option == "ratios" or len(values) <= 1:
        return ":".join(values)
    if option == "time":
        return str(Call("time", tuple(map(parse_argument, values))))
    raise UsageError(f"{flag(option)} takes one value, but is given {len(values)}.")


def _as_typed(value: object) -> str:
    return f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value)


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
