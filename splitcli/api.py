"""The Python API. It runs the command's own pipeline, raises `SplitError` and prints nothing."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeVar, Unpack, cast

import numpy as np
import pyarrow as pa

from splitcli.api_options import CheckOptions, SplitOptions
from splitcli.arrays.sorting import stable_order
from splitcli.checks.finding import Report as Report
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, counted
from splitcli.executors import Threads
from splitcli.formats.arrow import Memory, takeable
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.pipeline.decide import decide
from splitcli.pipeline.split import split_files
from splitcli.pipeline.workspace import Settings
from splitcli.recipe import ROLES, Recipe, flag
from splitcli.rules import validate, validate_values

Data = TypeVar("Data")
Path = str | os.PathLike[str]


class Split(Mapping[str, Data]):
    """The parts of a table by name. Each is taken from the table when it is asked for."""

    def __init__(
        self, data: Data, recipe: Recipe, manifest: Manifest, positions: dict[str, Any]
    ) -> None:
        self._data, self.recipe, self.manifest = data, recipe, manifest
        self.positions: dict[str, np.ndarray[Any, np.dtype[np.int32]]] = positions
        self.warnings = [Notice(**warning) for warning in manifest["warnings"]]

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


def _arrow(data: Any, named: Collection[str]) -> pa.Table:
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
    named = {name for recipe in recipes for name in (*recipe.key_columns, *recipe.balance)}
    sources = [Memory(_arrow(data, named), name) for name, data in tables.items()]
    pieces = [piece for source in sources for piece in source.pieces()]
    if not pieces:
        raise InputError("The table has no rows.")
    return Table([], list(sources), pieces, Threads())


def split(
    source: Path | Sequence[Path],
    out: Path = "splits",
    command: str | None = None,
    *,
    force: bool = False,
    dry_run: bool = False,
    strict: bool = False,
    cluster: str | None = None,
    **options: Unpack[SplitOptions],
) -> Manifest:
    """Split files into a folder, as the command does, and return the manifest.

    With no `command`, the options choose: by `time`, in `folds`, by `target`, or at random.
    Its `warnings` include those that the command only prints.
    """
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(paths, list | tuple):
        raise UsageError("split takes paths. For a table in memory, call split_table.")
    settings = Settings(os.fspath(out), force, dry_run, strict, cluster)
    outcome = split_files(_recipe(command, options), list(map(os.fspath, paths)), settings)
    return {**outcome.manifest, "warnings": [warning._asdict() for warning in outcome.warnings]}


def split_table(
    data: Data, command: str | None = None, **options: Unpack[SplitOptions]
) -> Split[Data]:
    """Split a pandas DataFrame or an Arrow table. It gets the split that its file would."""
    validate(recipe := _recipe(command, options))
    for option in recipe.given().keys() & {"extend", "mark", "format"}:
        raise UsageError(f"{flag(option)} is for files, and has no effect on a table in memory.")
    table = _table({"the table": data}, recipe)
    refuse_idle_reading_options(table, recipe.given())
    recipe = with_real_names(recipe, table)
    plan, order, manifest, *_ = decide(table, recipe)
    rows = np.arange(table.rows, dtype=np.int32)
    rows = rows if order is None else stable_order(order.keys(rows))
    positions = {
        name: rows[each.codes[rows] == role]
        for each in plan.rounds()
        for name, role in each.parts().items()
    }
    return Split(data, recipe, manifest, positions)


def check(*parts: Any, **options: Unpack[CheckOptions]) -> Report:
    """Audit a folder, a `Split`, or train, [val,] test as paths or as tables in memory."""
    from splitcli.checks.audit import Audit, check_files
    from splitcli.checks.policy import Policy
    from splitcli.pipeline.stored import Parts, Stored

    rest: dict[str, Any] = dict(options)
    cluster = rest.pop("cluster", None)
    policy = Policy.of({name: rest.pop(name, None) for name in Policy._fields})
    given = Recipe.of(rest)
    if all(isinstance(part, str | os.PathLike) for part in parts):
        return check_files(list(map(os.fspath, parts)), given, policy, cluster)
    if cluster:
        raise UsageError("--cluster is for files, and has no effect on a table in memory.")
    validate_values(given)
    if len(parts) == 1 and isinstance(parts[0], Split):
        tables: Mapping[str, Any] = parts[0]
        meant = deepcopy(parts[0].recipe)  # the audit adds to what was inferred
    elif len(parts) in (2, 3):
        tables, meant = (
            dict(zip(ROLES if len(parts) == 3 else ROLES[::2], parts, strict=True)),
            Recipe(),
        )
    else:
        raise UsageError("Give a folder, a Split, or train, [val,] test.")
    audit, stored = Audit("tables in memory", policy), Stored({name: [] for name in tables})
    for names in (rounds := stored.rounds()):
        table = _table({name: tables[name] for name in names}, meant, given)
        audit.examine(Parts(stored, names, table, range(len(names))), meant, given, len(rounds))
    return audit.finish()
