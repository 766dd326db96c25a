"""Every option, declared once, in groups.

A field here is a flag of the commands that it lists, a keyword of the Python API, a row of the
reference and, if its group is part of `Recipe`, a key of the manifest.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import timedelta
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

from splitcli.errors import UsageError, listing, quote
from splitcli.expressions import Call, parse_argument
from splitcli.sizes import Size, parse_size

HOLD_OUTS = ("random", "stratify", "timeseries", "threeway")
SPLITS = (*HOLD_OUTS, "kfold")
_BY_TIME = ("timeseries", "threeway")
_SHUFFLED = ("random", "stratify", "threeway", "kfold")
_STRATIFIED = ("stratify", "threeway", "kfold")
_CHECKING = ("check", "clean")
_READING = (*SPLITS, *_CHECKING, "scale", "inspect")
_OPENING = (*_READING, "apply")
_WRITING = (*SPLITS, "clean", "apply", "replay", "scale")
_EVERY = (*_WRITING, "check")

CHECKS = (
    "integrity",
    "schema",
    "overlap",
    "near-overlap",
    "group-overlap",
    "time-order",
    "same-place",
    "interpolation",
    "contamination",
    "unseen-class",
    "unseen-category",
    "class-balance",
    "size",
    "drift",
    "target-leak",
    "preprocessing",
    "adversarial",
    "leak-score",
)
_FIT_A_MODEL = ("adversarial", "leak-score")
_BALANCING = ("balance", "min_per_class")
_SKLEARN_KEYWORDS = {
    "stratify": " To stratify, name the column: target='label'.",
    "shuffle": " To keep the order of rows, give order='input'.",
    "groups": " For groups, name the column: group='patient'.",
    "n_splits": " The number of folds is folds.",
}


class Option(NamedTuple):
    """What the help says of an option, and which values and other options go with it."""

    metavar: str | None
    help: str
    commands: tuple[str, ...]
    flags: tuple[str, ...] = ()  # besides the one that its name gives
    choices: tuple[str, ...] = ()
    least: int | None = None
    needs_one_of: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    join: Callable[[list[str]], str] | None = None  # makes one value of several
    is_repeatable: bool = False
    help_for: Mapping[str, str] = {}  # by command, where it means something a little different


def single(metavar: str | None, help: str, commands: tuple[str, ...], **more: Any) -> Any:
    """Declare an option that takes one value, and is None unless it is given."""
    return field(default=None, metadata={"option": Option(metavar, help, commands, **more)})


def repeatable(metavar: str, help: str, commands: tuple[str, ...], **more: Any) -> Any:
    option = Option(metavar, help, commands, is_repeatable=True, **more)
    return field(default=(), metadata={"option": option})


def switch(help: str, commands: tuple[str, ...], **more: Any) -> Any:
    return field(default=False, metadata={"option": Option(None, help, commands, **more)})


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")


@dataclass(frozen=True)
class Options:
    """A group of options. `title` heads their panel in the help."""

    title: ClassVar[str]

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        return {one.name: one.metadata["option"] for one in fields(cls) if one.metadata}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Build from looser values: one column for a list of them, a number for a size."""
        types = {one.name: one.type for one in fields(cls)}
        if unknown := sorted(values.keys() - types.keys()):
            advice = "".join(_SKLEARN_KEYWORDS.get(name, "") for name in unknown)
            raise UsageError(f"Unknown options: {listing(unknown)}.{advice}")
        given = {name: value for name, value in values.items() if value is not None}
        for name in given.keys() & cls.declared().keys():
            given[name] = _converted(name, cls.declared()[name], types[name], given[name])
        return cls(**given)

    def given(self) -> dict[str, Any]:
        """The options that were set, as JSON values."""
        values = {one.name: (getattr(self, one.name), one) for one in fields(self) if one.metadata}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, (value, declared) in values.items()
            if value != declared.default
        }

    def validate_values(self) -> None:
        """Refuse a value that is empty, too small, or none of an option's choices."""
        for name, value in self.given().items():
            option = self.declared()[name]
            for each in value if isinstance(value, list) else [value]:
                if option.choices and each not in option.choices:
                    choices = listing(option.choices, 20)
                    raise UsageError(f"{flag(name)} {quote(each)} is not one of {choices}.")
            least = option.least
            if least is not None and not (isinstance(value, int) and least <= value < 2**64):
                raise UsageError(f"{flag(name)} must be a whole number from {least}, not {value}.")
            if value == "":
                raise UsageError(f"{flag(name)} is empty.")

    def validate_needs(self, names: Iterable[str], present: Collection[str]) -> None:
        for name in names:
            needed = self.declared()[name].needs_one_of
            if needed and not any(other in present for other in needed):
                raise UsageError(f"{flag(name)} needs {' or '.join(map(flag, needed))}.")


def _converted(name: str, option: Option, kind: object, value: Any) -> Any:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if kind == tuple[str, ...]:
        return tuple(map(str, values))
    if kind == int | None and hasattr(value, "__index__"):
        return int(value)
    if kind is bool:
        return bool(value)
    if kind != str | None:
        return value
    texts = [f"{v.total_seconds():f}s" if isinstance(v, timedelta) else str(v) for v in values]
    if len(texts) <= 1:
        return texts[0] if texts else None
    if option.join is None:
        raise UsageError(f"{flag(name)} takes one value, but is given {len(texts)}.")
    return option.join(texts)


def _one_time(columns: list[str]) -> str:
    return str(Call("time", tuple(map(parse_argument, columns))))


@dataclass(frozen=True)
class SizeOptions(Options):
    title = "Sizes"
    ratios: str | None = single(
        "A:B[:C]",
        "Weights of the parts: 80:20, 70:15:15, or train=70,calib=10,test=20.",
        HOLD_OUTS,
        excludes=("train_size", "val_size", "test_size"),
        join=":".join,
    )
    train_size: str | None = single(
        "SIZE", "Share or rows for train. Default: the rest. Rows left over are unused.", HOLD_OUTS
    )
    val_size: str | None = single(
        "SIZE", "A share (0.1, 10%), rows (200) or, by time, a span (30d).", HOLD_OUTS
    )
    test_size: str | None = single("SIZE", "Likewise. With folds, test is set aside first.", SPLITS)
    hold_out: tuple[str, ...] = repeatable(
        "[PART:]COL=A,B",
        "Rows that match are test, or one more PART. Or compare: year>=2020.",
        SPLITS,
        excludes=("like_sklearn",),
    )
    folds: int | None = single(
        "N",
        "Number of folds. kfold's default is 5.",
        ("kfold", "timeseries"),
        flags=("-k",),
        least=1,
        excludes=("ratios", "train_size", "leave_one_out"),
    )
    repeats: int | None = single(
        "N",
        "Draw the folds this many times.",
        ("kfold",),
        least=1,
        excludes=("mark", "key", "extend"),
    )
    leave_one_out: bool = switch(
        "A fold for each row or, with --group, each group.",
        ("kfold",),
        excludes=(*_BALANCING, "repeats", "key", "extend"),
    )
    seed: int | None = single("N", "Default: 42.", SPLITS, flags=("--random-state",), least=0)


@dataclass(frozen=True)
class TargetOptions(Options):
    title = "Target"
    target: tuple[str, ...] = repeatable(
        "COL", "The label. Repeat it, or give a pattern, for combinations.", _READING
    )
    balance: tuple[str, ...] = repeatable("COL", "A feature to spread like a target.", _STRATIFIED)
    bins: int | None = single(
        "N",
        "Quantile bins for a numeric target. 0: each value is a class.",
        (*SPLITS, *_CHECKING),
        least=0,
        needs_one_of=("target", "balance"),
    )
    multilabel: bool = switch(
        "The targets are 0/1 columns, or one column of lists.",
        (*SPLITS, *_CHECKING),
        needs_one_of=("target",),
    )
    label_sep: str | None = single(
        "TEXT",
        "What joins the labels in a list. Default: a comma.",
        (*SPLITS, *_CHECKING),
        needs_one_of=("multilabel",),
    )
    min_per_class: int | None = single(
        "N",
        "At least this many rows of each class in each part.",
        _STRATIFIED,
        least=1,
        needs_one_of=("target",),
    )


@dataclass(frozen=True)
class LeakOptions(Options):
    title = "Leaks"
    group: tuple[str, ...] = repeatable(
        "COL", "Rows that share a value belong in one part.", _READING
    )
    independent: bool = switch(
        "Rows are independent: look for no entity or series.", (*SPLITS, *_CHECKING)
    )
    duplicates: str | None = single(
        "HOW",
        "What to do with identical rows. Default: keep every kind of copy together.",
        SPLITS,
        choices=("together", "similar", "spread", "drop"),
    )
    ignore: tuple[str, ...] = repeatable(
        "COL", "Leave a column, such as an id, out when comparing rows.", _READING
    )


@dataclass(frozen=True)
class TimeOptions(Options):
    title = "Time"
    time: str | None = single(
        "COL",
        "Dates, times or numbers. Repeat it to join year, month, day, hour...",
        (*_BY_TIME, *_CHECKING, "scale", "inspect"),
        excludes=(*_BALANCING, "key", "extend", "like_sklearn"),
        join=_one_time,
        is_repeatable=True,
    )
    in_order: bool = switch(
        "The order of the rows is the time.",
        _BY_TIME,
        excludes=("time", *_BALANCING, "key", "extend", "like_sklearn"),
    )
    time_format: str | None = single(
        "FORMAT",
        "day-first, month-first, epoch-s, ... or '%d/%m/%Y'.",
        (*_BY_TIME, *_CHECKING, "inspect"),
        needs_one_of=("time",),
    )
    cutoff: tuple[str, ...] = repeatable(
        "TIME",
        "The first instant of the next part. For val: twice, or --val-size.",
        _BY_TIME,
        needs_one_of=("time",),
        excludes=("ratios", "train_size", "test_size", "per"),
    )
    gap: str | None = single(
        "SPAN",
        "Drop the rows this close before each cut. Val keeps its size.",
        _BY_TIME,
        needs_one_of=("time", "in_order"),
    )
    label_end: str | None = single(
        "COL",
        "Drop rows whose label is not known until the cut or later.",
        _BY_TIME,
        needs_one_of=("time",),
    )
    per: str | None = single(
        "COL",
        "Each value's rows are a series, with a cut of its own.",
        (*_BY_TIME, *_CHECKING),
        needs_one_of=("time", "in_order"),
    )
    window: str | None = single(
        "SPAN",
        "Train is only this long. With --folds, it slides.",
        _BY_TIME,
        needs_one_of=("time", "in_order"),
    )
    step: str | None = single(
        "SPAN",
        "The distance between the starts of folds. Default: --val-size.",
        ("timeseries",),
        needs_one_of=("folds",),
    )


@dataclass(frozen=True)
class StableOptions(Options):
    title = "Stable splits"
    key: str | None = single(
        "COL",
        "A row's part depends on this value and the seed alone.",
        ("random", "threeway", "kfold"),
        excludes=(*_BALANCING, "extend"),
    )
    extend: str | None = single(
        "FOLDER", "Rows and groups of that earlier split keep their parts.", _SHUFFLED
    )
    id: str | None = single(
        "COL", "With --extend, match rows by this column.", _SHUFFLED, needs_one_of=("extend",)
    )
    like_sklearn: bool = switch(
        "The rows and order that train_test_split gives.",
        ("random", "stratify", "threeway"),
        excludes=(*_BALANCING, "group", "key", "extend", "bins", "multilabel", "ignore"),
    )


@dataclass(frozen=True)
class ReadOptions(Options):
    title = "Reading"
    header: bool | None = single(None, "Whether the first row is names.", _OPENING)
    delimiter: str | None = single(
        "CHAR", "A character, tab, whitespace or ::. Default: found from the file.", _OPENING
    )
    encoding: str | None = single("NAME", "Default: by the byte-order mark, else UTF-8.", _OPENING)
    skip_rows: int | None = single("N", "Lines to leave out above the header.", _OPENING, least=0)
    header_rows: int | None = single(
        "N", "Header rows to copy into every part. The first gives the names.", _OPENING, least=1
    )
    no_quotes: bool = switch("Quotes are plain text, as in many TSV files.", _OPENING)
    decimal: str | None = single(
        "MARK", "The decimal mark, if the numbers leave it open.", _OPENING, choices=(".", ",")
    )


@dataclass(frozen=True)
class WriteOptions(Options):
    title = "Output"
    order: str | None = single(
        "ORDER",
        "The order of rows. Default: time if by time, else shuffle.",
        SPLITS,
        choices=("shuffle", "input", "time"),
    )
    mark: str | None = single(
        "COL",
        "Write one file with a part or fold column. To stdout with -o -.",
        (*SPLITS, *_CHECKING, "apply"),
        help_for=dict.fromkeys(
            (*_CHECKING, "apply"), "The split is one table, and this column has each part or fold."
        ),
    )
    format: str | None = single(
        "FORMAT", "Convert the rows.", SPLITS, choices=("csv", "tsv", "parquet", "jsonl", "json")
    )


@dataclass(frozen=True)
class Scaling(Options):
    title = "Scaling"
    method: str | None = single(
        "HOW", "Default: standard.", ("scale",), choices=("standard", "minmax", "none")
    )
    impute: str | None = single(
        "HOW", "Fill missing values from train.", ("scale",), choices=("mean", "median")
    )
    column: tuple[str, ...] = repeatable(
        "COL", "Default: numeric columns but the target, group, time and ids.", ("scale",)
    )


@dataclass(frozen=True)
class Join(Options):
    title = "Matching"
    on: str | None = single(
        "COL[=THEIRS]",
        "Match by this key, which INPUT may call THEIRS. Default: by position.",
        ("apply",),
    )


@dataclass(frozen=True)
class Policy(Options):
    """Which checks run, and which findings fail."""

    title = "Checks"
    against: tuple[str, ...] = repeatable(
        "PATH", "A benchmark whose items no row may contain. The input may be one table.", _CHECKING
    )
    fail_on: tuple[str, ...] = repeatable(
        "CHECK", "Fail on this check's warnings too.", ("check",), choices=CHECKS
    )
    skip: tuple[str, ...] = repeatable("CHECK", "Leave this check out.", _CHECKING, choices=CHECKS)
    max_overlap: str | None = single(
        "SIZE", "Overlap to tolerate: a share of the part (0.5%) or rows.", ("check",)
    )
    deep: bool = switch(
        "Also fit models: to tell the parts apart, and to price a leak.", ("check",)
    )
    report: tuple[str, ...] = repeatable(
        "FILE",
        "Write a report: .html, .md, JUnit .xml, or .csv for every offending row.",
        _CHECKING,
        help_for={"clean": "List every dropped row and its counterpart in a .csv."},
    )

    def validate(self) -> None:
        self.validate_values()
        for check in self.fail_on:
            if not self.runs(check):
                cause = "it is skipped" if check in self.skip else "it needs --deep"
                raise UsageError(f"--fail-on {check} has no effect: {cause}.")
        if self.against and not self.runs("contamination"):
            raise UsageError("--against has no effect with --skip contamination.")
        if self.max_overlap is not None and not self.runs("overlap"):
            raise UsageError("--max-overlap has no effect with --skip overlap.")
        if self.tolerance and self.tolerance.is_span:
            raise UsageError("--max-overlap takes a share (0.5%) or rows (10).")

    @property
    def tolerance(self) -> Size | None:
        if self.max_overlap is None or re.fullmatch(r"0+\.?0*%?", self.max_overlap):
            return None
        return parse_size(self.max_overlap, "--max-overlap")

    def runs(self, check: str) -> bool:
        return check not in self.skip and (self.deep or check not in _FIT_A_MODEL)


@dataclass(frozen=True)
class Depth(Options):
    title = "Scores"
    deep: bool = switch("Fit one model under each kind of split, and compare.", ("inspect",))


@dataclass(frozen=True)
class Settings(Options):
    """Where and how a run works. None of it changes the rows, so no manifest records it."""

    title = "Output"
    out: str | None = single(
        "FOLDER",
        "A folder or URL. Default: splits.",
        _WRITING,
        flags=("-o",),
        help_for={
            "replay": "Default: the manifest's folder.",
            **dict.fromkeys(("clean", "apply", "scale"), "A folder or URL."),
        },
    )
    cluster: str | None = single(
        "ADDRESS",
        "Run on a Dask cluster. 'local' starts one.",
        (*SPLITS, *_CHECKING, "apply", "replay"),
    )
    force: bool = switch("Replace a different split, or draw afresh.", _WRITING)
    dry_run: bool = switch("Decide and report, but write nothing.", _WRITING)
    strict: bool = switch("Treat warnings as failures.", _EVERY)
    json: bool = switch("Print JSON instead of the summary.", (*_EVERY, "inspect"))
    quiet: bool = switch("No summary or progress.", _EVERY, flags=("-q",))
    progress: Callable[[str, int, int], None] | None = None  # given a stage, steps done and steps
