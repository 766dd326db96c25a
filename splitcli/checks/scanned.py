"""What the checks know of a table, whichever part each row is in. Folds of one table share it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from splitcli.arrays.sorting import distinct, merge_components
from splitcli.arrays.types import RowIds
from splitcli.checks.findings import NotChecked
from splitcli.checks.structure import StructureFinder
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import Profile, profiles
from splitcli.errors import InputError, quote
from splitcli.expressions import stored_columns
from splitcli.inferred import CopyRule, Inferred, SurveyRules
from splitcli.options import Policy
from splitcli.pipeline.find_parts import names_the_part
from splitcli.pipeline.scan import scan_key_columns
from splitcli.recipe import Recipe
from splitcli.stored import OpenParts
from splitcli.survey.copies import guess_probe
from splitcli.survey.survey import Survey, Ties, ties_by_rules


class ScannedTable:
    """A table's key columns, its survey and its copies, each read once."""

    def __init__(self, parts: OpenParts, recipe: Recipe, known: Inferred, policy: Policy) -> None:
        table = parts.table
        self.table = table
        self.recipe = recipe
        self.policy = policy
        self.rules = known.survey
        self.columns = _common_columns(parts, recipe)
        self.has_every_column = len(self.columns) + bool(parts.mark) >= len(table.columns)
        self.compared = compared_columns(self.columns, recipe.ignore) if self.columns else []
        self.compares_rows = bool(self.compared) and any(
            map(policy.runs, ("overlap", "near-overlap"))
        )
        self.probe = (
            guess_probe(table, self.compared, recipe.target) if self.compares_rows else None
        )
        others = [parts.reader, self.probe.reader if self.probe else None]
        scanned = recipe.without("balance", "label_end", "key", "hold_out", "in_order")
        keys = scan_key_columns(table, scanned, known, others)

        self.survey = Survey(table, recipe, self.columns)
        if not parts.stored.is_drawn_by_us and (naming := self._columns_that_name_the_part(parts)):
            self.compared = [name for name in self.compared if name not in naming]
            ignoring = recipe.updated(ignore=(*recipe.ignore, *naming))
            self.survey = Survey(table, ignoring, self.columns)
        self.structures = StructureFinder(self.survey, keys, self.rules)
        self.keys = keys.grouped_by(self.structures.common.entities)
        self._profiled_rows: RowIds = np.zeros(0, np.intp)
        self._profiles: dict[str, Profile] = {}

    def _columns_that_name_the_part(self, parts: OpenParts) -> list[str]:
        """Such as `split`, which would make every row of test differ from every row of train."""
        codes, count = parts.codes_and_sizes()[0], len(parts.names)
        if len(self.compared) < 2:
            return []
        sample, naming = self.survey.sample, []
        for name, column in sample.columns.items():
            is_candidate = len(column.values) == count and name not in self.recipe.target
            if is_candidate and sample.is_spread(name):
                pairs = len(distinct(column.codes * count + codes[sample.rows]))
                if pairs == count and names_the_part(name, column.values.to_pylist()):
                    naming.append(name)
        return naming

    @cached_property
    def ties(self) -> Ties:
        """The rows that a default split keeps together, by its own rules if it recorded them."""
        if not self.compared:
            raise NotChecked("the parts have no column in common")
        rules = self.rules
        if rules and self.recipe.duplicates is None and self.has_every_column:
            rules = SurveyRules(copies=rules.copies or CopyRule(), texts=rules.texts)
            return ties_by_rules(self.table, self.compared, rules, self.probe)
        return Ties(*self.survey.copies(self.probe), *self.survey.texts(self.probe))

    @cached_property
    def same_rows(self) -> RowIds | None:
        """The first row that equals each row, but for ids."""
        return merge_components(self.ties.copies.identical, self.ties.copies.but_for_ids)

    @cached_property
    def exact_sets(self) -> RowIds | None:
        """The first row of each row's set, by everything that `overlap` reports."""
        return merge_components(self.same_rows, self.ties.texts.shared)

    @cached_property
    def near_sets(self) -> RowIds | None:
        """The first row of each row's set, with near copies and edited texts too."""
        return self.ties.all_sets()

    @cached_property
    def missing_class(self) -> int | None:
        """The position among the classes of the empty target, if some row has it."""
        names = self.keys.labels.names if self.keys.labels else []
        return names.index("") if "" in names else None

    @cached_property
    def class_ranks(self) -> RowIds:
        """Of shape (classes,): each class's position in the order in which they are shown."""
        assert self.keys.labels
        return np.argsort(self.keys.labels.shown_order())

    def readable(self, names: Sequence[str]) -> list[str]:
        """The columns but for images, vectors and the like, which are not worth reading as text."""
        blobs = self.survey.sample.blobs if names else []
        return [name for name in names if name not in blobs]

    def profiles(self, rows: RowIds) -> dict[str, Profile]:
        """The readable columns at these ascending positions. The last answer is kept."""
        if not np.array_equal(rows, self._profiled_rows):
            names = self.readable(self.columns)
            self._profiles = profiles(self.table, names, rows) if names else {}
            self._profiled_rows = rows
        return self._profiles


def _common_columns(parts: OpenParts, recipe: Recipe) -> list[str]:
    """The columns that every part has, which must include the groups and the time."""
    table = parts.table
    held = [set(source.columns) for source in table.sources]
    common = [
        name for name in table.columns if name != parts.mark and all(name in own for own in held)
    ]
    keys = [name for name in (*recipe.group, recipe.time, recipe.per) if name]
    for name in stored_columns(keys, table.columns):
        if name not in common:
            raise InputError(f"Column {quote(name)} is not in every part, so it can't be checked.")
    return common
