"""The split that `check`, `clean` or `apply` is given: in files, in a column, or one table."""

import re
from collections.abc import Sequence

from splitcli.arrays.text import trimmed
from splitcli.columns.labels import coded_columns, label_reader
from splitcli.columns.names import find_column
from splitcli.errors import InputError, SplitError, listing, quote
from splitcli.executors import Threads
from splitcli.formats.opening import open_table
from splitcli.parts import ROLES, Part, require_part_names
from splitcli.pipeline.find_parts import find_stored, roles_named
from splitcli.recipe import MOST_FOLDS, Recipe
from splitcli.storage.inputs import MANIFEST, find_inputs, location_of
from splitcli.storage.locations import Location
from splitcli.stored import MarkedTable, StoredSplit

_FOLD_NUMBER = re.compile(r"(?:k?fold[-_ ]?)?0*(\d{1,9})(?:\.0+)?")
_TRUE, _FALSE = {"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"}


def find_split(
    addresses: Sequence[str],
    given: Recipe,
    scratch: Location,
    executor: Threads,
    may_be_one_table: bool = False,
) -> StoredSplit:
    """Find a split's parts. One table, if that is allowed, counts as a train with no test."""
    is_our_folder = len(addresses) == 1 and _has_manifest(addresses[0])
    if given.mark and not is_our_folder:
        return _from_mark(addresses, given.mark, given, scratch, executor)
    try:
        stored = find_stored(addresses)
    except SplitError:
        if is_our_folder or not may_be_one_table or len(addresses) in (2, 3):
            raise
        return StoredSplit({Part("train"): find_inputs(addresses).files})
    if given.mark and given.mark != stored.recipe.mark:
        raise InputError(
            f"{stored.folder} has a {MANIFEST} that names its parts. Leave out --mark."
        )
    return stored


def _has_manifest(address: str) -> bool:
    folder = location_of(address)
    return folder.name == MANIFEST or (folder.is_folder() and (folder / MANIFEST).exists())


def _from_mark(
    addresses: Sequence[str], asked: str, given: Recipe, scratch: Location, executor: Threads
) -> StoredSplit:
    files = find_inputs(addresses).files
    table = open_table(files, given.reading(), scratch, executor)
    column = find_column(table, asked, "mark")
    table.scan([reader := label_reader([column])])
    if not table.rows:
        raise InputError(f"{table.name} has no rows.")
    cells = coded_columns(reader)[column]
    values = trimmed(cells.values).to_pylist()
    mark_of = _marks(column, list(dict.fromkeys(values)))
    parts = _parts(column, [mark for mark in dict.fromkeys(mark_of.values()) if mark])
    marked = MarkedTable(table, column, cells, [mark_of[value] for value in values])
    return StoredSplit({part: [] for part in parts}, marked=list(files), marked_table=marked)


def _marks(column: str, values: Sequence[str]) -> dict[str, str]:
    """What each value of a column stands for: a part's name, a fold's number, or nothing."""
    filled = {value.lower() for value in values if value}
    if len(flagged := roles_named(column)) == 1 and filled <= _TRUE | _FALSE:  # such as is_test
        if_true = ROLES[flagged[0]]
        if_false = "test" if if_true == "train" else "train"
        return {v: v and (if_true if v.lower() in _TRUE else if_false) for v in values}
    marks = {}
    for value in values:
        roles = roles_named(value) if value.isalpha() else []
        if number := _FOLD_NUMBER.fullmatch(value.lower()):
            marks[value] = number[1]
        elif value in ("-1", "-1.0"):  # as in scikit-learn's PredefinedSplit
            marks[value] = "train"
        elif value.lower() in ("na", "nan", "null", "none"):
            marks[value] = ""
        else:
            marks[value] = ROLES[roles[0]] if roles else value
    return marks


def _parts(column: str, marks: Sequence[str]) -> list[Part]:
    """The parts that some marks make, with train first and test last."""
    source = f"--mark {quote(column)}"
    folds = sorted((mark for mark in marks if mark.isascii() and mark.isdigit()), key=int)
    names = [mark for mark in marks if mark not in folds]
    if len(marks) < 2 or len(folds) > MOST_FOLDS:
        raise InputError(
            f"{source} has the values {listing(marks) or 'none'}. It needs two or more parts, "
            f"such as train and test, or the numbers of up to {MOST_FOLDS:,} folds."
        )
    require_part_names(names, source, "train, val and test, or the numbers of folds")
    names.sort(key=lambda name: (name != "train", name == "test", name != "val", name))
    if not folds:
        return list(map(Part, names))
    in_folds = [Part.of_fold(int(fold), role) for fold in folds for role in ("train", "val")]
    return in_folds + [Part(name) for name in names if name != "train"]
