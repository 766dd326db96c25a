"""Which options go together. One that could have no effect is refused."""

import re
from collections.abc import Collection, Iterable

from splitcli.errors import UsageError, listing, quote
from splitcli.recipe import DEFAULT_FOLDS, MOST_FOLDS, Recipe, flag

COMMANDS = ("random", "stratify", "timeseries", "threeway", "kfold")
CHOICES = {
    "command": COMMANDS,
    "duplicates": ("together", "similar", "spread", "drop"),
    "order": ("shuffle", "input", "time"),
    "format": ("csv", "tsv", "parquet", "jsonl"),
    "decimal": (".", ","),
}
_SIZES = ("ratios", "train_size", "val_size", "test_size")
_TIME_ONLY = ("time_format", "cutoff", "gap", "label_end", "per", "window")
TIME_OPTIONS = ("time", *_TIME_ONLY)
_HOLD_OUTS = ("random", "stratify", "timeseries", "threeway")
# Options that only some commands take.
TAKEN_BY = {
    **dict.fromkeys(TIME_OPTIONS, ("timeseries", "threeway")),
    **dict.fromkeys(_SIZES[:3], _HOLD_OUTS),
    **dict.fromkeys(("balance", "min_per_class"), ("stratify", "threeway", "kfold")),
    **dict.fromkeys(("repeats", "leave_one_out"), ("kfold",)),
    **dict.fromkeys(("extend", "id"), ("random", "stratify", "threeway", "kfold")),
    "like_sklearn": ("random", "stratify", "threeway"),
    "key": ("random", "threeway", "kfold"),
    "folds": ("kfold", "timeseries"),
}
_LEAST = {"seed": 0, "bins": 0, "min_per_class": 1, "folds": 1, "repeats": 1}
_LEAST |= {"skip_rows": 0, "header_rows": 1}
_NEEDS_ONE_OF = {
    **dict.fromkeys(_TIME_ONLY, ("time",)),
    "bins": ("target", "balance"),
    "multilabel": ("target",),
    "min_per_class": ("target",),
    "label_sep": ("multilabel",),
    "id": ("extend",),
}
_BALANCING = ("balance", "min_per_class")
_EXCLUDES = {
    "ratios": _SIZES[1:],
    "cutoff": ("ratios", "train_size", "test_size", "per"),
    "folds": ("ratios", "train_size", "leave_one_out"),
    "time": (*_BALANCING, "key", "extend", "like_sklearn"),
    "leave_one_out": (*_BALANCING, "repeats", "key", "extend"),
    "repeats": ("mark", "key", "extend"),
    "key": (*_BALANCING, "extend"),
    "like_sklearn": (*_BALANCING, "group", "key", "extend", "bins", "multilabel", "ignore"),
}
# What to do instead, for an option on a command or beside another option.
_STABLE_BY_TIME = " A fixed --cutoff keeps a split by time stable."
_INSTEAD = {
    **{
        (other, option): _STABLE_BY_TIME
        for other in ("time", "timeseries")
        for option in ("extend", "key")
    },
    ("stratify", "key"): " To stratify, use --extend.",
    ("folds", "train_size"): " By time, --window sets the length of train.",
    ("kfold", "time"): " For folds by time, use timeseries --folds.",
    ("threeway", "folds"): " For folds and a test set, use kfold --test-size.",
}


def validate(recipe: Recipe) -> None:
    given, command = recipe.given(), recipe.command
    validate_values(recipe)
    for option in given:
        if command not in TAKEN_BY.get(option, COMMANDS):
            raise UsageError(
                f"{flag(option)} has no effect on {command}; it is for "
                f"{' or '.join(TAKEN_BY[option])}.{_INSTEAD.get((command, option), '')}"
            )
        for other in _EXCLUDES.get(option, ()):
            if other in given:
                instead = _INSTEAD.get((option, other), "")
                raise UsageError(f"{flag(option)} can't be used with {flag(other)}.{instead}")
    validate_needs(given, given)
    for broken, message in _other_rules(recipe):
        if broken:
            raise UsageError(message)


def validate_needs(options: Iterable[str], present: Collection[str]) -> None:
    for option in options:
        if (needed := _NEEDS_ONE_OF.get(option)) and not any(name in present for name in needed):
            raise UsageError(f"{flag(option)} needs {' or '.join(map(flag, needed))}.")


def validate_values(recipe: Recipe) -> None:
    for option, choices in CHOICES.items():
        if (value := getattr(recipe, option)) not in (None, *choices):
            raise UsageError(f"{flag(option)} {quote(value)} is not one of {listing(choices)}.")
    for option, least in _LEAST.items():
        value = getattr(recipe, option)
        if value is not None and not (isinstance(value, int) and least <= value < 2**64):
            raise UsageError(f"{flag(option)} must be a whole number from {least}, not {value}.")
    for option, value in recipe.given().items():
        if value == "":
            raise UsageError(f"{flag(option)} is empty.")
    if recipe.mark and re.search("[\ud800-\udfff]", recipe.mark):  # how Python holds stray bytes
        raise UsageError(f"--mark {quote(recipe.mark)} is not UTF-8.")


def _other_rules(recipe: Recipe) -> list[tuple[object, str]]:
    command, parts = recipe.command, recipe.part_sizes()
    sizes = [size for size in (*parts.values(), recipe.size("window"), recipe.size("gap")) if size]
    folders = (recipe.folds or DEFAULT_FOLDS) * (recipe.repeats or 1)
    draws = not (recipe.by_time or (recipe.leave_one_out and not recipe.test_size))
    return [
        (command == "stratify" and not recipe.target, "stratify needs --target COLUMN."),
        (command == "timeseries" and not recipe.time, "timeseries needs --time COLUMN."),
        (command == "kfold" and recipe.folds == 1, "--folds must be at least 2."),
        (folders > MOST_FOLDS, f"{folders:,} folds are over the limit of {MOST_FOLDS:,} folders."),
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
            command == "threeway" and len(parts) < 3,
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
