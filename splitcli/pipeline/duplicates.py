"""What `--duplicates` asks for."""

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.columns.identity import Repeats, identical
from splitcli.columns.names import compared_columns
from splitcli.errors import InputError
from splitcli.formats.table import Table
from splitcli.recipe import Recipe

_CHOOSE = (
    "Keeping them together would bias the split, and parting them might leak. "
    "Choose with --duplicates together, spread or drop."
)


class Duplicates:
    def __init__(self, table: Table, recipe: Recipe) -> None:
        self.table, self.recipe = table, recipe
        self.columns = compared_columns(table.columns, recipe.ignore)
        # Identical rows share an instant, and the cut keeps an instant whole.
        is_settled = recipe.time in self.columns and recipe.per in (None, *self.columns)
        is_wanted = recipe.duplicates == "drop" or (
            recipe.duplicates in (None, "together") and not is_settled and not recipe.like_sklearn
        )
        self.repeats = Repeats(table, identical(table, self.columns)) if is_wanted else None
        self.reader = self.repeats.reader if self.repeats else None

    def first(self, groups: Array | None) -> Array | None:
        """For each row, the first that it must stay with, or give way to."""
        if self.recipe.duplicates == "similar":
            return self._similar()
        first = self.repeats.first() if self.repeats else None
        is_tied_anyway = self.recipe.key in self.columns or (
            first is not None and groups is not None and (groups[first] == groups).all()
        )
        if first is not None and self.recipe.duplicates is None and not is_tied_anyway:
            self._refuse_many(first)
        return first

    def _refuse_many(self, first: Array) -> None:
        table, copies = self.table, np.bincount(first)
        repeats, most = table.rows - np.count_nonzero(copies), int(copies.max())
        if 2 * repeats > table.rows:
            raise InputError(
                f"{table.name}: {repeats:,} of {table.rows:,} rows repeat an earlier row. {_CHOOSE}"
            )
        if most > 100 and 20 * most > table.rows:
            raise InputError(
                f"{table.locate(int(copies.argmax()))}: this row has {most:,} copies among "
                f"{table.rows:,} rows. {_CHOOSE}"
            )

    def _similar(self) -> Array | None:
        from splitcli.columns.profile import profiles, sample_size
        from splitcli.columns.similar import choose_likeness, similar_rows
        from splitcli.engine.priority import sample_of

        table, inferred = self.table, self.recipe.inferred
        if "similar" not in inferred:
            rows = sample_of(table.rows, sample_size(table), seed=0)
            columns = profiles(table, self.columns, rows)
            inferred["similar"] = choose_likeness(columns, self.recipe.target, table.rows)
        return similar_rows(table, inferred["similar"])
