"""`scale`: a new split whose numbers are scaled and filled by what train alone shows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
lazy from sklearn.impute import SimpleImputer
lazy from sklearn.preprocessing import MinMaxScaler, StandardScaler

from splitcli.arrays.interop import keep, map_columns, matches, present, to_arrow
from splitcli.arrays.text import are_missing, as_written
from splitcli.arrays.types import Array, Floats, Mask, RowIds
from splitcli.columns.names import compared_columns, find_columns, with_real_names
from splitcli.columns.numbers import float_blocks, read_floats
from splitcli.columns.profile import Profile, profiles, sample_size
from splitcli.columns.time_parser import try_parse_times
from splitcli.commands.derived import relative
from splitcli.commit import Outcome, Workspace, refuse_warnings, shown_destination, workspace
from splitcli.engine.seeded import sample_of
from splitcli.errors import InputError, Notice, UsageError, quote
from splitcli.formats.base import Batch
from splitcli.formats.file_source import FileSource
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.formats.table import Table
from splitcli.formats.writing import Columns
from splitcli.inferred import Inferred
from splitcli.manifest import (
    MANIFEST_VERSION,
    ColumnScaling,
    Manifest,
    PartRecord,
    RecordedWarning,
    ScaleOptions,
    recorded_options,
)
from splitcli.options import Scaling, Settings
from splitcli.parts import Part
from splitcli.pipeline.find_parts import find_stored
from splitcli.pipeline.write import MARKED
from splitcli.recipe import Recipe
from splitcli.storage.checksums import FileEntry, differs, digest_of
from splitcli.storage.inputs import location_of, resolve
from splitcli.storage.locations import Location
from splitcli.stored import OpenParts, StoredSplit, open_parts
from splitcli.survey.entities import name_rank
from splitcli.version import VERSION
from splitcli.write.copy import Copy, Edits
from splitcli.write.sinks import Selection

_NOT_A_NUMBER = "is not a number. Correct it, or choose the columns with --column."
_TOO_LARGE = "is too large to scale. If it stands for a missing value, leave the cell empty."

Fitted = dict[str, ColumnScaling]  # by column
Decimals = Mapping[str, str]  # the columns to scale, each with its decimal mark


class _ScaledRound(NamedTuple):
    recipe: Recipe  # with the real names of the columns that were given
    fitted: Fitted
    parts: dict[str, PartRecord]
    marked_files: list[FileEntry]
    notices: list[Notice]


def scale(
    addresses: Sequence[str],
    scaling: Scaling,
    given: Recipe,
    settings: Settings,
    recorded: Sequence[FileEntry] = (),
) -> Outcome:
    """Scale the split at `addresses`. A replay gives the files that it must be, as `recorded`."""
    given.validate_values()
    _validate(scaling, given, settings)
    stored = find_stored(addresses)
    _require_scalable(stored, settings)
    inputs = stored.locations
    if recorded and (
        len(recorded) != len(inputs) or any(map(differs, inputs, recorded, strict=True))
    ):
        raise InputError(f"{' '.join(addresses)} has changed since it was scaled. Run scale again.")
    with workspace(settings) as space:
        rounds = [_scale_round(stored, names, scaling, given, space) for names in stored.rounds()]
        how = ScaleOptions(
            method=scaling.method or "standard",
            impute=scaling.impute,
            column=scaling.column,
            sources=relative(addresses, space.out),
            split_command=stored.recipe.command,
            given=given.given(),
        )
        manifest = _manifest(stored, how, rounds, space.out)
        last = rounds[-1]
        refuse_warnings(settings, last.notices)
        if space.folder:
            space.folder.require_same(manifest.asked, ["scale"] if recorded else [])
            space.folder.commit(manifest, inputs)
    hints = []
    if not (scaling.column or last.recipe.target):
        hints.append("Hint: No target is known. If one of these columns is, give --target.")
    return Outcome(manifest, last.notices, hints, shown_destination(settings, space))


def replay_scaling(
    folder: Location,
    manifest: Manifest,
    how: ScaleOptions,
    addresses: Sequence[str],
    settings: Settings,
) -> Outcome:
    sources = addresses or [resolve(folder, source).address for source in how.sources]
    scaling = Scaling(how.method, how.impute, how.column or ())
    given = Recipe.of({**how.given, "algorithm": manifest.algorithm_version})
    return scale(sources, scaling, given, settings, manifest.inputs)


def _validate(scaling: Scaling, given: Recipe, settings: Settings) -> None:
    scaling.validate_values()
    if settings.out is None:
        raise UsageError("scale needs a folder for the scaled parts: -o OUT.")
    if scaling.column and given.ignore:
        raise UsageError("--ignore has no effect with --column, which names all that is scaled.")
    if scaling.method == "none" and not scaling.impute:
        raise UsageError("--method none leaves nothing to do without --impute.")
    if settings.out == "-" or settings.cluster:
        raise UsageError("Scaling writes a folder from this machine: no -o - or --cluster.")


def _require_scalable(stored: StoredSplit, settings: Settings) -> None:
    if stored.folder and settings.out:
        stored.refuse_as_output(location_of(settings.out))
    if stored.marked and len(stored.rounds()) > 1:
        raise UsageError(
            "Each fold needs its own scaling, so one file can't hold them. Split without --mark."
        )
    stored.require_intact()


def _scale_round(
    stored: StoredSplit, names: Sequence[Part], scaling: Scaling, given: Recipe, space: Workspace
) -> _ScaledRound:
    """Fit on the first of these parts, and write them all."""
    parts = open_parts(stored, names, given.reading(), space.scratch, space.executor)
    table = parts.table
    refuse_idle_reading_options(table, given.given())
    meant = stored.recipe if stored.manifest else Recipe(algorithm=given.algorithm)
    recipe = meant.updated(**with_real_names(given, table).given())
    is_sharded = bool(stored.manifest and stored.manifest.inferred.sharded)
    records = {}
    with table.unchanged():
        table.scan([parts.reader])
        codes, sizes = parts.codes_and_sizes()
        train = np.flatnonzero(codes == 0)
        decimals = _choose_columns(parts, train, recipe, scaling)
        fitted = _fit(table, train, decimals, scaling)
        write = partial(_write, space, fitted, decimals, is_sharded)
        marked_files = write(table, MARKED) if stored.marked else []
        for at, name in enumerate(names):
            # Each fold scales the test set its own way, so each gets a copy.
            scaled = str(Part.of(names[0].fold, name.role))
            record = PartRecord(rows=sizes[at], share=round(sizes[at] / sum(sizes), 6), files=[])
            record = stored.manifest.parts[name] if stored.manifest else record
            files = [] if stored.marked else write(parts.only(at), scaled)
            records[scaled] = msgspec.structs.replace(record, files=files)
    return _ScaledRound(recipe, fitted, records, marked_files, table.notices())


def _manifest(
    stored: StoredSplit, how: ScaleOptions, rounds: Sequence[_ScaledRound], out: Location
) -> Manifest:
    """The source's manifest with the new files and the fitted numbers, or a new one."""
    before, last = stored.manifest, rounds[-1]
    parts = {name: part for each in rounds for name, part in each.parts.items()}
    sizes = {name: part.rows for name, part in parts.items()}
    options = recorded_options(last.recipe, before.inferred if before else Inferred())
    return Manifest(
        manifest_version=MANIFEST_VERSION,
        splitcli_version=VERSION,
        algorithm_version=last.recipe.algorithm,
        command="scale",
        seed=last.recipe.random_seed,
        ratios=before.ratios if before else {},
        options={**options, "scale": msgspec.to_builtins(how)},
        inputs=[FileEntry(file.relative_to(out), *digest_of(file)) for file in stored.locations],
        rows=before.rows if before else sum(part.rows for part in last.parts.values()),
        classes=before.classes if before else None,
        groups=before.groups if before else None,
        time=before.time if before else None,
        parts=parts,
        scaling={next(iter(each.parts)): each.fitted for each in rounds},
        dropped=before.dropped if before else {},
        fingerprint=before.fingerprint
        if before
        else xxhash.xxh3_128_hexdigest(repr(sizes).encode()),
        warnings=[RecordedWarning(*notice) for notice in last.notices],
        files=last.marked_files,
    )


def _choose_columns(parts: OpenParts, train: RowIds, recipe: Recipe, scaling: Scaling) -> Decimals:
    table, left_out = parts.table, {*recipe.key_columns(parts.table.columns), parts.mark}
    asked = [name for each in scaling.column for name in find_columns(table, each, "column")]
    rest = [name for name in compared_columns(table.columns, recipe.ignore) if name not in left_out]
    names = list(dict.fromkeys(asked)) or rest
    sample = train[sample_of(len(train), sample_size(table), seed=0)]
    columns = profiles(table, names, sample).values() if names else ()
    chosen = {one.name: one.decimal for one in columns if asked or _is_quantity(one)}
    if not chosen:
        raise InputError(f"{table.name} has no numeric features to scale. Name some with --column.")
    return chosen


def _is_quantity(column: Profile) -> bool:
    is_numeric = column.is_feature and column.numbers is not None
    if not is_numeric or name_rank(column) is not None or _holds_dates(column):
        return False
    return not matches(column.values, r"0\d+").any()  # such as postal codes


def _holds_dates(column: Profile) -> bool:
    """Whether its numbers spell dates, such as 20220101."""
    filled = keep(column.values, ~are_missing(column.values))
    return bool(matches(filled, r"\d{8}|\d{12}|\d{14}").all() and try_parse_times(filled))


def _fit(table: Table, train: RowIds, decimals: Decimals, scaling: Scaling) -> Fitted:
    fitted: Fitted = {}
    for names, block in float_blocks(table, decimals, train):
        values = block.T
        values[np.isinf(values)] = np.nan
        if (is_empty := np.isnan(values).all(axis=0)).any():
            name = quote(names[is_empty.argmax()])
            raise InputError(f"Column {name} has no numbers in train, so it can't be fitted.")
        with np.errstate(over="ignore", invalid="ignore"):
            numbers, is_finite = _fit_block(values, scaling)
        if not is_finite.all():
            at = int(is_finite.argmin())
            row = int(train[np.nanargmax(np.abs(values[:, at]))])
            raise _cell_error(table, row, names[at], _TOO_LARGE)
        for at, name in enumerate(names):
            fitted[name] = ColumnScaling(**{key: float(row[at]) for key, row in numbers.items()})
    return fitted


def _fit_block(values: Floats, scaling: Scaling) -> tuple[dict[str, Array], Mask]:
    """Fit on `values` of shape (rows, columns).

    Returns each field of `ColumnScaling`, and whether nothing overflowed, in the shape (columns,).
    """
    fitted, is_finite = {}, np.ones(values.shape[1], bool)
    if scaling.impute:
        imputer = SimpleImputer(strategy=scaling.impute, copy=False).fit(values)
        fitted["fill"] = imputer.statistics_
        is_finite = np.isfinite(imputer.statistics_)
        if not is_finite.all():
            return fitted, is_finite
        values = imputer.transform(values)
    if scaling.method == "minmax":
        ranged = MinMaxScaler().fit(values)
        fitted |= {"min": ranged.data_min_, "max": ranged.data_max_}
        is_finite = np.isfinite(ranged.data_range_)
    elif scaling.method != "none":
        standard = StandardScaler().fit(values)
        fitted |= {"mean": standard.mean_, "std": standard.scale_}
        is_finite = np.isfinite(standard.var_)
    return fitted, is_finite


class _BadCell(Exception):
    """Its arguments are a row, a column, and what is wrong with the cell."""


def _cell_error(table: Table, row: int, column: str, fault: str) -> InputError:
    cell = quote(table.cell(column, row))
    return InputError(f"{table.locate(row)}: {cell} in {quote(column)} {fault}")


def _write(
    space: Workspace, fitted: Fitted, decimals: Decimals, is_sharded: bool, table: Table, name: str
) -> list[FileEntry]:
    if space.folder is None:
        return []
    first = table.sources[0]
    assert isinstance(first, FileSource)
    fitted = {column: numbers for column, numbers in fitted.items() if column in table.columns}
    output = first.output(table.sources, pa.schema([(column, pa.float64()) for column in fitted]))
    edits = Edits([partial(_transformed, fitted, decimals)])
    first_shard = 0 if is_sharded or len(table.files) > 1 else None
    copy = Copy(table.chunks, output, edits, None, space.folder.stage, first_shard)
    try:
        everything = Selection(name, np.zeros(table.rows, np.int8), None)
        return copy.run([everything], space.scratch, space.executor)[name]
    except _BadCell as bad:
        raise _cell_error(table, *bad.args) from None


def _scaled(values: Floats, numbers: ColumnScaling) -> Floats:
    if numbers.fill is not None:
        values = np.where(np.isnan(values), numbers.fill, values)
    if numbers.mean is not None and numbers.std is not None:
        return np.asarray((values - numbers.mean) / numbers.std)
    if numbers.min is not None and numbers.max is not None:
        return np.asarray((values - numbers.min) / (numbers.max - numbers.min or 1))
    return values


def _transformed(fitted: Fitted, decimals: Decimals, batch: Batch, first_row: int) -> Columns:
    """A batch's scaled columns. A null leaves its cell as it was."""
    names = list(fitted)
    cells, columns = batch.columns(names), []
    read = read_floats(cells, [decimals[name] for name in names])
    for name, old, floats, is_word in zip(names, cells, *read, strict=True):
        if is_word.any():
            raise _BadCell(first_row + int(is_word.argmax()), name, _NOT_A_NUMBER)
        numbers = fitted[name]
        with np.errstate(over="ignore"):
            values = _scaled(floats, numbers)
        if (overflows := np.isinf(values) & np.isfinite(floats)).any():
            raise _BadCell(first_row + int(overflows.argmax()), name, _TOO_LARGE)
        is_changed = ~np.isnan(values)
        if name in batch.source.types:
            is_changed |= present(old)
        elif numbers.mean is None and numbers.min is None:  # only filled
            is_changed &= np.isnan(floats)
        columns.append(to_arrow(values, is_changed))
    if "," in decimals.values() and not batch.source.types:
        columns = map_columns(
            lambda new, _: pc.replace_substring(as_written(new), ".", ","), columns
        )
    return dict(zip(names, columns, strict=True))
