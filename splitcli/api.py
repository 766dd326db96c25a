"""The Python API. It runs the command's own pipeline, raises `SplitError` and prints nothing.

Keyword arguments are the options in `splitcli.options`.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

from splitcli.arrays.sorting import stable_order
from splitcli.arrays.types import RowIds
from splitcli.checks.findings import Report as Report
from splitcli.columns.names import with_real_names
from splitcli.commands.check import Audit, check_files
from splitcli.commands.split import decide, split_files
from splitcli.errors import InputError, Notice, UsageError, counted
from splitcli.executors import Threads
from splitcli.formats.arrow import Memory, takeable
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.manifest import Manifest
from splitcli.options import Options, Policy, Settings, flag
from splitcli.parts import Part, usual_parts
from splitcli.pipeline.assign import row_order
from splitcli.recipe import Recipe
from splitcli.stored import OpenParts, StoredSplit

Data = TypeVar("Data")
Group = TypeVar("Group", bound=Options)
Path = str | os.PathLike[str]


class Split(Mapping[str, Data]):
    """The parts of a table by name. Each is taken from the table when it is asked for."""

    def __init__(self, data: Data, record: Manifest, positions: dict[str, RowIds]) -> None:
        self._data = data
        self._record = record
        self.positions = positions  # each part's row numbers, in order
        self.manifest = record.as_dict()
        self.warnings = [Notice(warning.code, warning.message) for warning in record.warnings]

    def __getitem__(self, part: str) -> Data:
        data: Any = self._data
        rows = self.positions[part]
        if not isinstance(data, pa.Table):
            return cast(Data, data.take(rows))
        taken = takeable(data).take(rows)
        with suppress(pa.ArrowInvalid):  # its chunks' categories together need the wider codes
            taken = taken.cast(data.schema)
        return cast(Data, taken)

    def __iter__(self) -> Iterator[str]:
        return iter(self.positions)

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        sizes = (f"{name}: {counted(len(rows), 'row')}" for name, rows in self.positions.items())
        return f"<Split {', '.join(sizes)}>"


def _recipe(command: str | None, options: Mapping[str, Any]) -> Recipe:
    if command is None:
        has_folds = options.get("folds") or options.get("repeats") or options.get("leave_one_out")
        by_target = "stratify" if options.get("target") is not None else "random"
        command = "kfold" if has_folds else by_target
        if options.get("time") is not None:
            command = "timeseries"
    named = {name: value for name, value in options.items() if value is not None}
    if "random_state" in named:
        if "seed" in named:
            raise UsageError("seed and random_state are one option: give only one of them.")
        named["seed"] = named.pop("random_state")
    return Recipe.of({**named, "command": command})


def _take_group(group: type[Group], options: dict[str, Any], command: str) -> Group:
    """Remove from `options` those of a group that the command takes, and return them as one."""
    names = [name for name, option in group.declared().items() if command in option.commands]
    return group.of({name: options.pop(name) for name in names if name in options})


def _arrow(data: Any, named: Collection[str]) -> pa.Table:
    """The data as an Arrow table, with those levels of a DataFrame's index that are `named`."""
    if isinstance(data, pa.Table):
        return data
    if not hasattr(data, "iloc") or data.ndim != 2:
        library = type(data).__module__.partition(".")[0]
        kind = f"{library} {type(data).__name__}".removeprefix("builtins ")
        raise UsageError(f"Give a pandas DataFrame or an Arrow table, not a {kind}.")
    labelled, columns = [(str(name), column) for name, column in data.items()], []
    unmet = set(named).difference(name for name, _ in labelled)
    for at, name in enumerate(data.index.names):
        labelled += [(name, data.index.get_level_values(at).to_series())] if name in unmet else []
    for _, column in labelled:
        try:
            is_period = str(column.dtype).startswith("period")
            columns.append(pa.array(column.dt.to_timestamp() if is_period else column))
        except (pa.ArrowException, OverflowError):  # mixed objects compare by their text
            columns.append(pa.array(column.map(str, na_action="ignore")))
    return pa.table(columns, names=[name for name, _ in labelled])


def _table(tables: Mapping[str, Any], *recipes: Recipe) -> Table:
    """A level of a DataFrame's index counts as a column if a recipe names it."""
    named = {name for recipe in recipes for name in (*recipe.key_columns(()), *recipe.balance)}
    sources = [Memory(_arrow(data, named), name) for name, data in tables.items()]
    pieces = [piece for source in sources for piece in source.pieces()]
    if not pieces:
        raise InputError("The table has no rows.")
    return Table([], list(sources), pieces, Threads())


def split(
    source: Path | Sequence[Path], out: Path = "splits", command: str | None = None, **options: Any
) -> dict[str, Any]:
    """Split files into a folder, as the command does, and return the manifest.

    With no `command`, the options choose: by `time`, in `folds`, by `target`, or at random.
    Its `warnings` include those that the command only prints.
    """
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, list | tuple):
        raise UsageError("split takes paths. For a table in memory, call split_table.")
    options |= {"out": os.fspath(out), "quiet": True}
    settings = _take_group(Settings, options, "random")
    outcome = split_files(list(map(os.fspath, paths)), _recipe(command, options), settings)
    return outcome.with_every_warning().as_dict()


def split_table(data: Data, command: str | None = None, **options: Any) -> Split[Data]:
    """Split a pandas DataFrame or an Arrow table. It gets the split that its file would."""
    recipe = _recipe(command, options)
    recipe.validate()
    for option in recipe.given().keys() & {"extend", "mark", "format"}:
        raise UsageError(f"{flag(option)} is for files, and has no effect on a table in memory.")
    table = _table({"the table": data}, recipe)
    refuse_idle_reading_options(table, recipe.given())
    recipe = with_real_names(recipe, table)
    plan, manifest, _, _ = decide(table, recipe, Inferred())
    rows = np.arange(table.rows, dtype=np.int32)
    if order := row_order(recipe, plan):
        rows = stable_order(order.keys(rows))
    positions = {
        str(name): rows[each.codes[rows] == code]
        for each in plan.rounds()
        for name, code in each.parts().items()
    }
    return Split(data, manifest, positions)


def check(*parts: Any, **options: Any) -> Report:
    """Audit a folder, a `Split`, or train, [val,] test as paths or as tables in memory."""
    policy = _take_group(Policy, options, "check")
    settings = _take_group(Settings, options, "check")
    given = Recipe.of(options)
    if all(isinstance(part, str | os.PathLike) for part in parts):
        return check_files(list(map(os.fspath, parts)), given, policy, settings)
    if settings.cluster:
        raise UsageError("--cluster is for files, and has no effect on a table in memory.")
    given.validate_values()
    if len(parts) == 1 and isinstance(parts[0], Split):
        tables: Mapping[Any, Any] = parts[0]
        stored = StoredSplit({Part(name): [] for name in tables}, manifest=parts[0]._record)
    elif len(parts) in (2, 3):
        tables = dict(zip(usual_parts(len(parts)), parts, strict=True))
        stored = StoredSplit({name: [] for name in tables})
    else:
        raise UsageError("Give a folder, a Split, or train, [val,] test.")
    audit = Audit("tables in memory", policy)
    for names in stored.rounds():
        table = _table({name: tables[name] for name in names}, stored.recipe, given)
        audit.examine(OpenParts(stored, names, table, range(len(names))), given)
    return audit.finish(settings.strict)
