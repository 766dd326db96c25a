"""What `--extend` knows of the earlier split: its ledger or, failing that, what its parts hold."""

from typing import Any, NamedTuple

import numpy as np

from splitcli import manifest as manifests
from splitcli.arrays.bridge import Array
from splitcli.columns.identity import Comparison
from splitcli.columns.keys import KeyColumn
from splitcli.errors import Notice, UsageError, listing
from splitcli.executors import Threads
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.pipeline import ledger as ledgers
from splitcli.pipeline.facts import Facts
from splitcli.pipeline.stored import Stored, from_manifest, open_parts
from splitcli.recipe import DEFAULT_FOLDS, ROLES, Reading, Recipe
from splitcli.storage.checksums import differs
from splitcli.storage.places import Place

Match = dict[str, Any]  # how rows are recognised: by an "id", or by their "columns"


class Recalled(NamedTuple):
    ledger: Array
    match: Match
    notices: tuple[Notice, ...] = ()


def part_codes(recipe: Recipe) -> dict[str, int]:
    """The parts that hold each row once, with the codes that the ledger stores for them."""
    if not recipe.has_folds:
        return {name: ROLES.index(name) for name in recipe.part_sizes()}
    folds = {f"fold-{fold + 1}/val": fold + 1 for fold in range(recipe.folds or DEFAULT_FOLDS)}
    return folds | ({"test": 0} if recipe.test_size else {})


class RowHashes:
    def __init__(self, match: Match) -> None:
        self.id = KeyColumn(match["id"]) if "id" in match else None
        # By value, so that saving the table again as 1.0 for 1, or as Parquet, moves no row.
        self.reader = self.id.reader if self.id else Comparison(match["columns"], "value").reader()

    def read(self, table: Table) -> Array:
        if self.id is None:
            return np.concatenate(self.reader.drain())
        self.id.read(table).require_values(table, "--id")
        return np.column_stack([self.id.hashes, np.ones(table.rows, np.uint64)])


def _require_same_parts(folder: Place, earlier: Manifest, recipe: Recipe) -> None:
    before = manifests.recipe_of(earlier)
    if earlier["command"] == "scale" or before.by_time or before.leave_one_out or before.repeats:
        raise UsageError(
            f"{folder} can't be extended: it is scaled, by time, or has rows in many vals."
        )
    if part_codes(before) != part_codes(recipe):
        raise UsageError(
            f"{folder} has the parts {listing(earlier['parts'])}. --extend must ask for the same."
        )


def _serves(recorded: Match, asked: Match) -> bool:
    """A column that was added since takes no part in the match."""
    if "columns" in recorded and "columns" in asked:
        return set(recorded["columns"]) <= set(asked["columns"])
    return recorded == asked


def recall(
    folder: Place, earlier: Manifest, recipe: Recipe, match: Match, scratch: Place, threads: Threads
) -> Recalled:
    _require_same_parts(folder, earlier, recipe)
    notices: tuple[Notice, ...] = ()
    if entry := earlier.get("ledger"):
        file, serves = folder / ledgers.LEDGER, _serves(entry["match"], match)
        if serves and file.exists() and not differs(file, entry):
            return Recalled(ledgers.read_ledger(file), entry["match"])
        cause = "is missing or changed" if serves else "matches rows by other columns"
        message = f"The earlier ledger {cause}, so rows that were removed before are forgotten."
        notices = (Notice("ledger-lost", message),)
    stored = from_manifest(folder, earlier)
    return _from_parts(stored, recipe, match, scratch, threads)._replace(notices=notices)


def _from_parts(
    stored: Stored, recipe: Recipe, match: Match, scratch: Place, threads: Threads
) -> Recalled:
    stored.require_intact()
    codes = part_codes(recipe)
    parts = open_parts(stored, list(codes), stored.reading(Reading()), scratch, threads)
    held = set(parts.table.columns) - {parts.mark}
    if "columns" in match:
        match = {"columns": [name for name in match["columns"] if name in held]}
    if not held.intersection(match.get("columns", [recipe.id])):
        raise UsageError(
            f"{stored.folder} lacks the columns to match rows by: it has {listing(sorted(held))}."
        )
    groups = tuple(name for name in recipe.group if name in held)
    facts, hashes = Facts(parts.table, Recipe(group=groups)), RowHashes(match)
    facts.scan([hashes.reader, parts.reader])
    facts.read()
    by_row = np.array(list(codes.values()))[parts.codes_and_sizes()[0]]
    claims = ledgers.claims(hashes.read(parts.table), facts.group_columns)
    return Recalled(np.concatenate([claim.entries(by_row) for claim in claims]), match)
