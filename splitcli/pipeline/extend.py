"""`--extend`: every row and group of an earlier split keeps its part."""

from typing import Any

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import first_alike
from splitcli.columns.names import compared_columns
from splitcli.engine.plan import Plan
from splitcli.engine.problem import UNPLACED
from splitcli.errors import InputError, Notice, counted, quote
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.pipeline import ledger as ledgers
from splitcli.pipeline.earlier import Match, Recalled, RowHashes, part_codes, recall
from splitcli.pipeline.facts import Facts
from splitcli.pipeline.ledger import ENTRY, PRESENT, REMOVED
from splitcli.recipe import Recipe
from splitcli.storage.places import Place

_MOST_NAMED = 8


class Extension:
    """Made before the scan, which needs its `reader`. Then `match`, `pinned` and `write`."""

    def __init__(
        self, table: Table, recipe: Recipe, folder: Place, earlier: Manifest | None, scratch: Place
    ) -> None:
        self.table, self.recipe = table, recipe
        columns = sorted(compared_columns(table.columns, recipe.ignore))
        asked: Match = {"id": recipe.id} if recipe.id else {"columns": columns}
        recalled = Recalled(np.zeros(0, ENTRY), asked)
        if earlier:
            recalled = recall(folder, earlier, recipe, asked, scratch, table.executor)
        self.ledger, self.match_by = recalled.ledger, recalled.match
        self.notices = list(recalled.notices)
        self.hashes = RowHashes(self.match_by)
        self.reader = self.hashes.reader

    def match(self, facts: Facts, repeats: Array | None) -> None:
        hashes = self.hashes.read(self.table)
        if self.recipe.id:
            self._require_distinct(self.recipe.id, hashes, repeats)
        self.claims = ledgers.claims(hashes, facts.group_columns)
        self.found = [ledgers.look_up(self.ledger, claim.hashes) for claim in self.claims]
        kinds, matched = self.ledger["kind"], self.found[0][self.found[0] >= 0]
        is_gone = kinds == PRESENT
        is_gone[matched] = False
        if gone := int(np.count_nonzero(is_gone)):
            advice = "" if self.recipe.id else " If they were edited, match rows with --id COLUMN."
            message = f"{counted(gone, 'row')} of the earlier split matched no row of the input."
            self.notices.append(Notice("rows-unmatched", message + advice))
        kinds[is_gone], kinds[matched] = REMOVED, PRESENT

    def tally(self) -> str:
        new = int(np.count_nonzero(self.found[0] < 0))
        return (
            f"Known from the earlier split: {counted(self.table.rows - new, 'row')}. New: {new:,}."
        )

    def _require_distinct(self, column: str, hashes: Array, repeats: Array | None) -> None:
        """Only copies of one row may share an id."""
        first, table = first_alike(hashes), self.table
        same = np.arange(len(first)) if repeats is None else repeats
        if (clash := same[first] != same).any():
            row = int(clash.argmax())
            raise InputError(
                f"{table.locate(row)}: --id {quote(table.cell(column, row))} is on "
                f"{table.locate(int(first[row]), short=True)} too. If it names a group, "
                "use --group."
            )

    def pinned(self, first: Array | None) -> Array:
        """Each row's earlier part, or its unit's."""
        pairs = zip(self.claims, self.found, strict=True)
        rows = np.concatenate([claim.rows[found >= 0] for claim, found in pairs])
        parts = self.ledger["part"][np.concatenate([found[found >= 0] for found in self.found])]
        units = rows if first is None else first[rows]
        pinned = np.full(self.table.rows, UNPLACED, np.int16)
        pinned[units] = parts
        if (clash := pinned[units] != parts).any():
            unit = units[clash.argmax()]
            raise self._tied(unit, first, set(parts[units == unit].tolist()))
        return pinned if first is None else pinned[first]

    def _tied(self, unit: int, first: Array | None, codes: set[int]) -> InputError:
        members = np.array([unit]) if first is None else np.flatnonzero(first == unit)
        new = members[self.found[0][members] < 0]
        named = new if len(new) else members
        lines = [self.table.locate(int(row), short=True) for row in named[:_MOST_NAMED]]
        lines += ["and more"] * (len(named) > _MOST_NAMED)
        names = [name for name, code in part_codes(self.recipe).items() if code in codes]
        return InputError(
            f"{self.table.name}: {'new ' * bool(len(new))}rows tie {' and '.join(names)} together, "
            f"by a group or a repeat: {'; '.join(lines)}. Remove them, or split afresh without "
            "--extend."
        )

    def write(self, plan: Plan, folder: Place) -> dict[str, Any]:
        codes = next(plan.rounds()).codes if plan.marks is None else plan.marks
        entries = [self.ledger]
        for claim, found in zip(self.claims, self.found, strict=True):
            entries.append(claim.subset((found < 0) & (codes[claim.rows] >= 0)).entries(codes))
        return {**ledgers.write_ledger(np.concatenate(entries), folder), "match": self.match_by}
