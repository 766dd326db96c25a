"""The recipe: what a split was asked to do. The manifest stores it, and replay loads it."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import to_builtins

from splitcli.conditions import Condition, parse_condition
from splitcli.errors import UsageError, listing, quote
from splitcli.expressions import stored_columns
from splitcli.inferred import Inferred
from splitcli.options import (
    SPLITS,
    LeakOptions,
    ReadOptions,
    SizeOptions,
    StableOptions,
    TargetOptions,
    TimeOptions,
    WriteOptions,
    flag,
)
from splitcli.parts import ROLES, require_part_names
from splitcli.sizes import Size, parse_ratios, parse_size
from splitcli.version import ALGORITHM_VERSION

DEFAULT_SEED = 42
DEFAULT_FOLDS = 5
MOST_FOLDS = 1000

# What to do instead, for an option on a command or beside another option.
_STABLE_BY_TIME = " A fixed --cutoff keeps a split by time stable."
_INSTEAD = {
    ("time", "extend"): _STABLE_BY_TIME,
    ("time", "key"): _STABLE_BY_TIME,
    ("timeseries", "extend"): _STABLE_BY_TIME,
    ("timeseries", "key"): _STABLE_BY_TIME,
    ("stratify", "key"): " To stratify, use --extend.",
    ("folds", "train_size"): " By time, --window sets the length of train.",
    ("kfold", "time"): " For folds by time, use timeseries --folds.",
    ("threeway", "folds"): " For folds and a test set, use kfold --test-size.",
}


class Dialect(NamedTuple):
    """How to read a text file. What is None is found from the file."""

    header: bool | None = None
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    header_rows: int | None = None
    no_quotes: bool = False
    keep_empty_rows: bool = False
    is_streamed: bool = False  # the rows keep their order, so little memory must do
    is_part: bool = False  # splitcli wrote the file, so it has no footer or junk to leave out
    algorithm: int = ALGORITHM_VERSION


@dataclass(frozen=True)
class Recipe(
    WriteOptions, ReadOptions, StableOptions, TimeOptions, LeakOptions, TargetOptions, SizeOptions
):
    command: str = "random"
    # Whose rules apply. It is lower than the newest only when an older split is replayed.
    algorithm: int = ALGORITHM_VERSION

    def updated(self, **options: Any) -> Recipe:
        """A copy with other options, or another `command`. None takes an option away."""
        kept = {"command": self.command, "algorithm": self.algorithm}
        return Recipe.of({**self.given(), **kept, **options})

    def without(self, *options: str) -> Recipe:
        return self.updated(**dict.fromkeys(options))

    def key_columns(self, columns: Collection[str]) -> set[str]:
        """The columns that are not features, with those that an expression among them reads."""
        single = self.time, self.per, self.label_end, self.key, self.id
        names = {*self.target, *self.group, *filter(None, single)}
        return names | set(stored_columns(names, columns))

    @property
    def random_seed(self) -> int:
        return DEFAULT_SEED if self.seed is None else self.seed

    @property
    def by_time(self) -> bool:
        return self.time is not None or self.in_order

    @property
    def has_folds(self) -> bool:
        return self.command == "kfold" or self.folds is not None

    @property
    def stratified(self) -> bool:
        return bool(self.target) and self.command != "random" and not self.by_time

    @property
    def row_order(self) -> str:
        return self.order or ("input" if self.mark else "time" if self.by_time else "shuffle")

    def reading(self, known: Inferred | None = None) -> Dialect:
        """How to read text: as the options say, and as an earlier run found."""
        given = {name: value for name, value in self.given().items() if name in Dialect._fields}
        # pandas counts a row of empty cells, and scikit-learn's draw depends on the count.
        reading = Dialect(**given, keep_empty_rows=self.like_sklearn, algorithm=self.algorithm)
        reading = reading._replace(is_streamed=self.row_order == "input")
        return reading._replace(**to_builtins(known.reading)) if known else reading

    def size(self, option: str) -> Size | None:
        text = getattr(self, option)
        if text is None or (option == "gap" and re.fullmatch(r"0+(\.0*)? ?(%|[a-z]*)", text)):
            return None
        return parse_size(text, flag(option))

    @property
    def conditions(self) -> list[Condition]:
        return list(map(parse_condition, self.hold_out))

    @property
    def held_parts(self) -> list[str]:
        """The parts whose rows --hold-out chooses."""
        return list(dict.fromkeys(condition.part for condition in self.conditions))

    @property
    def part_names(self) -> list[str]:
        """The parts of a split without folds: those that are drawn, then those held out."""
        return [*self.part_sizes(), *self.held_parts]

    def shared_marks(self, folds: int) -> dict[str, int]:
        """The marks of the parts that all folds share: 0 for test, and the others after theirs."""
        others = [name for name in self.held_parts if name != "test"]
        marks = {"test": 0} if self.test_size or "test" in self.held_parts else {}
        return marks | {name: folds + 1 + at for at, name in enumerate(others)}

    def part_sizes(self) -> dict[str, Size | None]:
        """The parts that are drawn or cut, in order, if there are no folds. None takes the rest."""
        held = self.held_parts
        if self.ratios:
            return {name: Size(share, "share") for name, share in parse_ratios(self.ratios).items()}
        if self.cutoff:
            return dict.fromkeys(ROLES if len(self.cutoff) == 2 or self.val_size else ROLES[::2])
        train, val, test = (self.size(f"{role}_size") for role in ROLES)
        if self.command == "threeway":
            usual = None if train else parse_size("15%", "")
            sizes = {"train": train, "val": val or usual, "test": test or usual}
        elif not val:
            sizes = {"train": train, "test": test or (None if train else parse_size("20%", ""))}
        elif test or (train and not _fill_the_table(train, val)):
            sizes = {"train": train, "val": val, "test": test}
        else:
            sizes = {"train": train, "val": val}
        return {name: size for name, size in sizes.items() if name not in held}

    def validate(self) -> None:
        """Refuse options that contradict each other, or could have no effect on the command."""
        given, command = self.given(), self.command
        if command not in SPLITS:
            raise UsageError(f"--command {quote(command)} is not one of {listing(SPLITS)}.")
        self.validate_values()
        for name in given:
            option = self.declared()[name]
            if command not in option.commands:
                takers = " or ".join(other for other in option.commands if other in SPLITS)
                instead = _INSTEAD.get((command, name), "")
                raise UsageError(
                    f"{flag(name)} has no effect on {command}; it is for {takers}.{instead}"
                )
            for other in option.excludes:
                if other in given:
                    instead = _INSTEAD.get((name, other), "")
                    raise UsageError(f"{flag(name)} can't be used with {flag(other)}.{instead}")
        self.validate_needs(given, given)
        if self.hold_out:
            _validate_held_parts(self)
        for is_broken, message in _other_rules(self):
            if is_broken:
                raise UsageError(message)


def _fill_the_table(train: Size, val: Size) -> bool:
    return train.unit == val.unit == "share" and train.amount + val.amount == 1


COLUMN_OPTIONS = tuple(
    name for name, option in Recipe.declared().items() if option.metavar == "COL" and name != "mark"
)


def _validate_held_parts(recipe: Recipe) -> None:
    sized = {
        "train": True,
        "val": recipe.val_size or recipe.has_folds or len(recipe.cutoff) == 2,
        "test": recipe.test_size or recipe.cutoff,
    }
    for name in recipe.held_parts:
        if sized.get(name) or name in recipe.part_sizes():
            raise UsageError(
                f"--hold-out chooses the rows of {name}, and so do other options. Leave those out, "
                "or hold out one more part, as in: shifted:site=Oslo"
            )
    require_part_names(recipe.part_names, "--hold-out", "shifted:site=Oslo")


def _other_rules(recipe: Recipe) -> list[tuple[object, str]]:
    """Each rule as whether it is broken, and the message if it is."""
    command, parts = recipe.command, recipe.part_sizes()
    spans = map(recipe.size, ("window", "gap", "step"))
    sizes = [size for size in (*parts.values(), *spans) if size]
    folders = (recipe.folds or DEFAULT_FOLDS) * (recipe.repeats or 1)
    draws = not (recipe.by_time or (recipe.leave_one_out and not recipe.test_size))
    return [
        (command == "stratify" and not recipe.target, "stratify needs --target COLUMN."),
        (
            command == "timeseries" and not recipe.by_time,
            "timeseries needs --time COLUMN or, if the rows are in the order of time, --in-order.",
        ),
        (
            recipe.in_order and any(size.is_span for size in sizes),
            "With --in-order there are no dates: give sizes as shares or rows.",
        ),
        (
            recipe.by_time and not recipe.folds and len(parts) < 2,
            "--hold-out leaves no cut to make by time. Give --val-size, or use random.",
        ),
        (
            recipe.like_sklearn and not set(parts) <= set(ROLES),
            "--like-sklearn makes train, val and test, and no parts of other names.",
        ),
        (command == "kfold" and recipe.folds == 1, "--folds must be at least 2."),
        (folders > MOST_FOLDS, f"{folders:,} folds are over the limit of {MOST_FOLDS:,} folders."),
        # Python holds bytes that are not UTF-8 as surrogates.
        (
            re.search("[\ud800-\udfff]", recipe.mark or ""),
            f"--mark {quote(recipe.mark)} is not UTF-8.",
        ),
        (len(recipe.cutoff) > 2, "--cutoff can be given once, or twice for three parts."),
        (
            len(recipe.cutoff) == 2 and (recipe.val_size or recipe.folds),
            "--val-size and --folds go with one --cutoff, which is where test begins.",
        ),
        (
            recipe.cutoff and recipe.folds and not recipe.val_size,
            "--folds before a --cutoff needs --val-size.",
        ),
        (
            command == "threeway" and len(recipe.part_names) < 3,
            "threeway makes three parts: give three --ratios, --cutoff twice, or --val-size too.",
        ),
        (
            not recipe.by_time and any(size.is_span for size in sizes),
            "A size can be a span of time only in a split by --time.",
        ),
        (recipe.order == "time" and not recipe.by_time, "--order time needs a split by --time."),
        (
            recipe.seed is not None and not draws and recipe.row_order != "shuffle",
            "--seed has no effect here: nothing is drawn at random without --order shuffle.",
        ),
        (
            recipe.mark and recipe.folds and recipe.by_time,
            "--mark can't be used with walk-forward --folds: a row is in several parts.",
        ),
        (
            recipe.key and recipe.stratified,
            "--key can't keep the balance of --target. For a stable stratified split use --extend.",
        ),
        (
            recipe.key and any(size.unit == "rows" for size in sizes),
            "--key gives shares, not exact rows: give the sizes as shares, such as 0.2.",
        ),
        (
            recipe.ignore and recipe.duplicates == "spread" and not recipe.extend,
            "--ignore has no effect with --duplicates spread, which compares no rows.",
        ),
        (
            recipe.like_sklearn and recipe.duplicates not in (None, "spread"),
            "--like-sklearn can't be used with --duplicates: scikit-learn spreads them.",
        ),
        (
            recipe.multilabel and recipe.bins is not None and not recipe.balance,
            "--bins has no effect with --multilabel.",
        ),
        (
            recipe.header is False and recipe.header_rows,
            "--header-rows can't be used with --no-header.",
        ),
    ]
