"""A call for each command. Keyword arguments are the options in `splitcli.options`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from splitcli.api.results import Inspection, Report, Split
from splitcli.api.tables import as_arrow, as_column, as_indexable, open_tables, take_rows
from splitcli.api.values import refuse_values, with_values
from splitcli.arrays.sorting import stable_order
from splitcli.arrays.types import RowIds
from splitcli.checks import findings
from splitcli.columns.names import with_real_names
from splitcli.commands.apply import apply as apply_files
from splitcli.commands.check import Audit, check_files
from splitcli.commands.clean import clean as clean_files
from splitcli.commands.inspect import inspect_files, inspect_table
from splitcli.commands.split import decide, split_files
from splitcli.engine.plan import Plan
from splitcli.errors import UsageError
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.inferred import Inferred
from splitcli.options import Options, Policy, Settings, flag
from splitcli.parts import Part, require_part_names, usual_parts
from splitcli.pipeline.assign import row_order
from splitcli.recipe import COLUMN_OPTIONS, Recipe
from splitcli.reports.files import require_writable, write_report
from splitcli.stored import OpenParts, StoredSplit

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


def _take_group[Group: Options](group: type[Group], options: dict[str, Any], command: str) -> Group:
    """Remove from `options` those of a group that the command takes, and return them as one."""
    names = [name for name, option in group.declared().items() if command in option.commands]
    return group.of({name: options.pop(name) for name in names if name in options})


def _settings_for(out: Path, options: dict[str, Any], command: str) -> Settings:
    """Take from `options` the settings of a command that writes to a folder."""
    options |= {"out": os.fspath(out), "quiet": True}
    return _take_group(Settings, options, command)


def _given(options: Mapping[str, Any], command: str) -> Recipe:
    """The options of a command that draws no split. One that it does not take is an error."""
    recipe = Recipe.of(options)
    for name in recipe.given():
        if command not in Recipe.declared()[name].commands:
            raise UsageError(f"{flag(name)} has no effect on {command}.")
    return recipe


def _added_columns(widened: pa.Table, own: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {name: widened[name] for name in widened.column_names[own.num_columns :]}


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
        for name, code in each.parts.items()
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
    settings = _settings_for(out, options, "random")
    outcome = split_files(addresses, _recipe(command, options), settings)
    return outcome.with_every_warning().as_dict()


def split_table[Data](data: Data, command: str | None = None, **options: Any) -> Split[Data]:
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
    positions = part_positions(recipe, decision.plan, table.rows)
    return Split(data, _added_columns(arrow, own), decision.manifest, positions, decision.remarks)


def inspect(source: Any, deep: bool = False, **options: Any) -> Inspection:
    """Show how the rows of a table depend on each other, and recommend a split.

    `source` is a path, a list of paths or a table in memory. `deep` also scores each kind of split.
    """
    added: dict[str, pa.ChunkedArray] = {}
    if _is_path(source) or isinstance(source, list | tuple):
        addresses = _addresses(source, "inspect takes paths, or one table in memory.")
        refuse_values(options)
        settings = _take_group(Settings, options, "inspect")
        found = inspect_files(addresses, _given(options, "inspect"), deep, settings)
    else:
        data = as_indexable(source)
        own = as_arrow(data)
        (arrow,), options = with_values([data], [own], options)
        added = _added_columns(arrow, own)
        given = _given(options, "inspect")
        table = open_tables({"the table": _with_index_levels(data, arrow, given)})
        found = inspect_table(table, given, deep, ["INPUT"])
    keywords = {"command": found.recipe.command, **found.recipe.given()}
    for option in keywords.keys() & set(COLUMN_OPTIONS):  # the table lacks the added columns
        named = keywords[option]
        if isinstance(named, list):
            keywords[option] = [added.get(name, name) for name in named]
        else:
            keywords[option] = added.get(named, named)
    return Inspection(**vars(found), options=keywords)


def clean(*parts: Path, out: Path, **options: Any) -> dict[str, Any]:
    """Repair the split in a folder or in train, [val,] test, and return the new manifest."""
    addresses = _addresses(parts, "clean takes paths: a folder, or train, [val,] test.")
    refuse_values(options)
    policy = _take_group(Policy, options, "clean")
    settings = _settings_for(out, options, "clean")
    for address in policy.report:
        require_writable(address, addresses, policy.against)
    outcome, dropped = clean_files(addresses, _given(options, "clean"), policy, settings)
    for address in policy.report:
        require_writable(address, [outcome.where] if outcome.where else addresses)
        write_report(dropped, address)
    return outcome.with_every_warning().as_dict()


def apply(
    split: Path,
    source: Path | Sequence[Path] = (),
    *,
    out: Path,
    on: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Make `source` follow a split, by position or `on` a key, and return the manifest."""
    refusal = "apply takes paths. For a table in memory, take its rows by Split.positions."
    (address,) = _addresses([split], refusal)
    settings = _settings_for(out, options, "apply")
    given = _given(options, "apply")
    outcome = apply_files(address, _addresses(source, refusal), on, given, settings)
    return outcome.with_every_warning().as_dict()


def check(*parts: Any, **options: Any) -> Report:
    """Audit a folder, a `Split`, tables by name, or train, [val,] test as paths or as tables."""
    policy = _take_group(Policy, options, "check")
    settings = _take_group(Settings, options, "check")
    addresses = [os.fspath(part) for part in parts if _is_path(part)]
    if len(addresses) == len(parts):
        refuse_values(options)
        for address in policy.report:
            require_writable(address, addresses, policy.against)
        found = check_files(addresses, Recipe.of(options), policy, settings)
    elif settings.cluster or options.get("mark"):
        option = "--cluster" if settings.cluster else "--mark"
        raise UsageError(f"{option} is for files, and has no effect on a table in memory.")
    elif len(parts) == 1 and isinstance(parts[0], Split):
        found = _check_split(parts[0], options, policy, settings)
    else:
        found = _check_tables(_named_tables(parts, policy), options, policy, settings)
    report = Report(**vars(found), _checked=addresses, _against=policy.against)
    for address in policy.report:
        report.write(address)
    return report


def _named_tables(parts: Sequence[Any], policy: Policy) -> dict[Part, Any]:
    if len(parts) == 1 and isinstance(parts[0], Mapping) and len(parts[0]) > 1:
        require_part_names(map(str, parts[0]), "check", '{"train": train, "calib": calib}')
        return {Part(name): table for name, table in parts[0].items()}
    if len(parts) == 1 and policy.against:
        return {Part("data"): parts[0]}
    if len(parts) in (2, 3):
        return dict(zip(usual_parts(len(parts)), parts, strict=True))
    raise UsageError("Give a folder, a Split, a dict of tables by name, or train, [val,] test.")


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
    named: Mapping[Part, Any], options: Mapping[str, Any], policy: Policy, settings: Settings
) -> findings.Report:
    names, parts = list(named), [as_indexable(part) for part in named.values()]
    tables, options = with_values(parts, [as_arrow(part) for part in parts], options)
    given = Recipe.of(options)
    given.validate_values()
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
