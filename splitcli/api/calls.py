"""A call for each command. Keyword arguments are the options in `splitcli.options`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from splitcli.api.results import Report, Split
from splitcli.api.tables import as_arrow, as_column, as_indexable, open_tables, take_rows
from splitcli.api.values import refuse_values, with_values
from splitcli.arrays.sorting import stable_order
from splitcli.arrays.types import RowIds
from splitcli.checks import findings
from splitcli.columns.names import with_real_names
from splitcli.commands.check import Audit, check_files
from splitcli.commands.split import decide, split_files
from splitcli.engine.plan import Plan
from splitcli.errors import UsageError
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.inferred import Inferred
from splitcli.options import Options, Policy, Settings, flag
from splitcli.parts import Part, usual_parts
from splitcli.pipeline.assign import row_order
from splitcli.recipe import Recipe
from splitcli.reports.files import require_writable
from splitcli.stored import OpenParts, StoredSplit

Data = TypeVar("Data")
Group = TypeVar("Group", bound=Options)
Path = str | os.PathLike[str]


def _recipe(command: str | None, options: Mapping[str, Any]) -> Recipe:
    if command is None:
        has_folds = options.get("folds") or options.get("repeats") or options.get("leave_one_out")
        by_target = "stratify" if options.get("target") is not None else "random"
        command = "kfold" if has_folds else by_target
        if options.get("time") is not None or options.get("in_order"):
            command = "timeseries"
    named = {name: value for name, value in options.items() if value is not None}
    if "random_state" in named:
        if "seed" in named:
            raise UsageError("seed and random_state are one option: give only one of them.")
        named["seed"] = named.pop("random_state")
    if isinstance(named.get("ratios"), Mapping):
        named["ratios"] = ",".join(f"{part}={weight}" for part, weight in named["ratios"].items())
    return Recipe.of({**named, "command": command})


def _take_group(group: type[Group], options: dict[str, Any], command: str) -> Group:
    """Remove from `options` those of a group that the command takes, and return them as one."""
    names = [name for name, option in group.declared().items() if command in option.commands]
    return group.of({name: options.pop(name) for name in names if name in options})


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _addresses(source: Any, refusal: str) -> list[str]:
    """A path or a list of paths, as strings. Anything else raises the `refusal`."""
    paths = source if isinstance(source, list | tuple) else [source]
    if not all(map(_is_path, paths)):
        raise UsageError(refusal)
    return list(map(os.fspath, paths))


def _with_index_levels(data: Any, table: pa.Table, recipe: Recipe) -> pa.Table:
    """A level of a pandas index counts as a column if the recipe names it."""
    if not isinstance(data, pd.DataFrame):
        return table
    unmet = {*recipe.key_columns(table.column_names), *recipe.balance}.difference(
        table.column_names
    )
    for level, name in enumerate(data.index.names):
        if name in unmet:
            table = table.append_column(name, as_column(data.index.get_level_values(level)))
    return table


def part_positions(recipe: Recipe, plan: Plan, rows: int) -> dict[str, RowIds]:
    """Each part's row numbers, in the order in which the command would write them."""
    ordered = np.arange(rows, dtype=np.int32)
    if order := row_order(recipe, plan):
        ordered = stable_order(order.keys(ordered))
    return {
        str(name): ordered[each.codes[ordered] == code]
        for each in plan.rounds()
        for name, code in each.parts().items()
    }


def split(
    source: Path | Sequence[Path], out: Path = "splits", command: str | None = None, **options: Any
) -> dict[str, Any]:
    """Split files into a folder, as the command does, and return the manifest.

    With no `command`, the options choose: by `time`, in `folds`, by `target`, or at random.
    Its `warnings` include those that the command only prints.
    """
    addresses = _addresses(source, "split takes paths. For a table in memory, call split_table.")
    refuse_values(options)
    options |= {"out": os.fspath(out), "quiet": True}
    settings = _take_group(Settings, options, "random")
    outcome = split_files(addresses, _recipe(command, options), settings)
    return outcome.with_every_warning().as_dict()


def split_table(data: Data, command: str | None = None, **options: Any) -> Split[Data]:
    """Split a pandas, Polars or Arrow table. It gets the split that its file would.

    An option that names a column, such as `target`, may instead give a value for each row.
    """
    data = as_indexable(data)
    own = as_arrow(data)
    (arrow,), options = with_values([data], [own], options)
    recipe = _recipe(command, options)
    recipe.validate()
    for option in recipe.given().keys() & {"extend", "mark", "format"}:
        raise UsageError(f"{flag(option)} is for files, and has no effect on a table in memory.")
    arrow = _with_index_levels(data, arrow, recipe)
    table = open_tables({"the table": arrow})
    refuse_idle_reading_options(table, recipe.given())
    recipe = with_real_names(recipe, table)
    decision = decide(table, recipe, Inferred())
    added = {name: arrow[name] for name in arrow.column_names[own.num_columns :]}
    positions = part_positions(recipe, decision.plan, table.rows)
    return Split(data, added, decision.manifest, positions, decision.remarks)


def check(*parts: Any, **options: Any) -> Report:
    """Audit a folder, a `Split`, or train, [val,] test as paths or as tables in memory."""
    policy = _take_group(Policy, options, "check")
    settings = _take_group(Settings, options, "check")
    addresses = [os.fspath(part) for part in parts if _is_path(part)]
    if len(addresses) == len(parts):
        refuse_values(options)
        for address in policy.report:
            require_writable(address, addresses)
        found = check_files(addresses, Recipe.of(options), policy, settings)
    elif settings.cluster:
        raise UsageError("--cluster is for files, and has no effect on a table in memory.")
    elif len(parts) == 1 and isinstance(parts[0], Split):
        found = _check_split(parts[0], options, policy, settings)
    elif len(parts) in (2, 3):
        found = _check_tables(parts, options, policy, settings)
    else:
        raise UsageError("Give a folder, a Split, or train, [val,] test.")
    report = Report(**vars(found), _checked=addresses)
    for address in policy.report:
        report.write(address)
    return report


def _check_split(
    split: Split[Any], options: Mapping[str, Any], policy: Policy, settings: Settings
) -> findings.Report:
    whole = as_arrow(split._data)
    for name, column in split._added.items():
        if name not in whole.column_names:
            whole = whole.append_column(name, column)
    (whole,), options = with_values([split._data], [whole], options)
    given = Recipe.of(options)
    given.validate_values()
    whole = _with_index_levels(split._data, whole, given)
    stored = StoredSplit({Part(name): [] for name in split}, manifest=split._record)
    audit = Audit("tables in memory", policy)
    for names in stored.rounds():
        table = open_tables({name: take_rows(whole, split.positions[name]) for name in names})
        audit.examine(OpenParts(stored, names, table, range(len(names))), given)
    return audit.finish(settings.strict)


def _check_tables(
    parts: Sequence[Any], options: Mapping[str, Any], policy: Policy, settings: Settings
) -> findings.Report:
    parts = [as_indexable(part) for part in parts]
    tables, options = with_values(parts, [as_arrow(part) for part in parts], options)
    given = Recipe.of(options)
    given.validate_values()
    names = usual_parts(len(parts))
    table = open_tables(
        {
            name: _with_index_levels(part, arrow, given)
            for name, part, arrow in zip(names, parts, tables, strict=True)
        }
    )
    stored = StoredSplit({name: [] for name in names})
    audit = Audit("tables in memory", policy)
    audit.examine(OpenParts(stored, names, table, range(len(names))), given)
    return audit.finish(settings.strict)
