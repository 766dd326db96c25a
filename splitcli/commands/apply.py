"""`apply`: make another table follow a split, by a key or by position."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from splitcli.arrays.sorting import components_by_hash
from splitcli.arrays.types import Codes
from splitcli.columns.keys import NO_VALUE, KeyColumn
from splitcli.columns.names import find_column
from splitcli.commands.derived import (
    ReadFile,
    commit_derived,
    derived_manifest,
    files_read,
    relative,
    require_new_folder,
    require_usable,
)
from splitcli.commands.recorded import reopen
from splitcli.commands.split import common_layout, decide, open_files
from splitcli.commit import Outcome, Workspace, workspace
from splitcli.engine.plan import DROPS, Plan, Round
from splitcli.errors import InputError, UsageError, counted, quote
from splitcli.formats.table import Table
from splitcli.inferred import Inferred, TextLayout
from splitcli.manifest import Derivation, Manifest, RecordedWarning
from splitcli.options import Settings
from splitcli.pipeline.find_split import find_split
from splitcli.pipeline.scan import scan_key_columns
from splitcli.pipeline.write import with_files, write_parts
from splitcli.recipe import Dialect, Recipe
from splitcli.rerun.previous import PreviousSplit
from splitcli.storage.inputs import InputFile, find_inputs
from splitcli.stored import OpenParts, StoredSplit, open_parts

_TWO_NAMES = re.compile(r"((?:[^=(]|\(.*?\))+)=(.+)")  # a sign in brackets is an expression's
# Equal labels in two parts are no leak: it is the features' split that says which rows are copies.
_LABELS_REPEAT = Recipe(duplicates="spread")


class _Following(NamedTuple):
    """The parts that a table's rows take from a split."""

    plan: Plan
    written_as: Recipe  # its order of rows, and its mark
    options: Recipe  # what `check` needs to know of the result
    sources: list[ReadFile]  # the split's files that were read
    leader: Table | None = None  # whose rows are followed by position


def apply(
    address: str,
    tables: Sequence[str],
    on: str | None,
    given: Recipe,
    settings: Settings,
    replayed: Manifest | None = None,
) -> Outcome:
    """Split `tables` as the split at `address` is. With none, write out a marked table's parts."""
    given.validate_values()
    require_new_folder("apply", settings)
    with workspace(settings) as space:
        stored = find_split([address], given, space.scratch, space.executor)
        require_usable(stored, space)
        reading = given.without("mark")
        table, is_sharded = _open_follower(stored, tables, on, reading, space)
        if on:
            following = _by_key(stored, table, on, space)
        elif stored.marked_table or not tables:
            following = _by_mark(stored, bool(tables), space)
        else:
            following = _by_position(stored, space)
        layout = common_layout(table)
        if following.leader:
            table, layout = _row_for_row(following.leader, table, reading, space)
        with table.unchanged():
            inferred = Inferred(
                reading=layout, sharded=is_sharded, written_by_tasks=space.executor.remote
            )
            how = Derivation(
                sources=relative([address], space.out),
                split_command="random",
                given=given.given(),
                tables=relative(tables, space.out),
                on=on,
            )
            recipe = reading.updated(**following.options.given())
            keys = scan_key_columns(table, Recipe(), inferred)
            manifest = derived_manifest("apply", how, table, recipe, inferred, keys, following.plan)
            manifest.warnings += _unmatched(manifest, table, following.plan)
            if space.folder:
                stage, written_as = space.folder.stage, following.written_as
                files = write_parts(
                    table, written_as, inferred, following.plan, stage, space.scratch
                )
                manifest = with_files(manifest, files)
        inputs = [*following.sources, *files_read(table, space.out)]
        return commit_derived(manifest, inputs, [], settings, space, replayed)


def _open_follower(
    stored: StoredSplit, tables: Sequence[str], on: str | None, reading: Recipe, space: Workspace
) -> tuple[Table, bool]:
    """The table to split, and whether it is in shards."""
    if tables:
        files, is_sharded = find_inputs(tables, space.out)
        return open_files(files, reading, None, space), is_sharded
    if on or not stored.marked:
        raise UsageError(
            "Give the table that is to follow the split: splitcli apply SPLIT INPUT -o OUT. "
            "Or, to write out the parts that a column names: splitcli apply TABLE --mark COL -o OUT"
        )
    parts = open_parts(stored, stored.rounds()[0], reading.reading(), space.scratch, space.executor)
    return parts.table, len(stored.marked) > 1


def _open_rounds(stored: StoredSplit, space: Workspace) -> Iterator[OpenParts]:
    for names in stored.rounds():
        yield open_parts(stored, names, Dialect(), space.scratch, space.executor)


def _plan(stored: StoredSplit, codes_by_round: Sequence[Codes]) -> Plan:
    """Codes are positions among a round's parts. The last round writes those that all share."""
    rounds = []
    for at, (names, codes) in enumerate(zip(stored.rounds(), codes_by_round, strict=True)):
        is_last = at == len(codes_by_round) - 1
        written = {str(name): code for code, name in enumerate(names) if name.fold or is_last}
        rounds.append(Round(codes, written))
    return Plan.of(rounds)


def _by_mark(stored: StoredSplit, is_other: bool, space: Workspace) -> _Following:
    """Each row takes the part that the marked table's row at its position has."""
    by_round = []
    for parts in _open_rounds(stored, space):
        parts.table.scan([parts.reader])
        codes = parts.codes_and_sizes()[0]
        by_round.append(np.where(codes < 0, DROPS["unmarked"], codes).astype(np.int8))
    plan, sources = _plan(stored, by_round), files_read(parts.table, space.out)
    if is_other:
        return _Following(plan, Recipe(order="input"), _LABELS_REPEAT, sources, parts.table)
    # The mark stays in the rows, where it would hide their copies from `check`.
    return _Following(plan, Recipe(order="input"), Recipe.of({"ignore": parts.mark}), sources)


def _by_position(stored: StoredSplit, space: Workspace) -> _Following:
    """Draw the split again from its own input, which gives each position's part and order."""
    folder, manifest = stored.folder, stored.manifest
    if not (folder and manifest and stored.is_drawn_by_us) or manifest.scale:
        raise UsageError(
            f"{folder} does not record which row of its input went where, so rows can't follow it "
            "by position. Give a key with --on COL, or the split that it was made from."
        )
    if manifest.inferred.copied_by_tasks:
        raise UsageError(f"{folder} has an order of its own in each shard. Give a key with --on.")
    remedy = "Rows follow a split by their position in its input. Or give a key with --on COL."
    (drawn_from, _, recipe, known), rerun = reopen(
        PreviousSplit(folder, manifest), [], space, remedy
    )
    plan, drawn, _, _ = decide(drawn_from, recipe, known, rerun.extension)
    rerun.verified(drawn, plan, drawn_from, recipe, space.scratch)
    sources = files_read(drawn_from, space.out)
    options = _LABELS_REPEAT.updated(mark=recipe.mark)
    return _Following(plan, recipe.without("format"), options, sources, drawn_from)


def _row_for_row(
    leader: Table, table: Table, reading: Recipe, space: Workspace
) -> tuple[Table, TextLayout]:
    """The table, read so that it has a row for each of the leader's, and how it was read."""
    table.scan([])
    layout = common_layout(table)
    if table.rows < leader.rows and all(file.stamp for file in table.files):
        # A row of empty cells is otherwise skipped, but here it may be a missing label.
        keeping = replace(layout, keep_empty_rows=True)
        files = [InputFile(source.file.origin, dict(source.hive)) for source in table.sources]
        whole = open_files(files, reading, Inferred(reading=keeping), space)
        whole.scan([])
        if whole.rows == leader.rows:
            return whole, keeping
    if table.rows == leader.rows:
        return table, layout
    advice = "Rows follow by position only if the counts are equal. Give a key with --on COL."
    if any(notice.code == "blank-skipped" for notice in table.notices()):
        advice = f'An empty line is not a row: write "" or NA for a missing value. {advice}'
    elif abs(table.rows - leader.rows) == 1 and not table.sources[0].types:
        advice = f"Is its first line a header? Say so with --header or --no-header. {advice}"
    raise InputError(
        f"{table.name} has {counted(table.rows, 'row')}, but {leader.name} has {leader.rows:,}. "
        f"{advice}"
    )


def _by_key(stored: StoredSplit, table: Table, on: str, space: Workspace) -> _Following:
    theirs, sources, by_round = None, [], []
    for parts in _open_rounds(stored, space):
        pair = None if on in parts.table.columns else _TWO_NAMES.fullmatch(on)
        our_name, their_name = pair.groups() if pair else (on, on)
        if theirs is None:
            theirs = KeyColumn(find_column(table, their_name, "on"))
            table.scan([theirs.reader])
            theirs.read()
        ours = KeyColumn(find_column(parts.table, our_name, "on"))
        parts.table.scan([parts.reader, ours.reader])
        by_round.append(_codes_by_key(parts, ours.read(), theirs, table))
        sources += files_read(parts.table, space.out)
    assert theirs
    options = Recipe(group=(theirs.name,))
    return _Following(_plan(stored, by_round), Recipe(order="input"), options, sources)


def _codes_by_key(parts: OpenParts, ours: KeyColumn, theirs: KeyColumn, table: Table) -> Codes:
    """int8 of shape (the table's rows,): the position in `parts.names` of each key's part."""
    codes = parts.codes_and_sizes()[0]
    rows = np.flatnonzero((codes >= 0) & (ours.hashes != NO_VALUE))
    component_ids = components_by_hash(np.r_[ours.hashes[rows], theirs.hashes][:, None])
    holders = rows[component_ids[: len(rows)]]
    if len(parted := np.flatnonzero(codes[holders] != codes[rows])):
        one, other = int(holders[parted[0]]), int(rows[parted[0]])
        raise InputError(
            f"The key {quote(parts.table.cell(ours.name, one))} is in {parts.names[codes[one]]} "
            f"({parts.table.locate(one)}) and in {parts.names[codes[other]]} "
            f"({parts.table.locate(other)}), so its rows have no one part. Split again with "
            f"--group {quote(ours.name)}."
        )
    by_first = np.r_[codes[rows], np.full(table.rows, DROPS["unmatched"])].astype(np.int8)
    followed: Codes = by_first[component_ids[len(rows) :]]
    for at, name in enumerate(parts.names):
        if not (followed == at).any():
            example = quote(parts.table.cell(ours.name, int(np.argmax(codes == at))))
            raise InputError(
                f"No row of {table.name} has a key of {name}, which would be empty. Its keys are "
                f"like {example}, and those in {quote(theirs.name)} are like "
                f"{quote(table.cell(theirs.name, 0) if table.rows else '')}."
            )
    return followed


def _unmatched(manifest: Manifest, table: Table, plan: Plan) -> list[RecordedWarning]:
    """A warning of the rows whose key no round has."""
    if not any(why.endswith("unmatched") for why in manifest.dropped):
        return []
    is_unmatched = np.ones(table.rows, bool)
    for each in plan.rounds():
        is_unmatched &= each.codes == DROPS["unmatched"]
    if not is_unmatched.any():
        return []
    message = (
        f"Dropped {counted(int(is_unmatched.sum()), 'row')} with a key that no part has, such as "
        f"{table.locate(int(is_unmatched.argmax()))}."
    )
    return [RecordedWarning("unmatched", message)]
