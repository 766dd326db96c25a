"""Keeping every row and group of a previous split in its part, while new rows fill the sizes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import components_by_hash
from splitcli.arrays.types import Codes, RowIds
from splitcli.columns.keys import NO_VALUE, KeyColumn
from splitcli.columns.names import compared_columns
from splitcli.engine.allocate import UNPLACED
from splitcli.engine.plan import DROPS, Plan
from splitcli.errors import InputError, Notice, counted, quote
from splitcli.formats.table import Table
from splitcli.inferred import RowKey
from splitcli.manifest import LedgerEntry
from splitcli.recipe import Recipe
from splitcli.rerun.hashes import hash_rows, holds_bytes
from splitcli.rerun.ledger import DROPPED, LEDGER, concatenate, ledger_of, write_ledger
from splitcli.rerun.matching import CurrentRows, Match, match_rows
from splitcli.rerun.previous import PreviousSplit, part_codes, recall
from splitcli.storage.locations import Location
from splitcli.survey.copies import is_row_id
from splitcli.survey.sample import Sample
from splitcli.survey.survey import Survey

_MOST_NAMED = 8


class Extension(NamedTuple):
    """What a run must keep to. With no previous split, it starts a ledger."""

    previous: Sequence[PreviousSplit]  # the output folder's own comes first
    scratch: Location
    is_replay: bool = False

    @property
    def entities(self) -> tuple[str, ...]:
        """The columns that the last run grouped by unasked, which must stay whole."""
        rules = self.previous[0].manifest.inferred.survey if self.previous else None
        return rules.entities if rules else ()


class Pins(NamedTuple):
    """`parts` is int16 of shape (rows,): the part that each row must go to, or UNPLACED.

    A row that is pinned as "unused" may go to the first part, but to no other.
    """

    parts: Codes
    current: CurrentRows | None = None  # None in a replay, whose ledger stays as it is
    match: Match | None = None
    notices: Sequence[Notice] = ()


def current_rows(
    sample: Sample, recipe: Recipe, groups: Sequence[KeyColumn], by_value: bool
) -> CurrentRows:
    """Hash a table's rows by its best row id, and by their cells but for that id and counters.

    Unless `by_value`, the hashes by value are put off.
    """
    table = sample.table
    compared = compared_columns(table.columns, recipe.ignore)
    ids = [
        column
        for name, column in sample.columns.items()
        if name not in recipe.target and is_row_id(column) and column.distinct_share >= 0.9
    ]
    # A counter may be made anew by each export, and a saved index nearly always is.
    ids.sort(
        key=lambda one: (one.name not in compared, not one.is_named_id, one.numbers is not None)
    )
    row_id = recipe.id or (ids[0].name if ids else None)
    counters = {column.name for column in ids if column.numbers is not None}
    columns = tuple(name for name in compared if name not in {row_id, *counters})
    blobs = tuple(name for name in sample.blobs if name in columns and holds_bytes(table, name))
    key = RowKey(columns, row_id, blobs)
    hashes = hash_rows(table, key, by_value)
    return CurrentRows(table, key, hashes, groups, bool(recipe.id), row_id in counters)


def _require_distinct_ids(current: CurrentRows, column: str, copies: RowIds | None) -> None:
    """Every row needs an --id, and only copies of one row may share one."""
    table, ids = current.table, current.hashes.id
    if (ids == NO_VALUE).any():
        where = table.locate(int((ids == NO_VALUE).argmax()))
        raise InputError(f"{where}: {quote(column)} is empty, and --id needs a value.")
    component_ids = components_by_hash(ids[:, None])
    same = np.arange(len(component_ids)) if copies is None else copies
    rows = np.flatnonzero(same[component_ids] != same)
    if not len(rows):
        return
    # Ids such as aB and Ab differ only in case, and then their cells tell them apart.
    exact = KeyColumn(column, algorithm=1)
    table.scan([exact.reader])
    component_ids = exact.read().component_ids
    rows = np.flatnonzero(same[component_ids] != same)
    if len(rows):
        row = int(rows[0])
        raise InputError(
            f"{table.locate(row)}: --id {quote(table.cell(column, row))} is on "
            f"{table.locate(int(component_ids[row]), short=True)} too. If it names a group, "
            "use --group."
        )


def _replayed_pins(table: Table, previous: PreviousSplit, groups: Sequence[KeyColumn]) -> Codes:
    ledger = previous.ledger()
    if not ledger.keys[0].is_algorithm_1:
        parts = ledger.parts[: table.rows]
        return np.where(parts == DROPS["unused"], parts, np.maximum(parts, UNPLACED))
    key = ledger.keys[0]
    current = CurrentRows(table, key, hash_rows(table, key, by_value=True), groups)
    return match_rows(current, ledger).parts


def find_pins(
    extension: Extension,
    survey: Survey,
    groups: Sequence[KeyColumn],
    units: RowIds | None,
    dropped_copies: RowIds | None,
) -> Pins:
    """The part of each row that a previous split held, and of every row that is tied to one.

    `units` has the first row of each row's set. `dropped_copies` has the first copy of each row,
    if only that one is kept.
    """
    table, recipe = survey.table, survey.recipe
    if extension.is_replay:
        return Pins(_replayed_pins(table, extension.previous[0], groups))
    # The new ledger needs every row's hash by value, and only a previous ledger can lend them.
    has_ledger = any(previous.manifest.ledger for previous in extension.previous)
    current = current_rows(survey.sample, recipe, groups, by_value=not has_ledger)
    if recipe.id:
        _require_distinct_ids(
            current, recipe.id, units if dropped_copies is None else dropped_copies
        )
    if not extension.previous:
        return Pins(np.full(table.rows, UNPLACED, np.int16), current)
    last = extension.previous[0]
    notices: list[Notice] = []
    matches: list[Match] = []
    for previous in extension.previous:
        ledger, losses = recall(previous, current, part_codes(recipe), extension.scratch)
        match = match_rows(current, ledger)
        notices += losses
        if not matches:
            # Only a ledger has the rows that were dropped. Without one, their number must do.
            recorded = int(np.count_nonzero(ledger.kinds == DROPPED))
            unrecorded = max(0, sum(last.manifest.dropped.values()) - recorded)
            notices += _unmatched_rows(match, unrecorded, last, recipe)
            match = match._replace(added=max(0, match.added - unrecorded))
        matches.append(match)
    pinned = _pin_units(table, recipe, matches, units, dropped_copies, last)
    return Pins(pinned, current, matches[0], notices)


def _pin_units(
    table: Table,
    recipe: Recipe,
    matches: Sequence[Match],
    units: RowIds | None,
    dropped_copies: RowIds | None,
    last: PreviousSplit,
) -> Codes:
    """`Pins.parts`, from the parts that rows and groups had. A unit with two is an error."""
    had_part = np.zeros(table.rows, bool)
    rows, parts = [], []
    for match in matches:
        own = match.parts
        if dropped_copies is not None:
            own = _of_first_copies(own, dropped_copies)
        had_part |= own != UNPLACED
        rows += [np.flatnonzero(own != UNPLACED), match.group_rows]
        parts += [own[own != UNPLACED], match.group_parts]
    held, wanted = np.concatenate(rows), np.concatenate(parts)
    held = held if units is None else units[held]
    pinned = np.full(table.rows, UNPLACED, np.int16)
    pinned[held] = wanted
    is_torn = pinned[held] != wanted
    if is_torn.any():
        unit = held[is_torn.argmax()]
        members = np.array([unit]) if units is None else np.flatnonzero(units == unit)
        codes = set(wanted[held == unit].tolist())
        names = [name for name, code in part_codes(recipe).items() if code in codes]
        raise _tied_parts(table, members, matches[0], names, last)
    if units is None:
        return pinned
    pinned = pinned[units]
    if not recipe.has_folds:
        # A part whose size leaves rows over need not take every row of its groups.
        first_part = next(iter(part_codes(recipe).values()))
        pinned[(pinned == first_part) & ~had_part] = DROPS["unused"]
    return pinned


def _of_first_copies(parts: Codes, component_ids: RowIds) -> Codes:
    """Give each row that is kept the part of the earliest of its copies that had one."""
    known = np.flatnonzero(parts != UNPLACED)[::-1]
    moved = np.full(len(parts), UNPLACED, parts.dtype)
    moved[component_ids[known]] = parts[known]
    return moved


def _may_be_edits(match: Match, unrecorded: int, placed: int) -> bool:
    """Whether over a tenth of the `placed` rows are gone, while others may have taken their place.

    Up to `unrecorded` of the rows that seem added may be rows that the last run dropped.
    """
    if 10 * match.removed <= placed or match.added == unrecorded:
        return False
    if match.added > unrecorded:
        return True
    # Where rows were only removed, about as many of the placed remain as of the dropped.
    return 1 - match.removed / placed < 0.9 * match.added / unrecorded


def _unmatched_rows(
    match: Match, unrecorded: int, previous: PreviousSplit, recipe: Recipe
) -> list[Notice]:
    """Rows that are gone are a warning. Many that are gone while others appear may be edits."""
    if not match.removed:
        return []
    gone = counted(match.removed, "row")
    placed = previous.manifest.rows - sum(previous.manifest.dropped.values())
    if not recipe.extend and _may_be_edits(match, unrecorded, placed):
        new = f"{match.added:,} are new" + (" or were in no part" if unrecorded else "")
        raise InputError(
            f"{gone} of the {placed:,} in {previous.folder} match no row of the "
            f"input, and {new}. If those are the same rows edited, they could change "
            f"parts. To match them by a column, add: --extend {previous.folder} --id COLUMN. If "
            f"they were replaced, add only: --extend {previous.folder}. To draw afresh, add "
            "--force."
        )
    if not recipe.extend:
        return []
    advice = "" if recipe.id else " If they were edited, match rows with --id COLUMN."
    return [
        Notice(
            "rows-unmatched", f"{gone} of the previous split matched no row of the input.{advice}"
        )
    ]


def _tied_parts(
    table: Table, members: RowIds, match: Match, parts: Sequence[str], previous: PreviousSplit
) -> InputError:
    new = members[~match.is_known[members]]
    named = new if len(new) else members
    lines = [table.locate(int(row), short=True) for row in named[:_MOST_NAMED]]
    where = "; ".join(lines) + ("; and more" if len(named) > _MOST_NAMED else "")
    if not len(new) and previous.manifest.algorithm_version == 1:
        return parted_by_algorithm_1(previous, f" ({table.name}, {where})")
    return InputError(
        f"{table.name}: {'new rows' if len(new) else 'rows'} tie {' and '.join(parts)} together, "
        f"by a group or a copy: {where}. Remove them, or draw afresh with --force and no --extend."
    )


def parted_by_algorithm_1(previous: PreviousSplit, example: str = "") -> InputError:
    return InputError(
        f"{previous.folder} was split by splitcli {previous.manifest.splitcli_version}, which "
        f"parted rows that now stay together{example}. To draw afresh without that leak, give "
        f"--force and no --extend. For the same rows as before, run: splitcli replay "
        f"{previous.folder}"
    )


def row_counts(match: Match) -> str:
    kept = int(np.count_nonzero(match.is_known))
    return (
        f"Kept in their parts: {counted(kept, 'row')}. Added: {match.added:,}. "
        f"Removed: {match.removed:,}."
    )


def _codes_of(plan: Plan) -> Codes:
    """Each row's part as `part_codes` numbers them, or one of DROPS."""
    return next(plan.rounds()).codes if plan.marks is None else plan.marks


def require_pins_kept(pins: Pins, plan: Plan, table: Table, recipe: Recipe) -> None:
    """Refuse a --hold-out that now takes a row or a group out of its part."""
    if not recipe.hold_out or pins.match is None:
        return
    names = {code: name for name, code in part_codes(recipe).items()}
    codes = _codes_of(plan)
    pinned = np.where(pins.parts == DROPS["unused"], next(iter(names)), pins.parts)
    is_moved = (pinned >= 0) & (codes >= 0) & (codes != pinned)
    is_lost = pins.match.is_known & (codes == DROPS["held-out"])
    rows = np.flatnonzero(is_moved if is_moved.any() else is_lost)
    if len(rows):
        row = int(rows[0])
        fate = f"put it in {names[int(codes[row])]}" if codes[row] >= 0 else "drop it"
        raise InputError(
            f"{table.locate(row)}: this row, or one that is tied to it, was in "
            f"{names[int(pinned[row])]}, and --hold-out would now {fate}. Undo the change, or "
            "draw afresh with --force and no --extend."
        )


def save_ledger(
    extension: Extension, pins: Pins, plan: Plan, folder: Location
) -> LedgerEntry | None:
    """Write the ledger into `folder`, and return its entry for the manifest."""
    if pins.current is None:
        previous = extension.previous[0]
        folder.make_folder()
        with (folder / LEDGER).open("wb") as file:
            file.write((previous.folder / LEDGER).read())
        return previous.manifest.ledger
    ledger = ledger_of(pins.current.hashes, pins.current.groups, _codes_of(plan))
    if pins.match:
        ledger = concatenate([ledger, pins.match.history])
    return write_ledger(ledger, folder)
